//! The types of `output.files.schema`.

mod infer;
mod kind;
mod syntax;
mod values;

pub use self::infer::infer_schema;
pub(crate) use self::kind::Kind;
pub(crate) use self::values::Value;

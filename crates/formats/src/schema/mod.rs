//! The types of an output's `schema`.

mod infer;
mod kind;
mod syntax;
mod values;

pub use self::infer::infer_schema;
pub(crate) use self::kind::Kind;
pub use self::syntax::declared_fields;
pub(crate) use self::syntax::parse_columns;
pub(crate) use self::values::Value;

//! The types of an output's `schema`.

mod column_type;
mod infer;
mod syntax;
mod values;

pub(crate) use self::column_type::ColumnType;
pub use self::infer::infer_schema;
pub use self::syntax::declared_fields;
pub(crate) use self::syntax::parse_columns;
pub(crate) use self::values::Value;

//! Work on typed rows, which are Arrow's.

mod attached;
mod builder;
mod choose;
mod columns;
mod convert;
mod declared;
mod results;
mod unite;
mod with_bytes;

pub use self::attached::{AttachedColumns, Attachment};
pub use self::choose::{
    add_absent_columns, as_of_type, choose, column_names, project, some_as_json, take_rows, united_columns,
};
#[cfg(feature = "parquet")]
pub(crate) use self::columns::plain_size;
pub use self::columns::{integers, size_of};
pub(crate) use self::columns::{repeated, schema_of_strings, with_columns_of};
#[cfg(feature = "parquet")]
pub(crate) use self::convert::{convert, decimal_places, plain};
#[cfg(feature = "parquet")]
pub(crate) use self::declared::Declared;
pub use self::results::UnitedRows;
pub use self::unite::Union;
pub(crate) use self::unite::decode_schema;
pub use self::with_bytes::{RowWithBytes, rows_with_bytes};

//! Rows as JSON objects, in both directions.

mod document;
mod misread;
mod objects;
mod reader;
mod rows;
#[cfg(feature = "parquet")]
mod time;
#[cfg(feature = "parquet")]
mod values;

use std::borrow::Cow;

pub use self::document::{is_ambiguous_document, is_document_text};
#[cfg(feature = "parquet")]
pub(crate) use self::misread::check_bytes_are_not_json;
pub(crate) use self::misread::{check_is_by_line, check_is_not_json};
pub(crate) use self::objects::Objects;
pub(crate) use self::reader::JsonReader;
pub(crate) use self::rows::JsonRows;
#[cfg(feature = "parquet")]
pub(crate) use self::values::row_encoder;

/// The text of a valid JSON string, or any other value as it is written.
#[inline]
pub fn unquote(raw: &str) -> Result<Cow<'_, str>, &'static str> {
    match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        None => Ok(raw.into()),
        Some(text) if !text.contains('\\') => Ok(text.into()),
        Some(_) => serde_json::from_str(raw).map(Cow::Owned).map_err(|_| "holds half of a surrogate pair"),
    }
}

//! Rows as JSON objects, in both directions.

mod bytes;
mod document;
mod misread;
mod nan;
mod objects;
mod reader;
mod rows;
mod scan;
mod time;
mod value_types;
mod values;

use std::borrow::Cow;

use mapjob_text::json::{Spelling, plain_length, write_string};

pub use self::bytes::decode_bytes;
pub use self::document::{is_ambiguous_document, is_document_text};
#[cfg(feature = "parquet")]
pub(crate) use self::misread::check_bytes_are_not_json;
pub(crate) use self::misread::{check_is_by_line, check_is_not_json};
pub(crate) use self::objects::{Objects, members, twice};
pub(crate) use self::reader::JsonReader;
pub(crate) use self::rows::JsonRows;
pub use self::rows::syntax_of_line;
#[cfg(feature = "parquet")]
pub(crate) use self::time::{write_date, write_timestamp};
pub use self::value_types::row_type;
pub use self::values::{column_encoders, rows_as_json};
pub(crate) use self::values::{encoder, row_encoder};

/// The text of a valid JSON string, or any other value as it is written.
#[inline]
pub fn unquote(raw: &str) -> Result<Cow<'_, str>, &'static str> {
    match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        None => Ok(raw.into()),
        Some(text) if plain_length(text.as_bytes()) == text.len() => Ok(text.into()),
        Some(_) => serde_json::from_str(raw).map(Cow::Owned).map_err(|_| "holds half of a surrogate pair"),
    }
}

/// Writes a string, or null.
#[inline]
pub(crate) fn write_optional(out: &mut Vec<u8>, text: Option<&str>) {
    match text {
        Some(text) => write_string(out, text.as_bytes(), Spelling::Files),
        None => out.extend_from_slice(b"null"),
    }
}

//! The one mapping between a database's text for a value and its JSON or Arrow form. docs/tables.md states it.

mod array;
mod from_json;
mod limits;
mod row;
mod times;
mod to_arrow;
mod to_json;

pub(crate) use from_json::FromJson;
pub(crate) use limits::{Declared, Limit};
pub(crate) use row::Row;
pub(crate) use to_arrow::{BatchBuilder, field};
pub(crate) use to_json::ToJson;

/// Why a value cannot be converted. It never quotes the value.
pub(crate) type Misfit = &'static str;

fn utf8(bytes: &[u8]) -> Result<&str, Misfit> {
    std::str::from_utf8(bytes).map_err(|_| "the text is not UTF-8")
}

/// The bytes of a binary value: PostgreSQL sends `\x` and hex digits, MySQL the bytes themselves.
fn binary<'a>(engine: crate::dialect::Engine, text: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<&'a [u8], Misfit> {
    let Some(digits) = text.get(2..).filter(|_| engine.prints_bytes_in_hex) else { return Ok(text) };
    scratch.resize(digits.len() / 2, 0);
    hex::decode_to_slice(digits, scratch).map_err(|_| "the bytes are not in hex")?;
    Ok(scratch)
}

//! `@csv`, `@base64` and the other formats.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::native::Native;
use crate::json::{to_json, to_text};
use crate::limits::Limit;
use crate::stop::{Result, fail, fail_on};
use crate::value::text::replace_malformed;
use crate::value::{TextBuffer, Value};

const URI_RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A character, and what is written in its place.
type Escapes = &'static [(char, &'static str)];

fn function(name: &str) -> Option<for<'a> fn(Value<'a>) -> Result<'a>> {
    Some(match name {
        "text" => |value| Ok(to_text(value)?.into()),
        "json" => |value| Ok(to_json(&value)?.into()),
        "csv" => |cells| row(&cells, "csv", [",", "\""], &[('"', "\"\"")]),
        "tsv" => |cells| row(&cells, "tsv", ["\t", ""], &[('\t', "\\t"), ('\r', "\\r"), ('\n', "\\n"), ('\\', "\\\\")]),
        "html" => html,
        "sh" => shell,
        "uri" => |value| {
            let (text, mut encoded) = (to_text(value)?, TextBuffer::with_capacity(0)?);
            utf8_percent_encode(&text, URI_RESERVED).try_for_each(|piece| encoded.push(piece))?;
            Ok(encoded.into())
        },
        "urid" => decode_uri,
        "base64" => |value| Ok(BASE64_STANDARD.encode(&*to_text(value)?).into()),
        "base64d" => decode_base64,
        _ => return None,
    })
}

/// `@name`.
pub(crate) fn format(name: &str) -> Option<Native> {
    if name == "text" { Some(Native::ToText) } else { function(name).map(Native::Of0) }
}

/// `format(name)`.
pub(super) fn by_name<'a>(value: Value<'a>, name: &Value<'a>) -> Result<'a> {
    let Some(name) = name.as_str() else { return fail_on(name, "is not a valid format") };
    function(name).map_or_else(|| fail(format_args!("{name} is not a valid format")), |function| function(value))
}

/// jq writes NUL as `\0` in each of these formats.
fn escape(text: &str, quote: &str, escapes: Escapes, out: &mut TextBuffer) -> std::result::Result<(), Limit> {
    let replacement = |character| escapes.iter().chain(&[('\0', "\\0")]).find(|escape| escape.0 == character);
    let mut start = 0;
    out.push(quote)?;
    for (at, (_, written)) in text.bytes().enumerate().filter_map(|(at, byte)| Some((at, replacement(byte.into())?))) {
        out.push(&text[start..at])?;
        out.push(written)?;
        start = at + 1;
    }
    out.push(&text[start..])?;
    out.push(quote)
}

fn row<'a>(cells: &Value<'a>, format: &str, [separator, quote]: [&str; 2], escapes: Escapes) -> Result<'a> {
    let Some(cells) = cells.as_slice() else {
        return fail_on(cells, &format!("cannot be {format}-formatted, only array"));
    };
    let mut row = TextBuffer::with_capacity(64)?;
    for (index, cell) in cells.iter().enumerate() {
        row.push(if index > 0 { separator } else { "" })?;
        match cell {
            Value::String(text) => escape(text, quote, escapes, &mut row)?,
            Value::Array(_) | Value::Object(_) => return fail_on(cell, "is not valid in a csv row"),
            _ if cell.is_null() || cell.as_f64().is_some_and(f64::is_nan) => {}
            _ => row.push(&to_json(cell)?)?,
        }
    }
    Ok(row.into())
}

fn html(value: Value<'_>) -> Result<'_> {
    const ENTITIES: Escapes = &[('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&apos;"), ('"', "&quot;")];
    let text = to_text(value)?;
    let mut escaped = TextBuffer::with_capacity(text.len())?;
    escape(&text, "", ENTITIES, &mut escaped)?;
    Ok(escaped.into())
}

fn shell(value: Value<'_>) -> Result<'_> {
    let mut line = TextBuffer::with_capacity(64)?;
    for (index, word) in value.as_slice().unwrap_or(std::slice::from_ref(&value)).iter().enumerate() {
        line.push(if index > 0 { " " } else { "" })?;
        match word {
            Value::String(text) => escape(text, "'", &[('\'', "'\\''")], &mut line)?,
            Value::Array(_) | Value::Object(_) => return fail_on(word, "can not be escaped for shell"),
            _ => line.push(&to_json(word)?)?,
        }
    }
    Ok(line.into())
}

fn decode_uri(value: Value<'_>) -> Result<'_> {
    let text = to_text(value)?;
    let is_escape = |rest: &str| rest.as_bytes().get(..2).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit));
    match percent_decode_str(&text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(is_escape) => Ok(decoded.into_owned().into()),
        _ => fail_on(&text.clone().into(), "is not a valid uri encoding"),
    }
}

/// jq reads up to the first `=`, and needs none.
fn decode_base64(value: Value<'_>) -> Result<'_> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone);
    const DECODER: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT);
    let text = to_text(value)?;
    let digits = text.split('=').next().unwrap_or_default();
    match DECODER.decode(digits) {
        Ok(bytes) if text.is_of_bytes() && str::from_utf8(&bytes).is_err() => {
            fail("@base64d cannot make a string of a column's bytes that are not UTF-8")
        }
        Ok(bytes) => Ok(replace_malformed(&bytes).into()),
        Err(_) if digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte)) => {
            fail_on(&text.into(), "trailing base64 byte found")
        }
        Err(_) => fail_on(&text.into(), "is not valid base64 data"),
    }
}

//! A database's text for a value, as JSON.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use mapjob_text::json::{Spelling, write_string};
use serde::de::IgnoredAny;

use super::array::Item;
use super::{Misfit, array, binary, utf8};
use crate::dialect::Engine;
use crate::sql_type::SqlType;

pub(crate) struct ToJson {
    engine: Engine,
    bytes: Vec<u8>,
    element: Vec<u8>,
}

impl ToJson {
    pub fn new(engine: Engine) -> Self {
        Self { engine, bytes: Vec::new(), element: Vec::new() }
    }

    /// Appends the value to `out`, on one line.
    pub fn write(&mut self, kind: &SqlType, cell: Option<&[u8]>, out: &mut Vec<u8>) -> Result<(), Misfit> {
        let Some(text) = cell else {
            out.extend_from_slice(b"null");
            return Ok(());
        };
        match kind {
            SqlType::Bool => out.extend_from_slice(if text == b"t" { b"true" } else { b"false" }),
            SqlType::Float32 if self.engine.widens_floats => {
                let widened: f64 = utf8(text)?.parse().map_err(|_| "the value is not a number")?;
                serde_json::to_writer(out, &(widened as f32)).map_err(|_| "the value is not a number")?;
            }
            SqlType::Int16 | SqlType::Int32 | SqlType::Int64 | SqlType::UInt64 => number(text, out)?,
            // A reader would take `-0` for an integer, whose zero has no sign.
            SqlType::Float32 | SqlType::Float64 if text == b"-0" => out.extend_from_slice(b"-0.0"),
            SqlType::Float32 | SqlType::Float64 | SqlType::Decimal(_) => number(text, out)?,
            SqlType::Timestamp => timestamp(text, false, out),
            SqlType::TimestampTz => timestamp(text, true, out),
            SqlType::Bytes => base64(binary(self.engine, text, &mut self.bytes)?, out)?,
            SqlType::Json => self.document(text, out)?,
            SqlType::Array { .. } if kind.holds_documents() && text.starts_with(b"{{") => string(text, out)?,
            SqlType::Array { element, .. } if array::is_plain(text) => self.array(element, text, out)?,
            SqlType::Date
            | SqlType::Time
            | SqlType::Duration
            | SqlType::Uuid
            | SqlType::Text
            | SqlType::Token
            | SqlType::Array { .. } => string(text, out)?,
        }
        Ok(())
    }

    fn document(&self, text: &[u8], out: &mut Vec<u8>) -> Result<(), Misfit> {
        if self.engine.has_lax_json && serde_json::from_str::<IgnoredAny>(utf8(text)?).is_err() {
            return string(text, out);
        }
        if mapjob_formats::is_ambiguous_document(text) {
            return string(text, out);
        }
        // In valid JSON, control characters are only white space between tokens.
        out.extend(text.iter().map(|byte| *byte.max(&b' ')));
        Ok(())
    }

    fn array(&mut self, kind: &SqlType, text: &[u8], out: &mut Vec<u8>) -> Result<(), Misfit> {
        let mut scratch = std::mem::take(&mut self.element);
        let written = array::walk(text, &mut scratch, |item| {
            match item {
                Item::Open => out.push(b'['),
                Item::Comma => out.push(b','),
                Item::Close => out.push(b']'),
                // Bare, a document that is an array would read as one more dimension.
                Item::Element(Some(json)) if *kind == SqlType::Json && json.trim_ascii().starts_with(b"[") => {
                    string(json, out)?;
                }
                Item::Element(cell) => self.write(kind, cell, out)?,
            }
            Ok(())
        });
        self.element = scratch;
        written
    }
}

/// The digits as they are, less ZEROFILL's padding. NaN and the infinities are strings.
fn number(text: &[u8], out: &mut Vec<u8>) -> Result<(), Misfit> {
    if !text.last().is_some_and(u8::is_ascii_digit) {
        return string(text, out);
    }
    let padding = text.windows(2).take_while(|pair| pair[0] == b'0' && pair[1].is_ascii_digit()).count();
    out.extend_from_slice(&text[padding..]);
    Ok(())
}

/// ISO 8601 from `2026-01-02 03:04:05.678`, which PostgreSQL may follow with `+00` and ` BC`.
fn timestamp(text: &[u8], zoned: bool, out: &mut Vec<u8>) {
    out.push(b'"');
    match text.iter().position(|byte| *byte == b' ') {
        None => out.extend_from_slice(text),
        Some(space) => {
            let (date, time) = (&text[..space], &text[space + 1..]);
            let (time, era) = time.strip_suffix(b" BC").map_or((time, &b""[..]), |time| (time, b" BC"));
            out.extend_from_slice(date);
            out.push(b'T');
            out.extend_from_slice(time.strip_suffix(b"+00").unwrap_or(time));
            if zoned {
                out.extend_from_slice(b"+00:00");
            }
            out.extend_from_slice(era);
        }
    }
    out.push(b'"');
}

fn base64(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Misfit> {
    out.push(b'"');
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut out[start..]).map_err(|_| "the bytes are too long")?;
    out.push(b'"');
    Ok(())
}

fn string(text: &[u8], out: &mut Vec<u8>) -> Result<(), Misfit> {
    if !text.is_ascii() {
        utf8(text)?;
    }
    write_string(out, text, Spelling::Databases);
    Ok(())
}

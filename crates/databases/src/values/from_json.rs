//! A JSON value, as the text that a database takes for a column. The server checks whatever passes here.

use std::io::Write;

use mapjob_formats::{decode_bytes, is_document_text, unquote};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Misfit, times};
use crate::dialect::Engine;
use crate::sql_type::SqlType;

/// PostgreSQL's own limit.
const MAX_DIMENSIONS: usize = 6;

#[derive(Clone, Copy)]
pub(crate) struct FromJson(pub Engine);

impl FromJson {
    /// Appends the text of the valid JSON value `json` to `out`. False means NULL.
    pub fn write(self, kind: &SqlType, json: &str, out: &mut Vec<u8>) -> Result<bool, Misfit> {
        let text = unquote(json).map_err(|_| "the string is not valid Unicode")?;
        // A CSV file has no other way to say NULL.
        if json == "null" || text.is_empty() && !matches!(kind, SqlType::Text | SqlType::Bytes) {
            return Ok(false);
        }
        let is_string = json.starts_with('"');
        let dated = || if self.0.has_eras { times::with_era(&text) } else { (*text).into() };
        match kind {
            SqlType::Int16 | SqlType::Int32 | SqlType::Int64 | SqlType::UInt64 => {
                out.extend_from_slice(integer(&text)?.as_bytes())
            }
            // As a double, the shortest text of the largest FLOAT is past it.
            SqlType::Float32 if self.0.widens_floats => {
                let single = text.trim().parse::<f32>().ok().filter(|number| number.is_finite());
                let _ = write!(out, "{:e}", f64::from(single.ok_or("the value is not a number in FLOAT's range")?));
            }
            SqlType::Date | SqlType::Timestamp | SqlType::TimestampTz if !is_string => {
                return Err("a date or timestamp must be a string, such as \"2026-01-31T12:00:00Z\"");
            }
            SqlType::Date => times::date(&dated(), out)?,
            SqlType::Timestamp | SqlType::TimestampTz => times::timestamp(&dated(), out)?,
            SqlType::Time => times::time_of_day(&text, out)?,
            SqlType::Duration if self.0.has_clock_durations && text.starts_with("PT") => {
                times::clock_duration(&text, out)?
            }
            SqlType::Bytes => self.bytes(Some(&*text).filter(|_| is_string), out)?,
            SqlType::Json if is_string && is_document_text(&text) => {
                serde_json::from_str::<IgnoredAny>(&text).map_err(|_| "the string starts as JSON does, but is not")?;
                out.extend_from_slice(text.as_bytes());
            }
            SqlType::Json => out.extend_from_slice(json.as_bytes()),
            SqlType::Array { element, .. } if text.starts_with('[') && !(is_string && text.contains("]={")) => {
                self.array(element, &text, kind.holds_documents(), 1, out)?;
            }
            SqlType::Array { .. } if !is_string => return Err("the value is not an array"),
            _ if let Some(refusal) = self.0.nul_refusal.filter(|_| text.contains('\0')) => return Err(refusal),
            _ => out.extend_from_slice(text.as_bytes()),
        }
        Ok(true)
    }

    /// Hex digits, after `\x` or to stand inside `X'...'`.
    fn bytes(self, text: Option<&str>, out: &mut Vec<u8>) -> Result<(), Misfit> {
        let advice = r#"bytes must be a string in base64, or \x and hex digits, as in `"\\x" + sha256`"#;
        let bytes = text.and_then(|text| decode_bytes(text).ok()).ok_or(advice)?;
        out.extend_from_slice(if self.0.prints_bytes_in_hex { b"\\x" } else { b"" });
        let start = out.len();
        out.resize(start + bytes.len() * 2, 0);
        hex::encode_to_slice(bytes, &mut out[start..]).map_err(|_| "the bytes are too long")
    }

    fn array(self, kind: &SqlType, json: &str, is_flat: bool, depth: usize, out: &mut Vec<u8>) -> Result<(), Misfit> {
        if depth > MAX_DIMENSIONS {
            return Err("the array has more than 6 dimensions");
        }
        let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| "the value is not an array")?;
        let mut element = Vec::new();
        out.push(b'{');
        for (place, item) in items.into_iter().map(RawValue::get).enumerate() {
            out.extend((place > 0).then_some(b','));
            element.clear();
            if item.starts_with('[') && !is_flat {
                self.array(kind, item, false, depth + 1, out)?;
            } else if self.write(kind, item, &mut element)? {
                out.push(b'"');
                for byte in &element {
                    out.extend(b"\"\\".contains(byte).then_some(b'\\'));
                    out.push(*byte);
                }
                out.push(b'"');
            } else {
                out.extend_from_slice(b"NULL");
            }
        }
        out.push(b'}');
        Ok(())
    }
}

/// Only a sign and digits, since MySQL would round a fraction without a word. Its BOOLEAN is an integer too.
fn integer(text: &str) -> Result<&str, Misfit> {
    let text = text.trim();
    if let Some((_, digit)) = [("false", "0"), ("true", "1")].iter().find(|(word, _)| text.eq_ignore_ascii_case(word)) {
        return Ok(digit);
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = whole.strip_prefix(['-', '+']).unwrap_or(whole);
    let valid = !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit()) && fraction.bytes().all(|b| b == b'0');
    valid.then_some(whole).ok_or("the value is not a whole number in plain digits")
}

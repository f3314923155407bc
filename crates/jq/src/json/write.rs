//! Values to JSON on one line, as `jq -c` writes it.

use mapjob_text::json::{Spelling, plain_length, write_escaped};

use crate::limits::{Limit, MAX_DEPTH, memory_left};
use crate::value::{Text, Value};

/// Appends a result of the filter.
pub(crate) fn write_result(result: &Value<'_>, line: &mut Vec<u8>) -> Result<(), Limit> {
    match result {
        Value::String(text) if text.is_raw() => {
            line.extend_from_slice(text.as_bytes());
            Ok(())
        }
        other => Writer { out: line, room: memory_left(), is_result: true }.value(other, 0),
    }
}

/// Appends the value of a member of a result.
#[inline(always)]
pub(crate) fn write_member(value: &Value<'_>, line: &mut Vec<u8>) -> Result<(), Limit> {
    let mut writer = Writer { out: line, room: memory_left(), is_result: true };
    match value {
        Value::String(text) => writer.string(text.as_bytes()),
        other => writer.value(other, 1),
    }
}

/// `tojson`.
pub(crate) fn to_json(value: &Value<'_>) -> Result<String, Limit> {
    let mut out = Vec::new();
    Writer { out: &mut out, room: memory_left(), is_result: false }.value(value, 0)?;
    Ok(String::from_utf8(out).expect("strings are UTF-8"))
}

/// `tostring`.
pub(crate) fn to_text(value: Value<'_>) -> Result<Text<'_>, Limit> {
    match value {
        Value::String(text) if text.is_raw() => Ok(text.to_string().into()),
        Value::String(text) => Ok(text),
        other => to_json(&other).map(Text::from),
    }
}

/// The start of a value's JSON, as jq's messages show it.
pub(crate) fn excerpt(value: &Value<'_>) -> String {
    const LENGTH: usize = 29;
    let mut out = Vec::new();
    Writer { out: &mut out, room: 2 * LENGTH, is_result: false }.value(value, 0).ok();
    let json = String::from_utf8_lossy(&out);
    let end = match value {
        _ if json.len() <= LENGTH => return json.into(),
        Value::String(_) => "...\"",
        Value::Array(_) => "...]",
        Value::Object(_) => "...}",
        _ => "...",
    };
    format!("{}{end}", &json[..json.floor_char_boundary(LENGTH - end.len())])
}

struct Writer<'w> {
    out: &'w mut Vec<u8>,
    /// Writing stops soon after `out` has this length. A value that shares its parts can have a text of any length.
    room: usize,
    /// A result keeps its numbers' text, and is never cut short.
    is_result: bool,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value<'_>, depth: usize) -> Result<(), Limit> {
        match value {
            _ if self.out.len() > self.room => return Err(Limit::Memory),
            _ if depth > MAX_DEPTH && self.is_result => return Err(Limit::Nesting),
            _ if depth > MAX_DEPTH => self.out.extend_from_slice(b"<skipped: too deep>"),
            Value::Null => self.out.extend_from_slice(b"null"),
            Value::Bool(truth) => self.out.extend_from_slice(if *truth { b"true" } else { b"false" }),
            Value::Number(number) => number.write(self.is_result, self.out),
            Value::String(text) => self.string(text.as_bytes())?,
            Value::Array(items) => {
                self.out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        self.out.push(b',');
                    }
                    self.value(item, depth + 1)?;
                }
                self.out.push(b']');
            }
            Value::Object(members) => {
                self.out.push(b'{');
                for (index, (key, member)) in members.iter().enumerate() {
                    if index > 0 {
                        self.out.push(b',');
                    }
                    self.string(key.as_bytes())?;
                    self.out.push(b':');
                    self.value(member, depth + 1)?;
                }
                self.out.push(b'}');
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self, text: &[u8]) -> Result<(), Limit> {
        if plain_length(text) < text.len() || self.out.len() + text.len() >= self.room {
            return self.escaped_string(text);
        }
        self.out.push(b'"');
        self.out.extend_from_slice(text);
        self.out.push(b'"');
        Ok(())
    }

    fn escaped_string(&mut self, text: &[u8]) -> Result<(), Limit> {
        self.out.push(b'"');
        // Escapes make a text up to six times as long, so the room is checked on the way.
        for piece in text.chunks(4096) {
            write_escaped(self.out, piece, Spelling::Jq);
            if self.out.len() >= self.room {
                return Err(Limit::Memory);
            }
        }
        self.out.push(b'"');
        Ok(())
    }
}

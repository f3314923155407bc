//! Functions on strings, and conversions to and from them.

use md5::Md5;
use sha2::{Digest, Sha256};

use super::Context;
use super::native::Native::{CutsText, KeepsNumbers, Of0, Of1, Recases, Split, TestsText, ToText};
use super::native::{Table, characters, children};
use crate::arithmetic;
use crate::arithmetic::add;
use crate::json::{Malformed, Reader, to_json, to_text};
use crate::stop::{Result, fail, fail_on};
use crate::value::{Array, Number, Text, Value};

pub(super) const TABLE: Table = &[
    ("tostring", ToText),
    ("tojson", Of0(|value| Ok(to_json(&value)?.into()))),
    ("raw", Of0(|value| Ok(to_text(value)?.into_raw().into()))),
    ("fromjson", Of0(from_json)),
    ("tonumber", KeepsNumbers(to_number)),
    ("toboolean", Of0(to_boolean)),
    ("format", Of1(super::formats::by_name)),
    ("utf8bytelength", Of0(byte_length)),
    ("sha256", Of0(|value| digest::<Sha256>(&value, "sha256"))),
    ("md5", Of0(|value| digest::<Md5>(&value, "md5"))),
    ("explode", Of0(|value| Ok(Array::collect(characters(&value)?.chars().map(|code| code as i64))?.into()))),
    ("implode", Of0(implode)),
    ("ascii_downcase", Recases(str::make_ascii_lowercase)),
    ("ascii_upcase", Recases(str::make_ascii_uppercase)),
    ("startswith", TestsText("startswith", |text, start| text.starts_with(start))),
    ("endswith", TestsText("endswith", |text, end| text.ends_with(end))),
    ("ltrimstr", CutsText("startswith", |text, start| text.strip_prefix(start))),
    ("rtrimstr", CutsText("endswith", |text, end| text.strip_suffix(end))),
    ("trim", Of0(|value| trim(&value, str::trim))),
    ("ltrim", Of0(|value| trim(&value, str::trim_start))),
    ("rtrim", Of0(|value| trim(&value, str::trim_end))),
    ("split", Split(split)),
    ("join", Of1(join)),
    ("_strindices", Of1(indices)),
];

fn from_json(value: Value<'_>) -> Result<'_> {
    let Value::String(text) = &value else { return fail_on(&value, "only strings can be parsed") };
    let parsed = match text {
        Text::Borrowed(text) => Reader::borrowing(text).whole(),
        Text::Owned(text) => Reader::copying(text).whole(),
    };
    parsed.or_else(|malformed| match malformed {
        Malformed::Limit(limit) => Err(limit.into()),
        other => fail(format_args!("{other} (while parsing '{}')", &**text)),
    })
}

fn to_number<'a>(value: Value<'a>, context: &Context<'a>) -> Result<'a> {
    match &value {
        Value::Number(_) => Ok(value),
        // jq would write null for NaN, and the largest double for an infinity.
        Value::String(_) if context.cells().as_float(&value).is_some() => {
            fail_on(&value, "is no finite number; `tonumber? // .` keeps it, and `tonumber? // null` does not")
        }
        Value::String(text) if let Some(number) = Number::parse(text) => Ok(number.into()),
        other => fail_on(other, "cannot be parsed as a number"),
    }
}

fn to_boolean(value: Value<'_>) -> Result<'_> {
    match &value {
        Value::Bool(_) => Ok(value),
        Value::String(text) if let Ok(truth) = text.parse::<bool>() => Ok(truth.into()),
        other => fail_on(other, "cannot be parsed as a boolean"),
    }
}

fn byte_length(value: Value<'_>) -> Result<'_> {
    value.as_str().map_or_else(|| fail_on(&value, "only strings have UTF-8 byte length"), |text| Ok(text.len().into()))
}

fn digest<'a, D: Digest>(value: &Value<'a>, function: &str) -> Result<'a> {
    let Value::String(text) = value else { return fail(format_args!("{function} input must be a string")) };
    Ok(hex::encode(D::digest(text.bytes_of_column().as_deref().unwrap_or(text.as_bytes()))).into())
}

fn implode(codes: Value<'_>) -> Result<'_> {
    let Some(codes) = codes.as_slice() else { return fail("implode input must be an array") };
    let character = |code: &Value<'_>| match code.as_f64().filter(|code| !code.is_nan()) {
        Some(code) => Ok(char::from_u32(code as i32 as u32).unwrap_or(char::REPLACEMENT_CHARACTER)),
        None => fail_on(code, "can't be imploded, unicode codepoint needs to be numeric"),
    };
    codes.iter().map(character).collect::<Result<String>>().map(Value::from)
}

fn trim<'a>(value: &Value<'a>, trim: fn(&str) -> &str) -> Result<'a> {
    let Value::String(text) = value else { return fail("trim input must be a string") };
    Ok(text.keep(Some(trim(text))).into())
}

fn split<'a>(text: Value<'a>, separator: &Value<'a>) -> Result<'a> {
    match (&text, separator) {
        (Value::String(text), Value::String(separator)) => arithmetic::split(text, separator),
        _ => fail("split input and separator must be strings"),
    }
}

fn join<'a>(items: Value<'a>, separator: &Value<'a>) -> Result<'a> {
    let mut joined = Value::from("");
    for (index, item) in children(&items)?.enumerate() {
        if index > 0 {
            joined = add(joined, separator)?;
        }
        joined = match item {
            Value::Bool(_) | Value::Number(_) => add(joined, &to_json(item)?.into())?,
            other => add(joined, other)?,
        };
    }
    Ok(joined)
}

/// Where `part` starts in `text`, counted in characters. The places may overlap.
pub(super) fn indices<'a>(text: Value<'a>, part: &Value<'a>) -> Result<'a> {
    let Some(whole) = text.as_str() else { return fail_on(&text, "cannot be searched, as it is not a string") };
    let Some(part) = part.as_str() else { return fail_on(part, "is not a string") };
    let (mut found, mut rest, mut characters) = (Array::new(), whole, 0);
    while let Some(first) = part.chars().next()
        && let Some(at) = rest.find(part)
    {
        characters += rest[..at].chars().count();
        found.push(characters.into())?;
        (rest, characters) = (&rest[at + first.len_utf8()..], characters + 1);
    }
    Ok(found.into())
}

//! Which JSON values each type holds without loss.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use mapjob_model::{clip_end, timestamp};
use serde_json::value::RawValue;

use super::column_type::ColumnType;
use crate::json::{members, unquote};

/// What is wrong with a value, in words that follow "the value" and do not quote it.
type Misfit = &'static str;

/// A value as it is stored.
#[derive(Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    Text(Cow<'a, str>),
    Bool(bool),
    /// An integer, a date in days, a time in microseconds, a decimal without its point, or the bits of a float.
    Fixed(i128),
    Binary(Vec<u8>),
    /// JSON text, for [`ColumnType::parts`].
    Nested(Cow<'a, str>),
}

/// A part of a nested value.
pub(crate) enum Part<'a> {
    Json(&'a str),
    /// The key of a map's entry.
    Key(String),
}

impl ColumnType {
    /// Reads valid JSON text.
    #[inline]
    pub fn parse<'a>(&self, raw: &'a str) -> Result<Value<'a>, Misfit> {
        match self {
            _ if raw.starts_with('"') => match unquote(raw)? {
                text if *self == Self::Json && !text.is_empty() && !crate::is_document_text(&text) => {
                    Ok(Value::Text(raw.into()))
                }
                text => self.parse_string(text),
            },
            _ if raw == "null" => Ok(Value::Null),
            Self::Binary => Err("is not a base64 string"),
            Self::Json => Ok(Value::Text(raw.into())),
            _ => self.parse_string(raw.into()),
        }
    }

    /// A string may spell any type, since CSV cells are strings, and an empty one is then null.
    #[inline]
    pub fn parse_string<'a>(&self, text: Cow<'a, str>) -> Result<Value<'a>, Misfit> {
        let within = |number: i128, range: std::ops::Range<i128>| match range.contains(&number) {
            true => Ok(Value::Fixed(number)),
            false => Err("is out of range"),
        };
        Ok(match *self {
            Self::String => Value::Text(text),
            Self::Binary => Value::Binary(crate::decode_bytes(&text)?),
            _ if text.is_empty() => Value::Null,
            Self::Json if crate::is_document_text(&text) => {
                serde_json::from_str::<&RawValue>(&text).map_err(|_| "starts as JSON does, but is not")?;
                Value::Text(text)
            }
            Self::Json => {
                let mut quoted = Vec::new();
                crate::json::write_optional(&mut quoted, Some(&text));
                Value::Text(String::from_utf8(quoted).expect("escapes are ASCII").into())
            }
            Self::Bool if text.eq_ignore_ascii_case("true") => Value::Bool(true),
            Self::Bool if text.eq_ignore_ascii_case("false") => Value::Bool(false),
            Self::Bool => return Err("is neither true nor false"),
            Self::Int(bits) => within(scaled(&text, 0)?, -1 << (bits - 1)..1 << (bits - 1))?,
            Self::Uint(bits) => within(scaled(&text, 0)?, 0..1 << bits)?,
            Self::Float32 => Value::Fixed(float::<f32>(&text)?.to_bits().into()),
            Self::Float64 => Value::Fixed(float::<f64>(&text)?.to_bits().into()),
            Self::Decimal { precision, scale } => {
                let bound = 10_i128.pow(precision.into());
                within(scaled(&text, scale)?, 1 - bound..bound)?
            }
            Self::Date => Value::Fixed(days(&text).ok_or("is not a date written as 2026-12-31")?.into()),
            Self::Time => Value::Fixed(micros_of_day(&text)?.into()),
            Self::Timestamp => Value::Fixed(micros(&text, false)?.into()),
            Self::TimestampLocal => Value::Fixed(micros(&text, true)?.into()),
            Self::List(_) | Self::Struct(_) | Self::Map(_) => Value::Nested(text),
        })
    }

    pub fn parse_part<'a>(&self, part: Part<'a>) -> Result<Value<'a>, Misfit> {
        match part {
            Part::Json(raw) => self.parse(raw),
            Part::Key(key) => match self.parse_string(key.into())? {
                Value::Null => Err("has an empty key"),
                key => Ok(key),
            },
        }
    }

    /// The parts of a nested value, in the order of [`Self::children`].
    pub fn parts<'a>(&self, text: &'a str) -> Result<Vec<Part<'a>>, Cow<'static, str>> {
        if let Self::List(_) = self {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(|_| "is not an array")?;
            return Ok(items.into_iter().map(|item| Part::Json(item.get())).collect());
        }
        let mut entries = Vec::new();
        let take = |name: &str, raw| {
            entries.push((name.to_owned(), raw));
            Ok(())
        };
        members(text.as_bytes(), take).map_err(|_| "is not an object")?;
        if crate::error::first_repeat(entries.iter().map(|(name, _)| name.as_str())).is_some() {
            return Err("has a key twice".into());
        }
        let Self::Struct(fields) = self else {
            // Keys that are spelt differently may be one number or one instant.
            let kind = self.children()[0];
            let mut stored = entries.iter().filter_map(|(key, _)| match kind.parse_string(key.into()) {
                Ok(Value::Fixed(number)) => Some(number.to_le_bytes().to_vec()),
                Ok(Value::Bool(truth)) => Some(vec![truth.into()]),
                Ok(Value::Binary(bytes)) => Some(bytes),
                _ => None,
            });
            let mut seen = std::collections::HashSet::new();
            if !stored.all(|key| seen.insert(key)) {
                return Err("has a key twice".into());
            }
            return Ok(entries.into_iter().flat_map(|(key, raw)| [Part::Key(key), Part::Json(raw)]).collect());
        };
        let mut parts: Vec<_> = fields.iter().map(|_| Part::Json("null")).collect();
        for (name, raw) in entries {
            let place = fields.iter().position(|(known, _)| *known == name);
            let place =
                place.ok_or_else(|| format!("has the key {:?}, which the struct lacks", clip_end(&name, 64)))?;
            parts[place] = Part::Json(raw);
        }
        Ok(parts)
    }

    /// Checks the parts of a value of this kind, at any depth.
    pub fn check_parts(&self, value: &Value<'_>) -> Result<(), Cow<'static, str>> {
        let Value::Nested(text) = value else { return Ok(()) };
        let mut parts = self.parts(text)?.into_iter().zip(self.children().into_iter().cycle());
        parts.try_for_each(|(part, kind)| kind.check_parts(&kind.parse_part(part)?))
    }
}

/// The number times ten to the power of `scale`, which must be whole.
fn scaled(text: &str, scale: u8) -> Result<i128, Misfit> {
    const NOT_A_NUMBER: Misfit = "is not a number";
    if let (0, Ok(number)) = (scale, text.parse::<i64>()) {
        return Ok(number.into());
    }
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent: i32 = exponent.parse().map_err(|_| NOT_A_NUMBER)?;
    let unsigned = digits.strip_prefix(['-', '+']).unwrap_or(digits);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all = || whole.bytes().chain(fraction.bytes());
    if all().next().is_none() || !all().all(|digit| digit.is_ascii_digit()) {
        return Err(NOT_A_NUMBER);
    }
    let length = whole.len() + fraction.len() - all().rev().take_while(|&digit| digit == b'0').count();
    if length == 0 {
        return Ok(0);
    }
    let zeros = i64::from(exponent) + i64::from(scale) + whole.len() as i64 - length as i64;
    if zeros < 0 {
        return Err("has more decimal places than the type keeps");
    }
    let number =
        all().take(length).try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()));
    let number = number.and_then(|number| number.checked_mul(10i128.checked_pow(zeros.try_into().ok()?)?));
    number.map(|number| if digits.starts_with('-') { -number } else { number }).ok_or("is out of range")
}

/// The nearest float. A whole number, which is likely an id or a count, must survive as it is written.
fn float<T: FromStr + Copy + Into<f64> + fmt::Display>(text: &str) -> Result<T, Misfit> {
    let number: T = text.parse().map_err(|_| "is not a number")?;
    let (size, digits) = (number.into().abs(), text.trim_start_matches(['-', '+', '0']));
    let is_nonzero = || digits.bytes().take_while(|b| !b.eq_ignore_ascii_case(&b'e')).any(|b| matches!(b, b'1'..=b'9'));
    if (size == 0.0 || size.is_infinite()) && is_nonzero() {
        return Err("is out of range");
    }
    let may_be_rounded = size >= if size_of::<T>() == 4 { 2f64.powi(24) } else { 2f64.powi(53) };
    if may_be_rounded && digits.bytes().all(|digit| digit.is_ascii_digit()) {
        let spellings = [number.to_string(), format!("{size:.0}")];
        if !spellings.iter().any(|spelling| spelling.trim_start_matches('-') == digits) {
            return Err("is a whole number with more digits than the type keeps");
        }
    }
    Ok(number)
}

const EPOCH: Date = Date::constant(1970, 1, 1);

fn days(text: &str) -> Option<i32> {
    let pieces = Pieces::parse(text).ok()?;
    pieces.time().is_none().then(|| (pieces.date().duration_since(EPOCH).as_hours() / 24) as i32)
}

/// An instant with no offset is taken as UTC. A local time has none.
fn micros(text: &str, is_local: bool) -> Result<i64, Misfit> {
    const NOT_A_TIME: Misfit = "is not a time written as 2026-12-31T23:59:59Z";
    let pieces = timestamp::parse(text).ok_or(NOT_A_TIME)?;
    let offset = match (pieces.to_numeric_offset(), pieces.time_zone_annotation()) {
        (None, Some(_)) => return Err(NOT_A_TIME),
        (Some(_), _) if is_local => return Err("has an offset, which `timestamp` would keep"),
        (offset, _) => offset.map_or(0, |offset| offset.seconds()),
    };
    let time = pieces.time().unwrap_or(Time::midnight());
    check_time(time, || text.split_once(['T', 't', ' ']).map_or("", |(_, clock)| clock))?;
    let since = pieces.date().to_datetime(time).duration_since(EPOCH.into());
    Ok(since.as_micros() as i64 - i64::from(offset) * 1_000_000)
}

fn micros_of_day(text: &str) -> Result<i64, Misfit> {
    let is_clock = text.contains(':') && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'));
    let time: Time = text.parse().ok().filter(|_| is_clock).ok_or("is not a time of day written as 23:59:59")?;
    check_time(time, || text).map(|()| time.duration_since(Time::midnight()).as_micros() as i64)
}

/// `clock` gives the text from the hour on.
fn check_time<'a>(time: Time, clock: impl FnOnce() -> &'a str) -> Result<(), Misfit> {
    let is_sixtieth =
        |clock: &str| clock.split(|c| !matches!(c, '0'..='9' | ':')).next().is_some_and(|c| c.ends_with("60"));
    match time.nanosecond() {
        // The parser reads a 60th second as the 59th.
        0 if time.second() == 59 && is_sixtieth(clock()) => Err("is a leap second, which a timestamp cannot hold"),
        0 => Ok(()),
        _ => Err("has digits below a microsecond"),
    }
}

//! The types of `output.files.schema`, and which JSON values each holds without loss.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use mapjob_model::{Result, clip_end};
use serde_json::value::RawValue;

use crate::error::bad_output;
use crate::json::unquote;
use crate::marks::extension;

/// What is wrong with a value, in words that follow "the value" and do not quote it.
type Misfit = &'static str;

const MAX_PRECISION: u8 = 38;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    String,
    Bool,
    Int32,
    Int64,
    Float32,
    Float64,
    Decimal { precision: u8, scale: u8 },
    Date,
    Timestamp,
    Binary,
    Json,
    List(Box<Kind>),
}

const NAMED: [(&str, Kind); 10] = [
    ("string", Kind::String),
    ("bool", Kind::Bool),
    ("int32", Kind::Int32),
    ("int64", Kind::Int64),
    ("float32", Kind::Float32),
    ("float64", Kind::Float64),
    ("date", Kind::Date),
    ("timestamp", Kind::Timestamp),
    ("binary", Kind::Binary),
    ("json", Kind::Json),
];

/// A value as it is stored: a date in days, a timestamp in microseconds, a decimal without its point.
#[derive(Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    Text(Cow<'a, str>),
    Bool(bool),
    Int32(i32),
    Int64(i64),
    Float32(f32),
    Float64(f64),
    Decimal(i128),
    Binary(Vec<u8>),
    /// Items that are still JSON text.
    List(&'a Kind, Vec<&'a str>),
}

impl Value<'_> {
    pub fn check_items(&self) -> Result<(), Misfit> {
        match self {
            Self::List(kind, items) => items.iter().try_for_each(|item| kind.parse(item)?.check_items()),
            _ => Ok(()),
        }
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some(item) = text.strip_prefix("list<").and_then(|rest| rest.strip_suffix('>')) {
            return Ok(Self::List(Box::new(item.parse()?)));
        }
        if let Some(numbers) = text.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')')) {
            return match numbers.split_once(',').map(|(p, s)| (p.trim().parse(), s.trim().parse())) {
                Some((Ok(precision @ 1..=MAX_PRECISION), Ok(scale))) if scale <= precision => {
                    Ok(Self::Decimal { precision, scale })
                }
                _ => Err(format!("in decimal(P,S), P is 1 to {MAX_PRECISION} and S is 0 to P")),
            };
        }
        NAMED.into_iter().find_map(|(name, kind)| (name == text).then_some(kind)).ok_or_else(|| {
            format!(
                "{text:?} is not a type; use {}, decimal(P,S) or list<TYPE>",
                NAMED.map(|(name, _)| name).join(", ")
            )
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::List(item) => write!(f, "list<{item}>"),
            _ => NAMED.iter().filter(|(_, kind)| kind == self).try_for_each(|(name, _)| f.write_str(name)),
        }
    }
}

impl Kind {
    /// Reads valid JSON text. A string may spell any type, since CSV cells are strings, and an empty one is then null.
    #[inline]
    pub fn parse<'a>(&'a self, raw: &'a str) -> Result<Value<'a>, Misfit> {
        if raw == "null" {
            return Ok(Value::Null);
        }
        const OUT_OF_RANGE: Misfit = "is out of range";
        let text = unquote(raw)?;
        Ok(match self {
            Self::String => Value::Text(text),
            Self::Binary if !raw.starts_with('"') => return Err("is not a base64 string"),
            Self::Binary => Value::Binary(STANDARD.decode(&*text).map_err(|_| "is not a base64 string")?),
            _ if text.is_empty() => Value::Null,
            Self::Json if raw.starts_with('"') && crate::is_document_text(&text) => {
                serde_json::from_str::<&RawValue>(&text).map_err(|_| "starts as JSON does, but is not")?;
                Value::Text(text)
            }
            Self::Json => Value::Text(raw.into()),
            Self::Bool if text.eq_ignore_ascii_case("true") => Value::Bool(true),
            Self::Bool if text.eq_ignore_ascii_case("false") => Value::Bool(false),
            Self::Bool => return Err("is neither true nor false"),
            Self::Int32 => Value::Int32(scaled(&text, 0)?.try_into().map_err(|_| OUT_OF_RANGE)?),
            Self::Int64 => Value::Int64(scaled(&text, 0)?.try_into().map_err(|_| OUT_OF_RANGE)?),
            Self::Float32 => Value::Float32(float(&text)?),
            Self::Float64 => Value::Float64(float(&text)?),
            &Self::Decimal { precision, scale } => match scaled(&text, scale)? {
                number if number.unsigned_abs() < 10u128.pow(precision.into()) => Value::Decimal(number),
                _ => return Err(OUT_OF_RANGE),
            },
            Self::Date => Value::Int32(days(&text).ok_or("is not a date written as 2026-12-31")?),
            Self::Timestamp => Value::Int64(micros(&text)?),
            Self::List(item) => {
                let items: Vec<&RawValue> = serde_json::from_str(raw).map_err(|_| "is not an array")?;
                Value::List(item, items.into_iter().map(RawValue::get).collect())
            }
        })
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

/// A time with no offset is taken as UTC.
fn micros(text: &str) -> Result<i64, Misfit> {
    const NOT_A_TIME: Misfit = "is not a time written as 2026-12-31T23:59:59Z";
    let pieces = Pieces::parse(text).map_err(|_| NOT_A_TIME)?;
    let offset = match (pieces.to_numeric_offset(), pieces.time_zone_annotation()) {
        (None, Some(_)) => return Err(NOT_A_TIME),
        (offset, _) => offset.map_or(0, |offset| offset.seconds()),
    };
    let time = pieces.time().unwrap_or(Time::midnight());
    if time.nanosecond() != 0 {
        return Err("has digits below a microsecond");
    }
    // The parser reads a 60th second as the 59th.
    if time.second() == 59 && is_leap_second(text) {
        return Err("is a leap second, which a timestamp cannot hold");
    }
    let since = pieces.date().to_datetime(time).duration_since(EPOCH.into());
    Ok(since.as_micros() as i64 - i64::from(offset) * 1_000_000)
}

fn is_leap_second(text: &str) -> bool {
    let clock = text.split_once(['T', 't', ' ']).map_or("", |(_, clock)| clock);
    clock.split(|c| !matches!(c, '0'..='9' | ':')).next().is_some_and(|clock| clock.ends_with("60"))
}

/// The rows with their columns in the order of `schema`. The files of one split must agree on names and types.
pub(crate) fn with_columns_of(schema: &SchemaRef, rows: &RecordBatch) -> Result<RecordBatch> {
    if schema == rows.schema_ref() {
        return Ok(rows.clone());
    }
    let differ = |how: String| {
        bad_output(format!(
            "the input files have different columns ({}); choose the shared ones with `input.files.columns`, or \
             declare `output.files.schema`",
            clip_end(&how, 300)
        ))
    };
    if let Some(extra) = rows.schema_ref().fields().iter().find(|field| schema.fields().find(field.name()).is_none()) {
        return Err(differ(format!("only some have {:?}", extra.name())));
    }
    // Sixteen bytes would otherwise become a UUID, or a string a JSON document, by the choice of the first file.
    for (field, (_, other)) in
        schema.fields().iter().filter_map(|f| Some((f, rows.schema_ref().fields().find(f.name())?)))
    {
        if field.data_type() == other.data_type() && extension(field) != extension(other) {
            return Err(differ(format!("{:?} is stored alike, but annotated as different types", field.name())));
        }
    }
    let columns = schema.fields().iter().map(|field| match rows.column_by_name(field.name()) {
        Some(column) if column.data_type() == field.data_type() => Ok(column.clone()),
        Some(column) => Err(differ(format!("{:?} is {} and {}", field.name(), field.data_type(), column.data_type()))),
        None => Err(differ(format!("only some have {:?}", field.name()))),
    });
    RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?).map_err(|error| differ(error.to_string()))
}

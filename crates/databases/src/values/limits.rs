//! What a column does to a value without an error, even in a strict session: it rounds, cuts or reinterprets it.
//!
//! The server says nothing or little of this, so each value is compared here with its column's declared type.

use std::fmt::LowerExp;
use std::str::FromStr;

use super::array::Item;
use super::{Misfit, array};
use crate::sql_type::SqlType;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    None,
    /// Digits after the point. A negative scale rounds to tens or more.
    Scale(i64),
    Float32,
    Float64,
    /// Digits of a second.
    Fraction(usize),
    /// MySQL's TIME with its digits of a second. It also drops a date, and reads `1230` as twelve minutes and a half.
    MySqlTime(usize),
    /// Characters, past which white space is dropped. Anything else there is the server's error.
    Length(usize),
    /// The same for a type that is filled up with spaces.
    FixedLength(usize),
    /// The same in bytes of UTF-8.
    Size(usize),
    /// Bytes, past which PostgreSQL cuts any text.
    Cut(usize),
    /// Bytes, up to which MySQL adds zeros.
    Padded(usize),
    /// MySQL's YEAR, which puts two digits in a century.
    Year,
    /// MySQL's BIT, which takes a negative number as its two's complement.
    Bits,
    /// MySQL's JSON, whose numbers are 64-bit integers or doubles.
    BinaryNumbers,
    /// An ENUM or SET with those of its labels that are numbers. Any other number is taken as a position or a mask.
    Labels(Vec<String>),
}

/// The parts of a type such as `numeric(5,2)`.
pub(crate) struct Declared<'a> {
    pub name: &'a str,
    /// What stands in its parentheses: a size, a precision and a scale, or labels.
    pub inside: &'a str,
    pub size: Option<usize>,
    pub scale: Option<i64>,
}

impl<'a> Declared<'a> {
    pub fn parse(declared: &'a str) -> Self {
        let name = declared.split(['(', ' ']).next().unwrap_or_default();
        let inside = declared.split_once('(').and_then(|(_, rest)| Some(rest.rsplit_once(')')?.0)).unwrap_or_default();
        let scale = inside.split_once(',').and_then(|(_, scale)| scale.parse().ok());
        Self { name, inside, size: inside.parse().ok(), scale }
    }
}

impl Limit {
    /// How the column will change a value, in words that follow "the value". `json` is the value as the record has it,
    /// and `sent` as the server gets it. A change that nobody can have meant is an error.
    pub fn change(&self, kind: &SqlType, json: &str, sent: &[u8]) -> Result<Option<&'static str>, Misfit> {
        match (self, kind) {
            (Self::None, _) => Ok(None),
            (_, SqlType::Array { .. }) if array::is_plain(sent) => {
                let mut change = None;
                array::walk(sent, &mut Vec::new(), |item| {
                    if let Item::Element(Some(element)) = item {
                        change = change.or(self.check(element)?);
                    }
                    Ok(())
                })?;
                Ok(change)
            }
            (_, SqlType::Array { .. }) => Ok(None),
            // These may have been rewritten on their way.
            (_, SqlType::Float32 | SqlType::Timestamp | SqlType::TimestampTz) => {
                self.check(json.trim_matches('"').as_bytes())
            }
            _ => self.check(sent),
        }
    }

    fn check(&self, bytes: &[u8]) -> Result<Option<&'static str>, Misfit> {
        const ROUNDED: &str = "has more digits than the column keeps, and is rounded";
        const TOO_LONG: &str = "the value is too long, and would lose the white space at its end; trim it";
        let is_cut = |text: &str, length| {
            text.ends_with(|last: char| last.is_ascii_whitespace()) && text.chars().count() > length
        };
        let text = || str::from_utf8(bytes).unwrap_or_default();
        Ok(match *self {
            Self::None => None,
            Self::Scale(scale) => Digits::of(text()).is_some_and(|digits| digits.places > scale).then_some(ROUNDED),
            Self::Float32 => is_rounded::<f32>(text(), f32::DIGITS).then_some(ROUNDED),
            Self::Float64 => is_rounded::<f64>(text(), f64::DIGITS).then_some(ROUNDED),
            Self::BinaryNumbers => {
                let is_integer = |number: &str| number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
                let is_lost = |number| !is_integer(number) && is_rounded::<f64>(number, f64::DIGITS);
                if numbers(text()).any(is_lost) {
                    return Err("the document has a number with more digits than MySQL's JSON keeps; make it a string");
                }
                None
            }
            Self::MySqlTime(_) if text().trim().trim_start_matches('-').contains(['-', '/']) => {
                return Err("the value has a date, which a TIME would drop");
            }
            Self::MySqlTime(_) if !bytes.contains(&b':') && text().split('.').next().is_some_and(|t| t.len() != 6) => {
                return Err("the value has no colon, and would be taken as minutes and seconds; write HH:MM:SS");
            }
            Self::Fraction(digits) | Self::MySqlTime(digits) => {
                let (whole, fraction) = text().split_once('.').unwrap_or((text(), ""));
                let mut fraction = fraction.bytes().take_while(u8::is_ascii_digit);
                if whole.splitn(3, ':').nth(2).is_some_and(|seconds| seconds.starts_with("60")) {
                    Some("is a leap second, which becomes the second before or after it")
                } else {
                    fraction.by_ref().skip(digits).any(|digit| digit != b'0').then_some(ROUNDED)
                }
            }
            Self::Length(length) | Self::FixedLength(length) if bytes.len() <= length => None,
            Self::Length(length) if is_cut(text(), length) => return Err(TOO_LONG),
            Self::FixedLength(length) if is_cut(text().trim_end_matches(' '), length) => return Err(TOO_LONG),
            Self::Size(size) if bytes.len() > size && bytes.last().is_some_and(u8::is_ascii_whitespace) => {
                return Err(TOO_LONG);
            }
            // A `"char"` that is not ASCII is written as a backslash and three digits.
            Self::Cut(1) if bytes.len() == 4 && bytes[0] == b'\\' => None,
            Self::Cut(length) if bytes.len() > length => return Err("the value is too long"),
            Self::Padded(length) if bytes.len() < 2 * length => {
                return Err(
                    "the value is short, and would be filled up with zero bytes; a VARBINARY keeps it as it is",
                );
            }
            Self::Year if matches!(text().parse::<u8>(), Ok(1..=99)) => {
                return Err("the year has no century, which would be guessed; write four digits");
            }
            Self::Bits if text().parse::<i128>().is_ok_and(i128::is_negative) => {
                return Err("the number is negative, which a BIT cannot hold");
            }
            Self::Length(_) | Self::FixedLength(_) | Self::Size(_) | Self::Cut(_) | Self::Padded(_) => None,
            Self::Year | Self::Bits => None,
            Self::Labels(ref labels) => match text().trim().parse::<i128>() {
                Err(_) => None,
                Ok(_) if labels.iter().any(|label| label == text().trim_end_matches(' ')) => None,
                Ok(_) => return Err("the number is not one of the labels, and would be taken as the position of one"),
            },
        })
    }
}

/// A decimal number, less its sign and the zeros at both ends.
struct Digits<'a> {
    whole: &'a str,
    fraction: &'a str,
    /// How far after the point its last digit is.
    places: i64,
}

impl<'a> Digits<'a> {
    /// `None` for zero, and for what is not a number.
    fn of(text: &'a str) -> Option<Self> {
        let text = text.trim().trim_start_matches(['-', '+']);
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let kept = if fraction.is_empty() { whole.trim_end_matches('0') } else { whole };
        let places = fraction.len() as i64 - (whole.len() - kept.len()) as i64;
        let places = places.saturating_sub(exponent.parse().ok()?);
        let fraction = if kept.is_empty() { fraction.trim_start_matches('0') } else { fraction };
        let digits = Self { whole: kept, fraction, places };
        (digits.count() > 0 && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
    }

    fn count(&self) -> usize {
        self.whole.len() + self.fraction.len()
    }

    fn bytes(&self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }
}

/// Whether the nearest float, printed in the fewest digits or in as many as were given, is another number.
/// The type keeps any `safe` digits of a number that is not close to zero.
fn is_rounded<T: FromStr + LowerExp>(text: &str, safe: u32) -> bool {
    let Some(given) = Digits::of(text).filter(|given| given.count() > safe as usize || given.places > 30) else {
        return false;
    };
    let is_same = |printed: String| {
        Digits::of(&printed).is_some_and(|printed| printed.places == given.places && printed.bytes().eq(given.bytes()))
    };
    // No float has more than 767 digits.
    let precision = given.count().min(800) - 1;
    let is_kept = |number: T| is_same(format!("{number:e}")) || is_same(format!("{number:.precision$e}"));
    text.trim().parse().is_ok_and(|number| !is_kept(number))
}

/// The numbers of a valid JSON document.
fn numbers(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            rest = &rest[rest.find(['"', '-', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9'])?..];
            if !rest.starts_with('"') {
                let end = rest.find(|c| !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')).unwrap_or(rest.len());
                let number;
                (number, rest) = rest.split_at(end);
                return Some(number);
            }
            let mut at = 1;
            loop {
                at += memchr::memchr2(b'"', b'\\', rest.as_bytes().get(at..)?)? + 1;
                if rest.as_bytes()[at - 1] == b'"' {
                    break;
                }
                at += 1;
            }
            rest = &rest[at..];
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(limit: &Limit, text: &str) -> bool {
        limit.check(text.as_bytes()) != Ok(None)
    }

    #[test]
    fn a_number_is_rounded_only_if_a_digit_other_than_zero_is_lost() {
        for (limit, kept, rounded) in [
            (Limit::Scale(2), "1.50000 -0.01 0e-9 100e-4 1.234e1 NaN 1e400", "1.005 1e-3 -.001 1e-99999999999"),
            (Limit::Scale(-1), "10 0 1.2e2", "12 0.5"),
            (Limit::Float32, "0.1 16777216 1.2345678 3.4028235e38 0.10000000149011612", "16777217 0.123456789 1e-60"),
            (Limit::Float64, "0.30000000000000004 0.10000000000000001 5e-324 1e23", "9007199254740993 1e-999"),
            (Limit::BinaryNumbers, r#"[18446744073709551615,"\"1e-999\\",true]"#, r#"{"\\":1.00000000000000000001}"#),
        ] {
            kept.split(' ').for_each(|text| assert!(!changes(&limit, text), "{text}"));
            rounded.split(' ').for_each(|text| assert!(changes(&limit, text), "{text}"));
        }
    }
}

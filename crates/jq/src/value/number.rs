//! Numbers: exact integers, doubles, and the digits of one that has not been computed with.

use std::cmp::Ordering;
use std::io::Write;

use num_bigint::BigInt;

pub(crate) use super::decimal::Operation;
use super::decimal::{Decimal, split_sign};
use super::{Text, exact};
use crate::limits::{Limit, MAX_INTEGER_DIGITS};

/// Every integer up to this one is a double.
const MAX_EXACT_DOUBLE: f64 = (1_u64 << 53) as f64;

#[derive(Clone)]
pub(crate) enum Number<'a> {
    Int(i64),
    Float(f64),
    /// A JSON number as it was written, or an integer too large for `Int`.
    Digits(Text<'a>),
    /// The digits of a decimal column's value, or of what has been computed from one without rounding.
    Exact(Text<'a>),
}

impl<'a> Number<'a> {
    /// A computed zero is a double, since in jq it has a sign: `-(1 - 1)` is `-0`, while `-0` is `0`.
    #[inline]
    pub fn computed(whole: i64) -> Self {
        if whole == 0 { Self::Float(0.0) } else { Self::Int(whole) }
    }

    /// A double that rounding has made whole. It counts as an integer if no other one rounds to it.
    pub fn rounded(whole: f64) -> Self {
        if whole != 0.0 && whole.abs() <= MAX_EXACT_DOUBLE { Self::Int(whole as i64) } else { Self::Float(whole) }
    }

    /// Reads what `tonumber` takes, and spells it as jq does.
    pub fn parse(text: &str) -> Option<Self> {
        let (is_negative, unsigned) = split_sign(text);
        if let Ok(whole) = text.parse()
            && !(is_negative && whole == 0)
        {
            return Some(Self::Int(whole));
        }
        let infinity = Self::Float(if is_negative { f64::NEG_INFINITY } else { f64::INFINITY });
        match Decimal::parse(text) {
            Some(decimal) if decimal.overflows() => Some(infinity),
            Some(decimal) => {
                let digits = decimal.to_string();
                let whole = digits.parse().ok().filter(|_| digits != "-0");
                Some(whole.map_or_else(|| Self::Digits(digits.into()), Self::Int))
            }
            None => match unsigned.to_ascii_lowercase().as_str() {
                "inf" | "infinity" => Some(infinity),
                word => matches!(word.trim_end_matches('0'), "nan" | "snan").then_some(Self::Float(f64::NAN)),
            },
        }
    }

    #[inline]
    pub fn to_f64(&self) -> f64 {
        match self {
            Self::Float(float) => *float,
            Self::Int(whole) if whole.unsigned_abs() < 10_u64.pow(17) => *whole as f64,
            Self::Digits(digits) | Self::Exact(digits) if digits.len() <= 17 => {
                digits.parse().expect("it is a JSON number")
            }
            long => long.to_decimal().to_f64(),
        }
    }

    fn to_decimal(&self) -> Decimal {
        let mut buffer = itoa::Buffer::new();
        let text = match self {
            Self::Int(whole) => buffer.format(*whole),
            Self::Digits(digits) | Self::Exact(digits) => digits,
            Self::Float(_) => unreachable!("a double has no digits of its own"),
        };
        Decimal::parse(text).expect("it is a JSON number")
    }

    /// Whether arithmetic with another such number is exact.
    #[inline]
    pub fn is_integer(&self) -> bool {
        match self {
            Self::Int(_) => true,
            Self::Float(float) => *float == 0.0,
            Self::Digits(digits) | Self::Exact(digits) => {
                digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
            }
        }
    }

    #[inline]
    fn to_i64(&self) -> Option<i64> {
        match self {
            Self::Int(whole) => Some(*whole),
            Self::Float(float) => (*float == 0.0).then_some(0),
            Self::Digits(_) | Self::Exact(_) => None,
        }
    }

    fn to_big(&self) -> Result<BigInt, Limit> {
        match self {
            Self::Digits(digits) | Self::Exact(digits) if digits.len() > MAX_INTEGER_DIGITS => {
                Err(Limit::IntegerDigits)
            }
            Self::Digits(digits) | Self::Exact(digits) => Ok(digits.parse().expect("it is an integer")),
            small => Ok(small.to_i64().unwrap_or_default().into()),
        }
    }

    /// NaN is below every number, itself included.
    #[inline]
    pub fn compare(&self, other: &Self) -> Ordering {
        if let (Self::Int(left), Self::Int(right)) = (self, other) {
            return left.cmp(right);
        }
        let (left, right) = (self.to_f64(), other.to_f64());
        match left.partial_cmp(&right) {
            None if left.is_nan() => Ordering::Less,
            None => Ordering::Greater,
            Some(Ordering::Equal) if !matches!((self, other), (Self::Float(_), _) | (_, Self::Float(_))) => {
                self.to_decimal().compare(&other.to_decimal())
            }
            Some(order) => order,
        }
    }

    pub fn negated(&self) -> Self {
        match self {
            Self::Float(float) => Self::Float(-float),
            Self::Int(whole) => {
                whole.checked_neg().map_or_else(|| Self::Digits(whole.unsigned_abs().to_string().into()), Self::Int)
            }
            Self::Exact(digits) => Self::Digits(digits.clone()).negated().exact(),
            Self::Digits(digits) if digits.starts_with('-') => self.absolute(),
            Self::Digits(_) if self.to_decimal().is_zero() => self.clone(),
            Self::Digits(digits) => Self::Digits(format!("-{}", &**digits).into()),
        }
    }

    pub fn absolute(&self) -> Self {
        match self {
            Self::Float(float) => Self::Float(float.abs()),
            Self::Int(..0) => self.negated(),
            Self::Exact(digits) if digits.starts_with('-') => self.negated(),
            Self::Digits(digits) if digits.starts_with('-') => Self::Digits(digits.part(1..digits.len())),
            positive => positive.clone(),
        }
    }

    /// The same number, as a decimal column's.
    pub fn exact(&self) -> Self {
        match self {
            Self::Int(whole) => Self::Exact(whole.to_string().into()),
            Self::Digits(digits) => Self::Exact(digits.clone()),
            Self::Float(_) | Self::Exact(_) => self.clone(),
        }
    }

    /// `None` for a computed double, unless it stands for a short decimal, as `1 - 0.07` does.
    fn to_exact_operand(&self) -> Option<Decimal> {
        match *self {
            Self::Float(float) => exact::meant_by(float),
            _ => Some(self.to_decimal()).filter(exact::is_within_reach),
        }
    }

    /// A function's result, which is exact again if one of its operands was and it stands for a decimal.
    pub fn result_of(result: f64, operands: &[&Self]) -> Self {
        let mut decimals = operands.iter().filter(|operand| matches!(operand, Self::Exact(_))).peekable();
        if decimals.peek().is_none() {
            return Self::Float(result);
        }
        let same = decimals.flat_map(|&own| [own.clone(), own.negated()]).find(|own| own.to_f64() == result);
        let short = || Self::Float(result).calculate_exactly(Operation::Add, &Self::Int(0));
        same.or_else(short).unwrap_or(Self::Float(result))
    }

    /// What `floor` or the like gives.
    pub fn round_by(&self, round: fn(f64) -> f64) -> Self {
        match self {
            Self::Exact(_) if let Some(number) = self.to_exact_operand() => {
                Self::Exact(exact::rounded(&number, round).into())
            }
            whole if whole.is_integer() && whole.to_f64() != 0.0 => self.clone(),
            other => Self::rounded(round(other.to_f64())),
        }
    }

    #[inline(never)]
    fn calculate_exactly(&self, operation: Operation, other: &Self) -> Option<Self> {
        // As in jq, a remainder is that of the whole parts.
        if operation == Operation::Remainder {
            let [left, right] = [self, other].map(|number| number.round_by(f64::trunc));
            let are_whole = left.is_integer() && right.is_integer();
            return Some(are_whole.then(|| left.calculate_big(operation, &right).ok())???.exact());
        }
        let digits = exact::calculate(&self.to_exact_operand()?, operation, &other.to_exact_operand()?)?;
        Some(Self::Exact(digits.into()))
    }

    /// `None` if it divides by zero.
    #[inline]
    pub fn calculate(&self, operation: Operation, other: &Self) -> Result<Option<Self>, Limit> {
        if matches!((self, other), (Self::Exact(_), _) | (_, Self::Exact(_)))
            && let Some(result) = self.calculate_exactly(operation, other)
        {
            return Ok(Some(result));
        }
        let operands = self.to_i64().zip(other.to_i64());
        let small = operands.and_then(|(left, right)| match operation {
            Operation::Add => left.checked_add(right),
            Operation::Subtract => left.checked_sub(right),
            Operation::Multiply => left.checked_mul(right),
            Operation::Divide => (left.checked_rem(right) == Some(0)).then(|| left / right),
            Operation::Remainder => left.checked_rem(right),
        });
        let exact = match small {
            None if operation == Operation::Divide && operands.is_some_and(|(left, _)| left != i64::MIN) => None,
            None if self.is_integer() && other.is_integer() => self.calculate_big(operation, other)?,
            small => small.map(Self::Int),
        };
        let in_doubles = || calculate_doubles(self.to_f64(), operation, other.to_f64());
        Ok(match exact {
            // Doubles tell which sign the zero has.
            Some(Self::Int(0)) => in_doubles().filter(|zero| zero.to_f64() == 0.0).or(Some(Self::computed(0))),
            Some(whole) => Some(whole),
            None => in_doubles(),
        })
    }

    #[cold]
    fn calculate_big(&self, operation: Operation, other: &Self) -> Result<Option<Self>, Limit> {
        let (left, right) = (self.to_big()?, other.to_big()?);
        let whole = match operation {
            Operation::Add => left + right,
            Operation::Subtract => left - right,
            Operation::Multiply => left * right,
            _ if right == BigInt::ZERO => return Ok(None),
            Operation::Remainder => left % right,
            Operation::Divide if &left % &right == BigInt::ZERO => left / right,
            Operation::Divide => return Ok(None),
        };
        Ok(Some(i64::try_from(&whole).map_or_else(|_| Self::Digits(whole.to_string().into()), Self::Int)))
    }

    /// Appends it as JSON. Digits are written as they were read, or else in jq's spelling of them.
    #[inline]
    pub fn write(&self, as_read: bool, out: &mut Vec<u8>) {
        match self {
            Self::Int(whole) => out.extend_from_slice(itoa::Buffer::new().format(*whole).as_bytes()),
            Self::Float(float) => write_double(*float, out),
            Self::Exact(digits) => out.extend_from_slice(digits.as_bytes()),
            Self::Digits(digits) if as_read || !(digits.contains(['e', 'E']) || digits.contains("0.000000")) => {
                out.extend_from_slice(digits.as_bytes());
            }
            Self::Digits(_) => match self.to_decimal() {
                decimal if decimal.overflows() => write_double(decimal.to_f64(), out),
                decimal => write!(out, "{decimal}").expect("a Vec takes it"),
            },
        }
    }
}

#[inline]
fn calculate_doubles(left: f64, operation: Operation, right: f64) -> Option<Number<'static>> {
    Some(Number::Float(match operation {
        Operation::Add => left + right,
        Operation::Subtract => left - right,
        Operation::Multiply => left * right,
        Operation::Divide if right == 0.0 => return None,
        Operation::Divide => left / right,
        Operation::Remainder if left.is_nan() || right.is_nan() => f64::NAN,
        Operation::Remainder if right as i64 == 0 => return None,
        Operation::Remainder => return Some(Number::rounded((left as i64).wrapping_rem(right as i64) as f64)),
    }))
}

/// The shortest digits that read back the same, with an exponent where jq writes one.
fn write_double(float: f64, out: &mut Vec<u8>) {
    if float.is_nan() {
        return out.extend_from_slice(b"null");
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(float.clamp(f64::MIN, f64::MAX));
    if float == 0.0 || (1e-4..1e15).contains(&float.abs()) {
        return out.extend_from_slice(shortest.strip_suffix(".0").unwrap_or(shortest).as_bytes());
    }
    let decimal = Decimal::parse(shortest).expect("it is a number");
    let (sign, (magnitude, digits)) = (if float < 0.0 { "-" } else { "" }, decimal.significant());
    let (count, point) = (digits.len() as i64, magnitude + 1);
    let written = if point < 0 || point > count + 15 {
        let (first, rest) = digits.split_at(1);
        write!(out, "{sign}{first}{}{rest}e{magnitude:+03}", if rest.is_empty() { "" } else { "." })
    } else if point < count {
        write!(out, "{sign}{}.{}", &digits[..point as usize], &digits[point as usize..])
    } else {
        write!(out, "{sign}{digits:0<width$}", width = point as usize)
    };
    written.expect("a Vec takes it");
}

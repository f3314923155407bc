//! Arithmetic on the values of decimal columns, which loses no digit.

use std::fmt::Display;
use std::str::FromStr;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{CheckedAdd, CheckedMul, CheckedSub, checked_pow};

use super::decimal::{Decimal, Operation};

/// A number with more digits or a larger exponent is computed in doubles.
const MOST_DIGITS: u64 = 2_000;

pub(super) fn is_within_reach(number: &Decimal) -> bool {
    number.digits.len() as u64 + number.exponent.unsigned_abs() <= MOST_DIGITS
}

/// The decimal that a double is, but for the error of a few steps: a whole number, or one of at most nine digits that it
/// matches in twelve.
pub(super) fn meant_by(float: f64) -> Option<Decimal> {
    if float.fract() == 0.0 && float.abs() < 1e15 {
        return Decimal::parse(&float.to_string());
    }
    Decimal::parse(&format!("{float:.11e}")).filter(|number| number.significant().1.len() <= 9)
}

/// `None` for a remainder, and for a quotient whose digits never end.
pub(super) fn calculate(left: &Decimal, operation: Operation, right: &Decimal) -> Option<String> {
    calculate_in::<i128>(left, operation, right).or_else(|| calculate_in::<BigInt>(left, operation, right))?
}

/// `None` if a step does not fit `T`.
fn calculate_in<T>(left: &Decimal, operation: Operation, right: &Decimal) -> Option<Option<String>>
where
    T: Integer + CheckedAdd + CheckedSub + CheckedMul + Clone + Display + From<u8> + FromStr,
{
    let shifted = |digits: T, places: i64| digits.checked_mul(&checked_pow(T::from(10), places as usize)?);
    let signed = |number: &Decimal| {
        let digits: T = number.digits.parse().ok()?;
        if number.is_negative { T::zero().checked_sub(&digits) } else { Some(digits) }
    };
    let least = left.exponent.min(right.exponent);
    let aligned = |number: &Decimal| shifted(signed(number)?, number.exponent - least);
    let (digits, exponent) = match operation {
        Operation::Add => (aligned(left)?.checked_add(&aligned(right)?)?, least),
        Operation::Subtract => (aligned(left)?.checked_sub(&aligned(right)?)?, least),
        Operation::Multiply => (signed(left)?.checked_mul(&signed(right)?)?, left.exponent + right.exponent),
        Operation::Divide if !right.is_zero() => {
            let dividend = signed(left)?;
            let divisor = signed(right)?;
            // Each further place takes a factor of 2 and one of 5 from the divisor.
            let mut rest = divisor.clone() / dividend.gcd(&divisor);
            let mut places = 0;
            while let Some(factor) = Some(rest.gcd(&T::from(10))).filter(|factor| !factor.is_one()) {
                rest = rest / factor;
                places += 1;
            }
            if !rest.gcd(&rest).is_one() {
                return Some(None);
            }
            (shifted(dividend, places)? / divisor, left.exponent - right.exponent - places)
        }
        Operation::Divide | Operation::Remainder => return Some(None),
    };
    Some(Some(spell(digits, exponent)))
}

/// `digits` times ten to the power of `exponent`, with no zero at the end of its fraction.
pub(crate) fn spell(digits: impl Display, exponent: i64) -> String {
    let mut text = digits.to_string();
    if text == "0" || exponent >= 0 {
        return if text == "0" { text } else { text + &"0".repeat(exponent as usize) };
    }
    let sign = usize::from(text.starts_with('-'));
    let places = exponent.unsigned_abs() as usize;
    text.insert_str(sign, &"0".repeat((sign + places + 1).saturating_sub(text.len())));
    text.insert(text.len() - places, '.');
    text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    text
}

/// The whole number that `round` would give if a double held all the digits.
pub(super) fn rounded(number: &Decimal, round: fn(f64) -> f64) -> String {
    let plain = spell(&number.digits, number.exponent);
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let is_odd = whole.ends_with(['1', '3', '5', '7', '9']);
    let quarters = if fraction.is_empty() { 0 } else { 2 + fraction.cmp("5") as i8 };
    let whole = whole.parse::<BigInt>().expect("it is an integer") + step(round, number.is_negative, is_odd, quarters);
    spell(if number.is_negative { -whole } else { whole }, 0)
}

/// 1 if `round` takes a number away from zero, else 0. That follows from its sign, from whether its whole part is odd, and
/// from its fraction: none, below a half, a half or above, which are 0 to 3 `quarters`.
pub(crate) fn step(round: fn(f64) -> f64, is_negative: bool, is_odd: bool, quarters: i8) -> i64 {
    let size = f64::from(is_odd) + f64::from(quarters) / 4.0;
    round(if is_negative { -size } else { size }).abs() as i64 - i64::from(is_odd)
}

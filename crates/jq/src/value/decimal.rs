//! The text of a number, taken apart. jq compares and prints such numbers without rounding them to a double.

use std::cmp::Ordering;
use std::fmt;

/// jq takes a number with a larger exponent for an infinity.
const MAX_EXPONENT: i64 = 999_999_999;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// `digits` times ten to the power of `exponent`.
pub(crate) struct Decimal {
    pub is_negative: bool,
    /// They start with a zero only if that is the only one.
    pub digits: String,
    pub exponent: i64,
}

impl Decimal {
    /// It takes more than JSON does: `+1`, `007`, `.5` and `1.` too.
    pub fn parse(text: &str) -> Option<Self> {
        let (is_negative, text) = split_sign(text);
        let (mantissa, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let (is_power_negative, power) = split_sign(power);
        let are_digits = [whole, fraction, power].iter().all(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
        if !are_digits || power.is_empty() || whole.len() + fraction.len() == 0 {
            return None;
        }
        let power = power.parse().unwrap_or(i64::MAX).min(1 << 60);
        let mut digits = [whole, fraction].concat();
        digits.drain(..digits.find(|digit| digit != '0').unwrap_or(digits.len() - 1));
        Some(Self {
            is_negative,
            digits,
            exponent: if is_power_negative { -power } else { power } - fraction.len() as i64,
        })
    }

    pub fn is_zero(&self) -> bool {
        self.digits == "0"
    }

    pub fn overflows(&self) -> bool {
        self.magnitude() > MAX_EXPONENT && !self.is_zero()
    }

    /// The power of ten of the first digit.
    fn magnitude(&self) -> i64 {
        self.exponent + self.digits.len() as i64 - 1
    }

    /// The power of ten of the first digit, and the digits without the zeros at their end.
    pub fn significant(&self) -> (i64, &str) {
        (self.magnitude(), self.digits.trim_end_matches('0'))
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let sign = |number: &Self| if number.is_zero() { 0 } else { 1 - 2 * i8::from(number.is_negative) };
        if sign(self) != sign(other) || self.is_zero() {
            return sign(self).cmp(&sign(other));
        }
        let [left, right] = [self, other].map(Self::significant);
        if self.is_negative { right.cmp(&left) } else { left.cmp(&right) }
    }

    /// As in jq, the digits are first rounded to 17, half to even.
    pub fn to_f64(&self) -> f64 {
        let (kept, rest) = self.digits.split_at(self.digits.len().min(17));
        let kept: u64 = kept.parse().expect("17 digits fit");
        let rounds_up = rest.trim_end_matches('0').cmp("5").then((kept % 2 * 2).cmp(&1)).is_gt();
        let (sign, exponent) = (if self.is_negative { "-" } else { "" }, self.exponent + rest.len() as i64);
        format!("{sign}{}e{exponent}", kept + u64::from(rounds_up)).parse().expect("it is a number")
    }
}

pub(super) fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

/// jq's spelling, which keeps every digit: `1.50`, `0.000001`, `1E-7`, `1E+2`.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_negative { "-" } else { "" })?;
        let (digits, magnitude) = (self.digits.as_str(), self.magnitude());
        if self.exponent == 0 {
            f.write_str(digits)
        } else if self.exponent > 0 || magnitude < -6 {
            let (first, rest) = digits.split_at(1);
            write!(f, "{first}{}{rest}E{magnitude:+}", if rest.is_empty() { "" } else { "." })
        } else if magnitude < 0 {
            write!(f, "0.{}{digits}", "0".repeat((-magnitude - 1) as usize))
        } else {
            let (whole, fraction) = digits.split_at(magnitude as usize + 1);
            write!(f, "{whole}.{fraction}")
        }
    }
}

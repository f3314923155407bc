//! Exact arithmetic on whole vectors of decimals. Each step gives up where its digits would not fit 64 bits.

use std::rc::Rc;

use crate::value::exact::{spell, step};
use crate::value::number::Operation;
use crate::value::{Number, Value};

/// Each is its digits divided by ten to the power of `scale`.
#[derive(Clone)]
pub(super) struct Decimals {
    pub digits: Rc<Vec<i64>>,
    pub scale: u32,
}

impl Decimals {
    pub fn new(digits: Vec<i64>, scale: i64) -> Option<Self> {
        (0..=18).contains(&scale).then(|| Self { digits: digits.into(), scale: scale as u32 })
    }

    /// `None` unless all are plain digits.
    pub fn parse<'t>(texts: impl Iterator<Item = Option<&'t str>> + Clone) -> Option<Self> {
        let places = |text: &str| text.find('.').map_or(0, |point| text.len() - point - 1) as u32;
        let scale = texts.clone().try_fold(0, |most, text| Some(places(text?).max(most)))?;
        let parse = |text: &str| {
            let unsigned = text.strip_prefix('-');
            let append = |sum: i64, digit: char| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
            let size = unsigned.unwrap_or(text).chars().filter(|digit| *digit != '.').try_fold(0, append)?;
            (if unsigned.is_some() { -size } else { size }).checked_mul(10_i64.checked_pow(scale - places(text))?)
        };
        Self::new(texts.map(|text| parse(text?)).collect::<Option<_>>()?, scale.into())
    }

    pub fn take(&self, positions: &[u32]) -> Self {
        Self { digits: Rc::new(positions.iter().map(|&position| self.digits[position as usize]).collect()), ..*self }
    }

    pub fn values<'a>(&self) -> Vec<Value<'a>> {
        self.digits.iter().map(|digits| Number::Exact(spell(digits, -i64::from(self.scale)).into()).into()).collect()
    }

    /// The digits at another scale. `None` if one would be lost.
    pub fn at_scale(&self, scale: u32) -> Option<Rc<Vec<i64>>> {
        if scale == self.scale {
            return Some(self.digits.clone());
        }
        let unit = 10_i64.checked_pow(scale.abs_diff(self.scale))?;
        let convert = |digits: &i64| {
            if scale > self.scale { digits.checked_mul(unit) } else { (digits % unit == 0).then(|| digits / unit) }
        };
        self.digits.iter().map(convert).collect::<Option<_>>().map(Rc::new)
    }

    pub fn calculate(&self, operation: Operation, other: &Self) -> Option<Self> {
        let zip = |left: &[i64], right: &[i64], calculate: fn(i64, i64) -> Option<i64>| {
            left.iter().zip(right).map(|(left, right)| calculate(*left, *right)).collect::<Option<Vec<_>>>()
        };
        let most = self.scale.max(other.scale);
        let aligned =
            |calculate| Self::new(zip(&self.at_scale(most)?, &other.at_scale(most)?, calculate)?, most.into());
        match operation {
            Operation::Add => aligned(i64::checked_add),
            Operation::Subtract => aligned(i64::checked_sub),
            Operation::Multiply => {
                Self::new(zip(&self.digits, &other.digits, i64::checked_mul)?, (self.scale + other.scale).into())
            }
            // A divisor such as 4 or 100, by which all are divided, is a factor.
            Operation::Divide => {
                let divisor = *other.digits.first().filter(|first| other.digits.iter().all(|own| own == *first))?;
                let places = (other.scale..=18).find(|places| 10_i64.pow(*places).checked_rem(divisor) == Some(0))?;
                let factor = vec![10_i64.pow(places) / divisor; self.digits.len()];
                self.calculate(Operation::Multiply, &Self::new(factor, (places - other.scale).into())?)
            }
            Operation::Remainder => None,
        }
    }

    pub fn rounded(&self, round: fn(f64) -> f64) -> Self {
        let unit = 10_i64.pow(self.scale);
        let whole = |&digits: &i64| {
            let whole = digits / unit;
            let fraction = (digits % unit).abs();
            let quarters = if fraction == 0 { 0 } else { 2 + (2 * fraction).cmp(&unit) as i8 };
            whole + digits.signum() * step(round, digits < 0, whole % 2 != 0, quarters)
        };
        Self { digits: Rc::new(self.digits.iter().map(whole).collect()), scale: 0 }
    }
}

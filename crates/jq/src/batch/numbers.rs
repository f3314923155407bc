//! Operators on whole vectors of numbers. Each gives up where its answer could differ from that of [`Number`].

use std::rc::Rc;

use super::decimals::Decimals;
use super::vector::Vector;
use crate::arithmetic::Operator;
use crate::value::number::Operation;
use crate::value::{Number, Value};

/// Below it, an integer and any 15 digits are told apart by their nearest double.
pub(super) const EXACT: u64 = 1_000_000_000_000_000;

pub(super) enum Numbers {
    Ints(Rc<Vec<i64>>),
    Floats(Rc<Vec<f64>>),
    Decimals(Decimals),
}

impl Numbers {
    /// `None` unless all are integers, all are decimals, or all are others of which a double says all.
    pub fn of<'v, 'a: 'v>(values: impl Iterator<Item = &'v Value<'a>> + Clone) -> Option<Self> {
        let int = |value: &Value<'_>| if let Value::Number(Number::Int(whole)) = value { Some(*whole) } else { None };
        let float = |value: &Value<'_>| match value {
            Value::Number(Number::Float(float)) => Some(*float).filter(|float| float.is_finite() && *float != 0.0),
            Value::Number(number @ Number::Digits(digits)) if digits.len() <= 16 && !digits.contains(['e', 'E']) => {
                (!number.is_integer()).then(|| number.to_f64())
            }
            _ => None,
        };
        let exact = |value: &'v Value<'a>| match value {
            Value::Number(Number::Exact(digits)) => Some(&**digits),
            _ => None,
        };
        let ints = values.clone().map(int).collect::<Option<Vec<_>>>().map(|all| Self::Ints(all.into()));
        let decimals = || Decimals::parse(values.clone().map(exact)).map(Self::Decimals);
        ints.or_else(decimals)
            .or_else(|| values.map(float).collect::<Option<Vec<_>>>().map(|all| Self::Floats(all.into())))
    }

    pub fn repeated(value: &Value<'_>, length: usize) -> Option<Self> {
        Some(match Self::of([value].into_iter())? {
            Self::Ints(one) => Self::Ints(vec![one[0]; length].into()),
            Self::Floats(one) => Self::Floats(vec![one[0]; length].into()),
            Self::Decimals(one) => Self::Decimals(one.take(&vec![0; length])),
        })
    }

    pub fn to_decimals(&self) -> Option<Decimals> {
        match self {
            Self::Ints(all) => Some(Decimals { digits: all.clone(), scale: 0 }),
            Self::Floats(_) => None,
            Self::Decimals(all) => Some(all.clone()),
        }
    }

    pub fn into_floats(self) -> Option<Rc<Vec<f64>>> {
        match self {
            Self::Floats(all) => Some(all),
            Self::Ints(all) if all.iter().any(|whole| whole.unsigned_abs() >= EXACT) => None,
            Self::Ints(all) => Some(Vec::from_iter(all.iter().map(|&whole| whole as f64)).into()),
            // Both are exact as doubles, so their quotient is the double that is nearest to the digits.
            Self::Decimals(Decimals { digits, scale }) => {
                let unit = 10_i64.pow(scale) as f64;
                Some(Vec::from_iter(Self::Ints(digits).into_floats()?.iter().map(|digits| digits / unit)).into())
            }
        }
    }

    pub fn apply<'a>(self, operator: Operator, other: Self) -> Option<Vector<'a>> {
        if let (Self::Ints(left), Self::Ints(right)) = (&self, &other) {
            return on_ints(left, operator, right);
        }
        if let Operator::Arithmetic(operation) = operator
            && matches!((&self, &other), (Self::Decimals(_), _) | (_, Self::Decimals(_)))
        {
            return self.to_decimals()?.calculate(operation, &other.to_decimals()?).map(Vector::Decimals);
        }
        let (left, right) = (self.into_floats()?, other.into_floats()?);
        let results = match operator {
            Operator::Arithmetic(Operation::Add) => zip(&left, &right, |left, right| left + right),
            Operator::Arithmetic(Operation::Subtract) => zip(&left, &right, |left, right| left - right),
            Operator::Arithmetic(Operation::Multiply) => zip(&left, &right, |left, right| left * right),
            Operator::Arithmetic(Operation::Divide) => zip(&left, &right, |left, right| left / right),
            _ => return compare(&left, operator, &right),
        };
        results.iter().all(|float| float.is_finite()).then(|| Vector::Floats(results.into()))
    }
}

/// `None` unless each result counts as an integer, and none is `-0`.
pub(super) fn rounded<'a>(floats: &[f64], round: fn(f64) -> f64) -> Option<Vector<'a>> {
    let mut is_plain = true;
    let whole = |&float: &f64| {
        let whole = round(float);
        is_plain &= whole.abs() < EXACT as f64 && whole.to_bits() != (-0.0_f64).to_bits();
        whole as i64
    };
    let all = Vec::from_iter(floats.iter().map(whole));
    is_plain.then(|| Vector::Ints(all.into()))
}

fn on_ints<'a>(left: &[i64], operator: Operator, right: &[i64]) -> Option<Vector<'a>> {
    // A product of zero and a negative number is `-0`.
    let product = |left: i64, right: i64| left.checked_mul(right).filter(|product| *product != 0 || left | right >= 0);
    let results = match operator {
        Operator::Arithmetic(Operation::Add) => checked(left, right, i64::checked_add),
        Operator::Arithmetic(Operation::Subtract) => checked(left, right, i64::checked_sub),
        Operator::Arithmetic(Operation::Multiply) => checked(left, right, product),
        Operator::Arithmetic(Operation::Remainder) => checked(left, right, i64::checked_rem),
        Operator::Arithmetic(Operation::Divide) => {
            let is_plain = left.iter().all(|left| left.unsigned_abs() < EXACT)
                && right.iter().all(|right| (1..EXACT as i64).contains(right));
            return is_plain
                .then(|| Vector::Quotients(zip(left, right, |left, right| left as f64 / right as f64).into()));
        }
        _ => return compare(left, operator, right),
    };
    Some(Vector::Ints(results?.into()))
}

fn checked(left: &[i64], right: &[i64], calculate: impl Fn(i64, i64) -> Option<i64>) -> Option<Vec<i64>> {
    let mut is_whole = true;
    let results = zip(left, right, |left, right| {
        let result = calculate(left, right);
        is_whole &= result.is_some();
        result.unwrap_or_default()
    });
    is_whole.then_some(results)
}

fn compare<'a, T: Copy + PartialOrd>(left: &[T], operator: Operator, right: &[T]) -> Option<Vector<'a>> {
    let [less, equal, greater] = operator.accepts()?.0;
    let holds = |left: T, right: T| less & (left < right) | equal & (left == right) | greater & (left > right);
    Some(Vector::Bools(zip(left, right, holds).into()))
}

fn zip<T: Copy, R>(left: &[T], right: &[T], mut apply: impl FnMut(T, T) -> R) -> Vec<R> {
    left.iter().zip(right).map(|(left, right)| apply(*left, *right)).collect()
}

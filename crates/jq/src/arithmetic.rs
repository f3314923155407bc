//! The operators `+`, `-`, `*`, `/`, `%` and the comparisons, on values of every type.

use std::rc::Rc;

use mapjob_model::Accepts;

use crate::limits::{MAX_DEPTH, check_memory};
use crate::stop::{Result, fail, fail_on, fail_on_both};
use crate::value::number::Operation;
use crate::value::order::any;
use crate::value::{Array, Object, Text, Value};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operator {
    Arithmetic(Operation),
    /// The `+` between the pieces of an interpolated string.
    Join,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Operator {
    /// `None` unless it is a comparison.
    #[inline]
    pub fn accepts(self) -> Option<Accepts> {
        Some(Accepts(match self {
            Self::Arithmetic(_) | Self::Join => return None,
            Self::Equal => [false, true, false],
            Self::NotEqual => [true, false, true],
            Self::Less => [true, false, false],
            Self::LessOrEqual => [true, true, false],
            Self::Greater => [false, false, true],
            Self::GreaterOrEqual => [false, true, true],
        }))
    }

    #[inline]
    pub fn apply<'a>(self, left: Value<'a>, right: &Value<'a>) -> Result<'a> {
        Ok(Value::Bool(match self {
            Self::Arithmetic(operation) => return calculate(left, operation, right),
            Self::Join => return add(left, right),
            Self::Equal => left.equals(right)?,
            Self::NotEqual => !left.equals(right)?,
            Self::Less => left.compare(right)?.is_lt(),
            Self::LessOrEqual => left.compare(right)?.is_le(),
            Self::Greater => left.compare(right)?.is_gt(),
            Self::GreaterOrEqual => left.compare(right)?.is_ge(),
        }))
    }
}

pub(crate) fn add<'a>(left: Value<'a>, right: &Value<'a>) -> Result<'a> {
    calculate(left, Operation::Add, right)
}

/// `left` is changed in place if no other value shares it.
pub(crate) fn calculate<'a>(left: Value<'a>, operation: Operation, right: &Value<'a>) -> Result<'a> {
    use Operation::{Add, Divide, Multiply, Subtract};
    Ok(match (left, operation, right) {
        (Value::Number(number), _, Value::Number(other)) => match number.calculate(operation, other)? {
            Some(result) => result.into(),
            None => {
                let problem = format!("{} because the divisor is zero", cannot(operation));
                return fail_on_both(&number.into(), right, &problem);
            }
        },
        (left, Add, Value::Null) => left,
        (Value::Null, Add, right) => right.clone(),
        (Value::String(text), Add, Value::String(tail)) => text.concatenated(tail)?.into(),
        (Value::Array(mut items), Add, Value::Array(tail)) => {
            let end = items.len();
            Rc::make_mut(&mut items).splice(end..end, tail)?;
            Value::Array(items)
        }
        (Value::Object(mut members), Add, Value::Object(others)) => {
            let sum = Rc::make_mut(&mut members);
            others.iter().try_for_each(|(key, value)| sum.insert(key.clone(), value.clone()))?;
            Value::Object(members)
        }
        (Value::Array(items), Subtract, Value::Array(unwanted)) => without(&items, unwanted, Value::equals)?,
        (Value::String(text), Multiply, Value::Number(times)) => repeat(&text, times.to_f64())?,
        (Value::Number(times), Multiply, Value::String(text)) => repeat(text, times.to_f64())?,
        (Value::Object(mut members), Multiply, Value::Object(others)) => {
            merge(Rc::make_mut(&mut members), others, 0)?;
            Value::Object(members)
        }
        (Value::String(text), Divide, Value::String(separator)) => split(&text, separator)?,
        (left, _, _) => {
            return fail_on_both(&left, right, cannot(operation));
        }
    })
}

/// `items - unwanted`.
pub(crate) fn without<'a>(
    items: &[Value<'a>],
    unwanted: &[Value<'a>],
    equals: impl Fn(&Value<'a>, &Value<'a>) -> Result<'a, bool>,
) -> Result<'a> {
    let mut rest = Array::new();
    for item in items {
        if !any(unwanted.iter(), |other| equals(item, other))? {
            rest.push(item.clone())?;
        }
    }
    Ok(rest.into())
}

fn cannot(operation: Operation) -> &'static str {
    match operation {
        Operation::Add => "cannot be added",
        Operation::Subtract => "cannot be subtracted",
        Operation::Multiply => "cannot be multiplied",
        Operation::Divide => "cannot be divided",
        Operation::Remainder => "cannot be divided (remainder)",
    }
}

pub(crate) fn negate(value: Value<'_>) -> Result<'_> {
    match &value {
        Value::Number(number) => Ok(number.negated().into()),
        other => fail_on(other, "cannot be negated"),
    }
}

fn repeat<'a>(text: &str, times: f64) -> Result<'a> {
    if times < 0.0 || times.is_nan() {
        return Ok(Value::Null);
    }
    let times = if text.is_empty() { 0 } else { times as i32 as usize };
    if text.len() * times >= i32::MAX as usize {
        return fail("Repeat string result too long");
    }
    check_memory(text.len() * times)?;
    Ok(text.repeat(times).into())
}

fn merge<'a>(members: &mut Object<'a>, others: &Object<'a>, depth: usize) -> Result<'a, ()> {
    if depth > MAX_DEPTH {
        return fail("Object merge too deep");
    }
    for (key, other) in others.iter() {
        // Objects that share their parts become separate copies here.
        check_memory(0)?;
        match (members.entry(key.clone())?, other) {
            (Value::Object(inner), Value::Object(other)) => merge(Rc::make_mut(inner), other, depth + 1)?,
            (entry, other) => *entry = other.clone(),
        }
    }
    Ok(())
}

/// An empty separator parts the characters.
pub(crate) fn split<'a>(text: &Text<'a>, separator: &str) -> Result<'a> {
    if separator.is_empty() || text.is_empty() {
        let characters = text.char_indices().map(|(at, character)| text.part(at..at + character.len_utf8()));
        return Ok(Array::collect(characters)?.into());
    }
    let ends = memchr::memmem::find_iter(text.as_bytes(), separator).chain([text.len()]);
    let mut start = 0;
    Ok(Array::collect(ends.map(|end| text.part(std::mem::replace(&mut start, end + separator.len())..end)))?.into())
}

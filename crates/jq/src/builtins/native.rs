//! The shapes of built-in functions.

use super::context::Context;
use crate::json::to_text;
use crate::stop::{Result, describe, fail, fail_on};
use crate::value::{Number, Text, Value};

/// The values of a call's arguments. Those past its arity are null.
pub(crate) type Arguments<'a> = [Value<'a>; 3];

/// A function of its input and of the values of its arguments.
#[derive(Clone, Copy)]
pub(crate) enum Native {
    Of0(for<'a> fn(Value<'a>) -> Result<'a>),
    /// Like `Of0`, for one that gives a number back as it is, so that it keeps its path.
    KeepsNumbers(for<'a> fn(Value<'a>, &Context<'a>) -> Result<'a>),
    /// `tostring`, and what a value becomes within a string.
    ToText,
    /// These have a way of their own in a batch: `length`, `contains`, `test/1` and `split/1`.
    Length(for<'a> fn(Value<'a>) -> Result<'a>),
    Contains(for<'a> fn(&Value<'a>, &Value<'a>, &Context<'a>) -> Result<'a>),
    Test(for<'a> fn(&Value<'a>, &Value<'a>, &Context<'a>) -> Result<'a>),
    Split(for<'a> fn(Value<'a>, &Value<'a>) -> Result<'a>),
    /// A change of the case of a string's ASCII letters.
    Recases(fn(&mut str)),
    /// A test of a string by another. Its errors give this name.
    TestsText(&'static str, fn(&str, &str) -> bool),
    /// The same, for one that gives a part of the string, or all of it.
    CutsText(&'static str, for<'t> fn(&'t str, &str) -> Option<&'t str>),
    Of1(for<'a> fn(Value<'a>, &Value<'a>) -> Result<'a>),
    /// Its arity comes first.
    General(usize, for<'a> fn(Value<'a>, &Arguments<'a>, &Context<'a>) -> Result<'a>),
    /// A function of the input, which is a number.
    Math0(fn(f64) -> f64),
    /// Like `Math0`, for one that gives a whole number. An integer stays exact.
    Rounds(fn(f64) -> f64),
    /// A function of two arguments, which are numbers.
    Math2(fn(f64, f64) -> f64),
}

impl Native {
    pub(super) fn arity(self) -> usize {
        match self {
            Self::Of0(_)
            | Self::KeepsNumbers(_)
            | Self::ToText
            | Self::Length(_)
            | Self::Recases(_)
            | Self::Math0(_)
            | Self::Rounds(_) => 0,
            Self::Of1(_)
            | Self::Contains(_)
            | Self::Test(_)
            | Self::Split(_)
            | Self::TestsText(..)
            | Self::CutsText(..) => 1,
            Self::Math2(_) => 2,
            Self::General(arity, _) => arity,
        }
    }

    #[inline]
    pub fn call<'a>(self, input: Value<'a>, arguments: &Arguments<'a>, context: &Context<'a>) -> Result<'a> {
        match self {
            Self::Of0(function) | Self::Length(function) => function(input),
            Self::KeepsNumbers(function) => function(input, context),
            Self::ToText => Ok(to_text(input)?.into()),
            Self::TestsText(name, test) => {
                both(&input, &arguments[0], name).map(|(text, part)| test(text, part).into())
            }
            Self::CutsText(name, cut) => {
                both(&input, &arguments[0], name).map(|(text, part)| text.keep(cut(text, part)).into())
            }
            Self::Contains(function) | Self::Test(function) => function(&input, &arguments[0], context),
            Self::Recases(recase) => {
                let mut text = characters(&input)?.to_owned();
                recase(&mut text);
                Ok(text.into())
            }
            Self::Of1(function) | Self::Split(function) => function(input, &arguments[0]),
            Self::General(_, function) => function(input, arguments, context),
            Self::Math0(function) => Ok(result_of(function(number(&input)?), [&input])),
            Self::Rounds(round) => match &input {
                Value::Number(number) => Ok(number.round_by(round).into()),
                other => number(other).map(Value::from),
            },
            Self::Math2(function) => {
                let [first, second, _] = arguments;
                Ok(result_of(function(number(first)?, number(second)?), [first, second]))
            }
        }
    }
}

fn result_of<'a, const N: usize>(result: f64, operands: [&Value<'a>; N]) -> Value<'a> {
    let numbers = operands.map(|operand| if let Value::Number(number) = operand { number } else { &Number::Int(0) });
    Number::result_of(result, &numbers).into()
}

pub(super) type Table = &'static [(&'static str, Native)];

pub(super) fn number<'a>(value: &Value<'a>) -> Result<'a, f64> {
    value.as_f64().map_or_else(|| fail_on(value, "number required"), Ok)
}

fn both<'v, 'a>(text: &'v Value<'a>, part: &'v Value<'a>, function: &str) -> Result<'a, (&'v Text<'a>, &'v str)> {
    match (text, part) {
        (Value::String(text), Value::String(part)) => Ok((text, part)),
        _ => fail(format_args!("{function}() requires string inputs")),
    }
}

/// jq changes case by way of `explode`, so its error names that.
pub(super) fn characters<'v, 'a>(value: &'v Value<'a>) -> Result<'a, &'v str> {
    value.as_str().map_or_else(|| fail("explode input must be a string"), Ok)
}

/// What `.[]` gives.
pub(super) fn children<'v, 'a>(value: &'v Value<'a>) -> Result<'a, impl Iterator<Item = &'v Value<'a>>> {
    match value.child_count() {
        Some(_) => Ok(value.children()),
        None => fail(format_args!("Cannot iterate over {}", describe(value))),
    }
}

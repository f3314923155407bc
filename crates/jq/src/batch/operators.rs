//! Operators and built-in functions: on whole vectors where that gives the same, and else value by value.

use std::fmt::Write;

use arrow_array::builder::StringBuilder;
use mapjob_model::Scalar;

use super::eval::{Batch, MOST_TEXT_BYTES};
use super::frame::Frame;
use super::numbers::{self, Numbers};
use super::vector::{Vector, set_member};
use crate::arithmetic::Operator;
use crate::builtins::{Arguments, Native};
use crate::cells::{spells_non_finite, spells_number};
use crate::stop::{Result, Stop};
use crate::value::Value;
use crate::value::number::Operation;

impl<'a> Batch<'_, 'a> {
    pub fn binary(&self, frame: &Frame<'a>, left: Vector<'a>, operator: Operator, right: Vector<'a>) -> Vector<'a> {
        let is_sum = operator == Operator::Arithmetic(Operation::Add);
        if is_sum
            && let Some(others) = self.members(&right)
            && let Some(mut members) = self.members(&left)
        {
            others.into_iter().for_each(|(key, other)| set_member(&mut members, key, other));
            return Vector::Objects(members.into());
        }
        let on_numbers =
            || self.numbers(frame, &left, operator)?.apply(operator, self.numbers(frame, &right, operator)?);
        let on_texts = || match operator {
            Operator::Join | Operator::Arithmetic(Operation::Add) => self.join(frame, &left, operator, &right),
            _ => self.compare_texts(frame, &left, operator, &right),
        };
        if let Some(results) = on_numbers().or_else(on_texts) {
            return results;
        }
        let others = self.values(right, &frame.rows);
        let mut others = others.iter();
        self.map(frame, left, |left| self.machine.apply(operator, left, others.next().expect("each has its own"), &[]))
    }

    /// A built-in function, with the one result of each of its arguments.
    pub fn call(&self, frame: &Frame<'a>, native: Native, input: Vector<'a>, arguments: &[Vector<'a>]) -> Vector<'a> {
        let on_all = match (native, &input) {
            (Native::ToText, _) => self.to_texts(frame, &input),
            (Native::Rounds(round), Vector::Floats(all) | Vector::Quotients(all)) => numbers::rounded(all, round),
            _ => None,
        };
        on_all.unwrap_or_else(|| self.call_each(frame, native, input, arguments, Ok))
    }

    /// Each result goes through `then`.
    pub fn call_each(
        &self,
        frame: &Frame<'a>,
        native: Native,
        input: Vector<'a>,
        arguments: &[Vector<'a>],
        then: impl Fn(Value<'a>) -> Result<'a>,
    ) -> Vector<'a> {
        let mut values = Arguments::default();
        let mut varying = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            match argument {
                Vector::Same(value) => values[index] = value.clone(),
                others => varying.push((index, self.owned(others.clone(), &frame.rows).into_iter())),
            }
        }
        self.map(frame, input, |input| {
            for (index, argument) in &mut varying {
                values[*index] = argument.next().expect("each has its own");
            }
            let result = self.machine.call(native, input, &values);
            if self.has_logged.take() { Err(Box::new(Stop::Enough)) } else { then(result?) }
        })
    }

    fn to_texts(&self, frame: &Frame<'a>, input: &Vector<'a>) -> Option<Vector<'a>> {
        let Some(Numbers::Ints(all)) = self.numbers(frame, input, Operator::Join) else {
            let values = self.values(input.clone(), &frame.rows);
            let is_text = |value: &Value<'a>| matches!(value, Value::String(text) if !text.is_raw());
            return values.iter().all(is_text).then_some(Vector::Values(values));
        };
        let mut texts = StringBuilder::with_capacity(all.len(), 8 * all.len());
        let mut digits = itoa::Buffer::new();
        all.iter().for_each(|whole| texts.append_value(digits.format(*whole)));
        Some(Vector::Texts(texts.finish().into()))
    }

    /// `None` unless all are strings that are joined without a doubt.
    fn join(&self, frame: &Frame<'a>, left: &Vector<'a>, operator: Operator, right: &Vector<'a>) -> Option<Vector<'a>> {
        let flat = |side: &Vector<'a>| match side {
            Vector::Same(_) | Vector::Texts(_) => side.clone(),
            others => Vector::Values(self.values(others.clone(), &frame.rows)),
        };
        let is_number = |text| spells_number(text) || spells_non_finite(text);
        let left = flat(left);
        let right = flat(right);
        let mut joined = StringBuilder::with_capacity(frame.len(), 16 * frame.len());
        for position in 0..frame.len() {
            let start = left.text_at(position)?;
            let end = right.text_at(position)?;
            let may_be_sum = operator != Operator::Join && is_number(start) && is_number(end);
            if may_be_sum || joined.values_slice().len() + start.len() + end.len() > MOST_TEXT_BYTES {
                return None;
            }
            joined.write_str(start).ok()?;
            joined.append_value(end);
        }
        Some(Vector::Texts(joined.finish().into()))
    }

    fn numbers(&self, frame: &Frame<'a>, operands: &Vector<'a>, operator: Operator) -> Option<Numbers> {
        let is_sum = matches!(operator, Operator::Arithmetic(Operation::Add | Operation::Subtract));
        match operands {
            Vector::Same(value) => Numbers::repeated(value, frame.len()),
            Vector::Stored(place) => self.columns.numbers(*place, &frame.rows),
            Vector::Ints(all) => Some(Numbers::Ints(all.clone())),
            // A computed zero counts as an integer, so its sum with one is one too.
            Vector::Floats(all) if is_sum && all.contains(&0.0) => None,
            Vector::Floats(all) => Some(Numbers::Floats(all.clone())),
            Vector::Quotients(all) if operator.accepts().is_some() => Some(Numbers::Floats(all.clone())),
            Vector::Values(all) => Numbers::of(all.iter()),
            Vector::Tokens(_) => Numbers::of(self.values(operands.clone(), &frame.rows).iter()),
            _ => None,
        }
    }

    /// For strings and nulls beside a literal that can raise no doubt.
    fn compare_texts(
        &self,
        frame: &Frame<'a>,
        left: &Vector<'a>,
        operator: Operator,
        right: &Vector<'a>,
    ) -> Option<Vector<'a>> {
        let (Vector::Same(Value::String(literal)), accepts) = (right, operator.accepts()?) else { return None };
        let scalar = Scalar::Text(literal.as_bytes().into());
        if !scalar.is_plain_beside_text(accepts) {
            return None;
        }
        let may_be_date = !literal.starts_with(char::is_alphabetic);
        let needs_care = |text: &str| {
            let own = Scalar::Text(text.as_bytes().into());
            own.order_as_times(&scalar).is_some() || own.doubt(&scalar, accepts).is_some()
        };
        let holds = |value: &Value<'a>| match value {
            Value::String(text) if may_be_date && needs_care(text) => None,
            Value::String(text) if accepts.0[0] == accepts.0[2] => Some(accepts.0[usize::from(text == literal)]),
            Value::String(text) => Some(accepts.holds(str::cmp(text, literal))),
            Value::Null => Some(accepts.0[0]),
            _ => None,
        };
        let truths: Option<Vec<_>> = self.values(left.clone(), &frame.rows).iter().map(holds).collect();
        Some(Vector::Bools(truths?.into()))
    }
}

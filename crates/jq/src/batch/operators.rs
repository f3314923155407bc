//! Operators and built-in functions: on whole vectors where that gives the same, and else value by value.

use super::eval::Batch;
use super::frame::Frame;
use super::numbers::{self, Numbers};
use super::vector::{Vector, set_member};
use crate::arithmetic::Operator;
use crate::builtins::{Arguments, Native};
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
            _ => self.call_on_texts(frame, native, &input, arguments),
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

    pub fn numbers(&self, frame: &Frame<'a>, operands: &Vector<'a>, operator: Operator) -> Option<Numbers> {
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
}

//! Operators and built-in functions: on whole vectors where that gives the same, and else value by value.

use super::eval::Batch;
use super::frame::Frame;
use super::numbers::{self, Numbers};
use super::vector::{Vector, set_member};
use crate::arithmetic::Operator;
use crate::builtins::{Arguments, Native};
use crate::node::{Node, NodeId};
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
        if let Some(results) = self.on_whole(frame, &left, operator, &right) {
            return results;
        }
        if let Some(mixed) = self.mixed(frame, &left) {
            return self.by_side(frame, &mixed, |frame, left, at| self.binary(frame, left, operator, right.take(at)));
        }
        if let Some(mixed) = self.mixed(frame, &right) {
            return self.by_side(frame, &mixed, |frame, right, at| self.binary(frame, left.take(at), operator, right));
        }
        let others = self.values(right, &frame.rows);
        let mut others = others.iter();
        self.map(frame, left, |left| self.machine.apply(operator, left, others.next().expect("each has its own"), &[]))
    }

    /// `None` where the operator must be applied value by value.
    fn on_whole(
        &self,
        frame: &Frame<'a>,
        left: &Vector<'a>,
        operator: Operator,
        right: &Vector<'a>,
    ) -> Option<Vector<'a>> {
        if let (Vector::Stored(place), Some(accepts), Vector::Same(Value::Null)) = (left, operator.accepts(), right)
            && let Some(presence) = self.columns.presence(*place, &frame.rows)
        {
            let holds = |has_value: bool| accepts.0[1 + usize::from(has_value)];
            return Some(Vector::Bools(Vec::from_iter(presence.into_iter().map(holds)).into()));
        }
        if let (Vector::Stored(place), Some(accepts), Vector::Same(Value::String(time))) =
            (left, operator.accepts(), right)
            && self.machine.context.cells().may_exist()
            && let Some(orders) = self.columns.order_beside_time(*place, &frame.rows, time)
        {
            return Some(Vector::Bools(Vec::from_iter(orders.into_iter().map(|order| accepts.holds(order))).into()));
        }
        // Beside a decimal, a literal counts by its digits.
        let beside = |other: &Numbers, own: &Vector<'a>| match (other, own) {
            (Numbers::Decimals(_), Vector::Same(Value::Number(own))) => {
                Numbers::repeated(&own.exact().into(), frame.len())
            }
            _ => None,
        };
        let on_numbers = || {
            let first = self.numbers(frame, left, operator)?;
            let second = beside(&first, right).or_else(|| self.numbers(frame, right, operator))?;
            beside(&second, left).unwrap_or(first).apply(operator, second)
        };
        on_numbers().or_else(|| match operator {
            Operator::Join | Operator::Arithmetic(Operation::Add) => self.join(frame, left, operator, right),
            _ => self.compare_texts(frame, left, operator, right),
        })
    }

    /// `IN`, where its candidates are literals.
    pub fn is_among(&self, frame: &Frame<'a>, input: &Vector<'a>, candidates: NodeId) -> Option<Vector<'a>> {
        let mut found = vec![false; frame.len()];
        for candidate in self.tree.items_of(candidates) {
            let Node::Literal(literal) = &self.tree[candidate] else { return None };
            let equals = self.on_whole(frame, input, Operator::Equal, &Vector::Same(literal.value()))?;
            found.iter_mut().zip(equals.bools(frame.len())?.iter()).for_each(|(found, equals)| *found |= equals);
        }
        Some(Vector::Bools(found.into()))
    }

    /// A built-in function, with the one result of each of its arguments.
    pub fn call(&self, frame: &Frame<'a>, native: Native, input: Vector<'a>, arguments: &[Vector<'a>]) -> Vector<'a> {
        let on_all = match (native, &input) {
            (_, Vector::Mixed(mixed)) if arguments.iter().all(|argument| matches!(argument, Vector::Same(_))) => {
                Some(self.by_side(frame, mixed, |frame, side, _| self.call(frame, native, side, arguments)))
            }
            (Native::ToText, _) => self.to_texts(frame, &input),
            (Native::Rounds(round), Vector::Floats(all) | Vector::Quotients(all)) => numbers::rounded(all, round),
            (Native::Rounds(round), Vector::Decimals(all)) => Some(Vector::Decimals(all.rounded(round))),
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
            Vector::Decimals(all) => Some(Numbers::Decimals(all.clone())),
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

//! Operators and conditions, with the care that a cell needs. Every path of the evaluator comes through here.

use mapjob_model::Accepts;

use super::Machine;
use crate::arithmetic::{Operator, without};
use crate::comparer::Comparer;
use crate::node::NodeId;
use crate::stop::Result;
use crate::value::Value;
use crate::value::number::Operation;

impl<'a> Machine<'a> {
    /// `operands` are the nodes that gave the two values, as far as they are known.
    #[inline]
    pub fn apply(&self, operator: Operator, left: Value<'a>, right: &Value<'a>, operands: &[NodeId]) -> Result<'a> {
        if matches!(left, Value::String(_)) || matches!(right, Value::String(_)) {
            let cells = self.context.cells();
            let field = || self.field_among(operands);
            if let Operator::Arithmetic(operation) = operator {
                cells.check_arithmetic([&left, right], operation, field)?;
            } else if let Some(accepts) = operator.accepts()
                && let Some(truth) = cells.compare([&left, right], accepts, field)?
            {
                return Ok(truth.into());
            }
        } else if matches!(left, Value::Array(_) | Value::Object(_))
            && let Some(result) = self.apply_within(operator, &left, right)?
        {
            return Ok(result);
        }
        operator.apply(left, right)
    }

    /// The result of an operator that compares the parts of arrays or objects, or `None` where jq's own stands.
    #[inline(never)]
    fn apply_within(&self, operator: Operator, left: &Value<'a>, right: &Value<'a>) -> Result<'a, Option<Value<'a>>> {
        if left.rank() != right.rank() {
            return Ok(None);
        }
        let comparer = || Comparer::new(self.context.cells(), "within arrays or objects", &[left, right]);
        Ok(match (operator, operator.accepts(), left.as_slice().zip(right.as_slice())) {
            (Operator::Arithmetic(Operation::Subtract), _, Some((items, unwanted))) => {
                let comparer = comparer();
                Some(without(items, unwanted, |item, other| comparer.equals(item, other))?)
            }
            (Operator::Equal | Operator::NotEqual, ..) if left.child_count() != right.child_count() => None,
            (Operator::Equal | Operator::NotEqual, ..) => {
                Some((comparer().equals(left, right)? == (operator == Operator::Equal)).into())
            }
            (_, Some(accepts), _) => match Some(comparer()).filter(Comparer::may_meet_cells) {
                Some(comparer) => Some(comparer.holds([left, right], accepts)?.into()),
                None => None,
            },
            _ => None,
        })
    }

    /// Whether a condition holds. `operands` has its node, if that is known.
    #[inline]
    pub fn holds(&self, condition: &Value<'a>, operands: &[NodeId]) -> Result<'a, bool> {
        if matches!(condition, Value::String(_)) {
            let values = [condition, &Value::Bool(false)];
            let field = || self.field_among(operands);
            self.context.cells().compare(values, Accepts::TRUTH, field)?;
        }
        Ok(condition.is_true())
    }

    fn field_among(&self, operands: &[NodeId]) -> Option<&'a str> {
        operands.iter().find_map(|operand| self.tree.as_field(*operand))
    }
}

//! Orders and matches the values within arrays and objects, by the rules that hold for a comparison of two cells.

use std::cell::Cell;
use std::cmp::Ordering;

use mapjob_model::Accepts;

use crate::cells::{Cells, spells_number};
use crate::limits::MAX_DEPTH;
use crate::stop::{Result, Stop};
use crate::value::Value;

pub(crate) const AT_MOST: Accepts = Accepts([true, true, false]);

/// It gives jq's own answers where no cell can take part.
pub(crate) struct Comparer<'a> {
    cells: Cells<'a>,
    /// Words for where the filter compares, such as "in `sort`".
    place: &'static str,
    may_meet_cells: bool,
    /// Whether each value is the list of keys that a function such as `sort_by` has made of an item.
    has_key_lists: bool,
}

/// The parts of two values that decide their order.
struct Difference<'v, 'a> {
    parts: [&'v Value<'a>; 2],
    order: Ordering,
    /// Whether each is alone in an array, which is how a filter asks for the order of text.
    is_bracketed: bool,
}

impl Difference<'_, '_> {
    fn is_of_strings(&self) -> bool {
        self.parts.iter().all(|part| part.as_str().is_some())
    }
}

impl<'a> Comparer<'a> {
    /// `operands` hold all that will be compared.
    #[inline]
    pub fn new(cells: Cells<'a>, place: &'static str, operands: &[&Value<'a>]) -> Self {
        let may_meet_cells = cells.rules.columns.is_some()
            && operands.iter().any(|operand| may_hold_text(operand, 2))
            && cells.may_exist();
        Self { cells, place, may_meet_cells, has_key_lists: false }
    }

    pub fn with_key_lists(self, has_key_lists: bool) -> Self {
        Self { has_key_lists, ..self }
    }

    pub fn may_meet_cells(&self) -> bool {
        self.may_meet_cells
    }

    /// It refuses nothing, since not every step of a sort decides its result.
    #[inline]
    pub fn order(&self, left: &Value<'a>, right: &Value<'a>) -> Result<'a, Ordering> {
        if self.may_meet_cells { Ok(self.difference([left, right], false, 0)?.order) } else { left.compare(right) }
    }

    /// Whether a comparison holds. It is refused if the type or the spelling of a cell decides that.
    pub fn holds(&self, values: [&Value<'a>; 2], accepts: Accepts) -> Result<'a, bool> {
        let difference = self.difference(values, false, 0)?;
        self.check(&difference, accepts)?;
        Ok(accepts.holds(difference.order))
    }

    /// Refuses sorted keys whose order the type or the spelling of a cell has decided. `of_strings` is how two strings
    /// are meant to compare, and `of_others` any other two values.
    pub fn check_sorted<'v>(
        &self,
        keys: impl Iterator<Item = &'v Value<'a>>,
        of_strings: Accepts,
        of_others: Accepts,
    ) -> Result<'a, ()>
    where
        'a: 'v,
    {
        let is_word = |part: &Value<'_>| part.as_str().is_some_and(|text| !spells_number(text));
        let check = |values| {
            let difference = self.difference(values, false, 0)?;
            let accepts = if difference.is_of_strings() { of_strings } else { of_others };
            self.check(&difference, accepts).map(|()| difference.parts)
        };
        let mut previous = None;
        // Words may stand between two numbers, as "1a" does between "10" and "9".
        let mut before_words = None;
        for key in keys {
            let Some(neighbour) = previous.replace(key) else { continue };
            if let Some(earlier) = before_words {
                check([earlier, key])?;
            }
            let [left, right] = check([neighbour, key])?;
            if is_word(right) && !is_word(left) {
                before_words = Some(neighbour);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn equals(&self, left: &Value<'a>, right: &Value<'a>) -> Result<'a, bool> {
        let may_be_meant_equal = || self.may_meet_cells && left.child_count() == right.child_count();
        Ok(left.equals(right)? || may_be_meant_equal() && self.holds([left, right], Accepts::EQUAL)?)
    }

    /// Within an array or an object, jq finds the string "1" in "10", and does not find the number 1 in "1".
    pub fn contains(&self, whole: &Value<'a>, part: &Value<'a>) -> Result<'a, bool> {
        let by_jq = whole.contains(part, &Value::has_part)?;
        if !self.may_meet_cells {
            return Ok(by_jq);
        }
        let mismatch = Cell::new(None);
        let is_found = whole.contains(part, &|whole: &Value<'a>, part: &Value<'a>| {
            let values = [whole, part];
            if values.iter().all(|value| value.as_str().is_some_and(spells_number)) {
                return Ok(whole.equals(part)? || whole.has_part(part)? && !self.cells.include_one_of(values));
            }
            if let Some(doubt) = self.cells.doubt(values, Accepts::EQUAL).filter(|_| self.cells.include_one_of(values))
            {
                mismatch.set(Some(doubt));
            }
            Ok(whole.has_part(part)? || self.cells.order_as_times(values) == Some(Ordering::Equal))
        })?;
        match (is_found, by_jq, mismatch.get()) {
            (false, true, _) => {
                let advice = r#"There ["10"] contains ["1"]. Use `IN` or `tonumber` for whole values, or `contains` on the string itself for a part"#;
                Err(self.refusal("numbers as text", advice))
            }
            (false, false, Some(doubt)) => Err(self.refusal(doubt.what, doubt.advice)),
            _ => Ok(is_found),
        }
    }

    fn check(&self, difference: &Difference<'_, 'a>, accepts: Accepts) -> Result<'a, ()> {
        let parts = difference.parts;
        let Some(doubt) = self.cells.doubt(parts, accepts).filter(|_| self.cells.include_one_of(parts)) else {
            return Ok(());
        };
        match (difference.is_of_strings(), difference.is_bracketed) {
            (true, true) => Ok(()),
            (true, false) => {
                let advice = r#"There "10" comes before "9". Convert them, as in `map(tonumber) | max` or `sort_by(.n | tonumber)`; to mean the order of text, put [ ] around each, as in `sort_by([.n])`"#;
                Err(self.refusal(doubt.what, advice))
            }
            (false, _) => Err(self.refusal(doubt.what, doubt.advice)),
        }
    }

    fn difference<'v>(
        &self,
        parts: [&'v Value<'a>; 2],
        is_bracketed: bool,
        depth: usize,
    ) -> Result<'a, Difference<'v, 'a>> {
        let order = match parts {
            [Value::Array(left), Value::Array(right)] if depth < MAX_DEPTH => {
                let are_brackets = left.len() == 1 && right.len() == 1 && !(self.has_key_lists && depth == 0);
                if let Some(found) = self.first_difference(left.iter().zip(right.iter()), are_brackets, depth)? {
                    return Ok(found);
                }
                left.len().cmp(&right.len())
            }
            [Value::Object(left), Value::Object(right)] if depth < MAX_DEPTH => {
                let left = left.sorted();
                let right = right.sorted();
                let by_keys = left.iter().map(|member| &*member.0).cmp(right.iter().map(|member| &*member.0));
                let pairs = left.into_iter().zip(right).map(|(left, right)| (&left.1, &right.1));
                if by_keys.is_eq()
                    && let Some(found) = self.first_difference(pairs, false, depth)?
                {
                    return Ok(found);
                }
                by_keys
            }
            [left, right] => match self.cells.order_as_times(parts).filter(|_| !is_bracketed) {
                Some(order) => order,
                None => left.compare(right)?,
            },
        };
        Ok(Difference { parts, order, is_bracketed })
    }

    fn first_difference<'v>(
        &self,
        pairs: impl Iterator<Item = (&'v Value<'a>, &'v Value<'a>)>,
        are_bracketed: bool,
        depth: usize,
    ) -> Result<'a, Option<Difference<'v, 'a>>> {
        let mut differences = pairs.map(|(left, right)| self.difference([left, right], are_bracketed, depth + 1));
        differences.find(|found| !matches!(found, Ok(Difference { order: Ordering::Equal, .. }))).transpose()
    }

    #[cold]
    fn refusal(&self, what: &str, advice: &str) -> Box<Stop<'a>> {
        Box::new(Stop::Doubtful(format!("compares {what}, {}. {advice}", self.place)))
    }
}

/// It looks `levels` deep, and takes what is nested further for text.
fn may_hold_text(value: &Value<'_>, levels: usize) -> bool {
    match value {
        Value::String(_) => true,
        Value::Array(_) | Value::Object(_) => {
            levels == 0 || value.children().any(|child| may_hold_text(child, levels - 1))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

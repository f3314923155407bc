//! Conditions on a row that can be decided without running a filter. Values are in jq's order.

use std::borrow::Cow;
use std::cmp::Ordering;

#[derive(Clone, Debug, PartialEq)]
pub enum Predicate {
    Constant(bool),
    /// `accepts` tells whether a column that is less than, equal to and greater than `value` meets it.
    Compare {
        column: String,
        accepts: [bool; 3],
        value: Scalar<'static>,
    },
    /// A condition, what counts if it holds, and what counts if not.
    If(Box<[Predicate; 3]>),
    /// Only the filter can tell. It may fail, or give several answers.
    Opaque,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// The nearest float to a number.
    Float(f64),
    Text(Cow<'a, [u8]>),
}

impl Scalar<'_> {
    /// `None` where only the numbers' own digits can tell.
    #[inline]
    pub fn compare(&self, other: &Scalar<'_>) -> Option<Ordering> {
        let roughly = |left: f64, right: f64| left.partial_cmp(&right).filter(|order| order.is_ne());
        match (self, other) {
            (Self::Int(left), Scalar::Int(right)) => Some(left.cmp(right)),
            (Self::Text(left), Scalar::Text(right)) => Some(left.as_ref().cmp(right.as_ref())),
            (&Self::Int(left), &Scalar::Float(right)) => roughly(left as f64, right),
            (&Self::Float(left), &Scalar::Int(right)) => roughly(left, right as f64),
            (&Self::Float(left), &Scalar::Float(right)) => roughly(left, right),
            _ => Some(self.rank().cmp(&other.rank())),
        }
    }

    /// Words that follow a field's name, if jq compares this value with the literal in a way that its author hardly meant.
    pub fn doubt(&self, literal: &Scalar<'_>, is_ordered: bool) -> Option<&'static str> {
        let is_whole = |text: &[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
        match (self, literal) {
            (Self::Text(_), Scalar::Int(_) | Scalar::Float(_)) => {
                Some("with a number, but it holds a string, which is greater than any. Put `| tonumber` after it")
            }
            (Self::Int(_) | Self::Float(_), Scalar::Text(_)) => {
                Some("with a string, but it holds a number, which is less than any. Leave out the quotes")
            }
            (Self::Text(own), Scalar::Text(other)) if is_ordered && is_whole(own) && is_whole(other) => (own.len()
                != other.len())
            .then_some("as text, in which \"10\" comes before \"9\". Put `| tonumber` after it"),
            _ => (self.mark_before_time()? != literal.mark_before_time()?)
                .then_some("as text, and only one of the two has a `T` between its date and its time"),
        }
    }

    /// The `T` or the space of a timestamp.
    pub fn mark_before_time(&self) -> Option<u8> {
        let Self::Text(text) = self else { return None };
        match **text {
            [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, mark @ (b'T' | b' '), b'0'..=b'9', ..] => Some(mark),
            _ => None,
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(truth) => 1 + u8::from(*truth),
            Self::Int(_) | Self::Float(_) => 3,
            Self::Text(_) => 4,
        }
    }
}

/// Ranges, each from its least value to its greatest, that hold all values of a column in some rows.
pub type Bounds = Vec<(Scalar<'static>, Scalar<'static>)>;

impl Predicate {
    /// Whether no row can meet it, given the bounds of those columns that have any.
    pub fn rules_out(&self, bounds: &dyn Fn(&str) -> Option<Bounds>) -> bool {
        self.answers(bounds).is_some_and(|[_, may_hold]| !may_hold)
    }

    /// Whether some row may fail it, and whether some may meet it. `None` if the filter must run.
    fn answers(&self, bounds: &dyn Fn(&str) -> Option<Bounds>) -> Option<[bool; 2]> {
        let mut answers = [false; 2];
        match self {
            Self::Opaque => return None,
            Self::Constant(truth) => answers[usize::from(*truth)] = true,
            Self::Compare { column, accepts, value } => {
                // Rows that a doubtful comparison rules out are read all the same, so that the mapper can warn of it.
                let is_sure = |ranges: &Bounds| {
                    ranges.iter().all(|(least, _)| least.doubt(value, accepts[0] != accepts[2]).is_none())
                };
                let Some(ranges) = bounds(column).filter(is_sure) else { return Some([true; 2]) };
                for (least, greatest) in ranges {
                    let first = least.compare(value).unwrap_or(Ordering::Less);
                    let last = greatest.compare(value).unwrap_or(Ordering::Greater);
                    let orders = [Ordering::Less, Ordering::Equal, Ordering::Greater].into_iter().zip(accepts);
                    for (_, accepted) in orders.filter(|(order, _)| first > last || (first..=last).contains(order)) {
                        answers[usize::from(*accepted)] = true;
                    }
                }
            }
            Self::If(parts) => {
                let [condition, then, otherwise] = &**parts;
                let branches = condition.answers(bounds)?.into_iter().zip([otherwise, then]);
                for (_, branch) in branches.filter(|(is_reached, _)| *is_reached) {
                    let [may_fail, may_hold] = branch.answers(bounds)?;
                    answers = [answers[0] || may_fail, answers[1] || may_hold];
                }
            }
        }
        Some(answers)
    }

    /// The columns that it compares, perhaps with repeats.
    pub fn columns(&self) -> Vec<&str> {
        match self {
            Self::Constant(_) | Self::Opaque => Vec::new(),
            Self::Compare { column, .. } => vec![column],
            Self::If(parts) => parts.iter().flat_map(Self::columns).collect(),
        }
    }
}

//! Parts a vector by a condition, and brings the results of both sides together again.

use std::rc::Rc;

use super::eval::Batch;
use super::frame::{Frame, Results};
use super::vector::{Mixed, Vector, interleave, positions_of, take};
use crate::node::{Node, NodeId};
use crate::value::Value;

impl<'a> Batch<'_, 'a> {
    pub fn truths(&self, frame: &Frame<'a>, conditions: Vector<'a>) -> Rc<Vec<bool>> {
        conditions.bools(frame.len()).unwrap_or_else(|| {
            let holds = |(value, &row)| self.machine.holds(value, &[]).unwrap_or_else(|_| self.defer(row).is_true());
            Vec::from_iter(self.values(conditions, &frame.rows).iter().zip(frame.rows.iter()).map(holds)).into()
        })
    }

    pub fn alternative(&self, frame: &Frame<'a>, left: Vector<'a>, right: NodeId, input: &Vector<'a>) -> Results<'a> {
        let stored = if let Vector::Stored(place) = left { self.columns.truths(place, &frame.rows) } else { None };
        let truths =
            stored.unwrap_or_else(|| self.values(left.clone(), &frame.rows).iter().map(Value::is_true).collect());
        let kept = positions_of(&truths, true);
        if kept.len() == frame.len() {
            return left.into();
        }
        let others = self.on_some(frame, positions_of(&truths, false), (right, input));
        self.merge(frame, (left.take(&kept), kept), others)
    }

    /// Each side is a node and its input.
    pub fn choose(
        &self,
        frame: &Frame<'a>,
        truths: &[bool],
        then: (NodeId, &Vector<'a>),
        otherwise: (NodeId, &Vector<'a>),
    ) -> Results<'a> {
        let side = |truth, side: (NodeId, &Vector<'a>)| match self.tree[side.0] {
            Node::Empty => (Vector::NULL, Vec::new()),
            _ => self.on_some(frame, positions_of(truths, truth), side),
        };
        self.merge(frame, side(true, then), side(false, otherwise))
    }

    /// A stored column as its values and its nulls, if it has both.
    pub fn mixed(&self, frame: &Frame<'a>, vector: &Vector<'a>) -> Option<Rc<Mixed<'a>>> {
        match vector {
            Vector::Mixed(mixed) => Some(mixed.clone()),
            Vector::Stored(place) => {
                let is_first = self.columns.presence(*place, &frame.rows)?;
                let has_both = is_first.contains(&true) && is_first.contains(&false);
                has_both.then(|| Mixed { is_first, sides: [vector.clone(), Vector::NULL] }.into())
            }
            _ => None,
        }
    }

    /// `map` gets each side alone, with the positions of its values.
    pub fn by_side(
        &self,
        frame: &Frame<'a>,
        mixed: &Mixed<'a>,
        map: impl Fn(&Frame<'a>, Vector<'a>, &[u32]) -> Vector<'a>,
    ) -> Vector<'a> {
        let positions = [true, false].map(|side| positions_of(&mixed.is_first, side));
        let frames = positions.each_ref().map(|positions| frame.take(Some(positions)));
        let sides = [0, 1].map(|side| map(&frames[side], mixed.sides[side].clone(), &positions[side]));
        self.interleave(sides, &frames.map(|frame| Rc::unwrap_or_clone(frame.rows)), &mixed.is_first)
    }

    /// The results of a node for the inputs at `positions`, and their parents.
    fn on_some(
        &self,
        frame: &Frame<'a>,
        positions: Vec<u32>,
        (id, input): (NodeId, &Vector<'a>),
    ) -> (Vector<'a>, Vec<u32>) {
        let results = self.eval(id, &frame.take(Some(&positions)), input.take(&positions)).under(Some(positions));
        (results.vector, results.parents.unwrap_or_default())
    }

    /// Brings the results of different inputs into the order of those.
    fn merge(&self, frame: &Frame<'a>, first: (Vector<'a>, Vec<u32>), second: (Vector<'a>, Vec<u32>)) -> Results<'a> {
        if first.1.is_empty() || second.1.is_empty() {
            let (vector, parents) = if first.1.is_empty() { second } else { first };
            return Results::of(vector, parents, frame.len());
        }
        let mut has_first = vec![false; frame.len()];
        first.1.iter().for_each(|&parent| has_first[parent as usize] = true);
        let is_rising = |parents: &[u32]| parents.is_sorted_by(|one, next| one < next);
        let rows = [take(&frame.rows, &first.1), take(&frame.rows, &second.1)];
        if first.1.len() + second.1.len() == frame.len() && is_rising(&first.1) && is_rising(&second.1) {
            return self.interleave([first.0, second.0], &rows, &has_first).into();
        }
        let mut parents = [first.1, second.1].concat();
        parents.sort();
        let is_first = take(&has_first, &parents);
        Results::of(self.interleave([first.0, second.0], &rows, &is_first), parents, frame.len())
    }

    fn interleave(&self, [first, second]: [Vector<'a>; 2], rows: &[Vec<u32>; 2], is_first: &[bool]) -> Vector<'a> {
        if let Some((first, second)) = first.bools(rows[0].len()).zip(second.bools(rows[1].len())) {
            return Vector::Bools(interleave(Rc::unwrap_or_clone(first), Rc::unwrap_or_clone(second), is_first).into());
        }
        let is_typed = |side: &Vector<'a>| {
            matches!(
                side,
                Vector::Stored(_) | Vector::Ints(_) | Vector::Floats(_) | Vector::Decimals(_) | Vector::Texts(_)
            )
        };
        let is_nested = |side: &Vector<'a>| side.is_wide() || matches!(side, Vector::Mixed(_));
        match (&first, &second) {
            (Vector::Records, Vector::Records) => first,
            (Vector::Stored(place), Vector::Stored(other)) if place == other => first,
            (Vector::Objects(own), Vector::Objects(others))
                if own.iter().map(|one| one.0).eq(others.iter().map(|one| one.0)) =>
            {
                let member = |((key, own), (_, other)): (&(&'a str, Vector<'a>), &(&'a str, Vector<'a>))| {
                    (*key, self.interleave([own.clone(), other.clone()], rows, is_first))
                };
                Vector::Objects(Rc::new(own.iter().zip(others.iter()).map(member).collect()))
            }
            (Vector::Ints(own), Vector::Ints(others)) => {
                Vector::Ints(interleave(own.to_vec(), others.to_vec(), is_first).into())
            }
            _ if is_typed(&first) && !is_nested(&second) || is_typed(&second) && !is_nested(&first) => {
                Vector::Mixed(Mixed { is_first: is_first.into(), sides: [first, second] }.into())
            }
            _ => interleave(self.owned(first, &rows[0]), self.owned(second, &rows[1]), is_first).into(),
        }
    }
}

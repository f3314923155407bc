//! Ties each value of a vector to its record, through nodes that give none or several results.

use std::rc::Rc;

use super::vector::{Vector, take};

/// What goes with each of a node's inputs.
#[derive(Clone)]
pub(super) struct Frame<'a> {
    /// The record that it stems from.
    pub rows: Rc<Vec<u32>>,
    pub variables: Vec<Vector<'a>>,
    pub depth: usize,
}

pub(super) struct Results<'a> {
    pub vector: Vector<'a>,
    /// The position of each one's input, in order. `None` says that each input has one result.
    pub parents: Option<Vec<u32>>,
}

impl<'a> Frame<'a> {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// `None` takes all.
    pub fn take(&self, positions: Option<&[u32]>) -> Self {
        let Some(positions) = positions else { return self.clone() };
        let variables = self.variables.iter().map(|variable| variable.take(positions)).collect();
        Self { rows: take(&self.rows, positions).into(), variables, depth: self.depth }
    }
}

impl<'a> Results<'a> {
    /// The same as results of the inputs that those of these had.
    pub fn under(self, outer: Option<Vec<u32>>) -> Self {
        let parents = match (self.parents, outer) {
            (Some(inner), Some(outer)) => Some(take(&outer, &inner)),
            (inner, outer) => inner.or(outer),
        };
        Self { parents, ..self }
    }

    pub fn of(vector: Vector<'a>, parents: Vec<u32>, inputs: usize) -> Self {
        let is_one_each = parents.iter().copied().eq(0..inputs as u32);
        Self { vector, parents: (!is_one_each).then_some(parents) }
    }
}

impl<'a> From<Vector<'a>> for Results<'a> {
    fn from(vector: Vector<'a>) -> Self {
        Self { vector, parents: None }
    }
}

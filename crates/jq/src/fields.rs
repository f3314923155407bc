//! Works out which fields of a record a filter can look at, so that the others need not be built.

use crate::node::{Fold, Node, NodeId, Step, Tree};

/// `None` if it may look at any. The filter may also give the record itself as a result, as `select` does, but never
/// as a part of one.
pub(crate) fn read_by(tree: &Tree) -> Option<Vec<String>> {
    let mut fields = Fields { tree, names: Vec::new() };
    let passes = fields.passes(tree.root)?;
    // A record that is written out is built whole, so a filter that names no field gains nothing.
    (!passes || !fields.names.is_empty()).then(|| fields.names.into_iter().map(String::from).collect())
}

/// The only fields that a node's results can depend on, or `None` if a result may be the record itself.
pub(crate) fn needed_by(tree: &Tree, id: NodeId) -> Option<Vec<&str>> {
    let mut fields = Fields { tree, names: Vec::new() };
    (!fields.passes(id)?).then_some(fields.names)
}

/// It visits only the nodes whose input may be the record. No other node can reach the record, since it is never
/// bound to a variable, put into another value or thrown as an error.
struct Fields<'t> {
    tree: &'t Tree,
    names: Vec<&'t str>,
}

impl Fields<'_> {
    /// Notes what the node reads of the record, and tells whether it may give the record itself.
    fn passes(&mut self, id: NodeId) -> Option<bool> {
        match &self.tree[id] {
            Node::Identity => return Some(true),
            Node::Empty | Node::Literal(_) | Node::Constant(_) | Node::Environment | Node::Variable { .. } => {}
            Node::Access { target, step, .. } => match (self.passes(*target)?, step) {
                (true, Step::Field(name)) if !self.names.contains(&name.as_str()) => self.names.push(name),
                (_, Step::Field(_)) | (false, Step::Each) => {}
                (false, Step::Index(key)) => self.consumes(&[*key])?,
                (false, Step::Slice(from, to)) => self.consumes(&[*from, *to])?,
                (true, _) => return None,
            },
            Node::Pipe(left, right) => return Some(self.passes(*left)? && self.passes(*right)?),
            Node::Comma { others, last } => {
                return others
                    .iter()
                    .try_fold(self.passes(*last)?, |passes, other| Some(self.passes(*other)? | passes));
            }
            Node::If { condition, then, otherwise } => {
                self.passes(*condition)?;
                return Some(self.passes(*then)? | self.passes(*otherwise)?);
            }
            Node::Alternative(left, right) => return Some(self.passes(*left)? | self.passes(*right)?),
            Node::Try { body, .. } => return self.passes(*body),
            Node::Binary(left, _, right) => self.consumes(&[*left, *right])?,
            Node::Array(items) => self.consumes(&[*items])?,
            Node::Object(members) => members.iter().try_for_each(|(key, value)| self.consumes(&[*key, *value]))?,
            Node::Bind { source, body, .. } => {
                self.consumes(&[*source])?;
                return self.passes(*body);
            }
            Node::Reduce(Fold { source, start, .. }) | Node::Foreach { fold: Fold { source, start, .. }, .. } => {
                self.consumes(&[*source, *start])?;
            }
            _ => return None,
        }
        Some(false)
    }

    /// For nodes whose results are looked at whole, so that none may be the record.
    fn consumes(&mut self, ids: &[NodeId]) -> Option<()> {
        ids.iter().try_for_each(|id| (!self.passes(*id)?).then_some(()))
    }
}

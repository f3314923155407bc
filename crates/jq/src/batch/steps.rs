//! Reads and changes the members of objects and the items of arrays.

use super::eval::{Batch, MOST_RESULTS};
use super::frame::{Frame, Results};
use super::nested;
use super::vector::{Members, Vector, set_member};
use crate::arithmetic::Operator;
use crate::node::{Assignment, Node, NodeId};
use crate::path;

impl<'a> Batch<'_, 'a> {
    /// `.name = f`, `.name += f`, `.name |= f` and `del(.name)`, on objects that all have the same keys.
    pub fn change_member(&self, id: NodeId, frame: &Frame<'a>, input: &Vector<'a>) -> Option<Members<'a>> {
        let tree = self.tree;
        let node = &tree[id];
        let (Node::Assign { paths, .. } | Node::Modify { paths, .. }) = node else {
            let Node::Call { arguments, .. } = node else { return None };
            let names = (tree.as_builtin(id) == Some("del")).then(|| tree.as_fields(arguments[0]))??;
            let mut members = self.members(input)?;
            members.retain(|(key, _)| !names.contains(key));
            return Some(members);
        };
        let name = tree.as_field(*paths)?;
        let mut members = self.members(input)?;
        let old = self.member(frame, input.clone(), name);
        let new = match node {
            Node::Modify { update, .. } => self.single(*update, frame, old),
            Node::Assign { assignment: Assignment::Replace, value, .. } => self.single(*value, frame, input.clone()),
            Node::Assign { assignment: Assignment::Calculate(operation), value, .. } => {
                self.binary(frame, old, Operator::Arithmetic(*operation), self.single(*value, frame, input.clone()))
            }
            _ => return None,
        };
        set_member(&mut members, name, new);
        Some(members)
    }

    /// `None` unless all are objects with the same keys.
    pub fn members(&self, objects: &Vector<'a>) -> Option<Members<'a>> {
        match objects {
            Vector::Objects(members) => Some(Members::clone(members)),
            Vector::Tokens(all) => nested::members(self.columns.tokens(), all),
            _ => None,
        }
    }

    pub fn member(&self, frame: &Frame<'a>, whole: Vector<'a>, name: &'a str) -> Vector<'a> {
        match whole {
            Vector::Records => self.columns.field(name, &frame.rows),
            Vector::Tokens(all) => {
                let member = |(&whole, &row)| {
                    nested::member(self.columns.tokens(), whole, name).unwrap_or_else(|| {
                        self.defer(row);
                        nested::NULL
                    })
                };
                Vector::Tokens(Vec::from_iter(all.iter().zip(frame.rows.iter()).map(member)).into())
            }
            Vector::Objects(members) => {
                members.iter().find(|(key, _)| *key == name).map_or(Vector::NULL, |(_, member)| member.clone())
            }
            whole => {
                let values = self.values(whole, &frame.rows);
                let member = |(whole, row)| self.or_defer(row, path::field(whole, name));
                Vec::from_iter(values.iter().zip(frame.rows.iter().copied()).map(member)).into()
            }
        }
    }

    pub fn children(&self, frame: &Frame<'a>, whole: Vector<'a>, is_optional: bool) -> Results<'a> {
        let mut parents = Vec::new();
        let tokens = self.columns.tokens();
        let has_items = |whole: &u32| tokens[*whole as usize].text.starts_with('[');
        // An object's keys may repeat, so it has to be built.
        if let Vector::Tokens(all) = &whole
            && !all.iter().any(|whole| tokens[*whole as usize].text.starts_with('{'))
        {
            let mut items = Vec::new();
            for (position, whole) in all.iter().enumerate() {
                if !has_items(whole) && !is_optional || items.len() > MOST_RESULTS {
                    self.defer(frame.rows[position]);
                    continue;
                }
                items.extend(nested::children(tokens, *whole));
                parents.resize(items.len(), position as u32);
            }
            return Results::of(Vector::Tokens(items.into()), parents, frame.len());
        }
        let mut children = Vec::new();
        for (position, whole) in self.values(whole, &frame.rows).iter().enumerate() {
            match whole.child_count() {
                Some(count) if children.len() + count <= MOST_RESULTS => {
                    children.extend(whole.children().cloned());
                    parents.resize(children.len(), position as u32);
                }
                None if is_optional => {}
                _ => _ = self.defer(frame.rows[position]),
            }
        }
        Results::of(children.into(), parents, frame.len())
    }
}

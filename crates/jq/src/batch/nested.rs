//! Steps into nested JSON by its tokens, so that no object or array on the way is built.

use std::collections::HashSet;

use super::vector::{Members, Vector};
use crate::json::Token;
use crate::node::{Node, Step, Tree};

/// The token that a missing value has.
pub(super) const NULL: u32 = 0;

/// Whether the filter has a path that goes on from this field, as in `.name.first` or `.name[]`.
pub(super) fn is_stepped_into(tree: &Tree, name: &str) -> bool {
    tree.nodes.iter().any(|node| {
        matches!(node, Node::Access { target, step: Step::Field(_) | Step::Each, .. } if tree.as_field(*target) == Some(name))
    })
}

/// `None` unless the `whole` is an object or null.
#[inline]
pub(super) fn member(tokens: &[Token<'_>], whole: u32, name: &str) -> Option<u32> {
    let text = tokens[whole as usize].text;
    let has_name = |part: &u32| is_same(tokens[*part as usize].key, name);
    (text.starts_with('{') || text == "null").then(|| children(tokens, whole).filter(has_name).last().unwrap_or(NULL))
}

/// `None` unless all are objects with the same keys, in one order, each once.
pub(super) fn members<'a>(tokens: &[Token<'a>], objects: &[u32]) -> Option<Members<'a>> {
    let key = |part: u32| tokens[part as usize].key;
    let mut columns = Vec::from_iter(children(tokens, *objects.first()?).map(|part| (key(part), Vec::new())));
    let distinct: HashSet<_> = columns.iter().map(|(name, _)| *name).collect();
    if distinct.len() < columns.len() {
        return None;
    }
    for &object in objects {
        let mut parts = children(tokens, object);
        for (name, column) in &mut columns {
            column.push(parts.next().filter(|part| is_same(key(*part), name))?);
        }
        if parts.next().is_some() || !tokens[object as usize].text.starts_with('{') {
            return None;
        }
    }
    Some(columns.into_iter().map(|(name, column)| (name, Vector::Tokens(column.into()))).collect())
}

#[inline]
pub(super) fn children(tokens: &[Token<'_>], whole: u32) -> impl Iterator<Item = u32> {
    let end = |token: u32| token + 1 + tokens[token as usize].parts;
    let last = end(whole);
    let within = move |token: u32| (token < last).then_some(token);
    std::iter::successors(within(whole + 1), move |child| within(end(*child)))
}

/// Keys are short, so a call of `memcmp` would take longer.
#[inline]
fn is_same(key: &str, name: &str) -> bool {
    key.len() == name.len() && key.bytes().zip(name.bytes()).all(|(one, other)| one == other)
}

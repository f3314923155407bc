//! Filters that only choose rows and columns, so that each value of a result is one of the record's, with its type.

use mapjob_model::Predicate;

use crate::node::{Literal, Node, NodeId, Step, Tree};
use crate::{Program, limits, parse, predicate};

/// A filter made of `select`, `del`, `pick` and objects such as `{id, sum: .total}`, joined by `|`.
pub struct Choice {
    /// Gives a result for each time that a record is kept. It is absent if all are.
    pub test: Option<Program>,
    /// Where this is decided for a record, it says what `test` would.
    pub predicate: Predicate,
    pub steps: Vec<ColumnStep>,
    /// Whether a record may be kept more than once, as by `select(.tags[] == "new")`.
    pub may_repeat: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ColumnStep {
    /// Each new name, with the column that gets it.
    Keep(Vec<(String, String)>),
    Delete(Vec<String>),
}

impl Choice {
    /// `None` for a filter that is not valid, or may make new values.
    pub fn of(filter: &str) -> Option<Self> {
        limits::with_stack(|| {
            let mut tree = parse::parse(filter).ok()?;
            let stages = tree.stages();
            let is_select = |stage: &NodeId| tree.as_select(*stage).is_some();
            let others = stages.iter().filter(|stage| !is_select(stage));
            let steps = others.map(|stage| column_step(&tree, *stage)).collect::<Option<_>>()?;
            let Some(last) = stages.iter().rposition(is_select) else {
                return Some(Self { test: None, predicate: Predicate::Constant(true), steps, may_repeat: false });
            };
            let leading = predicate::of_leading_selects(&tree).filter(|_| stages[..last].iter().all(is_select));
            let may_repeat = stages
                .iter()
                .filter_map(|stage| tree.as_select(*stage))
                .any(|test| !has_one_result(&tree, test, true, 0));
            let end = tree.add(Node::Literal(Literal::Null));
            tree.root = stages[..=last].iter().rfold(end, |rest, stage| tree.add(Node::Pipe(*stage, rest)));
            Some(Self {
                test: Some(Program::of(tree)),
                predicate: leading.unwrap_or(Predicate::Opaque),
                steps,
                may_repeat,
            })
        })
    }
}

/// Whether a node is sure to give at most one result, if `parameters` says the same of those of its function.
fn has_one_result(tree: &Tree, id: NodeId, parameters: bool, depth: usize) -> bool {
    const MAX_DEPTH: usize = 200;
    let all = |ids: &[NodeId]| ids.iter().all(|id| has_one_result(tree, *id, parameters, depth + 1));
    match tree[id] {
        _ if depth > MAX_DEPTH => false,
        Node::Identity | Node::Empty | Node::Literal(_) | Node::Constant(_) | Node::Environment => true,
        Node::Variable { .. } | Node::Array(_) => true,
        Node::Parameter { .. } => parameters,
        Node::Access { target, step: Step::Field(_), .. } => all(&[target]),
        Node::Access { target, step: Step::Index(key), .. } => all(&[target, key]),
        Node::Access { target, step: Step::Slice(from, to), .. } => all(&[target, from, to]),
        Node::Pipe(left, right) | Node::Alternative(left, right) | Node::Binary(left, _, right) => all(&[left, right]),
        Node::Try { body, handler } => all(&[body, handler]),
        Node::Bind { source, body, .. } => all(&[source, body]),
        Node::If { condition, then, otherwise } => all(&[condition, then, otherwise]),
        Node::Native(_, ref arguments) => all(arguments),
        Node::Call { function, ref arguments, .. } => match tree.builtin_names.get(&id).map(String::as_str) {
            Some("any" | "all" | "IN" | "first" | "isempty") => true,
            Some(_) => has_one_result(tree, tree.functions[function], all(arguments), depth + 1),
            None => false,
        },
        _ => false,
    }
}

fn column_step(tree: &Tree, id: NodeId) -> Option<ColumnStep> {
    let pairs: Vec<(&str, &str)> = match &tree[id] {
        Node::Object(members) => {
            let pair = |(key, value): &(NodeId, NodeId)| match &tree[*key] {
                Node::Literal(Literal::String(name)) => Some((name.as_str(), tree.as_field(*value)?)),
                _ => None,
            };
            members.iter().map(pair).collect::<Option<_>>()?
        }
        Node::Call { function, arguments, .. } if Some(*function) == tree.del => {
            return Some(ColumnStep::Delete(fields(tree, arguments[0])?.into_iter().map(String::from).collect()));
        }
        Node::Call { function, arguments, .. } if Some(*function) == tree.pick => {
            fields(tree, arguments[0])?.into_iter().map(|name| (name, name)).collect()
        }
        _ => return None,
    };
    // A key that comes again keeps its place, and takes the later value.
    let mut kept: Vec<(String, String)> = Vec::new();
    for (name, column) in pairs {
        match kept.iter_mut().find(|(known, _)| known == name) {
            Some((_, earlier)) => *earlier = column.into(),
            None => kept.push((name.into(), column.into())),
        }
    }
    Some(ColumnStep::Keep(kept))
}

/// The names in `.a, .b`.
fn fields(tree: &Tree, id: NodeId) -> Option<Vec<&str>> {
    match &tree[id] {
        Node::Comma { others, last } => others.iter().chain([last]).map(|id| tree.as_field(*id)).collect(),
        _ => Some(vec![tree.as_field(id)?]),
    }
}

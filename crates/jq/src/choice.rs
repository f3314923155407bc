//! Filters that only choose rows and columns, so that each value of a result is one of the record's, with its type.

use mapjob_model::ColumnStep;
use mapjob_model::spec::Mapper;

use crate::node::{Literal, Node, NodeId, Tree};
use crate::results::Results;
use crate::{Program, limits, parse};

/// A filter made of `select`, `del`, `pick` and objects such as `{id, sum: .total}`, joined by `|`.
pub struct Choice {
    /// Gives a result for each time that a record is kept. It is absent if all are.
    pub test: Option<Program>,
    pub steps: Vec<ColumnStep>,
    /// Whether a record may be kept more than once, as by `select(.tags[] == "new")`.
    pub may_repeat: bool,
}

impl Choice {
    /// What a mapper does to the columns, if it only chooses. `grep` counts, though its test is no filter.
    pub fn of_mapper(mapper: &Mapper) -> Option<Self> {
        let keeps_records = mapper.kind().is_none() || mapper.grep.is_some();
        Self::of(mapper.jq.as_deref().or(keeps_records.then_some("select(true)"))?)
    }

    /// `None` for a filter that is not valid, or may make new values.
    pub fn of(filter: &str) -> Option<Self> {
        limits::with_stack(|| {
            let mut tree = parse::parse(filter).ok()?;
            let stages = tree.stages();
            let is_select = |stage: &NodeId| tree.as_select(*stage).is_some();
            let others = stages.iter().filter(|stage| !is_select(stage));
            let steps = others.map(|stage| column_step(&tree, *stage)).collect::<Option<_>>()?;
            let Some(last) = stages.iter().rposition(is_select) else {
                return Some(Self { test: None, steps, may_repeat: false });
            };
            let may_repeat = stages
                .iter()
                .filter_map(|stage| tree.as_select(*stage))
                .any(|test| Results::of(&tree, test, Results::ONE).may_repeat);
            let end = tree.add(Node::Literal(Literal::Null));
            tree.root = stages[..=last].iter().rfold(end, |rest, stage| tree.add(Node::Pipe(*stage, rest)));
            Some(Self { test: Some(Program::of(tree)), steps, may_repeat })
        })
    }
}

fn column_step(tree: &Tree, id: NodeId) -> Option<ColumnStep> {
    let pairs: Vec<(&str, &str)> = match &tree[id] {
        Node::Object(members) => {
            let pair = |(key, value): &(NodeId, NodeId)| tree.as_string(*key).zip(tree.as_field(*value));
            members.iter().map(pair).collect::<Option<_>>()?
        }
        Node::Call { arguments, .. } if tree.as_builtin(id) == Some("del") => {
            return Some(ColumnStep::Delete(tree.as_fields(arguments[0])?.into_iter().map(String::from).collect()));
        }
        Node::Call { arguments, .. } if tree.as_builtin(id) == Some("pick") => {
            tree.as_fields(arguments[0])?.into_iter().map(|name| (name, name)).collect()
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

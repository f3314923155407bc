//! The plan of a filter that gives at most one result for a record, from fields that it names.
//!
//! Most filters over rows are such. Their fields need no object around them, and their steps no callbacks.

use std::collections::HashSet;

use mapjob_text::json::{Spelling, write_string};

use crate::arithmetic::Operator;
use crate::builtins::Native;
use crate::node::{self, Literal, Node, NodeId, Tree};

/// Deeper filters are left to the evaluator, which bounds its stack.
const MAX_DEPTH: usize = 40;

/// `select(CONDITION) | ... | RESULT`
pub(crate) struct Flat {
    pub conditions: Vec<Chain>,
    pub result: Shape,
}

pub(crate) enum Shape {
    Record,
    Value(Chain),
    /// `input | {key: value, ...}`, which is written and never built. Each value has the text that comes before it.
    Row {
        input: Chain,
        members: Vec<(Vec<u8>, Chain)>,
    },
}

/// Each step takes the value of the one before. Where that is the record, null stands in for it, and no step looks at it.
pub(crate) type Chain = Vec<Step>;

pub(crate) enum Step {
    /// The record's field at this place among those that the filter names.
    Field(usize),
    Literal(NodeId),
    Member(String),
    /// `.[key]`, for a literal key.
    At(NodeId),
    /// `split(separator)[place]`, without the array.
    Piece {
        separator: String,
        place: usize,
    },
    Index {
        target: Chain,
        key: Chain,
    },
    Slice {
        target: Chain,
        from: Chain,
        to: Chain,
    },
    Native(Native, Vec<Chain>),
    Binary {
        left: Chain,
        operator: Operator,
        right: Chain,
        operands: [NodeId; 2],
    },
    If {
        condition: Chain,
        then: Chain,
        otherwise: Chain,
    },
    Alternative(Chain, Chain),
    /// Any other node, which the evaluator runs.
    Other(NodeId),
}

impl Flat {
    /// `fields` are all that the filter can look at.
    pub fn of(tree: &Tree, fields: &[String]) -> Option<Self> {
        let (planner, stages) = (Planner { tree, fields, depth: 0 }, tree.stages());
        let selects = stages.iter().map_while(|stage| tree.as_select(*stage));
        let conditions: Vec<_> = selects.map(|condition| planner.chain(condition, true)).collect::<Option<_>>()?;
        let [others @ .., last] = &stages[conditions.len()..] else {
            return Some(Self { conditions, result: Shape::Record });
        };
        let mut input = Chain::new();
        let is_record = others.iter().try_fold(true, |is_record, stage| planner.add(*stage, is_record, &mut input))?;
        let result = match planner.members(*last, is_record) {
            Some(members) => Shape::Row { input, members },
            None => (!planner.add(*last, is_record, &mut input)?).then_some(Shape::Value(input))?,
        };
        Some(Self { conditions, result })
    }
}

#[derive(Clone, Copy)]
struct Planner<'t> {
    tree: &'t Tree,
    fields: &'t [String],
    depth: usize,
}

impl Planner<'_> {
    /// For an object whose keys are literal and distinct.
    fn members(self, id: NodeId, is_record: bool) -> Option<Vec<(Vec<u8>, Chain)>> {
        let Node::Object(members) = &self.tree[id] else { return None };
        let mut names = HashSet::new();
        let member = |(key, value): &(NodeId, NodeId)| {
            let name = self.tree.as_string(*key)?;
            let mut lead = vec![if names.is_empty() { b'{' } else { b',' }];
            write_string(&mut lead, name.as_bytes(), Spelling::Jq);
            lead.push(b':');
            names.insert(name).then_some((lead, self.chain(*value, is_record)?))
        };
        members.iter().map(member).collect::<Option<Vec<_>>>().filter(|members| !members.is_empty())
    }

    /// For a node whose result is not the record.
    fn chain(self, id: NodeId, is_record: bool) -> Option<Chain> {
        let mut chain = Chain::new();
        (!self.add(id, is_record, &mut chain)?).then_some(chain)
    }

    /// Appends the steps of a node, and tells whether its result is still the record. An error always goes to the
    /// evaluator, so `?` and `try` make no difference here.
    fn add(self, id: NodeId, is_record: bool, steps: &mut Chain) -> Option<bool> {
        let inner = (self.depth < MAX_DEPTH).then_some(Self { depth: self.depth + 1, ..self })?;
        let chain = |id: &NodeId| inner.chain(*id, is_record);
        let step = match &self.tree[id] {
            Node::Identity => return Some(is_record),
            Node::Pipe(left, right) => return inner.add(*right, inner.add(*left, is_record, steps)?, steps),
            Node::Try { body, .. } => return inner.add(*body, is_record, steps),
            Node::Literal(_) => Step::Literal(id),
            Node::Access { target, step: node::Step::Field(name), .. } => match inner.add(*target, is_record, steps)? {
                true => Step::Field(self.fields.iter().position(|field| field == name)?),
                false => Step::Member(name.clone()),
            },
            Node::Access { target, step: node::Step::Index(key), .. } => match self.tree[*key] {
                Node::Literal(_) if inner.add(*target, is_record, steps)? => return None,
                Node::Literal(_) => self.piece(*key, steps).unwrap_or(Step::At(*key)),
                _ => Step::Index { target: chain(target)?, key: chain(key)? },
            },
            Node::Access { target, step: node::Step::Slice(from, to), .. } => {
                Step::Slice { target: chain(target)?, from: chain(from)?, to: chain(to)? }
            }
            Node::Binary(left, operator, right) => Step::Binary {
                left: chain(left)?,
                operator: *operator,
                right: chain(right)?,
                operands: [*left, *right],
            },
            Node::If { condition, then, otherwise } => {
                Step::If { condition: chain(condition)?, then: chain(then)?, otherwise: chain(otherwise)? }
            }
            Node::Alternative(left, right) => Step::Alternative(chain(left)?, chain(right)?),
            Node::Constant(_) | Node::Environment => Step::Other(id),
            Node::AtKey => return None,
            _ if is_record => return None,
            Node::Native(native, arguments) => {
                Step::Native(*native, arguments.iter().map(chain).collect::<Option<_>>()?)
            }
            _ => Step::Other(id),
        };
        steps.push(step);
        Some(false)
    }

    /// Takes a `split` off the end of `steps`, if `key` chooses one of its pieces.
    fn piece(self, key: NodeId, steps: &mut Chain) -> Option<Step> {
        let Step::Native(Native::Split(_), arguments) = steps.last()? else { return None };
        let ([Step::Literal(separator)], Node::Literal(Literal::Int(place))) = (&*arguments[0], &self.tree[key]) else {
            return None;
        };
        let separator = self.tree.as_string(*separator).filter(|separator| !separator.is_empty())?.to_string();
        let place = usize::try_from(*place).ok()?;
        steps.pop().map(|_| Step::Piece { separator, place })
    }
}

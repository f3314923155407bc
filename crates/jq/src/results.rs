//! Works out how many results a part of a filter may give for one input.

use crate::limits::StackLimit;
use crate::node::{Literal, Node, NodeId, Step, Tree};

/// A function is looked into at each call, so a few definitions could otherwise take exponential time.
const MOST_VISITS: usize = 2_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Results {
    pub may_lack: bool,
    pub may_repeat: bool,
}

impl Results {
    pub const ONE: Self = Self { may_lack: false, may_repeat: false };
    pub const ANY: Self = Self { may_lack: true, may_repeat: true };
    const AT_MOST_ONE: Self = Self { may_lack: true, may_repeat: false };

    /// `parameters` says the same of the parameters in scope.
    pub fn of(tree: &Tree, id: NodeId, parameters: Self) -> Self {
        Counter { tree, visits: 0, stack: StackLimit::from_here() }.visit(id, parameters)
    }

    fn or(self, other: Self) -> Self {
        Self { may_lack: self.may_lack || other.may_lack, may_repeat: self.may_repeat || other.may_repeat }
    }
}

struct Counter<'t> {
    tree: &'t Tree,
    visits: usize,
    stack: StackLimit,
}

impl Counter<'_> {
    fn visit(&mut self, id: NodeId, parameters: Results) -> Results {
        self.visits += 1;
        if self.visits > MOST_VISITS || self.stack.check().is_err() {
            return Results::ANY;
        }
        let tree = self.tree;
        let mut all = |ids: &[NodeId]| ids.iter().fold(Results::ONE, |all, id| all.or(self.visit(*id, parameters)));
        match tree[id] {
            Node::Identity | Node::Literal(_) | Node::Constant(_) | Node::Environment | Node::AtKey => Results::ONE,
            Node::Variable { .. } | Node::Array(_) | Node::Modify { .. } => Results::ONE,
            Node::Empty | Node::Break { .. } => Results::AT_MOST_ONE,
            Node::Descendants | Node::Range { .. } | Node::Foreach { .. } => Results::ANY,
            Node::Parameter { .. } => parameters,
            Node::Access { target, ref step, is_optional } => {
                let results = match *step {
                    Step::Field(_) => all(&[target]),
                    Step::Index(key) => all(&[target, key]),
                    Step::Slice(from, to) => all(&[target, from, to]),
                    Step::Each => Results::ANY,
                };
                // `.a?` says that a record may lack the field, which then is null.
                let may_fail = is_optional && !matches!(tree[target], Node::Identity);
                Results { may_lack: results.may_lack || may_fail, ..results }
            }
            Node::Pipe(first, second)
            | Node::Binary(first, _, second)
            | Node::Try { body: first, handler: second }
            | Node::Bind { source: first, body: second, .. } => all(&[first, second]),
            Node::Comma { .. } => Results::ANY,
            Node::Alternative(first, second) => Results { may_lack: false, ..all(&[first]) }.or(all(&[second])),
            Node::If { condition, then, otherwise } => all(&[condition, then, otherwise]),
            Node::Object(ref members) => {
                all(&members.iter().flat_map(|(key, value)| [*key, *value]).collect::<Vec<_>>())
            }
            Node::Label(part) | Node::Path(part) | Node::GetPath(part) | Node::Assign { value: part, .. } => {
                all(&[part])
            }
            Node::Substitute { replacement, .. } => Results { may_lack: false, ..all(&[replacement]) },
            Node::Reduce(ref fold) => all(&[fold.start]),
            Node::Take { count, source } => match tree[count] {
                Node::Literal(Literal::Int(1)) => Results { may_repeat: false, ..all(&[source]) },
                _ => all(&[count, source]),
            },
            Node::Native(_, ref arguments) => all(arguments),
            Node::Call { function, ref arguments, .. } => {
                let arguments = all(arguments);
                match tree.as_builtin(id) {
                    Some("any" | "all" | "IN" | "isempty") => Results::ONE,
                    Some(_) => self.visit(tree.functions[function], arguments),
                    // It may use the parameters of a function that it is defined in.
                    None => self.visit(tree.functions[function], arguments.or(parameters)),
                }
            }
        }
    }
}

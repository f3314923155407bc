//! Works out what a filter expects at any depth of its input, so that a reply that lacks it can be told.

use crate::limits::{StackLimit, with_stack};
use crate::node::{Node, NodeId, Step, Tree};
use crate::program::Program;

/// One step into a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathStep {
    Field(String),
    /// Any member of an array or an object.
    Item,
}

type Path = Vec<PathStep>;

impl Program {
    /// The ways to the fields that the filter cannot do without. Each ends in a field, and none is the start of another.
    pub fn expected_paths(&self) -> Vec<Vec<PathStep>> {
        let read = self.expected_fields().iter().map(|name| vec![PathStep::Field(name.clone())]).collect();
        let all = with_stack(|| {
            let mut reads = Reads { tree: &self.tree, read, stack: StackLimit::from_here() };
            reads.visit(self.tree.root, &[]);
            reads.read
        });
        let goes_on = |path: &Path| all.iter().any(|other| other.len() > path.len() && other.starts_with(path));
        all.iter().filter(|path| !goes_on(path)).cloned().collect()
    }
}

/// It follows no value into a variable or into a function of the filter's own.
struct Reads<'t> {
    tree: &'t Tree,
    read: Vec<Path>,
    stack: StackLimit,
}

impl Reads<'_> {
    /// Notes what the node reads of the value at `input`. Gives the place of its results, if they are parts of that.
    fn visit(&mut self, id: NodeId, input: &[PathStep]) -> Option<Path> {
        self.stack.check().ok()?;
        let tree = self.tree;
        let item = |whole: &[PathStep]| [whole, &[PathStep::Item]].concat();
        match &tree[id] {
            Node::Identity => return Some(input.into()),
            Node::Access { target, step, is_optional } => {
                let whole = self.visit(*target, input)?;
                let name = match step {
                    Step::Field(name) => name,
                    Step::Index(_) | Step::Each => return Some(item(&whole)),
                    Step::Slice(..) => return Some(whole),
                };
                return if *is_optional || tree.asks_for(name) { None } else { Some(self.note(whole, name)) };
            }
            Node::Pipe(left, right) => {
                let passed = self.visit(*left, input)?;
                return self.visit(*right, &passed);
            }
            Node::If { condition, then, otherwise } => {
                self.visit(*condition, input);
                let place = self.visit(*then, input);
                let other = self.visit(*otherwise, input);
                let ends = matches!(tree[*otherwise], Node::Empty);
                return match tree.as_builtin(*then) {
                    Some("error") => other,
                    _ => place.filter(|place| ends || other.as_ref() == Some(place)),
                };
            }
            Node::Bind { source, body, .. } => {
                self.visit(*source, input);
                return self.visit(*body, input);
            }
            Node::Call { arguments, .. } | Node::Native(_, arguments) => match (tree.as_builtin(id)?, &arguments[..]) {
                ("first" | "last", []) => return Some(item(input)),
                ("sort_by" | "unique_by" | "reverse", _) => return Some(input.into()),
                ("map", [each]) => _ = self.visit(*each, &item(input)),
                _ => {}
            },
            Node::Comma { others, last } => others.iter().chain([last]).for_each(|id| _ = self.visit(*id, input)),
            Node::Object(members) => members.iter().for_each(|(_, value)| _ = self.visit(*value, input)),
            Node::Binary(left, _, right) => [left, right].into_iter().for_each(|id| _ = self.visit(*id, input)),
            Node::Array(part) | Node::Assign { value: part, .. } => _ = self.visit(*part, input),
            _ => {}
        }
        None
    }

    fn note(&mut self, mut path: Path, name: &str) -> Path {
        path.push(PathStep::Field(name.into()));
        if !self.read.contains(&path) {
            self.read.push(path.clone());
        }
        path
    }
}

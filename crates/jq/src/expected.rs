//! Works out which fields a filter expects of a record, so that a mistyped column can be told.

use std::rc::Rc;

use crate::arithmetic::Operator;
use crate::limits::StackLimit;
use crate::node::{Assignment, Binding, Constant, Fold, Literal, Node, NodeId, Step, Tree};
use crate::shape::{EntryFilter, Shape};
use crate::value::number::Operation;

/// A function is looked into at each call, so a few definitions could otherwise take exponential time.
const MOST_VISITS: usize = 200_000;

/// Where a filter gets its records.
#[derive(Clone, Copy, Default)]
pub struct Subject {
    /// Whether they are in its argument, and not in its input.
    pub is_argument: bool,
    /// Whether it gets an array of them, and not one.
    pub is_batch: bool,
}

/// What a filter expects of its records, but for the fields that it tests with `has`.
#[derive(Default)]
pub(crate) struct Findings<'t> {
    /// The fields that are surely read from a record itself. It leaves out those that the filter can do without, as in
    /// `.a?` and `.a // .b`, and those that it has set.
    pub read: Vec<String>,
    /// The fields of a record itself that `=` sets, but for those that are marked with `?`.
    pub assigned: Vec<String>,
    /// The fields that are read from an object which the filter has built without them.
    pub dropped: Vec<String>,
    pub renamed: Vec<Renamed<'t>>,
}

/// A field that is read from a record whose keys have been changed.
pub(crate) struct Renamed<'t> {
    pub field: &'t str,
    pub filters: Rc<[EntryFilter]>,
    /// The fields that had been set by then, beside the record's own.
    pub set: Vec<&'t str>,
}

/// With `counts_changed`, the target of `del`, `|=` or `+=` is read too, and so is a path that is spelled out.
pub(crate) fn explore(tree: &Tree, subject: Subject, counts_changed: bool) -> Findings<'_> {
    let mut expected = Expected {
        tree,
        counts_changed,
        found: Findings::default(),
        set: Vec::new(),
        bindings: Vec::new(),
        calls: Vec::new(),
        visits: 0,
        stack: StackLimit::from_here(),
    };
    let records = if subject.is_batch { Shape::RECORD.in_array() } else { Shape::RECORD };
    let shape_if = |has_records: bool| if has_records { records.clone() } else { Shape::UNKNOWN };
    let scope = expected.declare(None, Bound::Value(shape_if(subject.is_argument)));
    expected.visit(tree.root, scope, &shape_if(!subject.is_argument));
    expected.found
}

/// The latest binding in scope, by its place in [`Expected::bindings`].
type Scope = Option<usize>;

#[derive(Clone)]
enum Bound {
    /// A variable or a label.
    Value(Shape),
    /// A variable whose value is written out.
    Constant(NodeId),
    Parameter(NodeId, Scope),
}

struct Expected<'t> {
    tree: &'t Tree,
    counts_changed: bool,
    found: Findings<'t>,
    set: Vec<&'t str>,
    /// Each with the scope that it was added to.
    bindings: Vec<(Bound, Scope)>,
    /// The calls that are being looked into. One that is met again is recursive.
    calls: Vec<NodeId>,
    visits: usize,
    stack: StackLimit,
}

impl<'t> Expected<'t> {
    /// Notes what the node reads of records, and gives the shape of its results.
    fn visit(&mut self, id: NodeId, scope: Scope, input: &Shape) -> Shape {
        self.visits += 1;
        if self.visits > MOST_VISITS || self.stack.check().is_err() {
            return Shape::UNKNOWN;
        }
        let shape = self.visit_node(id, scope, input);
        let may_rename = match self.tree[id] {
            Node::If { .. } => true,
            Node::Object(_) | Node::Assign { .. } | Node::Modify { .. } => !shape.is_field(),
            _ => false,
        };
        let variables = (may_rename && input.is_field()).then(|| self.constants_of(scope)).flatten();
        match variables.map(|variables| input.through(EntryFilter { node: id, variables })) {
            Some(renamed) if renamed != Shape::UNKNOWN => renamed,
            _ => shape,
        }
    }

    fn visit_node(&mut self, id: NodeId, scope: Scope, input: &Shape) -> Shape {
        let tree = self.tree;
        match &tree[id] {
            Node::Identity => input.clone(),
            Node::Empty | Node::Break { .. } => Shape::NOTHING,
            Node::Variable { up } | Node::Parameter { up } => match self.bound(scope, *up) {
                Bound::Value(shape) => shape,
                Bound::Constant(_) => Shape::UNKNOWN,
                Bound::Parameter(argument, caller) => self.visit(argument, caller, input),
            },
            Node::Access { target, step, is_optional } => {
                let whole = self.visit(*target, scope, input);
                match step {
                    Step::Field(name) if *is_optional => whole.field(name),
                    Step::Field(name) => self.field(&whole, name),
                    Step::Index(key) => {
                        self.visit(*key, scope, input);
                        self.part(&whole, *key)
                    }
                    Step::Slice(from, to) => {
                        self.visit_all(&[*from, *to], scope, input);
                        whole.item().in_array()
                    }
                    Step::Each => whole.item(),
                }
            }
            Node::Pipe(left, right) => match self.visit(*left, scope, input) {
                passed if passed == Shape::NOTHING => passed,
                passed => self.visit(*right, scope, &passed),
            },
            Node::Comma { others, last } => self.visit_all(others, scope, input).or(self.visit(*last, scope, input)),
            Node::If { condition, then, otherwise } => {
                self.visit(*condition, scope, input);
                self.visit_all(&[*then, *otherwise], scope, input)
            }
            Node::Bind { source, binding, body } => {
                let inner = self.bind(*source, binding, scope, input);
                self.visit(*body, inner, input)
            }
            Node::Label(body) => {
                let inner = self.declare(scope, Bound::Value(Shape::UNKNOWN));
                self.visit(*body, inner, input)
            }
            Node::Take { count, source } => {
                self.visit(*count, scope, input);
                self.visit(*source, scope, input)
            }
            Node::Array(items) => self.array(*items, scope, input),
            Node::Binary(left, operator, right) => {
                let shape = self.visit(*left, scope, input);
                self.visit(*right, scope, input);
                let is_extended = *operator == Operator::Arithmetic(Operation::Add) && shape.is_object();
                if is_extended && self.note_keys(*right) { shape } else { Shape::UNKNOWN }
            }
            Node::Object(members) => self.object(members, scope, input),
            Node::Assign { paths, assignment, value } => {
                self.visit(*value, scope, input);
                self.change(*paths, scope, input, matches!(assignment, Assignment::Calculate(_)))
            }
            Node::Modify { paths, update } if self.is_each(*paths) => {
                let items = self.visit(*update, scope, &input.item());
                if input.is_object() { input.clone() } else { items.in_array() }
            }
            Node::Modify { paths, update } => {
                self.visit(*update, scope, &Shape::UNKNOWN);
                self.change(*paths, scope, input, true)
            }
            Node::Call { function, up, arguments } => self.call(id, *function, *up, arguments, scope, input),
            Node::Native(_, arguments) => {
                self.visit_all(arguments, scope, input);
                if tree.as_builtin(id) == Some("delpaths") {
                    self.items_of(arguments[0]).iter().for_each(|path| self.note_literal_path(*path, input));
                }
                self.builtin(id, input).unwrap_or_default()
            }
            other => {
                self.visit_operands(other, scope, input);
                Shape::UNKNOWN
            }
        }
    }

    /// For the nodes whose results have no known shape.
    fn visit_operands(&mut self, node: &'t Node, scope: Scope, input: &Shape) {
        match node {
            Node::Reduce(fold) => _ = self.fold(fold, scope, input),
            Node::Foreach { fold, extract } => {
                let inner = self.fold(fold, scope, input);
                self.visit(*extract, inner, &Shape::UNKNOWN);
            }
            Node::GetPath(path) => {
                self.visit(*path, scope, input);
                self.note_literal_path(*path, input);
            }
            Node::Range { from, to } => _ = self.visit_all(&[*from, *to], scope, input),
            Node::Substitute { pattern, flags, replacement } => {
                self.visit_all(&[*pattern, *flags], scope, input);
                self.visit(*replacement, scope, &Shape::UNKNOWN);
            }
            _ => {}
        }
    }

    fn visit_all(&mut self, ids: &[NodeId], scope: Scope, input: &Shape) -> Shape {
        ids.iter().fold(Shape::NOTHING, |shape, id| shape.or(self.visit(*id, scope, input)))
    }

    fn field(&mut self, whole: &Shape, name: &'t str) -> Shape {
        if self.set.contains(&name) || self.tree.asks_for(name) {
            return whole.field(name);
        }
        if *whole == Shape::RECORD && self.found.read.iter().all(|known| known != name) {
            self.found.read.push(name.into());
        }
        // A function may be meant for objects of several kinds, or be a loop that adds the field.
        if self.calls.is_empty() {
            self.found.dropped.extend(whole.lacks(name).then(|| name.into()));
            let renamed = |filters| Renamed { field: name, filters, set: self.set.clone() };
            self.found.renamed.extend(whole.renaming().map(renamed));
        }
        whole.field(name)
    }

    fn part(&mut self, whole: &Shape, key: NodeId) -> Shape {
        let tree = self.tree;
        match &tree[key] {
            Node::Literal(Literal::String(name)) => self.field(whole, name),
            Node::Literal(Literal::Int(position)) => whole.item_at(usize::try_from(*position).ok()),
            _ => whole.item(),
        }
    }

    fn object(&mut self, members: &[(NodeId, NodeId)], scope: Scope, input: &Shape) -> Shape {
        members.iter().for_each(|(key, value)| _ = self.visit_all(&[*key, *value], scope, input));
        let tree = self.tree;
        let keeps_key =
            |(key, value): &(NodeId, NodeId)| [tree.as_string(*key), tree.as_field(*value)] == [Some("key"); 2];
        if input.is_field() && members.iter().any(keeps_key) {
            return input.clone();
        }
        let keys: Option<Vec<_>> = members.iter().map(|(key, _)| tree.as_string(*key)).collect();
        keys.map_or(Shape::UNKNOWN, |keys| Shape::built(&keys))
    }

    /// Whether the node is `if type == "string" then ... end`, or the like for another type that has no fields.
    fn spares_objects(&self, id: NodeId) -> bool {
        let tree = self.tree;
        let Node::If { condition, otherwise, .. } = tree[id] else { return false };
        let Node::Binary(left, Operator::Equal, right) = tree[condition] else { return false };
        tree.as_builtin(left) == Some("type")
            && tree.as_string(right).is_some_and(|name| name != "object")
            && matches!(tree[otherwise], Node::Identity)
    }

    fn array(&mut self, items: NodeId, scope: Scope, input: &Shape) -> Shape {
        let tree = self.tree;
        match &tree[items] {
            Node::Comma { others, last } if others.iter().all(|other| self.has_one_result(*other)) => {
                let shapes: Vec<_> = others.iter().chain([last]).map(|item| self.visit(*item, scope, input)).collect();
                Shape::tuple(&shapes)
            }
            _ => self.visit(items, scope, input).in_array(),
        }
    }

    fn has_one_result(&self, mut id: NodeId) -> bool {
        while let Node::Access { target, step: Step::Field(_), is_optional: false } = self.tree[id] {
            id = target;
        }
        matches!(self.tree[id], Node::Identity | Node::Variable { .. } | Node::Array(_))
    }

    fn is_each(&self, id: NodeId) -> bool {
        matches!(self.tree[id], Node::Access { target, step: Step::Each, .. } if matches!(self.tree[target], Node::Identity))
    }

    fn call(
        &mut self,
        id: NodeId,
        function: usize,
        up: usize,
        arguments: &[NodeId],
        scope: Scope,
        input: &Shape,
    ) -> Shape {
        match self.tree.as_builtin(id) {
            Some("del") => {
                self.note_paths(arguments[0], scope, input, true);
                return input.clone();
            }
            Some("pick") => {
                self.visit_all(arguments, scope, input);
                return self.tree.as_fields(arguments[0]).map_or(Shape::UNKNOWN, |keys| Shape::built(&keys));
            }
            Some("walk") if self.spares_objects(arguments[0]) => return input.clone(),
            _ => {}
        }
        if let Some(shape) = self.builtin(id, input) {
            return shape;
        }
        if self.calls.contains(&id) {
            return Shape::UNKNOWN;
        }
        let outer = self.outer(scope, up);
        let inner = arguments.iter().fold(outer, |inner, id| self.declare(inner, Bound::Parameter(*id, scope)));
        self.calls.push(id);
        let shape = self.visit(self.tree.functions[function], inner, input);
        self.calls.pop();
        shape
    }

    fn builtin(&self, id: NodeId, input: &Shape) -> Option<Shape> {
        input.after(self.tree.as_builtin(id)?)
    }

    /// The shape of the input once it is changed at `paths`.
    fn change(&mut self, paths: NodeId, scope: Scope, input: &Shape, must_exist: bool) -> Shape {
        if input.is_field() || input.item().is_field() {
            return if self.tree.as_field(paths) == Some("value") { input.clone() } else { Shape::UNKNOWN };
        }
        // An update such as `.tags += ["new"]` is a usual way to add a field to an object that was just built.
        let dropped = self.found.dropped.len();
        let are_known = self.note_paths(paths, scope, input, must_exist);
        self.found.dropped.truncate(dropped);
        if are_known { input.clone() } else { Shape::UNKNOWN }
    }

    /// Notes the fields that an assignment or `del` changes, and tells whether they are all known.
    fn note_paths(&mut self, mut id: NodeId, scope: Scope, input: &Shape, must_exist: bool) -> bool {
        let tree = self.tree;
        loop {
            match &tree[id] {
                Node::Access { target, step: Step::Field(name), is_optional }
                    if matches!(tree[*target], Node::Identity) || self.is_each(*target) && !input.is_object() =>
                {
                    if self.counts_changed && !is_optional {
                        let whole = self.visit(*target, scope, input);
                        if must_exist {
                            self.field(&whole, name);
                        } else if whole == Shape::RECORD && !tree.asks_for(name) {
                            self.found.assigned.push(name.clone());
                        }
                    }
                    self.set.push(name);
                    return true;
                }
                Node::Access { target, .. } => id = *target,
                Node::Pipe(left, right) if tree.as_select(*left).is_some() || self.is_each(*left) => {
                    let passed = self.visit(*left, scope, input);
                    return self.note_paths(*right, scope, &passed, must_exist);
                }
                Node::If { condition, .. } => {
                    self.visit(*condition, scope, input);
                    return false;
                }
                Node::Comma { others, last }
                    if others.iter().all(|other| self.note_paths(*other, scope, input, must_exist)) =>
                {
                    id = *last;
                }
                _ => return false,
            }
        }
    }

    /// The same for the keys of an object that is added to a record.
    fn note_keys(&mut self, object: NodeId) -> bool {
        let tree = self.tree;
        let keys: Option<Vec<_>> = match &tree[object] {
            Node::Object(members) => members.iter().map(|(key, _)| tree.as_string(*key)).collect(),
            Node::Constant(index) => match &tree.constants[*index] {
                Constant::Object(members) => Some(members.iter().map(|(key, _)| key.as_str()).collect()),
                Constant::Array(_) => None,
            },
            _ => None,
        };
        keys.map(|keys| self.set.extend(keys)).is_some()
    }

    /// Notes the field with which a path such as `["a", 0]` starts.
    fn note_literal_path(&mut self, path: NodeId, input: &Shape) {
        if let Some(first) = self.items_of(path).first().filter(|_| self.counts_changed) {
            self.part(input, *first);
        }
    }

    /// The items of an array of literals. Any other node has none.
    fn items_of(&self, id: NodeId) -> &'t [NodeId] {
        let tree = self.tree;
        match &tree[id] {
            Node::Constant(index) if let Constant::Array(items) = &tree.constants[*index] => items,
            _ => &[],
        }
    }

    /// Gives the scope of the update.
    fn fold(&mut self, fold: &'t Fold, scope: Scope, input: &Shape) -> Scope {
        self.visit(fold.start, scope, input);
        let inner = self.bind(fold.source, &fold.binding, scope, input);
        self.visit(fold.update, inner, &Shape::UNKNOWN);
        inner
    }

    fn bind(&mut self, source: NodeId, binding: &'t Binding, scope: Scope, input: &Shape) -> Scope {
        let mut parts = vec![self.visit(source, scope, input)];
        let variables = match binding {
            Binding::Variable if matches!(self.tree[source], Node::Literal(_) | Node::Constant(_)) => {
                return self.declare(scope, Bound::Constant(source));
            }
            Binding::Variable => parts,
            Binding::Patterns(patterns) if patterns.len() > 1 => vec![Shape::UNKNOWN; patterns[0].variables.len()],
            Binding::Patterns(patterns) => {
                for (whole, key) in &patterns[0].steps {
                    let part = self.part(&parts[*whole], *key);
                    parts.push(part);
                }
                patterns[0]
                    .variables
                    .iter()
                    .map(|part| part.map(|part| parts[part].clone()).unwrap_or_default())
                    .collect()
            }
        };
        variables.into_iter().fold(scope, |scope, shape| self.declare(scope, Bound::Value(shape)))
    }

    fn declare(&mut self, scope: Scope, bound: Bound) -> Scope {
        self.bindings.push((bound, scope));
        Some(self.bindings.len() - 1)
    }

    /// `None` unless all bindings in scope are constants. The first is the filter's argument, which is left out.
    fn constants_of(&self, mut scope: Scope) -> Option<Vec<NodeId>> {
        let mut constants = Vec::new();
        while let Some(latest @ 1..) = scope {
            let (Bound::Constant(id), outer) = self.bindings[latest] else { return None };
            constants.insert(0, id);
            scope = outer;
        }
        Some(constants)
    }

    fn outer(&self, scope: Scope, up: usize) -> Scope {
        (0..up).try_fold(scope?, |latest, _| self.bindings[latest].1)
    }

    fn bound(&self, scope: Scope, up: usize) -> Bound {
        self.bindings[self.outer(scope, up).expect("the parser has resolved every name")].0.clone()
    }
}

//! Follows an array of records through a filter: whether the records keep their positions, and whether those are used.

use crate::arithmetic::Operator;
use crate::limits::{StackLimit, with_stack};
use crate::node::{Binding, Fold, Literal, Node, NodeId, Step, Tree};
use crate::parse;
use crate::program::Program;
use crate::value::number::Operation;

/// A function is looked into at each call, so a few definitions could otherwise take exponential time.
const MOST_VISITS: usize = 20_000;

/// Which records of an array a filter passes on.
#[derive(Clone, PartialEq)]
pub enum Kept<T> {
    /// Each is at its position.
    All,
    /// Those that `T` selects, in their order.
    Selected(T),
    /// It may drop or move records in some other way.
    Unknown,
}

impl Program {
    /// For a filter that gets an array of records. The program takes that array, and gives the array of those kept.
    pub fn kept_by(filter: &str) -> Result<Kept<Self>, String> {
        with_stack(|| {
            let mut tree = parse::parse(filter)?;
            let trace = Tracer::new(&tree).visit(tree.root, &[], Some(&Trace::RECORDS));
            let steps = match trace.map_or(Kept::All, |trace| trace.kept) {
                Kept::All => return Ok(Kept::All),
                Kept::Unknown => return Ok(Kept::Unknown),
                Kept::Selected(steps) => steps,
            };
            // This builds `map(select(first(STEPS | true)))`.
            let truth = tree.add(Node::Literal(Literal::Bool(true)));
            let source = steps.into_iter().rfold(truth, |rest, step| tree.add(Node::Pipe(step, rest)));
            let count = tree.add(Node::Literal(Literal::Int(1)));
            let condition = tree.add(Node::Take { count, source });
            let [identity, otherwise] = [Node::Identity, Node::Empty].map(|node| tree.add(node));
            let select = tree.add(Node::If { condition, then: identity, otherwise });
            let each = tree.add(Node::Access { target: identity, step: Step::Each, is_optional: false });
            let items = tree.add(Node::Pipe(each, select));
            tree.root = tree.add(Node::Array(items));
            Ok(Kept::Selected(Self::of(tree)))
        })
    }

    /// Whether it goes by the positions in its argument, as `$records[.index]` and `[$records, .] | transpose` do.
    pub fn uses_positions_of_argument(&self) -> bool {
        self.has_argument
            && with_stack(|| {
                let mut tracer = Tracer::new(&self.tree);
                tracer.visit(self.tree.root, &[Some(Trace::RECORDS)], None);
                tracer.uses_positions
            })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// One array, with an item for each record that is kept.
    Array,
    /// A result for each record that is kept.
    Stream,
    /// A value that is made of either, such as an object or a string.
    Other,
}

/// What is known of results that are made of the whole array.
#[derive(Clone)]
struct Trace {
    form: Form,
    /// The filters that lead from a record to its item, if they can run by themselves.
    steps: Option<Vec<NodeId>>,
    kept: Kept<Vec<NodeId>>,
}

impl Trace {
    const RECORDS: Self = Self { form: Form::Array, steps: Some(Vec::new()), kept: Kept::All };

    fn changed_to(self, form: Form) -> Self {
        Self { form, steps: None, ..self }
    }

    fn shifted_if(self, may_shift: bool) -> Self {
        if may_shift { Self { steps: None, kept: Kept::Unknown, ..self } } else { self }
    }

    /// For results that are made of several.
    fn merge(traces: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        traces.into_iter().flatten().reduce(|one, other| {
            let form = if one.form == other.form { one.form } else { Form::Other };
            let differ = one.kept != other.kept;
            one.changed_to(form).shifted_if(differ)
        })
    }
}

struct Tracer<'t> {
    tree: &'t Tree,
    uses_positions: bool,
    visits: usize,
    stack: StackLimit,
}

impl<'t> Tracer<'t> {
    fn new(tree: &'t Tree) -> Self {
        Self { tree, uses_positions: false, visits: 0, stack: StackLimit::from_here() }
    }

    fn is_spent(&mut self) -> bool {
        self.visits += 1;
        self.visits > MOST_VISITS || self.stack.check().is_err()
    }

    /// `scope` has a trace for each variable, parameter and label.
    fn visit(&mut self, id: NodeId, scope: &[Option<Trace>], input: Option<&Trace>) -> Option<Trace> {
        if self.is_spent() {
            return Some(Trace::RECORDS.shifted_if(true));
        }
        let tree = self.tree;
        let other = |trace: Trace| trace.changed_to(Form::Other);
        match &tree[id] {
            Node::Identity | Node::Descendants => input.cloned(),
            Node::Variable { up } | Node::Parameter { up } => scope.iter().rev().nth(*up)?.clone(),
            Node::Access { target, step, .. } => {
                let whole = self.visit(*target, scope, input)?;
                self.access(whole, step)
            }
            Node::Pipe(left, right) => match self.visit(*left, scope, input) {
                Some(stream) if stream.form == Form::Stream => Some(self.map(stream, *right, scope)),
                passed => self.visit(*right, scope, passed.as_ref()),
            },
            Node::Array(items) => self.visit(*items, scope, input).map(|items| match items.form {
                Form::Stream => Trace { form: Form::Array, ..items },
                _ => other(items),
            }),
            Node::Object(members) => {
                self.visit_all(members.iter().flat_map(|(key, value)| [key, value]), scope, input).map(other)
            }
            Node::Comma { others, last } => self.visit_all(others.iter().chain([last]), scope, input),
            Node::If { condition, then, otherwise } => {
                self.visit(*condition, scope, input);
                self.visit_all([then, otherwise], scope, input)
            }
            Node::Alternative(first, second) | Node::Try { body: first, handler: second } => {
                self.visit_all([first, second], scope, input)
            }
            Node::Binary(left, operator, right) => {
                let is_subtracted = *operator == Operator::Arithmetic(Operation::Subtract);
                let both = self.visit_all([left, right], scope, input)?;
                Some(Trace { steps: None, ..both }.shifted_if(is_subtracted))
            }
            Node::Bind { source, binding, body } => {
                let source = self.visit(*source, scope, input);
                let made = self.visit(*body, &bind(scope, binding, source.as_ref()), input);
                match source {
                    Some(stream) if stream.form == Form::Stream => {
                        Some(stream.changed_to(Form::Stream).shifted_if(self.may_skip(*body, false)))
                    }
                    _ => made,
                }
            }
            Node::Reduce(fold) => self.fold(fold, None, scope, input).map(other),
            Node::Foreach { fold, extract } => self.fold(fold, Some(*extract), scope, input),
            Node::Label(body) => self.visit(*body, &[scope, &[None]].concat(), input),
            Node::Take { source, .. } => self.visit(*source, scope, input).map(|trace| trace.shifted_if(true)),
            Node::Assign { value, .. } => {
                let changed = Trace::merge([input.cloned(), self.visit(*value, scope, input)])?;
                Some(Trace { steps: None, ..changed })
            }
            Node::Modify { update, .. } => {
                let part = input.filter(|whole| whole.form == Form::Other);
                let updated = self.visit(*update, scope, part);
                let changed = Trace::merge([input.cloned(), updated])?;
                Some(Trace { steps: None, ..changed }.shifted_if(self.may_skip(*update, false)))
            }
            Node::Call { arguments, .. } | Node::Native(_, arguments) => self.call(id, arguments, scope, input),
            _ => None,
        }
    }

    fn visit_all<'i>(
        &mut self,
        ids: impl IntoIterator<Item = &'i NodeId>,
        scope: &[Option<Trace>],
        input: Option<&Trace>,
    ) -> Option<Trace> {
        Trace::merge(ids.into_iter().map(|id| self.visit(*id, scope, input)))
    }

    fn access(&mut self, whole: Trace, step: &Step) -> Option<Trace> {
        match (whole.form, step) {
            (Form::Array, Step::Each) => Some(Trace { form: Form::Stream, ..whole }),
            (Form::Array, Step::Slice(..)) => Some(whole.shifted_if(true)),
            (Form::Array, Step::Index(key)) if !matches!(self.tree[*key], Node::Literal(_)) => {
                self.note_positions(&whole);
                None
            }
            (Form::Array, _) => None,
            (Form::Other, Step::Each) => Some(whole.changed_to(Form::Stream)),
            (form, _) => Some(whole.changed_to(form)),
        }
    }

    /// Puts each result of the stream through `step`.
    fn map(&mut self, mut stream: Trace, step: NodeId, scope: &[Option<Trace>]) -> Trace {
        self.visit(step, scope, None);
        stream.steps = stream.steps.filter(|_| scope.is_empty()).map(|steps| [steps, vec![step]].concat());
        if self.may_skip(step, false) {
            stream.kept = stream.steps.clone().map_or(Kept::Unknown, Kept::Selected);
        }
        stream
    }

    fn fold(
        &mut self,
        fold: &Fold,
        extract: Option<NodeId>,
        scope: &[Option<Trace>],
        input: Option<&Trace>,
    ) -> Option<Trace> {
        let source = self.visit(fold.source, scope, input);
        let start = self.visit(fold.start, scope, input);
        let inner = bind(scope, &fold.binding, source.as_ref());
        self.visit_all([&fold.update].into_iter().chain(&extract), &inner, start.as_ref());
        // The state of a `foreach` over the records is how a filter counts them.
        source.iter().filter(|_| extract.is_some()).for_each(|records| self.note_positions(records));
        let is_conditional = matches!(self.tree[fold.update], Node::If { .. });
        let may_skip = is_conditional || extract.is_some_and(|extract| self.may_skip(extract, false));
        source.map(|source| Trace { steps: None, ..source }.shifted_if(may_skip))
    }

    fn call(
        &mut self,
        id: NodeId,
        arguments: &[NodeId],
        scope: &[Option<Trace>],
        input: Option<&Trace>,
    ) -> Option<Trace> {
        let tree = self.tree;
        let mut traces: Vec<_> = arguments.iter().map(|argument| self.visit(*argument, scope, input)).collect();
        let name = tree.builtin_names.get(&id).map(String::as_str);
        if let (None, Node::Call { function, up, .. }) = (name, &tree[id]) {
            let inner = [&scope[..scope.len().saturating_sub(*up)], &traces].concat();
            return self.visit(tree.functions[*function], &inner, input);
        }
        traces.push(input.cloned());
        let whole = Trace::merge(traces)?;
        let form = whole.form;
        if matches!(name, Some("transpose" | "to_entries" | "nth")) {
            self.note_positions(&whole);
        }
        Some(match name.unwrap_or_default() {
            "length" | "type" | "first" | "last" | "nth" | "any" | "all" | "min" | "max" | "min_by" | "max_by"
            | "error" => return None,
            "sort" | "sort_by" | "unique" | "unique_by" | "group_by" | "reverse" | "limit" | "skip" => {
                whole.shifted_if(true)
            }
            "del" => whole.changed_to(form).shifted_if(form == Form::Array && !self.ends_in_field(arguments[0])),
            "map_values" => whole.changed_to(form).shifted_if(self.may_skip(arguments[0], false)),
            "to_entries" | "transpose" | "flatten" => whole.changed_to(Form::Array),
            "debug" | "stderr" => whole,
            _ => whole.changed_to(Form::Other),
        })
    }

    /// A filter that has itself selected or sorted the records does not count on their first positions.
    fn note_positions(&mut self, records: &Trace) {
        self.uses_positions |= records.kept == Kept::All;
    }

    fn ends_in_field(&self, id: NodeId) -> bool {
        match &self.tree[id] {
            Node::Pipe(_, last) | Node::Comma { last, .. } => self.ends_in_field(*last),
            node => matches!(node, Node::Access { step: Step::Field(_), .. }),
        }
    }

    /// Whether the node may give no result. `parameters_may` says the same of the parameters in scope.
    fn may_skip(&mut self, id: NodeId, parameters_may: bool) -> bool {
        if self.is_spent() {
            return true;
        }
        let tree = self.tree;
        let mut may = |id: &NodeId| self.may_skip(*id, parameters_may);
        match &tree[id] {
            Node::Empty | Node::Break { .. } | Node::Range { .. } | Node::Access { step: Step::Each, .. } => true,
            Node::Parameter { .. } => parameters_may,
            Node::Access { target, is_optional, .. } => {
                *is_optional && !matches!(tree[*target], Node::Identity) || may(target)
            }
            Node::Pipe(first, second)
            | Node::Binary(first, _, second)
            | Node::Try { body: first, handler: second }
            | Node::Bind { source: first, body: second, .. } => may(first) || may(second),
            Node::Comma { others, last } => others.iter().chain([last]).all(may),
            Node::If { condition, then, otherwise } => [condition, then, otherwise].into_iter().any(may),
            Node::Object(members) => members.iter().any(|(key, value)| may(key) || may(value)),
            Node::Alternative(_, part)
            | Node::Label(part)
            | Node::Take { source: part, .. }
            | Node::Assign { value: part, .. }
            | Node::Foreach { fold: Fold { source: part, .. }, .. } => may(part),
            Node::Native(_, arguments) => arguments.iter().any(may),
            Node::Call { function, arguments, .. } => {
                let arguments_may = arguments.iter().any(may);
                self.may_skip(tree.functions[*function], arguments_may)
            }
            _ => false,
        }
    }
}

/// The scope with the variables of `binding`.
fn bind(scope: &[Option<Trace>], binding: &Binding, source: Option<&Trace>) -> Vec<Option<Trace>> {
    let variables = match binding {
        Binding::Variable => vec![source.filter(|source| source.form != Form::Stream).cloned()],
        Binding::Patterns(patterns) => vec![None; patterns[0].variables.len()],
    };
    [scope, &variables].concat()
}

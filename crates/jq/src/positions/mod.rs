//! Follows an array of records through a filter: whether each keeps one item in its place, and whether the places are used.
//!
//! Whatever is not known to keep the places is taken to lose them.

mod trace;

use self::trace::{Form, Steps, Trace};
use crate::arithmetic::Operator;
use crate::builtins;
use crate::limits::{StackLimit, with_stack};
use crate::node::{Assignment, Binding, Fold, Literal, Node, NodeId, Step, Tree};
use crate::parse;
use crate::program::Program;
use crate::results::Results;
use crate::value::number::Operation;

/// A function is looked into at each call, so a few definitions could otherwise take exponential time.
const MOST_VISITS: usize = 20_000;

/// What a filter makes of an array of records.
pub enum Kept {
    /// Each has one item, in its place.
    All,
    /// They keep their order, and the program tells how many items each has. It takes the array, and gives for each record
    /// and each list that the filter makes an array as long as the record's items there.
    InOrder(Box<Program>),
    Unknown,
}

/// What a filter does with the places of the records in its argument.
#[derive(Clone, Default)]
pub struct Positions {
    /// It goes by them, as `$records[.index]` and `[$records, .] | transpose` do.
    pub are_used: bool,
    /// It counts them itself, and does not read them from a field of its input.
    pub are_counted: bool,
    /// It multiplies or divides them, as for a fixed number of items for each record.
    pub are_scaled: bool,
    /// It compares the number of records with another.
    pub is_length_tested: bool,
    pub index_field: Option<IndexField>,
}

/// The field of its input from which a filter takes a record's place.
#[derive(Clone)]
pub struct IndexField {
    pub name: String,
    /// The first record's number, which is 1 in `$records[.line - 1]`.
    pub first: usize,
}

impl Program {
    /// For a filter that gets an array of records.
    pub fn kept_by(filter: &str) -> Result<Kept, String> {
        with_stack(|| {
            let mut tree = parse::parse(filter)?;
            let alone = Alone::add_to(&mut tree);
            let mut tracer = Tracer::new(&tree, Some(alone));
            let trace = tracer.visit(tree.root, &[], Some(&Trace::records()));
            let trace = trace.filter(|trace| trace.form != Form::Length).unwrap_or_else(Trace::records);
            let trace = trace.shifted_if(tracer.computes_index);
            Ok(match trace.lists {
                _ if trace.is_in_place() => Kept::All,
                Some(lists) => Kept::InOrder(Box::new(Self::of(counting(tree, lists)))),
                None => Kept::Unknown,
            })
        })
    }

    pub fn positions_of_argument(&self) -> Positions {
        if !self.has_argument {
            return Positions::default();
        }
        with_stack(|| {
            let mut tracer = Tracer::new(&self.tree, None);
            tracer.visit(self.tree.root, &[Some(Trace::records())], None);
            let are_counted =
                tracer.positions.are_used && tracer.numbers_items && tracer.positions.index_field.is_none();
            // A place is not followed through a variable, so the field is then known only by its usual name.
            let usual =
                self.names().find(|name| *name == "index").map(|name| IndexField { name: name.into(), first: 0 });
            tracer.positions.index_field = tracer.positions.index_field.or(usual);
            Positions { are_counted, ..tracer.positions }
        })
    }
}

/// Makes the tree that of `map([[STEPS | 0], ...])`.
fn counting(mut tree: Tree, lists: Vec<Steps>) -> Tree {
    let zero = tree.add(Node::Literal(Literal::Int(0)));
    let mut others = Vec::new();
    for steps in lists {
        let items = steps.into_iter().rfold(zero, |rest, step| tree.add(Node::Pipe(step, rest)));
        others.push(tree.add(Node::Array(items)));
    }
    let last = tree.add(Node::Empty);
    let lists = tree.add(Node::Comma { others, last });
    let of_record = tree.add(Node::Array(lists));
    let target = tree.add(Node::Identity);
    let each = tree.add(Node::Access { target, step: Step::Each, is_optional: false });
    let of_each = tree.add(Node::Pipe(each, of_record));
    tree.root = tree.add(Node::Array(of_each));
    tree
}

/// The steps before and after `add` or `flatten` with which it gives the items of one record alone.
#[derive(Clone, Copy)]
struct Alone {
    /// `[.]`
    wrap: NodeId,
    /// `if type == "array" then .[] end`
    unwrap: NodeId,
}

impl Alone {
    fn add_to(tree: &mut Tree) -> Self {
        let identity = tree.add(Node::Identity);
        let own_type = tree.add(Node::Native(builtins::function("type", 0).expect("jq has it"), Vec::new()));
        let array = tree.add(Node::Literal(Literal::String("array".into())));
        let condition = tree.add(Node::Binary(own_type, Operator::Equal, array));
        let then = tree.add(Node::Access { target: identity, step: Step::Each, is_optional: false });
        let unwrap = tree.add(Node::If { condition, then, otherwise: identity });
        Self { wrap: tree.add(Node::Array(identity)), unwrap }
    }
}

/// A trace for each variable, parameter and label.
type Scope = [Option<Trace>];

/// How often the tracer has met each. The difference across a part of the filter tells whether that has one.
#[derive(Clone, Copy, Default)]
struct Met {
    /// `+ 1`, `length` or a slice.
    countings: usize,
    /// `*` or `/`.
    scalings: usize,
    /// A field other than the `key` of `to_entries`.
    fields: usize,
}

struct Tracer<'t> {
    tree: &'t Tree,
    alone: Option<Alone>,
    positions: Positions,
    /// Whether the filter has a means to number the items of any array.
    numbers_items: bool,
    /// The latest of [`Met::fields`].
    last_field: &'t str,
    /// Whether it takes a record's place from anything but a variable or `.`.
    computes_index: bool,
    met: Met,
    /// The filter's own functions that are being looked into.
    calls: Vec<usize>,
    visits: usize,
    stack: StackLimit,
}

impl<'t> Tracer<'t> {
    fn new(tree: &'t Tree, alone: Option<Alone>) -> Self {
        Self {
            tree,
            alone,
            positions: Positions::default(),
            numbers_items: false,
            last_field: "",
            computes_index: false,
            met: Met::default(),
            calls: Vec::new(),
            visits: 0,
            stack: StackLimit::from_here(),
        }
    }

    fn visit(&mut self, id: NodeId, scope: &Scope, input: Option<&Trace>) -> Option<Trace> {
        self.visits += 1;
        if self.visits > MOST_VISITS || self.stack.check().is_err() {
            return Some(self.by_position(Trace::records()));
        }
        let tree = self.tree;
        match &tree[id] {
            Node::Empty
            | Node::Literal(_)
            | Node::Constant(_)
            | Node::Environment
            | Node::AtKey
            | Node::Break { .. } => None,
            Node::Identity => input.cloned(),
            Node::Descendants => input.map(|whole| whole.clone().shifted_if(true)),
            Node::Variable { up } | Node::Parameter { up } => scope.iter().rev().nth(*up)?.clone(),
            Node::Access { target, step, .. } => self.access(*target, step, scope, input),
            Node::Pipe(left, right) => match self.visit(*left, scope, input) {
                Some(stream) if stream.form == Form::Stream => {
                    self.visit(*right, scope, None);
                    Some(stream.through(scope.is_empty().then_some(&[*right][..]), self.may_vary(*right)))
                }
                passed => self.visit(*right, scope, passed.as_ref()).map(|made| self.for_each(*left, made)),
            },
            Node::Array(items) => match self.visit(*items, scope, input)? {
                stream if stream.form == Form::Stream => Some(Trace { form: Form::Array, ..stream }),
                other => other.held(),
            },
            Node::Object(members) => {
                let parts: Vec<_> = members.iter().flat_map(|(key, value)| [*key, *value]).collect();
                let traces = self.visit_each(&parts, scope, input);
                self.combine(&parts, traces)?.held()
            }
            Node::Comma { others, last } => {
                let traces = self.visit_each(&[&others[..], &[*last]].concat(), scope, input);
                let parts: Vec<_> = traces.into_iter().flatten().filter_map(Trace::held).collect();
                let repeats = parts.len() > 1 && parts.iter().any(|part| part.form == Form::Stream);
                Some(Trace::merge(parts.into_iter().map(Some))?.shifted_if(repeats))
            }
            Node::If { condition, then, otherwise } => {
                let tested = self.visit(*condition, scope, input).filter(|tested| tested.form == Form::Stream);
                let made = Trace::merge(self.visit_each(&[*then, *otherwise], scope, input));
                tested.map(|each| each.shifted_if(true)).or(made)
            }
            Node::Alternative(first, second) | Node::Try { body: first, handler: second } => {
                let either = Trace::merge(self.visit_each(&[*first, *second], scope, input))?;
                let may_drop = either.form == Form::Stream;
                Some(either.shifted_if(may_drop))
            }
            Node::Binary(left, operator, right) => self.binary([*left, *right], *operator, scope, input),
            Node::Bind { source: values, binding, body } => {
                let source = self.visit(*values, scope, input);
                let made = self.visit(*body, &bind(scope, binding, source.as_ref()), input);
                match source.filter(|source| source.form == Form::Stream) {
                    Some(stream) => Some(stream.through(None, self.may_vary(*body))),
                    None => made.map(|made| self.for_each(*values, made)),
                }
            }
            Node::Reduce(fold) => self.fold(fold, None, scope, input),
            Node::Foreach { fold, extract } => self.fold(fold, Some(*extract), scope, input),
            Node::Label(body) => self.visit(*body, &[scope, &[None]].concat(), input),
            Node::Take { source, .. } => Some(self.visit(*source, scope, input)?.shifted_if(true)),
            Node::Range { from, to } => {
                let starts_at_zero = matches!(tree[*from], Node::Literal(Literal::Int(0)));
                let end = self.visit(*to, scope, input);
                Some(self.range(end)?.shifted_if(!starts_at_zero))
            }
            Node::Path(part) | Node::GetPath(part) => {
                self.visit(*part, scope, input);
                Some(self.by_position(input?.clone()))
            }
            Node::Substitute { .. } => input.cloned(),
            Node::Assign { paths, assignment, value } => {
                self.visit(*paths, scope, input);
                self.met.countings +=
                    usize::from(matches!(assignment, Assignment::Calculate(_)) && self.is_whole(*value));
                let value = self.visit(*value, scope, input).and_then(Trace::held);
                Some(Trace::merge([input.cloned(), value])?.through(None, false))
            }
            Node::Modify { paths, update } => {
                self.visit(*paths, scope, input);
                let updated = self.visit(*update, scope, input.filter(|whole| whole.form == Form::Other));
                Some(Trace::merge([input.cloned(), updated])?.through(None, self.results(*update).may_lack))
            }
            Node::Call { arguments, .. } | Node::Native(_, arguments) => self.call(id, arguments, scope, input),
        }
    }

    fn visit_each(&mut self, ids: &[NodeId], scope: &Scope, input: Option<&Trace>) -> Vec<Option<Trace>> {
        ids.iter().map(|id| self.visit(*id, scope, input)).collect()
    }

    /// The trace of what is `made` anew for each result of `source`.
    fn for_each(&self, source: NodeId, made: Trace) -> Trace {
        let repeats = made.form == Form::Stream && self.results(source).may_repeat;
        made.shifted_if(repeats)
    }

    /// For a node that gives a result for each choice of one result of each part.
    fn combine(&self, parts: &[NodeId], traces: Vec<Option<Trace>>) -> Option<Trace> {
        let Some(stream) = traces.iter().flatten().find(|trace| trace.form == Form::Stream) else {
            return Some(Trace::merge(traces)?.through(None, false));
        };
        Some(stream.clone().through(None, parts.iter().filter(|part| self.may_vary(**part)).count() > 1))
    }

    fn binary(
        &mut self,
        sides: [NodeId; 2],
        operator: Operator,
        scope: &Scope,
        input: Option<&Trace>,
    ) -> Option<Trace> {
        let traces = self.visit_each(&sides, scope, input);
        let count = |form| traces.iter().flatten().filter(|trace| trace.form == form).count();
        let has_number = sides.iter().any(|side| self.is_whole(*side));
        let may_shift = match operator {
            Operator::Join => false,
            Operator::Arithmetic(Operation::Add) => {
                self.met.countings += usize::from(has_number);
                count(Form::Array) > 0 && traces.iter().all(Option::is_some)
            }
            Operator::Arithmetic(operation) => {
                self.met.countings += usize::from(has_number);
                self.met.scalings += usize::from(matches!(operation, Operation::Multiply | Operation::Divide));
                count(Form::Stream) == 0 && !matches!(operation, Operation::Multiply)
            }
            _ => {
                self.positions.is_length_tested |= count(Form::Length) > 0 && !has_number;
                return self.combine(&sides, traces).filter(|compared| compared.form == Form::Stream);
            }
        };
        let made = self.combine(&sides, traces)?;
        let is_other_length = made.form == Form::Length;
        Some(made.shifted_if(may_shift || is_other_length))
    }

    fn access(&mut self, target: NodeId, step: &'t Step, scope: &Scope, input: Option<&Trace>) -> Option<Trace> {
        let whole = self.visit(target, scope, input);
        let before = self.met;
        match step {
            Step::Field(name) if name != "key" => {
                self.met.fields += 1;
                self.last_field = name;
            }
            Step::Index(key) => _ = self.visit(*key, scope, input),
            Step::Slice(from, to) => {
                self.visit_each(&[*from, *to], scope, input);
                self.met.countings += 1;
            }
            Step::Field(_) | Step::Each => {}
        }
        self.positions.are_scaled |= self.met.scalings > before.scalings;
        let whole = whole?;
        match (whole.form, step) {
            (Form::Array | Form::Other, Step::Index(key)) if !matches!(self.tree[*key], Node::Literal(_)) => {
                if whole.is_in_place() && self.met.fields > before.fields {
                    let first = usize::from(self.met.countings > before.countings);
                    self.positions.index_field = Some(IndexField { name: self.last_field.into(), first });
                }
                self.computes_index |= !matches!(self.tree[*key], Node::Variable { .. } | Node::Identity);
                let is_item = whole.form == Form::Array && !self.may_vary(*key);
                Some(self.by_position(whole)).filter(|_| !is_item)
            }
            (Form::Array, Step::Each) => Some(Trace { form: Form::Stream, ..whole }),
            (Form::Array, Step::Slice(..)) => Some(self.by_position(whole)),
            (Form::Array, _) => None,
            (Form::Other, Step::Each) => Some(whole.changed_to(Form::Stream)),
            (_, Step::Index(key)) => Some(whole.through(None, self.may_vary(*key))),
            (_, step) => Some(whole.through(None, matches!(step, Step::Each))),
        }
    }

    /// The numbers from 0 up to `end`.
    fn range(&mut self, end: Option<Trace>) -> Option<Trace> {
        self.numbers_items = true;
        let end = end.filter(|end| end.form == Form::Length)?;
        self.note_positions(&end);
        Some(end.changed_to(Form::Stream))
    }

    fn fold(&mut self, fold: &Fold, extract: Option<NodeId>, scope: &Scope, input: Option<&Trace>) -> Option<Trace> {
        let source = self.visit(fold.source, scope, input);
        let start = self.visit(fold.start, scope, input);
        let inner = bind(scope, &fold.binding, source.as_ref());
        let before = self.met;
        let updated = self.visit(fold.update, &inner, start.as_ref());
        let extracted = extract.and_then(|extract| self.visit(extract, &inner, start.as_ref()));
        let may_count = extract.is_some() || self.met.countings > before.countings;
        self.numbers_items |= may_count;
        let Some(source) = source else { return Some(Trace::merge([start, updated, extracted])?.shifted_if(true)) };
        if may_count {
            self.note_positions(&source);
        }
        let (form, gives_one) = match extract {
            Some(extract) => (Form::Stream, !self.may_vary(fold.update) && !self.may_vary(extract)),
            None => (Form::Other, self.appends_one(fold)),
        };
        Some(source.changed_to(form).shifted_if(!gives_one || start.is_some()))
    }

    /// Whether the update is `. + [ITEM]`, or adds to a string or a number.
    fn appends_one(&self, fold: &Fold) -> bool {
        let tree = self.tree;
        let is_plain = matches!(tree[fold.start], Node::Literal(Literal::String(_) | Literal::Int(_)));
        let mut sum = fold.update;
        while let Node::Binary(left, Operator::Arithmetic(Operation::Add), right)
        | Node::Assign { paths: left, assignment: Assignment::Calculate(Operation::Add), value: right } =
            tree[sum]
        {
            if !is_plain {
                let is_one = matches!(tree[right], Node::Array(item) if !self.may_vary(item));
                return is_one && matches!(tree[left], Node::Identity);
            }
            sum = left;
        }
        matches!(tree[sum], Node::Identity)
    }

    fn call(&mut self, id: NodeId, arguments: &[NodeId], scope: &Scope, input: Option<&Trace>) -> Option<Trace> {
        let tree = self.tree;
        let mut traces = self.visit_each(arguments, scope, input);
        let name = match (tree.builtin_names.get(&id), &tree[id]) {
            (Some(name), _) => name.as_str(),
            (None, Node::Call { function, up, .. }) if !self.calls.contains(function) => {
                self.calls.push(*function);
                let inner = [&scope[..scope.len().saturating_sub(*up)], &traces].concat();
                let made = self.visit(tree.functions[*function], &inner, input);
                self.calls.pop();
                return made;
            }
            (None, Node::Call { .. }) => "recurse",
            // It is a format, such as `@csv`.
            (None, _) => "tostring",
        };
        let numbers_items =
            matches!(name, "transpose" | "to_entries" | "keys" | "keys_unsorted" | "paths" | "tostream" | "range");
        self.numbers_items |= numbers_items;
        self.met.countings += usize::from(name == "length");
        match (name, arguments) {
            ("range", [_]) => return self.range(traces.remove(0)),
            ("range", _) => {}
            ("del", _) => traces = vec![input.cloned()],
            _ => traces.push(input.cloned()),
        }
        let whole = Trace::merge(traces)?;
        if numbers_items {
            self.note_positions(&whole);
        }
        self.builtin(name, id, arguments, whole)
    }

    /// `whole` is what its input and its arguments hold.
    fn builtin(&mut self, name: &str, id: NodeId, arguments: &[NodeId], whole: Trace) -> Option<Trace> {
        Some(match (name, whole.form) {
            ("length", Form::Array) => whole.changed_to(Form::Length),
            ("length" | "type" | "first" | "last" | "min" | "max" | "min_by" | "max_by" | "any" | "all", _)
            | ("has" | "contains" | "IN" | "isempty" | "error" | "now" | "input_filename", _) => return None,
            ("range", _) => whole.changed_to(Form::Stream).shifted_if(true),
            ("nth" | "limit" | "skip" | "index" | "rindex" | "indices" | "setpath" | "with_entries", Form::Array)
            | ("nth" | "limit" | "skip", _) => self.by_position(whole),
            ("debug" | "stderr", _) => whole,
            ("join" | "tojson" | "tostring", Form::Array) => whole.changed_to(Form::Other),
            ("to_entries" | "keys" | "keys_unsorted", Form::Array) | ("transpose", Form::Other) => {
                whole.changed_to(Form::Array)
            }
            ("add" | "flatten", Form::Array) if arguments.is_empty() => {
                let steps = self.alone.map(|alone| [alone.wrap, id, alone.unwrap]);
                whole.through(steps.as_ref().map(|steps| &steps[..]), true)
            }
            ("del", Form::Array) => whole.through(None, !self.ends_in_field(arguments[0])),
            ("map_values" | "walk", _) => whole.through(None, self.results(arguments[0]).may_lack),
            ("add" | "flatten" | "split" | "splits" | "scan" | "recurse" | "group_by" | "reverse", _)
            | ("sort" | "sort_by" | "unique" | "unique_by" | "INDEX" | "from_entries", _)
            | (_, Form::Array | Form::Stream | Form::Length) => whole.shifted_if(true),
            (_, Form::Other) => whole,
        })
    }

    /// A filter that has itself selected, sorted or multiplied the records does not count on their first positions.
    fn note_positions(&mut self, records: &Trace) {
        self.positions.are_used |= records.is_in_place();
    }

    /// The trace of items that are chosen by their positions.
    fn by_position(&mut self, records: Trace) -> Trace {
        self.note_positions(&records);
        records.shifted_if(true)
    }

    fn ends_in_field(&self, id: NodeId) -> bool {
        match &self.tree[id] {
            Node::Pipe(_, last) => self.ends_in_field(*last),
            Node::Comma { others, last } => others.iter().chain([last]).all(|path| self.ends_in_field(*path)),
            node => matches!(node, Node::Access { step: Step::Field(_), .. }),
        }
    }

    fn is_whole(&self, id: NodeId) -> bool {
        matches!(self.tree[id], Node::Literal(Literal::Int(_)))
    }

    fn results(&self, id: NodeId) -> Results {
        Results::of(self.tree, id, if self.calls.is_empty() { Results::ONE } else { Results::ANY })
    }

    fn may_vary(&self, id: NodeId) -> bool {
        self.results(id) != Results::ONE
    }
}

/// The scope with the variables of `binding`.
fn bind(scope: &Scope, binding: &Binding, source: Option<&Trace>) -> Vec<Option<Trace>> {
    let variables = match binding {
        Binding::Variable => vec![source.filter(|source| source.form != Form::Stream).cloned()],
        Binding::Patterns(patterns) => {
            vec![source.filter(|source| source.form == Form::Other).cloned(); patterns[0].variables.len()]
        }
    };
    [scope, &variables].concat()
}

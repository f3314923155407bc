//! Evaluates each node once for all records. A node that has no way of its own here goes to the [`Machine`], value by value.

use std::cell::Cell;
use std::rc::Rc;

use arrow_array::builder::StringBuilder;

use super::columns::Columns;
use super::frame::{Frame, Results};
use super::vector::{Members, Vector, interleave, set_member, take_members};
use crate::eval::Machine;
use crate::limits::memory_in_use;
use crate::node::{Binding, Node, NodeId, Step, Tree};
use crate::stop::{Result, Stop};
use crate::value::{Array, Number, Object, Text, Value};
use crate::{fields, path};

/// Deeper nodes are left to the machine, which bounds its stack.
const MAX_DEPTH: usize = 64;
/// Past so many bytes of values, or so many results of one node, the remaining records are deferred.
pub(super) const MOST_BYTES: usize = 16 << 20;
pub(super) const MOST_RESULTS: usize = 1 << 18;
/// Longer vectors of strings are built value by value, where their memory is counted.
pub(super) const MOST_TEXT_BYTES: usize = 2 << 20;

pub(super) struct Batch<'b, 'a> {
    pub tree: &'a Tree,
    pub machine: Machine<'a>,
    pub columns: Columns<'a>,
    /// For each record. Null stands in for the values of one that is deferred.
    pub deferred: &'b [Cell<bool>],
    pub has_logged: &'b Cell<bool>,
}

impl<'a> Batch<'_, 'a> {
    /// The filter's results, and the record of each.
    pub fn run(&self, records: Vector<'a>) -> (Vector<'a>, Vec<u32>) {
        let all = Vec::from_iter(0..self.deferred.len() as u32);
        let frame = Frame { rows: all.clone().into(), variables: Vec::new(), depth: 0 };
        let Results { vector, parents } = self.eval(self.tree.root, &frame, records);
        let vector = self.members(&vector).map_or(vector, |members| Vector::Objects(members.into()));
        (vector, parents.unwrap_or(all))
    }

    pub fn eval(&self, id: NodeId, frame: &Frame<'a>, input: Vector<'a>) -> Results<'a> {
        if frame.len() == 0 {
            return Vector::NULL.into();
        }
        if frame.depth == MAX_DEPTH {
            return self.by_machine(id, frame, input);
        }
        let frame = &Frame { depth: frame.depth + 1, ..frame.clone() };
        let tree = self.tree;
        let single = |id: &NodeId| self.single(*id, frame, input.clone());
        match &tree[id] {
            Node::Identity => input.into(),
            Node::Empty => Results { vector: Vector::NULL, parents: Some(Vec::new()) },
            Node::Literal(literal) => Vector::Same(literal.value()).into(),
            Node::Variable { up } => frame.variables[frame.variables.len() - 1 - up].clone().into(),
            Node::Pipe(left, right) => self.then(*left, frame, input, |frame, passed| self.eval(*right, frame, passed)),
            Node::Access { target, step: Step::Field(name), .. } => {
                self.then(*target, frame, input, |frame, whole| self.member(frame, whole, name).into())
            }
            Node::Access { target, step: Step::Index(key), .. } if let Node::Literal(key) = &tree[*key] => {
                let index = |whole| path::index(&whole, &key.value());
                let index_all = |frame: &Frame<'a>, whole| match (whole, key.value()) {
                    (Vector::Lists(all), Value::Number(Number::Int(place))) => {
                        let item = |items: &[&'a str]| {
                            let place = if place < 0 { place + items.len() as i64 } else { place };
                            items.get(usize::try_from(place).ok()?).copied().map(Value::from)
                        };
                        Vec::from_iter(all.iter().map(|items| item(items).unwrap_or_default())).into()
                    }
                    (whole, _) => self.map(frame, whole, index),
                };
                // What a function builds, such as an array, is dropped before it builds the next.
                if let Node::Native(native, arguments) = &tree[*target]
                    && !input.is_wide()
                {
                    let arguments = Vec::from_iter(arguments.iter().map(single));
                    return match self.call_on_texts(frame, *native, &input, &arguments) {
                        Some(whole) => index_all(frame, whole).into(),
                        None => self.call_each(frame, *native, input, &arguments, index).into(),
                    };
                }
                self.then(*target, frame, input, |frame, whole| index_all(frame, whole).into())
            }
            Node::Access { target, step: Step::Slice(from, to), .. }
                if let (Node::Literal(from), Node::Literal(to)) = (&tree[*from], &tree[*to]) =>
            {
                let [from, to] = [from.value(), to.value()];
                let slice = |whole| path::slice(&whole, &from, &to);
                self.then(*target, frame, input, |frame, whole| self.map(frame, whole, slice).into())
            }
            Node::Call { arguments, .. }
                if let [candidates] = arguments[..]
                    && !input.is_wide()
                    && tree.as_builtin(id) == Some("IN")
                    && let Some(found) = self.is_among(frame, &input, candidates) =>
            {
                found.into()
            }
            Node::Array(items) if let Some(arrays) = self.arrays(frame, &input, *items) => arrays.into(),
            Node::Access { target, step: Step::Each, is_optional } => {
                self.then(*target, frame, input, |frame, whole| self.children(frame, whole, *is_optional))
            }
            Node::If { condition, then, otherwise } => {
                let truths = self.truths(frame, single(condition));
                self.choose(frame, &truths, (*then, &input), (*otherwise, &input))
            }
            Node::Alternative(left, right) => self.alternative(frame, single(left), *right, &input),
            Node::Binary(left, operator, right) => self.binary(frame, single(left), *operator, single(right)).into(),
            Node::Bind { source, binding: Binding::Variable, body } => {
                let Results { vector, parents } = self.eval(*source, frame, input.clone());
                let mut inner = frame.take(parents.as_deref());
                inner.variables.push(vector);
                let input = parents.as_ref().map_or(input.clone(), |parents| input.take(parents));
                self.eval(*body, &inner, input).under(parents)
            }
            Node::Object(members) if members.iter().all(|(key, _)| tree.as_string(*key).is_some()) => {
                self.object(members, frame.clone(), input)
            }
            // A function of a wide record goes to the machine, which is given only the fields that it needs.
            Node::Native(native, arguments) if !input.is_wide() => {
                let arguments = Vec::from_iter(arguments.iter().map(single));
                self.call(frame, *native, input, &arguments).into()
            }
            _ => match self.change_member(id, frame, &input) {
                Some(members) => Vector::Objects(members.into()).into(),
                None => self.by_machine(id, frame, input),
            },
        }
    }

    /// For `[.a, .b, 1]`, whose items are fields and literals.
    fn arrays(&self, frame: &Frame<'a>, input: &Vector<'a>, items: NodeId) -> Option<Vector<'a>> {
        let is_single = |item| matches!(self.tree[item], Node::Literal(_)) || self.tree.as_field(item).is_some();
        let column = |item| self.owned(self.single(item, frame, input.clone()), &frame.rows).into_iter();
        let items = self.tree.items_of(items);
        let mut columns = items.clone().all(is_single).then(|| Vec::from_iter(items.map(column)))?;
        let mut array = || Array::from(Vec::from_iter(columns.iter_mut().flat_map(Iterator::next))).into();
        Some(Vec::from_iter(frame.rows.iter().map(|&row| self.or_defer(row, Ok(array())))).into())
    }

    /// The first member is the outermost loop.
    fn object(&self, members: &[(NodeId, NodeId)], mut frame: Frame<'a>, mut input: Vector<'a>) -> Results<'a> {
        let mut object = Members::new();
        let mut outer = None;
        for (key, value) in members {
            let results = self.eval(*value, &frame, input.clone());
            if let Some(parents) = &results.parents {
                frame = frame.take(Some(parents));
                input = input.take(parents);
                object = take_members(&object, parents);
            }
            let Results { vector, parents } = results.under(outer);
            outer = parents;
            set_member(&mut object, self.tree.as_string(*key).unwrap_or_default(), vector);
        }
        Results { vector: Vector::Objects(object.into()), parents: outer }
    }

    /// Passes the results of a node on.
    fn then(
        &self,
        id: NodeId,
        frame: &Frame<'a>,
        input: Vector<'a>,
        next: impl FnOnce(&Frame<'a>, Vector<'a>) -> Results<'a>,
    ) -> Results<'a> {
        let Results { vector, parents } = self.eval(id, frame, input);
        next(&frame.take(parents.as_deref()), vector).under(parents)
    }

    /// The result of an operand. A record for which it has none or several is deferred.
    pub fn single(&self, id: NodeId, frame: &Frame<'a>, input: Vector<'a>) -> Vector<'a> {
        let Results { vector, parents } = self.eval(id, frame, input);
        let Some(parents) = parents else { return vector };
        let mut counts = vec![0; frame.len()];
        let mut positions = vec![0; frame.len()];
        for (position, &parent) in parents.iter().enumerate() {
            counts[parent as usize] += 1;
            positions[parent as usize] = position as u32;
        }
        for (&row, _) in frame.rows.iter().zip(counts).filter(|(_, count)| *count != 1) {
            self.defer(row);
        }
        if parents.is_empty() { Vector::NULL } else { vector.take(&positions) }
    }

    fn by_machine(&self, id: NodeId, frame: &Frame<'a>, input: Vector<'a>) -> Results<'a> {
        let inputs = self.owned(self.narrowed(id, frame, input), &frame.rows);
        let variables =
            Vec::from_iter(frame.variables.iter().map(|variable| self.values(variable.clone(), &frame.rows)));
        let mut results = Vec::with_capacity(inputs.len());
        let mut parents = Vec::with_capacity(inputs.len());
        for (position, (input, &row)) in inputs.into_iter().zip(frame.rows.iter()).enumerate() {
            if self.deferred[row as usize].get() {
                results.push(Value::Null);
            } else {
                let start = results.len();
                let variables = variables.iter().map(|variable| variable[position].clone());
                let ran = self.machine.each_result(id, variables, input, &mut |result| {
                    results.push(result);
                    if results.len() > MOST_RESULTS { Err(Box::new(Stop::Enough)) } else { Ok(()) }
                });
                if ran.is_err() | self.has_logged.take() || memory_in_use() > MOST_BYTES {
                    results.truncate(start);
                    results.push(self.defer(row));
                }
            }
            parents.resize(results.len(), position as u32);
        }
        Results::of(results.into(), parents, frame.len())
    }

    /// The input with only those fields that the node can look at.
    fn narrowed(&self, id: NodeId, frame: &Frame<'a>, input: Vector<'a>) -> Vector<'a> {
        let Some(names) = input.is_wide().then(|| fields::needed_by(self.tree, id)).flatten() else { return input };
        Vector::Objects(Rc::new(
            names.into_iter().map(|name| (name, self.member(frame, input.clone(), name))).collect(),
        ))
    }

    pub fn map(
        &self,
        frame: &Frame<'a>,
        input: Vector<'a>,
        mut map: impl FnMut(Value<'a>) -> Result<'a>,
    ) -> Vector<'a> {
        let mut inputs = self.owned(input, &frame.rows).into_iter().zip(frame.rows.iter());
        // While the results are new strings, each is copied and dropped at once, so that the next reuses its memory.
        let mut texts = StringBuilder::new();
        while let Some((input, &row)) = inputs.next() {
            match self.or_defer(row, map(input)) {
                Value::String(text @ Text::Owned(_))
                    if !text.is_raw() && texts.values_slice().len() + text.len() <= MOST_TEXT_BYTES =>
                {
                    texts.append_value(&*text);
                }
                other => {
                    let mut values = self.owned(Vector::Texts(texts.finish().into()), &[]);
                    values.reserve(1 + inputs.len());
                    values.push(other);
                    for (input, &row) in inputs {
                        values.push(self.or_defer(row, map(input)));
                    }
                    return values.into();
                }
            }
        }
        Vector::Texts(texts.finish().into())
    }

    #[inline]
    pub fn or_defer(&self, row: u32, result: Result<'a>) -> Value<'a> {
        match result {
            Ok(value) if memory_in_use() <= MOST_BYTES => value,
            _ => self.defer(row),
        }
    }

    #[cold]
    pub fn defer(&self, row: u32) -> Value<'a> {
        self.deferred[row as usize].set(true);
        Value::Null
    }

    pub fn owned(&self, vector: Vector<'a>, rows: &[u32]) -> Vec<Value<'a>> {
        Rc::unwrap_or_clone(self.values(vector, rows))
    }

    /// `rows` are the records that the vector's values stem from.
    pub fn values(&self, vector: Vector<'a>, rows: &[u32]) -> Rc<Vec<Value<'a>>> {
        Rc::new(match vector {
            Vector::Values(all) => return all,
            Vector::Same(value) => vec![value; rows.len()],
            Vector::Records => {
                rows.iter().map(|&row| self.columns.record(row).unwrap_or_else(|| self.defer(row))).collect()
            }
            Vector::Stored(place) => self.columns.values(place, rows, |row| self.defer(row)),
            Vector::Tokens(all) => {
                let value = |(&token, &row)| {
                    let value = self.columns.tokens()[token as usize].value();
                    value.filter(|_| memory_in_use() <= MOST_BYTES).unwrap_or_else(|| self.defer(row))
                };
                all.iter().zip(rows).map(value).collect()
            }
            Vector::Ints(all) => all.iter().map(|&whole| Number::computed(whole).into()).collect(),
            Vector::Floats(all) => all.iter().map(|&float| float.into()).collect(),
            Vector::Quotients(all) => {
                let number = |&float: &f64| {
                    if float as i64 as f64 == float { Number::computed(float as i64) } else { Number::Float(float) }
                };
                all.iter().map(|float| number(float).into()).collect()
            }
            Vector::Decimals(all) => all.values(),
            Vector::Texts(all) => all.iter().map(|text| text.unwrap_or_default().to_owned().into()).collect(),
            Vector::Bools(all) => all.iter().map(|&truth| truth.into()).collect(),
            Vector::Lists(all) => {
                let array = |items: &[&'a str]| Ok(Array::collect(items.iter().copied())?.into());
                all.iter().zip(rows).map(|(items, &row)| self.or_defer(row, array(items))).collect()
            }
            Vector::Mixed(mixed) => {
                let rows = mixed.part(rows);
                let [first, second] = [0, 1].map(|side| self.owned(mixed.sides[side].clone(), &rows[side]));
                interleave(first, second, &mixed.is_first)
            }
            Vector::Objects(members) => {
                let column = |(key, member)| (key, self.owned(member, rows).into_iter());
                let mut columns = Vec::from_iter(Rc::unwrap_or_clone(members).into_iter().map(column));
                let mut object = || {
                    let members =
                        columns.iter_mut().map(|(key, values)| ((*key).into(), values.next().unwrap_or_default()));
                    Ok(Object::from_distinct(members.collect()).into())
                };
                rows.iter().map(|&row| self.or_defer(row, object())).collect()
            }
        })
    }
}

//! Evaluates each node once for all records. A node that has no way of its own here goes to the [`Machine`], value by value.

use std::cell::Cell;
use std::rc::Rc;

use mapjob_model::Scalar;

use super::columns::Columns;
use super::nested;
use super::numbers::Numbers;
use super::vector::{Members, Vector, interleave, set_member, take};
use crate::arithmetic::Operator;
use crate::eval::Machine;
use crate::limits::memory_in_use;
use crate::node::{Assignment, Binding, Node, NodeId, Step, Tree};
use crate::stop::{Result, Stop};
use crate::value::number::Operation;
use crate::value::{Number, Object, Value};
use crate::{fields, path};

/// Deeper nodes are left to the machine, which bounds its stack.
const MAX_DEPTH: usize = 64;
/// Past so many bytes of values, or so many results of one node, the remaining records are deferred.
pub(super) const MOST_BYTES: usize = 16 << 20;
const MOST_RESULTS: usize = 1 << 18;

pub(super) struct Batch<'b, 'a> {
    pub tree: &'a Tree,
    pub machine: Machine<'a>,
    pub columns: Columns<'a>,
    /// For each record. Null stands in for the values of one that is deferred.
    pub deferred: &'b [Cell<bool>],
    pub has_logged: &'b Cell<bool>,
}

/// What goes with each of a node's inputs.
#[derive(Clone)]
struct Frame<'a> {
    /// The record that it stems from.
    rows: Rc<Vec<u32>>,
    variables: Vec<Vector<'a>>,
    depth: usize,
}

struct Results<'a> {
    vector: Vector<'a>,
    /// The position of each one's input, in order. `None` says that each input has one result.
    parents: Option<Vec<u32>>,
}

impl<'a> Frame<'a> {
    fn len(&self) -> usize {
        self.rows.len()
    }

    /// `None` takes all.
    fn take(&self, positions: Option<&[u32]>) -> Self {
        let Some(positions) = positions else { return self.clone() };
        let variables = self.variables.iter().map(|variable| variable.take(positions)).collect();
        Self { rows: take(&self.rows, positions).into(), variables, depth: self.depth }
    }
}

impl<'a> Results<'a> {
    /// The same as results of the inputs that those of these had.
    fn under(self, outer: Option<Vec<u32>>) -> Self {
        let parents = match (self.parents, outer) {
            (Some(inner), Some(outer)) => Some(take(&outer, &inner)),
            (inner, outer) => inner.or(outer),
        };
        Self { parents, ..self }
    }

    fn of(vector: Vector<'a>, parents: Vec<u32>, inputs: usize) -> Self {
        let is_one_each = parents.iter().copied().eq(0..inputs as u32);
        Self { vector, parents: (!is_one_each).then_some(parents) }
    }
}

impl<'a> From<Vector<'a>> for Results<'a> {
    fn from(vector: Vector<'a>) -> Self {
        Self { vector, parents: None }
    }
}

impl<'a> Batch<'_, 'a> {
    /// The filter's results, and the record of each.
    pub fn run(&self, records: Vector<'a>) -> (Vector<'a>, Vec<u32>) {
        let all = Vec::from_iter(0..self.deferred.len() as u32);
        let frame = Frame { rows: all.clone().into(), variables: Vec::new(), depth: 0 };
        let Results { vector, parents } = self.eval(self.tree.root, &frame, records);
        (vector, parents.unwrap_or(all))
    }

    fn eval(&self, id: NodeId, frame: &Frame<'a>, input: Vector<'a>) -> Results<'a> {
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
                self.then(*target, frame, input, |frame, whole| self.map(frame, whole, index).into())
            }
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
                let mut inner = frame.clone();
                inner.variables.push(single(source));
                self.eval(*body, &inner, input)
            }
            Node::Object(members) if members.iter().all(|(key, _)| tree.as_string(*key).is_some()) => {
                let mut object = Members::new();
                for (key, value) in members {
                    set_member(&mut object, tree.as_string(*key).unwrap_or_default(), single(value));
                }
                Vector::Objects(object.into()).into()
            }
            node => match self.change_member(node, frame, &input) {
                Some(members) => Vector::Objects(members.into()).into(),
                None => self.by_machine(id, frame, input),
            },
        }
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
    fn single(&self, id: NodeId, frame: &Frame<'a>, input: Vector<'a>) -> Vector<'a> {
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

    /// `.name = f`, `.name += f`, `.name |= f` and `del(.name)`, on objects that all have the same keys.
    fn change_member(&self, node: &'a Node, frame: &Frame<'a>, input: &Vector<'a>) -> Option<Members<'a>> {
        let Vector::Objects(members) = input else { return None };
        let tree = self.tree;
        let mut members = Members::clone(members);
        let (Node::Assign { paths, .. } | Node::Modify { paths, .. }) = node else {
            let Node::Call { function, arguments, .. } = node else { return None };
            let names = (Some(*function) == tree.del).then(|| tree.as_fields(arguments[0]))??;
            members.retain(|(key, _)| !names.contains(key));
            return Some(members);
        };
        let name = tree.as_field(*paths)?;
        let old = self.member(frame, input.clone(), name);
        let new = match node {
            Node::Modify { update, .. } => self.single(*update, frame, old),
            Node::Assign { assignment: Assignment::Replace, value, .. } => self.single(*value, frame, input.clone()),
            Node::Assign { assignment: Assignment::Calculate(operation), value, .. } => {
                self.binary(frame, old, Operator::Arithmetic(*operation), self.single(*value, frame, input.clone()))
            }
            _ => return None,
        };
        set_member(&mut members, name, new);
        Some(members)
    }

    fn member(&self, frame: &Frame<'a>, whole: Vector<'a>, name: &'a str) -> Vector<'a> {
        match whole {
            Vector::Records => self.columns.field(name, &frame.rows),
            Vector::Tokens(all) => {
                let member = |(&whole, &row)| {
                    nested::member(self.columns.tokens(), whole, name).unwrap_or_else(|| {
                        self.defer(row);
                        nested::NULL
                    })
                };
                Vector::Tokens(Vec::from_iter(all.iter().zip(frame.rows.iter()).map(member)).into())
            }
            Vector::Objects(members) => {
                members.iter().find(|(key, _)| *key == name).map_or(Vector::NULL, |(_, member)| member.clone())
            }
            whole => {
                let values = self.values(whole, &frame.rows);
                let member = |(whole, row)| self.or_defer(row, path::field(whole, name));
                Vec::from_iter(values.iter().zip(frame.rows.iter().copied()).map(member)).into()
            }
        }
    }

    fn children(&self, frame: &Frame<'a>, whole: Vector<'a>, is_optional: bool) -> Results<'a> {
        let mut parents = Vec::new();
        let tokens = self.columns.tokens();
        let has_items = |whole: &u32| tokens[*whole as usize].text.starts_with('[');
        // An object's keys may repeat, so it has to be built.
        if let Vector::Tokens(all) = &whole
            && !all.iter().any(|whole| tokens[*whole as usize].text.starts_with('{'))
        {
            let mut items = Vec::new();
            for (position, whole) in all.iter().enumerate() {
                if !has_items(whole) && !is_optional || items.len() > MOST_RESULTS {
                    self.defer(frame.rows[position]);
                    continue;
                }
                items.extend(nested::children(tokens, *whole));
                parents.resize(items.len(), position as u32);
            }
            return Results::of(Vector::Tokens(items.into()), parents, frame.len());
        }
        let mut children = Vec::new();
        for (position, whole) in self.values(whole, &frame.rows).iter().enumerate() {
            match whole.child_count() {
                Some(count) if children.len() + count <= MOST_RESULTS => {
                    children.extend(whole.children().cloned());
                    parents.resize(children.len(), position as u32);
                }
                None if is_optional => {}
                _ => _ = self.defer(frame.rows[position]),
            }
        }
        Results::of(children.into(), parents, frame.len())
    }

    fn truths(&self, frame: &Frame<'a>, conditions: Vector<'a>) -> Rc<Vec<bool>> {
        conditions.bools(frame.len()).unwrap_or_else(|| {
            let holds = |(value, &row)| self.machine.holds(value, &[]).unwrap_or_else(|_| self.defer(row).is_true());
            Vec::from_iter(self.values(conditions, &frame.rows).iter().zip(frame.rows.iter()).map(holds)).into()
        })
    }

    fn alternative(&self, frame: &Frame<'a>, left: Vector<'a>, right: NodeId, input: &Vector<'a>) -> Results<'a> {
        let truths = Vec::from_iter(self.values(left.clone(), &frame.rows).iter().map(Value::is_true));
        let kept = positions_of(&truths, true);
        if kept.len() == frame.len() {
            return left.into();
        }
        let others = self.on_some(frame, positions_of(&truths, false), (right, input));
        self.merge(frame, (left.take(&kept), kept), others)
    }

    /// Each side is a node and its input.
    fn choose(
        &self,
        frame: &Frame<'a>,
        truths: &[bool],
        then: (NodeId, &Vector<'a>),
        otherwise: (NodeId, &Vector<'a>),
    ) -> Results<'a> {
        let side = |truth, side: (NodeId, &Vector<'a>)| match self.tree[side.0] {
            Node::Empty => (Vector::NULL, Vec::new()),
            _ => self.on_some(frame, positions_of(truths, truth), side),
        };
        self.merge(frame, side(true, then), side(false, otherwise))
    }

    /// The results of a node for the inputs at `positions`, and their parents.
    fn on_some(
        &self,
        frame: &Frame<'a>,
        positions: Vec<u32>,
        (id, input): (NodeId, &Vector<'a>),
    ) -> (Vector<'a>, Vec<u32>) {
        let results = self.eval(id, &frame.take(Some(&positions)), input.take(&positions)).under(Some(positions));
        (results.vector, results.parents.unwrap_or_default())
    }

    /// Brings the results of different inputs into the order of those.
    fn merge(&self, frame: &Frame<'a>, first: (Vector<'a>, Vec<u32>), second: (Vector<'a>, Vec<u32>)) -> Results<'a> {
        if first.1.is_empty() || second.1.is_empty() {
            let (vector, parents) = if first.1.is_empty() { second } else { first };
            return Results::of(vector, parents, frame.len());
        }
        let mut has_first = vec![false; frame.len()];
        first.1.iter().for_each(|&parent| has_first[parent as usize] = true);
        let is_rising = |parents: &[u32]| parents.is_sorted_by(|one, next| one < next);
        let rows = [take(&frame.rows, &first.1), take(&frame.rows, &second.1)];
        if first.1.len() + second.1.len() == frame.len() && is_rising(&first.1) && is_rising(&second.1) {
            return self.interleave([first.0, second.0], &rows, &has_first).into();
        }
        let mut parents = [first.1, second.1].concat();
        parents.sort();
        let is_first = take(&has_first, &parents);
        Results::of(self.interleave([first.0, second.0], &rows, &is_first), parents, frame.len())
    }

    fn interleave(&self, [first, second]: [Vector<'a>; 2], rows: &[Vec<u32>; 2], is_first: &[bool]) -> Vector<'a> {
        if let Some((first, second)) = first.bools(rows[0].len()).zip(second.bools(rows[1].len())) {
            return Vector::Bools(interleave(Rc::unwrap_or_clone(first), Rc::unwrap_or_clone(second), is_first).into());
        }
        match (&first, &second) {
            (Vector::Records, Vector::Records) => first,
            (Vector::Stored(place), Vector::Stored(other)) if place == other => first,
            (Vector::Objects(own), Vector::Objects(others))
                if own.iter().map(|one| one.0).eq(others.iter().map(|one| one.0)) =>
            {
                let member = |((key, own), (_, other)): (&(&'a str, Vector<'a>), &(&'a str, Vector<'a>))| {
                    (*key, self.interleave([own.clone(), other.clone()], rows, is_first))
                };
                Vector::Objects(Rc::new(own.iter().zip(others.iter()).map(member).collect()))
            }
            _ => interleave(self.owned(first, &rows[0]), self.owned(second, &rows[1]), is_first).into(),
        }
    }

    fn binary(&self, frame: &Frame<'a>, left: Vector<'a>, operator: Operator, right: Vector<'a>) -> Vector<'a> {
        let is_sum = operator == Operator::Arithmetic(Operation::Add);
        if is_sum && let (Vector::Objects(members), Vector::Objects(others)) = (&left, &right) {
            let mut members = Members::clone(members);
            others.iter().for_each(|(key, other)| set_member(&mut members, key, other.clone()));
            return Vector::Objects(members.into());
        }
        let on_numbers =
            || self.numbers(frame, &left, operator)?.apply(operator, self.numbers(frame, &right, operator)?);
        if let Some(results) = on_numbers().or_else(|| self.compare_texts(frame, &left, operator, &right)) {
            return results;
        }
        let others = self.values(right, &frame.rows);
        let mut others = others.iter();
        self.map(frame, left, |left| self.machine.apply(operator, left, others.next().expect("each has its own"), &[]))
    }

    fn numbers(&self, frame: &Frame<'a>, operands: &Vector<'a>, operator: Operator) -> Option<Numbers> {
        let is_sum = matches!(operator, Operator::Arithmetic(Operation::Add | Operation::Subtract));
        match operands {
            Vector::Same(value) => Numbers::repeated(value, frame.len()),
            Vector::Stored(place) => self.columns.numbers(*place, &frame.rows),
            Vector::Ints(all) => Some(Numbers::Ints(all.clone())),
            // A computed zero counts as an integer, so its sum with one is one too.
            Vector::Floats(all) if is_sum && all.contains(&0.0) => None,
            Vector::Floats(all) => Some(Numbers::Floats(all.clone())),
            Vector::Values(all) => Numbers::of(all.iter()),
            Vector::Tokens(_) => Numbers::of(self.values(operands.clone(), &frame.rows).iter()),
            _ => None,
        }
    }

    /// For strings and nulls beside a literal that can raise no doubt.
    fn compare_texts(
        &self,
        frame: &Frame<'a>,
        left: &Vector<'a>,
        operator: Operator,
        right: &Vector<'a>,
    ) -> Option<Vector<'a>> {
        let (Vector::Same(Value::String(literal)), accepts) = (right, operator.accepts()?) else { return None };
        if !Scalar::Text(literal.as_bytes().into()).is_plain_beside_text(accepts) {
            return None;
        }
        let holds = |value: &Value<'a>| match value {
            Value::String(text) if accepts.0[0] == accepts.0[2] => Some(accepts.0[usize::from(text == literal)]),
            Value::String(text) => Some(accepts.holds(str::cmp(text, literal))),
            Value::Null => Some(accepts.0[0]),
            _ => None,
        };
        let truths: Option<Vec<_>> = self.values(left.clone(), &frame.rows).iter().map(holds).collect();
        Some(Vector::Bools(truths?.into()))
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
        let is_wide = matches!(input, Vector::Records | Vector::Objects(_));
        let Some(names) = is_wide.then(|| fields::needed_by(self.tree, id)).flatten() else { return input };
        Vector::Objects(Rc::new(
            names.into_iter().map(|name| (name, self.member(frame, input.clone(), name))).collect(),
        ))
    }

    fn map(&self, frame: &Frame<'a>, input: Vector<'a>, mut map: impl FnMut(Value<'a>) -> Result<'a>) -> Vector<'a> {
        let inputs = self.owned(input, &frame.rows).into_iter();
        Vec::from_iter(inputs.zip(frame.rows.iter()).map(|(input, &row)| self.or_defer(row, map(input)))).into()
    }

    #[inline]
    fn or_defer(&self, row: u32, result: Result<'a>) -> Value<'a> {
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

    fn owned(&self, vector: Vector<'a>, rows: &[u32]) -> Vec<Value<'a>> {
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
            Vector::Bools(all) => all.iter().map(|&truth| truth.into()).collect(),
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

fn positions_of(truths: &[bool], wanted: bool) -> Vec<u32> {
    let mut positions = vec![0; truths.len()];
    let mut count = 0;
    // It has no branch, since conditions often hold at random.
    for (position, &truth) in truths.iter().enumerate() {
        positions[count] = position as u32;
        count += usize::from(truth == wanted);
    }
    positions.truncate(count);
    positions
}

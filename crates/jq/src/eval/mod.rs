//! The evaluator.
//!
//! A node gives its results to a callback, but may return the last one instead. Most nodes have one result, so for them
//! no callback runs: the value is returned as from a plain function. Since nothing is left to do in a node that has
//! returned, what follows it is a loop and not a call, so tail recursion takes no stack. And since the last result is
//! moved and not shared, it can be changed in place.

mod access;
mod assign;
mod bind;
mod compare;
mod construct;
mod generate;
mod item;
mod scope;

use std::cell::Cell;

use self::item::{Item, Place};
use self::scope::{Bound, Scope};
use crate::builtins::Context;
use crate::limits::{StackLimit, check_memory};
use crate::node::{Node, NodeId, Step, Tree};
use crate::stop::{Result, Stop};
use crate::value::Value;

/// Takes the results of a node that are not its last.
type Sink<'s, 'a, T> = &'s mut dyn FnMut(T) -> Result<'a, ()>;
/// The last result of a node, unless it has gone to the sink too.
type Last<'a, P> = Result<'a, Option<Item<'a, P>>>;

/// The last result of a node. If there is none, the enclosing function has none either.
macro_rules! last {
    ($outcome:expr) => {
        match $outcome? {
            Some(last) => last,
            None => return Ok(None),
        }
    };
}
use last;

/// Evaluates a filter on one value.
pub(crate) struct Machine<'a> {
    tree: &'a Tree,
    constants: &'a [Value<'a>],
    pub context: Context<'a>,
    stack: StackLimit,
    steps: Cell<usize>,
    labels: Cell<usize>,
}

impl<'a> Machine<'a> {
    pub fn new(tree: &'a Tree, constants: &'a [Value<'a>], context: Context<'a>) -> Self {
        let stack = StackLimit::from_here();
        Self { tree, constants, context, stack, steps: Cell::new(0), labels: Cell::new(0) }
    }

    /// Gives `out` the results of a node in whose scope there are only `variables`, the latest last.
    #[inline]
    pub fn each_result(
        &self,
        id: NodeId,
        variables: impl Iterator<Item = Value<'a>>,
        input: Value<'a>,
        out: Sink<'_, 'a, Value<'a>>,
    ) -> Result<'a, ()> {
        let scope = variables.fold(Scope::default(), |scope, value| scope.with(Bound::Variable(value)));
        self.each::<()>(id, &scope, input.into(), &mut |item| out(item.value))
    }

    /// Every loop calls this, so that none can fill the memory or outlast its attempt.
    #[inline]
    fn tick(&self) -> Result<'a, ()> {
        check_memory(0)?;
        self.steps.set(self.steps.get() + 1);
        if self.steps.get().is_multiple_of(1024) && self.context.host.is_cancelled() {
            return Err(Box::new(Stop::Cancelled));
        }
        Ok(())
    }

    /// Gives all results to `out`.
    #[inline]
    fn each<P: Place<'a>>(
        &self,
        id: NodeId,
        scope: &Scope<'a>,
        input: Item<'a, P>,
        out: Sink<'_, 'a, Item<'a, P>>,
    ) -> Result<'a, ()> {
        flush(self.eval(id, scope, input, out), out)
    }

    /// Evaluates a node whose results are used and not passed on, such as a condition or a key.
    #[inline]
    fn operand(
        &self,
        id: NodeId,
        scope: &Scope<'a>,
        input: &Value<'a>,
        mut out: impl FnMut(Value<'a>) -> Result<'a, ()>,
    ) -> Result<'a, Option<Value<'a>>> {
        if let Some(value) = self.leaf(id, scope, input) {
            return Ok(Some(value));
        }
        Ok(self.eval(id, scope, input.clone().into(), &mut |item| out(item.value))?.map(|item| item.value))
    }

    /// The result of one of the commonest operands, which have one result and cannot fail.
    #[inline]
    fn leaf(&self, id: NodeId, scope: &Scope<'a>, input: &Value<'a>) -> Option<Value<'a>> {
        match (&self.tree[id], input) {
            (Node::Literal(literal), _) => Some(literal.value()),
            (Node::Variable { up }, _) => Some(scope.variable(*up)),
            (Node::Access { target, step: Step::Field(name), .. }, Value::Object(members))
                if matches!(self.tree[*target], Node::Identity) =>
            {
                Some(members.get(name).cloned().unwrap_or_default())
            }
            _ => None,
        }
    }

    /// Calls `then` with each result of an operand and the input. The last call gets the input itself, not a copy.
    #[inline]
    fn with_operand<P: Place<'a>>(
        &self,
        id: NodeId,
        scope: &Scope<'a>,
        input: Item<'a, P>,
        out: Sink<'_, 'a, Item<'a, P>>,
        then: impl Fn(Value<'a>, Item<'a, P>, Sink<'_, 'a, Item<'a, P>>) -> Last<'a, P>,
    ) -> Last<'a, P> {
        let last = last!(self.operand(id, scope, &input.value, |value| flush(then(value, input.clone(), out), out)));
        then(last, input, out)
    }

    /// The nodes that end by evaluating another one are handled here, and the others in [`Self::finish`].
    fn eval<P: Place<'a>>(
        &self,
        mut id: NodeId,
        first_scope: &Scope<'a>,
        mut input: Item<'a, P>,
        out: Sink<'_, 'a, Item<'a, P>>,
    ) -> Last<'a, P> {
        self.stack.check()?;
        let mut later_scope = None;
        loop {
            let scope = later_scope.as_ref().unwrap_or(first_scope);
            id = match &self.tree[id] {
                Node::Identity => return Ok(Some(input)),
                Node::Pipe(left, right) => {
                    input = last!(self.eval(*left, scope, input, &mut |item| self.each(*right, scope, item, out)));
                    *right
                }
                Node::Comma { others, last } => {
                    self.tick()?;
                    others.iter().try_for_each(|other| self.each(*other, scope, input.clone(), out))?;
                    *last
                }
                Node::If { condition, then, otherwise } => {
                    let branch = |truth: Value<'a>| {
                        self.holds(&truth, &[*condition]).map(|holds| if holds { *then } else { *otherwise })
                    };
                    let others = |truth| self.each(branch(truth)?, scope, input.clone(), out);
                    branch(last!(self.operand(*condition, scope, &input.value, others)))?
                }
                Node::Alternative(left, right) => match self.true_results(*left, scope, input.clone(), out)? {
                    Some(last) => return Ok(last),
                    None => *right,
                },
                Node::Try { body, handler } => {
                    let place = input.place.clone();
                    match self.attempt(*body, scope, input, out)? {
                        Ok(last) => return Ok(last),
                        Err(error) => input = place.computed(error),
                    }
                    *handler
                }
                Node::Bind { source, binding, body } => {
                    let mut run =
                        |(scope, place)| self.each(*body, &scope, Item { value: input.value.clone(), place }, out);
                    let item = |value| Item { value, place: input.place.clone() };
                    let others = |value| self.bind_each(binding, scope, item(value), &mut run);
                    let value = last!(self.operand(*source, scope, &input.value, others));
                    let (inner, place) = last!(self.bind(binding, scope, item(value), &mut run));
                    (later_scope, input.place) = (Some(inner), place);
                    *body
                }
                Node::Call { function, up, arguments } => {
                    self.tick()?;
                    later_scope = Some(self.enter(scope.outer(*up), arguments, scope));
                    self.tree.functions[*function]
                }
                Node::Parameter { up } => {
                    self.tick()?;
                    let Bound::Parameter(argument, caller) = scope.get(*up).clone() else {
                        unreachable!("the parser has resolved every name")
                    };
                    later_scope = Some(caller);
                    argument
                }
                other => return self.finish(other, scope, input, out),
            };
        }
    }

    #[inline]
    fn finish<P: Place<'a>>(
        &self,
        node: &'a Node,
        scope: &Scope<'a>,
        input: Item<'a, P>,
        out: Sink<'_, 'a, Item<'a, P>>,
    ) -> Last<'a, P> {
        match node {
            Node::Empty => Ok(None),
            Node::Literal(literal) => Ok(Some(input.place.computed(literal.value()))),
            Node::Constant(index) => Ok(Some(input.place.computed(self.constants[*index].clone()))),
            Node::Environment => Ok(Some(input.place.computed(self.context.globals.environment.clone()))),
            Node::Variable { up } => Ok(Some(input.place.recalled(scope.variable(*up)))),
            Node::Access { target, step, is_optional } => self.access(*target, step, *is_optional, scope, input, out),
            Node::Descendants => self.descendants(input, out).map(|()| None),
            Node::GetPath(path) => self.get_path(*path, scope, input, out),
            Node::Binary(left, operator, right) => self.binary(*left, *operator, *right, scope, input, out),
            Node::Array(items) => self.array(*items, scope, input),
            Node::Object(members) => self.object(members, scope, input, out),
            Node::Native(native, arguments) => self.native(native, arguments, Default::default(), scope, input, out),
            Node::Reduce(fold) => self.fold(fold, None, scope, input, out),
            Node::Foreach { fold, extract } => self.fold(fold, Some(*extract), scope, input, out),
            Node::Label(body) => self.label(*body, scope, input, out),
            Node::Break { up } => match scope.get(*up) {
                Bound::Label(label) => Err(Box::new(Stop::Break(*label))),
                _ => unreachable!("the parser has resolved every name"),
            },
            Node::Path(paths) => self.paths(*paths, scope, input, out),
            Node::Modify { paths, update } => self.modify(*paths, *update, scope, input),
            Node::Assign { paths, assignment, value } => self.assign(*paths, *assignment, *value, scope, input, out),
            Node::Take { count, source } => self.take(*count, *source, scope, input, out),
            Node::Range { from, to } => self.range(*from, *to, scope, input, out),
            Node::Substitute { pattern, flags, replacement } => {
                self.substitute([*pattern, *flags, *replacement], scope, input, out)
            }
            Node::AtKey => unreachable!("its object handles it"),
            Node::Identity
            | Node::Pipe(..)
            | Node::Comma { .. }
            | Node::If { .. }
            | Node::Alternative(..)
            | Node::Try { .. }
            | Node::Bind { .. }
            | Node::Call { .. }
            | Node::Parameter { .. } => unreachable!("eval handles it"),
        }
    }

    /// The scope of a function's body.
    fn enter(&self, defined_in: &Scope<'a>, arguments: &[NodeId], caller: &Scope<'a>) -> Scope<'a> {
        arguments.iter().fold(defined_in.clone(), |scope, argument| {
            scope.with(match self.tree[*argument] {
                // Passing it on as it is keeps a recursive function from making a chain of parameters.
                Node::Parameter { up } => caller.get(up).clone(),
                _ => Bound::Parameter(*argument, caller.clone()),
            })
        })
    }

    /// Passes on the results that are neither false nor null. `None` if there was none.
    #[inline(never)]
    fn true_results<P: Place<'a>>(
        &self,
        id: NodeId,
        scope: &Scope<'a>,
        input: Item<'a, P>,
        out: Sink<'_, 'a, Item<'a, P>>,
    ) -> Result<'a, Option<Option<Item<'a, P>>>> {
        let mut has_any = false;
        let last = self.eval(id, scope, input, &mut |item| {
            has_any |= item.value.is_true();
            if item.value.is_true() { out(item) } else { Ok(()) }
        })?;
        let last = last.filter(|item| item.value.is_true());
        Ok((has_any || last.is_some()).then_some(last))
    }

    /// Evaluates the body of a `try`, and gives its last result or its error. An error of `out` is not its own.
    #[inline(never)]
    fn attempt<P: Place<'a>>(
        &self,
        id: NodeId,
        scope: &Scope<'a>,
        input: Item<'a, P>,
        out: Sink<'_, 'a, Item<'a, P>>,
    ) -> Result<'a, std::result::Result<Option<Item<'a, P>>, Value<'a>>> {
        let mut out_failed = false;
        let outcome = self.eval(id, scope, input, &mut |item| {
            let taken = out(item);
            out_failed = taken.is_err();
            taken
        });
        match outcome {
            Err(stop) if !out_failed => stop.caught().map(Err).ok_or(stop),
            other => other.map(Ok),
        }
    }
}

/// Gives the last result to the sink that took the others.
#[inline]
fn flush<'a, T>(last: Result<'a, Option<T>>, out: Sink<'_, 'a, T>) -> Result<'a, ()> {
    last?.map_or(Ok(()), out)
}

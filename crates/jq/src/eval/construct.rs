//! Nodes that make a new value from the results of others: operators, arrays, objects and built-in functions.

use super::item::{Item, Place};
use super::scope::Scope;
use super::{Last, Machine, Sink, flush, last};
use crate::arithmetic::Operator;
use crate::builtins::{Arguments, Native};
use crate::node::{Node, NodeId};
use crate::path;
use crate::stop::{Result, object_key};
use crate::value::{Array, Object, Value};

impl<'a> Machine<'a> {
    /// As in jq, the right side is the outer loop.
    #[inline(never)]
    pub(super) fn binary<P: Place<'a>>(
        &self,
        left: NodeId,
        operator: Operator,
        right: NodeId,
        scope: &Scope<'a>,
        input: Item<'a, P>,
        out: Sink<'_, 'a, Item<'a, P>>,
    ) -> Last<'a, P> {
        let operands = [left, right];
        self.with_operand(right, scope, input, out, |right, Item { value, place }, out| {
            let result =
                |left| self.apply(operator, left, &right, &operands).map(|value| place.clone().computed(value));
            let left = match self.leaf(left, scope, &value) {
                Some(left) => left,
                None => last!(self.eval(left, scope, value.into(), &mut |left| out(result(left.value)?))).value,
            };
            result(left).map(Some)
        })
    }

    #[inline(never)]
    pub(super) fn array<P: Place<'a>>(&self, items: NodeId, scope: &Scope<'a>, input: Item<'a, P>) -> Last<'a, P> {
        let (mut array, place) = (Array::new(), input.place.clone());
        self.each(items, scope, input, &mut |item| Ok(array.push(item.value)?))?;
        Ok(Some(place.computed(array.into())))
    }

    #[inline(never)]
    pub(super) fn object<P: Place<'a>>(
        &self,
        members: &'a [(NodeId, NodeId)],
        scope: &Scope<'a>,
        input: Item<'a, P>,
        out: Sink<'_, 'a, Item<'a, P>>,
    ) -> Last<'a, P> {
        let result = |object: Object<'a>| input.place.clone().computed(object.into());
        let (object, mut others) = (Object::with_capacity(members.len()), |object| out(result(object)));
        Ok(self.add_members(object, members, scope, &input.value, &mut others)?.map(result))
    }

    /// The first member is the outermost loop, and a key comes before its value.
    fn add_members(
        &self,
        mut object: Object<'a>,
        mut members: &'a [(NodeId, NodeId)],
        scope: &Scope<'a>,
        input: &Value<'a>,
        out: Sink<'_, 'a, Object<'a>>,
    ) -> Result<'a, Option<Object<'a>>> {
        while let [(key, value), rest @ ..] = members {
            let mut branch = |key: &Value<'a>, value| {
                self.tick()?;
                let mut copy = object.clone();
                copy.insert(object_key(key.clone())?, value)?;
                flush(self.add_members(copy, rest, scope, input, out), out)
            };
            let mut values = |key: &Value<'a>, is_last_key: bool| {
                let last = match self.tree[*value] {
                    Node::AtKey => Some(path::index(input, key)?),
                    _ => self.operand(*value, scope, input, |value| branch(key, value))?,
                };
                match last {
                    Some(last) if !is_last_key => branch(key, last).map(|()| None),
                    last => Ok(last),
                }
            };
            let key = last!(self.operand(*key, scope, input, |key| values(&key, false).map(drop)));
            let value = last!(values(&key, true));
            object.insert(object_key(key)?, value)?;
            members = rest;
        }
        Ok(Some(object))
    }

    /// `values` holds the arguments that follow those in `arguments`. As in jq, the last is the outermost loop.
    #[inline(never)]
    pub(super) fn native<P: Place<'a>>(
        &self,
        native: &Native,
        arguments: &[NodeId],
        mut values: Arguments<'a>,
        scope: &Scope<'a>,
        input: Item<'a, P>,
        out: Sink<'_, 'a, Item<'a, P>>,
    ) -> Last<'a, P> {
        for (index, argument) in arguments.iter().enumerate().rev() {
            values[index] = last!(self.operand(*argument, scope, &input.value, |value| {
                let mut values = values.clone();
                values[index] = value;
                flush(self.native(native, &arguments[..index], values, scope, input.clone(), out), out)
            }));
        }
        if let (Native::KeepsNumbers(_), Value::Number(_)) = (native, &input.value) {
            return Ok(Some(input));
        }
        Ok(Some(input.place.computed(self.call(*native, input.value, &values)?)))
    }

    #[inline]
    pub fn call(&self, native: Native, input: Value<'a>, arguments: &Arguments<'a>) -> Result<'a> {
        let result = native.call(input, arguments, &self.context)?;
        self.tick()?;
        Ok(result)
    }
}

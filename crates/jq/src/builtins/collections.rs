//! Functions on arrays and objects.

use std::rc::Rc;

use super::native::Native::{General, Length, Of0, Of1};
use super::native::{Table, children};
use crate::path;
use crate::stop::{Result, fail, fail_on, fail_on_both, object_key};
use crate::value::{Array, Object, Value};

pub(super) const TABLE: Table = &[
    ("type", Of0(|value| Ok(value.type_name().into()))),
    ("_is_iterable", Of0(|value| Ok(value.child_count().is_some().into()))),
    ("length", Length(|value| length(&value))),
    ("keys", Of0(keys)),
    ("keys_unsorted", Of0(keys_unsorted)),
    ("has", Of1(|value, key| has(&value, key).map(Value::from))),
    ("to_entries", Of0(to_entries)),
    ("from_entries", Of0(from_entries)),
    ("reverse", Of0(reverse)),
    ("flatten", Of0(|value| flatten(value, &f64::INFINITY.into()))),
    ("flatten", Of1(flatten)),
    (
        "setpath",
        General(2, |mut root, [path, value, _], _| {
            path::set(&mut root, path::keys_of(path)?, value.clone()).map(|()| root)
        }),
    ),
    (
        "delpaths",
        Of1(|root, paths| match paths.as_slice() {
            Some(paths) => path::delete(root, paths),
            None => fail("Paths must be specified as an array"),
        }),
    ),
];

fn length<'a>(value: &Value<'a>) -> Result<'a> {
    match value {
        Value::Bool(_) => fail_on(value, "has no length"),
        Value::Number(number) => Ok(number.absolute().into()),
        Value::String(text) => Ok(text.character_count().into()),
        other => Ok(other.child_count().unwrap_or(0).into()),
    }
}

fn key_count<'a>(value: &Value<'a>) -> Result<'a, usize> {
    value.child_count().map_or_else(|| fail_on(value, "has no keys"), Ok)
}

fn keys_unsorted(value: Value<'_>) -> Result<'_> {
    Ok(Array::collect((0..key_count(&value)?).map(|position| value.child_key(position)))?.into())
}

fn keys(value: Value<'_>) -> Result<'_> {
    let Value::Object(members) = &value else { return keys_unsorted(value) };
    Ok(Array::collect(members.sorted().into_iter().map(|(key, _)| key.clone()))?.into())
}

fn has<'a>(value: &Value<'a>, key: &Value<'a>) -> Result<'a, bool> {
    match (value, key) {
        (Value::Null, _) => Ok(false),
        (Value::Object(members), Value::String(key)) => Ok(members.get(key).is_some()),
        (Value::Array(items), Value::Number(index)) => Ok((0.0..items.len() as f64).contains(&index.to_f64().trunc())),
        _ => fail(format_args!("Cannot check whether {} has a {} key", value.type_name(), key.type_name())),
    }
}

fn to_entries(value: Value<'_>) -> Result<'_> {
    let mut entries = Array::new();
    for position in 0..key_count(&value)? {
        entries.push(Value::object([("key", value.child_key(position)), ("value", value.child(position).clone())]))?;
    }
    Ok(entries.into())
}

fn from_entries(entries: Value<'_>) -> Result<'_> {
    let mut object = Object::with_capacity(entries.child_count().unwrap_or(0));
    for entry in children(&entries)? {
        let mut key = Value::Null;
        for name in ["key", "Key", "name", "Name"] {
            if !key.is_true() {
                key = path::field(entry, name)?;
            }
        }
        let value = path::field(entry, if has(entry, &"value".into())? { "value" } else { "Value" })?;
        object.insert(object_key(key)?, value)?;
    }
    Ok(object.into())
}

/// jq indexes its input from the length down, so anything of length zero gives an empty array.
fn reverse(value: Value<'_>) -> Result<'_> {
    if let Value::Array(mut items) = value {
        Rc::make_mut(&mut items).reverse();
        return Ok(Value::Array(items));
    }
    match length(&value)?.as_f64() {
        Some(0.0) => Ok(Array::new().into()),
        length => path::index(&value, &(length.unwrap_or_default() - 1.0).into()),
    }
}

fn flatten<'a>(nested: Value<'a>, depth: &Value<'a>) -> Result<'a> {
    if depth.compare(&0_i64.into())?.is_lt() {
        return fail("flatten depth must not be negative");
    }
    let (mut flat, mut open) = (Array::new(), Vec::new());
    for item in children(&nested)? {
        open.push(std::slice::from_ref(item).iter());
        while let Some(items) = open.last_mut() {
            match (items.next(), depth.as_f64()) {
                (None, _) => drop(open.pop()),
                (Some(Value::Array(_)), None) => return fail_on_both(depth, &1_i64.into(), "cannot be subtracted"),
                (Some(Value::Array(inner)), Some(depth)) if (open.len() - 1) as f64 != depth => open.push(inner.iter()),
                (Some(other), _) => flat.push(other.clone())?,
            }
        }
    }
    Ok(flat.into())
}

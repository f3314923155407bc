//! Reading, changing and deleting the parts of a value that keys and paths name.
//!
//! A key is a string for an object, a number for an array, or `{"start": FROM, "end": TO}` for a slice.

use std::ops::Range;
use std::rc::Rc;

use crate::limits::MAX_DEPTH;
use crate::stop::{Result, describe, fail};
use crate::value::order::{all, sorted_positions};
use crate::value::{Array, Object, Value};

/// jq refuses to assign at a higher index.
const MAX_INDEX: usize = i32::MAX as usize >> 2;

/// `.name`.
#[inline]
pub(crate) fn field<'a>(value: &Value<'a>, name: &'a str) -> Result<'a> {
    match value {
        Value::Object(members) => Ok(members.get(name).cloned().unwrap_or_default()),
        other => index(other, &name.into()),
    }
}

/// `.[key]`.
pub(crate) fn index<'a>(value: &Value<'a>, key: &Value<'a>) -> Result<'a> {
    match (value, key) {
        (Value::Object(members), Value::String(name)) => Ok(members.get(name).cloned().unwrap_or_default()),
        (Value::Array(items), Value::Number(number)) => {
            Ok(position(number.to_f64(), items.len()).and_then(|at| items.get(at)).cloned().unwrap_or_default())
        }
        (Value::Array(_) | Value::String(_), Value::Object(bounds)) => {
            let (from, to) = bounds_of(bounds)?;
            slice(value, from, to)
        }
        (Value::Array(items), Value::Array(run)) => occurrences(items, run, Value::equals),
        (Value::Null, Value::String(_) | Value::Number(_) | Value::Object(_)) => Ok(Value::Null),
        _ => cannot_index(value, key),
    }
}

fn cannot_index<'a, T>(value: &Value<'a>, key: &Value<'a>) -> Result<'a, T> {
    fail(format_args!("Cannot index {} with {}", value.type_name(), describe(key)))
}

/// A negative index counts from the end. The answer may lie past the end.
fn position(index: f64, length: usize) -> Option<usize> {
    let whole = if index.is_nan() { return None } else { index as isize };
    if whole < 0 { length.checked_add_signed(whole) } else { Some(whole as usize) }
}

/// Each position at which the items of `run` stand in a row.
pub(crate) fn occurrences<'a>(
    items: &[Value<'a>],
    run: &[Value<'a>],
    equals: impl Fn(&Value<'a>, &Value<'a>) -> Result<'a, bool>,
) -> Result<'a> {
    let mut found = Array::new();
    for (at, window) in items.windows(run.len().max(1)).enumerate() {
        if !run.is_empty() && all(window.iter().zip(run), |(item, wanted)| equals(item, wanted))? {
            found.push(at.into())?;
        }
    }
    Ok(found.into())
}

pub(crate) fn slice_key<'a>(from: &Value<'a>, to: &Value<'a>) -> Value<'a> {
    Value::object([("start", from.clone()), ("end", to.clone())])
}

/// `.[from:to]`.
pub(crate) fn slice<'a>(value: &Value<'a>, from: &Value<'a>, to: &Value<'a>) -> Result<'a> {
    match value {
        Value::Null => Ok(Value::Null),
        Value::Array(items) => Ok(items.slice(range(from, to, items.len())?).into()),
        Value::String(text) if text.is_ascii() => Ok(text.part(range(from, to, text.len())?).into()),
        Value::String(text) => {
            let Range { start, end } = range(from, to, text.chars().count())?;
            let byte = |character| text.char_indices().nth(character).map_or(text.len(), |(at, _)| at);
            Ok(text.part(byte(start)..byte(end)).into())
        }
        other => cannot_index(other, &slice_key(from, to)),
    }
}

const NOT_BOUNDS: &str = "Array/string slice indices must be integers";

fn bounds_of<'k, 'a>(key: &'k Object<'a>) -> Result<'a, (&'k Value<'a>, &'k Value<'a>)> {
    key.get("start").zip(key.get("end")).map_or_else(|| fail(NOT_BOUNDS), Ok)
}

/// The start is rounded down, and the end up.
fn range<'a>(from: &Value<'a>, to: &Value<'a>, length: usize) -> Result<'a, Range<usize>> {
    let length = length as f64;
    let bound = |value: &Value<'a>, open: f64| match value.as_f64() {
        Some(at) if at.is_nan() => Ok(open),
        Some(at) => Ok(if at < 0.0 { at + length } else { at }.clamp(0.0, length)),
        None if value.is_null() => Ok(open),
        None => fail(NOT_BOUNDS),
    };
    let start = bound(from, 0.0)? as usize;
    Ok(start..start.max(bound(to, length)?.ceil() as usize))
}

/// The keys of a path that a filter has given as a value.
pub(crate) fn keys_of<'p, 'a>(path: &'p Value<'a>) -> Result<'a, &'p [Value<'a>]> {
    match path.as_slice() {
        Some(keys) if keys.len() > MAX_DEPTH => fail("Path too deep"),
        Some(keys) => Ok(keys),
        None => fail("Path must be specified as an array"),
    }
}

pub(crate) fn get<'a>(root: &Value<'a>, path: &[Value<'a>]) -> Result<'a> {
    path.iter().try_fold(root.clone(), |value, key| index(&value, key))
}

pub(crate) fn set<'a>(root: &mut Value<'a>, path: &[Value<'a>], value: Value<'a>) -> Result<'a, ()> {
    let mut value = Some(value);
    update(root, path, &mut |_| Ok(value.take().unwrap_or_default()))
}

/// Replaces the value at `path`, and makes the arrays and objects on the way that are missing.
///
/// `change` gets the only reference that `root` has to the old value, so it can work in place. After an error, `root` is
/// not whole.
pub(crate) fn update<'a>(
    mut root: &mut Value<'a>,
    mut path: &[Value<'a>],
    change: &mut dyn FnMut(Value<'a>) -> Result<'a>,
) -> Result<'a, ()> {
    if path.len() > MAX_DEPTH {
        return fail("Path too deep");
    }
    while let [key, rest @ ..] = path {
        if let Value::Object(bounds) = key {
            let mut part = index(root, key)?;
            update(&mut part, rest, change)?;
            return replace_slice(root, bounds, &part);
        }
        (root, path) = (entry(root, key)?, rest);
    }
    *root = change(std::mem::take(root))?;
    Ok(())
}

fn entry<'v, 'a>(value: &'v mut Value<'a>, key: &Value<'a>) -> Result<'a, &'v mut Value<'a>> {
    match (&*value, key) {
        (Value::Null, Value::String(_)) => *value = Object::with_capacity(4).into(),
        (Value::Null, Value::Number(_)) => *value = Array::new().into(),
        _ => {}
    }
    match (value, key) {
        (Value::Object(members), Value::String(name)) => Ok(Rc::make_mut(members).entry(name.clone())?),
        (Value::Array(items), Value::Number(number)) => match position(number.to_f64(), items.len()) {
            None if number.to_f64().is_nan() => fail("Cannot set array element at NaN index"),
            None => fail("Out of bounds negative array index"),
            Some(at) if at > MAX_INDEX => fail("Array index too large"),
            Some(at) => {
                let items = Rc::make_mut(items);
                items.pad(at + 1)?;
                Ok(&mut items[at])
            }
        },
        (Value::Array(_), Value::Array(_)) => fail("Cannot update field at array index of array"),
        (other, _) => cannot_index(other, key),
    }
}

fn replace_slice<'a>(value: &mut Value<'a>, bounds: &Object<'a>, part: &Value<'a>) -> Result<'a, ()> {
    if value.is_null() {
        *value = Array::new().into();
    }
    let Value::Array(items) = value else { return fail("Cannot update string slices") };
    let (from, to) = bounds_of(bounds)?;
    let range = range(from, to, items.len())?;
    let Some(part) = part.as_slice() else { return fail("A slice of an array can only be assigned another array") };
    Ok(Rc::make_mut(items).splice(range, part)?)
}

/// Every path names a part of `root` as it is now: deleting one item does not shift the others.
pub(crate) fn delete<'a>(mut root: Value<'a>, paths: &[Value<'a>]) -> Result<'a> {
    let mut sorted = Vec::with_capacity(paths.len());
    for path in sorted_positions(paths, &Value::compare)?.into_iter().map(|at| &paths[at]) {
        if path.as_slice().is_none() {
            return fail(format_args!("Path must be specified as array, not {}", path.type_name()));
        }
        sorted.push(keys_of(path)?);
    }
    match sorted.first() {
        None => Ok(root),
        Some([]) => Ok(Value::Null),
        Some(_) => delete_sorted(&mut root, &sorted, 0).map(|()| root),
    }
}

/// All of `paths` have the same first `depth` keys, which lead to `value`, and at least one more.
fn delete_sorted<'a>(value: &mut Value<'a>, mut paths: &[&[Value<'a>]], depth: usize) -> Result<'a, ()> {
    let mut keys = Vec::new();
    while let [first, others @ ..] = paths {
        let key = &first[depth];
        let alike = others.iter().take_while(|path| matches!(path[depth].equals(key), Ok(true))).count();
        let group;
        (group, paths) = paths.split_at(1 + alike);
        if group.iter().any(|path| path.len() == depth + 1) {
            keys.push(key);
        } else if !index(value, key)?.is_null() {
            let mut delete_below = |mut child| delete_sorted(&mut child, group, depth + 1).map(|()| child);
            update(value, std::slice::from_ref(key), &mut delete_below)?;
        }
    }
    remove(value, &keys)
}

fn remove<'a>(value: &mut Value<'a>, keys: &[&Value<'a>]) -> Result<'a, ()> {
    match value {
        _ if keys.is_empty() => {}
        Value::Null => {}
        Value::Object(members) => {
            if let Some(key) = keys.iter().find(|key| key.as_str().is_none()) {
                return fail(format_args!("Cannot delete {} field of object", key.type_name()));
            }
            Rc::make_mut(members).remove_all(keys.iter().filter_map(|key| key.as_str()));
        }
        Value::Array(items) => {
            let mut kept = vec![true; items.len()];
            for key in keys {
                let unwanted = match key {
                    // jq rounds such an index to zero, and then still counts it from the end.
                    Value::Number(number) if number.to_f64() > -1.0 && number.to_f64() < 0.0 => 0..0,
                    Value::Number(number) => position(number.to_f64(), items.len()).map_or(0..0, |at| at..at + 1),
                    Value::Object(bounds) => bounds_of(bounds).and_then(|(from, to)| range(from, to, items.len()))?,
                    other => return fail(format_args!("Cannot delete {} element of array", other.type_name())),
                };
                kept.get_mut(unwanted).unwrap_or_default().fill(false);
            }
            let mut kept = kept.into_iter();
            Rc::make_mut(items).retain(|_| kept.next() == Some(true));
        }
        other => return fail(format_args!("Cannot delete fields from {}", other.type_name())),
    }
    Ok(())
}

//! Functions that order or match values.

use std::cmp::Ordering;

use mapjob_model::Accepts;

use super::context::Context;
use super::native::Native::{Contains, General};
use super::native::Table;
use crate::comparer::{AT_MOST, Comparer};
use crate::path;
use crate::stop::{Result, fail_on, fail_on_both};
use crate::value::order::sorted_positions;
use crate::value::{Array, Value};

pub(super) const TABLE: Table = &[
    ("contains", Contains(contains)),
    ("indices", General(1, |whole, [part, ..], context| indices(whole, part, context))),
    ("bsearch", General(1, |sorted, [target, ..], context| binary_search(&sorted, target, context))),
    ("sort", General(0, |items, _, context| arrange(&items, None, Keep::All, context))),
    ("unique", General(0, |items, _, context| arrange(&items, None, Keep::FirstOfGroup, context))),
    ("_sort_by", General(1, |items, [keys, ..], context| arrange(&items, Some(keys), Keep::All, context))),
    ("_group_by", General(1, |items, [keys, ..], context| arrange(&items, Some(keys), Keep::Groups, context))),
    ("_unique_by", General(1, |items, [keys, ..], context| arrange(&items, Some(keys), Keep::FirstOfGroup, context))),
    ("_distinct", General(0, |items, _, context| arrange(&items, None, Keep::Distinct, context))),
    ("_distinct_by", General(1, |items, [keys, ..], context| arrange(&items, Some(keys), Keep::Distinct, context))),
    ("min", General(0, |items, _, context| extreme(&items, None, End::Least, context))),
    ("max", General(0, |items, _, context| extreme(&items, None, End::Greatest, context))),
    ("_min_by", General(1, |items, [keys, ..], context| extreme(&items, Some(keys), End::Least, context))),
    ("_max_by", General(1, |items, [keys, ..], context| extreme(&items, Some(keys), End::Greatest, context))),
];

fn contains<'a>(whole: &Value<'a>, part: &Value<'a>, context: &Context<'a>) -> Result<'a> {
    if whole.rank() != part.rank() {
        return fail_on_both(whole, part, "cannot have their containment checked");
    }
    if whole.child_count().is_none() {
        return whole.has_part(part).map(Value::from);
    }
    Comparer::new(context.cells(), "in `contains` or `inside`", &[whole, part]).contains(whole, part).map(Value::from)
}

fn indices<'a>(whole: Value<'a>, part: &Value<'a>, context: &Context<'a>) -> Result<'a> {
    match (&whole, part) {
        (Value::Array(items), _) => {
            let comparer = Comparer::new(context.cells(), "in `index`, `rindex` or `indices`", &[&whole, part]);
            let run = part.as_slice().unwrap_or(std::slice::from_ref(part));
            path::occurrences(items, run, |item, wanted| comparer.equals(item, wanted))
        }
        (Value::String(_), Value::String(_)) => super::strings::indices(whole, part),
        _ => path::index(&whole, part),
    }
}

/// The position of `target`, or else -1 less the position at which it would be inserted.
fn binary_search<'a>(sorted: &Value<'a>, target: &Value<'a>, context: &Context<'a>) -> Result<'a> {
    let Some(items) = sorted.as_slice() else { return fail_on(sorted, "cannot be searched from") };
    let mut start = 0;
    let mut end = items.len();
    // A position at which the target is found is right, whichever way led there.
    let mut checked = Ok(true);
    while start < end {
        let middle = usize::midpoint(start, end);
        let values = [target, &items[middle]];
        let comparer = Comparer::new(context.cells(), "in `bsearch`", &values);
        let order = comparer.order(target, &items[middle])?;
        match order {
            Ordering::Less => end = middle,
            Ordering::Equal => return Ok(middle.into()),
            Ordering::Greater => start = middle + 1,
        }
        if comparer.may_meet_cells() && checked.is_ok() {
            checked = comparer.holds(values, Accepts([order.is_lt(), false, order.is_gt()]));
        }
    }
    checked.map(|_| (-1 - start as i64).into())
}

#[derive(Clone, Copy)]
enum Keep {
    All,
    Groups,
    FirstOfGroup,
    /// The same, where they are only counted, so that their order is of no account.
    Distinct,
}

/// Sorts `items` by `keys`, which has a key for each of them. Without keys, each item is its own.
fn arrange<'a>(items: &Value<'a>, keys: Option<&Value<'a>>, keep: Keep, context: &Context<'a>) -> Result<'a> {
    let place = match keep {
        Keep::All => "in `sort` or `sort_by`",
        Keep::Groups => "in `group_by`",
        Keep::FirstOfGroup => "in `unique` or `unique_by`",
        Keep::Distinct => "where it counts distinct values",
    };
    let comparer = Comparer::new(context.cells(), place, &[keys.unwrap_or(items)]).with_key_lists(keys.is_some());
    let pair = items.as_slice().zip(keys.unwrap_or(items).as_slice());
    let Some((items, keys)) = pair.filter(|(items, keys)| items.len() == keys.len()) else {
        return match keys {
            None => fail_on(items, "cannot be sorted, as it is not an array"),
            Some(keys) => fail_on_both(items, keys, "cannot be sorted, as they are not both arrays"),
        };
    };
    let positions = sorted_positions(keys, &|left, right| comparer.order(left, right))?;
    if comparer.may_meet_cells() {
        let (of_strings, of_others) = match keep {
            Keep::All => (AT_MOST, AT_MOST),
            Keep::Groups | Keep::FirstOfGroup => (AT_MOST, Accepts::EQUAL),
            Keep::Distinct => (Accepts::EQUAL, Accepts::EQUAL),
        };
        comparer.check_sorted(positions.iter().map(|at| &keys[*at]), of_strings, of_others)?;
    }
    let pick = |positions: &[usize]| Array::collect(positions.iter().map(|at| items[*at].clone()));
    // Sorting has compared each pair of neighbours, so that cannot fail now.
    let groups =
        positions.chunk_by(|left, right| matches!(comparer.order(&keys[*left], &keys[*right]), Ok(Ordering::Equal)));
    let mut arranged = Array::new();
    match keep {
        Keep::All => arranged = pick(&positions)?,
        Keep::Groups => groups.into_iter().try_for_each(|group| arranged.push(pick(group)?.into()))?,
        Keep::FirstOfGroup | Keep::Distinct => arranged = Array::collect(groups.map(|group| items[group[0]].clone()))?,
    }
    Ok(arranged.into())
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Least,
    Greatest,
}

/// The first item with the least key, or the last with the greatest. Without keys, each item is its own.
fn extreme<'a>(items: &Value<'a>, keys: Option<&Value<'a>>, end: End, context: &Context<'a>) -> Result<'a> {
    let (place, accepts) = match end {
        End::Least => ("in `min` or `min_by`", AT_MOST),
        End::Greatest => ("in `max` or `max_by`", AT_MOST.mirrored()),
    };
    let has_key_lists = keys.is_some();
    let keys = keys.unwrap_or(items);
    let comparer = Comparer::new(context.cells(), place, &[keys]).with_key_lists(has_key_lists);
    let Some((items, keys)) = items.as_slice().zip(keys.as_slice()) else {
        return fail_on_both(items, keys, "cannot be iterated over");
    };
    let mut chosen = 0;
    for (position, key) in keys.iter().enumerate().skip(1) {
        if comparer.order(key, &keys[chosen])?.is_lt() == (end == End::Least) {
            chosen = position;
        }
    }
    if comparer.may_meet_cells() {
        keys.iter().try_for_each(|key| comparer.holds([&keys[chosen], key], accepts).map(drop))?;
    }
    Ok(items.get(chosen).cloned().unwrap_or_default())
}

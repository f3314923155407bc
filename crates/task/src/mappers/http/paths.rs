//! Looks in a reply for a field that a filter reads.

use mapjob_jq::PathStep;
use serde_json::Value;

pub(super) type Path = Vec<PathStep>;

/// How much a reply has of a field, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Presence {
    /// The way to it ends in nothing, as when a lookup finds nothing.
    Unreached,
    /// It is not among the fields that stand in its place.
    Missing,
    /// It is null, `[]` or `{}`.
    Empty,
    Filled,
}

pub(super) fn presence(value: &Value, path: &[PathStep]) -> Presence {
    match (path, value) {
        ([], _) if has_content(value) => Presence::Filled,
        ([], _) => Presence::Empty,
        ([PathStep::Field(name), rest @ ..], Value::Object(fields)) if !fields.is_empty() => {
            fields.get(name).map_or(Presence::Missing, |field| presence(field, rest))
        }
        ([PathStep::Item, rest @ ..], _) => {
            items(value).map(|item| presence(item, rest)).max().unwrap_or(Presence::Unreached)
        }
        _ => Presence::Unreached,
    }
}

/// Whether there is anything but nulls and empty strings, and arrays and objects of them, at the end of `path`.
pub(super) fn has_value(value: &Value, path: &[PathStep]) -> bool {
    match path {
        [PathStep::Field(name), rest @ ..] => has_value(&value[name], rest),
        [PathStep::Item, rest @ ..] => items(value).any(|item| has_value(item, rest)),
        [] if value.is_array() || value.is_object() => items(value).any(|item| has_value(item, path)),
        [] => !value.is_null() && value != "",
    }
}

/// The shortest start of `path` that is missing.
pub(super) fn missing_start<'p>(value: &Value, path: &'p [PathStep]) -> Option<&'p [PathStep]> {
    (1..=path.len()).map(|length| &path[..length]).find(|start| presence(value, start) == Presence::Missing)
}

/// The first item on the way to a field that lacks the field, and for which `is_wanted` holds.
pub(super) fn item_without<'v>(
    value: &'v Value,
    path: &[PathStep],
    is_wanted: &impl Fn(&Value) -> bool,
) -> Option<&'v Value> {
    match path.split_first()? {
        (PathStep::Field(name), rest) => item_without(value.get(name)?, rest, is_wanted),
        (PathStep::Item, rest) => items(value).find(|item| is_wanted(item) && presence(item, rest) != Presence::Filled),
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()))
}

pub(super) fn has_content(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    }
}

/// Whether it is or lies in an error, which a good reply rightly lacks.
pub(super) fn is_of_error(path: &[PathStep]) -> bool {
    path.iter().any(|step| matches!(step, PathStep::Field(name) if name.to_ascii_lowercase().starts_with("error")))
}

/// As in `data[].score`.
pub(super) fn spell(path: &[PathStep]) -> String {
    let steps = path.iter().map(|step| match step {
        PathStep::Field(name) => format!(".{name}"),
        PathStep::Item => "[]".into(),
    });
    steps.collect::<String>().trim_start_matches('.').into()
}

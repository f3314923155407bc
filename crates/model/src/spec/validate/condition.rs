//! Statements about a spec that can be both evaluated here and written as CEL.

use std::ops::{BitAnd, BitOr, Not};

use serde_json::Value;

use super::spec_schema;
use crate::Size;
use crate::pattern::matches;

/// Field names joined by dots, from the spec or from a list's item. The empty path is the item itself.
type Path = &'static str;

/// A statement about a field is false when the field is absent.
#[derive(Clone, Debug)]
pub enum Condition {
    /// The field is there, and holds neither its default nor an empty list.
    Set(Path),
    /// The field is this text or number.
    Is(Path, Value),
    /// The field matches this regular expression.
    Like(Path, &'static str),
    /// The first quantity is below the second.
    Below(Path, Path),
    /// Both fields are there, and are not the same.
    Differ(Path, Path),
    /// The size is below one byte, or too large to count in bytes.
    NoSize(Path),
    /// The condition holds for an item of the list, or a key of the map.
    Any(Path, Box<Condition>),
    /// The condition holds where `mapper` stands for that entry of `mappers`.
    Entry(Which, Box<Condition>),
    /// The list has more than one item.
    Several(Path),
    /// Two items of the list have the field, and not the same.
    Disagree(Path, Path),
    Not(Box<Condition>),
    And(Box<Condition>, Box<Condition>),
    Or(Box<Condition>, Box<Condition>),
}

#[derive(Clone, Copy, Debug)]
pub enum Which {
    First,
    Last,
    Any,
}

impl Condition {
    pub(super) fn holds(&self, spec: &Value) -> bool {
        self.holds_for(spec, spec_schema())
    }

    fn holds_for(&self, scope: &Value, schema: &Value) -> bool {
        let field = |path| names(path).fold(scope, |value, name| &value[name]);
        let items = |path| field(path).as_array().map_or(&[][..], Vec::as_slice);
        let bytes = |path| match field(path) {
            Value::String(text) => text.parse::<Size>().ok(),
            other => other.as_u64().map(Size),
        };
        match self {
            Self::Set(path) => {
                let value = field(path);
                !value.is_null()
                    && *value != declared(schema, path)["default"]
                    && value.as_array().is_none_or(|items| !items.is_empty())
            }
            Self::Is(path, value) => field(path) == value,
            Self::Like(path, pattern) => field(path).as_str().is_some_and(|text| matches(pattern, text)),
            Self::Below(low, high) => bytes(low).zip(bytes(high)).is_some_and(|(low, high)| low < high),
            Self::Differ(one, other) => !field(one).is_null() && !field(other).is_null() && field(one) != field(other),
            Self::NoSize(path) => !field(path).is_null() && bytes(path).is_none_or(|size| size.0 == 0),
            Self::Any(path, test) => {
                let holds = |item: &Value| test.holds_for(item, &declared(schema, path)["items"]);
                match field(path) {
                    Value::Array(items) => items.iter().any(holds),
                    Value::Object(members) => members.keys().any(|key| holds(&key.as_str().into())),
                    _ => false,
                }
            }
            Self::Entry(which, test) => {
                let holds = |entry: &Value| {
                    let mut spec = scope.clone();
                    spec["mapper"] = entry.clone();
                    test.holds_for(&spec, schema)
                };
                match which {
                    Which::First => items("mappers").first().is_some_and(holds),
                    Which::Last => items("mappers").last().is_some_and(holds),
                    Which::Any => items("mappers").iter().any(holds),
                }
            }
            Self::Several(path) => items(path).len() > 1,
            Self::Disagree(path, name) => {
                let mut values = items(path).iter().map(|item| &item[name]).filter(|value| !value.is_null());
                values.next().is_some_and(|first| values.any(|other| other != first))
            }
            Self::Not(inner) => !inner.holds_for(scope, schema),
            Self::And(left, right) => left.holds_for(scope, schema) && right.holds_for(scope, schema),
            Self::Or(left, right) => left.holds_for(scope, schema) || right.holds_for(scope, schema),
        }
    }

    /// The condition in CEL, where `self` is the spec.
    pub fn cel(&self) -> String {
        self.cel_for("self", spec_schema())
    }

    /// The same, with `entry` in the place of the spec's `mapper`.
    pub fn cel_of_entry(&self, entry: &str) -> String {
        let cel = self.cel().replace("has(self.mapper) && ", "").replace("has(self.mapper)", "true");
        cel.replace("self.mapper.", &format!("{entry}."))
    }

    fn cel_for(&self, scope: &str, schema: &Value) -> String {
        let field = |path| select(scope, schema, path).0;
        let present = |path| format!("({})", select(scope, schema, path).1.join(" && "));
        let when_present = |path: &Path, test: String| match *path {
            "" => test,
            _ => format!("({} && {test})", select(scope, schema, path).1.join(" && ")),
        };
        let quantity = |path| format!("quantity(string({}))", field(path));
        match self {
            Self::Set(path) => match (&declared(schema, path)["default"], declared(schema, path)["type"].as_str()) {
                (_, Some("array")) => when_present(path, format!("size({}) > 0", field(path))),
                (Value::Null, _) => present(path),
                (Value::Object(defaults), _) => {
                    let changed = defaults.iter().map(|(name, default)| format!("{}.{name} != {default}", field(path)));
                    when_present(path, format!("({})", changed.collect::<Vec<_>>().join(" || ")))
                }
                (default, _) => when_present(path, format!("{} != {default}", field(path))),
            },
            Self::Is(path, value) => when_present(path, format!("{} == {value}", field(path))),
            Self::Like(path, pattern) => {
                when_present(path, format!("{}.matches({})", field(path), Value::from(*pattern)))
            }
            Self::Below(low, high) => {
                when_present(low, when_present(high, format!("{}.isLessThan({})", quantity(low), quantity(high))))
            }
            Self::Differ(one, other) => {
                when_present(one, when_present(other, format!("{} != {}", field(one), field(other))))
            }
            Self::NoSize(path) => when_present(
                path,
                format!("({0}.isLessThan(quantity('0.5')) || !{0}.isLessThan(quantity('9e18')))", quantity(path)),
            ),
            Self::Any(path, test) => {
                let test = test.cel_for("item", &declared(schema, path)["items"]);
                when_present(path, format!("{}.exists(item, {test})", field(path)))
            }
            Self::Entry(which, test) => {
                let test = match which {
                    Which::First => test.cel_of_entry("self.mappers[0]"),
                    Which::Last => test.cel_of_entry("self.mappers[size(self.mappers) - 1]"),
                    Which::Any => format!("self.mappers.exists(entry, {})", test.cel_of_entry("entry")),
                };
                format!("({} && {test})", Self::Set("mappers").cel())
            }
            Self::Several(path) => when_present(path, format!("size({}) > 1", field(path))),
            Self::Disagree(path, name) => {
                let differ = format!("has(a.{name}) && has(b.{name}) && a.{name} != b.{name}");
                when_present(path, format!("{0}.exists(a, {0}.exists(b, {differ}))", field(path)))
            }
            Self::Not(inner) => match &**inner {
                Self::Not(twice) => twice.cel_for(scope, schema),
                _ => format!("!{}", inner.cel_for(scope, schema)),
            },
            Self::And(left, right) => format!("({} && {})", left.cel_for(scope, schema), right.cel_for(scope, schema)),
            Self::Or(left, right) => format!("({} || {})", left.cel_for(scope, schema), right.cel_for(scope, schema)),
        }
    }
}

/// A field in CEL, and the tests that it is there. The API server cannot bound the cost of CEL's optional fields.
fn select(scope: &str, mut schema: &Value, path: Path) -> (String, Vec<String>) {
    let (mut field, mut tests) = (scope.to_owned(), Vec::new());
    for name in names(path) {
        if schema["properties"].is_object() {
            field += &format!(".{name}");
            tests.push(format!("has({field})"));
        } else {
            tests.push(format!("'{name}' in {field}"));
            field += &format!("['{name}']");
        }
        schema = &schema["properties"][name];
    }
    (field, tests)
}

fn names(path: Path) -> impl Iterator<Item = &'static str> {
    path.split_terminator('.')
}

fn declared(schema: &Value, path: Path) -> &Value {
    names(path).fold(schema, |schema, name| &schema["properties"][name])
}

impl Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(self.into())
    }
}

impl BitAnd for Condition {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self::And(self.into(), other.into())
    }
}

impl BitOr for Condition {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::Or(self.into(), other.into())
    }
}

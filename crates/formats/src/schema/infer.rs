//! Guesses a schema from a sample, for a user to check and declare. A task never guesses.

use std::collections::HashMap;

use mapjob_mapper::ValueType;
use mapjob_model::Result;
use mapjob_model::spec::Column;
use serde_json::value::RawValue;

use super::column_type::ColumnType;
use crate::json::{members, unquote};
use crate::refusal::at_line;

/// Objects with more keys than this among them are taken for maps.
const MAX_FIELDS: usize = 100;
/// What a Python mapper adds among the values of a column that holds bytes or decimals. See `_inferring.py`.
const BINARY: &str = "\"mapjob:binary\"";
const DECIMAL: &str = "\"mapjob:decimal\"";

/// Columns that hold all of these lines of JSON. If `has_cells`, the input's values were all strings, so a string that
/// spells a number is taken for one. Base64 is taken for bytes where `input` has bytes under the same name.
pub fn infer_schema(lines: &[u8], has_cells: bool, input: Option<&ValueType>) -> Result<Vec<Column>> {
    let mut columns = Fields::default();
    for (number, line) in (1..).zip(lines.split_inclusive(|&byte| byte == b'\n')) {
        columns.add(line).map_err(|why| at_line(number, &why))?;
    }
    let column = |(name, values): (String, Vec<&str>)| {
        let kind = guess(values, has_cells, part_of(input, &name), 0).to_string();
        Column { name, kind }
    };
    Ok(columns.values.into_iter().map(column).collect())
}

/// The values of each key of some objects.
#[derive(Default)]
struct Fields<'a> {
    values: Vec<(String, Vec<&'a str>)>,
    places: HashMap<String, usize>,
}

impl<'a> Fields<'a> {
    fn add(&mut self, object: &'a [u8]) -> Result<(), String> {
        members(object, |name, value| {
            let place = *self.places.entry(name.into()).or_insert(self.values.len());
            if place == self.values.len() {
                self.values.push((name.into(), Vec::new()));
            }
            self.values[place].1.push(value);
            Ok(())
        })
    }
}

/// The type of a struct's field, or of any part of a list or a map.
fn part_of<'a>(whole: Option<&'a ValueType>, name: &str) -> Option<&'a ValueType> {
    match whole? {
        ValueType::List(item) => Some(item),
        ValueType::Map(entry) => Some(&entry[1]),
        other => other.columns().iter().find(|(known, _)| known == name).map(|(_, field)| field),
    }
}

fn guess(mut values: Vec<&str>, has_cells: bool, input: Option<&ValueType>, depth: usize) -> ColumnType {
    values.retain(|&raw| raw != "null" && !(has_cells && raw == "\"\""));
    let has_bytes = values.extract_if(.., |raw| *raw == BINARY).count() > 0 || input == Some(&ValueType::Bytes);
    let has_decimals = values.extract_if(.., |raw| *raw == DECIMAL).count() > 0;
    let told = if has_bytes { Some(ColumnType::Binary) } else { has_decimals.then(|| decimal(&values)) };
    if let Some(kind) = told.filter(|kind| values.iter().all(|raw| kind.parse(raw).is_ok())) {
        return kind;
    }
    let all_start = |mark: char| values.iter().all(|raw| raw.starts_with(mark));
    match values.iter().any(|raw| raw.starts_with(['[', '{'])) {
        _ if values.is_empty() => ColumnType::String,
        false => guess_plain(&values, has_cells),
        true if depth >= ColumnType::MAX_DEPTH => ColumnType::Json,
        true if all_start('[') => {
            let items = values.iter().flat_map(|raw| serde_json::from_str::<Vec<&RawValue>>(raw).unwrap_or_default());
            ColumnType::List(Box::new(guess(
                items.map(RawValue::get).collect(),
                has_cells,
                part_of(input, ""),
                depth + 1,
            )))
        }
        true => {
            let mut fields = Fields::default();
            if values.iter().any(|raw| fields.add(raw.as_bytes()).is_err()) || fields.values.is_empty() {
                return ColumnType::Json;
            }
            if fields.values.len() > MAX_FIELDS {
                let values = fields.values.into_iter().flat_map(|(_, values)| values).collect();
                return ColumnType::Map(Box::new([
                    ColumnType::String,
                    guess(values, has_cells, part_of(input, ""), depth + 1),
                ]));
            }
            let field = |(name, values): (String, _)| {
                let kind = guess(values, has_cells, part_of(input, &name), depth + 1);
                (name, kind)
            };
            ColumnType::Struct(fields.values.into_iter().map(field).collect())
        }
    }
}

/// The widest decimal with as many places as any of these numbers has.
fn decimal(numbers: &[&str]) -> ColumnType {
    let places = numbers.iter().filter_map(|raw| raw.split_once('.')).map(|(_, fraction)| fraction.len()).max();
    ColumnType::Decimal {
        precision: ColumnType::MAX_PRECISION,
        scale: places.unwrap_or(0).min(ColumnType::MAX_PRECISION.into()) as u8,
    }
}

fn guess_plain(values: &[&str], has_cells: bool) -> ColumnType {
    let texts: Vec<_> = values.iter().map(|raw| unquote(raw).unwrap_or_default()).collect();
    let all = |test: fn(&str) -> bool| texts.iter().all(|text| test(text));
    let is_bare = |raw: &&str| !raw.starts_with('"') || ["\"NaN\"", "\"Infinity\"", "\"-Infinity\""].contains(raw);
    let is_typed = has_cells || values.iter().all(is_bare);
    let mut candidates = Vec::new();
    if is_typed && all(is_number) {
        if all(|text| !text.contains(['.', 'e', 'E'])) {
            candidates.extend([
                ColumnType::Int(64),
                ColumnType::Uint(64),
                ColumnType::Decimal { precision: 38, scale: 0 },
            ]);
        }
        candidates.extend(fixed_point(&texts));
        // A float has 17 digits at most.
        let fits =
            |text: &str| text.trim_start_matches(['-', '0', '.']).split(['e', 'E']).take(1).all(|d| d.len() <= 18);
        candidates.extend(all(fits).then_some(ColumnType::Float64));
    } else if all(|text| text.as_bytes().get(4) == Some(&b'-')) {
        candidates.extend([ColumnType::Date, ColumnType::TimestampLocal, ColumnType::Timestamp]);
    } else if all(|text| text.len() >= 8 && text.as_bytes()[2] == b':') {
        candidates.push(ColumnType::Time);
    } else if is_typed {
        candidates.push(ColumnType::Bool);
    }
    candidates.into_iter().find(|kind| values.iter().all(|raw| kind.parse(raw).is_ok())).unwrap_or(ColumnType::String)
}

/// As JSON spells one, so that `007` and `+49` stay text.
fn is_number(text: &str) -> bool {
    let is_json = text.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        && !text.ends_with(char::is_whitespace)
        && serde_json::from_str::<&RawValue>(text).is_ok();
    is_json || ["NaN", "Infinity", "-Infinity"].contains(&text)
}

/// Amounts such as `10.50` have the same number of decimal places throughout, where a float would drop the zero.
fn fixed_point(texts: &[impl AsRef<str>]) -> Option<ColumnType> {
    let places = |text: &str| text.split_once('.').map(|(_, fraction)| fraction.len());
    let mut texts = texts.iter().map(AsRef::as_ref);
    let scale = places(texts.clone().next()?).filter(|scale| (2..=18).contains(scale))?;
    let is_fixed =
        texts.clone().all(|text| places(text) == Some(scale)) && texts.clone().any(|text| text.ends_with('0'));
    let precision = if scale <= 6 && texts.all(|text| text.len() <= 16) { 18 } else { ColumnType::MAX_PRECISION };
    is_fixed.then_some(ColumnType::Decimal { precision, scale: scale as u8 })
}

//! A half-open range of keys: its stored form and its SQL.
//!
//! Keys are ordered as the engine's own indexes order them: column by column, with NULL last in PostgreSQL and first
//! in MySQL. So NULL is one more value, and ranges that share their bounds leave no row out and take none twice.

use mapjob_model::{Error, Reason, Result, TableRange, clip_end};
use serde::{Deserialize, Serialize};

use super::guard::Guard;
use super::window::Window;
use crate::dialect::{Engine, list};
use crate::sql_type::SqlType;
use crate::table::Column;

const VERSION: u32 = 1;

/// Values of a key's first columns, as the server prints them. MySQL's bytes are in hex.
pub(super) type Point = Vec<Option<String>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Bounds {
    version: u32,
    pub key: Vec<String>,
    /// The first key in the range. The first range has none, so it also takes rows added after planning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Point>,
    /// The first key past the range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Point>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    /// The number of columns at planning and their digest, by which every part gets the same ones.
    pub columns: usize,
    pub fingerprint: String,
    /// Whether MySQL's invisible columns are among them. Plans of the first release left those out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub invisible: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guard: Option<Guard>,
}

pub(crate) fn guard_of(range: &TableRange) -> Result<Option<Guard>> {
    Ok(Bounds::load(range)?.guard)
}

/// Whether the range is of a job that updates the table which it reads.
pub fn updates_in_place(range: &TableRange) -> bool {
    matches!(guard_of(range), Ok(Some(Guard::InPlace { .. })))
}

impl Bounds {
    pub fn whole(key: &[Column]) -> Self {
        let key = key.iter().map(|column| column.name.clone()).collect();
        Self { version: VERSION, key, ..Self::default() }
    }

    pub fn load(range: &TableRange) -> Result<Self> {
        let fits = |bounds: &Self| bounds.from.iter().chain(&bounds.to).all(|point| point.len() <= bounds.key.len());
        let bounds = Self::deserialize(&range.bounds).ok().filter(|bounds| bounds.version == VERSION && fits(bounds));
        let why = "the plan's row range is damaged or comes from a later release";
        bounds.ok_or_else(|| Error::new(Reason::LedgerUnreadable, why))
    }

    pub fn store(&self, name: &str, rows: u64) -> TableRange {
        let label = match (&self.window, self.from.is_some() || self.to.is_some()) {
            (None, _) => self.label(),
            (Some(window), false) => window.label(),
            (Some(window), true) => format!("{}, {}", window.label(), self.label()),
        };
        TableRange { label: format!("{name}: {label}"), rows, bounds: serde_json::json!(self) }
    }

    fn label(&self) -> String {
        let tuple =
            |items: Vec<&str>| if items.len() == 1 { items[0].to_owned() } else { format!("({})", list(items)) };
        let show = |point: &Point| {
            let text = tuple(point.iter().map(|value| value.as_deref().map_or("NULL", |v| clip_end(v, 40))).collect());
            text.replace(char::is_control, " ")
        };
        let key = tuple(self.key.iter().map(String::as_str).collect());
        match (&self.from, &self.to, self.limit) {
            (None, None, Some(limit)) => format!("the first {limit} rows"),
            (None, None, None) => "all rows".into(),
            (None, Some(to), _) => format!("{key} < {}", show(to)),
            (Some(from), None, _) => format!("{key} >= {}", show(from)),
            (Some(from), Some(to), _) => format!("{} <= {key} < {}", show(from), show(to)),
        }
    }
}

/// Writes conditions on a key.
#[derive(Clone, Copy)]
pub(super) struct KeySql<'a> {
    pub engine: Engine,
    pub key: &'a [Column],
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Below,
    Above,
}

impl KeySql<'_> {
    /// The expression that gives a value of `column`, here called `name`, as a [`Point`] holds it.
    pub fn select(self, column: &Column, name: &str) -> String {
        if self.is_hex(column) { format!("HEX({name})") } else { name.to_owned() }
    }

    /// `from <= key < to`, or `None` for all rows. `from` must not be above `to`.
    pub fn range(self, from: Option<&[Option<String>]>, to: Option<&[Option<String>]>) -> Option<String> {
        let mut terms = Vec::new();
        // An index serves equal columns and then one range, so the condition is put in that form.
        let shared = from.zip(to).map_or(0, |(from, to)| {
            let last = from.len().min(to.len()).saturating_sub(1);
            (0..last).take_while(|&at| from[at] == to[at]).count()
        });
        if let Some(from) = from {
            terms.extend((0..shared).map(|at| self.equal(&self.key[at], from[at].as_deref())));
        }
        let mut rest = self.key[shared..].to_vec();
        let (from, to) = (from.map(|point| &point[shared..]), to.map(|point| &point[shared..]));
        // The bound on NULL's side shuts it out, and an OR that let it in would keep the index from being used.
        if let Some([Some(_), ..]) = if self.engine.sorts_null_last { to } else { from } {
            rest[0].nullable = false;
        }
        terms.extend(from.map(|point| self.beyond(&rest, point, Side::Above, true)));
        terms.extend(to.map(|point| self.beyond(&rest, point, Side::Below, false)));
        (!terms.is_empty()).then(|| terms.join(" AND "))
    }

    /// `first <= key <= last`
    pub fn closed(self, first: &Point, last: &Point) -> String {
        let lower = self.beyond(self.key, first, Side::Above, true);
        format!("{lower} AND {}", self.beyond(self.key, last, Side::Below, true))
    }

    /// `key > point`
    pub fn above(self, point: &Point) -> String {
        self.beyond(self.key, point, Side::Above, false)
    }

    /// Keys on one side of `point`, and with `inclusive` those that start with it.
    fn beyond(self, key: &[Column], point: &[Option<String>], side: Side, inclusive: bool) -> String {
        let ([column, later_columns @ ..], [value, later_values @ ..]) = (key, point) else {
            return if inclusive { "TRUE" } else { "FALSE" }.into();
        };
        let compare = |inclusive| self.compare(column, value.as_deref(), side, inclusive);
        if later_values.is_empty() {
            return compare(inclusive);
        }
        let (equal, later) =
            (self.equal(column, value.as_deref()), self.beyond(later_columns, later_values, side, inclusive));
        format!("{} AND ({} OR {equal} AND {later})", compare(true), compare(false))
    }

    fn compare(self, column: &Column, value: Option<&str>, side: Side, inclusive: bool) -> String {
        let toward_null = (side == Side::Above) == self.engine.sorts_null_last;
        let Some(value) = value else {
            return match (toward_null, inclusive) {
                (true, true) => self.engine.is_null(&column.sql),
                (true, false) => "FALSE".into(),
                (false, true) => "TRUE".into(),
                (false, false) => format!("{} IS NOT NULL", column.sql),
            };
        };
        let operator = format!("{}{}", if side == Side::Above { ">" } else { "<" }, if inclusive { "=" } else { "" });
        let plain = format!("{} {operator} {}", column.sql, self.literal(column, value));
        if toward_null && column.nullable {
            format!("({plain} OR {})", self.engine.is_null(&column.sql))
        } else {
            plain
        }
    }

    fn equal(self, column: &Column, value: Option<&str>) -> String {
        match value {
            Some(value) => format!("{} = {}", column.sql, self.literal(column, value)),
            None => self.engine.is_null(&column.sql),
        }
    }

    pub fn literal(self, column: &Column, value: &str) -> String {
        let is_number = column.kind.is_integer() || matches!(column.kind, SqlType::Decimal(_));
        if self.is_hex(column) {
            format!("X{}", self.engine.literal(value))
        } else if !self.engine.infers_literal_types
            && is_number
            && value.bytes().all(|byte| b"-.0123456789".contains(&byte))
        {
            value.to_owned()
        } else {
            self.engine.literal(value)
        }
    }

    fn is_hex(self, column: &Column) -> bool {
        !self.engine.prints_bytes_in_hex && column.kind == SqlType::Bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mysql::MYSQL;
    use crate::postgres::POSTGRES;

    fn range(engine: Engine, from: &[Option<&str>], to: &[Option<&str>]) -> String {
        let key = ["a", "b"].map(|name| Column::new(name.into(), name.into(), SqlType::Int64));
        let point = |values: &[Option<&str>]| -> Option<Point> {
            (!values.is_empty()).then(|| values.iter().map(|value| value.map(Into::into)).collect())
        };
        KeySql { engine, key: &key }.range(point(from).as_deref(), point(to).as_deref()).unwrap()
    }

    #[test]
    fn only_the_range_at_the_null_end_mentions_null() {
        assert_eq!(range(POSTGRES, &[Some("1")], &[Some("5")]), "a >= '1' AND a < '5'");
        assert_eq!(range(POSTGRES, &[Some("5")], &[]), "(a >= '5' OR a IS NULL)");
        assert_eq!(range(MYSQL, &[], &[Some("5")]), "(a < 5 OR a <=> NULL)");
    }

    #[test]
    fn a_range_within_one_leading_value_can_use_the_whole_index() {
        let sql = range(MYSQL, &[Some("7"), Some("1")], &[Some("7"), Some("9")]);
        assert_eq!(sql, "a = 7 AND b >= 1 AND b < 9");
    }

    #[test]
    fn a_range_of_a_later_version_is_refused() {
        let mut range = Bounds::whole(&[]).store("t", 1);
        assert!(Bounds::load(&range).is_ok());
        range.bounds["version"] = 2.into();
        assert_eq!(Bounds::load(&range).unwrap_err().reason, Reason::LedgerUnreadable);
    }
}

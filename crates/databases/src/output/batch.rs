//! Turns a mapper's JSON lines into batches of rows for the stage.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;

use mapjob_mapper::internal::Misfits;
use mapjob_model::spec::OnConflict;
use mapjob_model::{Error, Reason, Result};
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::changes::Changes;
use crate::create::Rounding;
use crate::dialect::Engine;
use crate::kind::Kind;
use crate::table::{Fill, Table};
use crate::values::FromJson;

/// Each layout costs a statement in the last step.
const MAX_LAYOUTS: usize = 10_000;

/// Which columns a record sets. The others get their defaults, or keep their values in an update.
pub(super) type Layout = Vec<bool>;

pub(super) struct Batcher {
    engine: Engine,
    pub table: Table,
    /// Columns for which leaving out means NULL. Layouts count them as set, so sparse records share one.
    implied: Layout,
    /// Columns in which the table may refuse a NULL.
    required: Layout,
    updates: bool,
    /// Columns that some record has set.
    pub seen: Layout,
    /// Each layout's number.
    pub layouts: HashMap<Layout, usize>,
    /// The lines taken so far, by which records are numbered from 1.
    pub lines: u64,
    /// The lines that made a row.
    pub rows: u64,
    /// Whether the server has refused a row that was counted.
    pub has_lost_rows: bool,
    pub batch: Batch,
    pub changes: Changes,
    /// Keys that need not be columns.
    pub optional_keys: Vec<String>,
    rounding: Rounding,
    /// The current line's JSON for each column, as a range of the line.
    cells: Vec<Option<Range<usize>>>,
    layout: Layout,
    text: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Batch {
    /// Rows of the record's number, its layout's number and every column.
    pub rows: Vec<u8>,
    /// Each row's record number.
    pub numbers: Vec<u64>,
    /// Where each row ends.
    ends: Vec<usize>,
    /// By layout, the numbers of the records that have no value for a required column.
    pub suspects: BTreeMap<usize, Vec<u64>>,
}

impl Batch {
    /// These rows, as a batch of their own would have them.
    pub fn text_of(&self, rows: Range<usize>) -> Vec<u8> {
        let start = rows.start.checked_sub(1).map_or(0, |before| self.ends[before]);
        let text = &self.rows[start..self.ends[rows.end - 1]];
        text.strip_prefix(b",").unwrap_or(text).into()
    }
}

impl Batcher {
    pub fn new(engine: Engine, table: Table, on_conflict: OnConflict, rounding: Rounding) -> Self {
        let updates = on_conflict == OnConflict::Update;
        let implied = table.columns.iter().map(|column| column.fill == Fill::Null && column.nullable && !updates);
        let width = table.columns.len();
        // MySQL takes a NULL for an AUTO_INCREMENT column as the wish for a number.
        let is_counter = |at: usize| {
            let column = &table.columns[at];
            let is_key = || table.unique_keys().any(|key| key.contains(&at));
            engine == Engine::MySql && column.fill == Fill::Default && column.kind.is_integer() && is_key()
        };
        let required = (0..width).map(|at| !table.columns[at].nullable && !is_counter(at)).collect();
        Self {
            engine,
            required,
            updates,
            has_lost_rows: false,
            implied: implied.collect(),
            table,
            seen: vec![false; width],
            layouts: HashMap::new(),
            lines: 0,
            rows: 0,
            batch: Batch::default(),
            changes: Changes::default(),
            optional_keys: Vec::new(),
            rounding,
            cells: vec![None; width],
            layout: Vec::new(),
            text: Vec::new(),
        }
    }

    /// Adds one line to the batch. A blank one makes no row.
    pub fn push(&mut self, line: &[u8], misfits: &mut Misfits) -> Result<()> {
        self.lines += 1;
        if line.trim_ascii().is_empty() {
            return Ok(());
        }
        let start = self.batch.rows.len();
        let written = std::str::from_utf8(line).map_err(|_| "it is not UTF-8".to_owned()).and_then(|line| {
            self.parse(line)?;
            let layout = self.layout_number();
            Ok((layout, self.write_row(line, layout)?))
        });
        match written {
            Ok((layout, lacks_value)) => self.count_row(layout, lacks_value && misfits.are_allowed()),
            Err(why) if misfits.are_allowed() => {
                self.batch.rows.truncate(start);
                misfits.add(self.lines, not_fitting(&why))
            }
            Err(why) => Err(Error::new(Reason::BadOutput, why).about(format!("record {}", self.lines))),
        }
    }

    fn parse(&mut self, line: &str) -> Result<(), String> {
        self.cells.fill(None);
        let optional_keys = &self.optional_keys;
        let mut object = Object { table: &self.table, optional_keys, line, cells: &mut self.cells, complaint: None };
        let mut parser = serde_json::Deserializer::from_str(line);
        if parser.deserialize_map(&mut object).and_then(|()| parser.end()).is_err() {
            // The parser's own message may quote the line.
            return Err(object.complaint.unwrap_or("it is not one JSON object, whose keys name columns".into()));
        }
        for (cell, column) in self.cells.iter_mut().zip(&self.table.columns) {
            // An export holds computed columns too, and must load back.
            if cell.take_if(|_| column.fill == Fill::Generated).is_some_and(|range| &line[range] != "null") {
                self.changes.add(self.lines, column, "is passed over, since the table computes the column");
            }
        }
        if self.cells.iter().all(Option::is_none) {
            return Err("it sets no column".into());
        }
        Ok(())
    }

    /// The number that the current line's layout has, or would get.
    fn layout_number(&mut self) -> usize {
        self.layout.clear();
        self.layout.extend(self.cells.iter().zip(&self.implied).map(|(cell, implied)| cell.is_some() || *implied));
        self.layouts.get(&self.layout).copied().unwrap_or(self.layouts.len())
    }

    fn count_row(&mut self, layout: usize, is_suspect: bool) -> Result<()> {
        if layout == MAX_LAYOUTS {
            let why = format!(
                "one split's records have more than {MAX_LAYOUTS} different sets of keys; print the same keys in each"
            );
            return Err(Error::new(Reason::LimitExceeded, why));
        }
        if layout == self.layouts.len() {
            self.layouts.insert(self.layout.clone(), layout);
        }
        self.seen.iter_mut().zip(&self.cells).for_each(|(seen, cell)| *seen |= cell.is_some());
        if is_suspect {
            self.batch.suspects.entry(layout).or_default().push(self.lines);
        }
        self.batch.numbers.push(self.lines);
        self.batch.ends.push(self.batch.rows.len());
        self.rows += 1;
        Ok(())
    }

    /// Returns whether a required column lacks its value.
    fn write_row(&mut self, line: &str, layout: usize) -> Result<bool, String> {
        let mut lacks_value = false;
        let (engine, out) = (self.engine, &mut self.batch.rows);
        let separator = engine.pick(b'\t', b',');
        out.extend_from_slice(engine.pick(b"", if out.is_empty() { b"(" } else { b",(" }));
        out.extend_from_slice(itoa::Buffer::new().format(self.lines).as_bytes());
        out.push(separator);
        out.extend_from_slice(itoa::Buffer::new().format(layout).as_bytes());
        for ((cell, column), required) in self.cells.iter().zip(&self.table.columns).zip(&self.required) {
            out.push(separator);
            self.text.clear();
            let json = cell.clone().map_or("null", |range| &line[range]);
            let refuse = |misfit| format!("column {:?}: {misfit}", column.name);
            let has_value = FromJson(engine).write(&column.kind, json, &mut self.text).map_err(refuse)?;
            if has_value && let Some(how) = column.limit.change(&column.kind, json, &self.text).map_err(refuse)? {
                self.rounding.check(column, how)?;
                self.changes.add(self.lines, column, how);
            }
            // MariaDB always does this, and MySQL does unless `explicit_defaults_for_timestamp` is on.
            if !has_value
                && cell.is_some()
                && !column.nullable
                && engine == Engine::MySql
                && column.kind == Kind::TimestampTz
            {
                return Err(refuse("the value is null, for which the server would store the present time"));
            }
            // An update takes what a record leaves out from its row, which an earlier split may yet add.
            lacks_value |= !has_value && *required && (cell.is_some() || column.fill == Fill::Null && !self.updates);
            match (has_value, engine) {
                (false, _) => out.extend_from_slice(engine.pick(b"\\N", b"NULL")),
                (true, Engine::Postgres) => escape(&self.text, out),
                (true, Engine::MySql) => mysql_literal(&column.kind, &self.text, out),
            }
        }
        out.push(engine.pick(b'\n', b')'));
        Ok(lacks_value)
    }
}

pub(super) fn not_fitting(why: &str) -> String {
    format!("the output record does not fit the table: {why}")
}

/// An integer goes bare, since a BIT or YEAR column reads a string in another way.
fn mysql_literal(kind: &Kind, text: &[u8], out: &mut Vec<u8>) {
    if kind.is_integer() {
        return out.extend_from_slice(text);
    }
    out.extend_from_slice(if *kind == Kind::Bytes { b"X'" } else { b"'" });
    escape(text, out);
    out.push(b'\'');
}

/// COPY's text format and MySQL's strings read these escapes alike.
fn escape(text: &[u8], out: &mut Vec<u8>) {
    for piece in text.split_inclusive(|byte| matches!(byte, b'\\' | b'\'' | b'\t' | b'\n' | b'\r')) {
        let (plain, escaped): (_, &[u8]) = match piece {
            [plain @ .., b'\\'] => (plain, b"\\\\"),
            [plain @ .., b'\''] => (plain, b"\\'"),
            [plain @ .., b'\t'] => (plain, b"\\t"),
            [plain @ .., b'\n'] => (plain, b"\\n"),
            [plain @ .., b'\r'] => (plain, b"\\r"),
            plain => (plain, b""),
        };
        out.extend_from_slice(plain);
        out.extend_from_slice(escaped);
    }
}

/// Sorts an object's values into columns, without copying them.
struct Object<'a> {
    table: &'a Table,
    optional_keys: &'a [String],
    line: &'a str,
    cells: &'a mut [Option<Range<usize>>],
    complaint: Option<String>,
}

impl<'de> Visitor<'de> for &mut Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        let mut likely = 0;
        let (table, optional_keys) = (self.table, self.optional_keys);
        while let Some(found) = map.next_key_seed(ColumnName { table, optional_keys, likely })? {
            let Some(found) = found else {
                map.next_value::<&RawValue>()?;
                continue;
            };
            let place = found.and_then(|place| match self.cells[place] {
                None => Ok(place),
                Some(_) => Err(format!("it sets column {:?} twice", self.table.columns[place].name)),
            });
            let place = place.map_err(|why| M::Error::custom(self.complaint.insert(why)))?;
            let json = map.next_value::<&RawValue>()?.get();
            let start = json.as_ptr().addr() - self.line.as_ptr().addr();
            self.cells[place] = Some(start..start + json.len());
            likely = place + 1;
        }
        Ok(())
    }
}

/// Reads a key as its column's place, or as `None` if it is to be passed over. Keys mostly come in the table's order,
/// so `likely` is tried first.
struct ColumnName<'a> {
    table: &'a Table,
    optional_keys: &'a [String],
    likely: usize,
}

impl<'de> DeserializeSeed<'de> for ColumnName<'_> {
    type Value = Option<Result<usize, String>>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for ColumnName<'_> {
    type Value = Option<Result<usize, String>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a column's name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        let hit = self.table.columns.get(self.likely).is_some_and(|column| column.name == name);
        let found = if hit { Ok(self.likely) } else { self.table.find(name) };
        Ok((found.is_ok() || !self.optional_keys.iter().any(|key| key == name)).then_some(found))
    }
}

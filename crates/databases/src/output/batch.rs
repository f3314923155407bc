//! Turns a mapper's JSON lines and typed rows into batches for the stage, or for the table itself.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;

use arrow_array::RecordBatch;
use bytes::Bytes;
use mapjob_mapper::internal::Misfits;
use mapjob_model::spec::OnConflict;
use mapjob_model::{Error, Reason, Result};
use serde::de::{Deserializer, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::changes::Changes;
use crate::binary_copy::encode;
use crate::create::Rounding;
use crate::dialect::{Engine, list};
use crate::failure::STAGE_COLUMN;
use crate::protocol::Target;
use crate::sql_type::SqlType;
use crate::table::{Fill, Table};
use crate::values::FromJson;
use serde::Deserialize;
use std::borrow::Cow;

/// The temporary table of an attempt's rows.
pub(super) const STAGE: &str = "mapjob_stage";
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
    /// Those of them that have gone straight into the table.
    pub direct_rows: u64,
    /// Whether rows go there, which ends with the first that leaves a column to its default.
    pub is_direct: bool,
    /// Whether a transaction was opened just for them. BEGIN or a change of a table would commit it.
    pub has_direct_transaction: bool,
    /// Whether the server has refused a row that was counted.
    pub has_lost_rows: bool,
    pub batch: Batch,
    pub changes: Changes,
    /// Keys that need not be columns.
    pub optional_keys: Vec<String>,
    /// The most bytes of a statement that the server takes.
    pub packet_size: usize,
    rounding: Rounding,
    /// The current line's JSON for each column, as a range of the line.
    cells: Vec<Option<Range<usize>>>,
    layout: Layout,
    text: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Batch {
    /// It is set with the first row.
    pub target: Target,
    /// For the stage, each starts with the record's number and its layout's number.
    pub rows: Vec<u8>,
    /// Each row's record number.
    pub numbers: Vec<u64>,
    /// Whether a row has NULL for a column that is NOT NULL.
    pub has_stray_null: bool,
    /// Where each row ends.
    ends: Vec<usize>,
    /// By layout, the numbers of the records that have no value for a required column.
    pub suspects: BTreeMap<usize, Vec<u64>>,
}

impl Batch {
    fn statement_size(&self) -> usize {
        "_INSERT INTO   VALUES _".len() + self.target.table.len() + self.target.columns.len() + self.rows.len()
    }

    /// An empty one, with this one's memory.
    pub fn emptied(mut self) -> Self {
        self.rows.clear();
        self.numbers.clear();
        self.ends.clear();
        Self { target: Target::default(), suspects: BTreeMap::new(), has_stray_null: false, ..self }
    }

    /// These rows, as a batch of their own would have them.
    pub fn text_of(&self, rows: Range<usize>) -> Bytes {
        let start = rows.start.checked_sub(1).map_or(0, |before| self.ends[before]);
        let text = &self.rows[start..self.ends[rows.end - 1]];
        Bytes::copy_from_slice(text.strip_prefix(b",").unwrap_or(text))
    }
}

impl Batcher {
    pub fn new(engine: Engine, table: Table, on_conflict: OnConflict, rounding: Rounding) -> Self {
        let updates = on_conflict == OnConflict::Update;
        let implied = table.columns.iter().map(|column| column.fill == Fill::Null && column.nullable && !updates);
        let width = table.columns.len();
        let is_counter = |at: usize| {
            let column = &table.columns[at];
            let is_key = || table.unique_keys().any(|key| key.contains(&at));
            engine.fills_in_nulls && column.fill == Fill::Default && column.kind.is_integer() && is_key()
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
            direct_rows: 0,
            is_direct: false,
            has_direct_transaction: false,
            batch: Batch::default(),
            changes: Changes::default(),
            optional_keys: Vec::new(),
            packet_size: usize::MAX,
            rounding,
            cells: vec![None; width],
            layout: Vec::new(),
            text: Vec::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        let mebibytes = if self.batch.target.direct.is_some() { self.engine.direct_batch_mebibytes } else { 1 };
        self.batch.rows.len() >= mebibytes << 20
    }

    /// Each layout by its number, with only those of its columns that some record has set.
    pub fn used_layouts(&self) -> impl Iterator<Item = (usize, Layout)> {
        let used = |layout: &Layout| layout.iter().zip(&self.seen).map(|(set, seen)| *set && *seen).collect();
        self.layouts.iter().map(move |(layout, number)| (*number, used(layout)))
    }

    /// Adds one line to the batch. A blank one makes no row. False says that the batch must be sent first.
    pub fn push(&mut self, line: &[u8], misfits: &mut Misfits) -> Result<bool> {
        if self.batch.target.is_binary {
            return Ok(false);
        }
        self.lines += 1;
        if line.trim_ascii().is_empty() {
            return Ok(true);
        }
        let start = self.batch.rows.len();
        let line = std::str::from_utf8(line).map_err(|_| "it is not UTF-8".to_owned());
        let parsed = line.and_then(|line| self.parse(line).map(|()| line));
        self.is_direct = self.is_direct && !self.takes_a_default();
        if start == 0 {
            let columns = (0..self.cells.len()).filter(|&at| self.table.columns[at].fill != Fill::Generated);
            self.batch.target = self.target(columns, false);
        } else if self.is_direct != self.batch.target.direct.is_some() {
            self.lines -= 1;
            return Ok(false);
        }
        let layout = self.layout_number();
        let mut written = parsed.and_then(|line| self.write_row(line, layout));
        let size = self.batch.statement_size();
        if written.is_ok() && size > self.packet_size {
            if start > 0 {
                self.batch.rows.truncate(start);
                self.lines -= 1;
                return Ok(false);
            }
            let most = self.packet_size;
            written = Err(format!(
                "its INSERT takes {size} bytes, with binary values in hexadecimal; raise the server's max_allowed_packet, \
                 which is {most}"
            ));
        }
        match written {
            Ok(lacks_value) => self.count_row(layout, lacks_value && misfits.are_allowed())?,
            Err(why) if misfits.are_allowed() => {
                self.batch.rows.truncate(start);
                misfits.add(self.lines, not_fitting(&why))?;
            }
            Err(why) => return Err(Error::new(Reason::BadOutput, why).about(format!("record {}", self.lines))),
        }
        Ok(true)
    }

    /// Adds typed rows in the form of binary COPY. False says that the batch must be sent first, and `None` that they
    /// must go as JSON.
    pub fn push_rows(&mut self, rows: &RecordBatch) -> Option<bool> {
        let json = self.engine.has_copy.then(|| mapjob_formats::column_encoders(rows))?.ok()?;
        let mut places = Vec::new();
        self.cells.fill(None);
        for (own, field) in rows.schema_ref().fields().iter().enumerate() {
            match self.table.find(field.name()) {
                Ok(at) if self.table.columns[at].fill != Fill::Generated && self.cells[at].replace(0..0).is_none() => {
                    places.push((own, at));
                }
                Err(_) if self.optional_keys.contains(field.name()) => {}
                _ => return None,
            }
        }
        let layout = Some(self.layout_number()).filter(|layout| *layout < MAX_LAYOUTS && !places.is_empty())?;
        self.is_direct = self.is_direct && !self.takes_a_default();
        let target = self.target(places.iter().map(|(_, at)| *at), true);
        let encoder = |&(own, at): &(usize, usize)| {
            let field = rows.schema_ref().field(own);
            encode::encoder(self.engine, field, rows.column(own), &json[own], &self.table.columns[at])
        };
        let encoders = places.iter().map(encoder).collect::<Option<Vec<_>>>()?;
        let out = &mut self.batch.rows;
        let start = out.len();
        if start > 0 && self.batch.target != target {
            return Some(false);
        }
        let numbers = self.lines + 1..self.lines + 1 + rows.num_rows() as u64;
        let width = (encoders.len() + if self.is_direct { 0 } else { 2 }) as i16;
        let written = numbers.clone().enumerate().try_for_each(|(row, number)| {
            out.extend_from_slice(&width.to_be_bytes());
            if !self.is_direct {
                encode::fixed(number.to_be_bytes(), out)?;
                encode::fixed((layout as u64).to_be_bytes(), out)?;
            }
            encoders.iter().try_for_each(|encode| encode(row, out))
        });
        drop(encoders);
        if written.is_none() {
            out.truncate(start);
            return None;
        }
        self.batch.target = target;
        self.batch.numbers.extend(numbers);
        self.lines += rows.num_rows() as u64;
        self.count_rows(layout, rows.num_rows() as u64);
        Some(true)
    }

    /// Whether the current record leaves out a column for which that is not the same as NULL.
    fn takes_a_default(&self) -> bool {
        let is_filled = |at: usize| !self.implied[at] && self.table.columns[at].fill != Fill::Generated;
        (0..self.cells.len()).any(|at| self.cells[at].is_none() && is_filled(at))
    }

    /// For rows that have the columns at these places. A row of text for the stage has all.
    fn target(&self, places: impl Iterator<Item = usize>, is_binary: bool) -> Target {
        let Table { sql: table, columns, resolved, .. } = &self.table;
        let names = || columns.iter().map(|column| column.name.clone()).collect();
        let direct = resolved.as_ref().filter(|_| self.is_direct).map(|(_, name)| (name.clone(), names()));
        let (table, columns) = match (self.is_direct, is_binary) {
            (true, _) => (table.as_str(), format!("({})", list(places.map(|at| &columns[at].sql)))),
            (false, true) => {
                (STAGE, format!("(number, layout, {})", list(places.map(|at| format!("{STAGE_COLUMN}{at}")))))
            }
            (false, false) => (STAGE, String::new()),
        };
        Target { table: table.into(), columns, is_binary, direct }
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
        if is_suspect {
            self.batch.suspects.entry(layout).or_default().push(self.lines);
        }
        self.batch.numbers.push(self.lines);
        self.batch.ends.push(self.batch.rows.len());
        self.count_rows(layout, 1);
        Ok(())
    }

    /// They have the current record's columns.
    fn count_rows(&mut self, layout: usize, count: u64) {
        if layout == self.layouts.len() {
            self.layouts.insert(self.layout.clone(), layout);
        }
        self.seen.iter_mut().zip(&self.cells).for_each(|(seen, cell)| *seen |= cell.is_some());
        self.rows += count;
        self.direct_rows += if self.is_direct { count } else { 0 };
    }

    /// Returns whether a required column lacks its value.
    fn write_row(&mut self, line: &str, layout: usize) -> Result<bool, String> {
        let mut lacks_value = false;
        let engine = self.engine;
        let is_copy = engine.has_copy;
        let out = &mut self.batch.rows;
        let separator = if is_copy { b'\t' } else { b',' };
        if !is_copy {
            out.extend_from_slice(if out.is_empty() { b"(" } else { b",(" });
        }
        let mut lead = (!self.is_direct).then_some(separator);
        if !self.is_direct {
            out.extend_from_slice(itoa::Buffer::new().format(self.lines).as_bytes());
            out.push(separator);
            out.extend_from_slice(itoa::Buffer::new().format(layout).as_bytes());
        }
        for ((cell, column), required) in self.cells.iter().zip(&self.table.columns).zip(&self.required) {
            if self.is_direct && column.fill == Fill::Generated {
                continue;
            }
            out.extend(lead.replace(separator));
            self.text.clear();
            let json = cell.clone().map_or("null", |range| &line[range]);
            let refuse = |misfit| format!("column {:?}: {misfit}", column.name);
            let has_value = FromJson(engine).write(&column.kind, json, &mut self.text).map_err(refuse)?;
            if has_value && let Some(how) = column.limit.change(&column.kind, json, &self.text).map_err(refuse)? {
                self.rounding.check(column, how)?;
                self.changes.add(self.lines, column, how);
            }
            let is_stamped = engine.fills_in_nulls && !column.nullable && column.kind == SqlType::TimestampTz;
            if !has_value && cell.is_some() && is_stamped {
                return Err(refuse("the value is null, for which the server would store the present time"));
            }
            // An update takes what a record leaves out from its row, which an earlier split may yet add.
            lacks_value |= !has_value && *required && (cell.is_some() || column.fill == Fill::Null && !self.updates);
            self.batch.has_stray_null |= !has_value && !column.nullable;
            match (has_value, is_copy) {
                (false, _) => out.extend_from_slice(if is_copy { b"\\N" } else { b"NULL" }),
                (true, true) => escape(&self.text, out),
                (true, false) => literal(&column.kind, &self.text, out),
            }
        }
        out.push(if is_copy { b'\n' } else { b')' });
        Ok(lacks_value)
    }
}

pub(super) fn not_fitting(why: &str) -> String {
    format!("the output record does not fit the table: {why}")
}

/// An integer goes bare, since a BIT or YEAR column reads a string in another way.
fn literal(kind: &SqlType, text: &[u8], out: &mut Vec<u8>) {
    if kind.is_integer() {
        return out.extend_from_slice(text);
    }
    out.extend_from_slice(if *kind == SqlType::Bytes { b"X'" } else { b"'" });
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
        while let Some(Key(name)) = map.next_key()? {
            // Keys mostly come in the table's order.
            let is_next = self.table.columns.get(likely).is_some_and(|column| column.name == name);
            let found = if is_next { Ok(likely) } else { self.table.find(&name) };
            if found.is_err() && self.optional_keys.iter().any(|key| *key == name) {
                map.next_value::<&RawValue>()?;
                continue;
            }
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

#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

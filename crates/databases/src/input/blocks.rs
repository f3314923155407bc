//! Gathers a server's rows into blocks of JSON lines or typed columns.

use arrow_array::RecordBatch;
use mapjob_mapper::{BadRecord, Reading, Shape};
use mapjob_model::{Error, Reason, Result};
use tokio::sync::mpsc;

use super::source::Source;
use crate::protocol::RowSink;
use crate::sql_type::SqlType;
use crate::table::Column;
use crate::values::{BatchBuilder, Misfit, Row, ToJson};
use async_trait::async_trait;

/// About how many bytes make a block.
const BLOCK_SIZE: usize = 256 << 10;

/// What passes from the reading task to the record loop.
pub(super) enum Parcel {
    Lines(Lines),
    Rows(RecordBatch),
    Bad(BadRecord),
    End,
    Failed(Error),
}

#[derive(Default)]
pub(super) struct Lines {
    pub bytes: Vec<u8>,
    pub count: usize,
    pub first_row: u64,
    /// Empty when rows go by number. Strings past `count` are kept for their buffers.
    pub keys: Vec<String>,
}

pub(super) struct BlockSink {
    encoder: Encoder,
    keyed: bool,
    lines: Lines,
    /// Set while rows are typed, in place of `lines`.
    batch: Option<BatchBuilder>,
    /// Whether the rows become lines from the first on that has no typed form. Otherwise that one is a bad record.
    may_become_lines: bool,
    /// The typed rows before those lines.
    last_batch: Option<BatchBuilder>,
    /// Why the row in hand has no typed form, if its binary one has told.
    misfit: Option<(usize, Misfit)>,
    /// The bytes gathered since the last flush.
    size: usize,
    rows_seen: u64,
    bad: Option<BadRecord>,
    parcels: mpsc::Sender<Parcel>,
    spares: mpsc::Receiver<Lines>,
}

struct Encoder {
    json: ToJson,
    columns: Vec<Column>,
    /// What comes before each value: `"id":`, `,"name":`.
    prefixes: Vec<Vec<u8>>,
    /// The key's cells in a row.
    key: Vec<(usize, SqlType)>,
}

impl BlockSink {
    pub fn new(
        source: &Source,
        key: &[Column],
        reading: &Reading,
        parcels: mpsc::Sender<Parcel>,
        spares: mpsc::Receiver<Lines>,
    ) -> Self {
        let batch = BatchBuilder::new(source.engine, &source.columns);
        let shape = reading.shape;
        let encoder = Encoder::new(source, key);
        let has_key = encoder.key.iter().all(|(place, _)| *place < source.columns.len());
        let is_binary = source.engine.has_copy;
        let may_be_typed = match &reading.written_columns {
            Some(written) => batch.fits(written),
            None => {
                reading.takes_rows && has_key && source.columns.iter().all(|column| has_arrows_json(column, is_binary))
            }
        };
        let may_become_lines = shape != Shape::Rows && may_be_typed;
        Self {
            may_become_lines,
            last_batch: None,
            misfit: None,
            encoder,
            keyed: shape == Shape::Text { keys: true } && !key.is_empty(),
            lines: Lines::default(),
            batch: (shape == Shape::Rows || may_become_lines).then_some(batch),
            size: 0,
            rows_seen: 0,
            bad: None,
            parcels,
            spares,
        }
    }

    /// The places of the key's columns in typed rows. There are none if those go by number.
    pub fn typed_key(&self) -> Vec<usize> {
        let places = Vec::from_iter(self.encoder.key.iter().map(|(place, _)| *place));
        let is_there = self.keyed && places.iter().all(|place| *place < self.encoder.columns.len());
        if is_there { places } else { Vec::new() }
    }

    pub async fn finish(&mut self) -> Result<()> {
        // An empty range still tells its columns.
        if self.rows_seen == 0 && self.batch.is_some() {
            self.size = 1;
        }
        self.flush().await
    }

    fn push_line(&mut self, row: &Row) -> Result<(), (usize, Misfit)> {
        let lines = &mut self.lines;
        let start = lines.bytes.len();
        self.encoder.object(row, &mut lines.bytes).inspect_err(|_| lines.bytes.truncate(start))?;
        if self.keyed {
            lines.keys.resize(lines.keys.len().max(lines.count + 1), String::new());
            lines.keys[lines.count] = self.encoder.key(row, std::mem::take(&mut lines.keys[lines.count]));
        }
        lines.count += 1;
        self.size = lines.bytes.len();
        Ok(())
    }

    fn bad_record(&mut self, row: &Row, place: usize, misfit: Misfit) -> BadRecord {
        let encoder = &mut self.encoder;
        let key = if encoder.key.is_empty() { self.rows_seen.to_string() } else { encoder.key(row, String::new()) };
        let mut bytes = Vec::new();
        // If JSON cannot hold the row either, its start is kept.
        let _ = encoder.object(row, &mut bytes);
        bytes.pop_if(|last| *last == b'\n');
        BadRecord { key, error: format!("column {:?}: {misfit}", encoder.columns[place].name), bytes }
    }

    fn take_block(&mut self) -> Result<Parcel> {
        if let Some(batch) = &mut self.batch {
            return batch.finish().map(Parcel::Rows);
        }
        let mut next = self.spares.try_recv().unwrap_or_default();
        next.bytes.clear();
        // One huge row must not keep its buffer for the rest of the split.
        next.bytes.shrink_to(2 * BLOCK_SIZE);
        next.count = 0;
        Ok(Parcel::Lines(std::mem::replace(&mut self.lines, next)))
    }
}

/// Whether its values in Arrow print as the same JSON as the server's text. That of floats and zones differs, and a server that
/// sends text may fill up a fraction of a second.
fn has_arrows_json(column: &Column, is_binary: bool) -> bool {
    use SqlType::{Bool, Bytes, Date, Decimal, Text, Timestamp, Token, Uuid};
    column.kind.is_integer()
        || matches!(column.kind, Bool | Bytes | Date | Decimal(Some(_)) | Text | Token | Uuid)
        || column.kind == Timestamp && is_binary
}

#[async_trait]
impl RowSink for BlockSink {
    fn push(&mut self, row: &Row) -> bool {
        let mut pushed = match (self.misfit.take(), &mut self.batch) {
            (Some(misfit), _) => Err(misfit),
            (None, Some(batch)) => {
                self.size += row.size();
                batch.push(row)
            }
            (None, None) => self.push_line(row),
        };
        if pushed.is_err() && self.may_become_lines && self.batch.is_some() {
            self.last_batch = self.batch.take();
            self.lines.first_row = self.rows_seen;
            self.size = 0;
            pushed = self.push_line(row);
        }
        if let Err((place, misfit)) = pushed {
            self.bad = Some(self.bad_record(row, place, misfit));
        }
        self.rows_seen += 1;
        self.size >= BLOCK_SIZE || self.bad.is_some()
    }

    fn push_binary(&mut self, fields: &[Option<&[u8]>]) -> Option<bool> {
        let unusual = || self.may_become_lines.then_some(Err((0, "the value is unusual")));
        self.misfit = self.batch.as_mut()?.push_binary(fields).or_else(unusual)?.err();
        self.misfit.is_none().then(|| {
            self.size += fields.iter().map(|field| 1 + field.map_or(0, <[u8]>::len)).sum::<usize>();
            self.rows_seen += 1;
            self.size >= BLOCK_SIZE
        })
    }

    async fn flush(&mut self) -> Result<()> {
        let typed = self.last_batch.take().map(|mut batch| batch.finish().map(Parcel::Rows)).transpose()?;
        let block = (std::mem::take(&mut self.size) > 0).then(|| self.take_block()).transpose()?;
        self.lines.first_row = self.rows_seen;
        for parcel in typed.into_iter().chain(block).chain(self.bad.take().map(Parcel::Bad)) {
            self.parcels.send(parcel).await.map_err(|_| Error::new(Reason::Interrupted, "the reader was closed"))?;
        }
        Ok(())
    }
}

impl Encoder {
    fn new(source: &Source, key: &[Column]) -> Self {
        let columns = source.columns.clone();
        let prefix = |(place, column): (usize, &Column)| {
            format!("{}{}:", if place == 0 { "" } else { "," }, serde_json::json!(column.name)).into_bytes()
        };
        let mut extra = columns.len()..;
        let cell = |column: &Column| {
            let place = columns.iter().position(|other| other.name == column.name).or_else(|| extra.next());
            (place.unwrap_or_default(), column.kind.clone())
        };
        let (prefixes, key) = (columns.iter().enumerate().map(prefix).collect(), key.iter().map(cell).collect());
        Self { json: ToJson::new(source.engine), columns, prefixes, key }
    }

    fn object(&mut self, row: &Row, out: &mut Vec<u8>) -> Result<(), (usize, Misfit)> {
        out.push(b'{');
        for (place, (column, prefix)) in self.columns.iter().zip(&self.prefixes).enumerate() {
            out.extend_from_slice(prefix);
            self.json.write(&column.kind, row.cell(place), out).map_err(|misfit| (place, misfit))?;
        }
        out.extend_from_slice(b"}\n");
        Ok(())
    }

    fn key(&mut self, row: &Row, spare: String) -> String {
        write_key(spare, &self.key, |(place, kind), out| {
            if self.json.write(kind, row.cell(*place), out).is_err() {
                out.extend_from_slice(b"null");
            }
        })
    }
}

/// A key's value, or an array of its values, in the buffer of `spare`.
pub(super) fn write_key<C>(spare: String, columns: &[C], mut write: impl FnMut(&C, &mut Vec<u8>)) -> String {
    let mut out = spare.into_bytes();
    out.clear();
    let composite = columns.len() > 1;
    for (at, column) in columns.iter().enumerate() {
        out.extend(composite.then_some(if at == 0 { b'[' } else { b',' }));
        write(column, &mut out);
    }
    out.extend(composite.then_some(b']'));
    String::from_utf8(out).unwrap_or_default()
}

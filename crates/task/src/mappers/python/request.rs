//! The records that go to an interpreter together, kept until it has answered so that a bad one can be named.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use mapjob_formats::typed::RowWithBytes;
use mapjob_mapper::internal::{OwnedKey, Place, RecordKind};
use mapjob_mapper::{BadRecord, Origin, Record, RecordBatch};
use mapjob_model::Result;

use super::batch_starts::Start;
use super::frame::garbled;
use super::interpreter::Interpreter;
use super::marshal::{Encoder, Refusal};
use super::row_type::RowType;
use crate::mappers::calls::CallDigest;

#[derive(Default)]
pub(super) struct Request {
    /// Each source in turn, with its number of records.
    sources: Vec<(String, u32)>,
    pub(super) count: usize,
    /// Set for a batch whose results go into a journal.
    pub(super) start: Option<Start>,
    encoder: Encoder,
    /// That of all its records, if they are the JSON of typed rows.
    row_type: Option<Arc<RowType>>,
    /// The records as they were read, side by side, and for each its key and where it ends.
    text: Vec<u8>,
    places: Vec<(OwnedKey, usize)>,
    /// The rows whose text lacks their bytes, each with its index.
    with_bytes: Vec<(usize, RecordBatch)>,
    /// Typed rows, in place of the above. They are of one range, which starts at this byte, from this row of it on.
    rows: Vec<RecordBatch>,
    first_row: (u64, u64),
    rows_size: usize,
}

impl Request {
    /// The bytes of its text, or about those of its typed rows.
    pub(super) fn size(&self) -> usize {
        self.text.len() + self.rows_size
    }

    pub(super) fn push(
        &mut self,
        origin: &Origin,
        record: Record<'_>,
        kind: RecordKind,
        row_type: Option<&Arc<RowType>>,
    ) -> Result<(), Refusal> {
        if self.count == 0 {
            self.row_type = row_type.cloned();
        }
        match kind.is_row(record.value) {
            true => self.encoder.push_json(record.value, self.row_type.as_deref())?,
            false => self.encoder.push_text(record.value)?,
        }
        self.text.extend_from_slice(record.value);
        self.places.push((record.key.into(), self.text.len()));
        self.count_in(origin, 1);
        Ok(())
    }

    /// Adds a row whose bytes need no base64. False says that nothing was added.
    pub(super) fn push_with_bytes(
        &mut self,
        origin: &Origin,
        key: OwnedKey,
        row: &RowWithBytes<'_>,
        row_type: Option<&Arc<RowType>>,
    ) -> bool {
        if self.count == 0 {
            self.row_type = row_type.cloned();
        }
        if !self.encoder.push_with_bytes(&row.json, &row.bytes, self.row_type.as_deref()) {
            return false;
        }
        self.rows_size += row.json.len() + row.bytes.iter().flatten().map(|bytes| bytes.len()).sum::<usize>();
        self.with_bytes.push((self.count, row.whole.clone()));
        self.places.push((key, self.text.len()));
        self.count_in(origin, 1);
        true
    }

    /// `first_row` counts from the start of the range.
    pub(super) fn push_rows(&mut self, origin: &Origin, rows: RecordBatch, first_row: u64, size: usize) {
        if self.rows.is_empty() {
            self.first_row = (origin.start, first_row);
        }
        self.count_in(origin, rows.num_rows());
        self.rows.push(rows);
        self.rows_size += size;
    }

    fn count_in(&mut self, origin: &Origin, records: usize) {
        self.count += records;
        match self.sources.last_mut() {
            Some((source, count)) if *source == origin.source => *count += records as u32,
            _ => self.sources.push((origin.source.clone(), records as u32)),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// The frame `V` holds values. If the records are typed rows it holds none, and a frame `A` comes before it.
    pub(super) fn send(&mut self, to: &mut Interpreter, number: u32) -> Result<()> {
        if !self.rows.is_empty() {
            to.send(b'A', number, |out| mapjob_formats::write_arrow_stream(&self.rows, out))?;
        }
        to.send(b'V', number, |out| {
            std::mem::take(&mut self.encoder).finish(&self.sources, self.row_type.as_deref(), out);
            Ok(())
        })
    }

    /// Adds the records and their places. A whole file counts by what it holds, since its copy's path is new each time.
    pub(super) fn add_to(&self, mut digest: CallDigest, kind: RecordKind) -> Result<CallDigest> {
        for (source, count) in &self.sources {
            digest = digest.and(source).and(count.to_le_bytes());
        }
        let mut start = 0;
        for (place, end) in &self.places {
            let text = &self.text[std::mem::replace(&mut start, *end)..*end];
            digest = match place {
                _ if kind == RecordKind::Path => digest.and_all(File::open(OsStr::from_bytes(text))?)?,
                OwnedKey::Number(number) => digest.and(number.to_le_bytes()).and(text),
                other => digest.and(other.to_string()).and(text),
            };
        }
        if let Some(row_type) = self.row_type.as_ref().filter(|row_type| row_type.changes(&self.text)) {
            digest = digest.and(&row_type.json);
        }
        if let Some(first) = self.rows.first() {
            // Where blocks end may differ between attempts. That shows in Arrow's own bytes, and not in JSON.
            let mut bytes = Vec::new();
            let as_json = |rows| mapjob_formats::rows_as_json(rows, |lines, _| Ok(bytes.write_all(lines)?));
            if self.rows.iter().try_for_each(as_json).is_err() {
                bytes.clear();
                mapjob_formats::write_arrow_stream(&self.rows, &mut bytes)?;
            }
            let columns = first.schema_ref().fields().iter().map(|field| field.data_type().to_string());
            digest = columns.fold(digest, CallDigest::and).and(format!("{:?}", self.first_row)).and(bytes);
        }
        Ok(digest)
    }

    fn source_at(&self, index: usize) -> Option<&str> {
        let mut before = 0;
        let (source, _) = self.sources.iter().find(|(_, count)| {
            before += *count as usize;
            index < before
        })?;
        Some(source)
    }

    /// Where the results of the record at `index` come from, or those of all records.
    pub(super) fn place(&self, index: Option<usize>) -> Place {
        let index = index.or((self.count == 1).then_some(0));
        let source = index.or((self.sources.len() == 1).then_some(0)).and_then(|index| self.source_at(index));
        let key = index.and_then(|index| self.places.get(index)).map(|(key, _)| key.clone());
        Place { source: source.map(Arc::from), key: key.unwrap_or_default() }
    }

    /// The record at `index` as a bad one, and its source.
    pub(super) fn bad_record(&self, index: usize, error: String) -> Result<(&str, BadRecord)> {
        let source = self.source_at(index).ok_or_else(garbled)?;
        let (key, bytes) = match self.places.get(index) {
            Some((place, end)) => {
                let start = index.checked_sub(1).map_or(0, |previous| self.places[previous].1);
                let typed = self.with_bytes.iter().find(|(own, _)| *own == index);
                (place.to_string(), typed.map_or_else(|| self.text[start..*end].into(), |(_, row)| json_of(row)))
            }
            None => self.typed_row(index),
        };
        Ok((source, BadRecord { key, error, bytes }))
    }

    /// The key and the JSON of a row.
    fn typed_row(&self, mut index: usize) -> (String, Vec<u8>) {
        let start = self.first_row.0;
        let number = self.first_row.1 + index as u64;
        let key =
            if start == 0 { format!("row {number} of its range") } else { format!("row {number} after byte {start}") };
        for rows in &self.rows {
            if index < rows.num_rows() {
                return (key, json_of(&rows.slice(index, 1)));
            }
            index -= rows.num_rows();
        }
        (key, Vec::new())
    }
}

/// A row of a type that has no JSON form has no text.
fn json_of(row: &RecordBatch) -> Vec<u8> {
    let mut json = Vec::new();
    mapjob_formats::typed::some_as_json(row, &[0], &mut json).ok();
    json.pop();
    json
}

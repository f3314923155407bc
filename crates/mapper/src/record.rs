//! What moves between readers, mappers and writers: blocks of borrowed bytes.

use mapjob_model::{Result, Size, ValueType, Warning};
use memchr::memmem;

use crate::key::{Key, Keys};
use crate::misfits::Misfits;
use crate::rows::RecordBatch;
use crate::trail::Places;

/// Reads one range of one file or table, a block at a time.
pub trait RecordReader: Send {
    /// The next block, which is good until the next call, or `None` at the end.
    fn next_block(&mut self) -> Result<Option<Block<'_>>>;

    /// What the user should know of the records read so far. It is asked once, after the last block.
    fn warnings(&self) -> Vec<Warning> {
        Vec::new()
    }

    /// How many records it gives in all. A reader that fetches far ahead of its records tells this, for progress.
    #[doc(hidden)]
    fn total_records(&self) -> Option<u64> {
        None
    }

    /// The keys of the typed rows that it gave last.
    #[doc(hidden)]
    fn keys_of_rows(&self) -> Option<Keys<'_>> {
        None
    }

    /// The types of the rows that it gives as JSON, if its source has any. Each row has these columns, in this order.
    #[doc(hidden)]
    fn row_type(&self) -> Option<ValueType> {
        None
    }
}

/// Turns output records into a file's bytes or a table's rows.
pub trait RecordWriter: Send {
    /// Writes whole lines, each ended by LF. For a format with columns, each is a JSON object.
    fn write_lines(&mut self, lines: &[u8]) -> Result<()>;

    /// Writes typed rows. Only a writer that asked for [`Shape::Rows`] gets them.
    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()>;

    /// Writes all that is buffered, and any trailer. It is called once, and not after a failure.
    fn finish(&mut self) -> Result<()>;

    /// The columns in their order, if the writer took them from its records and the file does not name them.
    fn unnamed_columns(&self) -> Option<Vec<String>> {
        None
    }

    /// The columns and their types in words, if the writer took them from typed rows and has been given some.
    #[doc(hidden)]
    fn schema(&self) -> Option<String> {
        None
    }

    /// The types of the columns, if it writes to a table.
    #[doc(hidden)]
    fn row_type(&self) -> Option<ValueType> {
        None
    }

    /// Set if it takes any typed rows in place of their JSON: no rows, with the columns that it then writes.
    #[doc(hidden)]
    fn columns(&self) -> Option<RecordBatch> {
        None
    }

    /// The records that it has left out, if a record can fail to fit it.
    #[doc(hidden)]
    fn misfits(&mut self) -> Option<&mut Misfits> {
        None
    }

    /// Whether it wants to be told where its records come from.
    #[doc(hidden)]
    fn wants_places(&self) -> bool {
        false
    }

    /// Tells that of the records of the next write.
    #[doc(hidden)]
    fn note_places(&mut self, _places: Places) {}
}

/// The form in which a reader is asked to give records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// [`Block::Text`]. A row is one JSON object. Without `keys`, a reader may leave out keys that cost it work.
    Text { keys: bool },
    /// [`Block::Rows`], with the source's own types. The first may be empty, so that the columns are always told.
    Rows,
}

/// Some records, in input order.
pub enum Block<'a> {
    Text(Records<'a>),
    Rows(RecordBatch),
    Bad(BadRecord),
}

/// A record that could not be read or mapped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRecord {
    /// Its [`Key`], as text.
    pub key: String,
    /// What is wrong with it. It may reach status, so it does not quote the record.
    pub error: String,
    /// The record, or its start if it is too long.
    pub bytes: Vec<u8>,
}

impl BadRecord {
    /// The record that starts with `bytes` and is longer than `limit`.
    pub fn too_long(key: Key<'_>, bytes: &[u8], limit: usize) -> Self {
        const KEPT: usize = 64 << 10;
        Self {
            key: key.to_string(),
            error: format!("the record is longer than `maxRecordSize` ({})", Size(limit as u64)),
            bytes: bytes[..bytes.len().min(limit).min(KEPT)].to_vec(),
        }
    }
}

/// Whole records, side by side.
#[derive(Clone, Copy, Debug)]
pub struct Records<'a> {
    /// Every record, the last too, is followed by `terminator`, and none holds it. A file's last record may end in a
    /// part of it (`ghi++` before `+++`), which [`Records::iter`] allows for.
    pub bytes: &'a [u8],
    /// LF, whatever line ends the file has, or the job's `delimiter`.
    pub terminator: &'a [u8],
    /// The number of records in `bytes`.
    pub count: u64,
    pub keys: Keys<'a>,
}

/// One record, without its terminator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub key: Key<'a>,
    pub value: &'a [u8],
}

impl<'a> Records<'a> {
    /// LF-ended lines, keyed by row numbers from `first_row`.
    pub fn numbered(bytes: &'a [u8], first_row: u64) -> Self {
        let count = memchr::memchr_iter(b'\n', bytes).count() as u64;
        Self { bytes, terminator: b"\n", count, keys: Keys::RowsFrom(first_row) }
    }

    pub fn iter(self) -> impl Iterator<Item = Record<'a>> {
        let mut start = 0;
        memmem::find_iter(self.bytes, self.terminator).enumerate().map(move |(index, end)| {
            let key = match self.keys {
                Keys::OffsetsFrom(offset) => Key::Number(offset + start as u64),
                Keys::Offsets(offsets) => Key::Number(offsets[index]),
                Keys::InBlocks(places) => Key::InBlock(places[index].0, places[index].1),
                Keys::RowsFrom(row) => Key::Number(row + index as u64),
                Keys::Json(keys) => Key::Json(&keys[index]),
            };
            let end = if index as u64 + 1 == self.count { self.bytes.len() - self.terminator.len() } else { end };
            let value = &self.bytes[start..end];
            start = end + self.terminator.len();
            Record { key, value }
        })
    }

    /// At most the first `count` records.
    #[must_use]
    pub fn take(self, count: u64) -> Self {
        if count >= self.count {
            return self;
        }
        let length = self.iter().take(count as usize).map(|record| record.value.len() + self.terminator.len()).sum();
        Self { bytes: &self.bytes[..length], count, ..self }
    }

    /// Removes and returns at most the first `count` records.
    #[doc(hidden)]
    pub fn split_off_first(&mut self, count: u64) -> Self {
        let first = self.take(count);
        if first.count < self.count {
            self.keys = self.keys.after(first.count, first.bytes.len());
        }
        self.bytes = &self.bytes[first.bytes.len()..];
        self.count -= first.count;
        first
    }
}

//! Cuts records into batches as earlier attempts did, so that a record more or less does not change all that follow it.
//!
//! A journal notes where each batch starts. One of format 1 does not, so a table's batches are searched for in it.

use mapjob_mapper::internal::{CallKey, KeyKind, Meter};
use mapjob_model::Result;

/// A batch of long records is cut short at about this many bytes.
pub const LARGEST_BATCH: usize = 4 << 20;
/// After batches of so many bytes have been looked for in vain, the journal is taken to have no more.
const MOST_IN_VAIN: usize = 64 << 20;

pub struct Batches<T> {
    /// The most records of a batch.
    size: usize,
    /// The length that an earlier attempt gave the next batch.
    saved_length: Option<usize>,
    waiting: Vec<T>,
    /// For each of those, the bytes of all records of the split up to its end.
    ends: Vec<usize>,
    /// The bytes of the records that have gone into batches.
    taken: usize,
    /// The bytes that have been looked for since the last find, as long as the search goes on.
    in_vain: Option<usize>,
}

pub struct Cut<T> {
    pub records: Vec<T>,
    /// Whether its length is to be saved. That of one which the search has cut is not, so a later attempt searches too.
    pub is_new: bool,
}

impl<T> Batches<T> {
    pub fn new(meter: &Meter, keys: KeyKind, size: usize) -> Self {
        // A file cannot lose a record.
        let may_find = size > 1 && keys == KeyKind::OfSplit && meter.has_saved_calls();
        let in_vain = may_find.then_some(0);
        Self { size, saved_length: None, waiting: Vec::new(), ends: Vec::new(), taken: 0, in_vain }
    }

    #[cfg(feature = "http")]
    pub fn last(&self) -> Option<&T> {
        self.waiting.last()
    }

    /// Where a saved batch starts, all records before it must have been taken.
    pub fn push(&mut self, record: T, bytes: usize, saved_length: Option<usize>) {
        if saved_length.is_some() {
            self.saved_length = saved_length;
            self.in_vain = None;
        }
        self.ends.push(self.ends.last().unwrap_or(&self.taken) + bytes);
        self.waiting.push(record);
    }

    /// A batch that is full, or with `is_last` any. `is_saved` tells whether the journal has a call for some records.
    pub fn next(&mut self, is_last: bool, is_saved: impl FnMut(&[T]) -> Result<bool>) -> Result<Option<Cut<T>>> {
        let mut length = self.end_of_batch(0);
        let is_searching = self.in_vain.is_some();
        // The search needs enough for two batches.
        let needed = if is_searching { self.end_of_batch(length) + 1 } else { length };
        if self.waiting.is_empty() || !is_last && needed > self.waiting.len() {
            return Ok(None);
        }
        length = if is_searching { self.search(is_saved)? } else { length.min(self.waiting.len()) };
        self.taken = self.bytes_before(length);
        self.ends.drain(..length);
        let is_new = self.saved_length.take() != Some(length) && !is_searching;
        Ok(Some(Cut { records: self.waiting.drain(..length).collect(), is_new }))
    }

    /// The length of a saved batch, or the number of records before the next such.
    fn search(&mut self, mut is_saved: impl FnMut(&[T]) -> Result<bool>) -> Result<usize> {
        let first_end = self.end_of_batch(0).min(self.waiting.len());
        // A batch has mostly lost few rows, so the next one starts near its end.
        for start in [0].into_iter().chain((1..first_end).rev()) {
            let Some(in_vain) = self.in_vain else { break };
            let end = self.end_of_batch(start).min(self.waiting.len());
            if is_saved(&self.waiting[start..end])? {
                self.in_vain = Some(0);
                return Ok(if start == 0 { end } else { start });
            }
            let in_vain = in_vain + self.bytes_before(end) - self.bytes_before(start);
            self.in_vain = (in_vain <= MOST_IN_VAIN).then_some(in_vain);
        }
        Ok(first_end)
    }

    fn bytes_before(&self, place: usize) -> usize {
        place.min(self.ends.len()).checked_sub(1).map_or(self.taken, |previous| self.ends[previous])
    }

    /// It lies past the waiting records if they do not fill the batch.
    fn end_of_batch(&self, start: usize) -> usize {
        let full = self.bytes_before(start) + LARGEST_BATCH;
        let by_bytes = self.ends.partition_point(|end| *end < full) + 1;
        by_bytes.min(start + self.saved_length.unwrap_or(self.size))
    }
}

/// Notes the length of a batch under a key that stands for its first record.
pub fn save_length(meter: &Meter, key: &CallKey, length: usize) {
    meter.save(key, &(length as u32).to_le_bytes());
}

/// A batch that has lost a row has two lengths, and the shorter is the later.
pub fn saved_length(meter: &Meter, key: &CallKey) -> Result<Option<usize>> {
    let lengths = meter.saved(key)?.into_iter().filter_map(|entry| entry.try_into().ok());
    Ok(lengths.map(|length| u32::from_le_bytes(length) as usize).min())
}

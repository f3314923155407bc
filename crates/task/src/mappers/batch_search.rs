//! Finds the batches in a journal that does not note where they start, as none of format 1 does. Once a table has lost
//! a row, a plain cut would miss every batch after it.

use mapjob_mapper::internal::{Journal, KeyKind};
use mapjob_model::Result;

use super::calls::LARGEST_BATCH;

/// After batches of so many bytes have been looked for in vain, the journal is taken to have no more.
const MOST_IN_VAIN: usize = 64 << 20;

pub(super) struct BatchSearch<T> {
    /// The most records of a batch.
    size: usize,
    waiting: Vec<T>,
    /// For each of those, the bytes of all records of the split up to its end.
    ends: Vec<usize>,
    /// The bytes of the records that have gone into batches.
    taken: usize,
    in_vain: usize,
}

impl<T> BatchSearch<T> {
    /// `None` if there is nothing to find, or the records are those of a file, which cannot lose one.
    pub fn new(journal: Option<&dyn Journal>, keys: KeyKind, size: usize) -> Option<Self> {
        let may_find = size > 1 && keys == KeyKind::OfSplit && journal.is_some_and(|journal| !journal.is_empty());
        may_find.then(|| Self { size, waiting: Vec::new(), ends: Vec::new(), taken: 0, in_vain: 0 })
    }

    pub fn push(&mut self, record: T, bytes: usize) {
        self.ends.push(self.ends.last().unwrap_or(&self.taken) + bytes);
        self.waiting.push(record);
    }

    pub fn has_given_up(&self) -> bool {
        self.in_vain > MOST_IN_VAIN
    }

    /// A saved batch, or the records before the next such. Until `is_last`, it holds back enough for two batches.
    pub fn next(&mut self, is_last: bool, mut is_saved: impl FnMut(&[T]) -> Result<bool>) -> Result<Option<Vec<T>>> {
        let first_end = self.end_of_batch(0);
        if first_end == 0 || !is_last && self.end_of_batch(first_end) == self.waiting.len() {
            return Ok(None);
        }
        let mut length = first_end;
        // A batch has mostly lost few rows, so the next one starts near its end.
        for start in [0].into_iter().chain((1..first_end).rev()) {
            if self.has_given_up() {
                break;
            }
            let end = self.end_of_batch(start);
            if is_saved(&self.waiting[start..end])? {
                length = if start == 0 { end } else { start };
                self.in_vain = 0;
                break;
            }
            self.in_vain += self.bytes_before(end) - self.bytes_before(start);
        }
        self.taken = self.bytes_before(length);
        self.ends.drain(..length);
        Ok(Some(self.waiting.drain(..length).collect()))
    }

    fn bytes_before(&self, place: usize) -> usize {
        place.checked_sub(1).map_or(self.taken, |previous| self.ends[previous])
    }

    fn end_of_batch(&self, start: usize) -> usize {
        let full = self.bytes_before(start) + LARGEST_BATCH;
        let by_bytes = self.ends.partition_point(|end| *end < full) + 1;
        by_bytes.min(start + self.size).min(self.waiting.len())
    }
}

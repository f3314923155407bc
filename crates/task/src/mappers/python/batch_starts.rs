//! Where the batches lie whose results the journal has. A later attempt cuts those as they were, though `rateLimit`
//! has changed the size of a batch, or a row has gone.

use mapjob_mapper::internal::{CallKey, KeyKind, Meter};
use mapjob_mapper::{Origin, Record};
use mapjob_model::Result;

use crate::mappers::calls::{CallDigest, Repeats, saved_length};

pub(super) struct BatchStarts {
    meter: Meter,
    digest: CallDigest,
    /// For a table, whose typed rows are numbered anew in each split.
    split: Option<u32>,
    repeats: Repeats,
}

/// A record as the first of a batch.
#[derive(Clone, Copy)]
pub(super) struct Start {
    /// The key of the batch's length in the journal.
    pub key: CallKey,
    /// Set if an earlier attempt has the results of such a batch.
    pub saved_length: Option<usize>,
}

impl BatchStarts {
    pub fn new(meter: &Meter, digest: CallDigest, keys: KeyKind) -> Self {
        let split = (keys == KeyKind::OfSplit).then_some(meter.first_split);
        Self { meter: meter.clone(), digest, split, repeats: Repeats::new(keys) }
    }

    /// It must be asked about every record, in order. The path of a whole file's copy is no lasting text.
    pub fn at_record(&mut self, origin: &Origin, record: Record<'_>, has_lasting_text: bool) -> Result<Start> {
        let repeat = self.repeats.count(record).unwrap_or(0);
        let place = self.digest.clone().and(&origin.source).and(record.key.to_string()).and(repeat.to_le_bytes());
        self.start(place.and(if has_lasting_text { record.value } else { &[] }))
    }

    /// `row` counts typed rows from the start of the range.
    pub fn at_row(&self, origin: &Origin, row: u64) -> Result<Start> {
        let range = self.split.map_or(origin.start, u64::from);
        self.start(self.digest.clone().and(&origin.source).and(range.to_le_bytes()).and(row.to_le_bytes()))
    }

    /// How many typed rows from `row` on come before the next saved batch, but no more than `most`.
    pub fn rows_before_next(&self, origin: &Origin, row: u64, most: usize) -> Result<usize> {
        for length in (1..most).take_while(|_| self.meter.has_saved_calls()) {
            if self.at_row(origin, row + length as u64)?.saved_length.is_some() {
                return Ok(length);
            }
        }
        Ok(most)
    }

    fn start(&self, place: CallDigest) -> Result<Start> {
        let key = place.key();
        Ok(Start { key, saved_length: saved_length(&self.meter, &key)? })
    }
}

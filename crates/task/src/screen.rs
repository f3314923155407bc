//! Makes bad records of the output records that a writer leaves out, whatever the output.

use std::collections::VecDeque;

use mapjob_mapper::internal::{Misfit, OwnedKey, Places};
use mapjob_mapper::{BadRecord, RecordBatch, RecordWriter, Reporter, ValueType};
use mapjob_model::Result;

/// Stands between the last mapper and a writer that may leave records out.
pub(crate) struct Screen<'a> {
    writer: &'a mut dyn RecordWriter,
    reporter: &'a Reporter,
    /// It stands for the source of records that cannot be laid to one piece of the split.
    split: String,
    /// Those of the next write.
    places: Places,
    /// The writes of which the writer may yet refuse a record.
    writes: VecDeque<Write>,
    records: u64,
    /// How many records have been left out, and not yet been taken from `outputRecords`.
    overcounted: u64,
}

struct Write {
    /// The number of its first record.
    first: u64,
    records: Records,
    places: Places,
}

enum Records {
    /// With where each line ends.
    Lines(Vec<u8>, Vec<usize>),
    Rows(RecordBatch),
}

impl Records {
    fn count(&self) -> u64 {
        match self {
            Self::Lines(_, ends) => ends.len() as u64,
            Self::Rows(rows) => rows.num_rows() as u64,
        }
    }

    fn text(&self, index: usize) -> Result<Vec<u8>> {
        match self {
            Self::Lines(lines, ends) => {
                let start = index.checked_sub(1).map_or(0, |before| ends[before] + 1);
                Ok(lines[start..ends[index]].into())
            }
            Self::Rows(rows) => {
                let mut text = Vec::new();
                mapjob_formats::typed::some_as_json(&rows.slice(index, 1), &[0], &mut text)?;
                text.pop();
                Ok(text)
            }
        }
    }
}

impl<'a> Screen<'a> {
    /// `None` if the job allows no bad record, or any record fits the writer.
    pub fn new(writer: &'a mut dyn RecordWriter, most: u64, reporter: &'a Reporter, split: String) -> Option<Self> {
        writer.misfits().filter(|_| most > 0)?.most = most;
        let places = Places::default();
        Some(Self { writer, reporter, split, places, writes: VecDeque::new(), records: 0, overcounted: 0 })
    }

    fn keep(&mut self, records: Records) {
        self.correct_count();
        let first = self.records + 1;
        self.records += records.count();
        self.writes.push_back(Write { first, records, places: std::mem::take(&mut self.places) });
    }

    /// The mapper's output counts the records of a write only once that has returned.
    fn correct_count(&mut self) {
        let excess = std::mem::take(&mut self.overcounted);
        self.reporter.count(|counters| counters.output_records = counters.output_records.saturating_sub(excess));
    }

    /// Reports what the writer has left out. That comes before its own failure, which may be that they are too many.
    fn report(&mut self, written: Result<()>) -> Result<()> {
        let Some(misfits) = self.writer.misfits() else { return written };
        let undecided_from = misfits.undecided_from.unwrap_or(u64::MAX);
        let mut found = std::mem::take(&mut misfits.found);
        found.sort_by_key(|misfit| misfit.number);
        for Misfit { number, why } in found {
            let write = &self.writes[self.writes.partition_point(|write| write.first <= number) - 1];
            let index = (number - write.first) as usize;
            let key = write.places.keys().of_row(index).map_or(OwnedKey::Unknown, OwnedKey::from);
            let record = BadRecord { key: key.to_string(), error: why, bytes: write.records.text(index)? };
            self.reporter.bad_record(write.places.source.as_deref().unwrap_or(&self.split), record)?;
            self.overcounted += 1;
        }
        while self.writes.front().is_some_and(|write| write.first + write.records.count() <= undecided_from) {
            self.writes.pop_front();
        }
        written
    }
}

impl RecordWriter for Screen<'_> {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        self.keep(Records::Lines(lines.into(), memchr::memchr_iter(b'\n', lines).collect()));
        let written = self.writer.write_lines(lines);
        self.report(written)
    }

    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        self.keep(Records::Rows(rows.clone()));
        let written = self.writer.write_rows(rows);
        self.report(written)
    }

    fn finish(&mut self) -> Result<()> {
        let finished = self.writer.finish();
        self.report(finished)?;
        self.correct_count();
        self.writer.misfits().map_or(Ok(()), |misfits| misfits.check_some_fit(self.records))
    }

    fn row_type(&self) -> Option<ValueType> {
        self.writer.row_type()
    }

    fn wants_places(&self) -> bool {
        true
    }

    fn note_places(&mut self, places: Places) {
        self.places = places;
    }
}

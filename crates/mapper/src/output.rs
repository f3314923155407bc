//! Where a mapper's lines go.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use mapjob_model::{Error, Reason, Result, Size, ValueType};
use serde::Serialize;

use crate::record::RecordWriter;
use crate::reporter::Reporter;
use crate::rows::RecordBatch;
use crate::trail::{OwnedKey, Place, Places, Trail};

/// Lines are gathered up to this many bytes for one call of the writer.
const BUFFER: usize = 128 << 10;
/// The most output that waits in memory: one line of a command, or all that one record gives.
pub const MAX_HELD: usize = 256 << 20;
/// How long a slow mapper keeps its lines from the next one.
const HAND_OVER_PERIOD: Duration = Duration::from_millis(100);

pub(crate) type Writer<'w> = &'w mut dyn RecordWriter;

/// Takes an attempt's output records, its counters and its status text.
pub struct Output<'w> {
    /// `None` while another thread has its turn, and after a failure, when lines are thrown away.
    writer: Option<Writer<'w>>,
    /// Brings the writer when this thread's turn comes.
    turns: Option<Receiver<Writer<'w>>>,
    /// Whole lines, `count` records in all.
    lines: Vec<u8>,
    count: u64,
    /// Counters not yet reported: group, name, amount.
    counters: Vec<(String, String, i64)>,
    /// While it is set, nothing is flushed, so that what follows the mark can be taken back.
    mark: Option<(usize, u64)>,
    /// The increments since the mark: index in `counters`, amount.
    increments: Vec<(usize, i64)>,
    /// Once a write has failed, lines are missing, even if the mapper ignores the error.
    failure: Option<Error>,
    /// Set if the writer wants to know where its records come from.
    trail: Option<Trail>,
    /// When the lines are next handed over, if another mapper waits for them.
    due: Option<Instant>,
    reporter: Reporter,
}

impl<'w> Output<'w> {
    /// Writes one record, and ends it with LF. For CSV, Parquet or a table, a record is a JSON object.
    #[inline]
    pub fn emit(&mut self, record: &[u8]) -> Result<()> {
        self.emit_with(|line| line.extend_from_slice(record))
    }

    /// Writes one record as JSON.
    pub fn emit_json<T: Serialize + ?Sized>(&mut self, record: &T) -> Result<()> {
        let start = self.lines.len();
        if let Err(error) = serde_json::to_writer(&mut self.lines, record) {
            self.lines.truncate(start);
            return Err(Error::new(Reason::BadOutput, format!("an output record has no JSON form: {error}")));
        }
        self.end_line()
    }

    /// Adds to a counter that the job's status shows under `counters.user`.
    pub fn increment(&mut self, group: &str, name: &str, by: i64) -> Result<()> {
        let index = match self.counters.iter().position(|known| known.1 == name && known.0 == group) {
            Some(index) => index,
            None => {
                self.reporter.increment(group, name, 0)?;
                self.counters.push((group.into(), name.into(), 0));
                self.counters.len() - 1
            }
        };
        self.counters[index].2 = self.counters[index].2.saturating_add(by);
        if self.mark.is_some() {
            self.increments.push((index, by));
        }
        Ok(())
    }

    /// For status text, and for signs of life during long work on one record.
    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// The types of the columns, if the output is a table.
    #[doc(hidden)]
    pub fn row_type(&self) -> Option<ValueType> {
        self.writer.as_ref()?.row_type()
    }

    /// See [`RecordWriter::columns`].
    #[doc(hidden)]
    pub fn columns(&self) -> Option<RecordBatch> {
        self.writer.as_ref()?.columns()
    }

    pub(crate) fn new(writer: Writer<'w>, reporter: Reporter, is_for_mapper: bool) -> Self {
        let trail = writer.wants_places().then(Trail::default);
        Self { writer: Some(writer), trail, due: is_for_mapper.then(Instant::now), ..Self::discarding(reporter) }
    }

    /// An output that shares this one's writer with other threads. See [`Self::end_turn`].
    pub(crate) fn taking_turns(&self, turns: Receiver<Writer<'w>>) -> Self {
        let trail = self.wants_places().then(Trail::default);
        Self { turns: Some(turns), trail, ..Self::discarding(self.reporter.clone()) }
    }

    /// An output that goes nowhere.
    pub(crate) fn discarding(reporter: Reporter) -> Self {
        Self {
            writer: None,
            turns: None,
            lines: Vec::new(),
            count: 0,
            counters: Vec::new(),
            mark: None,
            increments: Vec::new(),
            failure: None,
            trail: None,
            due: None,
            reporter,
        }
    }

    /// Whether it is of any use to tell where the records come from.
    #[inline]
    #[doc(hidden)]
    pub fn wants_places(&self) -> bool {
        self.trail.is_some()
    }

    /// Says that what follows comes from this source, and from no record in particular.
    #[doc(hidden)]
    pub fn set_source(&mut self, source: Option<&str>) -> Result<()> {
        if self.trail.as_ref().is_some_and(|trail| trail.source.as_deref() != source) {
            self.flush()?;
            self.trail.iter_mut().for_each(|trail| trail.source = source.map(Arc::from));
        }
        self.set_key(OwnedKey::Unknown);
        Ok(())
    }

    /// Says that what follows comes from this record of that source.
    #[inline]
    #[doc(hidden)]
    pub fn set_key(&mut self, key: impl Into<OwnedKey>) {
        if let Some(trail) = &mut self.trail {
            trail.mark(self.lines.len(), key.into());
        }
    }

    /// Says both, if there is a place.
    #[doc(hidden)]
    pub fn set_place(&mut self, place: Option<Place>) -> Result<()> {
        let Some(place) = place else { return Ok(()) };
        self.set_source(place.source.as_deref())?;
        self.set_key(place.key);
        Ok(())
    }

    /// Writes the record that `fill` appends.
    #[inline]
    #[doc(hidden)]
    pub fn emit_with(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        fill(&mut self.lines);
        self.end_line()
    }

    #[inline]
    fn end_line(&mut self) -> Result<()> {
        self.lines.push(b'\n');
        self.count += 1;
        self.flush_if_full()
    }

    /// [`Self::write_lines`] for lines that have not been counted.
    #[doc(hidden)]
    pub fn emit_lines(&mut self, lines: &[u8]) -> Result<()> {
        self.write_lines(lines, memchr::memchr_iter(b'\n', lines).count() as u64)
    }

    /// Writes `count` records, each ended by LF. A large block is not copied.
    #[doc(hidden)]
    pub fn write_lines(&mut self, lines: &[u8], count: u64) -> Result<()> {
        if lines.len() < BUFFER / 4 || self.is_waiting() {
            self.lines.extend_from_slice(lines);
            self.count += count;
            return self.flush_if_due();
        }
        self.flush()?;
        self.pass_lines(lines, count)
    }

    /// Writes typed rows. `places` is asked only if the writer wants to know.
    #[doc(hidden)]
    pub fn write_rows(&mut self, rows: &RecordBatch, places: impl FnOnce() -> Places) -> Result<()> {
        self.flush()?;
        let places = self.wants_places().then(places);
        self.write(rows.num_rows() as u64, places, |writer| writer.write_rows(rows))
    }

    /// Writes typed rows that all come from the place that was set last.
    #[doc(hidden)]
    pub fn write_rows_of_place(&mut self, rows: &RecordBatch) -> Result<()> {
        self.flush()?;
        let places = self.trail.as_mut().map(|trail| trail.take(&b"\n".repeat(rows.num_rows())));
        self.write_rows(rows, || places.unwrap_or_default())
    }

    fn pass_lines(&mut self, lines: &[u8], count: u64) -> Result<()> {
        let places = self.trail.as_mut().map(|trail| trail.take(lines));
        self.write(count, places, |writer| writer.write_lines(lines))
    }

    /// Calls the writer, which is to write `count` records.
    fn write(
        &mut self,
        count: u64,
        places: Option<Places>,
        write: impl FnOnce(Writer<'_>) -> Result<()>,
    ) -> Result<()> {
        self.reporter.check()?;
        self.wait_for_turn()?;
        if let Some(writer) = &mut self.writer {
            places.into_iter().for_each(|places| writer.note_places(places));
            write(*writer).inspect_err(|error| self.failure = Some(error.clone()))?;
            self.reporter.count_output(count);
            self.reporter.progress();
        }
        Ok(())
    }

    fn flush_if_due(&mut self) -> Result<()> {
        if self.mark.is_some() || self.due.is_none_or(|due| Instant::now() < due) {
            return self.flush_if_full();
        }
        self.due = Some(Instant::now() + HAND_OVER_PERIOD);
        self.flush()
    }

    #[inline]
    fn flush_if_full(&mut self) -> Result<()> {
        // A thread that would have to wait for its turn works on for a while instead.
        if self.lines.len() < BUFFER || (self.is_waiting() && self.lines.len() < 32 * BUFFER) {
            return Ok(());
        }
        match self.mark {
            None => self.flush(),
            Some((start, _)) if self.lines.len() - start <= MAX_HELD => Ok(()),
            Some(_) => {
                let limit = Size(MAX_HELD as u64);
                let message = format!("one record gave more than {limit} of output, the limit with badRecords.max");
                Err(Error::new(Reason::BadOutput, message))
            }
        }
    }

    #[doc(hidden)]
    pub fn flush(&mut self) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.report_counters()?;
        if self.lines.is_empty() {
            return Ok(());
        }
        let mut lines = std::mem::take(&mut self.lines);
        let count = std::mem::take(&mut self.count);
        let written = self.pass_lines(&lines, count);
        lines.clear();
        self.lines = lines;
        written
    }

    pub(crate) fn report_counters(&mut self) -> Result<()> {
        let mut counters = self.counters.iter_mut();
        counters.try_for_each(|(group, name, by)| self.reporter.increment(group, name, std::mem::take(by)))
    }

    /// Holds back what follows, until it is kept or taken back.
    #[inline]
    pub(crate) fn hold(&mut self) {
        self.mark = Some((self.lines.len(), self.count));
        self.increments.clear();
    }

    #[inline]
    pub(crate) fn keep(&mut self) -> Result<()> {
        self.mark = None;
        self.flush_if_full()
    }

    pub(crate) fn take_back(&mut self) {
        let Some((length, count)) = self.mark.take() else { return };
        self.lines.truncate(length);
        self.count = count;
        for (index, by) in self.increments.drain(..) {
            self.counters[index].2 = self.counters[index].2.saturating_sub(by);
        }
    }

    fn is_waiting(&self) -> bool {
        self.writer.is_none() && self.turns.is_some()
    }

    fn wait_for_turn(&mut self) -> Result<()> {
        if let (None, Some(turns)) = (&self.writer, &self.turns) {
            self.writer = Some(turns.recv().map_err(|_| self.another_thread_failed())?);
        }
        Ok(())
    }

    /// Waits for this thread's turn, writes all that it holds, and gives up the writer for the next thread.
    pub(crate) fn end_turn(&mut self) -> Result<Writer<'w>> {
        self.wait_for_turn()?;
        self.flush()?;
        self.writer.take().ok_or_else(|| self.another_thread_failed())
    }

    /// A thread that fails cancels the attempt before it lets go of its channels, so the reason is there.
    pub(crate) fn another_thread_failed(&self) -> Error {
        self.reporter.check().err().unwrap_or_else(|| Error::new(Reason::MapperFailed, "a mapper thread ended early"))
    }
}

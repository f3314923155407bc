//! One attempt's exchange with its interpreters. Replies are taken in the order of the requests, so the output keeps
//! the input's order.

use std::collections::VecDeque;
use std::sync::Arc;

use mapjob_formats::rows_as_json;
use mapjob_formats::typed::rows_with_bytes;
use mapjob_mapper::internal::{OwnedKey, RecordKind};
use mapjob_mapper::{BadRecord, Block, Keys, Origin, Output, Record, RecordBatch, Records, TaskContext, ValueType};
use mapjob_model::Result;
use mapjob_model::spec::Python;

use super::batch_starts::{BatchStarts, Start};
use super::frame::{Frame, Function, Reply};
use super::interpreter::{Interpreter, next_frame};
use super::metered::Metered;
use super::request::Request;
use super::results::Results;
use super::row_type::RowType;
use super::shim::marks_records;
use crate::mappers::calls::{Batches, LARGEST_BATCH};

/// An interpreter works on one request while the next waits for it.
const REQUESTS_EACH: usize = 2;
/// The most records of a request to `map`, and about their bytes.
const MAP_REQUEST: (usize, usize) = (1024, 128 << 10);
/// A request of typed rows takes batch after batch up to about this many bytes, so that two of them fit a pipe.
const ROWS_REQUEST: usize = 384 << 10;

pub(super) struct Session<'a, 'w> {
    task: &'a TaskContext,
    python: &'a Python,
    function: Function,
    kind: RecordKind,
    interpreters: &'a mut [Interpreter],
    results: Results<'a, 'w>,
    /// If it is set, a request is one call, and it sends them.
    metered: Option<Metered<'a>>,
    /// Set if batches of records go into a journal.
    batches: Option<Batches<HeldRecord>>,
    /// That of the piece in hand, and of all records in `next`.
    row_type: Option<Arc<RowType>>,
    /// The request that is being filled.
    next: Request,
    /// The requests under way, oldest first, each with its interpreter.
    sent: VecDeque<(usize, Request)>,
    sent_records: usize,
    /// How many typed rows of the piece in hand have been added.
    rows_of_piece: u64,
    /// The columns of typed input, for a split that turns out to have no rows.
    no_rows: Option<(Origin, RecordBatch)>,
}

struct HeldRecord {
    origin: Origin,
    key: OwnedKey,
    value: Vec<u8>,
    start: Start,
}

impl HeldRecord {
    fn record(&self) -> Record<'_> {
        Record { key: self.key.as_key(), value: &self.value }
    }
}

impl<'a, 'w> Session<'a, 'w> {
    pub(super) fn new(
        task: &'a TaskContext,
        python: &'a Python,
        function: Function,
        interpreters: &'a mut [Interpreter],
        metered: Option<Metered<'a>>,
        output: &'a mut Output<'w>,
    ) -> Self {
        Self {
            task,
            python,
            function,
            kind: task.stage.takes.kind,
            interpreters,
            results: Results::new(task, output),
            batches: metered.as_ref().filter(|metered| metered.starts.is_some()).map(Metered::batches),
            metered,
            row_type: None,
            next: Request::default(),
            sent: VecDeque::new(),
            sent_records: 0,
            rows_of_piece: 0,
            no_rows: None,
        }
    }

    pub(super) fn begin_piece(&mut self, row_type: Option<ValueType>) -> Result<()> {
        let marked = || self.task.stage.takes.has_marks.then(RowType::marked);
        let row_type = row_type.as_ref().and_then(RowType::new).or_else(marked).map(Arc::new);
        if row_type != self.row_type {
            self.send()?;
            self.row_type = row_type;
        }
        Ok(())
    }

    pub(super) fn add(&mut self, origin: &Origin, block: Block<'_>, keys: Keys<'_>) -> Result<()> {
        match block {
            Block::Text(records) => self.add_records(origin, records),
            Block::Rows(rows) if self.function == Function::MapArrow => self.add_rows(origin, rows),
            Block::Rows(rows) => self.add_as_values(origin, &rows, keys),
            Block::Bad(_) => unreachable!("the input reports bad records itself"),
        }
    }

    fn add_records(&mut self, origin: &Origin, records: Records<'_>) -> Result<()> {
        self.results.change_backlog(records.count, 0);
        if self.batches.is_some() {
            return records.iter().try_for_each(|record| self.hold(origin, record));
        }
        let mut limit = self.limit();
        for record in records.iter() {
            self.push(origin, record)?;
            if self.next.count >= limit.0 || self.next.size() >= limit.1 {
                self.send()?;
                limit = self.limit();
            }
        }
        if self.function == Function::Map && self.sent.len() < self.interpreters.len() {
            self.send()?;
        }
        Ok(())
    }

    /// For typed rows that stand for their JSON. Their calls are not metered.
    fn add_as_values(&mut self, origin: &Origin, rows: &RecordBatch, mut keys: Keys<'_>) -> Result<()> {
        let add_json = |session: &mut Self, rows: &RecordBatch, keys: &mut Keys<'_>| {
            rows_as_json(rows, |bytes, count| {
                let own = std::mem::replace(keys, keys.after(count, 0));
                session.add_records(origin, Records { bytes, terminator: b"\n", count, keys: own })
            })
        };
        let Some(each) = rows_with_bytes(rows)? else { return add_json(self, rows, &mut keys) };
        for row in each {
            let key = keys.of_row(0).map_or(OwnedKey::Unknown, OwnedKey::from);
            if !self.next.push_with_bytes(origin, key, &row, self.row_type.as_ref()) {
                add_json(self, &row.whole, &mut keys)?;
                continue;
            }
            keys = keys.after(1, 0);
            self.results.change_backlog(1, 0);
            let (most_records, most_bytes) = self.limit();
            if self.next.count >= most_records || self.next.size() >= most_bytes {
                self.send()?;
            }
        }
        Ok(())
    }

    fn push(&mut self, origin: &Origin, record: Record<'_>) -> Result<()> {
        let Err(why) = self.next.push(origin, record, self.kind, self.row_type.as_ref()) else { return Ok(()) };
        let error = format!("the record cannot be given to Python: {why}");
        self.results.change_backlog(0, 1);
        let bad = BadRecord { key: record.key.to_string(), error, bytes: record.value.into() };
        self.task.reporter.bad_record(&origin.source, bad)
    }

    fn hold(&mut self, origin: &Origin, record: Record<'_>) -> Result<()> {
        let has_lasting_text = self.kind != RecordKind::Path;
        let Some(starts) = self.starts() else { return Ok(()) };
        let start = starts.at_record(origin, record, has_lasting_text)?;
        if start.saved_length.is_some() {
            self.send_batches(true)?;
        }
        // A record that Python cannot be given takes no place in a batch.
        if Request::default().push(origin, record, self.kind, self.row_type.as_ref()).is_err() {
            return self.push(origin, record);
        }
        let held = HeldRecord { origin: origin.clone(), key: record.key.into(), value: record.value.into(), start };
        if let Some(batches) = &mut self.batches {
            batches.push(held, record.value.len(), start.saved_length);
        }
        self.send_batches(false)
    }

    /// Sends the held batches that are full, or with `is_last` all.
    fn send_batches(&mut self, is_last: bool) -> Result<()> {
        while let (Some(batches), Some(metered)) = (&mut self.batches, &self.metered) {
            let request_of = |batch: &[HeldRecord]| {
                let mut request = Request::default();
                for held in batch {
                    request.push(&held.origin, held.record(), self.kind, self.row_type.as_ref()).ok();
                }
                request
            };
            let Some(cut) = batches.next(is_last, |batch| metered.has_answer(&request_of(batch)))? else { break };
            self.next = request_of(&cut.records);
            self.next.start = cut.is_new.then(|| cut.records[0].start);
            self.send()?;
        }
        Ok(())
    }

    fn add_rows(&mut self, origin: &Origin, rows: RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            self.no_rows = Some((origin.clone(), rows));
            return Ok(());
        }
        self.results.change_backlog(rows.num_rows() as u64, 0);
        let mut start = 0;
        let row_size = rows.get_array_memory_size().div_ceil(rows.num_rows());
        while start < rows.num_rows() {
            let row = self.rows_of_piece;
            if let Some(starts) = self.starts() {
                let start = starts.at_row(origin, row)?;
                self.reach(start)?;
            }
            let batch_size = self.limit().0;
            let most = (batch_size - self.next.count % batch_size).min(rows.num_rows() - start);
            let length = self.starts().map_or(Ok(most), |starts| starts.rows_before_next(origin, row, most))?;
            self.next.push_rows(origin, rows.slice(start, length), row, length * row_size);
            start += length;
            self.rows_of_piece += length as u64;
            let is_full = self.metered.is_some() || self.next.size() >= ROWS_REQUEST || self.next.count >= self.share();
            if self.next.count.is_multiple_of(batch_size) && is_full {
                self.send()?;
            }
        }
        Ok(())
    }

    fn starts(&mut self) -> Option<&mut BatchStarts> {
        self.metered.as_mut()?.starts.as_mut()
    }

    /// Comes before typed rows are added. The batch in hand ends where a saved one starts.
    fn reach(&mut self, start: Start) -> Result<()> {
        if start.saved_length.is_some() {
            self.send()?;
        }
        if self.next.is_empty() {
            self.next.start = Some(start);
        }
        Ok(())
    }

    /// A batch holds the records of one file, unless the files are the records.
    pub(super) fn end_piece(&mut self) -> Result<()> {
        self.rows_of_piece = 0;
        let takes_batches = matches!(self.function, Function::MapBatch | Function::MapArrow);
        if takes_batches && (self.kind != RecordKind::Path || self.task.stage.gives.may_need_files) {
            self.send_batches(true)?;
            self.send()?;
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        self.send_batches(true)?;
        self.send()?;
        // The part needs its columns, and only the function can tell them.
        if let Some((origin, rows)) = self.no_rows.take()
            && self.sent_records == 0
            && self.task.stage.gives.takes_types
        {
            self.next.push_rows(&origin, rows, 0, 0);
            self.send()?;
        }
        while !self.sent.is_empty() {
            self.take_replies()?;
        }
        if let Some(metered) = &mut self.metered {
            metered.finish(self.interpreters, &mut self.results)?;
        }
        self.results.finish()
    }

    /// For an attempt that has failed, or has been told to stop.
    pub(super) fn stop(&mut self) {
        if let Some(metered) = &mut self.metered {
            metered.stop(self.interpreters);
        }
    }

    /// The most records of the next request, and about the most bytes.
    fn limit(&self) -> (usize, usize) {
        if let Some(metered) = &self.metered {
            let saved_length = self.next.start.and_then(|start| start.saved_length);
            return (saved_length.unwrap_or(metered.records_each), LARGEST_BATCH);
        }
        let concurrency = self.python.concurrency as usize;
        let (least, most, bytes) = match self.function {
            Function::MapBatch | Function::MapArrow => return (self.python.batch_size as usize, LARGEST_BATCH),
            Function::Map => (1, MAP_REQUEST.0, MAP_REQUEST.1),
            // Fewer calls are under way as a request runs out, so it is long beside their number.
            Function::AsyncMap => (concurrency, MAP_REQUEST.0.max(32 * concurrency), LARGEST_BATCH),
        };
        (self.share().clamp(least, most), bytes)
    }

    /// How many records one process may be given at once. Shares start small, so that a few slow records still keep
    /// every process busy.
    fn share(&self) -> usize {
        match self.interpreters.len() {
            1 => usize::MAX,
            processes => self.sent_records / (16 * processes),
        }
    }

    fn send(&mut self) -> Result<()> {
        if self.next.is_empty() {
            return Ok(());
        }
        self.sent_records += self.next.count;
        if let Some(metered) = &mut self.metered {
            return metered.call(std::mem::take(&mut self.next), self.interpreters, &mut self.results);
        }
        if self.sent.len() == REQUESTS_EACH * self.interpreters.len() {
            self.take_replies()?;
        }
        let index = self.sent.back().map_or(0, |(last, _)| (last + 1) % self.interpreters.len());
        let mut request = std::mem::take(&mut self.next);
        request.send(&mut self.interpreters[index], 0)?;
        self.sent.push_back((index, request));
        Ok(())
    }

    /// Waits until the oldest request is answered in full.
    fn take_replies(&mut self) -> Result<()> {
        let Some((index, request)) = self.sent.pop_front() else { return Ok(()) };
        let wants_places = self.results.wants_places();
        let has_marks = marks_records(&self.task.stage) && matches!(self.function, Function::Map | Function::AsyncMap);
        let mut finished = 0;
        loop {
            let frame = next_frame(self.interpreters, index, &self.task.reporter)?;
            let reply = Frame(&frame).reply()?;
            self.results
                .write(&reply, |marks| wants_places.then(|| request.place(has_marks.then_some(finished + marks))))?;
            self.results.note(&reply, &request, &mut finished)?;
            if let Reply::EndOfRequest(_) = reply {
                return Ok(());
            }
        }
    }
}

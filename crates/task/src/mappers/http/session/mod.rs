//! One attempt's records on their way to the service, and its replies on their way to the output.

mod blame;
mod unread;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mapjob_mapper::internal::{FirstFailures, Meter};
use mapjob_mapper::{BadRecord, Input, Origin, Output, Record, Records, TaskContext};
use mapjob_model::outage::Wait;
use mapjob_model::{Error, Reason, Result, ValueType};
use serde::de::IgnoredAny;

use super::answers::Answers;
use super::batch::{Batch, Call, Member};
use super::dispatcher::Dispatcher;
use super::exchange::Caller;
use super::filters::{Fault, Filters, Programs};
use super::reply::{Complaint, Manner};
use super::reply_check::ReplyCheck;
use super::saved_calls::SavedCalls;
use super::service::Service;
use super::suspects::Suspects;
use crate::mappers::calls::{Batches, Reorder};

/// So many calls, with about so many bytes of records, wait for a place among those in flight.
const MOST_QUEUED: (usize, usize) = (1024, 8 << 20);
const TICK: Duration = Duration::from_millis(50);
/// With plenty of calls queued, answers gather for this long. To be woken for each would slow the network's thread.
const GATHERING: Duration = Duration::from_millis(1);

const NO_TIMEOUT: &str = "the service has not answered. Set mapper.http.timeout, or raise progressTimeout";

pub(super) struct Session<'a, 'w> {
    task: &'a TaskContext,
    service: &'a Service,
    filters: Filters<'a>,
    answers: &'a Answers,
    dispatcher: Dispatcher,
    output: &'a mut Output<'w>,
    reorder: Reorder,
    batches: Batches<Member>,
    /// How many records have gone into batches.
    batched: u64,
    /// The calls that have no answer yet, and the bytes of their records.
    open: (usize, usize),
    /// The records that have been read, and are not yet mapped or found bad.
    backlog: u64,
    saved: SavedCalls<'a>,
    suspects: Suspects,
    /// A call that is kept back for the end of the split.
    witness: Option<Call>,
    /// Set while a streak of refusals is waited out.
    outage: Option<Wait>,
    /// Whether a filter asks for the name of the file, so that a batch must have only one.
    keeps_files_apart: bool,
    failures: FirstFailures,
    /// On how many replies to a single record `result` has failed.
    failed_results: u64,
    /// The batches on whose replies it has failed, while it has not yet worked on any.
    unread: VecDeque<Batch>,
    /// The records of the one that is being halved all the same.
    probed: Range<u64>,
    /// How many suspects have been blamed.
    blamed: u64,
    lines: Vec<u8>,
    /// That of the records being read.
    row_type: Option<Arc<ValueType>>,
}

impl<'a, 'w> Session<'a, 'w> {
    pub fn new(
        task: &'a TaskContext,
        service: &'a Arc<Service>,
        programs: &'a Arc<Programs>,
        meter: Meter,
        output: &'a mut Output<'w>,
    ) -> Result<Self> {
        let http = &service.http;
        let mut filters = http.url_from.iter().chain([&http.body, &http.result]);
        Ok(Self {
            task,
            service,
            filters: Filters::new(programs, service, task),
            answers: &programs.answers,
            batches: Batches::new(&meter, task.stage.takes.keys, http.batch_size as usize),
            saved: SavedCalls::new(service, meter.clone(), task.stage.takes.keys),
            dispatcher: Dispatcher::new(Caller::new(service, ReplyCheck::new(service, programs, task), meter, task))?,
            output,
            reorder: Reorder::new(&task.scratch),
            batched: 0,
            open: (0, 0),
            backlog: 0,
            suspects: Suspects::default(),
            witness: None,
            outage: None,
            blamed: 0,
            keeps_files_apart: task.stage.gives.may_need_files
                || filters.any(|filter| filter.contains("input_filename")),
            failures: FirstFailures::OF_RECORDS,
            failed_results: 0,
            unread: VecDeque::new(),
            probed: 0..0,
            lines: Vec::new(),
            row_type: None,
        })
    }

    pub fn read(&mut self, input: &mut Input) -> Result<()> {
        while input.next_origin()?.is_some() {
            self.row_type = input.row_type().and_then(|row| row.decimals_and_bytes()).map(Arc::new);
            input.read_text(|origin, records| self.add(origin, records))?;
        }
        Ok(())
    }

    fn add(&mut self, origin: &Origin, records: Records<'_>) -> Result<()> {
        let source = Arc::<str>::from(&*origin.source);
        self.filters.check(origin, records)?;
        if self.keeps_files_apart && self.batches.last().is_some_and(|last| last.source != source) {
            self.send(true)?;
        }
        self.backlog += records.count;
        for record in records.iter() {
            let Some(member) = self.member(&source, record)? else {
                self.backlog -= 1;
                continue;
            };
            let saved_length = self.saved.batch_length(&member)?;
            if saved_length.is_some() {
                self.send(true)?;
            }
            let bytes = member.text.len();
            self.batches.push(member, bytes, saved_length);
            self.send(false)?;
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.send(true)?;
        self.take_answers(|session| session.open.0 > 0 || session.witness.is_some() || !session.suspects.is_empty())?;
        self.filters.finish()?;
        if let Some(streak) = self.answers.blanks().and_then(|blanks| blanks.doubtful_streak()) {
            let message = format!(
                "after earlier values, the last {streak} replies had nothing for mapper.http.result, as from an account \
                 that has run dry. Top it up and go on, and they are asked for again. If there is nothing to find for these \
                 records, put `// null` after each field that result reads, and write a list as `(.data // [])[]`; the \
                 journal has kept the replies"
            );
            return Err(self.service.error(Reason::AccessDenied, &message));
        }
        // Until the process has mapped a record, the job's author is more likely at fault than the records, and
        // committing would drop the replies that a mended `result` needs.
        let Some(failures) = self.failures.count().filter(|_| !self.service.has_mapped.load(Relaxed)) else {
            return Ok(());
        };
        let advice = if self.failed_results >= FirstFailures::UNEXPLAINED_CALLS {
            "mend mapper.http.result, which then gets the replies that the journal has kept"
        } else if self.blamed >= FirstFailures::UNEXPLAINED_CALLS || failures >= FirstFailures::SMALLEST_SPLIT_OF_CALLS
        {
            "check url, urlFrom and body of mapper.http, and the account. If the records are at fault, allow maxFailedSplits"
        } else {
            return Ok(());
        };
        let message = format!(
            "all {failures} records of the split were bad ones, so it is not committed; the log has the details. Read them, and {advice}"
        );
        Err(Error::new(Reason::MapperFailed, message))
    }

    /// `None` for a blank line, and for a record that cannot be given to a filter.
    fn member(&mut self, source: &Arc<str>, record: Record<'_>) -> Result<Option<Member>> {
        let feed = &self.task.stage.takes;
        let is_line = !feed.kind.is_row(record.value);
        // Text such as `1,2` would pass for two records of a batch.
        let is_checked = feed.is_unparsed && !is_line && self.service.http.batch_size > 1;
        let error = match str::from_utf8(record.value) {
            Ok(text) if text.trim_ascii().is_empty() => return Ok(None),
            Ok(text) if is_checked && serde_json::from_str::<IgnoredAny>(text).is_err() => "the record is not JSON",
            Ok(text) => {
                let key = record.key.to_string();
                let repeat = self.saved.repeat_of(record);
                return Ok(Some(Member {
                    source: source.clone(),
                    row_type: self.row_type.clone(),
                    key,
                    text: text.into(),
                    is_line,
                    repeat,
                }));
            }
            Err(_) => "the record is not UTF-8; name the file's encoding in `input.files.encoding`",
        };
        let bad = BadRecord { key: record.key.to_string(), error: error.into(), bytes: record.value.into() };
        self.task.reporter.bad_record(source, bad).map(|()| None)
    }

    /// Sends the batches that are full, or with `is_last` all.
    fn send(&mut self, is_last: bool) -> Result<()> {
        loop {
            let is_saved = |members: &[Member]| {
                let batch = Batch { members: members.into(), ..Batch::default() };
                let Ok(Some((path, body))) = self.filters.request(&batch) else { return Ok(false) };
                Ok(!self.dispatcher.caller().meter.saved(&self.saved.call(batch, path, body).key)?.is_empty())
            };
            let Some(cut) = self.batches.next(is_last, is_saved)? else { return Ok(()) };
            let batch = Batch { first: self.batched, members: cut.records, ..Batch::default() };
            self.batched = batch.range().1;
            if cut.is_new {
                self.saved.save_length(&batch);
            }
            self.start(batch)?;
            self.take_answers(|session| session.is_full(1) || session.holds_too_many())?;
        }
    }

    /// Whether calls wait for more than this part of what is allowed, or their results do.
    fn is_full(&self, part: usize) -> bool {
        let queued = self.open.0.saturating_sub(self.service.http.concurrency as usize);
        queued >= MOST_QUEUED.0 / part || queued > 0 && self.open.1 > MOST_QUEUED.1 || self.reorder.is_full()
    }

    /// Takes the answers that have come, and waits for more as long as `must_wait` holds.
    fn take_answers(&mut self, must_wait: impl Fn(&Self) -> bool) -> Result<()> {
        let reporter = &self.task.reporter;
        let mut wait = Duration::ZERO;
        loop {
            reporter.check()?;
            if let Some((batch, outcome)) = self.dispatcher.next(std::mem::take(&mut wait))? {
                self.open = (self.open.0 - 1, self.open.1 - batch.size());
                self.conclude(batch, outcome)?;
                continue;
            }
            self.release_outlived()?;
            reporter.set_backlog(self.backlog);
            if self.halve_unread()? {
                continue;
            }
            if !must_wait(self) && self.unread.is_empty() {
                return Ok(());
            }
            if self.open.0 == 0 && self.judge()? {
                continue;
            }
            match self.service.http.timeout.0.is_zero() {
                true => reporter.set_wait(reporter.wait().or(Some(NO_TIMEOUT))),
                false if self.dispatcher.caller().has_request_in_flight() => reporter.tick(),
                false => {}
            }
            if self.is_full(2) {
                std::thread::sleep(GATHERING);
            }
            wait = TICK;
        }
    }

    fn start(&mut self, mut batch: Batch) -> Result<()> {
        let request = self.filters.request(&batch).and_then(|request| {
            batch.left_out = if request.is_some() { self.filters.left_out(&batch)? } else { Vec::new() };
            Ok(request)
        });
        let (path, body) = match request {
            Ok(Some(request)) => request,
            Ok(None) => return self.release(&batch, false),
            Err(Fault::Bad(complaint)) => return self.narrow(batch, complaint),
            Err(Fault::Fatal(error)) => return Err(error),
        };
        let mut call = self.saved.call(batch, path, body);
        let mut saved = self.saved.get(&call)?;
        if let Some(mut blanks) = self.answers.blanks().filter(|_| saved.was_doubted) {
            saved.replies.retain(|reply| !self.answers.is_blank(reply, &call));
            call.idempotency_key = fastrand::u128(..).to_le_bytes();
            if saved.replies.is_empty() {
                blanks.note_earlier_doubt();
            }
        }
        let check = &self.dispatcher.caller().check;
        let mut answers =
            saved.replies.iter().filter_map(|reply| match check.trouble(reply, Manner::default(), &call) {
                Ok(Some(_)) => None,
                judged => Some(judged.map(|_| reply)),
            });
        if let Some(reply) = answers.next().transpose()? {
            self.task.reporter.count(|counters| counters.calls.reused += 1);
            self.service.health().has_answered = true;
            let is_blank = self.answers.is_blank(reply, &call);
            self.answers.blanks().iter_mut().for_each(|blanks| blanks.note_saved(is_blank));
            return self.take(call.batch, reply);
        }
        if saved.was_refused && call.batch.members.len() > 1 {
            return self.halve(call.batch, true);
        }
        self.submit_or_keep(call, &saved)
    }

    fn submit(&mut self, call: Call) {
        self.open = (self.open.0 + 1, self.open.1 + call.batch.size());
        self.dispatcher.submit(call);
    }

    fn take(&mut self, batch: Batch, reply: &str) -> Result<()> {
        self.suspects.note_answer(&batch);
        match self.filters.results(&batch, reply, &mut self.lines) {
            Ok(()) => self.release(&batch, true),
            Err(Fault::Bad(complaint)) => self.cope_with_failed_result(batch, complaint),
            Err(Fault::Fatal(error)) => Err(error),
        }
    }

    /// Halves a batch until a record fails alone.
    fn narrow(&mut self, batch: Batch, complaint: Complaint) -> Result<()> {
        if batch.members.len() == 1 {
            return self.pass_over(&batch, complaint);
        }
        self.halve(batch, false)
    }

    fn halve(&mut self, batch: Batch, is_suspect: bool) -> Result<()> {
        batch.halves(is_suspect).into_iter().rev().try_for_each(|half| self.start(half))
    }

    fn pass_over(&mut self, batch: &Batch, Complaint { error, detail }: Complaint) -> Result<()> {
        let Member { source, key, text, .. } = &batch.members[0];
        let bad = BadRecord { key: key.clone(), error: error.clone(), bytes: text.as_bytes().into() };
        self.task.reporter.bad_record_with(source, bad, &detail)?;
        if self.failures.note_failure() {
            let records = self.failures.limit;
            let message =
                format!("each of the first {records} records was a bad one: {error}; the log has the details");
            return Err(Error::new(Reason::MapperFailed, message));
        }
        self.release(batch, false)
    }

    fn release(&mut self, batch: &Batch, has_lines: bool) -> Result<()> {
        self.backlog -= batch.members.len() as u64;
        if has_lines && self.failures.note_success() {
            self.service.has_mapped.store(true, Relaxed);
        }
        self.task.reporter.tick();
        let lines = if has_lines { &self.lines[..] } else { &[] };
        let place = self.output.wants_places().then(|| batch.place());
        self.reorder.put(batch.range(), lines, place, |lines, place| {
            self.output.set_place(place)?;
            self.output.emit_lines(lines)
        })
    }
}

//! Calls that cost something: each keeps to `rateLimit`, and what it gives reaches the journal as soon as it ends.
//!
//! A request is one call, and goes only to an interpreter that can start it at once. An entry in the journal is the
//! frames with which the interpreter answered it. A call that made a bad record has none, and so is made again.

use std::collections::HashMap;
use std::fs::File;
use std::time::{Duration, Instant};

use mapjob_mapper::internal::{CallKey, Meter, Place, Stage, is_refusal};
use mapjob_mapper::{Reporter, TaskContext};
use mapjob_model::Result;
use mapjob_model::spec::Object;

use super::batch_starts::BatchStarts;
use super::frame::{Frame, Function, Message, Reply, garbled};
use super::interpreter::{IN_A_CALL, Interpreter, listen};
use super::request::Request;
use super::results::Results;
use crate::mappers::calls::{Batches, CallDigest, Reorder, save_length};
use crate::subprocess::process::TICK;

/// A batch is at most this part of `rateLimit.count`, since its records go all at once.
const BATCHES_A_PERIOD: u32 = 10;
/// It changes when the frames do, so that no entry of another release is misread.
const FRAMES_VERSION: &str = "1";

pub(super) struct Metered<'a> {
    task: &'a TaskContext,
    meter: Meter,
    /// Of the code and its settings.
    digest: CallDigest,
    /// The most records of one call.
    pub records_each: usize,
    /// Set for a function that takes batches, with a journal.
    pub starts: Option<BatchStarts>,
    /// The most calls that one interpreter has under way.
    calls_each: usize,
    lanes: Vec<Lane>,
    reorder: Reorder,
    calls: u64,
    /// How many of the journal's answers to each key have been used. Equal rows of a table share a key.
    reused: HashMap<CallKey, usize>,
}

/// What one interpreter has in hand.
#[derive(Default)]
struct Lane {
    open: HashMap<u32, Open>,
    /// Those since the last end of a request. They belong to the one that ends next.
    frames: Vec<u8>,
}

struct Open {
    number: u64,
    request: Request,
    key: CallKey,
}

impl<'a> Metered<'a> {
    pub fn new(task: &'a TaskContext, meter: Meter, function: Function, interpreters: usize) -> Self {
        let python = task.stage.mapper.as_ref().and_then(|mapper| mapper.python.as_ref());
        let (batch_size, concurrency) = python.map_or((1, 1), |python| (python.batch_size, python.concurrency));
        let largest_batch = task.stage.rate_limit.map_or(u32::MAX, |limit| (limit.count / BATCHES_A_PERIOD).max(1));
        let (records_each, calls_each) = match function {
            Function::Map => (1, 1),
            Function::AsyncMap => (1, concurrency as usize),
            Function::MapBatch | Function::MapArrow => (batch_size.min(largest_batch) as usize, 1),
        };
        let digest = code_digest(&task.stage);
        let lanes = (0..interpreters).map(|_| Lane::default()).collect();
        let reorder = Reorder::new(&task.scratch);
        let takes_batches = matches!(function, Function::MapBatch | Function::MapArrow);
        let starts = (takes_batches && meter.journal.is_some())
            .then(|| BatchStarts::new(&meter, digest.clone().and(batch_size.to_le_bytes()), task.stage.takes.keys));
        Self { task, meter, digest, records_each, starts, calls_each, lanes, reorder, calls: 0, reused: HashMap::new() }
    }

    pub fn batches<T>(&self) -> Batches<T> {
        Batches::new(&self.meter, self.task.stage.takes.keys, self.records_each)
    }

    pub fn has_answer(&self, request: &Request) -> Result<bool> {
        Ok(!self.meter.saved(&self.key_of(request)?)?.is_empty())
    }

    fn key_of(&self, request: &Request) -> Result<CallKey> {
        Ok(request.add_to(self.digest.clone(), self.task.stage.takes.kind)?.key())
    }

    pub fn call(&mut self, mut request: Request, all: &mut [Interpreter], results: &mut Results<'_, '_>) -> Result<()> {
        let reporter = &self.task.reporter;
        let number = self.calls;
        self.calls += 1;
        let key = match self.meter.journal {
            Some(_) => self.key_of(&request)?,
            None => CallKey::default(),
        };
        if let Some(entry) = self.earlier_answer(key)? {
            reporter.count(|counters| counters.calls.reused += 1);
            self.take(&Open { number, request, key }, &entry[1..], results)?;
            let is_idle = self.lanes.iter().all(|lane| lane.open.is_empty());
            return if is_idle { reporter.check() } else { self.take_replies(all, Duration::ZERO, results) };
        }
        let mut owed = request.count as u64;
        let index = loop {
            reporter.check()?;
            let freest = (0..all.len()).min_by_key(|index| self.lanes[*index].open.len());
            let free =
                freest.filter(|index| self.lanes[*index].open.len() < self.calls_each && !self.reorder.is_full());
            let wait = match free.map(|index| (index, self.meter.wait_before_call(&mut owed, reporter))) {
                Some((index, None)) => break index,
                Some((_, Some(wait))) => wait,
                None => {
                    reporter.set_wait(Some(IN_A_CALL));
                    TICK
                }
            };
            self.take_replies(all, wait, results)?;
        };
        request.send(&mut all[index], number as u32)?;
        self.lanes[index].open.insert(number as u32, Open { number, request, key });
        Ok(())
    }

    fn earlier_answer(&mut self, key: CallKey) -> Result<Option<Vec<u8>>> {
        let used = self.reused.get(&key).copied().unwrap_or_default();
        let answer = self.meter.saved(&key)?.into_iter().filter(|entry| !is_refusal(entry)).nth(used);
        if answer.is_some() {
            self.reused.insert(key, used + 1);
        }
        Ok(answer)
    }

    pub fn finish(&mut self, all: &mut [Interpreter], results: &mut Results<'_, '_>) -> Result<()> {
        while self.lanes.iter().any(|lane| !lane.open.is_empty()) {
            self.task.reporter.check()?;
            self.task.reporter.set_wait(Some(IN_A_CALL));
            self.take_replies(all, TICK, results)?;
        }
        Ok(())
    }

    /// Gives the calls under way the journal's grace to reach it.
    pub fn stop(&mut self, all: &mut [Interpreter]) {
        let since = Instant::now();
        // The attempt's own may be cancelled, and would end every wait.
        let reporter = Reporter::new(0, None);
        while self.meter.is_in_grace(since, &self.task.reporter) && self.lanes.iter().any(|lane| !lane.open.is_empty())
        {
            for index in 0..all.len() {
                let mut hear = || -> Result<()> {
                    while self.next_ended(index, &mut all[index], &reporter)?.is_some() {}
                    let is_idle = self.lanes[index].open.is_empty();
                    if is_idle { Ok(()) } else { listen(&mut all[index..=index], 0..1, TICK / 10, &reporter) }
                };
                if hear().is_err() {
                    self.lanes[index].open.clear();
                }
            }
        }
    }

    fn take_replies(&mut self, all: &mut [Interpreter], time: Duration, results: &mut Results<'_, '_>) -> Result<()> {
        listen(all, 0..all.len(), time, &self.task.reporter)?;
        for (index, interpreter) in all.iter_mut().enumerate() {
            while let Some((call, frames)) = self.next_ended(index, interpreter, &self.task.reporter)? {
                self.take(&call, &frames, results)?;
            }
        }
        Ok(())
    }

    /// A call of which all frames have come, with those. It is in the journal by then.
    fn next_ended(
        &mut self,
        index: usize,
        from: &mut Interpreter,
        reporter: &Reporter,
    ) -> Result<Option<(Open, Vec<u8>)>> {
        let lane = &mut self.lanes[index];
        while let Some(frame) = from.take_frame(reporter)? {
            let number = match Frame(&frame).reply()? {
                // It is only a sign of life.
                Reply::Pickles { count: 0, body: [] } => continue,
                Reply::EndOfRequest(number) => Some(number),
                _ => None,
            };
            lane.frames.extend_from_slice(&frame);
            if let Some(number) = number {
                let call = lane.open.remove(&number).ok_or_else(garbled)?;
                let frames = std::mem::take(&mut lane.frames);
                if self.meter.journal.is_some() && !has_bad_record(&frames) {
                    if let Some(start) = call.request.start {
                        save_length(&self.meter, &start.key, call.request.count);
                    }
                    self.meter.save_answer(&call.key, &frames);
                }
                return Ok(Some((call, frames)));
            }
        }
        Ok(None)
    }

    /// Bad records count at once, so that a function that fails on all is not called on while a slow call is awaited.
    fn take(&mut self, call: &Open, frames: &[u8], results: &mut Results<'_, '_>) -> Result<()> {
        let mut finished = 0;
        Frame::all(frames).try_for_each(|frame| results.note(&frame.reply()?, &call.request, &mut finished))?;
        self.task.reporter.tick();
        let place = results.wants_places().then(|| call.request.place(None));
        let write = |frames: &[u8], place: Option<Place>| {
            Frame::all(frames).try_for_each(|frame| results.write(&frame.reply()?, |_| place.clone()))
        };
        self.reorder.put((call.number, call.number + 1), frames, place, write)
    }
}

fn has_bad_record(frames: &[u8]) -> bool {
    Frame::all(frames).any(|frame| matches!(frame.reply(), Ok(Reply::Message(Message::Bad { .. }))))
}

/// Results of other code are no results of this one. A file that cannot be read has kept Python from starting.
fn code_digest(stage: &Stage) -> CallDigest {
    let mut digest = CallDigest::default().and(FRAMES_VERSION).and([u8::from(stage.gives.takes_types)]);
    if stage.place > 0 {
        digest = digest.and([stage.place as u8]);
    }
    // Results for another function have marks.
    if stage.gives.is_for_python {
        digest = digest.and("marked");
    }
    let Some((mapper, python)) = stage.mapper.as_ref().and_then(|mapper| Some((mapper, mapper.python.as_ref()?)))
    else {
        return digest;
    };
    let literal: Vec<_> = mapper.env.iter().filter(|variable| variable.value_from.is_none()).collect();
    let digest = digest.and(serde_json::json!([python.source, python.requirements, mapper.image, literal]).to_string());
    let is_setting = |from: &Object| from.0.contains_key("configMapKeyRef");
    let settings = mapper.env.iter().filter(|variable| variable.value_from.as_ref().is_some_and(is_setting));
    let values = settings.map(|variable| std::env::var_os(&variable.name).unwrap_or_default().into_encoded_bytes());
    let digest = values.fold(digest, CallDigest::and);
    let with_file = python.file.as_ref().and_then(|file| digest.clone().and_all(File::open(file).ok()?).ok());
    with_file.unwrap_or(digest)
}

//! Finds the records that crash a command: by a guess from the lines that it printed, or else by halving.
//!
//! A mapper may buffer, so where it stopped proves nothing of which record is at fault, nor of which have been mapped.
//! Hence a run counts whole or not at all: every record is either in exactly one run that succeeded, or has crashed
//! the command alone.

use std::ops::Range;

use mapjob_mapper::internal::{FirstFailures, lock};
use mapjob_mapper::{Origin, Records};
use mapjob_model::{Reason, Result};

use super::member::Spawner;
use super::pool::ProcessPool;
use super::session::Session;
use super::spool::Spool;
use crate::subprocess::exit::Crash;
use crate::subprocess::machine::{self, Disk};

/// The command is started afresh when this much of its input is on disk.
const MAX_SPOOL: u64 = 1 << 30;
const MOST_CRASHES: u64 = FirstFailures::OF_PROCESSES.limit;
/// After so many wrong guesses in a row, a command is taken not to print one line for each record.
const MOST_MISSES: u32 = 2;

/// What an attempt has learnt of its command.
pub(super) struct Verdict {
    failures: FirstFailures,
    /// Searches that ended at a record that the command mapped after all.
    flukes: u64,
    misses: u32,
}

impl Verdict {
    pub const NONE: Self = Self { failures: FirstFailures::OF_PROCESSES, flukes: 0, misses: 0 };
}

pub(super) struct Narrowing<'a, 'scope, 'env, 'w> {
    spawner: Spawner<'scope, 'env, 'w>,
    /// The run that has been given all of `spool`.
    run: Option<ProcessPool<'scope, 'env, 'w>>,
    spool: Spool,
    /// How many lines the latest run that crashed had printed.
    printed: u64,
    verdict: &'a mut Verdict,
}

impl Session for Narrowing<'_, '_, '_, '_> {
    fn feed(&mut self, origin: &Origin, records: Records<'_>, stdin: &[u8]) -> Result<()> {
        self.spool.append(&origin.source, records, stdin)?;
        let run = match &mut self.run {
            Some(run) => run,
            none => none.insert(ProcessPool::start(self.spawner.clone())?),
        };
        if run.deal_new(records, stdin)? && self.spool.size() < MAX_SPOOL { Ok(()) } else { self.end() }
    }

    fn end(&mut self) -> Result<()> {
        let Some(mut run) = self.run.take() else { return Ok(()) };
        let all = 0..self.spool.count();
        if let Some(crash) = self.settle(run.finish()?, &all)? {
            if all.is_empty() {
                return Err(self.spawner.launch.failure(&crash));
            }
            self.expect_working_mapper()?;
            self.search(all)?;
        }
        self.spool.clear()
    }
}

impl<'a, 'scope, 'env, 'w> Narrowing<'a, 'scope, 'env, 'w> {
    pub(super) fn new(spawner: Spawner<'scope, 'env, 'w>, is_keyed: bool, verdict: &'a mut Verdict) -> Result<Self> {
        let spool = Spool::new(&spawner.task.scratch, is_keyed)?;
        Ok(Self { run: Some(ProcessPool::start(spawner.clone())?), spawner, spool, printed: 0, verdict })
    }

    /// Maps `suspects`, on which the latest run has crashed. Most commands print a line for each record, so the lines
    /// before the crash point to the bad one, which then costs three starts of the command.
    fn search(&mut self, mut suspects: Range<u64>) -> Result<()> {
        loop {
            let guess = suspects.start.saturating_add(self.printed);
            if self.verdict.misses >= MOST_MISSES || guess >= suspects.end || suspects.end - suspects.start == 1 {
                return self.narrow(suspects);
            }
            let is_clean_before = guess == suspects.start || self.map(suspects.start..guess)?;
            let is_guess_clean = self.map(guess..guess + 1)?;
            self.verdict.misses = if is_clean_before && !is_guess_clean { 0 } else { self.verdict.misses + 1 };
            suspects.start = guess + 1;
            match (suspects.end - suspects.start, is_clean_before && is_guess_clean) {
                (0, true) => return self.note_fluke(),
                (0, false) => return Ok(()),
                (_, true) => return self.narrow(suspects),
                (1, false) => return self.map(suspects).map(drop),
                (_, false) => {}
            }
            let crash = self.rerun(suspects.clone())?;
            if self.settle(crash, &suspects)?.is_none() {
                return Ok(());
            }
        }
    }

    /// Maps `suspects`, which are thought to hold a bad record. That is proved only by a run of that record alone.
    fn narrow(&mut self, suspects: Range<u64>) -> Result<()> {
        if suspects.end - suspects.start == 1 {
            return if self.map(suspects)? { self.note_fluke() } else { Ok(()) };
        }
        let middle = suspects.start.midpoint(suspects.end);
        match self.map(suspects.start..middle)? {
            true => self.narrow(middle..suspects.end),
            false => self.map(middle..suspects.end).map(drop),
        }
    }

    /// A command that can map only one record a run would otherwise be started once for each.
    fn note_fluke(&mut self) -> Result<()> {
        self.verdict.flukes += 1;
        if self.verdict.flukes < MOST_CRASHES {
            return Ok(());
        }
        let did = format!("crashed {MOST_CRASHES} times with no single record to blame; its stderr is in the log");
        Err(self.spawner.launch.error(Reason::MapperFailed, &did))
    }

    /// Maps `records`, less the bad ones. Returns whether the first run succeeded.
    fn map(&mut self, records: Range<u64>) -> Result<bool> {
        let is_alone = records.end - records.start == 1;
        let mut disk = Disk::watch(&self.spawner.task.scratch);
        let mut crash = self.rerun(records.clone())?;
        if is_alone && crash.as_ref().is_some_and(Crash::may_be_from_outside) {
            lock(self.spawner.sink).discard()?;
            crash = self.rerun(records.clone())?;
        }
        disk.sample();
        let Some(crash) = self.settle(crash, &records)? else { return Ok(true) };
        if !is_alone {
            return self.narrow(records).map(|()| false);
        }
        let (source, record) = self.spool.bad_record(records.start, format!("the mapper {}", crash.how()))?;
        machine::check_blame(&self.spawner.launch, &crash, &record.bytes)?;
        disk.check_after_failure(&self.spawner.launch, &crash.how())?;
        self.spawner.task.reporter.bad_record_with(source, record, &crash.stderr)?;
        Ok(false)
    }

    fn rerun(&self, records: Range<u64>) -> Result<Option<Crash>> {
        let mut run = ProcessPool::start(self.spawner.clone())?;
        self.spool.replay(records, |stdin, terminator| run.deal(stdin, terminator))?;
        run.finish()
    }

    /// Keeps what a run of `records` has said, unless it crashed.
    fn settle(&mut self, crash: Option<Crash>, records: &Range<u64>) -> Result<Option<Crash>> {
        match crash {
            Some(_) => self.printed = lock(self.spawner.sink).discard()?,
            None => lock(self.spawner.sink).keep()?,
        }
        if crash.is_none() && !records.is_empty() {
            self.verdict.failures.note_success();
        }
        Ok(crash)
    }

    /// Fails if the fault lies with the command and not with some records. What these runs say is thrown away.
    fn expect_working_mapper(&mut self) -> Result<()> {
        if self.verdict.failures.count().is_none() {
            return Ok(());
        }
        let probe = |records| self.rerun(records).and_then(|crash| lock(self.spawner.sink).discard().map(|_| crash));
        if let Some(crash) = probe(0..0)? {
            let given = match self.spawner.launch.end_of_split {
                Some(_) => "on the line of $MAPJOB_END_OF_SPLIT alone, which it must print back and not map",
                None => "even with no input",
            };
            let did = format!("fails {given}: it {}", crash.with_stderr());
            return Err(self.spawner.launch.error(Reason::MapperFailed, &did));
        }
        let count = self.spool.count();
        let mut failures = self.verdict.failures;
        let samples = count.min(MOST_CRASHES);
        for number in (1..=samples).map(|sample| sample * count / samples - 1) {
            let Some(crash) = probe(number..number + 1)? else {
                failures.note_success();
                break;
            };
            if failures.note_failure() {
                let how = crash.how();
                let did = format!(
                    "{how} on each of {MOST_CRASHES} records tried alone, and mapped none; its stderr is in the log"
                );
                return Err(self.spawner.launch.error(Reason::MapperFailed, &did));
            }
        }
        self.verdict.failures = failures;
        Ok(())
    }
}

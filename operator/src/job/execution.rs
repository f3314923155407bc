//! One run of a job: prepare, run the splits, finish.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mapjob_model::outage::timed_out;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::status::MapJobStatus;
use mapjob_model::task::JobId;
use mapjob_model::{Error, Reason, Result};
use mapjob_scheduler::{Checkpoint, Delay};
use mapjob_task::Waiting;

use super::driver::Driver;
use crate::observe::JobView;
use crate::pod::Blueprint;
use crate::status::{self, PLANNED};

const MAPPER_CHANGE_WAITS: &str = "the changed mapper applies when `rerun` is raised";
/// How often a run looks at the clock and at its spec when nothing else wakes it.
pub const TICK: Duration = Duration::from_millis(250);
const SLOW_PLANNING: Duration = Duration::from_secs(20);
/// A try at a server that is away fails sooner than this. One that lasts longer has found it back.
pub const LONGEST_FAILING_TRY: Duration = Duration::from_secs(150);

pub struct Execution<'a> {
    pub driver: &'a Arc<Driver>,
    pub run_spec: Arc<RunSpec>,
    pub status: MapJobStatus,
    pub delay: Option<Delay>,
    pub waiting: Waiting,
    /// Set while the stored spec is one that cannot be used, and `run_spec` is the last that could.
    unusable: Option<Error>,
    /// Since when an outage has kept the job stalled.
    outage_since: Option<Instant>,
}

/// The spec in force: the latest, with the mapper that this run began with.
pub struct RunSpec {
    pub id: JobId,
    pub generation: i64,
    pub spec: Arc<MapJobSpec>,
}

impl RunSpec {
    pub fn blueprint<'a>(&'a self, driver: &'a Driver) -> Blueprint<'a> {
        Blueprint { config: &driver.context.config, job: &self.id, generation: self.generation, spec: &self.spec }
    }
}

/// Returns once the final status is on its way.
pub async fn execute(driver: &Arc<Driver>) {
    let first = driver.latest.get();
    let goes_on = first.status.observed_rerun == first.id.rerun
        && first.status.start_time.is_some()
        && !first.status.phase.has_ended();
    let mut status = if goes_on { first.status.clone() } else { status::starting(first.id.rerun, Timestamp::now()) };
    // No receipt knows on which node it was written, and the ledger is not read for times, so status carries these into a rerun.
    status.counters.local_splits = first.status.counters.local_splits;
    status.split_times = first.status.split_times.clone();
    status.succeeded_before = first.status.succeeded_before.clone();
    // The mapper is pinned only afterwards, so an edit during the wait applies.
    if !status::holds(&first.status, PLANNED) {
        driver.await_predecessors(&mut status).await;
    }
    let run_spec = loop {
        let job = driver.latest.get();
        match run_spec(driver, &job).await {
            Ok(run_spec) => break Arc::new(run_spec),
            // Work under way is not thrown away for one bad edit.
            Err(error) if status::holds(&status, PLANNED) => {
                status::under_way(&mut status, false, Some(Delay::Stalled(error)), Timestamp::now());
                driver.offer(&mut status, job.generation);
                driver.latest.until(|now| now.generation != job.generation).await;
            }
            Err(error) => {
                status::ended(&mut status, &Err(error), Timestamp::now());
                return driver.offer(&mut status, job.generation);
            }
        }
    };
    let mut execution = Execution {
        driver,
        run_spec,
        status,
        delay: None,
        waiting: Waiting::default(),
        unusable: None,
        outage_since: None,
    };
    let (state, verdict) = match execution.prepare().await {
        Ok((attached, state, locations)) => execution.run_to_end(attached, state, locations).await,
        Err(error) => (Checkpoint::default(), Err(error)),
    };
    execution.finish(state, verdict).await;
}

async fn run_spec(driver: &Driver, job: &JobView) -> Result<RunSpec> {
    let stored = job.spec.clone()?;
    let spec = driver.admit(&stored).await?;
    Ok(RunSpec { id: job.id.clone(), generation: job.generation, spec: Arc::new(spec) })
}

impl Execution<'_> {
    /// Takes up an edit of the spec. Returns whether there was one.
    pub fn follow_spec(&mut self) -> bool {
        let job = self.driver.latest.get();
        if job.generation == self.run_spec.generation || job.id != self.run_spec.id {
            return false;
        }
        let mut spec = self.run_spec.spec.clone();
        self.unusable = job.spec.as_ref().err().cloned();
        if let Ok(stored) = &job.spec {
            if stored.all_mappers() != spec.all_mappers() {
                self.driver.warn("MapperChangeWaits", MAPPER_CHANGE_WAITS);
            }
            spec = Arc::new(stored.with_mappers_of(&spec));
        }
        self.run_spec = Arc::new(RunSpec { id: job.id.clone(), generation: job.generation, spec });
        true
    }

    /// Publishes the state of a run that has not ended.
    pub fn show(&mut self) {
        let mut delay = self
            .unusable
            .clone()
            .map(Delay::Stalled)
            .or_else(|| self.waiting.get().map(Delay::Input))
            .or_else(|| self.delay.clone());
        let is_edited = |stored: &Arc<MapJobSpec>| stored.all_mappers() != self.run_spec.spec.all_mappers();
        self.status.mapper_change_waits = self.driver.latest.get().spec.as_ref().is_ok_and(is_edited);
        // The edit may well be meant to end the stall.
        if let Some(Delay::Stalled(error)) = delay.as_mut().filter(|_| self.status.mapper_change_waits) {
            error.message = format!("{MAPPER_CHANGE_WAITS}; meanwhile, {}", error.message);
        }
        status::under_way(&mut self.status, self.run_spec.spec.suspend, delay, Timestamp::now());
        self.driver.offer(&mut self.status, self.run_spec.generation);
    }

    pub fn show_ending(&mut self, verdict: &Result<()>) {
        status::ended(&mut self.status, verdict, Timestamp::now());
        let attached = self.driver.attachment.lock().unwrap().clone().filter(|_| verdict.is_ok());
        if let Some((reason, message)) = attached.and_then(|attached| attached.run.why_idle()) {
            status::idle(&mut self.status, reason, &message, Timestamp::now());
        }
        self.driver.offer(&mut self.status, self.run_spec.generation);
    }

    /// Fails once `outageTimeout` or `activeDeadlineSeconds` has run out.
    pub fn check_deadlines(&mut self) -> Result<()> {
        self.check_outage().and(self.check_active_deadline())
    }

    fn check_outage(&mut self) -> Result<()> {
        let spec = &self.run_spec.spec;
        let outage = match &self.delay {
            Some(Delay::Stalled(error)) if error.reason.is_outage() && !spec.suspend => error,
            _ => {
                self.outage_since = None;
                return Ok(());
            }
        };
        let waited = self.outage_since.get_or_insert_with(Instant::now).elapsed();
        // With no waiting, an attempt that is cut off is counted, and `maxAttempts` decides.
        let is_counted = self.status.failures.last().is_some_and(|failure| failure.message == outage.message);
        match spec.outage_timeout.filter(|timeout| waited >= timeout.0 && !(timeout.0.is_zero() && is_counted)) {
            Some(timeout) => Err(timed_out(outage, timeout.0)),
            None => Ok(()),
        }
    }

    fn check_active_deadline(&self) -> Result<()> {
        let seconds = self.run_spec.spec.active_deadline_seconds;
        if status::deadline(&self.status, seconds).is_none_or(|deadline| Timestamp::now() < deadline) {
            return Ok(());
        }
        let mut message = format!("the job ran for more than {} s", seconds.unwrap_or_default());
        if let Some(Delay::Stalled(error)) = &self.delay {
            message += &format!(", and was stalled by {error}");
        }
        message.extend(self.waiting.get().map(|wait| format!(", and {}", wait.message)));
        Err(Error::new(Reason::DeadlineExceeded, message))
    }

    /// The next failure begins a new outage.
    pub fn forget_outage(&mut self) {
        self.outage_since = None;
        self.delay.take_if(|delay| matches!(delay, Delay::Stalled(_)));
    }

    /// Waits for `work`, and meanwhile follows the spec, keeps status current and minds `activeDeadlineSeconds`.
    /// `outageTimeout` is left to the next failure, since the server may be back and the work long.
    pub async fn attend<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (mut work, started) = (std::pin::pin!(work), Instant::now());
        loop {
            if let Ok(outcome) = tokio::time::timeout(TICK, &mut work).await {
                return outcome;
            }
            if started.elapsed() > LONGEST_FAILING_TRY {
                self.forget_outage();
            } else if self.run_spec.spec.suspend {
                self.outage_since = None;
            }
            if self.delay.is_none() && started.elapsed() > SLOW_PLANNING {
                self.delay = Some(Delay::Planning);
            }
            self.follow_spec();
            self.show();
            self.check_active_deadline()?;
        }
    }
}

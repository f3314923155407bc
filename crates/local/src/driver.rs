//! Carries out the scheduler's decisions in this process, with a worker for each attempt.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, future::BoxFuture};
use jiff::Timestamp;
use mapjob_commit::Tally;
use mapjob_model::outage::Outages;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::status::{Failure, MapJobStatus, THROTTLED};
use mapjob_model::task::{AttemptId, Heartbeat, Receipt};
use mapjob_model::{Error, Reason, Result, Retry, SplitSet, Warnings};
use mapjob_scheduler::{
    Action, Checkpoint, Ending, Fact, JobInProgress, Presence, Settings, Settlement, StatusLimits, WorkerId,
    WorkerState, WorkerView, count_splits,
};
use mapjob_task::{Attempt, Run, TaskRunner, outages};

use crate::native;

/// A job made for a cluster may ask for hundreds of pods. Tasks wait on I/O, so a few to a core pay.
const TASKS_PER_CORE: u32 = 4;
const TICK: Duration = Duration::from_millis(100);
/// This status is printed and not stored, so little is left out of it.
const STATUS_LIMITS: StatusLimits = StatusLimits {
    active_attempts: usize::MAX,
    failures: 10,
    failed_splits: usize::MAX,
    input_bytes: usize::MAX,
    message_bytes: usize::MAX,
};

pub(crate) struct Driver<'a> {
    job: JobInProgress,
    tasks: &'a TaskRunner,
    run: &'a Run,
    attempts: BTreeMap<WorkerId, Arc<Attempt>>,
    endings: FuturesUnordered<BoxFuture<'static, (WorkerId, Result<Receipt>)>>,
    /// What the ended attempts said of their splits. It stands in for the ledger's answer, since an attempt reads the
    /// ledger before it maps and after it commits, and the run's end reads all of it.
    settlements: HashMap<u32, Settlement>,
    warnings: Warnings,
    waits: Outages,
    /// Whether the job was waiting for a server when it failed or was stopped.
    pub met_outage: bool,
    started: (Timestamp, Instant),
    /// The most attempts that run at once.
    most_tasks: u32,
}

impl<'a> Driver<'a> {
    pub fn new(tasks: &'a TaskRunner, run: &'a Run, Tally { committed, counters }: Tally) -> Self {
        let spec = &tasks.job.spec;
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        // Each task of a warm mapper loads it, which costs time and memory. So it takes asking to get more than cores.
        let is_frugal = spec.has_warm_mapper() && spec.parallelism == MapJobSpec::PARALLELISM;
        let settings = Settings {
            parallelism: spec.parallelism.min(if is_frugal { cores } else { cores * TASKS_PER_CORE }),
            splits_per_worker: 1,
            suspend: false,
            status_limits: STATUS_LIMITS,
            ..Settings::of(spec)
        };
        Self {
            most_tasks: settings.parallelism.min(run.plan().splits - committed.len()).max(1),
            job: JobInProgress::new(settings, run.plan().splits, Checkpoint::new(committed, counters)),
            tasks,
            run,
            attempts: BTreeMap::new(),
            endings: FuturesUnordered::new(),
            settlements: HashMap::new(),
            warnings: Warnings::default(),
            waits: tasks.job.outages(),
            met_outage: false,
            started: (Timestamp::now(), Instant::now()),
        }
    }

    /// Runs the splits, and then again those whose uploads the store has dropped.
    pub async fn run_to_end(
        &mut self,
        status: &mut MapJobStatus,
        watch: &mut (dyn FnMut(&MapJobStatus, f64) + Send),
        mut stop: impl Future<Output = Error> + Unpin,
    ) -> Result<()> {
        loop {
            self.run_splits(status, watch, &mut stop).await?;
            let committed = self.committed();
            let survivors = tokio::select! {
                survivors = outages::repeat(&self.waits, || self.run.survivors(&committed)) => survivors?,
                why = &mut stop => return Err(why),
            };
            let Some(survivors) = survivors else { return Ok(()) };
            tracing::warn!("{}", mapjob_model::status::UPLOADS_DROPPED);
            *self = Self { warnings: std::mem::take(&mut self.warnings), ..Self::new(self.tasks, self.run, survivors) };
        }
    }

    /// Runs the splits until there is a verdict or `stop` ends, and returns once no attempt runs any more.
    async fn run_splits(
        &mut self,
        status: &mut MapJobStatus,
        watch: &mut (dyn FnMut(&MapJobStatus, f64) + Send),
        mut stop: impl Future<Output = Error> + Unpin,
    ) -> Result<()> {
        let mut ticks = tokio::time::interval(TICK);
        let verdict = loop {
            self.decide();
            if let Some(verdict) = self.job.verdict() {
                break verdict.clone();
            }
            tokio::select! {
                // A terminal's SIGINT reaches mappers too, and their deaths are not failures.
                biased;
                why = &mut stop => break Err(why),
                _ = ticks.tick() => {
                    let done = self.report(status);
                    watch(status, done);
                }
                Some((worker, outcome)) = self.endings.next() => self.end_worker(worker, outcome),
            }
        };
        self.attempts.values().for_each(|attempt| attempt.reporter.cancel(no_longer_needed()));
        if verdict.is_err() {
            self.met_outage = self.waits.is_waiting();
            self.waits.stop_waiting();
        }
        let endings = std::mem::take(&mut self.endings).count();
        if self.tasks.job.spec.keeps_journal() && !self.attempts.is_empty() {
            let again = mapjob_task::process::stop_signal()?;
            let give_up = async {
                tokio::time::sleep(5 * TICK).await;
                tracing::warn!("waiting for the calls under way, to keep their replies; Ctrl-C gives them up");
                again.await;
            };
            tokio::select! { _ = endings => {}, () = give_up => {} }
        } else {
            endings.await;
        }
        verdict
    }

    /// The splits that are known to be committed.
    pub fn committed(&self) -> SplitSet {
        self.job.checkpoint().committed
    }

    /// Describes the job once no attempt runs. `tally` is the ledger's last word, if it could be had.
    pub fn report_end(&mut self, status: &mut MapJobStatus, tally: Option<Tally>) {
        self.report(status);
        let Checkpoint { committed, counters, given_up, .. } = self.job.checkpoint();
        let tally = tally.unwrap_or(Tally { committed, counters });
        count_splits(status, self.run.plan().splits, &SplitSet::default(), &tally.committed, &given_up, STATUS_LIMITS);
        status.counters = tally.counters;
        (status.reason, status.message) = (None, None);
        status.active.clear();
    }

    /// It does not jump when the machine's clock is set.
    fn now(&self) -> Timestamp {
        self.started.0 + self.started.1.elapsed()
    }

    /// Every action is answered at once, and the answers may lead to more.
    fn decide(&mut self) {
        let now = self.now();
        loop {
            let actions = self.job.decide(now);
            if actions.is_empty() {
                return;
            }
            for action in actions {
                if self.job.verdict().is_none() {
                    self.perform(action, now);
                }
            }
        }
    }

    fn perform(&mut self, action: Action, now: Timestamp) {
        let fact = match action {
            Action::Create { worker, .. } => {
                self.start_worker(worker);
                self.job.observe(Fact::Created(worker, Ok(())), now);
                Fact::Worker(worker, view(worker.first, WorkerState::Running))
            }
            Action::Delete(workers) => {
                for attempt in workers.iter().filter_map(|worker| self.attempts.get(worker)) {
                    attempt.reporter.cancel(no_longer_needed());
                }
                Fact::Deleted(workers, Ok(Presence::Present))
            }
            Action::Inspect(worker) => Fact::Inspected(worker, Ok(Presence::Present), None),
            Action::Settle { split, .. } => {
                let settlement = self.settlements.remove(&split);
                Fact::Settled(split, Ok(settlement.unwrap_or(Settlement::Open { input: String::new() })))
            }
            Action::Direct { .. } => unreachable!("a thread is not reused; the mapper's processes are"),
            Action::Grant { .. } => unreachable!("the threads share one limiter"),
            // No one takes over from this process. A later run goes on from the receipts alone.
            Action::Save(_) => Fact::Saved(Ok(())),
            Action::Report(Failure { split, attempt, reason, message, .. }) => {
                // Any other failure speaks for itself, through the mapper's stderr or by ending the job.
                if Reason::outage_named(&reason).is_some() {
                    tracing::warn!("split {split}, attempt {attempt} was cut off: {message}");
                }
                // What a cluster would wait out, such as a missing Secret, does not mend itself here.
                if let Some(reason) = Reason::from_name(&reason).filter(|reason| reason.retry() == Retry::Free) {
                    self.job.fail(Error::new(reason, message));
                }
                return;
            }
        };
        self.job.observe(fact, now);
    }

    fn start_worker(&mut self, worker: WorkerId) {
        let (tasks, run, most_tasks) = (self.tasks.clone(), self.run.clone(), self.most_tasks);
        let attempt = Attempt::new(worker.first, &tasks.job.spec);
        self.attempts.insert(worker, attempt.clone());
        let task = tokio::spawn(async move {
            match tasks.job.spec.native_mapper().filter(|_| tasks.runner.is_none()) {
                Some(mapper) => native::run(&tasks, mapper, &run, &attempt, most_tasks).await,
                None => tasks.run(&run.destination(), &attempt).await,
            }
        });
        let ending =
            async move { (worker, task.await.unwrap_or_else(|panic| Err(std::io::Error::other(panic).into()))) };
        self.endings.push(ending.boxed());
    }

    fn end_worker(&mut self, worker: WorkerId, outcome: Result<Receipt>) {
        let (attempt, split) = (self.attempts.remove(&worker), worker.first.split);
        let error = match outcome {
            Ok(receipt) => {
                self.warnings.add_receipt(&receipt).iter().for_each(|warning| tracing::warn!("{warning}"));
                self.settlements.insert(split, Settlement::Committed { receipt: receipt.into(), local: false });
                // An ending is blamed only for a split that is not committed, so no one sees this.
                no_longer_needed()
            }
            Err(error) => {
                let input = attempt.and_then(|attempt| Some(attempt.split.get()?.to_string())).unwrap_or_default();
                self.settlements.entry(split).or_insert(Settlement::Open { input });
                error
            }
        };
        let ended = view(worker.first, WorkerState::Ended(Ending { split: Some(split), attempt: None, error }));
        self.job.observe(Fact::WorkerGone(worker, ended), self.now());
    }

    /// Returns the share of the job that is done.
    fn report(&mut self, status: &mut MapJobStatus) -> f64 {
        let (now, throttling) = (self.now(), self.tasks.limiter.throttling());
        for (&worker, attempt) in &self.attempts {
            self.job.observe(Fact::Heartbeat(worker, Heartbeat { throttling, ..attempt.heartbeat() }.into()), now);
        }
        if let Some(Error { reason, message }) = self.waits.current() {
            (status.reason, status.message) = (Some(reason.name().into()), Some(message));
            self.job.forget_pace();
            return self.job.report(status, now);
        }
        let message = self.job.throttling();
        if let Some(message) = message.as_ref().filter(|_| message != status.message) {
            tracing::warn!("{THROTTLED}: {message}");
        }
        (status.reason, status.message) = (message.is_some().then(|| THROTTLED.into()), message);
        self.job.report(status, now)
    }
}

fn view(attempt: AttemptId, state: WorkerState) -> Arc<WorkerView> {
    let finished = matches!(state, WorkerState::Ended(_));
    Arc::new(WorkerView { attempts: vec![attempt], finished, state, ..WorkerView::default() })
}

fn no_longer_needed() -> Error {
    Error::new(Reason::Interrupted, "the attempt is no longer needed")
}

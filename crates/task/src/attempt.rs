//! What can be seen of an attempt from outside its thread, and how it is stopped.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mapjob_commit::{OutputMeter, SharedUpload};
use mapjob_mapper::Reporter;
use mapjob_mapper::internal::Journal;
use mapjob_model::outage::Outages;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::task::{AttemptId, Heartbeat};
use mapjob_model::{Counters, Error, Extent, InputSplit, Period, Reason, Result};
use tokio::time::Instant;

use crate::journal::SplitJournal;

/// How long cancelled work gets to stop its processes and drop its uploads before it is abandoned.
const GRACE: Duration = Duration::from_secs(3);
pub(crate) const LOOP_STACK: usize = 16 << 20;

/// One try at one split.
pub struct Attempt {
    pub id: AttemptId,
    pub reporter: Reporter,
    pub input_bytes: Arc<AtomicU64>,
    pub output_bytes: Arc<AtomicU64>,
    pub bad_records: SharedUpload,
    pub split: OnceLock<InputSplit>,
    /// See [`mapjob_model::task::Receipt::unnamed_columns`].
    pub unnamed_columns: OnceLock<String>,
    /// See [`mapjob_model::task::Receipt::mapper_schema`].
    pub mapper_schema: OnceLock<String>,
    pub(crate) journal: OnceLock<Arc<SplitJournal>>,
}

impl Attempt {
    pub fn new(id: AttemptId, spec: &MapJobSpec) -> Arc<Self> {
        let bad_records = SharedUpload::default();
        Arc::new(Self {
            id,
            reporter: Reporter::new(spec.bad_records.max, Some(Box::new(bad_records.clone()))),
            input_bytes: Arc::default(),
            output_bytes: Arc::default(),
            bad_records,
            split: OnceLock::new(),
            unnamed_columns: OnceLock::new(),
            mapper_schema: OnceLock::new(),
            journal: OnceLock::new(),
        })
    }

    pub fn counters(&self) -> Counters {
        let mut input_bytes = self.input_bytes.load(Relaxed);
        // A reader also reads headers, footers and the record that crosses its end.
        if let Some(split @ InputSplit { extent: Extent::Files(_), .. }) = self.split.get() {
            input_bytes = input_bytes.min(split.weight());
        }
        Counters { input_bytes, output_bytes: self.output_bytes.load(Relaxed), ..self.reporter.counters() }
    }

    pub fn meter(&self) -> OutputMeter {
        OutputMeter { bytes: self.output_bytes.clone(), reporter: self.reporter.clone() }
    }

    /// The scheduler takes a full share as the word that the split is committed, so this never gives one.
    pub fn heartbeat(&self) -> Heartbeat {
        let mut counters = self.counters();
        let read = counters.input_records;
        counters.input_records = read.saturating_sub(self.reporter.backlog());
        let progress = self.progress(read, counters.input_records).min(0.99) as f32;
        Heartbeat { split: self.id.split, progress, counters, status: self.reporter.status(), ..Heartbeat::default() }
    }

    /// The share of the split that the mapper has taken, given how many records have been read and taken.
    fn progress(&self, read: u64, taken: u64) -> f64 {
        let Some(split) = self.split.get() else { return 0.0 };
        let share = |amount: u64| (amount as f64 / split.weight().max(1) as f64).min(1.0);
        match split.extent {
            Extent::Table(_) => share(taken),
            Extent::Custom(_) if split.extent.listed().is_none_or(|listed| listed.length.is_none()) => 0.0,
            Extent::Files(_) | Extent::Custom(_) => {
                let bytes = self.reporter.position().unwrap_or_else(|| self.input_bytes.load(Relaxed));
                share(bytes) * taken as f64 / read.max(1) as f64
            }
        }
    }

    /// Waits for `work`, but no longer than a moment after the attempt is cancelled, or after its journal's grace.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let cancelled = async {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                if let Err(why) = self.reporter.check() {
                    let journal = self.journal.get().filter(|_| why.reason != Reason::ProgressTimeout);
                    tokio::time::sleep(GRACE + journal.map_or(Duration::ZERO, |journal| journal.grace())).await;
                    return why;
                }
            }
        };
        tokio::select! {
            result = work => result,
            why = cancelled => Err(why),
        }
    }

    /// Keeps the time of an outage from counting against `progressTimeout`.
    pub(crate) async fn excuse(&self, outages: Outages) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_millis(250)).await;
            if outages.is_waiting() {
                self.reporter.progress();
            }
        }
    }

    /// Runs the synchronous loop on a thread of its own, and cancels the attempt if it makes no progress.
    ///
    /// The thread commits nothing, so one that ignores its cancellation can be left behind.
    pub async fn on_thread<T: Send + 'static>(
        &self,
        timeout: Period,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (result, mut outcome) = tokio::sync::oneshot::channel();
        let (runtime, span) = (tokio::runtime::Handle::current(), tracing::Span::current());
        std::thread::Builder::new().name("map".into()).stack_size(LOOP_STACK).spawn(move || {
            let _entered = (runtime.enter(), span.enter());
            drop(result.send(work()));
        })?;
        self.reporter.progress();
        loop {
            let next_look = Instant::now() + Duration::from_millis(250);
            if let Ok(outcome) = tokio::time::timeout_at(next_look, &mut outcome).await {
                let outcome =
                    outcome.map_err(|_| Error::new(Reason::PodFailed, "the task panicked; its log has the message"));
                // Whatever a cancelled loop says, the cancellation is the cause.
                return self.reporter.check().and(outcome?);
            }
            if self.reporter.idle_for() > timeout.0 && !timeout.0.is_zero() {
                let advice = "print reporter:status: lines during long work, or raise progressTimeout";
                let advice = self.reporter.wait().unwrap_or(advice);
                let message = format!("nothing was read, written or reported for {timeout}; {advice}");
                self.reporter.cancel(Error::new(Reason::ProgressTimeout, message));
            }
        }
    }
}

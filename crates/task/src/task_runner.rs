//! One attempt at one split, the same in a pod and under `mapjob run`: Hadoop's `MapTask`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use mapjob_commit::{
    BadRecordsFile, Counted, Destination, EarlierJournals, Emit, Job, JournalFolder, MapOutput, OutputMeter,
    PendingSplit, Settled, Slot, copy_all,
};
use mapjob_mapper::internal::{Meter, RateLimiter, lock};
use mapjob_mapper::{InputFormat, MapRunner, Origin, Reading, RecordWriter, Shape, TaskContext};
use mapjob_model::spec::{Format, RateLimit};
use mapjob_model::task::Receipt;
use mapjob_model::{Error, Extent, InputColumns, InputSplit, Reason, Result};
use tokio::runtime::Handle;
use tracing::Instrument;

use crate::attempt::Attempt;
use crate::input::{FileInputFormat, Planning, SplitFiles};
use crate::journal::SplitJournal;
use crate::pipeline::{self, Pipeline, Site, SplitInput};
use crate::printed::{Printed, checker};
use crate::scans::LedgerScans;
use crate::screen::Screen;
use crate::whole_files;

/// How long a stopped attempt waits for its calls on a user's machine.
const LOCAL_GRACE: Duration = Duration::from_secs(30);
/// The same in a pod, which the kubelet ends sooner.
const POD_GRACE: Duration = Duration::from_secs(600);

/// What the attempts of one process share.
#[derive(Clone)]
pub struct TaskRunner {
    pub job: Arc<Job>,
    pub input: Arc<dyn InputFormat>,
    /// A library user's own, in place of the spec's mapper.
    pub runner: Option<Arc<dyn MapRunner>>,
    pub scratch: PathBuf,
    /// It has all of `rateLimit`, unless it is replaced by one with a share.
    pub limiter: Arc<RateLimiter>,
    /// Its mappers may keep processes between attempts, which end when the last clone is dropped.
    pipeline: Arc<OnceLock<Result<Arc<Pipeline>>>>,
    earlier_journals: Arc<EarlierJournals>,
}

/// An attempt on its own thread.
struct Task {
    tasks: TaskRunner,
    pipeline: Arc<Pipeline>,
    attempt: Arc<Attempt>,
    split: InputSplit,
    reading: Reading,
    meter: Meter,
}

impl TaskRunner {
    pub fn new(job: Arc<Job>, input: Arc<dyn InputFormat>, runner: Option<Arc<dyn MapRunner>>, scratch: &Path) -> Self {
        let limiter = Arc::new(RateLimiter::new(job.spec.rate_limit.map_or(f64::INFINITY, RateLimit::per_second)));
        Self {
            job,
            input,
            runner,
            scratch: scratch.into(),
            limiter,
            pipeline: Arc::default(),
            earlier_journals: Arc::default(),
        }
    }

    /// Shares the warm processes and the rate of `other`, whose spec has the same mapper.
    #[must_use]
    pub fn with_mapper_of(self, other: &Self) -> Self {
        Self { pipeline: other.pipeline.clone(), limiter: other.limiter.clone(), ..self }
    }

    /// Call it after the last attempt. It fails if a Persistent mapper turns out to have held back lines.
    pub async fn finish(&self) -> Result<()> {
        let Some(Ok(pipeline)) = self.pipeline.get().cloned() else { return Ok(()) };
        tokio::task::spawn_blocking(move || pipeline.end_processes()).await.map_err(std::io::Error::other)?
    }

    fn pipeline(&self) -> Result<Arc<Pipeline>> {
        let site = Site { secrets: &self.job.secrets, scratch: &self.scratch, runner: self.runner.as_ref() };
        self.pipeline.get_or_init(|| pipeline::compile(&self.job.spec, &site).map(Arc::new)).clone()
    }

    /// Maps a split and commits it. Returns the receipt that stands, which may be an earlier attempt's.
    pub async fn run(&self, to: &Destination, attempt: &Arc<Attempt>) -> Result<Receipt> {
        let job = &self.job.id;
        let id = attempt.id;
        let span = tracing::info_span!("attempt", job = job.name, split = id.split, attempt = id.attempt);
        let run = async {
            let outcome = tokio::select! {
                outcome = attempt.unless_cancelled(self.map_and_commit(to, attempt)) => outcome,
                never = attempt.excuse(self.job.outages()) => match never {},
            };
            if let Some(journal) = attempt.journal.get() {
                if outcome.is_err() {
                    journal.save_the_rest().await;
                }
                // Another attempt may have committed the split, and removed its journal before these pieces came.
                let is_committed = async || matches!(to.settle(id.split).await, Ok(Settled::Committed(_)));
                if outcome.is_ok() || is_committed().await || journal.is_orphaned().await {
                    journal.remove().await;
                }
            }
            // A library user's error need not have come from `Error::new`.
            outcome.map_err(|error| Error::new(error.reason, error.message))
        };
        run.instrument(span).await
    }

    async fn map_and_commit(&self, to: &Destination, attempt: &Arc<Attempt>) -> Result<Receipt> {
        let started = Instant::now();
        let id = attempt.id;
        let (settled, split) = futures::try_join!(to.settle(id.split), to.split(id.split))?;
        let generation = match settled {
            Settled::Committed(slot) => return Ok(slot.receipt),
            Settled::Open(generation) => generation,
        };
        tracing::info!(input = %split, "started");
        let mut task = self.task(attempt, split, to.plan.record.summary.snapshot.clone(), &to.plan.record.columns)?;
        let split_size = self.job.spec.input.contract().split_size.max(1);
        task.reading.scans = Some(Arc::new(LedgerScans::new(to, id.split, &task.split, split_size)));
        task.reading.detects_separator = to.ledger.owner.settings.detects_separator();
        let owner = &to.ledger.owner;
        task.meter.run = owner.caller();
        task.meter.first_run = owner.incremental.map_or(0, |run| run.number);
        if task.pipeline.keeps_journal() {
            let grace = if self.job.id.is_local() { LOCAL_GRACE } else { POD_GRACE };
            let folder = JournalFolder::open(to, id.split, task.split.clone(), &self.earlier_journals).await?;
            task.meter.first_run = folder.first_run();
            task.meter.first_split = folder.first_split();
            let journal = SplitJournal::open(folder, &self.scratch, grace, &attempt.reporter).await?;
            task.meter.journal = Some(attempt.journal.get_or_init(|| journal).clone());
        }
        let destination = to.clone();
        let staged = attempt.on_thread(self.job.spec.progress_timeout, move || task.stage(&destination)).await;
        // Rows that go straight into a table collide with those of an attempt that has committed meanwhile.
        if staged.as_ref().is_err_and(|error| error.reason == Reason::BadOutput)
            && let Ok(Settled::Committed(slot)) = to.settle(id.split).await
        {
            return Ok(slot.receipt);
        }
        let (pending, bad_records) = staged?;
        let receipt = Receipt {
            split: id.split,
            attempt: id.attempt,
            counters: attempt.counters(),
            millis: started.elapsed().as_millis() as u64,
            mapper: to.ledger.owner.since.to_string(),
            warnings: attempt.reporter.warnings(),
            unnamed_columns: attempt.unnamed_columns.get().cloned(),
            mapper_schema: attempt.mapper_schema.get().cloned(),
        };
        let slot = Slot { receipt, generation, bad_records, ..Slot::default() };
        let receipt = to.commit(pending, slot).await?;
        let read = receipt.counters.input_records;
        let written = receipt.counters.output_records;
        tracing::info!(by_attempt = receipt.attempt, input_records = read, output_records = written, "committed");
        Ok(receipt)
    }

    /// Maps a split into `to`, and commits nothing.
    pub async fn preview<W: Write + Send + 'static>(
        &self,
        attempt: &Arc<Attempt>,
        split: InputSplit,
        snapshot: Option<String>,
        columns: &InputColumns,
        to: W,
    ) -> Result<W> {
        let task = self.task(attempt, split, snapshot, columns)?;
        let print = move || {
            let checker = checker(&task.tasks.job.spec, &task)?;
            let mut to = Counted { inner: Printed::new(to, checker), meter: task.meter() };
            if task.tasks.job.spec.output_format() == Some(Format::File) {
                let to = Mutex::new(&mut to.inner.to);
                task.write_files(&|_, bytes| {
                    copy_all(bytes, &mut *lock(&to))?;
                    Ok(())
                })?;
            } else {
                // Typed rows that pass through have no JSON that a Parquet writer could check.
                let is_typed = to.inner.checker.is_some() && task.pipeline.copies_typed_rows();
                task.write_records(&mut to, is_typed)?;
            }
            Ok(to.inner.to)
        };
        attempt.unless_cancelled(attempt.on_thread(self.job.spec.progress_timeout, print)).await
    }

    fn task(
        &self,
        attempt: &Arc<Attempt>,
        split: InputSplit,
        snapshot: Option<String>,
        columns: &InputColumns,
    ) -> Result<Task> {
        let mut reading = Reading::new(Shape::Text { keys: false }, attempt.reporter.clone());
        reading.snapshot = snapshot;
        reading.bytes = attempt.input_bytes.clone();
        reading.columns = columns.clone();
        attempt.split.get_or_init(|| split.clone());
        let meter = Meter {
            limiter: Some(self.limiter.clone()),
            run: self.job.id.uid.clone(),
            first_split: attempt.id.split,
            outages: self.job.outages(),
            ..Meter::default()
        };
        Ok(Task { tasks: self.clone(), pipeline: self.pipeline()?, attempt: attempt.clone(), split, reading, meter })
    }
}

impl Task {
    /// Writes the split's whole output where no one sees it yet.
    fn stage(&self, to: &Destination) -> Result<(Box<dyn PendingSplit>, Option<BadRecordsFile>)> {
        let spec = &self.tasks.job.spec;
        let attempt = &self.attempt;
        if let Some(upload) = Handle::current().block_on(to.begin_bad_records(attempt.id.split))? {
            attempt.bad_records.begin(upload);
        }
        let pending = to.write_split(attempt.id.split, self)?;
        if matches!(self.split.extent, Extent::Files(_)) && spec.input.limit.is_none() {
            attempt.input_bytes.store(self.split.weight(), Relaxed);
        }
        let mut kept = None;
        if attempt.counters().bad_records > 0 {
            kept = spec.bad_records.path.clone().zip(attempt.bad_records.finish()?);
        }
        Ok((pending, kept.map(|(folder, file)| BadRecordsFile { folder, file })))
    }

    fn files(&self) -> Result<SplitFiles> {
        FileInputFormat::new(self.tasks.job.clone(), Planning::default())?.files_of(&self.split, &self.reading)
    }

    /// The split as a whole.
    fn origin(&self) -> Origin {
        match self.split.extent.files() {
            [file] => Origin { source: file.path.clone(), start: file.start, length: file.length },
            _ => Origin { source: self.split.to_string(), start: 0, length: self.split.weight() },
        }
    }

    fn map_into(&self, writer: &mut dyn RecordWriter, takes_rows: bool) -> Result<()> {
        self.in_context(|context| {
            let open = |reading: &Reading| match self.pipeline.gives_paths() {
                true => Ok(whole_files::as_paths(self.files()?, &context.scratch)),
                false => self.tasks.input.open(&self.split, reading),
            };
            let input =
                SplitInput { origin: self.origin(), reading: self.reading.clone(), open: &open, meter: &self.meter };
            self.pipeline.run(context, input, writer, takes_rows)
        })?;
        writer.finish()
    }

    fn in_context(&self, work: impl FnOnce(&TaskContext) -> Result<()>) -> Result<()> {
        let TaskRunner { job, scratch, .. } = &self.tasks;
        let folder = tempfile::Builder::new().prefix("mapjob-").tempdir_in(scratch);
        let folder = folder.map_err(|error| Error::from(error).about(scratch.display()))?;
        work(&TaskContext {
            job: job.id.clone(),
            attempt: self.attempt.id,
            spec: Arc::new(job.spec.clone()),
            scratch: folder.path().into(),
            stage: Arc::new(self.pipeline.first().clone()),
            reporter: self.attempt.reporter.clone(),
        })
    }
}

impl MapOutput for Task {
    fn write_records(&self, writer: &mut dyn RecordWriter, takes_rows: bool) -> Result<()> {
        let most = self.tasks.job.spec.bad_records.max;
        match Screen::new(writer, most, &self.attempt.reporter, self.origin().source) {
            Some(mut screen) => self.map_into(&mut screen, takes_rows)?,
            None => self.map_into(writer, takes_rows)?,
        }
        if let Some(schema) = writer.schema().filter(|_| !takes_rows) {
            self.attempt.mapper_schema.get_or_init(|| mapjob_commit::digest::short(schema));
        }
        if let Some(names) = writer.unnamed_columns() {
            self.attempt
                .unnamed_columns
                .get_or_init(|| mapjob_commit::digest::short(serde_json::json!(names).to_string()));
        }
        Ok(())
    }

    fn write_files(&self, emit: Emit<'_>) -> Result<()> {
        let files = self.files()?;
        let limiter = self.pipeline.first().rate_limit.and(self.meter.limiter.as_deref());
        self.in_context(|context| whole_files::convert(context, files, limiter, emit))
    }

    fn meter(&self) -> OutputMeter {
        self.attempt.meter()
    }

    fn folder_columns(&self) -> &[String] {
        &self.reading.columns.folders
    }

    fn table_range(&self) -> Option<&mapjob_model::TableRange> {
        match &self.split.extent {
            Extent::Table(range) => Some(range),
            _ => None,
        }
    }

    fn is_quick(&self) -> bool {
        let spec = &self.tasks.job.spec;
        self.pipeline.never_waits() && spec.bad_records.max == 0 && !spec.input.contract().runs_a_program()
    }

    fn scratch(&self) -> &Path {
        &self.tasks.scratch
    }
}

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mapjob_commit::{Access, Job, Tally};
use mapjob_mapper::{InputFormat, MapRunner};
use mapjob_model::spec::MapJobSpec;
use mapjob_model::status::{Condition, MapJobStatus, Phase};
use mapjob_model::task::JobId;
use mapjob_model::{Error, Period, Reason, Result, Secrets, SplitSet};
use mapjob_task::{Run, TaskRunner};

use crate::driver::Driver;
use crate::scratch::Scratch;

/// How long a job whose splits are all done tries to end on an output that is failing.
const SUCCEED_TIMEOUT: Duration = Duration::from_secs(60);

/// A job that runs in this process. It needs a multi-threaded Tokio runtime, and [`init_process`](mapjob_task::process::init_process).
pub struct LocalJob {
    pub(crate) job: Job,
    pub(crate) runner: Option<Arc<dyn MapRunner>>,
    pub(crate) input: Option<Arc<dyn InputFormat>>,
}

impl LocalJob {
    pub fn new(name: &str, spec: MapJobSpec, secrets: Secrets) -> Self {
        let id = JobId { name: name.into(), uid: format!("{:032x}", fastrand::u128(..)), ..JobId::default() };
        Self { job: Job { id, spec, secrets, access: Access::Host }, runner: None, input: None }
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Maps with `runner` in place of the spec's `mapper`.
    #[must_use]
    pub fn runner(self, runner: impl MapRunner + 'static) -> Self {
        self.shared_runner(Arc::new(runner))
    }

    #[doc(hidden)]
    pub fn shared_runner(self, runner: Arc<dyn MapRunner>) -> Self {
        Self { runner: Some(runner), ..self }
    }

    /// Reads `input` in place of the spec's `input.files` or `input.database`, which may then be left out.
    #[must_use]
    pub fn input(self, input: impl InputFormat + 'static) -> Self {
        Self { input: Some(Arc::new(input)), ..self }
    }

    pub(crate) fn tasks(&self, snapshot: Option<&str>, scratch: &Scratch) -> Result<TaskRunner> {
        let job = Arc::new(self.job.clone());
        let input = self.input.clone().map_or_else(|| mapjob_task::input::for_job(&job, snapshot), Ok)?;
        Ok(TaskRunner::new(job, input, self.runner.clone(), scratch.path()))
    }

    /// Runs the job to its end, or to SIGINT or SIGTERM, and returns its final status.
    ///
    /// `watch` gets the status and the share that is done, about ten times a second.
    pub async fn run(self, mut watch: impl FnMut(&MapJobStatus, f64) + Send) -> MapJobStatus {
        let mut status = MapJobStatus { start_time: Some(Timestamp::now()), ..MapJobStatus::default() };
        watch(&status, 0.0);
        let result = Box::pin(self.plan_and_map(&mut status, &mut watch)).await;
        (status.eta, status.completion_time) = (None, Some(Timestamp::now()));
        match result {
            Ok(()) => {
                status.phase = Phase::Succeeded;
                let message = format!("{} of {} splits are committed", status.splits.succeeded, status.splits.total);
                status.conditions.push(condition("Complete", "Succeeded", message));
            }
            Err(Error { reason, message }) => {
                status.conditions.push(condition("Failed", reason.name(), message.clone()));
                (status.phase, status.reason, status.message) =
                    (Phase::Failed, Some(reason.to_string()), Some(message));
            }
        }
        status
    }

    async fn plan_and_map(
        &self,
        status: &mut MapJobStatus,
        watch: &mut (dyn FnMut(&MapJobStatus, f64) + Send),
    ) -> Result<()> {
        let (spec, signal) = (&self.job.spec, mapjob_task::process::stop_signal()?);
        let deadline =
            spec.active_deadline_seconds.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
        let mut stop = Box::pin(async {
            let late = || {
                Error::new(
                    Reason::DeadlineExceeded,
                    format!("the job ran past activeDeadlineSeconds ({})", Period(deadline)),
                )
            };
            tokio::time::timeout(deadline, signal).await.map_or_else(|_| late(), |()| interrupted())
        });
        let scratch = Scratch::new()?;
        let open = async {
            if self.runner.is_none() {
                mapjob_task::mappers::check_on_host(spec, scratch.path()).await?;
            }
            let snapshot = mapjob_task::snapshot::hold(&self.job).await?;
            let name = snapshot.as_ref().map(|snapshot| snapshot.name());
            let tasks = self.tasks(name, &scratch)?;
            let run = Run::open_with(&tasks.job, &*tasks.input, name).await?;
            Ok::<_, Error>((run, tasks, snapshot))
        };
        let (run, tasks, _snapshot) = tokio::select! {
            opened = open => opened?,
            why = &mut stop => return Err(why),
        };
        let plan = run.plan();
        show_notes(&plan.notes);
        if plan.splits > 0 && run.inherited().committed.len() == plan.splits {
            tracing::warn!(
                "an earlier run committed every split, so nothing is read or written; the counts are that run's"
            );
        }
        let message =
            format!("{} splits of {} files; {} names were passed over", plan.splits, plan.files, plan.passed_over);
        status.conditions.push(condition(
            "Planned",
            "Planned",
            if plan.files > 0 { message } else { format!("{} splits", plan.splits) },
        ));
        status.phase = Phase::Running;

        let mut driver = Driver::new(&tasks, &run);
        let verdict = driver.run_splits(status, watch, &mut stop).await.and(tasks.finish().await);
        let committed = driver.committed();
        let ended = match &verdict {
            Ok(()) => succeed(&run, &committed, stop).await,
            Err(_) => run.close(&committed).await,
        };
        driver.report_end(status, ended.as_ref().ok().cloned());
        verdict.and(ended.map(drop))
    }
}

/// A job that failed here, with all its rows in a table, could be run again and double them. So it tries again.
async fn succeed(run: &Run, committed: &SplitSet, mut stop: impl Future<Output = Error> + Unpin) -> Result<Tally> {
    let mut first_failure = None;
    loop {
        let mut error = match run.succeed(committed).await {
            Err(error) if error.is_transient() => error,
            outcome => return outcome,
        };
        let is_overdue = first_failure.get_or_insert_with(Instant::now).elapsed() >= SUCCEED_TIMEOUT;
        if is_overdue || tokio::time::timeout(Duration::from_secs(1), &mut stop).await.is_ok() {
            error.message += "; the splits stay committed, so finish the job with `output.ifExists: Resume`";
            return Err(error);
        }
        tracing::warn!("trying again to end the job: {}", error.message);
    }
}

pub(crate) fn show_notes(notes: &[String]) {
    notes
        .iter()
        .filter(|note| !mapjob_task::input::is_about_plain_commas(note))
        .for_each(|note| tracing::warn!("{note}"));
}

pub(crate) fn interrupted() -> Error {
    Error::new(
        Reason::Interrupted,
        "the run was stopped; set `output.ifExists: Resume` to go on from its committed splits",
    )
}

fn condition(kind: &str, reason: &str, message: String) -> Condition {
    let (kind, status, reason) = (kind.into(), "True".into(), reason.into());
    Condition { kind, status, reason, message, last_transition_time: Timestamp::now(), observed_generation: None }
}

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mapjob_commit::{Access, Job, OutageWatch, Tally};
use mapjob_mapper::{InputFormat, MapRunner};
use mapjob_model::outage::{Outages, Trusted};
use mapjob_model::spec::MapJobSpec;
use mapjob_model::status::{Condition, MapJobStatus, Phase};
use mapjob_model::task::JobId;
use mapjob_model::{Error, Period, Reason, Result, Secrets, SplitSet};
use mapjob_task::{Run, TaskRunner, Waiting, outages, secret_values};
use serde_json::json;

use crate::driver::Driver;
use crate::scratch::Scratch;

/// How often a job whose splits are all done tries to end on an output that fails, outages aside.
const SUCCEED_TRIES: u32 = 30;
/// How long a job that ends during an outage tries to close its output.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// A job that runs in this process. It needs a multi-threaded Tokio runtime, and [`init_process`](mapjob_task::process::init_process).
pub struct LocalJob {
    pub(crate) job: Job,
    pub(crate) runner: Option<Arc<dyn MapRunner>>,
    pub(crate) input: Option<Arc<dyn InputFormat>>,
}

impl LocalJob {
    pub fn new(name: &str, spec: MapJobSpec, secrets: Secrets) -> Self {
        let id = JobId { name: name.into(), uid: format!("{:032x}", fastrand::u128(..)), ..JobId::default() };
        let job = Job { id, spec, secrets, access: Access::Host };
        secret_values::hide(&job);
        Self { job, runner: None, input: None }
    }

    /// Makes it a job of the CronMapJob that has its name.
    #[doc(hidden)]
    #[must_use]
    pub fn of_cron_map_job(mut self) -> Self {
        self.job.id.cron_map_job = Some(self.job.id.name.clone());
        self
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
    pub fn shared_runner(mut self, runner: Arc<dyn MapRunner>) -> Self {
        let spec = &mut self.job.spec;
        // A runner gets each whole file as a path and makes records of it, as a Persistent command does.
        if spec.reads_whole_files() && spec.mappers.is_empty() {
            let processes = spec.mapper.as_ref().map_or(1, |mapper| mapper.processes);
            let mapper = json!({"command": ["runner"], "protocol": "Persistent", "processes": processes});
            spec.mapper = serde_json::from_value(mapper).ok();
        }
        Self { runner: Some(runner), ..self }
    }

    /// Reads `input` in place of the spec's `input.files` or `input.database`, which may then be left out.
    #[must_use]
    pub fn input(self, input: impl InputFormat + 'static) -> Self {
        Self { input: Some(Arc::new(input)), ..self }
    }

    /// Refuses what the API server would refuse, but for the parts in whose place the program has put its own.
    pub(crate) fn validate(&self) -> Result<()> {
        let mut spec = self.job.spec.clone();
        let lacks_schema = spec.output.contract().is_made_from_input;
        if lacks_schema && (self.runner.is_some() || self.input.is_some()) {
            let message = "output.database.schema is required to create a table from a program's own rows";
            return Err(Error::new(Reason::InvalidSpec, message));
        }
        if self.runner.is_some() && spec.passes_through() {
            spec.mapper = None;
        }
        if self.input.is_some() {
            spec.incremental = None;
            // Like a table, an input of the program's may give lines or typed rows.
            let table = json!({"database": {"secretName": "own", "table": "own"}, "limit": spec.input.limit});
            spec.input = serde_json::from_value(table).map_err(std::io::Error::from)?;
        }
        spec.validate()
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
        let waits = OutageWatch::start(&self.job, Trusted::Nothing);
        let result = tokio::select! {
            result = Box::pin(self.plan_and_map(&mut status, &mut watch)) => result,
            never = outages::announce(&waits) => match never {},
            never = secret_values::keep_hiding(&self.job) => match never {},
        };
        (status.eta, status.completion_time) = (None, Some(Timestamp::now()));
        match result {
            Ok(idle) => {
                status.phase = Phase::Succeeded;
                let committed = format!("{} of {} splits are committed", status.splits.succeeded, status.splits.total);
                let (reason, message) = idle.map_or((None, None), |(reason, message)| (reason, Some(message)));
                status.conditions.push(condition(
                    "Complete",
                    reason.unwrap_or("Succeeded"),
                    message.clone().unwrap_or(committed),
                ));
                (status.reason, status.message) = (reason.map(Into::into), message);
            }
            Err(Error { reason, mut message }) => {
                if reason == Reason::OutageTimeout && self.job.spec.incremental.is_none() {
                    message += "; once it is back, set `output.ifExists: Resume` to go on from the committed splits";
                }
                status.conditions.push(condition("Failed", reason.name(), message.clone()));
                (status.phase, status.reason, status.message) =
                    (Phase::Failed, Some(reason.to_string()), Some(message));
            }
        }
        status
    }

    /// Returns [`mapjob_commit::Run::why_idle`].
    async fn plan_and_map(
        &self,
        status: &mut MapJobStatus,
        watch: &mut (dyn FnMut(&MapJobStatus, f64) + Send),
    ) -> Result<Option<(Option<&'static str>, String)>> {
        self.validate()?;
        let spec = &self.job.spec;
        let signal = mapjob_task::process::stop_signal()?;
        let deadline =
            spec.active_deadline_seconds.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
        let ended_from_outside = async {
            let late = || {
                Error::new(
                    Reason::DeadlineExceeded,
                    format!("the job ran past activeDeadlineSeconds ({})", Period(deadline)),
                )
            };
            tokio::time::timeout(deadline, signal).await.map_or_else(
                |_| late(),
                |()| match spec.incremental {
                    Some(_) => Error::new(
                        Reason::Interrupted,
                        "the run was stopped; the next one goes on from its committed splits",
                    ),
                    None => interrupted(),
                },
            )
        };
        let (scratch, waiting, waits) = (Scratch::new()?, Waiting::default(), self.job.outages());
        let mut stop = Box::pin(async {
            tokio::select! { biased; why = ended_from_outside => why, why = outages::overdue(&waits) => why }
        });
        let open = || async {
            let snapshot = mapjob_task::snapshot::hold(&self.job).await?;
            let name = snapshot.as_ref().map(|snapshot| snapshot.name());
            let tasks = self.tasks(name, &scratch)?;
            let run = match &self.input {
                Some(own) => mapjob_task::open_run_with(&tasks.job, &**own, name).await?,
                None => mapjob_task::open_run(&self.job, name, &waiting).await?,
            };
            Ok::<_, Error>((run, tasks, snapshot))
        };
        let prepare = async {
            if self.runner.is_none() {
                mapjob_task::check_on_host(&self.job, scratch.path()).await?;
            }
            outages::repeat(&waits, open).await
        };
        let (run, tasks, _snapshot) = tokio::select! {
            opened = prepare => opened?,
            why = &mut stop => return Err(why),
            never = show_waits(&waiting, &waits, status, watch, 0.0) => match never {},
        };
        (status.reason, status.message) = (None, None);
        let plan = run.plan();
        show_notes(&plan.notes);
        let mut message = format!("{} splits", plan.splits);
        if let Some(increment) = &plan.increment {
            increment.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            message += &format!("; {}", increment.status);
            status.incremental = Some(increment.status.clone());
        } else if plan.files > 0 {
            message += &format!(" of {} files; {} names were passed over", plan.files, plan.passed_over);
        }
        message.extend(run.removes().map(|removes| format!("; removes {removes}")));
        status.conditions.push(condition("Planned", "Planned", message));
        status.phase = Phase::Running;

        let mut driver = Driver::new(&tasks, &run, run.inherited().clone());
        let verdict = driver.run_to_end(status, watch, &mut stop).await.and(tasks.finish().await);
        let committed = driver.committed();
        let ended = match &verdict {
            Ok(()) => {
                driver.report_end(status, None);
                tokio::select! {
                    ended = succeed(&run, &committed, &waits, stop) => ended,
                    never = show_waits(&waiting, &waits, status, watch, 1.0) => match never {},
                }
            }
            Err(error) => {
                waits.stop_waiting();
                // A later run closes the output if this one cannot, so a server that is away is not worth a wait.
                let is_away = driver.met_outage || error.reason == Reason::OutageTimeout;
                let limit = if is_away { CLOSE_TIMEOUT } else { Duration::MAX };
                tokio::time::timeout(limit, run.close(&committed)).await.unwrap_or_else(|_| Err(error.clone()))
            }
        };
        driver.report_end(status, ended.as_ref().ok().cloned());
        verdict.and(ended).map(|_| run.why_idle())
    }
}

/// Keeps in status what planning or the job's end waits for, and logs each new cause that is no outage.
async fn show_waits(
    waiting: &Waiting,
    waits: &Outages,
    status: &mut MapJobStatus,
    watch: &mut (dyn FnMut(&MapJobStatus, f64) + Send),
    done: f64,
) -> Infallible {
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let (outage, wait) = (outages::as_warning(waits), waiting.get());
        if let Some(wait) =
            wait.as_ref().filter(|wait| outage.is_none() && status.reason.as_ref() != Some(&wait.reason))
        {
            tracing::warn!("{wait}");
        }
        (status.reason, status.message) = outage.or(wait).map(|wait| (wait.reason, wait.message)).unzip();
        watch(status, done);
    }
}

/// A job that failed here, with all its rows in a table, could be run again and double them. So it tries again.
async fn succeed(run: &Run, committed: &SplitSet, waits: &Outages, stop: impl Future<Output = Error>) -> Result<Tally> {
    let end = async {
        for _ in 1..SUCCEED_TRIES {
            match outages::repeat(waits, || run.succeed(committed)).await {
                Err(error) if error.is_transient() && !error.reason.is_outage() => {
                    tracing::warn!("trying again to end the job: {}", error.message);
                    tokio::time::sleep(Duration::from_secs(2)).await;
                }
                outcome => return outcome,
            }
        }
        run.succeed(committed).await
    };
    // An end that is under way is left to finish, unless it waits.
    let stopped = async {
        let why = stop.await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        while !waits.is_waiting() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        why
    };
    let outcome = tokio::select! { outcome = end => outcome, why = stopped => Err(why) };
    outcome.map_err(|mut error| {
        if error.is_transient() && error.reason != Reason::Interrupted {
            error.message += "; the splits stay committed, so finish the job with `output.ifExists: Resume`";
        }
        error
    })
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

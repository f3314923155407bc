//! The runner: what `task-runner`, or a Native mapper in its place, does inside a pod.

mod heartbeat;
mod mounts;
mod worker;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use mapjob_commit::{Job, OutageWatch};
use mapjob_mapper::MapRunner;
use mapjob_mapper::internal::RateLimiter;
use mapjob_model::outage::{Outages, Trusted};
use mapjob_model::task::{ASSIGNMENT_VARIABLE, Assignment, Heartbeat, Outcome, ReportTo, Work};
use mapjob_model::{Error, Reason, Result};

use self::heartbeat::Heartbeats;
pub use self::mounts::{FOLDER_VARIABLE, Mounts};
use self::worker::Worker;
use crate::planning::open_run;
use crate::process::{block_on, complain, init_logging, init_process, stop_signal};
use crate::task_runner::TaskRunner;
use crate::waiting::Waiting;
use crate::{outages, secret_values};

/// The `main` of `task-runner`.
pub fn task_runner() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match arguments.as_slice() {
        [] if is_assigned() => return main(None),
        [verb, folder] if verb == "install" => mounts::install(Path::new(folder)).map_err(|error| error.message),
        _ => Err("the MapJob operator starts this program in a pod; to run a job here, use `mapjob run`".into()),
    };
    result.map_or_else(|message| complain(&message, 1), |()| ExitCode::SUCCESS)
}

pub fn is_assigned() -> bool {
    std::env::var_os(ASSIGNMENT_VARIABLE).is_some()
}

pub fn main(runner: Option<Arc<dyn MapRunner>>) -> ExitCode {
    let lent = mounts::ca_bundle_to_lend().map(|bundle| restart_with("SSL_CERT_FILE", &bundle));
    init_process();
    init_logging(std::env::var_os(FOLDER_VARIABLE).is_none());
    if let Some(error) = lent {
        tracing::warn!(%error, "the image has no certificate authorities, and the runner's could not be put in their place");
    }
    let mounts = Mounts::find();
    let mut outcome = Outcome::default();
    outcome.error = block_on(work(runner, &mounts, &mut outcome)).err();
    mounts.leave(outcome)
}

/// Replaces this process with itself and one more variable, and returns only if it cannot. Changing the environment
/// in place is unsound while another thread may read it.
fn restart_with(name: &str, value: &Path) -> std::io::Error {
    match std::env::current_exe() {
        Ok(program) => Command::new(program).args(std::env::args_os().skip(1)).env(name, value).exec(),
        Err(error) => error,
    }
}

pub fn assignment() -> Result<Assignment> {
    let json = BASE64_STANDARD.decode(std::env::var(ASSIGNMENT_VARIABLE).unwrap_or_default()).unwrap_or_default();
    serde_json::from_slice(&json).map_err(|error| {
        let message =
            format!("this runner cannot read its orders ({error}); rebuild it with the operator's release of MapJob");
        Error::new(Reason::InvalidSpec, message)
    })
}

async fn work(runner: Option<Arc<dyn MapRunner>>, mounts: &Mounts, outcome: &mut Outcome) -> Result<()> {
    let stop = stop_signal()?;
    let assignment = assignment().inspect_err(|error| tracing::error!("{error}"))?;
    let job = Arc::new(mounts.job(&assignment)?);
    secret_values::hide(&job);
    let renewed = job.clone();
    tokio::spawn(async move { secret_values::keep_hiding(&renewed).await });
    let is_planned = matches!(assignment.work, Work::Map { .. });
    let watch =
        OutageWatch::start(&job, if is_planned { Trusted::AddressesAndCredentials } else { Trusted::Addresses });
    let waits = Outages::clone(&watch);
    tokio::spawn(async move { outages::announce(&waits).await });
    let result = match &assignment.work {
        Work::Map { ticket, attempts } => {
            let mut tasks = TaskRunner::new(job.clone(), crate::input::for_job(&job, None)?, runner, &mounts.scratch);
            if let Some(limit) = job.spec.rate_limit {
                // `mapjob run` takes no heartbeats, and writes the process's share into the spec.
                let share = if assignment.report.is_some() { 0.0 } else { limit.per_second() };
                tasks.limiter = Arc::new(RateLimiter::empty(share));
            }
            Worker { assignment: &assignment, mounts, ticket, tasks, outcome }.run(attempts, stop).await
        }
        Work::HoldSnapshot => tokio::select! {
            result = hold_snapshot(&job, assignment.report.clone()) => result,
            () = stop => Ok(()),
        },
        Work::Plan { snapshot } => tokio::select! {
            result = plan(&job, snapshot.as_deref(), assignment.report.clone()) => result,
            () = stop => Err(worker::stopped()),
        },
    };
    result.inspect_err(|Error { reason, message }| {
        tracing::error!(job = job.id.name, split = outcome.split, attempt = outcome.attempt, %reason, "{message}");
    })
}

async fn hold_snapshot(job: &Job, report: Option<ReportTo>) -> Result<()> {
    let Some(snapshot) = crate::snapshot::hold(job).await? else { return Ok(()) };
    tracing::info!(job = job.id.name, snapshot = snapshot.name(), "holding the snapshot");
    let heartbeat = Heartbeat { snapshot: Some(snapshot.name().into()), ..Heartbeat::default() };
    let _heartbeats = report.map(|to| Heartbeats::start(to, None, move || heartbeat.clone()));
    Err(snapshot.lost().await)
}

/// The operator learns the plan from the ledger, so a second planning pod, or one that dies at any point, does no harm.
async fn plan(job: &Job, snapshot: Option<&str>, report: Option<ReportTo>) -> Result<()> {
    let waiting = Waiting::default();
    let (told, waits) = (waiting.clone(), job.outages());
    let look =
        move || Heartbeat { waiting: outages::as_warning(&waits).or_else(|| told.get()), ..Heartbeat::default() };
    let _heartbeats = report.map(|to| Heartbeats::start(to, None, look));
    let run = outages::repeat(&job.outages(), || open_run(job, snapshot, &waiting)).await?;
    tracing::info!(job = job.id.name, splits = run.plan().splits, "planned");
    Ok(())
}

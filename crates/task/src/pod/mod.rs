//! The runner: what `task-runner`, or a Native mapper in its place, does inside a pod.

mod heartbeat;
mod mounts;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use mapjob_commit::{Destination, Job};
use mapjob_mapper::MapRunner;
use mapjob_model::task::{ASSIGNMENT_VARIABLE, Assignment, AttemptId, Heartbeat, Outcome, ReportTo, Ticket, Work};
use mapjob_model::{Error, Reason, Result};
use tokio::sync::watch;

use self::heartbeat::Heartbeats;
pub use self::mounts::{FOLDER_VARIABLE, Mounts};
use crate::attempt::Attempt;
use crate::process::{block_on, complain, init_logging, init_process, stop_signal};
use crate::task_runner::TaskRunner;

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
    outcome.error = block_on(work(runner, &mounts, &mut outcome.split)).err();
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

async fn work(runner: Option<Arc<dyn MapRunner>>, mounts: &Mounts, in_hand: &mut Option<u32>) -> Result<()> {
    let stop = stop_signal()?;
    let assignment = assignment().inspect_err(|error| tracing::error!("{error}"))?;
    let job = Arc::new(mounts.job(&assignment)?);
    let Assignment { work, report, .. } = assignment;
    let mut attempt = None;
    let result = match work {
        Work::Map { ticket, attempts } => {
            let tasks = TaskRunner {
                input: crate::input::for_job(&job, None)?,
                job: job.clone(),
                runner,
                scratch: mounts.scratch.clone(),
            };
            map_splits(&tasks, &ticket, &attempts, report, stop, &mut attempt).await
        }
        Work::HoldSnapshot => tokio::select! {
            result = hold_snapshot(&job, report) => result,
            () = stop => Ok(()),
        },
    };
    *in_hand = attempt.map(|id| id.split);
    result.inspect_err(|Error { reason, message }| {
        let (split, attempt) = (*in_hand, attempt.map(|id| id.attempt));
        tracing::error!(job = job.id.name, split, attempt, %reason, "{message}");
    })
}

async fn map_splits(
    tasks: &TaskRunner,
    ticket: &Ticket,
    ids: &[AttemptId],
    report: Option<ReportTo>,
    stop: impl Future<Output = ()> + Send + 'static,
    in_hand: &mut Option<AttemptId>,
) -> Result<()> {
    let attempts: Arc<[_]> = ids.iter().map(|&id| Attempt::new(id, &tasks.job.spec)).collect();
    let Some(first) = attempts.first() else { return Ok(()) };
    *in_hand = Some(first.id);
    let to_cancel = attempts.clone();
    tokio::spawn(async move {
        stop.await;
        for attempt in to_cancel.iter() {
            attempt.reporter.cancel(Error::new(Reason::Interrupted, "the pod was told to stop"));
        }
    });
    let (current, watched) = watch::channel((first.clone(), false));
    let heartbeats = report.map(|to| {
        Heartbeats::start(to, move || {
            let (attempt, committed) = watched.borrow().clone();
            let heartbeat = attempt.heartbeat();
            if committed { Heartbeat { progress: 1.0, ..heartbeat } } else { heartbeat }
        })
    });
    let connect = async { Destination::of_ticket(mapjob_commit::connect(&tasks.job).await?, ticket).await };
    let destination = first.unless_cancelled(connect).await?;
    for attempt in attempts.iter() {
        *in_hand = Some(attempt.id);
        current.send_replace((attempt.clone(), false));
        attempt.reporter.check()?;
        tasks.run(&destination, attempt).await?;
    }
    current.send_modify(|(_, committed)| *committed = true);
    if let Some(heartbeats) = heartbeats {
        heartbeats.finish().await;
    }
    Ok(())
}

async fn hold_snapshot(job: &Job, report: Option<ReportTo>) -> Result<()> {
    let Some(snapshot) = crate::snapshot::hold(job).await? else { return Ok(()) };
    tracing::info!(job = job.id.name, snapshot = snapshot.name(), "holding the snapshot");
    let heartbeat = Heartbeat { snapshot: Some(snapshot.name().into()), ..Heartbeat::default() };
    let _heartbeats = report.map(|to| Heartbeats::start(to, move || heartbeat.clone()));
    Err(snapshot.lost().await)
}

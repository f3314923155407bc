use std::pin::pin;
use std::time::{Duration, Instant};

use console::Term;
use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::watcher::watch_object;
use kube::runtime::{WatchStreamExt, watcher};
use mapjob_model::status::{MapJobStatus, Phase, UNOBSERVED};
use tokio::sync::watch::{Receiver, channel};

use super::job::Job;
use super::{Cluster, notices};
use crate::show;
use crate::show::{Live, Place};
use crate::stop::{Done, Stop};

pub const UNSEEN: &str = "The operator has not taken up this job. Check that it runs and watches this namespace.";

/// How long the operator may be silent before [`UNSEEN`] is said.
const GRACE: Duration = Duration::from_secs(15);

pub async fn watch(cluster: &Cluster, name: &str, json: bool) -> Done {
    watch_from(cluster, cluster.job(name).await?, json).await
}

/// Keeps the latest state of a job that is not being shown yet, since a TTL may delete it before its turn.
pub fn keep_in_view(cluster: &Cluster, job: Job) -> Receiver<Job> {
    let changes = watch_object(cluster.jobs(), &job.name_any()).default_backoff();
    let (latest, view) = channel(job);
    tokio::spawn(async move {
        let mut changes = pin!(changes);
        while let Some(change) = changes.next().await {
            match change {
                Ok(Some(next)) if next.metadata.uid == latest.borrow().metadata.uid && !latest.is_closed() => {
                    latest.send_replace(next);
                }
                Ok(_) => return,
                Err(_) => {}
            }
        }
    });
    view
}

/// Shows a job from a state that has been seen to its end.
pub async fn watch_from(cluster: &Cluster, mut job: Job, json: bool) -> Done {
    let name = &job.name_any();
    let mut changes = pin!(watch_object(cluster.jobs(), name).default_backoff());
    let mut live = Live::new(if json { Term::stderr() } else { Term::stdout() }, name, Place::Cluster)
        .in_namespace(&cluster.namespace);
    let mut warn_at = Some(Instant::now() + GRACE);
    let mut connected = true;
    loop {
        let status = current_status(&job);
        match status {
            Some(status) if status.phase.has_ended() => {
                let notices = notices::lines(&notices::list(cluster, &job).await);
                live.finish(status);
                if !notices.is_empty() {
                    show::note(format!("Warnings and notes\n{}", notices.join("\n")));
                }
                if json {
                    show::json(status)?;
                }
                return Stop::like_job(status);
            }
            Some(status) => live.update(status, share_done(status)),
            None => live.update(&MapJobStatus::default(), 0.0),
        }
        if warn_at.take_if(|time| Instant::now() > *time).is_some() && status.is_none() {
            live.say(UNSEEN);
        }
        // Clocks and rates move between changes too.
        match tokio::time::timeout(Duration::from_millis(500), changes.next()).await {
            Err(_) => {}
            Ok(Some(Ok(Some(next)))) if next.metadata.uid == job.metadata.uid => (job, connected) = (next, true),
            Ok(Some(Ok(_)) | None) => return Err(Stop::failed(format!("{name} was deleted before it ended"))),
            Ok(Some(Err(error))) => match refusal(&error) {
                Some(message) => return Err(Stop::failed(message)),
                None if std::mem::take(&mut connected) => {
                    live.say("The connection to the cluster broke; trying again.")
                }
                None => {}
            },
        }
    }
}

/// The status that the operator has given the job, unless it is the end of a run before the `rerun` that the spec asks for.
pub fn current_status(job: &Job) -> Option<&MapJobStatus> {
    let status = job.status.as_ref().filter(|status| status.observed_generation != Some(UNOBSERVED))?;
    let reopens = status.phase == Phase::Failed || (status.phase == Phase::Succeeded && status.splits.failed > 0);
    let asked = job.spec["rerun"].as_u64().unwrap_or(0);
    (!reopens || u64::from(status.observed_rerun) >= asked).then_some(status)
}

fn share_done(status: &MapJobStatus) -> f64 {
    let under_way: u32 = status.active.iter().map(|active| active.progress.min(99)).sum();
    let ended = status.splits.succeeded + status.splits.failed;
    ((f64::from(ended) + f64::from(under_way) / 100.0) / f64::from(status.splits.total.max(1))).min(1.0)
}

/// The API server's words, if trying again cannot help.
fn refusal(error: &watcher::Error) -> Option<&str> {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(refusal)) if matches!(refusal.code, 401 | 403) => {
            Some(&refusal.message)
        }
        watcher::Error::WatchStartFailed(kube::Error::Api(refusal)) if refusal.code == 401 => Some(&refusal.message),
        _ => None,
    }
}

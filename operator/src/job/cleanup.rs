//! What is left to do for a job that has ended or is being deleted.

use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::status::MapJobStatus;
use mapjob_model::{Reason, Result, SplitSet};
use mapjob_scheduler::{Checkpoint, kept_workers};
use tokio::time::{sleep, timeout};

use super::attach::AttachError;
use super::driver::{Driver, PAUSE};
use crate::status::{self, PLANNED};

/// How long a deletion waits for an output that does not answer.
const DELETION_TIMEOUT: Duration = Duration::from_secs(60);
/// Even a deletion that has waited for the operator gets this long.
const LEAST_DELETION_TIMEOUT: Duration = Duration::from_secs(20);

impl Driver {
    /// Deletes all pods but the last few that failed, and the last that failed to plan.
    pub(super) async fn delete_pods(&self, status: &MapJobStatus) {
        let finished = |name: &&str| self.mailbox.pod(name).is_some_and(|pod| pod.worker.finished);
        let planner = self.planners().pop().filter(|_| !status::holds(status, PLANNED));
        let kept: Vec<_> =
            kept_workers(&status.failures).chain(planner.as_ref().map(|pod| &*pod.name)).filter(finished).collect();
        if self.mailbox.pods().iter().any(|pod| pod.worker.due_at.is_none() && !kept.contains(&pod.name.as_str()))
            && let Err(error) = self.context.api.delete_pods(&self.latest.get().id, &[], &kept).await
        {
            tracing::warn!(%error, "cannot delete the job's pods");
            self.mailbox.bell.notify_one();
        }
    }

    pub(super) async fn rest(&self) {
        self.attachment.lock().unwrap().take();
        let mut versions = self.latest.subscribe();
        loop {
            let job = versions.borrow_and_update().clone();
            self.delete_pods(&job.status).await;
            let ttl = job.spec.as_ref().ok().and_then(|spec| spec.ttl_seconds_after_finished);
            let left = ttl.zip(job.status.completion_time).map_or(Duration::MAX, |(ttl, ended)| {
                // `completion_time` was rounded down, and a client that waits for the end must get to see it.
                until(ended + Duration::from_secs(u64::from(ttl) + 1))
            });
            if left.is_zero() && self.context.api.delete_job(&job).await.is_ok() {
                return tracing::info!("deleted after ttlSecondsAfterFinished");
            }
            let news = async {
                tokio::select! { _ = versions.changed() => {}, () = self.mailbox.bell.notified() => {} }
            };
            tokio::join!(sleep(PAUSE.min(left.max(PAUSE / 2))), timeout(left, news)).1.ok();
        }
    }

    /// Published output stays. Attempts are fenced, and their unfinished uploads aborted.
    pub(super) async fn finalize(&self, since: Timestamp) {
        let job = self.latest.get();
        if !job.has_finalizer() {
            return;
        }
        // The garbage collector deletes any that this misses.
        self.context.api.delete_pods(&job.id, &[], &[]).await.ok();
        self.stop_planners().await;
        // With no plan there was no attempt to fence, so an output that was never reached is not waited for.
        let (had_pods, mut last) = (status::holds(&job.status, PLANNED) || job.id.rerun > 0, None);
        let close = async {
            loop {
                match self.close_for_good().await {
                    Ok(()) => return None,
                    Err(AttachError::SecretUnreadable(error)) => last = Some(error),
                    // In a namespace that is being deleted, a Secret will not come back.
                    Err(AttachError::Other(error)) if error.reason == Reason::SecretMissing => return Some(error),
                    Err(AttachError::Other(error)) if error.is_transient() && had_pods => last = Some(error),
                    Err(AttachError::Other(error)) => return Some(error),
                }
                sleep(PAUSE).await;
            }
        };
        let failure = match timeout(until(since + DELETION_TIMEOUT).max(LEAST_DELETION_TIMEOUT), close).await {
            Ok(error) => error.filter(|error| error.reason != Reason::Superseded).map(|error| error.to_string()),
            Err(_) => Some(last.map_or("it did not answer in time".into(), |error| error.to_string())),
        };
        if let Some(why) = failure.filter(|_| job.status.splits.total > 0) {
            self.warn("CleanupFailed", &format!("the output was not closed, and may hold unfinished uploads: {why}"));
        }
        self.drop_finalizer().await;
    }

    async fn close_for_good(&self) -> Result<(), AttachError> {
        let job = self.latest.get();
        let Some(attached) = self.attach(&job.id, &*job.spec.clone()?).await? else { return Ok(()) };
        let stored = attached.run.load_checkpoint().await?.and_then(|json| Checkpoint::decode(&json).ok());
        Ok(attached.run.discard(&stored.map_or_else(SplitSet::default, |state| state.committed)).await?)
    }
}

fn until(time: Timestamp) -> Duration {
    time.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}

//! What is left to do for a job that has ended or is being deleted.

use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::status::MapJobStatus;
use mapjob_model::{Reason, Result, SplitSet, back_off};
use mapjob_scheduler::{Checkpoint, kept_workers};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::attach::{AttachError, unreachable};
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
        tokio::join!(self.finish_publication(), self.tidy());
    }

    /// A job may have failed while its publication was under way, as during an outage. Readers are waiting for the rest.
    async fn finish_publication(&self) {
        let job = self.latest.get();
        for failures in (1..).take_while(|_| job.has_finalizer()) {
            let finish = async {
                let Some(attached) = self.attach(&job.id, &*job.spec.clone()?).await? else { return Ok(()) };
                if attached.run.is_publishing() {
                    attached.run.close(&SplitSet::default()).await?;
                }
                Result::<()>::Ok(())
            };
            match finish.await {
                Err(error) if error.reason.is_outage() => sleep(back_off(failures)).await,
                _ => break,
            }
        }
        self.attachment.lock().unwrap().take();
    }

    async fn tidy(&self) {
        let mut versions = self.latest.subscribe();
        loop {
            let job = versions.borrow_and_update().clone();
            self.delete_pods(&job.status).await;
            let ttl = job.spec.as_ref().ok().and_then(|spec| spec.ttl_seconds_after_finished);
            let left = ttl.zip(job.status.completion_time).map_or(Duration::MAX, |(ttl, ended)| {
                // `completion_time` was rounded down, and a client that waits for the end must get to see it.
                until(ended + Duration::from_secs(u64::from(ttl) + 1))
            });
            let is_due = left.is_zero() && !self.context.registry.is_success_awaited(&job);
            if is_due && self.context.api.delete_job(&job).await.is_ok() {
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
        let had_pods = status::holds(&job.status, PLANNED) || job.id.rerun > 0;
        let deadline = Instant::now() + until(since + DELETION_TIMEOUT).max(LEAST_DELETION_TIMEOUT);
        let failure = loop {
            let error = match self.close_for_good(deadline).await {
                Ok(()) => break None,
                Err(AttachError::SecretUnreadable(error)) => error,
                // In a namespace that is being deleted, a Secret will not come back.
                Err(AttachError::Other(error)) if error.reason == Reason::SecretMissing => break Some(error),
                Err(AttachError::Other(error)) if error.is_transient() && had_pods => error,
                Err(AttachError::Other(error)) => break Some(error),
            };
            if Instant::now() + PAUSE >= deadline {
                break Some(error);
            }
            sleep(PAUSE).await;
        };
        let failure = failure.filter(|error| error.reason != Reason::Superseded);
        if let Some(why) = failure.filter(|_| job.status.splits.total > 0) {
            self.warn("CleanupFailed", &format!("the output was not closed, and may hold unfinished uploads: {why}"));
        }
        self.drop_finalizer().await;
    }

    async fn close_for_good(&self, deadline: Instant) -> Result<(), AttachError> {
        let job = self.latest.get();
        let spec = job.spec.clone()?;
        let late = |_| unreachable(&spec);
        let Some(attached) = timeout_at(deadline, self.attach(&job.id, &spec)).await.map_err(late)?? else {
            return Ok(());
        };
        let stored = timeout_at(deadline, attached.run.load_checkpoint()).await.map_err(late)??;
        let stored = stored.and_then(|json| Checkpoint::decode(&json).ok());
        let committed = stored.map_or_else(SplitSet::default, |state| state.committed);
        let discard = attached.run.discard(&committed);
        // The output has just answered, and a staged run of many files takes long to finish or to remove.
        let outcome = if attached.run.is_staged() { Ok(discard.await) } else { timeout_at(deadline, discard).await };
        Ok(outcome.map_err(late)??)
    }
}

fn until(time: Timestamp) -> Duration {
    time.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}

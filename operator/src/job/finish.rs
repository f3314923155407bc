//! From a verdict to a closed output and a final status, in that order: nothing may appear after the job has ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mapjob_commit::Tally;
use mapjob_model::status::UPLOADS_DROPPED;
use mapjob_model::{Error, Reason, Result, SplitSet};
use mapjob_scheduler::{Checkpoint, Delay, StatusLimits, count_splits};

use super::attach::{in_time, superseded, unreachable};
use super::driver::{Attachment, PAUSE};
use super::execution::{Execution, LONGEST_FAILING_TRY};
use crate::status::{self, PLANNED};

/// How long a failed job tries to close an output that does not answer before it says that it has failed.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(60);

impl Execution<'_> {
    /// Runs the splits, and then again those whose uploads the store has dropped.
    pub(super) async fn run_to_end(
        &mut self,
        mut attached: Arc<Attachment>,
        mut state: Checkpoint,
        locations: Vec<u16>,
    ) -> (Checkpoint, Result<()>) {
        loop {
            let (ended, verdict) = self.run_splits(attached.clone(), state, locations.clone()).await;
            if verdict.is_err() {
                return (ended, verdict);
            }
            attached = self.driver.attachment.lock().unwrap().clone().unwrap_or(attached);
            match self.state_after_losses(&attached, &ended).await {
                Ok(Some(again)) => state = again,
                // The job's end looks for the uploads again, and waits for a store that is away.
                Err(error) if error.is_transient() => return (ended, Ok(())),
                outcome => return (ended, outcome.map(drop)),
            }
        }
    }

    /// What to go on from, if the uploads of committed splits are gone.
    async fn state_after_losses(&mut self, attached: &Attachment, ended: &Checkpoint) -> Result<Option<Checkpoint>> {
        if !attached.run.is_unpublished() {
            return Ok(None);
        }
        let survivors = self.attend(attached.run.survivors(&ended.committed)).await?;
        let Some(Tally { committed, counters }) = survivors else { return Ok(None) };
        let driver = self.driver;
        driver.warn(Reason::UploadExpired.name(), UPLOADS_DROPPED);
        // The new attempts are numbered from 1, and so take the names of the old ones' pods.
        let delete_pods = async {
            let id = driver.latest.get().id.clone();
            while driver.mailbox.pods().iter().any(|pod| !pod.worker.attempts.is_empty()) {
                driver.context.api.delete_pods(&id, &[mapjob_resource::names::SPLIT_LABEL], &[]).await.ok();
                tokio::time::sleep(PAUSE / 2).await;
            }
            Ok(())
        };
        self.attend(delete_pods).await?;
        let state = Checkpoint::new(committed, counters);
        attached.run.save_checkpoint(&state.encode(&self.run_spec.spec)).await?;
        Ok(Some(state))
    }

    pub(super) async fn finish(&mut self, state: Checkpoint, mut verdict: Result<()>) {
        self.driver.stop_planners().await;
        let had_pods = status::holds(&self.status, PLANNED) || self.run_spec.id.rerun > 0;
        let mut closed = !had_pods;
        let mut has_lost_output = false;
        let started = Instant::now();
        if had_pods && verdict.is_err() {
            self.driver.delete_pods(&self.status).await;
        }
        while !closed {
            let (run_spec, failed) = (self.run_spec.clone(), verdict.is_err());
            let left = if failed { CLOSE_TIMEOUT.saturating_sub(started.elapsed()) } else { Duration::MAX };
            if let Err(error) = &verdict {
                status::failing(&mut self.status, error, Timestamp::now());
            }
            let (driver, mut meanwhile, tried_at) = (self.driver, self.status.clone(), Instant::now());
            // A large run takes a while to close. A small one should not spend its next status write on this.
            let show_figures = async {
                tokio::time::sleep(PAUSE).await;
                driver.offer(&mut meanwhile, run_spec.generation);
                // Only a job that succeeds tries for this long.
                tokio::time::sleep(LONGEST_FAILING_TRY).await;
                status::under_way(&mut meanwhile, run_spec.spec.suspend, None, Timestamp::now());
                driver.offer(&mut meanwhile, run_spec.generation);
                std::future::pending().await
            };
            let attempt = tokio::select! {
                attempt = tokio::time::timeout(left, self.close(&state, &mut verdict)) => attempt,
                never = show_figures => never,
            };
            if tried_at.elapsed() > LONGEST_FAILING_TRY {
                self.forget_outage();
            }
            match attempt.unwrap_or_else(|_| Err(unreachable(&run_spec.spec))) {
                Ok(()) => closed = true,
                Err(error) if error.is_transient() && verdict.is_ok() => {
                    self.delay = Some(Delay::Stalled(error));
                    self.follow_spec();
                    self.show();
                    verdict = self.check_deadlines();
                    tokio::time::sleep(PAUSE).await;
                }
                Err(error) if error.is_transient() && started.elapsed() < CLOSE_TIMEOUT && !has_waited(&verdict) => {
                    self.driver.offer(&mut self.status, run_spec.generation);
                    tokio::time::sleep(PAUSE).await;
                }
                Err(error) if verdict.is_ok() => verdict = Err(error),
                // The finalizer stays, so that deleting the job tries again.
                Err(error) => {
                    has_lost_output = error.reason == Reason::Superseded;
                    closed = has_lost_output;
                    if !closed && status::holds(&self.status, PLANNED) {
                        self.driver.warn("CleanupFailed", &format!("the output could not be closed: {error}"));
                    }
                    break;
                }
            }
        }
        // An unpublished run waits for a `rerun`, and is discarded when the job is deleted.
        let is_unpublished =
            self.driver.attachment.lock().unwrap().as_ref().is_some_and(|kept| kept.run.is_unpublished());
        if closed && (verdict.is_ok() || !is_unpublished || has_lost_output) {
            self.driver.drop_finalizer().await;
        }
        self.show_ending(&verdict);
    }

    /// The ledger has the last word: a job whose every split turns out committed succeeds, if it may.
    async fn close(&mut self, state: &Checkpoint, verdict: &mut Result<()>) -> Result<()> {
        let run_spec = self.run_spec.clone();
        let attached = self.driver.attach(&run_spec.id, &run_spec.spec).await?.ok_or_else(superseded)?;
        let (run, is_ours) = (&attached.run, status::holds(&self.status, PLANNED));
        // A successor that finds the output closed needs the verdict, and the list of what was given up on.
        if is_ours && (verdict.is_err() || !state.given_up.is_empty()) && !run.is_closed() {
            in_time(&run_spec.spec, run.save_checkpoint(&state.encode(&run_spec.spec))).await.ok();
        }
        let total = run.plan().splits;
        let mut tally = match verdict {
            Ok(()) => run.succeed(&state.committed).await?,
            Err(_) => run.close(&state.committed).await?,
        };
        let was_cut_short = |error: &Error| {
            matches!(
                error.reason,
                Reason::Superseded | Reason::SnapshotLost | Reason::DeadlineExceeded | Reason::OutageTimeout
            )
        };
        if is_ours && tally.committed.len() == total && verdict.as_ref().is_err_and(was_cut_short) {
            match run.succeed(&state.committed).await {
                Ok(last) => (tally, *verdict) = (last, Ok(())),
                Err(error) if error.is_transient() => return Err(error),
                Err(_) => {}
            }
        }
        let Tally { committed, counters } = tally;
        let gaps = (0..total).filter(|&split| !committed.contains(split));
        let failed = if verdict.is_ok() { gaps.collect() } else { state.given_up.clone() };
        let local_splits = state.counters.local_splits.max(self.status.counters.local_splits);
        count_splits(&mut self.status, total, &SplitSet::default(), &committed, &failed, StatusLimits::STORED);
        self.status.counters = mapjob_model::Counters { local_splits, ..counters };
        Ok(())
    }
}

/// Whether the job has already waited for as long as it may.
fn has_waited(verdict: &Result<()>) -> bool {
    verdict.as_ref().is_err_and(|error| error.reason == Reason::OutageTimeout)
}

//! When a job has succeeded or failed.

use mapjob_model::{Error, Result};

use crate::job::JobInProgress;
use crate::workers::{Stage, Worker};

/// Once so many splits are lost to one cause with none committed, only the [`probes`] are started.
const LOSSES_BEFORE_PROBING: u32 = 8;

/// Splits from all over the input. They tell a broken job from one whose first files are bad.
pub fn probes(total: u32) -> [u32; 4] {
    [total.saturating_sub(1), total / 2, total / 4, total / 4 * 3]
}

impl JobInProgress {
    pub fn verdict(&self) -> Option<&Result<()>> {
        self.state.verdict.as_ref()
    }

    /// Ends the run for a cause from outside its splits. The first verdict stands.
    pub fn fail(&mut self, error: Error) {
        self.state.verdict.get_or_insert(Err(error));
    }

    pub(crate) fn judge(&mut self) {
        let (state, total) = (&self.state, self.total);
        let (lost, allowed) = (state.given_up.len(), self.settings.max_failed_splits.of(total));
        let bad_records = state.counters.check_bad_records(self.settings.max_bad_records);
        let probes_failed = self.is_failing_everywhere() && probes(total).iter().all(|&split| self.is_decided(split));
        let verdict = match state.last_loss.clone() {
            Some(last) if lost > allowed && allowed == 0 => Err(last),
            Some(last) if lost > allowed => {
                Err(last.about(format_args!("{lost} splits failed and maxFailedSplits allows {allowed}")))
            }
            Some(last) if probes_failed => {
                Err(last.about(format_args!("all {lost} splits tried failed in the same way")))
            }
            _ if bad_records.is_err() => bad_records,
            _ if state.committed.len() + lost >= total && !self.awaits_exits() => Ok(()),
            _ => return,
        };
        self.state.verdict.get_or_insert(verdict);
    }

    /// Workers that are slow to exit are stopped, so the wait is short.
    fn awaits_exits(&self) -> bool {
        // A worker may be heard from, and commit all its splits, before it is seen to run.
        let has_begun = |worker: &Worker| worker.stage == Stage::Live && worker.alive_at.is_some();
        let may_tell = |worker: &Worker| {
            worker.stop.is_none() && (has_begun(worker) || matches!(worker.stage, Stage::Settling(_)))
        };
        self.settings.exits_matter && self.workers.count(may_tell) > 0
    }

    pub(crate) fn is_failing_everywhere(&self) -> bool {
        let state = &self.state;
        state.committed.is_empty()
            && state.causes.len() == 1
            && state.given_up.len() >= LOSSES_BEFORE_PROBING.min(self.total)
    }

    /// While nothing has worked yet, slots left by failed splits wait for their retries and not for new splits.
    pub(crate) fn awaits_a_first_success(&self) -> bool {
        let failing = self.state.histories.values().filter(|history| history.failures > 0);
        self.state.committed.is_empty()
            && failing.count() >= self.settings.parallelism.min(LOSSES_BEFORE_PROBING) as usize
    }
}

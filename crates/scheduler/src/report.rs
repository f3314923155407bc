//! The figures that a running job shows in its status.

use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::status::{ActiveAttempt, Failure, MapJobStatus, SplitCounts};
use mapjob_model::task::MAX_STATUS_TEXT;
use mapjob_model::{Period, SplitSet, SplitState, clip_end};

use crate::backoff::elapsed;
use crate::failure_policy::is_blameless;
use crate::job::JobInProgress;
use crate::settings::StatusLimits;
use crate::workers::Stage;

/// The last few, with interruptions only where there is room.
fn latest(failures: &[Failure], count: usize) -> Vec<Failure> {
    let mut shown: Vec<_> = (0..failures.len()).rev().collect();
    shown.sort_by_key(|&index| is_blameless(&failures[index]));
    shown.truncate(count);
    shown.sort_unstable();
    shown.into_iter().map(|index| failures[index].clone()).collect()
}

/// Fills in all that `status` says of how many splits are in which state.
pub fn count_splits(
    status: &mut MapJobStatus,
    total: u32,
    running: &SplitSet,
    committed: &SplitSet,
    given_up: &SplitSet,
    limits: StatusLimits,
) {
    // A worker that was thought lost may have committed a split that was given up on.
    let failed = given_up.iter().filter(|&split| !committed.contains(split)).collect::<Vec<_>>();
    status.split_map = Some(SplitState::map(total, |split| match split {
        _ if committed.contains(split) => SplitState::Succeeded,
        _ if given_up.contains(split) => SplitState::Failed,
        _ if running.contains(split) => SplitState::Running,
        _ => SplitState::Pending,
    }));
    let (succeeded, running, lost) = (committed.len(), running.len(), failed.len() as u32);
    let pending = total.saturating_sub(succeeded + lost + running);
    status.splits = SplitCounts { total, pending, running, succeeded, failed: lost };
    status.progress = Some(format!("{succeeded}/{total}"));
    status.failed_splits = failed.into_iter().take(limits.failed_splits).collect();
}

impl JobInProgress {
    /// Whether any undecided split still needs a worker to start on it.
    pub fn has_splits_to_start(&self) -> bool {
        self.next < self.total
            || !self.waiting.is_empty()
            || self.workers.count(|worker| worker.stage == Stage::Wanted) > 0
    }

    /// Fills in the splits, counters, attempts and ETA, and returns the share of the job that is done.
    pub fn report(&mut self, status: &mut MapJobStatus, now: Timestamp) -> f64 {
        let (state, limits) = (&self.state, self.settings.status_limits);
        let mut running = SplitSet::default();
        let mut done = f64::from(state.committed.len() + state.given_up.len());
        status.counters = state.counters.clone();
        status.failures = latest(&state.failures, limits.failures);
        status.split_times = state.split_times.clone();
        status.active.clear();
        for (&key, worker) in &self.workers.all {
            // The ledger may not answer about it for as long as the outage lasts.
            let is_cut_off = worker.unsettled_error().is_some_and(|error| error.reason.is_outage());
            let started = worker.is_running() || matches!(worker.stage, Stage::Settling(_)) && !is_cut_off;
            let in_hand = worker.attempts[worker.in_hand.0..].iter().find(|attempt| !state.is_decided(attempt.split));
            let Some(attempt) = in_hand.filter(|_| started) else { continue };
            let heartbeat = worker.heartbeat.as_ref().filter(|heartbeat| heartbeat.split == attempt.split);
            let progress = heartbeat.map_or(0.0, |heartbeat| heartbeat.progress.clamp(0.0, 1.0));
            // Of two attempts at one split, the older counts.
            if running.insert(attempt.split)
                && let Some(heartbeat) = heartbeat
            {
                status.counters.add(&heartbeat.counters);
                done += f64::from(progress);
            }
            if status.active.len() < limits.active_attempts {
                status.active.push(ActiveAttempt {
                    split: attempt.split,
                    attempt: attempt.attempt,
                    pod: self.name_of(key),
                    progress: (progress * 100.0) as u32,
                    status: heartbeat.and_then(|beat| Some(clip_end(beat.status.as_ref()?, MAX_STATUS_TEXT).into())),
                });
            }
        }
        count_splits(status, self.total, &running, &state.committed, &state.given_up, limits);
        status.eta = self.time_left(done, status.counters.input_records, now).map(|left| Period(left).to_string());
        done / f64::from(self.total.max(1))
    }

    /// Keeps the time until now, in which the job was stalled, out of its ETA.
    pub fn forget_pace(&mut self) {
        self.pace = None;
    }

    /// At the average pace since the last edit or stall, or at `rateLimit` where that decides. Its precision does not
    /// suggest more than is known.
    fn time_left(&mut self, done: f64, records: u64, now: Timestamp) -> Option<Duration> {
        // Until the ledger has answered, a successor's count rises without any work being done.
        if self.settings.suspend || self.pace.is_none() && !(self.to_settle.is_empty() && self.settling.is_empty()) {
            return None;
        }
        let (since, done_then) = *self.pace.get_or_insert((now, done));
        let left = f64::from(self.total) - done;
        let at_pace = elapsed(since, now).as_secs_f64() * left / (done - done_then);
        let seconds = match self.time_at_rate(records as f64 * left / done) {
            Some((at_rate, true)) => at_rate,
            Some((at_rate, false)) if at_rate > at_pace => at_rate,
            _ => at_pace,
        };
        let step = match seconds {
            0.0..60.0 => 1.0,
            60.0..3600.0 => 10.0,
            3600.0..3e7 => 60.0,
            _ => return None,
        };
        Some(Duration::from_secs_f64((seconds / step).ceil().max(1.0) * step))
    }
}

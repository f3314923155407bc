//! Which workers are deleted, and which stay for their logs.
//!
//! Workers that did their work go in batches: that saves a request for each, and spares their nodes the removal while
//! they are starting the next ones.

use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::Reason;
use mapjob_model::status::Failure;

use crate::backoff::elapsed;
use crate::job::{JobInProgress, LARGEST_CREATE_BATCH};
use crate::messages::Action;
use crate::view::WorkerId;
use crate::workers::{Stage, Worker};

const FAILED_WORKERS_KEPT: usize = 3;
/// Twice as many as may create workers, since a deletion takes several steps.
const MOST_CALLS: usize = 2 * LARGEST_CREATE_BATCH;
/// A batch's workers are deleted one by one, which takes a busy cluster a quarter of a second for each.
const BATCH: usize = 25;
/// Workers gather up to this many times `parallelism`, and up to [`MOST_GATHERED`].
const WAVES_GATHERED: usize = 8;
const MOST_GATHERED: usize = 100;
/// When no worker has ended for this long, those that have gathered go.
const QUIET_TIME: Duration = Duration::from_secs(10);

/// The names of the failed workers that stay, provided that they have finished.
pub fn kept_workers(failures: &[Failure]) -> impl Iterator<Item = &str> {
    let telling = failures.iter().rev().filter(|failure| failure.reason != Reason::Interrupted.name());
    telling.filter_map(|failure| failure.pod.as_deref()).take(FAILED_WORKERS_KEPT)
}

impl JobInProgress {
    pub(crate) fn delete_workers(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        for key in self.workers.keys(|worker| worker.gone && !worker.busy && matches!(worker.stage, Stage::Recorded(_)))
        {
            self.workers.remove(key);
        }
        let (mut alone, mut together) = (Queue::default(), Queue::default());
        let mut last_end = Timestamp::MIN;
        for (&key, worker) in self.workers.all.iter().filter(|(_, worker)| worker.stage != Stage::Wanted) {
            let queue = if self.can_wait(worker) {
                last_end = last_end.max(worker.since);
                &mut together
            } else {
                &mut alone
            };
            if worker.busy {
                queue.under_way += 1;
            } else if worker.may_be_deleted(now) && self.is_unwanted(worker) {
                queue.ready.push(key);
            }
        }
        let enough = (WAVES_GATHERED * self.settings.parallelism as usize).min(MOST_GATHERED);
        let is_pressing = self.met_quota || self.settings.finished_workers_cost;
        if together.ready.len() < enough && elapsed(last_end, now) < QUIET_TIME && !is_pressing {
            together.ready.clear();
        }
        for keys in alone.calls(1).chain(together.calls(BATCH)) {
            for key in keys {
                self.workers.all.entry(*key).and_modify(|worker| worker.busy = true);
            }
            actions.push(Action::Delete(keys.to_vec()));
        }
    }

    /// Whether so many workers are left that no more may start.
    pub(crate) fn has_too_many_left(&self) -> bool {
        self.workers.count(|worker| !worker.deleted) > 4 * self.settings.parallelism as usize + 2 * MOST_GATHERED
    }

    fn is_unwanted(&self, worker: &Worker) -> bool {
        let is_kept = |name: String| kept_workers(&self.state.failures).any(|kept| kept == name);
        let stays =
            || worker.has_finished() && !self.state.failures.is_empty() && self.name_of(worker.id).is_some_and(is_kept);
        match worker.stage {
            Stage::Live => worker.stop.is_some(),
            Stage::Recorded(revision) => revision <= self.saving.saved.number && !stays(),
            _ => false,
        }
    }

    /// Whether the worker did its work at the first attempt and has finished, so that it can wait for a batch.
    /// Workers whose batch failed go one by one, so that one which cannot be deleted holds back no other.
    fn can_wait(&self, worker: &Worker) -> bool {
        worker.id.first.attempt == 1
            && worker.delete_again_at.is_none()
            && worker.has_finished()
            && self.state.committed.contains(worker.id.first.split)
    }
}

#[derive(Default)]
struct Queue {
    ready: Vec<WorkerId>,
    under_way: usize,
}

impl Queue {
    /// The workers of each call for which there is room.
    fn calls(&self, size: usize) -> impl Iterator<Item = &[WorkerId]> {
        self.ready.chunks(size).take(MOST_CALLS.saturating_sub(self.under_way.div_ceil(size)))
    }
}

//! Which pods are deleted, and which stay for their logs.
//!
//! Pods that did their work go in batches: that saves the API server a request for each, and spares the kubelet
//! their removal while it is starting the next ones.

use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::Reason;
use mapjob_model::status::Failure;
use mapjob_model::task::AttemptId;

use super::schedule::WIDEST_WINDOW;
use super::task::{Stage, Task};
use super::{Action, JobInProgress, elapsed};
use crate::observe::PodView;
use crate::pod::claims_a_disk;

const FAILED_PODS_KEPT: usize = 3;
/// Twice as many as may create pods, since a deletion takes the API server several steps.
const MOST_CALLS: usize = 2 * WIDEST_WINDOW;
/// The API server deletes a batch's pods one by one. A busy one takes a quarter of a second for each.
const BATCH: usize = 25;
/// Pods gather up to this many times `parallelism`, and up to [`MOST_GATHERED`].
const WAVES_GATHERED: usize = 8;
const MOST_GATHERED: usize = 100;
/// When no pod has ended for this long, those that have gathered go.
const LULL: Duration = Duration::from_secs(10);

/// The names of the failed pods that stay, provided that they have finished.
pub fn kept_pods(failures: &[Failure]) -> impl Iterator<Item = &str> {
    let telling = failures.iter().rev().filter(|failure| failure.reason != Reason::Interrupted.name());
    telling.filter_map(|failure| failure.pod.as_deref()).take(FAILED_PODS_KEPT)
}

impl JobInProgress {
    pub(super) fn reap(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        for key in self.tasks.keys(|task| task.gone && !task.busy && matches!(task.stage, Stage::Recorded(_))) {
            self.tasks.remove(key);
        }
        let (mut alone, mut together) = (Queue::default(), Queue::default());
        let mut last_end = Timestamp::MIN;
        for (&key, task) in self.tasks.all.iter().filter(|(_, task)| task.stage != Stage::Wanted) {
            let queue = if self.can_wait(key, task) {
                last_end = last_end.max(task.since);
                &mut together
            } else {
                &mut alone
            };
            if task.busy {
                queue.under_way += 1;
            } else if !task.gone && !task.deleted && task.delete_at <= now && self.is_unwanted(task) {
                queue.ready.push(key);
            }
        }
        let enough = (WAVES_GATHERED * self.spec.parallelism as usize).min(MOST_GATHERED);
        let is_pressing = self.met_quota || claims_a_disk(&self.spec);
        if together.ready.len() < enough && elapsed(last_end, now) < LULL && !is_pressing {
            together.ready.clear();
        }
        for keys in alone.calls(1).chain(together.calls(BATCH)) {
            for key in keys {
                self.tasks.all.entry(*key).and_modify(|task| task.busy = true);
            }
            actions.push(Action::Delete(keys.to_vec()));
        }
    }

    /// Whether so many pods are left that no more may start.
    pub(super) fn is_crowded(&self) -> bool {
        self.tasks.count(|task| !task.deleted) > 4 * self.spec.parallelism as usize + 2 * MOST_GATHERED
    }

    fn is_unwanted(&self, task: &Task) -> bool {
        let stays = |pod: &PodView| pod.finished && kept_pods(&self.state.failures).any(|name| name == pod.name);
        match task.stage {
            Stage::Live => task.stop.is_some(),
            Stage::Recorded(revision) => {
                revision <= self.saving.saved.revision && !task.pod.as_deref().is_some_and(stays)
            }
            _ => false,
        }
    }

    /// Whether the pod did its work and holds nothing on its node. One selector can name many first attempts.
    /// Pods whose batch failed go one by one, so that one which cannot be deleted holds back no other.
    fn can_wait(&self, key: AttemptId, task: &Task) -> bool {
        key.attempt == 1
            && task.delete_at == Timestamp::MIN
            && task.pod.as_ref().is_some_and(|pod| pod.finished)
            && self.state.committed.contains(key.split)
    }
}

#[derive(Default)]
struct Queue {
    ready: Vec<AttemptId>,
    under_way: usize,
}

impl Queue {
    /// The pods of each call for which there is room.
    fn calls(&self, size: usize) -> impl Iterator<Item = &[AttemptId]> {
        self.ready.chunks(size).take(MOST_CALLS.saturating_sub(self.under_way.div_ceil(size)))
    }
}

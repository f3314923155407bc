//! Which splits get a pod next.

use jiff::Timestamp;
use mapjob_model::task::AttemptId;

use super::task::{Stage, Task};
use super::{Action, JobInProgress};

pub const WIDEST_WINDOW: usize = 16;

/// Where a split stands between two pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Then the ledger is asked once more, since a deleted pod may have run on and committed.
    Until(Timestamp),
    Over,
}

impl JobInProgress {
    pub(super) fn schedule(&mut self, now: Timestamp) {
        for (&split, wait) in &mut self.waiting {
            if matches!(*wait, Wait::Until(time) if time <= now) {
                *wait = Wait::Over;
                self.doubted.insert(split);
            }
        }
        let parallelism = self.spec.parallelism as usize;

        if self.spec.suspend || self.is_crowded() || self.settling.is_present() || self.saving.obstacle.is_present() {
            return;
        }
        // An ended pod keeps its slot until it is judged, so that a retry is never crowded out by new splits.
        let taken = self.tasks.count(|task| task.takes_a_slot(now) || matches!(task.stage, Stage::Settling(_)));
        let mut free = parallelism.saturating_sub(taken);
        while free > 0 {
            let splits = self.next_batch();
            if splits.is_empty() {
                break;
            }
            self.want(splits, now);
            free -= 1;
        }
        self.speculate(free, now);
    }

    /// The splits for one pod, in rising order.
    fn next_batch(&mut self) -> Vec<u32> {
        let size = self.spec.splits_per_pod as usize;
        let has_failed = |split: &u32| self.state.histories.get(split).is_some_and(|history| history.has_failed());
        let ready = self.waiting.iter().filter(|&(&split, &wait)| wait == Wait::Over && !self.is_in_doubt(split));
        let ready = ready.map(|(&split, _)| split);
        // One that has failed runs alone: it may need more memory, and may fail again.
        if let Some(split) = ready.clone().next().filter(has_failed) {
            return vec![split];
        }
        let mut batch: Vec<u32> = ready.filter(|split| !has_failed(split)).take(size).collect();
        if batch.is_empty() && self.is_failing_everywhere() {
            let mut probes = super::verdict::probes(self.total).into_iter();
            return probes.find(|&split| self.is_untouched(split) && !self.is_in_doubt(split)).into_iter().collect();
        }
        if batch.is_empty() && !self.awaits_a_first_success() {
            let mut cursor = self.next;
            while cursor < self.total && batch.len() < size {
                if self.is_untouched(cursor) {
                    if cursor >= self.saving.saved.reserved || self.is_in_doubt(cursor) {
                        // The answer is on its way, and is cheaper than a pod that is half full.
                        self.next = batch.first().copied().unwrap_or(cursor);
                        self.reserve(cursor);
                        return Vec::new();
                    }
                    batch.push(cursor);
                }
                cursor += 1;
            }
            self.next = cursor;
        }
        batch
    }

    fn is_untouched(&self, split: u32) -> bool {
        !self.is_decided(split) && !self.waiting.contains_key(&split) && !self.tasks.holds(split)
    }

    pub(super) fn want(&mut self, splits: Vec<u32>, now: Timestamp) {
        let number = |split| {
            let spent = self.state.histories.get(&split).map_or(0, |history| history.attempts);
            let mut attempt = self.tasks.holders(split).map(|(attempt, _)| attempt).fold(spent, u32::max) + 1;
            while self.tasks.all.contains_key(&AttemptId { split, attempt }) {
                attempt += 1;
            }
            AttemptId { split, attempt }
        };
        self.take_on(Task::new(splits.into_iter().map(number).collect(), Stage::Wanted, now));
    }

    pub(super) fn take_on(&mut self, task: Task) {
        if !matches!(task.stage, Stage::Recorded(_)) {
            for split in task.splits() {
                self.waiting.remove(&split);
            }
        }
        self.tasks.insert(task);
    }

    /// Drops a task that has no pod.
    pub(super) fn forget(&mut self, key: AttemptId, now: Timestamp) {
        if let Some(task) = self.tasks.remove(key) {
            self.release(&task, now);
        }
    }

    /// Puts back the splits that a removed task leaves undone.
    pub(super) fn release(&mut self, task: &Task, now: Timestamp) {
        for split in task.splits() {
            if !self.is_decided(split) && !self.tasks.holds(split) {
                let retry_at = self.state.histories.get(&split).map_or(now, |history| history.retry_at);
                self.waiting.insert(split, if retry_at > now { Wait::Until(retry_at) } else { Wait::Over });
            }
        }
    }

    pub(super) fn create_pods(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        if self.tasks.count(|task| task.stage == Stage::Wanted) == 0 {
            return self.creating.clear();
        }
        if !self.creating.allows_a_try(now) {
            return;
        }
        let room = self.window.saturating_sub(self.tasks.count(|task| task.stage == Stage::Wanted && task.busy));
        for task in self.tasks.all.values_mut().filter(|task| task.stage == Stage::Wanted && !task.busy).take(room) {
            task.busy = true;
            let raised = task.splits().filter_map(|split| self.state.histories.get(&split)?.memory).max();
            let memory = raised.zip(self.spec.max_memory).map(|(raised, most)| raised.min(most.0));
            actions.push(Action::Create { attempts: task.attempts.clone(), memory });
        }
    }
}

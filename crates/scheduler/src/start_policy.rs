//! Which splits get a worker next.

use jiff::Timestamp;
use mapjob_model::task::AttemptId;

use crate::completion_policy::probes;
use crate::job::{JobInProgress, Wait};
use crate::messages::Action;
use crate::view::WorkerId;
use crate::workers::{Stage, Worker};

impl JobInProgress {
    pub(crate) fn schedule(&mut self, now: Timestamp) {
        for (&split, wait) in &mut self.waiting {
            if matches!(*wait, Wait::Until(time) if time <= now) {
                *wait = Wait::Over;
                self.to_settle.insert(split);
            }
        }
        let parallelism = self.settings.parallelism as usize;

        if self.settings.suspend
            || self.has_too_many_left()
            || self.settle_backoff.is_failing()
            || self.saving.backoff.is_failing()
            || self.awaits_placement()
        {
            return;
        }
        // An ended worker keeps its slot until it is judged, so that a retry is never crowded out by new splits.
        let taken = self.workers.count(|worker| worker.takes_a_slot(now) || matches!(worker.stage, Stage::Settling(_)));
        let mut free = parallelism.saturating_sub(taken);
        self.reuse_workers(free, now);
        while free > 0 {
            let splits = self.next_batch(self.batch_size(free));
            if splits.is_empty() {
                break;
            }
            self.want(splits, now);
            free -= 1;
        }
        self.speculate(free, now);
    }

    /// How many splits a new worker takes: no more than leaves each of the `free` slots some, and all slots an even share.
    fn batch_size(&self, free: usize) -> usize {
        let most = self.settings.splits_per_worker as usize;
        if most == 1 {
            return 1;
        }
        let undecided = self.total.saturating_sub(self.state.committed.len() + self.state.given_up.len()) as usize;
        let parallelism = self.settings.parallelism as usize;
        if undecided >= most * parallelism {
            return most;
        }
        let held = self.workers.held_splits().filter(|&split| !self.is_decided(split)).count();
        undecided.div_ceil(parallelism).min(undecided.saturating_sub(held).div_ceil(free)).max(1)
    }

    /// Splits that have had a worker, and may have another now.
    pub(crate) fn ready_again(&self) -> impl Iterator<Item = u32> {
        let ready = self.waiting.iter().filter(|&(&split, &wait)| wait == Wait::Over && !self.awaits_ledger(split));
        ready.map(|(&split, _)| split)
    }

    /// At most `size` splits for one worker, in rising order.
    fn next_batch(&mut self, size: usize) -> Vec<u32> {
        let has_failed = |split: &u32| self.state.histories.get(split).is_some_and(|history| history.has_failed());
        // One that has failed runs alone: it may need more memory, and may fail again.
        if let Some(split) = self.ready_again().next().filter(has_failed) {
            return vec![split];
        }
        let mut batch: Vec<u32> = self.ready_again().filter(|split| !has_failed(split)).take(size).collect();
        if batch.is_empty() && self.is_failing_everywhere() {
            let mut probes = probes(self.total).into_iter();
            return probes.find(|&split| self.is_untouched(split) && !self.awaits_ledger(split)).into_iter().collect();
        }
        if batch.is_empty() && !self.awaits_a_first_success() {
            let mut cursor = self.next;
            while cursor < self.total && batch.len() < size {
                if self.is_untouched(cursor) {
                    if cursor >= self.saving.saved.reserved || self.awaits_ledger(cursor) {
                        // The save or the ledger's answer is on its way. Waiting costs less than a half-full worker.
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

    pub(crate) fn is_untouched(&self, split: u32) -> bool {
        !self.is_decided(split) && !self.waiting.contains_key(&split) && !self.workers.holds(split)
    }

    /// The split with a number that no known attempt at it has had.
    pub(crate) fn new_attempt(&self, split: u32) -> AttemptId {
        let spent = self.state.histories.get(&split).map_or(0, |history| history.attempts);
        let mut attempt = self.workers.holders(split).map(|(attempt, _)| attempt).fold(spent, u32::max) + 1;
        while self.workers.all.contains_key(&WorkerId { first: AttemptId { split, attempt } }) {
            attempt += 1;
        }
        AttemptId { split, attempt }
    }

    /// The memory that the split's next attempt gets in place of the mapper's own.
    pub(crate) fn raised_memory(&self, split: u32) -> Option<u64> {
        Some(self.state.histories.get(&split)?.memory?.min(self.settings.max_memory?))
    }

    pub(crate) fn want(&mut self, splits: Vec<u32>, now: Timestamp) {
        let attempts: Vec<_> = splits.into_iter().map(|split| self.new_attempt(split)).collect();
        self.take_on(Worker::new(WorkerId { first: attempts[0] }, attempts, Stage::Wanted, now));
    }

    pub(crate) fn take_on(&mut self, worker: Worker) {
        if !matches!(worker.stage, Stage::Recorded(_)) {
            for split in worker.splits() {
                self.waiting.remove(&split);
            }
        }
        self.workers.insert(worker);
    }

    /// Drops a worker that was never created.
    pub(crate) fn forget(&mut self, key: WorkerId, now: Timestamp) {
        if let Some(worker) = self.workers.remove(key) {
            self.release(&worker, now);
        }
    }

    /// Puts back the splits that a removed worker leaves undone.
    pub(crate) fn release(&mut self, worker: &Worker, now: Timestamp) {
        for split in worker.splits() {
            if !self.is_decided(split) && !self.workers.holds(split) {
                let retry_at = self.state.histories.get(&split).map_or(now, |history| history.retry_at);
                self.waiting.insert(split, if retry_at > now { Wait::Until(retry_at) } else { Wait::Over });
            }
        }
    }

    pub(crate) fn create_workers(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        if self.workers.count(|worker| worker.stage == Stage::Wanted) == 0 {
            return self.create_backoff.clear();
        }
        if !self.create_backoff.allows_a_try(now) {
            return;
        }
        let room =
            self.create_batch.saturating_sub(self.workers.count(|worker| worker.stage == Stage::Wanted && worker.busy));
        let reuse = self.settings.reuse.filter(|_| !self.is_cut_off);
        for key in self.workers.keys(|worker| worker.stage == Stage::Wanted && !worker.busy).into_iter().take(room) {
            let Some(worker) = self.workers.all.get_mut(&key) else { continue };
            worker.busy = true;
            let attempts = worker.attempts.clone();
            let memory = attempts.iter().filter_map(|attempt| self.raised_memory(attempt.split)).max();
            actions.push(Action::Create { worker: key, attempts, memory, reuse });
        }
    }
}

//! Asks the ledger about splits, and accounts for workers that have ended.

use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::{Error, Reason, Result};

use crate::job::JobInProgress;
use crate::messages::{Action, Settlement};
use crate::view::{Ending, WorkerId, WorkerState};
use crate::workers::{Stage, Stop, Worker};

const MOST_QUESTIONS: usize = 32;
const DURATIONS_KEPT: usize = 101;

impl JobInProgress {
    pub(crate) fn ask_ledger(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        if !self.settle_backoff.allows_a_try(now) {
            return;
        }
        let most = if self.settle_backoff.is_failing() { 1 } else { MOST_QUESTIONS };
        let unasked = self.to_settle.iter().filter(|split| !self.settling.contains(split));
        for split in unasked.take(most.saturating_sub(self.settling.len())).copied().collect::<Vec<_>>() {
            self.to_settle.remove(&split);
            self.settling.insert(split);
            let node = |key| self.workers.all.get(&key)?.view.as_ref()?.node.clone();
            let nodes = self.workers.holders(split).filter_map(|(attempt, key)| Some((attempt, node(key)?)));
            let nodes = nodes.chain(self.ran_on.get(&split).cloned()).collect();
            actions.push(Action::Settle { split, nodes });
        }
    }

    pub(crate) fn settled(&mut self, split: u32, result: Result<Settlement>, now: Timestamp) {
        self.settling.remove(&split);
        match result {
            Err(error) => {
                self.to_settle.insert(split);
                // The ledger is not waited for all over again.
                if let Some(timeout) = self.unsettled_timeout().cloned() {
                    self.fail(timeout);
                }
                return self.settle_backoff.fail(error, now);
            }
            Ok(Settlement::Open { input }) => {
                for (_, key) in self.workers.holders(split).collect::<Vec<_>>() {
                    let Some(worker) = self.workers.all.get_mut(&key) else { continue };
                    if matches!(worker.stage, Stage::Settling(_))
                        && worker.open_input.as_ref().is_none_or(|open| split < open.0)
                    {
                        worker.open_input = Some((split, input.clone()));
                    }
                }
            }
            Ok(Settlement::Committed { .. }) if self.is_decided(split) => {}
            Ok(Settlement::Committed { receipt, local }) => {
                self.state.committed.insert(split);
                self.state.counters.add(&receipt.counters);
                self.state.counters.local_splits += u64::from(local);
                self.state.split_times.record(&receipt);
                self.durations.truncate(DURATIONS_KEPT - 1);
                self.durations.push_front(Duration::from_millis(receipt.millis));
                self.retire(split);
            }
        }
        self.settle_backoff.clear();
    }

    /// The error of a worker that has waited for all of `outageTimeout`, and is not yet accounted for.
    pub(crate) fn unsettled_timeout(&self) -> Option<&Error> {
        self.workers
            .all
            .values()
            .filter_map(Worker::unsettled_error)
            .find(|error| error.reason == Reason::OutageTimeout)
    }

    /// Drops what was kept about a split that is now decided.
    pub(crate) fn retire(&mut self, split: u32) {
        self.state.histories.remove(&split);
        self.waiting.remove(&split);
        self.ran_on.remove(&split);
        self.to_settle.remove(&split);
        self.saving.revision += 1;
    }

    pub(crate) fn awaits_ledger(&self, split: u32) -> bool {
        self.to_settle.contains(&split) || self.settling.contains(&split)
    }

    pub(crate) fn conclude_workers(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        self.follow_endings(now);
        for worker in self.workers.all.values_mut() {
            let ended = matches!(worker.state(), Some(WorkerState::Ended(_))) || !worker.takes_a_slot(now);
            if worker.stage == Stage::Live && ended {
                (worker.stage, worker.since) = (Stage::Settling(blame(worker, self.settings.worker_noun)), now);
                self.to_settle.extend(worker.splits().filter(|&split| !self.state.is_decided(split)));
            }
        }
        let answered = |worker: &Worker| {
            matches!(worker.stage, Stage::Settling(_)) && !worker.splits().any(|s| self.awaits_ledger(s))
        };
        for key in self.workers.keys(answered) {
            self.record(key, now, actions);
        }
    }

    fn record(&mut self, key: WorkerId, now: Timestamp, actions: &mut Vec<Action>) {
        let Some(mut worker) = self.workers.remove(key) else { return };
        self.saving.revision += 1;
        let stage = std::mem::replace(&mut worker.stage, Stage::Recorded(self.saving.revision));
        // The first attempt named the worker, so its number is spent whatever became of it.
        self.spend_number(key.first);
        let in_hand = worker.attempts.iter().copied().find(|attempt| !self.is_decided(attempt.split));
        if let (Stage::Settling(Some(Ending { error, .. })), None) = (&stage, in_hand)
            && self.settings.exits_matter
            && error.reason == Reason::BadOutput
        {
            self.fail(error.clone());
        }
        if let (Stage::Settling(Some(ending)), Some(attempt)) = (stage, in_hand)
            && ending.split.is_none_or(|split| split == attempt.split)
        {
            self.spend_number(attempt);
            actions.push(Action::Report(self.charge(&worker, attempt, ending.error, now)));
        }
        self.release(&worker, now);
        worker.heartbeat = None;
        self.workers.insert(worker);
    }
}

/// `None` if the worker was stopped at no cost to its splits.
fn blame(worker: &Worker, noun: &str) -> Option<Ending> {
    let interrupted = |how| {
        Some(Ending { split: None, attempt: None, error: Error::new(Reason::Interrupted, format!("the {noun} {how}")) })
    };
    match (worker.stop, worker.state()) {
        (Some(Stop::Recalled), _) => None,
        (Some(Stop::Silent), _) => interrupted("sent no heartbeat for longer than progressTimeout"),
        (None, Some(WorkerState::Ended(ending))) => Some(ending.clone()),
        (None, _) => interrupted("was deleted, or lost with its node"),
    }
}

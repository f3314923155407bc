//! When the checkpoint is saved, and how a successor goes on from it.
//!
//! Two rules make a stale checkpoint enough. A worker is deleted only once a saved checkpoint accounts for it. And a
//! split starts only below the saved `reserved` mark, so a successor knows which splits to ask the ledger about.

use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::Result;

use crate::checkpoint::Checkpoint;
use crate::completion_policy::probes;
use crate::job::{JobInProgress, Revision, Wait};
use crate::messages::Action;
use crate::workers::Stage;

const INTERVAL: Duration = Duration::from_secs(2);

impl JobInProgress {
    pub fn checkpoint(&self) -> Checkpoint {
        let recorded = self.workers.keys(|worker| matches!(worker.stage, Stage::Recorded(_)));
        Checkpoint { recorded: recorded.into_iter().collect(), ..self.state.clone() }
    }

    /// Has the ledger asked about every split that a predecessor may have started.
    pub(crate) fn recover(&mut self) {
        let (state, total) = (&mut self.state, self.total);
        state.histories.retain(|&split, _| split < total);
        let probes = probes(total).into_iter().filter(|_| !state.given_up.is_empty());
        self.to_settle =
            (0..state.reserved.min(total)).chain(probes).filter(|&split| !state.is_decided(split)).collect();
        self.waiting = state.histories.iter().map(|(&split, history)| (split, Wait::Until(history.retry_at))).collect();
    }

    pub(crate) fn save(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        self.reserve(self.next);
        let saving = &mut self.saving;
        let due = saving.next_at <= now || self.state.reserved > saving.saved.reserved;
        if due
            && saving.revision > saving.saved.number
            && saving.under_way.is_none()
            && saving.backoff.allows_a_try(now)
        {
            saving.under_way = Some(Revision { number: saving.revision, reserved: self.state.reserved });
            saving.next_at = now + INTERVAL;
            actions.push(Action::Save(Box::new(self.checkpoint())));
        }
    }

    pub(crate) fn saved(&mut self, result: Result<()>, now: Timestamp) {
        match (self.saving.under_way.take(), result) {
            (Some(revision), Ok(())) => {
                self.saving.saved = revision;
                self.saving.backoff.clear();
            }
            (_, Err(error)) => self.saving.backoff.fail(error, now),
            (None, Ok(())) => {}
        }
    }

    /// Keeps the mark a wave of workers ahead of `from`, so that starting one seldom waits for a save.
    pub(crate) fn reserve(&mut self, from: u32) {
        let wave = (self.settings.parallelism * self.settings.splits_per_worker).clamp(32, 2000);
        if self.state.reserved < self.total.min(from + wave) {
            let mut ahead = (self.state.reserved.max(from)..self.total).filter(|&split| !self.is_decided(split));
            self.state.reserved = ahead.nth(wave as usize).unwrap_or(self.total);
            self.saving.revision += 1;
        }
    }
}

//! Takes facts in. What follows from them is left to the policies.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::task::{AttemptId, Heartbeat};
use mapjob_model::{Reason, Result};

use super::schedule::WIDEST_WINDOW;
use super::task::{Stage, Task};
use super::{Fact, JobInProgress, Presence};
use crate::observe::{PodState, PodView};

impl JobInProgress {
    pub fn observe(&mut self, fact: Fact, now: Timestamp) {
        match fact {
            Fact::Pod(pod) => self.saw_pod(pod, false, now),
            Fact::PodGone(pod) => self.saw_pod(pod, true, now),
            Fact::Heartbeat(key, heartbeat) => self.heard(key, heartbeat, now),
            Fact::Created(key, result) => self.created(key, result, now),
            Fact::Deleted(keys, result) => self.deleted(&keys, result, now),
            Fact::Inspected(key, presence, warning) => {
                if let Some(task) = self.tasks.all.get_mut(&key) {
                    // The watch reports the end of any pod that it has shown, and with more to say.
                    task.gone |= presence == Presence::Absent && task.pod.is_none();
                    task.warning = warning;
                }
            }
            Fact::Settled(split, result) => self.settled(split, result, now),
            Fact::Saved(result) => self.saving.finish(result, now),
        }
    }

    fn saw_pod(&mut self, pod: Arc<PodView>, gone: bool, now: Timestamp) {
        let Some(&key) = pod.attempts.first() else { return };
        if pod.attempts.iter().any(|attempt| attempt.split >= self.total) {
            return;
        }
        // Another operator may have given the same name to other splits. The pod that exists counts.
        if self.tasks.all.get(&key).is_some_and(|task| task.pod.is_none() && task.attempts != pod.attempts) {
            self.forget(key, now);
        }
        if !self.tasks.all.contains_key(&key) {
            let stage = if self.state.recorded.remove(&key) { Stage::Recorded(0) } else { Stage::Live };
            self.take_on(Task::new(pod.attempts.clone(), stage, now));
        }
        let Some(task) = self.tasks.all.get_mut(&key) else { return };
        if task.stage == Stage::Wanted {
            (task.stage, task.since) = (Stage::Live, now);
        }
        if pod.state == PodState::Running {
            task.alive_at.get_or_insert(now);
            task.in_hand.1.get_or_insert(now);
        }
        if gone || pod.finished {
            // Its share of a quota is free again.
            self.creating.hurry();
        }
        task.gone |= gone;
        task.pod = Some(pod);
    }

    fn heard(&mut self, key: AttemptId, heartbeat: Heartbeat, now: Timestamp) {
        if !std::mem::replace(&mut self.state.hears, true) {
            self.saving.revision += 1;
        }
        let Some(task) = self.tasks.all.get_mut(&key).filter(|task| task.stage == Stage::Live) else { return };
        let Some(index) = task.splits().position(|split| split == heartbeat.split) else { return };
        let done = index + usize::from(heartbeat.progress >= 1.0 && index + 1 == task.attempts.len());
        let passed = task.splits().take(done).skip(task.in_hand.0);
        self.doubted.extend(passed.filter(|&split| !self.state.is_decided(split)));
        if index > task.in_hand.0 {
            task.in_hand = (index, Some(now));
        }
        task.alive_at = Some(now);
        task.heartbeat = Some(heartbeat);
    }

    fn deleted(&mut self, keys: &[AttemptId], result: Result<Presence>, now: Timestamp) {
        for key in keys {
            let Some(task) = self.tasks.all.get_mut(key) else { continue };
            (task.busy, task.deleted) = (false, result.is_ok());
            task.delete_at = now + Duration::from_secs(2);
            task.gone |= result == Ok(Presence::Absent) && task.pod.is_none();
        }
        match result {
            Ok(_) => self.deleting.clear(),
            Err(error) => self.deleting.meet(error, now),
        }
    }

    fn created(&mut self, key: AttemptId, result: Result<()>, now: Timestamp) {
        if let Some(task) = self.tasks.all.get_mut(&key) {
            task.busy = false;
            if result.is_ok() && task.stage == Stage::Wanted {
                (task.stage, task.since) = (Stage::Live, now);
            }
        }
        match result {
            Ok(()) => {
                self.window = (self.window + 1).min(WIDEST_WINDOW);
                self.creating.hurry();
                if self.window == WIDEST_WINDOW {
                    self.creating.clear();
                }
            }
            Err(error) => {
                self.window = 1;
                self.met_quota |= error.reason == Reason::QuotaExceeded;
                self.creating.meet(error, now);
            }
        }
    }
}

//! Why a job is not advancing.

use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::{Error, Reason};

use super::schedule::Wait;
use super::task::{Stage, Task};
use super::{Action, JobInProgress, elapsed};
use crate::observe::PodState;

/// A pod that takes longer to start is looked into, and again after as long.
const SLOW_START: Duration = Duration::from_secs(8);
const VERY_SLOW_START: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub enum Hindrance {
    /// It lasts until someone or something removes it.
    Stalled(Error),
    /// An ordinary wait, shown so that the job is not silent.
    Waiting { reason: &'static str, message: String },
}

fn is_starting(task: &Task) -> bool {
    task.stage == Stage::Live && matches!(task.state(), None | Some(PodState::Starting))
}

impl JobInProgress {
    pub(super) fn inspect_slow_pods(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        if now < self.inspect_at {
            return;
        }
        let slow =
            self.tasks.all.iter().filter(|(_, task)| is_starting(task) && elapsed(task.since, now) >= SLOW_START);
        // One that the watch never showed may have come and gone while the watch was broken.
        let (shown, unseen): (Vec<_>, Vec<_>) = slow.partition(|(_, task)| task.pod.is_some());
        let oldest = shown.into_iter().min_by_key(|(_, task)| task.since);
        for (&key, _) in oldest.into_iter().chain(unseen.into_iter().take(16)) {
            self.inspect_at = now + SLOW_START;
            actions.push(Action::Inspect(key));
        }
    }

    pub fn hindrance(&self, now: Timestamp) -> Option<Hindrance> {
        let obstacles = [&self.settling, &self.saving.obstacle, &self.creating];
        if let Some(error) = obstacles.iter().find_map(|obstacle| obstacle.lasting(now)) {
            return Some(Hindrance::Stalled(error.clone()));
        }
        if let Some(error) = self.deleting.lasting(now).filter(|_| self.is_crowded()) {
            return Some(Hindrance::Stalled(error.clone()));
        }
        if self.spec.suspend {
            return None;
        }
        let live = || self.tasks.all.iter().filter(|(_, task)| task.stage == Stage::Live && task.stop.is_none());
        // A pod that has just ended shows as well as a running one that the cluster has room.
        let advancing = self.tasks.count(|task| {
            task.alive_at.is_some()
                && (task.is_running() || !task.deleted && !task.gone && elapsed(task.since, now) < SLOW_START)
        }) > 0;
        let blocked = live().find_map(|(&key, task)| {
            let error = match task.state()? {
                PodState::Blocked(error) => error,
                PodState::Starting => task.warning.as_ref()?,
                _ => return None,
            };
            // More pods than fit is the normal state of a full cluster.
            let queued =
                error.reason == Reason::Unschedulable && (advancing || live().any(|(_, task)| is_starting(task)));
            (!queued).then(|| error.clone().about(format_args!("pod {}", self.pod_name(key))))
        });
        if blocked.is_some() || advancing {
            return blocked.map(Hindrance::Stalled);
        }
        let waiting = |reason, message| Some(Hindrance::Waiting { reason, message });
        if live().any(|(_, task)| task.state() == Some(&PodState::Gated)) {
            return waiting("SchedulingGated", "the pods wait for a queue, such as Kueue, to admit them".into());
        }
        if let Some((&key, _)) = live().find(|(_, task)| elapsed(task.since, now) >= VERY_SLOW_START) {
            return waiting("PodStarting", format!("pod {} has been starting for over a minute", self.pod_name(key)));
        }
        let backing_off = live().next().is_none() && self.waiting.values().any(|wait| matches!(wait, Wait::Until(_)));
        let last = self.state.failures.last().filter(|_| backing_off)?;
        waiting("BackOff", format!("waiting to retry; split {} last failed with {}", last.split, last.reason))
    }
}

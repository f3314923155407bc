//! Why a job is not advancing.

use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::status::Failure;
use mapjob_model::{Error, Reason, Warning};

use crate::backoff::elapsed;
use crate::job::{JobInProgress, Wait};
use crate::messages::Action;
use crate::view::WorkerState;
use crate::workers::{Stage, Worker};

/// A worker that takes longer to start is looked into, and again after as long.
const SLOW_START: Duration = Duration::from_secs(8);
const VERY_SLOW_START: Duration = Duration::from_secs(60);

/// All but the first two are ordinary waits, which are shown so that the job is not silent.
#[derive(Clone, Debug, PartialEq)]
pub enum Delay {
    /// It lasts until someone or something removes the cause.
    Stalled(Error),
    /// Planning waits for another job, which will not succeed until someone steps in.
    Blocked(Warning),
    /// The job has no plan yet, and so no scheduler: its driver reports this.
    Planning,
    /// Planning waits for what this says.
    Input(Warning),
    /// The workers wait for a queue to admit them.
    Queued,
    /// The worker of this name has been starting for over a minute.
    SlowStart(String),
    /// The service has asked for fewer requests. With the message.
    Throttled(String),
    /// Every split that could run waits to be retried. With the latest failure.
    BackOff(Failure),
}

fn is_starting(worker: &Worker) -> bool {
    worker.stage == Stage::Live && matches!(worker.state(), None | Some(WorkerState::Starting))
}

impl JobInProgress {
    pub(crate) fn inspect_slow_workers(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        if now < self.inspect_at {
            return;
        }
        let slow = self
            .workers
            .all
            .iter()
            .filter(|(_, worker)| is_starting(worker) && elapsed(worker.since, now) >= SLOW_START);
        // One that was never seen may have come and gone while the driver was not looking.
        let (shown, unseen): (Vec<_>, Vec<_>) = slow.partition(|(_, worker)| worker.view.is_some());
        let oldest = shown.into_iter().min_by_key(|(_, worker)| worker.since);
        for (&key, _) in oldest.into_iter().chain(unseen.into_iter().take(16)) {
            self.inspect_at = now + SLOW_START;
            actions.push(Action::Inspect(key));
        }
    }

    pub fn delay(&self, now: Timestamp) -> Option<Delay> {
        let backoffs = [&self.settle_backoff, &self.saving.backoff, &self.create_backoff];
        if let Some(error) = backoffs.iter().find_map(|backoff| backoff.lasting_error(now)).or(self.unsettled_timeout())
        {
            return Some(Delay::Stalled(error.clone()));
        }
        if let Some(error) = self.delete_backoff.lasting_error(now).filter(|_| self.has_too_many_left()) {
            return Some(Delay::Stalled(error.clone()));
        }
        if self.settings.suspend {
            return None;
        }
        let live =
            || self.workers.all.iter().filter(|(_, worker)| worker.stage == Stage::Live && worker.stop.is_none());
        // A worker that has just ended shows as well as a running one that the cluster has room.
        let advancing = self.workers.count(|worker| {
            worker.alive_at.is_some()
                && (worker.is_running() || !worker.deleted && !worker.gone && elapsed(worker.since, now) < SLOW_START)
        }) > 0;
        let blocked = live().find_map(|(&key, worker)| {
            let error = match worker.state()? {
                WorkerState::Blocked(error) => error,
                WorkerState::Starting => worker.warning.as_ref()?,
                _ => return None,
            };
            // More workers than fit is the normal state of a full cluster.
            let queued =
                error.reason == Reason::Unschedulable && (advancing || live().any(|(_, worker)| is_starting(worker)));
            (!queued).then(|| {
                error.clone().about(format_args!(
                    "{} {}",
                    self.settings.worker_noun,
                    self.name_of(key).unwrap_or_default()
                ))
            })
        });
        let blocked =
            live().find_map(|(_, worker)| worker.outage()).or(blocked).or_else(|| self.missing_heartbeats(now));
        if blocked.is_some() || advancing {
            return blocked.map(Delay::Stalled).or_else(|| self.throttling().map(Delay::Throttled));
        }
        if live().any(|(_, worker)| worker.state() == Some(&WorkerState::Queued)) {
            return Some(Delay::Queued);
        }
        if let Some((&key, _)) = live().find(|(_, worker)| elapsed(worker.since, now) >= VERY_SLOW_START) {
            return self.name_of(key).map(Delay::SlowStart);
        }
        let backing_off = live().next().is_none() && self.waiting.values().any(|wait| matches!(wait, Wait::Until(_)));
        let last = self.state.failures.last().filter(|_| backing_off)?;
        Some(match Reason::outage_named(&last.reason) {
            Some(reason) => Delay::Stalled(Error::new(reason, &last.message)),
            None => Delay::BackOff(last.clone()),
        })
    }
}

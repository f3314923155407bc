//! The workers of a run, and which splits they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use mapjob_model::Error;
use mapjob_model::task::{AttemptId, Heartbeat};

use crate::view::{Ending, WorkerId, WorkerState, WorkerView};

/// One worker, from the wish for it until it is gone.
#[derive(Debug)]
pub struct Worker {
    pub id: WorkerId,
    /// Of a reused worker, only the latest.
    pub attempts: Vec<AttemptId>,
    pub reuse: Option<Reuse>,
    pub stage: Stage,
    /// When it entered `stage`.
    pub since: Timestamp,
    /// `None` until the driver has seen it.
    pub view: Option<Arc<WorkerView>>,
    pub gone: bool,
    /// Set once the scheduler wants it to end.
    pub stop: Option<Stop>,
    /// Whether a call to create or delete it is under way.
    pub busy: bool,
    pub deleted: bool,
    /// Set once a call to delete it has been answered.
    pub delete_again_at: Option<Timestamp>,
    pub heartbeat: Option<Heartbeat>,
    /// The last sign of life, from when it began to run.
    pub alive_at: Option<Timestamp>,
    /// The index of the attempt in hand, and since when.
    pub in_hand: (usize, Option<Timestamp>),
    /// When it was first seen to have no split left.
    pub idle_since: Option<Timestamp>,
    pub has_backup: bool,
    /// Why it does not start, as an inspection found.
    pub warning: Option<Error>,
    /// The first of its splits that the ledger called open, in words.
    pub open_input: Option<(u32, String)>,
    /// Whether it may be calling at a rate that this driver has neither granted nor been told.
    pub has_unknown_rate: bool,
    /// How often it has said that it has slowed down.
    pub slowdowns: u64,
}

/// The exchange with a worker that asks for its splits.
#[derive(Debug, Default)]
pub struct Reuse {
    /// The number of the turn that its attempt belongs to.
    pub turn: u32,
    /// False for a worker of an earlier driver until it has said what it is running.
    pub is_placed: bool,
    /// Whether it has committed its split, and has been given no other.
    pub is_idle: bool,
    pub is_dismissed: bool,
    /// Whether it waits for an answer that has been decided.
    pub is_owed: bool,
    /// When it was given its split, until it is heard to have begun.
    pub directed_at: Option<Timestamp>,
    /// When the ledger was last asked in its place.
    pub polled_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// Not known to exist yet.
    Wanted,
    Live,
    /// Ended, with the ledger still to be asked. `None` blames no one.
    Settling(Option<Ending>),
    /// Accounted for in this revision of the checkpoint. It holds no splits.
    Recorded(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is not needed, or not allowed for now. That costs its splits nothing.
    Recalled,
    /// It sends no heartbeats.
    Silent,
}

impl Worker {
    pub fn new(id: WorkerId, attempts: Vec<AttemptId>, stage: Stage, now: Timestamp) -> Self {
        Self {
            id,
            attempts,
            reuse: None,
            stage,
            since: now,
            view: None,
            gone: false,
            stop: None,
            busy: false,
            deleted: false,
            delete_again_at: None,
            heartbeat: None,
            alive_at: None,
            in_hand: (0, None),
            idle_since: None,
            has_backup: false,
            warning: None,
            open_input: None,
            has_unknown_rate: false,
            slowdowns: 0,
        }
    }

    pub fn state(&self) -> Option<&WorkerState> {
        self.view.as_ref().map(|view| &view.state)
    }

    pub fn is_running(&self) -> bool {
        self.stage == Stage::Live && self.state() == Some(&WorkerState::Running)
    }

    /// The outage that it says it is waiting out.
    pub fn outage(&self) -> Option<Error> {
        self.heartbeat.as_ref().filter(|_| self.is_running())?.outage()
    }

    /// The error that it has ended with, while the ledger is asked about its splits.
    pub fn unsettled_error(&self) -> Option<&Error> {
        let Stage::Settling(ending) = &self.stage else { return None };
        ending.as_ref().map(|ending| &ending.error)
    }

    /// Whether it is reused, and has no split to work on.
    pub fn is_idle(&self) -> bool {
        self.reuse.as_ref().is_some_and(|reuse| reuse.is_idle)
    }

    pub fn has_finished(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.finished)
    }

    pub fn may_be_deleted(&self, now: Timestamp) -> bool {
        !self.gone && !self.deleted && self.delete_again_at.is_none_or(|time| time <= now)
    }

    /// Whether it counts against `parallelism`.
    pub fn takes_a_slot(&self, now: Timestamp) -> bool {
        !self.gone && self.view.as_ref().is_none_or(|view| view.is_active(now))
    }

    pub fn splits(&self) -> impl Iterator<Item = u32> + '_ {
        self.attempts.iter().map(|attempt| attempt.split)
    }
}

#[derive(Debug, Default)]
pub struct Workers {
    pub all: BTreeMap<WorkerId, Worker>,
    /// Each attempt of each worker that is not yet recorded, with that worker's key.
    held: BTreeSet<(AttemptId, WorkerId)>,
}

impl Workers {
    pub fn insert(&mut self, worker: Worker) {
        let key = worker.id;
        if !matches!(worker.stage, Stage::Recorded(_)) {
            self.held.extend(worker.attempts.iter().map(|&attempt| (attempt, key)));
        }
        self.all.insert(key, worker);
    }

    pub fn remove(&mut self, key: WorkerId) -> Option<Worker> {
        let worker = self.all.remove(&key)?;
        for &attempt in &worker.attempts {
            self.held.remove(&(attempt, key));
        }
        Some(worker)
    }

    /// The number of each attempt that holds `split`, with its worker's key.
    pub fn holders(&self, split: u32) -> impl Iterator<Item = (u32, WorkerId)> + '_ {
        let least = (AttemptId { split, attempt: 0 }, WorkerId { first: AttemptId { split: 0, attempt: 0 } });
        self.held
            .range(least..)
            .take_while(move |(held, _)| held.split == split)
            .map(|(held, key)| (held.attempt, *key))
    }

    /// A split comes once for each attempt that holds it.
    pub fn held_splits(&self) -> impl Iterator<Item = u32> + '_ {
        self.held.iter().map(|(attempt, _)| attempt.split)
    }

    pub fn holds(&self, split: u32) -> bool {
        self.holders(split).next().is_some()
    }

    pub fn count(&self, test: impl Fn(&Worker) -> bool) -> usize {
        self.all.values().filter(|worker| test(worker)).count()
    }

    pub fn keys(&self, test: impl Fn(&Worker) -> bool) -> Vec<WorkerId> {
        self.all.iter().filter(|(_, worker)| test(worker)).map(|(key, _)| *key).collect()
    }
}

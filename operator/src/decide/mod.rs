//! The decisions about one run of a job, with no I/O and no clock: facts go in, actions come out.
//!
//! Every action but [`Action::Report`] is answered by one [`Fact`]. Any of them may fail, come late or be lost
//! with the operator. The ledger alone says what is committed; pods and heartbeats only say when to ask it.

mod checkpoint;
mod facts;
mod obstacle;
mod reap;
mod report;
mod retry;
mod schedule;
mod settle;
#[cfg(test)]
mod simulation;
mod speculation;
mod stall;
mod stop;
mod task;
mod verdict;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::status::Failure;
use mapjob_model::task::{AttemptId, Heartbeat, Receipt};
use mapjob_model::{Error, Result};

pub use self::checkpoint::Checkpoint;
use self::checkpoint::Saving;
use self::obstacle::Obstacle;
pub use self::reap::kept_pods;
use self::schedule::Wait;
pub use self::stall::Hindrance;
use self::task::Tasks;
use crate::observe::PodView;

/// Something that happened. A pod is known by its first attempt, which also gives it its name.
#[derive(Clone, Debug)]
pub enum Fact {
    Pod(Arc<PodView>),
    /// With its last known state.
    PodGone(Arc<PodView>),
    Heartbeat(AttemptId, Heartbeat),
    /// A pod that already exists counts as created.
    Created(AttemptId, Result<()>),
    Deleted(Vec<AttemptId>, Result<Presence>),
    Inspected(AttemptId, Presence, Option<Error>),
    Settled(u32, Result<Settlement>),
    Saved(Result<()>),
}

/// What a call found of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    Absent,
    /// The call failed.
    Unknown,
}

/// What the ledger says of a split.
#[derive(Clone, Debug)]
pub enum Settlement {
    Committed { receipt: Receipt, local: bool },
    Open { input: String },
}

#[derive(Clone, Debug)]
pub enum Action {
    /// `memory` replaces the mapper's own after an OOM kill.
    Create {
        attempts: Vec<AttemptId>,
        memory: Option<u64>,
    },
    /// Several pods are all of the same attempt number.
    Delete(Vec<AttemptId>),
    /// Asks whether a pod that is slow to start exists, and what its Events say.
    Inspect(AttemptId),
    /// `nodes` tells where each known attempt at the split ran.
    Settle {
        split: u32,
        nodes: Vec<(u32, String)>,
    },
    Save(Box<Checkpoint>),
    Report(Failure),
}

/// A run of a job, from its plan to its verdict.
pub struct JobInProgress {
    spec: Arc<MapJobSpec>,
    generation: i64,
    /// The start of every pod's name.
    prefix: String,
    total: u32,
    /// The part that outlives the operator.
    state: Checkpoint,
    saving: Saving,
    tasks: Tasks,
    /// Every split below this is decided, held by a task, or in `waiting`.
    next: u32,
    waiting: BTreeMap<u32, Wait>,
    /// Splits to ask the ledger about, and those being asked. A doubt raised during a question outlives its answer.
    doubted: BTreeSet<u32>,
    asked: BTreeSet<u32>,
    /// How many pods may be in creation at once. It doubles with success, so that a quota meets few requests.
    window: usize,
    creating: Obstacle,
    /// A quota may count finished pods too.
    met_quota: bool,
    settling: Obstacle,
    deleting: Obstacle,
    inspect_at: Timestamp,
    /// The times of the latest commits.
    durations: VecDeque<Duration>,
    /// When the present pace began, and how many splits were done then.
    pace: Option<(Timestamp, f64)>,
}

impl JobInProgress {
    /// Goes on from `state`. Tell it of the run's pods before the first [`Self::decide`].
    pub fn new(spec: Arc<MapJobSpec>, generation: i64, prefix: String, total: u32, state: Checkpoint) -> Self {
        let mut job = Self {
            spec,
            generation,
            prefix,
            total,
            saving: Saving::after(&state),
            state,
            tasks: Tasks::default(),
            next: 0,
            waiting: BTreeMap::new(),
            doubted: BTreeSet::new(),
            asked: BTreeSet::new(),
            window: 2,
            creating: Obstacle::default(),
            met_quota: false,
            settling: Obstacle::default(),
            deleting: Obstacle::default(),
            inspect_at: Timestamp::MIN,
            durations: VecDeque::new(),
            pace: None,
        };
        job.recover();
        job
    }

    pub fn respecify(&mut self, spec: Arc<MapJobSpec>, generation: i64) {
        (self.spec, self.generation) = (spec, generation);
        self.creating.hurry();
        self.pace = None;
    }

    /// What to do next. Once there is a [`Self::verdict`], nothing.
    pub fn decide(&mut self, now: Timestamp) -> Vec<Action> {
        let mut actions = Vec::new();
        if self.verdict().is_none() {
            self.conclude_tasks(now, &mut actions);
            self.judge();
        }
        if self.verdict().is_none() {
            self.stop_tasks(now);
            self.schedule(now);
            self.create_pods(now, &mut actions);
            self.inspect_slow_pods(now, &mut actions);
            self.ask_ledger(now, &mut actions);
            self.save(now, &mut actions);
            self.reap(now, &mut actions);
        }
        actions
    }

    fn is_decided(&self, split: u32) -> bool {
        self.state.is_decided(split)
    }

    fn pod_name(&self, key: AttemptId) -> String {
        crate::pod::task_name(&self.prefix, key)
    }
}

fn elapsed(since: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(since).try_into().unwrap_or_default()
}

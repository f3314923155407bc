//! A worker, as its driver describes it.

use jiff::Timestamp;
use mapjob_model::Error;
use mapjob_model::task::AttemptId;
use serde::{Deserialize, Serialize};

/// A worker runs attempts one after another. It is named after the first, so starting it twice is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WorkerId {
    pub first: AttemptId,
}

impl WorkerId {
    pub fn name(self, prefix: &str) -> String {
        format!("{prefix}-{}-{}", self.first.split, self.first.attempt)
    }
}

/// What decisions need to know of a worker.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkerView {
    /// Those that it was started with, in the order in which it runs them.
    pub attempts: Vec<AttemptId>,
    /// [`Settings::reuse`](crate::Settings::reuse), if it was started to ask for more.
    pub reuse: Option<u64>,
    /// [`Settings::generation`](crate::Settings::generation) when it was created.
    pub generation: i64,
    pub node: Option<String>,
    /// The memory that its mapper may use.
    pub memory: Option<u64>,
    /// Once it is deleted: when its time to stop runs out.
    pub due_at: Option<Timestamp>,
    /// Whether all of its processes have ended. Its attempts may end sooner.
    pub finished: bool,
    pub state: WorkerState,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum WorkerState {
    /// It waits for a queue to admit it.
    Queued,
    /// It will not start until something changes.
    Blocked(Error),
    #[default]
    Starting,
    Running,
    Ended(Ending),
}

/// What to blame if one of an ended worker's splits turns out not to be committed.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    /// Unknown if the runner left no word.
    pub split: Option<u32>,
    pub attempt: Option<u32>,
    pub error: Error,
}

impl WorkerView {
    /// Whether its processes may still run. A worker on a lost node stays listed long after its time to stop.
    pub fn is_active(&self, now: Timestamp) -> bool {
        !self.finished && self.due_at.is_none_or(|due| now.duration_since(due).as_secs() < 15)
    }
}

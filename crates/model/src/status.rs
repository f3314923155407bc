//! What a job reports: `status` in the cluster, and the output of `mapjob run --json`.
//!
//! Reasons are strings here, so that a reader of one release opens the status of the next.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::incremental_status::{CursorRange, FileCounts, IncrementalStatus, ListedCounts};
use crate::{Counters, SplitTimes};

/// The reason of an incremental run that has succeeded with no split.
pub const NOTHING_NEW: &str = "NothingNew";

/// The reason of a running job whose service has lately asked for fewer requests.
pub const THROTTLED: &str = "Throttled";
/// The reason, before a colon and a process id, of an incremental run that waits for rows which may yet be committed.
pub const WAITING_FOR_TRANSACTION: &str = "WaitingForTransaction";
/// The reason of a job that plans nothing until another job has finished its input.
pub const WAITING_FOR_INPUT: &str = "WaitingForInput";
pub const UPLOADS_DROPPED: &str = "the store has dropped uploads that waited for the job's end; their splits run again";

/// The `observedGeneration` that the API server gives a resource with no status. kstatus takes one without it for ready.
pub const UNOBSERVED: i64 = -1;

/// The job's progress and outcome.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MapJobStatus {
    /// Where the job stands.
    pub phase: Phase,
    /// Why the job has failed or is not advancing, in one word. `NothingNew` says that it had nothing to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The same in full, with what to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Planned, Reconciling, Stalled, Suspended, Complete and Failed.
    pub conditions: Vec<Condition>,
    /// The number of splits in each state.
    pub splits: SplitCounts,
    /// With `incremental`: which of the input is new, and which was done before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incremental: Option<IncrementalStatus>,
    /// Committed splits over all splits, as in `37/120`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    /// The estimated time left, as in `4m10s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eta: Option<String>,
    /// Totals. Running attempts are included; at the end, only the committed ones are.
    pub counters: Counters,
    /// A few of the running attempts.
    pub active: Vec<ActiveAttempt>,
    /// The last few failed attempts.
    pub failures: Vec<Failure>,
    /// The first splits that were given up on. `_SUCCESS` lists them all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_splits: Vec<u32>,
    /// The jobs of `after` that have succeeded. One that is deleted since still counts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub succeeded_before: Vec<String>,
    /// Whether the mapper has been edited during this run, which goes on with the earlier one until `rerun` is raised.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mapper_change_waits: bool,
    /// The `rerun` that this status describes.
    pub observed_rerun: u32,
    /// The `metadata.generation` that this status describes. It is -1 until the operator has taken up the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The splits in order, in at most 300 characters: `#` committed, `>` running, `.` pending, `X` given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split_map: Option<String>,
    /// How long the committed splits took.
    #[serde(skip_serializing_if = "SplitTimes::is_empty")]
    pub split_times: SplitTimes,
    /// When the job started, its wait for `after` ended, or it was last reopened by `rerun`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub start_time: Option<Timestamp>,
    /// When the job succeeded or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub completion_time: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Planning,
    Running,
    Suspended,
    Succeeded,
    Failed,
}

impl Phase {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// One aspect of the job's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect, such as Suspended.
    #[serde(rename = "type")]
    pub kind: String,
    /// True or False.
    pub status: String,
    /// The cause, in one word.
    pub reason: String,
    /// The cause in full.
    pub message: String,
    /// When `status` last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
    /// The `metadata.generation` that the condition describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SplitCounts {
    /// All splits of the plan.
    pub total: u32,
    /// Waiting for a first or a further attempt.
    pub pending: u32,
    /// With an attempt under way.
    pub running: u32,
    /// Committed.
    pub succeeded: u32,
    /// Given up on.
    pub failed: u32,
}

/// A running attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ActiveAttempt {
    /// The split's number, from 0.
    pub split: u32,
    /// The attempt's number, from 1.
    pub attempt: u32,
    /// The pod that runs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// The percentage of the split that the mapper has taken.
    pub progress: u32,
    /// The mapper's last `reporter:status:` text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
}

/// A failed attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Failure {
    /// The split's number, from 0.
    pub split: u32,
    /// The split's range of the input.
    pub input: String,
    /// The attempt's number, from 1.
    pub attempt: u32,
    /// The cause, in one word.
    pub reason: String,
    /// The cause in full, with a mapper's exit code and the end of its stderr.
    pub message: String,
    /// The pod that ran it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
}

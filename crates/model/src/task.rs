//! What passes between the operator and a pod. Pods outlive upgrades, so fields are only ever added.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::spec::MapJobSpec;
use crate::{Counters, Error, Reason, Warning, abridge};

/// The variable that holds a pod's [`Assignment`], as base64 of JSON so that the kubelet rewrites none of it.
pub const ASSIGNMENT_VARIABLE: &str = "MAPJOB_ASSIGNMENT";
/// The variable that says where else a pod has values of Secrets: a line for each variable's name and each mount's path.
pub const SECRET_SOURCES_VARIABLE: &str = "MAPJOB_SECRET_SOURCES";
/// Each Secret that the job names is mounted in a folder of its name below this one.
pub const SECRETS_FOLDER: &str = "/mapjob/secrets";
/// Each claim that the job's paths name is mounted in a folder of its name below this one.
pub const VOLUMES_FOLDER: &str = "/mapjob/volumes";
/// Where `task-runner install` puts `task-runner` and `ca-certificates.crt`.
pub const RUNNER_FOLDER: &str = "/mapjob/bin";
/// A writable folder for spooled records and whole files.
pub const SCRATCH_FOLDER: &str = "/mapjob/scratch";
/// Where the runner leaves its [`Outcome`].
pub const TERMINATION_LOG: &str = "/dev/termination-log";
/// The header in which the reply to a heartbeat with a [`RateReport`] gives the pod's new share, a second.
pub const SHARE_HEADER: &str = "mapjob-rate-share";
/// The most bytes of a mapper's status text that are kept.
pub const MAX_STATUS_TEXT: usize = 200;

/// Where a temporary file can be made: a pod may have no other writable folder.
pub fn scratch_folder() -> PathBuf {
    Some(PathBuf::from(SCRATCH_FOLDER)).filter(|folder| folder.exists()).unwrap_or_else(std::env::temp_dir)
}

/// Who a job is. The ledger tells a restart from a rerun and from another job by this.
#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobId {
    /// Empty in a local run.
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub rerun: u32,
    /// The name of the CronMapJob that the job belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cron_map_job: Option<String>,
}

/// A job that loses its CronMapJob is still the same job.
impl PartialEq for JobId {
    fn eq(&self, other: &Self) -> bool {
        self.namespace == other.namespace
            && self.name == other.name
            && self.uid == other.uid
            && self.rerun == other.rerun
    }
}

impl JobId {
    /// Whether it runs under `mapjob run`, or in a program of a user's. Such a job has no namespace.
    pub fn is_local(&self) -> bool {
        self.namespace.is_empty()
    }

    /// The name that stays from run to run: its CronMapJob's, if it has one.
    pub fn lasting_name(&self) -> &str {
        self.cron_map_job.as_deref().unwrap_or(&self.name)
    }

    /// Whether both are runs of one manifest, as far as names tell.
    pub fn has_name_of(&self, other: &Self) -> bool {
        self.lasting_name() == other.lasting_name() && self.may_share_namespace(other)
    }

    /// A local run may stand for a job of any namespace.
    pub fn may_share_namespace(&self, other: &Self) -> bool {
        self.namespace == other.namespace || self.is_local() || other.is_local()
    }
}

/// The right to commit to an output, good until its epoch is raised.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub run: String,
    pub epoch: u64,
}

/// A pod's orders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub job: JobId,
    /// See [`MapJobSpec::for_task`] and [`MapJobSpec::for_planner`].
    pub spec: MapJobSpec,
    pub work: Work,
    pub report: Option<ReportTo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Work {
    /// Runs the attempts in turn, commits each, and stops at the first that fails.
    Map { ticket: Ticket, attempts: Vec<AttemptId> },
    /// Keeps a PostgreSQL snapshot open, and tells its name in every heartbeat.
    HoldSnapshot,
    /// Plans the job, in this snapshot if it has one, claims its output, and puts the plan in the ledger.
    Plan { snapshot: Option<String> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub split: u32,
    /// From 1.
    pub attempt: u32,
}

/// Where heartbeats go: a POST of [`Heartbeat`] as JSON, with `Authorization: Bearer TOKEN`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportTo {
    pub url: String,
    /// Good for this pod alone.
    pub token: String,
    /// The pause between heartbeats.
    pub seconds: u32,
    /// Whether the pod asks for another split each time that it has committed one.
    #[serde(default)]
    pub asks: bool,
}

/// A hint about a running pod. The ledger, never a heartbeat, says what is committed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Heartbeat {
    /// The split in hand. The pod's earlier splits are committed.
    pub split: u32,
    /// The share of that split that the mapper has taken, from 0 to 1.
    pub progress: f32,
    pub counters: Counters,
    pub status: Option<String>,
    pub snapshot: Option<String>,
    /// Set by a pod that asks for its splits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    /// Set by a pod of a job with a `rateLimit`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<RateReport>,
    /// Set while the service has lately asked for fewer requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttling: Option<Throttling>,
    /// Set while the pod waits for something, such as the end of an outage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Warning>,
}

impl Heartbeat {
    /// What the pod waits for, if that is the end of an outage.
    pub fn outage(&self) -> Option<Error> {
        let Warning { reason, message } = self.waiting.as_ref()?;
        Some(Error::new(Reason::from_name(reason).filter(|reason| reason.is_awaited())?, abridge(message, 1400)))
    }
}

/// A pod's part of the job's rate. Rates are by the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RateReport {
    /// Rises with each heartbeat. Once a pod has sent one, it takes no share from the reply to an earlier one.
    pub number: u64,
    /// The share that it keeps to.
    pub share: f64,
    /// The most that it has use for. `None` if it would go faster with more.
    pub demand: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Throttling {
    /// How often the worker has slowed down so far.
    pub count: u64,
    /// How much longer it sends nothing.
    pub pause_seconds: u64,
}

/// Where a reused pod stands. Heartbeats may be lost, late or repeated, and `number` puts them in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Turn {
    /// How many splits the pod ran before the one in hand.
    pub number: u32,
    /// The attempt at the split in hand.
    pub attempt: u32,
    /// Whether that split is committed, so that the pod waits for a [`Directive`].
    pub is_over: bool,
}

/// The reply to a heartbeat whose turn is over. A reply with no body tells the pod to ask again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Directive {
    Run(AttemptId),
    Exit,
}

/// How a pod ended: JSON in its termination message. A hint too. A runner that is killed leaves no `error`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Outcome {
    /// The split that `error` belongs to. The pod's later splits were not started.
    pub split: Option<u32>,
    /// The attempt at that split.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    pub error: Option<Error>,
}

/// The record of a split's one committed attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Receipt {
    pub split: u32,
    pub attempt: u32,
    pub counters: Counters,
    /// From the attempt's start to its commit.
    pub millis: u64,
    /// Names the mapper that ran, among those of the run.
    pub mapper: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// A digest of the part's columns, if they came from its first record and the part does not name them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unnamed_columns: Option<String>,
    /// A digest of the part's columns and types, if the mapper chose them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mapper_schema: Option<String>,
}

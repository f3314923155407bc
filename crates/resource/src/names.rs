//! The names by which the operator, the plugin and users' selectors find a job's pods.

/// The start of every label and annotation that `podTemplate` may not set.
pub const PREFIX: &str = "mapjob.dev/";

/// The job's name, cut to a label's 63 characters. Select by [`JOB_UID_LABEL`] to be exact.
pub const JOB_NAME_LABEL: &str = "mapjob.dev/job-name";
pub const JOB_UID_LABEL: &str = "mapjob.dev/job-uid";
/// The pod's first split. A pod that plans, or holds a snapshot, has none.
pub const SPLIT_LABEL: &str = "mapjob.dev/split";
/// On a planning pod: its number, from 1.
pub const PLANNER_LABEL: &str = "mapjob.dev/planner";
/// The attempt at the pod's first split, from 1.
pub const ATTEMPT_LABEL: &str = "mapjob.dev/attempt";
/// The job's `rerun` when the pod was made.
pub const RERUN_LABEL: &str = "mapjob.dev/rerun";
/// Set if the pod asks for more splits: a digest of the parts of the spec that it was made from.
pub const REUSE_ANNOTATION: &str = "mapjob.dev/reuse";
/// The attempts that the pod was made with, in order, as `SPLIT.ATTEMPT` joined by commas: `4.1,5.1,9.2`.
pub const ATTEMPTS_ANNOTATION: &str = "mapjob.dev/attempts";
/// The SHA-256 of the pod's heartbeat token, in hex.
pub const TOKEN_ANNOTATION: &str = "mapjob.dev/token-sha256";
/// The job's `metadata.generation` when the pod was made.
pub const GENERATION_ANNOTATION: &str = "mapjob.dev/generation";

/// On an Event: it is a warning about the job's data, or a planning note.
pub const NOTICE_LABEL: &str = "mapjob.dev/notice";
/// On a MapJob: the mapper in force until `rerun` rises.
pub const MAPPER_ANNOTATION: &str = "mapjob.dev/mapper-in-force";
/// On a MapJob: the name of the CronMapJob that it was made from.
pub const CRON_NAME_LABEL: &str = "mapjob.dev/cron-name";
/// On a MapJob: the time of the schedule for which it was made. One that was triggered has none.
pub const SCHEDULED_ANNOTATION: &str = "mapjob.dev/scheduled-time";
/// On a MapJob: it is a backfill, or was made for a missed time while later ones waited. Its schedule never replaces it.
pub const CATCH_UP_ANNOTATION: &str = "mapjob.dev/catch-up";
/// On the operator's pod while it leads. The Service for heartbeats selects by it.
pub const LEADER_LABEL: &str = "mapjob.dev/leader";

/// Holds a deleted MapJob until its attempts are fenced and its unfinished uploads aborted.
pub const FINALIZER: &str = "mapjob.dev/close-output";

/// The container that runs the task.
pub const MAPPER_CONTAINER: &str = "mapper";
/// The init container that copies the runner into a user's image.
pub const INSTALL_CONTAINER: &str = "install-runner";

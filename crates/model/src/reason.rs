use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What a failure means for the split that met it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// Another attempt may succeed. This one counts against `maxAttempts`.
    Counted,
    /// The cluster is at fault, so no attempt is spent.
    Free,
    /// The split would fail in the same way again.
    Never,
    /// The whole job fails, whatever `maxFailedSplits` allows.
    FailJob,
}

/// The pause before the next attempt of a split that has failed `failures` times: 1 s, doubling up to 64 s.
pub fn back_off(failures: u32) -> Duration {
    Duration::from_secs(1 << failures.saturating_sub(1).min(6))
}

macro_rules! reasons {
    ($($name:ident, $retry:ident, $cause:literal, $fix:literal;)*) => {
        /// The fixed vocabulary of failures, shared by conditions, Events, metrics and the command line.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Reason {
            $(#[doc = $cause] $name,)*
        }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$name),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)* }
            }

            pub fn retry(self) -> Retry {
                match self { $(Self::$name => Retry::$retry,)* }
            }

            /// What happened, in one sentence.
            pub fn cause(self) -> &'static str {
                match self { $(Self::$name => $cause,)* }
            }

            /// What to do next.
            pub fn fix(self) -> &'static str {
                match self { $(Self::$name => $fix,)* }
            }
        }
    };
}

reasons! {
    InvalidSpec, FailJob, "The spec cannot run as written.",
        "Correct the field that the message names and apply the job again.";
    NotAllowed, FailJob, "The job asks for a path, endpoint or identity that the operator does not grant.",
        "Name a Secret and a permitted endpoint, or ask the operator's administrator to allow them.";
    LimitExceeded, FailJob, "The job is past one of MapJob's stated limits.",
        "Change the setting that the message names, or divide the input between jobs.";
    SecretMissing, Free, "A Secret or ConfigMap that the job names is absent or lacks a key.",
        "Create it in the job's namespace; the job then goes on by itself.";
    AccessDenied, FailJob, "The store, database or service refused the credentials, or a file is not open to the job's user.",
        "Correct the keys or password in the Secret, or grant the missing right, then raise `rerun`.";
    BucketNotFound, FailJob, "The bucket does not exist at that endpoint.",
        "Create the bucket, or correct its name, the endpoint or the region.";
    StoreUnreachable, Counted, "The object store did not answer, or kept failing.",
        "The job waits for it. If it lasts, check the endpoint, DNS, network policies and the store's health.";
    StoreRefused, Counted, "The object store refused a request, and waiting will not change that.",
        "Correct what the store's message names, such as a quota or the bucket's settings, then raise `rerun`.";
    UnsupportedStore, FailJob, "The store lacks something that the exactly-once commit needs.",
        "Write to a store that honours `If-None-Match: *`, or to a transactional table.";
    DatabaseUnreachable, Counted, "The database did not answer, or the connection broke.",
        "The job waits for it. If it lasts, check the host, port, TLS settings, network policies and the server's connection limit.";
    DatabaseReadOnly, Counted, "The output's database takes no writes, as during a failover.",
        "The job waits for it. If the address is a replica's, give the primary's.";
    DatabaseLocked, Counted, "Another transaction holds a lock on a table or row that the job needs.",
        "The job waits for it. If it lasts, end the transaction that the message names.";
    CredentialsUnavailable, Counted, "Credentials have expired or been changed, or the endpoint that issues them is away.",
        "The job waits for new ones. Renew the Secret, or check the endpoint.";
    QuotaExhausted, Counted, "The service refuses the account: its credit or quota is used up.",
        "The job waits for it. Add credit or raise the quota, as the service's message says.";
    OutageTimeout, FailJob, "A store, a database, a service or the credentials stayed away for longer than `outageTimeout`.",
        "Once it is back, raise `rerun`, or continue a local run with `ifExists: Resume`.";
    DatabaseBusy, Counted, "The database gave up on a lock, a deadlock or a timeout, or ran out of disk or memory.",
        "Lower `parallelism`, end the statement that holds the lock, or give the server more room.";
    QueryFailed, FailJob, "The database refused a statement.",
        "Correct the table, query, columns or `where` that the message names.";
    SnapshotLost, FailJob, "The snapshot that all splits share is gone.",
        "Run the job again from the start: into files with `ifExists: Replace`, and into a table after emptying it.";
    NoInput, FailJob, "An input path matches nothing, or a custom input lists no split.",
        "Correct `input.files.paths` or `exclude`. Names that start with `_` or `.` are passed over.";
    InputFailed, Counted, "The command of `input.custom` exited with an error, or listed its splits wrongly.",
        "Read its stderr, try it with `mapjob plan` or `mapjob run --split`, fix it, then raise `rerun`.";
    InputChanged, FailJob, "An input object changed or vanished after planning, or after an earlier run read it.",
        "Let the input settle, then start over: into files with `ifExists: Replace`, and into a table after emptying it. With `incremental`, set its `onChange` or `onRename`.";
    InputMissing, FailJob, "`Replace` would remove output that was made of input which the job no longer reads.",
        "Restore that input or widen the paths, or write elsewhere. To lose that output, set `output.onMissingInput: Ignore`, as `trigger --start-over --force` does.";
    InputIncomplete, FailJob, "An input folder is the output of a job that has not finished, and no job is at work on it.",
        "Finish that job with `rerun` or `ifExists: Resume`, then raise `rerun`. To read its files as they are, add `_mapjob` to `input.files.exclude`.";
    LateRows, FailJob, "Rows have appeared below the cursor's mark, where no run reads them.",
        "Set a `lag` that covers the delay and start over, or set `incremental.onLateRows: Ignore` to go on without them.";
    CorruptInput, Never, "A file is damaged, incomplete or not in the stated format.",
        "Replace or exclude the file, change the setting that the message names, or allow `maxFailedSplits`.";
    TooManyBadRecords, Never, "More records were bad than `badRecords.max` allows.",
        "Mend the mapper, or if the records are at fault, raise `badRecords.max` and keep them with `badRecords.path`; then raise `rerun`.";
    OutputExists, FailJob, "The output already holds files or belongs to another job.",
        "Choose another output, or set `output.ifExists` or `incremental` as the message says.";
    HistoryConflict, FailJob, "The run would pass over input that another job mapped with another mapper.",
        "Give each job its own `incremental.name` or folder. To go on from the other job, state that job's history as `incremental.name`.";
    BadOutput, Never, "An output record does not fit the output's format, schema or table.",
        "Make the mapper print what the output expects, or change the schema, the table or `onConflict`.";
    ExpectationFailed, FailJob, "The output does not meet a condition of `output.expect`, so nothing was published.",
        "Change the condition or mend the mapper, then raise `rerun`, or continue a local run with `ifExists: Resume`.";
    UploadExpired, FailJob, "The store dropped unfinished uploads before the job could publish them.",
        "Let the store keep unfinished uploads for longer than the job runs, or raise `parallelism`; then raise `rerun`.";
    Superseded, FailJob, "The job has ended, or another job took over its output.",
        "Let one job at a time write to an output.";
    LedgerUnreadable, FailJob, "The job's records in the output are damaged or come from a later release.",
        "Upgrade MapJob, or choose a new output.";
    MapperNotFound, FailJob, "The command of the mapper, or of a custom input, cannot be started.",
        "Correct `mapper.command`, `mapper.image` or the setting that the message names, then raise `rerun`.";
    MapperFailed, Counted, "The mapper exited with an error or left input unread.",
        "Read its stderr, replay the split with `mapjob run --split`, fix the mapper or allow `badRecords.max`, then raise `rerun`.";
    ServiceUnreachable, Counted, "The service of `mapper.http` did not answer, or kept failing.",
        "The job waits while it fails on all requests. Check the url, DNS, TLS, network policies and the service's health, or raise `retries` or `timeout`; then raise `rerun`.";
    RequestRefused, Counted, "The service of `mapper.http` refused a request, and nothing shows whether the record or the account is at fault.",
        "Read the service's words. Top up the account, mend the request, or leave the record out in `mapper.http.body`; then raise `rerun`.";
    ProgressTimeout, Counted, "The mapper, or the command of a custom input, read, wrote and reported nothing for `progressTimeout`.",
        "Print `reporter:status:` lines during long work, or raise `progressTimeout`.";
    OOMKilled, Counted, "The task ran out of memory.",
        "Raise `mapper.resources.limits.memory` and `rerun`, or set `maxMemory` to double it by itself.";
    IoError, Counted, "A local file could not be read or written.",
        "Check the free space and the permissions of the path that the message names.";
    PodFailed, Counted, "The pod ended without committing its split or saying why.",
        "Read the pod's log and Events.";
    Interrupted, Free, "The task was stopped, evicted, preempted, deleted or lost with its node.",
        "In the cluster it runs again by itself. Continue a local run with `ifExists: Resume`.";
    TooManyInterruptions, Never, "One split was interrupted again and again.",
        "Lower `splitSize` or `rowsPerSplit` so that a split ends sooner, or use steadier nodes.";
    ImagePullFailed, Free, "The image cannot be pulled.",
        "Correct `mapper.image` and raise `rerun`, or add `imagePullSecrets` to `podTemplate`.";
    Unschedulable, Free, "No node can take the pod.",
        "Lower `mapper.resources` and raise `rerun`, correct the selectors and tolerations in `podTemplate`, add nodes, or create the claim that the message names.";
    QuotaExceeded, Free, "A ResourceQuota refuses more pods.",
        "Raise the quota, lower `parallelism`, or state `mapper.resources` that fit it and raise `rerun`.";
    PodRejected, Free, "The cluster refuses to create, start or delete a pod.",
        "Correct the part of `podTemplate` or `mapper`, or the cluster's setting, that the message names. After a change to `mapper`, raise `rerun`.";
    HeartbeatsMissing, Free, "A pod has no share of `rateLimit`, since the operator does not hear from it.",
        "Let the job's pods reach the heartbeat port of the operator's Service.";
    DeadlineExceeded, FailJob, "The job ran past `activeDeadlineSeconds`.",
        "Raise `activeDeadlineSeconds` or `parallelism`, then raise `rerun`.";
}

impl Reason {
    /// Whether it is waited out for up to `outageTimeout`. It then spends no attempt, whatever [`Self::retry`] says.
    pub fn is_outage(self) -> bool {
        use Reason::*;
        let is_of_a_database = matches!(self, DatabaseUnreachable | DatabaseReadOnly | DatabaseLocked);
        is_of_a_database || matches!(self, StoreUnreachable | CredentialsUnavailable | QuotaExhausted)
    }

    /// Whether a task may wait for it to pass. A service's failure that is not waited for, as one on a single request,
    /// spends an attempt.
    pub fn is_awaited(self) -> bool {
        self.is_outage() || self == Self::ServiceUnreachable
    }

    /// The reason of this name, if it is that of an outage.
    pub fn outage_named(name: &str) -> Option<Self> {
        Self::from_name(name).filter(|reason| reason.is_outage())
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|reason| reason.name() == name)
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

//! The `spec` of a MapJob. Doc comments here become `kubectl explain` and the manual's reference.

mod contracts;
mod csv_input;
mod custom_input;
mod http;
mod incremental;
mod input;
mod mapper;
mod mapping;
mod output;
mod python;
mod rate_limit;
mod store_access;
pub mod validate;

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

pub use self::contracts::{InputContract, OutputContract};
pub use self::csv_input::{CsvInput, ExtraRow};
pub use self::custom_input::{CustomFormat, CustomInput};
pub use self::http::{Authorities, Header, Http, Method};
pub use self::incremental::{Incremental, OnChange, OnLateRows, OnRename};
pub use self::input::*;
pub use self::mapper::*;
pub use self::output::*;
pub use self::python::Python;
pub use self::rate_limit::RateLimit;
pub use self::store_access::{Addressing, StoreAccess};
use crate::{CountOrPercent, Period, Size, Warning};

/// Runs a program over every record of an input, split by split, and commits the output exactly once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MapJobSpec {
    /// What to read: exactly one of `files`, `database` and `custom`.
    pub input: Input,
    /// What to do with each record. If it names no mapper, records pass through. A change applies when `rerun` rises.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapper: Option<Mapper>,
    /// In place of `mapper`: several, each of which maps what the one before it gives. They run in one task, and so have
    /// one image among them. A change applies when `rerun` rises.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MapJobSpec::MOST_MAPPERS))]
    pub mappers: Vec<Mapper>,
    /// Where to write: exactly one of `files` and `database`.
    pub output: Output,
    /// Makes the job one of a series: it maps only what earlier runs into this output have not, and adds to the
    /// output. `incremental: {}` is enough for files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incremental: Option<Incremental>,
    /// MapJobs of this namespace that must succeed before this one is planned. Under `mapjob run` they are jobs of the
    /// same file. It may change while the job waits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")))]
    pub after: Vec<String>,
    /// The most pods that run at once. It may change while the job runs.
    #[serde(default = "number::<{ MapJobSpec::PARALLELISM }>")]
    #[schemars(range(min = 1, max = 10_000))]
    pub parallelism: u32,
    /// One rate for the whole job: of requests for `mapper.http`, repeated ones included, and else of records. It may
    /// change while the job runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimit>,
    /// The most splits that a pod is started with, and runs in turn. Each is committed on its own.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 1, max = 1000))]
    pub splits_per_pod: u32,
    /// Whether each pod asks for split after split until none is left. Unset, it is true for `mapper.python`,
    /// `mapper.http` and `protocol: Persistent`, unless `splitsPerPod` is above 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reuse_pods: Option<bool>,
    /// How often a split is tried. Evictions, preemptions, lost nodes and outages do not count.
    #[serde(default = "number::<4>")]
    #[schemars(range(min = 1, max = 100))]
    pub max_attempts: u32,
    /// How many splits may fail for good with the job still succeeding: a count, or a percentage such as `2%`.
    /// A job whose every split fails in one way fails all the same.
    #[serde(default)]
    pub max_failed_splits: CountOrPercent,
    /// What to do with records that do not parse, are too long or crash the mapper.
    #[serde(default)]
    pub bad_records: BadRecords,
    /// An attempt fails after reading, writing and reporting nothing for this long. `0s` turns the check off.
    #[serde(default = "ten_minutes")]
    pub progress_timeout: Period,
    /// How long the job waits, spending no attempts, for a store, a database or credentials that are away. Unset, a
    /// pod or `mapjob run` waits 15m and the operator without limit. `0s` turns waiting off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outage_timeout: Option<Period>,
    /// After an OOM kill, the split is retried with twice the memory, up to this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_memory: Option<Size>,
    /// Starts a second attempt for a split that is far slower than the others. The first commit wins.
    #[serde(default)]
    pub speculation: bool,
    /// Stops the job's pods and starts no more until it is false again. Committed splits stay committed.
    #[serde(default)]
    pub suspend: bool,
    /// Raise it to reopen a failed job for its uncommitted splits, and to apply a changed `mapper`.
    #[serde(default)]
    #[schemars(range(max = 1_000_000))]
    pub rerun: u32,
    /// The job fails after running for this many seconds. The wait for `after` does not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 2_147_483_647))]
    pub active_deadline_seconds: Option<u32>,
    /// The MapJob is deleted this many seconds after it ends. Its output stays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 2_147_483_647))]
    pub ttl_seconds_after_finished: Option<u32>,
    /// A partial pod, laid over MapJob's own. Named lists merge by name; the containers are `mapper` and
    /// `install-runner`. Their commands, the restart policy and the `mapjob.dev/` labels are reserved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BadRecords {
    /// How many bad records the whole job may pass over.
    #[serde(default)]
    pub max: u64,
    /// A folder that keeps the bad records, as JSON lines with their source, offset and error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub path: Option<String>,
    /// The Secret for `path`. The default is the output's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
    /// The S3 endpoint for `path`. The default is the output's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub endpoint: Option<String>,
    /// The region for `path`. The default is the output's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub region: Option<String>,
    /// Whether requests for `path` are sent unsigned. The default is the output's, unless `secretName` is set here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anonymous: Option<bool>,
    /// Whether the job agrees to pay for its requests for `path`. The default is the output's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requester_pays: Option<bool>,
    /// Where a request for `path` names the bucket. The default is the output's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub addressing: Option<Addressing>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PodTemplate {
    /// Labels and annotations for the pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Object>,
    /// Any part of a pod's spec. It needs no `containers`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<Object>,
}

/// A piece of a pod, which Kubernetes checks when the pod is made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Object(pub serde_json::Map<String, serde_json::Value>);

impl Object {
    /// The Secret and the key, if this is a `valueFrom` that names them.
    pub fn secret_key(&self) -> Option<(&str, &str)> {
        let reference = self.0.get("secretKeyRef")?;
        reference["name"].as_str().zip(reference["key"].as_str())
    }
}

impl JsonSchema for Object {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Object".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
    }
}

impl MapJobSpec {
    /// The default of `parallelism`.
    pub const PARALLELISM: u32 = 8;

    /// The names of all Secrets that the runner needs, each once.
    pub fn secret_names(&self) -> BTreeSet<&str> {
        self.input.contract().secret_name.into_iter().chain(self.output_secret_names()).collect()
    }

    /// Those, and the ones that the input's program takes values from.
    pub fn mounted_secret_names(&self) -> impl Iterator<Item = &str> {
        let sources = self.input.contract().env.iter().filter_map(|variable| variable.value_from.as_ref());
        self.secret_names().into_iter().chain(sources.filter_map(|from| Some(from.secret_key()?.0)))
    }

    /// The Secrets that it takes to keep the ledger and to end the job.
    pub fn output_secret_names(&self) -> BTreeSet<&str> {
        self.output.contract().secret_name.into_iter().chain(self.bad_records.secret_name.as_deref()).collect()
    }

    /// Whether the operator must leave planning to a pod: that takes the user's code, a mount, or much reading.
    pub fn plans_in_pod(&self) -> bool {
        let input = self.input.contract();
        // Planning decodes the first rows of each Parquet file that goes to a table.
        let is_decoded = |files: &FileInput| files.format == Format::Parquet && self.output.contract().table.is_some();
        let reads_much = self.input.files.as_ref().is_some_and(|files| files.archives || is_decoded(files));
        self.input.plan_in_pod || input.runs_a_program() || !input.claims().is_empty() || reads_much
    }

    pub fn bad_records_access(&self) -> StoreAccess<'_> {
        let bad = &self.bad_records;
        let own = StoreAccess::new(&bad.secret_name, &bad.endpoint, &bad.region);
        let output = self.output.contract().store;
        StoreAccess {
            secret_name: own.secret_name.or(output.secret_name),
            endpoint: own.endpoint.or(output.endpoint),
            region: own.region.or(output.region),
            anonymous: bad.anonymous.unwrap_or(output.anonymous && own.secret_name.is_none()),
            requester_pays: bad.requester_pays.unwrap_or(output.requester_pays),
            addressing: bad.addressing.or(output.addressing),
            // Bad records are as secret as the output, but a key serves only its own account and region.
            kms_key_id: output.kms_key_id.filter(|_| own == StoreAccess::default()),
            storage_class: None,
        }
    }

    /// A GitOps tool creates again what a TTL has deleted, and `Append` then adds the same rows again.
    pub fn warning_about_ttl(&self) -> Option<Warning> {
        let table = self.output.database.as_ref().filter(|table| table.on_conflict == OnConflict::Fail)?;
        let appends = self.output.if_exists == IfExists::Append;
        let message = format!(
            "ttlSecondsAfterFinished deletes this job. If Argo CD, Flux or a script then creates it again, it adds all of \
             its rows to {} once more. Remove the TTL, or set `output.ifExists: Resume`",
            table.table
        );
        (appends && self.ttl_seconds_after_finished.is_some()).then(|| Warning::new("MayAppendAgain", message))
    }

    /// How long a pod or a local run waits for an outage to end.
    pub fn outage_wait(&self) -> Duration {
        self.outage_timeout.map_or(Duration::from_secs(15 * 60), |timeout| timeout.0)
    }

    pub fn needs_snapshot(&self) -> bool {
        self.input.database.as_ref().is_some_and(|database| database.consistency == Consistency::Snapshot)
    }

    /// The spec less what only planning and the pod's own definition need, small enough for an environment variable.
    #[must_use]
    pub fn for_task(&self) -> Self {
        let mut spec = self.for_planner();
        spec.input.locality.clear();
        if let Some(files) = &mut spec.input.files {
            files.paths.clear();
            // Tasks apply it to the members of archives.
            files.exclude.retain(|_| files.archives);
        }
        let is_alone = self.all_mappers().len() == 1;
        for mapper in spec.mapper.iter_mut().chain(&mut spec.mappers) {
            // The kubelet sets a lone mapper's variables. But a journal depends on their values, and `http` must know
            // which are secret.
            let is_http = mapper.http.is_some();
            let keeps_journal = mapper.keeps_journal();
            mapper.env.retain(|variable| match variable.value_from {
                Some(_) => is_http || keeps_journal,
                None => !is_alone || keeps_journal && !is_http,
            });
        }
        spec
    }

    /// The spec less what only the operator needs.
    #[must_use]
    pub fn for_planner(&self) -> Self {
        Self { pod_template: None, after: Vec::new(), ..self.clone() }
    }
}

pub(crate) fn number<const N: u32>() -> u32 {
    N
}

fn mebibytes<const N: u64>() -> Size {
    Size(N << 20)
}

fn yes() -> bool {
    true
}

fn comma() -> char {
    ','
}

fn ten_minutes() -> Period {
    Period(Duration::from_secs(600))
}

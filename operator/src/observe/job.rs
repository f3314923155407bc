use std::sync::Arc;

use jiff::Timestamp;
use kube::api::DynamicObject;
use mapjob_model::spec::{MapJobSpec, Mapper};
use mapjob_model::status::{MapJobStatus, Phase};
use mapjob_model::task::JobId;
use mapjob_model::{Error, Reason, Result};
use mapjob_resource::names;
use serde::{Deserialize, Serialize};

use crate::status::{self, PLANNED};

/// A stored MapJob. Its spec is parsed apart from the rest, so one that does not parse can still be told so.
#[derive(Clone, Debug)]
pub struct JobView {
    pub id: JobId,
    pub generation: i64,
    pub resource_version: String,
    pub deleted_at: Option<Timestamp>,
    pub finalizers: Vec<String>,
    pub pinned: Option<PinnedMapper>,
    /// Whether the spec has another mapper than the job's latest run.
    pub has_unused_mapper: bool,
    /// The CronMapJob that it belongs to, and the time for which that made it.
    pub cron_uid: Option<String>,
    pub scheduled_at: Option<Timestamp>,
    /// See [`names::CATCH_UP_ANNOTATION`].
    pub is_catch_up: bool,
    pub spec: Result<Arc<MapJobSpec>>,
    pub status: MapJobStatus,
}

/// The mapper in force. It is kept on the MapJob and not in the ledger, because the right to write to a bucket
/// must not be the right to choose what a pod runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PinnedMapper {
    /// A copy of the resource carries the annotation along; the uid tells that it is not its own.
    pub uid: String,
    pub rerun: u32,
    pub mapper: Option<Mapper>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mappers: Vec<Mapper>,
}

impl From<DynamicObject> for JobView {
    fn from(object: DynamicObject) -> Self {
        let (metadata, data) = (object.metadata, object.data);
        let status = MapJobStatus::deserialize(&data["status"]).unwrap_or_default();
        let rerun = u32::deserialize(&data["spec"]["rerun"]).unwrap_or(0).max(status.observed_rerun);
        let cron_uid = mapjob_resource::cron_uid(&metadata).map(Into::into);
        let cron_map_job = mapjob_resource::cron_name(&metadata).map(Into::into);
        let scheduled_at =
            metadata.annotations.as_ref().and_then(|all| all.get(names::SCHEDULED_ANNOTATION)?.parse().ok());
        let is_catch_up = metadata.annotations.as_ref().is_some_and(|all| all.contains_key(names::CATCH_UP_ANNOTATION));
        let uid = metadata.uid.unwrap_or_default();
        let pinned = metadata
            .annotations
            .and_then(|annotations| serde_json::from_str(annotations.get(names::MAPPER_ANNOTATION)?).ok())
            .filter(|pinned: &PinnedMapper| pinned.uid == uid);
        let spec = MapJobSpec::deserialize(&data["spec"])
            .map_err(|error| Error::new(Reason::InvalidSpec, format!("the spec does not parse: {error}")))
            .and_then(|spec| spec.validate().map(|()| Arc::new(spec)));
        let has_unused_mapper = pinned
            .as_ref()
            .zip(spec.as_ref().ok())
            .is_some_and(|(ran, spec)| ran.mapper.iter().chain(&ran.mappers).ne(spec.all_mappers()));
        Self {
            id: JobId {
                namespace: metadata.namespace.unwrap_or_default(),
                name: metadata.name.unwrap_or_default(),
                uid,
                rerun,
                cron_map_job,
            },
            generation: metadata.generation.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            deleted_at: metadata.deletion_timestamp.map(|time| time.0),
            finalizers: metadata.finalizers.unwrap_or_default(),
            pinned: pinned.filter(|pinned| pinned.rerun == rerun),
            has_unused_mapper,
            cron_uid,
            scheduled_at,
            is_catch_up,
            spec,
            status,
        }
    }
}

impl JobView {
    /// Whether the job has ended and nothing has reopened it since.
    pub fn has_ended(&self) -> bool {
        let has_work_left = self.status.phase == Phase::Failed || self.status.splits.failed > 0;
        let reopened = has_work_left && self.id.rerun > self.status.observed_rerun || self.was_corrected();
        self.status.phase.has_ended() && !reopened
    }

    pub fn is_active(&self) -> bool {
        !self.has_ended() && self.deleted_at.is_none()
    }

    /// Whether `trigger --time` has made it.
    pub fn is_backfill(&self) -> bool {
        self.is_catch_up && self.scheduled_at.is_none()
    }

    /// The jobs of `after` that it still waits for, by its stored status.
    pub fn awaited(&self) -> impl Iterator<Item = &String> {
        let waits = self.is_active() && !status::holds(&self.status, PLANNED);
        let after = self.spec.iter().filter(move |_| waits).flat_map(|spec| &spec.after);
        after.filter(|name| !self.status.succeeded_before.contains(name))
    }

    /// A spec that was refused before anything ran needs no `rerun`: editing it is enough.
    pub fn was_corrected(&self) -> bool {
        self.status.phase == Phase::Failed
            && self.status.reason.as_deref() == Some(Reason::InvalidSpec.name())
            && !status::holds(&self.status, PLANNED)
            && self.generation > status::generation(&self.status)
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == names::FINALIZER)
    }

    /// A watch may deliver a version from before the operator's own last write.
    pub fn is_older_than(&self, other: &Self) -> bool {
        matches!((self.resource_version.parse::<u128>(), other.resource_version.parse()), (Ok(own), Ok(other)) if own < other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_jobs_of_version_1_open_whole() {
        let stored: serde_json::Value = serde_json::from_str(include_str!("../../../tests/ledgers/v1.json")).unwrap();
        for job in stored["jobs"].as_object().unwrap().values() {
            let view = JobView::from(DynamicObject::deserialize(job).unwrap());
            assert!(view.spec.is_ok() && view.has_ended());
            assert_eq!((&view.status.failed_splits, view.status.counters.input_records), (&vec![1], 4));
        }
    }
}

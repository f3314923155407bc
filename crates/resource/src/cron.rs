//! The CronMapJob resource, and the jobs that are made from one.

use jiff::Timestamp;
use k8s_openapi::Resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, GroupVersionKind, ObjectMeta};
use mapjob_model::cron::CronMapJobSpec;
use mapjob_model::spec::IfExists;
use mapjob_model::{Error, Reason, Result};

use crate::job::MapJob;
use crate::names;

pub const CRON_KIND: &str = "CronMapJob";

/// CronMapJobs are read untyped, so that one whose spec does not parse can still be told so.
pub fn cron_resource() -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(MapJob::GROUP, MapJob::VERSION, CRON_KIND), "cronmapjobs")
}

/// The job for one time of a schedule. Its name follows from the time, so that a second create is refused.
pub fn scheduled_job(cron: &ObjectMeta, spec: &CronMapJobSpec, time: Timestamp) -> Result<MapJob> {
    let template = &spec.job_template.spec;
    let if_exists = template.output.if_exists;
    if template.incremental.is_some() && matches!(if_exists, IfExists::Replace | IfExists::Append) {
        let message = format!(
            "spec.jobTemplate: with `incremental` and `output.ifExists: {if_exists:?}`, every job would start over; \
             take one out. `kubectl mapjob trigger --start-over` starts over once"
        );
        return Err(Error::new(Reason::InvalidSpec, message));
    }
    let mut job = job_of(cron, spec, time, &(time.as_second() / 60).to_string())?;
    job.metadata.annotations.get_or_insert_default().insert(names::SCHEDULED_ANNOTATION.into(), time.to_string());
    Ok(job)
}

/// A job that someone has asked for, beside the schedule. The API server completes its name.
pub fn triggered_job(cron: &ObjectMeta, spec: &CronMapJobSpec, time: Timestamp) -> Result<MapJob> {
    let mut job = job_of(cron, spec, time, "now-")?;
    job.metadata.generate_name = job.metadata.name.take();
    Ok(job)
}

/// See [`names::CATCH_UP_ANNOTATION`].
pub fn mark_as_catch_up(job: &mut MapJob) {
    job.metadata.annotations.get_or_insert_default().insert(names::CATCH_UP_ANNOTATION.into(), "true".into());
}

fn job_of(cron: &ObjectMeta, spec: &CronMapJobSpec, time: Timestamp, suffix: &str) -> Result<MapJob> {
    let (name, template) =
        (cron.name.clone().unwrap_or_default(), spec.job_template.metadata.clone().unwrap_or_default());
    let mut job = MapJob::new(&format!("{name}-{suffix}"), spec.job_at(time)?);
    job.spec.validate().map_err(|error| error.about("spec.jobTemplate"))?;
    // With the CronMapJob's labels, the job goes to the same operator where `jobSelector` divides a namespace.
    let mut labels = cron.labels.clone().unwrap_or_default();
    labels.extend(template.labels.into_iter().chain([(names::CRON_NAME_LABEL.into(), name.clone())]));
    let owner = OwnerReference {
        api_version: MapJob::API_VERSION.into(),
        kind: CRON_KIND.into(),
        name,
        uid: cron.uid.clone().unwrap_or_default(),
        controller: Some(true),
        block_owner_deletion: None,
    };
    job.metadata = ObjectMeta {
        namespace: cron.namespace.clone(),
        labels: Some(labels),
        annotations: Some(template.annotations),
        owner_references: Some(vec![owner]),
        ..job.metadata
    };
    Ok(job)
}

/// The uid of the CronMapJob that a job belongs to.
pub fn cron_uid(job: &ObjectMeta) -> Option<&str> {
    cron_of(job).map(|owner| owner.uid.as_str())
}

/// The name of that CronMapJob.
pub fn cron_name(job: &ObjectMeta) -> Option<&str> {
    cron_of(job).map(|owner| owner.name.as_str())
}

fn cron_of(job: &ObjectMeta) -> Option<&OwnerReference> {
    job.owner_references.iter().flatten().find(|owner| owner.kind == CRON_KIND)
}

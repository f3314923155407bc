//! The `spec` and `status` of a CronMapJob. Doc comments here become `kubectl explain` and the manual's reference.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, Zoned};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::{MapJobSpec, number};
use crate::status::Condition;
use crate::{Error, Reason, Result, clip_end};

/// Starts a MapJob at the times of a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CronMapJobSpec {
    /// Five cron fields, such as `*/10 * * * *`, or `@hourly`, `@daily`, `@weekly`, `@monthly` or `@yearly`.
    #[schemars(length(min = 1, max = 256))]
    pub schedule: String,
    /// The zone of the schedule and of `{time:...}`, such as `Europe/Berlin`. The default is UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// What to do when a time comes while a job is active: wait for its end, start beside it, or delete it.
    #[serde(default)]
    pub concurrency_policy: ConcurrencyPolicy,
    /// A time is passed over once it is so many seconds past. Unset, a missed time is run however late.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 2_147_483_647))]
    pub starting_deadline_seconds: Option<u32>,
    /// Starts no more jobs until it is false again. Active ones go on.
    #[serde(default)]
    pub suspend: bool,
    /// How many jobs that succeeded are kept. Deleting one leaves its output.
    #[serde(default = "number::<3>")]
    #[schemars(range(max = 1000))]
    pub successful_jobs_history_limit: u32,
    /// How many jobs that failed are kept.
    #[serde(default = "number::<1>")]
    #[schemars(range(max = 1000))]
    pub failed_jobs_history_limit: u32,
    /// The job to start. A change applies to later ones.
    pub job_template: JobTemplate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrencyPolicy {
    #[default]
    Forbid,
    Allow,
    Replace,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobTemplate {
    /// Labels and annotations for the jobs, which also get the CronMapJob's labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
    /// A MapJob's spec. In its paths, `{time:%Y-%m-%d}` is the scheduled time, and `{time-1d:%Y-%m-%d}` a day before.
    pub spec: MapJobSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TemplateMetadata {
    /// Labels for the jobs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the jobs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// What the schedule has started, and how that went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CronMapJobStatus {
    /// Why no job starts or none succeeds, in one word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The same in full.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Ready, Stalled, Suspended and Failing.
    pub conditions: Vec<Condition>,
    /// The first of its jobs that have not ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub active: Vec<JobReference>,
    /// How many have not ended.
    pub active_count: u32,
    /// The latest time for which a job was started.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_schedule_time: Option<Timestamp>,
    /// When a job last succeeded, backfills aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_successful_time: Option<Timestamp>,
    /// The schedule's next time, unless it is suspended.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub next_schedule_time: Option<Timestamp>,
    /// The latest job that has failed, until a later one succeeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<JobFailure>,
    /// With `{time:...}` in the paths: the latest 100 times that were passed over, or whose job failed or was replaced,
    /// until a job with their paths succeeds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub missed_times: Vec<Timestamp>,
    /// With `{time:...}` in the paths: the latest time that was passed over.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_missed_time: Option<Timestamp>,
    /// The `metadata.generation` that this status describes.
    pub observed_generation: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JobReference {
    /// The MapJob's name.
    pub name: String,
    /// Its uid.
    pub uid: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JobFailure {
    /// The MapJob's name.
    pub name: String,
    /// Its reason.
    pub reason: String,
    /// When it ended.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
}

impl CronMapJobSpec {
    pub fn zone(&self) -> Result<TimeZone> {
        self.time_zone.as_ref().map_or(Ok(TimeZone::UTC), |name| crate::zone::named("spec.timeZone", name))
    }

    /// The template's spec, with `time` in its paths.
    pub fn job_at(&self, time: Timestamp) -> Result<MapJobSpec> {
        if !self.job_template.spec.after.is_empty() {
            let message = "spec.jobTemplate: `after` does not apply to a schedule, whose jobs have a new name each time; \
                           take it out. A job waits by itself for an input folder that another job is writing";
            return Err(Error::new(Reason::InvalidSpec, message));
        }
        let time = time.to_zoned(self.zone()?);
        let mut spec = self.job_template.spec.clone();
        let inputs = spec.input.files.iter_mut().flat_map(|files| files.paths.iter_mut().chain(&mut files.exclude));
        for path in
            inputs.chain(spec.output.files.as_mut().map(|files| &mut files.path)).chain(&mut spec.bad_records.path)
        {
            *path = with_time(path, &time)?;
        }
        Ok(spec)
    }
}

/// The paths that say what a job reads and where it writes.
pub fn data_paths(spec: &MapJobSpec) -> Vec<String> {
    let input = spec.input.contract();
    input.paths.iter().chain(input.exclude).cloned().chain(spec.output.contract().folder.map(String::from)).collect()
}

/// Whether two jobs of one schedule write to one folder or table.
pub fn share_output(one: &MapJobSpec, other: &MapJobSpec) -> bool {
    let [one, other] = [one, other].map(|spec| {
        let output = spec.output.contract();
        (output.folder.map(|folder| folder.trim_end_matches('/')), output.table.map(|table| &table.table))
    });
    one == other
}

/// Fills in each `{time:...}`. Other braces are a glob's, and stay.
pub fn with_time(path: &str, time: &Zoned) -> Result<String> {
    let (mut filled, mut rest) = (String::new(), path);
    while let Some((before, after)) = rest.split_once("{time") {
        let field = after
            .split_once('}')
            .filter(|(field, _)| field.starts_with([':', '-']) && field.contains(':') || field.is_empty());
        let Some((field, after)) = field else {
            (filled, rest) = (filled + before + "{time", after);
            continue;
        };
        let text = field.split_once(':').filter(|(_, format)| format.contains('%')).and_then(|(offset, format)| {
            let span = if offset.is_empty() { Span::new() } else { offset.parse().ok()? };
            jiff::fmt::strtime::format(format, &time.checked_add(span).ok()?).ok()
        });
        let text = text.ok_or_else(|| {
            let message = format!(
                "spec.jobTemplate: {{time{}}} is not understood; write it as {{time:%Y-%m-%d}} or {{time-1h:%H}}",
                clip_end(field, 64)
            );
            Error::new(Reason::InvalidSpec, message)
        })?;
        (filled, rest) = (filled + before + &text, after);
    }
    Ok(filled + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gets_the_time_in_its_zone_and_keeps_its_globs() {
        let time = "2026-12-31T23:30:00Z".parse::<Timestamp>().unwrap().to_zoned(TimeZone::fixed(jiff::tz::offset(1)));
        for (path, filled) in [
            ("in/{time:%Y-%m-%d}/{time:%H:%M}", "in/2027-01-01/00:30"),
            ("in/{time-1d:%F}/{time-1h:%H}/*.{gz,zst}", "in/2026-12-31/23/*.{gz,zst}"),
            ("in/{timers,time-series}/{time,date}", "in/{timers,time-series}/{time,date}"),
        ] {
            assert_eq!(with_time(path, &time).unwrap(), filled);
        }
        for wrong in ["{time}", "{time:}", "{time:%}", "{time:YYYY-MM-DD}", "{time-soon:%H}"] {
            assert!(with_time(wrong, &time).unwrap_err().message.contains(wrong), "{wrong}");
        }
    }
}

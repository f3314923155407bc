//! What the commands do for a CronMapJob.

use console::style;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams, Patch, PatchParams, PostParams};
use mapjob_model::cron::{CronMapJobSpec, CronMapJobStatus, share_output};
use mapjob_model::spec::{IfExists, MapJobSpec, OnMissingInput};
use mapjob_model::status::MapJobStatus;
use mapjob_resource::{Schedule, cron_uid, mark_as_catch_up, names, triggered_job};
use serde::Deserialize;
use serde_json::json;

use super::Cluster;
use super::job::Job;
use super::watch::current_status;
use crate::show::{self, grouped, paragraph, period, printable};
use crate::stop::{Done, Stop};

/// How many of the latest jobs `describe` shows.
const RUNS_SHOWN: usize = 10;

/// The name without `cmj/` or another of kubectl's words for the kind, if it has one.
fn without_kind(name: &str) -> Option<&str> {
    let (kind, name) = name.split_once('/')?;
    ["cmj", "cronmapjob", "cronmapjobs"].contains(&kind.trim_end_matches(".mapjob.dev")).then_some(name)
}

/// The CronMapJob that `name` means: by its kind, or because no MapJob has that name.
pub async fn find(cluster: &Cluster, name: &str) -> Done<Option<DynamicObject>> {
    if let Some(name) = without_kind(name) {
        return cluster.ask(cluster.crons().get(name)).await.map(Some);
    }
    if cluster.ask(cluster.jobs().get_metadata_opt(name)).await?.is_some() {
        return Ok(None);
    }
    // The cluster may lack the kind, or the user the right to it.
    Ok(cluster.ask(cluster.crons().get(name)).await.ok())
}

pub async fn trigger(cluster: &Cluster, name: &str, time: Option<&str>, starts_over: bool, force: bool) -> Done<Job> {
    let cron = cluster.ask(cluster.crons().get(without_kind(name).unwrap_or(name))).await?;
    let spec = CronMapJobSpec::deserialize(&cron.data["spec"])
        .map_err(|error| Stop::wrong(format!("the spec of {name} is not one that this release knows: {error}")))?;
    let time = time.map(|text| Schedule::of(&spec)?.time_named(text)).transpose()?;
    let mut job = triggered_job(&cron.metadata, &spec, time.unwrap_or_else(Timestamp::now))?;
    if time.is_some() {
        check_output_is_free(cluster, &cron, &job.spec).await?;
        mark_as_catch_up(&mut job);
    }
    if force {
        job.spec.output.on_missing_input = Some(OnMissingInput::Ignore);
    }
    if starts_over {
        job.spec.output.if_exists = IfExists::Replace;
        // A start-over replaces the whole output, so it must read all of the input.
        if let Some(incremental) = &mut job.spec.incremental {
            incremental.max_files = None;
        }
    }
    let job = Job { types: job.types, metadata: job.metadata, spec: json!(job.spec), status: None };
    let job = cluster.ask(cluster.jobs().create(&PostParams::default(), &job)).await?;
    if let Some(active) = status_of(&cron).active.first().filter(|_| time.is_none()) {
        let then =
            if spec.job_template.spec.incremental.is_some() { ", and the new job takes over its work" } else { "" };
        show::note(printable(&format!("{} is still active{then}.", active.name)));
    }
    Ok(job)
}

/// A backfill would take the output from a job that is at work on another time.
async fn check_output_is_free(cluster: &Cluster, cron: &DynamicObject, backfill: &MapJobSpec) -> Done {
    let is_in_the_way = |job: &Job| {
        let has_ended = current_status(job).is_some_and(|status| status.phase.has_ended());
        !has_ended && MapJobSpec::deserialize(&job.spec).is_ok_and(|spec| share_output(&spec, backfill))
    };
    let Some(name) = jobs_of(cluster, cron).await?.into_iter().find(is_in_the_way).map(|job| job.name_any()) else {
        return Ok(());
    };
    Err(Stop::failed(format!(
        "{name} is still writing to the same output; wait for it with `kubectl mapjob watch {name}`, or delete it"
    )))
}

async fn jobs_of(cluster: &Cluster, cron: &DynamicObject) -> Done<Vec<Job>> {
    let own = ListParams::default().labels(&format!("{}={}", names::CRON_NAME_LABEL, cron.name_any()));
    let mut jobs = cluster.ask(cluster.jobs().list(&own)).await?.items;
    jobs.retain(|job| cron_uid(&job.metadata) == cron.metadata.uid.as_deref());
    Ok(jobs)
}

pub async fn suspend(cluster: &Cluster, cron: &DynamicObject, suspend: bool) -> Done<DynamicObject> {
    let patch = Patch::Merge(json!({"spec": {"suspend": suspend}}));
    cluster.ask(cluster.crons().patch(&cron.name_any(), &PatchParams::default(), &patch)).await
}

/// Says what became of it, as kubectl would.
pub fn report(cron: &DynamicObject, outcome: &str, json: bool) -> Done {
    if json { show::json(cron) } else { show::line(format!("cronmapjob.mapjob.dev/{} {outcome}", cron.name_any())) }
}

fn status_of(cron: &DynamicObject) -> CronMapJobStatus {
    CronMapJobStatus::deserialize(&cron.data["status"]).unwrap_or_default()
}

pub async fn describe(cluster: &Cluster, cron: &DynamicObject, json: bool) -> Done {
    let (name, status, spec) = (cron.name_any(), status_of(cron), &cron.data["spec"]);
    let mut jobs = jobs_of(cluster, cron).await?;
    jobs.sort_by_key(|job| std::cmp::Reverse((job.creation_timestamp().map(|time| time.0), job.name_any())));
    jobs.truncate(RUNS_SHOWN);
    if json {
        let runs: Vec<_> = jobs.iter().map(|job| json!({"name": job.name_any(), "status": job.status})).collect();
        return show::json(
            &json!({"name": name, "namespace": cluster.namespace, "status": cron.data["status"], "runs": runs}),
        );
    }
    let text = |field: &str, default: &'static str| printable(spec[field].as_str().unwrap_or(default));
    let time = |time: Option<Timestamp>| time.map_or("-".into(), |time| time.to_string());
    let suspended = if spec["suspend"] == true { ", suspended" } else { "" };
    let mut lines = vec![
        format!("CronMapJob:    {}/{}", cluster.namespace, style(&name).bold()),
        format!(
            "Schedule:      {} ({}), {}{suspended}",
            text("schedule", ""),
            text("timeZone", "UTC"),
            text("concurrencyPolicy", "Forbid")
        ),
        format!("Last time:     {}", time(status.last_schedule_time)),
        format!("Last success:  {}", time(status.last_successful_time)),
        format!("Next time:     {}", time(status.next_schedule_time)),
    ];
    if !status.missed_times.is_empty() {
        let times: Vec<_> = status.missed_times.iter().map(Timestamp::to_string).collect();
        lines.push(format!("Missed times:  {}", times.join("\n               ")));
    }
    if status.conditions.is_empty() {
        lines.push(paragraph(
            0,
            "\nThe operator has not taken up this schedule. Check that it runs and watches this namespace.",
        ));
    }
    if let (Some(reason), Some(message)) = (&status.reason, &status.message) {
        lines.extend([format!("\n{}", style(printable(reason)).yellow()), paragraph(2, message)]);
    }
    if !jobs.is_empty() {
        lines.push(format!("\n{}", style("Latest runs").bold()));
        lines.extend(table(&jobs));
    }
    show::line(lines.join("\n"))
}

fn table(jobs: &[Job]) -> Vec<String> {
    let row = |job: &Job| {
        let status: MapJobStatus = job.status.clone().unwrap_or_default();
        [
            job.name_any(),
            format!("{:?}", status.phase),
            status.start_time.map(|time| time.to_string()).unwrap_or_default(),
            show::elapsed(&status).map(period).unwrap_or_default(),
            format!("{}/{}", status.splits.succeeded, status.splits.total),
            grouped(status.counters.input_records),
            printable(&status.reason.unwrap_or_default()),
        ]
    };
    let header = ["NAME", "PHASE", "STARTED", "TOOK", "SPLITS", "RECORDS", "REASON"].map(String::from);
    let rows: Vec<_> = std::iter::once(header).chain(jobs.iter().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let cell = |(column, text): (usize, &String)| format!("  {text:0$}", width(column));
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<String>().trim_end().to_owned()).collect()
}

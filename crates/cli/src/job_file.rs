use std::path::Path;

use kube::api::ObjectMeta;
use mapjob_model::cron::CronMapJobSpec;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Error, Reason, Result};
use mapjob_resource::{Schedule, scheduled_job};

use crate::arguments::JobFile;
use crate::show;

#[derive(Clone)]
pub struct Found {
    pub name: String,
    pub spec: MapJobSpec,
    pub is_of_cron_map_job: bool,
}

/// The job that a file describes. For a CronMapJob it is the one that would start now, or at `--time`. The spec is changed
/// before it is validated.
pub fn read(job: &JobFile, change: impl Fn(&mut MapJobSpec)) -> Result<Found> {
    at_time(job, mapjob_engine::read_changed_job(&job.file, job.name.as_deref(), &change)?, &change)
}

/// The jobs that `run` runs: the one that `--job` names, or all MapJobs of the file.
pub fn read_to_run(job: &JobFile) -> Result<Vec<Found>> {
    if job.name.is_some() {
        return Ok(vec![read(job, |_| {})?]);
    }
    mapjob_engine::read_jobs_to_run(&job.file)?.into_iter().map(|found| at_time(job, found, |_| {})).collect()
}

fn at_time(
    job: &JobFile,
    (name, mut spec, cron): (String, MapJobSpec, Option<CronMapJobSpec>),
    change: impl Fn(&mut MapJobSpec),
) -> Result<Found> {
    let schedule = cron.as_ref().map(Schedule::of).transpose().map_err(|error| error.about(job.file.display()))?;
    if let Some(time) = &job.time {
        let (cron, schedule) = cron.as_ref().zip(schedule).ok_or_else(|| {
            let message =
                format!("--time applies to a CronMapJob, and {name} is a MapJob; write the time in its paths");
            Error::new(Reason::InvalidSpec, message)
        })?;
        spec = cron.job_at(schedule.time_named(time)?)?;
        change(&mut spec);
    }
    Ok(Found { name, spec, is_of_cron_map_job: cron.is_some() })
}

/// Checks every job of a file that is to be applied, and prints what is to be said of them.
pub fn check_all(file: &Path) -> Result<()> {
    for (name, spec, cron) in mapjob_engine::read_jobs(file)? {
        if let Some(cron) = cron {
            let checked = Schedule::of(&cron).and(scheduled_job(&ObjectMeta::default(), &cron, jiff::Timestamp::now()));
            checked.map_err(|error| error.about(file.display()))?;
        } else if let Some(warning) = spec.warning_about_ttl() {
            show::note(show::printable(&format!("Warning for {name}: {}.", warning.message)));
        }
    }
    Ok(())
}

//! Composes a CronMapJob's status from the stored one and from its jobs, which may be deleted at any time.

use std::sync::Arc;

use jiff::Timestamp;
use mapjob_model::cron::{CronMapJobStatus, JobFailure, JobReference, data_paths};
use mapjob_model::status::Phase;
use mapjob_model::{Warning, abridge};

use super::view::CronView;
use crate::observe::JobView;
use crate::status::{STALLED, SUSPENDED, set_condition};

const READY: &str = "Ready";
const FAILING: &str = "Failing";
pub const FAILED_CREATE: &str = "FailedCreate";
const MOST_ACTIVE: usize = 20;

/// A job may have been created by an operator that did not live to write it down.
pub fn last_schedule_time(cron: &CronView, jobs: &[Arc<JobView>]) -> Option<Timestamp> {
    jobs.iter().map(|job| job.scheduled_at).fold(cron.status.last_schedule_time, Option::max)
}

/// The CronMapJob's label in metrics.
pub fn state(status: &CronMapJobStatus) -> &'static str {
    let is = |kind: &str, value: &str| status.conditions.iter().any(|one| one.kind == kind && one.status == value);
    match () {
        () if is(SUSPENDED, "True") => "Suspended",
        () if is(FAILING, "True") || is(READY, "False") => "Failing",
        () => "Succeeding",
    }
}

/// `delay` says why a time that has come is not started, and `missed` which earlier one is left to the user.
pub fn compose(
    cron: &CronView,
    jobs: &[Arc<JobView>],
    delay: Option<Warning>,
    missed: Option<Warning>,
    now: Timestamp,
) -> CronMapJobStatus {
    let mut status = CronMapJobStatus {
        last_schedule_time: last_schedule_time(cron, jobs),
        observed_generation: cron.metadata.generation.unwrap_or_default(),
        ..cron.status.clone()
    };
    add_jobs(&mut status, jobs);
    let running = cron.spec.as_ref().ok().filter(|(spec, _)| !spec.suspend).map(|(_, schedule)| schedule);
    status.next_schedule_time =
        running.and_then(|schedule| schedule.next_after(now.max(status.last_schedule_time.unwrap_or(now))));

    let invalid =
        cron.spec.as_ref().err().map(|error| Warning::new(error.reason.name(), abridge(&error.message, 1400)));
    let unready = invalid.or(delay.clone().filter(|delay| delay.reason == FAILED_CREATE));
    let failure = status.last_failure.as_ref().map(|JobFailure { name, reason, .. }| {
        Warning::new(reason, format!("{name} has failed; see `kubectl mapjob describe {name}`"))
    });
    // The first time after a success has had a whole period in which to succeed.
    let since = status.last_successful_time.unwrap_or(cron.created_at());
    let overdue =
        running.and_then(|schedule| schedule.next_after(schedule.next_after(since)?)).filter(|second| *second <= now);
    let overdue = overdue.map(|_| Warning::new("NoRecentSuccess", format!("no job has succeeded since {since}")));
    let failing = failure.clone().or(overdue.clone());
    let is_suspended = cron.spec.as_ref().is_ok_and(|(spec, _)| spec.suspend);
    let suspended = is_suspended.then(|| Warning::new(SUSPENDED, "no job starts until suspend is false"));

    for (kind, holds, cause, otherwise) in [
        (READY, unready.is_none(), &unready, "Scheduled"),
        (STALLED, unready.is_some(), &unready, "Scheduled"),
        (SUSPENDED, is_suspended, &suspended, "Scheduled"),
        (FAILING, failing.is_some(), &failing, "NoFailure"),
    ] {
        let (reason, message) = cause.as_ref().map_or((otherwise, ""), |cause| (&cause.reason, &cause.message));
        set_condition(&mut status.conditions, kind, holds, reason, message, now);
    }
    status.conditions.iter_mut().for_each(|one| one.observed_generation = Some(status.observed_generation));
    let first = unready.or(delay).or(failure).or(missed).or(overdue);
    (status.reason, status.message) = first.map(|Warning { reason, message }| (reason, message)).unzip();
    status
}

fn add_jobs(status: &mut CronMapJobStatus, jobs: &[Arc<JobView>]) {
    let active = jobs.iter().filter(|job| job.is_active());
    status.active = active.map(|job| JobReference { name: job.id.name.clone(), uid: job.id.uid.clone() }).collect();
    status.active.sort_by(|a, b| a.name.cmp(&b.name));
    status.active_count = status.active.len() as u32;
    status.active.truncate(MOST_ACTIVE);
    // A job that its finalizer holds is written to again, and would seem to have ended after later ones.
    let counts = |job: &&Arc<JobView>| job.has_ended() && job.deleted_at.is_none() && !job.is_backfill();
    let mut ended: Vec<_> = jobs.iter().filter(counts).collect();
    ended.sort_by_key(|job| end_order(job));
    for job in ended {
        let Some(time) = job.status.completion_time else { continue };
        if job.status.phase == Phase::Succeeded {
            status.last_successful_time = status.last_successful_time.max(Some(time));
        } else if status.last_failure.as_ref().is_none_or(|last| last.time <= time) {
            let reason = job.status.reason.clone().unwrap_or_else(|| "JobFailed".into());
            status.last_failure = Some(JobFailure { name: job.id.name.clone(), reason, time });
        }
    }
    status.last_failure.take_if(|failure| Some(failure.time) < status.last_successful_time || is_mended(failure, jobs));
}

/// Whether a job has succeeded after this failure, which its time cannot show if both fall in one second. A
/// backfill mends only the failure of its own paths.
fn is_mended(failure: &JobFailure, jobs: &[Arc<JobView>]) -> bool {
    let Some(failed) = jobs.iter().find(|job| job.id.name == failure.name) else { return false };
    let paths = |job: &JobView| job.spec.as_deref().map(data_paths).ok();
    let mut later =
        jobs.iter().filter(|job| job.status.phase == Phase::Succeeded && end_order(job) > end_order(failed));
    later.any(|job| !job.is_backfill() || paths(job) == paths(failed))
}

/// Sorts jobs by their end. Times are whole seconds, and within one the job that was written last has ended last.
pub fn end_order(job: &JobView) -> (Option<Timestamp>, u64) {
    (job.status.completion_time, job.resource_version.parse().unwrap_or(0))
}

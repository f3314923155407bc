//! The times that a schedule with `{time:...}` in its paths has missed: which of them still run, and which are left
//! to the user.

use std::sync::Arc;

use jiff::Timestamp;
use mapjob_model::Warning;
use mapjob_model::cron::data_paths;
use mapjob_model::status::Phase;
use mapjob_resource::Schedule;

use super::view::CronView;
use crate::observe::JobView;

pub const MISS_SCHEDULE: &str = "MissSchedule";
/// The most jobs by which a schedule catches up, and the most missed times that status lists.
const MOST_JOBS: usize = 100;
/// How many times are looked at to find them.
const MOST_TIMES: usize = 10_000;

/// The times that have come, the oldest first, and one for each set of paths.
pub struct Backlog {
    pub passed_over: Vec<Timestamp>,
    pub due: Vec<Timestamp>,
}

pub fn backlog(schedule: &Schedule, after: Timestamp, now: Timestamp, is_late: impl Fn(Timestamp) -> bool) -> Backlog {
    let mut times = schedule.latest(MOST_TIMES + 1, after, now);
    let mut passed_over = Vec::new();
    if times.len() > MOST_TIMES {
        // The first and the last stand for all that are out of reach.
        passed_over.extend(schedule.next_after(after).filter(|first| *first < times[0]));
        passed_over.push(times.remove(0));
    }
    let mut due = schedule.with_distinct_paths(times);
    let lost = due.partition_point(|time| is_late(*time)).max(due.len().saturating_sub(MOST_JOBS));
    passed_over.extend(due.drain(..lost));
    Backlog { passed_over, due }
}

/// The next `status.missedTimes`. `given_up` are the times that have just been passed over, or have lost their job.
pub fn remaining(cron: &CronView, jobs: &[Arc<JobView>], given_up: impl Iterator<Item = Timestamp>) -> Vec<Timestamp> {
    let old = &cron.status;
    let Ok((_, schedule)) = &cron.spec else { return old.missed_times.clone() };
    if !schedule.has_time_in_paths() {
        return Vec::new();
    }
    // A failure is taken once, since the failed job may outlast the one that makes up for it.
    let is_list_cut = old.active.len() < old.active_count as usize;
    let was_active = |job: &JobView| is_list_cut || old.active.iter().any(|was| was.uid == job.id.uid);
    let failed = jobs.iter().filter(|job| job.has_ended() && job.status.phase == Phase::Failed && was_active(job));
    let mut times = old.missed_times.clone();
    times.extend(given_up.chain(failed.filter_map(|job| job.scheduled_at)));
    times.sort_unstable();
    times = schedule.with_distinct_paths(times);
    // An earlier job with the same paths has not seen what arrived after it.
    let makes_up = |job: &JobView, time| job.status.phase == Phase::Succeeded && job.status.start_time >= Some(time);
    times.retain(|time| !with_paths_of(schedule, *time, jobs).any(|job| makes_up(job, *time)));
    times.split_off(times.len().saturating_sub(MOST_JOBS))
}

/// Tells of the missed `times` that no job is at work on.
pub fn reminder(cron: &CronView, jobs: &[Arc<JobView>], times: &[Timestamp]) -> Option<Warning> {
    let (_, schedule) = cron.spec.as_ref().ok()?;
    let first = times.iter().find(|time| !with_paths_of(schedule, **time, jobs).any(|job| job.is_active()))?;
    let others = if times.len() > 1 { "; status.missedTimes lists the others" } else { "" };
    let message = format!("no job has succeeded for {first}; make it up with {}{others}", command(cron, *first));
    Some(Warning::new(MISS_SCHEDULE, message))
}

/// The message of the Event for times that have just been passed over.
pub fn news(cron: &CronView, passed_over: &[Timestamp]) -> Option<String> {
    let (first, last) = passed_over.first().zip(passed_over.last())?;
    let which = if first == last { format!("{first} was") } else { format!("the times from {first} to {last} were") };
    Some(format!(
        "{which} passed over, since a schedule catches up only within startingDeadlineSeconds, and by at most \
         {MOST_JOBS} jobs for its last {MOST_TIMES} times; make a time up with {}",
        command(cron, *first)
    ))
}

fn command(cron: &CronView, time: Timestamp) -> String {
    format!("`kubectl mapjob trigger {} --time {time}`", cron.name())
}

fn with_paths_of<'a>(
    schedule: &Schedule,
    time: Timestamp,
    jobs: &'a [Arc<JobView>],
) -> impl Iterator<Item = &'a Arc<JobView>> + use<'a> {
    let paths = schedule.paths_at(time);
    jobs.iter().filter(move |job| job.spec.as_ref().is_ok_and(|spec| data_paths(spec) == paths))
}

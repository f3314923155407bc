//! What a CronMapJob should do now. There is no I/O here, and no clock.

use std::sync::Arc;

use jiff::Timestamp;
use mapjob_model::Warning;
use mapjob_model::cron::{ConcurrencyPolicy, CronMapJobSpec, CronMapJobStatus, share_output};
use mapjob_model::status::Phase;

use super::missed::{self, MISS_SCHEDULE};
use super::status;
use super::view::CronView;
use crate::observe::JobView;

/// A deadline is met within this, which is longer than the operator takes to look.
const LEEWAY_SECONDS: i64 = 1;

#[derive(Default)]
pub struct Decision {
    /// The time for which to create a job, once those in `replaced` are deleted.
    pub start: Option<Timestamp>,
    pub replaced: Vec<Arc<JobView>>,
    /// Whether later times wait behind `start`.
    pub is_catch_up: bool,
    /// With `{time:...}` in the paths: the times that will not run, the oldest first.
    pub passed_over: Vec<Timestamp>,
    /// Why a time that has come is not started.
    pub delay: Option<Warning>,
    /// The jobs past the history limits. They are deleted once status has what they tell.
    pub expired: Vec<Arc<JobView>>,
}

/// Whether there is nothing to do, and the stored status is right.
pub fn is_settled(cron: &CronView, jobs: &[Arc<JobView>], now: Timestamp) -> bool {
    let decision = decide(cron, jobs, now);
    cron.metadata.deletion_timestamp.is_some()
        || decision.start.is_none()
            && decision.expired.is_empty()
            && status_after(cron, jobs, &decision, now) == cron.status
}

pub fn status_after(cron: &CronView, jobs: &[Arc<JobView>], decision: &Decision, now: Timestamp) -> CronMapJobStatus {
    let replaced = decision.replaced.iter().filter_map(|job| job.scheduled_at);
    let missed_times = missed::remaining(cron, jobs, replaced.chain(decision.passed_over.iter().copied()));
    let reminder = missed::reminder(cron, jobs, &missed_times);
    CronMapJobStatus {
        missed_times,
        last_missed_time: decision.passed_over.last().copied().or(cron.status.last_missed_time),
        ..status::compose(cron, jobs, decision.delay.clone(), reminder, now)
    }
}

pub fn decide(cron: &CronView, jobs: &[Arc<JobView>], now: Timestamp) -> Decision {
    let Ok((spec, schedule)) = &cron.spec else { return Decision::default() };
    let mut decision = Decision::default();
    for (phase, limit) in
        [(Phase::Succeeded, spec.successful_jobs_history_limit), (Phase::Failed, spec.failed_jobs_history_limit)]
    {
        let is_kept = |job: &&Arc<JobView>| job.has_ended() && job.status.phase == phase && job.deleted_at.is_none();
        let mut ended: Vec<_> = jobs.iter().filter(is_kept).cloned().collect();
        ended.sort_by_key(|job| std::cmp::Reverse(status::end_order(job)));
        decision.expired.extend(ended.into_iter().skip(limit as usize));
    }
    // A clock that is set back finds nothing after the last time, so no time is run twice.
    let after = status::last_schedule_time(cron, jobs).max(cron.status.last_missed_time).unwrap_or(cron.created_at());
    let Some(mut due) = schedule.next_after(after).filter(|first| *first <= now && !spec.suspend) else {
        return decision;
    };
    let active: Vec<_> = jobs.iter().filter(|job| job.is_active()).cloned().collect();
    let deadline = spec.starting_deadline_seconds.unwrap_or(u32::MAX);
    let is_late = |time| now.duration_since(time).as_secs() > i64::from(deadline) + LEEWAY_SECONDS;
    if !schedule.has_time_in_paths() {
        due = schedule.latest(1, after, now).pop().unwrap_or(due);
        if is_late(due) {
            let message =
                format!("{due} was passed over, since it could not start within startingDeadlineSeconds ({deadline})");
            decision.delay = Some(Warning::new(MISS_SCHEDULE, message));
            return decision;
        }
    } else if is_late(due) || reason_to_wait(spec, &active, due).is_none() {
        // A backlog may be long, so it is gone through only when a time can start or may be lost.
        let backlog = missed::backlog(schedule, after, now, is_late);
        decision.passed_over = backlog.passed_over;
        decision.is_catch_up = backlog.due.len() > 1;
        let Some(oldest) = backlog.due.first() else { return decision };
        due = *oldest;
    }
    decision.delay = reason_to_wait(spec, &active, due);
    if decision.delay.is_none() {
        decision.start = Some(due);
        if spec.concurrency_policy == ConcurrencyPolicy::Replace {
            decision.replaced = active;
        }
    }
    decision
}

/// Why the job for `time` cannot start yet. A job that catches up is neither replaced nor robbed of its output.
fn reason_to_wait(spec: &CronMapJobSpec, active: &[Arc<JobView>], time: Timestamp) -> Option<Warning> {
    let next = spec.job_at(time).ok()?;
    let is_in_the_way = |job: &&Arc<JobView>| match spec.concurrency_policy {
        ConcurrencyPolicy::Forbid => true,
        ConcurrencyPolicy::Replace => job.is_catch_up,
        ConcurrencyPolicy::Allow => job.is_catch_up && job.spec.as_ref().is_ok_and(|own| share_output(own, &next)),
    };
    let name = active.iter().filter(is_in_the_way).map(|job| &job.id.name).min()?;
    let why = match spec.concurrency_policy {
        ConcurrencyPolicy::Forbid => "concurrencyPolicy is Forbid",
        _ => "that one makes up an earlier time",
    };
    Some(Warning::new("JobAlreadyActive", format!("the next job waits for {name} to end, since {why}")))
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use kube::api::DynamicObject;
    use mapjob_resource::{MapJob, mark_as_catch_up, scheduled_job, triggered_job};
    use serde_json::{Value, json};

    use super::*;

    /// A CronMapJob that was created at midnight, and its jobs, under a clock that the test sets.
    struct World {
        cron: CronView,
        jobs: Vec<Arc<JobView>>,
    }

    fn at(minutes: i64) -> Timestamp {
        "2026-12-25T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minutes)
    }

    impl World {
        fn new(spec: Value) -> Self {
            Self::with_paths(spec, "in", "out")
        }

        fn with_paths(mut spec: Value, input: &str, output: &str) -> Self {
            spec["schedule"] = "0 * * * *".into();
            spec["jobTemplate"] =
                json!({"spec": {"input": {"files": {"paths": [input]}}, "output": {"files": {"path": output}}}});
            let object = json!({"metadata": {"name": "hourly", "uid": "1", "creationTimestamp": at(0)}, "spec": spec});
            Self { cron: serde_json::from_value::<DynamicObject>(object).unwrap().into(), jobs: Vec::new() }
        }

        /// Carries out the decision, and returns the minute of the time that was started.
        fn look(&mut self, minute: i64) -> Option<i64> {
            let decision = decide(&self.cron, &self.jobs, at(minute));
            let is_among = |job: &Arc<JobView>, all: &[Arc<JobView>]| all.iter().any(|other| Arc::ptr_eq(job, other));
            self.jobs.retain(|job| !is_among(job, &decision.replaced));
            if let Some(time) = decision.start {
                let job = scheduled_job(&self.cron.metadata, &self.cron.spec.as_ref().unwrap().0, time);
                self.create(job.unwrap(), decision.is_catch_up, minute);
            }
            self.cron.status = status_after(&self.cron, &self.jobs, &decision, at(minute));
            self.jobs.retain(|job| !is_among(job, &decision.expired));
            assert!(decision.is_catch_up || is_settled(&self.cron, &self.jobs, at(minute)));
            decision.start.map(|time| time.duration_since(at(0)).as_mins())
        }

        fn create(&mut self, mut job: MapJob, is_catch_up: bool, minute: i64) {
            if is_catch_up {
                mark_as_catch_up(&mut job);
            }
            let mut job = JobView::from(serde_json::from_value::<DynamicObject>(json!(job)).unwrap());
            job.id.uid = job.id.name.clone();
            job.status.start_time = Some(at(minute));
            self.jobs.push(Arc::new(job));
        }

        fn backfill(&mut self, time: i64, minute: i64) {
            let job = triggered_job(&self.cron.metadata, &self.cron.spec.as_ref().unwrap().0, at(time));
            self.create(job.unwrap(), true, minute);
        }

        /// The hours for which jobs start, one after the other, if each succeeds at once.
        fn catch_up(&mut self, minute: i64) -> Vec<i64> {
            let first = self.look(minute);
            let later = std::iter::from_fn(|| self.end(minute, Phase::Succeeded));
            first.into_iter().chain(later).map(|minute| minute / 60).collect()
        }

        fn end(&mut self, minute: i64, phase: Phase) -> Option<i64> {
            for job in self.jobs.iter_mut().filter(|job| !job.has_ended()) {
                let status = &mut Arc::make_mut(job).status;
                (status.phase, status.completion_time) = (phase, Some(at(minute)));
                status.reason = (phase == Phase::Failed).then(|| "MapperFailed".into());
            }
            self.look(minute)
        }

        fn reason(&self) -> &str {
            self.cron.status.reason.as_deref().unwrap_or_default()
        }
    }

    #[test]
    fn after_200_missed_times_the_latest_is_run_once() {
        let mut world = World::new(json!({"concurrencyPolicy": "Allow"}));
        assert_eq!([59, 200 * 60 + 5, 200 * 60 + 6].map(|minute| world.look(minute)), [None, Some(200 * 60), None]);
    }

    #[test]
    fn a_clock_that_is_set_back_runs_no_time_again_even_with_no_job_kept() {
        let mut world = World::new(json!({"successfulJobsHistoryLimit": 0}));
        assert_eq!(world.look(120), Some(120));
        world.end(121, Phase::Succeeded);
        assert!(world.jobs.is_empty() && world.cron.status.last_successful_time == Some(at(121)));
        assert_eq!([30, 60, 120, 180].map(|minute| world.look(minute)), [None, None, None, Some(180)]);
    }

    #[test]
    fn a_job_whose_creation_never_reached_status_is_not_started_again() {
        let mut world = World::new(json!({"concurrencyPolicy": "Replace"}));
        world.look(60);
        world.cron.status = CronMapJobStatus::default();
        assert_eq!((world.look(61), world.cron.status.last_schedule_time), (None, Some(at(60))));
    }

    #[test]
    fn each_policy_deals_with_an_active_job_as_batch_v1_does() {
        for (policy, started, active) in [("Forbid", None, 1), ("Allow", Some(120), 2), ("Replace", Some(120), 1)] {
            let mut world = World::new(json!({"concurrencyPolicy": policy}));
            world.look(60);
            assert_eq!((world.look(120), world.cron.status.active_count), (started, active), "{policy}");
        }
        let mut world = World::new(json!({}));
        assert_eq!((world.look(60), world.look(125), world.reason()), (Some(60), None, "JobAlreadyActive"));
        world.end(130, Phase::Succeeded);
        assert_eq!((world.cron.status.last_schedule_time, world.reason()), (Some(at(120)), ""));
    }

    #[test]
    fn a_time_past_its_deadline_or_under_suspension_is_not_run() {
        let mut world = World::new(json!({"startingDeadlineSeconds": 120}));
        assert_eq!((world.look(63), world.reason()), (None, MISS_SCHEDULE));
        assert_eq!(world.look(122), Some(120));
        let mut world = World::new(json!({"suspend": true}));
        assert_eq!((world.look(600), status::state(&world.cron.status)), (None, "Suspended"));
    }

    #[test]
    fn history_is_kept_by_outcome_and_failing_lasts_until_a_success() {
        let mut world = World::new(json!({"successfulJobsHistoryLimit": 2, "failedJobsHistoryLimit": 0}));
        let mut states = Vec::new();
        for (hour, phase) in (1..).zip([Phase::Succeeded, Phase::Succeeded, Phase::Failed, Phase::Succeeded]) {
            world.look(hour * 60);
            world.end(hour * 60 + 1, phase);
            world.look(hour * 60 + 2);
            states.push((status::state(&world.cron.status), world.reason().to_owned()));
        }
        assert_eq!(states[2..], [("Failing", "MapperFailed".into()), ("Succeeding", String::new())]);
        assert_eq!(world.jobs.iter().map(|job| job.scheduled_at).collect::<Vec<_>>(), [Some(at(120)), Some(at(240))]);
    }

    #[test]
    fn of_two_jobs_that_end_in_one_second_the_later_decides() {
        for (phases, state) in
            [([Phase::Succeeded, Phase::Failed], "Failing"), ([Phase::Failed, Phase::Succeeded], "Succeeding")]
        {
            let mut world = World::new(json!({"concurrencyPolicy": "Allow"}));
            assert_eq!([60, 120].map(|minute| world.look(minute)), [Some(60), Some(120)]);
            // The job with the earlier name ends last.
            for ((index, version), phase) in [(1, "99"), (0, "100")].into_iter().zip(phases) {
                let job = Arc::make_mut(&mut world.jobs[index]);
                (job.status.phase, job.status.completion_time) = (phase, Some(at(121)));
                job.resource_version = version.into();
                world.look(121);
            }
            assert_eq!(status::state(&world.cron.status), state);
        }
    }

    const HOURLY: &str = "in/{time:%F/%H}";

    #[test]
    fn each_missed_time_runs_oldest_first_and_alone_in_its_output() {
        for policy in ["Forbid", "Allow", "Replace"] {
            let mut world = World::with_paths(json!({"concurrencyPolicy": policy}), HOURLY, "out");
            assert_eq!((world.look(185), world.look(186), world.reason()), (Some(60), None, "JobAlreadyActive"));
            assert_eq!(world.end(250, Phase::Succeeded), Some(120));
            assert_eq!((world.catch_up(251), world.reason()), (vec![3, 4], ""), "{policy}");
        }
        let mut world = World::with_paths(json!({"concurrencyPolicy": "Allow"}), "in", "out/{time:%H}");
        assert_eq!([185; 4].map(|minute| world.look(minute)), [Some(60), Some(120), Some(180), None]);
    }

    #[test]
    fn times_that_fill_in_the_same_paths_run_once() {
        let mut world = World::with_paths(json!({}), "in/{time:%F}", "out");
        assert_eq!((world.catch_up(60), world.catch_up(50 * 60)), (vec![1], vec![23, 47, 50]));
        let mut world = World::with_paths(json!({}), "in/{time:%H}", "out");
        assert_eq!(world.catch_up(50 * 60), (27..=50).collect::<Vec<_>>());
    }

    #[test]
    fn times_past_the_deadline_are_told_of_until_they_are_made_up() {
        let mut world = World::with_paths(json!({"startingDeadlineSeconds": 7200}), HOURLY, "out");
        assert_eq!((world.catch_up(245), world.reason()), (vec![3, 4], MISS_SCHEDULE));
        let before = world.cron.status.clone();
        assert_eq!(before.missed_times, [at(60), at(120)]);
        assert!(before.message.unwrap().contains("`kubectl mapjob trigger hourly --time 2026-12-25T01:00:00Z`"));
        for (time, left) in [(120, vec![at(60)]), (60, vec![])] {
            world.backfill(time, 250);
            assert_eq!((world.end(251, Phase::Succeeded), &world.cron.status.missed_times), (None, &left));
        }
        let status = &world.cron.status;
        assert_eq!((status.last_schedule_time, status.last_successful_time), (Some(at(240)), Some(at(245))));
        assert_eq!(world.reason(), "");
    }

    #[test]
    fn a_schedule_catches_up_by_100_jobs_and_tells_of_all_earlier_times() {
        for hours in [103, 20_000] {
            let world = World::with_paths(json!({}), HOURLY, "out");
            let decision = decide(&world.cron, &[], at(hours * 60));
            assert_eq!(decision.start, Some(at((hours - 99) * 60)));
            let range = format!("from {} to {}", at(60), at((hours - 100) * 60));
            assert!(missed::news(&world.cron, &decision.passed_over).unwrap().contains(&range));
            let listed = status_after(&world.cron, &[], &decision, at(hours * 60)).missed_times;
            assert_eq!(listed.len() as i64, (hours - 100).min(100));
        }
    }

    #[test]
    fn a_time_whose_job_failed_or_was_replaced_is_missed_and_a_backfill_is_not_replaced() {
        let mut world = World::with_paths(json!({"concurrencyPolicy": "Replace"}), HOURLY, "out");
        assert_eq!([60, 120].map(|minute| world.look(minute)), [Some(60), Some(120)]);
        world.end(121, Phase::Failed);
        assert_eq!(world.cron.status.missed_times, [at(60), at(120)]);
        world.backfill(60, 122);
        world.end(123, Phase::Succeeded);
        assert_eq!(world.reason(), "MapperFailed");
        world.backfill(120, 124);
        assert_eq!((world.look(180), world.end(181, Phase::Succeeded)), (None, Some(180)));
        assert_eq!((&world.cron.status.missed_times, &world.cron.status.last_failure), (&vec![], &None));
    }

    #[test]
    fn a_failed_job_that_its_finalizer_holds_is_deleted_once_and_counts_for_nothing() {
        for policy in ["Forbid", "Replace"] {
            let mut world = World::new(json!({"concurrencyPolicy": policy, "failedJobsHistoryLimit": 0}));
            world.look(60);
            let mut held = JobView::clone(&world.jobs[0]);
            assert_eq!((world.end(120, Phase::Failed), world.jobs.len()), (Some(120), 1));
            world.end(120, Phase::Succeeded);
            held.status.phase = Phase::Failed;
            held.status.completion_time = Some(at(120));
            held.deleted_at = Some(at(120));
            held.resource_version = "100".into();
            world.cron.status.last_failure = None;
            world.jobs.push(Arc::new(held));
            assert_eq!((world.look(180), world.jobs.len(), world.reason()), (Some(180), 3, ""));
        }
    }

    #[test]
    fn a_job_that_never_ends_makes_the_schedule_fail() {
        let mut world = World::new(json!({}));
        let states = [60, 119, 121].map(|minute| (world.look(minute), status::state(&world.cron.status)).1);
        assert_eq!(states, ["Succeeding", "Succeeding", "Failing"]);
    }
}

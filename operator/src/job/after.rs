//! `spec.after`. A job waits by what the watch has shown of other jobs, so the wait makes no requests.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::Warning;
use mapjob_model::status::{MapJobStatus, Phase, WAITING_FOR_INPUT};
use mapjob_scheduler::Delay;

use super::driver::Driver;
use crate::observe::JobView;
use crate::status;

const LOOK_GAP: Duration = Duration::from_millis(500);
/// The jobs of one file are created one by one, so a job is not stalled by one that is absent for less than this.
const APPLY_TIME: Duration = Duration::from_secs(5);

/// Finds a job of the namespace by its name.
type Find<'a> = &'a dyn Fn(&str) -> Option<Arc<JobView>>;

impl Driver {
    /// Returns once the jobs of `after` have succeeded, or the spec cannot be used.
    pub(super) async fn await_predecessors(&self, status: &mut MapJobStatus) {
        loop {
            let job = self.latest.get();
            let find = |name: &str| self.context.registry.job_named(&job.id.namespace, name);
            let now = Timestamp::now();
            let Some(delay) = look(&job, status, &find, now) else { return status::end_wait(status, now) };
            status::waiting(status, job.spec.as_ref().is_ok_and(|spec| spec.suspend), delay, now);
            self.offer(status, job.generation);
            tokio::time::sleep(LOOK_GAP).await;
        }
    }
}

/// Notes in `status` which jobs have succeeded, and says why the job must still wait.
fn look(job: &JobView, status: &mut MapJobStatus, find: Find, now: Timestamp) -> Option<Delay> {
    let find: Find = &|name| find(name).filter(|other| other.deleted_at.is_none());
    let has_succeeded = |name: &String| match find(name) {
        Some(other) => other.has_ended() && other.status.phase == Phase::Succeeded,
        None => status.succeeded_before.contains(name),
    };
    let (succeeded, awaited): (Vec<_>, Vec<_>) = job.spec.as_ref().ok()?.after.iter().cloned().partition(has_succeeded);
    status.succeeded_before = succeeded;
    let first = awaited.first()?;
    let is_new = status.start_time.is_some_and(|start| now < start + APPLY_TIME);
    let obstacle = |name: &String| match find(name) {
        None if is_new => None,
        None => Some(format!(
            "waiting for {name}, but the operator sees no MapJob of that name in this namespace; apply it, or take it \
             out of `after`"
        )),
        Some(other) if other.has_ended() => Some(format!(
            "waiting for {name}, which has failed; mend it and run `kubectl mapjob retry {name}`, or take it out of \
             `after`"
        )),
        Some(_) if leads_to(name, &job.id.name, find) => {
            Some(format!("waiting for {name}, which cannot start before this job; break the circle in `after`"))
        }
        Some(_) => None,
    };
    Some(match awaited.iter().find_map(obstacle) {
        Some(message) => Delay::Blocked(Warning::new(WAITING_FOR_INPUT, message)),
        None => Delay::Input(Warning::new(WAITING_FOR_INPUT, format!("waiting for {first} to succeed"))),
    })
}

/// Whether `start` is `goal`, or waits for it through any number of jobs.
fn leads_to(start: &str, goal: &str, find: Find) -> bool {
    let mut seen = HashSet::new();
    let mut next = vec![start.to_owned()];
    while let Some(name) = next.pop() {
        if name == goal {
            return true;
        }
        if let Some(job) = find(&name).filter(|_| seen.insert(name)) {
            next.extend(job.awaited().cloned());
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use kube::api::DynamicObject;
    use serde_json::{Value, json};

    use super::*;

    fn job(name: &str, after: &[&str], status: Value) -> Arc<JobView> {
        let spec = json!({"after": after, "input": {"files": {"paths": ["a"]}}, "output": {"files": {"path": "b"}}});
        let object = json!({"metadata": {"name": name}, "spec": spec, "status": status});
        Arc::new(serde_json::from_value::<DynamicObject>(object).unwrap().into())
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// What the first of the jobs does, a minute after it was created.
    fn verdict(jobs: &[Arc<JobView>], status: &mut MapJobStatus) -> String {
        match look(&jobs[0], status, &|name| jobs.iter().find(|job| job.id.name == name).cloned(), at(60)) {
            Some(Delay::Blocked(why)) => format!("stalled {}", why.message),
            Some(Delay::Input(why)) => why.message,
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_job_starts_after_a_success_and_is_stalled_by_what_will_not_succeed_by_itself() {
        let gaps = json!({"phase": "Succeeded", "splits": {"failed": 1}});
        let rerun = |mut job: Arc<JobView>| {
            Arc::make_mut(&mut job).id.rerun = 1;
            job
        };
        for (other, expected) in [
            (job("a", &[], json!({"phase": "Succeeded"})), "None"),
            (job("a", &[], gaps.clone()), "None"),
            (rerun(job("a", &[], gaps)), "waiting for a to succeed"),
            (job("a", &[], json!({"phase": "Suspended"})), "waiting for a to succeed"),
            (job("a", &[], json!({"phase": "Failed"})), "stalled waiting for a, which has failed"),
            (rerun(job("a", &[], json!({"phase": "Failed"}))), "waiting for a to succeed"),
            (job("other", &[], json!({})), "stalled waiting for a, but the operator sees no"),
            (job("a", &["b"], json!({})), "stalled waiting for a, which cannot start before"),
            (job("a", &["a"], json!({})), "waiting for a to succeed"),
        ] {
            let said = verdict(&[job("b", &["a"], json!({})), other], &mut status::starting(0, at(0)));
            assert!(said.starts_with(expected), "{said}");
        }
        assert!(verdict(&[job("b", &["b"], json!({}))], &mut status::starting(0, at(0))).contains("circle"));
        assert!(verdict(&[job("b", &["a"], json!({}))], &mut status::starting(0, at(58))).starts_with("waiting"));
    }

    #[test]
    fn a_success_outlasts_its_job_unless_another_takes_the_name() {
        let last = job("c", &["a", "b"], json!({}));
        let done = |name| job(name, &[], json!({"phase": "Succeeded"}));
        let mut status = status::starting(0, at(0));
        verdict(&[last.clone(), done("a")], &mut status);
        assert_eq!(verdict(&[last.clone(), done("b")], &mut status), "None");
        assert_eq!(verdict(&[last, job("a", &[], json!({}))], &mut status), "waiting for a to succeed");
        assert_eq!(status.succeeded_before, ["b"]);
    }

    #[test]
    fn a_wait_changes_no_status_and_uses_none_of_the_deadline() {
        let mut status = status::starting(0, at(0));
        let delay = || Delay::Blocked(Warning::new(WAITING_FOR_INPUT, ""));
        status::waiting(&mut status, false, delay(), at(1));
        let first = status.clone();
        status::waiting(&mut status, false, delay(), at(400));
        assert_eq!(status, first);
        for second in [500, 505] {
            status::end_wait(&mut status, at(second));
            assert_eq!((status::deadline(&status, Some(10)), &status.reason), (Some(at(511)), &None));
        }
    }
}

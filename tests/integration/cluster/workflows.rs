//! Jobs that wait for others, backfills, and schedules that catch up.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::schedules::{cron, events, get, until};
use crate::plugin::{assert_says, plugin};
use crate::support::cluster::{HOLD, Namespace, condition, shell};
use crate::support::{Workspace, wait_for};

fn reading(namespace: &Namespace, folder: &str) -> Value {
    json!({"files": {"paths": [namespace.bucket.url(folder)]}})
}

#[test]
fn a_job_waits_through_the_absence_the_failure_and_the_rerun_of_the_one_before_it() {
    let namespace = Namespace::new();
    let input = namespace.lines(1);
    let second = namespace.submit("second", json!({"after": ["first"], "input": reading(&namespace, "first/")}));
    second.stalls("WaitingForInput", "waiting for first, but");
    let first = namespace.submit("first", json!({"mapper": shell("false"), "maxAttempts": 1}));
    second.until("the failure", |status| status["message"].as_str().is_some_and(|text| text.contains("has failed")));

    first.edit(json!({"rerun": 1, "mapper": shell(&format!("cat; {HOLD}")), "ttlSecondsAfterFinished": 0}));
    let waiting = second.until("the wait", |status| status["message"] == "waiting for first to succeed");
    assert_eq!(condition(&waiting, "Stalled")["status"], "False");
    let version = || second.try_get().unwrap()["metadata"]["resourceVersion"].take();
    let before = version();
    let pod = first.runs(1).remove(0);
    assert_eq!((version(), second.pods().len()), (before, 0));
    first.release(&pod);
    assert_eq!(second.succeeds()["succeededBefore"], json!(["first"]));
    assert_eq!(second.parts(), input);
    wait_for("the TTL", || first.try_get().err());
}

#[test]
fn submit_makes_a_reader_wait_for_its_writer_and_returns_if_that_fails() {
    let namespace = Namespace::new();
    let workspace = Workspace::new();
    namespace.lines(1);
    let job = |name: &str, changes: Value| {
        let spec = namespace.spec(name, changes);
        let job =
            json!({"apiVersion": "mapjob.dev/v1alpha1", "kind": "MapJob", "metadata": {"name": name}, "spec": spec});
        format!("---\n{job}\n")
    };
    let first = job("first", json!({"mapper": shell("false"), "maxAttempts": 1}));
    let second = job("second", json!({"incremental": {}, "input": reading(&namespace, "first/")}));
    let file = workspace.write("jobs.yaml", first + &second);
    let said = ["first: Failed", "second stays waiting until first succeeds"];
    assert_says(&plugin(&namespace, &["submit", file.to_str().unwrap(), "--wait"]), 1, &said);
    namespace.job("second").stalls("WaitingForInput", "first");
}

#[test]
fn a_schedule_runs_the_days_that_it_missed_and_trigger_makes_up_the_one_past_its_deadline() {
    let namespace = Namespace::new();
    // The schedule's next time is half a day away.
    let latest = Timestamp::from_second(Timestamp::now().as_second() / 60 * 60 - 12 * 3600).unwrap();
    let ago = |days: i64| latest - SignedDuration::from_hours(24 * days);
    let day = |days| ago(days).strftime("%F").to_string();
    for days in 0..3 {
        namespace.bucket.put(&format!("in/{}/a", day(days)), format!("{days}\n"));
    }
    let template = json!({"spec": {"input": reading(&namespace, "in/{time:%F}/")}});
    let spec = json!({
        "schedule": latest.strftime("%M %H * * *").to_string(),
        "startingDeadlineSeconds": 2 * 86_400,
        "concurrencyPolicy": "Allow",
        "suspend": true,
        "jobTemplate": template,
    });
    namespace.apply(cron(&namespace, "daily", spec));
    until(&namespace, "daily", "a status", |status| status["conditions"].is_array());
    let patch = json!({"status": {"lastScheduleTime": ago(3)}}).to_string();
    namespace.kubectl(&["patch", "cmj", "daily", "--subresource=status", "--type=merge", "-p", &patch]);
    assert_says(&plugin(&namespace, &["resume", "daily"]), 0, &["resumed"]);

    let has_caught_up = |status: &Value| status["lastScheduleTime"] == json!(latest) && status["activeCount"] == 0;
    let before = until(&namespace, "daily", "both jobs to end", has_caught_up);
    assert_eq!(namespace.bucket.parts("daily/"), b"1\n0\n");
    assert_eq!((&before["reason"], &before["missedTimes"]), (&json!("MissSchedule"), &json!([ago(2)])));
    let event = wait_for("the Event", || events(&namespace, "MissSchedule").pop());
    assert!(event["message"].as_str().unwrap().contains(&format!("trigger daily --time {}", ago(2))), "{event}");

    assert_says(&plugin(&namespace, &["trigger", "daily", "--time", &day(2), "--wait"]), 0, &["Succeeded"]);
    let after = until(&namespace, "daily", "the time to be made up", |status| status["missedTimes"].is_null());
    assert_eq!(namespace.bucket.parts("daily/"), b"1\n0\n2\n");
    for field in ["lastScheduleTime", "lastSuccessfulTime"] {
        assert_eq!(after[field], before[field]);
    }

    let patch = r#"{"spec":{"jobTemplate":{"spec":{"suspend":true}}}}"#;
    namespace.kubectl(&["patch", "cmj", "daily", "--type=merge", "-p", patch]);
    assert_says(&plugin(&namespace, &["trigger", "daily"]), 0, &["created"]);
    let jobs = || get(&namespace, &["mj"])["items"].as_array().unwrap().len();
    let count = jobs();
    assert_says(&plugin(&namespace, &["trigger", "daily", "--time", &day(1)]), 1, &["is still writing"]);
    assert_eq!(jobs(), count);
}

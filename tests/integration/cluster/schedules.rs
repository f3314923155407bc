//! CronMapJobs, and incremental jobs on real pods.

use serde_json::{Value, json};

use crate::plugin::{assert_says, plugin};
use crate::support::cluster::{Namespace, OWN_OPERATOR, condition, merged, name_of, secret};
use crate::support::{Workspace, wait_for};
use crate::tables::server::{Db, Server};

/// Its jobs copy `in/` to `NAME/`.
pub fn cron(namespace: &Namespace, name: &str, changes: Value) -> Value {
    let labels = if namespace.own_operator { json!({ OWN_OPERATOR: "true" }) } else { json!({}) };
    let spec =
        json!({"schedule": "* * * * *", "jobTemplate": {"spec": namespace.spec(name, json!({"incremental": {}}))}});
    let metadata = json!({"name": name, "labels": labels});
    json!({"apiVersion": "mapjob.dev/v1alpha1", "kind": "CronMapJob", "metadata": metadata, "spec": merged(spec, changes)})
}

pub fn get(namespace: &Namespace, arguments: &[&str]) -> Value {
    serde_json::from_str(&namespace.kubectl(&[&["get", "-o", "json"], arguments].concat())).unwrap()
}

#[track_caller]
pub fn until(namespace: &Namespace, name: &str, what: &str, test: impl Fn(&Value) -> bool) -> Value {
    wait_for(what, || Some(get(namespace, &["cmj", name])["status"].take()).filter(&test))
}

pub fn events(namespace: &Namespace, reason: &str) -> Vec<Value> {
    let mut events = namespace.list("events", "");
    events.retain(|event| event["reason"] == reason && event["involvedObject"]["kind"] == "CronMapJob");
    events
}

#[test]
fn a_schedule_takes_each_new_file_across_a_change_of_leader_and_a_restart_and_runs_no_time_twice() {
    let namespace = Namespace::with_operator(&["--set", "replicas=2"]);
    namespace.apply(cron(&namespace, "steady", json!({"successfulJobsHistoryLimit": 20})));
    let mut expected = String::new();
    let mut arrive_and_wait = |name: &str, trouble: &dyn Fn()| {
        namespace.bucket.put(&format!("in/{name}"), format!("{name}\n"));
        expected += &format!("{name}\n");
        trouble();
        wait_for("the file to be mapped", || (namespace.bucket.parts("steady/") == expected.as_bytes()).then_some(()));
    };
    arrive_and_wait("c", &|| ());
    let leader = namespace.leader();
    arrive_and_wait("b", &|| drop(namespace.kubectl(&["delete", "pod", &leader, "--force"])));
    assert_ne!(namespace.leader(), leader);
    arrive_and_wait("a", &|| drop(namespace.kubectl(&["delete", "pods", "-l", "app.kubernetes.io/name=mapjob"])));

    namespace.kubectl(&["patch", "cmj", "steady", "--type=merge", "-p", r#"{"spec":{"suspend":true}}"#]);
    let is_quiet = |status: &Value| condition(status, "Suspended")["status"] == "True" && status["activeCount"] == 0;
    let status = until(&namespace, "steady", "the last job to end", is_quiet);
    let jobs = get(&namespace, &["mj", "-l", "mapjob.dev/cron-name=steady"])["items"].take();
    let jobs = jobs.as_array().unwrap();
    // Each job is the next run into the output, so no other has run and been deleted.
    for (run, job) in (1..).zip(jobs) {
        assert_eq!((&job["status"]["phase"], &job["status"]["incremental"]["run"]), (&json!("Succeeded"), &json!(run)));
    }
    let times: Vec<_> =
        jobs.iter().map(|job| job["metadata"]["annotations"]["mapjob.dev/scheduled-time"].as_str().unwrap()).collect();
    assert!(
        times.len() >= 3 && times.is_sorted_by(|a, b| a < b) && status["lastScheduleTime"] == times[times.len() - 1],
        "{times:?}"
    );
    assert!(!events(&namespace, "SuccessfulCreate").is_empty());
    let path = format!("/api/v1/namespaces/{}/pods/{}:9090/proxy/metrics", namespace.name, namespace.leader());
    let is_counted = || namespace.kubectl(&["get", "--raw", &path]).contains("mapjob_schedules{state=\"Suspended\"} 1");
    wait_for("the metric", || is_counted().then_some(()));
}

#[test]
fn trigger_starts_a_run_and_status_events_and_describe_tell_how_it_went() {
    let (namespace, workspace) = (Namespace::new(), Workspace::new());
    let input = namespace.lines(2);
    let submit = |changes: Value| {
        let rare = merged(json!({"schedule": "0 0 29 2 *", "successfulJobsHistoryLimit": 2}), changes);
        let file = workspace.write("cron.yaml", cron(&namespace, "rare", rare).to_string());
        assert_says(&plugin(&namespace, &["submit", file.to_str().unwrap()]), 0, &["cronmapjob.mapjob.dev/rare"]);
    };
    let trigger = || plugin(&namespace, &["trigger", "rare", "--wait"]);
    submit(json!({}));
    assert_says(&trigger(), 0, &["rare-now-", "2 of 2 splits committed", "2 new files"]);

    let (first, watch) = (name_of(&get(&namespace, &["mj"])["items"][0]), namespace.watch_pods());
    submit(json!({"jobTemplate": {"spec": {"mapper": {"grep": "line"}}}}));
    assert_says(&trigger(), 0, &["NothingNew", "2 done before", "MapperChanged", "ifExists: Replace"]);
    let first_job = |pod: &Value| pod["metadata"]["labels"]["mapjob.dev/job-name"] == *first;
    assert!(watch.finish().pods.iter().all(first_job), "a run with nothing new started a pod");
    assert!(namespace.kubectl(&["get", "mj"]).contains("NothingNew"));

    assert_says(&plugin(&namespace, &["logs", "rare"]), 2, &["rare is a CronMapJob"]);

    namespace.bucket.put("in/0000", "changed\n");
    assert_says(&trigger(), 1, &["InputChanged", "onChange"]);
    until(&namespace, "rare", "Failing", |status| condition(status, "Failing")["reason"] == "InputChanged");
    assert!(namespace.kubectl(&["get", "cmj"]).contains("InputChanged"));
    assert_says(
        &plugin(&namespace, &["describe", "rare"]),
        0,
        &["0 0 29 2 *", "Latest runs", "Failed", "NothingNew", "2/2"],
    );
    wait_for("the failure's Event", || events(&namespace, "InputChanged").pop());

    submit(json!({"jobTemplate": {"spec": {"incremental": {"onChange": "Ignore"}}}}));
    assert_says(&trigger(), 0, &["ChangeIgnored"]);
    until(&namespace, "rare", "a success", |status| status["reason"].is_null());
    let runs = || plugin(&namespace, &["describe", "cmj/rare", "--json"]).status["runs"].as_array().unwrap().len();
    wait_for("the oldest success to be deleted", || (runs() == 3).then_some(()));
    assert_eq!(namespace.bucket.parts("rare/"), input);
    assert_says(&plugin(&namespace, &["trigger", "rare", "--start-over", "--wait"]), 0, &["2 new files"]);
    assert_eq!(namespace.bucket.parts("rare/"), b"changed\nline 1\n");
    assert_says(&plugin(&namespace, &["suspend", "rare"]), 0, &["cronmapjob.mapjob.dev/rare suspended"]);

    namespace.apply(cron(&namespace, "wrong", json!({"timeZone": "Mars/Olympus"})));
    until(&namespace, "wrong", "not Ready", |status| {
        condition(status, "Ready")["message"].as_str().is_some_and(|text| text.contains("timeZone"))
    });
    for (name, changes, field) in [
        ("short", json!({"schedule": "* * * *"}), "spec.schedule"),
        (
            "local",
            json!({"jobTemplate": {"spec": {"output": {"files": {"path": "/tmp"}}}}}),
            "jobTemplate.spec.output.files.path",
        ),
        (&"n".repeat(53), json!({}), "52 characters"),
    ] {
        let file = workspace.write("wrong.json", cron(&namespace, name, changes).to_string());
        assert!(
            namespace.try_kubectl(&["create", "-f", file.to_str().unwrap()]).unwrap_err().contains(field),
            "{field}"
        );
    }
    namespace.kubectl(&["delete", "cmj", "rare"]);
    wait_for("its jobs to go", || {
        get(&namespace, &["mj"])["items"].as_array().unwrap().iter().map(name_of).next().is_none().then_some(())
    });
}

#[test]
fn a_run_says_which_transaction_it_waits_for() {
    waits_for_a_transaction(false);
}

#[test]
fn a_planning_pod_says_so_too() {
    waits_for_a_transaction(true);
}

fn waits_for_a_transaction(plans_in_pod: bool) {
    let (namespace, db) = (Namespace::new(), Db::new(Server::Postgres));
    namespace.apply(secret("db", json!({"uri": db.uri_for_pods()})));
    db.sql("CREATE TABLE source (id serial PRIMARY KEY)");
    let mut early = db.connect();
    let pid = early.sql("BEGIN; INSERT INTO source DEFAULT VALUES; SELECT pg_backend_pid()").concat();
    db.sql("INSERT INTO source DEFAULT VALUES");
    let input = json!({"planInPod": plans_in_pod, "files": null, "database": {"secretName": "db", "table": "source"}});
    let job = namespace.submit("rows", json!({"incremental": {"cursor": "id"}, "input": input}));
    job.until("the wait", |status| status["reason"] == format!("WaitingForTransaction:{pid}"));
    early.sql("COMMIT");
    assert!(job.succeeds()["reason"].is_null());
    assert_eq!(job.parts(), b"{\"id\":1}\n{\"id\":2}\n");
}

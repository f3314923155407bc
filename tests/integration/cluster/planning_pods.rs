//! Jobs that a pod plans: custom inputs, and built-in ones whose Secrets the operator does not read.

use std::process::Command;

use serde_json::{Value, json};

use crate::cluster_tables::table;
use crate::mappers::numbers;
use crate::support::cluster::{HOLD, Job, Namespace, busybox, condition, merged, name_of, output, secret};
use crate::support::{Bucket, program, wait_for};
use crate::tables::server::{Db, Server, lines};

const THREE: &str = r#"for n in 0 1 2; do echo "{\"split\": $n}"; done"#;
const TENS: &str = "seq $(($2 * 10)) $(($2 * 10 + 9))";

/// A job whose input is two scripts in busybox's shell. `$try` is the number of the pod that plans or reads.
fn scripts(splits: &str, read: &str, changes: Value) -> Value {
    let script = format!("try=${{HOSTNAME##*-}}; case $1 in splits) {splits};; read) {read};; esac");
    merged(
        json!({"input": {"files": null, "custom": {"image": busybox(), "command": ["sh", "-c", script, "source"]}}}),
        changes,
    )
}

fn planners(job: &Job) -> Vec<Value> {
    job.namespace.list("pods", &format!("mapjob.dev/job-name={},mapjob.dev/planner", job.name))
}

/// Waits until the planning pod of this number runs.
fn planner(job: &Job, number: u32) -> String {
    wait_for("a planning pod", || {
        let running = planners(job).into_iter().filter(|pod| pod["status"]["phase"] == "Running");
        running.map(|pod| name_of(&pod)).find(|name| name.ends_with(&format!("-plan-{number}")))
    })
}

#[test]
fn a_script_gives_exact_output_while_its_planning_pods_and_a_task_are_killed() {
    let namespace = Namespace::new();
    namespace.apply(secret("api", json!({"KEY": "hunter2"})));
    let env = json!([{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "api", "key": "KEY"}}}, {"name": "A", "value": "$(B)"}]);
    let splits = format!(
        r#"[ $KEY$A = 'hunter2$(B)' ] || exit 1; [ $try -ge 3 ] || {{ echo '{{"split": 9}}'; {HOLD}; }}; {THREE}"#
    );
    let read = format!("{TENS}; [ $2$try != 11 ] || {HOLD}");
    let changes = json!({"input": {"custom": {"env": env}}, "mapper": {"jq": ". + 0", "env": [{"name": "KEY", "value": "other"}]}, "maxAttempts": 1});
    let job = namespace.submit("script", scripts(&splits, &read, changes));
    namespace.evict(&planner(&job, 1)).unwrap();
    namespace.kubectl(&["delete", "pod", &planner(&job, 2), "--force", "--grace-period=0"]);
    job.until("two commits", |status| status["splits"]["succeeded"] == 2);
    namespace.kubectl(&["delete", "pod", &job.runs(1)[0], "--force", "--grace-period=0"]);

    let status = job.succeeds();

    assert_eq!(job.parts(), numbers(0..30).as_bytes());
    assert_eq!(condition(&status, "Planned")["message"], "3 splits");
    wait_for("no pod to be left", || job.pods().is_empty().then_some(()));
}

#[test]
fn a_planning_pod_that_fails_hangs_or_prints_nonsense_gives_a_reason_and_keeps_its_log() {
    let namespace = Namespace::new();
    let submit = |name, splits: &str| {
        namespace.submit(name, scripts(splits, TENS, json!({"maxAttempts": 2, "progressTimeout": "3s"})))
    };
    let fails = submit("fails", &format!("{THREE}; echo token expired >&2; exit 4"));
    let hangs = submit("hangs", "sleep 600");
    let babbles = submit("babbles", "echo Connecting...");
    let flaky = submit("flaky", &format!("{THREE}; [ $try = 2 ]"));
    fails.fails(
        "InputFailed",
        "plan-2: listing the splits: input.custom.command exited with code 4; stderr ends: token expired",
    );
    hangs.fails("ProgressTimeout", "listing the splits");
    babbles.fails("InputFailed", "line 1 that input.custom.command printed is not a JSON object");
    flaky.succeeds();
    assert_eq!(flaky.parts(), numbers(0..30).as_bytes());
    assert!(namespace.bucket.keys("fails/").is_empty());
    let logs = output(Command::new(program("mapjob")).args(["logs", "fails", "-n", &namespace.name]), "").unwrap();
    assert!(logs.contains("==> planning, attempt 2") && logs.contains("token expired\n"), "{logs}");
}

#[test]
fn a_planning_pod_that_cannot_start_says_why_and_an_edit_mends_it() {
    let namespace = Namespace::new();
    let job = namespace.submit("image", scripts(THREE, TENS, json!({"input": {"custom": {"image": "Not An Image"}}})));
    namespace.lines(1);
    let keyless = namespace.submit("keyless", json!({"input": {"planInPod": true, "files": {"secretName": "later"}}}));
    job.stalls("ImagePullFailed", "plan-1");
    let retry = ["retry", "image", "-n", &namespace.name, "--image", &busybox()];
    output(Command::new(program("mapjob")).args(retry), "").unwrap();
    job.succeeds();
    keyless.stalls("SecretMissing", "later");
    namespace.apply(namespace.s3_secret("later", &[]));
    keyless.succeeds();
}

#[test]
fn two_planning_pods_give_one_plan_across_a_new_operator() {
    let namespace = Namespace::with_operator(&[]);
    let splits = format!(r#"{HOLD}; echo "{{\"split\": \"$HOSTNAME\"}}""#);
    let job = namespace.submit("twice", scripts(&splits, r#"echo "$2""#, json!({})));
    let first = planner(&job, 1);
    let pod = planners(&job).remove(0);
    namespace.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "copy"}, "spec": pod["spec"]}));
    namespace.kubectl(&["wait", "pod/copy", "--for=condition=Ready", "--timeout=2m"]);
    namespace.kubectl(&["delete", "pod", &namespace.leader()]);
    job.release("copy");
    job.release(&first);

    assert_eq!(job.succeeds()["splits"]["total"], 1);

    let parts = String::from_utf8(job.parts()).unwrap();
    assert!([first.as_str(), "copy"].iter().any(|name| parts == format!("\"{name}\"\n")), "{parts}");
}

#[test]
fn suspending_or_deleting_a_job_stops_its_planning_pod() {
    let namespace = Namespace::new();
    let job = namespace.submit("held", scripts(HOLD, TENS, json!({})));
    planner(&job, 1);
    job.edit(json!({"suspend": true}));
    wait_for("the pod to go", || planners(&job).is_empty().then_some(()));
    job.edit(json!({"suspend": false}));
    planner(&job, 2);
    job.delete();
    assert!(planners(&job).iter().all(|pod| pod["status"]["phase"] != "Running"));
    assert!(namespace.bucket.keys("held/").is_empty());
}

#[test]
fn warm_pods_hints_progress_and_rerun_work_with_a_custom_input() {
    let namespace = Namespace::new();
    let splits = r#"for n in 0 1 2; do echo "{\"split\": $n, \"length\": 60, \"nodeLabels\": {\"kubernetes.io/os\": \"linux\"}}"; done"#;
    let read = format!("[ $2 != 2 ] || exit 1; {TENS}");
    let changes = json!({"reusePods": true, "parallelism": 1, "maxAttempts": 1});
    let watch = namespace.watch_pods();
    let job = namespace.submit("warm", scripts(splits, &read, changes));
    assert_eq!(job.fails("InputFailed", "split 2 (2)")["counters"]["localSplits"], 2);
    assert_eq!(watch.finish().attempts(), [(0, 1)]);
    job.edit(scripts("exit 1", TENS, json!({"rerun": 1})));
    assert_eq!(condition(&job.succeeds(), "Planned")["message"], "3 splits, 180 B in all; committed before: 2 splits");
    assert_eq!(job.parts(), numbers(0..30).as_bytes());

    let long = namespace.submit(
        "long",
        scripts(r#"echo '{"split": 0, "length": 4000000}'"#, &format!("yes | head -c 2000000; {HOLD}"), json!({})),
    );
    long.until("about half", |status| {
        status["active"][0]["progress"].as_u64().is_some_and(|share| (40..=50).contains(&share))
    });
}

#[test]
fn a_table_is_planned_by_a_pod_in_its_snapshot() {
    let (db, namespace) = (Db::new(Server::Postgres), Namespace::new());
    namespace.apply(secret("db", json!({"uri": db.uri_for_pods()})));
    db.sql("CREATE TABLE t AS SELECT generate_series(1, 50) AS id; ALTER TABLE t ADD PRIMARY KEY (id)");
    let input =
        merged(table(json!({"table": "t", "splits": 2, "consistency": "Snapshot"})), json!({"planInPod": true}));
    let job = namespace.submit("table", json!({"input": input}));
    job.succeeds();
    assert_eq!(lines(&job.parts()).len(), 50);
}

#[test]
fn an_operator_that_may_read_no_secret_runs_a_job_from_s3_to_s3() {
    let mut namespace = Namespace::new();
    namespace.own_operator = true;
    let input = namespace.lines(2);
    namespace.apply(namespace.s3_secret("ledger", &[]));
    let env: Vec<_> =
        Bucket::credentials().into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    let values = json!({"planInPods": true, "readableSecrets": [], "ambientCredentials": {"namespaces": [namespace.name]}, "env": env});
    namespace.install_operator(&["--set-json", &values.to_string()]);
    // The shared operator has the right, and this one's account must not.
    let account = format!("--as=system:serviceaccount:{}:mapjob", namespace.name);
    assert!(namespace.try_kubectl(&["auth", "can-i", "get", "secret/s3", &account]).is_err());

    let identity = json!({"spec": {"containers": [{"name": "mapper", "envFrom": [{"secretRef": {"name": "s3"}}]}]}});
    let keyless =
        namespace.submit("keyless", json!({"output": {"files": {"secretName": null}}, "podTemplate": identity}));
    let named = namespace.submit("named", json!({"output": {"files": {"secretName": "ledger"}}}));
    keyless.succeeds();
    assert_eq!(keyless.parts(), input);
    named.stalls("SecretMissing", "readableSecrets");
    namespace
        .install_operator(&["--set-json", &json!({"planInPods": true, "readableSecrets": ["ledger"]}).to_string()]);
    named.succeeds();
    assert_eq!(named.parts(), input);
}

#[test]
fn the_operator_and_a_planning_pod_wait_for_the_job_that_writes_the_input() {
    let namespace = Namespace::new();
    let input = namespace.lines(1);
    let first = namespace.submit("first", json!({"suspend": true}));
    wait_for("the first job's ledger", || namespace.bucket.keys("first/_mapjob/owner/").pop());
    let readers = [("by-operator", false), ("by-pod", true)].map(|(name, in_pod)| {
        let files = json!({"paths": [namespace.bucket.url("first/")]});
        namespace.submit(name, json!({"input": {"files": files, "planInPod": in_pod}}))
    });
    for reader in &readers {
        let status = reader.until("the wait", |status| status["reason"] == "WaitingForInput");
        assert!(status["message"].as_str().unwrap().contains(&format!("{}/first", namespace.name)), "{status}");
    }
    first.edit(json!({"suspend": false}));
    for reader in &readers {
        reader.succeeds();
        assert_eq!(reader.parts(), input);
    }
}

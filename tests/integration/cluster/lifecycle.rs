use serde_json::{Value, json};

use super::failure_reasons;
use crate::support::cluster::{HOLD, Namespace, condition, name_of, secret, shell};
use crate::support::{unique, wait_for};

#[test]
fn parallelism_and_suspend_apply_at_once_and_a_changed_mapper_waits_for_rerun() {
    let namespace = Namespace::new();
    namespace.lines(3);
    let script = format!("sed s/line/old/; [ $attempt != 1 ] || {HOLD}");
    let job = namespace.submit("steered", json!({ "mapper": shell(&script), "parallelism": 1, "maxAttempts": 1 }));
    job.runs(1);
    job.edit(json!({ "parallelism": 3 }));
    job.release(&job.runs(3)[0]);
    job.until("a commit", |status| status["progress"] == "1/3");

    job.edit(json!({ "suspend": true, "mapper": shell("sed s/line/new/") }));
    let status = job.until("no running split", |status| status["splits"]["pending"] == 2);
    assert_eq!((&status["phase"], &condition(&status, "Suspended")["status"]), (&json!("Suspended"), &json!("True")));
    wait_for("the pods to be deleted", || job.pods().is_empty().then_some(()));
    job.event("MapperChangeWaits");
    assert_eq!(status["mapperChangeWaits"], true);

    job.edit(json!({ "suspend": false }));
    assert!(failure_reasons(&job.succeeds()).is_empty());
    assert_eq!(job.parts(), b"old 0\nold 1\nold 2\n");

    let with_reason = |reason: Value| {
        wait_for("the reason", || {
            Some(job.try_get().unwrap()["status"].take()).filter(|status| status["reason"] == reason)
        })
    };
    let status = with_reason("MapperNotApplied".into());
    assert_eq!(condition(&status, "Stalled")["status"], "True");
    assert!(job.event("MapperNotApplied").contains("ifExists: Replace"));
    job.edit(json!({ "mapper": shell(&script) }));
    let status = with_reason(Value::Null);
    assert_eq!(condition(&status, "Stalled")["status"], "False");
}

#[test]
fn a_deadline_ends_a_job_and_a_ttl_deletes_it() {
    let namespace = Namespace::new();
    namespace.lines(1);
    let running = namespace.submit("running", json!({ "mapper": shell(HOLD), "activeDeadlineSeconds": 4 }));
    let planning = namespace
        .submit("planning", json!({ "input": { "files": { "secretName": "absent" } }, "activeDeadlineSeconds": 2 }));
    running.fails("DeadlineExceeded", "4 s");
    planning.fails("DeadlineExceeded", "SecretMissing");
    wait_for("the pod to be deleted", || running.pods().is_empty().then_some(()));
    running.edit(json!({ "ttlSecondsAfterFinished": 1 }));
    wait_for("the job to be deleted", || running.try_get().err().filter(|complaint| complaint.contains("NotFound")));
}

#[test]
fn a_job_that_replaces_a_running_one_takes_its_output_whole() {
    let namespace = Namespace::new();
    let input = namespace.lines(2);
    let first =
        namespace.submit("first", json!({ "mapper": shell(&format!("sed s/line/first/; [ $split = 0 ] || {HOLD}")) }));
    first.until("a commit", |status| status["progress"] == "1/2");
    let held = first.runs(1);
    let output = json!({ "files": { "path": namespace.bucket.url("first/") }, "ifExists": "Replace" });
    namespace.submit("second", json!({ "output": output })).succeeds();
    first.release(&held[0]);
    first.fails("Superseded", "");
    assert_eq!(first.parts(), input);
}

#[test]
fn clean_up_that_cannot_succeed_does_not_block_deletion() {
    let namespace = Namespace::new();
    namespace.lines(1);
    let job = namespace.submit("locked-out", json!({ "suspend": true }));
    job.until("its plan", |status| status["progress"] == "0/1");
    namespace.apply(secret("s3", json!({ "AWS_ACCESS_KEY_ID": "revoked", "AWS_SECRET_ACCESS_KEY": "revoked", "AWS_ENDPOINT_URL": crate::support::setting("AWS_ENDPOINT_URL") })));
    job.delete();
    assert!(job.event("CleanupFailed").contains("AccessDenied"));
}

#[test]
fn the_scheduler_puts_each_split_near_its_data() {
    let namespace = Namespace::new();
    namespace.lines(3);
    // Bare Node objects take pods but run none. Their taint keeps the pods of other tests away.
    let zone = unique("zone");
    let nodes = ["a", "b"].map(|suffix| format!("{zone}-{suffix}"));
    let room = json!({ "cpu": "64", "memory": "256Gi", "pods": "100" });
    for node in &nodes {
        namespace.apply(json!({
            "apiVersion": "v1", "kind": "Node", "metadata": { "name": node, "labels": { &zone: node } },
            "spec": { "taints": [{ "key": zone, "effect": "NoSchedule" }] },
        }));
        let status = json!({ "status": { "capacity": room, "allocatable": room } }).to_string();
        namespace.kubectl(&["patch", "node", node, "--subresource=status", "--type=merge", "-p", &status]);
    }
    let rule = |file: &str, node: &str| json!({ "match": namespace.bucket.url(file), "nodeLabels": { &zone: node } });
    let placed = namespace.submit("placed", json!({
        "input": { "locality": [rule("in/0000", &nodes[1]), rule("in/0001", &nodes[0]), rule("in/0002", &nodes[1])] },
        "podTemplate": { "spec": { "tolerations": [{ "operator": "Exists" }], "terminationGracePeriodSeconds": 0 } },
    }));
    let places = wait_for("the pods to be placed", || {
        let places: Vec<_> = placed
            .pods()
            .iter()
            .filter_map(|pod| Some((name_of(pod), pod["spec"]["nodeName"].as_str()?.to_owned())))
            .collect();
        (places.len() == 3).then_some(places)
    });
    placed.delete();
    namespace.kubectl(&["delete", "node", &nodes[0], &nodes[1]]);
    assert_eq!(places.iter().map(|(_, node)| node).collect::<Vec<_>>(), [&nodes[1], &nodes[0], &nodes[1]]);

    let everywhere =
        json!({ "match": namespace.bucket.url("in/000[01]"), "nodeLabels": { "kubernetes.io/os": "linux" } });
    let counted = namespace.submit(
        "counted",
        json!({ "input": { "locality": [everywhere, rule("in/0002", "nowhere")] }, "reusePods": true }),
    );
    assert_eq!(counted.succeeds()["counters"]["localSplits"], 2);
}

use serde_json::json;

use super::failure_reasons;
use crate::support::cluster::{HOLD, Namespace, busybox, name_of, shell};
use crate::support::wait_for;

#[test]
fn an_awk_mapper_in_busybox_gets_one_pod_a_split_and_maps_every_record_once() {
    let namespace = Namespace::new();
    let lines: Vec<_> = (0..900).map(|index| format!("{index} {}", "word ".repeat(index % 40))).collect();
    let input = lines.join("\r\n");
    namespace.bucket.put("in/app.log", &input);
    let awk = r#"{ print } END { print "reporter:counter:awk,lines," NR > "/dev/stderr" }"#;
    let watch = namespace.watch_pods();
    let job = namespace.submit(
        "keyed",
        json!({
            "input": { "files": { "splitSize": "16Ki" } },
            "mapper": { "image": busybox(), "command": ["awk", awk], "keys": true },
            "parallelism": 3,
        }),
    );
    namespace.kubectl(&["wait", "--for=condition=Complete", "mj/keyed", "--timeout=3m"]);

    let (mut expected, mut offset) = (String::new(), 0);
    for line in &lines {
        expected += &format!("{offset}\t{line}\n");
        offset += line.len() + 2;
    }
    assert_eq!(String::from_utf8(job.parts()).unwrap(), expected);
    let counters = json!({
        "inputRecords": 900, "outputRecords": 900, "inputBytes": input.len(), "outputBytes": expected.len(),
        "badRecords": 0, "localSplits": 0, "user": { "awk": { "lines": 900 } },
    });
    assert_eq!((&job.succeeds()["counters"], &job.manifest()["counters"]), (&counters, &counters));
    let history = watch.finish();
    assert_eq!(history.attempts(), (0..6).map(|split| (split, 1)).collect::<Vec<_>>());
    assert_eq!(history.most_at_once, 3);

    let table = namespace.kubectl(&["get", "mj"]);
    assert_eq!(
        table.lines().nth(1).unwrap().split_whitespace().collect::<Vec<_>>()[1..6],
        ["Succeeded", "6/6", "0", "0", "900"]
    );
    assert!(job.event("Planned").contains("6 splits"));
    assert!(namespace.bucket.unfinished_uploads().is_empty());
    wait_for("the pods to be deleted", || job.pods().is_empty().then_some(()));
}

#[test]
fn a_built_in_mapper_needs_no_init_container_and_a_pod_runs_several_splits() {
    let namespace = Namespace::new();
    namespace.lines(12);
    let watch = namespace.watch_pods();
    let job = namespace.submit("grep", json!({ "mapper": { "grep": "1" }, "splitsPerPod": 5, "parallelism": 2 }));
    assert_eq!(job.succeeds()["progress"], "12/12");
    assert_eq!(job.parts(), b"line 1\nline 10\nline 11\n");
    let history = watch.finish();
    // The last two splits go to one pod or to two, as the first pods end apart or together.
    assert!(history.attempts().starts_with(&[(0, 1), (5, 1), (10, 1)]) && history.pods.len() <= 4);
    assert!(history.pods.iter().all(|pod| pod["spec"]["initContainers"].is_null()));
}

#[test]
fn finished_pods_are_deleted_together_while_the_job_runs_and_no_other_pod_with_them() {
    let namespace = Namespace::with_operator(&[]);
    let input = namespace.lines(4);
    let other = namespace.submit("other", json!({ "mapper": shell(&format!("cat; {HOLD}")), "parallelism": 1 }));
    let job = namespace.submit("batch", json!({ "mapper": shell(&format!("cat; [ $split != 2 ] || {HOLD}")) }));
    let bystander = other.runs(1);
    job.until("three commits", |status| status["progress"] == "3/4");

    let held = wait_for("one pod to be left", || <[_; 1]>::try_from(job.pods()).ok());

    assert_eq!(other.pods().iter().map(name_of).collect::<Vec<_>>(), bystander);
    let log = namespace.kubectl(&["logs", "deployment/mapjob"]);
    assert!(!log.contains("cannot delete"), "{log}");
    job.release(&job.runs(1)[0]);
    assert!(name_of(&held[0]).ends_with("-2-1") && failure_reasons(&job.succeeds()).is_empty());
    assert_eq!(job.parts(), input);
}

#[test]
fn text_reaches_the_mapper_unchanged_and_secrets_do_not_reach_its_environment() {
    let namespace = Namespace::new();
    namespace.bucket.put("in/$$ $(HOME)", "x\n");
    namespace.apply(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "files" }, "data": { "a": "mounted\n" } }));
    let script = r#"cat >/dev/null; echo "$0|$A|${map_input_file##*/}|$B|$(id -u)"; cat /files/a; env | grep -c 'AWS_.*KEY\|MAPJOB_ASSIGN' || true"#;
    let job = namespace.submit("text", json!({
        "mapper": {
            "image": busybox(), "command": ["sh", "-c", script, "$$ $(B)"],
            "env": [{ "name": "B", "valueFrom": { "fieldRef": { "fieldPath": "metadata.labels['team']" } } }, { "name": "A", "value": "$$ $(B) $" }],
        },
        "podTemplate": { "metadata": { "labels": { "team": "blue" } }, "spec": {
            "securityContext": { "runAsUser": 1234 },
            "volumes": [{ "name": "files", "configMap": { "name": "files" } }],
            "containers": [
                { "name": "mapper", "volumeMounts": [{ "name": "files", "mountPath": "/files" }] },
                {
                    "name": "sidecar", "image": busybox(), "command": ["sleep", "1000"],
                    "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
                },
            ],
            "terminationGracePeriodSeconds": 1,
        } },
    }));
    job.succeeds();
    assert_eq!(String::from_utf8(job.parts()).unwrap(), "$$ $(B)|$$ $(B) $|$$ $(HOME)|blue|1234\nmounted\n0\n");
}

#[test]
fn a_running_job_shows_live_counters_and_deleting_it_keeps_only_what_is_committed() {
    let namespace = Namespace::new();
    let input = namespace.lines(2);
    let report = "echo reporter:counter:g,n,7 >&2; echo reporter:status:half way >&2";
    // Enough output for an upload to have begun.
    let script = format!("cat; [ $split = 0 ] || {{ head -c 20000000 /dev/zero | fold -w 1000; {report}; {HOLD}; }}");
    let job = namespace.submit("live", json!({ "mapper": shell(&script) }));
    let status = job.until("the mapper's report", |status| {
        status["progress"] == "1/2"
            && status["active"][0]["status"] == "half way"
            && status["counters"]["user"]["g"]["n"] == 7
    });
    assert_eq!(status["splits"], json!({ "total": 2, "pending": 0, "running": 1, "succeeded": 1, "failed": 0 }));
    wait_for("an upload", || namespace.bucket.unfinished_uploads().pop());

    job.delete();
    wait_for("the pods to be deleted", || job.pods().is_empty().then_some(()));
    assert_eq!(job.parts(), b"line 0\n");
    assert!(namespace.bucket.unfinished_uploads().is_empty() && namespace.bucket.try_get("live/_SUCCESS").is_none());

    namespace.submit("live", json!({})).fails("OutputExists", "Resume");
    job.delete();
    let watch = namespace.watch_pods();
    let status = namespace.submit("live", json!({ "output": { "ifExists": "Resume" } })).succeeds();
    assert_eq!((job.parts(), &status["counters"]["inputRecords"]), (input, &json!(2)));
    assert_eq!(watch.finish().attempts(), [(1, 1)]);
}

#[test]
fn each_mistake_found_by_planning_ends_with_its_cause_and_starts_no_pod() {
    let namespace = Namespace::new();
    namespace.lines(1);
    namespace.bucket.put("exists/file", "x");
    namespace.apply(namespace.s3_secret("wrong", &[("AWS_SECRET_ACCESS_KEY", "not-the-key")]));
    let input = |files| json!({ "input": { "files": files } });
    let template = json!({ "spec": { "containers": [{ "name": "mapper", "terminationMessagePath": "/x" }] } });
    let watch = namespace.watch_pods();
    let jobs = [
        ("keys", input(json!({ "secretName": "wrong" })), "AccessDenied", "AWS_SECRET_ACCESS_KEY"),
        ("bucket", input(json!({ "paths": ["s3://no-such-bucket/"] })), "BucketNotFound", "no-such-bucket"),
        ("nothing", input(json!({ "paths": [namespace.bucket.url("in/*.gz")] })), "NoInput", "*.gz"),
        ("exists", json!({}), "OutputExists", "exists/"),
        ("reserved", json!({ "podTemplate": template }), "InvalidSpec", "terminationMessagePath"),
        ("pattern", json!({ "mapper": { "grep": "(" } }), "InvalidSpec", "grep"),
    ]
    .map(|(name, spec, reason, message)| (namespace.submit(name, spec), reason, message));
    for (job, reason, message) in &jobs {
        assert!(!job.fails(reason, message).to_string().contains("not-the-key"));
    }
    assert!(watch.finish().pods.is_empty());

    // A refused spec needs only to be corrected.
    jobs[5].0.edit(json!({ "mapper": { "grep": "line" } }));
    jobs[5].0.succeeds();
}

#[test]
fn an_object_overwritten_after_planning_fails_the_job() {
    let namespace = Namespace::new();
    namespace.lines(1);
    let job = namespace.submit("changed", json!({ "suspend": true, "maxFailedSplits": 1 }));
    job.until("its plan", |status| status["phase"] == "Suspended" && status["progress"] == "0/1");
    namespace.bucket.put("in/0000", "other\n");
    job.edit(json!({ "suspend": false }));
    job.fails("InputChanged", "in/0000");
}

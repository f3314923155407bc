//! Rebuilds under the operator.

use serde_json::{Value, json};

use crate::support::cluster::{HOLD, Job, Namespace, merged, shell};
use crate::support::service::{Reply, Service};

/// A job that replaces the output of the job `first`.
fn rebuild<'a>(namespace: &'a Namespace, name: &str, changes: Value) -> Job<'a> {
    let output = json!({ "files": { "path": namespace.bucket.url("first/") }, "ifExists": "Replace" });
    namespace.submit(name, merged(json!({ "output": output, "maxAttempts": 1, "parallelism": 1 }), changes))
}

#[test]
fn a_rebuild_that_fails_in_each_way_leaves_the_old_output_and_a_rerun_publishes_it() {
    let namespace = Namespace::new();
    let input = namespace.lines(2);
    let first = namespace.submit("first", json!({}));
    first.succeeds();
    let manifest = first.manifest();
    let service = Service::for_pods(|_| Reply::status(401));
    let job =
        rebuild(&namespace, "second", json!({ "mapper": { "http": { "url": service.url, "body": "{line: .}" } } }));
    job.fails("AccessDenied", "401");
    for (rerun, mapper, reason) in [
        (1, merged(shell(""), json!({ "command": ["no-such-program"] })), "MapperNotFound"),
        (2, shell("cat >/dev/null"), "ExpectationFailed"),
        (3, shell("if then"), "MapperFailed"),
        (4, shell("sed s/line/kept/; [ $split = 0 ]"), "MapperFailed"),
    ] {
        let mut changes = json!({ "rerun": rerun, "mapper": mapper });
        changes["mapper"]["http"] = Value::Null;
        job.edit(changes);
        let status =
            job.until("the rerun's end", |status| status["observedRerun"] == rerun && status["phase"] == "Failed");
        assert_eq!(status["reason"], reason, "{status}");
        assert_eq!((first.parts(), first.manifest()), (input.clone(), manifest.clone()));
    }
    job.edit(json!({ "rerun": 5, "mapper": shell("sed s/line/mended/") }));
    job.until("success", |status| status["phase"] == "Succeeded");
    assert_eq!(first.parts(), b"kept 0\nmended 1\n");
    assert_eq!(namespace.bucket.unfinished_uploads(), [""; 0]);
    assert!(job.try_get().unwrap()["metadata"]["finalizers"].as_array().is_none_or(Vec::is_empty));
}

#[test]
fn deleting_a_failed_rebuild_removes_what_it_staged_and_a_changed_condition_maps_nothing_again() {
    let namespace = Namespace::new();
    let input = namespace.lines(2);
    let first = namespace.submit("first", json!({}));
    first.succeeds();
    let strict =
        json!({ "mapper": { "grep": "0" }, "output": { "expect": [".outputRecords == .previous.outputRecords"] } });
    let deleted = rebuild(&namespace, "deleted", strict.clone());
    deleted.fails("ExpectationFailed", ".previous.outputRecords");
    assert_eq!(namespace.bucket.unfinished_uploads().len(), 2);
    deleted.delete();
    assert_eq!((first.parts(), namespace.bucket.unfinished_uploads()), (input, vec![]));

    let job = rebuild(&namespace, "second", strict);
    job.fails("ExpectationFailed", "");
    job.edit(json!({ "rerun": 1, "output": { "expect": [".outputRecords == 1"] } }));
    job.until("success", |status| status["phase"] == "Succeeded");
    assert_eq!(first.parts(), b"line 0\n");
    assert!(first.manifest()["mappers"].as_object().unwrap().values().all(|made| made["job"]["rerun"] != 1));
}

#[test]
fn a_split_whose_upload_expires_gets_a_new_pod() {
    let namespace = Namespace::new();
    namespace.lines(2);
    let job =
        rebuild(&namespace, "first", json!({ "mapper": shell(&format!("sed s/line/new/; [ $split = 0 ] || {HOLD}")) }));
    job.until("a commit", |status| status["progress"] == "1/2");
    let held = job.runs(1);
    namespace.bucket.expire_uploads("first/part-00000");
    job.release(&held[0]);
    assert_eq!(job.succeeds()["counters"]["outputRecords"], 2);
    assert_eq!(job.parts(), b"new 0\nnew 1\n");
    job.event("UploadExpired");
}

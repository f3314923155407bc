//! Rebuilds under the operator.

use serde_json::{Value, json};

use super::schedules::cron;
use crate::cluster_tables::table;
use crate::plugin::{assert_says, plugin};
use crate::support::cluster::{HOLD, Job, Namespace, merged, secret, shell};
use crate::support::service::{Reply, Service};
use crate::tables::publishing::staging_tables;
use crate::tables::server::{Db, Server};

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
fn a_rerun_maps_an_input_file_that_was_mended_whoever_plans() {
    let namespace = Namespace::new();
    for (name, plans_in_pod) in [("by-operator", false), ("by-pod", true)] {
        namespace.bucket.put("in/0000", "short\n");
        let output = json!({ "ifExists": "Replace", "expect": [".outputRecords == 2"] });
        let job = namespace.submit(name, json!({ "input": { "planInPod": plans_in_pod }, "output": output }));
        job.fails("ExpectationFailed", "");
        namespace.bucket.put("in/0000", "mended\nwhole\n");
        job.edit(json!({ "rerun": 1 }));
        job.until("success", |status| status["phase"] == "Succeeded");
        assert_eq!(job.parts(), b"mended\nwhole\n");
    }
    assert_eq!(namespace.bucket.unfinished_uploads(), [""; 0]);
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

#[test]
fn a_table_is_created_and_then_replaced_only_by_a_rebuild_that_succeeds() {
    let db = Db::new(Server::Postgres);
    let namespace = Namespace::new();
    namespace.apply(secret("db", json!({ "uri": db.uri_for_pods() })));
    (0..2).for_each(|id| namespace.bucket.put(&format!("in/{id}"), format!("{{\"id\":{id},\"v\":\"old\"}}\n")));
    let schema = json!([{ "name": "id", "type": "int64" }, { "name": "v", "type": "string" }]);
    let output = table(json!({ "table": "t", "create": true, "schema": schema, "primaryKey": ["id"] }));
    let output = merged(output, json!({ "ifExists": "Replace" }));
    let submit = |name: &str, script: &str| {
        namespace.submit(name, json!({ "output": output, "mapper": shell(script), "maxAttempts": 1, "parallelism": 1 }))
    };
    let rows = || db.sql("SELECT * FROM t ORDER BY id");
    submit("first", "cat").succeeds();
    assert_eq!(rows(), ["0|old", "1|old"]);

    let job = submit("second", "sed s/old/kept/; [ $split = 0 ]");
    job.fails("MapperFailed", "");
    assert_eq!(rows(), ["0|old", "1|old"]);
    job.edit(json!({ "rerun": 1, "mapper": shell("sed s/old/mended/") }));
    job.until("success", |status| status["phase"] == "Succeeded");
    assert_eq!(rows(), ["0|kept", "1|mended"]);

    let deleted = submit("deleted", "cat; [ $split = 0 ]");
    deleted.fails("MapperFailed", "");
    assert_eq!(staging_tables(&db), 1);
    deleted.delete();
    assert_eq!(staging_tables(&db), 0);
    assert_eq!(rows(), ["0|kept", "1|mended"]);
}

#[test]
fn a_start_over_removes_the_output_of_input_that_is_gone_only_with_force() {
    let namespace = Namespace::new();
    let input = namespace.lines(2);
    namespace.apply(cron(&namespace, "rare", json!({ "schedule": "0 0 29 2 *" })));
    let trigger = |flags: &[&str]| plugin(&namespace, &[&["trigger", "rare", "--wait"], flags].concat());
    assert_says(&trigger(&[]), 0, &["2 new files"]);
    namespace.bucket.delete("in/0000");
    assert_says(&trigger(&["--start-over"]), 1, &["InputMissing"]);
    assert_eq!(namespace.bucket.parts("rare/"), input);
    assert_says(&trigger(&["--start-over", "--force"]), 0, &["1 of 1 split committed"]);
    assert_eq!(namespace.bucket.parts("rare/"), b"line 1\n");
}

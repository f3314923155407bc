use serde_json::json;

use super::failure_reasons;
use crate::support::cluster::{HOLD, Namespace, merged, name_of, shell};
use crate::support::wait_for;

#[test]
fn a_failing_mapper_is_retried_then_named_and_a_rerun_runs_only_what_is_left() {
    let namespace = Namespace::new();
    let input = namespace.lines(3);
    let script = "cat; [ $split != 2 ] || { echo no such column >&2; exit 3; }";
    let job = namespace.submit("rerun", json!({ "mapper": shell(script), "maxAttempts": 2, "parallelism": 1 }));
    let status = job.fails("MapperFailed", "no such column");
    assert_eq!(failure_reasons(&status), ["MapperFailed"; 2]);
    let failure = &status["failures"][1];
    assert!(
        failure["input"].as_str().unwrap().contains("in/0002") && failure["message"].as_str().unwrap().contains('3')
    );
    assert_eq!((job.parts(), &status["counters"]["outputRecords"]), (b"line 0\nline 1\n".to_vec(), &json!(2)));
    assert!(namespace.bucket.try_get("rerun/_SUCCESS").is_none() && namespace.bucket.unfinished_uploads().is_empty());
    assert!(job.event("MapperFailed").contains("no such column"));
    assert!(namespace.kubectl(&["logs", failure["pod"].as_str().unwrap()]).contains("no such column"));

    job.edit(json!({ "mapper": shell("cat") }));
    job.fails("MapperFailed", "no such column");
    let watch = namespace.watch_pods();
    job.edit(json!({ "rerun": 1 }));
    assert_eq!((job.succeeds()["counters"]["outputRecords"].take(), job.parts()), (json!(3), input));
    let mut history = watch.finish();
    history.pods.retain(|pod| pod["metadata"]["labels"]["mapjob.dev/rerun"] == "1");
    assert_eq!(history.attempts(), [(2, 1)]);
    assert_eq!(job.manifest()["mappers"].as_object().unwrap().len(), 2);
}

#[test]
fn a_mapper_killed_for_memory_is_retried_with_twice_as_much() {
    let namespace = Namespace::new();
    let input = namespace.lines(1);
    // The shell outlives the victim and exits 0, so only the kill itself can fail the attempt.
    let mapper = shell("dd if=/dev/zero of=/dev/null bs=130M count=1; cat");
    let mapper = merged(mapper, json!({ "resources": { "limits": { "memory": "100Mi" } } }));
    let doubled = namespace.submit("doubled", json!({ "mapper": mapper, "maxMemory": "1Gi", "maxAttempts": 1 }));
    let capped = namespace.submit("capped", json!({ "mapper": mapper, "maxAttempts": 1 }));
    let status = doubled.succeeds();
    assert_eq!((failure_reasons(&status), doubled.parts()), (vec!["OOMKilled"], input));
    assert!(status["failures"][0]["message"].as_str().unwrap().contains("200Mi"));
    capped.fails("OOMKilled", "maxMemory");
    assert!(capped.parts().is_empty());
}

#[test]
fn a_hung_mapper_times_out_unless_it_reports() {
    let namespace = Namespace::new();
    let input = namespace.lines(2);
    let reports = "for i in $(seq 9); do echo reporter:status:$i >&2; sleep 1; done";
    let script = format!("case $split.$attempt in 0.1) sleep 1000;; 1.*) {reports};; esac; cat");
    let job = namespace.submit("hang", json!({ "mapper": shell(&script), "progressTimeout": "6s" }));
    assert_eq!((failure_reasons(&job.succeeds()), job.parts()), (vec!["ProgressTimeout"], input));
}

#[test]
fn eviction_and_deletion_spend_no_attempt() {
    let namespace = Namespace::new();
    let input = namespace.lines(3);
    let job = namespace
        .submit("spot", json!({ "mapper": shell(&format!("cat; [ $attempt != 1 ] || {HOLD}")), "maxAttempts": 1 }));
    let pods = job.runs(3);
    namespace.evict(&pods[0]).unwrap();
    namespace.kubectl(&["delete", "pod", &pods[1], "--wait=false"]);
    namespace.kubectl(&["delete", "pod", &pods[2], "--force"]);
    assert_eq!((failure_reasons(&job.succeeds()), job.parts()), (vec!["Interrupted"; 3], input));
}

#[test]
fn allowed_failures_are_listed_as_gaps_and_a_rerun_fills_them() {
    let namespace = Namespace::new();
    let input = namespace.lines(4);
    let job = namespace.submit(
        "gaps",
        json!({
            "mapper": shell("cat; [ $split != 1 ]"), "maxAttempts": 1, "maxFailedSplits": "25%", "splitsPerPod": 4,
            "parallelism": 1,
        }),
    );
    assert_eq!(
        (&job.succeeds()["failedSplits"], &job.manifest()["failedSplits"][0]["split"]),
        (&json!([1]), &json!(1))
    );
    assert_eq!(job.parts(), b"line 0\nline 2\nline 3\n");
    job.edit(json!({ "mapper": null, "rerun": 1 }));
    assert_eq!((job.succeeds()["progress"].take(), job.parts()), (json!("4/4"), input));
}

#[test]
fn a_command_that_does_not_exist_is_not_retried() {
    let namespace = Namespace::new();
    namespace.lines(1);
    let jobs = ["Stream", "Native"].map(|protocol| {
        let mapper = merged(shell(""), json!({ "command": ["/no/such/program"], "protocol": protocol }));
        namespace.submit(&protocol.to_lowercase(), json!({ "mapper": mapper }))
    });
    for job in jobs {
        assert_eq!(failure_reasons(&job.fails("MapperNotFound", "/no/such/program")), ["MapperNotFound"]);
    }
}

#[test]
fn a_straggler_loses_to_its_backup_and_changes_nothing_afterwards() {
    let namespace = Namespace::new();
    namespace.lines(2);
    let script = format!("cat; echo attempt $attempt; [ $split.$attempt != 1.1 ] || {HOLD}");
    let job = namespace.submit("slow", json!({ "mapper": shell(&script), "speculation": true }));
    let status = job.succeeds();
    assert!(failure_reasons(&status).is_empty());
    job.pods().iter().for_each(|pod| job.release(&name_of(pod)));
    wait_for("the straggler to be gone", || job.pods().is_empty().then_some(()));
    assert_eq!(
        (job.parts(), &status["counters"]["outputRecords"]),
        (b"line 0\nattempt 1\nline 1\nattempt 2\n".to_vec(), &json!(4))
    );
}

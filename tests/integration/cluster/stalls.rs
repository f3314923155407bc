use serde_json::json;

use super::failure_reasons;
use crate::support::cluster::{HOLD, Namespace, condition, merged, name_of, shell};
use crate::support::wait_for;

#[test]
fn each_obstacle_is_named_and_the_job_goes_on_once_it_is_gone() {
    let namespace = Namespace::new();
    let input = namespace.lines(1);
    namespace.apply(namespace.s3_secret("closed", &[("AWS_ENDPOINT_URL", "http://127.0.0.1:1")]));
    let template = |spec| json!({ "podTemplate": { "spec": spec } });
    let secret_name = |name| json!({ "input": { "files": { "secretName": name } } });
    let volume = json!({
        "volumes": [{ "name": "code", "configMap": { "name": "code" } }],
        "containers": [{ "name": "mapper", "volumeMounts": [{ "name": "code", "mountPath": "/code" }] }],
    });
    let jobs = [
        (
            "image",
            json!({ "mapper": merged(shell("cat"), json!({ "image": "127.0.0.1:1/absent:1" })) }),
            "ImagePullFailed",
            "absent:1",
        ),
        ("node", template(json!({ "nodeSelector": { "no-such": "label" } })), "Unschedulable", "selector"),
        ("typo", template(json!({ "nodeSelecter": {} })), "PodRejected", "nodeSelecter"),
        ("root", template(json!({ "securityContext": { "runAsUser": 0 } })), "PodRejected", "PodSecurity"),
        ("secret", secret_name("late"), "SecretMissing", "late"),
        ("store", secret_name("closed"), "StoreUnreachable", "127.0.0.1:1"),
        ("volume", template(volume), "SecretMissing", "code"),
    ]
    .map(|(name, spec, reason, message)| {
        (namespace.submit(name, merged(spec, json!({ "maxAttempts": 1 }))), reason, message)
    });
    for (job, reason, message) in &jobs {
        job.stalls(reason, message);
        assert!(namespace.kubectl(&["get", "mj", &job.name]).contains(reason));
    }

    namespace.apply(namespace.s3_secret("late", &[]));
    namespace.apply(namespace.s3_secret("closed", &[]));
    namespace.apply(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "code" } }));
    jobs[0].0.edit(json!({ "mapper": shell("cat") }));
    jobs[0].0.until("the advice", |status| status["message"].to_string().contains("applies when `rerun` is raised"));
    jobs[0].0.edit(json!({ "rerun": 1 }));
    jobs[1..4].iter().for_each(|(job, ..)| job.edit(json!({ "podTemplate": null })));
    for (job, ..) in &jobs {
        let status = job.succeeds();
        assert!(
            failure_reasons(&status).is_empty() && status["reason"].is_null() && job.parts() == input,
            "{status:#}"
        );
    }
}

#[test]
fn a_quota_of_two_pods_is_waited_for_and_spends_no_attempt() {
    let namespace = Namespace::new();
    let input = namespace.lines(5);
    let quota = json!({ "hard": { "pods": 2, "limits.memory": "1Gi" } });
    namespace
        .apply(json!({ "apiVersion": "v1", "kind": "ResourceQuota", "metadata": { "name": "small" }, "spec": quota }));
    let mapper = merged(
        shell(&format!("cat; [ $split -gt 1 ] || {HOLD}")),
        json!({ "resources": { "limits": { "memory": "200Mi" } } }),
    );
    let watch = namespace.watch_pods();
    let job = namespace.submit("quota", json!({ "mapper": mapper, "parallelism": 50, "maxAttempts": 1 }));
    let pods = job.runs(2);
    job.stalls("QuotaExceeded", "small");
    pods.iter().for_each(|pod| job.release(pod));
    assert!(failure_reasons(&job.succeeds()).is_empty() && job.parts() == input);
    assert_eq!(watch.finish().attempts(), [(0, 1), (1, 1), (2, 1), (3, 1), (4, 1)]);
}

#[test]
fn a_gated_pod_is_left_to_wait() {
    let namespace = Namespace::new();
    namespace.lines(1);
    let gates = json!({ "schedulingGates": [{ "name": "kueue.x-k8s.io/admission" }] });
    let job = namespace.submit("gated", json!({ "podTemplate": { "spec": gates }, "progressTimeout": "5s" }));
    let status = job.until("the gate", |status| status["reason"] == "SchedulingGated");
    assert_eq!(condition(&status, "Stalled")["status"], "False");
    let pod = wait_for("the pod", || job.pods().pop());
    namespace.kubectl(&["patch", "pod", &name_of(&pod), "--type=merge", "-p", r#"{"spec":{"schedulingGates":null}}"#]);
    job.succeeds();
    assert_eq!(job.manifest()["parts"][0]["attempt"], 1);
}

#[test]
fn an_upgraded_crd_leaves_jobs_running_and_one_that_does_not_parse_harms_no_other() {
    let namespace = Namespace::new();
    let input = namespace.lines(1);
    let running = namespace.submit("running", json!({ "mapper": shell(&format!("cat; {HOLD}")) }));
    let pods = running.runs(1);
    let change_crd = |operation| {
        let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/fromALaterRelease";
        let patch = json!([{ "op": operation, "path": path, "value": { "type": "boolean" } }]).to_string();
        namespace.kubectl(&["patch", "crd", "mapjobs.mapjob.dev", "--type=json", "-p", &patch]);
    };
    change_crd("add");
    // For some seconds the API server still drops the field, from writes and from open watches.
    wait_for("the operator to meet the new field", || {
        let seen = running.try_get().ok()?["status"]["reason"] == "InvalidSpec";
        running.edit(json!({ "fromALaterRelease": fastrand::bool() }));
        seen.then_some(())
    });
    let broken = namespace.submit("broken", json!({ "fromALaterRelease": true }));
    namespace.submit("sound", json!({})).succeeds();
    broken.fails("InvalidSpec", "fromALaterRelease");
    broken.delete();
    running.stalls("InvalidSpec", "fromALaterRelease");
    running.edit(json!({ "fromALaterRelease": null }));
    change_crd("remove");

    running.release(&pods[0]);
    running.succeeds();
    assert_eq!((running.parts(), &running.manifest()["parts"][0]["attempt"]), (input, &json!(1)));
}

//! Publishing on MinIO: uploads that expire, a publisher that dies, and what a reader finds meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::{Value, json};

use super::{shell, spec};
use crate::support::Running;
use crate::support::cluster::merged;
use crate::support::proxy::{Fault, Gate, Proxy, Request};
use crate::support::{Bucket, Workspace};

const OLD: &[u8] = b"a\nb\nc\n";
const NEW: &[u8] = b"new-a\nnew-b\nnew-c\n";

struct Scene {
    workspace: Workspace,
    bucket: Arc<Bucket>,
}

impl Scene {
    /// `out/` in the bucket holds [`OLD`].
    fn new() -> Self {
        let scene = Self { workspace: super::with_output(), bucket: Arc::default() };
        scene.workspace.secret("s3", Bucket::credentials());
        scene.workspace.run(scene.job("Fail", "cat")).assert_succeeded();
        scene
    }

    fn job(&self, if_exists: &str, script: &str) -> Value {
        let output = json!({"output": {"files": {"path": self.bucket.url("out/"), "secretName": "s3"}}});
        spec(if_exists, merged(shell(script), output))
    }

    fn rebuild(&self) -> Value {
        self.job("Replace", "echo >>calls; sed s/^/new-/")
    }

    fn through(&self, rule: impl Fn(&Request, &Bucket) -> Fault + Send + Sync + 'static) -> Proxy {
        let bucket = self.bucket.clone();
        let proxy = Proxy::start(move |request| rule(request, &bucket));
        self.workspace.secret("s3", proxy.credentials());
        proxy
    }

    #[track_caller]
    fn assert_whole(&self, parts: &[u8]) {
        assert_eq!(String::from_utf8_lossy(&self.bucket.parts("out/")), String::from_utf8_lossy(parts));
        assert!(self.bucket.try_get("out/_SUCCESS").is_some());
    }
}

fn is_last_claim(request: &Request) -> bool {
    request.is_claim() && request.target.contains("0000002-000")
}

#[test]
fn an_upload_that_expires_is_mapped_again_also_without_the_right_to_list_its_parts() {
    for may_list in [true, false] {
        let scene = Scene::new();
        let _proxy = scene.through(move |request, bucket| {
            if is_last_claim(request) {
                assert_eq!(bucket.parts("out/"), OLD);
                bucket.expire_uploads("out/part-00000");
            }
            let is_refused = !may_list && request.method == "GET" && request.target.contains("uploadId=");
            if is_refused { Fault::Answer(403, "<Error><Code>AccessDenied</Code></Error>".into()) } else { Fault::None }
        });
        let ran = scene.workspace.run(scene.rebuild());
        assert_eq!(ran.assert_succeeded().status["counters"]["outputRecords"], 3);
        scene.assert_whole(NEW);
        assert_eq!(scene.workspace.read("calls").len(), 4);
        assert_eq!(scene.bucket.unfinished_uploads(), [""; 0]);
    }
}

#[test]
fn a_job_that_outlasts_its_uploads_fails_and_does_not_loop() {
    let scene = Scene::new();
    let claims = AtomicU32::new(0);
    // Each claim from the third on finds the upload of the split before it expired.
    let _proxy = scene.through(move |request, bucket| {
        if request.is_claim() && claims.fetch_add(1, Relaxed) >= 2 {
            let split = (0..3).find(|split| request.target.contains(&format!("000000{split}-"))).unwrap();
            bucket.expire_uploads(&format!("out/part-0000{}", (split + 2) % 3));
        }
        Fault::None
    });
    scene.workspace.run(scene.rebuild()).assert_failed("UploadExpired", "a second time");
    scene.assert_whole(OLD);
    scene.workspace.secret("s3", Bucket::credentials());
    scene.workspace.run(scene.job("Resume", "sed s/^/new-/")).assert_succeeded();
    scene.assert_whole(NEW);
}

#[test]
fn the_next_job_finishes_a_publication_whose_process_was_killed() {
    let scene = Scene::new();
    let gate = Arc::new(Gate::default());
    let held = gate.clone();
    let _proxy = scene.through(move |request, _| {
        let is_held = request.completes_part() && request.target.contains("part-00001") && held.hold_first();
        if is_held { Fault::SlowDown } else { Fault::None }
    });
    let running = Running::start(&scene.workspace, &mut scene.workspace.job("run", &scene.rebuild()));
    gate.await_request();
    drop(running);
    gate.open();
    assert_eq!(scene.bucket.try_get("out/_SUCCESS"), None);
    scene.workspace.run(scene.job("Replace", "exit 1")).assert_failed("MapperFailed", "");
    scene.assert_whole(NEW);
}

#[test]
fn an_upload_that_is_lost_after_the_decision_is_mapped_again_by_resume() {
    let scene = Scene::new();
    let _proxy = scene.through(|request, bucket| {
        if request.method == "DELETE" && request.target.contains("_SUCCESS") {
            bucket.expire_uploads("out/part-00001");
        }
        Fault::None
    });
    scene.workspace.run(scene.rebuild()).assert_failed("UploadExpired", "has no _SUCCESS");
    scene.workspace.secret("s3", Bucket::credentials());
    scene.workspace.run(scene.job("Resume", "sed s/^/new-/")).assert_succeeded();
    scene.assert_whole(NEW);
}

#[test]
fn a_late_delete_of_a_replaced_part_takes_none_of_the_next_rebuild() {
    let scene = Scene::new();
    let is_given_up = std::sync::atomic::AtomicBool::new(false);
    let _proxy = scene.through(move |request, _| {
        let removes_part = request.method == "DELETE" && !request.target.contains("uploadId");
        let is_late = removes_part && request.target.contains("part-00002") && !is_given_up.swap(true, Relaxed);
        if is_late { Fault::Answer(504, String::new()) } else { Fault::None }
    });
    let in_one_part = merged(scene.rebuild(), json!({"input": {"files": {"maxFilesPerSplit": 3}}}));
    scene.workspace.run(in_one_part).assert_succeeded();
    scene.workspace.run(scene.rebuild()).assert_succeeded();
    scene.bucket.delete("out/part-00002");
    scene.assert_whole(NEW);
}

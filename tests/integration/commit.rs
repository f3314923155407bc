//! The exactly-once commit to S3, with attempts frozen and killed at its every step.
//!
//! Each attempt is a real `task-runner` process, started as the operator starts it.

use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD, Engine};
use mapjob_commit::{Access, EndpointPolicy, Job};
use mapjob_engine::{Reason, Secrets};
use mapjob_model::SplitSet;
use mapjob_model::task::{ASSIGNMENT_VARIABLE, Assignment, AttemptId, JobId, Outcome, Work};
use mapjob_task::{Run, Waiting, open_run};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::s3::{copy_job, workspace_with};
use crate::support::proxy::{Fault, Gate, Proxy, Request};
use crate::support::{Bucket, Workspace, program, wait_for};

/// A job of one split, whose output names the attempt that made it.
struct Scene {
    bucket: Bucket,
    runtime: Runtime,
    job: Job,
    run: Run,
}

struct Pod {
    process: Child,
    mounts: Workspace,
}

type Step = fn(&Request) -> bool;

fn tenant_job(spec: Value, uid: &str) -> Job {
    let mut secrets = Secrets::default();
    secrets.insert("s3", Bucket::credentials().into_iter().collect());
    Job {
        id: JobId { namespace: "team".into(), name: "job".into(), uid: uid.into(), ..JobId::default() },
        spec: serde_json::from_value(spec).unwrap(),
        secrets,
        access: Access::Tenant { ambient: false, endpoints: EndpointPolicy::default() },
    }
}

impl Scene {
    fn new() -> Self {
        let (bucket, runtime) = (Bucket::new(), Runtime::new().unwrap());
        bucket.put("in/a", "a\nb\n");
        let mut spec = copy_job(&bucket, "1Mi");
        spec["mapper"] = json!({"command": ["sh", "-c", "sed \"s/$/ $WHO/\"; exec $THEN"]});
        let job = tenant_job(spec, "first");
        let run = runtime.block_on(open_run(&job, None, &Waiting::default())).unwrap();
        Self { bucket, runtime, job, run }
    }

    fn command(&self, attempt: u32, credentials: Vec<(&'static str, String)>) -> (Command, Workspace) {
        let mounts = Workspace::new();
        credentials.into_iter().for_each(|(key, value)| drop(mounts.write(&format!("secrets/s3/{key}"), value)));
        let work = Work::Map { ticket: self.run.ticket(), attempts: vec![AttemptId { split: 0, attempt }] };
        let assignment = Assignment { job: self.job.id.clone(), spec: self.job.spec.for_task(), work, report: None };
        let mut command = Command::new(program("task-runner"));
        command.env(ASSIGNMENT_VARIABLE, BASE64_STANDARD.encode(json!(assignment).to_string()));
        command
            .env("MAPJOB_FOLDER", mounts.path())
            .env("WHO", attempt.to_string())
            .env("THEN", "true")
            .stderr(Stdio::null());
        (command, mounts)
    }

    fn start(&self, attempt: u32, credentials: Vec<(&'static str, String)>) -> Pod {
        let (mut command, mounts) = self.command(attempt, credentials);
        Pod { process: command.spawn().unwrap(), mounts }
    }

    /// Starts attempt 1, and returns once it is frozen at `step`. Thawed, its request meets `then`.
    fn freeze(&self, step: Step, then: Fault) -> (Pod, Arc<Gate>, Proxy) {
        let gate = Arc::new(Gate::default());
        let held = gate.clone();
        let proxy =
            Proxy::start(move |request| if step(request) && held.hold_first() { then.clone() } else { Fault::None });
        let pod = self.start(1, proxy.credentials());
        gate.await_request();
        (pod, gate, proxy)
    }

    fn kill_at(&self, step: Step) {
        let (mut pod, gate, _proxy) = self.freeze(step, Fault::SlowDown);
        pod.process.kill().unwrap();
        pod.process.wait().unwrap();
        gate.open();
    }

    fn reopen(&mut self, change: impl FnOnce(&mut Job)) {
        change(&mut self.job);
        self.run = self.runtime.block_on(open_run(&self.job, None, &Waiting::default())).unwrap();
    }

    fn output(&self) -> String {
        String::from_utf8(self.bucket.parts("out/")).unwrap()
    }

    fn succeed(&self) {
        let tally = self.runtime.block_on(self.run.succeed(&SplitSet::default())).unwrap();
        assert_eq!((tally.counters.input_records, tally.counters.output_records), (2, 2));
    }
}

impl Pod {
    fn outcome(mut self) -> Option<Reason> {
        let status = self.process.wait().unwrap();
        let outcome: Outcome = serde_json::from_slice(&self.mounts.read("outcome")).unwrap();
        assert_eq!(status.success(), outcome.error.is_none());
        outcome.error.map(|error| error.reason)
    }
}

fn sends_part(request: &Request) -> bool {
    request.target.contains("partNumber=")
}

#[test]
fn a_frozen_attempt_changes_nothing_when_it_thaws_before_or_after_the_end() {
    let steps: [(Step, _); 3] = [(sends_part, 2), (Request::is_claim, 2), (Request::completes_part, 1)];
    for ((step, winner), ended) in steps.into_iter().flat_map(|step| [(step, false), (step, true)]) {
        let scene = Scene::new();
        let (frozen, gate, _proxy) = scene.freeze(step, Fault::None);
        assert_eq!(scene.output(), "");
        assert_eq!(scene.start(2, Bucket::credentials()).outcome(), None);
        if ended {
            scene.succeed();
        }
        let before = scene.bucket.keys("out/");
        gate.open();
        frozen.outcome();
        assert_eq!(scene.output(), format!("a {winner}\nb {winner}\n"));
        assert_eq!(scene.bucket.keys("out/"), before);
        assert_eq!(scene.bucket.unfinished_uploads(), [""; 0]);
    }
}

#[test]
fn an_attempt_that_thaws_after_its_job_failed_publishes_nothing() {
    for step in [sends_part, Request::is_claim] {
        let scene = Scene::new();
        let (frozen, gate, _proxy) = scene.freeze(step, Fault::None);
        assert!(scene.runtime.block_on(scene.run.close(&SplitSet::default())).unwrap().committed.is_empty());
        gate.open();
        assert!(frozen.outcome().is_some());
        assert_eq!(scene.output(), "");
        assert_eq!(scene.bucket.unfinished_uploads(), [""; 0]);
    }
}

#[test]
fn after_a_kill_between_claim_and_publish_the_next_attempt_or_the_operator_finishes_the_split() {
    for by_operator in [false, true] {
        let scene = Scene::new();
        scene.kill_at(Request::completes_part);
        assert_eq!(scene.output(), "");
        if by_operator {
            assert_eq!(scene.runtime.block_on(scene.run.settle(0)).unwrap().unwrap().attempt, 1);
        } else {
            assert_eq!(scene.start(2, Bucket::credentials()).outcome(), None);
        }
        assert_eq!(scene.output(), "a 1\nb 1\n");
        scene.succeed();
    }
}

#[test]
fn a_claim_whose_upload_is_gone_is_redone_by_a_rerun() {
    let mut scene = Scene::new();
    let (late, gate, _proxy) = scene.freeze(Request::is_claim, Fault::None);
    scene.runtime.block_on(scene.run.close(&SplitSet::default())).unwrap();
    gate.open();
    assert_eq!(late.outcome(), Some(Reason::Superseded));
    scene.reopen(|job| job.id.rerun = 1);
    assert_eq!(scene.start(2, Bucket::credentials()).outcome(), None);
    scene.succeed();
    assert_eq!(scene.output(), "a 2\nb 2\n");
}

#[test]
fn a_dropped_reply_to_the_claim_or_the_completion_commits_once() {
    for step in [Request::is_claim, Request::completes_part] {
        let (scene, dropped) = (Scene::new(), AtomicBool::new(false));
        let proxy =
            Proxy::start(
                move |request| {
                    if step(request) && !dropped.swap(true, Relaxed) { Fault::DropReply } else { Fault::None }
                },
            );
        assert_eq!(scene.start(1, proxy.credentials()).outcome(), None);
        assert_eq!(scene.output(), "a 1\nb 1\n");
        scene.succeed();
    }
}

#[test]
fn a_replaced_job_cannot_write_into_its_successors_output_or_take_it_back() {
    for step in [Request::is_claim, Request::completes_part] {
        let mut scene = Scene::new();
        let (frozen, gate, _proxy) = scene.freeze(step, Fault::None);
        scene.job.spec.output.if_exists = mapjob_model::spec::IfExists::Replace;
        let (earlier_job, earlier_run) = (scene.job.clone(), scene.run.clone());
        scene.reopen(|job| job.id.uid = "second".into());
        assert_eq!(scene.start(2, Bucket::credentials()).outcome(), None);
        gate.open();
        assert!(frozen.outcome().is_some());
        assert_eq!(
            scene.runtime.block_on(open_run(&earlier_job, None, &Waiting::default())).err().unwrap().reason,
            Reason::Superseded
        );
        assert_eq!(
            scene.runtime.block_on(earlier_run.succeed(&SplitSet::default())).unwrap_err().reason,
            Reason::Superseded
        );
        assert_eq!(scene.bucket.try_get("out/_SUCCESS"), None);
        scene.succeed();
        assert_eq!(scene.output(), "a 2\nb 2\n");
    }
}

#[test]
fn of_jobs_that_race_for_one_output_one_wins() {
    let (bucket, runtime) = (Bucket::new(), Runtime::new().unwrap());
    bucket.put("in/a", "a\n");
    let jobs: Vec<_> = (0..6).map(|uid| tenant_job(copy_job(&bucket, "1Mi"), &uid.to_string())).collect();
    let waiting = Waiting::default();
    let opened = runtime.block_on(futures::future::join_all(jobs.iter().map(|job| open_run(job, None, &waiting))));
    let refusals: Vec<_> = opened.into_iter().filter_map(|run| run.err()).map(|error| error.reason).collect();
    assert_eq!(refusals, [Reason::OutputExists; 5]);
}

#[test]
fn sigterm_ends_a_task_as_interrupted_with_nothing_published() {
    let scene = Scene::new();
    let (mut command, mounts) = scene.command(1, Bucket::credentials());
    let script = mounts.write("wait.sh", "touch \"$0.started\"; exec sleep 600");
    let process = command.env("THEN", format!("sh {}", script.display())).spawn().unwrap();
    wait_for("the mapper", || mounts.path().join("wait.sh.started").exists().then_some(()));
    assert!(Command::new("kill").arg(process.id().to_string()).status().unwrap().success());
    assert_eq!(Pod { process, mounts }.outcome(), Some(Reason::Interrupted));
    assert_eq!(scene.runtime.block_on(scene.run.settle(0)), Ok(None));
}

#[test]
fn a_tenant_gets_neither_the_operators_files_nor_its_identity() {
    let (bucket, runtime) = (Bucket::new(), Runtime::new().unwrap());
    bucket.put("in/a", "a\n");
    let refusal = |access: Option<Access>, change: &dyn Fn(&mut Value)| {
        let mut spec = copy_job(&bucket, "1Mi");
        change(&mut spec);
        let mut job = tenant_job(spec, "tenant");
        job.access = access.unwrap_or(job.access);
        let error = runtime.block_on(open_run(&job, None, &Waiting::default())).err().unwrap();
        assert_eq!(error.reason, Reason::NotAllowed, "{error}");
        error.message
    };
    let own_files = workspace_with(Vec::new());
    let local = own_files.write("in/a", "a\n").display().to_string();
    assert!(refusal(None, &|spec| spec["input"]["files"]["paths"] = json!([local])).contains("local path"));
    assert!(refusal(None, &|spec| spec["badRecords"] = json!({"max": 1, "path": local})).contains("local path"));
    assert!(refusal(None, &|spec| spec["input"]["files"]["secretName"] = Value::Null).contains("ambientCredentials"));
    let lent = Access::Tenant { ambient: true, endpoints: EndpointPolicy::default() };
    let own_endpoint = json!({"path": bucket.url("out"), "endpoint": crate::support::setting("AWS_ENDPOINT_URL")});
    assert!(refusal(Some(lent), &|spec| spec["output"]["files"] = own_endpoint.clone()).contains("own endpoint"));
    let listed = Access::Tenant { ambient: false, endpoints: EndpointPolicy::new(&["store.example".into()]).unwrap() };
    assert!(refusal(Some(listed), &|_| {}).contains("not among the endpoints"));
    assert_eq!(bucket.keys(""), ["in/a"]);
}

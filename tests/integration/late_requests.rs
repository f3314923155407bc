//! Coordinators that stall or are killed, requests that arrive late, and other programs at work in the output.

use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::s3::{copy_job, numbered, workspace_with};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Bucket, Workspace, tries, wait_for};

const PARTS: u32 = 125;
/// A line of [`numbered`].
const SPLIT_SIZE: &str = "13";

/// It removes the old parts as it starts.
fn replacing(mut job: Value) -> Value {
    job["output"]["ifExists"] = "Replace".into();
    job["output"]["publish"] = "EachSplit".into();
    job
}

fn spawn(workspace: &Workspace, job: &Value) -> Child {
    workspace.job("run", job).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

fn listed_names(manifest: &[u8]) -> Vec<String> {
    let manifest: Value = serde_json::from_slice(manifest).unwrap();
    manifest["parts"].as_array().unwrap().iter().map(|part| part["name"].as_str().unwrap().into()).collect()
}

/// Over a finished output, stops one `Replace` as a part vanishes, runs a second to its end, and lets the first go on.
fn overtake_a_replace(workspace: &Workspace, job: &Value, exists: impl Fn(&str) -> bool, first_part: &str) {
    let mut first = spawn(workspace, job);
    // The removal takes milliseconds, so there is no pause between looks.
    while exists(first_part) && first.try_wait().unwrap().is_none() {}
    let is_running = first.try_wait().unwrap().is_none();
    if is_running {
        signal(&first, Signal::STOP);
    }
    let second = workspace.run(job.clone());
    if is_running {
        signal(&first, Signal::CONT);
    }
    first.wait().unwrap();
    second.assert_succeeded();
}

#[test]
fn a_replace_that_is_stopped_and_overtaken_removes_none_of_its_successors_local_parts() {
    let workspace = Workspace::new();
    workspace.write("in/a", numbered(PARTS));
    let job =
        json!({"input": {"files": {"paths": ["in"], "splitSize": SPLIT_SIZE}}, "output": {"files": {"path": "out"}}});
    workspace.run(job.clone()).assert_succeeded();
    let mut names = listed_names(&workspace.read("out/_SUCCESS"));
    for _ in 0..tries() {
        let exists = |name: &str| workspace.path().join("out").join(name).exists();
        overtake_a_replace(&workspace, &replacing(job.clone()), exists, &names[0]);
        names = listed_names(&workspace.read("out/_SUCCESS"));
        assert!(names.len() == PARTS as usize && names.iter().all(|name| exists(name)), "{names:?}");
        assert_eq!(workspace.parts("out"), numbered(PARTS).as_bytes());
    }
}

#[test]
fn a_replace_that_is_stopped_and_overtaken_removes_none_of_its_successors_objects() {
    let (bucket, workspace) = (Bucket::new(), workspace_with(Bucket::credentials()));
    bucket.put("in/a", numbered(PARTS));
    let job = copy_job(&bucket, SPLIT_SIZE);
    workspace.run(job.clone()).assert_succeeded();
    let mut names = listed_names(&bucket.get("out/_SUCCESS"));
    for _ in 0..tries() {
        let exists = |name: &str| bucket.try_get(&format!("out/{name}")).is_some();
        overtake_a_replace(&workspace, &replacing(job.clone()), exists, &names[0]);
        names = listed_names(&bucket.get("out/_SUCCESS"));
        assert_eq!(bucket.keys("out/part-"), names.iter().map(|name| format!("out/{name}")).collect::<Vec<_>>());
        assert_eq!(bucket.parts("out/"), numbered(PARTS).as_bytes());
    }
}

#[test]
fn a_delete_that_was_given_up_on_and_arrives_after_the_job_removes_no_part() {
    for _ in 0..tries() {
        let bucket = Bucket::new();
        bucket.put("in/a", numbered(3));
        let (job, calm) = (replacing(copy_job(&bucket, SPLIT_SIZE)), workspace_with(Bucket::credentials()));
        for _ in 0..2 {
            calm.run(job.clone()).assert_succeeded();
            assert_eq!(bucket.keys("out/part-"), ["out/part-00000", "out/part-00001", "out/part-00002"]);
        }

        let held = Arc::new(Mutex::new(None));
        let holder = held.clone();
        let proxy = Proxy::start(move |request| {
            let mut held = holder.lock().unwrap();
            match request.target.split(['?', '/']).find(|name| name.starts_with("part-")) {
                Some(name) if request.method == "DELETE" && !request.target.contains("uploadId") && held.is_none() => {
                    *held = Some(format!("out/{name}"));
                    Fault::Answer(504, String::new())
                }
                _ => Fault::None,
            }
        });
        workspace_with(proxy.credentials()).run(job.clone()).assert_succeeded();
        let late = held.lock().unwrap().clone().unwrap();
        bucket.delete(&late);
        assert_eq!(bucket.parts("out/"), numbered(3).as_bytes());

        // It may come later still.
        calm.run(job).assert_succeeded();
        bucket.delete(&late);
        assert_eq!(bucket.parts("out/"), numbered(3).as_bytes());
    }
}

#[test]
fn another_programs_uploads_are_left_alone_and_a_killed_attempts_are_aborted() {
    for (format, own) in [("lines", "out/part-00000"), ("file", "out/a"), ("file", "out/a/page-1.png")] {
        let (bucket, workspace) = (Bucket::new(), workspace_with(Bucket::credentials()));
        bucket.put("in/a", "a\n");
        let theirs = ["out/other/large.bin", "out/part-00000-c000.parquet", "out/part-99999"];
        theirs.iter().chain([&own]).for_each(|key| bucket.begin_upload(key));
        let mut job = replacing(copy_job(&bucket, "1Mi"));
        (job["input"]["files"]["format"], job["mapper"]) = (format.into(), json!({"command": ["cat"]}));
        for _ in 0..2 {
            workspace.run(job.clone()).assert_succeeded();
            assert_eq!(bucket.unfinished_uploads(), theirs);
        }
    }
}

#[test]
fn replace_overwrites_the_names_that_a_user_chose_and_removes_those_it_did_not_write() {
    let bucket = Bucket::new();
    for name in ["again", "bad", "dropped"] {
        bucket.put(&format!("in/{name}"), format!("{name}\n"));
    }
    let mut job = replacing(copy_job(&bucket, "1Mi"));
    (job["input"]["files"]["format"], job["mapper"]) = ("file".into(), json!({"command": ["cat"]}));
    workspace_with(Bucket::credentials()).run(job.clone()).assert_succeeded();

    bucket.delete("in/dropped");
    (job["mapper"], job["badRecords"]) =
        (json!({"command": ["sh", "-c", "sed s/a/A/ | grep Again"]}), json!({"max": 1}));
    let proxy = Proxy::start(|request| match request.target.split('?').next() {
        Some(path)
            if request.method == "DELETE" && path.ends_with("/again") && !request.target.contains("uploadId") =>
        {
            Fault::Answer(403, String::new())
        }
        _ => Fault::None,
    });
    workspace_with(proxy.credentials()).run(job).assert_succeeded();
    let mut files = bucket.keys("out/");
    files.retain(|key| !key.starts_with("out/_"));
    assert_eq!((files, bucket.get("out/again")), (vec!["out/again".into()], b"Again\n".into()));
}

fn two_splits(workspace: &Workspace, script: &str) -> Value {
    workspace.write("in/a", numbered(2));
    json!({
        "input": {"files": {"paths": ["in"], "splitSize": SPLIT_SIZE}}, "mapper": {"command": ["sh", "-c", script]},
        "output": {"files": {"path": "out"}, "ifExists": "Resume"}, "parallelism": 1, "maxAttempts": 1,
    })
}

#[test]
fn a_part_that_is_removed_while_the_job_runs_keeps_it_from_succeeding_until_it_is_resumed() {
    let workspace = Workspace::new();
    let job = two_splits(&workspace, "rm -f out/part-00000; cat");
    workspace.run(job.clone()).assert_failed("Superseded", "part-00000 was removed or changed");
    assert_eq!(workspace.names("out"), ["_mapjob", "part-00001"]);
    workspace.run(job).assert_succeeded();
    assert_eq!(workspace.parts("out"), numbered(2).as_bytes());
}

#[test]
fn a_number_in_the_ledger_that_no_job_could_have_written_is_refused() {
    for (record, field, number) in [
        ("slots/0000000-000", "/record/receipt/split", u32::MAX - 1),
        ("slots/0000000-000", "/record/receipt/split", 1),
        ("slots/0000000-000", "/record/generation", u32::MAX),
        ("plan", "/record/summary/splits", u32::MAX),
    ] {
        let workspace = Workspace::new();
        let job = two_splits(&workspace, "cat");
        workspace.run(job.clone()).assert_succeeded();
        let name = format!("out/_mapjob/runs/{}/{record}.json", workspace.names("out/_mapjob/runs")[0]);
        let mut stored: Value = serde_json::from_slice(&workspace.read(&name)).unwrap();
        *stored.pointer_mut(field).unwrap() = number.into();
        workspace.write(&name, stored.to_string());
        workspace.run(job).assert_failed("LedgerUnreadable", record);
    }
}

#[test]
fn a_killed_run_takes_its_mappers_with_it_and_the_next_clears_its_scratch() {
    let workspace = Workspace::new();
    workspace.write("tmp/mapjob-notes/mine", "");
    let run = |job: &Value| {
        let mut command = workspace.job("run", job);
        command.env("TMPDIR", workspace.path().join("tmp")).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().unwrap()
    };
    let mut killed = run(&two_splits(&workspace, "sleep 600 & echo $$ $! >pids.new; mv pids.new pids; wait"));
    let pids = wait_for("the mapper", || std::fs::read_to_string(workspace.path().join("pids")).ok());
    let mut beside = two_splits(&workspace, "cat");
    beside["output"]["files"]["path"] = "beside".into();
    assert!(run(&beside).wait().unwrap().success());
    assert_eq!(workspace.names("tmp").len(), 2, "a running job's scratch was cleared");

    killed.kill().unwrap();
    killed.wait().unwrap();
    for pid in pids.split_whitespace() {
        let state = || std::process::Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
        wait_for("a mapper's process to end", || matches!(state().first(), None | Some(b'Z')).then_some(()));
    }
    assert!(run(&replacing(two_splits(&workspace, "cat"))).wait().unwrap().success());
    assert_eq!(workspace.names("tmp"), ["mapjob-notes"]);
}

#[test]
fn a_resume_with_nothing_left_says_so() {
    let workspace = Workspace::new();
    let job = two_splits(&workspace, "cat");
    for is_second in [false, true] {
        let ran = workspace.run(job.clone());
        assert_eq!(ran.assert_succeeded().stderr.contains("so this one read nothing"), is_second, "{ran}");
    }
}

#[test]
fn a_job_that_loses_its_output_blames_no_split() {
    let workspace = Workspace::new();
    let job = two_splits(&workspace, "touch started; until [ -e go ]; do sleep 0.05; done; cat");
    std::thread::scope(|scope| {
        let first = scope.spawn(|| workspace.run(job.clone()));
        wait_for("the mapper", || workspace.path().join("started").exists().then_some(()));
        let mut second = replacing(job.clone());
        second["mapper"] = json!({"command": ["cat"]});
        workspace.run(second).assert_succeeded();
        workspace.write("go", "");
        let first = first.join().unwrap();
        first.assert_failed("Superseded", "taken over");
        assert_eq!(first.status["splits"]["failed"], 0, "{first}");
    });
}

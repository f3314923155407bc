//! `ifExists`, failed splits and interrupted runs, on local files.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Ran, Workspace, wait_for};

/// One split for each of a, b, c and d. The mapper logs each record, and fails on those in the file `poison`.
fn scene(poison: &str) -> (Workspace, Value) {
    let workspace = Workspace::new();
    for name in ["a", "b", "c", "d"] {
        workspace.write(&format!("in/{name}"), format!("{name}\n"));
    }
    workspace.write("poison", poison);
    let script = "read x; echo $x >>ran; while [ -e hold-$x ]; do sleep 0.1; done; ! grep -q $x poison && echo $x$0";
    let job = json!({
        "input": {"files": {"paths": ["in"], "maxFilesPerSplit": 1}},
        "mapper": {"command": ["sh", "-c", script, "1"]},
        "output": {"files": {"path": "out"}},
        "parallelism": 1, "maxAttempts": 1,
    });
    (workspace, job)
}

fn with(job: &Value, if_exists: &str) -> Value {
    let mut job = job.clone();
    job["output"]["ifExists"] = if_exists.into();
    job["mapper"]["command"][3] = "2".into();
    job
}

fn manifest(workspace: &Workspace) -> Value {
    serde_json::from_slice(&workspace.read("out/_SUCCESS")).unwrap()
}

#[test]
fn resume_runs_only_the_uncommitted_splits_and_the_manifest_tells_the_mappers_apart() {
    let (workspace, job) = scene("c");
    workspace.run(job.clone()).assert_failed("MapperFailed", "split 2");
    assert_eq!(workspace.names("out"), ["_mapjob", "part-00000", "part-00001"]);
    workspace.run(job.clone()).assert_failed("OutputExists", "Resume or Replace");
    workspace.write("poison", "");
    assert_eq!(workspace.run(with(&job, "Resume")).assert_succeeded().status["counters"]["inputRecords"], 4);
    workspace.run(with(&job, "Resume")).assert_succeeded();
    assert_eq!(workspace.parts("out"), b"a1\nb1\nc2\nd2\n");
    assert_eq!(workspace.read("ran"), b"a\nb\nc\nc\nd\n");
    let manifest = manifest(&workspace);
    let made_by = |part: usize| &manifest["mappers"][manifest["parts"][part]["mapper"].as_str().unwrap()]["mapper"];
    assert_eq!([&made_by(1)["kind"], &made_by(2)["kind"]], ["command"; 2]);
    assert_ne!(made_by(1)["digest"], made_by(2)["digest"]);
}

#[test]
fn a_job_that_failed_with_nothing_committed_is_not_in_the_way() {
    for if_exists in ["Fail", "Resume"] {
        let (workspace, job) = scene("a");
        workspace.run(job.clone()).assert_failed("MapperFailed", "split 0");
        workspace.write("poison", "");
        let mut again = with(&job, if_exists);
        again["input"]["files"]["exclude"] = json!(["b"]);
        workspace.write("out/part-00001", "from elsewhere\n");
        workspace.run(again.clone()).assert_failed("OutputExists", "");
        std::fs::remove_file(workspace.path().join("out/part-00001")).unwrap();
        workspace.run(again).assert_succeeded();
        assert_eq!(workspace.parts("out"), b"a2\nc2\nd2\n");
        assert_eq!(workspace.names("out/_mapjob/runs").len(), 1);
    }
}

#[test]
fn a_job_that_is_applied_again_with_nothing_committed_keeps_the_calls_that_it_paid_for() {
    let (workspace, mut job) = scene("b");
    let source = "def map(x):\n    assert x not in open('poison').read()\n    with open('ran', 'a') as ran:\n        \
                  ran.write(x)\n    return x\n";
    job["mapper"] = json!({"python": {"source": source}, "journal": true});
    job["input"]["files"]["maxFilesPerSplit"] = 4.into();
    workspace.run(job.clone()).assert_failed("TooManyBadRecords", "");
    workspace.write("poison", "");
    workspace.run(job).assert_succeeded();
    assert_eq!(workspace.parts("out"), b"a\nb\nc\nd\n");
    assert_eq!(workspace.read("ran").iter().filter(|&&record| record == b'a').count(), 1);
}

#[test]
fn a_run_that_is_stopped_or_killed_is_resumed() {
    for signal in ["-INT", "-KILL"] {
        let (workspace, job) = scene("");
        let hold = workspace.write("hold-c", "");
        let child =
            workspace.job("run", &job).arg("--json").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        wait_for("the third split", || std::fs::read(workspace.path().join("ran")).ok().filter(|ran| ran.len() == 6));
        assert!(Command::new("kill").args([signal, &child.id().to_string()]).status().unwrap().success());
        let ran = Ran::from(child.wait_with_output().unwrap());
        if signal == "-INT" {
            ran.assert_failed("Interrupted", "Resume");
        }
        std::fs::remove_file(hold).unwrap();
        workspace.run(with(&job, "Resume")).assert_succeeded();
        assert_eq!(workspace.parts("out"), b"a1\nb1\nc2\nd2\n");
        assert_eq!(workspace.names("out/_mapjob/staging"), [""; 0]);
    }
}

#[test]
fn resume_refuses_another_input_or_output_form() {
    let (workspace, job) = scene("c");
    workspace.run(job.clone()).assert_failed("MapperFailed", "");
    let mut other = with(&job, "Resume");
    other["output"]["files"]["compression"] = "gzip".into();
    workspace.run(other).assert_failed("OutputExists", "output.files.compression is different");
    let mut other = with(&job, "Resume");
    other["input"]["files"]["splitSize"] = "1Ki".into();
    workspace.run(other).assert_failed("OutputExists", "input.files.splitSize is different");
    workspace.write("in/e", "e\n");
    workspace.run(with(&job, "Resume")).assert_failed("InputChanged", "added, changed or removed");
    assert_eq!(workspace.parts("out"), b"a1\nb1\n");
}

#[test]
fn failed_splits_within_the_allowance_are_listed_and_can_be_filled_later() {
    let (workspace, mut job) = scene("b");
    job["maxFailedSplits"] = "25%".into();
    assert_eq!(workspace.run(job.clone()).assert_succeeded().status["failedSplits"], json!([1]));
    let gaps = &manifest(&workspace)["failedSplits"];
    assert!(gaps[0]["split"] == 1 && gaps[0]["input"].as_str().unwrap().ends_with("in/b:0+2"), "{gaps}");
    job["maxFailedSplits"] = 0.into();
    workspace.run(with(&job, "Resume")).assert_failed("MapperFailed", "split 1");
    assert!(!workspace.names("out").contains(&"_SUCCESS".into()));
    workspace.write("poison", "");
    workspace.run(with(&job, "Resume")).assert_succeeded();
    assert_eq!(
        (workspace.parts("out"), &manifest(&workspace)["failedSplits"]),
        (b"a1\nb2\nc1\nd1\n".into(), &json!([]))
    );
}

#[test]
fn replace_removes_only_what_an_earlier_job_wrote() {
    let (workspace, job) = scene("");
    workspace.run(job.clone()).assert_succeeded();
    workspace.write("out/notes.txt", "mine");
    let mut smaller = with(&job, "Replace");
    smaller["input"]["files"]["paths"] = json!(["in/d"]);
    workspace.run(smaller.clone()).assert_succeeded();
    assert_eq!(workspace.names("out"), ["_SUCCESS", "_mapjob", "notes.txt", "part-00000"]);
    assert_eq!((workspace.parts("out"), workspace.names("out/_mapjob/runs").len()), (b"d2\n".into(), 1));
    workspace.write("out/part-00007", "from elsewhere\n");
    workspace.run(smaller).assert_failed("OutputExists", "part-00007 is in the way");
    assert_eq!(workspace.parts("out"), b"d2\nfrom elsewhere\n");
}

#[test]
fn a_replace_that_publishes_each_split_never_removes_its_own_input() {
    let (workspace, job) = scene("");
    workspace.run(job.clone()).assert_succeeded();
    std::os::unix::fs::symlink("out/part-00001", workspace.path().join("link")).unwrap();
    for path in ["out", "in/../out/part-*", "link", "."] {
        let mut again = with(&job, "Replace");
        again["output"]["publish"] = "EachSplit".into();
        again["input"]["files"]["paths"] = json!([path]);
        again["input"]["files"]["exclude"] = json!(if path == "." { vec!["link"] } else { vec![] });
        workspace.run(again).assert_failed("OutputExists", "this job's input");
    }
    assert_eq!(workspace.parts("out"), b"a1\nb1\nc1\nd1\n");
}

#[test]
fn a_run_past_its_deadline_or_without_progress_fails_with_that_reason() {
    for (field, value, reason) in
        [("activeDeadlineSeconds", json!(1), "DeadlineExceeded"), ("progressTimeout", json!("1s"), "ProgressTimeout")]
    {
        let (workspace, mut job) = scene("");
        workspace.write("hold-a", "");
        job[field] = value;
        workspace.run(job).assert_failed(reason, field);
        assert_eq!(workspace.parts("out"), b"");
    }
}

#[test]
fn a_ledger_of_a_later_format_is_refused() {
    let (workspace, job) = scene("");
    workspace.write("out/_mapjob/owner/00000001.json", r#"{"version": 3, "record": {}}"#);
    workspace.run(with(&job, "Replace")).assert_failed("LedgerUnreadable", "upgrade MapJob");
}

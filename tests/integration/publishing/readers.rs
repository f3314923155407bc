//! A job whose input is another job's output.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use super::{lines_of, partitions, published, shell, spec, visible, with_output};
use crate::s3::workspace_with;
use crate::support::cluster::merged;
use crate::support::proxy::{Fault, Gate, Proxy};
use crate::support::{Bucket, Ran, Running, Workspace, unique, wait_for};

/// A job that copies `path` to the folder `to`.
pub fn reader(path: &str, to: &str, changes: Value) -> Value {
    merged(json!({"input": {"files": {"paths": [path]}}, "output": {"files": {"path": to}}}), changes)
}

fn try_read(workspace: &Workspace, path: &str, changes: Value) -> Ran {
    workspace.run(reader(path, &unique(".read"), changes))
}

/// The lines that a job finds at `path`, sorted.
#[track_caller]
pub fn read(workspace: &Workspace, path: &str, changes: Value) -> Vec<String> {
    let to = unique(".read");
    workspace.run(reader(path, &to, changes)).assert_succeeded();
    published(workspace, &to)
}

fn excluding(pattern: &str) -> Value {
    json!({"input": {"files": {"exclude": [pattern]}}})
}

/// A mapper that copies its input, and fails on a line with this text.
pub fn failing_on(text: &str) -> Value {
    shell(&format!("awk '/{text}/ {{exit 1}} {{print}}'"))
}

fn with_input(names: &[&str]) -> Workspace {
    let workspace = Workspace::new();
    for name in names {
        workspace.write(&format!("in/{name}"), format!("{name}\n"));
    }
    workspace
}

/// Starts a job that puts `prefix` before each line, and waits at the line `b` until there is a file `go`.
fn start_held(workspace: &Workspace, prefix: &str, job: Value) -> Running {
    let script = format!(
        "read line; if [ $line = b ]; then touch $0/held; while [ -d $0 -a ! -e $0/go ]; do sleep 0.05; done; fi; \
         echo {prefix}$line"
    );
    let mapper = json!({"mapper": {"command": ["sh", "-c", script, workspace.path()]}});
    let running = Running::start(workspace, &mut workspace.job("run", &merged(job, mapper)));
    wait_for("the split to be held", || workspace.path().join("held").exists().then_some(()));
    running
}

#[test]
fn a_job_waits_for_the_one_that_writes_its_input_and_a_plan_does_not() {
    let workspace = with_input(&["a", "b", "c"]);
    let mut writer = start_held(&workspace, "", spec("Fail", json!({})));
    let planned = Ran::from(workspace.job("plan", &reader("out", "copy", json!({}))).output().unwrap());
    assert!(planned.code == 1 && planned.stderr.contains("is still at work"), "{planned}");
    let jobs = [reader("out", "copy", json!({})), reader("o*/part-*", "more", json!({"incremental": {}}))];
    let mut readers = jobs.map(|job| Running::start(&workspace, &mut workspace.job("run", &job)));
    for reader in &mut readers {
        reader.says("WaitingForInput: waits for a local run of \"test\"");
    }
    workspace.write("go", "");
    writer.end().assert_succeeded();
    for (reader, folder) in readers.iter_mut().zip(["copy", "more"]) {
        reader.end().assert_succeeded();
        assert_eq!(published(&workspace, folder), ["a", "b", "c"]);
    }
}

#[test]
fn the_wait_for_a_job_that_was_killed_ends() {
    let workspace = with_input(&["a", "b"]);
    drop(start_held(&workspace, "", spec("Fail", json!({}))));
    try_read(&workspace, "out", json!({"outageTimeout": "1s"}))
        .assert_failed("InputIncomplete", "may have been killed");
}

#[test]
fn the_output_of_a_failed_job_is_refused_from_wherever_a_path_reaches_it_until_exclude_names_its_ledger() {
    let workspace = Workspace::new();
    let into_lake = || json!({"output": {"files": {"path": "lake/ds"}}});
    let rows = [(1, 1), (2, 2)];
    partitions::write(&workspace, "Fail", &rows, merged(into_lake(), failing_on("2")))
        .assert_failed("MapperFailed", "");
    for path in ["lake/ds", "lake", "lake/ds/day=1", "lake/ds/day=2/", "lake/ds/day=*/part-*", "lake/*/day=1", "la*"] {
        for changes in [json!({}), json!({"incremental": {}}), excluding("_*")] {
            try_read(&workspace, path, changes).assert_failed("InputIncomplete", "a local run of \"test\"");
        }
    }
    assert_eq!(read(&workspace, "lake", excluding("_mapjob")), [r#"{"day":1,"id":1}"#]);
    assert_eq!(read(&workspace, "lake/ds/day=1/part-00000", json!({})), [r#"{"day":1,"id":1}"#]);
    workspace.write("lake/other/a", "a\n");
    workspace.write("lake/ds/notes/b", "b\n");
    assert_eq!(read(&workspace, "lake", excluding("ds")), ["a"]);
    assert_eq!(read(&workspace, "lake/*er/*", json!({})), ["a"]);
    assert_eq!(read(&workspace, "lake/ds/notes", json!({})), ["b"]);
}

#[test]
fn a_folder_within_an_unfinished_output_of_whole_files_is_refused() {
    let workspace = with_input(&["deep/a", "deep/b"]);
    let whole = json!({"input": {"files": {"format": "file"}}, "output": {"files": {"format": "file"}}});
    workspace.run(spec("Fail", merged(whole.clone(), failing_on("b")))).assert_failed("MapperFailed", "");
    try_read(&workspace, "out/deep", json!({})).assert_failed("InputIncomplete", "");
    workspace.run(spec("Resume", merged(whole, shell("cat")))).assert_succeeded();
    assert_eq!(read(&workspace, "out/deep", json!({})), ["deep/a", "deep/b"]);
}

#[test]
fn the_old_output_is_input_until_a_rebuild_is_published() {
    let workspace = with_output();
    workspace.run(spec("Replace", failing_on("c"))).assert_failed("MapperFailed", "");
    assert_eq!(read(&workspace, "out", json!({})), ["a", "b", "c"]);
    let mut rebuild = start_held(&workspace, "new-", spec("Replace", json!({})));
    assert_eq!(read(&workspace, "out", json!({})), ["a", "b", "c"]);
    workspace.write("go", "");
    rebuild.end().assert_succeeded();
    assert_eq!(read(&workspace, "out", json!({})), ["new-a", "new-b", "new-c"]);
}

#[test]
fn a_job_whose_input_is_replaced_after_planning_fails() {
    let workspace = with_output();
    let job = reader("out", "copy", json!({"input": {"files": {"maxFilesPerSplit": 1}}, "parallelism": 1}));
    let mut running = start_held(&workspace, "", job);
    workspace.run(spec("Replace", shell("sed s/^/new-/"))).assert_succeeded();
    workspace.write("go", "");
    running.end().assert_failed("InputChanged", "");
    assert!(lines_of(&visible(&workspace, "copy")).iter().all(|line| !line.starts_with("new-")));
}

#[test]
fn a_file_that_no_run_published_is_not_mixed_with_the_output_or_dropped() {
    let workspace = with_output();
    workspace.write("out/extra.txt", "extra\n");
    try_read(&workspace, "out", json!({})).assert_failed("InvalidSpec", "extra.txt");
    assert_eq!(read(&workspace, "out", excluding("extra.txt")), ["a", "b", "c"]);
    assert_eq!(read(&workspace, "out", excluding("_mapjob")), ["a", "b", "c", "extra"]);
    assert_eq!(read(&workspace, "out/*.txt", json!({})), ["extra"]);
}

#[test]
fn bad_records_that_are_kept_within_an_output_are_no_part_of_it() {
    let workspace = Workspace::new();
    workspace.write("in/a", "1\n{\n");
    let job = json!({"mapper": {"jq": "."}, "badRecords": {"max": 1, "path": "out/bad"}});
    workspace.run(spec("Fail", job)).assert_succeeded();
    assert_eq!(read(&workspace, "out", json!({})), ["1"]);
    assert_eq!(read(&workspace, "out/bad", json!({})).len(), 1);
}

#[test]
fn a_job_does_not_rewrite_its_own_unfinished_output_or_wait_for_it() {
    let workspace = with_input(&["a", "b"]);
    drop(start_held(&workspace, "", spec("Fail", json!({}))));
    let in_place = spec("Replace", json!({"input": {"files": {"paths": ["out"]}}}));
    workspace.run(in_place).assert_failed("InputIncomplete", "has not finished it");
}

#[test]
fn a_partition_of_an_output_cannot_be_another_and_folders_of_their_own_are_one_dataset() {
    let workspace = Workspace::new();
    partitions::write(&workspace, "Fail", &[(1, 1)], json!({})).assert_succeeded();
    let into = |path: &str, changes| spec("Replace", merged(json!({"output": {"files": {"path": path}}}), changes));
    for path in ["out/day=1", "out/day=2/", "out/day=2/hour=3"] {
        workspace.run(into(path, json!({}))).assert_failed("OutputExists", "ReplacePartitions");
    }
    assert_eq!(published(&workspace, "out"), [r#"{"day":1,"id":1}"#]);

    for day in [1, 2] {
        workspace.run(into(&format!("days/day={day}/"), json!({"mapper": {"jq": "{id}"}}))).assert_succeeded();
    }
    let rows = json!({"input": {"files": {"format": "jsonl"}}, "mapper": {"jq": "\"\\(.day) \\(.id)\" | {row: .}"}});
    assert_eq!(read(&workspace, "days", rows), [r#"{"row":"1 1"}"#, r#"{"row":"2 1"}"#]);
    workspace.run(into("days/day=3/", failing_on("1"))).assert_failed("MapperFailed", "");
    for path in ["days", "days/day=3/part-*"] {
        try_read(&workspace, path, json!({})).assert_failed("InputIncomplete", "day=3");
    }
    assert_eq!(read(&workspace, "days/day=[12]", json!({})).len(), 2);
}

/// A bucket whose `out/` is a finished copy of three local files, and the job that wrote it.
fn with_output_in_s3() -> (Workspace, Bucket, Value) {
    let workspace = workspace_with(Bucket::credentials());
    let bucket = Bucket::new();
    for name in ["a", "b", "c"] {
        workspace.write(&format!("in/{name}"), format!("{name}\n"));
    }
    let job = spec("Replace", json!({"output": {"files": {"path": bucket.url("out/"), "secretName": "s3"}}}));
    workspace.run(job.clone()).assert_succeeded();
    (workspace, bucket, job)
}

#[test]
fn a_job_waits_out_a_publication() {
    let (workspace, bucket, job) = with_output_in_s3();
    let gate = Arc::new(Gate::default());
    let held = gate.clone();
    let proxy = Proxy::start(move |request| {
        if request.completes_part() && request.target.contains("part-00001") {
            held.hold_first();
        }
        Fault::None
    });
    workspace.secret("slow", proxy.credentials());
    let rebuild = merged(job, merged(shell("sed s/^/new-/"), json!({"output": {"files": {"secretName": "slow"}}})));
    let mut rebuild = Running::start(&workspace, &mut workspace.job("run", &rebuild));
    gate.await_request();
    let copy = reader(&bucket.url("out/part-*"), "copy", json!({"input": {"files": {"secretName": "s3"}}}));
    let mut copy = Running::start(&workspace, &mut workspace.job("run", &copy));
    copy.says("WaitingForInput");
    gate.open();
    rebuild.end().assert_succeeded();
    copy.end().assert_succeeded();
    assert_eq!(published(&workspace, "copy"), ["new-a", "new-b", "new-c"]);
}

#[test]
fn a_listing_is_made_again_if_a_publication_falls_between_it_and_the_ledger() {
    let (workspace, bucket, job) = with_output_in_s3();
    let gate = Arc::new(Gate::default());
    let held = gate.clone();
    let has_read_ledger = AtomicBool::new(false);
    let proxy = Proxy::start(move |request| {
        if request.method == "GET" && request.target.contains("/_SUCCESS") {
            has_read_ledger.store(true, Relaxed);
        } else if has_read_ledger.load(Relaxed) && request.target.contains("list-type") {
            held.hold_first();
        }
        Fault::None
    });
    workspace.secret("slow", proxy.credentials());
    let copy = reader(&bucket.url("out/"), "copy", json!({"input": {"files": {"secretName": "slow"}}}));
    let mut copy = Running::start(&workspace, &mut workspace.job("run", &copy));
    gate.await_request();
    workspace.write("in/d", "d\n");
    workspace.run(merged(job, shell("sed s/^/new-/"))).assert_succeeded();
    gate.open();
    copy.end().assert_succeeded();
    assert_eq!(published(&workspace, "copy"), ["new-a", "new-b", "new-c", "new-d"]);
}

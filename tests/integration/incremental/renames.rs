//! Files that come back under another name.

use serde_json::{Value, json};

use super::{assert_nothing_new, outputs, records, sorted_records, spec};
use crate::support::cluster::merged;
use crate::support::{Bucket, Workspace};

fn rename(workspace: &Workspace, from: &str, to: &str) {
    std::fs::rename(workspace.path().join(from), workspace.path().join(to)).unwrap();
}

fn with(incremental: Value) -> Value {
    spec(json!({"incremental": incremental}))
}

#[test]
fn a_renamed_file_fails_the_run_or_is_passed_over_and_takes_no_room_from_new_ones() {
    let workspace = Workspace::new();
    for name in ["1", "2", "3", "4"] {
        workspace.write(&format!("in/old/{name}"), name);
    }
    workspace.run(with(json!({}))).assert_succeeded();
    rename(&workspace, "in/old", "in/moved");
    workspace.write("in/new", "new\n");
    workspace.run(with(json!({}))).assert_failed("InputChanged", "`incremental.onRename: Ignore`");
    let ignoring = with(json!({"onRename": "Ignore", "maxFiles": 1}));
    let ran = workspace.run(ignoring.clone());
    assert_eq!(ran.assert_succeeded().status["incremental"]["files"]["done"], 4);
    rename(&workspace, "in/moved/1", "in/again");
    assert_nothing_new(&workspace.run(ignoring));
    assert_eq!(records(&workspace, "out"), ["1", "2", "3", "4", "new"]);
}

#[test]
fn a_rotated_log_is_mapped_under_its_new_name_only_if_its_old_parts_are_replaced() {
    for on_change in ["Ignore", "Replace"] {
        let workspace = Workspace::new();
        let job = with(json!({"onChange": on_change}));
        workspace.write("in/app.log", "one\n");
        workspace.run(job.clone()).assert_succeeded();
        rename(&workspace, "in/app.log", "in/app.log.1");
        workspace.run(job.clone()).assert_failed("InputChanged", "under a new name");
        workspace.write("in/app.log", "second\n");
        let ran = workspace.run(job);
        if on_change == "Ignore" {
            ran.assert_failed("InputChanged", "in/app.log.1 seems to be");
            assert_eq!(sorted_records(&workspace), ["one"]);
        } else {
            ran.assert_succeeded();
            assert_eq!(sorted_records(&workspace), ["one", "second"]);
        }
    }
}

#[test]
fn equal_objects_are_both_input_while_both_exist_or_if_they_have_no_records() {
    let (workspace, bucket) = (Workspace::new(), Bucket::new());
    workspace.secret("s3", Bucket::credentials());
    let run = |folder: &str, incremental: Value| {
        let files = json!({"paths": [bucket.url(folder)], "secretName": "s3", "format": "csv"});
        workspace.run(merged(with(incremental), json!({"input": {"files": files}, "mapper": {"jq": ".n | tonumber"}})))
    };
    bucket.put("monday/a", "n\n1\n");
    bucket.put("monday/empty", "n\n");
    run("monday/", json!({})).assert_succeeded();
    bucket.delete("monday/empty");
    bucket.put("tuesday/b", "n\n1\n");
    bucket.put("tuesday/empty", "n\n");
    run("tuesday/", json!({})).assert_succeeded();
    assert_eq!(records(&workspace, "out"), ["1", "1"]);

    // One file has gone, so only one of two that come can be it.
    bucket.delete("tuesday/b");
    bucket.put("tuesday/c", "n\n1\n");
    bucket.put("tuesday/d", "n\n1\n");
    run("tuesday/", json!({})).assert_failed("InputChanged", "tuesday/b under a new name");
    run("tuesday/", json!({"onRename": "Ignore"})).assert_succeeded();
    assert_nothing_new(&run("tuesday/", json!({"onRename": "Ignore"})));
    assert_eq!(records(&workspace, "out"), ["1"; 3]);
    run("tuesday/", json!({"onRename": "Map"})).assert_succeeded();
    assert_nothing_new(&run("tuesday/", json!({})));
    assert_eq!(records(&workspace, "out"), ["1"; 4]);
}

#[test]
fn a_file_that_grows_and_is_renamed_is_not_mapped_twice() {
    let grown = "one\ntwo\nthree\nfour\n";
    for (first, name) in [("one\n", "current"), ("one\ntwo\nthree\nfo", "1.part"), ("one\r\ntwo\r\n", "0")] {
        let workspace = Workspace::new();
        for number in 100..400 {
            workspace.write(&format!("in/{number}"), format!("{number}\n"));
        }
        workspace.write(&format!("in/{name}"), first);
        workspace.run(with(json!({}))).assert_succeeded();
        let mut mapped = sorted_records(&workspace);
        workspace.write(&format!("in/{name}"), grown);
        rename(&workspace, &format!("in/{name}"), "in/2027-01-01");
        for incremental in [json!({}), json!({"onRename": "Ignore"}), json!({"onChange": "Ignore"})] {
            workspace.run(with(incremental)).assert_failed("InputChanged", &format!("in/{name}, so it seems to be"));
        }

        // A log that is rotated has a new file under its old name.
        workspace.write(&format!("in/{name}"), "next\n");
        workspace
            .run(with(json!({"onChange": "Ignore"})))
            .assert_failed("InputChanged", "changed and under a new name");
        std::fs::remove_file(workspace.path().join("in").join(name)).unwrap();
        for _ in 0..2 {
            let ran = workspace.run(with(json!({"onRename": "Ignore", "onChange": "Ignore"})));
            assert!(ran.assert_succeeded().stderr.contains("ChangeIgnored"), "{ran}");
        }
        workspace.run(with(json!({}))).assert_failed("InputChanged", "2027-01-01 has changed");
        assert_eq!(sorted_records(&workspace), mapped);
        workspace.run(spec(json!({"output": {"ifExists": "Replace", "onMissingInput": "Ignore"}}))).assert_succeeded();
        mapped.truncate(300);
        mapped.extend(["four", "one", "three", "two"].map(String::from));
        assert_eq!(sorted_records(&workspace), mapped);
    }
}

#[test]
fn a_renamed_file_that_was_passed_over_is_known_after_it_is_touched_or_grows() {
    let workspace = Workspace::new();
    let ignoring = || workspace.run(with(json!({"onRename": "Ignore"})));
    workspace.write("in/a", "one\n");
    ignoring().assert_succeeded();
    rename(&workspace, "in/a", "in/b");
    assert_nothing_new(&ignoring());
    workspace.write("in/b", "one\ntwo\n");
    ignoring().assert_failed("InputChanged", "changed and under a new name");
    workspace.write("in/b", "one\n");
    workspace.run(with(json!({}))).assert_failed("InputChanged", "in/a under a new name");
    assert_nothing_new(&ignoring());
    assert_nothing_new(&workspace.run(with(json!({}))));
    assert_eq!(records(&workspace, "out"), ["one"]);
}

#[test]
fn an_upload_that_is_completed_under_another_name_fails_the_run_and_files_that_only_start_alike_do_not() {
    let (workspace, bucket) = (Workspace::new(), Bucket::new());
    workspace.secret("s3", Bucket::credentials());
    let files = json!({"paths": [bucket.url("in/")], "secretName": "s3", "format": "csv"});
    let run = || workspace.run(spec(json!({"input": {"files": files}, "mapper": {"jq": ".n | tonumber"}})));
    bucket.put("in/a.csv", "n\n1\n2\n");
    bucket.put("in/b.csv", "n\n3\n");
    bucket.put("in/c.csv.part", "n\n5\n");
    run().assert_succeeded();
    bucket.delete("in/a.csv");
    bucket.put("in/d.csv", "n\n1\n22\n");
    bucket.put("in/e.csv", "n\n3\n4\n");
    run().assert_succeeded();
    bucket.delete("in/c.csv.part");
    bucket.put("in/c.csv", "n\n5\n6\n");
    run().assert_failed("InputChanged", "in/c.csv.part, so it seems to be");
    assert_eq!(records(&workspace, "out"), ["1", "2", "3", "5", "1", "22", "3", "4"]);
}

#[test]
fn a_whole_file_gets_an_output_under_its_new_name() {
    let workspace = Workspace::new();
    let mapper = json!({"command": ["cp", "{input}", "{output}"]});
    let job = spec(json!({"input": {"files": {"format": "file"}}, "mapper": mapper}));
    workspace.write("in/a", "a\n");
    workspace.run(job.clone()).assert_succeeded();
    rename(&workspace, "in/a", "in/b");
    workspace.run(job).assert_succeeded();
    assert_eq!(outputs(&workspace, "out"), ["a", "b"]);
}

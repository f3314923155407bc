//! Replacing an output that incremental runs have kept, when some of their input is gone.

use serde_json::{Value, json};

use super::{lines_of, shell, spec, visible};
use crate::support::Workspace;
use crate::support::cluster::merged;

fn incremental(if_exists: &str, changes: Value) -> Value {
    spec(if_exists, merged(json!({"incremental": {}}), changes))
}

fn starting_over(changes: Value) -> Value {
    incremental("Replace", merged(shell("sed s/^/new-/"), changes))
}

fn lines(workspace: &Workspace) -> Vec<String> {
    lines_of(&visible(workspace, "out"))
}

/// A run for each of the files `in/N/log`.
fn with_days(days: u32) -> Workspace {
    let workspace = Workspace::new();
    for day in 1..=days {
        workspace.write(&format!("in/{day}/log"), format!("{day}\n"));
        workspace.run(incremental("Fail", json!({}))).assert_succeeded();
    }
    workspace
}

fn remove(workspace: &Workspace, name: &str) {
    std::fs::remove_file(workspace.path().join(name)).unwrap();
}

#[test]
fn output_that_cannot_be_made_again_is_removed_only_if_the_job_says_so() {
    let workspace = with_days(5);
    let old = visible(&workspace, "out");
    let latest = || json!({"input": {"files": {"paths": ["in/4", "in/5"]}}});
    let ran = workspace.run(starting_over(latest()));
    for part in ["3 inputs", "in/1/log, ", "in/3/log. ", "onMissingInput: Ignore"] {
        ran.assert_failed("InputMissing", part);
    }
    let excluding = json!({"input": {"files": {"exclude": ["**/2/*"]}}});
    workspace.run(starting_over(excluding)).assert_failed("InputMissing", "1 input that");
    remove(&workspace, "in/1/log");
    let each_split = json!({"output": {"publish": "EachSplit"}});
    for job in [starting_over(json!({})), starting_over(each_split), spec("Replace", json!({}))] {
        workspace.run(job).assert_failed("InputMissing", "in/1/log");
    }
    assert_eq!(visible(&workspace, "out"), old);

    let forced = merged(latest(), json!({"output": {"onMissingInput": "Ignore"}}));
    workspace.run(starting_over(forced)).assert_succeeded();
    assert_eq!(lines(&workspace), ["new-4", "new-5"]);
    workspace.run(starting_over(latest())).assert_succeeded();
}

#[test]
fn input_that_is_renamed_changed_or_left_to_a_later_run_is_not_missing() {
    let workspace = with_days(3);
    std::fs::rename(workspace.path().join("in/1/log"), workspace.path().join("in/1/moved")).unwrap();
    workspace.write("in/2/log", "two\n");
    let one_file = starting_over(json!({"incremental": {"maxFiles": 1}}));
    workspace.run(one_file.clone()).assert_failed("OutputExists", "maxFiles leaves 2 of the files");
    assert_eq!(lines(&workspace), ["1", "2", "3"]);
    workspace.run(merged(one_file, json!({"output": {"publish": "EachSplit"}}))).assert_succeeded();
    workspace.run(incremental("Fail", json!({}))).assert_succeeded();
    assert_eq!(lines(&workspace), ["3", "new-1", "two"]);
}

#[test]
fn a_file_is_missing_although_an_equal_one_is_left() {
    let workspace = Workspace::new();
    for name in ["in/a", "in/b"] {
        let file = std::fs::File::open(workspace.write(name, "same\n")).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30)).unwrap();
    }
    workspace.run(incremental("Fail", json!({}))).assert_succeeded();
    remove(&workspace, "in/a");
    workspace.run(starting_over(json!({}))).assert_failed("InputMissing", "in/a");
}

#[test]
fn a_resume_that_begins_a_start_over_anew_is_refused_as_that_would_be() {
    let workspace = with_days(2);
    let old = visible(&workspace, "out");
    for (gone, reason) in [("in/1", "InputMissing"), ("in", "NoInput")] {
        workspace.run(starting_over(shell("exit 1"))).assert_failed("MapperFailed", "");
        let [here, away] = [gone, "away"].map(|name| workspace.path().join(name));
        std::fs::rename(&here, &away).unwrap();
        workspace.run(incremental("Resume", json!({}))).assert_failed(reason, "");
        assert_eq!(visible(&workspace, "out"), old);
        std::fs::rename(away, here).unwrap();
    }
}

#[test]
fn custom_splits_that_are_no_longer_listed_are_missing() {
    let workspace = Workspace::new();
    let command = json!(["sh", "-c", "case $1 in splits) cat splits;; read) echo $2;; esac", "source"]);
    let job = |if_exists| {
        let output = json!({"files": {"path": "out"}, "ifExists": if_exists});
        json!({"input": {"custom": {"command": command}}, "incremental": {}, "output": output})
    };
    workspace.write("splits", "{\"split\": 1}\n{\"split\": 2}\n");
    for if_exists in ["Fail", "Replace"] {
        workspace.run(job(if_exists)).assert_succeeded();
    }
    workspace.write("splits", "{\"split\": 2}\n{\"split\": 3}\n");
    workspace.run(job("Replace")).assert_failed("InputMissing", "1 input that");
    assert_eq!(lines(&workspace), ["1", "2"]);
}

#[test]
fn a_rewrite_in_place_loses_nothing_and_no_incremental_run_doubles_or_drops_its_records() {
    let workspace = with_days(2);
    remove(&workspace, "in/1/log");
    workspace.run(spec("Replace", json!({"input": {"files": {"paths": ["out"]}}}))).assert_succeeded();
    workspace.run(incremental("Fail", json!({}))).assert_failed("OutputExists", "in place");
    workspace.run(starting_over(json!({}))).assert_failed("InputMissing", "");
    assert_eq!(lines(&workspace), ["1", "2"]);
}

//! Incremental runs that are published at their end.

use serde_json::{Value, json};

use super::{lines_of, shell, spec, visible};
use crate::support::Workspace;
use crate::support::cluster::merged;

fn incremental(if_exists: &str, changes: Value) -> Value {
    spec(if_exists, merged(json!({"incremental": {}}), changes))
}

fn lines(workspace: &Workspace) -> Vec<String> {
    lines_of(&visible(workspace, "out"))
}

#[test]
fn a_run_that_fails_within_a_changed_file_leaves_its_old_records() {
    let workspace = Workspace::new();
    let cut = json!({"incremental": {"onChange": "Replace"}, "input": {"files": {"splitSize": 4}}});
    let job = incremental("Fail", merged(cut, shell("! grep -q bad $(cat >line; echo line) && cat line")));
    workspace.write("in/a", "one\ntwo\n");
    workspace.run(job.clone()).assert_succeeded();
    let old = visible(&workspace, "out");
    workspace.write("in/a", "uno\ndos\nbad\n");
    workspace.run(job.clone()).assert_failed("MapperFailed", "");
    assert_eq!(visible(&workspace, "out"), old);
    workspace.write("in/a", "uno\ndos\nfin\n");
    workspace.run(job).assert_succeeded();
    assert_eq!(lines(&workspace), ["dos", "fin", "uno"]);
    assert_eq!(workspace.names("out/_mapjob/staging"), [""; 0]);
}

#[test]
fn after_a_start_over_that_failed_the_next_run_goes_on_from_the_old_history() {
    let workspace = Workspace::new();
    let old_mapper = || shell("sed s/^/old-/");
    for name in ["a", "b"] {
        workspace.write(&format!("in/{name}"), format!("{name}\n"));
        workspace.run(incremental("Fail", old_mapper())).assert_succeeded();
    }
    let old = visible(&workspace, "out");
    let failing = || incremental("Replace", shell("sed s/^/new-/ | grep -v new-b"));
    workspace.run(failing()).assert_failed("MapperFailed", "");
    assert_eq!(visible(&workspace, "out"), old);
    workspace.write("in/c", "c\n");
    workspace.run(incremental("Fail", old_mapper())).assert_succeeded();
    assert_eq!(lines(&workspace), ["old-a", "old-b", "old-c"]);

    workspace.run(failing()).assert_failed("MapperFailed", "");
    workspace.run(incremental("Resume", shell("sed s/^/mended-/"))).assert_succeeded();
    assert_eq!(lines(&workspace), ["mended-b", "mended-c", "new-a"]);
    let idle = workspace.run(incremental("Fail", json!({})));
    assert_eq!(idle.assert_succeeded().status["reason"], "NothingNew");
}

#[test]
fn input_that_fails_a_condition_is_offered_again_and_an_idle_run_is_not_checked() {
    let workspace = Workspace::new();
    let job = incremental("Fail", json!({"output": {"expect": [".outputRecords >= .previous.outputRecords"]}}));
    workspace.write("in/a", "1\n2\n");
    for _ in 0..2 {
        workspace.run(job.clone()).assert_succeeded();
    }
    workspace.write("in/b", "3\n");
    workspace.run(job.clone()).assert_failed("ExpectationFailed", "");
    assert_eq!(lines(&workspace), ["1", "2"]);
    workspace.write("in/c", "4\n");
    workspace.run(job).assert_succeeded();
    assert_eq!(lines(&workspace), ["1", "2", "3", "4"]);
}

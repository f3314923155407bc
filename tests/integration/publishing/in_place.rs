//! A job that rewrites the dataset which it reads.

use serde_json::{Value, json};

use super::partitions::{ids, write};
use super::{published, shell, spec, visible, with_output};
use crate::support::Workspace;
use crate::support::cluster::merged;

fn reading(path: &str, changes: Value) -> Value {
    merged(json!({"input": {"files": {"paths": [path]}}}), changes)
}

#[test]
fn a_dataset_is_filtered_and_compacted_in_place_and_a_failure_is_resumed() {
    let workspace = with_output();
    let old = visible(&workspace, "out");
    workspace.run(spec("Replace", reading("out", shell("sed s/$/1/ | grep -v c")))).assert_failed("MapperFailed", "");
    assert_eq!(visible(&workspace, "out"), old);
    let resume = spec("Resume", reading("out", shell("cat >/dev/null")));
    for _ in 0..2 {
        workspace.run(resume.clone()).assert_succeeded();
        assert_eq!(published(&workspace, "out"), ["a1", "b1"]);
    }
    workspace
        .run(spec("Replace", reading("out", json!({"input": {"files": {"maxFilesPerSplit": 9}}}))))
        .assert_succeeded();
    assert_eq!(published(&workspace, "out"), ["a1", "b1"]);
    assert_eq!(visible(&workspace, "out").len(), 2);
}

#[test]
fn erasing_the_last_rows_of_a_partition_removes_it() {
    let workspace = Workspace::new();
    write(&workspace, "Fail", &[(1, 1), (2, 2), (2, 3), (3, 4)], json!({})).assert_succeeded();
    let erase = |path, filter| {
        let changes = json!({"mapper": {"jq": filter}, "output": {"files": {"partitionBy": ["day"]}}});
        workspace.run(spec("ReplacePartitions", reading(path, changes)))
    };
    erase("out/day=[12]/*", "select(.id == 3)").assert_succeeded();
    assert_eq!(ids(&workspace), [3, 4]);
    // The rows of day 3 were not read, and would be lost.
    erase("out/day=2", ".day = 3").assert_failed("OutputExists", "without having read it");
}

#[test]
fn a_rewrite_that_would_lose_or_double_records_is_refused() {
    let workspace = with_output();
    let old = visible(&workspace, "out");
    let gap = merged(shell("grep -v c"), json!({"maxFailedSplits": 1}));
    for (job, why) in [
        (reading("out/part-00000", json!({})), "without having read it"),
        (reading("out", json!({"input": {"limit": 1}})), "input.limit"),
        (reading(".", json!({})), "this job's input"),
        (reading("out", json!({"output": {"publish": "EachSplit"}})), "EachSplit"),
        (reading("out", gap), "failed splits"),
    ] {
        workspace.run(spec("Replace", job)).assert_failed("OutputExists", why);
        assert_eq!(visible(&workspace, "out"), old);
    }
}

//! `ReplacePartitions`.

use serde_json::{Value, json};

use super::{published, spec, visible};
use crate::support::cluster::merged;
use crate::support::{Ran, Workspace};

/// Writes a row for each of these days and ids.
pub fn write(workspace: &Workspace, if_exists: &str, rows: &[(u32, u32)], changes: Value) -> Ran {
    std::fs::remove_dir_all(workspace.path().join("in")).ok();
    for (day, id) in rows {
        workspace.write(&format!("in/{id}"), format!("{{\"day\":{day},\"id\":{id}}}\n"));
    }
    workspace.run(spec(if_exists, merged(json!({"output": {"files": {"partitionBy": ["day"]}}}), changes)))
}

#[track_caller]
pub fn ids(workspace: &Workspace) -> Vec<u64> {
    let id = |line: &String| serde_json::from_str::<Value>(line).unwrap()["id"].as_u64().unwrap();
    let mut ids: Vec<_> = published(workspace, "out").iter().map(id).collect();
    ids.sort_unstable();
    ids
}

#[test]
fn only_the_partitions_that_a_job_writes_are_replaced_and_a_rebuild_removes_them_all() {
    let workspace = Workspace::new();
    let partitions = |rows: &[_]| write(&workspace, "ReplacePartitions", rows, json!({}));
    partitions(&[(1, 1), (2, 2), (2, 3), (3, 4)]).assert_succeeded();
    partitions(&[(2, 5)]).assert_succeeded();
    assert_eq!(ids(&workspace), [1, 4, 5]);
    partitions(&[(3, 6), (4, 7)]).assert_succeeded();
    partitions(&[(4, 8)]).assert_succeeded();
    assert_eq!(ids(&workspace), [1, 5, 6, 8]);
    assert_eq!(workspace.names("out/_mapjob/runs").len(), 1);
    write(&workspace, "Replace", &[(9, 9)], json!({})).assert_succeeded();
    assert_eq!(ids(&workspace), [9]);
}

#[test]
fn previous_counts_the_partitions_that_are_replaced() {
    let workspace = Workspace::new();
    write(&workspace, "Fail", &[(1, 1), (1, 2), (2, 3), (3, 4), (3, 5)], json!({})).assert_succeeded();
    let expect = || json!({"output": {"expect": [".outputRecords >= .previous.outputRecords"]}});
    write(&workspace, "ReplacePartitions", &[(1, 6)], expect()).assert_failed("ExpectationFailed", "");
    write(&workspace, "ReplacePartitions", &[(2, 7)], expect()).assert_succeeded();
    write(&workspace, "ReplacePartitions", &[(4, 8)], expect()).assert_succeeded();
    let nothing = json!({"mapper": {"jq": "empty"}});
    write(&workspace, "ReplacePartitions", &[(1, 9)], nothing).assert_failed("ExpectationFailed", "empty");
    write(&workspace, "Resume", &[(1, 9)], json!({})).assert_succeeded();
    assert_eq!(ids(&workspace), [4, 5, 7, 8, 9]);
}

#[test]
fn partitions_go_only_beside_whole_ones_of_the_same_form() {
    let workspace = Workspace::new();
    let failing = json!({"mapper": {"jq": "if .id == 2 then error else . end"}});
    assert_ne!(write(&workspace, "Fail", &[(1, 1), (2, 2)], failing).code, 0);
    write(&workspace, "ReplacePartitions", &[(3, 3)], json!({})).assert_failed("OutputExists", "no _SUCCESS");
    write(&workspace, "Replace", &[(1, 1)], json!({})).assert_succeeded();
    let old = visible(&workspace, "out");
    let by_id = json!({"output": {"files": {"partitionBy": ["id"]}}});
    write(&workspace, "ReplacePartitions", &[(3, 3)], by_id).assert_failed("OutputExists", "partitionBy");
    assert_eq!(visible(&workspace, "out"), old);

    write(&workspace, "ReplacePartitions", &[(3, 3)], json!({})).assert_succeeded();
    let incremental = || json!({"incremental": {}});
    write(&workspace, "Fail", &[(4, 4)], incremental()).assert_failed("OutputExists", "other partitions");
    let forced = merged(incremental(), json!({"output": {"onMissingInput": "Ignore"}}));
    write(&workspace, "Replace", &[(4, 4)], forced).assert_succeeded();
    write(&workspace, "ReplacePartitions", &[(3, 3)], json!({})).assert_failed("OutputExists", "history");
    assert_eq!(ids(&workspace), [4]);
}

#[test]
fn a_stray_row_replaces_its_partition_only_if_the_job_says_so() {
    let workspace = Workspace::new();
    write(&workspace, "Fail", &[(1, 1), (1, 2), (1, 3)], json!({})).assert_succeeded();
    let old = visible(&workspace, "out");
    let run = |if_exists, conditions: &[&str]| {
        write(&workspace, if_exists, &[(1, 4), (2, 5), (2, 6)], json!({"output": {"expect": conditions}}))
    };
    for conditions in [&[][..], &[".badRecords == 0", ".outputRecords > 2"]] {
        run("ReplacePartitions", conditions).assert_failed("ExpectationFailed", "the 3 records of day=1 by 1");
    }
    run("ReplacePartitions", &[".outputRecords >= 0.9 * .previous.outputRecords"])
        .assert_failed("ExpectationFailed", "in the partition day=1");
    assert_eq!(visible(&workspace, "out"), old);
    for meant in ["true", ".outputRecords >= 0.3 * .previous.outputRecords"] {
        write(&workspace, "Replace", &[(1, 1), (1, 2), (1, 3)], json!({})).assert_succeeded();
        run("ReplacePartitions", &[meant, ".outputRecords > 2"]).assert_succeeded();
        assert_eq!(ids(&workspace), [4, 5, 6]);
    }
}

#[test]
fn an_input_with_no_record_replaces_nothing_and_a_mapper_that_drops_all_fails() {
    let workspace = Workspace::new();
    write(&workspace, "Fail", &[(1, 1), (2, 2)], json!({})).assert_succeeded();
    let run = |format: &str, filter: &str, conditions: &[&str]| {
        let input = json!({"files": {"paths": ["quiet"], "format": format}});
        let output = json!({"files": {"partitionBy": ["day"]}, "expect": conditions});
        workspace.run(spec("ReplacePartitions", json!({"input": input, "mapper": {"jq": filter}, "output": output})))
    };
    for (format, text) in [("jsonl", ""), ("json", "[]"), ("csv", "id\n")] {
        workspace.write("quiet/day=3/a", text);
        run(format, "select(.id != \"x\")", &[]).assert_succeeded();
        assert_eq!(ids(&workspace), [1, 2]);
    }
    workspace.write("quiet/day=3/a", "id\n3\n");
    // The second is decided by the folder, so no record is counted.
    for filter in ["select(.id == \"x\")", "select(.day == \"x\")"] {
        for conditions in [&[][..], &[".outputRecords >= 0.5 * .previous.outputRecords"]] {
            run("csv", filter, conditions).assert_failed("ExpectationFailed", "empty");
        }
    }
}

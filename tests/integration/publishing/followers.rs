//! Incremental jobs in a row: what `_SUCCESS` lists after failed and idle runs, and what the next job takes.

use serde_json::{Value, json};

use super::readers::{failing_on, read, reader};
use super::{lines_of, partitions, shell, spec, visible, with_output};
use crate::support::cluster::merged;
use crate::support::{Ran, Workspace};

fn add(workspace: &Workspace, names: &[&str]) {
    for name in names {
        workspace.write(&format!("in/{name}"), format!("{name}\n"));
    }
}

/// The next incremental run from `in/` to `out/`.
fn extend(workspace: &Workspace, changes: Value) -> Ran {
    workspace.run(spec("Fail", merged(json!({"incremental": {}}), changes)))
}

/// The next incremental run from `out/` to `copy/`.
fn follow(workspace: &Workspace, on_change: &str) -> Ran {
    workspace.run(reader("out", "copy", json!({"incremental": {"onChange": on_change}})))
}

fn follow_anew(workspace: &Workspace, path: &str) -> Ran {
    workspace.run(reader(path, "copy", json!({"incremental": {}, "output": {"ifExists": "Replace"}})))
}

fn copied(workspace: &Workspace) -> Vec<String> {
    lines_of(&visible(workspace, "copy"))
}

/// The contents of the parts that `_SUCCESS` lists, sorted.
#[track_caller]
fn listed(workspace: &Workspace) -> String {
    let manifest: Value = serde_json::from_slice(&workspace.read("out/_SUCCESS")).unwrap();
    let mut lines = Vec::new();
    for part in manifest["parts"].as_array().unwrap() {
        let bytes = workspace.read(&format!("out/{}", part["name"].as_str().unwrap()));
        assert_eq!((&part["bytes"], &part["records"]), (&json!(bytes.len()), &json!(1)));
        lines.push(String::from_utf8(bytes).unwrap().trim().to_owned());
    }
    lines.sort();
    lines.join(" ")
}

#[test]
fn each_part_is_listed_once_and_is_input_from_then_on() {
    let whole = json!({"input": {"files": {"format": "file"}}, "output": {"files": {"format": "file"}}});
    for form in [json!({}), whole] {
        let workspace = Workspace::new();
        let run = |changes| extend(&workspace, merged(form.clone(), merged(shell("cat"), changes)));
        add(&workspace, &["a", "b", "c", "d"]);
        run(failing_on("d")).assert_failed("MapperFailed", "");
        follow(&workspace, "Fail").assert_failed("InputIncomplete", "");
        run(json!({})).assert_succeeded();
        assert_eq!(listed(&workspace), "a b c d");
        let success = workspace.read("out/_SUCCESS");
        run(json!({})).assert_succeeded();
        assert_eq!(workspace.read("out/_SUCCESS"), success);

        add(&workspace, &["e", "f", "g"]);
        run(failing_on("f")).assert_failed("MapperFailed", "");
        run(failing_on("g")).assert_failed("MapperFailed", "");
        assert!(follow(&workspace, "Fail").assert_succeeded().stderr.contains("are left out (2)"));
        assert_eq!(copied(&workspace), ["a", "b", "c", "d"]);
        assert_eq!(read(&workspace, "out", json!({})), ["a", "b", "c", "d"]);
        run(json!({"output": {"publish": "AtEnd"}})).assert_succeeded();
        assert_eq!(listed(&workspace), "e f g");

        add(&workspace, &["h", "i"]);
        run(failing_on("i")).assert_failed("MapperFailed", "");
        std::fs::remove_file(workspace.path().join("in/i")).unwrap();
        assert_eq!(run(json!({})).assert_succeeded().status["reason"], "NothingNew");
        assert_eq!(listed(&workspace), "h");
        std::fs::remove_file(workspace.path().join("out/_SUCCESS")).unwrap();
        follow(&workspace, "Fail").assert_succeeded();
        assert_eq!(copied(&workspace), ["a", "b", "c", "d", "e", "f", "g", "h"]);
        run(json!({})).assert_succeeded();
        assert_eq!(listed(&workspace), "");
    }
}

#[test]
fn a_plain_runs_parts_are_listed_by_the_incremental_run_after_it_only_if_it_failed() {
    for (mapper, expected) in [(failing_on("b"), "a b c"), (shell("cat"), "c")] {
        let workspace = Workspace::new();
        add(&workspace, &["a", "b"]);
        workspace.run(spec("Fail", mapper));
        add(&workspace, &["c"]);
        extend(&workspace, json!({"output": {"publish": "AtEnd"}})).assert_succeeded();
        assert_eq!(listed(&workspace), expected);
        assert_eq!(read(&workspace, "out", json!({})), ["a", "b", "c"]);
    }
}

#[test]
fn parts_that_were_read_and_then_replaced_are_never_mapped_twice() {
    let packed = |files: u32| json!({"input": {"files": {"maxFilesPerSplit": files}}});
    let in_place = json!({"input": {"files": {"paths": ["out"], "maxFilesPerSplit": 9}}});
    let start_over = json!({"incremental": {}});
    // Fewer parts under the old names, and then parts under new names.
    for rebuild in [packed(2), in_place, start_over] {
        for on_change in ["Fail", "Replace", "Ignore"] {
            let workspace = with_output();
            follow(&workspace, on_change).assert_succeeded();
            workspace.run(spec("Replace", rebuild.clone())).assert_succeeded();
            let ran = follow(&workspace, on_change);
            if on_change != "Ignore" || rebuild != packed(2) {
                ran.assert_failed("InputChanged", "start over");
            }
            assert_eq!(copied(&workspace), ["a", "b", "c"]);
            follow_anew(&workspace, "out").assert_succeeded();
            assert_eq!(copied(&workspace), ["a", "b", "c"]);
        }
    }
    // More parts, which `Replace` can follow.
    for (on_change, succeeds) in [("Fail", false), ("Ignore", false), ("Replace", true)] {
        let workspace = Workspace::new();
        add(&workspace, &["a", "b", "c"]);
        workspace.run(spec("Fail", packed(2))).assert_succeeded();
        follow(&workspace, on_change).assert_succeeded();
        workspace.run(spec("Replace", packed(1))).assert_succeeded();
        assert_eq!(follow(&workspace, on_change).code == 0, succeeds);
        assert_eq!(copied(&workspace), ["a", "b", "c"]);
    }
}

#[test]
fn a_part_that_was_replaced_for_a_changed_file_is_a_change_and_a_deleted_one_is_not() {
    let workspace = Workspace::new();
    let run = || extend(&workspace, json!({"incremental": {"onChange": "Replace"}}));
    add(&workspace, &["a", "b"]);
    run().assert_succeeded();
    follow(&workspace, "Fail").assert_succeeded();
    std::fs::remove_file(workspace.path().join("out/part-00000001-00000")).unwrap();
    add(&workspace, &["c"]);
    run().assert_succeeded();
    follow(&workspace, "Fail").assert_succeeded();
    assert_eq!(copied(&workspace), ["a", "b", "c"]);

    workspace.write("in/b", "b\nmore\n");
    run().assert_succeeded();
    follow(&workspace, "Fail").assert_failed("InputChanged", "part-00000001-00001");
    follow_anew(&workspace, "out").assert_failed("InputMissing", "1 input that");
    let start_over = json!({"incremental": {}, "output": {"ifExists": "Replace", "onMissingInput": "Ignore"}});
    workspace.run(reader("out", "copy", start_over)).assert_succeeded();
    assert_eq!(copied(&workspace), ["b", "c", "more"]);
}

#[test]
fn an_output_is_incomplete_while_a_failed_run_has_removed_parts_of_a_finished_one() {
    let workspace = Workspace::new();
    let each_split = json!({"incremental": {"onChange": "Replace"}, "output": {"publish": "EachSplit"}});
    add(&workspace, &["a"]);
    extend(&workspace, each_split.clone()).assert_succeeded();
    workspace.write("in/a", "a2\n");
    add(&workspace, &["b"]);
    extend(&workspace, merged(each_split.clone(), failing_on("b"))).assert_failed("MapperFailed", "");
    follow(&workspace, "Fail").assert_failed("InputIncomplete", "");
    extend(&workspace, each_split).assert_succeeded();
    assert_eq!(read(&workspace, "out", json!({})), ["a2", "b"]);
}

#[test]
fn a_new_partition_is_followed_and_a_replaced_one_is_a_change() {
    let workspace = Workspace::new();
    let write = |rows: &[_]| partitions::write(&workspace, "ReplacePartitions", rows, json!({}));
    write(&[(1, 1), (2, 2)]).assert_succeeded();
    follow(&workspace, "Fail").assert_succeeded();
    std::fs::remove_dir_all(workspace.path().join("out/day=1")).unwrap();
    write(&[(3, 3)]).assert_succeeded();
    follow(&workspace, "Fail").assert_succeeded();
    write(&[(2, 2)]).assert_succeeded();
    follow(&workspace, "Fail").assert_failed("InputChanged", "day=2/part-00001");
    follow_anew(&workspace, "out").assert_failed("InputMissing", "1 input that");
    assert_eq!(copied(&workspace), [r#"{"day":1,"id":1}"#, r#"{"day":2,"id":2}"#, r#"{"day":3,"id":3}"#]);
}

#[test]
fn a_rebuild_is_a_change_though_partitions_were_replaced_after_it() {
    let by_id = || json!({"output": {"files": {"partitionBy": ["id"]}}});
    // The records come to other folders by another column, or by other values of the same.
    for (layout, rows) in [(by_id(), [(1, 1), (2, 2)]), (json!({}), [(3, 1), (4, 2)])] {
        for on_change in ["Fail", "Replace", "Ignore"] {
            let workspace = Workspace::new();
            partitions::write(&workspace, "Fail", &[(1, 1), (2, 2)], json!({})).assert_succeeded();
            follow(&workspace, on_change).assert_succeeded();
            partitions::write(&workspace, "Replace", &rows, layout.clone()).assert_succeeded();
            partitions::write(&workspace, "ReplacePartitions", &[(5, 5)], layout.clone()).assert_succeeded();
            follow(&workspace, on_change).assert_failed("InputChanged", "day=1/part-00000");
            assert_eq!(copied(&workspace), [r#"{"day":1,"id":1}"#, r#"{"day":2,"id":2}"#]);
            follow_anew(&workspace, "out").assert_succeeded();
            assert_eq!(copied(&workspace), lines_of(&visible(&workspace, "out")));
        }
    }
}

#[test]
fn a_deleted_part_is_no_change_until_its_partition_is_written_again() {
    let workspace = Workspace::new();
    let write = |rows: &[_]| partitions::write(&workspace, "ReplacePartitions", rows, json!({}));
    write(&[(1, 1), (2, 2), (2, 3)]).assert_succeeded();
    follow(&workspace, "Fail").assert_succeeded();
    std::fs::remove_file(workspace.path().join("out/day=2/part-00002")).unwrap();
    write(&[(4, 4)]).assert_succeeded();
    std::fs::remove_dir_all(workspace.path().join("out/day=1")).unwrap();
    write(&[(5, 5)]).assert_succeeded();
    write(&[(6, 6)]).assert_succeeded();
    follow(&workspace, "Fail").assert_succeeded();
    assert_eq!(
        copied(&workspace),
        [(1, 1), (2, 2), (2, 3), (4, 4), (5, 5), (6, 6)].map(|(day, id)| json!({"day": day, "id": id}).to_string())
    );
    write(&[(7, 0), (1, 1)]).assert_succeeded();
    follow(&workspace, "Fail").assert_failed("InputChanged", "day=1/part-00000");
}

#[test]
fn whole_files_that_parts_replace_are_a_change_and_a_stranger_that_is_removed_is_not() {
    let workspace = Workspace::new();
    let whole = json!({"input": {"files": {"format": "file"}}, "output": {"files": {"format": "file"}}});
    add(&workspace, &["a", "b"]);
    workspace.run(spec("Fail", merged(whole, shell("cat")))).assert_succeeded();
    follow(&workspace, "Fail").assert_succeeded();
    workspace.run(spec("Replace", json!({}))).assert_succeeded();
    follow(&workspace, "Fail").assert_failed("InputChanged", "start over");

    let workspace = Workspace::new();
    add(&workspace, &["a"]);
    extend(&workspace, json!({})).assert_succeeded();
    workspace.write("out/extra", "extra\n");
    let as_they_are = json!({"incremental": {}, "input": {"files": {"exclude": ["_mapjob"]}}});
    workspace.run(reader("out", "copy", as_they_are)).assert_succeeded();
    std::fs::remove_file(workspace.path().join("out/extra")).unwrap();
    add(&workspace, &["b"]);
    extend(&workspace, json!({})).assert_succeeded();
    follow(&workspace, "Fail").assert_succeeded();
    assert_eq!(copied(&workspace), ["a", "b", "extra"]);
}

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
    let resume = spec("Resume", reading("out", shell("sed s/$/2/ | sed /c/d")));
    for _ in 0..2 {
        workspace.run(resume.clone()).assert_succeeded();
        assert_eq!(published(&workspace, "out"), ["a2", "b2"]);
    }
    workspace.run(spec("Resume", reading("out", shell("sed /a/d")))).assert_failed("OutputExists", "another mapper");
    workspace
        .run(spec("Replace", reading("out", json!({"input": {"files": {"maxFilesPerSplit": 9}}}))))
        .assert_succeeded();
    assert_eq!(published(&workspace, "out"), ["a2", "b2"]);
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

#[test]
fn the_same_mapper_keeps_its_committed_splits_and_bad_records_must_be_kept() {
    let workspace = with_output();
    let flaky = reading("out", shell("read x; echo $x >>calls; echo $x; [ $x != c ] || [ -e go ]"));
    workspace.run(spec("Replace", flaky.clone())).assert_failed("MapperFailed", "");
    workspace.write("go", "");
    workspace.run(spec("Resume", flaky)).assert_succeeded();
    assert_eq!(workspace.read("calls"), b"a\nb\nc\nc\n");

    let workspace = Workspace::new();
    write(&workspace, "Fail", &[(1, 1), (2, 2)], json!({})).assert_succeeded();
    let run = |if_exists, bad_records: Value| {
        let changes = json!({"mapper": {"jq": "if .id == 2 then error else . end"}, "badRecords": bad_records});
        workspace.run(spec(if_exists, reading("out", changes)))
    };
    run("Replace", json!({"max": 5})).assert_failed("OutputExists", "badRecords.path");
    run("Replace", json!({})).assert_failed("TooManyBadRecords", "");
    run("Resume", json!({"max": 5})).assert_failed("OutputExists", "run the job anew");
    run("Replace", json!({"max": 5, "path": "bad"})).assert_succeeded();
    assert_eq!(ids(&workspace), [1]);
    let set_aside = visible(&workspace, "bad");
    assert_eq!(set_aside.len(), 1);
    run("Replace", json!({"max": 5, "path": "bad"})).assert_succeeded();
    assert_eq!(visible(&workspace, "bad"), set_aside);
}

#[test]
fn a_rewrite_keeps_the_columns_of_its_parts_and_their_folders() {
    for format in ["csv", "parquet"] {
        let workspace = Workspace::new();
        workspace.write("in/a", "id,day\n1,a\n2,b\n3,b\n");
        let by_day = json!({"output": {"files": {"format": format, "partitionBy": ["day"]}}});
        workspace
            .run(spec("Fail", merged(by_day.clone(), json!({"input": {"files": {"format": "csv"}}}))))
            .assert_succeeded();
        let old = visible(&workspace, "out");
        let run = |if_exists, changes| {
            let input = json!({"input": {"files": {"paths": ["out"], "format": format}}});
            workspace.run(spec(if_exists, merged(input, changes)))
        };
        let input = |files: Value| json!({"input": {"files": files}});
        let only_id = json!({"output": {"files": {"format": format, "schema": [{"name": "id", "type": "string"}]}}});
        let no_day = json!({"mapper": {"jq": "{id}"}, "output": {"files": {"partitionBy": ["day"]}}});
        for (changes, reason, why) in [
            (input(json!({"format": "lines"})), "OutputExists", "set `format: "),
            (input(json!({"paths": ["out/day=a", "out/day=b"]})), "OutputExists", "day={a,b}"),
            (input(json!({"partitionColumns": false})), "OutputExists", "partitionColumns"),
            (input(json!({"columns": ["id"]})), "OutputExists", "input.files.columns"),
            (only_id.clone(), "OutputExists", "output.files.schema"),
            (merged(only_id, json!({"mapper": {"jq": "."}})), "BadOutput", "day"),
            (no_day, "OutputExists", "lose their `day`"),
        ] {
            run("Replace", changes).assert_failed(reason, why);
            assert_eq!(visible(&workspace, "out"), old);
        }
        let erase = |path| reading(path, merged(by_day.clone(), json!({"mapper": {"jq": "select(.id != \"2\")"}})));
        run("ReplacePartitions", erase("out/day=b")).assert_failed("OutputExists", "day={a}");
        run("ReplacePartitions", erase("out/day={b}")).assert_succeeded();
        run("Replace", json!({"output": {"files": {"format": "jsonl"}}})).assert_succeeded();
        assert_eq!(published(&workspace, "out"), [r#"{"id":"1","day":"a"}"#, r#"{"id":"3","day":"b"}"#]);
    }
}

#[test]
fn json_lines_keep_their_partition_wherever_the_paths_start() {
    let workspace = Workspace::new();
    let jsonl = json!({"input": {"files": {"format": "jsonl"}}, "output": {"files": {"format": "jsonl"}}});
    write(&workspace, "Fail", &[(1, 1), (2, 2)], jsonl.clone()).assert_succeeded();
    let old = published(&workspace, "out");
    let paths = json!({"input": {"files": {"paths": ["out/day=1", "out/day=2"]}}});
    workspace.run(spec("Replace", merged(jsonl, paths))).assert_succeeded();
    assert_eq!(published(&workspace, "out"), old);
    assert!(old.iter().all(|line| line.contains("day")));
}

#[test]
fn a_filter_that_rules_out_some_partitions_does_not_remove_them_unasked() {
    for (format, day) in [("parquet", "\"1\""), ("csv", "\"1\""), ("jsonl", "1")] {
        let workspace = Workspace::new();
        workspace.write("in/a", [(1, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 6)].map(row).concat());
        let mut by_day = json!({"output": {"files": {"format": format, "partitionBy": ["day"]}}});
        let schema = json!([{"name": "day", "type": "int64"}, {"name": "c", "type": "string"}]);
        let first = json!({"output": {"files": {"schema": (format == "parquet").then_some(schema)}}});
        workspace.run(spec("Fail", merged(by_day.clone(), first))).assert_succeeded();
        by_day["input"] = json!({"files": {"format": format}});
        let job = |if_exists, path, changes| spec(if_exists, reading(path, merged(by_day.clone(), changes)));
        let select = |test: &str| json!({"mapper": {"jq": format!("select({test})")}});
        let left = || {
            let changes =
                json!({"mapper": {"jq": ".c | raw"}, "input": by_day["input"], "output": {"files": {"path": "read"}}});
            workspace.run(spec("Replace", reading("out", changes))).assert_succeeded();
            published(&workspace, "read").join(" ")
        };

        let one_day = format!(".day == {day} and .c != \"c1\"");
        let chain = json!({"mappers": [{"jq": "select(.c != \"c1\")"}, {"jq": format!("select(.day == {day})")}]});
        for changes in [select(&one_day), chain] {
            workspace.run(job("ReplacePartitions", "out", changes)).assert_failed("OutputExists", "such as day=2");
        }
        assert_eq!(left(), "c1 c2 c3 c4 c5 c6");
        let narrowed = job("ReplacePartitions", "out/day={1}", select(&one_day));
        let planned = workspace.job("plan", &narrowed).output().unwrap();
        assert!(String::from_utf8_lossy(&planned.stdout).contains("reads or writes"), "{planned:?}");
        workspace.run(narrowed).assert_succeeded();
        // The customer is the only one in its partition.
        workspace.run(job("ReplacePartitions", "out", select(".c != \"c3\""))).assert_succeeded();
        assert_eq!(left(), "c2 c4 c5 c6");

        let without = |number| select(&format!(".day != {}", day.replace('1', number)));
        let meant = merged(without("3"), json!({"output": {"expect": ["true"]}}));
        workspace.run(job("ReplacePartitions", "out/day={3}", meant)).assert_succeeded();
        workspace.run(job("Replace", "out", without("4"))).assert_succeeded();
        assert_eq!(left(), "c2 c6");
    }
}

fn row((day, customer): (u32, u32)) -> String {
    format!("{{\"day\":{day},\"c\":\"c{customer}\"}}\n")
}

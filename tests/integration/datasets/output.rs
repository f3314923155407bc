//! `partitionBy` and `maxFileSize`.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{files_in, job, preview, rows_in, schema, sorted, workspace};
use crate::support::cluster::merged;
use crate::support::{Bucket, Workspace, tries, wait_for};

/// Each output format, with the input format that reads it.
const FORMATS: [(&str, &str); 3] = [("lines", "jsonl"), ("csv", "csv"), ("parquet", "parquet")];

fn output(format: &str, more: Value) -> Value {
    let columns = schema(&[("id", "string"), ("text", "string"), ("key", "string")]);
    merged(json!({"format": format, "schema": (format != "lines").then_some(columns)}), more)
}

/// Text that does not compress well, and that CSV must quote.
fn rows(count: usize, length: usize, key: impl Fn(usize) -> usize) -> String {
    let mut chance = fastrand::Rng::with_seed(1);
    let noise: String = std::iter::repeat_with(|| chance.alphanumeric()).take(length + 100_000).collect();
    let text = |n: usize| &noise[n * 7919 % 100_000..][..length];
    (0..count).map(|n| format!("{{\"id\":\"{n}\",\"text\":\"\\\"\\n{}\",\"key\":\"{}\"}}\n", text(n), key(n))).collect()
}

fn manifest(workspace: &Workspace) -> Vec<Value> {
    serde_json::from_slice::<Value>(&workspace.read("out/_SUCCESS")).unwrap()["parts"].as_array().unwrap().clone()
}

#[test]
fn rows_go_to_their_partitions_and_the_manifest_counts_them() {
    let text = rows(10, 3, |n| n % 3);
    let workspace = workspace(&[("f", &text)]);
    for (format, read_as) in FORMATS {
        workspace.run(job(json!({}), "", output(format, json!({"partitionBy": ["key"]})))).assert_succeeded();
        let extension = if format == "lines" { String::new() } else { format!(".{format}") };
        let names = [0, 1, 2].map(|key| format!("key={key}/part-00000{extension}"));
        assert_eq!(files_in(&workspace, "out"), names);
        let listed: Vec<_> =
            manifest(&workspace).iter().map(|part| (part["name"].clone(), part["records"].clone())).collect();
        assert_eq!(
            listed,
            names.iter().zip([4, 3, 3]).map(|(name, count)| (json!(name), json!(count))).collect::<Vec<_>>()
        );
        assert_eq!(sorted(&rows_in(&workspace, "out", read_as)), sorted(&text));
        assert_eq!(rows_in(&workspace, "out/key=1", read_as).contains("\"key\""), format == "lines");
    }
}

#[test]
fn no_file_passes_max_file_size_and_the_pieces_keep_the_order() {
    const LIMIT: u64 = 64 << 10;
    let text = rows(6000, 60, |n| n / 3000);
    let workspace = workspace(&[("f", &text)]);
    for (format, read_as) in FORMATS {
        for (compression, partition_by) in [("none", json!([])), ("gzip", json!(["key"])), ("zstd", json!([]))] {
            let more = json!({"maxFileSize": LIMIT, "compression": compression, "partitionBy": partition_by});
            workspace.run(job(json!({}), "", output(format, more))).assert_succeeded();
            let parts = manifest(&workspace);
            let sizes: Vec<_> = parts.iter().map(|part| part["bytes"].as_u64().unwrap()).collect();
            let small = sizes.iter().filter(|size| **size < LIMIT * 2 / 3).count();
            assert!(
                sizes.len() > 2 && small <= 2 && sizes.iter().all(|size| *size <= LIMIT),
                "{format} {compression} {sizes:?}"
            );
            assert!(parts[1]["name"].as_str().unwrap().contains("part-00000-002"));
            assert_eq!(parts.iter().map(|part| part["records"].as_u64().unwrap()).sum::<u64>(), 6000);
            assert!(rows_in(&workspace, "out", read_as) == text, "{format} {compression}");
        }
    }
}

#[test]
fn a_record_that_is_larger_than_the_limit_gets_a_file_of_its_own_and_an_empty_split_still_has_a_part() {
    let text = rows(3, 200, |_| 0);
    let workspace = workspace(&[("f", &text)]);
    for (format, read_as) in FORMATS {
        for (filter, files, expected) in [(".", 3, text.as_str()), ("empty", 1, "")] {
            workspace.run(job(json!({}), filter, output(format, json!({"maxFileSize": 100})))).assert_succeeded();
            assert_eq!((files_in(&workspace, "out").len(), &*rows_in(&workspace, "out", read_as)), (files, expected));
        }
    }
}

#[test]
fn rows_that_do_not_fit_in_memory_keep_their_order_in_large_and_small_partitions() {
    let key = |n: usize| if n.is_multiple_of(2) { 0 } else { 1 + n % 9 % (1 + n % 7) };
    let text = rows(4000, 20_000, key);
    let workspace = workspace(&[("f", &text)]);
    let mut expected: Vec<_> = (0..4000).map(|n| (key(n), n)).collect();
    expected.sort_unstable();
    let expected: String = expected.iter().map(|(key, n)| format!("[\"{key}\",\"{n}\",20002]\n")).collect();
    for (format, read_as) in [FORMATS[0], FORMATS[2]] {
        workspace.run(job(json!({}), "", output(format, json!({"partitionBy": ["key"]})))).assert_succeeded();
        let back = job(
            json!({"paths": ["out"], "format": read_as}),
            "[.key, .id, (.text | utf8bytelength)]",
            json!({"path": "unused"}),
        );
        assert!(preview(&workspace, &back).stdout == expected, "{format}");
    }
}

#[test]
fn values_that_cannot_name_a_folder_are_refused_and_doubtful_ones_are_announced() {
    let run = |line: &str, output: Value| workspace(&[("f", line)]).run(job(json!({}), "", output));
    let by_key = |format| output(format, json!({"partitionBy": ["key"]}));
    run(r#"{"key": [1]}"#, by_key("lines")).assert_failed("BadOutput", "is an array or an object");
    run(&json!({"key": "x".repeat(252)}).to_string(), by_key("csv")).assert_failed("BadOutput", "more than 255 bytes");
    run("plain text", by_key("lines")).assert_failed("BadOutput", "output line 1 is not a JSON object");
    run("{}", output("csv", json!({"partitionBy": ["day"]})))
        .assert_failed("InvalidSpec", "\"day\", which is not among");
    run("{}", output("csv", json!({"partitionBy": ["id", "key", "text"]})))
        .assert_failed("InvalidSpec", "every column");
    run("{}", output("lines", json!({"partitionBy": ["_key"]}))).assert_failed("InvalidSpec", "readers pass over");
    run(r#"{"key": ""}"#, by_key("parquet")).assert_failed("BadOutput", "would read back as null");
    assert!(run(r#"{"Key": 1}"#, by_key("lines")).assert_succeeded().stderr.contains("null or absent in every row"));
    run(&rows(10_001, 0, |n| n), by_key("lines")).assert_failed("LimitExceeded", "more than 10000 partitions");
}

#[test]
fn an_empty_value_has_the_folder_of_null_where_nothing_is_lost_by_that() {
    let workspace = workspace(&[("f", "id,key\n1,\n")]);
    for (format, row) in [("parquet", json!({"id": "1", "key": null})), ("jsonl", json!({"id": "1", "key": ""}))] {
        let output = json!({"format": format, "partitionBy": ["key"]});
        workspace.run(job(json!({"format": "csv"}), "", output)).assert_succeeded();
        assert_eq!(files_in(&workspace, "out"), [format!("key=__HIVE_DEFAULT_PARTITION__/part-00000.{format}")]);
        assert_eq!(rows_in(&workspace, "out", format), format!("{row}\n"));
    }
}

#[test]
fn replace_removes_earlier_partitions_but_no_one_elses_file_in_one() {
    let workspace = workspace(&[("f", &rows(4, 1, |n| n))]);
    let spec = |filter| job(json!({}), filter, output("lines", json!({"partitionBy": ["key"]})));
    workspace.run(spec(".")).assert_succeeded();
    workspace.run(spec(r#"select(.key == "2")"#)).assert_succeeded();
    assert_eq!(files_in(&workspace, "out"), ["key=2/part-00000"]);
    workspace.write("out/key=7/theirs.json", "{}");
    workspace.run(spec(".")).assert_failed("OutputExists", "key=7/theirs.json");
}

#[test]
fn a_split_that_is_killed_while_it_uploads_or_publishes_ends_with_all_of_its_files() {
    const PARTITIONS: usize = 150;
    let text = rows(PARTITIONS * 2, 5, |n| n % PARTITIONS);
    for publishes in [false, true].into_iter().cycle().take(2 * tries() as usize) {
        let (workspace, bucket) = (workspace(&[("f", &text)]), Bucket::new());
        let files = output("parquet", json!({"path": bucket.url("out/"), "partitionBy": ["key"]}));
        let spec = merged(job(json!({}), "", files), json!({"output": {"ifExists": "Resume"}}));
        let mut first = workspace.job("run", &spec).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_for("the first file", || {
            let has_begun =
                !bucket.keys("out/key=").is_empty() || !publishes && !bucket.unfinished_uploads().is_empty();
            has_begun.then_some(())
        });
        first.kill().and_then(|()| first.wait()).unwrap();
        assert_eq!(workspace.run(spec).assert_succeeded().status["counters"]["outputRecords"], PARTITIONS * 2);
        assert_eq!(bucket.keys("out/key=").len(), PARTITIONS);
        assert_eq!(bucket.unfinished_uploads(), [""; 0]);
        assert_eq!(sorted(&rows_in(&workspace, &bucket.url("out/"), "parquet")), sorted(&text));
    }
}

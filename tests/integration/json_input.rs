//! `format: json` and `jsonl` with each mapper and output, and the memory that the streaming readers take.

use std::io::Write;

use serde_json::{Value, json};

use crate::formats::job;
use crate::mappers::json_lines;
use crate::support::{Workspace, unique};
use crate::tables::server::{Db, Server};

const ARRAY: &str = "[\n  {\n    \"id\": 1,\n    \"name\": \"a b\"\n  },\n  {\"id\": 2, \"name\": null}\n]\n";
const LINES: &str = "{\"id\":1,\"name\":\"a b\"}\n{\"id\":2,\"name\":null}\n";

fn inputs(workspace: &Workspace) -> [Value; 2] {
    workspace.write("in.json", ARRAY);
    workspace.write("in.jsonl", LINES);
    [
        json!({"paths": ["in.json"], "format": "json"}),
        json!({"paths": ["in.jsonl"], "format": "jsonl", "splitSize": 16}),
    ]
}

#[test]
fn rows_of_json_reach_every_mapper_and_every_file_format() {
    let workspace = Workspace::new();
    let schema = json!([{"name": "id", "type": "int64"}, {"name": "name"}]);
    for input in inputs(&workspace) {
        let run = |mapper: Value, mut output: Value| {
            output["path"] = "out".into();
            let mut spec = job(input.clone(), output);
            (spec["mapper"], spec["output"]["ifExists"]) = (mapper, "Replace".into());
            workspace.run(spec).assert_succeeded();
            String::from_utf8_lossy(&workspace.parts("out")).into_owned()
        };
        assert_eq!(run(Value::Null, json!({})), LINES);
        assert_eq!(run(json!({"command": ["cat"]}), json!({})), LINES);
        assert_eq!(run(json!({"jq": ".id"}), json!({})), "1\n2\n");
        assert_eq!(run(json!({"grep": "null"}), json!({})), "{\"id\":2,\"name\":null}\n");
        assert_eq!(run(json!({"replace": {"pattern": "a b", "with": "c"}}), json!({})), LINES.replace("a b", "c"));
        assert_eq!(run(Value::Null, json!({"format": "csv", "csv": {"header": false}})), "1,a b\n2,\n");
        run(Value::Null, json!({"format": "parquet", "schema": schema}));
        let back = format!("back-{}", input["format"].as_str().unwrap());
        workspace.run(job(json!({"paths": ["out"], "format": "parquet"}), json!({"path": back}))).assert_succeeded();
        assert_eq!(workspace.parts(&back), LINES.as_bytes());
    }
}

#[test]
fn rows_of_json_are_loaded_into_a_table() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE sink (id int, name text)");
    let load = |input: Value| {
        db.workspace.run(json!({"input": {"files": input}, "output": Db::spec(json!({"table": "sink"}))}))
    };
    let inputs = inputs(&db.workspace);
    load(json!({"paths": ["in.json"]})).assert_failed("CorruptInput", "`format: json`");
    for input in inputs {
        load(input).assert_succeeded();
    }
    assert_eq!(db.sql("SELECT id || coalesce(name, '-') FROM sink ORDER BY id"), ["1a b", "1a b", "2-", "2-"]);
}

#[test]
fn an_array_over_many_lines_is_not_parsed_line_by_line() {
    let workspace = Workspace::new();
    workspace.write("in.json", ARRAY);
    let mut spec = job(json!({"paths": ["in.json"]}), json!({"path": "out"}));
    (spec["mapper"], spec["badRecords"]) = (json!({"jq": "."}), json!({"max": 100}));
    workspace.run(spec).assert_failed("CorruptInput", "`format: json`");
    let to_csv = job(json!({"paths": ["in.json"]}), json!({"path": "csv", "format": "csv"}));
    workspace.run(to_csv).assert_failed("CorruptInput", "`format: json`");
    workspace.run(job(json!({"paths": ["in.json"]}), json!({"path": "text"}))).assert_succeeded();
    assert_eq!(workspace.parts("text"), ARRAY.as_bytes());
}

/// The mapper counts its input, and then reads the peak memory of its parent, which is the runner.
#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_follow_the_size_of_an_array_or_of_a_compressed_file() {
    let workspace = Workspace::new();
    let measure = |name: &str, format: &str| {
        let input = json!({"paths": [name], "format": format, "splitSize": "1Gi"});
        let mut spec = job(input, json!({"path": "out"}));
        spec["mapper"] = json!({"command": ["sh", "-c", "wc -l; awk '/VmHWM/ { print $2 }' /proc/$PPID/status"]});
        spec["output"]["ifExists"] = "Replace".into();
        workspace.run(spec).assert_succeeded();
        let printed = String::from_utf8(workspace.parts("out")).unwrap();
        let numbers: Vec<usize> = printed.split_whitespace().map(|number| number.parse().unwrap()).collect();
        (numbers[0], numbers[1])
    };
    let row = format!("{{\"text\":\"{}\"}}", "x".repeat(4000));
    let repeated = |name: &str, [start, each, end]: [&[u8]; 3], count: usize| {
        let mut file = std::fs::File::create(workspace.path().join(name)).unwrap();
        let pieces = std::iter::once(start).chain(std::iter::repeat_n(each, count)).chain([end]);
        pieces.for_each(|piece| file.write_all(piece).unwrap());
    };
    let assert_flat = |name: &str, format: &str, pieces: [&[u8]; 3], records_each: usize| {
        let [small, large] = [1000, 10_000].map(|count| {
            repeated(name, pieces, count);
            let (records, kibibytes) = measure(name, format);
            assert_eq!(records, count * records_each + usize::from(!pieces[2].is_empty()), "{name}");
            kibibytes
        });
        assert!(large < small + (12 << 10), "{name}: {small} KiB, then {large} KiB");
    };
    assert_flat("in.json", "json", [b"[", format!("{row},").as_bytes(), b"{}]"], 1);
    assert_flat("in.jsonl", "jsonl", [b"", format!("{row}\n").as_bytes(), b""], 1);
    for name in ["hadoop.deflate", "hadoop.snappy", "python-snappy.snappy", "lz4.lz4", "xz.xz", "brotli.br"] {
        let sample = std::fs::read(crate::support::repository("tests/samples").join(name)).unwrap();
        assert_flat(name, "lines", [b"", &sample, b""], 400);
    }
}

#[test]
fn jq_reports_the_lines_that_are_not_json_as_the_reader_would() {
    let workspace = Workspace::new();
    let odd = [
        r#"{"id":007}"#,
        r#"{"id":1}{"id":2}"#,
        r#"{"id":3,"x":[+1]}"#,
        r#"{"id":4,}"#,
        "{id}",
        " {\"id\"} ",
        r#"{"x":nan}"#,
    ];
    let lines = odd.iter().enumerate().map(|(id, odd)| format!("{odd}\n{{\"id\":{id},\"x\":[NaN]}}\n\n{odd}\r\n"));
    workspace.write("in.jsonl", lines.collect::<String>());
    for filter in ["{id}", ".x[] as $x | {id}", "{id: (to_entries[0].value)}"] {
        // With several threads, the reader checks each line.
        let [own, by_reader] = [1, 2].map(|processes| {
            let mut spec = job(json!({"paths": ["in.jsonl"], "format": "jsonl"}), json!({"path": unique("out")}));
            let [out, bad] = [spec["output"]["files"]["path"].as_str().unwrap().into(), unique("bad")];
            spec["mapper"] = json!({"jq": filter, "processes": processes});
            spec["badRecords"] = json!({"max": 14, "path": bad});
            workspace.run(spec).assert_succeeded();
            let kept = workspace.names(&bad).into_iter().find(|name| !name.starts_with('_')).unwrap();
            (json_lines(&workspace.parts(&out)), json_lines(&workspace.read(&format!("{bad}/{kept}"))))
        });
        assert_eq!((own.0.len(), own.1.len()), (7, 14));
        assert_eq!(own, by_reader);
    }
}

//! What a run says of a job that does as its spec says, and probably not what its author meant.

use serde_json::json;

use crate::formats::job;
use crate::support::{Ran, Workspace};

fn run(name: &str, text: &str, format: &str, filter: &str) -> Ran {
    let workspace = Workspace::new();
    workspace.write(&format!("in/{name}"), text);
    let mut spec = job(json!({"paths": ["in"], "format": format}), json!({"path": "out"}));
    spec["mapper"] = json!({"jq": filter});
    workspace.run(spec)
}

#[track_caller]
fn assert_says(ran: &Ran, part: &str, says: bool) {
    assert_eq!(ran.stderr.contains(part), says, "{part}: {ran}");
}

#[test]
fn a_field_that_is_no_column_is_named() {
    let table = "id,Total\n1,5\n";
    let mistyped = run("a.csv", table, "csv", "select(.total != null) | {id}");
    assert_says(mistyped.assert_succeeded(), "a.csv: mapper.jq reads the field \"total\"", true);
    for filter in ["{id, Total}", ".total // .Total", ".total = .Total | .total"] {
        assert_says(run("a.csv", table, "csv", filter).assert_succeeded(), "FieldNotFound", false);
    }
    assert_says(run("a.jsonl", "{}\n", "jsonl", ".error").assert_succeeded(), "FieldNotFound", false);
}

#[test]
fn a_filter_for_a_whole_array_is_told_that_it_gets_elements() {
    for (filter, says) in [(".[]", true), ("[ .[] | . ]", true), ("length", true), ("map_values(1)", false)] {
        assert_says(run("a.json", "[{\"id\": 1}]", "json", filter).assert_succeeded(), "one element", says);
    }
}

#[test]
fn csv_that_reaches_a_filter_as_lines_gets_the_format_named() {
    assert_says(&run("a.CSV", "id,name\n1,a\n", "lines", ".id"), "set `format: csv`", true);
    assert_says(run("csv", "{}\n", "lines", ".id").assert_succeeded(), "set `format: csv`", false);
}

#[test]
fn a_partitions_folder_is_said_not_to_be_a_column_of_bare_lines() {
    let says = |name, format, filter, says| {
        assert_says(run(name, "{}\n", format, filter).assert_succeeded(), "`country` is not added", says);
    };
    says("x/country=DE/day=1/a.jsonl", "lines", ".", true);
    says("x/country=DE/day=1/a.jsonl", "jsonl", ".", false);
    says("country=DE/a.jsonl", "lines", "input_filename", false);
    says("country=DE.jsonl", "lines", ".", false);
}

#[test]
fn a_comparison_that_jq_decides_by_type_or_as_text_is_announced_even_if_it_rules_out_every_file() {
    for (filter, how) in [
        (".month == 3", Some("with a number, but it holds a string")),
        (".month >= \"4\"", Some("\"10\" comes before \"9\"")),
        (".n == \"5\"", Some("with a string, but it holds a number")),
        (".at < \"2026-03-01 20:00:00\"", Some("only one of the two has a `T`")),
        (".at >= \"2026-03-01T00:00:00Z\"", Some("a fraction comes before `Z`")),
        ("(.month | tonumber) >= 4 and .month > \"09\" and .n == 5 and .at >= \"2026-03-01T00:00:00\"", None),
    ] {
        let workspace = Workspace::new();
        workspace.write("rows", r#"{"n": 5, "at": "2026-03-01T00:00:00.5Z"}"#);
        let schema = json!([{"name": "n", "type": "int8"}, {"name": "at", "type": "timestamp"}]);
        let typed = json!({"path": "in/month=10", "format": "parquet", "schema": schema});
        workspace.run(job(json!({"paths": ["rows"]}), typed)).assert_succeeded();
        for format in ["lines", "parquet"] {
            let mut spec =
                job(json!({"paths": ["in"], "format": "parquet"}), json!({"path": format, "format": format}));
            spec["mapper"] = json!({"jq": format!("select({filter})")});
            assert_says(workspace.run(spec).assert_succeeded(), how.unwrap_or("compares"), how.is_some());
        }
    }
}

#[test]
fn paths_that_each_name_a_partition_are_told_of_a_glob() {
    let workspace = Workspace::new();
    for name in ["in/m=3/a", "in/m=4/a"] {
        workspace.write(name, "{}\n");
    }
    for (paths, out, says) in [(json!(["in/m=3", "in/m=4"]), "listed", true), (json!(["in/m={3,4}"]), "glob", false)] {
        let ran = workspace.run(job(json!({"paths": paths, "format": "jsonl"}), json!({"path": out})));
        assert_says(ran.assert_succeeded(), "different `m=` folders", says);
    }
    assert_eq!(workspace.parts("glob"), b"{\"m\":\"3\"}\n{\"m\":\"4\"}\n");
}

#[test]
fn an_index_that_pandas_keeps_only_as_a_note_is_announced() {
    let workspace = Workspace::new();
    let script = "import pandas as p\nrows = p.DataFrame({'x': [1, 2]}, p.RangeIndex(5, 7, name='id'))\n\
                  rows.to_parquet('noted'); rows.to_parquet('stored', index=True)";
    crate::python::CURRENT.script(&workspace, script);
    for (name, says) in [("noted", true), ("stored", false)] {
        let ran =
            workspace.run(job(json!({"paths": [name], "format": "parquet"}), json!({"path": format!("out-{name}")})));
        assert_says(ran.assert_succeeded(), "did not store the index \"id\"", says);
    }
}

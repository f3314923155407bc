//! Declared types, kept types, and `mapjob infer`.

use serde_json::{Value, json};

use super::{job, preview, rows_in, schema, workspace};
use crate::python::CURRENT;
use crate::support::cluster::merged;
use crate::support::{Ran, Workspace};

/// Each type, with its name in pyarrow and a value as it is written and read back.
const TYPES: [(&str, &str, &str); 11] = [
    ("int8", "int8", "-128"),
    ("int16", "int16", "32767"),
    ("uint8", "uint8", "255"),
    ("uint16", "uint16", "65535"),
    ("uint32", "uint32", "4294967295"),
    ("uint64", "uint64", "18446744073709551615"),
    ("time", "time64[us]", r#""23:59:59.5""#),
    ("timestamp_local", "timestamp[us]", r#""2026-12-31T23:59:59""#),
    (
        r#"struct<a: bool, "b c": list<date>>"#,
        "struct<a: bool, b c: list<element: date32[day]>>",
        r#"{"a":null,"b c":["2026-01-02",null]}"#,
    ),
    ("map<int32, string>", "map<int32, string", r#"{"1":"x","-2":null}"#),
    (
        "list<struct<m: map<string, decimal(4,2)>>>",
        "list<element: struct<m: map<string, decimal128(4, 2)",
        r#"[null,{"m":{"":1.50}},{"m":null}]"#,
    ),
];

fn arrow_types(workspace: &Workspace) -> String {
    let script = "import pyarrow.parquet as p\nfor f in p.read_schema('out/part-00000.parquet'): print(f.name, f.type)";
    CURRENT.script(workspace, script)
}

#[test]
fn each_type_keeps_its_values_from_json_and_from_csv() {
    let object = |value: fn(&str) -> &str| {
        let members: Vec<_> = TYPES.iter().enumerate().map(|(n, kind)| format!("\"c{n}\":{}", value(kind.2))).collect();
        format!("{{{}}}\n", members.join(","))
    };
    let text = object(|_| "null") + &object(|value| value);
    let workspace = workspace(&[("f", &text)]);
    let columns: Value =
        TYPES.iter().enumerate().map(|(n, kind)| json!({"name": format!("c{n}"), "type": kind.0})).collect();
    workspace.run(job(json!({}), "", json!({"path": "csv", "format": "csv", "schema": columns}))).assert_succeeded();
    for input in [json!({}), json!({"paths": ["csv"], "format": "csv"})] {
        workspace.run(job(input, "", json!({"format": "parquet", "schema": columns}))).assert_succeeded();
        assert_eq!(rows_in(&workspace, "out", "parquet"), text);
    }
    let stored = arrow_types(&workspace);
    for (n, (_, in_arrow, _)) in TYPES.iter().enumerate() {
        assert!(stored.contains(&format!("c{n} {in_arrow}")), "{in_arrow} in {stored}");
    }
}

#[test]
fn a_value_that_its_type_would_change_is_refused_by_a_run_and_by_a_sample() {
    for (kind, value, why) in [
        ("int8", "128", "is out of range"),
        ("uint64", "-1", "is out of range"),
        ("time", r#""2026-01-01T10:00:00""#, "is not a time of day"),
        ("time", r#""23:59:60""#, "is a leap second"),
        ("timestamp_local", r#""2026-01-01T10:00:00Z""#, "has an offset"),
        ("struct<a: bool>", r#"{"b":1}"#, "has the key \"b\", which the struct lacks"),
        ("map<int8, bool>", r#"{"x":true}"#, "is not a number"),
        ("map<string, bool>", r#"{"x":true,"x":false}"#, "has a key twice"),
        ("map<int8, bool>", r#"{"1":true,"01":false}"#, "has a key twice"),
        ("binary", r#""900150983cd24fb0d6963f7d28e17f72""#, "is hex digits, not base64"),
        ("list<struct<a: int8>>", r#"[{"a":1.5}]"#, "has more decimal places"),
    ] {
        let workspace = workspace(&[("f", &format!("{{}}\n{{\"v\":{value}}}\n"))]);
        let spec = |format| job(json!({}), "", json!({"format": format, "schema": schema(&[("v", kind)])}));
        let message = format!("output line 2 does not fit column \"v\" ({kind}): the value {why}");
        workspace.run(spec("parquet")).assert_failed("BadOutput", &message);
        let sample = preview(&workspace, &spec("csv"));
        assert!(sample.code == 1 && sample.stdout.contains(value) && sample.stderr.contains("BadOutput"), "{sample}");
    }
}

#[test]
fn cells_give_the_same_rows_and_errors_as_columns_and_as_json() {
    let columns = schema(&[("a", "int8"), ("b", "json"), ("c", "date"), ("absent", "bool")]);
    for text in ["b,a\nx,1\n\"{\"\"k\"\": 1}\",\n,007\n", "a,c\n1,2026-01-01\n2,x\ny,\n", "a,z\n1,2\n", "a,z\n"] {
        let workspace = workspace(&[("f", text)]);
        let [as_columns, as_json] = ["", "."].map(|filter| {
            let ran =
                workspace.run(job(json!({"format": "csv"}), filter, json!({"format": "parquet", "schema": columns})));
            if ran.code == 0 { rows_in(&workspace, "out", "parquet") } else { ran.status["message"].to_string() }
        });
        assert_eq!(as_columns, as_json);
    }
}

#[test]
fn a_mapper_that_only_chooses_needs_no_schema() {
    let workspace = workspace(&[("f", "{\"id\":1,\"at\":{\"x\":0.10},\"n\":\"a\"}\n{\"id\":2,\"n\":\"b\"}\n")]);
    let columns = schema(&[("id", "uint8"), ("at", "struct<x: decimal(3,2)>"), ("n", "string")]);
    workspace
        .run(job(json!({}), "", json!({"path": "typed", "format": "parquet", "schema": columns})))
        .assert_succeeded();
    let spec =
        |filter, format| job(json!({"paths": ["typed"], "format": "parquet"}), filter, json!({"format": format}));

    workspace.run(spec("select(.id == 1) | {place: .at, id}", "parquet")).assert_succeeded();
    assert_eq!(rows_in(&workspace, "out", "parquet"), "{\"place\":{\"x\":0.10},\"id\":1}\n");
    assert_eq!(arrow_types(&workspace), "place struct<x: decimal128(3, 2)>\nid uint8\n");
    workspace.run(spec("select(.id > 5) | del(.at)", "parquet")).assert_succeeded();
    assert_eq!(arrow_types(&workspace), "id uint8\nn string\n");
    workspace.run(merged(spec("", "parquet"), json!({"mapper": {"grep": "\"b\""}}))).assert_succeeded();
    assert_eq!(rows_in(&workspace, "out", "parquet"), "{\"id\":2,\"at\":null,\"n\":\"b\"}\n");
    workspace.run(spec("{n, id}", "csv")).assert_succeeded();
    assert_eq!(workspace.parts("out"), b"n,id\na,1\nb,2\n");

    workspace.run(spec("select(.Id == 1)", "parquet")).assert_failed("InvalidSpec", "the field \"Id\"");
    workspace.run(spec("pick(.Id)", "parquet")).assert_failed("InvalidSpec", "the field \"Id\"");
    for format in ["csv", "parquet"] {
        workspace.run(spec("{id: (.id + 1)}", format)).assert_failed("InvalidSpec", "`mapjob infer` prints one");
    }
}

fn infer(workspace: &Workspace, spec: &Value) -> String {
    let ran = Ran::from(workspace.job("infer", spec).output().unwrap());
    assert_eq!(ran.code, 0, "{ran}");
    let printed: Value = serde_saphyr::from_str(&ran.stdout).unwrap();
    workspace.run(merged(spec.clone(), json!({"output": {"files": printed}}))).assert_succeeded();
    let words = |column: &Value| format!("{} {}", column["name"].as_str().unwrap(), column["type"].as_str().unwrap());
    printed["schema"].as_array().unwrap().iter().map(words).collect::<Vec<_>>().join("; ")
}

#[test]
fn infer_prints_a_schema_that_the_job_then_runs_with() {
    let csv = "id,zip,no,price,rate,day,seen,local,clock,big,a: b\n\
               1,01234,true,10.50,0.5,2026-01-02,2026-01-02T03:04:05Z,2026-01-02 03:04:05,03:04:05,18446744073709551615,\n\
               -2,99999,FALSE,3.25,7,,2026-01-02T03:04:05+01:00,2026-01-02,23:00:00.5,1,\n";
    let to_parquet = json!({"format": "parquet"});
    assert_eq!(
        infer(&workspace(&[("f", csv)]), &job(json!({"format": "csv"}), "", to_parquet.clone())),
        "id int64; zip string; no bool; price decimal(18,2); rate float64; day date; seen timestamp; \
         local timestamp_local; clock time; big uint64; a: b string"
    );
    let lines = "{\"zip\":\"12345\",\"tags\":[],\"any\":1}\n{\"tags\":[{\"k v\":1.5},{\"on\":true}],\"any\":[1]}\n";
    assert_eq!(
        infer(&workspace(&[("f", lines)]), &job(json!({}), ". + {n: 1}", to_parquet)),
        "zip string; tags list<struct<\"k v\": float64, on: bool>>; any json; n int64"
    );
}

#[test]
fn a_timestamp_may_have_its_zone_after_a_space() {
    let workspace =
        workspace(&[("f", "at\n2026-03-01 10:00:00 UTC\n2026-03-01 10:00:00.25 -0700\n2026-03-01T10:00:00 +05:30\n")]);
    let spec =
        |kind| job(json!({"format": "csv"}), "", json!({"format": "parquet", "schema": schema(&[("at", kind)])}));
    workspace.run(spec("timestamp")).assert_succeeded();
    let rows = ["10:00:00", "17:00:00.25", "04:30:00"].map(|time| format!("{{\"at\":\"2026-03-01T{time}Z\"}}\n"));
    assert_eq!(rows_in(&workspace, "out", "parquet"), rows.concat());
    workspace.run(spec("timestamp_local")).assert_failed("BadOutput", "has an offset");
}

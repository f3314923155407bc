//! A `schema` that gains a column between two runs into one folder.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::spec;
use crate::python::CURRENT;
use crate::stored::{text, versions};
use crate::support::Workspace;
use crate::support::cluster::merged;
use crate::tables::server::{lines, sorted};

const FIRST: &str = "id:int64 name:string";

/// A job into a folder that is named after its format. `columns` are words of the form `NAME:TYPE`.
fn job(format: &str, columns: &str) -> Value {
    let column = |word: &str| word.split_once(':').map(|(name, kind)| json!({"name": name, "type": kind}));
    let schema: Vec<_> = columns.split(' ').map(column).collect();
    spec(json!({"output": {"files": {"path": format, "format": format, "schema": schema}}}))
}

/// The values of `id`, `name` and `size`, as MapJob reads them.
fn read_back(workspace: &Workspace, format: &str) -> Vec<String> {
    let input = json!({"files": {"paths": [format], "format": format}});
    let mapper = json!({"jq": r#""\(.id) \(.name) \(.size?)""#});
    let output = json!({"files": {"path": format!("read-{format}")}});
    workspace.run(json!({"input": input, "mapper": mapper, "output": output})).assert_succeeded();
    sorted(lines(&workspace.parts(&format!("read-{format}"))).iter().map(|line| line.replace('"', "")).collect())
}

#[test]
fn later_parts_have_an_added_column_and_every_reader_gets_null_for_it_in_earlier_ones() {
    let workspace = Workspace::new();
    for format in ["csv", "parquet"] {
        workspace.write("in/1", "{\"id\":1,\"name\":\"a\"}\n");
        workspace.run(merged(job(format, FIRST), json!({"input": {"files": {"paths": ["in/1"]}}}))).assert_succeeded();
        workspace.write("in/2", "{\"id\":2,\"name\":\"b\",\"size\":7}\n");
        workspace.run(job(format, "id:int64 size:int32 name:string")).assert_succeeded();
        assert_eq!(read_back(&workspace, format), ["1 a null", "2 b 7"]);

        let refused = |columns, words| {
            workspace.run(job(format, columns)).assert_failed("OutputExists", words);
        };
        refused(FIRST, r#"no longer has the column "size""#);
        refused(
            "id:int64 size:int64 name:string more:bool",
            r#"the type of column "size" in output.files.schema, which was int32"#,
        );
    }
    let script = "import duckdb, glob, pyarrow as pa, pyarrow.dataset as ds, pyarrow.parquet as pq
for kind in 'csv', 'parquet':
    print(duckdb.sql(f\"SELECT id, name, size FROM read_{kind}('{kind}/part*', union_by_name = true) ORDER BY id\").fetchall())
schema = pa.unify_schemas([pq.read_schema(part) for part in glob.glob('parquet/part*')])
rows = ds.dataset('parquet', schema=schema).to_table().sort_by('id').to_pylist()
print([(row['id'], row['name'], row['size']) for row in rows])";
    assert_eq!(CURRENT.script(&workspace, script), "[(1, 'a', None), (2, 'b', 7)]\n".repeat(3));
}

#[test]
fn csv_keeps_its_order_and_without_a_header_gains_columns_only_at_its_end() {
    let workspace = Workspace::new();
    let run =
        |columns| workspace.run(merged(job("csv", columns), json!({"output": {"files": {"csv": {"header": false}}}})));
    workspace.write("in/1", "{\"id\":1,\"name\":\"a\"}\n");
    run(FIRST).assert_succeeded();
    workspace.write("in/2", "{\"id\":2,\"name\":\"b\",\"size\":7}\n");
    run("id:int64 size:int32 name:string").assert_failed("OutputExists", r#"the place of column "name""#);
    run("name:string id:int64 size:int32").assert_failed("OutputExists", r#"the place of column "id""#);
    run("id:int64 name:string size:int32").assert_succeeded();
    assert_eq!(lines(&workspace.parts("csv")), ["1,a", "2,b,7"]);
}

/// `tests/ledgers/vN-columns.json` holds a folder of each format, to which a job with the schema `FIRST` wrote one row.
#[test]
fn a_stored_history_that_has_only_a_digest_of_its_schema_gains_columns_too() {
    for stored in versions("-columns") {
        let stored: Value = serde_json::from_str(&stored).unwrap();
        let workspace = Workspace::new();
        for (name, file) in stored["files"].as_object().unwrap() {
            workspace.write(name, text(file));
        }
        for (name, file) in stored["base64"].as_object().unwrap() {
            workspace.write(name, BASE64_STANDARD.decode(text(file)).unwrap());
        }
        workspace.write("in/2", "{\"id\":2,\"name\":\"b\",\"size\":7}\n");
        for (format, columns) in
            [("csv", "id:int64 name:string size:int32"), ("parquet", "a:bool id:int64 size:int32 name:string")]
        {
            for wrong in ["id:int64 size:int32", "id:int32 name:string size:int32"] {
                workspace.run(job(format, wrong)).assert_failed("OutputExists", "output.files.schema, in more than");
            }
            workspace.run(job(format, columns)).assert_succeeded();
            assert_eq!(read_back(&workspace, format), ["1 a null", "2 b 7"]);
        }
    }
}

#[test]
fn a_replaced_partition_may_gain_a_column_but_not_retype_one() {
    let workspace = Workspace::new();
    let run = |path: &str, columns| {
        let output = json!({"ifExists": "ReplacePartitions", "files": {"partitionBy": ["name"]}});
        let changes = json!({"incremental": null, "input": {"files": {"paths": [path]}}, "output": output});
        workspace.run(merged(job("parquet", columns), changes))
    };
    workspace.write("first", "{\"id\":1,\"name\":\"a\"}\n{\"id\":0,\"name\":\"b\"}\n");
    workspace.write("again", "{\"id\":2,\"name\":\"b\",\"size\":7}\n");
    run("first", FIRST).assert_succeeded();
    run("again", "id:string name:string size:int32").assert_failed("OutputExists", r#"the type of column "id""#);
    run("again", "id:int64 name:string size:int32").assert_succeeded();
    assert_eq!(read_back(&workspace, "parquet"), ["1 a null", "2 b 7"]);
}

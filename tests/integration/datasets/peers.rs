//! Datasets to and from pyarrow, DuckDB, Spark, Polars and pandas.

use serde_json::{Value, json};

use super::{files_in, job, rows_in, schema, workspace};
use crate::python::{CURRENT, SPARK, installed};
use crate::support::{Workspace, repository};

const AWKWARD: [&str; 14] = [
    "a/b",
    "a=b",
    "100%",
    "%41",
    "..",
    "../../up",
    "a b",
    " lead",
    "a+b",
    "é😀",
    "NULL",
    "a:b#c?*[x]",
    "\"'\\",
    "a\nb",
];

/// `[id, key]` for each row, with a null key last.
fn expected() -> Vec<Value> {
    AWKWARD.map(Some).into_iter().chain([None]).zip(0..).map(|(key, id)| json!([id, key])).collect()
}

/// A workspace with the rows in `in/rows`, and as our dataset in `out`.
fn ours() -> Workspace {
    let lines: String = expected().iter().map(|row| format!("{}\n", json!({"id": row[0], "key": row[1]}))).collect();
    let workspace = workspace(&[("rows", &lines)]);
    let output =
        json!({"format": "parquet", "schema": schema(&[("id", "int64"), ("key", "string")]), "partitionBy": ["key"]});
    workspace.run(job(json!({}), "", output)).assert_succeeded();
    assert_eq!(workspace.names(""), [".jobs", "in", "out"]);
    assert_eq!(files_in(&workspace, "out").len(), expected().len());
    workspace
}

#[track_caller]
fn assert_holds_the_rows(lines: &str, reader: &str) {
    let rows = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut rows: Vec<_> = rows.map(|row| json!([row["id"], row["key"]])).collect();
    rows.sort_by_key(|row| row[0].as_u64());
    assert_eq!(rows, expected(), "{reader}");
}

/// The line of the manual that reads a dataset.
fn documented(reader: &str) -> String {
    let page = std::fs::read_to_string(repository("docs/dataset-recipes.md")).unwrap();
    let row = page.lines().find_map(|line| line.strip_prefix(&format!("| {reader} | `"))).unwrap();
    row.split('`').next().unwrap().into()
}

const PRINT: &str = "import json\ndef show(rows):\n    for row in rows: print(json.dumps(row))\n";

#[test]
fn the_manuals_line_for_each_reader_gives_our_rows() {
    let workspace = ours();
    assert_holds_the_rows(&rows_in(&workspace, "out", "parquet"), "MapJob");
    for (reader, import, rows) in [
        ("DuckDB", "duckdb", ".arrow().read_all().to_pylist()"),
        ("Polars", "polars", ".collect().to_dicts()"),
        ("pyarrow", "pyarrow.dataset", ".to_table().to_pylist()"),
        ("pandas", "pandas, pyarrow.dataset", ".astype(object).replace({float('nan'): None}).to_dict('records')"),
    ] {
        let script = format!("import {import}\n{PRINT}show({}{rows})", documented(reader));
        assert_holds_the_rows(&CURRENT.script(&workspace, &script), reader);
    }
}

#[test]
fn datasets_of_pyarrow_duckdb_and_polars_are_read() {
    let workspace = ours();
    let script = r#"
import duckdb, polars, pyarrow.dataset, pyarrow.json
rows = pyarrow.json.read_json('in/rows')
pyarrow.dataset.write_dataset(rows, 'pyarrow', format='parquet', partitioning=['key'], partitioning_flavor='hive')
duckdb.sql("COPY rows TO 'duckdb' (FORMAT parquet, PARTITION_BY key)")
polars.from_arrow(rows).write_parquet('polars', partition_by='key')
"#;
    CURRENT.script(&workspace, script);
    for writer in ["pyarrow", "duckdb", "polars"] {
        assert_holds_the_rows(&rows_in(&workspace, writer, "parquet"), writer);
    }
}

#[test]
fn spark_reads_our_dataset_and_we_read_sparks() {
    let workspace = ours();
    let script = format!(
        r#"
import os
os.environ.update(JAVA_HOME={java:?}, SPARK_LOCAL_IP='127.0.0.1', LC_ALL='C.UTF-8')
from pyspark.sql import SparkSession
settings = {{'spark.ui.enabled': 'false', 'spark.driver.host': '127.0.0.1', 'spark.driver.bindAddress': '127.0.0.1'}}
spark = SparkSession.builder.master('local[1]').config(map=settings).getOrCreate()
{PRINT}show(row.asDict() for row in {line}.collect())
spark.read.json('in/rows').write.partitionBy('key').parquet('spark')
"#,
        java = installed("spark/lib/jvm"),
        line = documented("Spark")
    );
    assert_holds_the_rows(&SPARK.script(&workspace, &script), "Spark");
    assert_holds_the_rows(&rows_in(&workspace, "spark", "parquet"), "what Spark wrote");
}

//! Columns keep their types through the mappers that only choose.

use serde_json::{Value, json};

use super::{Job, python, python_with_arrow};
use crate::python::CURRENT;
use crate::support::cluster::merged;
use crate::tables::server::{Db, Server};

fn of_parquet(last: Value) -> Job {
    let job = Job::new("parquet", json!([{"jq": "select(.id > 0) | del(.extra)"}, {"grep": "[12]"}, last]));
    let script = "
import datetime, decimal, os, pyarrow as pa, pyarrow.parquet as pq
os.mkdir('in')
pq.write_table(pa.table({
    'id': pa.array([0, 1], pa.int16()), 'extra': [1, 2], 'blob': [b'a', b'\\xff'],
    'day': [datetime.date(2026, 1, 2)] * 2, 'price': [decimal.Decimal('1.50')] * 2,
}), 'in/a.parquet')";
    CURRENT.script(&job.workspace, script);
    job
}

#[test]
fn python_gets_its_own_values_and_arrays() {
    let values = of_parquet(python("def map(row): return repr(list(row.values()))")).output();
    assert_eq!(values, "[1, b'\\xff', datetime.date(2026, 1, 2), Decimal('1.50')]\n");
    let types = "import pyarrow as pa\ndef map_arrow(rows): return pa.table({'types': [' '.join(map(str, rows.schema.types))]})";
    let types = of_parquet(python_with_arrow(types)).output();
    assert_eq!(types, "{\"types\":\"int16 binary date32[day] decimal128(3, 2)\"}\n");
}

#[test]
fn parquet_parts_keep_the_inputs_types() {
    let job = of_parquet(json!({"jq": "{key: .id, price}"})).with(json!({"output": {"files": {"format": "parquet"}}}));
    job.run().assert_succeeded();
    let script = "import pyarrow.parquet as pq\nt = pq.read_table('out/part-00000.parquet')\nprint(*t.schema.types, t.to_pylist())";
    assert_eq!(
        CURRENT.script(&job.workspace, script),
        "int16 decimal128(3, 2) [{'key': 1, 'price': Decimal('1.50')}]\n"
    );
}

#[test]
fn csv_parts_have_the_columns_of_all_files() {
    let job = Job::new("csv", json!([{"jq": "del(.b)"}, {"grep": "[14]"}, {"jq": "select(.a != \"x\")"}]))
        .file("1.csv", "a,b\n1,2\n")
        .file("2.csv", "a,b,c\n4,5,6\n7,8,9\n")
        .with(json!({"output": {"files": {"format": "csv"}}}));
    assert_eq!(job.output(), "a,c\n1,\n4,6\n");
}

#[test]
fn a_table_is_created_from_the_columns_that_the_mappers_leave() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE source (id int PRIMARY KEY, name varchar(5), other text); INSERT INTO source VALUES (1, 'a', ''), (2, 'b', '')");
    let tables = json!({"input": Db::spec(json!({"table": "source"})), "output": Db::spec(json!({"table": "copy", "create": true}))});
    let mappers = json!({"mappers": [{"jq": "del(.other)"}, {"grep": "b"}, {"jq": "{id, label: .name}"}]});
    db.workspace.run(merged(tables, mappers)).assert_succeeded();
    assert_eq!(db.sql("SELECT id, label, pg_typeof(label) FROM copy"), ["2|b|character varying"]);
}

#[test]
fn arrays_pass_from_one_function_to_the_next() {
    let same = python_with_arrow("def map_arrow(rows): return rows");
    let job = of_parquet(json!({})).with(json!({"mappers": [same, {"jq": "select(.id > 0) | {blob, price}"}, same]}));
    let job = job.with(json!({"output": {"files": {"format": "parquet"}}}));
    job.run().assert_succeeded();
    let script = "import pyarrow.parquet as pq\nprint(pq.read_table('out/part-00000.parquet').to_pylist())";
    assert_eq!(CURRENT.script(&job.workspace, script), "[{'blob': b'\\xff', 'price': Decimal('1.50')}]\n");
}

#[test]
fn no_value_changes_on_its_way_from_one_function_to_the_next() {
    let then_repr = |source: &str| {
        let mappers = json!([python_with_arrow(source), {"grep": "."}, python("def map(row): return repr(row)")]);
        of_parquet(json!({})).with(json!({"mappers": mappers}))
    };
    let of_column = |column| format!("def map(row): return {{'a': [row['{column}']]}}");
    for source in ["blob", "day", "price"].map(of_column).into_iter().chain(["def map_arrow(rows): return rows".into()])
    {
        then_repr(&source).run().assert_failed("BadOutput", "mappers[0]: it gives bytes");
    }
    let floats = "import numpy\ndef map(row): return {'v': numpy.array([row['id']], 'float32')}";
    assert_eq!(then_repr(floats).output(), "{'v': [0.0]}\n{'v': [1.0]}\n");
}

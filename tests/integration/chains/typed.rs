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

const VALUES: &str = "
from datetime import *
from decimal import Decimal
west = timezone(timedelta(hours=-5))
VALUES = {
    'bytes': [b'', b'\\xff' * 300], 'text': ['2026-01-02', '/w==', 'mapjob:value', None, 1, 0.5],
    'decimals': {'a': [Decimal(text) for text in ('1.50', '-0', '1E+3', 'NaN', '0.' + '1' * 50)]},
    'times': [date.min, datetime.max, datetime(2026, 1, 2, tzinfo=west), time(1), time(1, 2, 3, 4, west)],
    'durations': [timedelta(0), timedelta(microseconds=-1), timedelta.max, timedelta.min],
    'floats': [float('nan'), float('-inf')], 'keys': {date(2026, 1, 2): b'a', b'b': 1},
}
";

#[test]
fn the_next_function_gets_the_same_values() {
    let gives = python(&format!("{VALUES}def map(line): return [VALUES, {{'a': 1}}, line]"));
    let each = "'same' if repr(row) == repr(VALUES) else repr(row)";
    let passes = [
        python("def map(row): return row"),
        python("async def map(row): return row"),
        merged(python("def map_batch(rows): return rows"), json!({"journal": true})),
    ];
    for passes in passes {
        let job = Job::new("lines", json!([gives, passes, python(&format!("{VALUES}def map(row): return {each}"))]));
        assert_eq!(job.file("a", "x\n").output(), "same\n{'a': 1}\n'x'\n", "{passes}");
    }
}

#[test]
fn values_pass_between_arrays_and_rows() {
    let arrays = python_with_arrow("def map_arrow(rows): return rows");
    let tells = python("def map(row): return repr(list(row.values()))");
    let job = of_parquet(json!({})).with(json!({"mappers": [python("def map(row): return row"), arrays, tells]}));
    assert!(job.output().ends_with("[1, 2, b'\\xff', datetime.date(2026, 1, 2), Decimal('1.50')]\n"));

    let source = "
import numpy as np, pandas as pd
def map(line):
    days = np.array(['2026-01-02', 'NaT'], 'datetime64[D]')
    return dict(a=np.array([], 'f4'), b=b'', c=days, d=pd.Timestamp(0), e=pd.NaT, f=np.timedelta64(2, 's'))";
    let job = Job::new("lines", json!([python_with_arrow(source), tells])).file("a", "x\n");
    let times = "[datetime.date(2026, 1, 2), None], datetime.datetime(1970, 1, 1, 0, 0), None";
    assert_eq!(job.output(), format!("[[], b'', {times}, datetime.timedelta(seconds=2)]\n"));
}

#[test]
fn nan_stays_a_float_and_only_a_functions_marks_are_read() {
    let tells = python("def map(row): return repr(row)");
    let arrays = "import pyarrow as pa\ndef map_arrow(rows): return pa.table({'v': [0.5, float('inf')]})";
    let job = of_parquet(json!({})).with(json!({"mappers": [python_with_arrow(arrays), tells]}));
    assert_eq!(job.output(), "{'v': 0.5}\n{'v': inf}\n");
    let array = python_with_arrow("import numpy\ndef map(line): return {'v': numpy.array([0.5, numpy.inf], 'f4')}");
    assert_eq!(Job::new("lines", json!([array, tells])).file("a", "x\n").output(), "{'v': [0.5, inf]}\n");

    let after =
        |first: Value| Job::new("jsonl", json!([first, tells])).file("a", "{\"mapjob:value\":[\"bytes\",\"\"]}\n");
    assert_eq!(after(json!({"command": ["cat"]})).output(), "{'mapjob:value': ['bytes', '']}\n");
    after(python("def map(row): return row")).run().assert_failed("TooManyBadRecords", "");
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

#[test]
fn a_table_keeps_its_types_through_a_filter_that_sees_its_usual_json() {
    let db = Db::new(Server::Postgres);
    db.sql(
        "CREATE TABLE t (id smallint, sum numeric, sums numeric[], grid int[][], at timestamptz, token uuid); INSERT INTO t \
         SELECT n, n * 1.5, ARRAY[n * 0.5], ARRAY[[n]], to_timestamp(n), md5('')::uuid FROM generate_series(1, 20) AS n",
    );
    let tests = [".sum > 9", ".sums[0] == 4", ".grid[0][0] < 3", r#".at >= "1970-01-01T00:00:19+00:00""#];
    for (number, (test, count)) in tests.into_iter().zip([14, 1, 2, 2]).enumerate() {
        let mappers = json!([{"jq": "del(.token)"}, {"jq": format!("select({test}) | {{key: .id, sum, at}}")}]);
        let output = json!({"files": {"path": format!("out{number}"), "format": "parquet"}});
        let input = Db::spec(json!({"table": "t", "splits": 1}));
        db.workspace.run(json!({"input": input, "mappers": mappers, "output": output})).assert_succeeded();
        let script =
            format!("import pyarrow.parquet as pq\nt = pq.read_table('out{number}')\nprint(*t.schema.types, len(t))");
        assert_eq!(CURRENT.script(&db.workspace, &script), format!("int16 string timestamp[us, tz=+00:00] {count}\n"));
    }
}

#[test]
fn a_chosen_column_keeps_the_metadata_of_its_field() {
    let job = Job::new("parquet", json!([{"jq": "select(.a > 0) | {b: .a}"}]));
    let job = job.with(json!({"output": {"files": {"format": "parquet"}}}));
    let write = "import os, pyarrow as pa, pyarrow.parquet as pq\nos.mkdir('in')\n\
                 pq.write_table(pa.table([[1]], pa.schema([pa.field('a', 'int8', metadata={'unit': 'kg'})])), 'in/a.parquet')";
    CURRENT.script(&job.workspace, write);
    job.run().assert_succeeded();
    let read =
        "import pyarrow.parquet as pq\nprint(pq.read_schema('out/part-00000.parquet').field('b').metadata[b'unit'])";
    assert_eq!(CURRENT.script(&job.workspace, read), "b'kg'\n");
}

#[test]
fn bytes_and_vectors_of_a_function_reach_parquet_alike_with_and_without_text() {
    let source = r#"
import numpy
def map(row):
    n = row['id']
    vector = numpy.array([n / 3, float('nan'), -0.0][:n % 4], 'float32')
    if n % 7 == 0:
        yield {'id': n}
        yield '{"id": -1}\n{"id": -2}'
    yield {'vector': vector if n != ODD else [1.5], 'id': n, 'data': bytes([6, 10, n]) * (n % 3) if n % 5 else None}
"#;
    let columns = [("data", "binary"), ("id", "int32"), ("vector", "list<float32>")];
    let schema = columns.map(|(name, kind)| json!({"name": name, "type": kind}));
    for odd in [0, 50] {
        // A job that allows bad records takes each result as a line.
        let [typed, by_text] = [0, 1].map(|max| {
            let job = Job::new("jsonl", json!([python_with_arrow(&source.replace("ODD", &odd.to_string()))]))
                .file("a", super::rows(1..99))
                .with(
                    json!({"output": {"files": {"format": "parquet", "schema": schema}}, "badRecords": {"max": max}}),
                );
            job.run().assert_succeeded();
            CURRENT.script(&job.workspace, "import pyarrow.parquet as pq\nprint(pq.read_table('out').to_pylist())")
        });
        assert_eq!(typed, by_text);
        assert!(
            typed.contains(r"{'data': b'\x06\n\x02\x06\n\x02', 'id': 2, 'vector': [0.6666666865348816, nan]}"),
            "{typed}"
        );
    }
}

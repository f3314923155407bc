//! The types of a new table hold every value.

use serde_json::{Value, json};

use super::{columns, job, key, of_files, rows};
use crate::python::CURRENT;
use crate::support::Ran;
use crate::tables::server::{Db, Server, sorted};

/// Its keys differ only in case, in an accent and in a space at the end.
const POSTGRES: &str = r#"
    CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN cents AS numeric(7,2);
    CREATE TABLE source (part varchar(3), name text, small smallint, big bigint, price numeric(12,4), wide numeric(60,20),
      free numeric, ratio real, exact float8, ok boolean, day date, clock time(3), seen timestamp, at timestamptz,
      span interval, bytes bytea, doc jsonb, id uuid, list int[], grid text[][], mood mood, cost cents, net inet,
      PRIMARY KEY (part, name));
    INSERT INTO source VALUES ('x', 'a', -32768, 9223372036854775807, 12345678.0001,
      1234567890123456789012345678901234567890.00000000000000000001, 1e-50, 0.1, 0.30000000000000004, true, '0001-01-01',
      '23:59:59.999', '9999-12-31 23:59:59.999999', '1901-01-01 00:00:00.000001+00', '1 year 2 days 0.5 seconds', '\x00ff',
      '{"n": 1.00000000000000000001}', '00000000-0000-0000-0000-000000000001', '{1,NULL}', '{{a},{😀}}', 'glad', 1.5,
      '10.0.0.0/8');
    INSERT INTO source (part, name, doc) VALUES ('x', 'A', '"word"'), ('x', 'á', 'null'), ('x', 'a ', NULL)"#;

const MYSQL: &str = r#"
    CREATE TABLE source (name varchar(20) COLLATE utf8mb4_bin, bytes varbinary(4), tiny tinyint, big bigint unsigned,
      price decimal(12,4), wide decimal(65,30), ratio float, exact double, bits bit(64), year year, day date,
      clock time(3), seen datetime(6), at timestamp(6) NULL, old char(3) CHARACTER SET latin1, body mediumtext,
      mood enum('sad', 'it''s \\'), doc json, PRIMARY KEY (name, bytes)) CHARACTER SET utf8mb4;
    INSERT INTO source VALUES ('a', X'00', -128, 18446744073709551615, 12345678.0001,
      12345678901234567890123456789012345.000000000000000000000000000001, 0.1, 0.30000000000000004, ~0, 2155,
      '1000-01-01', '-838:59:58.999', '9999-12-31 23:59:59.999999', '2001-01-01 00:00:00.000001', 'é', '😀 ', 2, '{"n": 1}');
    INSERT INTO source (name, bytes) VALUES ('A', X'00'), ('á', X'00'), ('a', X'0000')"#;

fn filled(server: Server) -> Db {
    let db = Db::new(server);
    db.sql(server.pick(POSTGRES, MYSQL));
    db
}

fn exported(db: &Db, table: &str) -> Vec<String> {
    sorted(db.export(json!({"table": table})))
}

fn copy(from: &Db, source: &str, to: &Db, table: &str) -> Ran {
    from.workspace.secret("other", [("uri", to.uri())]);
    let output = json!({"database": {"secretName": "other", "table": table}});
    from.workspace.run(job(json!({"input": {"database": {"table": source}}, "output": output})))
}

#[test]
fn a_copy_on_the_same_server_has_the_types_of_its_table_or_query() {
    Server::at_once(Server::ENGINES, |server| {
        let db = filled(server);
        db.workspace.run(job(json!({}))).assert_succeeded();
        assert_eq!(columns(&db, "copy"), columns(&db, "source"));
        assert_eq!(key(&db, "copy"), key(&db, "source"));
        assert_eq!(exported(&db, "copy"), exported(&db, "source"));

        let extra = server.pick("ROW(1, 2) AS pair", "price / 3 AS third, NULL AS nothing");
        let query = format!("SELECT source.*, {extra} FROM source");
        let changes = json!({"input": {"database": {"table": null, "query": query}}, "output": {"database": {"table": "result"}}});
        db.workspace.run(job(changes)).assert_succeeded();
        assert_eq!(columns(&db, "result")[..8], columns(&db, "source")[..8]);
        let documents =
            |records: Vec<String>| sorted(records.iter().map(|record| record.replace(['\\', '"'], "")).collect());
        assert_eq!(documents(exported(&db, "result")), documents(db.export(json!({"query": query}))));
    });
}

#[test]
fn rows_come_back_unchanged_from_a_new_table_on_every_other_server() {
    Server::at_once(Server::ENGINES, |server| {
        let db = filled(server);
        for other in Server::ENGINES {
            let there = Db::new(other);
            copy(&db, "source", &there, "copy").assert_succeeded();
            assert_eq!(key(&there, "copy"), key(&db, "source"));
            let back = format!("back_{other:?}").to_lowercase();
            db.sql(
                &server.pick(format!("CREATE TABLE {back} (LIKE source)"), format!("CREATE TABLE {back} LIKE source")),
            );
            copy(&there, "copy", &db, &back).assert_succeeded();
            assert_eq!(exported(&db, &back), exported(&db, "source"), "from {other:?}");
        }
    });
}

#[test]
fn a_value_that_the_other_server_has_no_form_for_fails_its_split() {
    let db = Db::new(Server::Postgres);
    let values = [
        "'0044-03-15 BC'::date",
        "'infinity'::timestamp",
        "'NaN'::float8",
        "'NaN'::numeric(5,2)",
        "'a' || repeat(' ', 800)",
    ];
    Server::at_once(Server::MYSQLS, |server| {
        let there = Db::new(server);
        db.workspace.secret(&format!("{server:?}").to_lowercase(), [("uri", there.uri())]);
        for (number, value) in values.iter().enumerate() {
            let input = json!({"table": null, "query": format!("SELECT {value} AS value")});
            let output = json!({"secretName": format!("{server:?}").to_lowercase(), "table": format!("t{number}"), "primaryKey": ["value"]});
            let spec = job(json!({"input": {"database": input}, "output": {"database": output}}));
            db.workspace.run(spec).assert_failed("BadOutput", "\"value\"");
        }
    });
}

#[test]
fn parquet_gives_its_types_and_a_nanosecond_is_not_rounded_away() {
    let script = "import datetime as dt, decimal, os, pyarrow as pa, pyarrow.parquet as pq
os.makedirs('in/day=1'); os.makedirs('fine')
pq.write_table(pa.table({'id': pa.array([1], pa.int32())}), 'in/day=1/a.parquet')
pq.write_table(pa.table({
  'id': [2**40], 'big': pa.array([2**64 - 1], pa.uint64()), 'price': pa.array([decimal.Decimal('1.50')], pa.decimal256(50, 2)),
  'seen': pa.array([1000], pa.timestamp('ns')), 'word': pa.array(['é']).dictionary_encode(), 'list': [[1, 2]],
  'rows': [[[1], [2, 3]]], 'pair': [{'a': 1}], 'span': [dt.timedelta(seconds=90)]}), 'in/day=1/b.parquet')
pq.write_table(pa.table({'id': [3], 'seen': pa.array([1001], pa.timestamp('ns'))}), 'fine/c.parquet')";
    Server::at_once(Server::ENGINES, |server| {
        let db = Db::new(server);
        CURRENT.script(&db.workspace, script);
        let mut spec = of_files("parquet", json!({}));
        db.workspace.run(spec.clone()).assert_succeeded();
        let full = format!(
            "1099511627776|18446744073709551615|1.50|1970-01-01 00:00:00.000001|é|{}|[[1],[2,3]]|{{\"a\":1}}|{}|1",
            server.pick("{1,2}", "[1,2]"),
            server.pick("00:01:30", "PT90S"),
        );
        assert_eq!(rows(&db), ["1|∅|∅|∅|∅|∅|∅|∅|∅|1", &full]);
        spec["input"]["files"]["paths"] = json!(["fine"]);
        db.workspace.run(spec).assert_failed("BadOutput", r#"column "seen": the value has more digits"#);
    });
}

#[test]
fn every_type_of_a_schema_gives_back_what_was_loaded() {
    let declared = [
        ("string", json!("😀 ")),
        ("int8", json!(-128)),
        ("uint8", json!(255)),
        ("uint16", json!(65535)),
        ("uint32", json!(u32::MAX)),
        ("int64", json!(i64::MIN)),
        ("uint64", json!(u64::MAX)),
        ("float32", json!(0.1)),
        ("float64", json!(0.300_000_000_000_000_04)),
        ("decimal(38,2)", json!(1.25)),
        ("date", json!("1000-01-01")),
        ("time", json!("23:59:59.999999")),
        ("timestamp_local", json!("2100-01-01T00:00:00.000001")),
        ("binary", json!("AP8=")),
        ("json", json!("word")),
        ("list<string>", json!(["", null, "a,b"])),
        ("struct<a: int32>", json!({"a": 1})),
        ("map<string, int32>", json!({"b": 2})),
    ];
    let schema: Vec<_> = declared.iter().map(|(kind, _)| json!({"name": kind, "type": kind})).collect();
    let record: Value = declared.into_iter().collect();
    Server::at_once(Server::ENGINES, |server| {
        let db = Db::new(server);
        db.load(&[record.to_string()], json!({"table": "copy", "create": true, "schema": schema})).assert_succeeded();
        assert_eq!(serde_json::from_str::<Value>(&exported(&db, "copy")[0]).unwrap(), record);
    });
}

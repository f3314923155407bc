//! Values whose JSON is a string, though they are no text: bytes, far dates, and floats that are not finite.

use serde_json::{Value, json};

use super::server::{Db, Server};
use crate::support::Ran;

/// A table `source` of these values in the column `v`, numbered from 1, and an empty one, `t`.
fn tables(from: &str, to: &str, values: &str) -> Db {
    let db = Db::new(Server::Postgres);
    db.sql(&format!("CREATE TABLE source (id serial PRIMARY KEY, v {from}); CREATE TABLE t (id int, v {to})"));
    db.sql(&format!("INSERT INTO source (v) SELECT unnest('{{{values}}}'::{from}[])"));
    db
}

fn table(name: &str) -> Value {
    Db::spec(json!({ "table": name }))
}

fn load(db: &Db, input: Value, mapper: Value) -> Ran {
    db.sql("TRUNCATE t; DROP TABLE IF EXISTS mapjob_ledger");
    db.workspace.run(json!({"input": input, "mapper": mapper, "output": table("t"), "maxAttempts": 1}))
}

fn mapped(db: &Db, input: Value, filter: &str, column: &str) -> Vec<String> {
    load(db, input, json!({ "jq": filter })).assert_succeeded();
    db.sql(&format!("SELECT {column} FROM t ORDER BY id"))
}

#[test]
fn a_float_that_is_not_finite_is_never_joined_or_repeated() {
    for kind in ["float8", "numeric"] {
        let db = tables(kind, kind, "1.5, NaN, Infinity, -Infinity");
        for filter in [".v *= -1", ".v += .v", ".v |= 2 * .", "{id, v: (.v / .v)}", ".v -= 1"] {
            load(&db, table("source"), json!({ "jq": filter })).assert_failed("InvalidSpec", "NaN or an infinity");
        }
        assert_eq!(mapped(&db, table("source"), "(.v | numbers) *= 2", "v"), ["3", "NaN", "Infinity", "-Infinity"]);
        assert_eq!(mapped(&db, table("source"), "select(.v | isnan)", "id"), ["2"]);
        assert_eq!(mapped(&db, table("source"), "select(.v | isinfinite)", "id"), ["3", "4"]);
    }
}

#[test]
fn a_zero_keeps_its_sign_through_python() {
    let db = tables("float8", "float8", "-0, 0");
    load(&db, table("source"), json!({"python": {"source": "def map(row): return row"}})).assert_succeeded();
    assert_eq!(db.sql("SELECT v FROM t ORDER BY id"), ["-0", "0"]);
}

#[test]
fn far_dates_compare_as_dates_and_load_back_from_parquet() {
    for kind in ["date", "timestamp", "timestamptz"] {
        let db = tables(kind, kind, "2500-01-01 BC, 0001-12-31 BC, 2026-01-01, 2030-01-01, 10000-01-01");
        let export = json!({"input": table("source"), "output": {"files": {"path": "out/", "format": "parquet"}}});
        db.workspace.run(export).assert_succeeded();
        for input in [table("source"), json!({"files": {"paths": ["out/"], "format": "parquet"}})] {
            assert_eq!(mapped(&db, input.clone(), ".", "*"), db.sql("SELECT * FROM source ORDER BY id"));
            for (condition, ids) in [(r#"> "2026-01-01""#, ["4", "5"]), (r#"< "1900""#, ["1", "2"])] {
                for end in ["", " | {id: (.id + 0)}"] {
                    assert_eq!(
                        mapped(&db, input.clone(), &format!("select(.v {condition}){end}"), "id"),
                        ids,
                        "{kind}"
                    );
                }
            }
        }
    }
}

#[test]
fn text_becomes_bytes_only_in_the_way_that_the_job_names() {
    let db = tables("text", "bytea", "John, NULL");
    for mapper in [Value::Null, json!({"jq": "select(.id > 0) | {id, v}"})] {
        load(&db, table("source"), mapper).assert_failed("InvalidSpec", "is text in the input and bytes in the output");
    }
    let stored = |change: &str| {
        let filter = format!(r#"(."v" | strings) |= {change}"#);
        mapped(&db, table("source"), &filter, "coalesce(encode(v, 'hex'), 'none')")
    };
    assert_eq!(stored("@base64"), ["4a6f686e", "none"]);
    assert_eq!(stored("."), ["268867", "none"]);
    assert_eq!(stored(r#""\\x" + md5"#)[0], db.sql("SELECT md5('John')")[0]);
    load(&db, table("source"), json!({"jq": "(.v | strings) |= sha256"})).assert_failed("BadOutput", "hex digits");
}

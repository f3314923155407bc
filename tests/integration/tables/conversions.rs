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

#[test]
fn bytes_are_hashed_as_bytes_and_become_text_only_in_the_way_that_the_job_names() {
    let db = tables("bytea", "text", r"John, \\xff00");
    load(&db, table("source"), Value::Null)
        .assert_failed("InvalidSpec", "is bytes in the input and text in the output");
    let digests = db.sql("SELECT md5(v) || encode(sha256(v), 'hex') FROM source ORDER BY id");
    for input in both_inputs(&db) {
        assert_eq!(mapped(&db, input.clone(), "{id, v: (.v // \"\" | md5 + sha256)}", "v"), digests);
        assert_eq!(mapped(&db, input.clone(), "select(.id == 1) | .v |= @base64d", "v"), ["John"]);
        load(&db, input, json!({"jq": ".v |= @base64d"})).assert_failed("TooManyBadRecords", "");
    }
}

/// The table `source`, and a copy of it in Parquet.
fn both_inputs(db: &Db) -> [Value; 2] {
    let export = json!({"input": table("source"), "output": {"files": {"path": "out/", "format": "parquet"}}});
    db.workspace.run(export).assert_succeeded();
    [table("source"), json!({"files": {"paths": ["out/"], "format": "parquet"}})]
}

#[test]
fn jq_computes_with_decimal_columns_as_the_database_does() {
    for kind in ["numeric(10,2)", "numeric(38,2)"] {
        let large = if kind.contains("38") { "123456789012345678901234567.89" } else { "0" };
        let db = tables(kind, "numeric", &format!("19.99, 0.10, -2.50, 1.15, 3, {large}"));
        for input in both_inputs(&db) {
            for (filter, sql) in [
                (".v * 100 | floor", "floor(v * 100)"),
                ("(.v * 1.1 + 0.2 - .id) / 8", "(v * 1.1 + 0.2 - id) * 0.125"),
                ("[.v, .v, .v] | add | -. * 10 | round / 10", "round(-3 * v, 1)"),
                ("if .v * 3 == 0.3 then 1 else .v | ceil end", "CASE WHEN v * 3 = 0.3 THEN 1 ELSE ceil(v) END"),
            ] {
                let expected = db.sql(&format!("SELECT trim_scale({sql}) FROM source ORDER BY id"));
                assert_eq!(mapped(&db, input.clone(), &format!("{{id, v: ({filter})}}"), "v"), expected, "{filter}");
            }
            assert_eq!(mapped(&db, input.clone(), "select(.v * 3 == 0.3)", "id"), ["2"]);
            load(&db, input, json!({"jq": "select(.id == 1) | .v *= 100", "processes": 2})).assert_succeeded();
            assert_eq!(db.sql("SELECT v FROM t"), ["1999"]);
        }
    }
}

#[test]
fn tonumber_does_not_turn_a_columns_nan_or_infinity_into_another_value() {
    let db = tables("float8", "float8", "1.5, NaN, -Infinity");
    load(&db, table("source"), json!({"jq": ".v |= tonumber"})).assert_failed("TooManyBadRecords", "");
    assert_eq!(mapped(&db, table("source"), ".v |= (tonumber? // .)", "v"), ["1.5", "NaN", "-Infinity"]);
}

#[test]
fn an_array_within_a_list_of_documents_is_a_document() {
    let db = tables("jsonb", "jsonb[]", "1");
    db.sql("ALTER TABLE source ALTER v TYPE jsonb[] USING ARRAY['[1]', '[2]']::jsonb[]");
    for input in both_inputs(&db) {
        for filter in [".", ".v = [[1], [2]]"] {
            assert_eq!(mapped(&db, input.clone(), filter, "v"), ["{[1],[2]}"]);
        }
    }
    db.sql("UPDATE source SET v = '{{1},{2}}'");
    assert_eq!(mapped(&db, table("source"), ".", "v"), ["{{1},{2}}"]);
}

#[test]
fn a_later_mapper_computes_exactly_with_decimals_and_does_not_guess_at_bytes() {
    let run = |db: &Db, first: Value, last: &str| {
        db.sql("TRUNCATE t; DROP TABLE IF EXISTS mapjob_ledger");
        db.workspace.run(json!({"input": table("source"), "mappers": [first, {"jq": last}], "output": table("t")}))
    };
    let db = tables("numeric", "numeric", "1.15");
    for first in [json!({"jq": ". + {k: 1}"}), json!({"jq": "{id, w: (.v + 0)}"}), json!({"command": ["cat"]})] {
        run(&db, first, "{id, v: ((.v // .w) * 100 | floor)}").assert_succeeded();
        assert_eq!(db.sql("SELECT v FROM t"), ["115"]);
    }
    let db = tables("bytea", "text", "John");
    run(&db, json!({"jq": ". + {k: 1}"}), "{id, v: (.v | md5)}").assert_failed("InvalidSpec", "is still bytes");
    run(&db, json!({"jq": "{id, w: (.v | @base64d)}"}), "{id, \"V\": (.w | md5)}").assert_succeeded();
    assert_eq!(db.sql("SELECT v FROM t"), db.sql("SELECT md5('John')"));
}

#[test]
fn a_filter_gets_the_same_from_a_tables_typed_rows_as_from_its_text() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let (time, bytes, odd) = server.pick(("timestamp", "bytea", "infinity"), ("date", "blob", "2026-01-03"));
        db.sql(&format!(
            "CREATE TABLE t (id int, part varchar(5), price decimal(9,2), seen {time}, data {bytes}, is_paid bool, \
             PRIMARY KEY (id, part)); INSERT INTO t VALUES (1, 'é\"', -0.5, '0099-01-02 00:00:00.0', 'ab', TRUE), \
             (2, '', NULL, NULL, NULL, NULL), (3, 'c', 7, '{odd}', '', FALSE), (4, 'd', 1, '2026-01-01', 'x', TRUE)"
        ));
        let run = |processes: u32| {
            let [out, bad] = ["out", "bad"].map(|name| format!("{name}{processes}"));
            let filter = r#"if .id == 2 then error else ., "\(.price) \(.seen) \(.data)" end"#;
            let mapper = json!({"jq": filter, "processes": processes});
            let spec = json!({"input": table("t"), "mapper": mapper, "output": {"files": {"path": out}},
                "badRecords": {"max": 1, "path": bad}});
            db.workspace.run(spec).assert_succeeded();
            let kept = std::fs::read_dir(db.workspace.path().join(&bad)).unwrap().flatten();
            let kept = kept.filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect::<String>();
            (String::from_utf8(db.workspace.parts(&out)).unwrap(), kept)
        };
        // Threads take only text.
        let typed = run(1);
        assert_eq!(typed, run(2));
        assert!(typed.0.lines().count() == 6 && typed.1.contains("[2,"), "{typed:?}");
    }
}

#[test]
fn typed_timestamps_compare_and_typed_decimals_load_as_in_the_database() {
    let db = tables("timestamp", "numeric(6,2)", "NULL, 2026-01-02");
    db.sql("INSERT INTO source (v) SELECT timestamp '2026-01-01' + n * 37 % 50 * interval '1 hour' FROM generate_series(1, 99) n");
    for input in both_inputs(&db) {
        for (operator, sql) in [("<", "<"), (">=", ">="), ("==", "="), ("!=", "<>")] {
            for time in ["2026-01-02", "2026-01-01T07:00:00.0"] {
                let filter = format!(r#"{{id, v: (if .v {operator} "{time}" then 0.5 else .id + 1 end)}}"#);
                let value = format!("CASE WHEN coalesce(v, '-infinity') {sql} '{time}' THEN 0.5 ELSE id + 1 END");
                let expected = db.sql(&format!("SELECT ({value})::numeric(6,2) FROM source ORDER BY id"));
                assert_eq!(mapped(&db, input.clone(), &filter, "v"), expected, "{filter}");
            }
        }
        load(&db, input, json!({"jq": "{id, v: (.id + 9999)}"})).assert_failed("BadOutput", "column \"v\"");
    }
}

//! Records into a table's rows.

use serde_json::json;

use super::server::{Db, Server};

fn scores(server: Server) -> Db {
    let db = Db::new(server);
    db.sql(
        "CREATE TABLE scores (id int PRIMARY KEY, name varchar(3) NOT NULL, score int DEFAULT 7, note text, \
         CONSTRAINT fair CHECK (score < 100))",
    );
    db
}

fn rows(db: &Db) -> Vec<String> {
    db.sql("SELECT * FROM scores ORDER BY id")
}

#[test]
fn keys_may_be_left_out_or_come_in_any_order() {
    for server in Server::ALL {
        let db = scores(server);
        let lines = [
            r#"{"name":"a","id":1}"#,
            "",
            r#" {"ID":2.0,"score":null,"name":"b","note":{"x":1}}"#,
            "{\"id\":\"3\",\"name\":\"\",\"score\":0}\r",
        ];
        db.load(&lines, json!({"table": "scores"})).assert_succeeded();
        assert_eq!(rows(&db), ["1|a|7|∅", "2|b|∅|{\"x\":1}", "3||0|∅"]);
    }
}

#[test]
fn csv_cells_load_into_any_type_and_an_empty_one_is_null_unless_it_is_text() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let stamp = server.pick("timestamp", "datetime");
        db.sql(&format!("CREATE TABLE t (id int, ok boolean, price decimal(6,2), seen {stamp}, doc json, word text)"));
        let csv = "id,ok,price,seen,doc,word\n1,true,9.5,2026-01-02T03:04:05+02:00,\"{\"\"a\"\": 1}\",x\n2,,,,,\n";
        db.workspace.write("in.csv", csv);
        let input = json!({"files": {"paths": ["in.csv"], "format": "csv"}});
        db.workspace.run(json!({"input": input, "output": Db::spec(json!({"table": "t"}))})).assert_succeeded();
        let full = format!("1|{}|9.50|2026-01-02 01:04:05|{{\"a\": 1}}|x", server.pick("t", "1"));
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), [full.as_str(), "2|∅|∅|∅|∅|"]);
    }
}

#[test]
fn an_offset_is_never_dropped_and_a_date_never_guessed() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql(&format!("CREATE TABLE t (seen {}, day date)", server.pick("timestamp", "datetime")));
        let load = |records: &[(&str, &str)]| {
            let lines: Vec<_> = records.iter().map(|&(column, text)| json!({column: text}).to_string()).collect();
            db.load(&lines, json!({"table": "t"}))
        };
        let same =
            ["2026-01-01 00:00:00 -0500", "2026-01-01 00:00 -05", "2026-01-01 05:00:00 UTC", "2026-01-01T05:00Z"];
        load(&same.map(|text| ("seen", text))).assert_succeeded();
        load(&[("day", "2026-01-02T00:00:00")]).assert_succeeded();
        for record in [
            ("seen", "2026-01-01 00:00:00 EST"),
            ("seen", "01/Jan/2026:00:00:00 -0500"),
            ("day", "01/02/03"),
            ("day", "01-02-03"),
            ("day", "2026-01-01T23:00:00-05:00"),
        ] {
            load(&[record]).assert_failed("BadOutput", &format!("record 1: column {:?}", record.0));
        }
        assert_eq!(db.sql("SELECT DISTINCT * FROM t WHERE seen IS NOT NULL"), ["2026-01-01 05:00:00|∅"]);
        assert_eq!(db.sql("SELECT day FROM t WHERE seen IS NULL"), ["2026-01-02"]);
    }
}

#[test]
fn a_job_does_not_map_the_rows_that_it_adds_to_its_own_input() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 100)");
    let run = |input| {
        let (input, output) = (Db::spec(input), Db::spec(json!({"table": "t"})));
        db.workspace.run(json!({"input": input, "mapper": {"jq": ".id += 1000"}, "output": output, "parallelism": 1}))
    };
    run(json!({"table": "t", "splits": 4})).assert_failed("InvalidSpec", "consistency: Snapshot");
    run(json!({"table": "t", "splits": 4, "consistency": "Snapshot"})).assert_succeeded();
    assert_eq!(db.sql("SELECT count(*), max(id) FROM t"), ["200|1100"]);
}

#[test]
fn a_record_that_does_not_fit_is_named_without_its_values_and_nothing_is_written() {
    for server in Server::ENGINES {
        let db = scores(server);
        for (line, cause) in [
            (r#"{"id":2,"name":"private"}"#, "column \"name\": the value is too long"),
            (r#"{"id":2,"name":"b","score":"private"}"#, "column \"score\": the value is not a whole number"),
            (r#"{"id":2,"name":"b","score":1.5}"#, "column \"score\": the value is not a whole number"),
            (r#"{"id":99999999999,"name":"b"}"#, "column \"id\": the number is out of range"),
            (r#"{"id":2,"nmae":"private"}"#, "there is no column \"nmae\""),
            (r#"{"id":2,"id":3}"#, "it sets column \"id\" twice"),
            (r#"["private"]"#, "it is not one JSON object"),
            (r#"{"id":1,"name":"b","note":"private"}"#, "duplicate key"),
            (r#"{"id":2,"name":null,"note":"private"}"#, server.pick("column \"name\" cannot", "Column 'name' cannot")),
            (r#"{"id":2,"name":"b","score":100,"note":"private"}"#, ""),
        ] {
            let ran =
                db.load(&[r#"{"id":1,"name":"a"}"#, "", line, r#"{"id":4,"name":"d"}"#], json!({"table": "scores"}));
            ran.assert_failed("BadOutput", &format!("record 3: {cause}"));
            assert!(!ran.to_string().contains("private") && rows(&db).is_empty(), "{ran}");
        }
    }
}

#[test]
fn a_bad_value_is_found_in_a_later_batch_too() {
    for server in Server::ENGINES {
        let db = scores(server);
        let line = |id| {
            json!({"id": id, "name": if id == 2500 { "long" } else { "ok" }, "note": "x".repeat(1000)}).to_string()
        };
        let lines: Vec<_> = (1..=3000).map(line).collect();
        db.load(&lines, json!({"table": "scores"})).assert_failed("BadOutput", "record 2500: column \"name\"");
    }
}

#[test]
fn ignore_keeps_the_first_row_of_a_key_but_passes_over_no_other_error() {
    for server in Server::ENGINES {
        let db = scores(server);
        db.sql("INSERT INTO scores VALUES (1, 'old', 1, NULL)");
        let output = json!({"table": "scores", "onConflict": "Ignore"});
        let lines = [r#"{"id":1,"name":"new"}"#, r#"{"id":2,"name":"1st","score":2}"#, r#"{"id":2,"name":"2nd"}"#];
        db.load(&lines, output.clone()).assert_succeeded();
        db.load(&[r#"{"id":3,"name":null}"#], output.clone()).assert_failed("BadOutput", "record 1");
        db.load(&[r#"{"id":3,"name":"abcdef"}"#], output).assert_failed("BadOutput", "too long");
        assert_eq!(rows(&db), ["1|old|1|∅", "2|1st|2|∅"]);
    }
}

#[test]
fn update_sets_only_the_keys_given_as_if_record_by_record() {
    for server in Server::ALL {
        let db = scores(server);
        db.sql("INSERT INTO scores VALUES (1, 'old', 1, 'kept')");
        let output = json!({"table": "scores", "onConflict": "Update"});
        let lines = [
            r#"{"id":1,"score":10}"#,
            r#"{"id":2,"name":"new","score":20}"#,
            r#"{"id":1,"name":"mid","score":11}"#,
            r#"{"id":2,"note":"added"}"#,
            r#"{"id":1,"score":12}"#,
            r#"{"id":1}"#,
        ];
        db.load(&lines, output.clone()).assert_succeeded();
        db.load(&[r#"{"id":9,"score":1}"#], output).assert_failed("BadOutput", "record 1");
        assert_eq!(rows(&db), ["1|mid|12|kept", "2|new|20|added"]);
    }
}

#[test]
fn sparse_updates_in_any_mix_equal_the_same_applied_one_by_one() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (id int PRIMARY KEY, c0 int, c1 int, c2 int, c3 int DEFAULT -1)");
        let mut random = fastrand::Rng::with_seed(1);
        let mut expected = std::collections::BTreeMap::new();
        let mut lines = Vec::new();
        for number in 0..200 {
            let id = random.u8(..30);
            let row = expected.entry(id).or_insert(["∅", "∅", "∅", "-1"].map(String::from));
            let mut record = json!({"id": id});
            for at in (0..4).filter(|_| random.bool()) {
                (row[at], record[format!("c{at}")]) = (number.to_string(), number.into());
            }
            lines.push(record.to_string());
        }
        db.load(&lines, json!({"table": "t", "onConflict": "Update"})).assert_succeeded();
        let expected: Vec<_> = expected.iter().map(|(id, row)| format!("{id}|{}", row.join("|"))).collect();
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), expected);
    }
}

#[test]
fn serial_and_computed_columns_load_back_and_an_update_finds_the_key_that_records_carry() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql(&format!(
            "CREATE TABLE t (id int {} PRIMARY KEY, mail varchar(9) UNIQUE, n int, twice int GENERATED ALWAYS AS (n * 2) STORED)",
            server.pick("GENERATED ALWAYS AS IDENTITY", "AUTO_INCREMENT")
        ));
        db.load(&[r#"{"id":0,"mail":"a","n":1,"twice":2}"#], json!({"table": "t"})).assert_succeeded();
        let update = json!({"table": "t", "onConflict": "Update"});
        db.load(&[r#"{"mail":"b","n":2}"#, r#"{"mail":"a","n":5}"#], update).assert_succeeded();
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["0|a|5|10", "1|b|2|4"]);
    }
}

#[test]
fn a_table_that_cannot_take_the_rows_is_refused_at_planning() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let unsafe_table = server.pick("VIEW lax AS SELECT 1 AS id", "TABLE lax (id int) ENGINE = MyISAM");
        db.sql(&format!("CREATE TABLE keyless (id int); CREATE {unsafe_table}"));
        for (output, reason, part) in [
            (json!({"table": "absent"}), "QueryFailed", "output table absent: it does not exist"),
            (json!({"table": "lax"}), "UnsupportedStore", "exactly once"),
            (json!({"table": "keyless", "onConflict": "Update"}), "InvalidSpec", "primary key"),
        ] {
            db.load(&[r#"{"id":1}"#], output).assert_failed(reason, part);
        }
    }
}

#[test]
fn a_table_is_copied_between_engines() {
    let (from, to) = (Db::new(Server::PgBouncer), Db::new(Server::MySql));
    from.sql("CREATE TABLE t (id int PRIMARY KEY, ok boolean, seen timestamptz, raw bytea, tags text[])");
    from.sql(r"INSERT INTO t VALUES (1, true, '2026-01-01 00:00+00', '\x41', '{a}'), (2, NULL, NULL, NULL, NULL)");
    to.sql("CREATE TABLE t (id int PRIMARY KEY, ok boolean, seen datetime, raw blob, tags json)");
    from.workspace.secret("other", [("uri", to.uri())]);
    let output = json!({"database": {"secretName": "other", "table": "t"}});
    from.workspace
        .run(json!({"input": Db::spec(json!({"table": "t", "splits": 2})), "output": output}))
        .assert_succeeded();
    assert_eq!(to.sql("SELECT * FROM t ORDER BY id"), [r#"1|1|2026-01-01 00:00:00|A|["a"]"#, "2|∅|∅|∅|∅"]);
}

#[test]
fn a_folders_column_is_loaded_if_the_table_has_it_and_else_left_out() {
    for server in Server::ENGINES {
        let db = scores(server);
        db.workspace.write("in/day=1/score=42/a.csv", "id,name\n1,a\n");
        let input = json!({"files": {"paths": ["in"], "format": "csv"}});
        db.workspace.run(json!({"input": input, "output": Db::spec(json!({"table": "scores"}))})).assert_succeeded();
        assert_eq!(rows(&db), ["1|a|42|∅"]);
    }
}

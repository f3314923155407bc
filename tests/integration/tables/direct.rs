//! Rows that go into a table with no stage.

use std::time::Duration;

use mapjob_databases::{TableOutput, TableWriter};
use mapjob_mapper::RecordWriter;
use mapjob_model::Reason;
use serde_json::{Value, json};

use super::commits::{commit, owned};
use super::server::{Db, RUNTIME, Server};
use crate::support::{Ran, Running};

fn loaded(output: &TableOutput, attempt: u32) -> TableWriter {
    let mut writer = RUNTIME.block_on(output.open_writer()).unwrap();
    writer.spare_the_stage().unwrap();
    writer.write_lines(format!("{{\"id\":1,\"attempt\":{attempt}}}\n").as_bytes()).unwrap();
    writer.finish().unwrap();
    writer
}

fn has_unseen_rows(db: &Db) -> bool {
    let uncommitted = "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SELECT count(*) FROM t";
    db.connect().sql(db.server.pick("SELECT pg_relation_size('t')", uncommitted)) != ["0"]
}

/// Copies the rows of a query, which is read as typed rows where their types allow it.
fn copy(db: &Db, query: &str) -> Ran {
    let input = Db::spec(json!({"query": query}));
    db.workspace.run(json!({"input": input, "output": Db::spec(json!({"table": "t"})), "maxAttempts": 1}))
}

#[test]
fn a_frozen_attempt_shows_no_row_and_holds_up_the_next_only_briefly() {
    Server::at_once(Server::ALL, |server| {
        let (db, output) = owned(server);
        let frozen = loaded(&output, 1);
        assert_eq!(db.sql("SELECT count(*) FROM t"), ["0"]);
        assert!(has_unseen_rows(&db));
        assert_eq!(commit(loaded(&output, 2)), Ok(true));
        assert!(commit(frozen).is_err());
        assert_eq!(db.sql("SELECT * FROM t"), ["1|2"]);
    });
}

#[test]
fn an_attempt_whose_input_pauses_keeps_its_rows() {
    Server::at_once(Server::MYSQLS, |server| {
        let (db, output) = owned(server);
        let mut writer = RUNTIME.block_on(output.open_writer()).unwrap();
        writer.spare_the_stage().unwrap();
        let lines: String = (0..100_000).map(|id| format!("{{\"id\":{id},\"attempt\":1000000}}\n")).collect();
        writer.write_lines(lines.as_bytes()).unwrap();
        std::thread::sleep(Duration::from_secs(12));
        assert!(has_unseen_rows(&db));
        writer.finish().unwrap();
        assert_eq!(commit(writer), Ok(true));
        assert_eq!(db.sql("SELECT count(*) FROM t"), ["100000"]);
    });
}

#[test]
fn of_two_attempts_whose_rows_do_not_collide_one_stays() {
    for server in Server::ENGINES {
        let (db, output) = owned(server);
        db.sql(server.pick("ALTER TABLE t DROP CONSTRAINT t_pkey", "ALTER TABLE t DROP PRIMARY KEY"));
        let late = loaded(&output, 1);
        assert_eq!(commit(loaded(&output, 2)), Ok(true));
        assert_eq!(commit(late), Ok(false));
        assert_eq!(db.sql("SELECT * FROM t"), ["1|2"]);
    }
}

#[test]
fn mysql_stages_the_rows_of_a_table_whose_loads_would_lock_more_than_those() {
    for server in Server::MYSQLS {
        for change in [
            "ALTER TABLE t ADD UNIQUE (attempt)",
            "ALTER TABLE t ADD FOREIGN KEY (attempt) REFERENCES t (id)",
            "CREATE TRIGGER noted BEFORE INSERT ON t FOR EACH ROW SET @seen = 1",
        ] {
            let (db, output) = owned(server);
            db.sql(change);
            let writer = loaded(&output, 1);
            assert!(!has_unseen_rows(&db), "{change}");
            assert_eq!(commit(writer), Ok(true));
            assert_eq!(db.sql("SELECT * FROM t"), ["1|1"]);
        }
    }
}

#[test]
fn nothing_before_the_last_step_commits_the_rows() {
    for server in Server::ENGINES {
        let (db, output) = owned(server);
        db.sql("ALTER TABLE t ADD a int DEFAULT 0, ADD b int DEFAULT 0, ADD c int DEFAULT 0, ADD d int DEFAULT 0");
        let mut writer = RUNTIME.block_on(output.open_writer()).unwrap();
        writer.spare_the_stage().unwrap();
        // The first row goes straight in. The others have so many sets of keys that a stage would get an index.
        for id in 0..16 {
            let keys = ["a", "b", "c", "d"].iter().enumerate().filter(|(bit, _)| id >> bit & 1 == 0);
            let members: String = keys.map(|(_, key)| format!(",\"{key}\":1")).collect();
            writer.write_lines(format!("{{\"id\":{id}{members}}}\n").as_bytes()).unwrap();
        }
        writer.finish().unwrap();
        assert!(has_unseen_rows(&db));
        db.sql("UPDATE mapjob_ledger SET value = '{}'");
        assert_eq!(commit(writer).unwrap_err().reason, Reason::Superseded);
        assert_eq!(db.sql("SELECT count(*) FROM t"), ["0"]);
    }
}

#[test]
fn a_users_transaction_is_waited_for_and_never_ended() {
    Server::at_once(Server::ENGINES, |server| {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (id int PRIMARY KEY)");
        db.workspace.write("in", r#"{"id":1}"#);
        let mut holder = db.connect();
        holder.sql("BEGIN; INSERT INTO t VALUES (1)");
        let job = json!({"input": {"files": {"paths": ["in"]}}, "output": Db::spec(json!({"table": "t"}))});
        let mut running = Running::start(&db.workspace, &mut db.workspace.job("run", &job));
        running.says("DatabaseLocked");
        holder.sql("ROLLBACK");
        running.end().assert_succeeded();
        assert_eq!(db.sql("SELECT * FROM t"), ["1"]);
    });
}

#[test]
fn a_row_that_the_table_refuses_is_named_and_nothing_is_loaded() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql(
            "CREATE TABLE t (id int PRIMARY KEY, v smallint NOT NULL, s varchar(2), CONSTRAINT lucky CHECK (v <> 13))",
        );
        for (third, words) in [
            ("1, 0, 'a'", "set onConflict"),
            ("3, NULL, 'a'", "cannot be null"),
            ("3, 13, 'a'", "lucky"),
            ("3, 40000, 'a'", "column \"v\""),
            ("3, 0, 'abc'", "column \"s\""),
        ] {
            let rows = ["1 AS id, 0 AS v, 'a' AS s", "2, 0, 'b'", third, "4, 0, 'c'"];
            let ran = copy(&db, &format!("SELECT {}", rows.join(" UNION ALL SELECT ")));
            ran.assert_failed("BadOutput", words).assert_failed("BadOutput", "record 3");
            assert_eq!(db.sql("SELECT count(*) FROM t"), ["0"]);
        }
    }
}

#[test]
fn defaults_and_generated_columns_are_filled_whichever_rows_leave_them_out() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (id int, v int DEFAULT 7, s text, twice int GENERATED ALWAYS AS (2 * id) STORED)");
        let rows = [json!({"id": 1, "v": 1}), json!({"v": null, "id": 2}), json!({"id": 3}), json!({"id": 4, "v": 4})];
        db.load(&rows.each_ref().map(Value::to_string), json!({"table": "t"})).assert_succeeded();
        copy(&db, "SELECT 5 AS id, 'x' AS s").assert_succeeded();
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["1|1|∅|2", "2|∅|∅|4", "3|7|∅|6", "4|4|∅|8", "5|7|x|10"]);
    }
}

#[test]
fn load_data_stores_what_insert_does() {
    let texts = ["", "NULL", "\\N", "\\", "'", "''", "a','b", "'),(", ")", "(", "\t\r\n\0\u{1a}", " é😀 ", "\\'"];
    let row = |(id, text): (usize, Option<&str>)| {
        let at = text.map(|_| "2026-01-02T03:04:05.678+01:00");
        json!({"first": text, "id": id, "f": 0.1, "d": -1.25, "at": at, "e": "2", "j": [text], "last": text})
            .to_string()
    };
    let lines = Vec::from_iter(texts.map(Some).into_iter().chain([None]).enumerate().map(row));
    for server in Server::MYSQLS {
        let db = Db::new(server);
        let loads = || db.sql("SHOW GLOBAL STATUS LIKE 'Com_load'");
        db.sql(
            "CREATE TABLE staged (first text, id int PRIMARY KEY, f float, d decimal(5,2), at timestamp(3) NULL, \
             e enum('2', '1'), j json, last varchar(9)); CREATE TABLE allowed LIKE staged; CREATE TABLE forbidden LIKE staged",
        );
        db.load(&lines, json!({"table": "staged", "onConflict": "Update"})).assert_succeeded();
        // Jobs of other tests give the same rows under either setting.
        db.sql("SET GLOBAL local_infile = 0");
        db.load(&lines, json!({"table": "forbidden"})).assert_succeeded();
        db.sql("SET GLOBAL local_infile = 1");
        let before = loads();
        db.load(&lines, json!({"table": "allowed"})).assert_succeeded();
        assert_ne!(loads(), before);
        let rows = |table: &str| db.sql(&format!("SELECT * FROM {table} ORDER BY id"));
        assert_eq!([rows("allowed"), rows("forbidden")], [rows("staged"), rows("staged")]);
    }
}

#[test]
fn a_value_with_no_typed_form_arrives_among_typed_rows() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE t (id int, day date, at timestamptz, price numeric(5,2), ratio real, doc jsonb, raw json)");
    db.sql(
        r#"CREATE TABLE source (LIKE t); INSERT INTO source VALUES
           (1, '2026-01-02', now(), 1.5, 'NaN', '{"a": 1e30}', '{"b":1, "b":2}'),
           (2, '2026-01-03', now(), -0.01, '-0', '"12"', 'null'),
           (3, 'infinity', '0044-03-15 BC', 'NaN', 'Infinity', 'null', '"x"'),
           (4, '2026-01-04', NULL, 999.99, 0.1, NULL, '[]')"#,
    );
    copy(&db, "SELECT * FROM source ORDER BY id").assert_succeeded();
    assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), db.sql("SELECT * FROM source ORDER BY id"));
}

#[test]
fn arrays_arrive_as_they_were_whether_or_not_they_have_a_typed_form() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE DOMAIN positive AS int CHECK (VALUE > 0)");
    db.sql(
        r#"CREATE TABLE t (id int, n bigint[], f real[], s varchar(5)[], d numeric(5,2)[], at timestamptz(3)[], p positive[]);
           CREATE TABLE source (LIKE t); INSERT INTO source VALUES
           (1, '{1,NULL,-3}', '{0.1,NaN,-0}', '{"",NULL,"NULL","a\"é"}', '{1.5}', '{2026-01-02 03:04:05.678Z}', '{1}'),
           (2, '{}', NULL, '{}', '{NULL}', '{}', NULL),
           (3, '{{1},{2}}', '[0:0]={5}', NULL, '{NaN}', '{infinity}', '{}')"#,
    );
    for (columns, last) in [("id, n, f, s, d, at", 2), ("id, n, f, s, d, at", 3), ("*", 3)] {
        let select = |table: &str| format!("SELECT {columns} FROM {table} WHERE id <= {last} ORDER BY id");
        db.sql("TRUNCATE t; DROP TABLE IF EXISTS mapjob_ledger");
        copy(&db, &select("source")).assert_succeeded();
        assert_eq!(db.sql(&select("t")), db.sql(&select("source")));
    }
}

#[test]
fn a_null_in_a_last_row_is_laid_to_that_row() {
    for server in Server::MYSQLS {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (id int, v int NOT NULL)");
        let rows = [r#"{"id":1,"v":1}"#, r#"{"id":2,"v":2}"#, r#"{"id":3,"v":null}"#];
        db.load(&rows, json!({"table": "t"})).assert_failed("BadOutput", "record 3");
    }
}

//! Rows that go into a table of PostgreSQL with no stage.

use mapjob_databases::{TableOutput, TableWriter};
use mapjob_mapper::RecordWriter;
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

/// Copies the rows of a query, which is read as typed rows where their types allow it.
fn copy(db: &Db, query: &str) -> Ran {
    let input = Db::spec(json!({"query": query}));
    db.workspace.run(json!({"input": input, "output": Db::spec(json!({"table": "t"})), "maxAttempts": 1}))
}

#[test]
fn a_frozen_attempt_shows_no_row_and_holds_up_the_next_only_briefly() {
    Server::at_once([Server::Postgres, Server::PgBouncer], |server| {
        let (db, output) = owned(server);
        let frozen = loaded(&output, 1);
        assert_eq!(db.sql("SELECT count(*), pg_relation_size('t') > 0 FROM t"), ["0|t"]);
        assert_eq!(commit(loaded(&output, 2)), Ok(true));
        assert!(commit(frozen).is_err());
        assert_eq!(db.sql("SELECT * FROM t"), ["1|2"]);
    });
}

#[test]
fn of_two_attempts_whose_rows_do_not_collide_one_stays() {
    let (db, output) = owned(Server::Postgres);
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey");
    let late = loaded(&output, 1);
    assert_eq!(commit(loaded(&output, 2)), Ok(true));
    assert_eq!(commit(late), Ok(false));
    assert_eq!(db.sql("SELECT * FROM t"), ["1|2"]);
}

#[test]
fn a_users_transaction_is_waited_for_and_never_ended() {
    let db = Db::new(Server::Postgres);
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
}

#[test]
fn a_row_that_the_table_refuses_is_named_and_nothing_is_loaded() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v smallint NOT NULL CHECK (v <> 13), s varchar(2))");
    for (third, words) in [
        ("1, 0, 'a'", "set onConflict"),
        ("3, NULL, 'a'", "cannot be null"),
        ("3, 13, 'a'", "t_v_check"),
        ("3, 40000, 'a'", "column \"v\""),
        ("3, 0, 'abc'", "column \"s\""),
    ] {
        let ran = copy(&db, &format!("SELECT * FROM (VALUES (1, 0, 'a'), (2, 0, 'b'), ({third})) AS rows (id, v, s)"));
        ran.assert_failed("BadOutput", words).assert_failed("BadOutput", "record 3");
        assert_eq!(db.sql("SELECT count(*) FROM t"), ["0"]);
    }
}

#[test]
fn defaults_and_generated_columns_are_filled_whichever_rows_leave_them_out() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE t (id int, v int DEFAULT 7, s text, twice int GENERATED ALWAYS AS (2 * id) STORED)");
    let rows = [json!({"id": 1, "v": 1}), json!({"v": null, "id": 2}), json!({"id": 3}), json!({"id": 4, "v": 4})];
    db.load(&rows.each_ref().map(Value::to_string), json!({"table": "t"})).assert_succeeded();
    copy(&db, "SELECT 5 AS id, 'x' AS s").assert_succeeded();
    assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["1|1|∅|2", "2|∅|∅|4", "3|7|∅|6", "4|4|∅|8", "5|7|x|10"]);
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

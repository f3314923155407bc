//! What a job reads from a table, and what it says when it cannot.

use mapjob_mapper::Shape;
use mapjob_model::Reason;
use serde_json::json;

use super::server::{Db, RUNTIME, Server, field, input, lines};
use crate::support::wait_for;

fn people(server: Server) -> Db {
    let db = Db::new(server);
    db.sql("CREATE TABLE people (id int PRIMARY KEY, name varchar(20), born date)");
    db.sql("INSERT INTO people VALUES (3, 'a$$b?', NULL), (1, 'private', '1990-01-02'), (2, ';--', '1980-03-04')");
    db
}

#[test]
fn users_sql_may_hold_dollars_question_marks_a_final_semicolon_and_a_comment() {
    for server in Server::ALL {
        let db = people(server);
        let condition = "name = 'a$$b?' OR people.name = ';--'; -- it's these";
        let table = json!({"table": "people", "columns": ["name", "id"], "where": condition, "splits": 2});
        assert_eq!(db.export(table), [r#"{"name":";--","id":2}"#, r#"{"name":"a$$b?","id":3}"#]);
        let query = "WITH p AS (SELECT * FROM people) SELECT id, ':x?' AS mark FROM p -- all of them";
        let query = json!({"query": query, "where": "id <> 2 -- not him", "splitBy": ["id"], "splits": 2});
        assert_eq!(db.export(query), [r#"{"id":1,"mark":":x?"}"#, r#"{"id":3,"mark":":x?"}"#]);
        assert_eq!(
            field(&db.export(json!({"query": "SELECT id FROM people ORDER BY id DESC;"})), "id"),
            ["3", "2", "1"]
        );
    }
}

#[test]
fn names_are_quoted_whatever_they_hold() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let (table, copy, column) = ("Order \"of\" `$$`; --", "it's.a \\copy", "a\"b`c \\ ?'");
        let mark = server.pick("\"", "`");
        let quote = |name: &str| format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)));
        for name in [table, copy] {
            db.sql(&format!(
                "CREATE TABLE {} ({} int PRIMARY KEY, {} int)",
                quote(name),
                quote(column),
                quote("select")
            ));
        }
        db.sql(&format!("INSERT INTO {} VALUES (1, 2), (3, 4)", quote(table)));
        let from = json!({"table": format!("{}.{table}", server.pick("public", &db.name)), "splits": 2});
        let to = json!({"table": format!("\"{copy}\""), "onConflict": "Update"});
        db.workspace.run(json!({"input": Db::spec(from), "output": Db::spec(to)})).assert_succeeded();
        assert_eq!(db.sql(&format!("SELECT * FROM {} ORDER BY 1", quote(copy))), ["1|2", "3|4"]);
    }
}

#[test]
fn a_records_key_is_its_split_key_as_json() {
    let db = people(Server::Postgres);
    let keyed = |key: &[&str], out: &str| {
        let input = Db::spec(json!({"table": "people", "columns": ["id"], "splitBy": key, "splits": 2}));
        let mapper = json!({"command": ["cut", "-f1"], "keys": true});
        db.workspace
            .run(json!({"input": input, "mapper": mapper, "output": {"files": {"path": out}}}))
            .assert_succeeded();
        lines(&db.workspace.parts(out))
    };
    assert_eq!(keyed(&["id"], "one"), ["1", "2", "3"]);
    assert_eq!(keyed(&["born", "id"], "two"), [r#"["1980-03-04",2]"#, r#"["1990-01-02",1]"#, "[null,3]"]);
}

#[test]
fn a_limit_reads_the_first_rows_in_key_order() {
    for server in Server::ENGINES {
        let db = people(server);
        let mut input = Db::spec(json!({"table": "people", "splits": 3}));
        input["limit"] = 2.into();
        db.workspace.run(json!({"input": input, "output": {"files": {"path": "out"}}})).assert_succeeded();
        assert_eq!(field(&lines(&db.workspace.parts("out")), "id"), ["1", "2"]);
    }
}

#[test]
fn a_wrong_table_column_or_condition_is_named_at_planning() {
    for server in Server::ENGINES {
        let db = people(server);
        for (fields, part) in [
            (json!({"table": "persons"}), "table persons: it does not exist"),
            (json!({"table": "people", "columns": ["nmae"]}), "no column \"nmae\"; the columns are id, name, born"),
            (json!({"table": "people", "splitBy": ["key"]}), "splitBy: there is no column \"key\""),
            (json!({"table": "people", "where": "aeg > 3"}), "aeg"),
            (json!({"table": "people", "where": "id >"}), "`where`"),
            (json!({"table": "people", "where": "id = 1) OR (id = 2"}), "parenthesis"),
            (json!({"query": "SELECT 1; SELECT 2"}), "more than one statement"),
            (json!({"query": "SELECT id, name AS id FROM people"}), "id"),
        ] {
            db.try_export(fields).0.assert_failed("QueryFailed", part);
        }
    }
}

#[test]
fn mysql_refuses_a_snapshot_and_a_key_that_sorts_otherwise_than_it_compares() {
    for server in Server::MYSQLS {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (e enum('z', 'a') PRIMARY KEY, f float); INSERT INTO t VALUES ('z', 1), ('a', 2)");
        db.try_export(json!({"table": "t", "consistency": "Snapshot"})).0.assert_failed("InvalidSpec", "PostgreSQL");
        for key in ["e", "f"] {
            db.try_export(json!({"table": "t", "splitBy": [key]}))
                .0
                .assert_failed("InvalidSpec", "cannot bound a range");
        }
        assert_eq!(field(&db.export(json!({"table": "t", "splits": 2})), "e"), ["z", "a"]);
    }
}

#[test]
fn reading_cannot_write() {
    for server in Server::ENGINES {
        let db = people(server);
        db.sql(server.pick(
            "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM people RETURNING 1'",
            "CREATE FUNCTION wipe() RETURNS int BEGIN DELETE FROM people; RETURN 1; END",
        ));
        db.try_export(json!({"query": "SELECT wipe() AS w"}))
            .0
            .assert_failed("QueryFailed", server.pick("read-only", "READ ONLY"));
        assert_eq!(db.sql("SELECT count(*) FROM people"), ["3"]);
    }
}

#[test]
fn an_error_about_a_value_does_not_quote_it() {
    let db = people(Server::Postgres);
    let (ran, _) = db.try_export(json!({"query": "SELECT name::int FROM people WHERE id = 1"}));
    ran.assert_failed("QueryFailed", "22P02");
    assert!(!ran.to_string().contains("private"), "{ran}");
}

#[test]
fn an_error_after_some_rows_fails_the_read() {
    for server in Server::ENGINES {
        let db = people(server);
        let fields = json!({"query": "SELECT id, 9223372036854775805 + id AS big FROM people"});
        let error = db.read(&fields, &db.plan(&fields).ranges[0], None).unwrap_err();
        assert!(error.message.contains("out of range"), "{error}");
    }
}

#[test]
fn splits_keep_the_planned_columns_or_fail() {
    for server in Server::ENGINES {
        let db = people(server);
        let fields = json!({"table": "people", "where": "id = 3"});
        let range = &db.plan(&fields).ranges[0];
        db.sql("ALTER TABLE people ADD COLUMN later int");
        assert_eq!(db.read(&fields, range, None).unwrap(), [r#"{"id":3,"name":"a$$b?","born":null}"#]);
        db.sql("ALTER TABLE people DROP COLUMN name");
        assert_eq!(db.read(&fields, range, None).unwrap_err().reason, Reason::InputChanged);
    }
}

#[test]
fn a_split_that_waits_for_a_table_to_be_rewritten_still_sees_its_rows() {
    let db = people(Server::Postgres);
    for fields in [json!({"table": "people"}), json!({"query": "SELECT * FROM people"})] {
        let range = db.plan(&fields).ranges.remove(0);
        let mut migration = db.connect();
        migration.sql("BEGIN; ALTER TABLE people ALTER id TYPE int USING id + 0");
        std::thread::scope(|scope| {
            let read = scope.spawn(|| db.read(&fields, &range, None).unwrap());
            let queued =
                "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'";
            wait_for("the read to queue", || db.sql(queued).pop());
            migration.sql("COMMIT");
            assert_eq!(read.join().unwrap().len(), 3);
        });
    }
}

/// The ids of the connections that wait at row 3 of the view below.
fn stalled(db: &Db) -> Vec<String> {
    db.sql(db.server.pick(
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'",
        "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User lock'",
    ))
}

/// A view of four rows. Each is larger than the server's send buffer, and the third waits for lock 1 of the database.
fn stalling_view(db: &Db) {
    let wait = db.server.pick(
        "length(pg_advisory_xact_lock_shared(1)::text)".to_owned(),
        format!("GET_LOCK('{0}', 100) - RELEASE_LOCK('{0}')", db.name),
    );
    db.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3), (4); \
         CREATE VIEW stalling AS SELECT id, CASE WHEN id = 3 THEN {wait} END AS gate, repeat('x', 40000) AS pad FROM t"
    ));
    db.sql(&db.server.pick("SELECT pg_advisory_lock(1)".into(), format!("SELECT GET_LOCK('{}', 1)", db.name)));
}

#[test]
fn a_connection_that_drops_mid_read_discards_the_attempt() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        stalling_view(&db);
        // Each start of the mapper numbers its lines anew, so a replay into a live one would show.
        let mapper = json!({"command": ["awk", "-F[:,]", "{ print NR, $2 }"]});
        let spec = json!({"input": Db::spec(json!({"table": "stalling"})), "mapper": mapper, "output": {"files": {"path": "out"}}});
        std::thread::scope(|scope| {
            let job = scope.spawn(|| db.workspace.run(spec));
            let id = wait_for("the read to stall", || stalled(&db).pop());
            db.sql(&server.pick(format!("SELECT pg_terminate_backend({id})"), format!("KILL CONNECTION {id}")));
            wait_for("a second attempt", || stalled(&db).into_iter().find(|other| *other != id));
            db.sql(server.pick("SELECT pg_advisory_unlock_all()", "SELECT RELEASE_ALL_LOCKS()"));
            assert_eq!(job.join().unwrap().assert_succeeded().status["counters"]["inputRecords"], 4);
        });
        assert_eq!(lines(&db.workspace.parts("out")), ["1 1", "2 2", "3 3", "4 4"]);
    }
}

#[test]
fn dropping_a_planner_or_a_reader_stops_its_query_on_the_server() {
    for server in Server::ALL {
        let db = Db::new(server);
        stalling_view(&db);
        let (database, whole) = (db.database(), json!({"table": "stalling"}));
        let range = db.plan(&whole).ranges.remove(0);
        let reader = db.open(&whole, &range, None, Shape::Text { keys: false }).unwrap();
        let keyed = input(&json!({"table": "stalling", "splitBy": ["gate"], "splits": 2}));
        let planner =
            RUNTIME.spawn(async move { mapjob_databases::plan(&database, &keyed, None, None).await.map(drop) });
        wait_for("both to stall", || (stalled(&db).len() == 2).then_some(()));
        planner.abort();
        drop(reader);
        wait_for("both to stop", || stalled(&db).is_empty().then_some(()));
    }
}

#[test]
fn a_slow_mapper_outlasts_the_servers_timeouts() {
    std::thread::scope(|scope| {
        for server in Server::ENGINES {
            scope.spawn(move || {
                let db = Db::new(server);
                db.sql(&format!("CREATE TABLE t AS SELECT n FROM {}; CREATE TABLE sums (n int)", db.numbers(300)));
                match server {
                    Server::Postgres => ["statement_timeout", "idle_in_transaction_session_timeout"]
                        .into_iter()
                        .for_each(|name| drop(db.sql(&format!("ALTER DATABASE {} SET {name} = '2s'", db.name)))),
                    _ => assert_eq!(db.sql("SELECT @@global.net_write_timeout"), ["1"]),
                }
                // More than all the buffers on the way can hold, so the server has to wait.
                let input = Db::spec(json!({"query": "SELECT n, repeat('x', 100000) AS pad FROM t"}));
                let mapper = json!({"command": ["sh", "-c", "sleep 4; cut -d, -f1 | sed 's/$/}/'"]});
                let output = Db::spec(json!({"table": "sums"}));
                db.workspace
                    .run(json!({"input": input, "mapper": mapper, "output": output, "maxAttempts": 1}))
                    .assert_succeeded();
                assert_eq!(db.sql("SELECT n FROM sums ORDER BY n"), db.sql("SELECT n FROM t ORDER BY n"));
            });
        }
    });
}

#[test]
fn a_row_on_which_the_filter_fails_is_named_by_its_key() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(101, 300)");
    let spec = json!({
        "input": Db::spec(json!({"table": "t", "splits": 2})), "output": {"files": {"path": "out"}},
        "mapper": {"jq": "select(1 / (.id - 270) > 0)"},
    });
    db.workspace.run(spec).assert_failed("TooManyBadRecords", "t at 270: the jq filter failed");
}

//! Rows that appear below the mark.

use mapjob_model::Reason;
use serde_json::{Value, json};

use super::{by, ids};
use crate::incremental::{assert_nothing_new, of_table};
use crate::support::cluster::merged;
use crate::tables::server::{Db, RUNTIME, Server, input};

/// Plans a run by `id` with the library, and returns its mark.
fn mark_after(db: &Db, mark: &Value) -> mapjob_model::Result<Value> {
    let incremental = serde_json::from_value(json!({"cursor": "id", "lag": "0s"})).unwrap();
    let (database, input) = (db.database(), input(&json!({"table": "source"})));
    let earlier = (Some(mark).filter(|mark| !mark.is_null()), Vec::new());
    let planned =
        RUNTIME.block_on(mapjob_databases::plan_increment(&database, &input, &incremental, earlier, None, None));
    Ok(planned?.mark.unwrap())
}

#[test]
fn late_rows_fail_every_run_until_the_user_chooses() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql("CREATE TABLE source (id int PRIMARY KEY); INSERT INTO source VALUES (10), (20)");
        let job = of_table(json!({"cursor": "id", "lag": "0s"}), json!({}));
        let run = |changes| db.workspace.run(merged(job.clone(), changes));
        run(json!({})).assert_succeeded();
        db.sql("INSERT INTO source VALUES (15), (30)");
        for _ in 0..2 {
            run(json!({})).assert_failed("LateRows", "`incremental.onLateRows: Ignore`");
        }
        assert_eq!(ids(&db), ["10", "20"]);
        let ignoring = run(json!({"incremental": {"onLateRows": "Ignore"}}));
        assert!(ignoring.assert_succeeded().stderr.contains("LateRows"), "{ignoring}");
        assert_nothing_new(&run(json!({})));
        assert_eq!(ids(&db), ["10", "20", "30"]);
        db.sql("INSERT INTO source VALUES (5)");
        run(json!({})).assert_failed("LateRows", "at or below 30");
        run(json!({"output": {"ifExists": "Replace"}})).assert_succeeded();
        assert_eq!(ids(&db), ["5", "10", "15", "20", "30"]);
    }
}

#[test]
fn a_late_row_is_found_however_far_down_and_though_another_has_left() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql("CREATE TABLE source (id int PRIMARY KEY)");
        let mut mark = Value::Null;
        for (from, count) in [(0, 12_000), (12_000, 1), (12_001, 300), (12_301, 40)] {
            db.sql(&format!("INSERT INTO source SELECT 2 * (n + {from}) FROM {}", db.numbers(count)));
            mark = mark_after(&db, &mark).unwrap();
        }
        assert!(mark.to_string().len() < 160 << 10, "{mark}");
        let mut random = fastrand::Rng::with_seed(1);
        for place in [1, 12_000, 12_340].into_iter().chain((0..5).map(|_| random.u32(1..12_340))) {
            db.sql(&format!("DELETE FROM source WHERE id = 2 * {place}"));
            db.sql(&format!("INSERT INTO source VALUES (2 * {place} - 1)"));
            assert_eq!(mark_after(&db, &mark).unwrap_err().reason, Reason::LateRows, "{place}");
            db.sql(&format!("DELETE FROM source WHERE id = 2 * {place} - 1"));
            mark = mark_after(&db, &mark).unwrap();
        }
    }
}

#[test]
fn no_number_of_rows_that_leave_hides_a_late_one_near_the_mark_even_with_the_same_value() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql("CREATE TABLE source (n int PRIMARY KEY, id int)");
        db.sql(&format!("INSERT INTO source SELECT n, floor(n / 3) FROM {}", db.numbers(9_000)));
        let mark = mark_after(&db, &Value::Null).unwrap();
        db.sql("DELETE FROM source WHERE n % 2 = 0; UPDATE source SET id = id + 5000 WHERE n % 3 = 0");
        assert!(mark_after(&db, &mark).is_ok());
        db.sql("INSERT INTO source VALUES (-1, 10)");
        assert_eq!(mark_after(&db, &mark).unwrap_err().reason, Reason::LateRows);
    }
}

#[test]
fn far_below_the_mark_a_late_row_is_told_from_dozens_that_leave_around_it() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql("CREATE TABLE source (id int PRIMARY KEY)");
        db.sql(&format!("INSERT INTO source SELECT 2 * n FROM {}", db.numbers(12_000)));
        let mut mark = mark_after(&db, &Value::Null).unwrap();
        for late in [101, 701, 1301, 1901] {
            db.sql(&format!("DELETE FROM source WHERE id BETWEEN {late} - 60 AND {late} + 60"));
            db.sql(&format!("INSERT INTO source VALUES ({late})"));
            assert_eq!(mark_after(&db, &mark).unwrap_err().reason, Reason::LateRows, "{late}");
            db.sql(&format!("DELETE FROM source WHERE id = {late}"));
            mark = mark_after(&db, &mark).unwrap();
        }
    }
}

#[test]
fn a_mark_of_format_version_1_goes_on_and_then_covers_all_rows() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql("CREATE TABLE source (id int PRIMARY KEY); INSERT INTO source VALUES (10), (20), (30), (40)");
        let stored = json!({"high": "30", "watchedRows": 2, "watchedFrom": "20"});
        let mark = mark_after(&db, &stored).unwrap();
        assert_eq!(mark["high"], "40");
        for (late, mark) in [(5, mark), (25, stored)] {
            assert!(mark_after(&db, &mark).is_ok());
            db.sql(&format!("INSERT INTO source VALUES ({late})"));
            assert_eq!(mark_after(&db, &mark).unwrap_err().reason, Reason::LateRows);
        }
    }
}

/// Spares a run the wait for PostgreSQL's counts of the session's writes.
fn report_writes(db: &Db, server: Server) {
    db.sql(server.pick("SELECT pg_stat_force_next_flush()", "DO 0"));
}

/// A statement that adds rows whose names start with `name`.
fn fill(name: &str, rows: u32) -> String {
    let values: Vec<_> = (1..=rows).map(|n| format!("('{name}{n}', {n})")).collect();
    format!("INSERT INTO source (name, v) VALUES {}", values.join(", "))
}

#[test]
fn a_table_that_is_emptied_and_filled_past_the_mark_fails_the_run() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let create = "CREATE TABLE source (id serial PRIMARY KEY, name text, v int)";
        db.sql(&format!("{create}; {}", fill("mon", 2)));
        let run = |changes| db.workspace.run(of_table(merged(by(&db, "id"), changes), json!({})));
        run(json!({})).assert_succeeded();
        db.sql(&format!("TRUNCATE source {}; {}", server.pick("RESTART IDENTITY", ""), fill("tue", 3)));
        run(json!({})).assert_failed("LateRows", "at or below 2 are not those that earlier runs have read");
        assert_eq!(ids(&db), ["1", "2"]);
        run(json!({"onLateRows": "Ignore"})).assert_succeeded();
        assert_nothing_new(&run(json!({})));

        let by_hand = server.pick("SELECT setval('source_id_seq', 1, false)", "ALTER TABLE source AUTO_INCREMENT = 1");
        for (day, emptied) in [(3, format!("DROP TABLE source; {create}")), (4, format!("TRUNCATE source; {by_hand}"))]
        {
            let mark = mark_after(&db, &Value::Null).unwrap();
            db.sql(&format!("{emptied}; {}; UPDATE source SET v = v + {day}00", fill(&format!("day{day}-"), 50)));
            assert_eq!(mark_after(&db, &mark).unwrap_err().reason, Reason::LateRows, "{emptied}");
        }
    }
}

#[test]
fn a_table_that_is_emptied_by_delete_and_numbered_anew_fails_the_run() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql(&format!("CREATE TABLE source (id serial PRIMARY KEY, name text, v int); {}", fill("mon", 50)));
        // The lab's MariaDB counts no deletions. It shows the ALTER by the time of creation, which has whole seconds.
        std::thread::sleep(std::time::Duration::from_millis(server.pick(0, 1100)));
        let restarts = server.pick(
            &["SELECT setval('source_id_seq', 1, false)", "ALTER SEQUENCE source_id_seq RESTART"][..],
            &["ALTER TABLE source AUTO_INCREMENT = 1"],
        );
        for (day, restart) in restarts.iter().enumerate() {
            let mark = mark_after(&db, &Value::Null).unwrap();
            db.sql(&format!("DELETE FROM source; {restart}; {}", fill(&format!("day{day}-"), 60)));
            db.sql(&format!("UPDATE source SET v = v + {day}000 + 100"));
            report_writes(&db, server);
            assert_eq!(mark_after(&db, &mark).unwrap_err().reason, Reason::LateRows, "{restart}");
        }

        // Some rows are deleted, and the others updated in every column.
        let mark = mark_after(&db, &Value::Null).unwrap();
        db.sql("DELETE FROM source WHERE id BETWEEN 10 AND 50; UPDATE source SET name = concat(name, 'x'), v = -v");
        report_writes(&db, server);
        assert!(mark_after(&db, &mark).is_ok());
    }
}

#[test]
fn rows_that_are_updated_moved_or_loaded_again_as_they_were_are_not_late() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql(&format!("CREATE TABLE source (id serial PRIMARY KEY, name text, v int); {}", fill("a", 50)));
        // MySQL keeps the time of a table's creation in whole seconds.
        std::thread::sleep(std::time::Duration::from_millis(server.pick(0, 1100)));
        let mut mark = mark_after(&db, &Value::Null).unwrap();
        let rewrite = server.pick("VACUUM FULL source", "OPTIMIZE TABLE source");
        let truncate = format!("TRUNCATE source {}", server.pick("RESTART IDENTITY", ""));
        for statements in [
            &["UPDATE source SET v = -v", rewrite][..],
            &["UPDATE source SET name = concat(name, 'x'), v = v - 1"],
            &["UPDATE source SET name = concat('a', id), v = id"],
            &[&truncate, &fill("a", 60)],
            &["UPDATE source SET name = 'other', v = 0 WHERE id > 30", rewrite],
            &["ALTER TABLE source DROP COLUMN name, ADD COLUMN added int DEFAULT 1", rewrite],
        ] {
            statements.iter().for_each(|statement| drop(db.sql(statement)));
            report_writes(&db, server);
            mark = mark_after(&db, &mark).unwrap_or_else(|error| panic!("{statements:?}: {error}"));
        }
        assert_eq!(mark["high"], "60");

        // Another server has other files, and some rows have changed meanwhile.
        mark["witnesses"]["generation"] = json!({"storage": "0", "sequences": "0", "created": "0"});
        db.sql("UPDATE source SET v = 7 WHERE id > 50");
        assert!(mark_after(&db, &mark).is_ok());
    }
}

#[test]
fn a_refill_is_told_from_an_update_by_the_cells_where_the_server_shows_no_more() {
    let rows = "INSERT INTO source VALUES (1, 'a1', 1), (2, 'a2', 2), (3, 'a3', 3)";
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql(&format!("CREATE TABLE source (id int PRIMARY KEY, name text, v int); {rows}"));
        let mut mark = mark_after(&db, &Value::Null).unwrap();
        mark["witnesses"]["generation"] = json!({});
        db.sql("UPDATE source SET v = -v");
        assert!(mark_after(&db, &mark).is_ok());
        db.sql("DELETE FROM source; INSERT INTO source VALUES (1, 'b1', 11), (2, 'b2', 12), (10, 'b10', 20)");
        assert_eq!(mark_after(&db, &mark).unwrap_err().reason, Reason::LateRows);
    }
}

#[test]
fn a_numbering_that_begins_again_fails_the_run_and_a_deleted_last_row_does_not() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql("CREATE TABLE source (id serial PRIMARY KEY, v int); INSERT INTO source (v) VALUES (1), (2), (3)");
        let run = || db.workspace.run(of_table(by(&db, "id"), json!({})));
        run().assert_succeeded();
        db.sql("DELETE FROM source WHERE id = 3");
        assert_nothing_new(&run());
        db.sql(&format!("TRUNCATE source {}; INSERT INTO source (v) VALUES (4)", server.pick("RESTART IDENTITY", "")));
        run().assert_failed("LateRows", "stands at 1, but earlier runs have read up to 3");
    }
}

//! Which rows a run takes.

mod clock_change;
mod copied_ids;
mod late_rows;

use serde_json::{Value, json};

use super::{assert_nothing_new, into_table, of_table, plan, records};
use crate::support::cluster::merged;
use crate::support::{Ran, unique};
use crate::tables::server::{Db, Server, field};

/// No transaction is open in these tests, so the lag that MySQL needs can be none.
fn by(db: &Db, cursor: &str) -> Value {
    json!({"cursor": cursor, "lag": db.server.pick(None, Some("0s"))})
}

fn ids(db: &Db) -> Vec<String> {
    field(&records(&db.workspace, "out"), "id")
}

#[test]
fn each_run_reads_the_rows_above_the_last_and_those_that_were_given_up() {
    for server in Server::ALL {
        let db = Db::new(server);
        db.sql("CREATE TABLE source (id serial PRIMARY KEY)");
        let job = |mapper: &str| {
            let changes =
                json!({"input": {"database": {"rowsPerSplit": 10}}, "mapper": {"jq": mapper}, "maxFailedSplits": 1});
            of_table(by(&db, "id"), changes)
        };
        // MySQL would reserve more ids than an INSERT from a SELECT uses.
        let add = |count| db.sql(&format!("INSERT INTO source (id) VALUES {}", vec!["(DEFAULT)"; count].join(", ")));
        assert_nothing_new(&db.workspace.run(job("{id}")));
        add(40);
        let ran = db.workspace.run(job("select(.id != 35 or error) | {id}"));
        assert_eq!(
            (&ran.assert_succeeded().status["splits"]["failed"], &ran.status["incremental"]["cursor"]),
            (&json!(1), &json!({"high": "40"}))
        );
        for _ in 0..2 {
            add(5);
            db.workspace.run(job("error")).assert_failed("TooManyBadRecords", "");
        }
        db.sql("ALTER TABLE source ADD COLUMN added int");
        let next = json!({"run": 5, "cursor": {"low": "40", "high": "50"}, "inheritedSplits": 1});
        assert_eq!(plan(&db.workspace, &job("{id}"))["incremental"], next);
        assert_eq!(db.workspace.run(job("{id}")).assert_succeeded().status["incremental"], next);
        assert_nothing_new(&db.workspace.run(job("{id}")));
        assert_eq!(ids(&db), (1..=50).map(|id| id.to_string()).collect::<Vec<_>>());
    }
}

#[test]
fn updated_at_keeps_a_copy_in_step_even_in_whole_seconds_and_deletions_are_not_seen() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let (kind, now) = server.pick(("timestamptz(0)", "date_trunc('second', now())"), ("timestamp NULL", "NOW()"));
        db.sql(&format!("CREATE TABLE source (id int PRIMARY KEY, v text, updated_at {kind})"));
        db.sql("CREATE TABLE sink (id int PRIMARY KEY, v text)");
        let mut job = of_table(by(&db, "updated_at"), into_table(json!({"onConflict": "Update"})));
        job["input"]["database"]["columns"] = json!(["id", "v"]);
        for change in [
            format!("INSERT INTO source VALUES (1, 'a', {now}), (2, 'b', {now}), (9, 'future', '2037-01-01 00:00:00')"),
            format!("UPDATE source SET v = 'changed', updated_at = {now} WHERE id = 1"),
            format!("DELETE FROM source WHERE id = 2; INSERT INTO source VALUES (3, 'c', {now})"),
        ] {
            db.sql(&change);
            assert!(db.workspace.run(job.clone()).assert_succeeded().stderr.contains("CursorInFuture"));
        }
        assert_eq!(db.sql("SELECT * FROM sink ORDER BY id"), ["1|changed", "2|b", "3|c"]);
    }
}

#[test]
fn a_lag_leaves_newer_rows_in_either_zone_and_a_date_waits_for_its_day_to_end() {
    // The lab's MySQL is not in UTC.
    for (server, now, zone) in [
        (Server::Postgres, "(NOW() AT TIME ZONE 'UTC')", "UTC"),
        (Server::Postgres, "(NOW() AT TIME ZONE 'Pacific/Honolulu')", "Pacific/Honolulu"),
        (Server::MySql, "NOW()", "Asia/Kathmandu"),
        (Server::MariaDb, "UTC_TIMESTAMP()", "UTC"),
    ] {
        let by = |db, cursor| merged(by(db, cursor), json!({"timeZone": zone}));
        let db = Db::new(server);
        db.sql(&format!("CREATE TABLE source (id int, at {}, day date)", server.pick("timestamp", "datetime(6)")));
        let ago = |days: u32| format!("{now} - INTERVAL '{days}' DAY");
        db.sql(&format!("INSERT INTO source VALUES (1, {0}, {0}), (2, {1}, {1})", ago(3), ago(0)));
        let query = json!({"input": {"database": {"table": null, "query": "SELECT * FROM source"}}});
        db.workspace.run(of_table(merged(by(&db, "at"), json!({"lag": "1h"})), query.clone())).assert_succeeded();
        assert_eq!(ids(&db), ["1"]);
        db.workspace.run(of_table(by(&db, "at"), query.clone())).assert_succeeded();
        assert_eq!(ids(&db), ["1", "2"]);
        db.workspace
            .run(of_table(by(&db, "day"), query))
            .assert_failed("OutputExists", "incremental.cursor is different");
        db.workspace.run(of_table(by(&db, "day"), json!({"output": {"ifExists": "Replace"}}))).assert_succeeded();
        assert_eq!(ids(&db), ["1"]);
    }
}

#[test]
fn a_row_that_looks_like_the_servers_local_time_does_not_hide_those_in_utc() {
    let db = Db::new(Server::MySql);
    db.sql("CREATE TABLE source (id int, at datetime(6)); INSERT INTO source VALUES (1, NOW(6))");
    let run = |incremental| db.workspace.run(of_table(incremental, json!({})));
    for id in [2, 3] {
        db.sql(&format!("INSERT INTO source VALUES ({id}, UTC_TIMESTAMP(6))"));
        assert!(
            run(merged(by(&db, "at"), json!({"timeZone": "UTC"})))
                .assert_succeeded()
                .stderr
                .contains("incremental.timeZone")
        );
    }
    assert_eq!(ids(&db), ["2", "3"]);
    run(merged(by(&db, "at"), json!({"timeZone": "Mars"}))).assert_failed("InvalidSpec", "is not known");
    let of_number = merged(by(&db, "id"), json!({"timeZone": "UTC"}));
    let elsewhere = json!({"output": {"files": {"path": "other"}}});
    db.workspace.run(of_table(of_number, elsewhere)).assert_failed("InvalidSpec", "timeZone does not apply");
}

#[test]
fn a_column_that_cannot_order_every_row_is_refused() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let at = server.pick("timestamp", "datetime");
        db.sql(&format!("CREATE TABLE source (id int, name text, at {at}, day date)"));
        db.sql("INSERT INTO source (id) VALUES (10), (20), (NULL)");
        let run = |cursor, changes| db.workspace.run(of_table(json!({"cursor": cursor, "lag": "0s"}), changes));
        run("name", json!({})).assert_failed("InvalidSpec", "is of type text");
        run("id; DROP TABLE source", json!({})).assert_failed("QueryFailed", "there is no column");
        run("id", json!({})).assert_failed("QueryFailed", "is NULL in some rows");
        for cursor in ["at", "day"] {
            run(cursor, json!({})).assert_failed("InvalidSpec", "set incremental.timeZone");
        }
        run("id", into_table(json!({"table": "source"}))).assert_failed("InvalidSpec", "would map those of the last");
        run("id", json!({"input": {"database": {"where": "id IS NOT NULL"}}})).assert_succeeded();
        assert_eq!(ids(&db), ["10", "20"]);
    }
    let db = Db::new(Server::Postgres);
    db.sql(
        "CREATE TABLE source (n numeric, at timestamptz); INSERT INTO source VALUES (1, now()), ('NaN', 'infinity')",
    );
    for (cursor, value) in [("n", "is NaN"), ("at", "is infinity")] {
        db.workspace
            .run(of_table(json!({"cursor": cursor, "lag": "0s"}), json!({})))
            .assert_failed("QueryFailed", value);
    }
}

fn run_by_id(db: &Db, from: &str, lag: Option<&str>) -> Ran {
    let input = match from.starts_with("SELECT") {
        true => json!({"table": null, "query": from}),
        false => json!({"table": from}),
    };
    let changes = json!({"input": {"database": input}, "output": {"files": {"path": unique("out")}}});
    db.workspace.run(of_table(json!({"cursor": "id", "lag": lag}), changes))
}

#[test]
fn a_sequence_that_is_handed_out_in_blocks_is_refused_whatever_the_lag() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        // Hibernate ties its sequence to the table by name alone.
        db.sql("CREATE TABLE orders (id bigint PRIMARY KEY)");
        db.sql(match server {
            Server::MySql => "CREATE TABLE orders_seq AS SELECT 51 AS next_val",
            _ => "CREATE SEQUENCE orders_seq INCREMENT BY 50",
        });
        let mut inputs = vec!["orders", "SELECT id + 0 AS id FROM orders"];
        if server != Server::MySql {
            db.sql(server.pick(
                "CREATE TABLE drawn (n int GENERATED ALWAYS AS IDENTITY (CACHE 20))",
                "CREATE TABLE drawn (n int DEFAULT nextval(orders_seq))",
            ));
            db.sql("CREATE VIEW near AS SELECT n AS m FROM drawn; CREATE VIEW far AS SELECT m AS id FROM near");
            inputs.extend(["far", "SELECT n AS id FROM drawn"]);
        }
        for from in inputs {
            run_by_id(&db, from, Some("0s")).assert_failed("InvalidSpec", "handed out in blocks");
        }
    }
}

#[test]
fn with_no_lag_only_a_cursor_that_is_shown_to_rise_is_accepted() {
    for server in Server::MYSQLS {
        let db = Db::new(server);
        db.sql("CREATE TABLE drawn (id serial)");
        run_by_id(&db, "drawn", None).assert_failed("InvalidSpec", "incremental.lag is required");
    }
    let db = Db::new(Server::PgBouncer);
    db.sql(
        "CREATE TABLE drawn (id serial); INSERT INTO drawn DEFAULT VALUES; CREATE VIEW seen AS TABLE drawn; \
         CREATE TABLE plain (id int); CREATE TABLE copied (id serial); INSERT INTO copied VALUES (7); \
         CREATE TABLE scrambled (id int DEFAULT nextval('drawn_id_seq') * 7 % 10); \
         CREATE MATERIALIZED VIEW kept AS TABLE drawn; CREATE VIEW over_kept AS TABLE kept",
    );
    for from in ["plain", "copied", "scrambled", "over_kept", "SELECT -id AS id FROM drawn"] {
        run_by_id(&db, from, None).assert_failed("InvalidSpec", "incremental.lag is required");
    }
    for (from, lag) in [("drawn", None), ("seen", None), ("SELECT * FROM seen", None), ("copied", Some("0s"))] {
        assert_eq!(run_by_id(&db, from, lag).assert_succeeded().status["counters"]["outputRecords"], 1);
    }
}

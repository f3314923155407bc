//! Transactions that commit out of order.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde_json::json;

use super::{into_table, of_table, records};
use crate::support::{Ran, wait_for};
use crate::tables::server::{Db, Server, field};

#[test]
fn a_run_waits_for_the_transaction_that_may_hold_a_lower_value_and_names_it() {
    // The first has only drawn its id, and the second has only begun, when a later row commits.
    for (server, cursor, begin, finish) in [
        (Server::Postgres, "id", "SELECT nextval('source_id_seq')", "INSERT INTO source (id) VALUES (1)"),
        (Server::PgBouncer, "at", "SELECT 1", "INSERT INTO source DEFAULT VALUES"),
    ] {
        let db = Db::new(server);
        db.sql("CREATE TABLE source (id serial PRIMARY KEY, at timestamptz DEFAULT now())");
        let (mut early, mut bystander) = (db.connect(), db.connect());
        let pid = early.sql("SELECT pg_backend_pid()").concat();
        early.sql(&format!("BEGIN; {begin}"));
        if cursor == "id" {
            bystander.sql("BEGIN; SELECT * FROM source");
        }
        db.sql("INSERT INTO source DEFAULT VALUES");
        let log = std::fs::File::create(db.workspace.path().join("log")).unwrap();
        let mut command = db.workspace.job("run", &of_table(json!({"cursor": cursor}), json!({})));
        let run = command.arg("--json").stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let names_it =
            || String::from_utf8_lossy(&db.workspace.read("log")).contains(&format!("WaitingForTransaction:{pid}"));
        wait_for("the run to name the transaction", || names_it().then_some(()));
        early.sql(&format!("{finish}; COMMIT"));
        let ran = Ran::from(run.wait_with_output().unwrap());
        assert!(ran.assert_succeeded().status["reason"].is_null());
        assert_eq!(field(&records(&db.workspace, "out"), "id"), ["1", "2"]);
    }
}

#[test]
fn on_mysql_a_run_ends_below_the_rows_of_a_transaction_that_outlasts_the_lag() {
    for server in Server::MYSQLS {
        let db = Db::new(server);
        db.sql("CREATE TABLE source (id serial PRIMARY KEY)");
        let add = "INSERT INTO source VALUES (DEFAULT)";
        let mut slow = db.connect();
        let run = || {
            let ran = db.workspace.run(of_table(json!({"cursor": "id", "lag": "0s"}), json!({})));
            let is_held_back = ran.assert_succeeded().stderr.contains("TransactionOpen");
            (field(&records(&db.workspace, "out"), "id").concat(), is_held_back)
        };
        db.sql(&format!("{add}, (DEFAULT)"));
        slow.sql(&format!("BEGIN; {add}"));
        db.sql(add);
        for _ in 0..2 {
            assert_eq!(run(), ("1".into(), true));
        }
        slow.sql(&format!("COMMIT; BEGIN; DELETE FROM source WHERE id = 4; {add}"));
        assert_eq!(run(), ("1234".into(), false));
    }
}

/// Columns by which every row arrives. Those that are refused are so by their definition, whoever writes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cursor {
    Sequence,
    Instant,
    UnixTime,
    /// A time with no zone, which is behind both UTC and the server's.
    LocalTime,
}

#[test]
fn under_concurrent_writers_with_long_transactions_every_row_arrives_once() {
    std::thread::scope(|scope| {
        for cursor in [Cursor::Sequence, Cursor::Instant, Cursor::UnixTime, Cursor::LocalTime] {
            scope.spawn(move || Server::at_once(Server::ENGINES, |server| race(server, cursor)));
        }
    });
}

fn race(server: Server, cursor: Cursor) {
    let db = Db::new(server);
    let (kind, value) = match cursor {
        Cursor::Sequence => ("int", "0"),
        Cursor::Instant => (server.pick("timestamptz", "timestamp(6) NULL"), server.pick("now()", "NOW(6)")),
        Cursor::UnixTime => ("bigint", server.pick("extract(epoch FROM now())", "UNIX_TIMESTAMP()")),
        Cursor::LocalTime => server.pick(
            ("timestamp", "now() AT TIME ZONE 'America/New_York'"),
            ("datetime", "UTC_TIMESTAMP() - INTERVAL 10 HOUR"),
        ),
    };
    db.sql(&format!("CREATE TABLE source (id serial PRIMARY KEY, at {kind}); CREATE TABLE sink (id bigint)"));
    // On MySQL it is far above the longest transaction, since a busy machine stretches that.
    let lag = server.pick((cursor == Cursor::UnixTime).then_some("0s"), Some("5s"));
    let zone = (cursor == Cursor::LocalTime).then_some(server.pick("America/New_York", "Pacific/Honolulu"));
    let column = if cursor == Cursor::Sequence { "id" } else { "at" };
    let mut job = of_table(json!({"cursor": column, "lag": lag, "timeZone": zone}), into_table(json!({})));
    (job["input"]["database"]["columns"], job["input"]["database"]["rowsPerSplit"]) = (json!(["id"]), json!(100));
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let (mut client, mut random, is_over) = (db.connect(), fastrand::Rng::with_seed(writer), &is_over);
            scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    for statement in ["BEGIN", &format!("INSERT INTO source (at) VALUES ({value})")] {
                        client.sql(statement);
                        std::thread::sleep(Duration::from_millis(random.u64(..if writer < 2 { 700 } else { 80 })));
                    }
                    client.sql(if random.u32(..10) == 0 { "ROLLBACK" } else { "COMMIT" });
                }
            });
        }
        let runs = std::iter::repeat_with(|| db.workspace.run(job.clone()))
            .inspect(|_| std::thread::sleep(Duration::from_millis(300)))
            .filter(|ran| ran.status["reason"] != "NothingNew");
        let ended: Vec<_> = runs.take(server.pick(6, 3)).collect();
        is_over.store(true, Relaxed);
        for ran in ended {
            ran.assert_succeeded();
        }
    });
    job["incremental"]["lag"] = json!(lag.and(Some("0s")));
    db.workspace.run(job).assert_succeeded();
    let [read, written] = ["sink", "source"].map(|table| db.sql(&format!("SELECT id FROM {table} ORDER BY id")));
    assert!(read == written && read.len() > 10, "{server:?} by {cursor:?}: {} of {} rows", read.len(), written.len());
}

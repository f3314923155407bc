//! The nights on which a zone's clocks change.

use std::time::UNIX_EPOCH;

use serde_json::json;

use super::ids;
use crate::incremental::of_table;
use crate::support::Ran;
use crate::tables::server::{Db, Server, sorted};

/// In New York, on 3 November and 10 March 2024.
const FALL_BACK: i64 = 1_730_613_600;
const SPRING_FORWARD: i64 = 1_710_054_000;

/// Runs the job as at a Unix time. PostgreSQL finds the test's clock before its own. MySQL's can be set only from
/// within a session, so there a lag reaches back to that time.
fn run_at(db: &Db, time: i64) -> Ran {
    let mut lag = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 - time;
    if db.server == Server::Postgres {
        db.sql(&format!(
            "CREATE OR REPLACE FUNCTION statement_timestamp() RETURNS timestamptz LANGUAGE sql \
             AS $$ SELECT to_timestamp({time}) $$; ALTER DATABASE {} SET search_path = public, pg_catalog",
            db.name
        ));
        lag = 0;
    }
    let incremental = json!({"cursor": "at", "lag": format!("{lag}s"), "timeZone": "America/New_York"});
    db.workspace.run(of_table(incremental, json!({})))
}

/// A row is written every 20 minutes from 80 before the change, and a run follows each after 5. Returns how many rows
/// have been read after each run.
fn night(server: Server, change: i64, [before, after]: [i64; 2]) -> Vec<usize> {
    let db = Db::new(server);
    db.sql(&format!("CREATE TABLE source (id int PRIMARY KEY, at {})", server.pick("timestamp", "datetime")));
    let step = |id: i64| {
        let time = change + 60 * (20 * id - 80);
        let local = time + 3600 * if time < change { before } else { after };
        db.sql(&format!(
            "INSERT INTO source VALUES ({id}, TIMESTAMP '1970-01-01 00:00:00' + INTERVAL '{local}' SECOND)"
        ));
        let ran = run_at(&db, time + 300);
        assert!(!ran.assert_succeeded().stderr.contains("CursorInFuture"), "{ran}");
        ids(&db).len()
    };
    let read = (0..8).map(step).collect();
    assert_eq!(sorted(ids(&db)).concat(), "01234567");
    read
}

#[test]
fn the_hour_that_comes_twice_is_read_as_it_passes_for_the_second_time() {
    Server::at_once(Server::ENGINES, |server| {
        assert_eq!(night(server, FALL_BACK, [-4, -5]), [1, 1, 1, 1, 3, 5, 7, 8]);
    });
}

#[test]
fn when_the_clocks_go_forward_each_row_is_read_at_once() {
    Server::at_once(Server::ENGINES, |server| {
        assert_eq!(night(server, SPRING_FORWARD, [-5, -4]), [1, 2, 3, 4, 5, 6, 7, 8]);
    });
}

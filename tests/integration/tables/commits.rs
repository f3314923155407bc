//! A split's rows go in once, from one attempt, whatever is killed, frozen or retried.

use std::sync::atomic::Ordering;

use mapjob_databases::{Database, TableOutput, TableWriter};
use mapjob_mapper::RecordWriter;
use mapjob_model::{Reason, Result, Secret};
use serde_json::{Value, json};

use super::relay::{Fault, SPLIT_COMMIT, relay};
use super::server::{Db, RUNTIME, Server};
use crate::support::wait_for;

const OWNER: &[u8] = b"{\"epoch\":1}";

fn output_through(database: Database) -> TableOutput {
    TableOutput::new(database, &serde_json::from_value(json!({"table": "t"})).unwrap())
}

/// A table `t`, and a run that [`OWNER`] owns.
pub fn owned(server: Server) -> (Db, TableOutput) {
    let db = Db::new(server);
    db.sql("CREATE TABLE t (id int PRIMARY KEY, attempt int)");
    let output = output_through(db.database());
    RUNTIME.block_on(output.prepare()).unwrap();
    assert!(RUNTIME.block_on(output.swap_owner("run", None, OWNER)).unwrap());
    (db, output)
}

fn staged(output: &TableOutput, attempt: u32) -> TableWriter {
    let mut writer = RUNTIME.block_on(output.open_writer()).unwrap();
    writer
        .write_lines(format!("{{\"id\":1,\"attempt\":{attempt}}}\n{{\"id\":2,\"attempt\":{attempt}}}\n").as_bytes())
        .unwrap();
    writer.finish().unwrap();
    writer
}

pub fn commit(writer: TableWriter) -> Result<bool> {
    let claim =
        mapjob_databases::Commit { run: "run", owner: OWNER, name: "receipt/0", receipt: b"{}", ..Default::default() };
    RUNTIME.block_on(writer.commit(&claim, |_| unreachable!("no trigger drops a row")))
}

fn rows(db: &Db) -> Vec<String> {
    db.sql("SELECT * FROM t ORDER BY id")
}

#[test]
fn the_ledger_keeps_values_for_the_runs_owner_alone() {
    for server in Server::ALL {
        let (_db, ledger) = owned(server);
        let large = format!("\"é\\\\ ' {}\"", "x".repeat(4 << 20)).into_bytes();
        RUNTIME.block_on(async {
            assert_eq!(ledger.put("run", OWNER, "a_/2", &large, false).await, Ok(true));
            assert_eq!(ledger.put("run", OWNER, "a_/1", b"1", false).await, Ok(true));
            assert_eq!(ledger.put("run", OWNER, "a_/1", b"2", false).await, Ok(false));
            for _ in 0..2 {
                assert_eq!(ledger.put("run", OWNER, "ab/1", b"3", true).await, Ok(true));
            }
            assert!(ledger.list("run", "a_/").await.unwrap() == [b"1".to_vec(), large]);
            assert_eq!(ledger.get("run", "AB/1").await, Ok(None));

            assert_eq!(ledger.swap_owner("run", None, b"2").await, Ok(false));
            assert_eq!(ledger.swap_owner("run", Some(b"0"), b"2").await, Ok(false));
            assert_eq!(ledger.swap_owner("run", Some(OWNER), b"2").await, Ok(true));
            assert_eq!(ledger.put("run", OWNER, "late", b"1", true).await.unwrap_err().reason, Reason::Superseded);
            ledger.trim("run", "inputs/").await.unwrap();
            assert_eq!(ledger.list("run", "").await, ledger.owners("ru").await);
            assert_eq!(ledger.owners("ru").await, Ok(vec![b"2".to_vec()]));
        });
    }
}

#[test]
fn an_attempt_frozen_before_its_commit_changes_nothing_when_it_thaws_even_after_the_job_ended() {
    for server in Server::ALL {
        let (db, output) = owned(server);
        let (thaws_soon, thaws_late) = (staged(&output, 1), staged(&output, 2));
        assert_eq!(commit(staged(&output, 3)), Ok(true));
        assert_eq!(commit(thaws_soon), Ok(false));
        RUNTIME.block_on(output.swap_owner("run", Some(OWNER), b"\"ended\"")).unwrap();
        RUNTIME.block_on(output.trim("run", "inputs/")).unwrap();
        assert_eq!(commit(thaws_late).unwrap_err().reason, Reason::Superseded);
        assert_eq!(rows(&db), ["1|3", "2|3"]);
    }
}

#[test]
fn of_attempts_that_commit_at_once_one_wins() {
    for server in Server::ALL {
        let (db, output) = owned(server);
        let writers: Vec<_> = (0..6).map(|attempt| staged(&output, attempt)).collect();
        let racers: Vec<_> = writers.into_iter().map(|writer| std::thread::spawn(|| commit(writer).unwrap())).collect();
        let winners: Vec<_> =
            (0..).zip(racers).filter_map(|(attempt, racer)| racer.join().unwrap().then_some(attempt)).collect();
        assert_eq!(winners.len(), 1);
        assert_eq!(rows(&db), [1, 2].map(|id| format!("{id}|{}", winners[0])));
    }
}

#[test]
fn after_a_failed_statement_nothing_is_reported_as_committed() {
    for server in Server::ALL {
        let (db, output) = owned(server);
        let mut writer = RUNTIME.block_on(output.open_writer()).unwrap();
        writer.write_lines(b"{\"id\":1}\n{\"id\":99999999999}\n").unwrap();
        assert_eq!(writer.finish().unwrap_err().reason, Reason::BadOutput);
        assert_eq!(commit(writer).unwrap_err().reason, Reason::BadOutput);

        db.sql("INSERT INTO t VALUES (2, 0)");
        assert_eq!(commit(staged(&output, 1)).unwrap_err().reason, Reason::BadOutput);
        assert_eq!(RUNTIME.block_on(output.get("run", "receipt/0")), Ok(None));
        assert_eq!(rows(&db), ["2|0"]);
    }
}

#[test]
fn a_constraint_that_is_deferred_to_the_commit_still_names_its_record() {
    let (db, output) = owned(Server::Postgres);
    db.sql("CREATE TABLE known (id int PRIMARY KEY); INSERT INTO known VALUES (1)");
    db.sql("ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES known DEFERRABLE INITIALLY DEFERRED");
    let error = commit(staged(&output, 1)).unwrap_err();
    assert!(error.reason == Reason::BadOutput && error.message.contains("record 2: the foreign key"), "{error}");
    assert_eq!(RUNTIME.block_on(output.get("run", "receipt/0")), Ok(None));
}

#[test]
fn an_attempt_frozen_inside_its_commit_holds_up_the_next_only_briefly() {
    std::thread::scope(|scope| {
        for server in Server::ENGINES {
            scope.spawn(move || {
                let (db, output) = owned(server);
                let (uri, struck) = relay(&db, SPLIT_COMMIT, Fault::Withhold);
                let frozen =
                    staged(&output_through(Database::new(None, Some(&Secret::from_iter([("uri", uri)]))).unwrap()), 1);
                let frozen = std::thread::spawn(|| commit(frozen));
                wait_for("the first attempt to freeze", || struck.load(Ordering::SeqCst).then_some(()));
                assert_eq!(commit(staged(&output, 2)), Ok(true));
                assert!(frozen.join().unwrap().is_err());
                assert_eq!(rows(&db), ["1|2", "2|2"]);
            });
        }
    });
}

/// A job of ten splits into a table with no key, which would show any row that went in twice.
pub fn ten_splits(db: &Db) -> Value {
    db.sql(&format!("CREATE TABLE source AS SELECT n AS id FROM {}; CREATE TABLE t (id int)", db.numbers(10)));
    let input = Db::spec(json!({"table": "source", "splitBy": ["id"], "splits": 10}));
    json!({"input": input, "output": Db::spec(json!({"table": "t"})), "parallelism": 2})
}

#[track_caller]
pub fn assert_copied_once(db: &Db) {
    assert_eq!(rows(db), db.sql("SELECT id FROM source ORDER BY id"));
    assert_eq!(db.sql("SELECT name FROM mapjob_ledger"), ["owner"]);
}

#[test]
fn an_attempt_that_never_hears_of_its_commit_is_not_repeated() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let (uri, struck) = relay(&db, SPLIT_COMMIT, Fault::CutReply);
        db.workspace.secret("db", [("uri", uri)]);
        let ran = db.workspace.run(ten_splits(&db));
        assert_eq!(ran.assert_succeeded().status["counters"]["outputRecords"], 10);
        assert!(struck.load(Ordering::SeqCst));
        assert_copied_once(&db);
    }
}

#[test]
fn a_killed_job_resumes_with_only_the_splits_it_left() {
    for server in Server::ALL {
        let db = Db::new(server);
        let mut spec = ten_splits(&db);
        let (go, started) = (db.workspace.path().join("go"), db.workspace.path().join("started"));
        let (go, started) = (go.display(), started.display());
        // Until `go` exists, mappers past the fourth split wait for as long as their job lives.
        let script = format!(
            "while [ $mapreduce_task_partition -ge 4 ] && [ ! -e {go} ]; do kill -0 $PPID || exit 1; sleep 0.2; done; \
             echo $mapreduce_task_partition >>{started}; cat"
        );
        spec["mapper"] = json!({"command": ["sh", "-c", script]});
        let mut job = db
            .workspace
            .job("run", &spec)
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        wait_for("four splits", || (rows(&db).len() == 4).then_some(()));
        job.kill().unwrap();
        job.wait().unwrap();

        db.workspace.write("go", "");
        spec["output"]["ifExists"] = "Resume".into();
        for _ in 0..2 {
            let ran = db.workspace.run(spec.clone());
            assert_eq!(ran.assert_succeeded().status["counters"]["outputRecords"], 10);
            assert_copied_once(&db);
        }
        let started = super::server::lines(&db.workspace.read("started"));
        assert_eq!(started.iter().filter(|split| split.as_str() < "4").count(), 4);
    }
}

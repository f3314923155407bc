//! `publish: AtEnd`, `expect` and `Replace`, into a table.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use super::relay::{Fault, relay};
use super::server::{Db, Server};
use crate::incremental::run_as;
use crate::support::cluster::merged;
use crate::support::{Ran, Running, unique, wait_for};

/// A database whose table `t` has two old rows.
pub fn with_rows(server: Server) -> Db {
    let db = Db::new(server);
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v varchar(9) NOT NULL, w int DEFAULT 7, CHECK (v <> 'checked'))");
    db.sql("INSERT INTO t VALUES (1, 'old', 1), (2, 'old', 2)");
    db
}

pub const OLD: [&str; 2] = ["1|old|1", "2|old|2"];

pub fn rows(db: &Db) -> Vec<String> {
    db.sql("SELECT * FROM t ORDER BY id")
}

pub fn staging_tables(db: &Db) -> usize {
    let schema = db.server.pick("current_schema()", "DATABASE()");
    let tables = db.sql(&format!("SELECT table_name FROM information_schema.tables WHERE table_schema = {schema}"));
    tables.iter().filter(|name| name.starts_with("mapjob_staged")).count()
}

/// A job into `t` with a split for each of `splits`, whose records are parted by spaces. They run one at a time.
pub fn job(db: &Db, splits: &[&str], output: Value) -> Value {
    let folder = unique("in");
    for (place, records) in splits.iter().enumerate() {
        db.workspace.write(&format!("{folder}/{place}"), records.replace(' ', "\n"));
    }
    let input = json!({"files": {"paths": [folder], "maxFilesPerSplit": 1}});
    let output = merged(Db::spec(json!({"table": "t"})), output);
    json!({"input": input, "output": output, "maxAttempts": 1, "parallelism": 1})
}

pub fn replacing(db: &Db, splits: &[&str]) -> Value {
    job(db, splits, json!({"ifExists": "Replace"}))
}

pub fn shell(job: &Value, script: &str) -> Value {
    merged(job.clone(), json!({"mapper": {"command": ["sh", "-c", script]}}))
}

pub fn with(job: &Value, output: Value) -> Value {
    merged(job.clone(), json!({"output": output}))
}

pub fn resuming(job: &Value) -> Value {
    with(job, json!({"ifExists": "Resume"}))
}

/// Runs the job, and `meanwhile` once its mapper has started.
fn interrupted(db: &Db, job: &Value, meanwhile: impl FnOnce()) -> Ran {
    let gate = unique("gate");
    let job = shell(job, &format!("cat; touch {gate}.at; until test -e {gate}; do sleep 0.05; done"));
    let mut running = Running::start(&db.workspace, &mut db.workspace.job("run", &job));
    wait_for("the mapper", || db.workspace.path().join(format!("{gate}.at")).exists().then_some(()));
    meanwhile();
    db.workspace.write(&gate, "");
    running.end()
}

pub const NEW: [&str; 2] = [r#"{"id":2,"v":"b"}"#, r#"{"id":3,"v":"c","w":3}"#];
pub const NEW_ROWS: [&str; 2] = ["2|b|7", "3|c|3"];

#[test]
fn a_rebuild_that_fails_leaves_the_old_rows_and_resume_replaces_them() {
    Server::at_once(Server::ALL, |server| {
        let db = with_rows(server);
        db.sql("CREATE VIEW seen AS SELECT id FROM t");
        let job = replacing(&db, &NEW);
        db.workspace.run(shell(&job, "cat >/dev/null")).assert_failed("ExpectationFailed", "empty");
        db.workspace.run(shell(&job, "sed s/b/first/ | grep -v c")).assert_failed("MapperFailed", "");
        assert_eq!(rows(&db), OLD);
        assert_eq!(staging_tables(&db), 1);

        // The second split goes into a staging table of another shape.
        db.sql(server.pick("ALTER TABLE t ALTER v TYPE varchar(20)", "ALTER TABLE t MODIFY v varchar(20) NOT NULL"));
        db.workspace.run(shell(&resuming(&job), "sed s/c/longer-than-9/")).assert_succeeded();
        assert_eq!(rows(&db), ["2|first|7", "3|longer-than-9|3"]);
        assert_eq!(db.sql("SELECT * FROM seen ORDER BY id"), ["2", "3"]);
        assert_eq!(staging_tables(&db), 0);
        assert_eq!(db.sql("SELECT DISTINCT name FROM mapjob_ledger"), ["owner"]);
    });
}

#[test]
fn a_reader_sees_the_old_rows_or_the_new_ones_at_every_level() {
    Server::at_once(Server::ENGINES, |server| {
        let db = with_rows(server);
        db.sql(&format!("CREATE TABLE source AS SELECT n AS id, 'new' AS v FROM {}", db.numbers(3000)));
        let input = Db::spec(json!({"table": "source", "splitBy": ["id"], "splits": 3}));
        let job =
            json!({"input": input, "output": merged(Db::spec(json!({"table": "t"})), json!({"ifExists": "Replace"}))});
        let look = "SELECT count(*), min(v), max(v) FROM t";
        // This snapshot is older than the publication, and has not touched the table.
        let mut early = db.connect();
        early.sql(server.pick("BEGIN ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION WITH CONSISTENT SNAPSHOT"));
        early.sql("SELECT count(*) FROM source");
        let has_ended = AtomicBool::new(false);
        let (ran, mut seen) = std::thread::scope(|scope| {
            let reader = scope.spawn(|| {
                let mut client = db.connect();
                let mut seen = client.sql(look);
                while !has_ended.load(SeqCst) {
                    seen.extend(client.sql(look));
                }
                [seen, client.sql(look)].concat()
            });
            let ran = db.workspace.run(job);
            has_ended.store(true, SeqCst);
            (ran, reader.join().unwrap())
        });
        ran.assert_succeeded();
        seen.dedup();
        assert_eq!(seen, ["2|old|old", "3000|new|new"]);
        assert_eq!(early.sql(look), ["2|old|old"]);
    });
}

#[test]
fn staged_rows_meet_the_table_in_input_order_once_the_conditions_hold() {
    Server::at_once(Server::ENGINES, |server| {
        let splits = [r#"{"id":2,"v":"a"} {"id":3,"v":"a","w":3}"#, r#"{"id":3,"v":"b"}"#];
        for (on_conflict, expected) in [("Update", ["2|a|2", "3|b|3"]), ("Ignore", ["2|old|2", "3|a|3"])] {
            let db = with_rows(server);
            let job =
                job(&db, &splits, json!({"database": {"onConflict": on_conflict}, "expect": [".outputRecords > 3"]}));
            let job = shell(&job, "echo >>calls; cat");
            db.workspace.run(job.clone()).assert_failed("ExpectationFailed", "outputRecords");
            assert_eq!(rows(&db), OLD);
            db.workspace.run(with(&resuming(&job), json!({"expect": [".outputRecords == 3"]}))).assert_succeeded();
            assert_eq!(rows(&db)[1..], expected);
            assert_eq!((db.workspace.read("calls").len(), staging_tables(&db)), (2, 0));
        }
    });
}

#[test]
fn a_row_that_the_table_refuses_fails_its_split_or_else_the_publication() {
    Server::at_once(Server::ENGINES, |server| {
        let db = with_rows(server);
        for (records, is_early, words) in [
            (r#"{"id":5,"v":"a"} {"id":6,"v":null}"#, true, "record 2"),
            (r#"{"id":5,"v":"a"} {"id":5,"v":"b"}"#, true, "record 2: duplicate key"),
            (r#"{"id":1,"v":"a"}"#, true, "record 1: duplicate key"),
            (r#"{"id":9,"v":"a"}"#, false, "record 1 of split 1: duplicate key"),
            (r#"{"id":5,"v":"a"} {"id":6,"v":"checked"}"#, false, "record 2 of split 1"),
        ] {
            let job = job(&db, &[r#"{"id":9,"v":"a"}"#, records], json!({"publish": "AtEnd"}));
            let ran = db.workspace.run(job.clone());
            ran.assert_failed("BadOutput", words);
            assert_eq!(ran.stderr.contains("nothing was published"), !is_early, "{ran}");
            assert_eq!(rows(&db), OLD);
            if records.contains("checked") {
                db.workspace.run(shell(&resuming(&job), "sed s/checked/b/")).assert_succeeded();
            }
        }
        assert_eq!(rows(&db)[2..], ["5|a|7", "6|b|7", "9|a|7"]);
        assert_eq!(staging_tables(&db), 0);
    });
}

#[test]
fn rows_that_stay_keep_their_children_and_no_child_is_removed() {
    Server::at_once(Server::ENGINES, |server| {
        let db = with_rows(server);
        db.sql("CREATE UNIQUE INDEX by_w ON t (w); INSERT INTO t VALUES (3, 'old', 3)");
        db.sql("CREATE TABLE child (t int, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE)");
        db.sql("INSERT INTO child VALUES (2)");
        db.workspace.run(replacing(&db, &NEW[1..])).assert_failed("OutputExists", "child");
        db.workspace.run(replacing(&db, &[NEW[0], NEW[0]])).assert_failed("BadOutput", "duplicate key");
        assert_eq!(rows(&db), ["1|old|1", "2|old|2", "3|old|3"]);
        let splits = [NEW[0], r#"{"id":4,"v":"d","w":3} {"id":3,"v":"c","w":1}"#];
        db.workspace.run(replacing(&db, &splits)).assert_succeeded();
        assert_eq!(rows(&db), ["2|b|7", "3|c|1", "4|d|3"]);
        assert_eq!(db.sql("SELECT * FROM child"), ["2"]);

        db.sql("DROP TABLE child; DROP TABLE t");
        db.sql("CREATE TABLE t (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES t (id))");
        db.sql("INSERT INTO t VALUES (1, NULL), (2, 1)");
        db.workspace.run(replacing(&db, &[r#"{"id":5,"up":null}"#, r#"{"id":6,"up":5}"#])).assert_succeeded();
        assert_eq!(rows(&db), ["5|∅", "6|5"]);
    });
}

#[test]
fn partitions_are_replaced_and_a_delete_trigger_sees_only_the_rows_that_go() {
    let db = Db::new(Server::Postgres);
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY, v text, w int DEFAULT 7) PARTITION BY RANGE (id); \
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (2); CREATE TABLE high PARTITION OF t DEFAULT; \
         INSERT INTO t VALUES (1, 'old', 1), (2, 'old', 2); CREATE TABLE gone (id int); \
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS \
           'BEGIN INSERT INTO gone VALUES (OLD.id); RETURN CASE WHEN OLD.id <> 3 THEN OLD END; END'; \
         CREATE TRIGGER note BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION note()",
    );
    db.workspace.run(replacing(&db, &NEW)).assert_succeeded();
    assert_eq!(db.sql("SELECT * FROM gone"), ["1"]);
    db.workspace.run(replacing(&db, &NEW[..1])).assert_failed("OutputExists", "a trigger or rule keeps");
    assert_eq!(rows(&db), NEW_ROWS);
}

#[test]
fn a_job_replaces_the_table_that_it_reads_unless_rows_would_be_lost() {
    Server::at_once(Server::ENGINES, |server| {
        let db = with_rows(server);
        let output = merged(Db::spec(json!({"table": "t"})), json!({"ifExists": "Replace"}));
        let job = json!({"input": Db::spec(json!({"table": "t", "splits": 2})), "output": output, "maxAttempts": 1});
        for part in [json!({"where": "id > 1"}), json!({"columns": ["id", "v"]})] {
            let job = merged(job.clone(), json!({"input": {"database": part}}));
            db.workspace.run(job).assert_failed("InvalidSpec", "would lose what it does not read");
        }
        let ran = interrupted(&db, &job, || drop(db.sql("UPDATE t SET w = 5")));
        ran.assert_failed("InputChanged", "others have written it");
        db.workspace.run(merged(job, json!({"mapper": {"jq": "select(.id != 1)"}}))).assert_succeeded();
        assert_eq!(rows(&db), ["2|old|5"]);

        let updating = json!({"ifExists": "Fail", "publish": "AtEnd", "database": {"onConflict": "Update"}});
        let job = json!({"input": Db::spec(json!({"table": "t"})), "output": merged(output, updating)});
        db.workspace.run(job).assert_failed("InvalidSpec", "publish: AtEnd");
    });
}

#[test]
fn a_rebuild_ends_the_loads_and_histories_before_it() {
    Server::at_once(Server::ENGINES, |server| {
        let db = with_rows(server);
        let load = job(&db, &[r#"{"id":8,"v":"load"}"#], json!({}));
        let history = merged(job(&db, &[r#"{"id":9,"v":"history"}"#], json!({})), json!({"incremental": {}}));
        run_as(&db.workspace, "load", &load).assert_succeeded();
        run_as(&db.workspace, "history", &history).assert_succeeded();
        let replace = json!({"ifExists": "Replace", "onMissingInput": "Ignore"});
        let rebuild = || {
            run_as(&db.workspace, "rebuild", &job(&db, &NEW, replace.clone())).assert_succeeded();
        };
        for if_exists in ["Fail", "Replace"] {
            let older = job(&db, &[r#"{"id":7,"v":"older"}"#], merged(replace.clone(), json!({"ifExists": if_exists})));
            interrupted(&db, &older, rebuild).assert_failed("Superseded", "");
            assert_eq!(rows(&db), NEW_ROWS);
        }
        run_as(&db.workspace, "load", &load).assert_succeeded();
        run_as(&db.workspace, "history", &history).assert_failed("OutputExists", "has removed the rows");
        run_as(&db.workspace, "history", &with(&history, json!({"ifExists": "Append"}))).assert_succeeded();
        run_as(&db.workspace, "history", &history).assert_succeeded();
        assert_eq!(rows(&db)[2..], ["8|load|7", "9|history|7"]);
        assert_eq!(staging_tables(&db), 0);
    });
}

#[test]
fn a_start_over_replaces_only_the_rows_of_its_own_history() {
    Server::at_once(Server::ENGINES, |server| {
        let db = with_rows(server);
        let history = merged(job(&db, &NEW, json!({})), json!({"incremental": {}}));
        let anew = shell(&with(&history, json!({"ifExists": "Replace"})), "sed s/b/anew/");
        db.workspace.run(anew.clone()).assert_failed("OutputExists", "2 that this history did not write");
        db.sql("DELETE FROM t");
        db.workspace.run(with(&history, json!({"publish": "AtEnd"}))).assert_succeeded();
        db.workspace.run(shell(&anew, "grep -v c")).assert_failed("MapperFailed", "");
        db.workspace.run(history.clone()).assert_succeeded();
        assert_eq!(rows(&db), NEW_ROWS);
        let ran = interrupted(&db, &anew, || drop(db.sql("INSERT INTO t VALUES (5, 'theirs', 5)")));
        ran.assert_failed("OutputExists", "others have added");
        db.sql("DELETE FROM t WHERE id = 5");
        db.workspace.run(anew.clone()).assert_succeeded();
        assert_eq!(rows(&db), ["2|anew|7", "3|c|3"]);

        run_as(&db.workspace, "load", &job(&db, &[r#"{"id":8,"v":"load"}"#], json!({}))).assert_succeeded();
        db.workspace.run(anew).assert_failed("OutputExists", "\"load\" has loaded");
        let updating = json!({"ifExists": "Replace", "database": {"onConflict": "Update"}});
        db.workspace.run(with(&history, updating)).assert_succeeded();
        assert_eq!(rows(&db), ["2|b|7", "3|c|3", "8|load|7"]);
        assert_eq!(staging_tables(&db), 0);
    });
}

#[test]
fn bad_records_appear_with_the_rows_and_a_staging_table_that_was_left_is_dropped_later() {
    let db = with_rows(Server::Postgres);
    let changes = json!({"mapper": {"jq": "."}, "badRecords": {"max": 1, "path": "bad"}});
    let rebuild = merged(replacing(&db, &[NEW[0], "broken", NEW[1]]), changes);
    let (uri, struck) = relay(&db, "DROP TABLE IF EXISTS", Fault::Withhold);
    db.workspace.secret("db", [("uri", uri)]);
    let running = Running::start(&db.workspace, &mut db.workspace.job("run", &rebuild));
    wait_for("the DROP", || struck.load(SeqCst).then_some(()));
    drop(running);
    assert_eq!((rows(&db), staging_tables(&db)), (NEW_ROWS.map(String::from).to_vec(), 1));
    assert_eq!(db.workspace.names("bad").iter().filter(|name| name.starts_with("bad-")).count(), 1);
    db.workspace.run(job(&db, &[r#"{"id":8,"v":"load"}"#], json!({}))).assert_succeeded();
    assert_eq!(staging_tables(&db), 0);
}

#[test]
fn a_value_that_other_rows_refer_to_stays_in_its_row() {
    Server::at_once(Server::ALL, |server| {
        for action in ["CASCADE", "SET NULL"] {
            let db = Db::new(server);
            db.sql("CREATE TABLE t (id int PRIMARY KEY, v varchar(9) UNIQUE)");
            db.sql(&format!("CREATE TABLE child (v varchar(9), FOREIGN KEY (v) REFERENCES t (v) ON UPDATE {action})"));
            db.sql("INSERT INTO t VALUES (1, 'DE'), (2, 'FR'); INSERT INTO child VALUES ('FR')");
            for records in [r#"{"id":2,"v":"IT"}"#, r#"{"id":1,"v":"DE"} {"id":2}"#] {
                db.workspace.run(replacing(&db, &[records])).assert_failed("OutputExists", "values that would change");
            }
            let twice = replacing(&db, &[r#"{"id":2,"v":"FR"}"#, r#"{"id":2,"v":"IT"}"#]);
            let twice = with(&twice, json!({"database": {"onConflict": "Update"}}));
            db.workspace.run(twice).assert_failed("OutputExists", "values that would change");
            assert_eq!(rows(&db), ["1|DE", "2|FR"]);
            db.workspace.run(replacing(&db, &[r#"{"id":1,"v":"AT"} {"id":2,"v":"FR"}"#])).assert_succeeded();
            assert_eq!(rows(&db), ["1|AT", "2|FR"]);
            assert_eq!(db.sql("SELECT * FROM child"), ["FR"]);
        }
    });
}

#[test]
fn a_table_that_others_inherit_from_is_not_replaced() {
    let db = with_rows(Server::Postgres);
    db.sql("CREATE TABLE heir (extra text) INHERITS (t); INSERT INTO heir VALUES (9, 'old', 9, 'kept')");
    db.workspace.run(replacing(&db, &NEW)).assert_failed("OutputExists", "heir INHERITS");
    assert_eq!(db.sql("SELECT * FROM heir"), ["9|old|9|kept"]);
    db.workspace.run(with(&replacing(&db, &NEW), json!({"database": {"table": "heir"}}))).assert_succeeded();
    assert_eq!(db.sql("SELECT * FROM ONLY t ORDER BY id"), OLD);
}

#[test]
fn resume_does_not_append_what_was_to_replace_the_rows() {
    Server::at_once(Server::ENGINES, |server| {
        let db = with_rows(server);
        db.workspace.run(resuming(&job(&db, &[r#"{"id":8,"v":"a"}"#], json!({})))).assert_succeeded();
        assert_eq!(rows(&db), ["1|old|1", "2|old|2", "8|a|7"]);

        let db = with_rows(server);
        std::fs::create_dir(db.workspace.path().join("late")).unwrap();
        let job = merged(replacing(&db, &[]), json!({"input": {"files": {"paths": ["late"]}}}));
        for _ in 0..2 {
            db.workspace.run(job.clone()).assert_failed("NoInput", "");
        }
        db.workspace.write("late/0", NEW[1]);
        db.workspace.run(resuming(&job)).assert_failed("OutputExists", "`ifExists: Replace` again");
        assert_eq!(rows(&db), OLD);
        db.workspace.run(job.clone()).assert_succeeded();
        db.workspace.run(resuming(&job)).assert_succeeded();
        assert_eq!(rows(&db), NEW_ROWS[1..]);
        db.workspace.write("late/1", NEW[0]);
        db.workspace.run(resuming(&job)).assert_failed("InputChanged", "start over with `ifExists: Replace`");
    });
}

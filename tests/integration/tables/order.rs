//! Which of two records with one key a table ends with.

use serde_json::{Value, json};

use super::publishing::{job, resuming, rows, shell, with_rows};
use super::server::{Db, Server};
use crate::support::cluster::merged;
use crate::support::wait_for;

#[test]
fn the_later_record_wins_an_update_whichever_split_commits_last() {
    Server::at_once(Server::ALL, |server| {
        for publish in ["EachSplit", "AtEnd"] {
            let db = with_rows(server);
            let splits = [
                r#"{"id":2,"v":"first","w":20} {"id":3,"v":"first","w":30} {"id":4,"v":"first"}"#,
                r#"{"id":3,"v":"second"} {"id":5,"v":"second"}"#,
                r#"{"id":2,"v":"third"} {"id":5,"v":"third","w":50}"#,
            ];
            let job = job(&db, &splits, json!({"publish": publish, "database": {"onConflict": "Update"}}));
            let job = merged(job, json!({"maxFailedSplits": 2}));
            db.workspace.run(shell(&job, "grep third")).assert_succeeded();
            db.workspace.run(shell(&resuming(&job), "grep first")).assert_succeeded();
            db.workspace.run(resuming(&job)).assert_succeeded();
            assert_eq!(rows(&db)[1..], ["2|third|20", "3|second|30", "4|first|7", "5|third|50"]);
            assert_eq!(db.sql("SELECT name FROM mapjob_ledger"), ["owner"]);
        }
    });
}

#[test]
fn splits_that_update_the_same_rows_at_once_leave_those_of_the_last() {
    Server::at_once(Server::ENGINES, |server| {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (id int PRIMARY KEY, v int)");
        let split = |v: u32| (0..200).map(|id| json!({"id": id, "v": v}).to_string()).collect::<Vec<_>>().join(" ");
        let splits: Vec<_> = (0..8).map(split).collect();
        let job =
            job(&db, &Vec::from_iter(splits.iter().map(String::as_str)), json!({"database": {"onConflict": "Update"}}));
        db.workspace.run(merged(job, json!({"parallelism": 8, "maxAttempts": 3}))).assert_succeeded();
        assert_eq!(db.sql("SELECT v, count(*) FROM t GROUP BY v"), ["7|200"]);
    });
}

/// An incremental job that updates `t`. A split fails if one of its records has a word that the file `broken` lists.
fn updating(input: Value, changes: Value) -> Value {
    let output = Db::spec(json!({"table": "t", "onConflict": "Update"}));
    let job = json!({"input": input, "output": output, "incremental": {}, "maxAttempts": 1, "parallelism": 1});
    shell(&merged(job, changes), r#"all=$(cat); echo "$all" | grep -qwf broken || { echo "$all"; exit; }; false"#)
}

fn write_file(db: &Db, name: &str, ids: &[u32], v: &str) {
    let records = ids.iter().map(|id| format!("{}\n", json!({"id": id, "v": v})));
    db.workspace.write(&format!("in/{name}"), records.collect::<String>());
}

fn values(db: &Db) -> String {
    db.sql("SELECT v FROM t WHERE id > 2 ORDER BY id").join(" ")
}

fn notes_of_keys(db: &Db) -> usize {
    db.sql("SELECT name FROM mapjob_ledger WHERE name LIKE 'keys/%'").len()
}

#[test]
fn a_gap_keeps_its_place_in_the_order_through_later_runs() {
    Server::at_once(Server::ENGINES, |server| {
        for publish in ["EachSplit", "AtEnd"] {
            let db = with_rows(server);
            let input = json!({"files": {"paths": ["in"], "maxFilesPerSplit": 2}});
            let job = updating(input, json!({"maxFailedSplits": 2, "output": {"publish": publish}}));
            let run = |broken: &str| {
                db.workspace.write("broken", broken);
                db.workspace.run(job.clone()).assert_succeeded();
                values(&db)
            };
            write_file(&db, "k", &[3], "k");
            write_file(&db, "l", &[4], "l");
            write_file(&db, "m", &[3, 5, 6, 7, 8], "m");
            write_file(&db, "n", &[4, 5, 6], "n");
            write_file(&db, "o", &[6], "o");
            assert_eq!(run("m"), "k l o");
            // This cuts the gap in two. A file that comes later is later, whatever its name.
            write_file(&db, "a", &[7], "a");
            assert_eq!(run("m"), "k n n o a");
            write_file(&db, "m", &[3, 5, 6, 7, 8, 9], "mended");
            write_file(&db, "b", &[9], "b");
            assert_eq!(run("m"), "mended n n o a mended b");
            write_file(&db, "c", &[6], "c");
            assert_eq!(run("m"), "mended n n c a mended b");
            assert_eq!(notes_of_keys(&db), 0);
        }
    });
}

#[test]
fn a_failed_file_keeps_its_place_while_it_is_away() {
    for (publish, files_per_split) in [("EachSplit", 1), ("EachSplit", 9), ("AtEnd", 9)] {
        let db = with_rows(Server::Postgres);
        let input = json!({"files": {"paths": ["in"], "maxFilesPerSplit": files_per_split}});
        let job = updating(input, json!({"output": {"publish": publish}}));
        let run = || db.workspace.run(job.clone());
        write_file(&db, "k", &[3, 6], "k");
        write_file(&db, "l", &[3, 4, 5], "l");
        write_file(&db, "m", &[4], "m");
        db.workspace.write("broken", "l");
        // A run under `AtEnd` that fails is discarded, and leaves no gap.
        let first = db.workspace.run(merged(job.clone(), json!({"output": {"publish": "EachSplit"}})));
        first.assert_failed("MapperFailed", "");
        std::fs::remove_file(db.workspace.path().join("in/l")).unwrap();
        db.workspace.write("broken", "");
        run().assert_succeeded();
        run().assert_succeeded();
        write_file(&db, "a", &[5], "a");
        run().assert_succeeded();
        write_file(&db, "l", &[3, 4, 5], "mended");
        run().assert_succeeded();
        assert_eq!(values(&db), "mended m a k");
        run().assert_succeeded();
        assert_eq!(notes_of_keys(&db), 0);
    }
}

#[test]
fn the_gaps_of_a_run_that_failed_are_not_packed_with_new_files() {
    let db = with_rows(Server::Postgres);
    let job = updating(json!({"files": {"paths": ["in"], "maxFilesPerSplit": 1}}), json!({}));
    write_file(&db, "a", &[3, 4], "a");
    write_file(&db, "b", &[3, 5], "b");
    // So many splits are left that the history keeps only the one that was overtaken.
    (10..30).for_each(|number| write_file(&db, &format!("c{number}"), &[5], &format!("c{number}")));
    db.workspace.write("broken", "");
    let script = "grep b || { until test -e go; do sleep 0.05; done; false; }";
    let failing = merged(shell(&job, script), json!({"parallelism": 2}));
    std::thread::scope(|scope| {
        let running = scope.spawn(|| db.workspace.run(failing));
        wait_for("the second split", || (values(&db) == "b b").then_some(()));
        db.workspace.write("go", "");
        running.join().unwrap().assert_failed("MapperFailed", "");
    });
    db.workspace.run(merged(job, json!({"input": {"files": {"maxFilesPerSplit": 100}}}))).assert_succeeded();
    assert_eq!(values(&db), "b a c29");
}

#[test]
fn a_gap_of_a_table_or_of_a_custom_input_yields_to_what_overtook_it() {
    let table = Db::spec(json!({"table": "events", "columns": ["id", "v"], "splits": 2}));
    let script = r#"case $1 in splits) ls in | sed 's/.*/{"split": &}/';; read) cat "in/$2";; esac"#;
    let custom = json!({"custom": {"command": ["sh", "-c", script, "sh"]}});
    for (input, incremental) in [(table, json!({"cursor": "n"})), (custom, json!({}))] {
        let db = with_rows(Server::Postgres);
        db.sql("CREATE TABLE events (n serial PRIMARY KEY, id int, v text)");
        db.sql("INSERT INTO events (id, v) VALUES (3, 'first'), (4, 'first'), (3, 'second'), (5, 'second')");
        write_file(&db, "1", &[3, 4], "first");
        write_file(&db, "2", &[3, 5], "second");
        let job = updating(input, json!({"incremental": incremental, "maxFailedSplits": 1}));
        db.workspace.write("broken", "first");
        db.workspace.run(job.clone()).assert_succeeded();
        assert_eq!(values(&db), "second second");
        db.workspace.write("broken", "");
        db.workspace.run(job).assert_succeeded();
        assert_eq!(values(&db), "second first second");
    }
}

#[test]
fn a_range_of_a_file_yields_to_the_later_ones() {
    let db = with_rows(Server::Postgres);
    let records = (10..70).map(|number| format!("{}\n", json!({"id": 3 + number % 2, "v": format!("v{number}")})));
    db.workspace.write("in/large", records.collect::<String>());
    let job = updating(json!({"files": {"paths": ["in"], "splitSize": 300}}), json!({"maxFailedSplits": 2}));
    for broken in ["v10\nv45", "v45", ""] {
        db.workspace.write("broken", broken);
        write_file(&db, &format!("a{}", broken.len()), &[5], "new");
        db.workspace.run(job.clone()).assert_succeeded();
        assert_eq!(values(&db), "v68 v69 new");
    }
}

#[test]
fn the_first_record_stays_under_ignore_whichever_split_ends_first() {
    Server::at_once(Server::ENGINES, |server| {
        let db = with_rows(server);
        let splits = [r#"{"id":3,"v":"first"}"#, r#"{"id":2,"v":"second"} {"id":3,"v":"second"}"#];
        let job = job(&db, &splits, json!({"database": {"onConflict": "Ignore"}}));
        // The first split ends only once the second has its receipt.
        let script = r#"all=$(cat); echo "$all"; case $all in *first*) until test -e go; do sleep 0.05; done; esac"#;
        let job = merged(shell(&job, script), json!({"parallelism": 2}));
        let has_receipt = || db.connect().try_sql("SELECT 1 FROM mapjob_ledger WHERE name LIKE 'slots/%'").ok()?.pop();
        std::thread::scope(|scope| {
            let running = scope.spawn(|| db.workspace.run(job));
            wait_for("the second split", has_receipt);
            db.workspace.write("go", "");
            running.join().unwrap().assert_succeeded();
        });
        assert_eq!(rows(&db), ["1|old|1", "2|old|2", "3|first|7"]);
    });
}

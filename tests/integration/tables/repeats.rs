//! A load that has some of an earlier load's rows, and the advice that it gets.

use std::process::Command;

use serde_json::{Value, json};

use super::server::{Db, Server};
use crate::incremental::run_as;
use crate::support::cluster::merged;

fn rows(numbers: impl IntoIterator<Item = u32>) -> String {
    numbers.into_iter().fold("n\n".to_owned(), |text, n| text + &format!("{n}\n"))
}

fn loading(path: &str, changes: Value) -> Value {
    let input = json!({"files": {"paths": [path], "format": "csv"}});
    merged(json!({"input": input, "output": Db::spec(json!({"table": "t"}))}), changes)
}

fn table(server: Server) -> Db {
    let db = Db::new(server);
    db.sql("CREATE TABLE t (n int)");
    db
}

fn numbers(db: &Db) -> String {
    db.sql("SELECT n FROM t ORDER BY n").join(" ")
}

#[test]
fn a_second_days_load_names_a_loaded_file_and_all_its_advice_works() {
    for server in Server::ENGINES {
        let db = table(server);
        let resume = json!({"output": {"ifExists": "Resume"}});
        db.workspace.write("in/a.csv", rows([1]));
        db.workspace.run(loading("in", json!({}))).assert_succeeded();
        db.workspace
            .run(loading("in", json!({})))
            .assert_failed("OutputExists", "To add nothing, set `ifExists: Resume`");
        db.workspace.run(loading("in", resume.clone())).assert_succeeded();
        db.workspace.write("in/b.csv", rows([2]));
        for (path, changes) in [("in", json!({})), ("in", json!({"incremental": {}})), ("in/a.csv", resume.clone())] {
            let ran = run_as(&db.workspace, "second", &loading(path, changes));
            ran.assert_failed("OutputExists", "in/a.csv into t").assert_failed("OutputExists", "input.files.exclude");
            assert!(!ran.status["message"].to_string().contains("Resume"), "{ran}");
        }
        db.workspace.run(loading("in", resume)).assert_failed("InputChanged", "only the new ones");
        db.workspace.run(loading("in", json!({"input": {"files": {"exclude": ["a.csv"]}}}))).assert_succeeded();
        assert_eq!(numbers(&db), "1 2");

        db.sql("DELETE FROM t");
        for (name, number) in [("in/c.csv", 3), ("in/d.csv", 4)] {
            db.workspace.write(name, rows([number]));
            db.workspace.run(loading("in", json!({"incremental": {}}))).assert_succeeded();
        }
        assert_eq!(numbers(&db), "1 2 3 4");
    }
}

#[test]
fn an_incremental_job_follows_a_plain_load_whose_files_it_leaves_out() {
    let db = table(Server::Postgres);
    db.workspace.write("in/1.csv", rows([1]));
    db.workspace.run(loading("in", json!({}))).assert_succeeded();
    for number in [2, 3] {
        db.workspace.write(&format!("in/{number}.csv"), rows([number]));
        db.workspace.run(loading("in", json!({"incremental": {}}))).assert_failed("OutputExists", "in/1.csv into t");
        let excluding = json!({"incremental": {}, "input": {"files": {"exclude": ["1.csv"]}}});
        db.workspace.run(loading("in", excluding)).assert_succeeded();
    }
    assert_eq!(numbers(&db), "1 2 3");
}

#[test]
fn a_file_that_was_moved_compressed_or_written_again_in_another_form_is_not_loaded_twice() {
    let db = table(Server::Postgres);
    let load = || db.workspace.run(loading("in", json!({})));
    let text = rows(100..20_000);
    let first = db.workspace.write("in/a.csv", &text);
    load().assert_succeeded();
    let gzipped = Command::new("gzip").arg("-c").arg(&first).output().unwrap().stdout;
    std::fs::remove_file(first).unwrap();
    for (name, contents, words) in [
        ("in/done/a.csv", text.clone().into_bytes(), "in/a.csv, which is gone"),
        ("in/a.csv.gz", gzipped, "in/a.csv, which is gone"),
        ("in/b.csv", rows(100..20_001).into_bytes(), "in/a.csv, which is gone"),
        ("in/a.csv", text.replace('\n', "\r\n").into_bytes(), "was written again"),
        ("in/a.csv", rows(0..20_000).into_bytes(), "was written again"),
    ] {
        let path = db.workspace.write(name, contents);
        load().assert_failed("OutputExists", words);
        std::fs::remove_file(path).unwrap();
    }
    assert_eq!(db.sql("SELECT count(*), count(DISTINCT n) FROM t"), ["19900|19900"]);
}

#[test]
fn any_one_file_of_a_load_is_known_and_an_equal_one_beside_it_is_other_input() {
    let db = table(Server::Postgres);
    for number in 0..200 {
        db.workspace.write(&format!("in/{number}.csv"), rows([number]));
    }
    db.workspace.run(loading("in", json!({}))).assert_succeeded();
    for number in [3, 7, 11, 20, 199] {
        let path = format!("in/{number}.csv");
        db.workspace.run(loading(&path, json!({}))).assert_failed("OutputExists", &path);
    }
    for number in 0..200 {
        db.workspace.write(&format!("next/{number}.csv"), rows([number]));
    }
    db.workspace.run(loading("next", json!({}))).assert_succeeded();
    assert_eq!(db.sql("SELECT count(*), count(DISTINCT n) FROM t"), ["400|200"]);
}

#[test]
fn one_file_of_a_large_load_is_known_among_new_ones_whether_it_is_the_same_has_grown_or_has_moved() {
    for server in Server::ENGINES {
        let db = table(server);
        let write = |name: &str, number: u32| db.workspace.write(&format!("{name}.csv"), rows([number]));
        let load = |paths: &[&str], changes: Value| {
            db.workspace.run(merged(loading("", changes), json!({"input": {"files": {"paths": paths}}})))
        };
        (1000..3200).for_each(|number| drop(write(&format!("old/{number}"), number)));
        (3200..3500).for_each(|number| drop(write(&format!("new/{number}"), number)));
        load(&["old"], json!({})).assert_succeeded();
        for (number, changes) in [(1100, json!({})), (3199, json!({"incremental": {}}))] {
            let path = format!("old/{number}.csv");
            load(&["new", &path], changes.clone()).assert_failed("OutputExists", &format!("{path} into t"));
            let grown = db.workspace.write(&path, rows([number, 1]));
            load(&["new", &path], changes.clone()).assert_failed("OutputExists", &format!("{path} has grown"));
            let moved = db.workspace.path().join("new/3333-moved.csv");
            std::fs::rename(grown, &moved).unwrap();
            load(&["new"], changes).assert_failed("OutputExists", &format!("{path}, which is gone"));
            std::fs::remove_file(moved).unwrap();
        }

        // An export overwrites its names with other rows.
        (0..100).for_each(|place| drop(write(&format!("old/{}", 2000 + place), 3500 + place)));
        load(&["old/20*"], json!({})).assert_succeeded();
        load(&["new"], json!({"incremental": {}})).assert_succeeded();
        assert_eq!(numbers(&db), (1000..3600).map(|n| n.to_string()).collect::<Vec<_>>().join(" "));

        load(&["new/3200.csv"], json!({"output": {"ifExists": "Replace", "onMissingInput": "Ignore"}}))
            .assert_succeeded();
        assert_eq!(db.sql("SELECT count(*) FROM mapjob_ledger WHERE name LIKE 'inputs/%'"), ["0"]);
    }
}

#[test]
fn a_plain_load_knows_a_grown_file_that_an_incremental_job_has_mapped() {
    let db = table(Server::Postgres);
    db.workspace.write("in/a.csv", rows([1]));
    db.workspace.run(loading("in", json!({"incremental": {}}))).assert_succeeded();
    db.workspace.write("in/a.csv", rows([1, 2]));
    run_as(&db.workspace, "plain", &loading("in/a.csv", json!({}))).assert_failed("OutputExists", "has grown");
    db.workspace.write("in/a.csv", rows([2]));
    run_as(&db.workspace, "plain", &loading("in/a.csv", json!({}))).assert_succeeded();
    assert_eq!(numbers(&db), "1 2");
}

#[test]
fn a_load_that_is_resumed_before_it_had_a_plan_remembers_the_files_that_came_since() {
    let db = table(Server::Postgres);
    db.workspace.write("in/a.csv", "n\nx\n");
    db.workspace.run(loading("in", json!({}))).assert_failed("BadOutput", "");
    db.sql("DELETE FROM mapjob_ledger WHERE name <> 'owner'");
    db.workspace.write("in/a.csv", rows([1]));
    db.workspace.write("in/b.csv", rows([2]));
    db.workspace.run(loading("in", json!({"output": {"ifExists": "Resume"}}))).assert_succeeded();
    db.workspace.run(loading("in/b.csv", json!({}))).assert_failed("OutputExists", "in/b.csv into t");
    assert_eq!(numbers(&db), "1 2");
}

#[test]
fn a_zip_is_known_by_the_records_of_the_members_that_the_job_reads() {
    let db = table(Server::Postgres);
    let files = json!({"archives": true, "members": ["*.csv"], "exclude": ["codes.csv"]});
    let load = |text: String| {
        db.workspace.write("rows.csv", text);
        let mut zip = Command::new("zip");
        zip.args(["-q", "a.zip", "README", "._rows.csv", "codes.csv", "empty.csv", "rows.csv"]);
        assert!(zip.current_dir(db.workspace.path()).status().unwrap().success());
        db.workspace.run(loading("a.zip", json!({"input": {"files": files}})))
    };
    for name in ["README", "._rows.csv", "codes.csv"] {
        db.workspace.write(name, rows([0]));
    }
    db.workspace.write("empty.csv", rows([]));
    load(rows(1..3)).assert_succeeded();
    load(rows(1..2_000_000)).assert_failed("OutputExists", "a.zip has grown");
    load(rows(3..5)).assert_succeeded();
    assert_eq!(numbers(&db), "1 2 3 4");
}

#[test]
fn loads_that_start_together_all_run_unless_they_share_a_file() {
    let db = table(Server::Postgres);
    for number in 100..212 {
        db.workspace.write(&format!("in/{number}.csv"), rows([number]));
    }
    let mut inputs: Vec<_> = (200..212).map(|number| format!("in/{number}.csv")).collect();
    inputs.extend(["in/1*", "in/199.csv"].map(String::from));
    let workspace = &db.workspace;
    let ended = std::thread::scope(|scope| {
        let loads: Vec<_> = inputs.iter().map(|path| scope.spawn(|| workspace.run(loading(path, json!({}))))).collect();
        loads.into_iter().map(|load| load.join().unwrap()).collect::<Vec<_>>()
    });
    for ran in &ended[..12] {
        ran.assert_succeeded();
    }
    let has_many = ended[12].status["reason"] != "OutputExists";
    ended[if has_many { 13 } else { 12 }].assert_failed("OutputExists", "in/199.csv into t");
    let first = if has_many { 100 } else { 199 };
    assert_eq!(numbers(&db), (first..212).map(|n| n.to_string()).collect::<Vec<_>>().join(" "));
}

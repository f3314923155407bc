//! A load that has some of an earlier load's rows, and the advice that it gets.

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
    let gzipped = std::process::Command::new("gzip").arg("-c").arg(&first).output().unwrap().stdout;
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

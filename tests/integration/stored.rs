//! What a release stored must open in every later one.
//!
//! `tests/ledgers/vN.json` holds what the operator left of two jobs, one to files and one to a table, that gave up on
//! the second of three splits. `vN-incremental.json` holds what two runs of each of three incremental jobs left. `vN-publishing.json`
//! holds a staged run. A new format version adds a file of each kind that it changes. None is ever changed.

use mapjob_commit::digest::short;
use serde_json::{Value, json};

use crate::incremental::run_as;
use crate::mappers::json_lines;
use crate::support::{Bucket, repository};
use crate::tables::server::{Db, Server, field, lines, sorted};

/// The files `vN{kind}.json`.
pub fn versions(kind: &str) -> Vec<String> {
    let read = |version| std::fs::read_to_string(repository(&format!("tests/ledgers/v{version}{kind}.json"))).ok();
    let versions: Vec<_> = (1..10).filter_map(read).collect();
    assert!(!versions.is_empty());
    versions
}

#[test]
fn the_jobs_and_ledgers_of_every_format_version_are_resumed_or_continued() {
    for stored in versions("") {
        let stored = serde_json::from_str(&stored).unwrap();
        resume(&stored);
        make_incremental(&stored);
    }
}

#[test]
fn the_incremental_ledgers_of_every_format_version_are_continued() {
    for stored in versions("-incremental") {
        let db = Db::new(Server::Postgres);
        // A ledger knows its input's server by a digest, and each test has a database of its own.
        let was: Value = serde_json::from_str(&stored).unwrap();
        let [was, is] = [was["database"].clone(), db.database().identity().into()].map(|name| short(name.to_string()));
        let stored: Value = serde_json::from_str(&stored.replace(&was, &is)).unwrap();
        let bucket = restore(&stored, &db);
        db.sql("CREATE TABLE source (id int PRIMARY KEY); INSERT INTO source SELECT generate_series(1, 12)");
        bucket.put("in/0", "{\"id\":\"new\"}\n");
        for (name, cron) in stored["crons"].as_object().unwrap() {
            let mut spec = cron["spec"]["jobTemplate"]["spec"].clone();
            spec["mapper"] = Value::Null;
            if name == "rows" {
                // No sequence fills its cursor.
                spec["incremental"]["lag"] = "0s".into();
            }
            // The stored jobs' names tell their CronMapJob, which may change its mapper as another job may not.
            if name == "table" {
                db.workspace.run(spec.clone()).assert_failed("HistoryConflict", "stored/table mapped");
            }
            let ran = run_as(&db.workspace, name, &spec);
            assert_eq!(ran.assert_succeeded().status["incremental"]["inheritedSplits"], 1, "{name}");
        }
        let expected = ["1", "2", "3", "4", "5", "6", "7", "new"];
        assert_eq!(sorted(field(&lines(&bucket.parts("files/")), "id")), expected);
        assert_eq!(db.sql("SELECT id FROM sink ORDER BY id"), expected);
        assert_eq!(
            sorted(field(&lines(&bucket.parts("rows/")), "id")),
            sorted((1..=12).map(|id| id.to_string()).collect())
        );
    }
}

#[test]
fn the_finished_and_half_done_outputs_of_every_format_version_are_replaced_whole_or_not_at_all() {
    for (stored, is_finished) in versions("").iter().flat_map(|stored| [(stored, true), (stored, false)]) {
        let stored: Value = serde_json::from_str(stored).unwrap();
        let db = Db::new(Server::Postgres);
        let bucket = restore(&stored, &db);
        if !is_finished {
            bucket.delete("out/_SUCCESS");
            bucket.delete(bucket.keys("out/_mapjob/owner/").last().unwrap());
        }
        let seen = || (bucket.keys("out/part-"), bucket.parts("out/"), bucket.try_get("out/_SUCCESS"));
        let old = seen();
        let run = |if_exists: &str, filter: &str| {
            let mut spec = stored["jobs"]["files"]["spec"].clone();
            spec["mapper"] = json!({ "jq": filter });
            spec["output"]["ifExists"] = if_exists.into();
            db.workspace.run(spec)
        };
        run("Replace", "empty").assert_failed("ExpectationFailed", "");
        assert_eq!(seen(), old);
        run("Replace", "select(.id < \"c\") | .id += \"-new\"").assert_succeeded();
        assert_eq!(field(&lines(&bucket.parts("out/")), "id"), ["a1-new", "a2-new", "b1-new", "b2-new"]);
    }
}

/// It holds a dataset of which one partition was replaced, and on it a rebuild that `expect` rejected.
#[test]
fn the_staged_runs_of_every_format_version_are_resumed_or_discarded() {
    for stored in versions("-publishing") {
        let stored: Value = serde_json::from_str(&stored).unwrap();
        for (if_exists, ids) in [("Resume", ["2-new"].as_slice()), ("ReplacePartitions", &["1", "2-new"])] {
            let db = Db::new(Server::Postgres);
            let bucket = restore(&stored, &db);
            let mut spec = stored["spec"].clone();
            spec["output"]["ifExists"] = if_exists.into();
            db.workspace.run(spec).assert_succeeded();
            let parts: Vec<u8> = bucket.keys("out/day=").iter().flat_map(|key| bucket.get(key)).collect();
            assert_eq!(field(&lines(&parts), "id"), ids);
        }
    }
}

#[test]
fn the_outputs_of_every_format_version_are_read_through_their_ledgers() {
    for (kind, folder) in [("", "out/"), ("-incremental", "files/")] {
        for stored in versions(kind) {
            let db = Db::new(Server::Postgres);
            let bucket = restore(&serde_json::from_str(&stored).unwrap(), &db);
            let input = json!({"files": {"paths": [bucket.url(folder)], "secretName": "s3"}});
            let read = |to: &str| db.workspace.run(json!({"input": input, "output": {"files": {"path": to}}}));
            read("whole").assert_succeeded();
            assert_eq!(db.workspace.parts("whole"), bucket.parts(folder));
            bucket.delete(&format!("{folder}_SUCCESS"));
            read("unfinished").assert_failed("InputIncomplete", "has ended");
        }
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn restore(stored: &Value, db: &Db) -> Bucket {
    let bucket = Bucket::named(&text(&stored["bucket"]));
    for (key, object) in stored["objects"].as_object().unwrap() {
        bucket.put_as_upload(key, text(&object["text"]), object["upload"].as_str());
    }
    let ids = stored.get("sink").cloned().unwrap_or(json!(["a1", "a2", "c1", "c2"]));
    db.sql(&format!("CREATE TABLE sink AS SELECT json_array_elements_text($${ids}$$) AS id"));
    restore_ledger_rows(stored, db);
    db.workspace.secret("s3", Bucket::credentials());
    bucket
}

pub fn restore_ledger_rows(stored: &Value, db: &Db) {
    db.sql("CREATE TABLE mapjob_ledger (run text COLLATE \"C\", name text COLLATE \"C\", value text NOT NULL, PRIMARY KEY (run, name))");
    let rows = &stored["ledgerRows"];
    db.sql(&format!(
        "INSERT INTO mapjob_ledger SELECT * FROM json_populate_recordset(NULL::mapjob_ledger, $${rows}$$)"
    ));
}

/// The folder is continued. The table is refused, and gets no row.
fn make_incremental(stored: &Value) {
    let db = Db::new(Server::Postgres);
    let bucket = restore(stored, &db);
    bucket.put("in/0", "{\"id\":\"late\"}\n");
    let [to_files, to_table] = ["files", "table"].map(|job| {
        let mut spec = stored["jobs"][job]["spec"].clone();
        (spec["mapper"], spec["incremental"]) = (Value::Null, json!({}));
        db.workspace.run(spec)
    });
    to_files.assert_succeeded();
    assert_eq!(field(&lines(&bucket.parts("out/")), "id"), ["a1", "a2", "c1", "c2", "late", "b1", "b2"]);
    to_table.assert_failed("OutputExists", "it had no `incremental`");
    assert_eq!(db.sql("SELECT count(*) FROM sink"), ["4"]);
}

fn resume(stored: &Value) {
    let db = Db::new(Server::Postgres);
    let bucket = restore(stored, &db);
    let load = &stored["jobs"]["table"];
    run_as(&db.workspace, &text(&load["metadata"]["name"]), &load["spec"]).assert_failed("OutputExists", "Append");
    for job in stored["jobs"].as_object().unwrap().values() {
        let mut spec = job["spec"].clone();
        (spec["mapper"], spec["output"]["ifExists"]) = (json!({"jq": ".id += \"-new\""}), "Resume".into());
        let mut as_written = spec.clone();
        // The API server filled in the defaults of its day. The user's own manifest gets today's.
        as_written["input"]["files"].as_object_mut().unwrap().remove("csv");
        for spec in [spec, as_written] {
            assert_eq!(db.workspace.run(spec).assert_succeeded().status["counters"]["outputRecords"], 6);
        }
    }
    let expected = ["a1", "a2", "b1-new", "b2-new", "c1", "c2"];
    assert_eq!(json_lines(&bucket.parts("out/")), expected.map(|id| json!({"id": id})));
    assert_eq!(db.sql("SELECT id FROM sink ORDER BY id"), expected);
    let before: Value = serde_json::from_str(&text(&stored["objects"]["out/_SUCCESS"]["text"])).unwrap();
    let after: Value = serde_json::from_slice(&bucket.get("out/_SUCCESS")).unwrap();
    assert_eq!(after["parts"][2], before["parts"][1]);
    assert_eq!(after["mappers"]["1"]["job"], before["mappers"]["1"]["job"]);
    let recorded: Vec<_> = after["mappers"]["1"]["mapper"].as_object().unwrap().keys().collect();
    assert_eq!(recorded, ["kind", "digest"]);
}

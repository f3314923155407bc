//! Which run a job continues, and how a run ends when its connection does not hold.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use super::commits::{assert_copied_once, ten_splits};
use super::relay::{Fault, SPLIT_COMMIT, relay};
use super::server::{Db, Server};
use crate::incremental::run_as;
use crate::support::cluster::merged;
use crate::support::{Bucket, tries};

fn resuming(spec: &Value, table: &str) -> Value {
    let mut spec = spec.clone();
    (spec["output"]["ifExists"], spec["output"]["database"]["table"]) = ("Resume".into(), table.into());
    spec
}

/// Other ways to name the table `t`. MySQL's names are case-sensitive on Linux.
fn spellings(db: &Db) -> [String; 3] {
    let postgres = ["public.t", "\"t\"", "PUBLIC.T"].map(String::from);
    db.server.pick(postgres, [format!("{}.t", db.name), "\"t\"".into(), format!("`{}`.`t`", db.name)])
}

#[test]
fn resume_knows_a_table_by_what_its_name_resolves_to() {
    for server in Server::ALL {
        let db = Db::new(server);
        let spec = ten_splits(&db);
        db.workspace.run(spec.clone()).assert_succeeded();
        for spelling in spellings(&db) {
            db.workspace.run(resuming(&spec, &spelling)).assert_succeeded();
            assert_copied_once(&db);
        }
    }
}

/// Renames the one run as format version 1 named it: after the table's name as the job wrote it.
fn record_under(db: &Db, spelling: &str) {
    let digest = db.server.pick(format!("encode(sha256('{spelling}'), 'hex')"), format!("sha2('{spelling}', 256)"));
    let (old, new) = (&db.sql("SELECT left(run, 16) FROM mapjob_ledger")[0], format!("left({digest}, 16)"));
    db.sql(&format!(
        "UPDATE mapjob_ledger SET run = replace(run, '{old}', {new}), value = replace(value, '{old}', {new})"
    ));
}

#[test]
fn a_run_that_was_recorded_under_any_spelling_is_found() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let spec = ten_splits(&db);
        db.workspace.run(spec.clone()).assert_succeeded();
        for spelling in spellings(&db) {
            record_under(&db, &spelling);
            db.workspace.run(resuming(&spec, "t")).assert_succeeded();
            assert_copied_once(&db);
        }

        // Once that spelling means another table, the run is not this one's.
        db.sql(&format!("CREATE TABLE {} (id int); DELETE FROM t", server.pick("\"T\"", "T")));
        record_under(&db, "T");
        db.workspace.run(resuming(&spec, "t")).assert_succeeded();
        assert_eq!(db.sql("SELECT count(*) FROM t"), ["10"]);
    }
}

#[test]
fn first_runs_that_resume_and_start_together_add_every_row_once() {
    for server in Server::ALL {
        let db = Db::new(server);
        let spec = ten_splits(&db);
        for round in 0..tries() {
            let outcomes = std::thread::scope(|scope| {
                let racers = ["t".into(), spellings(&db)[0].clone()].map(|table: String| resuming(&spec, &table));
                racers.map(|spec| scope.spawn(|| db.workspace.run(spec))).map(|racer| racer.join().unwrap())
            });
            assert!(outcomes.iter().any(|ran| ran.code == 0), "round {round}: {}\n{}", outcomes[0], outcomes[1]);
            assert_copied_once(&db);
            db.sql("DELETE FROM t; DELETE FROM mapjob_ledger");
        }
    }
}

#[test]
fn a_connection_that_is_reset_while_a_finished_run_is_closed_does_not_fail_it() {
    for server in Server::ENGINES {
        for words in ["\"closed\":true", "name LIKE 'slots/", "\"summary\":{\"plan\"", "AND name <> 'owner'"] {
            let db = Db::new(server);
            let (uri, struck) = relay(&db, words, Fault::CutReply);
            db.workspace.secret("db", [("uri", uri)]);
            db.workspace.run(ten_splits(&db)).assert_succeeded();
            assert!(struck.load(SeqCst), "{words}");
            assert_copied_once(&db);
        }
    }
}

#[test]
fn a_connection_that_goes_silent_at_a_commit_is_given_up_and_the_ledger_is_read() {
    let silenced = |server, words, is_delivered| {
        let db = Db::new(server);
        let (uri, _) = relay(&db, words, Fault::Silence { is_delivered });
        db.workspace.secret("db", [("uri", uri)]);
        let mut spec = ten_splits(&db);
        spec["activeDeadlineSeconds"] = 100.into();
        let ran = db.workspace.run(spec);
        assert!(ran.assert_succeeded().to_string().contains("went silent during a commit"), "{ran}");
        assert_copied_once(&db);
    };
    std::thread::scope(|scope| {
        for server in Server::ALL {
            for (words, is_delivered) in [(SPLIT_COMMIT, true), (SPLIT_COMMIT, false), ("\"closed\":true", true)] {
                scope.spawn(move || silenced(server, words, is_delivered));
            }
        }
    });
}

#[test]
fn a_commit_that_waits_long_for_a_lock_is_not_taken_for_silent() {
    let waits = |server: Server| {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (id int PRIMARY KEY)");
        let mut rival = db.connect();
        rival.sql("BEGIN; INSERT INTO t VALUES (1)");
        std::thread::scope(|scope| {
            let load = scope.spawn(|| db.load(&["{\"id\":1}"], json!({"table": "t"})));
            std::thread::sleep(std::time::Duration::from_secs(13));
            rival.sql("ROLLBACK");
            load.join().unwrap().assert_succeeded();
        });
    };
    std::thread::scope(|scope| Server::ALL.into_iter().for_each(|server| drop(scope.spawn(move || waits(server)))));
}

fn loading(path: &str, output: Value) -> Value {
    json!({"input": {"files": {"paths": [path]}}, "output": Db::spec(output), "maxAttempts": 1})
}

#[test]
fn the_same_load_is_added_again_only_with_append() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let names = || db.sql("SELECT name FROM t ORDER BY name").concat();
        db.sql("CREATE TABLE t (name text)");
        let job = loading("in", json!({"table": "t"}));
        let changed = |changes| merged(job.clone(), changes);
        db.workspace.write("in/a", r#"{"name":"a"}"#);
        db.workspace.run(changed(json!({"mapper": {"command": ["false"]}}))).assert_failed("MapperFailed", "");
        db.workspace.run(job.clone()).assert_succeeded();
        db.workspace.run(job.clone()).assert_failed("OutputExists", "ifExists: Append");
        db.workspace.run(changed(json!({"mapper": {"jq": "."}}))).assert_failed("OutputExists", "Append");
        db.workspace.write("in/b", r#"{"name":"b"}"#);
        run_as(&db.workspace, "renamed", &loading("./in/", json!({"table": "t"})))
            .assert_failed("OutputExists", "Append");
        assert_eq!(names(), "a");

        // Other input, or another job's rows of the same, is another load.
        std::fs::remove_file(db.workspace.path().join("in/a")).unwrap();
        db.workspace.run(job.clone()).assert_succeeded();
        run_as(&db.workspace, "other", &changed(json!({"mapper": {"jq": "{name: \"c\"}"}}))).assert_succeeded();
        db.workspace.run(changed(json!({"output": {"ifExists": "Append"}}))).assert_succeeded();
        assert_eq!(names(), "abbc");
        db.sql("DELETE FROM t");
        db.workspace.run(job).assert_succeeded();
        assert_eq!(names(), "b");
    }
}

#[test]
fn a_file_that_has_grown_or_was_written_again_is_not_loaded_twice_and_one_with_other_rows_is_loaded() {
    let db = Db::new(Server::Postgres);
    let gzip = |text: &str| {
        let plain = db.workspace.write("plain", text);
        std::process::Command::new("gzip").arg("-c").arg(plain).output().unwrap().stdout
    };
    let kinds = [
        ("csv", "a.csv", ["n\n1", "n\n1\n2\n", "n\n12\n"]),
        ("csv", "a.csv.gz", ["n\n1\n", "n\n1\n2\n", "n\n12\n"]),
        ("json", "a.json", ["[\n{\"n\":1}\n]\n", "[\n{\"n\":1},\n{\"n\":2}\n]\n", "[\n{\"n\":12}\n]\n"]),
    ];
    for (place, (format, name, [first, grown, other])) in kinds.into_iter().enumerate() {
        let table = format!("t{place}");
        db.sql(&format!("CREATE TABLE {table} (n int)"));
        let job = merged(loading(name, json!({"table": table})), json!({"input": {"files": {"format": format}}}));
        let load = |text: &str, changes: Value| {
            db.workspace.write(name, if name.ends_with(".gz") { gzip(text) } else { text.into() });
            db.workspace.run(merged(job.clone(), changes))
        };
        load(first, json!({})).assert_succeeded();
        load(first, json!({})).assert_failed("OutputExists", "ifExists: Append");
        load(grown, json!({})).assert_failed("OutputExists", &format!("{name} has grown"));
        load(grown, json!({"output": {"ifExists": "Resume"}})).assert_failed("InputChanged", "changed");
        load(other, json!({})).assert_succeeded();
        load(grown, json!({})).assert_failed("OutputExists", "has grown");
        let follower = json!({"incremental": {}, "input": {"files": {"paths": [format!("./{name}")]}}});
        run_as(&db.workspace, "follower", &merged(job.clone(), follower)).assert_failed("OutputExists", "has grown");
        load(grown, json!({"output": {"ifExists": "Append"}})).assert_succeeded();
        assert_eq!(db.sql(&format!("SELECT n FROM {table} ORDER BY n")), ["1", "1", "2", "12"]);
    }
}

#[test]
fn a_large_object_that_has_grown_is_found_and_a_file_with_only_a_header_is_no_sign() {
    let (db, bucket) = (Db::new(Server::Postgres), Bucket::new());
    db.workspace.secret("s3", Bucket::credentials());
    db.sql("CREATE TABLE t (n int)");
    let input = json!({"input": {"files": {"format": "csv", "secretName": "s3"}}});
    let job = merged(loading(&bucket.url("in/"), json!({"table": "t"})), input);
    let rows = |numbers: std::ops::Range<u32>| numbers.fold("n\n".to_owned(), |text, n| text + &format!("{n}\n"));
    bucket.put("in/a.csv", rows(0..20_000));
    bucket.put("in/b.csv", rows(0..0));
    db.workspace.run(job.clone()).assert_succeeded();
    bucket.put("in/a.csv", rows(0..20_001));
    db.workspace.run(job.clone()).assert_failed("OutputExists", "in/a.csv has grown");
    bucket.put("in/a.csv", rows(20_000..20_001));
    db.workspace.run(job.clone()).assert_succeeded();
    bucket.put("in/a.csv", rows(0..0));
    bucket.put("in/b.csv", rows(20_001..20_002));
    db.workspace.run(job).assert_succeeded();
    assert_eq!(db.sql("SELECT count(*), count(DISTINCT n), max(n) FROM t"), ["20002|20002|20001"]);
}

#[test]
fn a_parquet_file_and_a_tar_that_were_written_again_with_more_rows_are_not_loaded_twice() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE t (n int)");
    let from =
        |path: &str, files: Value| merged(loading(path, json!({"table": "t"})), json!({"input": {"files": files}}));
    let load_parquet = |text: &str| {
        db.workspace.write("rows.csv", text);
        let output = json!({"files": {"path": "out", "format": "parquet"}, "ifExists": "Replace"});
        let input = json!({"files": {"paths": ["rows.csv"], "format": "csv"}});
        db.workspace.run(json!({"input": input, "output": output})).assert_succeeded();
        db.workspace.write("a.parquet", db.workspace.parts("out"));
        db.workspace.run(from("a.parquet", json!({"format": "parquet"})))
    };
    load_parquet("n\n1\n").assert_succeeded();
    load_parquet("n\n1\n").assert_failed("OutputExists", "was written again");
    load_parquet("n\n1\n5\n").assert_failed("OutputExists", "has grown");
    load_parquet("n\n5\n1\n").assert_failed("OutputExists", "has grown");
    load_parquet("n\n2\n").assert_succeeded();

    for n in ["3", "4"] {
        db.workspace.write(n, format!("{{\"n\":{n}}}"));
    }
    let load_tar = |members: &[&str]| {
        let mut tar = std::process::Command::new("tar");
        assert!(tar.args(["-czf", "a.tgz"]).args(members).current_dir(db.workspace.path()).status().unwrap().success());
        db.workspace.run(from("a.tgz", json!({"archives": true})))
    };
    load_tar(&["3"]).assert_succeeded();
    load_tar(&["3", "4"]).assert_failed("OutputExists", "has grown");
    load_tar(&["4", "3"]).assert_failed("OutputExists", "has grown");
    db.workspace.write("3", "{\"n\":3}\n{\"n\":5}\n");
    load_tar(&["3"]).assert_failed("OutputExists", "has grown");
    load_tar(&["4"]).assert_succeeded();
    assert_eq!(db.sql("SELECT n FROM t ORDER BY n"), ["1", "2", "3", "4"]);
}

#[test]
fn a_copy_of_a_table_is_not_added_twice_even_by_jobs_that_start_together() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql("CREATE TABLE source (id int PRIMARY KEY); INSERT INTO source VALUES (1), (2); CREATE TABLE t (id int)");
        let copy = |filter: &str| {
            let input = Db::spec(json!({"table": "source", "where": filter}));
            db.workspace.run(json!({"input": input, "output": Db::spec(json!({"table": "t"}))}))
        };
        let outcomes = std::thread::scope(|scope| {
            [(); 2].map(|()| scope.spawn(|| copy("id = 1"))).map(|racer| racer.join().unwrap())
        });
        let refused = outcomes.iter().find(|ran| ran.code != 0).expect("one of the two is refused");
        refused.assert_failed("OutputExists", "Append");
        copy("id = 2").assert_succeeded();
        assert_eq!(db.sql("SELECT id FROM t ORDER BY id"), ["1", "2"]);
    }
}

#[test]
fn on_conflict_lets_a_load_or_a_start_over_come_again_only_if_the_rows_carry_their_key() {
    for (server, on_conflict) in [(Server::Postgres, "Ignore"), (Server::MySql, "Update"), (Server::MariaDb, "Ignore")]
    {
        let db = Db::new(server);
        db.workspace.write("keyed", r#"{"id":7,"name":"a"}"#);
        db.workspace.write("keyless", r#"{"name":"a"}"#);
        for (prefix, incremental, again) in [("plain", Value::Null, "Fail"), ("kept", json!({}), "Replace")] {
            let run = |input: &str, if_exists: &str| {
                let job = loading(input, json!({"table": format!("{prefix}_{input}"), "onConflict": on_conflict}));
                db.workspace.run(merged(job, json!({"incremental": incremental, "output": {"ifExists": if_exists}})))
            };
            let names = |input: &str| db.sql(&format!("SELECT name FROM {prefix}_{input}")).concat();
            for input in ["keyed", "keyless"] {
                db.sql(&format!("CREATE TABLE {prefix}_{input} (id serial PRIMARY KEY, name text)"));
            }
            run("keyed", "Fail").assert_succeeded();
            run("keyed", again).assert_succeeded();
            if on_conflict == "Update" {
                run("keyless", "Fail").assert_failed("BadOutput", "the records set none of (id)");
                assert_eq!([names("keyed"), names("keyless")], ["a", ""]);
                continue;
            }
            run("keyless", "Fail").assert_succeeded();
            run("keyless", again).assert_failed("OutputExists", "ifExists: Append");
            assert_eq!([names("keyed"), names("keyless")], ["a", "a"]);
            run("keyless", "Append").assert_succeeded();
            assert_eq!(names("keyless"), "aa");
        }
    }
}

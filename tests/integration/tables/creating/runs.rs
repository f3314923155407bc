//! When the table is made, with which key and names, and what later runs do to it.

use serde_json::{Value, json};

use super::{columns, job, key, of_files, planned, rows, with_source};
use crate::incremental::run_as;
use crate::support::Ran;
use crate::support::cluster::merged;
use crate::tables::server::{Db, Server};

#[test]
fn a_plan_prints_the_statement_and_neither_it_nor_a_refused_job_leaves_a_table() {
    Server::at_once(Server::ALL, |server| {
        let db = with_source(server);
        for changes in [
            json!({}),
            json!({"incremental": {"cursor": "id", "lag": "0s"}}),
            json!({"output": {"ifExists": "Resume"}}),
        ] {
            let plan = planned(&db, &job(changes));
            assert!(plan.contains("the job would run: CREATE TABLE") && plan.contains("PRIMARY KEY"), "{plan}");
        }
        assert!(columns(&db, "mapjob_ledger").is_empty());
        let long = "x".repeat(65);
        for (changes, reason, words) in [
            (json!({"output": {"database": {"create": null}}}), "QueryFailed", "`create: true`"),
            (json!({"input": {"database": {"where": "absent = 1"}}}), "QueryFailed", "`where`"),
            (json!({"mapper": {"jq": "{id: (.id + 1)}"}}), "InvalidSpec", "output.database.schema is required"),
            (json!({"mapper": {"jq": "{id, nmae}"}}), "InvalidSpec", r#"reads the field "nmae""#),
            (json!({"mapper": {"jq": "{id, nmae: .nmae?}"}}), "InvalidSpec", r#""nmae" of no column"#),
            (json!({"mapper": {"jq": format!("{{{long}: .id}}")}}), "InvalidSpec", "is longer than"),
            (
                json!({"output": {"database": {"table": long}}}),
                server.pick("InvalidSpec", "QueryFailed"),
                server.pick("is longer than", "name 'xxx"),
            ),
            (
                json!({"output": {"database": {"table": "absent.copy"}}}),
                "QueryFailed",
                server.pick("schema does not exist", "output table absent.copy: "),
            ),
            (json!({"output": {"database": {"primaryKey": ["di"]}}}), "InvalidSpec", r#"no column "di""#),
            (
                json!({"mapper": {"jq": "{name}"}, "output": {"database": {"onConflict": "Ignore"}}}),
                "InvalidSpec",
                "primaryKey",
            ),
        ] {
            db.workspace.run(job(changes)).assert_failed(reason, words);
        }
        assert!(columns(&db, "copy").is_empty());
        db.workspace.run(job(json!({}))).assert_succeeded();
        assert_eq!(rows(&db), ["1|a", "2|b"]);
        assert!(!planned(&db, &job(json!({}))).contains("would run"));
        // The run was known by the table's name before the table was there.
        db.workspace.run(job(json!({"output": {"ifExists": "Resume"}}))).assert_succeeded();
        assert_eq!(rows(&db), ["1|a", "2|b"]);
    });
}

#[test]
fn the_primary_key_is_kept_only_where_it_is_still_one() {
    Server::at_once(Server::ENGINES, |server| {
        let db = Db::new(server);
        db.sql("CREATE TABLE source (a int, b int, c int, PRIMARY KEY (b, a)); INSERT INTO source VALUES (1, 2, 3), (2, 2, 4)");
        let jq = |filter: &str| json!({"mapper": {"jq": filter}});
        let schema = json!([{"name": "a", "type": "int64"}, {"name": "b", "type": "int64"}]);
        let declared = |filter| merged(jq(filter), json!({"output": {"database": {"schema": schema}}}));
        let cases: [(Value, &[&str], &[&str]); 8] = [
            (json!({}), &["b", "a"], &["1|2|3", "2|2|4"]),
            (jq(r#"select((.c | tostring | test("3")) and (.a | IN(1, 5))) | {x: .a, b}"#), &["b", "x"], &["1|2"]),
            (json!({"mapper": {"grep": "4"}}), &["b", "a"], &["2|2|4"]),
            (declared("del(.c)"), &["b", "a"], &["1|2", "2|2"]),
            (json!({"input": {"database": {"columns": ["b"]}}}), &[], &["2", "2"]),
            (jq("del(.a)"), &[], &["2|3", "2|4"]),
            (jq("select((.a, .b) == 2)"), &[], &["1|2|3", "2|2|4", "2|2|4"]),
            (declared("{a: 0, b}"), &[], &["0|2", "0|2"]),
        ];
        for (number, (changes, expected_key, expected_rows)) in cases.into_iter().enumerate() {
            let table = format!("copy{number}");
            db.workspace
                .run(merged(job(changes), json!({"output": {"database": {"table": table}}})))
                .assert_succeeded();
            assert_eq!(key(&db, &table), expected_key, "{table}");
            assert_eq!(crate::tables::server::sorted(db.sql(&format!("SELECT * FROM {table}"))), expected_rows);
        }
    });
    let db = with_source(Server::Postgres);
    db.sql("CREATE TABLE heir () INHERITS (source); INSERT INTO heir VALUES (1, 'a')");
    db.workspace.run(job(json!({}))).assert_succeeded();
    assert_eq!(rows(&db), ["1|a", "1|a", "2|b"]);
}

#[test]
fn csv_gives_text_columns_of_all_files_and_folders_under_their_own_names() {
    Server::at_once(Server::ENGINES, |server| {
        let db = Db::new(server);
        db.workspace.write("in/day=1/a.csv", "code,\"it's \"\"a`b\"\"); --\"\n007,x\n");
        db.workspace.write("in/day=2/b.csv", "code,select\n7.0,y\n");
        let spec = of_files("csv", json!({"table": "\"Odd `name`.\"", "primaryKey": ["code"]}));
        db.workspace.run(merged(spec, json!({"input": {"files": {"pathColumn": "path"}}}))).assert_succeeded();
        let select = server.pick(
            r#"SELECT code, "it's ""a`b""); --", "select", day, right(path, 5) FROM "Odd `name`." ORDER BY 1"#,
            r#"SELECT code, `it's "a``b"); --`, `select`, day, right(path, 5) FROM `Odd ``name``.` ORDER BY 1"#,
        );
        assert_eq!(db.sql(select), ["007|x|∅|1|a.csv", "7.0|∅|y|2|b.csv"]);

        let spec = merged(of_files("lines", json!({})), json!({"input": {"files": {"pattern": "^(?<first>[^,]*),"}}}));
        db.workspace.run(spec).assert_succeeded();
        assert_eq!(db.sql("SELECT * FROM copy ORDER BY 1, 2"), ["007|1", "7.0|2", "code|1", "code|2"]);

        let twins = job(json!({"output": {"database": {"table": "twins"}}, "mapper": {"jq": "{a: .first, A: .day}"}}));
        let ran = db.workspace.run(merged(twins, json!({"input": {"database": {"table": "copy"}}})));
        match server {
            Server::Postgres => assert_eq!(ran.assert_succeeded().status["counters"]["outputRecords"], 4),
            _ => assert!(ran.assert_failed("InvalidSpec", "the same to the server").code != 0),
        }
    });
}

#[test]
fn a_mapper_needs_the_schema_that_infer_prints() {
    Server::at_once(Server::ENGINES, |server| {
        let db = Db::new(server);
        db.workspace.write("in/a", "{\"id\":1,\"word\":\"x\"}\n");
        let spec = |schema: &Value| {
            merged(of_files("lines", json!({"schema": schema})), json!({"mapper": {"command": ["cat"]}}))
        };
        let ran = db.workspace.run(spec(&Value::Null));
        assert!(ran.code == 2 && ran.to_string().contains("output.database.schema: is required"), "{ran}");
        let inferred = Ran::from(db.workspace.job("infer", &spec(&Value::Null)).arg("--json").output().unwrap());
        assert!(inferred.stderr.contains("under output.database"), "{inferred}");
        db.workspace.run(spec(&inferred.status["schema"])).assert_succeeded();
        assert_eq!(rows(&db), ["1|x"]);
    });
}

#[test]
fn later_runs_add_columns_change_none_and_do_not_go_on_without_the_table() {
    Server::at_once(Server::ENGINES, |server| {
        let db = Db::new(server);
        let spec = merged(of_files("csv", json!({})), json!({"incremental": {}}));
        db.workspace.write("in/_none", "");
        db.workspace.run(spec.clone()).assert_succeeded();
        db.workspace.write("in/1", "id,name\n1,a\n");
        db.workspace.run(spec.clone()).assert_succeeded();
        db.sql(server.pick("ALTER TABLE copy ALTER id TYPE int USING id::int", "ALTER TABLE copy MODIFY id int"));
        let before = columns(&db, "copy");
        db.workspace.write("in/2", "size,ID\n7,2\n");
        assert!(planned(&db, &spec).contains("the job would run: ALTER TABLE"));
        assert_eq!(columns(&db, "copy"), before);
        db.workspace.run(spec.clone()).assert_succeeded();
        assert_eq!(rows(&db), ["1|a|∅", "2|∅|7"]);
        assert_eq!(columns(&db, "copy")[..2], before);

        db.sql("DROP TABLE copy");
        db.workspace.write("in/2", "size,id\n7,2\n");
        let spec = merged(spec, json!({"incremental": {"onChange": "Ignore"}}));
        db.workspace.run(spec.clone()).assert_failed("OutputExists", "copy was dropped");
        assert!(columns(&db, "copy").is_empty());
        db.workspace.write("other", "id,name\n");
        let other = merged(of_files("csv", json!({})), json!({"input": {"files": {"paths": ["other"]}}}));
        run_as(&db.workspace, "other", &other).assert_succeeded();
        db.workspace.run(spec.clone()).assert_failed("OutputExists", "copy was dropped");
        db.workspace.run(merged(spec.clone(), json!({"output": {"ifExists": "Replace"}}))).assert_succeeded();
        db.workspace.run(spec).assert_succeeded();
        assert_eq!(rows(&db), ["1|a|∅", "2|∅|7"]);
    });
}

#[test]
fn a_source_table_that_gains_a_column_gives_it_to_its_copy_but_a_wider_one_is_not_rounded() {
    Server::at_once(Server::ENGINES, |server| {
        let db = with_source(server);
        let spec = job(json!({"incremental": {"cursor": "id", "lag": "0s"}}));
        db.workspace.run(spec.clone()).assert_succeeded();
        db.sql("ALTER TABLE source ADD price decimal(5,1); INSERT INTO source VALUES (3, 'c', 1.5)");
        db.workspace.run(spec.clone()).assert_succeeded();
        assert_eq!(rows(&db), ["1|a|∅", "2|b|∅", "3|c|1.5"]);
        assert_eq!(columns(&db, "copy"), columns(&db, "source"));
        db.sql(
            server.pick(
                "ALTER TABLE source ALTER price TYPE decimal(6,2)",
                "ALTER TABLE source MODIFY price decimal(6,2)",
            ),
        );
        db.sql("INSERT INTO source VALUES (4, 'd', 1.25)");
        db.workspace.run(spec).assert_failed("BadOutput", r#"column "price": the value has more digits"#);
        assert_eq!(rows(&db).len(), 3);
    });
}

#[test]
fn a_resumed_load_gets_its_table_again_only_if_it_had_no_rows_in_it() {
    let db = with_source(Server::Postgres);
    let resume = |kind: &str| {
        let schema = json!([{"name": "id", "type": "int32"}, {"name": "name", "type": kind}]);
        db.workspace.run(job(json!({"output": {"ifExists": "Resume", "database": {"schema": schema}}})))
    };
    resume("date").assert_failed("BadOutput", "name");
    db.sql("DROP TABLE copy");
    resume("string").assert_succeeded();
    assert_eq!(rows(&db), ["1|a", "2|b"]);
    db.sql("DROP TABLE copy");
    resume("string").assert_failed("OutputExists", "copy was dropped");
}

#[test]
fn jobs_that_start_together_share_one_table_with_the_columns_of_all() {
    for server in Server::ALL {
        let db = Db::new(server);
        std::thread::scope(|scope| {
            for number in 0..4 {
                db.workspace.write(&format!("in{number}"), format!("id,own{}\n{number},x\n", number / 2));
                let input = json!({"input": {"files": {"paths": [format!("in{number}")]}}});
                let spec = merged(of_files("csv", json!({})), input);
                let workspace = &db.workspace;
                scope.spawn(move || run_as(workspace, &format!("job{number}"), &spec).assert_succeeded().code);
            }
        });
        assert_eq!(db.sql("SELECT id, own0, own1 FROM copy ORDER BY 1"), ["0|x|∅", "1|x|∅", "2|∅|x", "3|∅|x"]);
    }
}

#[test]
fn adding_a_column_lets_other_readers_pass_while_it_waits_for_a_long_one() {
    Server::at_once(Server::ENGINES, |server| {
        let db = with_source(server);
        db.sql("CREATE TABLE copy (id int); INSERT INTO copy VALUES (0)");
        let mut reader = db.connect();
        reader.sql("BEGIN; SELECT * FROM copy");
        let waiting = server.pick(
            "SELECT 1 FROM pg_locks WHERE relation = 'copy'::regclass AND NOT granted",
            "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'ALTER%' AND state LIKE 'Waiting%'",
        );
        std::thread::scope(|scope| {
            let running = scope.spawn(|| db.workspace.run(job(json!({}))));
            while db.sql(waiting).is_empty() && !running.is_finished() {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            assert_eq!(rows(&db), ["0"]);
            reader.sql("COMMIT");
            running.join().unwrap().assert_succeeded();
        });
        assert_eq!(rows(&db), ["0|∅", "1|a", "2|b"]);
    });
}

//! `protocol: Persistent` under `mapjob run`. The protocol's own cases are unit tests of `mapjob-task`.

use serde_json::{Value, json};

use crate::mappers::numbers;
use crate::support::Workspace;
use crate::tables::server::{Db, Server, lines};

/// A mapper that counts its starts, and runs `each` for a record in `$line`.
pub fn looping(each: &str) -> Value {
    let script = format!(
        r#"echo reporter:counter:mapper,starts,1 >&2
        while read -r line; do if [ "$line" = "$MAPJOB_END_OF_SPLIT" ]; then echo "$line"; else {each}; fi; done"#
    );
    json!({ "command": ["sh", "-c", script], "protocol": "Persistent" })
}

#[test]
fn a_process_for_each_task_serves_all_splits_of_files_and_of_a_table() {
    let db = Db::new(Server::Postgres);
    db.sql(&format!("CREATE TABLE t AS SELECT n AS id FROM {}; ALTER TABLE t ADD PRIMARY KEY (id)", db.numbers(300)));
    db.workspace.write("in", numbers(100..400));
    for (name, input, expected) in [
        ("files", json!({ "files": { "paths": ["in"], "splitSize": 40 } }), lines(numbers(100..400).as_bytes())),
        ("table", Db::spec(json!({ "table": "t", "splits": 30 })), db.export(json!({ "table": "t", "splits": 30 }))),
    ] {
        let output = json!({ "files": { "path": name } });
        let spec = json!({ "input": input, "mapper": looping(r#"echo "$line""#), "output": output, "parallelism": 2 });
        let status = db.workspace.run(spec).assert_succeeded().status.clone();
        assert_eq!(lines(&db.workspace.parts(name)), expected);
        assert_eq!(status["splits"]["total"], 30);
        assert!(status["counters"]["user"]["mapper"]["starts"].as_u64() <= Some(2), "{status}");
    }
}

#[test]
fn whole_files_come_as_paths() {
    let workspace = Workspace::new();
    workspace.write("in/a b.txt", "one\n");
    workspace.write("in/new\nline.txt", "two\n");
    let input = json!({ "files": { "paths": ["in"], "format": "file" } });
    let mapper = looping(r#"echo "${line##*/}=$(cat "$line")""#);
    workspace
        .run(json!({ "input": input, "mapper": mapper, "output": { "files": { "path": "out" } } }))
        .assert_succeeded();
    assert_eq!(workspace.parts("out"), b"a b.txt=one\nnew line.txt=two\n");
}

#[test]
fn a_mapper_that_never_prints_the_end_or_prints_as_it_exits_fails_its_job() {
    let workspace = Workspace::new();
    workspace.write("in", "a\n");
    let run = |script: &str, out: &str| {
        workspace.run(json!({
            "input": { "files": { "paths": ["in"] } }, "output": { "files": { "path": out } },
            "mapper": { "command": ["sh", "-c", script], "protocol": "Persistent" },
            "progressTimeout": "2s", "maxAttempts": 1,
        }))
    };
    run("sort", "sorted").assert_failed("ProgressTimeout", "has not printed it back");
    run("cat; echo total", "total").assert_failed("BadOutput", "printed as it exited");
    assert!(!workspace.names("total").contains(&"_SUCCESS".into()));
}

#[test]
fn an_empty_file_or_table_gets_no_split_and_starts_no_mapper() {
    for server in [Server::Postgres, Server::MySql] {
        let db = Db::new(server);
        db.sql(
            "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE copy (id int); CREATE TABLE one (id int PRIMARY KEY)",
        );
        db.sql("INSERT INTO one VALUES (1)");
        db.workspace.write("in", "");
        for (input, output) in [
            (json!({ "files": { "paths": ["in"] } }), json!({ "files": { "path": "a" } })),
            (Db::spec(json!({ "table": "t" })), Db::spec(json!({ "table": "copy" }))),
            (Db::spec(json!({ "table": "one", "where": "id > 1" })), json!({ "files": { "path": "b" } })),
        ] {
            let mapper = json!({ "command": ["false"], "protocol": "Persistent" });
            let ran = db.workspace.run(json!({ "input": input, "mapper": mapper, "output": output }));
            assert!(
                ran.assert_succeeded().status["splits"]["total"] == 0 && ran.stderr.contains("input is empty"),
                "{ran}"
            );
        }
        assert!(db.workspace.names("a").contains(&"_SUCCESS".into()));
    }
}

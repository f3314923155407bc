//! `input.custom`, with shell scripts as the input.

use serde_json::{Value, json};

use super::{rows, text};
use crate::mappers::numbers;
use crate::python::OLDEST;
use crate::support::cluster::merged;
use crate::support::{Ran, Workspace, wait_for};
use crate::tables::server::{Db, Server};

const TENS: &str = "seq $(($2 * 10)) $(($2 * 10 + 9))";

/// Its splits are the lines of the file `splits`, and `read` is the script in the file `read`.
fn source(splits: &str, read: &str) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("splits", splits);
    workspace.write("read", read);
    workspace
}

fn listed(range: std::ops::Range<u32>) -> String {
    range.map(|split| format!("{{\"split\": {split}}}\n")).collect()
}

fn job(changes: Value) -> Value {
    let command = json!(["sh", "-c", "case $1 in splits) cat splits;; read) . ./read;; esac", "source"]);
    merged(
        json!({"input": {"custom": {"command": command}}, "output": {"files": {"path": "out"}}, "maxAttempts": 1}),
        changes,
    )
}

#[test]
fn the_two_calls_give_every_record_once_however_their_lines_end() {
    let splits = "\u{feff}{\"split\": 0, \"length\": 20}\r\n\r\n {\"nodeLabels\": {\"a/b\": \"c\"}, \"split\": 1}\r\n{\"split\": 2}";
    let workspace =
        source(splits, &format!("{TENS} | sed 's/$/\\r/' | head -c -2; echo reporter:counter:source,calls,1 >&2"));
    let ran = workspace.run(job(json!({})));
    let counters = &ran.assert_succeeded().status["counters"];
    assert_eq!(text(&workspace), numbers(0..30));
    assert_eq!([&counters["inputRecords"], &counters["user"]["source"]["calls"]], [30, 3]);
    let plan = Ran::from(workspace.job("plan", &job(json!({}))).arg("--json").output().unwrap()).status;
    assert_eq!((&plan["splits"][0]["size"], &plan["splits"][1]["locations"]), (&json!(20), &json!([{"a/b": "c"}])));
}

#[test]
fn a_split_reaches_the_command_as_it_was_printed_with_its_environment() {
    let split = r#"{"z": "$(id) 'x' \"y\"\n", "a": 36893488147419103233}"#;
    let workspace = source(&format!("{{\"split\": {split}}}"), r#"printf '%s\n' "$2" "$A" "$KEY" "${NONE-unset}""#);
    let from = |key: &str, optional: bool| json!({"secretKeyRef": {"name": "api", "key": key, "optional": optional}});
    let env = json!([{"name": "A", "value": "$(B)"}, {"name": "KEY", "valueFrom": from("K", false)}, {"name": "NONE", "valueFrom": from("N", true)}]);
    let spec = job(json!({"input": {"custom": {"env": env}}}));
    workspace.run(spec.clone()).assert_failed("InvalidSpec", "--secret api=ENVFILE");
    workspace.secret("api", [("K", "hunter2")]);
    workspace.run(spec).assert_succeeded();
    assert_eq!(text(&workspace), format!("{split}\n$(B)\nhunter2\nunset\n"));
}

#[test]
fn rows_reach_every_kind_of_mapper_and_output() {
    let workspace = source(&listed(0..2), r#"printf '{"id": %s}\n\n' $2"#);
    let run = |mapper: Value, output: Value| {
        let changes = json!({"input": {"custom": {"format": "jsonl"}}, "mapper": mapper, "output": output});
        workspace.run(job(changes)).assert_succeeded();
    };
    let python = json!({"interpreter": OLDEST.path(), "source": "def map(row): return {'id': row['id']}"});
    for mapper in [
        Value::Null,
        json!({"jq": "{id}"}),
        json!({"grep": "id"}),
        json!({"command": ["cat"]}),
        json!({"python": python}),
    ] {
        run(
            mapper,
            json!({"files": {"format": "parquet", "schema": [{"name": "id", "type": "int8"}]}, "ifExists": "Replace"}),
        );
        assert_eq!(rows(&workspace, "out"), json!([{"id": 0}, {"id": 1}]));
    }
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE t (id int)");
    workspace.secret("db", [("uri", db.uri())]);
    run(Value::Null, json!({"files": null, "database": {"secretName": "db", "table": "t"}}));
    assert_eq!(db.sql("SELECT id FROM t ORDER BY id"), ["0", "1"]);
}

#[test]
fn a_reader_that_fails_after_its_records_commits_none_of_them() {
    for (ending, how) in [("echo lost >&2; exit 3", "exited with code 3; stderr ends: lost"), ("kill -9 $$", "SIGKILL")]
    {
        for mapper in [Value::Null, json!({"command": ["cat"]})] {
            let workspace = source(&listed(0..1), &format!("seq 100000; {ending}"));
            workspace.run(job(json!({"mapper": mapper, "badRecords": {"max": 9}}))).assert_failed("InputFailed", how);
            assert_eq!(workspace.names("out"), ["_mapjob"]);
        }
    }
    let workspace = source(&listed(0..1), &format!("{TENS}; [ -e tried ] || {{ touch tried; exit 1; }}"));
    workspace.run(job(json!({"maxAttempts": 2}))).assert_succeeded();
    assert_eq!(text(&workspace), numbers(0..10));
    source(&listed(0..1), "seq 9 | gzip")
        .run(job(json!({})))
        .assert_failed("CorruptInput", "array; input.custom.command must print a record a line");
    let silent = source(&listed(0..1), "sleep 600");
    silent.run(job(json!({"progressTimeout": "1s"}))).assert_failed("ProgressTimeout", "1s");
}

#[test]
fn a_wrong_listing_is_refused_by_its_line_before_the_output_is_claimed() {
    let long = format!("{{\"split\": \"{}\"}}", "x".repeat(40_000));
    let deep = format!("{{\"split\": {}{}}}", "[".repeat(100), "]".repeat(100));
    for (line, why) in [
        ("connecting with hunter2", "is not a JSON object"),
        ("[1]", "is not a JSON object"),
        ("{}", "has no split"),
        (r#"{"split": 1, "size": 5}"#, "has the key \"size\""),
        (r#"{"split": 1, "length": -5}"#, "has a key twice, a length that is no whole number"),
        (r#"{"split": 1, "nodeLabels": {"zone": "eu west"}}"#, "has nodeLabels that Kubernetes would refuse"),
        (r#"{"split": {"b": 2, "a": 1}}"#, "has the split of line 1 again"),
        (&long, "has a split of more than 32Ki"),
        (&deep, "has a split that is nested"),
    ] {
        let workspace = source(&format!("{{\"split\":{{\"a\":1,\"b\":2}}}}\n{line}\n"), TENS);
        let ran = workspace.run(job(json!({})));
        ran.assert_failed("InputFailed", &format!("line 2 that input.custom.command printed {why}"));
        assert!(!ran.to_string().contains("hunter2") && workspace.names("out").is_empty());
    }
    let listing = |script: &str| {
        let changes = json!({"input": {"custom": {"command": ["sh", "-c", script]}}, "progressTimeout": "1s"});
        Workspace::new().run(job(changes))
    };
    listing(r#"echo '{"split": 1}'; echo expired >&2; exit 1"#).assert_failed("InputFailed", "stderr ends: expired");
    listing("true").assert_failed("NoInput", "printed no split when it was called with `splits`; the shell takes");
    listing("sleep 600").assert_failed("ProgressTimeout", "listing the splits");
    let missing = job(json!({"input": {"custom": {"command": ["./absent"]}}}));
    Workspace::new().run(missing).assert_failed("MapperNotFound", "input.custom.command");
}

#[test]
fn a_trial_reads_no_further_than_it_must_and_ends_its_reader() {
    let workspace = source(&listed(0..5), &format!("touch read-$2; echo $$ >pid; {TENS}; [ $2 != 1 ] || exec yes"));
    let print = |flags: &[&str]| Ran::from(workspace.job("run", &job(json!({}))).args(flags).output().unwrap()).stdout;
    assert_eq!(print(&["--limit", "15"]), numbers(0..15));
    assert!(!workspace.path().join("read-2").exists());
    let process = format!("/proc/{}", String::from_utf8(workspace.read("pid")).unwrap().trim());
    wait_for("the reader to end", || std::fs::metadata(&process).is_err().then_some(()));
    assert_eq!(print(&["--split", "3"]), numbers(30..40));
    assert!(workspace.names("out").is_empty());
}

#[test]
fn resume_reads_what_is_left_of_the_same_splits_of_the_same_command() {
    let workspace = source(&listed(0..3), &format!("[ $2 != 1 ] || exit 1; {TENS}"));
    workspace.run(job(json!({"maxFailedSplits": 1}))).assert_succeeded();
    let resume = job(json!({"output": {"ifExists": "Resume"}}));
    let other = merged(resume.clone(), json!({"input": {"custom": {"env": [{"name": "URL", "value": "other"}]}}}));
    workspace.run(other).assert_failed("OutputExists", "input.custom.env is different");
    workspace.write("splits", listed(0..4));
    workspace.run(resume.clone()).assert_failed("InputChanged", "lists other splits");
    workspace.write("splits", listed(0..3).replace('}', ", \"length\": 9}"));
    workspace.write("read", format!("[ $2 = 1 ] || exit 1; {TENS}"));
    workspace.run(resume).assert_succeeded();
    assert_eq!(text(&workspace), numbers(0..30));
}

#[test]
fn an_incremental_run_takes_the_splits_that_were_never_committed() {
    let workspace = source("", r#"n=$(echo "$2" | tr -cd 0-9); [ ! -e bad-$n ] || exit 1; echo $n"#);
    let run = |splits: &[&str]| {
        workspace.write("splits", splits.iter().map(|split| format!("{{\"split\": {split}}}\n")).collect::<String>());
        workspace.run(job(json!({"incremental": {}, "maxFailedSplits": 1}))).assert_succeeded().status.clone()
    };
    assert_eq!(run(&[])["reason"], "NothingNew");
    let bad = workspace.write("bad-2", "");
    run(&[r#"{"day": 1, "of": "x"}"#, "2", "3"]);
    std::fs::remove_file(bad).unwrap();
    let status = run(&["4", r#"{"of":"x","day":1}"#, "2"]);
    assert_eq!(status["incremental"]["splits"], json!({"new": 2, "done": 1}));
    assert_eq!(run(&["2", "3", "4"])["reason"], "NothingNew");
    assert_eq!(text(&workspace), "1\n3\n4\n2\n");
}

#[test]
fn another_source_cannot_pass_for_the_one_that_a_table_is_kept_from() {
    let (workspace, db) = (source(&listed(0..1), "echo '{\"id\": 1}'"), Db::new(Server::Postgres));
    db.sql("CREATE TABLE t (id int)");
    workspace.secret("db", [("uri", db.uri())]);
    let spec = |url: &str| {
        let output = json!({"files": null, "database": {"secretName": "db", "table": "t"}});
        job(json!({"input": {"custom": {"env": [{"name": "URL", "value": url}]}}, "output": output, "incremental": {}}))
    };
    workspace.run(spec("a")).assert_succeeded();
    assert_eq!(workspace.run(spec("a")).assert_succeeded().status["reason"], "NothingNew");
    workspace.run(spec("b")).assert_failed("OutputExists", "input.custom.env is different");
}

#[test]
fn a_command_that_mistakes_its_second_call_is_told_so() {
    let rows = job(json!({"input": {"custom": {"format": "jsonl"}}}));
    source(&listed(0..2), "cat splits").run(rows.clone()).assert_failed("InputFailed", "must look at its arguments");
    let ran = source(&listed(0..1), "echo fetching; echo {}").run(rows);
    assert!(!ran.assert_failed("TooManyBadRecords", "its log on stderr").to_string().contains("format: json"));

    let (workspace, spec) = (source(&listed(0..2), ""), job(json!({"incremental": {}})));
    assert!(workspace.run(spec.clone()).assert_succeeded().stderr.contains("EmptySplit"));
    let changed = workspace.run(merged(spec, json!({"input": {"custom": {"env": [{"name": "A", "value": "b"}]}}})));
    assert!(changed.assert_succeeded().stderr.contains("SettingChanged: input.custom.env"), "{changed}");
}

#[test]
fn a_cr_within_a_record_stays_there_also_through_a_command() {
    let workspace = source(&listed(0..1), r"printf '5%%\r9%%\r\nb\n'");
    let spec = job(json!({"mapper": {"command": ["cat"]}}));
    workspace.run(spec.clone()).assert_succeeded();
    assert_eq!(text(&workspace), "5%\r9%\nb\n");

    workspace.write("log", "1%\r2%\r\nc\n");
    let input = json!({"custom": null, "files": {"paths": ["log"], "loneCr": "Text"}});
    workspace.run(merged(spec, json!({"input": input, "output": {"ifExists": "Replace"}}))).assert_succeeded();
    assert_eq!(text(&workspace), "1%\r2%\nc\n");
}

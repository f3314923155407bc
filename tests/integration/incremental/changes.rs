//! Files and jobs that change between runs.

use mapjob_commit::{Access, Job};
use mapjob_engine::Secrets;
use mapjob_model::task::JobId;
use mapjob_task::{Waiting, open_run};
use serde_json::json;
use tokio::runtime::Runtime;

use super::{assert_nothing_new, into_table, outputs, records, sorted_records, spec};
use crate::support::Workspace;
use crate::support::cluster::merged;
use crate::tables::server::{Db, Server};

#[test]
fn a_changed_file_fails_the_run_or_is_passed_over_and_cannot_be_taken_out_of_a_shared_part() {
    let workspace = Workspace::new();
    let with = |on_change: &str| workspace.run(spec(json!({"incremental": {"onChange": on_change}})));
    workspace.write("in/a", "a\n");
    workspace.write("in/b", "b\n");
    with("Fail").assert_succeeded();
    workspace.write("in/a", "changed\n");
    workspace.write("in/c", "c\n");
    with("Fail").assert_failed("InputChanged", "in/a has changed");
    with("Replace").assert_failed("InputChanged", "shares its parts");
    let ignored = with("Ignore");
    assert!(
        ignored.assert_succeeded().stderr.contains("ChangeIgnored")
            && ignored.status["incremental"]["files"]["changed"] == 1
    );
    assert_eq!(records(&workspace, "out"), ["a", "b", "c"]);
}

#[test]
fn replace_removes_every_old_part_of_a_changed_file_and_only_once_its_new_one_is_committed() {
    let workspace = Workspace::new();
    let rows = |days: &[u32]| days.iter().map(|day| format!("{{\"day\":{day}}}\n")).collect::<String>();
    let (input, output) =
        (json!({"files": {"format": "jsonl", "splitSize": 20}}), json!({"files": {"partitionBy": ["day"]}}));
    let job = spec(json!({"incremental": {"onChange": "Replace"}, "input": input, "output": output}));
    workspace.write("in/a", rows(&[1, 2, 3, 4, 5]));
    workspace.write("in/b", rows(&[1]));
    workspace.run(job.clone()).assert_succeeded();

    workspace.write("in/a", "broken\n");
    workspace.run(job.clone()).assert_failed("TooManyBadRecords", "");
    assert_eq!(records(&workspace, "out").len(), 6);
    workspace.write("in/a", rows(&[2, 7]));
    workspace.run(job.clone()).assert_succeeded();
    assert_eq!(records(&workspace, "out").join("\n") + "\n", rows(&[1, 2, 7]));
    workspace.write("in/a", "");
    workspace.run(job.clone()).assert_succeeded();
    assert_eq!(records(&workspace, "out"), [r#"{"day":1}"#]);
    assert_nothing_new(&workspace.run(job));
}

#[test]
fn replace_updates_the_rows_of_a_changed_file_and_a_table_starts_over_only_where_no_row_doubles() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE sink (id int PRIMARY KEY, v text)");
    let job =
        merged(spec(json!({"incremental": {"onChange": "Replace"}})), into_table(json!({"onConflict": "Update"})));
    for value in ["old", "newer"] {
        db.workspace.write("in/a", json!({"id": 1, "v": value}).to_string());
        db.workspace.run(job.clone()).assert_succeeded();
    }
    assert_eq!(db.sql("SELECT * FROM sink"), ["1|newer"]);

    let again = merged(spec(json!({"output": {"ifExists": "Replace"}})), into_table(json!({})));
    db.sql("INSERT INTO sink VALUES (2, 'theirs'), (3, 'theirs')");
    db.workspace.run(again.clone()).assert_failed("OutputExists", "empty the table first");
    db.sql("TRUNCATE sink");
    db.workspace.run(again).assert_succeeded();
    assert_eq!(db.sql("SELECT * FROM sink"), ["1|newer"]);
    assert_nothing_new(&db.workspace.run(job));
}

#[test]
fn a_changed_mapper_applies_to_new_input_until_the_job_starts_over() {
    let workspace = Workspace::new();
    let job = |mapper: &str, if_exists: &str| {
        let bad_records = json!({"max": 1, "path": "bad"});
        spec(json!({"mapper": {"jq": mapper}, "badRecords": bad_records, "output": {"ifExists": if_exists}}))
    };
    for (name, mapper, warns) in [("1", ".", false), ("2", ".", false), ("3", ". * 10", true), ("4", ". * 10", false)] {
        workspace.write(&format!("in/{name}"), format!("{name}\nbad\n"));
        let ran = workspace.run(job(mapper, "Fail"));
        assert_eq!(ran.assert_succeeded().stderr.contains("MapperChanged"), warns, "{ran}");
        assert_eq!(ran.stderr.contains("ifExists: Replace"), warns);
    }
    assert_eq!(records(&workspace, "out"), ["1", "2", "30", "40"]);

    workspace.write("out/notes", "mine\n");
    (1..4).for_each(|name| std::fs::remove_file(workspace.path().join(format!("in/{name}"))).unwrap());
    let forced = merged(job(". * 100", "Replace"), json!({"output": {"onMissingInput": "Ignore"}}));
    workspace.run(forced).assert_succeeded();
    assert_eq!(
        (outputs(&workspace, "out"), outputs(&workspace, "bad").len()),
        (vec!["notes".into(), "part-00000001-00000".into()], 1)
    );
    assert_nothing_new(&workspace.run(job(". * 100", "Fail")));

    let plain = |if_exists| merged(job(". * 1000", if_exists), json!({"incremental": null}));
    let mistyped = merged(job(".", "Replace"), json!({"input": {"files": {"paths": ["inn"]}}}));
    workspace.run(mistyped).assert_failed("NoInput", "starting over would leave no output");
    let mut bare = job(".", "Replace");
    bare["incremental"] = json!(null);
    workspace.run(bare).assert_failed("InvalidSpec", "write `incremental: {}`");
    assert_eq!(sorted_records(&workspace), ["400", "mine"]);
    workspace.run(plain("Fail")).assert_failed("OutputExists", "set `incremental` to add to it");
    workspace.run(plain("Resume")).assert_failed("OutputExists", "it was incremental");
    workspace.run(plain("Replace")).assert_succeeded();
    assert_eq!(sorted_records(&workspace), ["4000", "mine"]);
}

#[test]
fn a_rerun_of_a_job_that_started_over_keeps_what_later_runs_wrote() {
    let (workspace, runtime) = (Workspace::new(), Runtime::new().unwrap());
    let [input, output] = ["in", "out"].map(|name| workspace.path().join(name));
    let job = spec(json!({"input": {"files": {"paths": [input]}}, "output": {"files": {"path": output}}}));
    let start_over = |rerun| {
        let id = JobId { name: "job".into(), uid: "over".into(), rerun, ..JobId::default() };
        let output = json!({"ifExists": "Replace", "publish": "EachSplit"});
        let spec = serde_json::from_value(merged(job.clone(), json!({"output": output}))).unwrap();
        runtime
            .block_on(open_run(
                &Job { id, spec, secrets: Secrets::default(), access: Access::Host },
                None,
                &Waiting::default(),
            ))
            .unwrap();
    };
    workspace.write("in/a", "a\n");
    start_over(0);
    workspace.run(job.clone()).assert_succeeded();
    std::fs::remove_file(input.join("a")).unwrap();
    workspace.write("in/b", "b\n");
    start_over(1);
    workspace.run(job.clone()).assert_succeeded();
    assert_eq!(records(&workspace, "out"), ["a", "b"]);
}

#[test]
fn a_changed_file_that_is_passed_over_half_mapped_is_named_and_can_be_replaced() {
    let workspace = Workspace::new();
    let run = |on_change: &str| {
        let (incremental, input) = (json!({"onChange": on_change}), json!({"files": {"splitSize": 4}}));
        workspace
            .run(spec(json!({"incremental": incremental, "input": input, "mapper": {"jq": "."}, "maxFailedSplits": 1})))
    };
    workspace.write("in/a", "111\n222\nbad\n");
    assert_eq!(run("Ignore").assert_succeeded().status["splits"]["failed"], 1);
    workspace.write("in/a", "111\n222\n3\n");
    assert!(run("Ignore").assert_succeeded().stderr.contains("PartlyMapped"));
    run("Replace").assert_succeeded();
    assert_eq!(records(&workspace, "out"), ["111", "222", "3"]);
}

#[test]
fn the_form_of_the_output_may_change_only_while_nothing_is_committed() {
    let workspace = Workspace::new();
    workspace.write("in/a", "x\n1\n");
    workspace.run(spec(json!({"mapper": {"jq": "."}}))).assert_failed("TooManyBadRecords", "");
    let job = spec(json!({"input": {"files": {"format": "csv"}}}));
    workspace.run(job.clone()).assert_succeeded();
    let zipped = merged(job, json!({"output": {"files": {"compression": "gzip"}}}));
    workspace.run(zipped).assert_failed("OutputExists", "output.files.compression is different");
    workspace.run(spec(json!({}))).assert_failed("OutputExists", "input.files.format is different");
    assert_eq!(records(&workspace, "out"), [r#"{"x":"1"}"#]);
}

#[test]
fn a_file_that_was_read_is_not_read_again_once_it_is_compressed() {
    let workspace = Workspace::new();
    let log = workspace.write("in/app.log-0301", "one\n");
    workspace.run(spec(json!({}))).assert_succeeded();
    assert!(std::process::Command::new("gzip").arg(log).status().unwrap().success());
    workspace.write("in/app.log-0302", "two\n");
    workspace.run(spec(json!({}))).assert_failed("InputChanged", "input.files.exclude");
    workspace.run(spec(json!({"input": {"files": {"exclude": ["*.gz"]}}}))).assert_succeeded();
    assert_nothing_new(&workspace.run(spec(json!({"incremental": {"onChange": "Ignore"}}))));
    assert_eq!(records(&workspace, "out"), ["one", "two"]);

    let unpacked =
        |path| workspace.run(spec(json!({"input": {"files": {"paths": [path]}}, "output": {"files": {"path": "b"}}})));
    unpacked("in/*.gz").assert_succeeded();
    workspace.write("in/app.log-0301", "one\n");
    unpacked("in").assert_failed("InputChanged", "in another compression");
}

#[test]
fn a_file_that_goes_while_it_is_half_mapped_fails_the_run_until_it_is_excluded() {
    let workspace = Workspace::new();
    let job = spec(json!({"input": {"files": {"splitSize": 4}}, "mapper": {"jq": "."}, "parallelism": 1}));
    let file = workspace.write("in/a", "111\n222\nbad\n");
    workspace.run(job.clone()).assert_failed("TooManyBadRecords", "");
    std::fs::remove_file(file).unwrap();
    workspace.write("in/b", "2\n");
    workspace.run(job.clone()).assert_failed("InputChanged", "in/a is no longer in the input");
    workspace.run(merged(job.clone(), json!({"input": {"files": {"exclude": ["a"]}}}))).assert_succeeded();
    assert_nothing_new(&workspace.run(job));
    assert_eq!(records(&workspace, "out"), ["111", "222", "2"]);
}

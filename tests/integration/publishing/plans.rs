//! What `mapjob plan` says that a job will remove.

use serde_json::{Value, json};

use super::readers::failing_on;
use super::{partitions, shell, spec, visible, with_output};
use crate::support::cluster::merged;
use crate::support::{Ran, Workspace};
use crate::tables::server::{Db, Server};

/// The plan as JSON, once its text has been seen to say this, and the output to be as it was.
#[track_caller]
fn plan(workspace: &Workspace, job: &Value, says: &str) -> Value {
    let state = || (visible(workspace, "out"), visible(workspace, "out/_mapjob"));
    let before = state();
    let text = Ran::from(workspace.job("plan", job).output().unwrap());
    assert!(text.stdout.contains(says), "{text}");
    let plan = Ran::from(workspace.job("plan", job).arg("--json").output().unwrap()).status;
    assert_eq!(state(), before);
    plan
}

#[test]
fn a_rebuild_tells_the_files_that_it_removes_and_when_it_publishes() {
    let workspace = with_output();
    let all = json!({"scope": "Everything", "files": 3, "bytes": 6, "records": 3});
    let says = "Removes all earlier output: 3 files, 6 B, 3 records\nPublishes at the end";
    let rebuild = plan(&workspace, &spec("Replace", json!({})), says);
    assert_eq!([&rebuild["removes"], &rebuild["publish"]], [&all, &json!("AtEnd")]);
    let in_place = spec("Replace", json!({"input": {"files": {"paths": ["out"]}}}));
    assert_eq!(plan(&workspace, &in_place, "rewrites its own input")["removes"]["inPlace"], true);
    let elsewhere = spec("Replace", json!({"output": {"files": {"path": "new"}}}));
    plan(&workspace, &elsewhere, "Removes nothing");
    assert!(!workspace.path().join("new").exists());
    let again = plan(&workspace, &spec("Fail", json!({})), "A run would be refused as OutputExists");
    assert_eq!([&again["removes"], &again["publish"]], [&Value::Null, &json!("EachSplit")]);

    let failed = workspace.run(spec("Replace", shell("exit 1")));
    assert!(failed.status["conditions"].to_string().contains("; removes all earlier output: 3 files"), "{failed}");
    assert_eq!(plan(&workspace, &spec("Resume", json!({})), says)["removes"], all);
}

#[test]
fn a_plan_fails_as_the_rebuild_would() {
    let workspace = with_output();
    workspace.write("out/part-mine", "mine\n");
    let job = spec("Replace", json!({}));
    assert_eq!(plan(&workspace, &job, "3 splits")["refusal"]["reason"], "OutputExists");
    let planned = workspace.job("plan", &job).output().unwrap();
    assert!(!planned.status.success() && Ran::from(planned).stderr.contains("part-mine is in the way"));
}

/// The plan says what the run then does: it is refused for this `reason` in the same words, or else succeeds.
#[track_caller]
fn assert_foreseen(workspace: &Workspace, job: &Value, reason: Option<&str>) {
    let planned = plan(workspace, job, if reason.is_some() { "A run would be refused" } else { "Publishes" });
    let refusal = &planned["refusal"];
    assert_eq!(refusal["reason"].as_str(), reason, "{planned}");
    assert!(!planned["notes"].to_string().contains("not known"), "{planned}");
    let ran = workspace.run(job.clone());
    match reason {
        Some(reason) => ran.assert_failed(reason, refusal["message"].as_str().unwrap()),
        None => ran.assert_succeeded(),
    };
}

#[test]
fn a_plan_foresees_whether_resume_goes_on() {
    for publish in ["EachSplit", "AtEnd"] {
        let workspace = Workspace::new();
        workspace.write("in/a", "a\n");
        workspace.write("in/b", "b\n");
        let first = merged(failing_on("b"), json!({"output": {"publish": publish}}));
        workspace.run(spec("Replace", first)).assert_failed("MapperFailed", "");
        let resume = |changes| spec("Resume", merged(shell("cat"), changes));
        assert_foreseen(
            &workspace,
            &resume(json!({"output": {"files": {"compression": "gzip"}}})),
            Some("OutputExists"),
        );
        workspace.write("in/c", "c\n");
        assert_foreseen(&workspace, &resume(json!({})), Some("InputChanged"));
        std::fs::remove_file(workspace.path().join("in/c")).unwrap();
        assert_eq!(plan(&workspace, &resume(json!({})), "")["publish"], publish);
        assert_foreseen(&workspace, &resume(json!({})), None);
    }
}

#[test]
fn a_plan_foresees_that_an_output_lies_in_another() {
    let workspace = Workspace::new();
    partitions::write(&workspace, "Fail", &[(1, 1)], json!({})).assert_succeeded();
    for changes in [json!({}), json!({"incremental": {}})] {
        let job = spec("Fail", merged(json!({"output": {"files": {"path": "out/day=2"}}}), changes));
        assert_foreseen(&workspace, &job, Some("OutputExists"));
    }
}

#[test]
fn a_plan_foresees_a_repeated_load() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql("CREATE TABLE sink (id int)");
        let workspace = &db.workspace;
        let load = |path: &str, changes| {
            let output = Db::spec(json!({"table": "sink"}));
            merged(json!({"input": {"files": {"paths": [path]}}, "output": output, "maxAttempts": 1}), changes)
        };
        workspace.write("in/1", "{\"id\":1}\n");
        // An earlier try that was never published is no obstacle.
        let rejected = json!({"output": {"expect": ["false"]}});
        workspace.run(load("in", rejected)).assert_failed("ExpectationFailed", "");
        assert_foreseen(workspace, &load("in", json!({})), None);
        assert_foreseen(workspace, &load("in", json!({})), Some("OutputExists"));
        assert_foreseen(workspace, &load("in", json!({"incremental": {}})), Some("OutputExists"));
        assert_foreseen(workspace, &load("in", json!({"output": {"ifExists": "Resume"}})), None);
        workspace.write("more/2", "{\"id\":2}\n");
        assert_foreseen(workspace, &load("more", json!({})), None);
        assert_foreseen(workspace, &load("in", json!({"output": {"ifExists": "Append"}})), None);
        assert_eq!(db.sql("SELECT id FROM sink ORDER BY id"), ["1", "1", "2"]);
    }
}

#[test]
fn a_plan_needs_no_access_to_the_output() {
    let workspace = with_output();
    let output = json!({"database": {"secretName": "absent", "table": "rows"}, "ifExists": "Replace"});
    let job = json!({"input": {"files": {"paths": ["in"]}}, "output": output});
    plan(&workspace, &job, "Note: what the job would remove is not known");
}

#[test]
fn a_table_tells_its_rows_and_keeps_those_whose_input_is_gone() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE sink (id int PRIMARY KEY); INSERT INTO sink VALUES (7), (8), (9)");
    let workspace = &db.workspace;
    for id in [1, 2] {
        workspace.write(&format!("in/{id}"), format!("{{\"id\":{id}}}\n"));
    }
    let output = merged(Db::spec(json!({"table": "sink"})), json!({"ifExists": "Replace"}));
    let plain = json!({"input": {"files": {"paths": ["in"]}}, "output": output});
    assert_eq!(plan(workspace, &plain, "all earlier output: 3 rows")["removes"]["rows"], 3);
    assert!(db.sql("SELECT 1 FROM pg_tables WHERE tablename = 'mapjob_ledger'").is_empty());

    db.sql("TRUNCATE sink");
    let starting_over = merged(plain.clone(), json!({"incremental": {}}));
    workspace.run(merged(starting_over.clone(), json!({"output": {"ifExists": "Fail"}}))).assert_succeeded();
    std::fs::remove_file(workspace.path().join("in/1")).unwrap();
    for job in [plain, starting_over.clone()] {
        workspace.run(job).assert_failed("InputMissing", "in/1");
    }
    workspace.run(merged(starting_over, json!({"output": {"database": {"onConflict": "Update"}}}))).assert_succeeded();
    assert_eq!(db.sql("SELECT id FROM sink ORDER BY id"), ["1", "2"]);
}

#[test]
fn partitions_are_named_where_the_folders_of_the_input_tell_them() {
    let workspace = Workspace::new();
    partitions::write(&workspace, "Fail", &[(1, 1), (2, 2), (2, 3), (3, 4)], json!({})).assert_succeeded();
    let from = |path: &str| {
        let output = json!({"files": {"partitionBy": ["day"]}});
        spec("ReplacePartitions", json!({"input": {"files": {"paths": [path]}}, "output": output}))
    };
    let any = &plan(&workspace, &from("in"), "each partition that it writes, out of 4 files")["removes"];
    assert_eq!(any["partitions"], json!(["day=1", "day=2", "day=3"]));
    for day in [2, 9] {
        workspace.write(&format!("days/day={day}/rows"), format!("{{\"day\":{day}}}\n"));
    }
    let named = &plan(&workspace, &from("days"), "2 records, in day=2\n")["removes"];
    assert_eq!([&named["partitions"], &named["files"]], [&json!(["day=2"]), &json!(2)]);
    plan(&workspace, &from("days/day=9"), "Removes nothing, if");
}

#[test]
fn an_incremental_run_tells_the_parts_of_changed_files_and_a_start_over_all() {
    let workspace = Workspace::new();
    let job = |if_exists| spec(if_exists, merged(shell("cat"), json!({"incremental": {"onChange": "Replace"}})));
    for (name, text) in [("in/a", "1\n2\n"), ("in/b", "3\n")] {
        workspace.write(name, text);
        workspace.run(job("Fail")).assert_succeeded();
    }
    assert!(plan(&workspace, &job("Fail"), "Publishes each split")["removes"].is_null());
    workspace.write("in/a", "4\n");
    plan(&workspace, &job("Fail"), "the changed files: 1 file, 4 B, 2 records\nPublishes at the end");
    let says = "Removes all earlier output: 2 files, 6 B, 3 records";
    assert!(plan(&workspace, &job("Replace"), says)["refusal"].is_null());
    std::fs::remove_file(workspace.path().join("in/b")).unwrap();
    assert_eq!(plan(&workspace, &job("Replace"), says)["refusal"]["reason"], "InputMissing");
}

//! `mapjob run` of a file with several jobs.

use serde_json::{Value, json};

use super::{mapjob, object};
use crate::support::cluster::merged;
use crate::support::{Ran, Workspace};

/// It writes the folder of its name, and adds that name to each line.
fn job(name: &str, input: &str, changes: Value) -> Value {
    let mapper = json!({"command": ["sed", format!("s/$/ {name}/")]});
    let spec = json!({"input": {"files": {"paths": [input]}}, "mapper": mapper, "output": {"files": {"path": name}}});
    object("MapJob", name, merged(spec, changes))
}

fn workspace() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("in/1", "one\n");
    workspace
}

/// The reason, or else the phase, of each job in turn.
fn endings(ran: &Ran) -> Vec<String> {
    let statuses = serde_json::Deserializer::from_str(&ran.stdout).into_iter::<Value>().map(Result::unwrap);
    statuses.map(|status| status["reason"].as_str().or(status["phase"].as_str()).unwrap().into()).collect()
}

#[test]
fn the_jobs_of_a_file_run_in_an_order_that_meets_after() {
    let workspace = workspace();
    let jobs = [
        job("c", "b", json!({"after": ["b", "a"]})),
        job("b", "a", json!({"after": ["a"]})),
        job("a", "in", json!({})),
    ];
    let ran = mapjob(&workspace, "run", &jobs, &[]);
    assert_eq!((ran.code, endings(&ran)), (0, vec!["Succeeded".to_owned(); 3]), "{ran}");
    assert_eq!(workspace.parts("c"), b"one a b c\n");
}

#[test]
fn a_job_does_not_start_after_one_that_failed_and_that_it_names_or_reads() {
    let workspace = workspace();
    mapjob(&workspace, "run", &[job("a", "in", json!({}))], &[]).assert_succeeded();
    let broken = json!({"mapper": {"command": ["false"]}, "maxAttempts": 1, "output": {"ifExists": "Replace"}});
    let jobs = [
        job("a", "in", broken),
        job("named", "in", json!({"after": ["a"]})),
        job("reader", "./a/part-*", json!({"incremental": {}})),
        job("third", "in", json!({"after": ["named"]})),
        job("apart", "in", json!({})),
    ];
    let ran = mapjob(&workspace, "run", &jobs, &[]);
    assert_eq!(endings(&ran), ["MapperFailed", "WaitingForInput", "WaitingForInput", "WaitingForInput", "Succeeded"]);
    assert_eq!(ran.code, 1);
    assert_eq!(workspace.names(""), ["a", "apart", "in", "jobs.yaml"]);

    let alone = mapjob(&workspace, "run", &jobs, &["--job", "named"]);
    assert!(alone.assert_succeeded().stderr.contains("does not wait for a"), "{alone}");
    assert_eq!(workspace.parts("named"), b"one named\n");
}

#[test]
fn a_file_whose_order_cannot_be_met_starts_nothing() {
    let workspace = workspace();
    let after = |name, other| job(name, "in", json!({"after": [other]}));
    for (jobs, why) in [
        (vec![after("a", "a")], "circle"),
        (vec![after("a", "b"), after("b", "a")], "circle"),
        (vec![after("a", "absent")], "`--job a`"),
        (vec![after("a", "Not a name")], "spec.after[0]"),
        (vec![job("first", "in", json!({}))], "two jobs are named first"),
    ] {
        let jobs = [vec![job("first", "in", json!({}))], jobs].concat();
        mapjob(&workspace, "run", &jobs, &[]).assert_failed("InvalidSpec", why);
    }
    let template = json!({"spec": after("a", "b")["spec"]});
    let cron = object("CronMapJob", "a", json!({"schedule": "@daily", "jobTemplate": template}));
    mapjob(&workspace, "run", &[cron], &[]).assert_failed("InvalidSpec", "`after` does not apply to a schedule");
    assert_eq!(workspace.names(""), ["in", "jobs.yaml"]);
}

#[test]
fn a_program_that_runs_one_job_refuses_after() {
    let workspace = workspace();
    let file = workspace.write("job.yaml", job("b", "a", json!({"after": ["a"]})).to_string());
    assert!(mapjob_engine::read_job(&file).unwrap_err().message.contains("spec.after"));
}

#[test]
fn a_signal_stops_the_later_jobs_too() {
    let workspace = workspace();
    let stopping = json!({"mapper": {"command": ["sh", "-c", "kill -TERM $PPID; sleep 60"]}});
    let ran = mapjob(&workspace, "run", &[job("a", "in", stopping), job("b", "in", json!({}))], &[]);
    assert_eq!((ran.code, endings(&ran)), (1, vec!["Interrupted".to_owned()]), "{ran}");
}

#[test]
fn a_job_comes_after_each_whose_output_it_may_read_however_that_is_spelt() {
    let waits = |output: &Value, input: Value| {
        let writer = json!({"input": {"files": {"paths": ["absent"]}}, "output": output});
        let reader = json!({"input": input, "output": {"files": {"path": "read"}}});
        let jobs = [object("MapJob", "writer", writer), object("MapJob", "reader", reader)];
        let ran = mapjob(&workspace(), "run", &jobs, &[]);
        assert_eq!(endings(&ran).len(), 2, "{ran}");
        endings(&ran)[1] == "WaitingForInput"
    };
    let folder = json!({"files": {"path": "u/mid/x"}});
    let reaching = ["u/mid/*/part-*", "u/mi?/x", "./u//{mid,end}", "**/part-*", "."];
    for path in reaching.into_iter().chain(["u/mid/y*", "u/middle", "u/*/y"]) {
        assert_eq!(waits(&folder, json!({"files": {"paths": [path]}})), reaching.contains(&path), "{path}");
    }
    let table = json!({"database": {"secretName": "db", "table": "src"}});
    for input in [
        json!({"secretName": "db", "table": "public.src"}),
        json!({"secretName": "db", "query": "SELECT * FROM src"}),
        json!({"secretName": "reader", "table": "a_view"}),
    ] {
        assert!(waits(&table, json!({"database": input})), "{input}");
    }
    assert!(!waits(&table, json!({"files": {"paths": ["in"]}})));
}

//! Incremental jobs under `mapjob run`.

mod added_columns;
mod changes;
mod cursors;
mod earlier_outputs;
mod files;
mod recipes;
mod renames;
mod sharing;
mod stored;
mod storm;
mod writers;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::cluster::merged;
use crate::support::{Ran, Workspace};
use crate::tables::server::{lines, sorted};

/// A job from `in/` to `out/`, with `changes` merged in.
fn spec(changes: Value) -> Value {
    let (input, output) = (json!({"files": {"paths": ["in"]}}), json!({"files": {"path": "out"}}));
    merged(json!({"incremental": {}, "input": input, "output": output, "maxAttempts": 1}), changes)
}

/// A job from the table `source` to `out/`.
fn of_table(incremental: Value, changes: Value) -> Value {
    let input = json!({"files": null, "database": {"secretName": "db", "table": "source"}});
    merged(spec(json!({"incremental": incremental, "input": input})), changes)
}

/// The changes that send a job's output to the table `sink`.
fn into_table(fields: Value) -> Value {
    json!({"output": {"files": null, "database": merged(json!({"secretName": "db", "table": "sink"}), fields)}})
}

/// `mapjob run` of a MapJob or a CronMapJob with this name.
fn named(workspace: &Workspace, kind: &str, name: &str, spec: &Value) -> Command {
    let command = workspace.job("run", spec);
    let spec = if kind == "MapJob" { spec } else { &json!({"schedule": "@daily", "jobTemplate": {"spec": spec}}) };
    let job = json!({"apiVersion": "mapjob.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    workspace.write(command.get_args().nth(1).unwrap().to_str().unwrap(), job.to_string());
    command
}

pub fn run_as(workspace: &Workspace, name: &str, spec: &Value) -> Ran {
    Ran::from(named(workspace, "MapJob", name, spec).arg("--json").output().unwrap())
}

/// The names of the files below a folder, but for hidden ones, in order.
fn outputs(workspace: &Workspace, folder: &str) -> Vec<String> {
    let below = |name: String| match workspace.path().join(folder).join(&name).is_dir() {
        true => outputs(workspace, &format!("{folder}/{name}")).iter().map(|file| format!("{name}/{file}")).collect(),
        false => vec![name],
    };
    workspace.names(folder).into_iter().filter(|name| !name.starts_with('_')).flat_map(below).collect()
}

/// Their lines, in that order.
fn records(workspace: &Workspace, folder: &str) -> Vec<String> {
    outputs(workspace, folder).iter().flat_map(|name| lines(&workspace.read(&format!("{folder}/{name}")))).collect()
}

fn sorted_records(workspace: &Workspace) -> Vec<String> {
    sorted(records(workspace, "out"))
}

fn plan(workspace: &Workspace, spec: &Value) -> Value {
    let ran = Ran::from(workspace.job("plan", spec).arg("--json").output().unwrap());
    assert_eq!(ran.code, 0, "{ran}");
    ran.status
}

#[track_caller]
fn assert_nothing_new(ran: &Ran) {
    let status = &ran.assert_succeeded().status;
    assert!(status["reason"] == "NothingNew" && status["splits"]["total"] == 0, "{ran}");
}

fn set_back_a_year(file: &Path) {
    let then = std::time::SystemTime::now() - std::time::Duration::from_secs(365 * 86_400);
    std::fs::File::options().write(true).open(file).unwrap().set_modified(then).unwrap();
}

//! Partitioned datasets, patterns and types, through `mapjob run`.

mod agreement;
mod filters;
mod footers;
mod functions;
mod input;
mod jsonl;
mod output;
mod peers;
pub mod recipes;
mod spellings;
mod types;
mod uniting;

use serde_json::{Value, json};

use crate::support::cluster::merged;
use crate::support::{Ran, Workspace};

/// A job from the folder `in` to the folder `out`, which it replaces even with no rows. An empty filter is no mapper.
fn job(input: Value, filter: &str, output: Value) -> Value {
    let mut spec = json!({
        "input": {"files": merged(json!({"paths": ["in"]}), input)},
        "output": {"files": merged(json!({"path": "out"}), output), "ifExists": "Replace", "expect": ["true"]},
    });
    if !filter.is_empty() {
        spec["mapper"] = json!({"jq": filter});
    }
    spec
}

fn schema(columns: &[(&str, &str)]) -> Value {
    columns.iter().map(|(name, kind)| json!({"name": name, "type": kind})).collect()
}

fn workspace(files: &[(&str, &str)]) -> Workspace {
    let workspace = Workspace::new();
    files.iter().for_each(|(name, text)| drop(workspace.write(&format!("in/{name}"), text)));
    workspace
}

fn preview(workspace: &Workspace, spec: &Value) -> Ran {
    Ran::from(workspace.job("run", spec).args(["--limit", "1000000"]).output().unwrap())
}

/// The rows of a folder, as lines of JSON.
#[track_caller]
fn rows_in(workspace: &Workspace, folder: &str, format: &str) -> String {
    let ran = preview(workspace, &job(json!({"paths": [folder], "format": format}), "", json!({"path": "unused"})));
    assert_eq!(ran.code, 0, "{ran}");
    ran.stdout
}

/// The lines that a job gives.
#[track_caller]
fn lines_of(workspace: &Workspace, input: Value, filter: &str) -> String {
    workspace.run(job(input, filter, json!({}))).assert_succeeded();
    relative(workspace, str::from_utf8(&workspace.parts("out")).unwrap())
}

/// The files below a folder that no reader passes over, sorted.
fn files_in(workspace: &Workspace, folder: &str) -> Vec<String> {
    let visible = workspace.names(folder).into_iter().filter(|name| !name.starts_with('_'));
    let below = |name: String| match workspace.path().join(folder).join(&name).is_dir() {
        true => files_in(workspace, &format!("{folder}/{name}")).iter().map(|rest| format!("{name}/{rest}")).collect(),
        false => vec![name],
    };
    visible.flat_map(below).collect()
}

/// The text with the workspace's folder taken out of its paths.
fn relative(workspace: &Workspace, text: &str) -> String {
    text.replace(&format!("{}/", workspace.path().canonicalize().unwrap().display()), "")
}

fn sorted(lines: &str) -> Vec<&str> {
    let mut lines: Vec<_> = lines.lines().collect();
    lines.sort_unstable();
    lines
}

//! `publish: AtEnd`: what readers see of an output while it is rebuilt, and after a rebuild that fails.

mod conditions;
mod followers;
mod in_place;
mod increments;
mod limited_keys;
mod partitions;
mod plans;
mod readers;
mod rebuilds;
mod reruns;
mod starting_over;
mod store;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::Workspace;
use crate::support::cluster::merged;

/// A job from `in/` to `out/`, a split to a file and one at a time, with `changes` merged in.
fn spec(if_exists: &str, changes: Value) -> Value {
    let input = json!({"files": {"paths": ["in"], "maxFilesPerSplit": 1}});
    let output = json!({"files": {"path": "out"}, "ifExists": if_exists});
    merged(json!({"input": input, "output": output, "maxAttempts": 1, "parallelism": 1}), changes)
}

fn shell(script: &str) -> Value {
    json!({"mapper": {"command": ["sh", "-c", script]}})
}

/// Every file that a reader of the folder finds, by its name there.
fn visible(workspace: &Workspace, folder: &str) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for name in workspace.names(folder).into_iter().filter(|name| name != "_mapjob") {
        let path = format!("{folder}/{name}");
        if Path::is_dir(&workspace.path().join(&path)) {
            files.extend(visible(workspace, &path).into_iter().map(|(below, text)| (format!("{name}/{below}"), text)));
        } else {
            files.insert(name, String::from_utf8_lossy(&workspace.read(&path)).into());
        }
    }
    files
}

/// The lines of the folder's parts, sorted. They must be the parts that `_SUCCESS` lists.
#[track_caller]
fn published(workspace: &Workspace, folder: &str) -> Vec<String> {
    let mut files = visible(workspace, folder);
    let manifest: Value = serde_json::from_str(&files.remove("_SUCCESS").expect("_SUCCESS")).unwrap();
    let mut listed: Vec<_> = manifest["parts"].as_array().unwrap().iter().map(|part| &part["name"]).collect();
    listed.sort_by_key(|name| name.as_str());
    assert_eq!(listed, files.keys().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(workspace.names(&format!("{folder}/_mapjob/staging")), [""; 0]);
    lines_of(&files)
}

fn lines_of(files: &BTreeMap<String, String>) -> Vec<String> {
    let parts = files.iter().filter(|(name, _)| *name != "_SUCCESS");
    let mut lines: Vec<_> = parts.flat_map(|(_, text)| text.lines().map(String::from)).collect();
    lines.sort();
    lines
}

/// A workspace whose `out/` is a finished copy of three files of one line each.
fn with_output() -> Workspace {
    let workspace = Workspace::new();
    for name in ["a", "b", "c"] {
        workspace.write(&format!("in/{name}"), format!("{name}\n"));
    }
    workspace.run(spec("Fail", json!({}))).assert_succeeded();
    workspace
}

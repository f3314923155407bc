//! Jobs that follow one another, and a schedule's job for another time.

mod after;
mod backfills;
mod recipes;

use serde_json::{Value, json};

use crate::support::{Ran, Workspace};

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "mapjob.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// `mapjob VERB FILE --json FLAGS`, for a file of these objects.
fn mapjob(workspace: &Workspace, verb: &str, objects: &[Value], flags: &[&str]) -> Ran {
    workspace.write("jobs.yaml", objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>());
    workspace.mapjob([verb, "jobs.yaml", "--json"]).args(flags).output().unwrap().into()
}

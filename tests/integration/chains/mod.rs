//! `mappers`, under `mapjob run`.

mod calls;
mod equal;
mod failures;
mod fields;
mod paths;
mod records;
mod typed;

use serde_json::{Value, json};

use crate::mappers::json_lines;
use crate::python::{CURRENT, OLDEST};
use crate::support::cluster::merged;
use crate::support::{Ran, Workspace};

/// A job from the folder `in` to the folder `out`.
struct Job {
    workspace: Workspace,
    spec: Value,
}

impl Job {
    fn new(format: &str, mappers: Value) -> Self {
        let spec = json!({
            "input": {"files": {"paths": ["in"], "format": format}},
            "mappers": mappers,
            "output": {"files": {"path": "out"}},
            "maxAttempts": 1,
        });
        Self { workspace: Workspace::new(), spec }
    }

    fn file(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.workspace.write(&format!("in/{name}"), bytes);
        self
    }

    fn with(self, changes: Value) -> Self {
        Self { spec: merged(self.spec, changes), ..self }
    }

    fn run(&self) -> Ran {
        self.workspace.run(self.spec.clone())
    }

    #[track_caller]
    fn output(&self) -> String {
        self.run().assert_succeeded();
        String::from_utf8(self.workspace.parts("out")).unwrap()
    }

    /// The bad records that were kept in the folder `bad`.
    fn kept(&self) -> Vec<Value> {
        let names = self.workspace.names("bad").into_iter().filter(|name| !name.starts_with('_'));
        names.flat_map(|name| json_lines(&self.workspace.read(&format!("bad/{name}")))).collect()
    }
}

fn python(source: &str) -> Value {
    json!({"python": {"source": source, "interpreter": OLDEST.path()}})
}

fn python_with_arrow(source: &str) -> Value {
    json!({"python": {"source": source, "interpreter": CURRENT.path()}})
}

fn shell(script: &str) -> Value {
    json!({"command": ["sh", "-c", script]})
}

/// Each has 10 bytes, with its line end.
fn rows(ids: std::ops::Range<u32>) -> String {
    ids.map(|id| format!("{{\"id\":{id:2}}}\n")).collect()
}

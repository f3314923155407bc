//! `mapper.http`, `rateLimit` and the journal under `mapjob run`.

pub mod access;
mod blame;
mod journal;
mod kinds;
mod next_run;
mod non_answers;
mod pairing;
mod python;
mod rate;
mod recipes;
mod replies;
mod requests;
mod stored_journals;

use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::cluster::merged;
use crate::support::service::Service;
use crate::support::{Ran, Workspace};

/// The rows `{"n":0}` and so on.
pub fn numbered(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

/// A job from the JSON lines in the folder `in`, through a service, to the folder `out`.
struct Job {
    workspace: Workspace,
    spec: Value,
}

impl Job {
    fn new(service: &Service, input: impl AsRef<[u8]>) -> Self {
        let spec = json!({
            "input": { "files": { "paths": ["in"], "format": "jsonl" } },
            "mapper": { "http": { "url": format!("{}/v1", service.url) } },
            "output": { "files": { "path": "out" }, "ifExists": "Resume" },
            "maxAttempts": 1,
        });
        let workspace = Workspace::new();
        workspace.write("in/a", input);
        Self { workspace, spec }
    }

    fn with(self, changes: Value) -> Self {
        Self { spec: merged(self.spec, changes), ..self }
    }

    /// Sets fields of `mapper.http`.
    fn http(self, fields: Value) -> Self {
        self.with(json!({ "mapper": { "http": fields } }))
    }

    fn allowing_bad_records(self) -> Self {
        self.with(json!({ "badRecords": { "max": 100, "path": "bad" } }))
    }

    fn run(&self) -> Ran {
        self.workspace.run(self.spec.clone())
    }

    fn command(&self, verb: &str, flags: &[&str]) -> Ran {
        self.workspace.job(verb, &self.spec).args(flags).output().unwrap().into()
    }

    /// The output of a run that succeeds, and its counters of calls.
    #[track_caller]
    fn output(&self) -> (String, Value) {
        let calls = self.run().assert_succeeded().status["counters"]["calls"].clone();
        (String::from_utf8(self.workspace.parts("out")).unwrap(), calls)
    }

    /// Runs it, and sends it `signal` when `wait` has returned.
    fn interrupt(&self, signal: Signal, wait: impl FnOnce()) -> Ran {
        let mut command = self.workspace.job("run", &self.spec);
        let child = command.arg("--json").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait();
        kill_process(Pid::from_child(&child), signal).unwrap();
        child.wait_with_output().unwrap().into()
    }

    /// The errors of the bad records that were kept, sorted.
    fn errors(&self) -> Vec<String> {
        let read = |name: &String| crate::mappers::json_lines(&self.workspace.read(&format!("bad/{name}")));
        let kept =
            self.workspace.names("bad").iter().filter(|name| !name.starts_with('_')).flat_map(read).collect::<Vec<_>>();
        crate::tables::server::sorted(kept.iter().map(|bad| bad["error"].as_str().unwrap().into()).collect())
    }

    /// The files below a folder of the workspace.
    fn files(&self, folder: &str) -> Vec<String> {
        let below = |name: String| match self.workspace.path().join(&name).is_dir() {
            true => self.files(&name),
            false => vec![name],
        };
        self.workspace.names(folder).iter().flat_map(|name| below(format!("{folder}/{name}"))).collect()
    }

    /// What the pieces hold.
    fn journal(&self) -> String {
        let unpack = |name: &String| {
            let record: Value = serde_json::from_slice(&self.workspace.read(name)).unwrap();
            zstd::decode_all(&BASE64_STANDARD.decode(record["record"].as_str().unwrap()).unwrap()[..]).unwrap()
        };
        String::from_utf8_lossy(&self.journal_pieces().iter().flat_map(unpack).collect::<Vec<_>>()).into_owned()
    }

    fn journal_pieces(&self) -> Vec<String> {
        self.files("out").into_iter().filter(|name| name.contains("/journal/") && !name.contains("/inputs/")).collect()
    }
}

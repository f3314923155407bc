use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{Http, Object, Python, number, yes};
use crate::Size;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Mapper {
    /// Any unmodified Linux image that holds `command`, or Python. For `python` the default is the chart's
    /// `pythonImage`. `mapjob run` runs the mapper on the host instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub image: Option<String>,
    /// A program and its arguments, with no shell. It reads a record a line on stdin and prints lines on stdout.
    /// With `format: file` it runs once a file, with `{input}` and `{output}` replaced by local paths.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128), inner(length(max = 16_384)))]
    pub command: Option<Vec<String>>,
    /// A Python function, which is loaded once a process and gets records as Python values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub python: Option<Python>,
    /// Sends each record, or each batch of them, to a service, and writes what it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<Http>,
    /// Whether replies, or a Python function's results, are kept beside the ledger until their split is committed, so
    /// that no later attempt asks again. Unset, it is true for `http` and false for `python`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<bool>,
    /// Keeps the records that match this regular expression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16_384))]
    pub grep: Option<String>,
    /// Replaces every match of a regular expression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replace: Option<Replace>,
    /// A jq filter over JSON records. Each result is one output line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16_384))]
    pub jq: Option<String>,
    /// The mapper's environment, as in a container. Values arrive as written: `$(NAME)` is not expanded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub env: Vec<EnvVar>,
    /// Requests and limits, as in a container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// `Stream`: the command speaks Hadoop Streaming's protocol. `Persistent`: it also prints back the line
    /// `$MAPJOB_END_OF_SPLIT`, and one process serves split after split. `Native`: it is built on MapJob's Rust library.
    #[serde(default)]
    pub protocol: Protocol,
    /// Where `image` already holds `task-runner`. The pod then needs no init container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub runner_path: Option<String>,
    /// Whether each line on stdin is the record's key, a tab, and the record.
    #[serde(default)]
    pub keys: bool,
    /// How many mapper processes share a task's records. Above 1, a command's lines come in no fixed order.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 1, max = 256))]
    pub processes: u32,
    /// Whether the command starts anew for each file of a split, so that `mapreduce_map_input_file` is set. A
    /// Persistent one never does.
    #[serde(default = "yes")]
    pub per_file: bool,
}

impl Mapper {
    /// The name of the field that says what maps, if one does.
    pub fn kind(&self) -> Option<&'static str> {
        let kinds = [
            ("command", self.command.is_some()),
            ("python", self.python.is_some()),
            ("http", self.http.is_some()),
            ("grep", self.grep.is_some()),
            ("replace", self.replace.is_some()),
            ("jq", self.jq.is_some()),
        ];
        kinds.into_iter().find(|(_, is_set)| *is_set).map(|(kind, _)| kind)
    }

    /// Whether its processes serve split after split. Such a mapper gets a whole file as a path.
    pub fn is_warm(&self) -> bool {
        self.runs_python() || self.may_hold_back_lines()
    }

    /// Whether its process may keep lines past the end of a split, which only its exit would show.
    pub fn may_hold_back_lines(&self) -> bool {
        self.protocol == Protocol::Persistent
    }

    /// Whether its program takes the runner's place.
    pub fn is_native(&self) -> bool {
        self.protocol == Protocol::Native
    }

    /// Whether its image must have an interpreter.
    pub fn runs_python(&self) -> bool {
        self.python.is_some()
    }

    /// The variables that its own settings take from a `valueFrom`, if it has this place among the job's mappers.
    pub fn references(&self, place: usize) -> Vec<(String, &Object)> {
        self.http.iter().flat_map(|http| http.references(place)).collect()
    }

    /// Its program, in messages, unless that is MapJob's own choice.
    pub fn program(&self) -> Option<String> {
        let interpreter =
            self.python.as_ref().filter(|_| self.image.is_some()).map(|python| python.interpreter.clone());
        interpreter.or_else(|| Some(format!("The command {}", self.command.as_ref()?.first()?)))
    }

    pub fn keeps_journal(&self) -> bool {
        self.journal.unwrap_or(self.http.is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replace {
    /// The regular expression.
    #[schemars(length(min = 1, max = 16_384))]
    pub pattern: String,
    /// What takes a match's place. `${1}` and `${name}` stand for groups, and `$$` for a dollar sign.
    #[schemars(length(max = 16_384))]
    pub with: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Protocol {
    #[default]
    Stream,
    Native,
    Persistent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EnvVar {
    /// The variable's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Its value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32_768))]
    pub value: Option<String>,
    /// Where its value comes from, as in a container: `secretKeyRef`, `configMapKeyRef`, `fieldRef` and so on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_from: Option<Object>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    /// What the scheduler sets aside for the pod.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32))]
    pub requests: BTreeMap<String, Quantity>,
    /// The most that the pod may use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32))]
    pub limits: BTreeMap<String, Quantity>,
}

/// A Kubernetes quantity of any resource, kept as it was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Quantity {
    Number(serde_json::Number),
    Text(String),
}

impl Quantity {
    /// In thousandths of its unit.
    pub fn millis(&self) -> Option<f64> {
        let text = self.to_string();
        let scales = [("n", 1e-6), ("u", 1e-3), ("m", 1.0), ("Ei", 1024f64.powi(6) * 1e3), ("E", 1e21), ("", 1e3)];
        let plain = |(unit, scale): (&str, f64)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale);
        scales.into_iter().find_map(plain).or_else(|| Some(text.parse::<Size>().ok()?.0 as f64 * 1e3))
    }

    pub fn of_millis(millis: f64) -> Self {
        let millis = millis.round();
        Self::Text(if millis % 1e3 == 0.0 { Size((millis / 1e3) as u64).to_string() } else { format!("{millis}m") })
    }
}

impl std::fmt::Display for Quantity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true, "maxLength": 24,
            "pattern": r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][0-9]+)?$"
        })
    }
}

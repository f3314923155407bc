use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{EnvVar, Resources};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CustomInput {
    /// The image that holds `command`. A task reads and maps in one container, so the default is the mapper's, and the
    /// two cannot differ. `mapjob run` runs the command on the host instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub image: Option<String>,
    /// A program and its arguments, with no shell. With the argument `splits` it prints `{"split": ANY}` a line,
    /// optionally with `length` and `nodeLabels`. With `read` and one `split` as JSON it prints that split's records.
    #[schemars(length(min = 1, max = 128), inner(length(max = 16_384)))]
    pub command: Vec<String>,
    /// The command's environment, as in a container. Values arrive as written: `$(NAME)` is not expanded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub env: Vec<EnvVar>,
    /// Requests and limits of the planning pod, and of tasks for each resource that `mapper.resources` does not name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// What `read` prints: `lines` of text, or `jsonl`, a JSON value a line.
    #[serde(default)]
    pub format: CustomFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CustomFormat {
    #[default]
    Lines,
    Jsonl,
}

impl CustomInput {
    /// The variable of a pod that holds the `valueFrom` of `env[index]`. Under its own name it could meet one of the mapper's.
    pub fn variable(index: usize) -> String {
        format!("MAPJOB_INPUT_{index}")
    }
}

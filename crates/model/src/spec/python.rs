use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::number;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Python {
    /// A module's text. It defines one of `map(record)`, `map_batch(records)` and `map_arrow(batch)`, and may define
    /// `setup()`, which runs once a process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 65_536))]
    pub source: Option<String>,
    /// The module as a path in the image, or from the working folder under `mapjob run`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub file: Option<String>,
    /// Requirements and options, as pip takes them. They are installed once a pod, and into a cache under `mapjob run`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 1024)))]
    pub requirements: Vec<String>,
    /// The program that runs the module: Python 3.9 or later.
    #[serde(default = "python3")]
    #[schemars(length(min = 1, max = 1024))]
    pub interpreter: String,
    /// The most records in one call of `map_batch` or `map_arrow`.
    #[serde(default = "number::<{ Python::BATCH_SIZE }>")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub batch_size: u32,
    /// The most calls of an async `map` that a process has under way. The order of the output is kept.
    #[serde(default = "number::<{ Python::CONCURRENCY }>")]
    #[schemars(range(min = 1, max = 10_000))]
    pub concurrency: u32,
}

impl Python {
    /// The default of `batch_size`.
    pub const BATCH_SIZE: u32 = 1024;
    /// The default of `concurrency`.
    pub const CONCURRENCY: u32 = 16;
}

fn python3() -> String {
    "python3".into()
}

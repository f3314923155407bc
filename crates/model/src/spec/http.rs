use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Object, mebibytes, number};
use crate::{Period, Size};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Http {
    /// Where requests go. No record can change its host, or leave its path.
    #[schemars(length(min = 1, max = 2048))]
    pub url: String,
    /// A jq filter on the record, which gives the path and query below `url`. Write values as `\(.name | @uri)`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16_384))]
    pub url_from: Option<String>,
    /// `GET` and `DELETE` send no body, and so need `urlFrom`.
    #[serde(default)]
    pub method: Method,
    /// Headers for every request. A body's `Content-Type` is `application/json` unless it is set here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub headers: Vec<Header>,
    /// A jq filter on the record, which is a row, or a string for `format: lines`. A record for which it gives nothing
    /// is not sent.
    #[serde(default = "identity")]
    #[schemars(length(min = 1, max = 32_768))]
    pub body: String,
    /// A jq filter on the reply, with the record as `$record`. Each result is one output line.
    #[serde(default = "identity")]
    #[schemars(length(min = 1, max = 16_384))]
    pub result: String,
    /// A jq filter on a 2xx reply, with the record as `$record`. If it gives true or fails, the reply is not kept, and
    /// the request is repeated as after a 500.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16_384))]
    pub retry_if: Option<String>,
    /// The most records in one request. Above 1, `body` and `urlFrom` get an array, and `result` has it as `$records`.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 1, max = 100_000))]
    pub batch_size: u32,
    /// The most requests that a task has in flight. The order of the output is kept.
    #[serde(default = "number::<16>")]
    #[schemars(range(min = 1, max = 10_000))]
    pub concurrency: u32,
    /// How long one request may take, from connecting to the reply's last byte. `0s` sets no limit.
    #[serde(default = "one_minute")]
    pub timeout: Period,
    /// How often a request is repeated after a 5xx, a 408 or no answer, before its attempt fails or its record is blamed.
    #[serde(default = "number::<5>")]
    #[schemars(range(max = 1000))]
    pub retries: u32,
    /// A longer reply makes a bad record.
    #[serde(default = "mebibytes::<8>")]
    pub max_reply_size: Size,
    /// Certificate authorities in PEM, which are trusted in place of the public ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<Authorities>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    Get,
    #[default]
    Post,
    Put,
    Patch,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Header {
    /// The header's name.
    #[schemars(length(min = 1, max = 128), regex(pattern = r"^[-!#$%&'*+.^_`|~0-9A-Za-z]+$"))]
    pub name: String,
    /// Its value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 8192))]
    pub value: Option<String>,
    /// Where its value comes from, as for a container's variable: `secretKeyRef`, `configMapKeyRef` and so on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_from: Option<Object>,
    /// A word that goes before the value, with a space between: `Bearer`, for a Secret that holds the bare key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub scheme: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Authorities {
    /// The certificates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32_768))]
    pub value: Option<String>,
    /// Where they come from, as for a container's variable: `secretKeyRef` or `configMapKeyRef`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_from: Option<Object>,
}

impl Http {
    /// What the names of the variables start with, in which the kubelet gives a pod each `valueFrom`.
    pub const VARIABLE_PREFIX: &str = "MAPJOB_HTTP_";

    /// The variable for the `ca` of the mapper at `place`.
    pub fn ca_variable(place: usize) -> String {
        Self::variable(place, "CA")
    }

    /// The variable for its header at `index`.
    pub fn header_variable(place: usize, index: usize) -> String {
        Self::variable(place, &format!("HEADER_{index}"))
    }

    fn variable(place: usize, name: &str) -> String {
        let prefix = Self::VARIABLE_PREFIX;
        if place == 0 { format!("{prefix}{name}") } else { format!("{prefix}{place}_{name}") }
    }

    /// Each `valueFrom`, with its variable.
    pub fn references(&self, place: usize) -> Vec<(String, &Object)> {
        let headers = self.headers.iter().enumerate();
        let headers = headers.map(|(index, header)| (Self::header_variable(place, index), &header.value_from));
        let ca = self.ca.iter().map(|ca| (Self::ca_variable(place), &ca.value_from));
        headers.chain(ca).filter_map(|(variable, from)| Some((variable, from.as_ref()?))).collect()
    }
}

fn identity() -> String {
    ".".into()
}

fn one_minute() -> Period {
    Period(Duration::from_secs(60))
}

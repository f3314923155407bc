//! A MapJob as the commands see it.

use mapjob_model::status::MapJobStatus;
use serde_json::Value;

/// The spec stays JSON, so that a job of a later release can still be watched and changed.
pub(super) type Job = kube::core::Object<Value, MapJobStatus>;

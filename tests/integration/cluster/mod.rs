//! The operator, installed by Helm, with real pods.

mod chart;
mod failover;
mod formats;
mod gitops;
mod jobs;
mod lifecycle;
mod planning_pods;
mod policies;
mod publishing;
mod retries;
mod reuse;
mod schedules;
mod secrets;
mod stalls;
mod tenants;
mod workflows;

use serde_json::Value;

/// The `reason` of each of a status's failures.
fn failure_reasons(status: &Value) -> Vec<&str> {
    status["failures"].as_array().unwrap().iter().map(|failure| failure["reason"].as_str().unwrap()).collect()
}

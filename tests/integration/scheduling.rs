//! Scheduling scenarios that every driver of the scheduler must pass. `cluster_scheduling` runs them on real pods.

use serde_json::{Value, json};

use crate::support::Workspace;
use crate::support::cluster::{merged, shell};

/// A job whose split N is the line `line N`.
pub struct Scenario {
    pub name: &'static str,
    pub splits: usize,
    /// To be merged into the spec.
    pub fields: Value,
    /// Takes the final status, and the splits whose lines are in the output.
    check: fn(&Value, &[u64]),
}

impl Scenario {
    fn new(name: &'static str, splits: usize, script: &str, limits: Value, check: fn(&Value, &[u64])) -> Self {
        Self { name, splits, fields: merged(json!({ "mapper": shell(script) }), limits), check }
    }

    pub fn check(&self, status: &Value, parts: &[u8]) {
        println!("{}: {status:#}", self.name);
        let lines = std::str::from_utf8(parts).unwrap().lines();
        (self.check)(status, &lines.map(|line| line["line ".len()..].parse().unwrap()).collect::<Vec<_>>());
    }
}

/// The split and the attempt of each failure.
fn failures(status: &Value) -> Value {
    status["failures"].as_array().unwrap().iter().map(|failure| json!([failure["split"], failure["attempt"]])).collect()
}

pub fn scenarios() -> Vec<Scenario> {
    let tolerant = json!({ "maxAttempts": 1, "maxFailedSplits": "100%", "parallelism": 4 });
    vec![
        Scenario::new("retried", 3, "cat; [ $split$attempt != 11 ]", json!({}), |status, output| {
            assert_eq!((&status["phase"], failures(status)), (&json!("Succeeded"), json!([[1, 1]])));
            assert_eq!((output, &status["counters"]["outputRecords"]), (&[0, 1, 2][..], &json!(3)));
        }),
        Scenario::new(
            "gap",
            3,
            "cat; [ $split != 1 ]",
            json!({ "maxAttempts": 2, "maxFailedSplits": 1 }),
            |status, output| {
                assert_eq!((&status["phase"], failures(status)), (&json!("Succeeded"), json!([[1, 1], [1, 2]])));
                assert_eq!((output, &status["failedSplits"]), (&[0, 2][..], &json!([1])));
            },
        ),
        Scenario::new(
            "lost",
            4,
            "cat; [ $split != 1 ]",
            json!({ "maxAttempts": 1, "parallelism": 1 }),
            |status, output| {
                assert_eq!((&status["reason"], output), (&json!("MapperFailed"), &[0][..]));
                assert_eq!(
                    status["splits"],
                    json!({ "total": 4, "pending": 2, "running": 0, "succeeded": 1, "failed": 1 })
                );
            },
        ),
        Scenario::new("broken", 40, "cat; false", tolerant.clone(), |status, output| {
            assert!(status["message"].as_str().unwrap().contains("failed in the same way") && output.is_empty());
            // Eight, those that were running beside the eighth, and four probes.
            assert!((11..=15).contains(&status["splits"]["failed"].as_u64().unwrap()));
        }),
        Scenario::new("bad-start", 16, "cat; [ $split -ge 14 ]", tolerant, |status, output| {
            assert_eq!((&status["phase"], output), (&json!("Succeeded"), &[14, 15][..]));
        }),
        Scenario::new(
            "straggler",
            2,
            "cat; [ $split$attempt != 01 ] || sleep 600",
            json!({ "speculation": true }),
            |status, output| {
                assert_eq!((&status["phase"], failures(status), output), (&json!("Succeeded"), json!([]), &[0, 1][..]));
            },
        ),
    ]
}

#[test]
fn the_local_driver_passes_the_scheduling_scenarios() {
    for scenario in scenarios() {
        let workspace = Workspace::new();
        (0..scenario.splits)
            .for_each(|split| drop(workspace.write(&format!("in/{split:04}"), format!("line {split}\n"))));
        let spec = json!({
            "input": { "files": { "paths": ["in"], "maxFilesPerSplit": 1 } }, "output": { "files": { "path": "out" } },
            "activeDeadlineSeconds": 100,
        });
        scenario.check(&workspace.run(merged(spec, scenario.fields.clone())).status, &workspace.parts("out"));
    }
}

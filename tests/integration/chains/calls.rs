//! Calls that are paid for, before and after other mappers.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::json;

use super::{Job, python, rows, shell};
use crate::support::service::Service;

#[test]
fn no_call_is_made_again_when_a_later_mapper_is_mended() {
    let services = [(); 2].map(|()| Service::echo(Duration::ZERO));
    let mappers = |last: &str| {
        let [first, second] = &services;
        json!([{"jq": "., ."}, {"http": {"url": first.url}}, {"http": {"url": second.url, "batchSize": 4, "result": ".[]"}}, python(last)])
    };
    let job = Job::new("jsonl", mappers("def map(row): return str(1 // (39 - row['id']))")).file("a", rows(0..40));
    job.run().assert_failed("TooManyBadRecords", "in/a at ?: mappers[3]: map raised ZeroDivisionError");
    let job =
        job.with(json!({"mappers": mappers("def map(row): return str(row['id'])"), "output": {"ifExists": "Resume"}}));
    assert_eq!(job.output(), (0..40).map(|id| format!("{id}\n{id}\n")).collect::<String>());
    assert_eq!(services.map(|service| service.count()), [80, 20]);
}

#[test]
fn equal_records_that_a_mapper_has_made_are_separate_calls() {
    let service = Service::echo(Duration::ZERO);
    let job =
        Job::new("jsonl", json!([shell("sed 's/.*/{}/'"), {"http": {"url": service.url}}])).file("a", rows(0..20));
    assert_eq!(job.with(json!({"input": {"files": {"splitSize": 50}}})).output(), "{}\n".repeat(20));
    let keys: HashSet<_> = service.calls().iter().map(|call| call.headers["idempotency-key"].clone()).collect();
    assert_eq!(keys.len(), 20);
}

#[test]
fn the_rate_is_that_of_the_records_which_reach_the_function() {
    // At this rate, the whole input would outlast the deadline.
    let job = Job::new("jsonl", json!([{"jq": "select(.id == 7)"}, python("def map(row): return row")]))
        .file("a", rows(8..99).repeat(100) + &rows(7..8))
        .with(json!({"rateLimit": {"count": 10}, "activeDeadlineSeconds": 100}));
    assert_eq!(job.output(), "{\"id\":7}\n");
}

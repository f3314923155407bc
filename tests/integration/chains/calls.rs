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

#[test]
fn batches_of_records_with_one_key_are_cut_as_before() {
    for (first, requests) in [(shell("cat"), 5), (json!({"jq": "., .id += 100"}), 10)] {
        let service = Service::echo(Duration::ZERO);
        let http = json!({"http": {"url": service.url, "batchSize": 9, "result": ".[]"}});
        let job = Job::new("jsonl", json!([first, http, shell("cat; exit 1")])).file("a", rows(0..45));
        job.run().assert_failed("MapperFailed", "mappers[2]");
        let job = job.with(json!({"mappers": [first, http], "output": {"ifExists": "Resume"}}));
        assert_eq!((job.output().lines().count(), service.count()), (9 * requests, requests));
    }
}

#[test]
fn a_later_mapper_gets_the_right_file_or_is_refused() {
    let service = Service::echo(Duration::ZERO);
    let job = |first| {
        let mappers = json!([first, {"jq": "input_filename[-1:] | raw"}]);
        Job::new("jsonl", mappers).file("a", rows(0..3)).file("b", rows(0..2))
    };
    assert_eq!(job(json!({"http": {"url": service.url, "batchSize": 4, "result": ".[]"}})).output(), "a\na\na\nb\nb\n");
    job(json!({"command": ["cat"], "protocol": "Persistent"})).run().assert_failed("InvalidSpec", "a record's file");
}

//! What each kind of reply leads to.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;

use super::{Job, numbered};
use crate::support::service::{Call, Reply, Service, echo_after};

fn n(call: &Call) -> u64 {
    call.json()["n"].as_u64().unwrap()
}

#[test]
fn a_failure_that_may_pass_is_repeated_under_the_same_key() {
    let service = Service::start(|call| match (n(call), call.repeat) {
        (0, 0 | 1) => Reply::status(500),
        (1, 0) => Reply::status(503),
        (2, 0) => Reply::status(408),
        (3, 0) => Reply::Raw(""),
        (4, 0) => Reply::Raw("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{}"),
        (5, 0) => Reply::Raw("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n{\"n\":"),
        (6, 0) => echo_after(call, Duration::from_secs(30)),
        _ => Reply::json(&call.body),
    });
    let (output, counters) = Job::new(&service, numbered(0..8)).http(json!({"timeout": "3s"})).output();
    assert_eq!((output, &counters["retries"], &counters["requests"]), (numbered(0..8), &json!(8), &json!(16)));
    let keys: std::collections::BTreeSet<_> =
        service.calls().iter().map(|call| call.headers["idempotency-key"].clone()).collect();
    assert_eq!(keys.len(), 8);
}

#[test]
fn a_service_that_keeps_failing_costs_attempts_and_no_answered_call() {
    let service = Service::start(|call| {
        if n(call) == 9 && call.repeat < 5 { Reply::new(502, "", "no upstream") } else { Reply::json(&call.body) }
    });
    let job = Job::new(&service, numbered(0..20)).http(json!({"retries": 1})).with(json!({"maxAttempts": 2}));
    let ran = job.run();
    assert!(
        ran.stdout.contains("no upstream") && ran.stdout.contains(": the service answered 502 Bad Gateway"),
        "{ran}"
    );
    let (output, counters) = job.output();
    assert_eq!((output, &counters["reused"], service.count()), (numbered(0..20), &json!(19), 25));
}

#[test]
fn throttling_is_waited_out_for_as_long_as_it_says_and_spends_nothing() {
    let date = "date: Sun, 06 Nov 1994 08:49:37 GMT\nretry-after: Sun, 06 Nov 1994 08:49:39 GMT";
    for (status, headers, pause) in [(429, "retry-after: 1", 1000), (503, date, 2000), (429, "", 500)] {
        let service = Service::start(move |call| {
            if n(call) == 2 && call.repeat == 0 { Reply::new(status, headers, "") } else { Reply::json(&call.body) }
        });
        let (output, counters) =
            Job::new(&service, numbered(0..5)).http(json!({"retries": 0, "concurrency": 1})).output();
        assert_eq!((output, &counters["throttled"], &counters["retries"]), (numbered(0..5), &json!(1), &json!(0)));
        let calls = service.calls();
        assert!(calls[3].at - calls[2].at >= Duration::from_millis(pause), "{headers}");
    }
}

#[test]
fn a_refused_record_costs_one_call_and_in_a_batch_a_logarithm() {
    for (size, calls) in [(1, 256), (16, 16 + 2 * 4), (256, 1 + 2 * 8)] {
        let service = Service::start(|call| {
            if call.body.contains(":77}") { Reply::new(400, "", "too long") } else { Reply::json(&call.body) }
        });
        let job = Job::new(&service, numbered(0..256))
            .http(json!({"batchSize": size, "result": "[.] | flatten[]"}))
            .allowing_bad_records();
        assert_eq!((job.output().0, service.count()), (numbered((0..256).filter(|n| *n != 77)), calls));
        assert_eq!(job.errors(), ["the service answered 400 Bad Request: too long"]);
    }
}

#[test]
fn a_service_that_refuses_all_is_found_out_early() {
    let service = Service::start(|call| {
        echo_after(call, Duration::from_millis(20));
        Reply::new(404, "", "no such model")
    });
    let ran = Job::new(&service, numbered(0..100_000)).http(json!({"batchSize": 64, "concurrency": 4})).run();
    assert!(ran.assert_failed("TooManyBadRecords", "404 Not Found").stderr.contains("no such model"));
    assert!(service.count() < 400, "{}", service.count());
}

#[test]
fn replies_that_are_not_plain_json_are_read_or_named() {
    let service = Service::start(|call| match n(call) {
        0 => Reply::status(204),
        1 => Reply::new(200, "content-type: text/plain", "007"),
        2 => Reply::new(200, "content-type: text/plain", "{\"a\": 1}"),
        3 => Reply::json("\u{FEFF}{\n  \"big\": 12345678901234567890\n}\n"),
        4 => Reply::new(200, "content-type: application/x-ndjson", "1\n2\n"),
        5 => Reply::json("{\"a\": 1}\n{\"a\": 2}\n"),
        6 => Reply::new(200, "", [0x1f, 0x8b, 0xff]),
        7 => super::kinds::gzipped(&json!("x".repeat(2000)).to_string()),
        _ => Reply::json(json!("x".repeat(2000))),
    });
    let job = Job::new(&service, numbered(0..9)).http(json!({"maxReplySize": "1Ki"})).allowing_bad_records();
    assert_eq!(
        job.output().0,
        "null\n\"007\"\n{\"a\":1}\n{\"big\":12345678901234567890}\n[1,2]\n[{\"a\":1},{\"a\":2}]\n"
    );
    let too_long = "the reply is longer than mapper.http.maxReplySize (1Ki)";
    let starts = [too_long, too_long, "the reply is not UTF-8"];
    let errors = job.errors();
    assert!(
        errors.len() == 3 && errors.iter().zip(starts).all(|(error, start)| error.starts_with(start)),
        "{errors:?}"
    );
}

#[test]
fn redirects_are_followed_on_the_same_host_only() {
    let other = Service::echo(Duration::ZERO);
    let (elsewhere, loops) = (format!("location: {}/x", other.url), AtomicUsize::new(0));
    let service = Service::start(move |call| match (&*call.target, &*call.body) {
        ("/v1", "0") => Reply::new(307, "location: /v1/", ""),
        ("/v1", "1") => Reply::new(303, "location: done", ""),
        ("/v1", "2") => Reply::new(307, &elsewhere, ""),
        (_, "3") => Reply::new(308, &format!("location: /{}", loops.fetch_add(1, SeqCst)), ""),
        _ => Reply::json(json!([call.method, call.target, call.body])),
    });
    let job = Job::new(&service, numbered(0..4)).http(json!({"body": ".n"})).allowing_bad_records();
    assert_eq!(job.output().0, "[\"POST\",\"/v1/\",\"0\"]\n[\"GET\",\"/done\",\"\"]\n");
    assert_eq!((job.errors().len(), other.count(), service.count()), (2, 0, 2 + 2 + 2 * (1 + 6)));
}

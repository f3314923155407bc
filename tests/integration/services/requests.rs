//! What is sent, and in which order the results come out.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::{Job, numbered};
use crate::support::service::{Reply, Service, echo_after};

#[test]
fn results_keep_the_inputs_order_on_a_few_kept_connections() {
    let service = Service::start(|call| {
        let n = call.json()["asked"].as_u64().unwrap();
        echo_after(call, Duration::from_millis(if n == 3 { 400 } else { n * 7 % 5 }))
    });
    let job = Job::new(&service, numbered(0..600))
        .http(json!({"body": "{asked: .n}", "result": "[$record.n, .asked]", "concurrency": 8}));
    let (output, counters) = job.output();
    assert_eq!(output, (0..600).map(|n| format!("[{n},{n}]\n")).collect::<String>());
    assert_eq!((&counters["requests"], &counters["reused"]), (&json!(600), &json!(0)));
    let calls = service.calls();
    assert!((2..=8).contains(&service.most_in_flight()) && calls.iter().all(|call| call.connection < 16));
    assert_eq!(calls.iter().map(|call| &call.headers["idempotency-key"]).collect::<BTreeSet<_>>().len(), 600);
    assert_eq!(
        [&calls[0].method, &calls[0].target, &calls[0].headers["content-type"]],
        ["POST", "/v1", "application/json"]
    );
    assert_eq!(job.journal_pieces(), [""; 0]);
}

#[test]
fn lines_are_strings_however_the_file_was_saved() {
    let service = Service::echo(Duration::ZERO);
    let lines = json!({"input": {"files": {"format": "lines"}}});
    let job = Job::new(&service, "\u{FEFF}a \"b\"\r\n\r\n  \r\n12\r\n12").with(lines.clone());
    assert_eq!(job.output().0, "\"a \\\"b\\\"\"\n\"12\"\n\"12\"\n");
    assert_eq!(service.count(), 3);

    let job = Job::new(&service, b"caf\xe9\n").with(lines.clone());
    job.run().assert_failed("TooManyBadRecords", "input.files.encoding");
    let job = Job::new(&service, "").with(lines).http(json!({"body": ".n"}));
    job.workspace.write("in/rows.JSONL", numbered(0..1));
    let ran = job.run();
    assert!(
        ran.assert_failed("TooManyBadRecords", "format: jsonl").stderr.contains("rows.JSONL is read as lines"),
        "{ran}"
    );
    assert_eq!(service.count(), 3);
}

#[test]
fn a_body_may_leave_a_record_out_but_not_give_two() {
    let service = Service::echo(Duration::ZERO);
    let job =
        Job::new(&service, numbered(0..6)).http(json!({"body": "if .n == 5 then (1, 2) else select(.n % 2 == 0) end"}));
    let job = job.allowing_bad_records();
    assert_eq!((job.output().0, service.count()), (numbered([0, 2, 4]), 3));
    assert!(job.errors()[0].starts_with("mapper.http.body gave more than one value"));
}

#[test]
fn batches_span_files_and_a_record_that_is_no_json_is_in_none() {
    let service = Service::start(|call| Reply::json(json!({"size": call.json().as_array().unwrap().len()})));
    let job = |result: &str| {
        let job = Job::new(&service, numbered(0..3) + "1,2\n").http(json!({"batchSize": 4, "result": result}));
        job.workspace.write("in/b", numbered(3..6));
        job.allowing_bad_records()
    };
    assert_eq!(job("[.size, $records[].n]").output().0, "[4,0,1,2,3]\n[2,4,5]\n");
    assert_eq!(job("[.size, input_filename[-1:]]").output().0, "[3,\"a\"]\n[3,\"b\"]\n");
    job("$record").run().assert_failed("InvalidSpec", "the array $records");
}

#[test]
fn a_records_text_cannot_leave_the_path_or_add_a_header() {
    let service = Service::start(|call| Reply::json(json!(call.target)));
    let names =
        ["a b", "../admin", "%2e%2e/admin", "x HTTP/1.1\r\nEvil: 1", "//other.invalid/x", "http://other.invalid/"];
    let input: String = names.iter().map(|name| format!("{}\n", json!({ "name": name }))).collect();
    let job = Job::new(&service, input).http(json!({"method": "GET", "urlFrom": ".name"})).allowing_bad_records();
    job.run().assert_succeeded();
    let expected = "\"/v1/a%20b\"\n\"/v1/x%20HTTP/1.1%0D%0AEvil:%201\"\n\"/v1/other.invalid/x\"\n";
    assert_eq!((job.workspace.parts("out"), job.errors().len()), (expected.into(), 3));
    assert!(
        service
            .calls()
            .iter()
            .all(|call| call.method == "GET" && call.body.is_empty() && !call.headers.contains_key("evil"))
    );
}

#[test]
fn a_value_that_would_change_the_query_must_be_escaped() {
    let service = Service::start(|call| Reply::json(json!(call.target)));
    let job = |value: &str, url_from: &str| {
        Job::new(&service, json!({"v": value}).to_string()).http(json!({"method": "GET", "urlFrom": url_from}))
    };
    for (value, url_from) in
        [("A&B", r#""?q=\(.v)""#), ("+49 30", r#""?a=1&q=to \(.v)""#), ("who?", r#""films/\(.v)""#)]
    {
        job(value, url_from).run().assert_failed("InvalidSpec", "@uri");
    }
    assert_eq!(service.count(), 0);
    for (value, url_from, target) in [
        ("A&B", r#""?q=\(.v | @uri)""#, "?q=A%26B"),
        ("a=1&b=2", r#""?\(.v)""#, "?a=1&b=2"),
        ("x?a=1&b=2", ".v", "/x?a=1&b=2"),
    ] {
        assert_eq!(job(value, url_from).output().0, format!("\"/v1{target}\"\n"));
    }
}

#[test]
fn a_string_is_the_body_of_a_request_that_is_not_json() {
    let service = Service::start(|call| Reply::new(200, "content-type: text/plain", call.body.clone()));
    let form = json!([{"name": "Content-Type", "value": "application/x-www-form-urlencoded"}]);
    let job =
        Job::new(&service, numbered(7..8)).http(json!({"method": "PUT", "headers": form, "body": r#""n=\(.n)""#}));
    assert_eq!((&*job.output().0, &*service.calls()[0].method), ("\"n=7\"\n", "PUT"));
}

#[test]
fn a_sample_makes_as_many_calls_as_it_is_asked_and_a_plan_none() {
    let service = Service::echo(Duration::ZERO);
    let job = Job::new(&service, numbered(0..1000) + "\n").with(json!({"input": {"files": {"splitSize": 4000}}}));
    assert_eq!((job.command("run", &["--limit", "5"]).stdout, service.count()), (numbered(0..5), 5));
    assert!(job.command("infer", &[]).stdout.contains("{name: \"n\""));
    assert_eq!(service.count(), 25);

    let job = job.http(json!({"batchSize": 100})).with(json!({"rateLimit": {"count": 6, "per": "1m"}}));
    let forecast = job.command("plan", &["--json"]).status["forecast"].take();
    let plan = job.command("plan", &[]).stdout;
    assert_eq!(service.count(), 25);
    let requests = job.with(json!({"rateLimit": null})).output().1["requests"].as_u64().unwrap();
    assert_eq!(
        forecast,
        json!({"records": 1000, "requests": requests, "leastSeconds": requests * 10, "isExact": true})
    );
    assert!(
        plan.contains(&format!("Calls: {requests} requests for 1,000 records\nLeast time: 1m50s, at 6 per 1m")),
        "{plan}"
    );
}

#[test]
fn the_records_of_a_large_input_are_estimated() {
    let job = Job::new(&Service::echo(Duration::ZERO), format!("\"{}\"\n", "x".repeat(997)).repeat(60_000));
    let forecast = job.command("plan", &["--json"]).status["forecast"].take();
    assert!(
        forecast["isExact"] == false && (54_000..66_000).contains(&forecast["requests"].as_u64().unwrap()),
        "{forecast}"
    );
}

#[test]
fn each_filter_has_digests_and_times() {
    let service = Service::echo(Duration::ZERO);
    let job = Job::new(&service, r#"{"a":"abc","at":"1970-01-01T01:00:01.25+01:00"}"#).http(json!({
        "urlFrom": ".a | md5",
        "body": "{digest: (.a | sha256), at}",
        "retryIf": ".digest != ($record.a | sha256)",
        "result": "[.digest[:8], (.at | parse_iso8601)]",
    }));
    assert_eq!(job.output().0, "[\"ba7816bf\",1.25]\n");
    assert_eq!(service.calls()[0].target, "/v1/900150983cd24fb0d6963f7d28e17f72");
}

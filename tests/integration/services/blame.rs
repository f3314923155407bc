//! Who is at fault when a request gets no answer: the record, the service or the account.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::kinds::{EXHAUSTED, reply};
use super::{Job, numbered};
use crate::support::Running;
use crate::support::service::{Call, Reply, Service};

fn n(call: &Call) -> usize {
    call.json()["n"].as_u64().unwrap() as usize
}

/// It answers as long as the credit lasts, and then refuses with 400 and these words.
fn on_credit(credit: usize, words: &'static str) -> (Service, Arc<AtomicUsize>) {
    let credit = Arc::new(AtomicUsize::new(credit));
    let left = credit.clone();
    let service = Service::start(move |call| match left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
        Ok(_) => Reply::json(&call.body),
        Err(_) => Reply::new(400, "", json!({"error": {"message": words}}).to_string()),
    });
    (service, credit)
}

#[test]
fn an_account_that_runs_dry_makes_no_bad_record_whatever_its_words() {
    for (words, split_size) in [("no credit", 100_000), ("call sales", 100_000), ("call sales", 3000)] {
        let (service, credit) = on_credit(300, words);
        let job = Job::new(&service, numbered(0..1000)).allowing_bad_records();
        let job = job.with(json!({"outageTimeout": "1s", "input": {"files": {"splitSize": split_size}}}));
        for _ in 0..2 {
            job.run().assert_failed("OutageTimeout", "QuotaExhausted").assert_failed("OutageTimeout", words);
        }
        credit.store(700, SeqCst);
        assert_eq!(job.output().0, numbered(0..1000));
    }
}

#[test]
fn a_job_says_that_it_waits_for_credit_and_goes_on_when_it_comes() {
    std::thread::scope(|scope| {
        for words in ["no credit", "call sales"] {
            scope.spawn(move || {
                let (service, credit) = on_credit(30, words);
                let job = Job::new(&service, numbered(0..100)).allowing_bad_records();
                let mut run = Running::start(&job.workspace, &mut job.workspace.job("run", &job.spec));
                run.says("QuotaExhausted");
                run.says(words);
                credit.store(70, SeqCst);
                run.end().assert_succeeded();
                assert_eq!(job.workspace.parts("out"), numbered(0..100).into_bytes());
            });
        }
    });
}

#[test]
fn an_incremental_run_that_gets_no_answer_commits_nothing() {
    let incremental = json!({"incremental": {}, "output": {"ifExists": null}, "outageTimeout": "0s"});
    for kind in EXHAUSTED {
        let service = Service::start(move |_| reply(kind));
        let job = Job::new(&service, numbered(0..15)).allowing_bad_records().with(incremental.clone());
        job.run().assert_failed("QuotaExhausted", "Top up");
    }
    let (service, credit) = on_credit(0, "call sales");
    let job = Job::new(&service, numbered(0..15)).allowing_bad_records().with(incremental);
    job.run().assert_failed("RequestRefused", "and the account");
    credit.store(15, SeqCst);
    assert_eq!(job.output().0, numbered(0..15));
}

#[test]
fn throttling_that_never_ends_is_an_outage() {
    for headers in ["", "retry-after: 3600"] {
        let service = Service::start(move |_| Reply::new(429, headers, "Later, please"));
        let job = Job::new(&service, numbered(0..3)).with(json!({"outageTimeout": "1s"}));
        job.run().assert_failed("OutageTimeout", "Later, please");
    }
}

#[test]
fn a_long_run_of_bad_records_is_no_outage_and_nor_is_one_that_quotes_a_record() {
    let service = Service::start(|call| match n(call) {
        20..70 | 97.. => Reply::new(400, "", format!("cannot read {}", call.body)),
        _ => Reply::json(&call.body),
    });
    let job = Job::new(&service, numbered(0..100)).http(json!({"body": r#".text = "no credit""#, "result": "{n}"}));
    assert_eq!(job.allowing_bad_records().output().0, numbered((0..20).chain(70..97)));
}

#[test]
fn a_record_that_always_fails_the_service_is_a_bad_one() {
    std::thread::scope(|scope| {
        for (poison, batch_size) in [(0, 1), (9, 1), (19, 1), (9, 8)] {
            scope.spawn(move || {
                let mark = format!(":{poison}}}");
                let service = Service::start(move |call| match call.body.contains(&mark) {
                    true => Reply::new(500, "", "index out of range"),
                    false => Reply::json(&call.body),
                });
                let http = json!({"retries": 1, "batchSize": batch_size, "result": "[.] | flatten[]"});
                let job = Job::new(&service, numbered(0..20)).http(http);
                job.run().assert_failed("TooManyBadRecords", "in/a at");
                let job = job.allowing_bad_records();
                assert_eq!(job.output().0, numbered((0..20).filter(|n| *n != poison)));
                assert_eq!(job.errors(), ["the service answered 500 Internal Server Error: index out of range"]);
            });
        }
    });
}

#[test]
fn a_service_that_fails_on_all_from_some_point_makes_no_bad_record() {
    for last_answered in [17, 5] {
        let service =
            Service::start(
                move |call| if n(call) > last_answered { Reply::status(500) } else { Reply::json(&call.body) },
            );
        let job = Job::new(&service, numbered(0..20)).http(json!({"retries": 0})).allowing_bad_records();
        job.with(json!({"outageTimeout": "1s"})).run().assert_failed("OutageTimeout", "500 Internal Server Error");
    }
}

#[test]
fn a_service_that_goes_away_is_waited_for_and_spends_no_attempt() {
    type Failure = fn() -> Reply;
    let ways: [(usize, Failure); 4] = [
        (30, || Reply::Raw("")),
        (30, || Reply::new(500, "", "loading")),
        (30, || Reply::status(408)),
        (0, || Reply::new(503, "", "loading")),
    ];
    std::thread::scope(|scope| {
        for (answers, failure) in ways {
            scope.spawn(move || {
                let left = Arc::new(AtomicUsize::new(answers));
                let own = left.clone();
                let service = Service::start(move |call| {
                    let is_up = own.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
                    if is_up { Reply::json(&call.body) } else { failure() }
                });
                let job = Job::new(&service, numbered(0..100)).http(json!({"retries": 1})).allowing_bad_records();
                let mut run = Running::start(&job.workspace, &mut job.workspace.job("run", &job.spec));
                run.says("ServiceUnreachable");
                run.says("it fails on every request");
                left.store(100, SeqCst);
                run.end().assert_succeeded();
                assert_eq!(job.workspace.parts("out"), numbered(0..100).into_bytes());
            });
        }
    });
}

#[test]
fn an_error_in_a_200_is_no_answer_unless_it_is_data_or_result_reads_it() {
    let service = Service::start(|call| match n(call) {
        3 => Reply::json(json!({"error": {"message": "boom"}, "usage": {"tokens": 1}})),
        n => Reply::json(json!({"choices": [{"text": n}], "error": null})),
    });
    let job = |result: &str| Job::new(&service, numbered(2..5)).http(json!({"result": result, "retries": 0}));
    let ran = job("{id: $record.n, a: .choices[0].text}").run();
    assert!(ran.assert_failed("TooManyBadRecords", "2xx with an error").stderr.contains("boom"), "{ran}");
    assert_eq!(job(".error.message // .choices[0].text").output().0, "2\n\"boom\"\n4\n");

    let logs = "{\"error\":\"no credit\"}\n{\"status\":\"REQUEST_DENIED\"}\n";
    assert_eq!(Job::new(&Service::start(|call| Reply::json(&call.body)), logs).output().0, logs);
}

#[test]
fn retry_if_asks_again_under_a_new_key_also_for_a_saved_reply() {
    let service = Service::start(|call| {
        Reply::json(json!({"content": if n(call) == 1 && call.repeat < 2 { "{\"n\"" } else { &call.body }}))
    });
    let job = Job::new(&service, numbered(0..3)).http(json!({"result": ".content | fromjson", "concurrency": 1}));
    job.run().assert_failed("TooManyBadRecords", "mapper.http.result failed");
    let job = job.http(json!({"retryIf": "(.content | fromjson) != $record"}));
    assert_eq!((job.output().0, service.count()), (numbered(0..3), 5));
    let calls = service.calls();
    let keys: Vec<_> = calls.iter().filter(|call| n(call) == 1).map(|call| &call.headers["idempotency-key"]).collect();
    assert_ne!(keys[0], keys[2]);
    job.http(json!({"retryIf": "("})).run().assert_failed("InvalidSpec", "mapper.http.retryIf");
}

#[test]
fn a_conflict_is_waited_out_after_a_retry_and_else_is_the_records() {
    let service = Service::start(|call| match (n(call), call.repeat) {
        (0, 0) => Reply::Raw(""),
        (0, 1..3) | (1, _) => Reply::status(409),
        _ => Reply::json(&call.body),
    });
    let job = Job::new(&service, numbered(0..3)).http(json!({"retries": 1})).allowing_bad_records();
    assert_eq!(job.output().0, numbered([0, 2]));
}

#[test]
fn a_null_that_stands_for_an_error_and_a_403_about_one_record_make_bad_records() {
    let cases = [
        (200, json!({"data": {"v": null}, "errors": [{"message": "Could not resolve to a Repository"}]})),
        (200, json!({"data": {"v": null}, "errors": [{"message": "Something went wrong"}]})),
        (200, json!({"promptFeedback": {"blockReason": "SAFETY"}})),
        (200, json!({"candidates": [{"finishReason": "SAFETY"}]})),
        (403, json!({"message": "Repository access blocked"})),
        (403, json!({"message": "Not yours"})),
    ];
    for (status, body) in cases {
        let service = Service::start(move |call| match n(call) {
            2 => Reply::new(status, "", body.to_string()),
            n => Reply::json(json!({"data": {"v": n}})),
        });
        let job = Job::new(&service, numbered(0..5)).http(json!({"result": "{n: .data.v}", "retries": 0}));
        assert_eq!(job.allowing_bad_records().output().0, numbered([0, 1, 3, 4]));
    }
}

#[test]
fn a_key_that_is_revoked_with_403_makes_no_bad_record() {
    let service = Service::start(|call| if n(call) > 26 { Reply::status(403) } else { Reply::json(&call.body) });
    Job::new(&service, numbered(0..30)).allowing_bad_records().run().assert_failed("AccessDenied", "403");
}

#[test]
fn an_account_that_runs_dry_for_the_last_few_records_makes_no_bad_one() {
    std::thread::scope(|scope| {
        for (records, unpaid) in [(1, 1), (3, 3), (5, 2), (40, 1), (40, 9)] {
            scope.spawn(move || {
                let (service, credit) = on_credit(records - unpaid, "call sales");
                let job = Job::new(&service, numbered(0..records)).allowing_bad_records();
                let job = job.with(json!({"outageTimeout": "1s"}));
                let reason = if unpaid == 1 || unpaid == records { "RequestRefused" } else { "OutageTimeout" };
                for _ in 0..2 {
                    job.run().assert_failed(reason, "call sales");
                }
                credit.store(unpaid, SeqCst);
                assert_eq!(job.output().0, numbered(0..records));
            });
        }
    });
}

#[test]
fn a_few_refusals_that_pass_make_no_bad_record_and_no_answer_is_paid_for_twice() {
    for concurrency in [1, 16] {
        let (calls, answers) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
        let counted = answers.clone();
        let service = Service::start(move |call| match (calls.fetch_add(1, SeqCst), n(call)) {
            (_, 50 | 99) => Reply::new(400, "", "cannot read it"),
            (10..13 | 70..79, _) => Reply::new(400, "", "call sales"),
            _ => {
                counted.fetch_add(1, SeqCst);
                Reply::json(&call.body)
            }
        });
        let job = Job::new(&service, numbered(0..100)).http(json!({"concurrency": concurrency})).allowing_bad_records();
        assert_eq!((job.output().0, answers.load(SeqCst)), (numbered((0..99).filter(|n| *n != 50)), 98));
    }
}

#[test]
fn a_service_that_fails_from_the_last_request_on_makes_no_bad_record() {
    let calls = AtomicUsize::new(0);
    let service =
        Service::start(
            move |call| if calls.fetch_add(1, SeqCst) < 9 { Reply::json(&call.body) } else { Reply::status(500) },
        );
    let job = Job::new(&service, numbered(0..10)).http(json!({"retries": 0})).allowing_bad_records();
    job.run().assert_failed("RequestRefused", "no later answer shows that the record is at fault");
}

#[test]
fn a_bad_record_that_is_alone_in_its_split_is_proven_by_the_answers_for_the_next() {
    let service = Service::start(|call| if n(call) == 1 { Reply::status(400) } else { Reply::json(&call.body) });
    let splits = json!({"input": {"files": {"splitSize": 8}}, "parallelism": 1, "maxAttempts": 2});
    let job = Job::new(&service, numbered(0..4)).with(splits).allowing_bad_records();
    assert_eq!(job.output().0, numbered([0, 2, 3]));
}

#[test]
fn refused_records_that_have_failed_the_job_are_bad_once_the_user_allows_them() {
    let service = Service::start(|call| if n(call) % 5 == 2 { Reply::status(400) } else { Reply::json(&call.body) });
    let job = Job::new(&service, numbered(0..10)).http(json!({"concurrency": 1}));
    job.run().assert_failed("TooManyBadRecords", "400");
    assert_eq!(job.allowing_bad_records().output().0, numbered((0..10).filter(|n| n % 5 != 2)));
}

#[test]
fn in_the_last_batch_a_bad_record_is_told_from_an_account_that_runs_dry() {
    let in_batches = json!({"batchSize": 4, "result": ".[]"});
    for bad in 0..7 {
        let mark = format!(":{bad}}}");
        let service =
            Service::start(
                move |call| if call.body.contains(&mark) { Reply::status(400) } else { Reply::json(&call.body) },
            );
        let job = Job::new(&service, numbered(0..7)).http(in_batches.clone()).allowing_bad_records();
        assert_eq!(job.output().0, numbered((0..7).filter(|n| *n != bad)));
    }
    let (service, credit) = on_credit(1, "call sales");
    let job = Job::new(&service, numbered(0..7)).http(in_batches).allowing_bad_records();
    let job = job.with(json!({"outageTimeout": "1s"}));
    job.run().assert_failed("OutageTimeout", "call sales");
    credit.store(3, SeqCst);
    assert_eq!(job.output().0, numbered(0..7));
}

//! Replies and refusals that look like answers or like a record's fault, and filters that are at fault themselves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Job, numbered};
use crate::support::service::{Call, Reply, Service};

const JSON: &str = "content-type: application/json";
const IN_BATCHES: &str = ".data[] | {n: $records[.index].n, score}";

fn n(call: &Call) -> usize {
    call.json()["n"].as_u64().unwrap() as usize
}

fn scored(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|n| format!("{{\"n\":{n},\"score\":{}}}\n", 2 * n)).collect()
}

fn nulls(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|n| format!("{{\"n\":{n},\"score\":null}}\n")).collect()
}

fn score(call: &Call) -> Reply {
    Reply::json(json!({"request_id": "r", "score": 2 * n(call)}))
}

/// `item` makes the reply's item of a record's index and number.
fn batch(call: &Call, item: impl Fn(usize, u64) -> Value) -> Reply {
    let rows = call.json();
    let items = rows.as_array().unwrap().iter().enumerate().map(|(index, row)| item(index, row["n"].as_u64().unwrap()));
    Reply::json(json!({"data": items.collect::<Vec<_>>()}))
}

fn scores(call: &Call) -> Reply {
    batch(call, |index, n| json!({"index": index, "score": 2 * n}))
}

fn job(service: &Service, records: usize) -> Job {
    let http = json!({"result": "{n: $record.n, score}", "retries": 0, "concurrency": 4});
    Job::new(service, numbered(0..records)).http(http).with(json!({"outageTimeout": "1s"}))
}

fn for_each<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    let test = &test;
    std::thread::scope(|scope| cases.into_iter().for_each(|case| drop(scope.spawn(move || test(case)))));
}

/// A service that gives `dry` from the record `from` on, until it is topped up.
fn dry_from(from: usize, dry: (u16, &'static str, &'static str)) -> (Service, Arc<AtomicBool>) {
    let is_topped_up = Arc::new(AtomicBool::new(false));
    let own = is_topped_up.clone();
    let rule = move |call: &Call| {
        if n(call) < from || own.load(SeqCst) { score(call) } else { Reply::new(dry.0, dry.1, dry.2) }
    };
    (Service::start(rule), is_topped_up)
}

#[test]
fn a_dry_account_gives_no_null_and_no_bad_record_and_is_asked_again() {
    let floor = "{n: $record.n, score: (.score | floor)}";
    let cases = [
        (200, JSON, r#"{"success":false,"message":"Monthly quota exceeded"}"#, None),
        (200, JSON, r#"{"success":false,"message":"out of credits"}"#, Some(floor)),
        (200, JSON, r#"{"status":"error","message":"Something broke","score":null}"#, None),
        (200, JSON, r#"{"Error":"Request limit reached!","Response":"False"}"#, None),
        (200, JSON, r#"{"Note":"Our rate limit is 25 a day"}"#, Some("{n: $record.n, score: (.score // null)}")),
        (200, JSON, r#"{"request_id":"r","message":"No lookups left"}"#, Some(floor)),
        (200, JSON, r#"{"hinweis":"Kontingent verbraucht"}"#, None),
        (200, JSON, "", None),
        (
            200,
            "content-type: text/html",
            "<html>Maintenance</html>",
            Some("{n: $record.n} + (objects | del(.request_id))"),
        ),
        (422, JSON, r#"{"message":"No lookups left on your plan"}"#, None),
        (422, JSON, r#"{"message":"Call sales"}"#, None),
        (404, JSON, r#"{"message":"Subscription ended"}"#, None),
        (409, JSON, r#"{"message":"Plan exhausted"}"#, None),
    ];
    for_each(cases, |(status, headers, body, result)| {
        let (service, is_topped_up) = dry_from(10, (status, headers, body));
        let mut job = job(&service, 24).allowing_bad_records();
        if let Some(result) = result {
            job = job.http(json!({"result": result}));
        }
        if status == 404 {
            job = job.http(json!({"urlFrom": ".n"}));
        }
        job.run().assert_failed("OutageTimeout", "the service answered");
        is_topped_up.store(true, SeqCst);
        assert_eq!(job.output().0, scored(0..24), "{body}");
        assert_eq!(service.calls().iter().filter(|call| n(call) < 10).count(), 10, "{body}");
    });
}

#[test]
fn a_notice_before_any_answer_is_not_kept_either() {
    let (service, is_topped_up) = dry_from(0, (200, JSON, r#"{"message":"No lookups left"}"#));
    let job = job(&service, 5);
    job.run().assert_failed("TooManyBadRecords", "without the fields that mapper.http.result reads");
    is_topped_up.store(true, SeqCst);
    assert_eq!(job.output().0, scored(0..5));
}

#[test]
fn an_empty_wallet_makes_no_bad_record_while_some_calls_are_free() {
    let service = Service::start(|call| match n(call) {
        n if n < 5 || n % 3 == 0 => score(call),
        _ => Reply::new(400, JSON, r#"{"message":"Your wallet is empty"}"#),
    });
    job(&service, 13).allowing_bad_records().run().assert_failed("OutageTimeout", "Your wallet is empty");
}

#[test]
fn a_queued_request_is_asked_for_again_under_its_key_and_a_notice_under_a_new_one() {
    let service = Service::start(|call| match (n(call), call.repeat) {
        (0, 0) => Reply::new(202, "retry-after: 0", r#"{"status":"queued"}"#),
        (1, 0) => Reply::json(r#"{"message":"Come back later"}"#),
        _ => score(call),
    });
    let job = job(&service, 8).http(json!({"concurrency": 1})).allowing_bad_records();
    assert_eq!(job.output().0, scored(0..8));
    let has_one_key = |record| {
        let calls: Vec<_> = service.calls().into_iter().filter(|call| n(call) == record).collect();
        calls[0].headers["idempotency-key"] == calls[1].headers["idempotency-key"]
    };
    assert_eq!([0, 1].map(has_one_key), [true, false]);
}

#[test]
fn a_lookup_may_find_nothing_for_many_records_in_a_row() {
    let answers = [
        (200, "{}"),
        (200, "null"),
        (204, ""),
        (200, r#"{"request_id":"r"}"#),
        (200, r#"{"found":false}"#),
        (200, r#"{"score":null,"message":"The text is too short"}"#),
        (200, r#"{"success":false,"message":"No address was found"}"#),
        (200, r#"{"Response":"False","Error":"Movie not found!"}"#),
    ];
    for_each(answers, |(status, body)| {
        let (service, _) = dry_from(3, (status, JSON, body));
        assert_eq!((job(&service, 20).output().0, service.count()), (scored(0..3) + &nulls(3..20), 20), "{body}");
    });
    for_each(
        [(404, ""), (404, "Unbekannt"), (404, "Subscription not found"), (422, "n must be below 3")],
        |(status, body)| {
            let (service, _) = dry_from(3, (status, "", body));
            let job = job(&service, 20).http(json!({"urlFrom": ".n"})).allowing_bad_records();
            assert_eq!((job.output().0, service.count()), (scored(0..3), 20), "{body}");
        },
    );
}

#[test]
fn nothing_but_blank_replies_after_many_values_are_not_committed_until_result_says_so() {
    let cases = [
        ("{}", "{n: $record.n, score}"),
        (r#"{"data":[]}"#, "{n: $record.n, score}"),
        (r#"{"request_id":"r","score":null,"data":null}"#, "{n: $record.n, score}"),
        (r#"{"score":""}"#, "{n: $record.n, score}"),
        ("null", "$record + . | del(.request_id)"),
        (r#"{"score":null}"#, "$record + . | del(.request_id)"),
    ];
    for_each(cases, |(blank, result)| {
        let (service, is_topped_up) = dry_from(30, (200, JSON, blank));
        let job = job(&service, 60).http(json!({"result": result, "concurrency": 1}));
        for _ in 0..2 {
            job.run().assert_failed("AccessDenied", "an account that has run dry");
        }
        is_topped_up.store(true, SeqCst);
        assert_eq!(job.output().0, scored(0..60), "{blank}");
        assert_eq!(service.calls().iter().filter(|call| n(call) < 30).count(), 30, "{blank}");
    });

    let (service, _) = dry_from(30, (200, JSON, "{}"));
    let job = job(&service, 60);
    job.run().assert_failed("AccessDenied", "put `// null` after each field");
    let job = job.http(json!({"result": "{n: $record.n, score: (.score // null)}"}));
    assert_eq!((job.output().0, service.count()), (scored(0..30) + &nulls(30..60), 60));
}

#[test]
fn blank_batches_after_many_values_are_not_committed_and_no_value_is_paid_for_twice() {
    let blanks: [fn(&Call) -> Reply; 2] =
        [|_| Reply::json(r#"{"data":[]}"#), |call| batch(call, |index, _| json!({"index": index, "score": null}))];
    for_each(blanks, |blank| {
        let credit = Arc::new(AtomicUsize::new(30));
        let own = credit.clone();
        let service = Service::start(move |call| match own.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
            Ok(_) => scores(call),
            Err(_) => blank(call),
        });
        let job = job(&service, 240).http(json!({"batchSize": 4, "result": IN_BATCHES}));
        job.run().assert_failed("AccessDenied", "an account that has run dry");
        credit.store(100, SeqCst);
        assert_eq!((job.output().0, service.count()), (scored(0..240), 90));
    });
}

#[test]
fn a_search_that_finds_nothing_in_the_end_goes_on_with_a_default_for_its_list() {
    let cases = [(r#"{"data":@}"#, ".data[]", "(.data // [])[]"), ("@", ".[]", "(. // [])[]")];
    for_each(cases, |(reply, list, with_default)| {
        let service = Service::start(move |call| {
            let hits = Vec::from_iter((n(call) < 30).then(|| json!({"score": 2 * n(call)})));
            Reply::json(reply.replace('@', &json!(hits).to_string()))
        });
        let result = |list: &str| json!({"result": format!("{list} | {{n: $record.n, score}}")});
        let job = job(&service, 60).http(result(list));
        job.run().assert_failed("AccessDenied", "(.data // [])[]");
        assert_eq!((job.http(result(with_default)).output().0, service.count()), (scored(0..30), 60));
    });
}

#[test]
fn a_search_may_find_nothing_for_most_records() {
    let rules: [fn(usize) -> bool; 3] = [|n| n % 10 == 0 && n < 180, |n| n % 3 > 0, |n| !(20..190).contains(&n)];
    for_each(rules, |is_known| {
        let service = Service::start(move |call| {
            Reply::json(json!({"data": Vec::from_iter(is_known(n(call)).then(|| json!({"score": 2 * n(call)})))}))
        });
        let job = job(&service, 200).http(json!({"result": ".data[] | {n: $record.n, score}"}));
        assert_eq!((job.output().0, service.count()), (scored((0..200).filter(|n| is_known(*n))), 200));
    });
}

#[test]
fn a_reply_is_not_blank_if_it_says_that_nothing_was_found_or_has_another_field_for_result() {
    let answers = [(204, ""), (200, r#"{"message":"Not found"}"#), (200, r#"{"score":null,"near":[1]}"#)];
    for_each(answers, |(status, body)| {
        let (service, _) = dry_from(30, (status, JSON, body));
        let result = "{n: $record.n, score, near: (.near // null)} | del(.near)";
        assert_eq!(job(&service, 60).http(json!({"result": result})).output().0, scored(0..30) + &nulls(30..60));
    });
}

#[test]
fn blank_replies_are_answers_if_a_value_follows_them_or_if_they_were_never_rare() {
    let rules: [fn(usize) -> bool; 3] = [|n| (20..45).contains(&n), |n| n % 2 == 0 || n > 45, |_| true];
    for_each(rules, |is_unknown| {
        let service = Service::start(move |call| if is_unknown(n(call)) { Reply::json("{}") } else { score(call) });
        let rows: String = (0..60).map(|n| if is_unknown(n) { nulls([n]) } else { scored([n]) }).collect();
        assert_eq!((job(&service, 60).output().0, service.count()), (rows, 60));
    });
}

#[test]
fn a_failure_that_result_reads_or_that_the_record_held_is_an_answer() {
    let service = Service::echo(Duration::ZERO);
    let rows = "{\"success\":false,\"message\":\"out of credits\"}\n";
    assert_eq!(Job::new(&service, rows).output().0, rows);
    let (service, _) = dry_from(1, (200, JSON, r#"{"success":false,"message":"Not a sentence"}"#));
    assert_eq!(
        job(&service, 2).http(json!({"result": "[.score, .message]"})).output().0,
        "[0,null]\n[null,\"Not a sentence\"]\n"
    );
}

#[test]
fn a_batch_loses_no_record_to_a_notice_or_to_an_error_in_an_item() {
    let in_batches = json!({"batchSize": 4, "result": IN_BATCHES});
    let service = Service::start(|call| match call.body.contains(":9}") {
        true => Reply::json(r#"{"status":"ok","data":[],"message":"out of credits"}"#),
        false => scores(call),
    });
    job(&service, 12).http(in_batches.clone()).run().assert_failed("OutageTimeout", "out of credits");

    let service = Service::start(|call| {
        batch(call, |index, n| match n {
            5 => json!({"index": index, "error": "cannot read it"}),
            n => json!({"index": index, "score": 2 * n, "error": null}),
        })
    });
    let job = job(&service, 12).http(in_batches).allowing_bad_records();
    assert_eq!(job.output().0, scored((0..12).filter(|n| *n != 5)));
    assert!(job.errors()[0].contains("cannot read it"), "{:?}", job.errors());
}

#[test]
fn a_mistyped_field_is_refused_at_any_depth_and_mended_at_no_cost() {
    let cases = [
        (".r.scor", "r.scor"),
        (".s.score", "s"),
        (".places[0].latitude", "places[].latitude"),
        (".places | map(.latitude) | first", "places[].latitude"),
        (".places | sort_by(.lat)[] | select(.lat) | .latitude", "places[].latitude"),
    ];
    for_each(cases, |(read, field)| {
        let service = Service::start(|call| {
            Reply::json(json!({"r": {"score": 2 * n(call)}, "places": [{"lat": 1}], "none": []}))
        });
        let job = job(&service, 3).http(json!({"result": format!("{{n: $record.n, score: ({read})}}")}));
        job.run().assert_failed("MapperFailed", &format!("the field {field:?}, which no reply has"));
        let job = job.http(json!({"result": "{n: $record.n, score: .r.score, a: .none[0].a, b: .r.b?} | del(.a, .b), (null | values)"}));
        assert_eq!((job.output().0, service.count()), (scored(0..3), 3));
    });
    let service = Service::start(|_| Reply::json("[]"));
    assert_eq!(job(&service, 2).http(json!({"result": ".[0].lat"})).output().0, "null\nnull\n");
}

#[test]
fn a_mistyped_field_of_json_lines_is_refused_before_any_request_and_an_optional_one_is_not() {
    let service = Service::echo(Duration::ZERO);
    let job = |body: &str| Job::new(&service, "{\"id\":1,\"text\":\"a\"}\n".repeat(10)).http(json!({"body": body}));
    job("{id, text: .txt}").run().assert_failed("InvalidSpec", "though they have \"text\"");
    job("{text: .review}").run().assert_failed("InvalidSpec", "mapper.http.body reads the field \"review\"");
    assert_eq!((&*job("select(.vip)").output().0, service.count()), ("", 0));
    assert_eq!(job("[.text, .lang, .txt?]").output().0, "[\"a\",null,null]\n".repeat(10));
}

#[test]
fn a_retry_if_that_fails_on_good_replies_is_refused_soon() {
    let service = Service::start(score);
    let broken = job(&service, 40).http(json!({"retryIf": r#".message | test("quota")"#}));
    broken.run().assert_failed("InvalidSpec", "but not the field \"message\"");
    let mended = broken.http(json!({"retryIf": r#".message // "" | test("quota")"#}));
    assert_eq!((mended.output().0, service.count()), (scored(0..40), 40));

    let service = Service::start(score);
    let broken = job(&service, 40).http(json!({"retryIf": r#".score | test("quota")"#, "concurrency": 16}));
    broken.run().assert_failed("InvalidSpec", "each of the first 10 replies");
    assert!(service.count() < 40, "{}", service.count());
}

#[test]
fn a_broken_result_is_not_paid_for_in_halves_of_every_batch() {
    for (result, calls) in [(".dat[] | {index}", 4), (".data[] | .score | ascii_downcase", 4 + 62)] {
        let service = Service::start(scores);
        let job = job(&service, 128).http(json!({"batchSize": 32, "result": result})).allowing_bad_records();
        job.run().assert_failed("MapperFailed", "the journal has kept");
        assert_eq!((job.http(json!({"result": IN_BATCHES})).output().0, service.count()), (scored(0..128), calls));
    }
    let service = Service::start(scores);
    let result = format!("{IN_BATCHES} | if .n % 4 == 1 then error end");
    let job = job(&service, 12).http(json!({"batchSize": 4, "result": result})).allowing_bad_records();
    assert_eq!(job.output().0, scored((0..12).filter(|n| n % 4 != 1)));
}

#[test]
fn a_record_that_always_gets_503_is_named_with_the_way_to_pass_over_it() {
    let service = Service::start(|call| if n(call) == 7 { Reply::status(503) } else { score(call) });
    let job = job(&service, 8).http(json!({"retries": 1})).allowing_bad_records();
    job.run().assert_failed("ServiceUnreachable", "leave the record out with `select` in mapper.http.body");
    assert_eq!(job.http(json!({"body": "select(.n != 7)"})).output().0, scored(0..7));
}

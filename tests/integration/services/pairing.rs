//! Which record of a batch each item of a reply goes to.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::{Job, numbered};
use crate::support::service::{Reply, Service};

/// It scores each record or number of a batch with ten times the number.
fn scorer() -> Service {
    Service::start(|call| {
        let body = call.json();
        let items = body.get("input").unwrap_or(&body).as_array().unwrap().iter();
        let numbers = items.map(|item| item.get("n").unwrap_or(item).as_u64().unwrap());
        let data: Vec<_> = numbers.enumerate().map(|(i, n)| json!({"index": i, "n": n, "score": n * 10})).collect();
        Reply::json(json!({ "data": data }))
    })
}

fn in_batches(service: &Service, body: &str, result: &str) -> Job {
    Job::new(service, numbered(0..9)).http(json!({"batchSize": 4, "body": body, "result": result}))
}

const ODD: &str = "map(select(.n % 2 == 1))";
const BY_INDEX: &str = ".data[] | [$records[.index].n, .score]";

#[test]
fn answers_go_to_the_records_that_a_batch_has_sent() {
    let service = scorer();
    let counted = format!("if (.data | length) != ($records | length) then error end | {BY_INDEX}");
    for (body, result) in [
        (ODD, BY_INDEX),
        (ODD, &counted),
        (ODD, "[$records, .data] | transpose[] | [.[0].n, .[1].score]"),
        (ODD, ".data as $data | $records | to_entries[] | [.value.n, $data[.key].score]"),
        (ODD, "($records | map(.n)) as $ids | .data[] | [$ids[.index] // null, .score]"),
        (ODD, "def row($i): $records[$i]; .data[] | [row(.index).n, .score]"),
        (ODD, &format!("($records | {ODD}) as $sent | .data[] | [$sent[.index].n, .score]")),
        ("{size: length, input: [.[] | select(.n % 2 == 1) | .n]}", BY_INDEX),
        ("map(.n) | map(if . % 2 == 0 then empty end) | {input: .}", BY_INDEX),
        ("def odd: select(.n % 2 == 1); map(odd) | {ids: map(.n), input: .}", BY_INDEX),
    ] {
        assert_eq!(
            in_batches(&service, body, result).output().0,
            "[1,10]\n[3,30]\n[5,50]\n[7,70]\n",
            "{body} {result}"
        );
    }
}

#[test]
fn a_batch_that_is_reordered_must_be_joined_by_an_id() {
    let service = scorer();
    for body in [
        "sort_by(-.n)",
        "{input: map(.n) | unique}",
        ".[1:]",
        "del(.[] | select(.n == 1))",
        "1 as $n | map(select(.n != $n))",
        "{ids: map(.n), input: map(select(.n != 1))}",
    ] {
        in_batches(&service, body, BY_INDEX).run().assert_failed("InvalidSpec", "join by it in result");
    }
    assert_eq!(service.count(), 0);

    let expected: String =
        (0..9).map(|n| if n == 1 { "[1,null]\n".into() } else { format!("[{n},{}]\n", n * 10) }).collect();
    let by_id = "INDEX(.data[]; .n) as $answers | $records[] | [.n, $answers[.n | tostring].score]";
    for body in ["map(select(.n != 1))", "map(select(.n != 1)) | reverse"] {
        assert_eq!(in_batches(&service, body, by_id).output().0, expected);
    }
    let by_id = "INDEX($records[]; .n) as $rows | .data[] | $rows[.n | tostring]";
    assert_eq!(in_batches(&service, "reverse", by_id).output().0, numbered([3, 2, 1, 0, 7, 6, 5, 4, 8]));
}

const BY_HAND: [&str; 8] = [
    ".data as $d | reduce $records[] as $r ([]; . + [[$r.n, $d[length].score]]) | .[]",
    ".data as $d | reduce $records[] as $r ({i: 0}; .rows += [[$r.n, $d[.i].score]] | .i += 1) | .rows[]?",
    "foreach .data[] as $d (-1; . + 1; [$records[.].n, $d.score])",
    "foreach .data[] as $d ([0] + $records; .[1:]; [.[0].n, $d.score])",
    "range($records | length) as $i | [($records | getpath([$i, \"n\"])), .data[$i].score]",
    "($records | keys[]) as $i | [nth($i; $records[]).n, .data[$i].score]",
    "reduce range(.data | length) as $i ({rows: $records, data}; .rows[$i].s = .data[$i].score) | .rows[] | [.n, .s]",
    "[$records, .data] as [$rows, $d] | range($d | length) | [$rows[.].n, $d[.].score]",
];

fn pairs(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|n| format!("[{n},{}]\n", n * 10)).collect()
}

#[test]
fn positions_that_are_counted_by_hand_are_those_of_the_request() {
    let service = scorer();
    for result in BY_HAND {
        assert_eq!(in_batches(&service, ODD, result).output().0, pairs([1, 3, 5, 7]), "{result}");
        in_batches(&service, "reverse", result).run().assert_failed("InvalidSpec", "join by it in result");
    }
    let by_id =
        r#"(reduce $records[] as $r ({}; .["k\($r.n)"] = $r)) as $rows | .data[] | [$rows["k\(.n)"].n, .score]"#;
    assert_eq!(in_batches(&service, "sort_by(.n)", by_id).output().0, pairs(0..9));
}

#[test]
fn a_body_with_several_items_for_a_record_is_refused_before_any_request() {
    let service = scorer();
    for body in [
        "map(.n, .n)",
        "map([.n, 1]) | flatten",
        "map([.n, 1]) | add",
        "[map({parts: [.n, 1]})[].parts[]]",
        "[.[].n, .[].n]",
        "map(.n) + map(.n)",
        "[map(.n), map(.n)] | add",
        "[(1, 2) as $copy | .[].n]",
        "[.[] as $r | $r.n, $r.n]",
        "map({n, language: (1, 2)})",
        "def each(f): map(f); each(.n, .n)",
        "reduce .[] as $r ([]; . + [$r.n, 1])",
        "reduce .[] as $r ([]; [$r.n] + .)",
        "[foreach .[] as $r (0; . + 1; $r.n, .)]",
        "[range(0; length; 2) as $i | .[$i]]",
        "[range(length) as $i | .[-1 - $i]]",
        "[.. | numbers]",
    ] {
        let ran = in_batches(&service, body, BY_INDEX).run();
        assert_eq!(service.count(), 0, "{body}");
        ran.assert_failed("InvalidSpec", "join by it in result");
    }
}

#[test]
fn a_body_that_keeps_one_item_for_each_record_runs_however_it_is_written() {
    let service = scorer();
    for body in [
        r#"{at: (now | todate), total: (map(.n) | add), size: (length + 1), first: .[0].n, input: [.[].n]}"#,
        r#""m" as $model | {$model, input: map(.n | tostring | gsub("x"; "") | tonumber)}"#,
        "map([.n]) | flatten",
        "map([.n][])",
        "to_entries | map({id: .key, n: .value.n})",
        "[range(length) as $i | .[$i] + {id: $i}]",
        "[foreach .[] as $r (0; . + 1; $r + {id: .})]",
        "reduce .[] as $r ([]; . + [$r.n])",
        r#"{ids: "ids=\(map(.n | tostring) | join(",") | @uri)", input: del(.[].secret?)}"#,
        "{input: .} | .input |= map(.n) | .model = 1",
    ] {
        assert_eq!(in_batches(&service, body, BY_INDEX).output().0, pairs(0..9), "{body}");
    }
    let twice = format!("{{ids: {ODD}, input: {ODD}}}");
    assert_eq!(in_batches(&service, &twice, BY_INDEX).output().0, pairs([1, 3, 5, 7]));
    for result in [
        ".data[] | [[$records[] | {n, part: (1, 2)}][.index].n, .score]",
        ".data[] | [$records[.index / 2 | floor].n, .score]",
    ] {
        assert_eq!(in_batches(&service, "map(.n, .n)", result).output().0, pairs((0..18).map(|n| n / 2)), "{result}");
    }
}

#[test]
fn retry_if_has_the_same_records_as_result() {
    let service = scorer();
    let job = in_batches(&service, ODD, BY_INDEX).http(json!({"retryIf": "[.data[].n] != [$records[].n]"}));
    assert_eq!((job.output().0, service.count()), (pairs([1, 3, 5, 7]), 3));
}

#[test]
fn a_reply_that_lacks_an_item_is_not_paired_by_counting() {
    let service = Service::start(|call| {
        let rows = call.json();
        let numbers = rows.as_array().unwrap().iter().map(|row| row["n"].as_u64().unwrap()).enumerate();
        let data: Vec<_> =
            numbers.filter(|(_, n)| *n != 5).map(|(index, n)| json!({"index": index, "score": n * 10})).collect();
        Reply::json(json!({"text": format!("Here: {}", json!(data)), "data": data}))
    });
    let others = pairs((0..9).filter(|n| *n != 5));
    let from_text = "[$records, (.text[6:] | fromjson)] | transpose[] | [.[0].n, .[1].score]";
    for result in [BY_HAND[0], BY_HAND[2], from_text] {
        in_batches(&service, ".", result).run().assert_failed("TooManyBadRecords", "no list of as many items");
    }
    let job = in_batches(&service, ".", BY_HAND[2]).allowing_bad_records();
    assert_eq!((&job.output().0, job.errors().len()), (&others, 1));
    assert_eq!(in_batches(&service, ".", BY_INDEX).output().0, others);
}

/// It scores the records that `is_kept` holds for, and numbers them anew from `first`.
fn renumbering(first: u64, is_kept: fn(u64) -> bool) -> Service {
    Service::start(move |call| {
        let rows = call.json();
        let kept = rows.as_array().unwrap().iter().map(|row| row["n"].as_u64().unwrap()).filter(|n| is_kept(*n));
        let data: Vec<_> = kept.zip(first..).map(|(n, index)| json!({"index": index, "score": n * 10})).collect();
        Reply::json(json!({"text": json!(data).to_string(), "data": data}))
    })
}

#[test]
fn a_reply_that_lacks_an_item_and_is_numbered_anew_is_not_committed() {
    for (first, result) in [
        (0, BY_INDEX),
        (0, ".data[] | .index as $i | [$records[$i].n, .score]"),
        (0, ".text | fromjson[] | [$records[.index].n, .score]"),
        (1, ".data[] | [$records[.index - 1].n, .score]"),
    ] {
        let service = renumbering(first, |n| n != 1);
        in_batches(&service, ".", result).run().assert_failed("MapperFailed", "3 items for 4 records");
    }
    // No reply is whole.
    let service = renumbering(0, |n| n % 4 != 1);
    for count in [4, 40] {
        let job = Job::new(&service, numbered(0..count)).http(json!({"batchSize": 4, "result": BY_INDEX}));
        job.run().assert_failed("MapperFailed", "3 items for 4 records");
    }
}

#[test]
fn either_way_on_from_a_short_reply_keeps_the_whole_ones() {
    static IS_MENDED: AtomicBool = AtomicBool::new(false);
    let service = renumbering(0, |n| n != 1 || IS_MENDED.load(SeqCst));
    let job = in_batches(&service, ".", BY_INDEX);
    let retry_if = "(.data | length) != ($records | length)";
    job.run().assert_failed("MapperFailed", retry_if);
    IS_MENDED.store(true, SeqCst);
    assert_eq!((job.http(json!({"retryIf": retry_if})).output().0, service.count()), (pairs(0..9), 4));

    let service = renumbering(0, |n| n != 3);
    let job = in_batches(&service, ".", BY_INDEX);
    let start = "select((.data | length) <= ($records | length)) |";
    job.run().assert_failed("MapperFailed", start);
    let job = job.http(json!({"result": format!("{start} {BY_INDEX}")}));
    assert_eq!((job.output().0, service.count()), (pairs((0..9).filter(|n| *n != 3)), 3));
}

#[test]
fn a_search_or_a_rerank_may_answer_the_first_records_of_a_batch_alone() {
    let rules: [fn(usize) -> bool; 3] = [|n| n != 3 && n != 41, |n| n % 4 < 2 || n == 47, |n| n / 4 % 2 == 0];
    for is_hit in rules {
        let service = Service::start(move |call| {
            let rows = call.json();
            let numbers = rows.as_array().unwrap().iter().map(|row| row["n"].as_u64().unwrap() as usize).enumerate();
            let hits = numbers.filter(|(_, n)| is_hit(*n)).map(|(index, n)| json!({"index": index, "score": n * 10}));
            Reply::json(json!({"data": hits.collect::<Vec<_>>()}))
        });
        let job = Job::new(&service, numbered(0..50)).http(json!({"batchSize": 4, "result": BY_INDEX}));
        assert_eq!(job.output().0, pairs((0..50).filter(|n| is_hit(*n))));
    }
}

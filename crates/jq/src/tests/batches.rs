//! A batch gives what the evaluator does, and defers few records.

use super::{generate, run_batch, run_each};
use crate::{Program, with_stack};

fn is_batched(filter: &str, record: &str) -> bool {
    run_batch(&Program::compile(filter).unwrap(), &[record])[0].is_some()
}

#[test]
fn random_rows_are_the_same_on_the_general_path() {
    let (mut random, mut batched, mut all) = (fastrand::Rng::with_seed(1), 0, 0);
    for _ in 0..1500 {
        let filter = generate::row_filter(&mut random);
        let records = Vec::from_iter((0..3).map(|_| generate::record(&mut random)).flat_map(|one| [one.clone(), one]));
        with_stack(|| run_each(&filter, &records));
        batched += usize::from(is_batched(&filter, &records[0]));
        all += 1;
    }
    assert!(batched > all / 5, "{batched} of {all}");
}

#[test]
fn any_change_of_one_byte_of_a_usual_record_gives_the_same() {
    let row = r#"{"a":-10, "b\u0062" : "x@é\"y" ,"c":[1,{"a":null}],"a key that is long":"p@q","a":12.50,"e":0}"#;
    let mut records = Vec::new();
    for (at, old) in row.char_indices() {
        for new in ["", " ", "\"", "\\", ",", ":", "{", "}", "0", "a", "e", "-", "\u{7f}", "} {"] {
            let changed = [&row[..at], new, &row[at + old.len_utf8()..]].concat();
            records.extend([row.into(), changed.clone(), changed]);
        }
    }
    for filter in
        [r#"{a, bb, e, q: (."a key that is long" | split("@")[1])}"#, "select(.a > 1)", ".c[1]", "[.c[]?.a?]", "keys"]
    {
        assert!(is_batched(filter, row), "{filter}");
        with_stack(|| run_each(filter, &records));
        let batched = with_stack(|| run_batch(&Program::compile(filter).unwrap(), &records));
        for (record, _) in records.iter().zip(batched).filter(|(_, results)| results.is_some()) {
            assert!(serde_json::from_str::<serde_json::Value>(record).is_ok(), "{filter} takes {record}");
        }
    }
}

#[test]
fn whole_vectors_of_numbers_give_what_each_number_would() {
    let columns = [
        "0 3 7",
        "-4 0 6",
        "8 2 3",
        "9007199254740993 -9223372036854775808 1",
        "0.0 1.5 -2.25",
        "0.1 0.30000000000000004 1e300",
        "2.0 4.0 -6.0",
    ];
    let operators = ["+", "-", "*", "/", "%", "==", "<", ">="];
    for (left, right) in columns.iter().flat_map(|left| columns.map(|right| (left, right))) {
        let record = |(a, b)| format!(r#"{{"a":{a},"b":{b}}}"#);
        let records = Vec::from_iter(left.split(' ').zip(right.split(' ')).map(record));
        for operator in operators {
            let ends = ["", " | -.", " | . + 3 | . * 9007199254740993", " | . * 0.5", " | . == 0.1"];
            let ends =
                [ends, [" | floor | -.", " | ceil", " | round * 9007199254740993", " | . > 1", " | tostring"]].concat();
            with_stack(|| ends.iter().for_each(|end| drop(run_each(&format!(".a {operator} .b{end}"), &records))));
        }
    }
}

#[test]
fn results_keep_the_order_of_their_records_through_branches_and_variables() {
    let records =
        [r#"{"a":1,"b":[1,2]}"#, r#"{"a":null,"b":[]}"#, r#"{"a":3,"b":[4,null,6]}"#, r#"{"a":0,"b":{"c":7}}"#];
    for filter in [
        ".a as $a | .b[] | select(. != 2) | {$a, b: (. // $a)}",
        "if .a then .b[] else {a} end",
        "{a, b} | if .a == 1 then .a += 1 else .a = [.b[]] end | .c |= 5 | del(.b) + {d: (.a and .c)}",
        ".a as $a | .b | length as $n | [$a, $n, (.[] | numbers)]",
    ] {
        run_each(filter, &records);
        assert!(records.iter().all(|record| is_batched(filter, record)), "{filter}");
    }
}

#[test]
fn a_key_that_comes_twice_keeps_its_place_and_takes_the_later_value() {
    super::assert_gives("{a: .x, b: 1, a: .y}", r#"{"x":1,"y":2}"#, r#"{"a":2,"b":1}"#);
}

#[test]
fn a_record_that_logs_or_fails_is_deferred_alone() {
    let program = Program::compile("if .a == 1 then .a | debug else .a + 1 end").unwrap();
    let results = run_batch(&program, &[r#"{"a":1}"#, r#"{"a":2}"#, r#"{"a":"x"}"#, r#"{"a":3} 4"#]);
    assert_eq!(results, [None, Some(vec!["3".into()]), None, None]);
}

#[test]
fn steps_into_nested_values_give_what_the_built_values_would() {
    let values = [
        r#"[{"n":1,"s":"x"},{"s":"\u00e9\n","n":2.50,"n":3},{},null]"#,
        r#"{"n":4,"n":{"n":[5, 007, NaN]},"s":""}"#,
        r#"{"\u006e":6}"#,
        r#"[[{"n":7}],8,"n"]"#,
        r#"["\ud800"]"#,
        "[]",
        "null",
        r#""text""#,
    ];
    let record = |value| format!(r#"{{"id":1,"a":{value}}}"#);
    let arrays = [record(values[0]), record("[]")];
    for filter in
        [".id as $id | .a[] | {$id, s, m: ((.n // 0) * 2)}", ".a[]?", ".a.n", ".a.n.n[]", ".a[] | .n?", "{a, b: .a.s}"]
    {
        run_each(filter, &[values.map(record).as_slice(), &[r#"{"id":2}"#.into()]].concat());
        values.iter().for_each(|value| drop(run_each(filter, &[record(value)])));
    }
    assert!(arrays.iter().all(|record| is_batched(".a[] | {s, n}", record)));
}

#[test]
fn members_and_variables_with_several_results_stay_in_the_batch() {
    let records = [r#"{"a":[1,2],"b":["x","y"]}"#, r#"{"a":[],"b":["z"]}"#, r#"{"a":[3],"b":[null,"w"]}"#];
    for filter in [
        "{a: .a[], n: 1, b: .b[]}",
        "{n: (.b | length), a: (.a[] | select(. > 1)), b}",
        r#".a[] as $a | .b[] as $b | {$a, text: "\($a)-\($b)", more: .a[]}"#,
        r#"{text: "<\(.a | length)>", b: .b[]}"#,
    ] {
        run_each(filter, &records);
        assert!(records.iter().all(|record| is_batched(filter, record)), "{filter}");
    }
}

#[test]
fn nested_objects_are_changed_as_the_built_ones_would_be() {
    let items =
        [r#"{"n":1,"s":"x"}"#, r#"{"s":"y","n":2}"#, r#"{"n":3}"#, r#"{"n":4,"n":5}"#, "{}", "[]", "[6]", "null"];
    for (first, second) in items.iter().flat_map(|first| items.map(|second| (first, second))) {
        let records = [format!(r#"{{"a":[{first},{second}]}}"#)];
        for change in [".", ". + {n: 0, m: .n}", "{s: 0} + .", ". + .", ".n += 1", "del(.s)", ".m = .s"] {
            run_each(&format!(".a[] | {change}"), &records);
        }
    }
}

#[test]
fn whole_vectors_of_strings_give_what_each_string_would() {
    let values = [r#""x""#, r#""é\n""#, r#""""#, r#""12""#, "0", "-7", "1.50", "null", "[1]"];
    let filters = [
        r#""\(.a):\(.b)""#,
        r#"{c: (.a + "-" + .b)}"#,
        r#""\(.a * 0)" | length"#,
        "(.a | raw) + .b",
        r#"{c: (.b | tojson | ascii_upcase), d: (.b | split("")[1]), e: (.b | ascii_upcase | split("")[-1])}"#,
        r#"{c: (.b | tostring), d: (.b | ltrimstr("x"))}"#,
        ".a as $a | .b | tostring | ltrimstr($a)",
        r#"{n: (.b | length), m: (.b | length | -.), s: (.b | rtrimstr("\n")), t: (.b | tojson | rtrimstr("\""))}"#,
        r#"[.b | contains("1"), contains("é"), contains("")] + [(.b | startswith("1")) or (.b | endswith("x"))]"#,
        r#"{c: (.b | contains("2")), d: (.b | startswith("é")), e: (.b | endswith("")), f: (.b < "x")}"#,
        r#"select("\(.a)!" == "x!") | .b"#,
    ];
    for (first, second) in values.iter().flat_map(|first| values.map(|second| (first, second))) {
        let records = [format!(r#"{{"a":{first},"b":{second}}}"#), format!(r#"{{"a":{first},"b":{first}}}"#)];
        filters.iter().for_each(|filter| drop(run_each(filter, &records)));
    }
}

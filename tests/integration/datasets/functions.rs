//! The rules for cells and columns hold within jq's functions too.

use std::time::Duration;

use serde_json::json;

use super::filters::{csv, with_http};
use super::{job, lines_of, workspace};
use crate::support::service::Service;
use crate::tables::server::{Db, Server};

const CELLS: &str = "a,b,c,paid,name\n9,10,95,true,x\n";

/// Filters over [`CELLS`] that jq answers by type or spelling, each with that answer.
const DOUBTFUL: [(&str, &str); 26] = [
    ("[.a, .b] | max", r#""9""#),
    ("[.a, .b] | min", r#""10""#),
    ("[.a, 50] | max", r#""9""#),
    ("[.a, .b] | sort", r#"["10","9"]"#),
    ("[.a, .b] | unique", r#"["10","9"]"#),
    ("[.a, 9] | unique", r#"[9,"9"]"#),
    (r#"[.a, .b, "1a"] | sort"#, r#"["10","1a","9"]"#),
    (r#"[.a, "-", 9] | unique | length"#, "3"),
    ("[.a, .b] | group_by(.)", r#"[["10"],["9"]]"#),
    ("[.a, .b] | unique_by(.)", r#"["10","9"]"#),
    ("[.a, .b] | sort_by(1, .)", r#"["10","9"]"#),
    ("[.a, .b] | sort_by([1, .])", r#"["10","9"]"#),
    ("[.a, .b] | min_by(.)", r#""10""#),
    ("{a, b} | to_entries | max_by(.value).key", r#""a""#),
    ("[{v: .a}, {v: .b}] | max.v", r#""9""#),
    ("[.name, .a] < [.name, .b]", "false"),
    ("{a} == {a: 9}", "false"),
    ("[.a, .b] | IN([9, 10])", "false"),
    ("[.a, .b] - [9]", r#"["9","10"]"#),
    ("[.a, .b] | index([9, 10])", "null"),
    ("contains({a: 9})", "false"),
    ("contains({paid: true})", "false"),
    ("[.a] | inside([9])", "false"),
    (r#"[.a] | inside(["19", "29"])"#, "true"),
    (r#"[.a, .b] | bsearch("9")"#, "-3"),
    ("[.a, .b] | bsearch(9)", "-1"),
];

#[test]
fn a_function_does_not_order_or_match_cells_by_type_or_spelling() {
    let workspace = workspace(&[("a.csv", CELLS)]);
    for (filter, _) in DOUBTFUL {
        workspace.run(job(csv(), filter, json!({}))).assert_failed("InvalidSpec", "mapper.jq compares");
    }
}

/// Runs all the filters in one job, over one record.
fn assert_answers(file: (&str, &str), format: &str, cases: &[(&str, &str)]) {
    let filters: Vec<_> = cases.iter().map(|(filter, _)| format!("({filter})")).collect();
    let lines = lines_of(&workspace(&[file]), json!({"format": format}), &filters.join(", "));
    let answers: Vec<_> = cases.iter().map(|(filter, _)| *filter).zip(lines.lines()).collect();
    assert_eq!(answers, cases);
}

#[test]
fn functions_take_the_strings_of_json_as_jq_does_even_beside_a_folder_of_the_same_value() {
    let file = ("month=9/f", "{\"a\":\"9\",\"b\":\"10\",\"paid\":\"true\",\"name\":\"x\"}\n");
    assert_answers(file, "lines", &DOUBTFUL);
    assert_answers(file, "jsonl", &[(".month", r#""9""#), DOUBTFUL[0], DOUBTFUL[3], (".a > 50", "true")]);
    let of_folder = job(json!({"format": "jsonl"}), "[.month, .b] | max", json!({}));
    workspace(&[file]).run(of_folder).assert_failed("InvalidSpec", "in `max`");
}

#[test]
fn a_function_takes_cells_where_its_answer_is_the_one_that_was_meant() {
    let cases = [
        ("[.a, .b, .c] | max", r#""95""#),
        ("[.c, .a, null, .name] | sort", r#"[null,"9","95","x"]"#),
        ("[.a, .b] | max_by(tonumber)", r#""10""#),
        ("[.a, .b] | sort_by([.])", r#"["10","9"]"#),
        ("[.name, 1, .name] | unique", r#"[1,"x"]"#),
        (r#"["a", .a] < ["b", .b]"#, "true"),
        ("[.a] == [9, 10]", "false"),
        (r#"[.a, .name] - ["9"]"#, r#"["x"]"#),
        (r#"[.a] | inside(["19", "9"])"#, "true"),
        ("[.a, 9] | contains([9])", "true"),
        (r#".c | contains("9")"#, "true"),
        (r#"[.b, .a] | bsearch("10")"#, "0"),
        ("[.a, .b, .a] | unique | length", "2"),
        ("1 as $n | [.a, .b, .c] | group_by(.[:$n]) | length | -.", "-2"),
        ("[] | max", "null"),
    ];
    assert_answers(("a.csv", CELLS), "csv", &cases);
}

#[test]
fn functions_order_and_match_timestamps_as_times() {
    let cells = "early,late,same\n2026-03-01T05:00:00+09:00,2026-03-01T00:00:00Z,2026-02-28T20:00:00Z\n";
    let cases = [
        ("{early, late} | to_entries | max_by(.value).key", r#""late""#),
        ("{late, early} | to_entries | sort_by(.value) | map(.key)", r#"["early","late"]"#),
        ("{early, late} | to_entries | max_by([.value]).key", r#""early""#),
        ("[.[]] | group_by(.) | map(length)", "[2,1]"),
        (".same as $at | [.late, .early] | [index($at), contains([$at])]", "[1,true]"),
        ("[.early] - [.same]", "[]"),
    ];
    assert_answers(("a.csv", cells), "csv", &cases);
}

#[test]
fn a_mistyped_column_is_refused_within_functions_and_after_changes() {
    let workspace = workspace(&[("a.csv", "id,price\n1,5\n")]);
    for filter in [
        "def f: .prcie; f",
        "def f(g): 1 as $x | g; f(.prcie)",
        "def f($row): 1 | $row.prcie; f(.)",
        "[.] | map(.prcie)",
        "limit(1; .prcie)",
        "label $out | IN(.prcie; 1)",
        "pick(.prcie)",
        ". as {$prcie} | $prcie",
        r#"{"5": 1}[.prcie | tostring]"#,
        "del(.id) | .n = 1 | . + {m: 2} | .prcie",
        ".prcie = .prcie",
        "del(.id, .prcie)",
        "[.] | del(.[].prcie)",
        ".prcie |= tostring",
        ".prcie.net += 1",
        r#"getpath(["prcie", 0])"#,
        r#"delpaths([["id"], ["prcie"]])"#,
        ". as $row | reduce 1 as $n (0; $row.prcie)",
    ] {
        workspace.run(job(csv(), filter, json!({}))).assert_failed("InvalidSpec", "reads the field \"prcie\"");
    }
}

#[test]
fn a_mistyped_column_is_refused_after_the_record_is_rebuilt() {
    let rows = ("a.csv", "id,Price\n1,5\n");
    let workspace = workspace(&[rows]);
    for filter in [
        "map_values(trim) | .prcie",
        "with_entries(.value |= trim) | .prcie",
        r#"with_entries(select(.value != "")) | .prcie"#,
        "to_entries | map({key, value: (.value | trim)}) | from_entries | .prcie",
        r#"walk(if type == "string" then trim else . end) | .prcie"#,
        "with_entries(.key |= ascii_downcase) | select(.id) | .prcie",
        r#"with_entries(.key = "x" + .key) | .prcie"#,
        r#"with_entries(.key += "_" | .key |= ascii_downcase) | .prcie"#,
        r#"with_entries(if .key == "Price" then .key = "price" end) | .prcie"#,
        r#"with_entries(select(.value != "") | {key: (.key | ascii_downcase), value}) | .prcie"#,
        r#"{Price: "price"} as $names | with_entries(.key |= ($names[.] // .)) | .prcie"#,
        "def low: ascii_downcase; .Tax = 2 | [to_entries[] | .key |= low] | from_entries | .prcie",
        "{id, price: .Price} | .prcie",
        "{id} + {n: 1} | .m = 2 | map_values(.) | del(.prcie)",
        "pick(.id) | select(.prcie)",
    ] {
        workspace.run(job(csv(), filter, json!({}))).assert_failed("InvalidSpec", "reads the field \"prcie\"");
    }
    for gone in [r#"if .key == "id" then .key = "n" end"#, r#"select(.key != "id")"#] {
        let filter = format!("with_entries({gone}) | .id");
        workspace.run(job(csv(), &filter, json!({}))).assert_failed("InvalidSpec", "reads the field \"id\"");
    }
    let cases = [
        (r#"with_entries(if .value == "5" then .key = "five" end) | [.five, .Price]"#, r#"["5",null]"#),
        (r#"with_entries({key: .value, value: .key}) | .["5"]"#, r#""Price""#),
        (r#"with_entries(.key = .key + .value) | .id1"#, r#""1""#),
        (r#"with_entries(.key = ("a", "b")) | .b"#, r#""5""#),
        (r#".id as $id | with_entries(.key += $id) | .id1"#, r#""1""#),
        (r#"{Price: "price"} as $names | with_entries(.key |= ($names[.] // .)) | .price"#, r#""5""#),
        ("with_entries(.key |= ascii_downcase) | .price", r#""5""#),
        (r#"with_entries(.key = "x" + .key) | .xid"#, r#""1""#),
        (r#"with_entries(if .key == "id" then .key = "n" end) | .n"#, r#""1""#),
        (r#"with_entries({key: ("y" + .key), value}) | .yid"#, r#""1""#),
        (".Tax = 2 | with_entries(.key |= ascii_downcase) | .tax", "2"),
        ("{id} | [.a?, .b // 1]", "[null,1]"),
        ("{id} | until(.done; {done: true}) | .done", "true"),
        ("[{id}, {c: .id}] | map(.c)", r#"[null,"1"]"#),
        ("{id} | .tags += [1] | .tags", "[1]"),
        ("to_entries | .[].key |= ascii_upcase | from_entries | .PRICE", r#""5""#),
        ("{id} + {d: .id} | .d", r#""1""#),
    ];
    assert_answers(rows, "csv", &cases);
}

#[test]
fn a_cell_is_still_one_after_the_record_is_rebuilt() {
    let workspace = workspace(&[("a.csv", CELLS)]);
    for (filter, what) in [
        ("map_values(ascii_downcase) | .a > 50", "a string with a number"),
        ("with_entries(.value |= ascii_downcase) | .a + .b", "adds two strings"),
    ] {
        workspace.run(job(csv(), filter, json!({}))).assert_failed("InvalidSpec", what);
    }
    let result = json!({"result": "$record | map_values(ascii_downcase) | .a > 50"});
    let service = Service::echo(Duration::ZERO);
    workspace.run(with_http(csv(), &service, result)).assert_failed("InvalidSpec", "a string with a number");
}

#[test]
fn a_column_that_was_to_be_overwritten_does_not_stay_beside_a_mistyped_one() {
    let rows = ("a.csv", "id,email\n1,a@example.com\n");
    for filter in [".Email = null", r#".emial = "redacted""#] {
        let ran = workspace(&[rows]).run(job(csv(), filter, json!({})));
        ran.assert_failed("InvalidSpec", "leave the column \"email\" as it is");
    }
    let cases = [
        (".email = null", r#"{"id":"1","email":null}"#),
        (".Email = .email | del(.email)", r#"{"id":"1","Email":"a@example.com"}"#),
        (".Email? = 1 | .emails = 2 | length", "4"),
    ];
    assert_answers(rows, "csv", &cases);
}

#[test]
fn a_function_may_ask_for_a_column_that_is_absent_on_purpose() {
    let doubling: String = (1..40).map(|n| format!("def f{n}: if .id then f{0} else f{0} end;", n - 1)).collect();
    let many_calls = format!("def f0: .id; {doubling} f39");
    let cases = [
        ("def or_zero(f): f // 0; or_zero(.tax)", "0"),
        ("def f: .tax?; f", "null"),
        (r#"def f: if has("fee") then .fee else 0 end; f"#, "0"),
        ("def unused: .tax; 1", "1"),
        ("del(.tax?) | .fee? += 1 | .n //= 2 | .n += .fee | del(.fee) | .n", "3"),
        ("def f: .tax; {tax: 2} | f", "2"),
        (".n = 1 | . + {m: 2} | .n + .m", "3"),
        (r#".["k" + .id] = 4 | .k1"#, "4"),
        ("[., {tax: 5}] | .[1].tax", "5"),
        ("def down: if . > 0 then . - 1 | down end; 3 | down", "0"),
        (&many_calls, r#""1""#),
    ];
    assert_answers(("a.csv", "id,price\n1,5\n"), "csv", &cases);
}

#[test]
fn a_mistyped_column_of_a_batch_is_refused_before_any_request() {
    let service = Service::echo(Duration::ZERO);
    let workspace = workspace(&[("a.csv", "id,price\n1,5\n2,6\n")]);
    for (setting, filter) in [
        ("body", "{input: map(.prcie)}"),
        ("body", "sort_by(.prcie)"),
        ("body", "group_by(.id) | map(.[0].prcie)"),
        ("body", "to_entries | map(.value.prcie)"),
        ("body", "del(.[] | select(.prcie == null))"),
        ("urlFrom", ".[0].prcie"),
        ("result", "range(length) as $n | $records[$n].prcie"),
        ("result", "[$records, .] | transpose[] as [$row, $reply] | $row.prcie"),
        ("retryIf", "any($records[]; .prcie)"),
    ] {
        let ran = workspace.run(with_http(csv(), &service, json!({setting: filter, "batchSize": 2})));
        ran.assert_failed("InvalidSpec", &format!("mapper.http.{setting} reads the field \"prcie\""));
    }
    assert_eq!(service.count(), 0);
    let result = "[$records, .] | transpose[] | [.[0].id, .[1].cost, .[1].tax]";
    let filters = json!({"body": "map({cost: .price, tax: .tax?})", "result": result, "batchSize": 2});
    workspace.run(with_http(csv(), &service, filters)).assert_succeeded();
    assert_eq!(workspace.parts("out"), b"[\"1\",\"5\",null]\n[\"2\",\"6\",null]\n");
}

#[test]
fn retry_if_does_not_compare_a_cell_by_its_type() {
    let service = Service::echo(Duration::ZERO);
    let workspace = workspace(&[("a.csv", "id,price\n1,5\n")]);
    let run = |filter: &str| workspace.run(with_http(csv(), &service, json!({"retryIf": filter})));
    run("$record.price > 100").assert_failed("InvalidSpec", "mapper.http.retryIf compares");
    run("($record.price | tonumber) > 100").assert_succeeded();
}

#[test]
fn a_mistyped_column_of_a_table_is_refused_in_the_result_before_any_request() {
    let service = Service::echo(Duration::ZERO);
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE t (id int PRIMARY KEY, price int); INSERT INTO t VALUES (1, NULL)");
    let run = |result: &str, batch_size: u32| {
        db.workspace.run(json!({
            "input": Db::spec(json!({"table": "t"})),
            "mapper": {"http": {"url": service.url, "result": result, "batchSize": batch_size}},
            "output": {"files": {"path": "out"}, "ifExists": "Replace"},
        }))
    };
    run("$record.prcie", 1).assert_failed("InvalidSpec", "mapper.http.result reads the field \"prcie\"");
    run("$records[].prcie", 2).assert_failed("InvalidSpec", "mapper.http.result reads the field \"prcie\"");
    assert_eq!(service.count(), 0);
    run("[$record | .id, .price, .tax?]", 1).assert_succeeded();
    assert_eq!(db.workspace.parts("out"), b"[1,null,null]\n");
}

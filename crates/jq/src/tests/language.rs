//! What the comparison with the jq program cannot show: the stated differences, refusals, and cases worth naming.

use super::{assert_fails, assert_gives, run, run_each};
use crate::{Evaluator, Host, Program};

#[test]
fn a_string_is_a_number_only_if_all_of_it_is() {
    for text in [r#""""#, r#""2024-01-05""#, r#""1,234""#, r#""1 2""#, r#""0x10""#, r#""[1]""#] {
        assert_fails("tonumber", text, "cannot be parsed as a number");
        assert_gives("tonumber?", text, "");
    }
    assert_gives("map(tonumber)", r#"["+3.50", "007", ".5", "5.", "-1e3"]"#, "[3.50,7,0.5,5,-1E+3]");
}

#[test]
fn deleting_keeps_the_order_and_takes_all_paths_from_the_input() {
    assert_gives("del(.[0,2]), del(.[2,0]), del(.[1:3], .[0])", "[10,20,30,40]", "[20,40] [20,40] [40]");
    assert_gives("del(.a)", r#"{"a":1,"b":2,"c":3}"#, r#"{"b":2,"c":3}"#);
    assert_gives(".[] |= select(. % 2 == 0)", "[1,3,4,5,6]", "[4,6]");
}

#[test]
fn a_path_may_lead_through_what_is_missing() {
    assert_gives("del(.x.y), (.a.b = 1), (.a[2] += 1)", "{}", r#"{} {"a":{"b":1}} {"a":[null,null,1]}"#);
}

#[test]
fn a_path_may_lead_through_a_pattern_or_an_unchanged_number() {
    assert_gives("path(. as {$a} | $a), ((.a | tonumber) += 1)", r#"{"a":1}"#, r#"["a"] {"a":2}"#);
}

#[test]
fn a_key_that_is_computed_is_computed_once() {
    assert_gives(r#"{"a\(1, 2)"}"#, r#"{"a1":5}"#, r#"{"a1":5} {"a2":null}"#);
}

#[test]
fn whole_and_fractional_numbers_are_one_type() {
    assert_gives(
        r#""\(10/2)", 5.5 % 2, .[length/2], 1e2 + 0, 0.1 + 0.2"#,
        "[1,2,3,4]",
        r#""5" 1 3 100 0.30000000000000004"#,
    );
    assert_gives("nan, infinite, 1e-7 + 0, 1.5e300 * 1", "0", "null 1.7976931348623157e+308 1e-07 1.5e+300");
    assert_fails("1 / .", "0", "cannot be divided because the divisor is zero");
    assert_fails("1 % .", "0", "the divisor is zero");
}

#[test]
fn integers_are_exact_at_any_size() {
    assert_gives(
        ". + 1, . * ., . % 10, -.",
        "9007199254740993",
        "9007199254740994 81129638414606699710187514626049 3 -9007199254740993",
    );
    assert_gives(
        ". + 1, . - 1 < ., tostring",
        "9223372036854775807",
        r#"9223372036854775808 true "9223372036854775807""#,
    );
    assert_gives(
        "unique, (map(floor) == .)",
        "[9007199254740993,9007199254740992]",
        "[9007199254740992,9007199254740993] true",
    );
}

#[test]
fn a_number_that_passes_through_keeps_its_digits() {
    let numbers = "[1.10,1e2,1E+400,-0,-0.0,18446744073709551617,0.1000000000000000000000001]";
    let record = format!(r#"{{"n":{numbers},"k":1}}"#);
    assert_gives(".k += 1", &record, &record.replace(r#""k":1"#, r#""k":2"#));
    assert_gives("select(.n[0] > 1) | .n", &record, numbers);
}

#[test]
fn raw_writes_a_string_without_quotes() {
    assert_gives("(@csv | raw), (.[0] | raw), (. | raw)", r#"["a\"b",1,null]"#, r#""a""b",1, a"b ["a\"b",1,null]"#);
}

#[test]
fn a_record_holds_any_number_of_values() {
    assert_gives(".a", r#"{"a":1} {"a":2,"a":3}{"\u0061":NaN}"#, "1 3 null");
    assert_gives(".a", " \t", "");
    assert_gives("., halt, 0", "1 2", "1 2");
    assert_fails("halt_error", r#""why""#, "called halt_error: why");
}

#[test]
fn a_field_that_is_not_read_must_still_be_json() {
    for record in [r#"{"a":1,"x":1.2.3}"#, r#"{"a":1,"x":"\q"}"#, r#"{"a":1,}"#, r#"{"x":[1 2]}"#, r#"{"x":"\ud800"}"#]
    {
        assert_fails(".a", record, "the record is not JSON");
    }
}

#[test]
fn both_paths_agree_on_records_that_are_damaged_anywhere() {
    let mut random = fastrand::Rng::with_seed(1);
    let damaged = |_| {
        let mut record: Vec<_> = super::generate::record(&mut random).chars().collect();
        let at = random.usize(..record.len());
        match random.u8(..4) {
            0 => record.truncate(at),
            1 => drop(record.remove(at)),
            _ => record[at] = *random.choice(&"{}[],:\"\\ 0e.-nu\t\u{1}".chars().collect::<Vec<_>>()).unwrap(),
        }
        String::from_iter(record)
    };
    let records: Vec<_> = (0..3000).map(damaged).collect();
    let (outcomes, is_direct) = run_each("select(.n != 1), .s", &records);
    let bad = outcomes.iter().filter(|outcome| outcome.error.is_some()).count();
    assert!(is_direct && bad > 1500 && bad < 2900, "{bad}");
}

#[test]
fn the_direct_path_is_taken_only_when_the_fields_are_known() {
    let record = r#"{"a":1,"b":{"a":2,"c":[3,4]},"k":"b","n":null,"z":0}"#;
    for filter in ["{a, k}", "select(.a > 0)", ".n // .", "(., .b) | .a", "if .a == 1 then .b end", r#"{"k"}"#] {
        assert!(run_each(filter, &[record]).1, "{filter}");
    }
    for filter in ["[.]", ". as $r | $r.z", ".[.k]", "select(length == 5)", "try error catch .z", ".a = 5", ".[]?"] {
        assert!(!run_each(filter, &[record]).1, "{filter}");
    }
}

#[test]
fn regular_expressions_are_onigurumas() {
    assert_gives(r#"test("(?<=a)b(?!c)"), test("(a)\\1"), [scan("\\h+")]"#, r#""ab aa""#, r#"true true []"#);
    assert_gives(r#"capture("(?P<year>\\d{4})")"#, r#""in 2024""#, r#"{"year":"2024"}"#);
    assert_fails(". as $re | test($re)", r#""(""#, "Regex failure");
}

#[test]
fn functions_of_the_first_release_still_run() {
    assert_gives(
        "[.[] | isstring], [leaf_paths], (.a | @htmld)",
        r#"{"a":"&lt;","b":[1]}"#,
        r#"[true,false] [["a"],["b",0]] "<""#,
    );
}

#[test]
fn a_filter_sees_its_file_its_zone_and_the_log() {
    struct Task(std::cell::RefCell<String>);
    impl Host for Task {
        fn file_name(&self) -> Option<&str> {
            Some("in.jsonl")
        }
        fn log(&self, text: &str) {
            self.0.borrow_mut().push_str(text);
        }
    }
    let program = Program::compile(r#"debug | [input_filename, $ENV.TZ, strflocaltime("%H %Z")]"#).unwrap();
    let (task, mut line) = (Task(Default::default()), Vec::new());
    let mut evaluator = Evaluator::new(&program, [("TZ".into(), "Asia/Tokyo".into())]);
    evaluator.run("0", &task, |result| std::io::Write::write_all(&mut line, result)).unwrap();
    assert_eq!(String::from_utf8(line).unwrap(), r#"["in.jsonl","Asia/Tokyo","09 JST"]"#);
    assert_eq!(task.0.into_inner(), r#"["DEBUG:",0]"#);
}

#[test]
fn comments_and_crlf_are_blank_space() {
    assert_eq!(run("# the id\r\n.id # and no more\r\n| . + 1\r\n", r#"{"id":1}"#).results, ["2"]);
}

#[test]
fn what_cannot_run_is_refused_by_name() {
    for (filter, part) in [
        (".a | | .b", r#"a term at "| .b""#),
        ("select(.a", "at its end"),
        (".user-id", r#"id/0 is not defined; a field with a hyphen is written ."a-b""#),
        (".a == 'x'", "a string takes double quotes"),
        ("selct(.a)", "selct/1 is not defined"),
        ("$x", "the variable $x is not defined"),
        ("[inputs]", "inputs/0 is not available"),
        ("input_line_number", "input_line_number/0 is not available"),
        (r#"import "a" as a; ."#, "`import` is not available"),
        (r#"include "a"; ."#, "`include` is not available"),
        ("@yaml", "@yaml is not a format"),
        (r#"test("(")"#, "in test/1"),
        ("1 < 2 < 3", "parentheses"),
    ] {
        let refusal = Program::compile(filter).err().unwrap_or_else(|| panic!("{filter} is accepted"));
        assert!(refusal.contains(part), "{filter}: {refusal}");
    }
}

#[test]
fn a_field_is_missing_only_if_it_is_surely_read_from_the_record() {
    let missing =
        |filter| Program::compile(filter).unwrap().expected_fields().iter().find(|name| *name != "a").cloned();
    for filter in
        [".b", "select(.a) | {a, b}", r#""\(.b)""#, ".c = (.b | tonumber)", ". as $x | [.a, .b.c]", "(., .).b"]
    {
        assert_eq!(missing(filter).as_deref(), Some("b"), "{filter}");
    }
    for filter in [".", ".a.b", ".b?", ".b // .c", "try .b", ".b = 1 | .b", "{b: 1} | .b", "(., .a).b", "map(.b)"] {
        assert_eq!(missing(filter), None, "{filter}");
    }
}

//! The flat plan gives what the evaluator does, and is taken where it should be.

use std::cell::RefCell;

use super::{generate, run_each};
use crate::builtins::{Context, Surroundings};
use crate::flat_runner::FlatRunner;
use crate::json::Reader;
use crate::{Evaluator, Host, Program, with_stack};

/// Whether the plan gets through the record without the evaluator's help.
fn is_flat(filter: &str, record: &str) -> bool {
    with_stack(|| {
        let program = Program::compile(filter).unwrap();
        let (constants, surroundings) = (program.tree.build_constants(), Surroundings::new([]));
        let Some(mut runner) = FlatRunner::new(&program) else { return false };
        runner
            .run(
                &mut Reader::borrowing(record),
                &constants,
                &Context { surroundings: &surroundings, host: &super::Quiet, record },
                &mut Vec::new(),
            )
            .is_some()
    })
}

#[test]
fn random_rows_are_the_same_on_the_general_path() {
    let (mut random, mut flat, mut all) = (fastrand::Rng::with_seed(1), 0, 0);
    for _ in 0..1500 {
        let filter = generate::row_filter(&mut random);
        let records = Vec::from_iter((0..3).map(|_| generate::record(&mut random)).flat_map(|one| [one.clone(), one]));
        with_stack(|| run_each(&filter, &records));
        flat += usize::from(is_flat(&filter, &records[0]));
        all += 1;
    }
    assert!(flat > all / 5, "{flat} of {all}");
}

#[test]
fn any_change_of_one_byte_of_a_foreseen_record_gives_the_same() {
    let row = r#"{"a":-10, "b\u0062" : "x@é\"y" ,"c":[1,{"a":null}],"a key that is long":"p@q","a":12.50,"e":0}"#;
    let mut records = Vec::new();
    for (at, old) in row.char_indices() {
        for new in ["", " ", "\"", "\\", ",", ":", "{", "}", "0", "a", "e", "-", "\u{7f}", "} {"] {
            let changed = [&row[..at], new, &row[at + old.len_utf8()..]].concat();
            records.extend([row.into(), changed.clone(), changed]);
        }
    }
    for filter in [r#"{a, bb, e, q: (."a key that is long" | split("@")[1])}"#, "select(.a > 1)", ".c[1]"] {
        assert!(is_flat(filter, row), "{filter}");
        with_stack(|| run_each(filter, &records));
    }
}

#[test]
fn a_piece_is_that_of_the_whole_split() {
    let texts = [r#""""#, r#""a""#, r#""aaa""#, r#"",é,,b,""#, r#""aaaéaa""#, r#""\n,\t""#, "null", "[1]"];
    let records = texts.map(|text| format!(r#"{{"s":{text}}}"#));
    for separator in ["", ",", "a", "aa", "é"] {
        for place in ["0", "1", "2", "4", "5", "-1", "1.5", "9223372036854775807"] {
            let filter = format!(r#".s | split("{separator}") | .[{place}]"#);
            assert!(is_flat(&filter, &records[3]), "{filter}");
            run_each(&filter, &records);
        }
    }
}

#[test]
fn a_key_that_comes_twice_keeps_its_place_and_takes_the_later_value() {
    super::assert_gives("{a: .x, b: 1, a: .y}", r#"{"x":1,"y":2}"#, r#"{"a":2,"b":1}"#);
}

#[test]
fn a_record_is_logged_once_even_if_it_has_several_results() {
    struct Log(RefCell<Vec<String>>);
    impl Host for Log {
        fn log(&self, text: &str) {
            self.0.borrow_mut().push(text.into());
        }
    }
    let (program, log) = (Program::compile("{a: (.a | stderr), b: .b[]}").unwrap(), Log(RefCell::default()));
    let (mut evaluator, mut results) = (Evaluator::new(&program, []), 0);
    for record in [r#"{"a":"one","b":[1]}"#, r#"{"a":"two","b":[1,2]}"#] {
        let count = |_: &[u8]| {
            results += 1;
            Ok::<_, ()>(())
        };
        evaluator.run(record, &log, count).unwrap();
    }
    assert_eq!((log.0.take(), results), (vec!["one".to_owned(), "two".to_owned()], 3));
}

//! Decimal columns are exact, and alike on every path.

use std::sync::Arc;

use arrow_array::{ArrayRef, Decimal128Array, RecordBatch};
use fastrand::Rng;
use mapjob_model::ValueType;

use crate::{BatchInput, Encoder, Evaluator, Host, Program, Wanted};

struct Priced(ValueType);

impl Host for Priced {
    fn row_type(&self) -> Option<&ValueType> {
        Some(&self.0)
    }
}

/// The result for each pair of values of the columns `a` and `b`, which are given in hundredths.
#[track_caller]
fn results(filter: &str, pairs: &[[i128; 2]]) -> Vec<String> {
    let host = Priced(ValueType::Struct(["a", "b"].map(|name| (name.into(), ValueType::Decimal)).into()));
    let program = Program::compile(filter).unwrap();
    let arrays = [0, 1].map(|side| {
        Decimal128Array::from_iter_values(pairs.iter().map(|pair| pair[side])).with_precision_and_scale(38, 2).unwrap()
    });
    let line = |row| format!(r#"{{"a":{},"b":{}}}"#, arrays[0].value_as_string(row), arrays[1].value_as_string(row));
    let lines = Vec::from_iter((0..pairs.len()).map(line));
    let alone = |line: &String| {
        let mut result = "error".to_owned();
        let keep = |line: &[u8]| String::from_utf8(line.into()).map(|line| result = line);
        Evaluator::new(&program, []).run(line, &host, keep).ok();
        result
    };
    let expected = Vec::from_iter(lines.iter().map(alone));
    let encoders = arrays.each_ref().map(|array| -> Encoder<'_> {
        Box::new(move |row, out: &mut Vec<u8>| out.extend(array.value_as_string(row).bytes()))
    });
    let columns = ["a", "b"].into_iter().zip(arrays.clone().map(|array| Arc::new(array) as ArrayRef));
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let lines = Vec::from_iter(lines.iter().map(String::as_str));
    for input in [BatchInput::Lines(&lines), BatchInput::Rows(&rows, &encoders)] {
        let batch = Evaluator::new(&program, []).run_batch(input, Wanted::Lines, &host);
        for row in (0..pairs.len()).filter(|row| !batch.deferred.contains(&(*row as u32))) {
            let result = String::from_utf8_lossy(batch.lines_of(row as u32).next().unwrap());
            assert_eq!(result, expected[row], "{filter} of {}", lines[row]);
        }
    }
    expected
}

#[test]
fn no_digit_is_lost() {
    for (filter, pair, expected) in [
        (".a + .b", [10, 20], "0.3"),
        (".a * 100 | floor", [1999, 0], "1999"),
        ("1.1 * .a", [300, 0], "3.3"),
        (".a / .b", [-1, 800], "-0.00125"),
        (".a / 0.04 + 1e2", [100, 0], "125"),
        (".a / .b", [100, 300], "0.3333333333333333"),
        (".a / .b", [100, 0], "error"),
        (".a - .b", [5, 5], "0"),
        ("[.a, .b] | map(round, rint, floor, ceil, trunc)", [250, -50], "[3,2,2,3,2,-1,0,-1,0,0]"),
        (".a * .b | floor", [10_i128.pow(22) + 1, -10_i128.pow(22)], "-10000000000000000000001000000000000000000"),
        (".a * (1 - 7 / 100) * (1 + 0.1) * pow(10; 2)", [110, 0], "112.53"),
        ("[fmax(.a; 0), (.b | fabs), pow(.a; 2)] | map(. * 10000 | floor)", [115, -115], "[11500,11500,13225]"),
        (".a * (1 / 3)", [300, 0], "1"),
        (".a % .b", [1234567890123456789012, 750], "1"),
        ("[.a, -.a, (.b | abs)]", [150, -10], "[1.50,-1.50,0.10]"),
    ] {
        assert_eq!(results(filter, &[pair]), [expected], "{filter}");
    }
}

#[test]
fn random_arithmetic_is_the_same_in_a_batch() {
    fn term(random: &mut Rng, depth: u32) -> String {
        let leaves = [".a", ".b", ".a", "0", "3", "100", "-4", "0.25", "1.10", "1e-3", "(1 / 3)", "(0.1 + 0.2)"];
        match random.u8(..6) {
            kind if kind == 0 || depth == 0 => random.choice(leaves).unwrap().into(),
            1 => {
                let function = random.choice(["floor", "ceil", "round", "rint", "trunc", "-.", "tostring"]).unwrap();
                format!("({} | {function})", term(random, depth - 1))
            }
            _ => {
                let operator = random.choice(["+", "-", "*", "*", "/", "/", "%", "<", "=="]).unwrap();
                format!("({} {operator} {})", term(random, depth - 1), term(random, depth - 1))
            }
        }
    }
    let mut random = Rng::with_seed(5);
    for _ in 0..1500 {
        let size = 10_i128.pow(random.choice([1, 3, 3, 9, 18]).unwrap());
        let pairs = [(); 4].map(|()| [(); 2].map(|()| random.i128(-size..size) * 5));
        results(&term(&mut random, 3), &pairs);
    }
}

//! Typed rows give what their JSON does.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::DataType;
use fastrand::Rng;
use serde_json::{Map, Value};

use super::{Quiet, generate, run_record};
use crate::{BatchInput, Evaluator, Program, Wanted, with_stack};

fn any_rows(random: &mut Rng) -> RecordBatch {
    fn some<T: Copy>(random: &mut Rng, values: &[T]) -> Vec<Option<T>> {
        let has_nulls = random.bool();
        (0..8).map(|_| random.choice(values).copied().filter(|_| !has_nulls || random.u8(..3) > 0)).collect()
    }
    let texts = ["", "a", "abab", "é, b", "12", "n"];
    let columns: [(_, ArrayRef); 5] = [
        ("n", Arc::new(Int64Array::from(some(random, &[0, 1, 2, 7, -4])))),
        ("m", Arc::new(Float64Array::from(some(random, &[0.0, 0.5, 2.0, -1.25])))),
        ("s", Arc::new(StringArray::from(some(random, &texts)))),
        ("t", Arc::new(StringArray::from(some(random, &texts)))),
        ("x", Arc::new(BooleanArray::from(some(random, &[true, false])))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn cell(array: &ArrayRef, row: usize) -> Value {
    match array.data_type() {
        kind if kind.is_null() || array.is_null(row) => Value::Null,
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row).into(),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(row).into(),
        DataType::Boolean => array.as_boolean().value(row).into(),
        _ => array.as_string::<i32>().value(row).into(),
    }
}

fn object(rows: &RecordBatch, row: usize) -> Map<String, Value> {
    let names = rows.schema_ref().fields().iter().map(|field| field.name().clone());
    names.zip(rows.columns().iter().map(|array| cell(array, row))).collect()
}

/// Returns whether no row was deferred, and whether the results were typed too.
#[track_caller]
fn compare(filter: &str, rows: &RecordBatch) -> [bool; 2] {
    let program = Program::compile(filter).unwrap();
    let encoder = |array| Box::new(move |row, out: &mut Vec<u8>| out.extend(cell(array, row).to_string().bytes())) as _;
    let encoders = Vec::from_iter(rows.columns().iter().map(encoder));
    let run = |wanted| Evaluator::new(&program, []).run_batch(BatchInput::Rows(rows, &encoders), wanted, &Quiet);
    let batch = run(Wanted::Lines);
    let mut all = Vec::new();
    for row in (0..rows.num_rows() as u32).filter(|row| !batch.deferred.contains(row)) {
        let record = Value::from(object(rows, row as usize)).to_string();
        let expected = run_record(&mut Evaluator::new(&program, []), &record);
        let results = Vec::from_iter(batch.lines_of(row).map(|line| String::from_utf8_lossy(line).into_owned()));
        assert_eq!((&results, None), (&expected.results, expected.error), "{filter} of {record}");
        all.extend(results);
    }
    let Some(typed) = run(Wanted::Rows(rows)).rows else { return [batch.deferred.is_empty(), false] };
    let alike = |value: &Value| value.as_f64().map_or(value.clone(), Value::from);
    assert_eq!(typed.num_rows(), all.len(), "{filter}");
    for (row, line) in all.iter().enumerate() {
        let expected: Map<String, Value> = serde_json::from_str(line).unwrap();
        assert!(object(&typed, row).values().map(alike).eq(expected.values().map(alike)), "{filter} gives {line}");
    }
    [true, true]
}

#[test]
fn random_filters_give_the_same_for_rows_with_nulls() {
    let mut random = Rng::with_seed(2);
    let mut typed = 0;
    for _ in 0..1200 {
        let [filter, value] = [generate::row_filter(&mut random), generate::filter(&mut random)];
        let name = random.choice(["n", "m"]).unwrap();
        let rows = any_rows(&mut random);
        with_stack(|| compare(&filter, &rows));
        typed += usize::from(with_stack(|| compare(&format!("{{{name}: ({value})}}"), &rows))[1]);
    }
    assert!(typed > 80, "{typed}");
}

#[test]
fn usual_filters_over_rows_with_nulls_stay_typed() {
    let mut random = Rng::with_seed(3);
    for filter in [
        "{n: (.n + 1), m: ((.m // 0) * 2 + (.n // 1))}",
        "select(.n > 1 or .m != null and null < .n) | {n, s}",
        r#"{n: (if .x then .n else 0 end), s: (.s // "none" | ascii_upcase), t: .t[1:3], x: (.x // true)}"#,
        r#"{x: (.s | IN("a", "é, b")), n: ([.n, 3] | max)} | select(.n | IN(3, 7))"#,
        r#"select(.s) | {s: (.s | split("b")[-2]), t: (.s | split(", ") | .[1]), x: (.s | test("^a|b$"))}"#,
        r#"(.n // 5) as $n | select($n > 0) | {s: "\(.s // "-"):\($n)", n: ($n - 1)}"#,
    ] {
        for _ in 0..50 {
            let rows = any_rows(&mut random);
            assert_eq!(with_stack(|| compare(filter, &rows)), [true, true], "{filter}");
        }
    }
}

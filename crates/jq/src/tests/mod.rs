mod additions;
mod batches;
mod decimals;
mod differential;
mod generate;
mod language;
mod limits;
mod typed;

use crate::{BatchInput, Evaluator, Failure, Host, Program, Wanted};

struct Quiet;

impl Host for Quiet {}

/// What a filter makes of one record.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    results: Vec<String>,
    /// The kind of error that ended the results, and its detail.
    error: Option<(&'static str, String)>,
}

fn run_program(program: &Program, record: &str) -> Outcome {
    run_record(&mut Evaluator::new(program, []), record)
}

fn run_record(evaluator: &mut Evaluator<'_>, record: &str) -> Outcome {
    let mut results = Vec::new();
    let emit = |line: &[u8]| String::from_utf8(line.to_vec()).map(|line| results.push(line));
    let error = match evaluator.run(record, &Quiet, emit) {
        Ok(()) => None,
        Err(Failure::BadRecord { error, detail }) => Some((error, detail)),
        Err(other) => panic!("{other:?}"),
    };
    Outcome { results, error }
}

/// The results of each record that is not deferred.
fn run_batch(program: &Program, records: &[impl AsRef<str>]) -> Vec<Option<Vec<String>>> {
    let lines = Vec::from_iter(records.iter().map(AsRef::as_ref));
    let results = Evaluator::new(program, []).run_batch(BatchInput::Lines(&lines), Wanted::Lines, &Quiet);
    let of_record = |row| results.lines_of(row).map(|line| String::from_utf8_lossy(line).into()).collect();
    (0..lines.len() as u32).map(|row| (!results.deferred.contains(&row)).then(|| of_record(row))).collect()
}

/// Runs the filter over each record in a batch, on the direct path and on the general one, which must agree. It also tells whether
/// the filter has a direct path.
#[track_caller]
fn run_each(filter: &str, records: &[impl AsRef<str>]) -> (Vec<Outcome>, bool) {
    let run_all = |program: &Program| {
        let mut evaluator = Evaluator::new(program, []);
        Vec::from_iter(records.iter().map(|record| run_record(&mut evaluator, record.as_ref())))
    };
    let mut program = Program::compile(filter).unwrap_or_else(|why| panic!("{filter} is refused: {why}"));
    let (outcomes, is_direct) = (run_all(&program), program.is_direct());
    for (batched, outcome) in run_batch(&program, records).into_iter().zip(&outcomes) {
        let agrees = |results: &Vec<String>| *results == outcome.results && outcome.error.is_none();
        assert!(batched.as_ref().is_none_or(agrees), "a batch gives {batched:?} for {outcome:?} by {filter}");
    }
    if is_direct {
        // With no list of fields, every record is built whole.
        program.fields = None;
        assert_eq!(outcomes, run_all(&program), "the paths disagree on {filter}");
    }
    (outcomes, is_direct)
}

#[track_caller]
fn run(filter: &str, record: &str) -> Outcome {
    run_each(filter, &[record]).0.remove(0)
}

/// `expected` has the results with a space between them.
#[track_caller]
fn assert_gives(filter: &str, record: &str, expected: &str) {
    let Outcome { results, error } = run(filter, record);
    assert_eq!((results.join(" ").as_str(), error), (expected, None), "{filter}");
}

#[track_caller]
fn assert_fails(filter: &str, record: &str, part: &str) {
    let (error, detail) = run(filter, record).error.unwrap_or_else(|| panic!("{filter} succeeds"));
    assert!(format!("{error}: {detail}").contains(part), "{filter}: {error}: {detail}");
}

//! `output.expect`: the conditions that a run must meet before it is published.

use std::time::{Duration, Instant};

use mapjob_jq::{Evaluator, Host, Program};
use mapjob_model::{Counters, Error, Reason, Result};
use serde_json::{Value, json};

use crate::output::Replaced;

const TIME_LIMIT: Duration = Duration::from_secs(1);

struct Deadline(Instant);

impl Host for Deadline {
    fn is_cancelled(&self) -> bool {
        Instant::now() > self.0
    }
}

/// `last` are the counters of the run before, if there was one.
pub fn check(conditions: &[String], counters: &Counters, last: Option<&Counters>, replaced: Replaced) -> Result<()> {
    let had_records = replaced.records.map_or(replaced.files > 0, |records| records > 0);
    let writes_no_partition = replaced.kept_files > 0 && !replaced.is_in_place;
    if conditions.is_empty() && counters.output_records == 0 && (had_records || writes_no_partition) {
        let why = "the new output is empty, and the old one is not. If that is meant, set `output.expect: ['true']`";
        return Err(Error::new(Reason::ExpectationFailed, format!("nothing was published: {why}")));
    }
    let mut figures = json!(counters);
    figures["previous"] = previous(last, replaced);
    for condition in conditions {
        let program = Program::compile(condition).map_err(|why| {
            Error::new(Reason::InvalidSpec, format!("output.expect: {condition} is not a valid filter: {why}"))
        })?;
        if figures["previous"].is_null() && program.names().any(|name| name == "previous") {
            continue;
        }
        let mut results = Vec::new();
        let emit = |line: &[u8]| {
            results.push(line == b"true");
            Ok::<_, ()>(())
        };
        let ran = Evaluator::new(&program, []).run(&figures.to_string(), &Deadline(Instant::now() + TIME_LIMIT), emit);
        if ran.is_err() || results.is_empty() || results.contains(&false) {
            let message = format!("nothing was published: `{condition}` does not hold for {figures}");
            return Err(Error::new(Reason::ExpectationFailed, message));
        }
    }
    Ok(())
}

/// What is replaced counts, where it is known, and else what the last run did.
fn previous(last: Option<&Counters>, replaced: Replaced) -> Value {
    if replaced.files == 0 && replaced.kept_files > 0 {
        return Value::Null;
    }
    let mut previous = json!(last);
    if let Some(records) = replaced.records.filter(|records| *records > 0 || replaced.files > 0) {
        previous["outputRecords"] = records.into();
        if let Some(bytes) = replaced.bytes {
            previous["outputBytes"] = bytes.into();
        }
    }
    previous
}

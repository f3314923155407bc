//! `output.expect`: the conditions that a run must meet before it is published.

use mapjob_model::{Counters, Error, Reason, Result};
use serde_json::{Value, json};

use super::conditions::{reads, unmet};
use crate::output::{Replaced, ReplacedPartition};

const CHANGE: &str = "change `output.expect`";
const ALLOW: &str = "add the condition 'true' to `output.expect`";
const CONTINUE: &str = "raise `rerun`, or continue a local run with `ifExists: Resume`";

/// Refuses a condition that could not be checked, or that would hold or fail whatever the job does.
pub fn validate(conditions: &[String]) -> Result<()> {
    conditions.iter().try_for_each(|text| reads(text).map(drop))
}

/// For a run that no one sees yet. `last` are the counters of the run before, if there was one.
pub fn check(
    conditions: &[String],
    counters: &Counters,
    had_input: bool,
    last: Option<&Counters>,
    replaced: Replaced,
    partitions: &[ReplacedPartition<'_>],
) -> Result<()> {
    let previous = previous(last, replaced);
    let mut allows_empty = false;
    let mut comparisons = Vec::new();
    for text in conditions {
        let paths = reads(text)?;
        let is_checked =
            !previous.is_null() || paths.iter().all(|path| path.first().is_none_or(|name| name != "previous"));
        allows_empty |= is_true(text) || is_checked && paths.iter().any(|path| is_size(path));
        if compares_sizes(&paths) {
            comparisons.push(text.clone());
        }
    }
    // A run that writes no partition replaces none, but its mapper is suspect if it has dropped every record.
    let owes_partition = had_input && replaced.kept_files > 0 && !replaced.is_in_place;
    let is_emptied = counters.output_records == 0 && (has_records(replaced) || owes_partition);
    let allows_shrinking = !comparisons.is_empty() || conditions.iter().any(|text| is_true(text));
    let (why, change) = if let Some(why) = unmet(conditions, counters, &previous)? {
        (why, CHANGE)
    } else if is_emptied && !allows_empty {
        ("the new output is empty, and the old one is not".into(), ALLOW)
    } else if let Some(why) = unmet_in_partition(&comparisons, partitions)? {
        (why, CHANGE)
    } else if let Some(why) = shrunk_partition(partitions).filter(|_| !allows_shrinking) {
        (why, ALLOW)
    } else {
        return Ok(());
    };
    let message = format!(
        "nothing was published: {why}. If the output is right, {change}; then {CONTINUE}, and nothing is mapped again. \
         With a changed `mapper`, the same maps everything again, and so does `rerun` with mended input files. After \
         any other change, as inside a script or an image, run the job anew"
    );
    Err(Error::new(Reason::ExpectationFailed, message))
}

/// For a run that readers see already, and that may have been given other conditions as it was continued.
pub fn check_visible(conditions: &[String], counters: &Counters, last: Option<&Counters>) -> Result<()> {
    let Some(why) = unmet(conditions, counters, &previous(last, Replaced::default()))? else { return Ok(()) };
    let message = format!(
        "{why}. Readers see what the run has committed, since that was published before these conditions were set. If \
         it is right, change `output.expect`; then {CONTINUE}. If not, run the job anew with `ifExists: Replace`"
    );
    Err(Error::new(Reason::ExpectationFailed, message))
}

/// Files whose records were not counted may have some.
pub fn has_records(replaced: Replaced) -> bool {
    replaced.records.map_or(replaced.files > 0, |records| records > 0)
}

fn is_true(condition: &str) -> bool {
    condition.trim() == "true"
}

fn is_size(path: &[String]) -> bool {
    matches!(path, [name] if name == "outputRecords" || name == "outputBytes")
}

/// Whether a condition that reads these compares the output's size with that of what is replaced, and reads nothing else.
fn compares_sizes(paths: &[Vec<String>]) -> bool {
    let is_old_size = |path: &[String]| matches!(path, [first, rest @ ..] if first == "previous" && is_size(rest));
    paths.iter().any(|path| is_size(path))
        && paths.iter().any(|path| is_old_size(path))
        && paths.iter().all(|path| is_size(path) || is_old_size(path))
}

fn unmet_in_partition(comparisons: &[String], partitions: &[ReplacedPartition<'_>]) -> Result<Option<String>> {
    for partition in partitions {
        let counters =
            Counters { output_records: partition.records, output_bytes: partition.bytes, ..Counters::default() };
        if let Some(why) = unmet(comparisons, &counters, &previous(None, partition.replaced))? {
            return Ok(Some(format!("in the partition {}, {why}", partition.name)));
        }
    }
    Ok(None)
}

/// A few stray rows of another partition must not take the place of all of it.
fn shrunk_partition(partitions: &[ReplacedPartition<'_>]) -> Option<String> {
    partitions.iter().find_map(|ReplacedPartition { name, records, replaced, .. }| {
        let old = replaced.records.filter(|old| 2 * records < *old)?;
        Some(format!(
            "the job writes several partitions, and would replace the {old} records of {name} by {records}; have the \
             mapper leave out rows that have strayed from there, or read all of that partition's input"
        ))
    })
}

/// What is replaced counts, where it is known, and else what the last run did.
fn previous(last: Option<&Counters>, replaced: Replaced) -> Value {
    if replaced.files == 0 && replaced.kept_files > 0 {
        return Value::Null;
    }
    let mut previous = last.map_or(Value::Null, Counters::figures);
    if replaced.files > 0 || replaced.records.is_some_and(|records| records > 0) {
        previous["outputRecords"] = json!(replaced.records);
        if let Some(bytes) = replaced.bytes {
            previous["outputBytes"] = bytes.into();
        }
    }
    previous
}

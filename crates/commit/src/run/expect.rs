//! `output.expect`: the conditions that a run must meet before it is published.

use mapjob_jq::{Condition, Field};
use mapjob_model::{Counters, Error, Reason, Result};
use serde_json::{Value, json};

use crate::output::{Replaced, ReplacedPartition};

const PREVIOUS: &str = "previous";
const USER: &str = "user";

const CHANGE: &str = "change `output.expect`";
const ALLOW: &str = "add the condition 'true' to `output.expect`";
const CONTINUE: &str = "raise `rerun`, or continue a local run with `ifExists: Resume`";

/// Refuses a condition that could not be checked, or that would hold or fail whatever the job does.
pub fn validate(conditions: &[String]) -> Result<()> {
    conditions.iter().try_for_each(|text| compile(text).map(drop))
}

/// For a run that no one sees yet. `last` are the counters of the run before, if there was one.
pub fn check(
    conditions: &[String],
    counters: &Counters,
    last: Option<&Counters>,
    replaced: Replaced,
    partitions: &[ReplacedPartition<'_>],
) -> Result<()> {
    let mut allows_empty = false;
    let mut comparisons = Vec::new();
    for text in conditions {
        let condition = compile(text)?;
        allows_empty |= is_true(text) || condition.reads().any(is_size);
        if compares_sizes(&condition) {
            comparisons.push(text.clone());
        }
    }
    let writes_no_partition = replaced.kept_files > 0 && !replaced.is_in_place;
    let is_emptied = counters.output_records == 0 && (has_records(replaced) || writes_no_partition);
    let allows_shrinking = !comparisons.is_empty() || conditions.iter().any(|text| is_true(text));
    let (why, change) = if let Some(why) = unmet(conditions, counters, &previous(last, replaced))? {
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
         With a changed `mapper`, the same maps everything again. After a change inside a script or an image, run the \
         job anew"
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

/// Whether it compares the output's size with that of what is replaced, and reads nothing else.
fn compares_sizes(condition: &Condition) -> bool {
    let is_old_size = |path: &[String]| matches!(path, [first, rest @ ..] if first == PREVIOUS && is_size(rest));
    condition.reads().any(is_size)
        && condition.reads().any(is_old_size)
        && condition.reads().all(|path| is_size(path) || is_old_size(path))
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

fn compile(text: &str) -> Result<Condition> {
    Condition::compile(text, &field_at).map_err(|why| {
        Error::new(Reason::InvalidSpec, format!("output.expect: `{text}` is not a valid condition: {why}"))
    })
}

/// The counters as a condition sees them.
fn figures_of(counters: &Counters) -> Value {
    let mut figures = json!(counters);
    figures["calls"] = json!(counters.calls);
    figures
}

fn field_at(path: &[String]) -> Result<Field, String> {
    let path: Vec<&str> = path.iter().map(String::as_str).collect();
    let (name, above) = match path.strip_prefix(&[PREVIOUS]).unwrap_or(&path) {
        [] | [USER] => return Ok(Field::Object),
        [USER, _] => return Ok(Field::Group),
        [USER, _, _] => return Ok(Field::Number),
        [above @ .., name] => (name, above),
    };
    let all = figures_of(&Counters::default());
    let siblings = above.iter().fold(&all, |figures, name| &figures[name]);
    match siblings[name] {
        Value::Number(_) => Ok(Field::Number),
        Value::Object(_) => Ok(Field::Object),
        _ => {
            let known = siblings.as_object().into_iter().flatten().filter(|(_, value)| !value.is_array());
            let names: Vec<_> = known.map(|(name, _)| name.as_str()).collect();
            Err(format!(
                "there is no counter .{}; choose from {}. The mapper's own are .user.GROUP.NAME",
                path.join("."),
                names.join(", ")
            ))
        }
    }
}

/// Says which conditions do not hold, each with the figures that it reads.
fn unmet(conditions: &[String], counters: &Counters, previous: &Value) -> Result<Option<String>> {
    let mut all = figures_of(counters);
    all[PREVIOUS] = previous.clone();
    let mut failures = Vec::new();
    for text in conditions {
        let condition = compile(text)?;
        let mut figures = all.clone();
        let shown: Option<Vec<_>> = condition.reads().map(|path| read(&mut figures, path)).collect();
        let Some(shown) = shown else { continue };
        let verdict = match condition.holds(&figures.to_string()) {
            Ok(true) => continue,
            Ok(false) => "is false".into(),
            Err(why) => format!("cannot be computed: {why}"),
        };
        let shown = if shown.is_empty() { String::new() } else { format!(" ({})", shown.join(", ")) };
        failures.push(format!("`{text}` {verdict}{shown}"));
    }
    Ok((!failures.is_empty()).then(|| failures.join("; ")))
}

/// Describes the figure at `path`, unless it is not known. A user counter that was never raised is added as 0.
fn read(figures: &mut Value, path: &[String]) -> Option<String> {
    let mut figure = figures;
    let mut is_users = false;
    for name in path {
        figure = if is_users { &mut figure[name] } else { figure.get_mut(name).filter(|found| !found.is_null())? };
        is_users |= name == USER;
    }
    let shown = match field_at(path).ok()? {
        Field::Object => "known".into(),
        Field::Number if figure.is_null() => {
            *figure = json!(0);
            "0".into()
        }
        // In jq the sum of no numbers is null.
        Field::Group if figure.is_null() => {
            *figure = json!({"": 0});
            "empty".into()
        }
        _ => figure.to_string(),
    };
    Some(format!(".{} is {shown}", path.join(".")))
}

/// What is replaced counts, where it is known, and else what the last run did.
fn previous(last: Option<&Counters>, replaced: Replaced) -> Value {
    if replaced.files == 0 && replaced.kept_files > 0 {
        return Value::Null;
    }
    let mut previous = last.map_or(Value::Null, figures_of);
    if replaced.files > 0 || replaced.records.is_some_and(|records| records > 0) {
        previous["outputRecords"] = json!(replaced.records);
        if let Some(bytes) = replaced.bytes {
            previous["outputBytes"] = bytes.into();
        }
    }
    previous
}

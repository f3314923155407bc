//! The conditions of `output.expect` as jq filters on a job's counters.

use mapjob_jq::{Condition, Field};
use mapjob_model::{Counters, Error, Reason, Result};
use serde_json::{Value, json};

const PREVIOUS: &str = "previous";
const USER: &str = "user";

/// The path of each figure that the condition reads. It fails if the condition is not valid.
pub fn reads(text: &str) -> Result<Vec<Vec<String>>> {
    Ok(compile(text)?.reads().map(<[String]>::to_vec).collect())
}

fn compile(text: &str) -> Result<Condition> {
    Condition::compile(text, &field_at).map_err(|why| {
        Error::new(Reason::InvalidSpec, format!("output.expect: `{text}` is not a valid condition: {why}"))
    })
}

fn field_at(path: &[String]) -> Result<Field, String> {
    let path: Vec<&str> = path.iter().map(String::as_str).collect();
    let (name, above) = match path.strip_prefix(&[PREVIOUS]).unwrap_or(&path) {
        [] | [USER] => return Ok(Field::Object),
        [USER, _] => return Ok(Field::Group),
        [USER, _, _] => return Ok(Field::Number),
        [above @ .., name] => (name, above),
    };
    let all = Counters::default().figures();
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
pub fn unmet(conditions: &[String], counters: &Counters, previous: &Value) -> Result<Option<String>> {
    let mut all = counters.figures();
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

//! The names of a new table and its columns. One that the server would cut, or take for another, is refused.

use std::collections::HashMap;

use mapjob_model::{Error, Reason, Result, clip_end};

use crate::dialect::{Engine, name_parts};
use crate::engines::adapter;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::QualifiedName;

/// The ledger, and the temporary tables of an attempt, which would hide a table of the same name.
const OWN_TABLES: [&str; 4] = ["mapjob_ledger", "mapjob_stage", "mapjob_rounds", "mapjob_before"];

/// The parts of a job's `table`, and whether each is in quotes.
pub(super) fn table_parts(engine: Engine, spelling: &str) -> Result<Vec<(String, bool)>> {
    let invalid = |why: &str| Error::new(Reason::InvalidSpec, format!("its name {why}; choose another"));
    let parts = name_parts(spelling).filter(|parts| parts.len() <= 2);
    let parts =
        parts.ok_or_else(|| invalid("is neither NAME nor SCHEMA.NAME, with a dot in a part in double quotes"))?;
    if parts.last().is_some_and(|(name, _)| OWN_TABLES.contains(&&*name.to_lowercase())) {
        return Err(invalid("is that of one of MapJob's own tables"));
    }
    match parts.iter().find_map(|(name, _)| fault(engine, name)) {
        Some(why) => Err(invalid(why)),
        None => Ok(parts),
    }
}

/// What the catalog will call the table that `spelling` names, once it is created.
pub(crate) async fn name_to_be(session: &mut Session, spelling: &str) -> Outcome<QualifiedName> {
    let engine = session.engine();
    let mut parts = table_parts(engine, spelling)?;
    let table = parts.pop().unwrap_or_default();
    adapter(engine).name_to_be(session, parts.pop(), table).await?.ok_or_else(|| {
        let message = format!("its schema does not exist in {}; create that first", session.database().identity());
        Error::new(Reason::QueryFailed, message).into()
    })
}

pub(super) fn check_columns<'a>(engine: Engine, names: impl Iterator<Item = &'a String> + Clone) -> Result<()> {
    for name in names.clone() {
        let is_system = engine.system_columns.contains(&name.as_str());
        if let Some(why) = fault(engine, name).or(is_system.then_some("is that of a system column")) {
            return Err(refuse_column(name, why));
        }
    }
    check_no_twins(engine, names)
}

pub(super) fn check_no_twins<'a>(engine: Engine, names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashMap::new();
    for name in names.filter(|_| engine.ignores_case_of_columns) {
        if let Some(twin) = seen.insert(name.to_lowercase(), name) {
            return Err(refuse_column(name, &format!("is the same to the server as {twin:?}")));
        }
    }
    Ok(())
}

fn refuse_column(name: &str, why: &str) -> Error {
    let advice = r#"rename the column, as with the jq filter `{id, new: ."old name"}`"#;
    Error::new(Reason::InvalidSpec, format!("the column name {:?} {why}; {advice}", clip_end(name, 100)))
}

/// Why the server cannot keep a name as it is.
fn fault(engine: Engine, name: &str) -> Option<&'static str> {
    match name {
        "" => Some("is empty"),
        _ if name.contains('\0') => Some("holds U+0000"),
        _ => (engine.name_fault)(name),
    }
}

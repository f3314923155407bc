//! The names of a new table and its columns. One that the server would cut, or take for another, is refused.

use std::collections::HashMap;

use mapjob_model::{Error, Reason, Result, clip_end};

use crate::dialect::{Engine, name_parts};
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::QualifiedName;

/// The ledger, and the temporary tables of an attempt, which would hide a table of the same name.
const OWN_TABLES: [&str; 4] = ["mapjob_ledger", "mapjob_stage", "mapjob_rounds", "mapjob_before"];
const POSTGRES_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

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
    let (table, _) = parts.pop().unwrap_or_default();
    let sql = match (engine, parts.pop()) {
        (Engine::Postgres, None) => "SELECT current_schema(), 0".into(),
        (Engine::Postgres, Some((schema, is_quoted))) => {
            let folded = engine.literal(&if is_quoted { schema.clone() } else { schema.to_ascii_lowercase() });
            let schema = engine.literal(&schema);
            format!(
                "SELECT nspname, 0 FROM pg_namespace WHERE nspname IN ({schema}, {folded}) ORDER BY nspname <> {schema}"
            )
        }
        (Engine::MySql, schema) => format!(
            "SELECT schema_name, @@lower_case_table_names = 1 FROM information_schema.schemata WHERE schema_name = {}",
            schema.map_or("DATABASE()".into(), |(schema, _)| engine.literal(&schema))
        ),
    };
    let Some(found) = session.first(&sql).await?.filter(|found| !found.text(0).is_empty()) else {
        let message = format!("its schema does not exist in {}; create that first", session.database().identity());
        return Err(Error::new(Reason::QueryFailed, message).into());
    };
    // PostgreSQL looks a name up as it is written, or else with both parts in lower case.
    let table = match engine {
        Engine::Postgres if is_schema_folded(spelling, found.text(0)) => table.to_ascii_lowercase(),
        Engine::MySql if found.flag(1) => table.to_lowercase(),
        _ => table,
    };
    Ok((found.text(0).to_owned(), table))
}

/// Whether the table's bare name must be in lower case too, since its schema was found only so.
fn is_schema_folded(spelling: &str, schema: &str) -> bool {
    matches!(name_parts(spelling).as_deref(), Some([(written, _), (_, false)]) if written != schema)
}

pub(super) fn check_columns<'a>(engine: Engine, names: impl Iterator<Item = &'a String> + Clone) -> Result<()> {
    for name in names.clone() {
        let is_system = engine == Engine::Postgres && POSTGRES_COLUMNS.contains(&name.as_str());
        if let Some(why) = fault(engine, name).or(is_system.then_some("is that of a system column")) {
            return Err(refuse_column(name, why));
        }
    }
    check_no_twins(engine, names)
}

pub(super) fn check_no_twins<'a>(engine: Engine, names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashMap::new();
    for name in names.filter(|_| engine == Engine::MySql) {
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
    Some(match engine {
        _ if name.is_empty() => "is empty",
        _ if name.contains('\0') => "holds U+0000",
        Engine::Postgres if name.len() > 63 => "is longer than the 63 bytes that PostgreSQL keeps",
        Engine::MySql if name.chars().count() > 64 => "is longer than the 64 characters that the server allows",
        Engine::MySql if name.ends_with(|last: char| last.is_ascii_whitespace()) => "ends in white space",
        Engine::MySql if name.chars().any(|mark| mark.len_utf8() == 4) => "holds a character above U+FFFF",
        _ => return None,
    })
}

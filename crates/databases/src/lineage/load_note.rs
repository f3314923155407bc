//! The note by which a job that loads a table tells incremental jobs that read it which columns it sets.
//!
//! Splits commit in any order, so until the last has done so, any value may yet appear in those columns. Each split
//! commits the note with its rows, as a row of its run in `mapjob_ledger`. It is deleted when the run has no gap.

use serde::{Deserialize, Serialize};

use crate::engines::adapter;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::{Origin, QualifiedName};

/// What the names of the notes start with.
pub(crate) const LOAD_NOTES: &str = "loading/";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LoadNote {
    pub table: QualifiedName,
    pub columns: Vec<String>,
    /// Whether the job reads this table too.
    pub is_own_input: bool,
}

impl LoadNote {
    /// The notes that the user may read, each with its run, from the ledgers that may speak of these columns.
    pub async fn all(session: &mut Session, columns: &[Origin]) -> Outcome<Vec<(String, Self)>> {
        let engine = session.engine();
        let mut schemas = adapter(engine).ledger_schemas(session, columns).await?;
        schemas.dedup();
        let mut notes = Vec::new();
        for schema in schemas.iter().filter(|schema| !schema.is_empty()) {
            let ledger = engine.qualified(schema, "mapjob_ledger");
            let sql = format!("SELECT run, value FROM {ledger} WHERE name LIKE '{LOAD_NOTES}%'");
            let rows = session.if_allowed(async |session| session.run(&sql).await).await?.unwrap_or_default().rows;
            notes.extend(
                rows.iter().filter_map(|row| Some((row.text(0).into(), serde_json::from_str(row.text(1)).ok()?))),
            );
        }
        Ok(notes)
    }

    pub fn sets(&self, origin: &Origin) -> bool {
        self.table == origin.table && self.columns.iter().any(|column| column.eq_ignore_ascii_case(&origin.column))
    }
}

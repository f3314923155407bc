//! The rows that an incremental job has written in the table that it reads.
//!
//! A write may raise a row's cursor, as by a trigger. So the commit notes a digest of the row as it leaves it, and
//! later runs pass over a row that still has that digest. A note is a row of `mapjob_ledger`, with the cursor as value.

use serde::{Deserialize, Serialize};

use crate::catalog;
use crate::database::Database;
use crate::dialect::Engine;
use crate::failure::{Class, Outcome};
use crate::session::Session;
use crate::sql_type::SqlType;
use crate::table::Column;

const LEDGER: &str = "mapjob_ledger";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct OwnWrites {
    /// The ledger's schema, which need not be the default of the input's connection.
    schema: String,
    /// The name under which the ledger keeps the notes of one history.
    pub run: String,
}

impl OwnWrites {
    /// The notes that bear on rows above `mark`, if there are any. With `may_forget`, the others are deleted.
    pub async fn find(
        output: &Database,
        run: &str,
        cursor: &Column,
        mark: Option<&str>,
        may_forget: bool,
    ) -> Outcome<Option<Self>> {
        let engine = output.engine();
        let mut session = Session::connect(output).await?;
        session.run(engine.begin_on_notes).await?;
        let ledger = match catalog::table(&mut session, LEDGER, false).await {
            Err(failure) if failure.class == Class::NoTable => return Ok(None),
            ledger => ledger?,
        };
        // There is a note for each row of a run.
        session.deadline = None;
        let of_run = format!("run = {}", engine.literal(run));
        if may_forget {
            // With no mark the job starts over, and all rows are new to it.
            let is_passed = mark.map_or("TRUE".into(), |mark| {
                let [value, mark] = ["value", &engine.literal(mark)].map(|text| comparable(engine, cursor, text));
                format!("CASE WHEN {of_run} THEN {value} <= {mark} END")
            });
            session.run(&format!("DELETE FROM {LEDGER} WHERE {of_run} AND {is_passed}; COMMIT")).await?;
        }
        let note = session.first(&format!("SELECT 1 FROM {LEDGER} WHERE {of_run} LIMIT 1")).await?;
        let schema = ledger.resolved.filter(|_| note.is_some() && mark.is_some());
        Ok(schema.map(|(schema, _)| Self { schema, run: run.into() }))
    }

    /// The condition that leaves out the noted rows.
    pub fn absent(&self, engine: Engine, digest: &str) -> String {
        is_not_noted(engine, &engine.qualified(&self.schema, LEDGER), &self.run, digest)
    }
}

/// The inner query keeps the names of the ledger's columns from hiding those in `digest`. The fence has the server
/// look each row up: by its statistics there are no notes, and it would compare every row with all of them.
pub(crate) fn is_not_noted(engine: Engine, ledger: &str, run: &str, digest: &str) -> String {
    format!(
        "NOT EXISTS (SELECT 1 FROM (SELECT name AS mapjob_note FROM {ledger} WHERE run = {}) AS mapjob_notes \
         WHERE mapjob_note = {digest}{})",
        engine.literal(run),
        engine.subquery_fence
    )
}

/// A cursor's value from its text. Sessions print an instant in UTC, so its zone can be dropped.
fn comparable(engine: Engine, cursor: &Column, text: &str) -> String {
    let as_type = match cursor.kind {
        SqlType::Date | SqlType::Timestamp | SqlType::TimestampTz => engine.time_type,
        _ => engine.number_type,
    };
    format!("CAST({text} AS {as_type})")
}

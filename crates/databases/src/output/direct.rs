//! Rows that go straight into a table of PostgreSQL, with no stage. They are part of the attempt's transaction, so no one
//! sees them before its last step commits.

use mapjob_model::spec::OnConflict;

use super::TableOutput;
use crate::dialect::Engine;
use crate::failure::Outcome;
use crate::postgres::MONEY;
use crate::session::Session;
use crate::table::Table;

/// Whether COPY does to the table just what a move from the stage would. If so, it readies the session.
pub(super) async fn begin(output: &TableOutput, session: &mut Session, table: &Table) -> Outcome<bool> {
    let engine = output.engine();
    let has_money = table.columns.iter().any(|column| column.form == MONEY);
    if engine != Engine::Postgres || output.0.on_conflict != OnConflict::Fail || has_money {
        return Ok(false);
    }
    // A foreign key counts as a trigger. It would be checked after each batch, and not after the split.
    let is_plain = format!(
        "SELECT 1 FROM pg_class WHERE oid = {}::regclass AND relkind = 'r' AND has_table_privilege(oid, 'INSERT') \
         AND NOT (relhastriggers OR relhasrules OR relrowsecurity)",
        engine.literal(&table.sql)
    );
    if session.first(&is_plain).await?.is_none() {
        return Ok(false);
    }
    // A batch cannot be tried again, so it waits for a lock as long as for any outage.
    if output.0.database.outages.are_waited_for() {
        session.run(&output.lock_timeout(0_u32)).await?;
    }
    Ok(true)
}

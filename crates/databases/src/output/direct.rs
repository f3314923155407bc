//! Rows that go straight into a table, with no stage. They are part of the attempt's transaction, so no one sees them
//! before its last step commits.

use std::time::Duration;

use mapjob_model::spec::OnConflict;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::batch::Batch;
use super::halving::Halving;
use super::{SILENCE_SECONDS, TableOutput};
use crate::dialect::Engine;
use crate::failure::Outcome;
use crate::postgres::MONEY;
use crate::session::Session;
use crate::sql_type::SqlType;
use crate::table::{Column, Table};

/// Whether a load does to the table just what a move from the stage would. If so, it readies the session.
pub(super) async fn begin(output: &TableOutput, session: &mut Session, table: &Table) -> Outcome<bool> {
    let engine = output.engine();
    let has_money = table.columns.iter().any(|column| column.form == MONEY);
    let Some((schema, name)) = table.resolved.as_ref() else { return Ok(false) };
    if output.0.on_conflict != OnConflict::Fail || has_money {
        return Ok(false);
    }
    let [schema, name] = [schema, name].map(|part| engine.literal(part));
    let is_plain = match engine {
        // A foreign key counts as a trigger. It would be checked after each batch, and not after the split.
        Engine::Postgres => format!(
            "SELECT 1 FROM pg_class WHERE oid = {}::regclass AND relkind = 'r' AND has_table_privilege(oid, 'INSERT') \
             AND NOT (relhastriggers OR relhasrules OR relrowsecurity)",
            engine.literal(&table.sql)
        ),
        // A trigger or a foreign key would lock rows of other tables while the split is read. A second unique index locks
        // the gaps beside deleted rows, on which splits would deadlock.
        Engine::MySql => format!(
            "SELECT 1 FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM information_schema.triggers \
             WHERE event_object_schema = {schema} AND event_object_table = {name}) \
             AND NOT EXISTS (SELECT 1 FROM information_schema.referential_constraints \
             WHERE constraint_schema = {schema} AND table_name = {name}) \
             AND NOT EXISTS (SELECT 1 FROM information_schema.statistics \
             WHERE table_schema = {schema} AND table_name = {name} AND non_unique = 0 AND index_name <> 'PRIMARY')"
        ),
    };
    if session.first(&is_plain).await?.is_none() {
        return Ok(false);
    }
    // A batch cannot be tried again, so it waits for a lock as long as for any outage.
    if output.0.database.outages.are_waited_for() {
        session.run(&output.lock_timeout(engine.pick(0_u32, 1 << 26))).await?;
    }
    if engine == Engine::MySql {
        session.run(&format!("{}; BEGIN", output.guard())).await?;
    }
    Ok(true)
}

/// Whether LOAD DATA reads the batch's values as INSERT does. After a NULL that a column refuses, MySQL may refuse the next
/// INSERT's value too.
pub(super) fn suits_load_data(table: &Table, batch: &Batch) -> bool {
    let is_bare = |column: &Column| column.declared.starts_with("bit") || column.declared.starts_with("year");
    let is_text = !table.columns.iter().any(|column| column.kind == SqlType::Bytes || is_bare(column));
    is_text && batch.target.direct.is_some() && !batch.has_stray_null
}

/// Shows MySQL that the client is alive, until the sender of `wanted` is dropped. The server ends a frozen one, which frees
/// its rows.
pub(super) async fn keep_alive(session: &mut Session, mut wanted: oneshot::Receiver<()>) -> Outcome<()> {
    while timeout(Duration::from_secs(SILENCE_SECONDS.into()) / 5, &mut wanted).await.is_err() {
        session.run("DO 0").await?;
    }
    Ok(())
}

/// Finds by halving the row of a batch, from 1, that MySQL has refused without naming it. It undoes only a statement that
/// fails, so the transaction must not be committed afterwards.
pub(super) async fn refused_row(session: &mut Session, batch: &Batch) -> Option<u64> {
    let mut search = Halving::of(0..batch.numbers.len(), true);
    loop {
        let piece = search.next_piece()?;
        match session.load(&batch.target, batch.text_of(piece.clone())).await {
            Err(failure) if !failure.is_about_value() => return None,
            Err(_) if let Some(at) = search.narrow(piece) => return Some(at as u64 + 1),
            _ => {}
        }
    }
}

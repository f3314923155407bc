//! Rows that go straight into a table, with no stage. They are part of the attempt's transaction, so no one sees them
//! before its last step commits.

use std::time::Duration;

use mapjob_model::spec::OnConflict;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::batch::Batch;
use super::halving::Halving;
use super::{SILENCE_SECONDS, TableOutput};
use crate::engines::adapter;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::Table;

/// Whether a load does to the table just what a move from the stage would. If so, it readies the session.
pub(super) async fn begin(output: &TableOutput, session: &mut Session, table: &Table) -> Outcome<bool> {
    let engine = output.engine();
    if output.0.on_conflict != OnConflict::Fail
        || table.resolved.is_none()
        || !adapter(engine).takes_rows_directly(session, table).await?
    {
        return Ok(false);
    }
    // A batch cannot be tried again, so it waits for a lock as long as for any outage.
    if output.0.database.outages.are_waited_for() {
        session.run(&output.lock_timeout(engine.longest_lock_timeout)).await?;
    }
    if !engine.stages_in_transaction {
        session.run(&format!("{}; BEGIN", output.guard())).await?;
    }
    Ok(true)
}

/// Shows the server that the client is alive, until the sender of `wanted` is dropped. The server ends a frozen one,
/// which frees its rows.
pub(super) async fn keep_alive(session: &mut Session, mut wanted: oneshot::Receiver<()>) -> Outcome<()> {
    while timeout(Duration::from_secs(SILENCE_SECONDS.into()) / 5, &mut wanted).await.is_err() {
        session.run(session.engine().ping).await?;
    }
    Ok(())
}

/// Finds by halving the row of a batch, from 1, that the server has refused without naming it. It undoes only a
/// statement that fails, so the transaction must not be committed afterwards.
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

//! Finds by halving the records that only the server can tell do not fit, and keeps them out of the stage.

use std::collections::HashSet;

use bytes::Bytes;
use mapjob_mapper::internal::Misfits;
use mapjob_model::spec::OnConflict;

use super::batch::{Batch, Batcher, STAGE, not_fitting};
use super::halving::Halving;
use super::moves::{Method, Moves};
use crate::dialect::list;
use crate::failure::{Failure, Outcome};
use crate::protocol::Target;
use crate::session::Session;

/// Loads rows into the stage. After a failure the stage is as it was, and the session can go on.
pub(super) async fn try_load(session: &mut Session, stage: &Target, rows: Bytes) -> Outcome<()> {
    // Each statement may be a transaction until the last step.
    if !session.engine().stages_in_transaction {
        return session.load(stage, rows).await;
    }
    session.run("SAVEPOINT load").await?;
    match session.load(stage, rows).await {
        Ok(()) => session.run("RELEASE load").await.map(drop),
        Err(failure) if failure.is_about_value() => {
            session.run("ROLLBACK TO load; RELEASE load").await.and(Err(failure))
        }
        failed => failed,
    }
}

/// Takes the records that the server refuses out of one batch.
pub(super) struct MisfitSearch<'a> {
    pub session: &'a mut Session,
    pub staged: &'a mut Batcher,
    pub misfits: &'a mut Misfits,
}

impl MisfitSearch<'_> {
    /// Loads what the stage takes of a batch that it has refused. Those that it does not take are no suspects any more.
    pub async fn load(&mut self, batch: &mut Batch) -> Outcome<()> {
        let mut search = Halving::of(0..batch.numbers.len(), true);
        while let Some(piece) = search.next_piece() {
            match try_load(self.session, &batch.target, batch.text_of(piece.clone())).await {
                Err(failure) if !failure.is_about_value() => return Err(failure),
                Err(failure) if let Some(at) = search.narrow(piece) => {
                    let number = batch.numbers[at];
                    batch.suspects.values_mut().for_each(|suspects| suspects.retain(|suspect| *suspect != number));
                    self.leave_out(number, failure)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Removes the loaded records that have no value for a required column. A trigger may give one, so they are moved
    /// for a trial. `is_in_place` says that they only update rows.
    pub async fn remove_nulls(&mut self, batch: &Batch, on_conflict: OnConflict, is_in_place: bool) -> Outcome<()> {
        let engine = self.session.engine();
        if engine.stage_needs_indexes && !batch.suspects.is_empty() {
            self.session.run(&format!("CREATE INDEX IF NOT EXISTS mapjob_number ON {STAGE} (number)")).await?;
        }
        let (begin, undo) = match engine.stages_in_transaction {
            true => ("SAVEPOINT trial", "ROLLBACK TO trial; RELEASE trial"),
            false => ("BEGIN", "ROLLBACK"),
        };
        for (&layout, numbers) in batch.suspects.iter().rev() {
            let mut search = Halving::of(0..numbers.len(), false);
            while let Some(piece) = search.next_piece() {
                let rows = format!("s.number IN ({})", list(numbers[piece.clone()].iter().map(u64::to_string)));
                let method = if is_in_place { Method::Update } else { Method::Insert };
                let trial = Moves::of_some(engine, self.staged, on_conflict, method, (layout, rows));
                self.session.run(begin).await?;
                let failure = match trial.run(self.session, 1..=self.staged.lines).await {
                    Err(failure) if !failure.is_about_data() => return Err(failure),
                    tried => tried.err(),
                };
                self.session.run(undo).await?;
                let Some(failure) = failure else { continue };
                let Some(at) = search.narrow(piece) else { continue };
                // Only the last step can tell whether another constraint holds.
                if !failure.is_of_null {
                    return Ok(());
                }
                self.session.run(&format!("DELETE FROM {STAGE} WHERE number = {}", numbers[at])).await?;
                self.leave_out(numbers[at], failure)?;
            }
        }
        Ok(())
    }

    fn leave_out(&mut self, number: u64, failure: Failure) -> Outcome<()> {
        self.staged.rows -= 1;
        self.staged.has_lost_rows = true;
        let why = match failure.column.and_then(|at| self.staged.table.columns.get(at)) {
            Some(column) => format!("column {:?}: {}", column.name, failure.error.message),
            None => failure.error.message,
        };
        Ok(self.misfits.add(number, not_fitting(&why))?)
    }
}

/// Forgets the layouts and columns that only records which were left out have had. MySQL refuses a statement that
/// sets no required column even if it has no rows.
pub(super) async fn forget_unused(session: &mut Session, staged: &mut Batcher) -> Outcome<()> {
    let used = session.run(&format!("SELECT DISTINCT layout FROM {STAGE}")).await?.rows;
    let used: HashSet<usize> = used.iter().map(|row| row.number(0)).collect();
    staged.layouts.retain(|_, number| used.contains(number));
    for (at, seen) in staged.seen.iter_mut().enumerate() {
        *seen &= staged.layouts.keys().any(|layout| layout[at]);
    }
    Ok(())
}

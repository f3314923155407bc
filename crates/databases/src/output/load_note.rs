//! Writing and deleting a run's [`LoadNote`]s.

use mapjob_model::Result;
use sha2::{Digest, Sha256};

use super::batch::Batcher;
use super::{TableOutput, ledger};
use crate::failure::Outcome;
use crate::lineage::load_note::{LOAD_NOTES, LoadNote};
use crate::session::Session;

/// Other splits wait for this row until the transaction ends, so it is the last that a split writes.
pub(super) async fn write(session: &mut Session, run: &str, staged: &Batcher, is_own_input: bool) -> Outcome<()> {
    let set = staged.table.columns.iter().zip(&staged.seen).filter(|(column, seen)| **seen && column.may_be_cursor());
    let columns: Vec<_> = set.map(|(column, _)| column.name.clone()).collect();
    let Some(table) = staged.table.resolved.clone().filter(|_| !columns.is_empty()) else { return Ok(()) };
    let note = serde_json::json!(LoadNote { table, columns, is_own_input }).to_string();
    let name = format!("{LOAD_NOTES}{}", hex::encode(&Sha256::digest(&note)[..12]));
    ledger::insert(session, run, &name, note.as_bytes(), false).await.map(drop)
}

impl TableOutput {
    /// Whether a value of this name in the ledger tells the table's readers of an unfinished load.
    pub fn is_load_note(name: &str) -> bool {
        name.starts_with(LOAD_NOTES)
    }

    /// Tells the table's readers that the run has no gap. Fails as `Superseded` unless `owner` owns it.
    pub async fn end_load(&self, run: &str, owner: &[u8]) -> Result<()> {
        let mut session = self.begin().await?;
        ledger::check_owner(&mut session, run, owner).await?;
        let run = self.engine().literal(run);
        session.run(&format!("DELETE FROM mapjob_ledger WHERE run = {run} AND name LIKE '{LOAD_NOTES}%'")).await?;
        self.end(session).await
    }
}

//! What every kind of output has: a ledger, and files that are uploaded with a split and made visible after its claim.
//!
//! A folder's parts are such files. So are bad records, whatever the output.

use std::sync::Arc;

use mapjob_connectors::{Staged, Store};
use mapjob_model::Result;

use super::bad_records::BadRecordsOutput;
use super::names::owners_suffix;
use super::removal::Removal;
use super::unfinished;
use super::uploads::{Uploads, where_allowed};
use crate::ledger::{Ledger, Owner, RunLedger, Slot};

pub struct Output {
    /// As the job names it, for messages.
    pub name: String,
    /// How to run a job that cannot continue an earlier one, for messages.
    pub start_over_advice: &'static str,
    pub ledger: Arc<dyn Ledger>,
    pub bad_records: BadRecordsOutput,
    /// Where its parts are, if it has any.
    pub folder: Option<Arc<dyn Store>>,
    pub partition_by: Vec<String>,
}

impl Output {
    /// The records of the owner's run.
    pub fn run_of(&self, owner: &Owner) -> RunLedger {
        RunLedger::new(self.ledger.clone(), owner.clone())
    }

    /// Whether it holds files, which a later run can remove.
    pub fn writes_files(&self) -> bool {
        self.folder.is_some()
    }

    /// What this owner's attempts put after the split's number in a name. It is asked once the plan is stored.
    ///
    /// A run that replaces its own input must not overwrite it, in case a split has to be mapped again.
    pub async fn name_suffix(&self, ledger: &RunLedger) -> Result<String> {
        let owner = &ledger.owner;
        let Some(folder) = self.folder.as_ref().filter(|_| owner.since > 1) else { return Ok(String::new()) };
        let needs_own = owner.is_in_place() || Removal::any_is_open(&**folder).await?;
        Ok(if needs_own { owners_suffix(owner.since) } else { String::new() })
    }

    /// What is still to be published once the slot is claimed.
    pub async fn uploads(&self, slot: &Slot) -> Result<Uploads> {
        let mut uploads = self.parts(slot.files.iter().cloned());
        uploads.0.extend(self.bad_records.uploads(slot).await?.0);
        Ok(uploads)
    }

    fn parts(&self, files: impl IntoIterator<Item = Staged>) -> Uploads {
        self.folder.as_ref().map(|folder| Uploads::in_folder(folder, files)).unwrap_or_default()
    }

    /// Deals with a claim of which an upload is gone. Returns whether its split is committed all the same.
    pub async fn recover_split(&self, slot: &Slot) -> Result<bool> {
        if !self.writes_files() {
            tracing::warn!(split = slot.receipt.split, "the rows are committed, but the file of bad records is gone");
            return Ok(true);
        }
        // The others are aborted, so that a slow publisher cannot put one of them over the next generation's.
        self.uploads(slot).await?.abort().await.map(|()| false)
    }

    /// Aborts the unfinished uploads of fenced attempts, so that nothing more can be published.
    pub async fn abort_uploads(&self, ledger: &RunLedger) -> Result<()> {
        let mut uploads = self.bad_records.unfinished(&ledger.owner.run).await?;
        if let Some(folder) = &self.folder {
            uploads.0.extend(unfinished::of_jobs(folder, &ledger.owner, &self.partition_by).await?.0);
        }
        if uploads.is_empty() || !ledger.check_no_attempts().await? {
            return Ok(());
        }
        where_allowed(uploads.abort().await)
    }

    /// Removes what was published of claims that were lost. The run is closed, and its uploads are aborted.
    pub async fn withdraw(&self, ledger: &RunLedger, lost: &[Slot]) -> Result<()> {
        let mut visible = Uploads::default();
        for slot in lost {
            visible.0.extend(self.uploads(slot).await?.by_visibility().await?.0.0);
        }
        self.remove(ledger, visible).await
    }

    /// Removes the parts of these names, which the closed run has replaced.
    pub async fn remove_replaced(&self, ledger: &RunLedger, names: &[String]) -> Result<()> {
        self.remove(ledger, self.parts(names.iter().cloned().map(Staged::named))).await
    }

    pub(super) async fn remove(&self, closed: &RunLedger, files: Uploads) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let mut removal = Removal::after_closing(&**folder, closed);
        for batch in files.0.chunks(1000) {
            removal.delete(&Uploads(batch.to_vec())).await?;
        }
        removal.finish().await
    }
}

//! Deleting files whose names a later attempt may use.
//!
//! A DELETE cannot be fenced: one from a stalled process, or one that timed out, may arrive at any time. So a removal
//! writes a record, then checks that no attempt can be under way, and only then deletes. The record goes once the
//! store has answered every DELETE. An owner looks for such records after it has fenced all earlier removals, and if it
//! finds one, gives its files names that no one has deleted.

use mapjob_connectors::{Deletion, Store};
use mapjob_model::Result;
use serde_json::json;

use crate::ledger::{PlanRecord, RunLedger, encode};
use crate::output::uploads::Uploads;

const RECORDS: &str = "_mapjob/removals/";

pub struct Removal<'a> {
    folder: &'a dyn Store,
    ledger: &'a RunLedger,
    /// The key of its record, once it has one.
    record: Option<String>,
    deletion: Deletion,
    /// Whether a stored plan fences it, as a raised epoch does. Two operators of one job share an epoch.
    ends_at_plan: bool,
}

impl<'a> Removal<'a> {
    /// For a run that has no plan yet.
    pub fn before_planning(folder: &'a dyn Store, ledger: &'a RunLedger) -> Self {
        Self { ends_at_plan: true, ..Self::after_closing(folder, ledger) }
    }

    /// For a run whose attempts are fenced.
    pub fn after_closing(folder: &'a dyn Store, ledger: &'a RunLedger) -> Self {
        Self { folder, ledger, record: None, deletion: Deletion::Answered, ends_at_plan: false }
    }

    pub async fn any_is_open(folder: &dyn Store) -> Result<bool> {
        Ok(!folder.first_keys(RECORDS, 1).await?.is_empty())
    }

    /// False if another operator of this job has done the work, and nothing more is to be deleted.
    pub async fn delete(&mut self, files: &Uploads) -> Result<bool> {
        if files.is_empty() {
            return Ok(true);
        }
        if self.record.is_none() {
            let owner = &self.ledger.owner;
            let key = format!("{RECORDS}{:08}-{:016x}.json", owner.epoch, fastrand::u64(..));
            self.folder.put(&key, encode(&json!({ "job": owner.job }))?).await?;
            self.record = Some(key);
        }
        let may_go_on = self.may_go_on().await;
        if may_go_on != Ok(true) {
            return self.finish().await.and(may_go_on);
        }
        if files.delete().await? == Deletion::MayRecur {
            self.deletion = Deletion::MayRecur;
        }
        Ok(true)
    }

    /// A removal that is dropped or has failed leaves its record for good.
    pub async fn finish(&mut self) -> Result<()> {
        match self.record.take() {
            Some(key) if self.deletion == Deletion::Answered => self.folder.delete(&key).await,
            _ => Ok(()),
        }
    }

    async fn may_go_on(&self) -> Result<bool> {
        self.ledger.check().await?;
        Ok(!self.ends_at_plan || self.ledger.get(PlanRecord::NAME).await?.is_none())
    }
}

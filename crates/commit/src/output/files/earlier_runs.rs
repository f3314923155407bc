//! The runs that a `Replace` displaces, and the removal of their files.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use mapjob_connectors::Store;
use mapjob_model::Result;

use super::removal::Removal;
use crate::ledger::{FolderLedger, RunLedger, Slot};
use crate::output::bad_records::BadRecordsOutput;
use crate::output::uploads::{AT_ONCE, Uploads};

/// A removal checks that it is still wanted after the files of this many slots.
const SLOTS_PER_BATCH: usize = 64;

pub struct EarlierRuns<'a> {
    folder: &'a Arc<dyn Store>,
    bad_records: &'a BadRecordsOutput,
    /// The keys of all their records.
    records: Vec<String>,
}

impl<'a> EarlierRuns<'a> {
    /// The runs before that of `ledger`. With `None`, all runs.
    pub async fn list(
        folder: &'a Arc<dyn Store>,
        bad_records: &'a BadRecordsOutput,
        ledger: Option<&RunLedger>,
    ) -> Result<Self> {
        let mut records = folder.keys(FolderLedger::RUNS).await?;
        if let Some(ledger) = ledger {
            let own = format!("{}{}/", FolderLedger::RUNS, ledger.owner.run);
            records.retain(|key| !key.starts_with(&own));
            // Without this, the listing could hold a later run.
            ledger.check().await?;
        }
        Ok(Self { folder, bad_records, records })
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Their slots of every generation. One that has vanished is passed over, since its files were removed before it.
    pub fn slots(&self) -> BoxStream<'_, Result<Slot>> {
        let read = move |place: usize| async move {
            let key = &self.records[place];
            let name = FolderLedger::parse_key(key).map(|(_, name)| name).filter(|name| name.starts_with(Slot::FOLDER));
            let Some(name) = name else { return Ok(None) };
            self.folder.get(key).await?.map(|bytes| Slot::decode(name, &bytes)).transpose()
        };
        let slots = futures::stream::iter(0..self.records.len()).map(read).buffered(2 * AT_ONCE);
        slots.try_filter_map(|slot| std::future::ready(Ok(slot))).boxed()
    }

    pub async fn bad_records_of(&self, slot: &Slot) -> Result<Uploads> {
        self.bad_records.uploads(slot).await
    }

    /// Removes their files, but for those that `stays` names. Returns whether none is left.
    pub async fn remove(&self, mut removal: Removal<'_>, stays: &(dyn Fn(&str) -> bool + Sync)) -> Result<bool> {
        let mut any_stays = false;
        let mut batches = self.slots().chunks(SLOTS_PER_BATCH);
        while let Some(batch) = batches.next().await {
            let (mut all, mut doomed) = (Uploads::default(), Uploads::default());
            for slot in batch {
                let slot = slot?;
                let bad_records = self.bad_records_of(&slot).await?;
                all.0.extend(bad_records.0.clone());
                doomed.0.extend(bad_records.0);
                for file in slot.files {
                    all.0.push((self.folder.clone(), file.clone()));
                    if stays(&file.key) { any_stays = true } else { doomed.0.push((self.folder.clone(), file)) }
                }
            }
            // An attempt that was fenced between its claim and its publishing must not put its file back.
            all.abort().await?;
            if !removal.delete(&doomed).await? {
                return Ok(false);
            }
        }
        removal.finish().await.map(|()| !any_stays)
    }

    /// Deletes their records, which is the last step: an interrupted removal starts again from them.
    /// No later run has these keys, so a late DELETE of one does no harm.
    pub async fn forget(&self) -> Result<()> {
        let delete = move |place: usize| self.folder.delete(&self.records[place]);
        futures::stream::iter(0..self.records.len()).map(delete).buffer_unordered(AT_ONCE).try_collect().await
    }
}

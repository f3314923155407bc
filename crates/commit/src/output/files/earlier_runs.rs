//! The runs that a `Replace` displaces, and the removal of their files.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use mapjob_connectors::{Staged, Store};
use mapjob_model::Result;

use super::deleted_parts;
use super::inventory::{self, Inventory, OldFile};
use crate::history::{Kind, OutputFile, entries_of, epoch_of};
use crate::ledger::{BadRecordsFile, FolderLedger, IncrementalRun, RunLedger, Slot, decode};
use crate::output::bad_records::BadRecordsOutput;
use crate::output::removal::Removal;
use crate::output::uploads::{AT_ONCE, Uploads, next_batch};

/// A removal checks that it is still wanted after this many files.
const FILES_PER_BATCH: usize = 256;

pub struct EarlierRuns<'a> {
    folder: &'a Arc<dyn Store>,
    bad_records: &'a BadRecordsOutput,
    /// That of the run which displaces them.
    ledger: Option<RunLedger>,
    /// The keys of all their records.
    records: Vec<String>,
    /// How many of them are read at once.
    at_once: usize,
}

impl<'a> EarlierRuns<'a> {
    /// The runs before that of `ledger`. With `None`, all runs.
    pub async fn list(
        folder: &'a Arc<dyn Store>,
        bad_records: &'a BadRecordsOutput,
        ledger: Option<&RunLedger>,
    ) -> Result<Self> {
        let (mut records, at_once) = FolderLedger::list(&**folder, FolderLedger::RUNS).await?;
        if let Some(ledger) = ledger {
            let own = format!("{}{}/", FolderLedger::RUNS, ledger.owner.run);
            records.retain(|key| !key.starts_with(&own));
            // Without this, the listing could hold a later run.
            ledger.check().await?;
        }
        Ok(Self { folder, bad_records, ledger: ledger.cloned(), records, at_once })
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Their slots of every generation, and one for each file that a history or an inventory holds. A record that has
    /// vanished is passed over, since its files were removed or added to one of those before it.
    fn slots(&self) -> BoxStream<'_, Result<Slot>> {
        let read = move |place: usize| self.slots_in(&self.records[place]);
        let slots = futures::stream::iter(0..self.records.len()).map(read).buffered(self.at_once);
        slots.map_ok(|slots| futures::stream::iter(slots.into_iter().map(Ok))).try_flatten().boxed()
    }

    async fn slots_in(&self, key: &str) -> Result<Vec<Slot>> {
        let Some((_, name)) = FolderLedger::parse_key(key) else { return Ok(Vec::new()) };
        let name = IncrementalRun::number_in(name).and(name.split_once('/')).map_or(name, |(_, rest)| rest);
        let is_slot = name.starts_with(Slot::FOLDER);
        let lists_outputs = epoch_of(name).is_some() && Kind::Outputs.has_page(name);
        let is_inventory = name.starts_with(inventory::FOLDER);
        if !is_slot && !lists_outputs && !is_inventory {
            return Ok(Vec::new());
        }
        match self.folder.get(key).await? {
            None => Ok(Vec::new()),
            Some(bytes) if is_slot => Ok(vec![Slot::decode(name, &bytes)?]),
            Some(bytes) if is_inventory => Ok(decode::<Vec<_>>(name, &bytes)?.into_iter().map(slot_of_old).collect()),
            Some(bytes) => Ok(entries_of(name, &bytes)?.into_iter().filter_map(slot_of_output).collect()),
        }
    }

    /// The files of theirs that are there. `aborts` first makes sure that no claim of theirs can add one.
    pub async fn inventory(&self, aborts: bool) -> Result<Inventory> {
        let mut recorded = Vec::new();
        let mut slots = self.slots();
        while let batch = next_batch(&mut slots, FILES_PER_BATCH).await?
            && !batch.is_empty()
        {
            if aborts {
                self.abort_claims(&batch).await?;
            }
            for slot in batch {
                let counts = slot.records_of_files();
                let parts = slot.files.into_iter().zip(counts).map(|(file, records)| (file, records, None));
                let bad_records = slot.bad_records.map(|kept| (kept.file, None, Some(kept.folder.into())));
                recorded.extend(parts.chain(bad_records).map(|(file, records, folder)| OldFile {
                    name: file.key.into(),
                    bytes: file.size,
                    records,
                    folder,
                    ..OldFile::default()
                }));
            }
        }
        let mut inventory = Inventory::of(&**self.folder, recorded).await?;
        if let Some(ledger) = &self.ledger {
            let deleted = deleted_parts::find(&**self.folder, ledger, &inventory).await?;
            inventory.0.extend(deleted);
        }
        Ok(inventory)
    }

    /// An attempt that was fenced between its claim and its publishing must not put its file back.
    async fn abort_claims(&self, slots: &[Slot]) -> Result<()> {
        let mut uploads = Uploads::in_folder(self.folder, slots.iter().flat_map(|slot| slot.files.clone()));
        for slot in slots {
            uploads.0.extend(self.bad_records.uploads(slot).await?.0);
        }
        uploads.0.retain(|(_, file)| !file.upload.is_empty());
        uploads.abort().await
    }

    /// Removes their files, but for those that `stays` names. Returns whether none is left.
    pub async fn remove(&self, mut removal: Removal<'_>, stays: &(dyn Fn(&str) -> bool + Sync)) -> Result<bool> {
        let mut any_stays = false;
        let mut slots = self.slots();
        while let batch = next_batch(&mut slots, FILES_PER_BATCH).await?
            && !batch.is_empty()
        {
            self.abort_claims(&batch).await?;
            let mut doomed = Uploads::default();
            for slot in batch {
                doomed.0.extend(self.bad_records.uploads(&slot).await?.0);
                for file in slot.files {
                    if stays(&file.key) { any_stays = true } else { doomed.0.push((self.folder.clone(), file)) }
                }
            }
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

/// A history keeps no upload of its files, which were all published.
fn slot_of_output((name, output): (String, OutputFile)) -> Option<Slot> {
    let OutputFile { folder, records, is_folder, .. } = output;
    let file = OldFile { name: name.into(), records, folder: folder.map(Into::into), ..OldFile::default() };
    (!is_folder).then(|| slot_of_old(file))
}

fn slot_of_old(old: OldFile) -> Slot {
    let file = Staged { size: old.bytes, ..Staged::named(old.name.into()) };
    match old.folder {
        Some(folder) => Slot { bad_records: Some(BadRecordsFile { folder: folder.into(), file }), ..Slot::default() },
        None => Slot { files: vec![file], file_records: old.records.into_iter().collect(), ..Slot::default() },
    }
}

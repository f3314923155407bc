use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use mapjob_connectors::{Staged, Store};
use mapjob_formats::WriteOptions;
use mapjob_mapper::internal::lock;
use mapjob_model::spec::{FileOutput, Format};
use mapjob_model::{Error, Reason, Result};

use super::dataset::DatasetUploads;
use super::earlier_runs::EarlierRuns;
use super::inventory::{self, Inventory, OldFile};
use super::{existing, finished_runs, in_place, manifest, nesting};
use crate::history::{History, OutputFile, Pages};
use crate::job::Job;
use crate::ledger::{FolderLedger, Owner, PublicationState, Replaces, RunLedger, Slot, StoredPlan, encode};
use crate::output::bad_records::BadRecordsOutput;
use crate::output::committer::{
    Check, Committed, CommittedFile, JobSetup, MapOutput, OutputCommitter, PendingSplit, Replaced, Replacement,
};
use crate::output::counted::Counted;
use crate::output::handle::Output;
use crate::output::names::{SUCCESS, check_distinct, part_name};
use crate::output::removal::Removal;
use crate::output::uploads::{SharedUpload, Uploads, copy_all};
use crate::stores::Stores;

/// A split's files are uploaded unseen, named in its slot, and then published one by one.
pub struct FileOutputCommitter {
    job: Arc<Job>,
    folder: Arc<dyn Store>,
    output: Output,
}

impl FileOutputCommitter {
    pub async fn connect(job: &Arc<Job>, files: &FileOutput) -> Result<Self> {
        let stores = Stores::of_output(job.clone());
        Ok(Self::new(job, files, stores.folder(&files.path).await?, BadRecordsOutput::of(job)))
    }

    pub fn new(job: &Arc<Job>, files: &FileOutput, folder: Arc<dyn Store>, bad_records: BadRecordsOutput) -> Self {
        let output = Output {
            name: files.path.clone(),
            start_over_advice: "start over with `ifExists: Replace`",
            ledger: Arc::new(FolderLedger(folder.clone())),
            bad_records,
            folder: Some(folder.clone()),
            partition_by: files.partition_by.clone(),
        };
        Self { job: job.clone(), folder, output }
    }

    fn write_parts(&self, number: &str, output: &dyn MapOutput) -> Result<PendingFiles> {
        let mut options = WriteOptions::new(&self.job.spec)?;
        // The output's own folders may hold the only copy of a column.
        if !in_place::names_output(&self.job.spec, &*self.folder) {
            options = options.leaving_out(output.folder_columns());
        }
        if options.divides() {
            let uploads = DatasetUploads::new(&*self.folder, number, options.extension(), output.meter());
            let mut writer =
                mapjob_formats::open_dataset(&options, &uploads, output.scratch(), output.meter().reporter)?;
            output.write_records(&mut *writer, options.takes_rows())?;
            let (files, records) = uploads.take();
            return Ok(PendingFiles { files, records });
        }
        let part = SharedUpload::default();
        part.begin(self.folder.upload(&part_name(number, &options.extension()))?);
        let sink = Box::new(Counted { inner: part.clone(), meter: output.meter() });
        output.write_records(&mut *mapjob_formats::open_writer(&options, sink)?, options.takes_rows())?;
        Ok(PendingFiles { files: part.finish()?.into_iter().collect(), records: Vec::new() })
    }

    fn write_whole_files(&self, output: &dyn MapOutput) -> Result<Vec<Staged>> {
        let (staged, meter) = (Mutex::new(Vec::new()), output.meter());
        output.write_files(&|name, bytes| {
            let mut upload = Counted { inner: self.folder.upload(name)?, meter: meter.clone() };
            copy_all(bytes, &mut upload)?;
            let file = upload.inner.finish()?;
            lock(&staged).push(file);
            Ok(())
        })?;
        let mut staged = staged.into_inner().unwrap_or_else(PoisonError::into_inner);
        staged.sort_by(|a, b| a.key.cmp(&b.key));
        check_distinct(staged.iter().map(|file| file.key.as_str()))?;
        Ok(staged)
    }

    /// The names that the incremental runs before this one wrote since they last started over. The records of what they
    /// started over from may name the same files.
    async fn continued_names(&self, ledger: &RunLedger) -> Result<HashSet<String>> {
        let outputs = History::before(ledger).await?.outputs.all::<OutputFile>(&Pages::stored(ledger)).await?;
        Ok(outputs.into_iter().map(|(name, _)| name).collect())
    }

    async fn earlier_runs(&self, ledger: Option<&RunLedger>) -> Result<EarlierRuns<'_>> {
        EarlierRuns::list(&self.folder, &self.output.bad_records, ledger).await
    }

    /// Removes the files of earlier runs that were left to be overwritten, and were not: their input was a bad record, or
    /// in a gap.
    async fn remove_left_over(&self, ledger: &RunLedger, written: &[CommittedFile]) -> Result<()> {
        let earlier = self.earlier_runs(Some(ledger)).await?;
        if earlier.is_empty() {
            return Ok(());
        }
        let continued = self.continued_names(ledger).await?;
        let written: HashSet<&str> =
            written.iter().map(|file| &*file.name).chain(continued.iter().map(String::as_str)).collect();
        earlier.remove(Removal::after_closing(&*self.folder, ledger), &|name| written.contains(name)).await?;
        earlier.forget().await
    }

    /// Removes the `old` files that the `written` ones replace, and returns those that stay.
    async fn remove_old(&self, ledger: &RunLedger, old: Inventory, written: &[CommittedFile]) -> Result<Vec<OldFile>> {
        let (kept, going): (Vec<_>, Vec<_>) = old.0.into_iter().partition(Inventory::stays(written));
        let overwritten: HashSet<&str> = written.iter().map(|file| &*file.name).collect();
        let mut doomed = Uploads::default();
        for file in going.into_iter().filter(|file| !overwritten.contains(&*file.name)) {
            let folder = match &file.folder {
                Some(path) => self.output.bad_records.folders.open(path).await?,
                None => self.folder.clone(),
            };
            doomed.0.push((folder, Staged::named(file.name.into())));
        }
        self.output.remove(ledger, doomed).await.map(|()| kept)
    }

    /// Records that the publication is finished, and deletes the records that only it needed.
    async fn end_publication(&self, ledger: &RunLedger) -> Result<()> {
        // The inventory is the only record of the partitions that stay.
        let keeps_inventory = ledger.owner.replaces() == Replaces::Partitions;
        let mut ledger = ledger.clone();
        if ledger.owner.is(PublicationState::Decided) || !keeps_inventory {
            let published = ledger.owner.moved_to(PublicationState::Published, |publication| {
                publication.inventory.take_if(|_| !keeps_inventory);
            })?;
            ledger = ledger.advance(published).await?;
        }
        self.earlier_runs(Some(&ledger)).await?.forget().await?;
        if keeps_inventory {
            return Ok(());
        }
        let names = ledger.store().names(&ledger.owner.run, &ledger.scoped(inventory::FOLDER)).await?;
        ledger.store().delete(&ledger.owner.run, &names).await
    }
}

#[async_trait]
impl OutputCommitter for FileOutputCommitter {
    fn output(&self) -> &Output {
        &self.output
    }

    /// Claiming the output tries the store.
    async fn check_output(&self) -> Result<()> {
        nesting::check(&self.job, &self.folder).await
    }

    async fn check_existing(&self, replacement: Option<Replacement<'_>>) -> Result<Replaced> {
        let folder = &*self.folder;
        let Some(replacement @ Replacement { plan, had_owner, .. }) = replacement else {
            return existing::check_empty(folder).await.map(|()| Replaced::default());
        };
        // The files are listed first: each that a running job has published by then is named in one of its slots.
        let in_the_way = existing::files_in_the_way(folder, plan, &self.output.partition_by, had_owner).await?;
        let old = self.earlier_runs(None).await?.inventory(false).await?;
        let is_in_place = in_place::check_plan(&self.job.spec, &self.output, folder, &old, replacement).await?;
        existing::check_replaceable(folder, in_the_way, &old).await?;
        let replaced = Replaced { is_in_place, ..old.replaced(|_| replacement.replaces == Replaces::Partitions) };
        if replaced.kept_files > 0 && folder.head(SUCCESS).await?.is_none() {
            let message = format!(
                "{} has no _SUCCESS, so the partitions that would stay may not be whole; finish its job with \
                 `ifExists: Resume`, or write all partitions with `Replace`",
                self.output.name
            );
            return Err(Error::new(Reason::OutputExists, message));
        }
        Ok(replaced)
    }

    async fn setup_job(&self, ledger: &RunLedger, setup: JobSetup<'_>) -> Result<()> {
        if ledger.owner.epoch == 1 || ledger.owner.is_unpublished() {
            return Ok(());
        }
        let earlier = self.earlier_runs(Some(ledger)).await?;
        // An incremental run only adds, so what `_SUCCESS` says of the latest finished one stays true.
        let stays_true = setup.is_complete || ledger.owner.incremental.is_some() && earlier.is_empty();
        if !stays_true && self.folder.head(SUCCESS).await?.is_some() && ledger.check_no_attempts().await? {
            self.folder.delete(SUCCESS).await?;
        }
        let Some(plan) = setup.new_plan.filter(|_| !earlier.is_empty()) else { return Ok(()) };
        // The user chose these names, so a late DELETE could not be avoided by choosing others. They are overwritten.
        let (planned, continued) = (existing::PlannedNames::of(plan), self.continued_names(ledger).await?);
        let stays = |name: &str| planned.covers(name) || continued.contains(name);
        if earlier.remove(Removal::before_planning(&*self.folder, ledger), &stays).await? {
            earlier.forget().await?;
        }
        Ok(())
    }

    fn write_split(&self, _: &Owner, number: &str, output: &dyn MapOutput) -> Result<Box<dyn PendingSplit>> {
        Ok(Box::new(match self.job.spec.output_format() {
            Some(Format::File) => PendingFiles { files: self.write_whole_files(output)?, records: Vec::new() },
            _ => self.write_parts(number, output)?,
        }))
    }

    async fn publish_job(
        &self,
        ledger: &RunLedger,
        plan: &StoredPlan,
        committed: &Committed,
        check: Check<'_>,
    ) -> Result<RunLedger> {
        check_distinct(committed.files.iter().map(|file| &*file.name))?;
        // The publication takes away the `_SUCCESS` that tells which run finished last.
        finished_runs::last_before(&*self.folder, ledger).await?;
        let replaces = ledger.owner.replaces();
        let mut old = Inventory::default();
        if replaces != Replaces::Nothing {
            // A run that wrote `_SUCCESS` has no claim left that could still be published.
            let is_whole = ledger.owner.before.as_ref().is_some_and(|before| before.incremental.is_none())
                && self.folder.head(SUCCESS).await?.is_some();
            old = self.earlier_runs(Some(ledger)).await?.inventory(!is_whole).await?;
        }
        if let Some(file) = old.obstacle(&committed.files) {
            let message = format!(
                "nothing was published: the new output has a folder where the old one has a file, or the reverse, at {}; \
                 remove that file, then raise `rerun` or set `ifExists: Resume`",
                self.folder.url(&file.name)
            );
            return Err(Error::new(Reason::OutputExists, message));
        }
        // A file of bad records belongs to no partition, and a rewrite in place cannot make it again.
        if replaces == Replaces::Partitions || ledger.owner.is_in_place() {
            old.0.retain(|file| file.folder.is_none());
        }
        if replaces == Replaces::Partitions {
            old.0.iter_mut().for_each(|file| file.may_stay = true);
        }
        let mut partitions = Vec::new();
        if ledger.owner.is_in_place() {
            in_place::check_run(&*self.folder, ledger, plan, committed, &mut old).await?;
        } else if replaces == Replaces::Partitions {
            partitions = old.replaced_partitions(&committed.files);
        }
        let replaced = old.replaced(Inventory::stays(&committed.files));
        check(Replaced { is_in_place: ledger.owner.is_in_place(), ..replaced }, &partitions)?;
        let inventory = Some(old.store(ledger).await?).filter(|_| replaces != Replaces::Nothing);
        let decided = ledger.owner.moved_to(PublicationState::Decided, |publication| {
            publication.splits = committed.tally.committed.len();
            publication.inventory = inventory;
        })?;
        ledger.advance(decided).await
    }

    async fn commit_job(
        &self,
        ledger: &RunLedger,
        plan: &StoredPlan,
        committed: Committed,
        gaps: &[u32],
    ) -> Result<()> {
        if self.job.spec.output_format() == Some(Format::File) {
            check_distinct(committed.files.iter().map(|file| &*file.name))?;
        }
        let owner = &ledger.owner;
        let inventory = owner.publication.as_ref().and_then(|publication| publication.inventory);
        let mut kept = Vec::new();
        if let Some(stored) = inventory {
            kept = self.remove_old(ledger, Inventory::load(ledger, stored).await?, &committed.files).await?;
        } else if owner.since > 1 {
            self.remove_left_over(ledger, &committed.files).await?;
        }
        // An incremental run has just asked for each of its files, and a listing would go through all earlier ones.
        if owner.incremental.is_none() {
            manifest::check_files(&*self.folder, &committed.files).await?;
        }
        manifest::publish(&self.folder, ledger, plan, committed, kept, gaps).await?;
        if inventory.is_some() || owner.is(PublicationState::Decided) {
            self.end_publication(ledger).await?;
        }
        Ok(())
    }
}

struct PendingFiles {
    files: Vec<Staged>,
    records: Vec<u64>,
}

#[async_trait]
impl PendingSplit for PendingFiles {
    async fn claim(self: Box<Self>, ledger: &RunLedger, slot: &mut Slot) -> Result<bool> {
        slot.files = self.files;
        slot.file_records = self.records;
        // Uploads that were staged before this check passes are older than any later fence, whose sweep finds them.
        ledger.check().await?;
        ledger.put(&slot.name(), encode(slot)?, false).await
    }
}

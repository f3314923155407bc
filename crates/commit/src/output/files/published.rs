//! A job's output folder as the next job sees it: the files that finished runs have published. Nothing is written.

use std::sync::Arc;

use futures::TryStreamExt;
use jiff::{SignedDuration, Timestamp};
use mapjob_connectors::{Object, Store};
use mapjob_model::task::JobId;
use mapjob_model::{Error, Reason, Result};

use super::deleted_parts;
use super::finished_runs::{Writer, marks, writer_of};
use super::stored_manifest::{Names, StoredManifest};
use crate::history::{History, OutputFile, Pages};
use crate::ledger::{FolderLedger, Ledger, PlanRecord, PublicationState, Replaces, RunLedger, Slot, StoredPlan};
use crate::output::names::{SUCCESS, is_named_as_part, run_of_part};
use crate::removes::Scope;

/// A run is closed both when it has failed and when it is about to write `_SUCCESS`. It counts as ending for so long: if
/// it lacks splits, if it has them all, and further for each split.
const ENDING_WITH_GAPS: SignedDuration = SignedDuration::from_secs(2);
const ENDING_WHOLE: SignedDuration = SignedDuration::from_secs(30);
const ENDING_PER_SPLIT: SignedDuration = SignedDuration::from_millis(10);

/// A folder with a ledger, at one moment.
pub struct OutputFolder {
    folder: Arc<dyn Store>,
    /// `None` if there is no ledger after all.
    ledger: Option<RunLedger>,
    /// Set if the credentials do not open the ledger, so that only `_SUCCESS` can tell.
    denial: Option<Error>,
    success: Option<Object>,
}

pub enum OutputState {
    /// No job owns the folder.
    Unowned,
    /// Another program has written its `_SUCCESS`, which names no parts.
    DeclaredWhole,
    Published(Published),
    /// No finished run stands behind its files.
    Incomplete {
        who: String,
        is_at_work: bool,
    },
}

pub struct Published {
    /// The owning job, for messages.
    pub who: String,
    /// Whether a later run has begun to add files, and has not finished.
    pub has_unfinished_run: bool,
    /// Whether the last run replaced only the partitions that it wrote, and did not make them of the others.
    pub replaced_partitions: bool,
    names: Names,
    /// The last incremental run that finished, if any may have begun.
    finished_run: Option<u64>,
    /// It stays the same for as long as files are only added.
    generation: String,
}

impl Published {
    /// Names are relative to the folder. A file that someone has deleted is still on record, and one that was replaced is not.
    pub fn contains(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Whether the name is that of a part of a later run than those that have finished.
    pub fn is_to_come(&self, name: &str) -> bool {
        self.finished_run.zip(run_of_part(name)).is_some_and(|(finished, run)| run > finished)
    }

    /// Whether the name is of the kind that this output's files have.
    pub fn could_be_own(&self, name: &str) -> bool {
        is_named_as_part(name) || !self.names.has_parts
    }
}

impl OutputFolder {
    pub async fn open(folder: Arc<dyn Store>) -> Result<Self> {
        let ledger = Arc::new(FolderLedger(folder.clone()));
        let (owner, denial) = match ledger.find_owner(&JobId::default(), None).await {
            Err(error) if error.reason == Reason::AccessDenied => (None, Some(error)),
            owner => (owner?, None),
        };
        let success = folder.head(SUCCESS).await?;
        Ok(Self { folder, ledger: owner.map(|owner| RunLedger::new(ledger, owner)), denial, success })
    }

    pub async fn reopen(&self) -> Result<Self> {
        Self::open(self.folder.clone()).await
    }

    /// Whether no run has begun, ended or been published between the two.
    pub fn is_same(&self, other: &Self) -> bool {
        self.version() == other.version()
    }

    fn version(&self) -> (Option<&bytes::Bytes>, Option<&str>) {
        (self.ledger.as_ref().map(|ledger| &ledger.owner.stored), self.success.as_ref().map(|object| &*object.etag))
    }

    /// Whether every file that was `published` at this moment is still as it was. An incremental job may begin a run more
    /// often than its output can be listed, so one that only adds files is no change.
    pub async fn still_has(&self, published: &Published) -> Result<bool> {
        let now = self.reopen().await?;
        if now.is_same(self) && !published.has_unfinished_run {
            return Ok(true);
        }
        Ok(matches!(now.state().await?.1, OutputState::Published(later) if later.generation == published.generation))
    }

    /// It changes whenever the owner's run commits a split or moves on.
    pub async fn progress(&self) -> Result<(u64, usize)> {
        let Some(ledger) = &self.ledger else { return Ok((0, 0)) };
        Ok((ledger.owner.epoch, count_slots(ledger).await?))
    }

    /// Whether the owner's run names its files after its input, and so may write to any folder below its own.
    pub async fn has_whole_files(&self) -> Result<bool> {
        let Some(ledger) = &self.ledger else { return Ok(false) };
        let Some(plan) = ledger.plan().await? else { return Ok(false) };
        has_whole_files(ledger, plan).await
    }

    /// The folder's state, and the moment that it is true of. A run may move on while its records are read.
    pub async fn state(mut self) -> Result<(Self, OutputState)> {
        loop {
            let state = self.read_state().await;
            // A plain run's files are named in one record.
            if let Ok(published @ OutputState::Published(Published { finished_run: None, .. })) = state {
                return Ok((self, published));
            }
            let now = self.reopen().await?;
            if now.is_same(&self) {
                // A record that is missing is put down to a later owner, and there is none.
                let lost = || Error::new(Reason::LedgerUnreadable, "a record of its ledger is gone");
                let state = state.map_err(|error| if error.reason == Reason::Superseded { lost() } else { error })?;
                return Ok((self, state));
            }
            self = now;
        }
    }

    async fn read_state(&self) -> Result<OutputState> {
        if let Some(denial) = &self.denial {
            return self.read_success(denial).await;
        }
        let Some(ledger) = &self.ledger else { return Ok(OutputState::Unowned) };
        let owner = &ledger.owner;
        let mut manifest = None;
        if let Some(success) = &self.success {
            manifest = StoredManifest::read(&*self.folder, success).await?;
            if manifest.is_none() && owner.closed {
                return Ok(OutputState::DeclaredWhole);
            }
        }
        let is_own = manifest.as_ref().is_some_and(|manifest| manifest.job == owner.job);
        let is_publishing = owner.is(PublicationState::Decided) && !is_own;
        let published = match owner.shown().filter(|_| !is_publishing) {
            Some(shown) if shown.incremental.is_some() => of_history(&ledger.of(shown), manifest).await?,
            Some(shown) => self.of_plain_run(&ledger.of(shown), manifest).await?,
            None => None,
        };
        let Some(published) = published else {
            let is_at_work = is_publishing || !owner.closed || is_ending(ledger).await?;
            return Ok(OutputState::Incomplete { who: owner.who(), is_at_work });
        };
        Ok(OutputState::Published(published))
    }

    async fn read_success(&self, denial: &Error) -> Result<OutputState> {
        let refuse = |reason, why: &str| Err(Error::new(reason, format!("{}, and {why}", denial.message)));
        let Some(success) = &self.success else {
            return refuse(Reason::InputIncomplete, "it has no _SUCCESS, so some of its parts may be missing");
        };
        match StoredManifest::read(&*self.folder, success).await? {
            None => Ok(OutputState::DeclaredWhole),
            Some(manifest) if manifest.run > 0 => {
                refuse(Reason::AccessDenied, "its _SUCCESS tells only of the last incremental run")
            }
            Some(manifest) => {
                let published = self.of_names("another job".into(), manifest.parts);
                Ok(OutputState::Published(Published { finished_run: Some(0), ..published }))
            }
        }
    }

    async fn of_plain_run(&self, shown: &RunLedger, manifest: Option<StoredManifest>) -> Result<Option<Published>> {
        let Some(StoredManifest { mut parts, .. }) = manifest else { return Ok(None) };
        deleted_parts::names(shown).await?.iter().for_each(|name| parts.push(name));
        let replaced_partitions = shown.owner.replaces() == Replaces::Partitions && !shown.owner.is_in_place();
        Ok(Some(Published { replaced_partitions, ..self.of_names(shown.owner.who(), parts) }))
    }

    /// A plain run takes `_SUCCESS` away before it changes anything, so that lists exactly what the folder holds.
    fn of_names(&self, who: String, mut names: Names) -> Published {
        names.sort();
        let generation = self.version().1.unwrap_or_default().into();
        Published { who, has_unfinished_run: false, replaced_partitions: false, names, finished_run: None, generation }
    }
}

async fn of_history(shown: &RunLedger, manifest: Option<StoredManifest>) -> Result<Option<Published>> {
    let owner = &shown.owner;
    let Some(own) = owner.incremental else { return Ok(None) };
    // A run that starts over has the `_SUCCESS` of the history before it for a moment.
    let is_of_history = |manifest: &StoredManifest| {
        manifest.job.uid == owner.job.uid || own.history.is_some() && manifest.run <= own.number
    };
    let manifest = manifest.filter(is_of_history);
    let latest = Writer::of_owner(owner);
    let is_latest = |manifest: &StoredManifest| manifest.job == owner.job && manifest.run == own.number;
    let listed = manifest.as_ref().map(|listed| if is_latest(listed) { latest } else { Writer::of_manifest(listed) });
    let marked = marks(shown).await?.into_iter().filter(|writer| *writer <= latest).max();
    let Some(finished) = listed.max(marked) else { return Ok(None) };
    let history = match History::after(shown).await? {
        Some(history) => history,
        None if finished < latest && may_have_replaced(shown).await? => return Ok(None),
        None => History::before(shown).await?,
    };
    let mut names = manifest.map(|manifest| manifest.parts).unwrap_or_default();
    let mut first_unfinished = finished.run + 1;
    let pages = Pages::stored(shown);
    let mut outputs = history.outputs.by_page::<OutputFile>(&pages);
    while let Some(page) = outputs.try_next().await? {
        for (name, file) in &page {
            match writer_of(name, file) {
                Some(writer) if writer <= finished => names.push(name),
                Some(writer) => first_unfinished = first_unfinished.min(writer.run),
                None => {}
            }
        }
    }
    names.sort();
    // Files of finished runs are gone, and those that take their place are not published.
    if history.replaced_in >= Some(first_unfinished) {
        return Ok(None);
    }
    Ok(Some(Published {
        who: owner.who(),
        has_unfinished_run: finished < latest || !owner.closed,
        replaced_partitions: false,
        names,
        finished_run: Some(finished.run),
        generation: format!("{} {:?}", owner.run, history.replaced_in),
    }))
}

/// Whether the run may have taken away the output of changed input. It removes parts as it ends, and overwrites whole
/// files at any time.
async fn may_have_replaced(ledger: &RunLedger) -> Result<bool> {
    let Some(plan) = ledger.plan().await? else { return Ok(false) };
    let maps_again = plan.summary.removes.as_ref().is_some_and(|removes| removes.scope == Scope::ChangedFiles);
    Ok(maps_again && (ledger.owner.closed || has_whole_files(ledger, plan).await?))
}

async fn has_whole_files(ledger: &RunLedger, plan: PlanRecord) -> Result<bool> {
    if plan.summary.splits == 0 {
        return Ok(false);
    }
    let first = StoredPlan::new(plan).split(ledger, 0).await?;
    Ok(first.extent.files().iter().any(|file| file.output.is_some()))
}

async fn count_slots(ledger: &RunLedger) -> Result<usize> {
    Ok(ledger.store().names(&ledger.owner.run, &ledger.scoped(Slot::FOLDER)).await?.len())
}

async fn is_ending(closed: &RunLedger) -> Result<bool> {
    let owner = &closed.owner;
    // Each of these states is reached only once the run has come to its end.
    if owner.closed_at.is_some() || owner.is_discarded() {
        return Ok(false);
    }
    let Some(splits) = closed.plan().await?.map(|plan| plan.summary.splits) else { return Ok(false) };
    let slots = count_slots(closed).await?;
    let least = if slots < splits as usize { ENDING_WITH_GAPS } else { ENDING_WHOLE };
    Ok(Timestamp::now().duration_since(owner.time).abs() < least + ENDING_PER_SPLIT * slots as i32)
}

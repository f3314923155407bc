//! Which incremental runs into a folder have finished, and so had their parts listed.
//!
//! A `_SUCCESS` lists all parts since the one before it, so its writer says what is listed. But it is overwritten, taken
//! away by a publication, and left as it is by an idle run. So a mark in the ledger keeps that writer.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};
use mapjob_connectors::Store;
use mapjob_model::Result;
use serde_json::json;

use super::inventory::OldFile;
use super::stored_manifest::StoredManifest;
use crate::history::{History, OutputFile, Pages};
use crate::ledger::{IncrementalRun, Owner, RunLedger, encode};
use crate::output::committer::CommittedFile;
use crate::output::names::run_of_part;
use crate::output::uploads::AT_ONCE;

/// The start of the names of the marks.
pub const FINISHED: &str = "finished/";

/// One owner of a run. A run that has finished with gaps may write more parts under a later one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Writer {
    /// A plain run, which incremental ones may go on from, has 0.
    pub run: u64,
    /// See [`Owner::since`].
    pub since: u64,
}

impl Writer {
    pub fn of_owner(owner: &Owner) -> Self {
        Self { run: owner.incremental.map_or(0, |run| run.number), since: owner.since }
    }

    /// The last one whose parts it lists.
    pub fn of_manifest(manifest: &StoredManifest) -> Self {
        Self { run: manifest.run, since: manifest.last_mapper }
    }

    fn was_closed_at(self, epoch: u64) -> bool {
        self.since + 1 == epoch
    }

    fn mark_name(self) -> String {
        format!("{FINISHED}{:08}-{}", self.run, self.since)
    }

    fn of_mark(name: &str) -> Option<Self> {
        let (run, since) = name.strip_prefix(FINISHED)?.split_once('-')?;
        Some(Self { run: run.parse().ok()?, since: since.parse().ok()? })
    }
}

pub async fn marks(ledger: &RunLedger) -> Result<Vec<Writer>> {
    let names = ledger.store().names(&ledger.owner.run, FINISHED).await?;
    Ok(names.iter().filter_map(|name| Writer::of_mark(name)).collect())
}

pub async fn mark(ledger: &RunLedger, finished: Writer) -> Result<()> {
    ledger.store().put_unfenced(&ledger.owner.run, &finished.mark_name(), encode(&json!({}))?).await
}

/// The last that finished a run before the owner's. From here on, its mark stands for it and for all earlier ones.
pub async fn last_before(folder: &dyn Store, ledger: &RunLedger) -> Result<Option<Writer>> {
    let Some(IncrementalRun { number, history: Some(closed_at), .. }) = ledger.owner.incremental else {
        return Ok(None);
    };
    let mut earlier = marks(ledger).await?;
    earlier.retain(|writer| writer.run < number);
    let mut last = earlier.iter().copied().max();
    if !last.is_some_and(|last| last.was_closed_at(closed_at))
        && let Some(listed) = StoredManifest::find(folder).await?.as_ref().map(Writer::of_manifest)
        && last < Some(listed)
        && listed.run < number
    {
        // Without this, the `_SUCCESS` could be that of a job which has started over.
        ledger.check().await?;
        mark(ledger, listed).await?;
        last = Some(listed);
    }
    let needless: Vec<_> = earlier.into_iter().filter(|writer| Some(*writer) < last).map(Writer::mark_name).collect();
    // A mark that stays does no harm, and the credentials may not be allowed to delete.
    ledger.store().delete(&ledger.owner.run, &needless).await.ok();
    Ok(last)
}

/// Who wrote an entry of a history, if that is a file of the output which no run has replaced.
pub fn writer_of(name: &str, file: &OutputFile) -> Option<Writer> {
    let is_output = file.folder.is_none() && !file.is_folder && !file.is_replaced;
    let run = file.run.or_else(|| run_of_part(name)).unwrap_or_default();
    is_output.then_some(Writer { run, since: file.since.unwrap_or_default() })
}

/// The files that earlier runs committed before they failed, and that are still there beside the `written` ones.
pub async fn unlisted(folder: &dyn Store, ledger: &RunLedger, written: &[CommittedFile]) -> Result<Vec<OldFile>> {
    let Some(closed_at) = ledger.owner.incremental.and_then(|own| own.history) else { return Ok(Vec::new()) };
    let last = last_before(folder, ledger).await?;
    if last.is_some_and(|last| last.was_closed_at(closed_at)) {
        return Ok(Vec::new());
    }
    let written: HashSet<&str> = written.iter().map(|file| &*file.name).collect();
    let history = History::before(ledger).await?;
    let pages = Pages::stored(ledger);
    let mut outputs = history.outputs.by_page::<OutputFile>(&pages);
    let mut unlisted = Vec::new();
    while let Some(mut page) = outputs.try_next().await? {
        page.retain(|(name, file)| writer_of(name, file) > last && !written.contains(name.as_str()));
        let look = |(name, file): (String, OutputFile)| async move {
            let found = folder.head(&name).await?;
            let old = |bytes| OldFile { name: name.into(), bytes, records: file.records, ..OldFile::default() };
            Result::<_>::Ok(found.map(|object| object.size).map(old))
        };
        let found: Vec<_> = futures::stream::iter(page).map(look).buffered(AT_ONCE).try_collect().await?;
        unlisted.extend(found.into_iter().flatten());
    }
    Ok(unlisted)
}

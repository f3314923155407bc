//! Which incremental runs into a folder have finished, and so had their parts listed.
//!
//! A `_SUCCESS` lists all parts since the one before it, so one number says what is listed. `_SUCCESS` holds that number,
//! but it is overwritten, taken away by a publication, and left as it is by an idle run. So a mark in the ledger keeps it.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};
use mapjob_connectors::Store;
use mapjob_model::Result;
use serde_json::json;

use super::inventory::OldFile;
use super::stored_manifest::StoredManifest;
use crate::history::{History, OutputFile, Pages};
use crate::ledger::{RunLedger, encode};
use crate::output::committer::CommittedFile;
use crate::output::names::run_of_part;
use crate::output::uploads::AT_ONCE;

/// The start of the names of the marks.
pub const FINISHED: &str = "finished/";

fn mark_name(run: u64) -> String {
    format!("{FINISHED}{run:08}")
}

pub async fn marks(ledger: &RunLedger) -> Result<Vec<u64>> {
    let names = ledger.store().names(&ledger.owner.run, FINISHED).await?;
    Ok(names.iter().filter_map(|name| name.strip_prefix(FINISHED)?.parse().ok()).collect())
}

pub async fn mark(ledger: &RunLedger, run: u64) -> Result<()> {
    ledger.store().put_unfenced(&ledger.owner.run, &mark_name(run), encode(&json!({}))?).await
}

/// The last run that finished before the owner's. From here on, its mark stands for it and for all earlier ones.
pub async fn last_before(folder: &dyn Store, ledger: &RunLedger) -> Result<Option<u64>> {
    let Some(own) = ledger.owner.incremental.filter(|own| own.history.is_some()) else { return Ok(None) };
    let mut earlier = marks(ledger).await?;
    earlier.retain(|run| *run < own.number);
    let mut last = earlier.iter().copied().max();
    if last != own.number.checked_sub(1)
        && let Some(StoredManifest { run, .. }) = StoredManifest::find(folder).await?
        && last < Some(run)
        && run < own.number
    {
        // Without this, the `_SUCCESS` could be that of a job which has started over.
        ledger.check().await?;
        mark(ledger, run).await?;
        last = Some(run);
    }
    let needless: Vec<_> = earlier.into_iter().filter(|run| Some(*run) < last).map(mark_name).collect();
    // A mark that stays does no harm, and the credentials may not be allowed to delete.
    ledger.store().delete(&ledger.owner.run, &needless).await.ok();
    Ok(last)
}

/// The run that wrote an entry of a history, if that is a file of the output which no run has replaced.
pub fn writer_of(name: &str, file: &OutputFile) -> Option<u64> {
    let is_output = file.folder.is_none() && !file.is_folder && !file.is_replaced;
    is_output.then(|| file.run.or_else(|| run_of_part(name)).unwrap_or_default())
}

/// The files that earlier runs committed before they failed, and that are still there beside the `written` ones.
pub async fn unlisted(folder: &dyn Store, ledger: &RunLedger, written: &[CommittedFile]) -> Result<Vec<OldFile>> {
    let Some(own) = ledger.owner.incremental else { return Ok(Vec::new()) };
    let last = last_before(folder, ledger).await?;
    if last == own.number.checked_sub(1) {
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

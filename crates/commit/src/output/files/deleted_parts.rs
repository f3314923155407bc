//! The parts that someone has deleted from partitions which `ReplacePartitions` leaves alone.
//!
//! The new `_SUCCESS` does not list them. Without this record, a reader that had mapped one could not tell it from a part
//! that was replaced, whose records come again.

use mapjob_connectors::Store;
use mapjob_model::Result;

use super::inventory::{Inventory, OldFile};
use super::stored_manifest::{Names, StoredManifest};
use crate::ledger::{Owner, Replaces, RunLedger};

const RECORD: &str = "deleted";

/// Those that the published run knows of.
pub async fn names(shown: &RunLedger) -> Result<Vec<Box<str>>> {
    if shown.owner.replaces() != Replaces::Partitions {
        return Ok(Vec::new());
    }
    Ok(shown.read(RECORD).await?.unwrap_or_default())
}

/// For the inventory of an unpublished run: the published parts that are not among the `old` files.
pub async fn find(folder: &dyn Store, ledger: &RunLedger, old: &Inventory) -> Result<Vec<OldFile>> {
    let shown = ledger.owner.before.as_deref().and_then(Owner::shown);
    let Some(shown) = shown.filter(|_| ledger.owner.replaces() == Replaces::Partitions) else { return Ok(Vec::new()) };
    let mut present = Names::default();
    old.parts().for_each(|file| present.push(&file.name));
    present.sort();
    let mut deleted = names(&ledger.of(shown)).await?;
    deleted.extend(StoredManifest::parts_where(folder, move |name| !present.contains(name)).await?);
    Ok(deleted.into_iter().map(|name| OldFile { name, is_deleted: true, ..OldFile::default() }).collect())
}

/// Takes them out of the `kept` files, and records them. It comes before `_SUCCESS`.
pub async fn record(ledger: &RunLedger, kept: &mut Vec<OldFile>) -> Result<()> {
    if ledger.owner.replaces() != Replaces::Partitions {
        return Ok(());
    }
    let deleted: Vec<_> = kept.extract_if(.., |file| file.is_deleted).map(|file| file.name).collect();
    ledger.write(RECORD, &deleted).await
}

//! Refusing to mix with, overwrite or remove files that are not an earlier job's output.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;

use mapjob_connectors::{Listed, Store};
use mapjob_mapper::Plan;
use mapjob_model::{Error, FileRange, Reason, Result};

use super::inventory::Inventory;
use crate::ledger::FolderLedger;
use crate::output::names::{PART, SUCCESS, below_partitions, with_its_folders};

/// Up to `limit` of the files outside the ledger for which `is_wanted` holds.
async fn files(store: &dyn Store, limit: usize, is_wanted: impl Fn(&str) -> bool + Sync) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    let mut visit = |entry| match entry {
        Listed::Folder(key) => ControlFlow::Continue(key != FolderLedger::ROOT),
        Listed::Object(object) => {
            let key = object.key;
            if !key.is_empty() && !key.ends_with('/') && !key.starts_with(FolderLedger::ROOT) && is_wanted(&key) {
                found.insert(key);
            }
            if found.len() < limit { ControlFlow::Continue(true) } else { ControlFlow::Break(()) }
        }
    };
    store.list("", &mut visit).await?;
    Ok(found)
}

/// The ranges of all its splits.
pub fn inputs(plan: &Plan) -> impl Iterator<Item = FileRange> {
    plan.splits().flat_map(|split| split.extent.into_files())
}

/// The outputs of `format: file`. Any other job has none.
pub struct PlannedNames(HashSet<String>);

impl PlannedNames {
    pub fn of(plan: &Plan) -> Self {
        Self(inputs(plan).map_while(|file| file.output).collect())
    }

    /// Whether the job may write this file. An output may turn out to be a folder.
    pub fn covers(&self, key: &str) -> bool {
        with_its_folders(key).any(|name| self.0.contains(name))
    }
}

/// Refuses a folder that holds files. Such as `.gitkeep` do not count.
pub async fn check_empty(store: &dyn Store) -> Result<()> {
    let Some(key) = files(store, 1, |key| !key.starts_with('.')).await?.pop_first() else { return Ok(()) };
    let message = format!(
        "the output {} already holds {}, which no MapJob wrote; choose an empty folder, or set \
         `ifExists: Replace` to write beside it",
        store.url(""),
        store.url(&key)
    );
    Err(Error::new(Reason::OutputExists, message))
}

/// The files that this job would overwrite, or that readers would take for its output.
pub async fn files_in_the_way(
    store: &dyn Store,
    plan: &Plan,
    partition_by: &[String],
    had_owner: bool,
) -> Result<BTreeSet<String>> {
    let planned = PlannedNames::of(plan);
    let is_in_a_partition = |key: &str| {
        let rest = partition_by.get(..1).and_then(|first| below_partitions(key, first));
        rest.is_some_and(|rest| !rest.rsplit('/').next().unwrap_or(rest).starts_with(['_', '.']))
    };
    let is_in_the_way = |key: &str| match key {
        SUCCESS => !had_owner,
        _ if planned.0.is_empty() => key.starts_with(PART) || is_in_a_partition(key),
        _ => planned.covers(key),
    };
    files(store, usize::MAX, is_in_the_way).await
}

/// Refuses to replace any file `in_the_way` that no job wrote.
pub async fn check_replaceable(store: &dyn Store, mut in_the_way: BTreeSet<String>, old: &Inventory) -> Result<()> {
    for file in old.parts() {
        in_the_way.remove(&*file.name);
    }
    for key in in_the_way {
        // Another `Replace` may have removed it, and then its slot, since it was listed.
        if store.head(&key).await?.is_some() {
            let message = format!(
                "{} is in the way, and `Replace` removes only what a MapJob wrote; remove it or choose another folder",
                store.url(&key)
            );
            return Err(Error::new(Reason::OutputExists, message));
        }
    }
    Ok(())
}

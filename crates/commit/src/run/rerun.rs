//! Whether a rerun may keep the splits that its job has staged, with the input as it is now.

use std::collections::HashSet;

use futures::TryStreamExt;
use mapjob_mapper::Plan;
use mapjob_model::{FileRange, InputSplit, Result};

use super::plan::Planner;
use crate::digest;
use crate::job::Job;
use crate::ledger::{PublicationState, RunLedger, StoredPlan};

/// Whether a file that the job's `earlier`, unpublished run has planned is changed or gone.
///
/// Files that were only added do not count, or a long job on a growing folder could never be continued. But they may be
/// what a plain run has lacked, if its output was found wanting.
pub async fn is_stale(job: &Job, earlier: &RunLedger, planner: &mut Planner<'_>) -> Result<bool> {
    let owner = &earlier.owner;
    if !owner.is_unpublished() || !job.spec.input.contract().has_versions {
        return Ok(false);
    }
    // There is nothing to keep, and the earlier owner may yet store a plan that no one has compared.
    let Some(stored) = earlier.plan().await? else { return Ok(true) };
    let (plan, record) = planner.plan().await?;
    if record.digest == stored.digest {
        return Ok(false);
    }
    if owner.is(PublicationState::Rejected) && owner.incremental.is_none() {
        return Ok(true);
    }
    let leaves_files = record.summary.file_counts().is_some_and(|files| files.left > 0);
    let present =
        if leaves_files { all_versions(&planner.plan_without_max_files().await?) } else { all_versions(plan) };
    let stored = StoredPlan::new(stored);
    let mut splits = stored.splits(earlier);
    while let Some((_, split)) = splits.try_next().await? {
        if versions(split).any(|version| !present.contains(&version)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn all_versions(plan: &Plan) -> HashSet<u64> {
    plan.splits().flat_map(versions).collect()
}

fn versions(split: InputSplit) -> impl Iterator<Item = u64> {
    split
        .extent
        .into_files()
        .into_iter()
        .map(|FileRange { path, size, etag, .. }| digest::number(format!("{path}\0{size}\0{etag}")))
}

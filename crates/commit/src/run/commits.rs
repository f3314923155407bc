//! What a run has committed, as a later job asks before it claims the output.

use futures::{StreamExt, TryStreamExt};
use mapjob_model::{Counters, Result, SplitSet};

use super::fold::fold;
use crate::history::{History, Pages};
use crate::ledger::{RunLedger, Tally, all_have_key};
use crate::output::Committed;

/// The history with the `earlier` run, as it would be if every claim were finished. `pages` take what it writes.
pub async fn draft_history(earlier: &RunLedger, pages: &Pages, writes_files: bool) -> Result<History> {
    if let Some(history) = History::after(earlier).await? {
        return Ok(history);
    }
    let mut committed = Committed::default();
    let mut slots = earlier.slots(&SplitSet::default()).await?;
    while let Some(slot) = slots.try_next().await? {
        committed.add(slot);
    }
    Ok(fold(earlier, pages, &committed, writes_files).await?.history)
}

/// Whether the run, or one before it in its history, has claimed a split.
pub async fn has_commits(ledger: &RunLedger) -> Result<bool> {
    Ok(ledger.owner.summary.as_ref().is_some_and(|summary| !summary.tally.committed.is_empty())
        || History::before(ledger).await?.has_commits
        || ledger.slots(&SplitSet::default()).await?.next().await.is_some())
}

/// The rows that a run and those before it in its history have put into a table.
pub struct Rows {
    pub exist: bool,
    /// See [`crate::ledger::Slot::rows_have_key`].
    pub have_key: Option<bool>,
}

pub async fn rows(ledger: &RunLedger) -> Result<Rows> {
    if let Some(summary) = &ledger.owner.summary {
        return Ok(Rows { exist: summary.tally.counters.output_records > 0, have_key: summary.rows_have_key });
    }
    let history = History::before(ledger).await?;
    let mut rows = Rows { exist: history.has_commits, have_key: history.rows_have_key };
    let mut slots = ledger.slots(&SplitSet::default()).await?;
    while let Some(slot) = slots.try_next().await? {
        rows.exist |= slot.receipt.counters.output_records > 0;
        rows.have_key = all_have_key(rows.have_key, slot.rows_have_key);
    }
    Ok(rows)
}

/// The counters of the last run before an unpublished one that committed a split.
pub async fn last_counters(unpublished: &RunLedger) -> Result<Option<Counters>> {
    // A table's loads stand side by side, and the last of the job's own name counts before any other.
    if unpublished.owner.incremental.is_none() {
        let owners = unpublished.store().owners().await?;
        let finished = owners.into_iter().filter(|owner| owner.summary.is_some());
        let last = finished.max_by_key(|owner| (owner.job.has_name_of(&unpublished.owner.job), owner.time));
        if let Some(summary) = last.and_then(|owner| owner.summary) {
            return Ok(Some(summary.tally.counters));
        }
    }
    let Some(before) = unpublished.owner.before.as_deref().map(|owner| unpublished.of(owner)) else { return Ok(None) };
    if let Some(history) = History::after(&before).await?.filter(|history| history.counters.is_some()) {
        return Ok(history.counters);
    }
    let mut tally = Tally::default();
    let mut slots = before.slots(&SplitSet::default()).await?;
    while let Some(slot) = slots.try_next().await? {
        tally.add(&slot.receipt);
    }
    if tally.committed.is_empty() { Ok(History::before(&before).await?.counters) } else { Ok(Some(tally.counters)) }
}

//! What a run has committed, as a later job asks before it claims the output.

use futures::{StreamExt, TryStreamExt};
use mapjob_model::{Counters, Result, SplitSet};

use crate::history::History;
use crate::ledger::{RunLedger, Tally, all_have_key};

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

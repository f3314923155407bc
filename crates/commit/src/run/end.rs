//! The end of a run whose attempts are fenced: settle, abort, withdraw, and only then declare success.
//!
//! A staged run is first checked and decided. From there it ends as any other, whose attempts have all died between their
//! claims and their publishing.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Error, Reason, Result, SplitSet};

use super::fold::{Folded, fold};
use super::prune::prune;
use super::{commits, expect};
use crate::history::{History, Pages};
use crate::ledger::{PublicationState, Tally, superseded};
use crate::output::{Committed, Destination, ReplacedPartition};
use crate::selection::Selection;

/// Settles the run, and adds an incremental one to its history unless it is unpublished.
pub async fn collect(closed: &Destination, settled: &SplitSet) -> Result<Committed> {
    let owner = &closed.ledger.owner;
    if owner.is_discarded() {
        return Err(superseded());
    }
    if owner.incremental.is_none() || owner.is_unpublished() {
        return settle(closed, settled).await;
    }
    // What a history calls done is never mapped again. So each file is looked for before that, and none after.
    if let Some(history) = History::after(&closed.ledger).await? {
        return settle(closed, &history.committed).await;
    }
    let committed = settle(closed, &SplitSet::default()).await?;
    add_to_history(closed, &committed).await.map(|_| committed)
}

/// Returns the history that later runs go on from.
pub async fn add_to_history(closed: &Destination, committed: &Committed) -> Result<History> {
    let (ledger, output) = (&closed.ledger, closed.output());
    let Folded { mut history, replaced } =
        fold(ledger, &Pages::stored(ledger), committed, output.writes_files()).await?;
    if output.writes_files() {
        history.renew(ledger).await?;
    }
    // A record that a later run has pruned reads as one that was never written.
    ledger.check().await?;
    output.remove_replaced(ledger, &replaced).await?;
    history.store(ledger).await
}

/// Finishes every claim that can be finished, and leaves nothing of the others.
pub async fn settle(closed: &Destination, settled: &SplitSet) -> Result<Committed> {
    let (ledger, output) = (&closed.ledger, closed.output());
    if let Some(summary) = &ledger.owner.summary {
        return Ok(Committed {
            tally: summary.tally.clone(),
            rows_have_key: summary.rows_have_key,
            ..Committed::default()
        });
    }
    // The transaction that published a table's rows has left their files of bad records waiting.
    let none = SplitSet::default();
    let has_waiting = !output.writes_files() && ledger.owner.is(PublicationState::Published);
    let settled = if has_waiting { &none } else { settled };
    let is_decided = ledger.owner.is(PublicationState::Decided);
    let mut committed = if is_decided { closed.show().await? } else { Committed::default() };
    let mut lost = BTreeMap::new();
    if !is_decided || committed.tally.committed.len() < closed.plan.record.summary.splits {
        settle_rest(closed, settled, &mut committed, &mut lost).await?;
        committed.files.sort_by_key(|file| file.split);
    }
    // Two operators of one job could disagree on a late claim, and one abort what the other is about to publish.
    if ledger.owner.is_unpublished() {
        return Ok(committed);
    }
    output.abort_uploads(ledger).await?;
    if committed.tally.committed.len() < closed.plan.record.summary.splits {
        // A claim may have arrived late, and a second operator of this job may have published it. Now that the
        // uploads are aborted nothing more can change, so both come to the same result.
        settle_rest(closed, settled, &mut committed, &mut lost).await?;
        committed.files.sort_by_key(|file| file.split);
    }
    // This also finds that another operator has trimmed a table's slots meanwhile.
    ledger.check().await?;
    let mut lost_slots = Vec::new();
    for (split, generations) in lost {
        for generation in 0..generations {
            lost_slots.extend(ledger.slot(split, generation).await?);
        }
    }
    output.withdraw(ledger, &lost_slots).await?;
    Ok(committed)
}

/// Settles the splits that `committed` lacks. `lost` gets the number of lost generations of each split that has any.
async fn settle_rest(
    closed: &Destination,
    settled: &SplitSet,
    committed: &mut Committed,
    lost: &mut BTreeMap<u32, u32>,
) -> Result<()> {
    let mut slots = closed.settle_all(&committed.tally.committed, settled).await?;
    while let Some((slot, is_committed)) = slots.try_next().await? {
        if let generations @ 1.. = slot.generation + u32::from(!is_committed) {
            lost.insert(slot.receipt.split, generations);
        } else {
            lost.remove(&slot.receipt.split);
        }
        if is_committed {
            committed.add(slot);
        }
    }
    Ok(())
}

/// Commits the job, if its receipts are within what the spec allows.
pub async fn succeed(closed: &Destination, spec: &MapJobSpec, settled: &SplitSet) -> Result<Tally> {
    let mut closed = closed.clone();
    let is_staged = closed.ledger.owner.is_unpublished();
    if is_staged {
        let committed = collect(&closed, settled).await?;
        check_allowances(&closed, spec, &committed)?;
        closed = publish(&closed, spec, &committed).await?;
    }
    if closed.ledger.owner.is(PublicationState::Decided) {
        let tally = finish(&closed).await?;
        sweep_journal(&closed, spec, &tally).await;
        return Ok(tally);
    }
    let committed = collect(&closed, settled).await?;
    check_allowances(&closed, spec, &committed)?;
    if !is_staged && !spec.output.expect.is_empty() && closed.plan.record.summary.splits > 0 {
        let last = History::before(&closed.ledger).await?.counters;
        expect::check_visible(&spec.output.expect, &committed.tally.counters, last.as_ref())?;
    }
    sweep_journal(&closed, spec, &committed.tally).await;
    commit(&closed, committed).await
}

/// Decides that the run is published, if it is as expected.
async fn publish(closed: &Destination, spec: &MapJobSpec, committed: &Committed) -> Result<Destination> {
    let ledger = &closed.ledger;
    let conditions = &spec.output.expect;
    let last = if conditions.is_empty() { None } else { commits::last_counters(ledger).await? };
    let had_input = may_have_had_records(closed, spec, &committed.tally);
    let check = |replaced, partitions: &[ReplacedPartition<'_>]| {
        expect::check(conditions, &committed.tally.counters, had_input, last.as_ref(), replaced, partitions)
    };
    match closed.committer.publish_job(ledger, &closed.plan, committed, &check).await {
        Err(error) if error.reason == Reason::ExpectationFailed && ledger.owner.is(PublicationState::Staged) => {
            ledger.advance(ledger.owner.moved_to(PublicationState::Rejected, |_| {})?).await?;
            Err(error)
        }
        decided => decided.map(|ledger| closed.with(ledger)),
    }
}

/// The records of gaps are not counted, nor are those that tasks pass over.
fn may_have_had_records(closed: &Destination, spec: &MapJobSpec, tally: &Tally) -> bool {
    let plan = &closed.plan.record;
    tally.counters.input_records > 0
        || tally.committed.len() < plan.summary.splits
        || tally.counters.input_bytes > 0 && Selection::may_pass_over_rows(spec, &plan.columns.folders)
}

/// Carries out a publication that is decided. It needs nothing of the job's spec, so anyone can.
pub async fn finish(decided: &Destination) -> Result<Tally> {
    commit(decided, collect(decided, &SplitSet::default()).await?).await
}

async fn commit(closed: &Destination, committed: Committed) -> Result<Tally> {
    let owner = &closed.ledger.owner;
    let tally = committed.tally.clone();
    if owner.publication.as_ref().is_some_and(|publication| tally.committed.len() < publication.splits) {
        if owner.is(PublicationState::Decided) {
            closed.ledger.advance(owner.moved_to(PublicationState::Published, |_| {})?).await?;
        }
        let message = format!(
            "the store dropped an upload while {} was being published, so that has no _SUCCESS; raise `rerun`, or \
             continue a local run with `ifExists: Resume`, to map its split again",
            closed.output().name
        );
        return Err(Error::new(Reason::UploadExpired, message));
    }
    if owner.publication.is_some() {
        // Until now the run could have been discarded, and the one before it was needed.
        prune(&closed.ledger, true).await?;
    }
    closed.committer.commit_job(&closed.ledger, &closed.plan, committed, &gaps(closed, &tally)).await?;
    Ok(tally)
}

fn gaps(closed: &Destination, tally: &Tally) -> Vec<u32> {
    (0..closed.plan.record.summary.splits).filter(|&split| !tally.committed.contains(split)).collect()
}

fn check_allowances(closed: &Destination, spec: &MapJobSpec, committed: &Committed) -> Result<()> {
    let gaps = gaps(closed, &committed.tally);
    if gaps.len() as u32 > spec.max_failed_splits.of(closed.plan.record.summary.splits) {
        let message = format!(
            "{} splits are not committed, the first being {}, as when a failover loses the latest commits; raise `rerun`, \
             or continue a local run with `ifExists: Resume`",
            gaps.len(),
            gaps[0]
        );
        return Err(Error::new(Reason::Superseded, message));
    }
    committed.tally.counters.check_bad_records(spec.bad_records.max)?;
    committed.warnings.check_columns()
}

async fn sweep_journal(closed: &Destination, spec: &MapJobSpec, tally: &Tally) {
    if spec.keeps_journal()
        && let Err(error) = crate::journal::sweep(closed, &gaps(closed, tally)).await
    {
        tracing::warn!(%error, "pieces of the journal stay in the ledger");
    }
}

/// Of a staged run: the splits whose uploads the store still has, if it has dropped any of the `committed` ones.
///
/// A job that outlasts its uploads would lose others while it maps these again, for ever. So each is redone only once.
pub async fn survivors(open: &Destination, committed: &SplitSet) -> Result<Option<Tally>> {
    let none = SplitSet::default();
    let mut slots = open.settle_all(&none, &none).await?;
    let mut tally = Tally::default();
    let mut has_lost = false;
    while let Some((slot, is_committed)) = slots.try_next().await? {
        if is_committed {
            tally.add(&slot.receipt);
        } else if !committed.contains(slot.receipt.split) {
            continue;
        } else if slot.generation > 0 && slot.receipt.mapper == open.ledger.owner.since.to_string() {
            let message = format!(
                "the store of {} dropped the upload of split {} a second time, so nothing was published. {}",
                open.output().name,
                slot.receipt.split,
                Reason::UploadExpired.fix()
            );
            return Err(Error::new(Reason::UploadExpired, message));
        } else {
            has_lost = true;
        }
    }
    Ok(has_lost.then_some(tally))
}

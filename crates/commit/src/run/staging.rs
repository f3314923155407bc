//! How a job deals with `publish: AtEnd` as it claims the output: whether its own run is staged, and what becomes of an
//! earlier one that was never published.

use std::sync::Arc;

use futures::TryStreamExt;
use mapjob_mapper::Plan;
use mapjob_model::spec::{IfExists, MapJobSpec, OnChange, OnConflict, Publish};
use mapjob_model::{Reason, Result, SplitSet};

use super::end;
use crate::job::Job;
use crate::ledger::{MapperDigest, Owner, PlanRecord, PlanSummary, PublicationState, Replaces, RunLedger, Start};
use crate::output::{Destination, OutputCommitter, Replaced};

/// Whether a new run with this plan is seen only once it is whole.
pub fn is_wanted(spec: &MapJobSpec, plan: &PlanSummary) -> bool {
    let replaces = matches!(spec.output.if_exists, IfExists::Replace | IfExists::ReplacePartitions);
    if plan.increment.is_some() && plan.splits == 0 && !replaces {
        return false;
    }
    let maps_again = spec.incremental.as_ref().is_some_and(|incremental| incremental.on_change == OnChange::Replace)
        && plan.file_counts().is_some_and(|files| files.changed > 0);
    // Of two records with one key, the one that reaches the table first stays.
    let ignores = spec.output.contract().on_conflict == Some(OnConflict::Ignore);
    let needs_order = ignores && plan.splits > 1;
    match spec.output.publish {
        Some(publish) => publish == Publish::AtEnd,
        None => replaces || maps_again || needs_order || !spec.output.expect.is_empty(),
    }
}

/// The first `owner` of a history, as that of a staged run if it is to be one. It takes the place of the one `before`.
pub fn first_of_history(
    spec: &MapJobSpec,
    (plan, record): &(Plan, PlanRecord),
    replaced: Replaced,
    owner: Owner,
    before: Option<&Owner>,
) -> Result<Owner> {
    if !is_wanted(spec, &record.summary) || updates_its_input(plan) {
        return Ok(owner);
    }
    if spec.output.contract().folder.is_some() {
        return owner.staging(Replaces::of(spec), false, before);
    }
    // A table that is empty now has no rows of the history. Any that it has by the end are those of others.
    // But a run that is still open may commit some before this one has taken its place.
    let may_gain_rows = Replaces::of(spec) == Replaces::Everything && before.is_some_and(|before| !before.closed);
    let own_rows = replaced.records.or(may_gain_rows.then_some(0));
    let replaces = own_rows.map_or(Replaces::Nothing, |_| Replaces::Everything);
    owner.staging(replaces, false, before)?.with_own_rows(own_rows)
}

/// Such a job commits each split against the rows as it has read them, so a start over is not staged by default.
fn updates_its_input(plan: &Plan) -> bool {
    let first = plan.splits().next().map(|split| split.extent);
    match first {
        #[cfg(feature = "databases")]
        Some(mapjob_model::Extent::Table(range)) => mapjob_databases::updates_in_place(&range),
        _ => false,
    }
}

/// Whether the job would go on with another mapper's run, whose splits must not be kept. If its output was found wanting,
/// they are all committed, so the new mapper would never run. In place, they would replace the only copy of their input.
pub fn has_mended_mapper(job: &Job, earlier: &Owner) -> bool {
    let needs_one_mapper = earlier.is(PublicationState::Rejected) || earlier.is_unpublished() && earlier.is_in_place();
    needs_one_mapper && has_other_mapper(job, earlier)
}

pub fn has_other_mapper(job: &Job, earlier: &Owner) -> bool {
    earlier.mapper.as_ref().is_none_or(|own| !own.is_same(&MapperDigest::of(&job.spec)))
}

/// The job as it begins anew, to do what the `earlier` run was to do.
pub fn taking_over(job: &Job, earlier: &Owner) -> Job {
    let mut job = job.clone();
    job.spec.output.if_exists = earlier.replaces().if_exists().unwrap_or(job.spec.output.if_exists);
    job
}

/// Finishes what was decided of the owner's run. Returns whether there was anything, and so a new owner to look at.
pub async fn conclude(committer: &Arc<dyn OutputCommitter>, owner: &Owner) -> Result<bool> {
    let ledger = committer.output().run_of(owner);
    let concluded = if owner.is(PublicationState::Discarding) {
        discard(&**committer, &ledger).await
    } else if owner.is(PublicationState::Decided) {
        finish(committer, ledger).await
    } else {
        return Ok(false);
    };
    match concluded {
        Err(error) if !matches!(error.reason, Reason::Superseded | Reason::UploadExpired) => Err(error),
        _ => Ok(true),
    }
}

async fn finish(committer: &Arc<dyn OutputCommitter>, decided: RunLedger) -> Result<()> {
    let plan = decided.plan().await?.unwrap_or_default();
    let decided = Destination::new(committer.clone(), decided, plan, Start::default())?;
    match end::finish(&decided).await {
        // Someone else has finished it, and this process may have taken the new `_SUCCESS` away.
        Err(error) if error.reason == Reason::Superseded => {
            let owner = committer.output().ledger.owner_of(&decided.ledger.owner.run).await?;
            let owner = owner.filter(|owner| owner.closed && owner.since == decided.ledger.owner.since).ok_or(error)?;
            end::finish(&decided.with(decided.ledger.of(&owner))).await.map(drop)
        }
        finished => finished.map(drop),
    }
}

/// Discards the unpublished runs that stand beside a new one, and that it makes needless: an earlier try of the same job,
/// or another rebuild, whose older rows must not come last.
pub async fn displace_rivals(job: &Job, committer: &Arc<dyn OutputCommitter>) -> Result<()> {
    for owner in committer.output().ledger.owners().await? {
        if owner.is(PublicationState::Discarding) || is_rival(job, &owner) {
            displace(&**committer, &owner).await?;
        }
    }
    Ok(())
}

/// Whether [`displace_rivals`] discards the owner's run.
pub fn is_rival(job: &Job, owner: &Owner) -> bool {
    let is_earlier_try = owner.closed && owner.incremental.is_none() && owner.job.has_name_of(&job.id);
    let both_rebuild = Replaces::of(&job.spec) == Replaces::Everything && owner.replaces() == Replaces::Everything;
    owner.is_unpublished() && (is_earlier_try || both_rebuild) && !owner.knows(&job.id)
}

/// As [`discard`], for another job's run. That may have moved on meanwhile, so the caller looks again.
pub async fn displace(committer: &dyn OutputCommitter, owner: &Owner) -> Result<()> {
    match discard(committer, &committer.output().run_of(owner)).await {
        Err(error) if error.reason == Reason::Superseded => Ok(()),
        discarded => discarded,
    }
}

/// Gives up an unpublished run, removes what it has staged, and hands the output back to the run before it.
pub async fn discard(committer: &dyn OutputCommitter, unpublished: &RunLedger) -> Result<()> {
    let mut ledger = unpublished.clone();
    if ledger.owner.is_unpublished() {
        ledger = ledger.advance(ledger.owner.moved_to(PublicationState::Discarding, |_| {})?).await?;
    }
    let output = committer.output();
    // The credentials may not be allowed to list uploads.
    let slots = ledger.slots(&SplitSet::default()).await?;
    slots.try_for_each_concurrent(16, async |slot| output.uploads(&slot).await?.abort().await).await?;
    output.abort_uploads(&ledger).await?;
    committer.abort_job(&ledger).await?;

    // The next run takes over a journal, unless that is of a rebuild which has left the earlier output in place.
    let owner = &ledger.owner;
    let is_rebuild = owner.before.as_ref().is_some_and(|before| before.run != owner.run);
    let mut names = ledger.store().names(&owner.run, &if is_rebuild { String::new() } else { owner.scope() }).await?;
    names.retain(|name| is_rebuild || !name.starts_with(crate::journal::ROOT));
    ledger.check().await?;
    match ledger.store().delete(&owner.run, &names).await {
        Err(error) if error.reason == Reason::AccessDenied => {
            tracing::warn!(%error, "the records of a discarded run stay in the ledger");
        }
        deleted => deleted?,
    }
    ledger.advance(owner.rolled_back()?).await.map(drop)
}

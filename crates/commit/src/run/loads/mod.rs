//! Keeping a run from adding to a table what an earlier one has added.

mod comparison;
mod inputs;
mod refusal;
mod starting_over;

use std::collections::HashSet;

use mapjob_mapper::Plan;
use mapjob_model::Result;
use mapjob_model::spec::IfExists;

use self::comparison::{Comparison, Shared};
use self::refusal::refusal;
pub use self::starting_over::{check_not_replaced, replaces_own_rows};
use super::plan::Planner;
use super::{commits, staging};
use crate::job::Job;
use crate::ledger::{Owner, PlanRecord, Replaces, RunLedger, SettingsDigest};
use crate::output::{EarlierRows, OutputCommitter};

/// Returns the new run's owner, or `None` if another job came between.
pub async fn found(
    job: &Job,
    committer: &dyn OutputCommitter,
    mut first: Owner,
    planned: &(Plan, PlanRecord),
) -> Result<Option<Owner>> {
    let ledger = committer.output().ledger.clone();
    if committer.output().writes_files() {
        return Ok(ledger.found(&first, &[]).await?.then_some(first));
    }
    let (mut comparison, mut examined) = check_load(job, committer, &first, planned).await?;
    let inputs = inputs::store(&*ledger, &first.run, &planned.1, comparison.describe().await?).await?;
    first = first.with_inputs(inputs)?;
    // Each further turn follows another job's step, so any number of loads can start together.
    while !ledger.found(&first, &examined).await? {
        let owners = ledger.owners().await?;
        let seen: HashSet<&[u8]> = examined.iter().map(|owner| &*owner.stored).collect();
        let mut newcomers = owners.clone();
        newcomers.retain(|owner| owner.has_work_of(&first) && !seen.contains(&*owner.stored));
        let resumes = job.spec.output.if_exists == IfExists::Resume;
        let may_resume = resumes && newcomers.iter().any(|owner| owner.job.name == job.id.name);
        if !must_be_new(job, &first) || may_resume || newcomers.is_empty() {
            return Ok(None);
        }
        check_is_new(job, committer, (&first, &planned.1), &newcomers, &mut comparison).await?;
        examined = owners;
    }
    Ok(Some(first))
}

/// The `next` owner of a plain run. If that has ended before its plan was stored, it may now read other input.
pub async fn reopen(
    job: &Job,
    committer: &dyn OutputCommitter,
    next: Owner,
    planner: &mut Planner<'_>,
) -> Result<Owner> {
    let ledger = committer.output().ledger.clone();
    if next.inputs.is_none() || committer.output().run_of(&next).plan().await?.is_some() {
        return Ok(next);
    }
    let planned = planner.plan().await?;
    if next.inputs.as_ref().is_some_and(|listed| listed.id == inputs::id_of(&planned.1)) {
        return Ok(next);
    }
    let (mut comparison, _) = check_load(job, committer, &next, planned).await?;
    let inputs = inputs::store(&*ledger, &next.run, &planned.1, comparison.describe().await?).await?;
    next.with_inputs(inputs)
}

/// Refuses a plain run that would repeat an earlier one, and writes nothing. Returns the owners that it has examined.
pub async fn check_load<'a>(
    job: &Job,
    committer: &dyn OutputCommitter,
    first: &Owner,
    (plan, record): &'a (Plan, PlanRecord),
) -> Result<(Comparison<'a>, Vec<Owner>)> {
    let mut comparison = Comparison::new(job, plan)?;
    let mut examined = Vec::new();
    if must_be_new(job, first) {
        examined = committer.output().ledger.owners().await?;
        examined.retain(|owner| !staging::is_rival(job, owner));
        check_is_new(job, committer, (first, record), &examined, &mut comparison).await?;
    }
    Ok((comparison, examined))
}

fn must_be_new(job: &Job, first: &Owner) -> bool {
    job.spec.output.if_exists != IfExists::Append && first.replaces() == Replaces::Nothing
}

/// Refuses an incremental run that would take input which a plain load has added. A new history must not repeat another
/// of the same job either.
pub async fn check_increment(
    job: &Job,
    committer: &dyn OutputCommitter,
    next: &Owner,
    planned: &(Plan, PlanRecord),
) -> Result<()> {
    if committer.output().writes_files() || next.started_over_by.is_some() || planned.1.summary.splits == 0 {
        return Ok(());
    }
    let is_first = next.incremental.is_some_and(|run| run.history.is_none());
    let mut owners = committer.output().ledger.owners().await?;
    owners.retain(|owner| match owner.incremental {
        None => owner.inputs.is_some(),
        Some(_) => is_first && owner.run != next.run && owner.job.has_name_of(&job.id) && owner.has_mapper_of(next),
    });
    check_is_new(job, committer, (next, &planned.1), &owners, &mut Comparison::new(job, &planned.0)?).await
}

/// Whether the list of what the plain load `earlier` has read tells if a job with these `settings` would double its rows.
pub fn is_told_by_inputs(earlier: &Owner, settings: &SettingsDigest) -> bool {
    earlier.inputs.is_some() && reading(&earlier.settings) == reading(settings)
}

async fn check_is_new(
    job: &Job,
    committer: &dyn OutputCommitter,
    (first, plan): (&Owner, &PlanRecord),
    owners: &[Owner],
    comparison: &mut Comparison<'_>,
) -> Result<()> {
    // A run that the job may continue has appeared since it looked. Founding then fails, and it looks again.
    let resumes = job.spec.output.if_exists == IfExists::Resume && job.spec.incremental.is_none();
    let continues =
        |owner: &Owner| owner.knows(&job.id) || resumes && owner.settings.first_difference(&first.settings).is_none();
    let similar =
        owners.iter().filter(|owner| owner.has_work_of(first) && !continues(owner) && !owner.is_discarded()).collect();
    let mut same = with_same_input(committer, (first, plan), similar, comparison).await?;
    same.sort_by_key(|(earlier, _)| std::cmp::Reverse(earlier.owner.time));
    for (place, (earlier, shared)) in same.iter().enumerate() {
        let rows = commits::rows(earlier).await?;
        // A run that was killed stays open. One that a later load has followed is taken to be such.
        let are_coming = place == 0 && !earlier.owner.closed || rows.exist && earlier.owner.is_unpublished();
        if rows.exist || are_coming {
            let doubles = committer.would_double(EarlierRows { have_key: rows.have_key, are_coming }).await?;
            if !doubles {
                return Ok(());
            }
            return Err(refusal(job, committer.output(), (first, plan), earlier, shared).await?);
        }
    }
    Ok(())
}

/// The runs of those `owners` that read some of what `first` is to read.
async fn with_same_input(
    committer: &dyn OutputCommitter,
    (first, plan): (&Owner, &PlanRecord),
    owners: Vec<&Owner>,
    comparison: &mut Comparison<'_>,
) -> Result<Vec<(RunLedger, Shared)>> {
    let runs = owners.into_iter().map(|owner| committer.output().run_of(owner));
    let (listed, others): (Vec<_>, Vec<_>) = runs.partition(|RunLedger { owner, .. }| {
        (owner.incremental.is_some() || owner.inputs.is_some()) && reading(&owner.settings) == reading(&first.settings)
    });
    let mut shared = comparison.with(&listed).await?;
    let mut same = Vec::new();
    for (place, earlier) in listed.into_iter().chain(others).enumerate() {
        let owner = &earlier.owner;
        let is_same = owner.inputs.is_none()
            && owner.settings.has_records_of(&first.settings)
            && (owner.incremental.is_some() || earlier.plan().await?.is_none_or(|its| its.digest == plan.digest));
        let common = shared.remove(&place).or(is_same.then_some(Shared::Input));
        same.extend(common.map(|common| (earlier, common)));
    }
    Ok(same)
}

/// Two runs with the same of this get the same records from one file or custom split.
fn reading(settings: &SettingsDigest) -> String {
    settings.of_reading() + &settings.of_secrets().unwrap_or_default()
}

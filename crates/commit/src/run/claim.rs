//! Becoming an output's owner, by `ifExists` and `incremental`. Every refusal comes before the claim.

use std::borrow::Cow;
use std::sync::Arc;

use futures::TryStreamExt;
use mapjob_model::spec::{IfExists, Publish};
use mapjob_model::task::JobId;
use mapjob_model::{Error, Reason, Result, SplitSet};

use super::commits::has_commits;
use super::follow::Follower;
use super::plan::Planner;
use super::{intent, loads, replacement, rerun, staging};
use crate::job::Job;
use crate::ledger::{Owner, PlanSummary, Replaces, RunLedger, SettingsDigest, superseded};
use crate::output::{Output, OutputCommitter, Replaced};

const TRIES: u32 = 10;

pub async fn claim(job: &Job, committer: &Arc<dyn OutputCommitter>, planner: &mut Planner<'_>) -> Result<RunLedger> {
    let settings = SettingsDigest::of(job).await?;
    let claimed = match job.spec.incremental {
        Some(_) => claim_next_run(job, committer, &settings, planner).await?,
        None => claim_whole(job, committer, settings, planner).await?,
    };
    claimed.ok_or_else(|| {
        let message = format!("other jobs keep claiming the output {}; run one at a time", committer.output().name);
        Error::new(Reason::OutputExists, message)
    })
}

/// Whether the owner is to be looked up again, since a publication that it had decided or given up is now concluded.
/// It fails if the job, or a later rerun of it, has had the output and lost it.
async fn is_outdated(job: &JobId, committer: &Arc<dyn OutputCommitter>, owner: Option<&Owner>) -> Result<bool> {
    let Some(owner) = owner.filter(|owner| owner.job != *job) else { return Ok(false) };
    let has_later_rerun = owner.jobs().any(|known| known.uid == job.uid && known.rerun > job.rerun);
    if has_later_rerun || owner.displaced.contains(job) {
        return Err(superseded());
    }
    staging::conclude(committer, owner).await
}

async fn claim_next_run(
    job: &Job,
    committer: &Arc<dyn OutputCommitter>,
    settings: &SettingsDigest,
    planner: &mut Planner<'_>,
) -> Result<Option<RunLedger>> {
    let ledger = committer.output().ledger.clone();
    let mut job = Cow::Borrowed(job);
    for _ in 0..TRIES {
        let follower = Follower { job: &job, committer, settings };
        let found = follower.find().await?;
        if is_outdated(&job.id, committer, found.owner.as_ref()).await? {
            continue;
        }
        let (previous, next) = match continued_run(&job, found.owner.as_ref()).cloned() {
            Some(owner) => {
                let own = RunLedger::new(ledger.clone(), owner.clone());
                planner.follow(follower.before_own_run(&own).await?);
                if owner.job == job.id {
                    return Ok(Some(own));
                }
                if !keeps_splits_of(&job, settings, &own, planner).await? {
                    staging::displace(&**committer, &owner).await?;
                    job = Cow::Owned(staging::taking_over(&job, &owner));
                    continue;
                }
                (Some(owner.clone()), owner.reopened(&job)?)
            }
            None => match follower.next_owner(found, planner).await {
                // Another job has followed the same run meanwhile.
                Err(error) if error.reason == Reason::Superseded => continue,
                owners => {
                    let (previous, next) = owners?;
                    loads::check_increment(&job, &**committer, &next, planner.plan().await?).await?;
                    (previous, next)
                }
            },
        };
        if ledger.advance(previous.as_ref(), &next).await? {
            return Ok(Some(RunLedger::new(ledger, next)));
        }
    }
    Ok(None)
}

/// The run that an incremental job goes on with or does again, if it begins none of its own.
pub fn continued_run<'a>(job: &Job, found: Option<&'a Owner>) -> Option<&'a Owner> {
    let resumes = job.spec.output.if_exists == IfExists::Resume;
    let is_continued = |owner: &Owner| owner.job.uid == job.id.uid || resumes && owner.is_unpublished();
    found.filter(|owner| owner.job == job.id || is_continued(owner) && !owner.is_discarded())
}

/// Whether it goes on with that `earlier` run as it is.
pub async fn keeps_splits_of(
    job: &Job,
    settings: &SettingsDigest,
    earlier: &RunLedger,
    planner: &mut Planner<'_>,
) -> Result<bool> {
    let is_same_run = match earlier.owner.job.uid == job.id.uid {
        true => !rerun::is_stale(job, earlier, planner).await?,
        false => has_same_work(job, settings, earlier, planner).await?,
    };
    Ok(is_same_run && !staging::has_mended_mapper(job, &earlier.owner))
}

/// Whether an incremental job would plan what the `earlier` run has planned. A table's rows keep the window that they had.
async fn has_same_work(
    job: &Job,
    settings: &SettingsDigest,
    earlier: &RunLedger,
    planner: &mut Planner<'_>,
) -> Result<bool> {
    let is_alike = earlier.owner.incremental.is_some() && earlier.owner.settings.first_difference(settings).is_none();
    if !is_alike || job.spec.output.publish == Some(Publish::EachSplit) {
        return Ok(false);
    }
    Ok(match earlier.plan().await? {
        Some(plan) if job.spec.input.contract().is_listed => planner.plan().await?.1.digest == plan.digest,
        _ => true,
    })
}

async fn claim_whole(
    job: &Job,
    committer: &Arc<dyn OutputCommitter>,
    settings: SettingsDigest,
    planner: &mut Planner<'_>,
) -> Result<Option<RunLedger>> {
    let ledger = committer.output().ledger.clone();
    let mut job = Cow::Borrowed(job);
    for _ in 0..TRIES {
        let resumes = job.spec.output.if_exists == IfExists::Resume;
        let found = ledger.find_owner(&job.id, resumes.then_some(&settings)).await?;
        if is_outdated(&job.id, committer, found.as_ref()).await? {
            continue;
        }
        let step = match &found {
            Some(owner) if owner.job == job.id => return Ok(Some(RunLedger::new(ledger, owner.clone()))),
            Some(owner) => step_after(&job, &settings, &**committer, owner, planner).await?,
            None => Step::Begin,
        };
        let claimed = match (step, found) {
            (Step::Continue, Some(owner)) => {
                let next = loads::reopen(&job, &**committer, owner.reopened(&job)?, planner).await?;
                ledger.advance(Some(&owner), &next).await?.then_some(next)
            }
            (step, found) => {
                if let (Step::TakeOver, Some(owner)) = (step, &found) {
                    job = Cow::Owned(staging::taking_over(&job, owner));
                }
                begin(&job, committer, &settings, found, planner).await?
            }
        };
        if let Some(owner) = claimed {
            return Ok(Some(RunLedger::new(ledger, owner)));
        }
    }
    Ok(None)
}

/// Claims the output for a new run. `None` if the owner that was `found` no longer stands.
async fn begin(
    job: &Job,
    committer: &Arc<dyn OutputCommitter>,
    settings: &SettingsDigest,
    found: Option<Owner>,
    planner: &mut Planner<'_>,
) -> Result<Option<Owner>> {
    let output = committer.output();
    let replaced = check_begin(job, &**committer, settings, found.as_ref(), planner).await?;
    let planned = planner.plan().await?;
    if let Some(owner) = found.as_ref().filter(|owner| owner.is_unpublished()) {
        return staging::displace(&**committer, owner).await.map(|()| None);
    }
    staging::displace_rivals(job, committer).await?;
    let unfinished = journal_to_adopt(job, settings, output, found.as_ref()).await?;
    // A table's new run stands beside the earlier one, and a folder's takes its place.
    let previous = found.filter(|_| output.writes_files());
    let first = first_owner(job, output, settings, previous.as_ref(), replaced, &planned.1.summary).await?;
    let first = unfinished.iter().try_fold(first, Owner::adopting_journal_of)?;
    let claimed = match &previous {
        Some(previous) => output.ledger.advance(Some(previous), &first).await?.then_some(first),
        None => loads::found(job, &**committer, first, planned).await?,
    };
    if let Some((owner, earlier)) = claimed.as_ref().zip(unfinished) {
        crate::journal::adopt(&*output.ledger, &earlier.run, &owner.run).await?;
    }
    Ok(claimed)
}

/// What a new plain run would replace. It fails if the run may not begin. Nothing is written.
pub async fn check_begin(
    job: &Job,
    committer: &dyn OutputCommitter,
    settings: &SettingsDigest,
    found: Option<&Owner>,
    planner: &mut Planner<'_>,
) -> Result<Replaced> {
    intent::check(job, committer).await?;
    let replaced = match Replaces::of(&job.spec) {
        Replaces::Nothing => committer.check_existing(None).await?,
        _ => replacement::check(job, committer, found, planner).await?,
    };
    if let Some(shown) = found.and_then(Owner::shown).filter(|_| replaced.kept_files > 0) {
        check_partitions_fit(settings, committer.output(), shown)?;
    }
    Ok(replaced)
}

/// The owner with which that run begins.
pub async fn first_owner(
    job: &Job,
    output: &Output,
    settings: &SettingsDigest,
    previous: Option<&Owner>,
    replaced: Replaced,
    plan: &PlanSummary,
) -> Result<Owner> {
    let first = Owner::starting(job, settings.clone(), &output.ledger.run_prefix().await?, previous)?;
    if !staging::is_wanted(&job.spec, plan) {
        return Ok(first);
    }
    first.staging(Replaces::of(&job.spec), replaced.is_in_place, previous)
}

/// Refuses to put partitions beside others that readers could not read with them.
fn check_partitions_fit(settings: &SettingsDigest, output: &Output, shown: &Owner) -> Result<()> {
    let why = match shown.settings.first_difference_in_layout(settings) {
        _ if shown.incremental.is_some() => "its history would no longer say what the output holds".into(),
        Some(field) => format!("{field} is different; restore it"),
        None => return Ok(()),
    };
    let message = format!(
        "cannot replace partitions of what {} wrote to {}: {why}, or write all partitions with `ifExists: Replace`",
        shown.who(),
        output.name
    );
    Err(Error::new(Reason::OutputExists, message))
}

/// The run before this job's, if that ended with no commit. Its journal holds calls that were paid for.
async fn journal_to_adopt(
    job: &Job,
    settings: &SettingsDigest,
    output: &Output,
    found: Option<&Owner>,
) -> Result<Option<Owner>> {
    if !job.spec.keeps_journal() || Replaces::of(&job.spec) != Replaces::Nothing {
        return Ok(None);
    }
    let has_name = |owner: &Owner| (&owner.job.namespace, &owner.job.name) == (&job.id.namespace, &job.id.name);
    let earlier = match found {
        Some(owner) => Some(owner.clone()),
        None => output.ledger.find_owner(&job.id, Some(settings)).await?.filter(has_name),
    };
    let Some(earlier) = earlier.filter(|owner| owner.closed && owner.incremental.is_none()) else { return Ok(None) };
    Ok((!has_commits(&output.run_of(&earlier)).await?).then_some(earlier))
}

#[derive(Clone, Copy)]
pub enum Step {
    Continue,
    Begin,
    /// Begins anew what an unpublished run was to do.
    TakeOver,
}

/// What a plain job does about the run whose owner it has `found`. Nothing is written.
pub async fn step_after(
    job: &Job,
    settings: &SettingsDigest,
    committer: &dyn OutputCommitter,
    found: &Owner,
    planner: &mut Planner<'_>,
) -> Result<Step> {
    let is_rerun = found.job.uid == job.id.uid;
    if !is_rerun && Replaces::of(&job.spec) != Replaces::Nothing {
        return Ok(Step::Begin);
    }
    let earlier = &committer.output().run_of(found);
    let continues = is_rerun || job.spec.output.if_exists == IfExists::Resume;
    if earlier.owner.is_discarded() || continues && staging::has_mended_mapper(job, &earlier.owner) {
        return Ok(if continues { Step::TakeOver } else { Step::Begin });
    }
    if is_rerun && rerun::is_stale(job, earlier, planner).await? {
        return Ok(Step::TakeOver);
    }
    let refusal = match continues {
        true => check_continues(job, settings, committer.output(), earlier, planner).await,
        false => Err(already_used(committer.output(), &earlier.owner)),
    };
    let Err(refusal) = refusal else { return Ok(Step::Continue) };
    let is_in_the_way = matches!(refusal.reason, Reason::OutputExists | Reason::InputChanged);
    // What was to replace a table's rows must not be added to them.
    let is_rebuild = earlier.owner.is_unpublished() && earlier.owner.replaces() != Replaces::Nothing && continues;
    if earlier.owner.knows(&job.id) || !is_in_the_way || is_rebuild || !has_left_nothing(committer, earlier).await? {
        return Err(refusal);
    }
    Ok(Step::Begin)
}

/// Whether the run has ended with nothing to see, in a folder that holds no files of an earlier one either.
async fn has_left_nothing(committer: &dyn OutputCommitter, earlier: &RunLedger) -> Result<bool> {
    if !earlier.owner.closed || !earlier.owner.is_unpublished() && has_commits(earlier).await? {
        return Ok(false);
    }
    match committer.check_existing(None).await {
        Err(error) if error.reason == Reason::OutputExists => Ok(false),
        checked => checked.map(|_| true),
    }
}

fn already_used(output: &Output, owner: &Owner) -> Error {
    let output = &output.name;
    let who = owner.who();
    let message = match owner.incremental {
        Some(_) => format!(
            "the output {output} is kept up to date by incremental jobs, last by {who}; set `incremental` to add to it, \
             or choose another"
        ),
        None => format!(
            "the output {output} was already used by {who}; choose another, or set output.ifExists to Resume or Replace"
        ),
    };
    Error::new(Reason::OutputExists, message)
}

/// Refuses to go on with a run that had another input, output form or snapshot.
async fn check_continues(
    job: &Job,
    settings: &SettingsDigest,
    output: &Output,
    earlier: &RunLedger,
    planner: &mut Planner<'_>,
) -> Result<()> {
    let owner = &earlier.owner;
    let refuse = |reason, why: &str| {
        let Output { name, start_over_advice, .. } = output;
        let advice = match owner.replaces().if_exists().filter(|_| owner.is_unpublished() || !output.writes_files()) {
            Some(if_exists) => &format!("start over with `ifExists: {if_exists:?}`"),
            None => *start_over_advice,
        };
        Err(Error::new(reason, format!("cannot continue what {} wrote to {name}: {why}, or {advice}", owner.who())))
    };
    if owner.incremental.is_some() {
        return refuse(Reason::OutputExists, "it was incremental; set `incremental` as it did");
    }
    let settings = if owner.job.uid == job.id.uid { &settings.with_command_of(&owner.settings) } else { settings };
    if let Some(field) = owner.settings.first_difference(settings) {
        return refuse(Reason::OutputExists, &format!("{field} is different; restore it"));
    }
    let is_published_otherwise = match job.spec.output.publish {
        Some(Publish::AtEnd) => owner.publication.is_none(),
        Some(Publish::EachSplit) => owner.is_unpublished(),
        None => false,
    };
    if is_published_otherwise {
        return refuse(Reason::OutputExists, "output.publish is different; take it out");
    }
    let Some(plan) = earlier.plan().await? else { return Ok(()) };
    // Its input is gone, or lies beside some of its output.
    if owner.is_in_place() && !owner.is_unpublished() {
        if staging::has_other_mapper(job, owner) {
            return refuse(Reason::OutputExists, "it has rewritten its input with another mapper; restore that");
        }
        return Ok(());
    }
    // A rerun that has come this far keeps its plan; the reads still check each object's version.
    if owner.job.uid != job.id.uid
        && job.spec.input.contract().is_listed
        && planner.plan().await?.1.digest != plan.digest
    {
        let change = match job.spec.input.contract().runs_a_program() {
            true => "the command lists other splits now",
            false => "input files were added, changed or removed since",
        };
        // Only a folder's ledger keeps which input is in the output.
        let advice = match output.writes_files() {
            _ if owner.is_unpublished() => "to keep the splits that are mapped",
            true => "set `incremental: {}` to map only the new ones",
            false if owner.replaces() != Replaces::Nothing => "to keep the rows as they are",
            false => "run the job without `Resume` on only the new ones, or on all once the table is empty",
        };
        let why = &format!("{change}; restore them, {advice}");
        return refuse(Reason::InputChanged, why);
    }
    if plan.summary.snapshot.as_deref() != planner.snapshot && owner.summary.is_none() {
        let claimed = earlier.slots(&SplitSet::default()).await?.try_fold(0, async |count, _| Ok(count + 1)).await?;
        if 0 < claimed && claimed < plan.summary.splits {
            return refuse(Reason::SnapshotLost, "its snapshot is gone, and two cannot be mixed; use a new output");
        }
    }
    Ok(())
}

//! What a job would do if it were run now. Nothing is written.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use mapjob_mapper::Plan;
use mapjob_model::spec::{IfExists, Publish};
use mapjob_model::{Error, Reason, Result};

use super::follow::Follower;
use super::plan::{Input, Planner};
use super::{claim, expect, intent, replacement, staging};
use crate::job::Job;
use crate::ledger::{Owner, PlanSummary, Replaces, SettingsDigest};
use crate::output::{self, OutputCommitter, replaced_partitions};
use crate::removes::Removes;

/// How long the output may take to answer, where the plan does not depend on it.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Foresight {
    pub summary: PlanSummary,
    pub plan: Plan,
    pub publish: Publish,
    /// Why the run would not begin, with the output as it is now.
    pub refusal: Option<Error>,
}

/// With `incremental`, it is of the next run.
pub async fn foresee(job: &Arc<Job>, input: Input<'_>) -> Result<Foresight> {
    expect::validate(&job.spec.output.expect)?;
    let mut planner = Planner::new(job, input, None);
    let mut doer = Cow::Borrowed(&**job);
    let checked = match input {
        Input::Incremental(_) => next_run(job, &mut doer, &mut planner).await?,
        Input::Whole(_) => {
            planner.plan().await?;
            whole_run(job, &mut doer, &mut planner).await
        }
    };
    let (plan, record) = planner.into_plan().await?;
    let mut summary = record.summary;
    let refusal = match checked {
        Err(error) if matches!(error.reason, Reason::OutputExists | Reason::InputMissing) => Some(error),
        Err(error) if Replaces::of(&doer.spec) != Replaces::Nothing => {
            summary.notes.push(format!("what the job would remove is not known: {}", error.message));
            None
        }
        _ => None,
    };
    let publish = if staging::is_wanted(&doer.spec, &summary) { Publish::AtEnd } else { Publish::EachSplit };
    Ok(Foresight { summary, plan, publish, refusal })
}

/// A `Resume` goes on with an unpublished run, and so removes what that would.
fn take_over(doer: &mut Cow<'_, Job>, found: Option<&Owner>) {
    let resumes = doer.spec.output.if_exists == IfExists::Resume;
    if let Some(owner) = found.filter(|owner| resumes && owner.is_unpublished()) {
        *doer = Cow::Owned(staging::taking_over(doer, owner));
    }
}

/// The outer error leaves no plan, and the inner one is of the checks that follow it.
async fn next_run(job: &Arc<Job>, doer: &mut Cow<'_, Job>, planner: &mut Planner<'_>) -> Result<Result<()>> {
    let committer = &output::connect(job).await?;
    let settings = &SettingsDigest::of(job).await?;
    let found = Follower { job, committer, settings }.find().await?;
    take_over(doer, found.owner.as_ref());
    let follower = Follower { job: doer, committer, settings };
    planner.follow(follower.foresee(&found).await?);
    planner.plan().await?;
    Ok(match follower.starts_over() {
        true => follower.check_start_over(&found, planner).await.map(drop),
        false => replacement::note_changed_files(doer, committer.output(), planner).await,
    })
}

async fn whole_run(job: &Arc<Job>, doer: &mut Cow<'_, Job>, planner: &mut Planner<'_>) -> Result<()> {
    let reach = async {
        let committer = output::connect(job).await?;
        let settings = SettingsDigest::of(job).await?;
        let resumes = job.spec.output.if_exists == IfExists::Resume;
        let found = committer.output().ledger.find_owner(&job.id, resumes.then_some(&settings)).await?;
        Result::<_>::Ok((committer, settings, found))
    };
    let silent = |_| std::io::Error::other(format!("the output did not answer within {PATIENCE:?}"));
    let (committer, settings, found) = tokio::time::timeout(PATIENCE, reach).await.map_err(silent)??;
    take_over(doer, found.as_ref());
    let replaces = Replaces::of(&doer.spec);
    if replaces == Replaces::Nothing {
        return check_unused(doer, &*committer, found.as_ref()).await;
    }
    let replaced = replacement::check(doer, &*committer, found.as_ref(), planner).await?;
    if let Some(shown) = found.as_ref().and_then(Owner::shown).filter(|_| replaced.kept_files > 0) {
        let partitions = replaced_partitions(committer.output(), &planner.plan().await?.0).await?;
        planner.note(Removes { in_place: replaced.is_in_place, ..partitions });
        claim::check_partitions_fit(&settings, committer.output(), shown)?;
    }
    Ok(())
}

async fn check_unused(job: &Job, committer: &dyn OutputCommitter, found: Option<&Owner>) -> Result<()> {
    if found.is_some() && job.spec.output.if_exists == IfExists::Resume {
        return Ok(());
    }
    intent::check(job, committer).await?;
    match (committer.check_existing(None).await, found) {
        (Err(error), Some(owner)) if error.reason == Reason::OutputExists => {
            Err(claim::already_used(committer.output(), owner))
        }
        (checked, _) => checked.map(drop),
    }
}

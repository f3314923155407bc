//! What a job would do if it were run now. Nothing is written.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use mapjob_mapper::Plan;
use mapjob_model::spec::{IfExists, Publish};
use mapjob_model::{Error, Reason, Result};

use super::claim::{self, Step};
use super::follow::Follower;
use super::plan::{Input, Planner};
use super::{expect, loads, replacement, staging};
use crate::job::Job;
use crate::ledger::{PlanSummary, Replaces, RunLedger, SettingsDigest};
use crate::output::{self, OutputCommitter, replaced_partitions};
use crate::removes::Removes;

/// How long the output may take to answer, where the plan does not depend on it.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct DryRun {
    pub summary: PlanSummary,
    pub plan: Plan,
    pub publish: Publish,
    /// Why the run would not begin, with the output as it is now.
    pub refusal: Option<Error>,
}

/// The job as it would act, and the run that it would go on with, if any.
struct Course<'a> {
    job: Cow<'a, Job>,
    continued: Option<RunLedger>,
}

/// With `incremental`, it is of the next run. It makes the checks of [`super::Run::open`], by the same functions.
pub async fn dry_run(job: &Arc<Job>, input: Input<'_>) -> Result<DryRun> {
    expect::validate(&job.spec.output.expect)?;
    let mut planner = Planner::new(job, input, None);
    let mut course = Course { job: Cow::Borrowed(&**job), continued: None };
    let checked = match input {
        Input::Incremental(_) => Box::pin(next_run(job, &mut course, &mut planner)).await?,
        Input::Whole(_) => {
            planner.plan().await?;
            Box::pin(whole_run(job, &mut course, &mut planner)).await
        }
    };
    let (plan, record) = planner.into_plan().await?;
    let mut summary = record.summary;
    let mut refusal = checked.err();
    if let Some(error) = refusal.take_if(|error| is_out_of_reach(error)) {
        let replaces = Replaces::of(&course.job.spec) != Replaces::Nothing;
        let unknown = if replaces { "what the job would remove" } else { "whether the output would take the job" };
        summary.notes.push(format!("{unknown} is not known: {}", error.message));
    }
    let is_staged = match &course.continued {
        Some(earlier) => earlier.owner.is_unpublished(),
        None => staging::is_wanted(&course.job.spec, &summary),
    };
    Ok(DryRun { summary, plan, publish: if is_staged { Publish::AtEnd } else { Publish::EachSplit }, refusal })
}

/// A job is often planned where its output cannot be reached, or while another job moves on.
fn is_out_of_reach(error: &Error) -> bool {
    error.is_transient() || matches!(error.reason, Reason::SecretMissing | Reason::AccessDenied | Reason::Superseded)
}

/// The checks that come before the claim.
#[cfg_attr(not(feature = "databases"), expect(unused_variables))]
async fn check_output(job: &Job, committer: &dyn OutputCommitter) -> Result<()> {
    let output = committer.output();
    // That of a table creates its ledger.
    if output.writes_files() {
        committer.check_output().await?;
    }
    #[cfg(feature = "databases")]
    super::dropped_table::check(job, &output.ledger, false).await?;
    output.bad_records.check().await
}

/// The outer error leaves no plan, and the inner one is of the checks that follow it.
async fn next_run(job: &Arc<Job>, course: &mut Course<'_>, planner: &mut Planner<'_>) -> Result<Result<()>> {
    let committer = &output::connect(job).await?;
    let settings = &SettingsDigest::of(job).await?;
    let follower = Follower { job, committer, settings };
    let found = follower.find().await?;
    let may_open = check_output(job, &**committer).await;
    if let Some(owner) = claim::continued_run(job, found.owner.as_ref()) {
        let earlier = committer.output().run_of(owner);
        planner.follow(follower.before_own_run(&earlier).await?);
        if claim::keeps_splits_of(job, settings, &earlier, planner).await? {
            planner.plan().await?;
            return Ok(may_open.and(go_on_with(earlier, course, planner).await));
        }
        course.job = Cow::Owned(staging::taking_over(job, owner));
    }
    let follower = Follower { job: &course.job, committer, settings };
    let (done, next) = follower.dry_run(&found).await?;
    planner.follow(done);
    planner.plan().await?;
    let may_claim = async {
        may_open?;
        if follower.starts_over() {
            follower.check_start_over(&found, planner).await?;
        } else {
            replacement::note_changed_files(follower.job, committer.output(), planner).await?;
        }
        loads::check_increment(follower.job, &**committer, &next, planner.plan().await?).await
    };
    Ok(may_claim.await)
}

async fn whole_run(job: &Arc<Job>, course: &mut Course<'_>, planner: &mut Planner<'_>) -> Result<()> {
    let reach = async {
        let committer = output::connect(job).await?;
        let settings = SettingsDigest::of(job).await?;
        let resumes = job.spec.output.if_exists == IfExists::Resume;
        let found = committer.output().ledger.find_owner(&job.id, resumes.then_some(&settings)).await?;
        check_output(job, &*committer).await?;
        Result::<_>::Ok((committer, settings, found))
    };
    let silent = |_| Error::new(Reason::StoreUnreachable, format!("the output did not answer within {PATIENCE:?}"));
    let (committer, settings, found) = tokio::time::timeout(PATIENCE, reach).await.map_err(silent)??;
    let output = committer.output();
    if let Some(owner) = &found {
        match claim::step_after(job, &settings, &*committer, owner, planner).await? {
            Step::Continue => return go_on_with(output.run_of(owner), course, planner).await,
            Step::TakeOver => course.job = Cow::Owned(staging::taking_over(job, owner)),
            Step::Begin => {}
        }
    }
    let job = &*course.job;
    let replaced = claim::check_begin(job, &*committer, &settings, found.as_ref(), planner).await?;
    if replaced.kept_files > 0 {
        let partitions = replaced_partitions(output, &planner.plan().await?.0).await?;
        planner.note(Removes { in_place: replaced.is_in_place, ..partitions });
    }
    let planned = planner.plan().await?;
    let first = claim::first_owner(job, output, &settings, None, replaced, &planned.1.summary).await?;
    loads::check_load(job, &*committer, &first, planned).await.map(drop)
}

/// A job that goes on with an unpublished run removes what that would.
async fn go_on_with(earlier: RunLedger, course: &mut Course<'_>, planner: &mut Planner<'_>) -> Result<()> {
    let earlier = course.continued.insert(earlier);
    let removes = earlier.plan().await?.and_then(|plan| plan.summary.removes);
    if let Some(removes) = removes.filter(|_| earlier.owner.is_unpublished()) {
        planner.note(*removes);
    }
    Ok(())
}

//! Becoming an output's owner, by `ifExists`. Every refusal comes before the first write.

use futures::TryStreamExt;
use mapjob_model::spec::IfExists;
use mapjob_model::{Error, Reason, Result, SplitSet};

use super::plan::Planner;
use crate::job::Job;
use crate::ledger::{Owner, RunLedger, SettingsDigest, superseded};
use crate::output::OutputCommitter;

pub async fn claim(job: &Job, committer: &dyn OutputCommitter, planner: &mut Planner<'_>) -> Result<RunLedger> {
    let (ledger, settings, if_exists) = (committer.ledger(), SettingsDigest::of(job).await?, job.spec.output.if_exists);
    for _ in 0..10 {
        let found = ledger.find_owner(&job.id, (if_exists == IfExists::Resume).then_some(&settings)).await?;
        let next = match (&found, if_exists) {
            (Some(owner), _) if owner.job == job.id => return Ok(RunLedger::new(ledger, owner.clone())),
            (Some(owner), _) if owner.displaced.contains(&job.id) => return Err(superseded()),
            (Some(owner), _) if owner.job.uid == job.id.uid && owner.job.rerun > job.id.rerun => {
                return Err(superseded());
            }
            (Some(owner), _) if owner.job.uid == job.id.uid || if_exists == IfExists::Resume => {
                let earlier = RunLedger::new(ledger.clone(), owner.clone());
                check_continues(job, &settings, committer, &earlier, planner).await?;
                owner.reopened(&job.id)?
            }
            (_, IfExists::Replace) => {
                committer.check_replaceable(&planner.plan().await?.0, found.is_some()).await?;
                Owner::starting(&job.id, settings.clone(), &ledger.run_prefix().await?, found.as_ref())?
            }
            (Some(owner), _) => {
                let message = format!(
                    "the output {} was already used by {}; choose another, or set output.ifExists to Resume or Replace",
                    committer.name(),
                    owner.who()
                );
                return Err(Error::new(Reason::OutputExists, message));
            }
            (None, _) => {
                committer.check_unused().await?;
                planner.plan().await?;
                Owner::starting(&job.id, settings.clone(), &ledger.run_prefix().await?, None)?
            }
        };
        if ledger.advance(found.as_ref(), &next).await? {
            return Ok(RunLedger::new(ledger, next));
        }
    }
    let message = format!("other jobs keep claiming the output {}; run one at a time", committer.name());
    Err(Error::new(Reason::OutputExists, message))
}

/// Refuses to go on with a run that had another input, output form or snapshot.
async fn check_continues(
    job: &Job,
    settings: &SettingsDigest,
    committer: &dyn OutputCommitter,
    earlier: &RunLedger,
    planner: &mut Planner<'_>,
) -> Result<()> {
    let owner = &earlier.owner;
    let refuse = |reason, why: &str| {
        let (who, output, advice) = (owner.who(), committer.name(), committer.start_over_advice());
        Err(Error::new(reason, format!("cannot continue what {who} wrote to {output}: {why}, or {advice}")))
    };
    if let Some(field) = owner.settings.first_difference(settings) {
        return refuse(Reason::OutputExists, &format!("{field} is different; restore it"));
    }
    let Some(plan) = earlier.plan().await? else { return Ok(()) };
    // A rerun keeps its plan whatever has been added since; the reads still check each object's version.
    if owner.job.uid != job.id.uid && job.spec.input.database.is_none() && planner.plan().await?.1.digest != plan.digest
    {
        return refuse(Reason::InputChanged, "input files were added, changed or removed since; restore them");
    }
    if plan.summary.snapshot.as_deref() != planner.snapshot && owner.summary.is_none() {
        let claimed = earlier.slots(&SplitSet::default()).await?.try_fold(0, async |count, _| Ok(count + 1)).await?;
        if 0 < claimed && claimed < plan.summary.splits {
            return refuse(Reason::SnapshotLost, "its snapshot is gone, and two cannot be mixed; use a new output");
        }
    }
    Ok(())
}

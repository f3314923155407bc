//! Readying a newly claimed output for attempts. Each step may be repeated, and the last records that all are done.

use std::sync::Arc;

use futures::TryStreamExt;
use mapjob_model::{Error, Reason, Result, SplitSet};

use super::plan::{Planner, store};
use super::prune::prune;
use crate::job::Job;
use crate::ledger::{MapperDigest, PlanRecord, RunLedger, Start, Tally};
use crate::output::{Destination, JobSetup, OutputCommitter};

pub async fn setup(
    job: &Job,
    committer: &Arc<dyn OutputCommitter>,
    ledger: &RunLedger,
    planner: &mut Planner<'_>,
) -> Result<()> {
    let mut plan = ledger.plan().await?;
    let (mut inherited, mut is_complete) = (Tally::default(), false);
    let is_staged = ledger.owner.is_unpublished();
    if ledger.owner.epoch > 1 {
        if !is_staged {
            prune(ledger, job.spec.keeps_journal()).await?;
        }
        if let Some(plan) = &plan {
            inherited = inherit(committer, ledger, plan).await?;
            is_complete = plan.summary.splits == inherited.committed.len();
        }
        // The committed splits of a staged run are unfinished uploads too.
        if !is_staged || plan.is_none() {
            committer.output().abort_uploads(ledger).await?;
        }
    }
    // Planning makes the table, which may have been dropped since, and adds what a new job's `schema` has gained.
    if job.spec.output.contract().is_created && !is_complete && (inherited.committed.is_empty() || job.id.rerun == 0) {
        planner.plan().await?;
    }
    let new_plan = if plan.is_none() { Some(&planner.plan().await?.0) } else { None };
    committer.setup_job(ledger, JobSetup { new_plan, is_complete }).await?;
    let outdated =
        !is_complete && plan.as_ref().is_some_and(|plan| plan.summary.snapshot.as_deref() != planner.snapshot);
    if outdated && !inherited.committed.is_empty() {
        let message =
            "the snapshot of the committed splits is gone; start over with a new output or `ifExists: Replace`";
        return Err(Error::new(Reason::SnapshotLost, message));
    }
    if plan.is_none() || outdated {
        let (splits, record) = planner.plan().await?;
        plan = Some(store(ledger, record.clone(), splits, outdated).await?);
    }
    let start = Start {
        job: job.id.clone(),
        mapper: MapperDigest::of(&job.spec),
        inherited,
        suffix: committer.output().name_suffix(ledger).await?,
        plan: plan.filter(|plan| plan.summary.snapshot.is_some()),
    };
    ledger.write_once(&Start::name(ledger.owner.since), start).await.map(drop)
}

/// Finishes the claims of the earlier owners' attempts, and sums those that are committed.
async fn inherit(committer: &Arc<dyn OutputCommitter>, ledger: &RunLedger, plan: &PlanRecord) -> Result<Tally> {
    let destination = Destination::new(committer.clone(), ledger.clone(), plan.clone(), Start::default())?;
    let (mut tally, none) = (Tally::default(), SplitSet::default());
    let mut slots = destination.settle_all(&none, &none).await?;
    while let Some((slot, is_committed)) = slots.try_next().await? {
        if is_committed {
            tally.add(&slot.receipt);
        }
    }
    Ok(tally)
}

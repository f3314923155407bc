//! With `create: true`, no job may go on from rows that went with a dropped table. A new one would lack them for good.
//!
//! Whoever creates the table anew first marks the runs that had rows in it, since its own job may yet fail.

use std::sync::Arc;

use mapjob_databases::NewTable;
use mapjob_model::spec::{DatabaseOutput, IfExists};
use mapjob_model::{Error, Reason, Result};

use super::commits::has_commits;
use super::sharing;
use crate::job::Job;
use crate::ledger::{Ledger, Owner, RunLedger, SettingsDigest};

pub async fn connect<'a>(job: &Job, output: &'a DatabaseOutput) -> Result<NewTable<'a>> {
    NewTable::connect(job.database(output.url.as_deref(), output.secret_name.as_deref()).await?, output).await
}

/// Refuses a job that would go on from such a run. Unless it `is_for_run`, nothing is written.
pub async fn check(job: &Job, ledger: &Arc<dyn Ledger>, is_for_run: bool) -> Result<()> {
    let Some(output) = job.spec.output.database.as_ref().filter(|output| output.create) else { return Ok(()) };
    let Some(owner) = continued(job, &**ledger).await? else { return Ok(()) };
    let marks = ledger.run_prefix().await?;
    let mark = mark_of(&owner);
    let is_marked = ledger.get(&marks, &mark).await?.is_some();
    if !has_commits(&RunLedger::new(ledger.clone(), owner)).await? {
        return if is_marked && is_for_run { ledger.delete(&marks, &[mark]).await } else { Ok(()) };
    }
    if is_marked || !connect(job, output).await?.exists().await? { Err(refusal(job, output)) } else { Ok(()) }
}

/// It comes before the table is created.
pub async fn mark_runs(ledger: &Arc<dyn Ledger>, table: &mut NewTable<'_>) -> Result<()> {
    let mut marks = Vec::new();
    let owners = ledger.owners().await?;
    for owner in owners.iter().filter_map(Owner::shown).filter(|owner| owner.summary.is_none()) {
        if has_commits(&RunLedger::new(ledger.clone(), owner.clone())).await? {
            marks.push(mark_of(owner));
        }
    }
    // Another job may have created it, and committed to it, since the caller looked.
    if marks.is_empty() || table.exists().await? {
        return Ok(());
    }
    let run = ledger.run_prefix().await?;
    for mark in marks {
        ledger.put_unfenced(&run, &mark, "true".into()).await?;
    }
    Ok(())
}

/// All runs of a history have the same, until it is started over.
fn mark_of(owner: &Owner) -> String {
    let history = format!("{}\0{}", owner.run, owner.started_over_by.as_deref().unwrap_or_default());
    format!("dropped/{}", crate::digest::short(history))
}

async fn continued(job: &Job, ledger: &dyn Ledger) -> Result<Option<Owner>> {
    let if_exists = job.spec.output.if_exists;
    let settings = SettingsDigest::of(job).await?;
    if job.spec.incremental.is_some() && !matches!(if_exists, IfExists::Replace | IfExists::Append) {
        let found = sharing::find(job, &settings, ledger).await?.owner;
        let is_continued = |owner: &Owner| owner.job.uid == job.id.uid || if_exists == IfExists::Resume;
        let staged = found.as_ref().filter(|owner| owner.is_unpublished() && is_continued(owner));
        return Ok(staged.or_else(|| found.as_ref()?.shown()).cloned());
    }
    let found = ledger.find_owner(&job.id, (if_exists == IfExists::Resume).then_some(&settings)).await?;
    Ok(found.filter(|owner| !owner.is_discarded()))
}

pub fn refusal(job: &Job, output: &DatabaseOutput) -> Error {
    let advice = match job.spec.incremental {
        Some(_) => "read all of the input again with `ifExists: Replace`",
        None => "load all of the input with a new job, without `ifExists: Resume`",
    };
    let message = format!(
        "the output table {} was dropped, and with it the rows of the run that this job goes on from; {advice}",
        output.table
    );
    Error::new(Reason::OutputExists, message)
}

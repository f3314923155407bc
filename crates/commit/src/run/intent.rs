//! The note that a job is about to replace a table's rows. It stands until a job of that name has claimed the table, so
//! that `Resume` does not take a rebuild that failed before its claim for a first load.

use mapjob_model::spec::IfExists;
use mapjob_model::{Error, Reason, Result};

use crate::job::Job;
use crate::output::{EarlierRows, Output, OutputCommitter};

const NAME: &str = "replace";

/// The run that the note is kept under, if the job is a plain load into a table.
async fn run_of(job: &Job, output: &Output) -> Result<Option<String>> {
    if output.writes_files() || job.spec.incremental.is_some() {
        return Ok(None);
    }
    let name = job.id.lasting_name();
    let digest = crate::digest::short(format!("intent {}/{name}", job.id.namespace));
    Ok(Some(output.ledger.run_prefix().await? + &digest))
}

/// As [`run_of`], if the note is there.
async fn find(job: &Job, output: &Output) -> Result<Option<String>> {
    let Some(run) = run_of(job, output).await? else { return Ok(None) };
    Ok(output.ledger.get(&run, NAME).await?.map(|_| run))
}

pub async fn note(job: &Job, output: &Output) -> Result<()> {
    if job.spec.output.if_exists == IfExists::Replace
        && let Some(run) = run_of(job, output).await?
    {
        output.ledger.put_unfenced(&run, NAME, "{}".into()).await?;
    }
    Ok(())
}

/// For a job that has claimed the output.
pub async fn clear(job: &Job, output: &Output) -> Result<()> {
    if let Some(run) = find(job, output).await?
        && let Err(error) = output.ledger.delete(&run, &[NAME.into()]).await
    {
        tracing::warn!(%error, "the note of a job that was to replace the table's rows stays in the ledger");
    }
    Ok(())
}

/// Refuses a new run with `Resume` that would add its rows to those that were to be replaced.
pub async fn check(job: &Job, committer: &dyn OutputCommitter) -> Result<()> {
    let output = committer.output();
    if job.spec.output.if_exists != IfExists::Resume
        || find(job, output).await?.is_none()
        || !committer.would_double(EarlierRows { have_key: Some(false), are_coming: false }).await?
    {
        return Ok(());
    }
    let message = format!(
        "the last job of this name was to replace the rows of {}, but did not get to begin, so there is nothing to \
         resume; run it with `ifExists: Replace` again, or add to the old rows with `ifExists: Append`",
        output.name
    );
    Err(Error::new(Reason::OutputExists, message))
}

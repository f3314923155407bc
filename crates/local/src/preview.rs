//! Printing what a job would write, with no ledger and no commit.

use std::io::Write;
use std::process::{ExitCode, Stdio};
use std::sync::Arc;

use mapjob_mapper::MapRunner;
use mapjob_model::task::{AttemptId, Outcome, Work};
use mapjob_model::{Counters, Error, Reason, Result, Warnings};
use mapjob_task::pod::Mounts;
use mapjob_task::{Attempt, process};
use tokio::io::AsyncReadExt;

use crate::job::{LocalJob, interrupted, show_notes};
use crate::native::{Launch, PREVIEW_VARIABLE};
use crate::scratch::Scratch;

const COUNTERS_FILE: &str = "counters";

impl LocalJob {
    /// Prints the output lines of one split, or of all, for at most `limit` input records. Nothing is committed.
    pub async fn preview(
        mut self,
        split: Option<u32>,
        limit: Option<u64>,
        mut to: Box<dyn Write + Send>,
    ) -> Result<Counters> {
        self.validate()?;
        let scratch = Scratch::new()?;
        if let Some(mapper) = self.job.spec.native_mapper().filter(|_| self.runner.is_none()) {
            let mut launch = Launch::new(
                &self.job,
                mapper,
                Work::Map { ticket: Default::default(), attempts: Vec::new() },
                scratch.path(),
            )?;
            launch.command.env(PREVIEW_VARIABLE, serde_json::json!([split, limit]).to_string()).stdout(Stdio::piped());
            return relay(launch, &mut to).await;
        }
        let mut stop = Box::pin(process::stop_signal()?);
        let limit = [limit, self.job.spec.input.limit].into_iter().flatten().min();
        // A numbered split comes from the job's own plan; a sample, from the plan of a trial run.
        if split.is_none() {
            self.job.spec.input.limit = limit;
        }
        let snapshot = mapjob_task::snapshot::hold(&self.job).await?;
        let snapshot = snapshot.as_ref().map(|snapshot| snapshot.name());
        let planner = self.tasks(snapshot, &scratch)?;
        // A sample is of all the input, whatever earlier runs have mapped.
        let plan = async {
            match self.job.spec.incremental.is_some() && split.is_some() && self.input.is_none() {
                true => mapjob_task::plan(&self.job).await.map(|dry_run| dry_run.plan),
                false => planner.input.splits().await,
            }
        };
        let plan = tokio::select! {
            plan = plan => plan?,
            () = &mut stop => return Err(interrupted()),
        };
        if let Some(split) = split.filter(|&split| plan.splits().nth(split as usize).is_none()) {
            let message = format!("there is no split {split}: the job has {}, numbered from 0", plan.splits().count());
            return Err(Error::new(Reason::InvalidSpec, message));
        }
        show_notes(&plan.notes);
        let (mut counters, mut warnings) = (Counters::default(), Warnings::default());
        for (index, input) in (0..).zip(plan.splits()).filter(|(index, _)| split.is_none_or(|split| split == *index)) {
            self.job.spec.input.limit = limit.map(|limit| limit.saturating_sub(counters.input_records));
            if self.job.spec.input.limit == Some(0) {
                break;
            }
            let tasks = self.tasks(snapshot, &scratch)?.with_mapper_of(&planner);
            let attempt = Attempt::new(AttemptId { split: index, attempt: 1 }, &self.job.spec);
            let mut printing = Box::pin(tasks.preview(&attempt, input, snapshot.map(String::from), &plan.columns, to));
            to = tokio::select! {
                printed = &mut printing => printed?,
                () = &mut stop => {
                    attempt.reporter.cancel(interrupted());
                    return printing.await.and(Err(interrupted()));
                }
            };
            counters.add(&attempt.counters());
            let new = attempt.reporter.warnings().into_iter().filter(|warning| warnings.add(warning));
            new.for_each(|warning| tracing::warn!("{warning}"));
        }
        planner.finish().await.map(|()| counters)
    }
}

async fn relay(mut launch: Launch, to: &mut (dyn Write + Send)) -> Result<Counters> {
    let mut child = launch.spawn()?;
    let mut buffer = vec![0; 64 << 10];
    while let Some(stdout) = &mut child.stdout
        && let length @ 1.. = stdout.read(&mut buffer).await?
    {
        to.write_all(&buffer[..length])?;
    }
    to.flush()?;
    let status = child.wait().await?;
    let counters = std::fs::read(launch.folder.path().join(COUNTERS_FILE)).unwrap_or_default();
    serde_json::from_slice(&counters).map_err(|_| launch.failure(status))
}

/// The Native program's side of a preview, if that is what started it.
pub fn serve(runner: &Arc<dyn MapRunner>) -> Option<ExitCode> {
    let (split, limit) = serde_json::from_str(&std::env::var(PREVIEW_VARIABLE).ok()?).ok()?;
    process::init_process();
    process::init_logging(false);
    let mounts = Mounts::find();
    let error = process::block_on(async {
        let job = mounts.job(&mapjob_task::pod::assignment()?)?;
        mapjob_task::secret_values::hide(&job);
        let local = LocalJob { job, runner: Some(runner.clone()), input: None };
        let counters = local.preview(split, limit, Box::new(std::io::stdout())).await?;
        Ok(std::fs::write(mounts.scratch.join(COUNTERS_FILE), serde_json::json!(counters).to_string())?)
    });
    Some(mounts.leave(Outcome { split, attempt: None, error: error.err() }))
}

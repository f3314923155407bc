//! Plans and runs over the input that a job's spec names.

use std::path::Path;
use std::sync::Arc;

use mapjob_commit::{DryRun, Input, Job, Run, dry_run};
use mapjob_mapper::{InputFormat, Reporter, TaskContext};
use mapjob_model::task::AttemptId;
use mapjob_model::{Error, Reason, Result};

use crate::input::{self, Formats, Planning};
use crate::pipeline::{self, Site};
use crate::waiting::Waiting;

/// What a job would do; with `incremental`, in its next run. Nothing is written.
pub async fn plan(job: &Job) -> Result<DryRun> {
    let explained = pipeline::check(&job.spec)?.pushdown().clone();
    let job = Arc::new(job.clone());
    let held = if job.spec.incremental.is_none() { crate::snapshot::hold(&job).await? } else { None };
    let snapshot = held.as_ref().map(|held| held.name());
    let formats = input::open(&job, Planning { snapshot, waiting: None, explained })?;
    dry_run(&job, input_of(&job, &formats)).await
}

fn input_of<'a>(job: &Job, (whole, incremental): &'a Formats) -> Input<'a> {
    if job.spec.incremental.is_some() { Input::Incremental(&**incremental) } else { Input::Whole(&**whole) }
}

/// Finds what would keep a mapper from starting on this machine, before the output is claimed.
pub async fn check_on_host(job: &Job, scratch: &Path) -> Result<()> {
    let pipeline = pipeline::compile(&job.spec, &Site { secrets: &job.secrets, scratch, runner: None })?;
    let task = TaskContext {
        job: job.id.clone(),
        attempt: AttemptId { split: 0, attempt: 1 },
        spec: Arc::new(job.spec.clone()),
        scratch: scratch.into(),
        reporter: Reporter::new(0, None),
        stage: Arc::default(),
    };
    tokio::task::spawn_blocking(move || pipeline.check_on_host(&task)).await.map_err(std::io::Error::other)?
}

/// [`Run::open`] over the input that the spec names. It keeps in `waiting` what planning waits for.
pub async fn open_run(job: &Job, snapshot: Option<&str>, waiting: &Waiting) -> Result<Run> {
    pipeline::check(&job.spec)?;
    let job = Arc::new(job.clone());
    let formats = input::open(&job, Planning { snapshot, waiting: Some(waiting), ..Planning::default() })?;
    let opened = Run::open(&job, input_of(&job, &formats), snapshot).await;
    waiting.set(None);
    opened
}

/// The same, with `input` in place of the spec's.
pub async fn open_run_with(job: &Arc<Job>, input: &dyn InputFormat, snapshot: Option<&str>) -> Result<Run> {
    pipeline::check(&job.spec)?;
    if job.spec.incremental.is_some() {
        let message = "incremental applies to an InputFormat of your own only through input.custom";
        return Err(Error::new(Reason::InvalidSpec, message));
    }
    Run::open(job, Input::Whole(input), snapshot).await
}

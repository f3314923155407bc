//! Plans and runs over the input that a job's spec names.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use mapjob_commit::{DryRun, Input, Job, dry_run};
use mapjob_mapper::{InputFormat, Reporter, TaskContext};
use mapjob_model::task::AttemptId;
use mapjob_model::{Error, Reason, Result};

use crate::input;
use crate::pipeline::{self, Site};
use crate::waiting::Waiting;

/// What a job would do; with `incremental`, in its next run. Nothing is written.
pub async fn plan(job: &Job) -> Result<DryRun> {
    let pushdown = pipeline::check(&job.spec)?.pushdown().clone();
    let job = Arc::new(job.clone());
    let is_incremental = job.spec.incremental.is_some();
    if job.spec.input.files.is_some() {
        let files = input::FileInputFormat::new(job.clone())?.explaining(pushdown);
        dry_run(&job, if is_incremental { Input::Incremental(&files) } else { Input::Whole(&files) }).await
    } else if is_incremental {
        dry_run(&job, Input::Incremental(&*input::incremental_for_job(&job, None)?)).await
    } else {
        let snapshot = crate::snapshot::hold(&job).await?;
        let input = input::for_job(&job, snapshot.as_ref().map(|snapshot| snapshot.name()))?;
        dry_run(&job, Input::Whole(&*input)).await
    }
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

/// A job that owns its output. Every method may be repeated, and dropped half way.
#[derive(Clone)]
pub struct Run(mapjob_commit::Run);

impl Run {
    /// Plans the job and claims its output by `ifExists`. The same job reattaches, and a higher `rerun` reopens.
    pub async fn open(job: &Job, snapshot: Option<&str>) -> Result<Self> {
        Self::open_telling(job, snapshot, &Waiting::default()).await
    }

    /// As [`Self::open`], and keeps in `waiting` what planning waits for.
    pub async fn open_telling(job: &Job, snapshot: Option<&str>, waiting: &Waiting) -> Result<Self> {
        let job = Arc::new(job.clone());
        if job.spec.incremental.is_none() {
            return Self::open_with(&job, &*input::for_planning(&job, snapshot, waiting)?, snapshot).await;
        }
        pipeline::check(&job.spec)?;
        let input = input::incremental_for_job(&job, Some(waiting))?;
        let opened = mapjob_commit::Run::open(&job, Input::Incremental(&*input), snapshot).await;
        waiting.set(None);
        opened.map(Self)
    }

    /// As [`Self::open`], with `input` in place of the spec's.
    pub async fn open_with(job: &Arc<Job>, input: &dyn InputFormat, snapshot: Option<&str>) -> Result<Self> {
        pipeline::check(&job.spec)?;
        if job.spec.incremental.is_some() {
            return Err(Error::new(
                Reason::InvalidSpec,
                "incremental applies to an InputFormat of your own only through input.custom",
            ));
        }
        mapjob_commit::Run::open(job, Input::Whole(input), snapshot).await.map(Self)
    }

    /// Attaches if this job, in any rerun, owns its output. Nothing is written.
    pub async fn find(job: &Job) -> Result<Option<Self>> {
        Ok(mapjob_commit::Run::find(&Arc::new(job.clone())).await?.map(Self))
    }
}

impl Deref for Run {
    type Target = mapjob_commit::Run;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

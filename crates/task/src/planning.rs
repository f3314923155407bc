//! Plans and runs over the input that a job's spec names.

use std::ops::Deref;
use std::sync::Arc;

use mapjob_commit::{Foresight, Input, Job, foresee};
use mapjob_formats::WriteOptions;
use mapjob_mapper::InputFormat;
use mapjob_model::{Error, Reason, Result};

use crate::input;
use crate::waiting::Waiting;

/// What a job would do; with `incremental`, in its next run. Nothing is written.
pub async fn plan(job: &Job) -> Result<Foresight> {
    check_settings(job)?;
    let job = Arc::new(job.clone());
    let is_incremental = job.spec.incremental.is_some();
    if job.spec.input.files.is_some() {
        let pushdown = input::allowed_pushdown(&job.spec, &*crate::mappers::runner_for(&job.spec)?);
        let files = input::FileInputFormat::new(job.clone())?.explaining(pushdown);
        foresee(&job, if is_incremental { Input::Incremental(&files) } else { Input::Whole(&files) }).await
    } else if is_incremental {
        foresee(&job, Input::Incremental(&*input::incremental_for_job(&job, None)?)).await
    } else {
        let snapshot = crate::snapshot::hold(&job).await?;
        let input = input::for_job(&job, snapshot.as_ref().map(|snapshot| snapshot.name()))?;
        foresee(&job, Input::Whole(&*input)).await
    }
}

/// Finds a bad pattern, filter or schema before anything starts.
fn check_settings(job: &Job) -> Result<()> {
    crate::mappers::runner_for(&job.spec)?;
    if job.spec.output.files.is_some() {
        WriteOptions::new(&job.spec)?;
    }
    Ok(())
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
        check_settings(&job)?;
        let input = input::incremental_for_job(&job, Some(waiting))?;
        let opened = mapjob_commit::Run::open(&job, Input::Incremental(&*input), snapshot).await;
        waiting.set(None);
        opened.map(Self)
    }

    /// As [`Self::open`], with `input` in place of the spec's.
    pub async fn open_with(job: &Arc<Job>, input: &dyn InputFormat, snapshot: Option<&str>) -> Result<Self> {
        check_settings(job)?;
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

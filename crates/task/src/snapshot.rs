//! The snapshot that all splits of a table share.

use mapjob_commit::Job;
#[cfg(feature = "databases")]
pub use mapjob_databases::Snapshot;
use mapjob_model::Result;

/// Opens the job's snapshot, if it asks for one. It lasts until it is dropped.
#[cfg(feature = "databases")]
pub async fn hold(job: &Job) -> Result<Option<Snapshot>> {
    let Some(input) = job.spec.input.database.as_ref().filter(|_| job.spec.needs_snapshot()) else { return Ok(None) };
    let database = job.database(input.url.as_deref(), input.secret_name.as_deref()).await?;
    Snapshot::hold(&database, input).await.map(Some)
}

/// Without databases there is none, and opening the input says so.
#[cfg(not(feature = "databases"))]
pub async fn hold(_: &Job) -> Result<Option<Snapshot>> {
    Ok(None)
}

#[cfg(not(feature = "databases"))]
pub enum Snapshot {}

#[cfg(not(feature = "databases"))]
impl Snapshot {
    pub fn name(&self) -> &str {
        match *self {}
    }

    pub async fn lost(&self) -> mapjob_model::Error {
        match *self {}
    }
}

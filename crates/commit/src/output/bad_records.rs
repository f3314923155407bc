//! The files of `badRecords.path`, which are committed with their split whatever the kind of output.

use std::sync::Arc;

use async_trait::async_trait;
use mapjob_connectors::{Store, Upload};
use mapjob_model::Result;
use mapjob_model::spec::MapJobSpec;

use super::names::{SUCCESS, bad_records_name, bad_records_prefix};
use super::uploads::{Uploads, where_allowed};
use crate::job::Job;
use crate::ledger::Slot;
use crate::stores::Stores;

/// Opens a folder by its path.
#[async_trait]
pub trait Folders: Send + Sync {
    async fn open(&self, path: &str) -> Result<Arc<dyn Store>>;
}

#[async_trait]
impl Folders for Stores {
    async fn open(&self, path: &str) -> Result<Arc<dyn Store>> {
        self.folder(path).await
    }
}

pub struct BadRecordsOutput {
    pub path: Option<String>,
    pub folders: Arc<dyn Folders>,
}

impl BadRecordsOutput {
    pub fn of(job: &Arc<Job>) -> Self {
        let folders = Arc::new(Stores::new(job.clone(), MapJobSpec::bad_records_access));
        Self { path: job.spec.bad_records.path.clone(), folders }
    }

    async fn folder(&self) -> Result<Option<Arc<dyn Store>>> {
        let Some(path) = &self.path else { return Ok(None) };
        self.folders.open(path).await.map(Some).map_err(|error| error.about("badRecords"))
    }

    /// Finds a wrong bucket or key now, not at the first bad record, hours in.
    pub async fn check(&self) -> Result<()> {
        let Some(folder) = self.folder().await? else { return Ok(()) };
        folder.keys(SUCCESS).await.map(drop)
    }

    /// `None` if the job keeps no bad records.
    pub async fn begin(&self, run: &str, number: &str) -> Result<Option<Box<dyn Upload>>> {
        self.folder().await?.map(|folder| folder.upload(&bad_records_name(run, number))).transpose()
    }

    pub async fn uploads(&self, slot: &Slot) -> Result<Uploads> {
        let Some(kept) = &slot.bad_records else { return Ok(Uploads::default()) };
        Ok(Uploads::in_folder(&self.folders.open(&kept.folder).await?, [kept.file.clone()]))
    }

    pub async fn unfinished(&self, run: &str) -> Result<Uploads> {
        let Some(folder) = self.folder().await? else { return Ok(Uploads::default()) };
        Ok(Uploads::in_folder(&folder, where_allowed(folder.unfinished(&bad_records_prefix(run)).await)?))
    }
}

use std::sync::Arc;

use mapjob_connectors::{LocalStore, Location, Store, volume_folder};
use mapjob_model::spec::{MapJobSpec, StoreAccess};
use mapjob_model::{Error, Reason, Result};

use crate::job::{Access, Job};

/// Opens the folders that share one set of the job's credentials, over one client.
pub struct Stores {
    job: Arc<Job>,
    #[cfg_attr(not(feature = "s3"), expect(dead_code))]
    access: fn(&MapJobSpec) -> StoreAccess<'_>,
    #[cfg(feature = "s3")]
    client: tokio::sync::OnceCell<mapjob_connectors::s3::Client>,
}

impl Stores {
    pub fn new(job: Arc<Job>, access: fn(&MapJobSpec) -> StoreAccess<'_>) -> Self {
        Self {
            job,
            access,
            #[cfg(feature = "s3")]
            client: Default::default(),
        }
    }

    pub fn of_input(job: Arc<Job>) -> Self {
        Self::new(job, |spec| spec.input.contract().store)
    }

    pub(crate) fn of_output(job: Arc<Job>) -> Self {
        Self::new(job, |spec| spec.output.contract().store)
    }

    pub async fn folder(&self, path: &str) -> Result<Arc<dyn Store>> {
        match Location::parse(path)? {
            Location { is_on_volume: true, .. } => {
                Err(Error::new(Reason::InvalidSpec, format!("{path} is on a volume, which a job only reads")))
            }
            location => self.open(path, location).await,
        }
    }

    /// As [`Self::folder`], for one that is only read, and so may be on a volume.
    pub async fn input_folder(&self, path: &str) -> Result<Arc<dyn Store>> {
        match (Location::parse(path)?, &self.job.access) {
            (Location { is_on_volume: true, bucket: Some(claim), key, .. }, Access::Host) => {
                Ok(Arc::new(LocalStore::new(volume_folder(claim)?.join(key))))
            }
            (location, _) => self.open(path, location).await,
        }
    }

    /// The whole bucket, volume or file system that holds `path`, and the path's key in it.
    pub async fn root<'a>(&self, path: &'a str) -> Result<(Arc<dyn Store>, Location<'a>)> {
        let location = Location::parse(path)?;
        Ok((self.open(path, Location { key: "", ..location }).await?, location))
    }

    async fn open(&self, path: &str, location: Location<'_>) -> Result<Arc<dyn Store>> {
        match (location.bucket, &self.job.access) {
            (Some(claim), Access::Host) if location.is_on_volume => Ok(Arc::new(LocalStore::of_claim(claim)?)),
            (Some(_), _) if location.is_on_volume => {
                Err(Error::new(Reason::NotAllowed, format!("{path} is on a volume, which only a job's pods read")))
            }
            #[cfg(not(feature = "s3"))]
            (Some(_), _) => Err(Error::left_out("S3", "s3")),
            #[cfg(feature = "s3")]
            (Some(bucket), _) => {
                let access = (self.access)(&self.job.spec);
                let client = self.client.get_or_try_init(|| self.job.s3(access)).await?;
                self.job.check_bucket(access, bucket).await?;
                Ok(Arc::new(mapjob_connectors::s3::S3Store::new(client.clone(), bucket, location.key)))
            }
            (None, Access::Host) => Ok(Arc::new(LocalStore::new(location.key))),
            (None, Access::Tenant { .. }) => Err(Error::new(
                Reason::NotAllowed,
                format!(
                    "{path:?} is a local path, which only `mapjob run` takes; in the cluster write s3://BUCKET/KEY"
                ),
            )),
        }
    }
}

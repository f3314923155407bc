//! A job with its credentials, and the one place where they become connections.

use std::sync::Arc;

use mapjob_connectors::s3::{Client, S3Store};
use mapjob_connectors::{LocalStore, Location, Store};
use mapjob_databases::Database;
use mapjob_model::spec::{MapJobSpec, StoreAccess};
use mapjob_model::task::JobId;
use mapjob_model::{Error, Reason, Result, Secret, Secrets};
use tokio::sync::OnceCell;

use crate::endpoints::EndpointPolicy;

/// All that is needed to plan or run a job.
#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub spec: MapJobSpec,
    pub secrets: Secrets,
    pub access: Access,
}

/// What a job may use of the process that it runs in.
#[derive(Clone, Debug)]
pub enum Access {
    /// The process is the job's own: local paths and its cloud identity are allowed.
    Host,
    /// The process serves many jobs: no local paths, its identity only if `ambient`, and only some endpoints.
    Tenant { ambient: bool, endpoints: EndpointPolicy },
}

impl Job {
    /// On the host, a Secret that was not given leaves the standard environment to serve.
    fn secret(&self, name: Option<&str>) -> Result<Option<&Secret>> {
        match (name.map(|name| self.secrets.get(name)), &self.access) {
            (Some(Err(_)), Access::Host) => Ok(None),
            (secret, _) => secret.transpose(),
        }
    }

    async fn s3(&self, access: StoreAccess<'_>) -> Result<Client> {
        let secret = self.secret(access.secret_name)?;
        let chosen = Client::chosen_endpoint(access, secret).map(crate::endpoints::host_and_port).transpose()?;
        if let Access::Tenant { ambient, endpoints } = &self.access {
            let refusal = match (secret, &chosen) {
                (None, _) if !ambient => Some(
                    "the job names no Secret for S3, and the operator does not lend its identity to this namespace; \
                     set secretName, or list the namespace in the chart's ambientCredentials.namespaces",
                ),
                (None, Some(_)) => {
                    Some("the operator's identity is not used with a job's own endpoint; set secretName")
                }
                _ => None,
            };
            if let Some(message) = refusal {
                return Err(Error::new(Reason::NotAllowed, message));
            }
            let region = Client::chosen_region(access, secret).unwrap_or(Client::DEFAULT_REGION);
            match chosen {
                Some((host, port)) => endpoints.check_resolved(&host, port).await?,
                None if secret.is_some() => endpoints.check(&format!("s3.{region}.amazonaws.com"), 443)?,
                None => {}
            }
        }
        Client::new(access, secret).await
    }

    pub(crate) async fn database(&self, url: Option<&str>, secret_name: Option<&str>) -> Result<Database> {
        let secret = self.secret(secret_name)?;
        if let (None, None, Some(name)) = (url, secret, secret_name) {
            let message = format!("the database's address is in Secret {name:?}; give it with --secret {name}=ENVFILE");
            return Err(Error::new(Reason::SecretMissing, message));
        }
        let database = Database::new(url, secret)?;
        if let Access::Tenant { endpoints, .. } = &self.access {
            for (host, port) in database.hosts() {
                endpoints.check_resolved(&host, port).await?;
            }
        }
        Ok(database)
    }
}

/// Opens the folders that share one set of the job's credentials, over one client.
pub(crate) struct Stores {
    job: Arc<Job>,
    access: fn(&MapJobSpec) -> StoreAccess<'_>,
    client: OnceCell<Client>,
}

impl Stores {
    pub fn new(job: Arc<Job>, access: fn(&MapJobSpec) -> StoreAccess<'_>) -> Self {
        Self { job, access, client: OnceCell::new() }
    }

    pub async fn folder(&self, path: &str) -> Result<Arc<dyn Store>> {
        self.open(path, Location::parse(path)?).await
    }

    /// The whole bucket or file system that holds `path`, and the path's key in it.
    pub async fn root<'a>(&self, path: &'a str) -> Result<(Arc<dyn Store>, Location<'a>)> {
        let location = Location::parse(path)?;
        Ok((self.open(path, Location { key: "", ..location }).await?, location))
    }

    async fn open(&self, path: &str, location: Location<'_>) -> Result<Arc<dyn Store>> {
        match (location.bucket, &self.job.access) {
            (Some(bucket), _) => {
                let client = self.client.get_or_try_init(|| self.job.s3((self.access)(&self.job.spec))).await?;
                Ok(Arc::new(S3Store::new(client.clone(), bucket, location.key)))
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

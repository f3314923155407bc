//! Where a job's S3 credentials become a client.

use mapjob_connectors::s3::Client;
use mapjob_model::spec::StoreAccess;
use mapjob_model::{Error, Reason, Result};

use crate::job::{Access, Job};

impl Job {
    pub(crate) async fn s3(&self, access: StoreAccess<'_>) -> Result<Client> {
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
}

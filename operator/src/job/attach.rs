//! Reaching a job's ledger with the job's own Secrets.

use std::sync::Arc;
use std::time::Duration;

use mapjob_commit::{Access, Job};
use mapjob_model::spec::MapJobSpec;
use mapjob_model::task::JobId;
use mapjob_model::{Error, Reason, Result, Secrets};
use mapjob_task::Run;

use super::driver::{Attachment, Driver};

/// Past this, a question to the ledger is dropped and asked again, and meanwhile the job says why it waits.
const LEDGER_TIMEOUT: Duration = Duration::from_secs(20);

pub enum AttachError {
    /// The API server did not give out a Secret that may well exist.
    SecretUnreadable(Error),
    Other(Error),
}

impl From<Error> for AttachError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<AttachError> for Error {
    fn from((AttachError::SecretUnreadable(error) | AttachError::Other(error)): AttachError) -> Self {
        error
    }
}

impl Driver {
    pub(super) async fn load_job(&self, id: &JobId, spec: &MapJobSpec) -> Result<Job, AttachError> {
        let (context, namespace) = (&self.context, &id.namespace);
        let mut secrets = Secrets::default();
        spec.secret_names().into_iter().try_for_each(check_secret_name)?;
        for name in if context.config.plans_in_pod(spec) { spec.output_secret_names() } else { spec.secret_names() } {
            let missing = |why: &str| {
                Error::new(Reason::SecretMissing, format!("Secret {name:?} in namespace {namespace} {why}"))
            };
            match context.api.secret(namespace, name).await {
                Ok(secret) => secrets.insert(name, secret.ok_or_else(|| missing("was not found").with_fix())?),
                Err(refusal) if refusal.code == 403 => {
                    let advice = match spec.output_secret_names().contains(name) {
                        true => "it keeps the ledger in the output, so add the name to the chart's readableSecrets",
                        false => "set input.planInPod, or add the name to the chart's readableSecrets",
                    };
                    return Err(AttachError::SecretUnreadable(missing(&format!(
                        "cannot be read by the operator; {advice}"
                    ))));
                }
                Err(refusal) => {
                    return Err(AttachError::SecretUnreadable(missing(&format!("cannot be read ({refusal})"))));
                }
            }
        }
        let ambient = context.config.ambient_namespaces.contains(namespace);
        let access = Access::Tenant { ambient, endpoints: context.endpoints.clone() };
        Ok(Job { id: id.clone(), spec: spec.clone(), secrets, access })
    }

    pub(super) fn keep(&self, job: Job, run: Run) -> Arc<Attachment> {
        self.attachment.lock().unwrap().insert(Arc::new(Attachment { job, run })).clone()
    }

    /// Attaches with today's credentials and limits. `None` if the job does not own its output, which is never claimed here.
    pub(super) async fn attach(&self, id: &JobId, spec: &MapJobSpec) -> Result<Option<Arc<Attachment>>, AttachError> {
        let loaded = self.load_job(id, spec).await;
        let kept = self.attachment.lock().unwrap().clone();
        let job = match (loaded, kept) {
            (Ok(job), Some(kept))
                if (&job.id, &job.spec, &job.secrets) == (&kept.job.id, &kept.job.spec, &kept.job.secrets) =>
            {
                return Ok(Some(kept));
            }
            (Err(_), Some(kept)) if kept.job.id == *id => return Ok(Some(kept)),
            (job, _) => job?,
        };
        Ok(in_time(spec, Run::find(&job)).await?.map(|run| self.keep(job, run)))
    }
}

/// The name becomes part of a mount path.
fn check_secret_name(name: &str) -> Result<()> {
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    if name.bytes().all(plain) && name.starts_with(char::is_alphanumeric) {
        return Ok(());
    }
    let message = format!("secretName {name:?} is not the name of a Secret in the job's own namespace");
    Err(Error::new(Reason::InvalidSpec, message))
}

pub async fn in_time<T>(spec: &MapJobSpec, call: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(LEDGER_TIMEOUT, call).await.unwrap_or_else(|_| Err(unreachable(spec)))
}

pub fn unreachable(spec: &MapJobSpec) -> Error {
    let (reason, output) = match spec.output.contract().folder {
        Some(folder) => (Reason::StoreUnreachable, folder),
        None => (Reason::DatabaseUnreachable, "the output database"),
    };
    Error::new(reason, format!("{output} has not answered for {} s", LEDGER_TIMEOUT.as_secs()))
}

pub fn superseded() -> Error {
    Error::new(Reason::Superseded, "the output's records under this job's name are gone, or now belong to another job")
}

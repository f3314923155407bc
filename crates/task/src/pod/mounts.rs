//! The files that a runner is given, and those it leaves.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use mapjob_commit::{Access, Job};
use mapjob_model::task::{
    Assignment, Outcome, RUNNER_FOLDER, SCRATCH_FOLDER, SECRETS_FOLDER, TERMINATION_LOG, VOLUMES_FOLDER,
};
use mapjob_model::{Error, Result, Secret, Secrets, clip_end};

/// Set when `mapjob run` starts a Native mapper: a folder that stands in for a pod's mounts.
pub const FOLDER_VARIABLE: &str = "MAPJOB_FOLDER";
const SYSTEM_CA_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
const CA_BUNDLE: &str = "ca-certificates.crt";
/// The kubelet keeps 4 KiB of a termination message, and less in a pod of many containers.
const MAX_OUTCOME: usize = 2000;

pub struct Mounts {
    pub secrets: PathBuf,
    pub volumes: PathBuf,
    pub scratch: PathBuf,
    pub outcome: PathBuf,
}

impl Mounts {
    pub fn in_folder(folder: &Path) -> Self {
        Self {
            secrets: folder.join("secrets"),
            volumes: folder.join("volumes"),
            scratch: folder.into(),
            outcome: folder.join("outcome"),
        }
    }

    pub fn find() -> Self {
        match std::env::var_os(FOLDER_VARIABLE) {
            Some(folder) => Self::in_folder(folder.as_ref()),
            None => Self {
                secrets: SECRETS_FOLDER.into(),
                volumes: VOLUMES_FOLDER.into(),
                scratch: SCRATCH_FOLDER.into(),
                outcome: TERMINATION_LOG.into(),
            },
        }
    }

    /// The assigned job, with its mounted Secrets. Its volumes can be read from then on.
    pub fn job(&self, Assignment { job, spec, .. }: &Assignment) -> Result<Job> {
        for volume in fs::read_dir(&self.volumes).into_iter().flatten().flatten() {
            mapjob_commit::mount_volume(&volume.file_name().to_string_lossy(), &volume.path())?;
        }
        let mut secrets = Secrets::default();
        for name in spec.mounted_secret_names() {
            let folder = self.secrets.join(name);
            if !folder.exists() {
                continue;
            }
            let read = move || Secret::from_folder(&folder).map_err(|error| error.about(folder.display()));
            secrets.insert(name, Secret::renewable(read)?);
        }
        Ok(Job { id: job.clone(), spec: spec.clone(), secrets, access: Access::Host })
    }

    /// Writes the outcome, and gives the exit code that goes with it.
    pub fn leave(&self, mut outcome: Outcome) -> ExitCode {
        let mut json = serde_json::to_vec(&outcome).unwrap_or_default();
        while json.len() > MAX_OUTCOME
            && let Some(Error { message, .. }) = &mut outcome.error
        {
            *message = clip_end(message, message.len() * 3 / 4).into();
            json = serde_json::to_vec(&outcome).unwrap_or_default();
        }
        if let Err(error) = fs::write(&self.outcome, json) {
            tracing::debug!(%error, "the outcome was not written");
        }
        ExitCode::from(u8::from(outcome.error.is_some()))
    }
}

/// Copies this program and the CA bundle to where a user's image can reach them, whatever user it runs as.
pub(super) fn install(folder: &Path) -> Result<()> {
    for (from, name, mode) in
        [(std::env::current_exe()?, "task-runner", 0o555), (SYSTEM_CA_BUNDLE.into(), CA_BUNDLE, 0o444)]
    {
        // A sandbox that is made again runs its init container again, over read-only files.
        let (partial, to) = (folder.join(format!(".{name}.{:x}", fastrand::u32(..))), folder.join(name));
        fs::copy(&from, &partial)
            .and_then(|_| fs::set_permissions(&partial, Permissions::from_mode(mode)))
            .and_then(|()| fs::rename(&partial, &to))
            .map_err(|error| {
                Error::from(error).about(format_args!("copying {} to {}", from.display(), to.display()))
            })?;
    }
    Ok(())
}

/// Our CA bundle, if the image has none of its own and names none.
pub(super) fn ca_bundle_to_lend() -> Option<PathBuf> {
    let has_own = ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some())
        || [SYSTEM_CA_BUNDLE, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"]
            .iter()
            .any(|path| Path::new(path).exists());
    // The first is where `install` puts it, and the second where an image volume shows it.
    let places = [CA_BUNDLE, SYSTEM_CA_BUNDLE.trim_start_matches('/')].map(|name| Path::new(RUNNER_FOLDER).join(name));
    places.into_iter().find(|path| !has_own && path.exists())
}

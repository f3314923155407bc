//! A local run's folder for temporary files, and the removal of those that killed runs left.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use mapjob_model::{Error, Result};
use tempfile::TempDir;

const PREFIX: &str = "mapjob-";
/// Tells a run's folder from any other of such a name. It is made once the folder is locked.
const MARKER: &str = ".mapjob-scratch";

/// It is locked for as long as its process lives, and removed when it is dropped.
pub(crate) struct Scratch {
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let parent = std::env::temp_dir();
        let create = || {
            let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(&parent)?;
            let lock = File::open(folder.path())?;
            // On a file system with no locks it stays unmarked, and no other run removes it.
            if lock.try_lock().is_ok() {
                File::create(folder.path().join(MARKER))?;
            }
            Ok(Self { folder, _lock: lock })
        };
        remove_abandoned(&parent);
        create().map_err(|error: std::io::Error| Error::from(error).about(parent.display()))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// It is best effort: what cannot be removed is no concern of this run.
fn remove_abandoned(parent: &Path) {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == user)
            && entry.path().join(MARKER).exists()
            && let Ok(folder) = File::open(entry.path())
            && folder.try_lock().is_ok()
        {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}

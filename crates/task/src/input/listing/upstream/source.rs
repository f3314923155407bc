//! One output folder among a job's input.

use std::sync::atomic::{AtomicBool, Ordering};

use mapjob_commit::{OutputFolder, OutputState, Published, Stores};
use mapjob_model::{Error, Reason, Result, clip_start};

use crate::input::listing::filter::Filter;
use crate::input::listing::markers::Marker;

pub(super) const AS_THEY_ARE: &str = "to read the files as they are, add \"_mapjob\" to input.files.exclude";

/// A folder that has `_mapjob/`, as a path meets it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sighting {
    pub url: String,
    /// Whether the path lies in a folder below it that is no partition, where only `format: file` writes.
    pub is_from_aside: bool,
}

pub(super) struct Source {
    /// `None` if the job has asked not to read the ledger.
    pub folder: Option<OutputFolder>,
    pub files: Files,
    /// Whether the listing met a file that the ledger did not explain.
    pub has_strangers: AtomicBool,
}

/// Which of its files are input.
pub(super) enum Files {
    All {
        is_finished: bool,
    },
    Published(Published),
    /// None yet.
    Incomplete {
        who: String,
        is_at_work: bool,
    },
    /// Of the job's own folder, which it never waits for: all but those of its unfinished run.
    BesideUnfinished {
        who: String,
        has_whole_files: bool,
    },
    /// Of the same, when that is finished. The job's claim checks what it may read of the files that it replaces.
    Own,
}

impl Source {
    fn new(folder: Option<OutputFolder>, files: Files) -> Self {
        Self { folder, files, has_strangers: AtomicBool::new(false) }
    }

    /// `None` if the ledger has no say on the files. `is_own` if the job writes to the folder.
    pub async fn read(stores: &Stores, filter: &Filter, sighting: &Sighting, is_own: bool) -> Result<Option<Self>> {
        let Sighting { url, is_from_aside } = sighting;
        let store = stores.input_folder(url).await?;
        if filter.excludes_by_name(url, Marker::MapJobLedger.folder()) {
            let has_owner = store.has_folder("_mapjob/owner/").await == Ok(true);
            let is_finished = *is_from_aside || !has_owner || store.head("_SUCCESS").await != Ok(None);
            return Ok(Some(Self::new(None, Files::All { is_finished })));
        }
        let folder = OutputFolder::open(store).await;
        if *is_from_aside {
            match async { folder.as_ref().map_err(Error::clone)?.has_whole_files().await }.await {
                Ok(true) => {}
                Err(error) if error.is_transient() => return Err(error),
                _ => return Ok(None),
            }
        }
        async { Self::of(folder?, is_own).await }.await.map_err(|error| unreadable(url, error))
    }

    pub async fn of(folder: OutputFolder, is_own: bool) -> Result<Option<Self>> {
        let (folder, state) = folder.state().await?;
        let files = match state {
            OutputState::Unowned => return Ok(None),
            OutputState::DeclaredWhole => Files::All { is_finished: true },
            OutputState::Published(_) if is_own => Files::Own,
            OutputState::Published(published) => Files::Published(published),
            OutputState::Incomplete { who, .. } if is_own => {
                Files::BesideUnfinished { who, has_whole_files: folder.has_whole_files().await? }
            }
            OutputState::Incomplete { who, is_at_work } => Files::Incomplete { who, is_at_work },
        };
        Ok(Some(Self::new(Some(folder), files)))
    }

    /// Whether a listing that has ended by now saw the files that the ledger named.
    pub async fn is_current(&self) -> Result<bool> {
        let Some(folder) = &self.folder else { return Ok(true) };
        match &self.files {
            Files::Published(published) if !self.has_strangers.load(Ordering::Relaxed) => {
                folder.still_has(published).await
            }
            _ => Ok(folder.reopen().await?.is_same(folder)),
        }
    }

    pub fn note(&self, url: &str) -> Option<String> {
        let (what, fault) = Marker::MapJobLedger.meaning();
        let note = || format!("{} is {what}, and is read as it is: {fault}", clip_start(url, 300));
        matches!(self.files, Files::All { is_finished: false }).then(note)
    }
}

fn unreadable(url: &str, error: Error) -> Error {
    if error.is_transient() && error.reason != Reason::AccessDenied {
        return error;
    }
    let message = format!(
        "the input {} is a job's output, and what that has published cannot be read ({}). The job must be able to get \
         its _SUCCESS, and to list and get its _mapjob/; {AS_THEY_ARE}",
        clip_start(url, 300),
        error.message
    );
    Error::new(error.reason, message)
}

/// The error for an output that no finished run stands behind. `state` says what became of the job.
pub(super) fn incomplete(url: &str, who: &str, state: &str) -> Error {
    let message = format!(
        "the input {} is the output of {who}, which {state}, so some of its parts may be missing. Let that job finish \
         (raise its `rerun`, or run it with `ifExists: Resume`), or, {AS_THEY_ARE}",
        clip_start(url, 300)
    );
    Error::new(Reason::InputIncomplete, message)
}

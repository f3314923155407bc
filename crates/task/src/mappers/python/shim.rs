//! The program that an interpreter runs, written out with the job's settings.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use mapjob_formats::typed::AttachedColumns;
use mapjob_mapper::TaskContext;
use mapjob_mapper::internal::{Demand, Stage, lock};
use mapjob_model::spec::Python;
use mapjob_model::{Error, Result};
use serde_json::json;
use tempfile::TempDir;

use crate::subprocess::launch::Launch;

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../python/", $name)))),*] };
}

const FILES: [(&str, &str); 19] = files![
    "mapjob_worker.py",
    "mapjob/__init__.py",
    "mapjob/_arrow.py",
    "mapjob/_arrow_types.py",
    "mapjob/_calls.py",
    "mapjob/_channel.py",
    "mapjob/_concurrent.py",
    "mapjob/_failures.py",
    "mapjob/_health.py",
    "mapjob/_inferring.py",
    "mapjob/_loading.py",
    "mapjob/_mapping.py",
    "mapjob/_replies.py",
    "mapjob/_requirements.py",
    "mapjob/_serving.py",
    "mapjob/_settings.py",
    "mapjob/_succession.py",
    "mapjob/_typed.py",
    "mapjob/_values.py"
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Serve,
    /// To read the user's module, and not to run it.
    Check,
}

/// Whether each call is made on its own, at the rate and with the journal.
pub(super) fn is_metered(stage: &Stage) -> bool {
    stage.rate_limit.is_some() || stage.keeps_journal()
}

/// Whether the results of each record of `map` are followed by a mark. A metered call has only one record.
pub(super) fn marks_records(stage: &Stage) -> bool {
    stage.gives.needs_keys && !is_metered(stage)
}

/// Set if bytes and arrays of floats may come beside a result's pickle, for a writer that takes them as they are.
pub(super) fn attached_columns(stage: &Stage) -> Option<AttachedColumns> {
    let Demand { declared, makes_cells, needs_keys, .. } = &stage.gives;
    AttachedColumns::of(declared).filter(|_| !makes_cells && !needs_keys && !is_metered(stage))
}

pub(super) struct Shim {
    pub(super) python: Python,
    scratch: PathBuf,
    /// Made for the first interpreter.
    folder: Mutex<Option<TempDir>>,
}

impl Shim {
    pub(super) fn new(python: &Python, scratch: &Path) -> Self {
        Self { python: python.clone(), scratch: scratch.into(), folder: Mutex::default() }
    }

    pub(super) fn launch(&self, task: &TaskContext, purpose: Purpose) -> Result<Launch> {
        let mut folder = lock(&self.folder);
        let folder = match &mut *folder {
            Some(folder) => folder,
            none => none.insert(self.write(task).map_err(|error| Error::from(error).about(self.scratch.display()))?),
        };
        let verb = if purpose == Purpose::Serve { "serve" } else { "check" };
        Launch::warm(task, vec![(&self.python.interpreter).into(), folder.path().join(FILES[0].0).into(), verb.into()])
    }

    fn write(&self, task: &TaskContext) -> std::io::Result<TempDir> {
        let python = &self.python;
        let stage = &task.stage;
        let folder = tempfile::Builder::new().prefix("python-").tempdir_in(&self.scratch)?;
        fs::create_dir(folder.path().join("mapjob"))?;
        FILES.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
        python.source.iter().try_for_each(|source| fs::write(folder.path().join("mapper.py"), source))?;
        let attached = attached_columns(stage);
        let takers = attached.iter().flat_map(AttachedColumns::takers);
        let settings = json!({
            "attached": BTreeMap::from_iter(takers.map(|(name, place, has_floats)| (name, (place, has_floats)))),
            "file": python.file,
            "requirements": python.requirements,
            "batch_size": python.batch_size,
            "concurrency": python.concurrency,
            "sets_batch_size": python.batch_size != Python::BATCH_SIZE,
            "sets_concurrency": python.concurrency != Python::CONCURRENCY,
            "records": stage.takes.kind,
            "writes_typed_rows": stage.gives.takes_types,
            "output_has_types": stage.gives.has_types,
            "allows_bad_records": task.reporter.allows_bad_records(),
            "is_metered": is_metered(stage),
            "feeds_python": stage.gives.is_for_python,
            "marks_records": marks_records(stage),
            "pod_scratch": (!task.job.is_local()).then(|| self.scratch.to_string_lossy()),
        });
        fs::write(folder.path().join("settings.json"), settings.to_string())?;
        Ok(folder)
    }
}

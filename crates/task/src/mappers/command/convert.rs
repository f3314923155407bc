//! `format: file`: the command runs once for a whole file.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;
use std::sync::Mutex;

use mapjob_mapper::internal::{FirstFailures, increment, lock};
use mapjob_mapper::{BadRecord, Origin, TaskContext};
use mapjob_model::{Counters, Reason, Result};

use crate::subprocess::launch::{Launch, command_of};
use crate::subprocess::listener::Listener;
use crate::subprocess::machine::{self, Disk};
use crate::subprocess::process::{Process, Stdout};

const INPUT: &str = "{input}";
const OUTPUT: &str = "{output}";
const WROTE_BESIDE: &str = "exited with code 0 but wrote no {output}, only files beside it; for several, make {output} \
                            a folder and write into it";

/// What a command may leave as `{output}`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Makes {
    OneFile,
    /// A file, or a folder of them.
    Files,
}

/// Runs the command for each file of an attempt.
pub(crate) struct Converter<'a> {
    task: &'a TaskContext,
    makes: Makes,
    failures: Mutex<FirstFailures>,
}

impl<'a> Converter<'a> {
    pub fn new(task: &'a TaskContext, makes: Makes) -> Self {
        Self { task, makes, failures: Mutex::new(FirstFailures::OF_FILES) }
    }

    /// Runs the command with `{input}` and `{output}` replaced, and blocks until it has written `output`.
    ///
    /// A command without `{input}` gets the file on stdin, and one without `{output}` writes it to stdout.
    /// Returns false if the command failed and the file was passed over as a bad record; its counters are then left out.
    pub fn convert(&self, origin: &Origin, input: &Path, output: &Path) -> Result<bool> {
        let Self { task, makes, .. } = *self;
        let (_, words) = command_of(task)?;
        let mut launch = Launch::new(task, Some(origin.clone()))?;
        launch.words = words.iter().map(|word| fill_in(word, input, output)).collect();
        let conversion = Conversion { task, launch: &launch, input, output, makes, counters: Mutex::default() };

        let version = || input.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok();
        let original = version();
        let mut failure = conversion.run()?;
        // A fault that leaves no sign, such as a kill from outside, is told from a bad file by not happening again.
        // A command that has changed its input cannot be given a second try on it.
        if failure.is_some() && version() == original {
            match if output.is_dir() { fs::remove_dir_all(output) } else { fs::remove_file(output) } {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
                _ => failure = conversion.run()?,
            }
        }
        let Some(Failure { did, stderr }) = failure else {
            lock(&self.failures).note_success();
            return Ok(true);
        };
        if lock(&self.failures).note_failure() {
            let files = FirstFailures::OF_FILES.limit;
            let did = format!("{did}, and has failed on all of the first {files} files; its stderr is in the log");
            return Err(launch.error(Reason::MapperFailed, &did));
        }
        let record = BadRecord { key: "0".into(), error: format!("the mapper {did}"), bytes: Vec::new() };
        task.reporter.bad_record_with(&origin.source, record, &stderr).map(|()| false)
    }
}

struct Conversion<'a> {
    task: &'a TaskContext,
    launch: &'a Launch,
    input: &'a Path,
    output: &'a Path,
    makes: Makes,
    /// The current run's.
    counters: Mutex<Counters>,
}

/// A failed run for which the file may be to blame.
struct Failure {
    /// Follows "the mapper".
    did: String,
    stderr: String,
}

impl Conversion<'_> {
    /// Runs the command once. A failure that cannot make the file a bad record is an error.
    fn run(&self) -> Result<Option<Failure>> {
        let Self { task, launch, input, output, .. } = *self;
        let (_, words) = command_of(task)?;
        let mentions = |placeholder| words.iter().any(|word| word.contains(placeholder));
        let stdin = if mentions(INPUT) { Stdio::null() } else { File::open(input)?.into() };
        let stdout = if mentions(OUTPUT) { Stdout::Log } else { Stdout::File(File::create(output)?) };

        let mut disk = Disk::watch(output.parent().unwrap_or(&task.scratch));
        let mut size = (0, None);
        let growth_is_progress = || {
            disk.sample();
            // A folder changes when it gets another file.
            let now = output
                .metadata()
                .map_or((0, None), |found| (found.len(), found.modified().ok().filter(|_| found.is_dir())));
            if std::mem::replace(&mut size, now) != now {
                task.reporter.progress();
            }
            true
        };
        let crash = Process::start(launch, stdin, stdout)?.watch(&task.reporter, self, growth_is_progress)?;
        task.reporter.progress();
        let counters = std::mem::take(&mut *lock(&self.counters));
        let did = match &crash {
            None if output.is_file() || output.is_dir() && self.makes == Makes::Files => {
                disk.check_after_success(launch)?;
                return task.reporter.increment_all(&counters).map(|()| None);
            }
            None if output.is_dir() => {
                return Err(
                    launch.error(Reason::BadOutput, "made {output} a folder, which only output of format file takes")
                );
            }
            None if self.makes == Makes::Files && output.parent().is_some_and(has_entries) => WROTE_BESIDE.into(),
            None => "exited with code 0 but wrote no {output}".into(),
            Some(crash) => crash.how(),
        };
        if !task.reporter.allows_bad_records() {
            return Err(launch.error(Reason::MapperFailed, &crash.map_or(did, |crash| crash.with_stderr())));
        }
        crash.iter().try_for_each(|crash| machine::check_blame(launch, crash, &[]))?;
        disk.check_after_failure(launch, &did)?;
        Ok(Some(Failure { did, stderr: crash.map(|crash| crash.stderr).unwrap_or_default() }))
    }
}

fn has_entries(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}

/// In one pass, so that a file named `{output}` stays as it is.
fn fill_in(word: &str, input: &Path, output: &Path) -> OsString {
    let mut filled = OsString::new();
    for (index, part) in word.split(INPUT).enumerate() {
        filled.push(if index == 0 { Path::new("") } else { input });
        for (index, text) in part.split(OUTPUT).enumerate() {
            filled.push(if index == 0 { Path::new("") } else { output });
            filled.push(text);
        }
    }
    filled
}

impl Listener for Conversion<'_> {
    fn increment(&self, group: &str, name: &str, by: i64) -> Result<()> {
        increment(&mut lock(&self.counters), group, name, by)
    }

    /// A script may exit before a child that it has put in the background. Only Linux tells who has a file open.
    fn is_still_writing(&self) -> bool {
        let Ok(output) = self.output.canonicalize() else { return false };
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let mut descriptors = entries(Path::new("/proc")).flat_map(|process| entries(&process.path().join("fd")));
        descriptors.any(|descriptor| descriptor.path().read_link().is_ok_and(|target| target.starts_with(&output)))
    }
}

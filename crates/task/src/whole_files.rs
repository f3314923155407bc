//! `format: file`: each file is a record, and the command turns it into a file of the output.

use std::fs::{self, File};
use std::io::{self, Read};
use std::sync::{Mutex, PoisonError};

use mapjob_commit::{Emit, copy_all};
use mapjob_formats::Source;
use mapjob_mapper::{Origin, Reading, TaskContext};
use mapjob_model::{Error, FileRange, Result, clip_start};
use tokio::runtime::Handle;

use crate::input::{Sources, counted};
use crate::mappers::convert_file;

/// Files that are copied at once when there is no command, which hides the round trips of small ones.
const COPIERS: usize = 4;

/// Calls `emit` with the name and the bytes of each output.
pub(super) fn convert(task: &TaskContext, sources: Sources, reading: &Reading, emit: Emit<'_>) -> Result<()> {
    let has_command = task.spec.mapper.as_ref().is_some_and(|mapper| mapper.command.is_some());
    let sources = Mutex::new(sources.take(task.spec.input.limit.map_or(usize::MAX, |limit| limit as usize)));
    let next = || sources.lock().unwrap_or_else(PoisonError::into_inner).next();
    let runtime = Handle::current();
    let work = || -> Result<()> {
        let _runtime = runtime.enter();
        while let Some((file, source)) = task.reporter.check().map(|()| next())?.transpose()? {
            task.reporter.count(|counters| counters.input_records += 1);
            let name = file.output.as_deref().unwrap_or_default();
            let mut input = counted(source, reading).open(file.range())?;
            let converted = match has_command {
                true => run_command(task, &file, &mut input, emit)?,
                false => emit(name, &mut input).map(|()| true)?,
            };
            task.reporter.count(|counters| counters.output_records += u64::from(converted));
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        for _ in 0..if has_command { task.processes() } else { COPIERS } {
            scope.spawn(|| work().unwrap_or_else(|error| task.reporter.cancel(error)));
        }
    });
    task.reporter.check()
}

/// The command works on copies, with the real names' extensions, so that it cannot harm a local input.
fn run_command(task: &TaskContext, file: &FileRange, bytes: &mut dyn Read, emit: Emit<'_>) -> Result<bool> {
    let name = file.output.as_deref().unwrap_or_default();
    let folder = tempfile::tempdir_in(&task.scratch)?;
    let place = |side: &str, path: &str| -> io::Result<_> {
        fs::create_dir(folder.path().join(side))?;
        Ok(folder.path().join(side).join(clip_start(path.rsplit('/').next().unwrap_or(path), 200)))
    };
    let (input, output) = (place("in", &file.path)?, place("out", name)?);
    let copied = File::create(&input).and_then(|copy| copy_all(bytes, copy));
    copied.map_err(|error| {
        Error::from(error).about(format_args!("copying {} to {}", file.path, task.scratch.display()))
    })?;
    let origin = Origin { source: file.path.clone(), start: 0, length: file.length };
    let converted = convert_file(task, &origin, &input, &output)?;
    if converted {
        emit(name, &mut File::open(output)?)?;
    }
    Ok(converted)
}

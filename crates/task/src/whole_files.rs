//! `format: file`: each file is a record. A command turns it into a file or a folder of the output. A mapper
//! that makes lines or rows gets its path.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mapjob_commit::{Emit, copy_all};
use mapjob_mapper::internal::{RateLimiter, lock};
use mapjob_mapper::{Origin, Piece, Pieces, TaskContext};
use mapjob_model::{Error, FileRange, Reason, Result, clip_start};
use tokio::runtime::Handle;
use walkdir::WalkDir;

use crate::input::{SplitFile, SplitFiles};
use crate::mappers::{Converter, Makes};

/// Files that are copied at once when there is no command, which hides the round trips of small ones.
const COPIERS: usize = 4;

/// Calls `emit` with the name and the bytes of each output.
pub(super) fn convert(
    task: &TaskContext,
    files: SplitFiles,
    limiter: Option<&RateLimiter>,
    emit: Emit<'_>,
) -> Result<()> {
    let has_command = task.stage.mapper.as_ref().is_some_and(|mapper| mapper.command.is_some());
    let sources = Mutex::new(files.take(task.spec.input.limit.map_or(usize::MAX, |limit| limit as usize)));
    let next = || lock(&sources).next();
    let runtime = Handle::current();
    let under_way = AtomicU64::new(0);
    let converter = Converter::new(task, Makes::Files);
    let work = || -> Result<()> {
        let _runtime = runtime.enter();
        while let Some(SplitFile { file, source, .. }) = task.reporter.check().map(|()| next())?.transpose()? {
            limiter.map(|limiter| limiter.take(1, &task.reporter)).transpose()?;
            task.reporter.count(|counters| counters.input_records += 1);
            task.reporter.set_backlog(under_way.fetch_add(1, Relaxed) + 1);
            let name = file.output.as_deref().unwrap_or_default();
            let mut input = source.open(file.range())?;
            let written = match has_command {
                true => run_command(&converter, &task.scratch, &file, &mut input, emit)?,
                false => emit(name, &mut input).map(|()| 1)?,
            };
            task.reporter.count(|counters| counters.output_records += written);
            task.reporter.set_backlog(under_way.fetch_sub(1, Relaxed) - 1);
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

/// The command works on copies, with the real names' extensions, so that it cannot harm a local input. Returns how many
/// files it made.
fn run_command(
    converter: &Converter,
    scratch: &Path,
    file: &FileRange,
    bytes: &mut dyn Read,
    emit: Emit<'_>,
) -> Result<u64> {
    let name = file.output.as_deref().unwrap_or_default();
    let folder = tempfile::tempdir_in(scratch)?;
    let input = copy_into(&folder.path().join("in"), file, bytes)?;
    let output = place(&folder.path().join("out"), name)?;
    let origin = Origin { source: file.path.clone(), start: 0, length: file.length };
    if !converter.convert(&origin, &input, &output)? {
        return Ok(0);
    }
    if output.is_dir() {
        return emit_folder(&output, name, emit).map_err(|error| error.about(&file.path));
    }
    emit(name, &mut File::open(output)?).map(|()| 1)
}

fn emit_folder(folder: &Path, name: &str, emit: Emit<'_>) -> Result<u64> {
    let mut count = 0;
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let refuse =
            |what: &dyn Display| Error::new(Reason::BadOutput, format!("the mapper's {{output}} folder holds {what}"));
        let entry = entry.map_err(|error| refuse(&format_args!("what cannot be read: {error}")))?;
        let below = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        match below.to_str() {
            _ if entry.file_type().is_dir() => continue,
            Some(below) if entry.file_type().is_file() => {
                emit(&format!("{name}/{below}"), &mut File::open(entry.path())?)?
            }
            _ => return Err(refuse(&format_args!("{}, which is not a file with a name in UTF-8", below.display()))),
        }
        count += 1;
    }
    Ok(count)
}

/// Each file as one record: the path of a copy, which stays in `scratch` until the attempt ends or the mapper removes it.
pub(super) fn as_paths(files: SplitFiles, scratch: &Path) -> Pieces {
    let scratch = scratch.to_owned();
    Box::new(files.enumerate().map(move |(index, next)| {
        let SplitFile { file, source, .. } = next?;
        let copy = copy_into(&scratch.join(index.to_string()), &file, &mut source.open(file.range())?)?;
        let mut line = copy.into_os_string().into_vec();
        line.push(b'\n');
        let origin = Origin { source: file.path, start: 0, length: file.length };
        Ok(Piece::of_lines(origin, line))
    }))
}

fn copy_into(folder: &Path, file: &FileRange, bytes: &mut dyn Read) -> Result<PathBuf> {
    let copied = place(folder, &file.path).and_then(|path| copy_all(bytes, File::create(&path)?).map(|_| path));
    copied.map_err(|error| Error::from(error).about(format_args!("copying {} to {}", file.path, folder.display())))
}

/// Makes `folder`, and gives a path in it that ends as `name` does. The path holds no line end.
fn place(folder: &Path, name: &str) -> io::Result<PathBuf> {
    fs::create_dir(folder)?;
    Ok(folder.join(clip_start(name.rsplit('/').next().unwrap_or(name), 200).replace(['\n', '\r'], " ")))
}

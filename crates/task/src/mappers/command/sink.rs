//! Takes the lines and counters of all of an attempt's processes.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use mapjob_mapper::internal::{increment, lock};
use mapjob_mapper::{Output, Records};
use mapjob_model::{Counters, Error, Result};

use crate::subprocess::listener::Listener;

/// Held lines go to the output in blocks of about this many bytes.
const BLOCK: u64 = 256 << 10;

pub(super) struct Sink<'o, 'w> {
    output: &'o mut Output<'w>,
    /// If a run of the command may yet be thrown away, what it has said so far.
    held: Option<Held>,
}

struct Held {
    lines: ScratchFile,
    count: u64,
    counters: Counters,
}

/// A file with no name, whose errors name its folder.
pub(super) struct ScratchFile {
    pub(super) file: File,
    folder: PathBuf,
}

impl ScratchFile {
    pub(super) fn new(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).map_err(|error| Error::from(error).about(folder.display()))?;
        Ok(Self { file, folder: folder.into() })
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|error| Error::from(error).about(self.folder.display()))
    }

    pub(super) fn clear(&mut self) -> Result<()> {
        self.file.rewind()?;
        Ok(self.file.set_len(0)?)
    }
}

impl<'o, 'w> Sink<'o, 'w> {
    /// With `hold_in`, what a run says waits in that folder until it is kept or discarded.
    pub(super) fn new(output: &'o mut Output<'w>, hold_in: Option<&Path>) -> Result<Self> {
        let lines = hold_in.map(ScratchFile::new).transpose()?;
        Ok(Self { output, held: lines.map(|lines| Held { lines, count: 0, counters: Counters::default() }) })
    }

    /// Says which source all lines come from until it is called again, if they come from one.
    pub(super) fn set_source(&mut self, source: Option<&str>) -> Result<()> {
        self.output.set_source(source)
    }

    pub(super) fn keep(&mut self) -> Result<()> {
        if let Some(held) = &mut self.held {
            held.lines.file.rewind()?;
            let mut file = BufReader::new(&held.lines.file);
            let mut lines = Vec::new();
            while file.by_ref().take(BLOCK).read_to_end(&mut lines)? > 0 {
                file.read_until(b'\n', &mut lines)?;
                self.output.emit_lines(&lines)?;
                lines.clear();
            }
            self.output.reporter().increment_all(&held.counters)?;
        }
        self.discard().map(drop)
    }

    /// Returns how many lines it has thrown away.
    pub(super) fn discard(&mut self) -> Result<u64> {
        let Some(held) = &mut self.held else { return Ok(0) };
        held.counters = Counters::default();
        held.lines.clear()?;
        Ok(std::mem::take(&mut held.count))
    }
}

impl Listener for Mutex<Sink<'_, '_>> {
    fn lines(&self, lines: &[u8]) -> Result<()> {
        let sink = &mut *lock(self);
        let Some(held) = &mut sink.held else { return sink.output.emit_lines(lines) };
        held.count += Records::numbered(lines, 0).count;
        held.lines.append(lines)
    }

    fn increment(&self, group: &str, name: &str, by: i64) -> Result<()> {
        let sink = &mut *lock(self);
        match &mut sink.held {
            Some(held) => increment(&mut held.counters, group, name, by),
            None => sink.output.reporter().increment(group, name, by),
        }
    }
}

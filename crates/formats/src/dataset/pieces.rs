//! The files of one partition, one after another.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mapjob_model::{Error, Reason, Result};

use super::folders::MAX_FILES;

/// A piece's number has three digits, so that names sort in the order of their rows.
const MAX_PIECES: u32 = 999;

/// Where the files of a split go.
pub trait DatasetFiles: Sync {
    /// Begins a file. `folder` is empty or ends in a slash, and `piece` counts from 1 under `maxFileSize`.
    fn create(&self, folder: &str, piece: Option<u32>) -> Result<(Box<dyn Write + Send>, DatasetFile<'_>)>;
}

/// Ends a file whose bytes have been written, given its number of records.
pub type DatasetFile<'a> = Box<dyn FnOnce(u64) -> Result<()> + Send + 'a>;

/// An open file.
pub(crate) trait Part<Rows: ?Sized>: Send {
    /// Writes the rows from `start` on while they fit, and one at least if the file `is_empty`. Returns how many it
    /// wrote, and where the others start.
    fn write(&mut self, rows: &Rows, start: usize, is_empty: bool) -> Result<(u64, Option<usize>)>;

    fn finish(&mut self) -> Result<()>;
}

/// Begins a part in a sink.
pub(crate) type Begin<'b, P> = &'b dyn Fn(Box<dyn Write + Send>) -> Result<P>;

/// What the partitions of a split share.
pub(crate) struct Files<'a> {
    pub files: &'a dyn DatasetFiles,
    pub is_numbered: bool,
    pub count: AtomicUsize,
}

pub(crate) struct Pieces<'a, P> {
    folder: String,
    count: u32,
    /// With its number of records.
    open: Option<(P, DatasetFile<'a>, u64)>,
}

impl<'a, P> Pieces<'a, P> {
    pub fn new(folder: &str) -> Self {
        Self { folder: folder.into(), count: 0, open: None }
    }

    /// Opens the next file, unless one is open.
    pub fn open(&mut self, to: &Files<'a>, begin: Begin<'_, P>) -> Result<&mut (P, DatasetFile<'a>, u64)> {
        if let Some(open) = self.open.take() {
            return Ok(self.open.insert(open));
        }
        self.count += 1;
        if self.count > MAX_PIECES || to.count.fetch_add(1, Relaxed) >= MAX_FILES {
            let message = format!(
                "a split would write more than {MAX_PIECES} files to a folder, or {MAX_FILES} in all; raise `maxFileSize`, \
                 or lower `splitSize`"
            );
            return Err(Error::new(Reason::LimitExceeded, message));
        }
        let (sink, file) = to.files.create(&self.folder, to.is_numbered.then_some(self.count))?;
        Ok(self.open.insert((begin(sink)?, file, 0)))
    }

    pub fn write<Rows: ?Sized>(&mut self, rows: &Rows, to: &Files<'a>, begin: Begin<'_, P>) -> Result<()>
    where
        P: Part<Rows>,
    {
        let mut start = 0;
        loop {
            let (part, _, records) = self.open(to, begin)?;
            let (written, rest) = part.write(rows, start, *records == 0)?;
            *records += written;
            let Some(rest) = rest else { return Ok(()) };
            start = rest;
            self.close()?;
        }
    }

    pub fn close<Rows: ?Sized>(&mut self) -> Result<()>
    where
        P: Part<Rows>,
    {
        let Some((mut part, file, records)) = self.open.take() else { return Ok(()) };
        part.finish()?;
        file(records)
    }
}

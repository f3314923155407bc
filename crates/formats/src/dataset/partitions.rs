//! Sorts a split's rows into partitions, in bounded memory and with few uploads open.
//!
//! Rows are held until they fill a budget. A partition that has much of it then gets an open file, if there are not too
//! many, and the rows of the others go to one scratch file. Those partitions are written when the split ends.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mapjob_mapper::Reporter;
use mapjob_model::{Error, Result};

use super::folders::Folders;
use super::pieces::{DatasetFiles, Files, Part, Pieces};
use crate::WriteOptions;
use crate::error::bad_output;

const BUDGET: usize = 32 << 20;
/// A large file holds a row group and the parts of its upload in memory.
const LARGE_AT_ONCE: usize = 2;
/// The time of a small file is that of its requests.
const SMALL_AT_ONCE: usize = 8;
const SMALL: u64 = 2 << 20;

/// Where a split's files go.
pub(crate) struct Dataset<'a, 'b> {
    pub options: &'b WriteOptions,
    pub files: &'a dyn DatasetFiles,
    pub scratch: &'b Path,
    pub reporter: Reporter,
}

/// The rows of one format that wait in memory, by partition.
pub(crate) trait Held: Send + Sync {
    type Rows: ?Sized;
    type Part: Part<Self::Rows>;

    fn begin(&self, sink: Box<dyn Write + Send>) -> Result<Self::Part>;

    /// The memory that all take.
    fn size(&self) -> usize;

    /// About the bytes of a partition's rows.
    fn size_of(&self, partition: usize) -> usize;

    /// Gives a partition's rows in order, some at a time.
    fn read(&self, partition: usize, each: &mut dyn FnMut(&Self::Rows) -> Result<()>) -> Result<()>;

    fn clear(&mut self);

    fn to_bytes(rows: &Self::Rows, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

    fn from_bytes(bytes: &[u8], each: &mut dyn FnMut(&Self::Rows) -> Result<()>) -> Result<()>;
}

pub(crate) struct Partitions<'a, H: Held> {
    pub held: H,
    pub folders: Folders,
    is_partitioned: bool,
    files: Files<'a>,
    open: Vec<(usize, Pieces<'a, H::Part>)>,
    spill: Spill,
    reporter: Reporter,
}

struct Spill {
    folder: PathBuf,
    /// It has no name, so it goes with the process.
    file: Option<File>,
    length: u64,
    /// For each partition, where its rows are.
    ranges: Vec<Vec<Range<u64>>>,
}

impl<'a, H: Held> Partitions<'a, H> {
    pub fn new(held: H, Dataset { options, files, scratch, reporter }: Dataset<'a, '_>) -> Self {
        let is_partitioned = !options.partition_by.is_empty();
        Self {
            held,
            folders: Folders::new(options, reporter.clone()),
            is_partitioned,
            files: Files { files, is_numbered: options.max_file_size.is_some(), count: AtomicUsize::new(0) },
            open: if is_partitioned { Vec::new() } else { vec![(0, Pieces::new(""))] },
            spill: Spill { folder: scratch.into(), file: None, length: 0, ranges: Vec::new() },
            reporter,
        }
    }

    /// For output with no `partitionBy`, which need not be held.
    pub fn write_directly(&mut self, rows: &H::Rows) -> Result<()> {
        self.open[0].1.write(rows, &self.files, &|sink| self.held.begin(sink))
    }

    /// Call it after rows were added to `held`.
    #[inline]
    pub fn make_room(&mut self) -> Result<()> {
        if self.held.size() < BUDGET { Ok(()) } else { self.drain() }
    }

    fn drain(&mut self) -> Result<()> {
        let Self { held, folders, files, open, spill, .. } = self;
        let total: usize = (0..folders.paths.len()).map(|partition| held.size_of(partition)).sum();
        spill.ranges.resize(folders.paths.len(), Vec::new());
        for (partition, path) in folders.paths.iter().enumerate() {
            let may_open = open.len() < LARGE_AT_ONCE && spill.ranges[partition].is_empty();
            if may_open && held.size_of(partition) > total / 5 && open.iter().all(|(known, _)| *known != partition) {
                open.push((partition, Pieces::new(path)));
            }
            match open.iter_mut().find(|(known, _)| *known == partition) {
                Some((_, pieces)) => {
                    held.read(partition, &mut |rows| pieces.write(rows, files, &|sink| held.begin(sink)))
                }
                None => held.read(partition, &mut |rows| H::to_bytes(rows, &mut |bytes| spill.write(partition, bytes))),
            }?;
        }
        held.clear();
        Ok(())
    }

    pub fn write_all(&mut self) -> Result<()> {
        self.folders.warn_of_null_columns();
        self.spill.ranges.resize(self.folders.paths.len(), Vec::new());
        let open = std::mem::take(&mut self.open);
        let Self { held, folders, files, spill, reporter, .. } = &*self;
        // It writes all rows of a partition that are not yet written, and ends its file.
        let write_rest = |partition: usize, mut pieces: Pieces<'a, H::Part>| {
            let mut write = |rows: &H::Rows| {
                reporter.check()?;
                reporter.progress();
                pieces.write(rows, files, &|sink| held.begin(sink))
            };
            let mut bytes = Vec::new();
            for range in &spill.ranges[partition] {
                spill.read(range, &mut bytes)?;
                H::from_bytes(&bytes, &mut write)?;
            }
            held.read(partition, &mut write)?;
            pieces.close()
        };
        let mut waiting: Vec<usize> = (0..folders.paths.len()).collect();
        for (partition, mut pieces) in open {
            waiting.retain(|&other| other != partition);
            if self.is_partitioned {
                write_rest(partition, pieces)?;
            } else {
                // A split with no rows still has a part.
                pieces.open(files, &|sink| held.begin(sink))?;
                pieces.close()?;
            }
        }
        let size = |partition: usize| {
            let spilled: u64 = spill.ranges[partition].iter().map(|range| range.end - range.start).sum();
            spilled + held.size_of(partition) as u64
        };
        let (small, large): (Vec<_>, Vec<_>) = waiting.into_iter().partition(|&partition| size(partition) <= SMALL);
        let write = |partition: usize| write_rest(partition, Pieces::new(&folders.paths[partition]));
        in_parallel(&large, LARGE_AT_ONCE, &write)?;
        in_parallel(&small, SMALL_AT_ONCE, &write)
    }
}

impl Spill {
    fn write(&mut self, partition: usize, bytes: &[u8]) -> Result<()> {
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok);
        file.and_then(|file| self.file.insert(file).write_all(bytes)).map_err(|error| self.failed(error))?;
        let start = self.length;
        self.length += bytes.len() as u64;
        self.ranges[partition].push(start..self.length);
        Ok(())
    }

    fn read(&self, range: &Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.resize((range.end - range.start) as usize, 0);
        let file = self.file.as_ref().expect("a range is of a file that was written");
        file.read_exact_at(bytes, range.start).map_err(|error| self.failed(error))
    }

    fn failed(&self, error: std::io::Error) -> Error {
        Error::from(error).about(format_args!("the rows of partitions in {}", self.folder.display()))
    }
}

fn in_parallel(partitions: &[usize], threads: usize, work: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let mut own = std::iter::from_fn(|| partitions.get(next.fetch_add(1, Relaxed)));
        own.try_for_each(|&partition| work(partition)).inspect_err(|_| next.store(partitions.len(), Relaxed))
    };
    std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().name("partitions".into()).spawn_scoped(scope, take_turns);
        let threads: Vec<_> = (0..threads.min(partitions.len())).map(start).collect::<Result<_, _>>()?;
        let ends: Vec<_> = threads.into_iter().map(|thread| thread.join()).collect();
        ends.into_iter()
            .try_for_each(|end| end.unwrap_or_else(|_| Err(bad_output("the writer of a partition gave up"))))
    })
}

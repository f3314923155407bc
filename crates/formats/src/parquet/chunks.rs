//! Fetches the chosen columns of a row group, and no more of them at once than a fixed budget.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use mapjob_mapper::internal::lock;
use mapjob_model::{Error, Result};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::failure::damaged;
use crate::Source;

/// A larger row group is read through a window on each column, sized by the column's share of this.
const BUDGET: u64 = 32 << 20;
const SMALLEST_WINDOW: u64 = 256 << 10;
/// Reading over a gap of this size costs less than another request.
const GAP: u64 = 4 << 10;

#[derive(Clone)]
pub(super) struct Chunks(Arc<Mutex<State>>);

struct State {
    source: Arc<dyn Source>,
    /// The current row group's, in the file's order.
    runs: Vec<Run>,
    /// Everything up to here is wanted, so that one request serves row group after row group.
    wanted_to: u64,
    /// The open request, and the part of it that is left.
    stream: Option<(Box<dyn Read + Send>, Range<u64>)>,
    /// The decoder turns errors into text, so a failure of the store is kept here.
    failure: Option<Error>,
}

/// One column chunk, or several that lie side by side.
struct Run {
    range: Range<u64>,
    window_size: u64,
    /// The offset of `window`.
    start: u64,
    window: Bytes,
}

impl Chunks {
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self(Arc::new(Mutex::new(State { source, runs: Vec::new(), wanted_to: 0, stream: None, failure: None })))
    }

    /// Moves on to a row group with these chunks. If all bytes from them on are wanted, `wanted_to` says how far.
    pub fn select(&self, mut chunks: Vec<Range<u64>>, wanted_to: u64) -> Result<()> {
        let mut state = lock(&self.0);
        if chunks.iter().any(|chunk| chunk.end > state.source.size()) {
            return Err(damaged("a column lies past the end of the file"));
        }
        chunks.sort_by_key(|chunk| chunk.start);
        let total: u64 = chunks.iter().map(|chunk| chunk.end - chunk.start).sum();
        let fits = total <= BUDGET;
        chunks.dedup_by(|next, run| {
            let joins = next.start < run.end || (fits && next.start <= run.end + GAP);
            if joins {
                run.end = run.end.max(next.end);
            }
            joins
        });
        let run = |range: Range<u64>| {
            let length = range.end - range.start;
            let share = if fits { length } else { (length as f64 / total as f64 * BUDGET as f64) as u64 };
            Run { window_size: share.max(SMALLEST_WINDOW), start: range.start, range, window: Bytes::new() }
        };
        state.runs = chunks.into_iter().map(run).collect();
        state.wanted_to = if fits { wanted_to } else { 0 };
        Ok(())
    }

    /// The error to report for the decoder's.
    pub fn explain(&self, error: impl std::fmt::Display) -> Error {
        lock(&self.0).failure.take().unwrap_or_else(|| damaged(error))
    }
}

impl State {
    /// At least `length` bytes from `start`.
    fn bytes(&mut self, start: u64, length: u64) -> io::Result<Bytes> {
        let outside = || io::Error::other("a page lies outside its column");
        let index = self.runs.partition_point(|run| run.range.start <= start).checked_sub(1).ok_or_else(outside)?;
        let run = &self.runs[index];
        if start + length > run.range.end {
            return Err(outside());
        }
        if start < run.start || start + length > run.start + run.window.len() as u64 {
            // A run that is fetched whole is fetched from its start, whichever column asks first.
            let from = if run.window_size >= run.range.end - run.range.start { run.range.start } else { start };
            let to = (from + run.window_size).clamp(start + length, run.range.end);
            let kept = from.checked_sub(run.start).and_then(|skip| run.window.get(skip as usize..)).unwrap_or_default();
            let mut window = Vec::with_capacity((to - from) as usize);
            window.extend_from_slice(kept);
            if let Err(error) = self.fetch(from + window.len() as u64..to, &mut window) {
                self.failure = Some(error);
                return Err(io::Error::other("the store failed"));
            }
            (self.runs[index].start, self.runs[index].window) = (from, window.into());
        }
        let run = &self.runs[index];
        Ok(run.window.slice((start - run.start) as usize..))
    }

    fn fetch(&mut self, range: Range<u64>, into: &mut Vec<u8>) -> Result<()> {
        let (mut stream, left) = match self.stream.take() {
            Some((stream, left)) if left.start <= range.start && range.end <= left.end => (stream, left),
            _ => {
                let request = range.start..range.end.max(self.wanted_to);
                (self.source.open(request.clone())?, request)
            }
        };
        io::copy(&mut stream.by_ref().take(range.start - left.start), &mut io::sink())?;
        let length = range.end - range.start;
        if stream.by_ref().take(length).read_to_end(into)? as u64 != length {
            return Err(damaged("the file ends early"));
        }
        self.stream = (range.end < left.end).then_some((stream, range.end..left.end));
        Ok(())
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        lock(&self.0).source.size()
    }
}

impl ChunkReader for Chunks {
    type T = PageHeader;

    fn get_read(&self, start: u64) -> Result<PageHeader, ParquetError> {
        Ok(PageHeader { chunks: self.clone(), next: start, held: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(lock(&self.0).bytes(start, length as u64)?.slice(..length))
    }
}

/// Reads a page's header, whose length is not known before.
pub(super) struct PageHeader {
    chunks: Chunks,
    next: u64,
    held: Bytes,
}

impl Read for PageHeader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.is_empty() {
            self.held = lock(&self.chunks.0).bytes(self.next, 1)?;
            self.next += self.held.len() as u64;
        }
        let length = buffer.len().min(self.held.len());
        bytes::Buf::copy_to_slice(&mut self.held, &mut buffer[..length]);
        Ok(length)
    }
}

//! Reading an object as ranged GETs that run side by side, ahead of the reader.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use mapjob_model::{Error, Reason, Result};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::fault::Fault;
use super::folder::S3Store;
use super::request::{QUICK, Tries, within};
use crate::Object;
use crate::store::input_changed;

/// Chunks end at multiples of this, which are also the edges of the blocks and parts that stores keep.
const CHUNK: u64 = 4 << 20;
/// How many chunks ahead of the reader have a buffer. With `CHUNK`, this is a reader's memory.
const BUFFERED: usize = 2;
/// While the reader is kept waiting, later chunks are asked for too: a request needs no buffer until it is answered.
const MOST_AHEAD: usize = 12;
/// Enough to ask for all of the small first chunks at once.
const AHEAD_AT_FIRST: usize = 5;
/// A small first chunk brings the first record sooner, and a small last one wastes less past the range.
const FIRST_CHUNK: u64 = 128 << 10;

/// Where a range's bytes go.
#[derive(Default)]
pub(super) struct Buffer {
    bytes: Vec<u8>,
    /// Brings the memory for `bytes`, when the reader has some to spare.
    promised: Option<oneshot::Receiver<Vec<u8>>>,
}

impl Buffer {
    async fn with_room(&mut self, room: u64) -> &mut Vec<u8> {
        if let Some(promised) = self.promised.take() {
            self.bytes = promised.await.unwrap_or_default();
            self.bytes.clear();
        }
        self.bytes.reserve_exact(room as usize);
        &mut self.bytes
    }
}

impl S3Store {
    /// Fills `buffer` with a range of the pinned object. A broken body resumes where it stopped.
    pub(super) async fn read_range(&self, object: &Object, range: Range<u64>, mut buffer: Buffer) -> Result<Vec<u8>> {
        let mut tries = Tries::new(self);
        loop {
            let had = buffer.bytes.len();
            let fault = match self.append_range(object, range.start + had as u64..range.end, &mut buffer).await {
                Ok(Some(refusal)) => return Err(refusal),
                Ok(None) => return Ok(buffer.bytes),
                Err(fault) if fault.is_absent() => return Err(input_changed(&self.full_name(&object.key), "vanished")),
                Err(Fault { status: Some(412 | 416), .. }) => {
                    return Err(input_changed(&self.full_name(&object.key), "changed"));
                }
                Err(fault) => fault,
            };
            if buffer.bytes.len() as u64 == range.end - range.start && !range.is_empty() {
                return Ok(buffer.bytes);
            }
            if buffer.bytes.len() > had {
                tries = Tries::new(self);
            }
            tries.after(fault).await.map_err(|fault| self.explain("reading", &object.key, fault))?;
        }
    }

    /// One GET. `Some` is an answer that must not be used.
    async fn append_range(
        &self,
        object: &Object,
        range: Range<u64>,
        buffer: &mut Buffer,
    ) -> Result<Option<Error>, Fault> {
        let whole = range == (0..object.size);
        let span = (!whole).then(|| format!("{}-{}", range.start, range.end - 1));
        let request = self.client.sdk.get_object().bucket(&self.bucket).key(self.full_key(&object.key));
        let request =
            request.if_match(format!("\"{}\"", object.etag)).set_range(span.as_ref().map(|s| format!("bytes={s}")));
        let mut answer = self.send_once(QUICK, request.send()).await?;
        let url = || self.full_name(&object.key);
        if answer.e_tag().is_some_and(|etag| etag.trim_matches('"') != object.etag) {
            return Ok(Some(input_changed(&url(), "changed")));
        }
        let other_bytes = || {
            let message = "the store sent other bytes than the range that was asked for, as one does that unpacks an \
                           object with a Content-Encoding";
            Error::new(Reason::UnsupportedStore, message).about(format_args!("reading {}", url()))
        };
        let mut left = range.end - range.start;
        if answer.content_range != span.map(|span| format!("bytes {span}/{}", object.size))
            || answer.content_length.is_some_and(|length| length as u64 != left)
        {
            return Ok(Some(other_bytes()));
        }
        let buffer = buffer.with_room(left).await;
        while let Some(bytes) =
            within(QUICK, async { answer.body.try_next().await.map_err(|error| Fault::caused_by(&error)) }).await?
        {
            let Some(rest) = left.checked_sub(bytes.len() as u64) else { return Ok(Some(other_bytes())) };
            left = rest;
            buffer.extend_from_slice(&bytes);
        }
        if left > 0 { Err(Fault::broken("the body was cut short")) } else { Ok(None) }
    }
}

pub(super) struct Download {
    source: Arc<(S3Store, Object)>,
    runtime: Handle,
    /// The first byte that has not been asked for.
    next: u64,
    /// Bytes before this are fetched ahead; later ones only when the reader waits for them.
    planned_end: u64,
    chunk: u64,
    depth: Depth,
    ahead: VecDeque<Chunk>,
    current: io::Cursor<Vec<u8>>,
    /// Kept so that a read after a failure cannot go on behind the missing chunk.
    failure: Option<Error>,
}

struct Chunk {
    bytes: AbortOnDropHandle<Result<Vec<u8>>>,
    /// `None` once it has been given its buffer.
    lend: Option<oneshot::Sender<Vec<u8>>>,
}

/// How many chunks are asked for ahead. Behind a slow mapper it soon falls to [`BUFFERED`], so that no answer waits.
struct Depth {
    chunks: usize,
    /// When the reader last got a chunk.
    served: Instant,
    /// Above 0 while, of late, the reader has waited for more than an eighth of the time that it worked.
    hunger: f64,
}

impl Depth {
    fn adapt(&mut self, asked: Instant) {
        let (worked, waited) = (asked - self.served, asked.elapsed());
        self.hunger = 0.9 * self.hunger + waited.as_secs_f64() - worked.as_secs_f64() / 8.0;
        self.chunks = if self.hunger > 0.0 { self.chunks + 1 } else { self.chunks - 1 }.clamp(BUFFERED, MOST_AHEAD);
        self.served = Instant::now();
    }
}

impl Download {
    pub fn start(store: S3Store, object: Object, range: Range<u64>) -> Self {
        let mut download = Self {
            next: range.start,
            planned_end: range.end.min(object.size),
            source: Arc::new((store, object)),
            runtime: Handle::current(),
            chunk: FIRST_CHUNK,
            depth: Depth { chunks: AHEAD_AT_FIRST, served: Instant::now(), hunger: 0.0 },
            ahead: VecDeque::new(),
            current: io::Cursor::default(),
            failure: None,
        };
        download.request_more(Vec::new());
        download
    }

    fn request_more(&mut self, mut spare: Vec<u8>) {
        let size = self.source.1.size;
        while self.next < size
            && (self.ahead.is_empty() || self.next < self.planned_end && self.ahead.len() < self.depth.chunks)
        {
            let mut end = (self.next + self.chunk).min((self.next / CHUNK + 1) * CHUNK);
            self.chunk = (self.chunk * 4).min(CHUNK);
            if self.next < self.planned_end && end >= self.planned_end {
                // A little more than the range saves a round trip for the record that crosses its end.
                end = self.planned_end + (8 << 10);
                self.chunk = FIRST_CHUNK;
            }
            let range = self.next..end.min(size);
            self.next = range.end;
            let (source, (lend, promised)) = (self.source.clone(), oneshot::channel());
            let buffer = Buffer { bytes: Vec::new(), promised: Some(promised) };
            let task = self.runtime.spawn(async move { source.0.read_range(&source.1, range, buffer).await });
            self.ahead.push_back(Chunk { bytes: AbortOnDropHandle::new(task), lend: Some(lend) });
        }
        for lend in self.ahead.iter_mut().take(BUFFERED).filter_map(|chunk| chunk.lend.take()) {
            // A chunk that has failed takes none, and tells the reader when its turn comes.
            lend.send(std::mem::take(&mut spare)).ok();
        }
    }

    fn advance(&mut self) -> Result<()> {
        let spare = std::mem::take(&mut self.current).into_inner();
        self.request_more(spare);
        if let Some(chunk) = self.ahead.pop_front() {
            let asked = Instant::now();
            self.current = io::Cursor::new(self.runtime.block_on(chunk.bytes).map_err(io::Error::other)??);
            self.depth.adapt(asked);
        }
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.failure.is_none() && self.current.position() == self.current.get_ref().len() as u64 {
            self.failure = self.advance().err();
        }
        match &self.failure {
            Some(error) => Err(error.clone().into()),
            None => self.current.read(buffer),
        }
    }
}

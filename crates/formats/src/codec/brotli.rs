//! One brotli stream. The crate's own reader reads past the stream's end, and allows windows of 1 GiB.

use std::io::{self, BufRead, Read};

use brotli::enc::StandardAlloc;
use brotli::{BrotliDecompressStream, BrotliResult, BrotliState};

use super::stored::{Stored, damaged, ends_early};
use super::streams::Stream;

pub(crate) struct Brotli<R> {
    stored: R,
    state: Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>,
    has_ended: bool,
}

impl<R: BufRead> Brotli<R> {
    pub fn new(stored: R) -> Self {
        let state = BrotliState::new_strict(Default::default(), Default::default(), Default::default());
        Self { stored, state: Box::new(state), has_ended: false }
    }
}

impl<R: BufRead> Read for Brotli<R> {
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        let mut written = 0;
        while written == 0 && !self.has_ended && !text.is_empty() {
            let bytes = self.stored.fill_buf()?;
            let (mut unread, mut read, mut free) = (bytes.len(), 0, text.len());
            let result = BrotliDecompressStream(
                &mut unread,
                &mut read,
                bytes,
                &mut free,
                &mut written,
                text,
                &mut 0,
                &mut self.state,
            );
            match result {
                BrotliResult::ResultSuccess => self.has_ended = true,
                BrotliResult::ResultFailure => return Err(damaged("it is not valid, or its window is over 16 MiB")),
                BrotliResult::NeedsMoreInput if bytes.is_empty() && written == 0 => return Err(ends_early()),
                BrotliResult::NeedsMoreInput | BrotliResult::NeedsMoreOutput => {}
            }
            self.stored.consume(read);
        }
        Ok(written)
    }
}

impl Stream for Brotli<Stored> {
    fn open(stored: Stored) -> Self {
        Self::new(stored)
    }

    fn into_stored(self) -> Stored {
        self.stored
    }
}

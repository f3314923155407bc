//! The frames that the lz4 program writes.

use std::io::{self, Read};

use lz4_flex::frame::{Error, FrameDecoder};

use super::stored::{Stored, ends_early};
use super::streams::Stream;

pub(super) struct Lz4Frame {
    decoder: FrameDecoder<Unfinished>,
}

/// The rest of a frame. The decoder would take the end of the file for the end of the frame, so here it is an error.
struct Unfinished {
    stored: Stored,
    position: u64,
}

impl Read for Unfinished {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        match self.stored.read(bytes)? {
            0 if !bytes.is_empty() => Err(ends_early()),
            length => {
                self.position += length as u64;
                Ok(length)
            }
        }
    }
}

impl Stream for Lz4Frame {
    fn open(stored: Stored) -> Self {
        Self { decoder: FrameDecoder::new(Unfinished { stored, position: 0 }) }
    }

    fn into_stored(self) -> Stored {
        self.decoder.into_inner().stored
    }
}

impl Read for Lz4Frame {
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(text).or_else(|error| match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            // Such a frame holds another program's notes: a header of 8 bytes, and `length` more.
            Some(&Error::SkippableFrame(length)) => {
                let frame = self.decoder.get_mut();
                let rest = (8 + u64::from(length)).saturating_sub(frame.position);
                io::copy(&mut frame.take(rest), &mut io::sink()).map(|_| 0)
            }
            _ => Err(error),
        })
    }
}

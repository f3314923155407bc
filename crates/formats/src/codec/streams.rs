//! Files that were joined with `cat`, for the decoders that stop at the end of one stream.

use std::io::{self, BufRead, Read};

use flate2::bufread::{GzDecoder, ZlibDecoder};

use super::stored::{Stored, damaged};

/// A decoder that reads one stream and no byte after it. It fails if the file ends first.
pub(super) trait Stream: Read + Sized {
    fn open(stored: Stored) -> Self;

    fn into_stored(self) -> Stored;

    /// Passes over what may lie between streams and holds no text.
    fn skip_padding(_stored: &mut Stored) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Streams<S> {
    /// The file, while it is between two streams.
    between: Option<Stored>,
    current: Option<S>,
    has_begun: bool,
}

impl<S: Stream> Streams<S> {
    pub fn new(stored: Stored) -> Self {
        Self { between: Some(stored), current: None, has_begun: false }
    }
}

impl<S: Stream> Read for Streams<S> {
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        while !text.is_empty() {
            if let Some(stored) = &mut self.between {
                if self.has_begun {
                    S::skip_padding(stored)?;
                }
                if stored.fill_buf()?.is_empty() {
                    break;
                }
                (self.current, self.has_begun) = (self.between.take().map(S::open), true);
            }
            match self.current.as_mut().map_or(Ok(0), |stream| stream.read(text))? {
                0 => self.between = self.current.take().map(S::into_stored),
                length => return Ok(length),
            }
        }
        Ok(0)
    }
}

impl Stream for GzDecoder<Stored> {
    fn open(stored: Stored) -> Self {
        Self::new(stored)
    }

    fn into_stored(self) -> Stored {
        self.into_inner()
    }

    /// Tapes and block devices fill a file up with zeros. Like `gzip -d`, this takes them only at the file's end.
    fn skip_padding(stored: &mut Stored) -> io::Result<()> {
        if stored.fill_buf()?.first() != Some(&0) {
            return Ok(());
        }
        loop {
            let length = match stored.fill_buf()? {
                [] => return Ok(()),
                bytes if bytes.iter().all(|&byte| byte == 0) => bytes.len(),
                _ => return Err(damaged("more data follows a run of zero bytes")),
            };
            stored.consume(length);
        }
    }
}

impl Stream for ZlibDecoder<Stored> {
    fn open(stored: Stored) -> Self {
        Self::new(stored)
    }

    fn into_stored(self) -> Stored {
        self.into_inner()
    }
}

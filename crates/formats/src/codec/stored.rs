//! Compressed bytes, and the errors of their decoders.

use std::io::{self, BufReader, Read};

pub(crate) type Bytes = Box<dyn Read + Send>;

/// A file's compressed bytes.
pub(super) type Stored = BufReader<Bytes>;

pub(super) fn damaged(why: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

pub(super) fn ends_early() -> io::Error {
    damaged("it ends early")
}

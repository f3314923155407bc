use std::io::{Cursor, Read};
use std::ops::Range;

use bytes::Bytes;
use mapjob_model::Result;

/// The stored bytes of one file, wherever it lives.
pub trait Source: Send + Sync {
    fn size(&self) -> u64;

    /// Reads from `range.start` to the end of the file. `range` is fetched ahead, and what follows it on demand.
    ///
    /// A failure of the store arrives as an `io::Error` that [`mapjob_model::Error::from_io`] unwraps.
    fn open(&self, range: Range<u64>) -> Result<Box<dyn Read + Send>>;
}

impl Source for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn open(&self, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(Cursor::new(self.slice(range.start.min(self.size()) as usize..))))
    }
}

pub(crate) fn fetch(source: &dyn Source, range: Range<u64>) -> Result<Bytes> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    if !bytes.is_empty() {
        source.open(range)?.read_exact(&mut bytes)?;
    }
    Ok(bytes.into())
}

//! The bytes of an input file, counted as they are read.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use mapjob_formats::Source;
use mapjob_mapper::Reading;
use mapjob_model::Result;

/// A source that reports what is read from it, and stops when the attempt is cancelled.
pub(super) fn counted(source: Arc<dyn Source>, reading: &Reading) -> Arc<dyn Source> {
    Arc::new(Counted { source, reading: reading.clone() })
}

/// The same for bytes that show progress, and are no part of `inputBytes`.
pub(super) fn watched(source: Arc<dyn Source>, reading: &Reading) -> Arc<dyn Source> {
    counted(source, &Reading::new(reading.shape, reading.reporter.clone()))
}

struct Counted<S> {
    source: S,
    reading: Reading,
}

impl Source for Counted<Arc<dyn Source>> {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn open(&self, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(Counted { source: self.source.open(range)?, reading: self.reading.clone() }))
    }
}

impl Read for Counted<Box<dyn Read + Send>> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reading.reporter.check()?;
        let length = self.source.read(buffer)?;
        self.reading.count_bytes(length);
        Ok(length)
    }
}

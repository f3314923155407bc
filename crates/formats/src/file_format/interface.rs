//! What a format must do.

use std::io::Write;
use std::ops::Range;

use mapjob_model::{Error, Reason, Result};

use crate::dataset::Dataset;
use crate::file_split::FileSplit;
use crate::{FileColumns, ReadOptions, RecordReader, RecordWriter, Source, WriteOptions};

/// Where a reader can start, other than at a file's first byte.
pub(crate) enum Splitting {
    Nowhere,
    /// At any byte of plain text, from which it finds the next line.
    AtLines,
    /// Where the file itself says, as this function reads it for a split size.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    ByIndex(Cutter),
}

type Cutter = fn(&dyn Source, u64) -> Result<Vec<Range<u64>>>;

pub(crate) trait FileFormat {
    fn splitting(&self, _: &ReadOptions) -> Splitting {
        Splitting::Nowhere
    }

    fn open_reader(&self, split: FileSplit<'_>) -> Result<Box<dyn RecordReader>>;

    /// The columns that a whole file has, if it tells them.
    fn inspect_columns(&self, _: FileSplit<'_>) -> Result<Option<FileColumns>> {
        Ok(None)
    }

    /// What follows a part's number, given the ending of its codec.
    fn extension(&self, codec: &str) -> String {
        codec.into()
    }

    fn open_writer(&self, _: &WriteOptions, _: Box<dyn Write + Send>) -> Result<Box<dyn RecordWriter>> {
        Err(only_for_input())
    }

    /// A writer of several files.
    fn open_dataset<'a>(&self, _: Dataset<'a, '_>) -> Result<Box<dyn RecordWriter + 'a>> {
        Err(only_for_input())
    }
}

fn only_for_input() -> Error {
    Error::new(Reason::InvalidSpec, "output.files.format is only for input")
}

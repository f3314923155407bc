//! Opens the writer of a split's parts.

use std::io::Write;
use std::path::Path;

use arrow_array::RecordBatch;
use mapjob_mapper::Reporter;
use mapjob_model::Result;
use mapjob_model::spec::OutputCompression;

use crate::codec::Compressor;
use crate::dataset::{Dataset, DatasetFiles};
use crate::error::bad_output;
use crate::{RecordWriter, WriteOptions, file_format};

pub fn open_writer(options: &WriteOptions, sink: Box<dyn Write + Send>) -> Result<Box<dyn RecordWriter>> {
    file_format::of(options.format)?.open_writer(options, sink)
}

/// For `partitionBy` or `maxFileSize`. Rows that do not fit in memory wait in a file in `scratch`.
pub fn open_dataset<'a>(
    options: &WriteOptions,
    files: &'a dyn DatasetFiles,
    scratch: &Path,
    reporter: Reporter,
) -> Result<Box<dyn RecordWriter + 'a>> {
    file_format::of(options.format)?.open_dataset(Dataset { options, files, scratch, reporter })
}

impl WriteOptions {
    /// What follows `part-00000`.
    pub fn extension(&self) -> String {
        let codec = match self.compression {
            OutputCompression::None => "",
            OutputCompression::Gzip => ".gz",
            OutputCompression::Zstd => ".zst",
        };
        file_format::of(self.format).map(|format| format.extension(codec)).unwrap_or_default()
    }
}

impl RecordWriter for Compressor {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        self.write(lines)
    }

    fn write_rows(&mut self, _: &RecordBatch) -> Result<()> {
        Err(bad_output("output of `format: lines` takes no typed rows"))
    }

    fn finish(&mut self) -> Result<()> {
        Compressor::finish(self)
    }
}

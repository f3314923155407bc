//! `format: csv`.

use std::io::Write;
use std::ops::Range;

use mapjob_model::Result;

use super::{FileFormat, InputFile, Splitting};
use crate::codec::Compressor;
use crate::csv::{CsvReader, CsvWriter};
use crate::dataset::Dataset;
use crate::{CsvState, FileColumns, ReadOptions, RecordReader, RecordWriter, Shape, WriteOptions};

pub(super) struct Csv;

impl FileFormat for Csv {
    fn splitting(&self, _: &ReadOptions) -> Splitting {
        Splitting::AtLines
    }

    fn open_reader(
        &self,
        file: InputFile<'_>,
        range: Range<u64>,
        state: CsvState,
        shape: Shape,
    ) -> Result<Box<dyn RecordReader>> {
        Ok(Box::new(CsvReader::open(file.options, file.name, &*file.source, range, state, shape)?))
    }

    fn inspect_columns(&self, file: InputFile<'_>) -> Result<Option<FileColumns>> {
        crate::csv::inspect_columns(file.options, file.name, &*file.source)
    }

    fn extension(&self, codec: &str) -> String {
        format!(".csv{codec}")
    }

    fn open_writer(&self, options: &WriteOptions, sink: Box<dyn Write + Send>) -> Result<Box<dyn RecordWriter>> {
        Ok(Box::new(CsvWriter::new(options, Compressor::new(options.compression, sink)?)?))
    }

    fn open_dataset<'a>(&self, dataset: Dataset<'a, '_>) -> Result<Box<dyn RecordWriter + 'a>> {
        Ok(Box::new(CsvWriter::new(dataset.options, dataset.of_text())?))
    }
}

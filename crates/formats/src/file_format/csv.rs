//! `format: csv`.

use std::io::Write;

use mapjob_model::Result;

use super::{FileFormat, Splitting};
use crate::codec::Compressor;
use crate::csv::{CsvReader, CsvWriter};
use crate::dataset::Dataset;
use crate::file_split::FileSplit;
use crate::{FileColumns, ReadOptions, RecordReader, RecordWriter, WriteOptions};

pub(super) struct Csv;

impl FileFormat for Csv {
    fn splitting(&self, _: &ReadOptions) -> Splitting {
        Splitting::AtLines
    }

    fn open_reader(&self, split: FileSplit<'_>) -> Result<Box<dyn RecordReader>> {
        Ok(Box::new(CsvReader::open(split)?))
    }

    fn inspect_columns(&self, split: FileSplit<'_>) -> Result<Option<FileColumns>> {
        crate::csv::inspect_columns(split.options, split.name, &*split.source)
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

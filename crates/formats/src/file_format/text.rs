//! `format: lines`, `jsonl`, `json` and `file`.

use std::io::Write;
use std::ops::Range;

use mapjob_model::{Error, Reason, Result};

use super::{FileFormat, InputFile, Splitting};
use crate::codec::Compressor;
use crate::dataset::Dataset;
use crate::json::JsonReader;
use crate::json_lines::CheckedJson;
use crate::lines::{LineReader, overlaps_itself};
use crate::window::Window;
use crate::{CsvState, FileColumns, ReadOptions, RecordReader, RecordWriter, Shape, WriteOptions};

pub(super) struct Lines;

impl FileFormat for Lines {
    fn splitting(&self, options: &ReadOptions) -> Splitting {
        let is_ambiguous = options.files.delimiter.as_ref().is_some_and(|own| overlaps_itself(own.as_bytes()));
        if is_ambiguous { Splitting::Nowhere } else { Splitting::AtLines }
    }

    fn open_reader(
        &self,
        file: InputFile<'_>,
        range: Range<u64>,
        _: CsvState,
        shape: Shape,
    ) -> Result<Box<dyn RecordReader>> {
        Ok(Box::new(LineReader::new(file.options, file.name, window(&file, range, shape)?, shape)?))
    }

    fn inspect_columns(&self, file: InputFile<'_>) -> Result<Option<FileColumns>> {
        let inspect = |regex| crate::pattern::inspect_columns(file.options, regex, file.name);
        file.options.pattern.as_ref().map(inspect).transpose()
    }

    fn open_writer(&self, options: &WriteOptions, sink: Box<dyn Write + Send>) -> Result<Box<dyn RecordWriter>> {
        Ok(Box::new(Compressor::new(options.compression, sink)?))
    }

    fn open_dataset<'a>(&self, dataset: Dataset<'a, '_>) -> Result<Box<dyn RecordWriter + 'a>> {
        Ok(Box::new(dataset.of_lines()))
    }
}

pub(super) struct Jsonl;

impl FileFormat for Jsonl {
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
        Lines.open_reader(file, range, state, shape)
    }

    fn extension(&self, codec: &str) -> String {
        format!(".jsonl{codec}")
    }

    fn open_writer(&self, options: &WriteOptions, sink: Box<dyn Write + Send>) -> Result<Box<dyn RecordWriter>> {
        Ok(Box::new(CheckedJson::new(Compressor::new(options.compression, sink)?)))
    }

    fn open_dataset<'a>(&self, dataset: Dataset<'a, '_>) -> Result<Box<dyn RecordWriter + 'a>> {
        // Dividing lines among partitions checks them too.
        match dataset.options.partition_by.is_empty() {
            true => Ok(Box::new(CheckedJson::new(dataset.of_lines()))),
            false => Lines.open_dataset(dataset),
        }
    }
}

pub(super) struct Json;

impl FileFormat for Json {
    fn splitting(&self, _: &ReadOptions) -> Splitting {
        Splitting::Nowhere
    }

    fn open_reader(
        &self,
        file: InputFile<'_>,
        range: Range<u64>,
        _: CsvState,
        shape: Shape,
    ) -> Result<Box<dyn RecordReader>> {
        Ok(Box::new(JsonReader::new(file.options, file.name, window(&file, range, shape)?)?))
    }
}

/// A command reads and writes these.
pub(super) struct WholeFiles;

impl FileFormat for WholeFiles {
    fn splitting(&self, _: &ReadOptions) -> Splitting {
        Splitting::Nowhere
    }

    fn open_reader(&self, _: InputFile<'_>, _: Range<u64>, _: CsvState, _: Shape) -> Result<Box<dyn RecordReader>> {
        Err(Error::new(Reason::InvalidSpec, "`format: file` has no records to read"))
    }
}

fn window(file: &InputFile<'_>, range: Range<u64>, shape: Shape) -> Result<Window> {
    if shape == Shape::Rows && file.options.pattern.is_none() {
        return Err(Error::new(Reason::InvalidSpec, "lines and JSON have no typed columns"));
    }
    Window::open(file.options, file.name, &*file.source, range)
}

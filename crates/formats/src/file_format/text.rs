//! `format: lines`, `jsonl`, `json` and `file`.

use std::io::Write;

use mapjob_model::{Error, Reason, Result};

use super::{FileFormat, Splitting};
use crate::codec::Compressor;
use crate::dataset::Dataset;
use crate::file_split::FileSplit;
use crate::json::JsonReader;
use crate::json_lines::CheckedJson;
use crate::lines::{LineReader, overlaps_itself};
use crate::window::Window;
use crate::{FileColumns, ReadOptions, RecordReader, RecordWriter, Shape, WriteOptions};

pub(super) struct Lines;

impl FileFormat for Lines {
    fn splitting(&self, options: &ReadOptions) -> Splitting {
        let is_ambiguous = options.files.delimiter.as_ref().is_some_and(|own| overlaps_itself(own.as_bytes()));
        if is_ambiguous { Splitting::Nowhere } else { Splitting::AtLines }
    }

    fn open_reader(&self, split: FileSplit<'_>) -> Result<Box<dyn RecordReader>> {
        Ok(Box::new(LineReader::new(split.options, split.name, window(&split)?, split.shape)?))
    }

    fn inspect_columns(&self, split: FileSplit<'_>) -> Result<Option<FileColumns>> {
        let inspect = |regex| crate::pattern::inspect_columns(split.options, regex, split.name);
        split.options.pattern.as_ref().map(inspect).transpose()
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

    fn open_reader(&self, split: FileSplit<'_>) -> Result<Box<dyn RecordReader>> {
        Lines.open_reader(split)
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
    fn open_reader(&self, split: FileSplit<'_>) -> Result<Box<dyn RecordReader>> {
        Ok(Box::new(JsonReader::new(split.options, split.name, window(&split)?)?))
    }
}

/// A command reads and writes these.
pub(super) struct WholeFiles;

impl FileFormat for WholeFiles {
    fn open_reader(&self, _: FileSplit<'_>) -> Result<Box<dyn RecordReader>> {
        Err(Error::new(Reason::InvalidSpec, "`format: file` has no records to read"))
    }
}

fn window(split: &FileSplit<'_>) -> Result<Window> {
    if split.shape == Shape::Rows && split.options.pattern.is_none() {
        return Err(Error::new(Reason::InvalidSpec, "lines and JSON have no typed columns"));
    }
    Window::open(split.options, split.name, &*split.source, split.range.clone())
}

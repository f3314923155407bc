//! `format: parquet`.

use std::io::{Read, Write};

use mapjob_model::{Error, Reason, Result};

use super::{FileFormat, Splitting};
use crate::archive_name::is_archive;
use crate::dataset::Dataset;
use crate::file_split::FileSplit;
use crate::parquet::{OneFile, ParquetReader, ParquetWriter};
use crate::{FileColumns, ReadOptions, RecordReader, RecordWriter, Source, WriteOptions, signature};

pub(super) struct Parquet;

impl FileFormat for Parquet {
    fn splitting(&self, _: &ReadOptions) -> Splitting {
        Splitting::ByIndex(crate::parquet::cut)
    }

    fn open_reader(&self, split: FileSplit<'_>) -> Result<Box<dyn RecordReader>> {
        match ParquetReader::open(split.clone()) {
            Ok(reader) => Ok(Box::new(reader)),
            Err(error) if error.reason == Reason::CorruptInput => {
                refuse_by_name(split.name, &*split.source).and(Err(error))
            }
            Err(error) => Err(error),
        }
    }

    fn inspect_columns(&self, split: FileSplit<'_>) -> Result<Option<FileColumns>> {
        ParquetReader::inspect(split).map(Some)
    }

    fn extension(&self, _: &str) -> String {
        ".parquet".into()
    }

    fn open_writer(&self, options: &WriteOptions, sink: Box<dyn Write + Send>) -> Result<Box<dyn RecordWriter>> {
        Ok(Box::new(ParquetWriter::new(options, OneFile::new(options.compression, sink))))
    }

    fn open_dataset<'a>(&self, dataset: Dataset<'a, '_>) -> Result<Box<dyn RecordWriter + 'a>> {
        Ok(Box::new(ParquetWriter::new(dataset.options, dataset.of_rows())))
    }
}

/// Fails if the file is in a known format other than Parquet.
fn refuse_by_name(name: &str, source: &dyn Source) -> Result<()> {
    let mut first = Vec::new();
    let length = source.size().min(signature::FIRST_BYTES as u64);
    source.open(0..length)?.take(length).read_to_end(&mut first)?;
    if is_archive(name) && signature::marked_codec(&first).is_some() {
        return Err(signature::tar_archive());
    }
    let checked = signature::check_stored(&first).and(crate::json::check_bytes_are_not_json(&first));
    checked.map_err(|error| Error::new(error.reason, format!("{}; {}", error.message, crate::parquet::EXCLUDE_IT)))
}

//! How a file is cut, and which reader reads a piece of it.

use std::ops::Range;
use std::sync::Arc;

use mapjob_model::spec::InputCompression;
use mapjob_model::{Error, Reason, Result, Warning};

use crate::archive_name::is_archive;
use crate::codec::Codec;
use crate::error::{corrupt, naming};
use crate::file_format::{self, Splitting};
use crate::file_split::FileSplit;
use crate::options::ReadOptions;
use crate::{Block, CsvState, FileColumns, Keys, RecordReader, Shape, Source, ValueType, signature};

/// That of the format, as far as this file's encoding and codec allow it.
fn splitting(options: &ReadOptions, name: &str) -> Result<Splitting> {
    let is_plain = options.encoding.is_none() && matches!(Codec::of(options, name), Codec::None | Codec::Bzip2);
    Ok(match file_format::of(options.files.format)?.splitting(options) {
        Splitting::AtLines if !is_plain => Splitting::Nowhere,
        splitting => splitting,
    })
}

/// The ranges that tile a file, one a split. It blocks, and reads nothing but first bytes and Parquet footers.
pub fn cut(options: &ReadOptions, name: &str, source: &dyn Source) -> Result<Vec<Range<u64>>> {
    let size = source.size();
    let wanted = options.files.split_size.0;
    let split_size = match splitting(options, name)? {
        // Only a first range would be seen to be an archive, and the others would be mapped as text.
        _ if is_archive(name) && options.files.compression != InputCompression::None => size.max(1),
        Splitting::AtLines if !signature::hides_codec(options, name, source)? => wanted.max(1),
        Splitting::ByIndex(cut) if size > wanted => return cut(source, wanted).map_err(|error| naming(error, name)),
        _ => size.max(1),
    };
    // As in Hadoop, the last range may be a tenth longer than the others, which spares a task for a sliver.
    let count = size.saturating_sub(split_size / 10).div_ceil(split_size).max(1);
    if count > MAX_RANGES {
        let message = format!("{name} would make {count} splits; raise `splitSize`");
        return Err(Error::new(Reason::LimitExceeded, message));
    }
    Ok((1..=count).map(|n| (n - 1) * split_size..if n == count { size } else { n * split_size }).collect())
}

/// Stops a mistyped `splitSize` before its ranges fill the planner's memory.
const MAX_RANGES: u64 = 1_000_000;

/// Opens one of the ranges that [`cut`] gave. Errors, also those of the reader, name the file.
///
/// `state` is the CSV state at `range.start`. It is the default at 0, and when [`ReadOptions::needs_scan`] is false.
pub fn open_reader(
    options: &ReadOptions,
    name: &str,
    source: Arc<dyn Source>,
    range: Range<u64>,
    state: CsvState,
    shape: Shape,
) -> Result<Box<dyn RecordReader>> {
    let open = || -> Result<Box<dyn RecordReader>> {
        if range != (0..source.size()) && matches!(splitting(options, name)?, Splitting::Nowhere) {
            return Err(corrupt(
                "an earlier release cut this compressed file as if it were text; start over with `ifExists: Replace`",
            ));
        }
        file_format::of(options.files.format)?.open_reader(FileSplit { options, name, source, range, state, shape })
    };
    Ok(Box::new(Named { reader: open().map_err(|error| naming(error, name))?, name: name.into() }))
}

/// Reads the head of a CSV file, the footer of a Parquet file or the groups of `pattern`. It blocks, and fails only if
/// the store does: a file that tells nothing gives `None`, and is left to fail as a split.
pub fn inspect_columns(options: &ReadOptions, name: &str, source: Arc<dyn Source>) -> Result<Option<FileColumns>> {
    let range = 0..source.size();
    let whole = FileSplit { options, name, source, range, state: CsvState::default(), shape: Shape::Rows };
    let inspected = file_format::of(options.files.format)?.inspect_columns(whole);
    inspected.or_else(|error| match error.reason {
        Reason::CorruptInput | Reason::LimitExceeded => Ok(None),
        _ => Err(naming(error, name)),
    })
}

struct Named {
    reader: Box<dyn RecordReader>,
    name: String,
}

impl RecordReader for Named {
    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        self.reader.next_block().map_err(|error| naming(error, &self.name))
    }

    fn warnings(&self) -> Vec<Warning> {
        self.reader.warnings().into_iter().map(|warning| warning.about(&self.name)).collect()
    }

    fn keys_of_rows(&self) -> Option<Keys<'_>> {
        self.reader.keys_of_rows()
    }

    fn total_records(&self) -> Option<u64> {
        self.reader.total_records()
    }

    fn row_type(&self) -> Option<ValueType> {
        self.reader.row_type()
    }
}

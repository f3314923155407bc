//! How a file is cut, and which reader reads a piece of it.

#[cfg(feature = "parquet")]
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use mapjob_model::spec::{Format, InputCompression};
use mapjob_model::{Error, Reason, Result, Warning};

use crate::archive_name::is_archive;
use crate::codec::Codec;
use crate::csv::CsvReader;
use crate::error::{corrupt, naming};
use crate::json::JsonReader;
use crate::lines::LineReader;
use crate::options::ReadOptions;
#[cfg(feature = "parquet")]
use crate::parquet::ParquetReader;
use crate::window::Window;
use crate::{Block, CsvState, FileColumns, Keys, RecordReader, Shape, Source, ValueType, lines, signature};

/// Whether a reader can start in the middle of this text file.
fn can_cut(options: &ReadOptions, name: &str) -> bool {
    let ambiguous = options.files.format == Format::Lines
        && options.files.delimiter.as_ref().is_some_and(|delimiter| lines::overlaps_itself(delimiter.as_bytes()));
    let is_by_line = matches!(options.files.format, Format::Lines | Format::Csv | Format::Jsonl);
    is_by_line
        && options.encoding.is_none()
        && !ambiguous
        && matches!(Codec::of(options, name), Codec::None | Codec::Bzip2)
}

/// The ranges that tile a file, one a split. It blocks, and reads nothing but first bytes and Parquet footers.
pub fn cut(options: &ReadOptions, name: &str, source: &dyn Source) -> Result<Vec<Range<u64>>> {
    let size = source.size();
    let split_size = match options.files.format {
        // Only a first range would be seen to be an archive, and the others would be mapped as text.
        _ if is_archive(name) && options.files.compression != InputCompression::None => size.max(1),
        _ if can_cut(options, name) && !signature::hides_codec(options, name, source)? => {
            options.files.split_size.0.max(1)
        }
        #[cfg(feature = "parquet")]
        Format::Parquet if size > options.files.split_size.0 => {
            return crate::parquet::cut(source, options.files.split_size.0).map_err(|error| naming(error, name));
        }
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
        let format = options.files.format;
        if format != Format::Parquet && range != (0..source.size()) && !can_cut(options, name) {
            return Err(corrupt(
                "an earlier release cut this compressed file as if it were text; start over with `ifExists: Replace`",
            ));
        }
        Ok(match (format, shape) {
            (Format::Lines | Format::Json | Format::Jsonl, Shape::Rows) if options.pattern.is_none() => {
                return Err(Error::new(Reason::InvalidSpec, "lines and JSON have no typed columns"));
            }
            (Format::Lines | Format::Jsonl, _) => {
                Box::new(LineReader::new(options, name, Window::open(options, name, &*source, range)?, shape)?)
            }
            (Format::Json, _) => {
                Box::new(JsonReader::new(options, name, Window::open(options, name, &*source, range)?)?)
            }
            (Format::Csv, _) => Box::new(CsvReader::open(options, name, &*source, range, state, shape)?),
            #[cfg(not(feature = "parquet"))]
            (Format::Parquet, _) => return Err(Error::left_out("Parquet", "parquet")),
            #[cfg(feature = "parquet")]
            (Format::Parquet, _) => match ParquetReader::open(options, name, source.clone(), range, shape) {
                Ok(reader) => Box::new(reader),
                Err(error) if error.reason == Reason::CorruptInput => {
                    return refuse_by_name(name, &*source).and(Err(error));
                }
                Err(error) => return Err(error),
            },
            (Format::File, _) => return Err(Error::new(Reason::InvalidSpec, "`format: file` has no records to read")),
        })
    };
    Ok(Box::new(Named { reader: open().map_err(|error| naming(error, name))?, name: name.into() }))
}

/// Reads the head of a CSV file, the footer of a Parquet file or the groups of `pattern`. It blocks, and fails only if
/// the store does: a file that tells nothing gives `None`, and is left to fail as a split.
pub fn inspect_columns(options: &ReadOptions, name: &str, source: Arc<dyn Source>) -> Result<Option<FileColumns>> {
    let inspected = match options.files.format {
        Format::Csv => crate::csv::inspect_columns(options, name, &*source),
        #[cfg(feature = "parquet")]
        Format::Parquet => ParquetReader::inspect(options, name, source).map(Some),
        _ => options.pattern.as_ref().map(|regex| crate::pattern::inspect_columns(options, regex, name)).transpose(),
    };
    inspected.or_else(|error| match error.reason {
        Reason::CorruptInput | Reason::LimitExceeded => Ok(None),
        _ => Err(naming(error, name)),
    })
}

/// Fails if the file is in a known format other than Parquet.
#[cfg(feature = "parquet")]
fn refuse_by_name(name: &str, source: &dyn Source) -> Result<()> {
    let (mut first, length) = (Vec::new(), source.size().min(signature::FIRST_BYTES as u64));
    source.open(0..length)?.take(length).read_to_end(&mut first)?;
    if is_archive(name) && signature::marked_codec(&first).is_some() {
        return Err(signature::tar_archive());
    }
    let checked = signature::check_stored(&first).and(crate::json::check_bytes_are_not_json(&first));
    checked.map_err(|error| Error::new(error.reason, format!("{}; {}", error.message, crate::parquet::EXCLUDE_IT)))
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

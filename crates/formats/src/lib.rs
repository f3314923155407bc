//! Record readers, record writers and codecs. Nothing here knows the network.

mod arrow_stream;
mod bzip2;
mod codec;
mod csv;
mod encoding;
mod error;
mod gathered;
mod json;
mod lines;
mod marks;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod read;
mod schema;
mod signature;
mod source;
#[cfg(test)]
mod tests;
mod window;
mod write;

pub use mapjob_mapper::{BadRecord, Block, Key, Keys, Record, RecordReader, RecordWriter, Records, Shape};

pub use self::arrow_stream::{read_arrow_stream, rows_as_json, write_arrow_stream};
pub use self::csv::{CsvLayout, CsvScan, CsvState, inspect_csv, scan_csv};
pub use self::json::{is_ambiguous_document, is_document_text, unquote};
pub use self::options::ReadOptions;
pub use self::read::{cut, open_reader};
pub use self::source::Source;
pub use self::write::{WriteOptions, open_writer};

// The tests share their harness with the fuzz targets, which know this crate by its name.
#[cfg(test)]
extern crate self as mapjob_formats;

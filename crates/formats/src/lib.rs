//! Record readers, record writers, codecs and archives. Nothing here knows the network.

mod archive;
pub mod archive_name;
mod arrow_stream;
mod bzip2;
mod codec;
mod csv;
mod dataset;
mod encoding;
mod error;
mod file_columns;
mod file_format;
mod file_split;
mod gathered;
pub mod hive;
mod json;
mod json_lines;
mod lines;
#[cfg_attr(not(feature = "parquet"), allow(dead_code))]
mod marks;
mod opening;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod pattern;
mod projection;
mod read;
mod refusal;
mod schema;
mod signature;
mod source;
#[cfg(test)]
mod tests;
mod text_sink;
#[cfg_attr(not(feature = "parquet"), allow(dead_code))]
pub mod typed;
mod window;
mod write;
mod write_options;

use mapjob_mapper::{BadRecord, Block, Key, Keys, RecordReader, RecordWriter, Records, Shape, ValueType};

pub use self::archive::{Archive, Member, MemberKind};
pub use self::arrow_stream::{read_arrow_stream, write_arrow_stream};
pub use self::csv::{CsvLayout, CsvScan, CsvState, inspect_csv, scan_csv, unproven_header};
pub use self::dataset::{DatasetFile, DatasetFiles};
pub use self::file_columns::FileColumns;
pub use self::json::{
    column_encoders, decode_bytes, is_ambiguous_document, is_document_text, row_type, rows_as_json, syntax_of_line,
    unquote,
};
pub use self::marks::Mark;
pub use self::opening::Opening;
pub use self::options::ReadOptions;
pub use self::projection::is_spelt_alike;
pub use self::read::{cut, inspect_columns, open_reader};
pub use self::schema::{declared_fields, infer_schema};
pub use self::source::Source;
pub use self::write::{open_dataset, open_writer};
pub use self::write_options::WriteOptions;

// The tests share their harness with the fuzz targets, which know this crate by its name.
#[cfg(test)]
extern crate self as mapjob_formats;

//! Parquet, cut by row group.

mod builders;
mod chunks;
mod failure;
mod footer;
mod hints;
mod nesting;
mod reader;
mod types;
mod writer;

pub(crate) use self::footer::cut;
pub(crate) use self::reader::ParquetReader;
pub(crate) use self::writer::ParquetWriter;

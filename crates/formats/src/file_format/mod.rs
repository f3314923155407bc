//! What each `format` does to cut, read and write a file.

mod csv;
mod interface;
#[cfg(feature = "parquet")]
mod parquet;
mod text;

use mapjob_model::Result;
use mapjob_model::spec::Format;

pub(crate) use self::interface::{FileFormat, Splitting};

pub(crate) fn of(format: Format) -> Result<&'static dyn FileFormat> {
    Ok(match format {
        Format::Lines => &text::Lines,
        Format::File => &text::WholeFiles,
        Format::Jsonl => &text::Jsonl,
        Format::Json => &text::Json,
        Format::Csv => &csv::Csv,
        #[cfg(feature = "parquet")]
        Format::Parquet => &parquet::Parquet,
        #[cfg(not(feature = "parquet"))]
        Format::Parquet => return Err(mapjob_model::Error::left_out("Parquet", "parquet")),
    })
}

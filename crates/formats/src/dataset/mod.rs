//! Output under `partitionBy` or `maxFileSize`, where a split writes several files.

mod folders;
mod partitions;
mod pieces;
#[cfg(feature = "parquet")]
mod rows;
mod text;

use std::path::Path;

use mapjob_mapper::Reporter;

use self::partitions::Partitions;
pub use self::pieces::{DatasetFile, DatasetFiles};
use self::text::{HeldText, JsonLines};
use crate::WriteOptions;

/// Where a split's files go.
pub(crate) struct Dataset<'a, 'b> {
    pub options: &'b WriteOptions,
    pub files: &'a dyn DatasetFiles,
    pub scratch: &'b Path,
    pub reporter: Reporter,
}

impl<'a> Dataset<'a, '_> {
    pub fn of_text(self) -> Partitions<'a, HeldText> {
        Partitions::new(self.options, HeldText::new(self.options), self.files, self.scratch, self.reporter)
    }

    pub fn of_lines(self) -> JsonLines<'a> {
        JsonLines::new(self.options, self.of_text())
    }

    #[cfg(feature = "parquet")]
    pub fn of_rows(self) -> Partitions<'a, rows::HeldRows> {
        Partitions::new(self.options, rows::HeldRows::new(self.options), self.files, self.scratch, self.reporter)
    }
}

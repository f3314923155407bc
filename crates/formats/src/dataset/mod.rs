//! Output under `partitionBy` or `maxFileSize`, where a split writes several files.

mod folders;
mod partitions;
mod pieces;
#[cfg(feature = "parquet")]
mod rows;
mod text;

pub(crate) use self::partitions::Dataset;
use self::partitions::Partitions;
pub use self::pieces::{DatasetFile, DatasetFiles};
use self::text::{HeldText, JsonLines};

impl<'a> Dataset<'a, '_> {
    pub fn of_text(self) -> Partitions<'a, HeldText> {
        Partitions::new(HeldText::new(self.options), self)
    }

    pub fn of_lines(self) -> JsonLines<'a> {
        JsonLines::new(self.options, self.of_text())
    }

    #[cfg(feature = "parquet")]
    pub fn of_rows(self) -> Partitions<'a, rows::HeldRows> {
        Partitions::new(rows::HeldRows::new(self.options), self)
    }
}

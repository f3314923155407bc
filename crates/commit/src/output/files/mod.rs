//! Output to a folder.

mod committer;
mod dataset;
mod earlier_runs;
mod existing;
mod in_place;
mod inventory;
mod manifest;
mod partitions;

pub use self::committer::FileOutputCommitter;
pub use self::partitions::replaced_partitions;

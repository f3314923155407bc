//! Output to a folder.

mod committer;
mod dataset;
mod earlier_runs;
mod existing;
mod manifest;
mod removal;
mod unfinished;

pub use self::committer::FileOutputCommitter;

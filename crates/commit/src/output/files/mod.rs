//! Output to a folder.

mod committer;
mod dataset;
mod deleted_parts;
mod earlier_runs;
mod existing;
mod finished_runs;
mod in_place;
mod in_place_columns;
mod inventory;
mod manifest;
mod nesting;
mod partitions;
mod published;
mod stored_manifest;

pub use self::committer::FileOutputCommitter;
pub use self::existing::inputs;
pub use self::finished_runs::FINISHED;
pub use self::in_place::identity;
pub use self::partitions::replaced_partitions;
pub use self::published::{OutputFolder, OutputState, Published};

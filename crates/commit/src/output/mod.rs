//! Where a job writes, and the exactly-once commit.

mod bad_records;
mod committer;
mod counted;
mod destination;
mod files;
mod handle;
mod names;
mod removal;
#[cfg(feature = "databases")]
mod table;
mod unfinished;
mod uploads;

use std::sync::Arc;

use mapjob_model::{Error, Reason, Result};

#[cfg(all(test, feature = "databases"))]
pub use self::bad_records::{BadRecordsOutput, Folders};
pub use self::committer::{
    Committed, CommittedFile, EarlierRows, Emit, JobSetup, MapOutput, OutputCommitter, PendingSplit, Replaced,
    ReplacedPartition, Replacement,
};
pub use self::counted::{Counted, OutputMeter};
pub use self::destination::{Destination, Settled};
pub use self::files::{
    FINISHED, FileOutputCommitter, OutputFolder, OutputState, Published, identity, inputs, replaced_partitions,
};
pub use self::handle::Output;
pub use self::names::{NameTemplate, first_run_after, is_bad_records_name, is_named_as_part, with_its_folders};
#[cfg(feature = "databases")]
pub use self::table::TableOutputCommitter;
#[cfg(all(test, feature = "databases"))]
pub use self::table::{Staging, stem};
pub use self::uploads::{SharedUpload, copy_all};
use crate::job::Job;

/// The committer of the output that the spec names. Nothing is written.
pub async fn connect(job: &Arc<Job>) -> Result<Arc<dyn OutputCommitter>> {
    Ok(match (&job.spec.output.files, &job.spec.output.database) {
        (Some(files), _) => Arc::new(FileOutputCommitter::connect(job, files).await?),
        #[cfg(not(feature = "databases"))]
        (None, Some(_)) => return Err(Error::left_out("databases", "databases")),
        #[cfg(feature = "databases")]
        (None, Some(table)) => Arc::new(TableOutputCommitter::connect(job, table).await?),
        (None, None) => return Err(Error::new(Reason::InvalidSpec, "output: set files or database")),
    })
}

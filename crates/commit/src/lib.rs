//! A job's ledger, and the commit that makes each split's output appear exactly once.
//!
//! A [`Run`] owns an output from planning to its end. Attempts commit through its [`Destination`]. What differs between
//! kinds of output is an [`OutputCommitter`].

#[cfg(feature = "databases")]
mod database;
pub mod digest;
mod endpoints;
pub mod filter;
mod history;
mod job;
mod journal;
mod ledger;
mod openings;
mod outages;
mod output;
mod removes;
mod run;
#[cfg(feature = "s3")]
mod s3;
mod selection;
mod stored_file;
mod stores;

pub use mapjob_connectors::{mount_volume, volume_folder};

pub use self::endpoints::EndpointPolicy;
pub use self::history::{CODEC_ENDINGS, Done, IncrementalInput, MappedFile, without_codec_ending};
pub use self::job::{Access, Job};
pub use self::journal::{EarlierJournals, JournalFolder};
pub use self::ledger::{BadRecordsFile, Increment, PlanSummary, RunLedger, Slot, Tally};
pub use self::openings::Openings;
pub use self::outages::OutageWatch;
pub use self::output::{
    Counted, Destination, Emit, MapOutput, NameTemplate, OutputFolder, OutputMeter, OutputState, PendingSplit,
    Published, Settled, SharedUpload, connect, copy_all, is_bad_records_name, is_named_as_part, with_its_folders,
};
pub use self::removes::Removes;
pub use self::run::{DryRun, Input, Run, dry_run};
pub use self::stored_file::{FirstRecords, StoredFile};
pub use self::stores::Stores;

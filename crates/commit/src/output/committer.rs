//! What a kind of output must do so that jobs commit to it exactly once: Hadoop's `OutputCommitter`.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use mapjob_mapper::{Plan, RecordWriter};
use mapjob_model::{Result, TableRange, Warnings};

use super::counted::OutputMeter;
use super::handle::Output;
use crate::ledger::{BadRecordsFile, Owner, Replaces, RunLedger, Slot, StoredPlan, Tally, all_have_key};

/// The methods are in the order in which a job calls them. Each may be repeated, and dropped half way. Its caller may
/// have lost the output to another job at any moment, and any request that it sends may arrive late.
#[async_trait]
pub trait OutputCommitter: Send + Sync {
    fn output(&self) -> &Output;

    /// Finds what would keep every split from being committed.
    async fn check_output(&self) -> Result<()>;

    /// Refuses a new run that would harm its own input, or harm or mix with data that no job wrote. Returns what it
    /// would replace, as far as that is known before it has run. `None` stands for a run that replaces nothing.
    async fn check_existing(&self, replacement: Option<Replacement<'_>>) -> Result<Replaced>;

    /// Whether writing the `earlier` rows again would leave them in the output twice. Files are replaced, and never do.
    async fn would_double(&self, _earlier: EarlierRows) -> Result<bool> {
        Ok(false)
    }

    /// Readies the output for an owner's attempts. It comes before a new run's plan is stored.
    async fn setup_job(&self, ledger: &RunLedger, setup: JobSetup<'_>) -> Result<()>;

    /// Writes a split's whole output where no one sees it yet. `number` stands for the split in names. It blocks.
    fn write_split(&self, owner: &Owner, number: &str, output: &dyn MapOutput) -> Result<Box<dyn PendingSplit>>;

    /// Under `publish: AtEnd`: decides the publication of a closed run, if `check` accepts what that would replace.
    /// Returns the ledger of the owner that records it, as `Decided` or, if the same step shows the output, as `Published`.
    async fn publish_job(
        &self,
        ledger: &RunLedger,
        plan: &StoredPlan,
        committed: &Committed,
        check: Check<'_>,
    ) -> Result<RunLedger>;

    /// Declares a closed run a success, once its splits are visible. `gaps` are the splits that were given up on.
    async fn commit_job(&self, ledger: &RunLedger, plan: &StoredPlan, committed: Committed, gaps: &[u32])
    -> Result<()>;

    /// Removes what a discarded run has staged, other than uploads.
    async fn abort_job(&self, _ledger: &RunLedger) -> Result<()> {
        Ok(())
    }
}

/// A new run that is to take the place of earlier ones.
#[derive(Clone, Copy)]
pub struct Replacement<'a> {
    pub replaces: Replaces,
    pub plan: &'a Plan,
    /// Whether the earlier output stays until the run is published.
    pub is_staged: bool,
    pub had_owner: bool,
}

/// The output that a run takes the place of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Replaced {
    pub files: u64,
    pub bytes: Option<u64>,
    pub records: Option<u64>,
    /// The files of other partitions, which stay.
    pub kept_files: u64,
    /// Whether the run reads some of it.
    pub is_in_place: bool,
}

/// One of several partitions that a run writes, and what it takes the place of there.
#[derive(Default)]
pub struct ReplacedPartition<'a> {
    pub name: &'a str,
    pub records: u64,
    pub bytes: u64,
    pub replaced: Replaced,
}

pub type Check<'a> = &'a (dyn Fn(Replaced, &[ReplacedPartition<'_>]) -> Result<()> + Sync);

/// What is known of the rows that an earlier run has made of the same input.
#[derive(Clone, Copy)]
pub struct EarlierRows {
    /// See [`Slot::rows_have_key`].
    pub have_key: Option<bool>,
    /// Whether that run may still be adding them.
    pub are_coming: bool,
}

pub struct JobSetup<'a> {
    /// Set if the run has no plan yet, and so nothing of its own in the output.
    pub new_plan: Option<&'a Plan>,
    /// Whether every split is committed already.
    pub is_complete: bool,
}

/// Takes the name and the bytes of one output file.
pub type Emit<'a> = &'a (dyn Fn(&str, &mut dyn Read) -> Result<()> + Sync);

/// An attempt, as its committer sees it. The committer calls one of the two `write` methods, which runs the mapper.
pub trait MapOutput {
    /// Maps the split into `writer`, and finishes it. `takes_rows` asks for typed rows where the input has them.
    fn write_records(&self, writer: &mut dyn RecordWriter, takes_rows: bool) -> Result<()>;

    /// Turns each file of the split into a file of the output.
    fn write_files(&self, emit: Emit<'_>) -> Result<()>;

    fn meter(&self) -> OutputMeter;

    /// The columns that the input's folders have added. An output that has no place for one leaves it out.
    fn folder_columns(&self) -> &[String];

    /// The rows that the split reads, if the input is a table.
    fn table_range(&self) -> Option<&TableRange> {
        None
    }

    /// Whether its records come as fast as the input gives them, and each must fit the output.
    fn is_quick(&self) -> bool {
        false
    }

    /// A folder for temporary files.
    fn scratch(&self) -> &Path;
}

/// A split's finished, invisible output.
#[async_trait]
pub trait PendingSplit: Send {
    /// Writes the slot, unless it is taken. Before anything can fail, it names in the slot the files that are to be
    /// published. It adds to the slot's receipt any warning that the claim itself gives.
    async fn claim(self: Box<Self>, ledger: &RunLedger, slot: &mut Slot) -> Result<bool>;
}

/// What a run's committed splits add up to.
#[derive(Default)]
pub struct Committed {
    pub tally: Tally,
    /// In the order of their splits.
    pub files: Vec<CommittedFile>,
    pub bad_records: Vec<BadRecordsFile>,
    /// Whether a split has set records aside and kept no file of them.
    pub has_dropped_records: bool,
    /// See [`mapjob_model::task::Receipt::mapper`].
    pub mappers: BTreeSet<Arc<str>>,
    pub warnings: Warnings,
    /// See [`Slot::rows_have_key`].
    pub rows_have_key: Option<bool>,
}

/// Small, since there may be a million.
#[derive(serde::Serialize)]
pub struct CommittedFile {
    pub name: Box<str>,
    pub bytes: u64,
    pub records: u64,
    pub split: u32,
    pub attempt: u32,
    pub mapper: Arc<str>,
}

impl Committed {
    pub fn add(&mut self, slot: Slot) {
        let records = slot.records_of_files();
        let Slot { receipt, files, bad_records, rows_have_key, .. } = slot;
        self.rows_have_key = all_have_key(self.rows_have_key, rows_have_key);
        self.has_dropped_records |= receipt.counters.bad_records > 0 && bad_records.is_none();
        self.bad_records.extend(bad_records);
        self.tally.add(&receipt);
        self.warnings.add_receipt(&receipt);
        let mapper = self.mappers.get(&*receipt.mapper).cloned().unwrap_or_else(|| receipt.mapper.into());
        self.files.extend(files.into_iter().zip(records).map(|(file, records)| CommittedFile {
            name: file.key.into(),
            bytes: file.size,
            records: records.unwrap_or_default(),
            split: receipt.split,
            attempt: receipt.attempt,
            mapper: mapper.clone(),
        }));
        self.mappers.insert(mapper);
    }
}

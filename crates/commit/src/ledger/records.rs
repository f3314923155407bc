//! The records of a run. A job's own pods can write them, so numbers that size an allocation or a loop are checked.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use mapjob_connectors::Staged;
use mapjob_model::status::{FileCounts, IncrementalStatus};
use mapjob_model::task::{JobId, Receipt};
use mapjob_model::{Counters, InputColumns, Result, SplitSet, Warning};
use serde::{Deserialize, Serialize};

use super::encoding::{damaged, decode};
use super::mapper::MapperDigest;
use crate::removes::Removes;

/// What planning found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PlanSummary {
    pub splits: u32,
    /// Bytes of files, or an estimate of a table's rows.
    pub weight: u64,
    pub files: u64,
    /// Hidden and excluded names, and folder markers.
    pub passed_over: u64,
    /// Advice for the user.
    pub notes: Vec<String>,
    pub snapshot: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub increment: Option<Box<Increment>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removes: Option<Box<Removes>>,
}

impl PlanSummary {
    /// Of an incremental run over files.
    pub(crate) fn file_counts(&self) -> Option<FileCounts> {
        self.increment.as_ref()?.status.files
    }
}

/// What planning found beside the splits of an incremental run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Increment {
    pub status: IncrementalStatus,
    pub warnings: Vec<Warning>,
    /// How far a table is read once the new splits are committed, in the form that its input chose.
    pub mark: Option<serde_json::Value>,
    /// The folder to which each local path leads.
    pub folders: BTreeMap<String, String>,
    /// The columns of this run's files and of all earlier ones.
    pub columns: InputColumns,
    /// Whether the next run takes over the uncommitted splits as they are, since a journal holds replies for them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_splits: bool,
    /// Set if gaps keep their places in the input's order: those of the plan's first splits, which make up for gaps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub places: Option<Vec<String>>,
    /// The places of the gaps whose input the run has not found, and since when each is away.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub absent_gaps: BTreeMap<String, Timestamp>,
    /// For each new file that has records: the [`crate::digest::number`] of its URL, and the digest of its first records.
    #[serde(skip)]
    pub first_records: Arc<Vec<(u64, u64)>>,
    /// By URL: the files that are passed over for their first records. The history takes them in as mapped, so that later
    /// runs need not read those again.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub renamed: BTreeMap<String, RenamedFile>,
}

/// The version of a file whose records were mapped under another name, and the place of the author who mapped them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RenamedFile {
    pub size: u64,
    pub etag: String,
    pub author: usize,
}

impl Increment {
    /// Every task reads the plan's record. Later runs find the other renamed files again, and take in as many.
    const MOST_RENAMED: usize = 1000;

    /// Adds to [`Self::renamed`].
    pub fn pass_over(&mut self, url: String, size: u64, etag: String, author: usize) {
        if self.renamed.len() < Self::MOST_RENAMED {
            self.renamed.insert(url, RenamedFile { size, etag, author });
        }
    }
}

/// A plan without its splits, which are stored in chunks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PlanRecord {
    /// Keeps the chunks of two plans of one run apart.
    pub id: String,
    pub summary: PlanSummary,
    /// Of the files' names and versions, whatever the cut.
    pub digest: String,
    /// The first split of each chunk.
    pub chunks: Vec<u32>,
    #[serde(default, skip_serializing_if = "InputColumns::is_empty")]
    pub columns: InputColumns,
}

impl PlanRecord {
    pub const NAME: &str = "plan";

    pub fn chunk_name(&self, chunk: usize) -> String {
        format!("splits/{}/{chunk:05}", self.id)
    }

    pub fn checked(self) -> Result<Self> {
        if self.summary.splits > SplitSet::MAX_SPLITS { Err(damaged(Self::NAME)) } else { Ok(self) }
    }
}

/// Written once the output is ready for a job's or a rerun's attempts.
#[derive(Default, Serialize, Deserialize)]
pub struct Start {
    pub job: JobId,
    #[serde(default, rename = "mapperDigest", alias = "mapper")]
    pub mapper: MapperDigest,
    pub inherited: Tally,
    /// What follows the split's number in the names of these attempts' files.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub suffix: String,
    /// A plan that is made in a snapshot may be made again, so its record can be overwritten. This copy cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanRecord>,
}

impl Start {
    /// `since` is the epoch at which the job or rerun became the owner.
    pub fn name(since: impl std::fmt::Display) -> String {
        format!("starts/{since}")
    }
}

/// The claim of one attempt on its split.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Slot {
    pub receipt: Receipt,
    /// Rises when the uploads of a claim were lost before they were published.
    pub generation: u32,
    pub files: Vec<Staged>,
    /// The number of records in each file, if they were divided among several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub file_records: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bad_records: Option<BadRecordsFile>,
    /// Whether each row that went into a table set a unique key, by which `onConflict` would know it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows_have_key: Option<bool>,
}

/// [`Slot::rows_have_key`] of two sets of rows together. `None` says that nothing is known.
pub fn all_have_key(some: Option<bool>, others: Option<bool>) -> Option<bool> {
    some.into_iter().chain(others).min()
}

/// The bad records of one attempt. A rerun may change `badRecords.path`, so it names its own folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadRecordsFile {
    pub folder: String,
    pub file: Staged,
}

impl Slot {
    /// The start of the names of slots.
    pub const FOLDER: &str = "slots/";
    const MAX_GENERATION: u32 = 999;

    pub fn name_of(split: u32, generation: u32) -> String {
        format!("{}{split:07}-{generation:03}", Self::FOLDER)
    }

    pub fn name(&self) -> String {
        Self::name_of(self.receipt.split, self.generation)
    }

    /// The split in a slot's name.
    pub fn split_of(name: &str) -> Option<u32> {
        name.strip_prefix(Self::FOLDER)?.split_once('-')?.0.parse().ok()
    }

    /// `name` is [`Self::FOLDER`] where the slot's own is not known.
    pub fn decode(name: &str, bytes: &[u8]) -> Result<Self> {
        let slot: Self = decode(name, bytes)?;
        let is_possible = slot.receipt.split < SplitSet::MAX_SPLITS && slot.generation <= Self::MAX_GENERATION;
        if is_possible && slot.name().starts_with(name) { Ok(slot) } else { Err(damaged(name)) }
    }

    /// How many records each of its files holds, if that is known.
    pub fn records_of_files(&self) -> Vec<Option<u64>> {
        // An output for each input is one record.
        let usual = if self.files.len() == 1 { self.receipt.counters.output_records } else { 1 };
        let of = |(place, file): (usize, &Staged)| {
            self.file_records.get(place).copied().or((!file.upload.is_empty()).then_some(usual))
        };
        self.files.iter().enumerate().map(of).collect()
    }

    /// Fails unless the slot's split is one of the plan's.
    pub fn check_planned(&self, plan: &PlanRecord) -> Result<()> {
        if self.receipt.split < plan.summary.splits { Ok(()) } else { Err(damaged(&self.name())) }
    }
}

/// The committed splits and the sum of their receipts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub committed: SplitSet,
    pub counters: Counters,
}

impl Tally {
    pub(crate) fn add(&mut self, receipt: &Receipt) {
        if self.committed.insert(receipt.split) && !self.counters.add(&receipt.counters) {
            tracing::debug!(split = receipt.split, "user counters past the limit were left out");
        }
    }
}

/// All that is kept of a run that filled a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub plan: PlanRecord,
    pub tally: Tally,
    /// See [`Slot::rows_have_key`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows_have_key: Option<bool>,
}

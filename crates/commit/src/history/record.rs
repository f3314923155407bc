use std::collections::BTreeMap;
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use mapjob_model::task::JobId;
use mapjob_model::{Counters, InputColumns, Result, SplitSet};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::author::Author;
use super::pages::Pages;
use super::sorted_map::{Kind, SortedMap};
use crate::ledger::{MapperDigest, RunLedger, decode};

/// A history of up to so many pages is written anew by every run, and a larger one after [`RENEWAL`].
const FEW_PAGES: usize = if cfg!(test) { 64 } else { 16 };
/// Half of the shortest age that a lifecycle rule can state.
const RENEWAL: SignedDuration = SignedDuration::from_hours(12);

/// All that later runs need of earlier ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct History {
    /// Whether any split was ever committed.
    pub has_commits: bool,
    /// The committed splits of the latest run.
    pub committed: SplitSet,
    /// That run's mapper.
    #[serde(rename = "mapperDigest", alias = "mapper")]
    pub mapper: MapperDigest,
    /// The counters of the latest run that committed a split.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counters: Option<Counters>,
    /// See [`Self::records`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_records: Option<u64>,
    /// Who has committed splits.
    pub authors: Vec<Author>,
    /// See [`crate::ledger::Slot::rows_have_key`].
    pub rows_have_key: Option<bool>,
    /// The latest run that mapped a changed file again, and so replaced files of the output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced_in: Option<u64>,
    /// No page is older than this.
    pub renewed: Option<Timestamp>,
    /// A [`MappedFile`] for the URL of each file that a committed split read, or for the id of each committed custom split.
    pub inputs: SortedMap,
    /// An [`OutputFile`] for the name of each file that was written, so that `Replace` can remove them.
    pub outputs: SortedMap,
    /// The splits of a table that lie below `mark` and are not committed. Of files, those that the latest run left, if
    /// they are few.
    pub gaps: SortedMap,
    /// The first few files that the latest run left partly committed.
    pub partial: Vec<String>,
    /// See [`crate::ledger::Increment`] for these four.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub absent_gaps: BTreeMap<String, Timestamp>,
    pub mark: Option<Value>,
    pub folders: BTreeMap<String, String>,
    pub columns: InputColumns,
}

/// A version of an input file of which at least one range is committed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MappedFile {
    pub size: u64,
    pub etag: String,
    /// The ranges that are not, each as it was cut.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Range<u64>>,
    /// With `missing`: a digest of the settings that decide which records a range has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_by: Option<String>,
    /// The output files that hold its records, if they hold no others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Vec<String>>,
    /// A place in [`History::authors`].
    #[serde(default, skip_serializing_if = "is_first")]
    pub author: usize,
    /// A digest of its first records, if the run that planned it read them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_records: Option<u64>,
}

fn is_first(place: &usize) -> bool {
    *place == 0
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OutputFile {
    /// With `format: file`: the URL of the file that it was made from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// For a file of bad records: its folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// Whether the name is that of a folder which was made from `source`. The files in it have entries of their own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_folder: bool,
    /// How many records it holds. Earlier releases kept none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<u64>,
    /// The number of the run that wrote it, which is 0 for a plain run. Earlier releases kept none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<u64>,
    /// The [`crate::ledger::Owner::since`] of the job or rerun that wrote it. Earlier releases kept none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<u64>,
    /// Whether a later run has removed it, since its input changed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_replaced: bool,
}

impl History {
    /// What the runs before the owner's left.
    pub async fn before(ledger: &RunLedger) -> Result<Self> {
        let Some(epoch) = ledger.owner.incremental.and_then(|run| run.history) else { return Ok(Self::default()) };
        let name = Pages::root_name(epoch);
        let history: Self = decode(&name, &Pages::stored(ledger).get(&name).await?)?;
        Ok(history.with_authors(ledger.owner.displaced.iter()))
    }

    /// The same with the owner's closed run, once someone has added it.
    pub async fn after(closed: &RunLedger) -> Result<Option<Self>> {
        let history: Option<Self> = closed.unscoped().read(&Pages::root_name(closed.owner.closing_epoch())).await?;
        Ok(history.map(|history| history.with_authors(closed.owner.jobs())))
    }

    /// Earlier releases kept no authors, so their work is put down to the `jobs` that had the run.
    fn with_authors<'a>(mut self, jobs: impl Iterator<Item = &'a JobId>) -> Self {
        if self.has_commits && self.authors.is_empty() {
            self.authors.push(Author::one_of(jobs.cloned().collect(), self.mapper.clone()));
        }
        self
    }

    /// Copies the pages that the closed run has left as they were, so that a lifecycle rule finds none old enough to expire.
    pub async fn renew(&mut self, closed: &RunLedger) -> Result<()> {
        let now = closed.owner.time;
        let is_due = self.renewed.is_none_or(|renewed| now.duration_since(renewed) >= RENEWAL);
        if is_due || self.page_names().count() <= FEW_PAGES {
            let pages = Pages::stored(closed);
            self.inputs.renew(&pages, Kind::Inputs).await?;
            self.outputs.renew(&pages, Kind::Outputs).await?;
            self.gaps.renew(&pages, Kind::Gaps).await?;
            self.renewed = Some(now);
        }
        Ok(())
    }

    /// Stores this as what [`Self::after`] gives, unless another was stored first. Returns the one that stands.
    pub async fn store(self, closed: &RunLedger) -> Result<Self> {
        closed.unscoped().write_once(&Pages::root_name(closed.owner.closing_epoch()), self).await
    }

    /// How many records all of its runs have written. Earlier releases did not count them.
    pub fn records(&self) -> Option<u64> {
        self.output_records.or((!self.has_commits).then_some(0))
    }

    pub fn page_names(&self) -> impl Iterator<Item = &str> {
        [&self.inputs, &self.outputs, &self.gaps].into_iter().flat_map(SortedMap::page_names)
    }
}

//! A history as an input sees it while it plans the next run.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use mapjob_mapper::Plan;
use mapjob_model::spec::{MapJobSpec, OnConflict};
use mapjob_model::{Error, Extent, InputSplit, Result};

use super::pages::Pages;
use super::record::{History, MappedFile, OutputFile};
use crate::ledger::Increment;

/// An input that can leave out what earlier runs have mapped.
#[async_trait]
pub trait IncrementalInput: Send + Sync {
    /// The splits of all that `done` does not cover. A file's ranges are neighbours, and a table's gaps come first.
    async fn new_splits(&self, done: &Done) -> Result<(Plan, Increment)>;
}

#[derive(Clone, Default)]
pub struct Done {
    /// The number of the run that is being planned.
    pub run: u64,
    /// What [`MappedFile::cut_by`] is for that run.
    pub cut_by: String,
    /// A setting that would have given other records of what is done, and that the last run had otherwise.
    pub changed_setting: Option<&'static str>,
    /// Whether the last run was that of another job, with other input, which shares the history of a table.
    pub follows_another_job: bool,
    /// Whether the run gives up the history, by `ifExists: Replace` or in place of an unpublished run that had it.
    pub starts_over: bool,
    /// Whether the plan is to hold all new files, whatever `maxFiles` says.
    pub takes_all_files: bool,
    pub history: Arc<History>,
    /// For each of the history's authors: why the run must not pass over its work, if so.
    pub(crate) conflicts: Arc<[Option<Error>]>,
    /// `None` where there is no history to read.
    pub(crate) pages: Option<Pages>,
}

impl Done {
    /// Whether the job's gaps keep their places in the input's order, and so must not be packed with other input.
    pub fn keeps_order(spec: &MapJobSpec) -> bool {
        spec.output.contract().on_conflict == Some(OnConflict::Update)
    }

    /// Calls `found` with the place and the record of each of the sorted `urls`, or ids of custom splits, that was mapped.
    /// It fails as `HistoryConflict` if another job mapped one in another way.
    pub async fn look_up_inputs(&self, urls: &[&str], mut found: impl FnMut(usize, MappedFile) + Send) -> Result<()> {
        let Some(pages) = &self.pages else { return Ok(()) };
        let mut conflict = None;
        let check = |place, file: MappedFile| match self.conflicts.get(file.author) {
            Some(Some(error)) => conflict = Some(error),
            _ => found(place, file),
        };
        self.history.inputs.look_up(pages, urls, check).await?;
        conflict.cloned().map_or(Ok(()), Err)
    }

    /// All that was mapped as this job would map it, a page at a time.
    pub fn inputs(&self) -> BoxStream<'_, Result<Vec<(String, MappedFile)>>> {
        let Some(pages) = &self.pages else { return futures::stream::empty().boxed() };
        let own = |mut page: Vec<(String, MappedFile)>| {
            page.retain(|(_, file)| self.conflicts.get(file.author).is_none_or(Option::is_none));
            page
        };
        self.history.inputs.by_page(pages).map_ok(own).boxed()
    }

    pub(crate) fn first_conflict(&self) -> Option<&Error> {
        self.conflicts.iter().flatten().next()
    }

    /// As [`Self::look_up_inputs`], for the sorted `names` of output files.
    pub async fn look_up_outputs(&self, names: &[&str], found: impl FnMut(usize, OutputFile) + Send) -> Result<()> {
        let Some(pages) = &self.pages else { return Ok(()) };
        self.history.outputs.look_up(pages, names, found).await
    }

    /// The input of each journal that an earlier run has left, with that run's number, the oldest first.
    pub async fn journaled(&self) -> Result<Vec<(u64, Extent)>> {
        let Some(pages) = &self.pages else { return Ok(Vec::new()) };
        crate::journal::inputs_before(pages.ledger.store(), &pages.ledger.owner.run, self.run).await
    }

    /// See [`History::gaps`].
    pub async fn gaps(&self) -> Result<Vec<InputSplit>> {
        let Some(pages) = &self.pages else { return Ok(Vec::new()) };
        Ok(self.history.gaps.all(pages).await?.into_iter().map(|(_, split)| split).collect())
    }
}

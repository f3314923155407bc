//! Files as input: planning, and reading a split.

use std::sync::Arc;

use async_trait::async_trait;
use mapjob_commit::{Access, Done, Increment, IncrementalInput, Job, Stores};
use mapjob_formats::{CsvState, ReadOptions};
use mapjob_mapper::{InputFormat, Origin, Piece, Pieces, Plan, Reading};
use mapjob_model::spec::{FileInput, Format};
use mapjob_model::{Error, Extent, InputColumns, InputSplit, Pushdown, Reason, Result};

use super::archives::{self, CHECK_MEMBERS, Selection};
use super::listing::{Budget, Listing, NewFileFilter};
use super::packing::Packing;
use super::planning::Planning;
use super::split_files::{SplitFile, SplitFiles};
use super::{columns, csv_layouts, csv_start, empty, hints, listing, new_files, pushdown};
use crate::waiting::Waiting;

pub(crate) struct FileInputFormat {
    job: Arc<Job>,
    spec: FileInput,
    options: ReadOptions,
    stores: Arc<Stores>,
    /// Set if archives are read.
    selection: Option<Arc<Selection>>,
    explained: Pushdown,
    waiting: Option<Waiting>,
}

impl FileInputFormat {
    pub fn new(job: Arc<Job>, planning: Planning<'_>) -> Result<Self> {
        let spec = job.spec.input.files.clone();
        let spec = spec.ok_or_else(|| Error::new(Reason::InvalidSpec, "input: set files, database or custom"))?;
        let stores = Stores::of_input(job.clone());
        Ok(Self {
            options: ReadOptions::new(&spec)?,
            selection: Selection::of(&job.spec, &spec)?,
            job,
            spec,
            stores: Arc::new(stores),
            explained: planning.explained,
            waiting: planning.waiting.cloned(),
        })
    }

    async fn list(&self, new_files: Option<&NewFileFilter>) -> Result<Listing> {
        let budget = match self.job.access {
            Access::Host => Budget::own(),
            Access::Tenant { .. } => Budget::shared(),
        };
        listing::list(&self.job, &self.spec, &self.stores, &budget, new_files, self.waiting.as_ref()).await
    }

    /// An incremental run passes what the `earlier` ones did, and their columns, to which its own are added.
    async fn plan(&self, listing: Listing, earlier: Option<(&Done, &mut InputColumns)>) -> Result<Plan> {
        let (done, earlier) = earlier.unzip();
        let passed_over = listing.matched.iter().map(|matched| matched.passed_over).sum();
        let mut notes: Vec<_> = listing.matched.iter().flat_map(|matched| matched.notes.clone()).collect();
        let mut packing =
            Packing::new(&self.job.spec, &self.spec, &self.options, self.selection.clone(), listing).await?;
        // Once earlier runs have read some, new archives with nothing to read are no sign of a mistake.
        if done.is_none_or(|done| !done.history.has_commits) {
            check_members(&packing).await?;
        }
        if let Some(done) = done {
            new_files::check_names(&packing, done).await?;
            packing.groups = new_files::retried_groups(&self.job.spec, &packing, done).await?;
        }
        let earlier_keys = earlier.as_ref().map_or(&[][..], |earlier| &earlier.folders);
        let folders = columns::folder_keys(&self.spec, &packing, earlier_keys, &mut notes).await?;
        columns::check_declared_folders(&self.job.spec, &self.spec, &folders)?;
        let mut planned = InputColumns { folders, ..InputColumns::default() };
        notes.extend(self.notes(&packing, &planned).await?);
        // The files of earlier runs may have had a column that the new ones lack.
        #[cfg(feature = "jq")]
        if done.is_none_or(|done| !done.history.has_commits) || !self.spec.has_columns_by_file() {
            let read = crate::pipeline::fields::ReadFields::of(&self.job.spec);
            super::filter_fields::check(read, &self.spec, &packing, &planned).await?;
        }
        notes.extend(columns::unite(&self.job.spec, &self.spec, &packing, &mut planned, earlier).await?);
        let all_columns = columns::of_new_table(&self.job.spec, &self.spec, &packing, &planned).await?;
        notes.extend(pushdown::notes(&self.spec, &packing, &planned, self.explained.clone()).await?);
        notes.extend(hints::notes(&self.job.spec, &self.spec, &packing, &planned.folders));
        let is_empty = self.spec.format != Format::File && packing.files().all(|(_, file)| file.size == 0);
        let mut plan = if is_empty && done.is_none() && self.job.spec.passes_over_empty_input() {
            empty::plan()
        } else {
            Plan::from_source(packing)
        };
        plan.passed_over = passed_over;
        plan.columns = planned;
        plan.all_columns = all_columns;
        plan.notes.extend(notes);
        Ok(plan)
    }

    /// What the user should know of how the files will be read.
    async fn notes(&self, packing: &Packing, planned: &InputColumns) -> Result<Vec<String>> {
        if self.spec.format == Format::Csv {
            let options = ReadOptions::planned(&self.spec, planned)?;
            if self.spec.csv.header && !self.spec.csv.trust_header {
                csv_layouts::check_headers(&options, packing).await?;
            }
            if self.spec.csv.detects_separator() {
                return csv_layouts::notes(&self.job.spec, &options, packing).await;
            }
        }
        Ok(packing.note_empty_files()?.into_iter().collect())
    }

    pub fn files_of(&self, split: &InputSplit, reading: &Reading) -> Result<SplitFiles> {
        let Extent::Files(files) = &split.extent else { return Err(split.of_another_input()) };
        Ok(SplitFiles::new(self.stores.clone(), files, reading, self.selection.clone(), self.spec.takes_partitions()))
    }
}

/// A mistyped glob must not give an empty output, or have archives count as done.
async fn check_members(packing: &Packing) -> Result<()> {
    let has_only_archives = packing.plain_files().next().is_none() && packing.files().next().is_some();
    if has_only_archives && !archives::has_members(packing.archives()).await? {
        return Err(Error::new(
            Reason::NoInput,
            format!("no archive has a member that the job reads; {CHECK_MEMBERS}"),
        ));
    }
    Ok(())
}

#[async_trait]
impl IncrementalInput for FileInputFormat {
    async fn new_splits(&self, done: &Done) -> Result<(Plan, Increment)> {
        let listing = self.list(Some(&NewFileFilter::new(&self.job.spec, done))).await?;
        new_files::check_start_over(&listing.matched, done)?;
        let mut increment = new_files::increment(&self.spec, &listing.matched, &listing.news, done)?;
        listing.news.check_none_is_renamed()?;
        increment.columns = done.history.columns.clone();
        let plan = self.plan(listing, Some((done, &mut increment.columns))).await?;
        increment.columns.folders = plan.columns.folders.clone();
        Ok((plan, increment))
    }
}

#[async_trait]
impl InputFormat for FileInputFormat {
    async fn splits(&self) -> Result<Plan> {
        self.plan(self.list(None).await?, None).await
    }

    fn open(&self, split: &InputSplit, reading: &Reading) -> Result<Pieces> {
        let reading = reading.clone();
        let split_size = self.spec.split_size.0;
        let options = ReadOptions::planned(&self.spec, &reading.columns)?.with_pushdown(reading.pushdown.clone());
        let options = if reading.detects_separator { options } else { options.without_detection() };
        let options = if reading.expects_json { options.expecting_json() } else { options };
        let options = options
            .keeping_nan(reading.keeps_nan)
            .offering_rows(reading.takes_rows)
            .leaving_syntax(reading.checks_syntax);
        let is_parquet = self.spec.format == Format::Parquet;
        if is_parquet {
            crate::process::reuse_large_buffers();
        }
        // An empty Parquet file is passed over. Plans of earlier releases hold such, and so may an archive.
        let is_read =
            move |next: &Result<SplitFile>| !(is_parquet && next.as_ref().is_ok_and(|next| next.file.size == 0));
        Ok(Box::new(self.files_of(split, &reading)?.filter(is_read).map(move |next| {
            let SplitFile { file, source, uncounted } = next?;
            let state = if options.needs_scan() && !file.is_whole() {
                csv_start::state_at(&options, &file, &uncounted, split_size, &reading)?
            } else {
                CsvState::default()
            };
            let reader = mapjob_formats::open_reader(&options, &file.path, source, file.range(), state, reading.shape)?;
            Ok(Piece { origin: Origin { source: file.path, start: file.start, length: file.length }, reader })
        })))
    }
}

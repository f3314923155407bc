//! From an input's splits to the records that the ledger keeps of them.

use futures::{StreamExt, TryStreamExt};
use mapjob_mapper::{InputFormat, Plan};
use mapjob_model::{Error, Extent, InputSplit, Reason, Result, SplitSet, Warning};
use sha2::{Digest, Sha256};

use super::planned_starts::PlannedStarts;
use crate::history::{Done, IncrementalInput, put_gaps_first};
use crate::job::Job;
use crate::ledger::{MapperDigest, PlanRecord, PlanSummary, RunLedger};
use crate::removes::Removes;

/// A task reads one chunk, so a chunk is small: it ends at the split that takes it past this many ranges.
const RANGES_PER_CHUNK: usize = 500;
/// A custom split counts as one more range for each so many bytes of its JSON.
const BYTES_PER_RANGE: usize = 256;

const NEW_INPUT_ONLY: &str = "and applies to new input only. To map the input that is there now again, run the job once \
                              with `output.ifExists: Replace`, as `trigger --start-over` does. That is refused if it \
                              would remove the output of input that is gone, or that the paths no longer match";

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Whole(&'a dyn InputFormat),
    Incremental(&'a dyn IncrementalInput),
}

/// Plans the input on first demand, and once.
pub struct Planner<'a> {
    job: &'a Job,
    input: Input<'a>,
    pub snapshot: Option<&'a str>,
    /// Whether a run follows, for which planning may create the output table. Else it only tells what it would do.
    pub is_for_run: bool,
    pub done: Option<Done>,
    planned: Option<(Plan, PlanRecord)>,
}

impl<'a> Planner<'a> {
    pub fn new(job: &'a Job, input: Input<'a>, snapshot: Option<&'a str>) -> Self {
        Self { job, input, snapshot, is_for_run: false, done: None, planned: None }
    }

    /// Has the next plan leave out what is `done`.
    pub fn follow(&mut self, done: Done) {
        (self.done, self.planned) = (Some(done), None);
    }

    pub async fn plan(&mut self) -> Result<&(Plan, PlanRecord)> {
        let planned = match self.planned.take() {
            Some(planned) => planned,
            #[cfg(not(feature = "databases"))]
            None => self.plan_anew().await?,
            #[cfg(feature = "databases")]
            None => {
                let (plan, mut record) = self.plan_anew().await?;
                let note = super::new_table::prepare(self.job, &plan, self.done.as_ref(), self.is_for_run).await?;
                record.summary.notes.extend(note);
                (plan, record)
            }
        };
        Ok(self.planned.insert(planned))
    }

    pub async fn into_plan(mut self) -> Result<(Plan, PlanRecord)> {
        match self.planned.take() {
            Some(planned) => Ok(planned),
            None => self.plan_anew().await,
        }
    }

    /// Adds to the plan that was made what its run removes.
    pub fn note(&mut self, removes: Removes) {
        if let Some((_, record)) = &mut self.planned {
            record.summary.removes = Some(Box::new(removes));
        }
    }

    /// The plan with the files that `maxFiles` leaves to later runs.
    pub async fn plan_without_max_files(&self) -> Result<Plan> {
        let done = self.done.clone().map(|done| Done { takes_all_files: true, ..done });
        Ok(Self { done, planned: None, ..*self }.plan_anew().await?.0)
    }

    async fn plan_anew(&self) -> Result<(Plan, PlanRecord)> {
        let (plan, increment) = match (self.input, &self.done) {
            (Input::Whole(input), None) => (input.splits().await?, None),
            (Input::Incremental(input), Some(done)) => {
                let (plan, mut increment) = input.new_splits(done).await?;
                let plan = put_gaps_first(&self.job.spec, done, plan, &mut increment).await?;
                increment.status.run = done.run;
                increment.keeps_splits |= self.job.spec.keeps_journal();
                increment.warnings.extend(self.changed_mapper(done).into_iter().chain(changed_setting(done)));
                (plan, Some(Box::new(increment)))
            }
            _ => return Err(Error::new(Reason::InvalidSpec, "the job and its input disagree on `incremental`")),
        };
        let mut record = record(&plan, self.snapshot).await?;
        record.summary.increment = increment;
        Ok((plan, record))
    }

    fn changed_mapper(&self, done: &Done) -> Option<Warning> {
        let mapper = MapperDigest::of(&self.job.spec);
        // The last run may be that of another job that shares the history.
        let own = done.history.authors.iter().rfind(|author| author.is_named_as(&self.job.id));
        let is_changed = !done.history.mapper.is_same(&mapper) && own.is_none_or(|own| !own.has_mapper(&mapper));
        let message = format!("the mapper is not that of the last run, {NEW_INPUT_ONLY}");
        (done.history.has_commits && is_changed).then(|| Warning::new("MapperChanged", message))
    }
}

fn changed_setting(done: &Done) -> Option<Warning> {
    let setting = done.changed_setting.filter(|_| done.history.has_commits)?;
    Some(Warning::new("SettingChanged", format!("{setting} is not that of the last run, {NEW_INPUT_ONLY}")))
}

/// It is an error if there are too many splits.
async fn record(plan: &Plan, snapshot: Option<&str>) -> Result<PlanRecord> {
    let mut summary = PlanSummary {
        passed_over: plan.passed_over,
        notes: plan.notes.clone(),
        snapshot: snapshot.map(String::from),
        ..PlanSummary::default()
    };
    let (mut digest, mut chunks, mut ranges) = (Sha256::new(), Vec::new(), RANGES_PER_CHUNK);
    for split in plan.splits() {
        SplitSet::check_count(summary.splits as usize + 1)?;
        if ranges >= RANGES_PER_CHUNK {
            chunks.push(summary.splits);
            ranges = 0;
            tokio::task::yield_now().await;
        }
        summary.splits += 1;
        summary.weight = summary.weight.saturating_add(split.weight());
        ranges += 1 + split.extent.listed().map_or(0, |listed| listed.split_json.len() / BYTES_PER_RANGE);
        ranges += split.extent.files().len().saturating_sub(1);
        summary.files += split.extent.files().iter().filter(|file| file.start == 0).count() as u64;
        add_versions(&mut digest, &split);
    }
    // The digest covers files that no split reads, so that a ledger whose plan holds them can be resumed.
    if let Some(splits) = plan.with_empty_files() {
        digest = Sha256::new();
        splits.for_each(|split| add_versions(&mut digest, &split));
    }
    let (id, digest) = (format!("{:08x}", fastrand::u32(..)), hex::encode(digest.finalize()));
    Ok(PlanRecord { id, summary, digest, chunks, columns: plan.columns.clone() })
}

fn add_versions(digest: &mut Sha256, split: &InputSplit) {
    match &split.extent {
        Extent::Files(files) => {
            for file in files.iter().filter(|file| file.start == 0) {
                digest.update(format!("{}\0{}\0{}\0", file.path, file.size, file.etag));
            }
        }
        Extent::Custom(position) => match split.extent.listed() {
            Some(listed) => digest.update(listed.id),
            None => digest.update(format!("{position}\0")),
        },
        Extent::Table(_) => {}
    }
}

/// Stores a plan and returns the one that stands: unless `overwrite`, the first that anyone stored.
pub async fn store(ledger: &RunLedger, record: PlanRecord, plan: &Plan, overwrite: bool) -> Result<PlanRecord> {
    let mut splits = plan.splits();
    let layout = &record;
    let write = move |chunk: usize| {
        let end = layout.chunks.get(chunk + 1).unwrap_or(&layout.summary.splits);
        let splits: Vec<_> = splits.by_ref().take((end - layout.chunks[chunk]) as usize).collect();
        async move { ledger.write(&layout.chunk_name(chunk), &splits).await }
    };
    futures::stream::iter(0..record.chunks.len()).map(write).buffer_unordered(8).try_collect::<()>().await?;
    PlannedStarts::store(ledger, &record).await?;
    if overwrite {
        return ledger.write(PlanRecord::NAME, &record).await.map(|()| record);
    }
    ledger.write_once(PlanRecord::NAME, record).await?.checked()
}

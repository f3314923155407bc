use std::sync::Arc;

use async_trait::async_trait;
use mapjob_databases::{Commit, Gaps, Overlap, Removal, StagedSplit, TableOutput, TableWriter};
use mapjob_model::spec::{DatabaseOutput, OnConflict};
use mapjob_model::{Error, Reason, Result};
use tokio::runtime::Handle;

use super::ledger_table::ServerLedgerTable;
use super::staging::{ServerStaging, Staging, staged_run, stem};
use crate::job::Job;
use crate::ledger::{
    LedgerTable, Owner, PlanRecord, PublicationState, Replaces, RunLedger, Slot, StoredPlan, Summary, TableLedger,
    encode,
};
use crate::output::bad_records::BadRecordsOutput;
use crate::output::committer::{
    Check, Committed, EarlierRows, JobSetup, MapOutput, OutputCommitter, PendingSplit, Replaced, Replacement,
};
use crate::output::counted::Counted;
use crate::output::handle::Output;

/// The record of what the table held before a run that reads and replaces it began.
const CHECKSUM: &str = "checksum";

/// A split's rows and its slot are written by one transaction.
pub struct TableOutputCommitter {
    job: Arc<Job>,
    table: TableOutput,
    ledger_table: Arc<dyn LedgerTable>,
    staging: Arc<dyn Staging>,
    output: Output,
}

impl TableOutputCommitter {
    pub async fn connect(job: &Arc<Job>, spec: &DatabaseOutput) -> Result<Self> {
        let table = TableOutput::new(job.database(spec.url.as_deref(), spec.secret_name.as_deref()).await?, spec);
        let ledger_table = Arc::new(ServerLedgerTable::new(table.clone(), &spec.table));
        let staging = Arc::new(ServerStaging { table: table.clone(), input: job.spec.input.contract().table.cloned() });
        Ok(Self::new(job, spec, table, ledger_table, staging, BadRecordsOutput::of(job)))
    }

    pub fn new(
        job: &Arc<Job>,
        spec: &DatabaseOutput,
        table: TableOutput,
        ledger_table: Arc<dyn LedgerTable>,
        staging: Arc<dyn Staging>,
        bad_records: BadRecordsOutput,
    ) -> Self {
        let output = Output {
            name: spec.table.clone(),
            start_over_advice: match job.spec.incremental {
                Some(_) => "read all of the input again with `ifExists: Replace`",
                None => "append all of the input with `ifExists: Append`",
            },
            ledger: Arc::new(TableLedger { rows: ledger_table.clone(), if_exists: job.spec.output.if_exists }),
            bad_records,
            folder: None,
            partition_by: Vec::new(),
        };
        Self { job: job.clone(), table, ledger_table, staging, output }
    }

    /// How the job reads this table, if it does.
    async fn overlap(&self) -> Result<Option<Overlap>> {
        let spec = &self.job.spec;
        let Some((input, output)) = spec.input.contract().table.zip(spec.output.database.as_ref()) else {
            return Ok(None);
        };
        let read = self.job.database(input.url.as_deref(), input.secret_name.as_deref()).await?;
        let written = self.job.database(output.url.as_deref(), output.secret_name.as_deref()).await?;
        let adding = DatabaseOutput { on_conflict: OnConflict::Fail, ..output.clone() };
        Overlap::find((&read, input), (&written, &adding), None).await
    }

    /// Drops the staging tables of runs that will never be published, or have been. Whoever should have done so may have
    /// died. A table is made after its owner, so the tables are listed first.
    async fn sweep(&self) {
        let sweep = async {
            let mut stems = self.staging.stems(&self.output.ledger.run_prefix().await?).await?;
            if !stems.is_empty() {
                let owners = self.output.ledger.owners().await?;
                let needed: Vec<_> = owners.iter().filter(|owner| owner.is_unpublished()).map(stem).collect();
                stems.retain(|stem| !needed.contains(stem));
            }
            let removals = stems.iter().map(|stem| self.staging.remove(stem));
            futures::future::join_all(removals).await.into_iter().collect::<Result<()>>()
        };
        if let Err(error) = sweep.await {
            tracing::warn!(%error, "a staging table stays until the next job into this table");
        }
    }

    /// Removes the table's rows, if `check` accepts that, and puts those of the run in their place.
    async fn replace(
        &self,
        ledger: &RunLedger,
        next: &Owner,
        gaps: Gaps,
        committed: &Committed,
        check: Check<'_>,
    ) -> Result<()> {
        let is_in_place = ledger.owner.is_in_place();
        let own_rows = ledger.owner.publication.as_ref().and_then(|publication| publication.own_rows);
        let counters = &committed.tally.counters;
        let name = &self.output.name;
        let check = |rows: u64| {
            if let Some(own) = own_rows.filter(|own| *own < rows) {
                let why = format!(
                    "starting over would remove {} rows that others have added since it began; run a new job",
                    rows - own
                );
                return Err(Error::new(Reason::OutputExists, why));
            }
            if is_in_place && (counters.input_records != rows || counters.bad_records > 0) {
                let why = format!(
                    "the job has read {} of the {rows} rows of {name} and set {} aside as bad, so replacing the table \
                     would lose rows; run a new job that maps them all",
                    counters.input_records, counters.bad_records
                );
                return Err(Error::new(Reason::InputChanged, why));
            }
            check(Replaced { records: Some(rows), is_in_place, ..Replaced::default() }, &[])
        };
        let checksum =
            if is_in_place { Some(ledger.read::<String>(CHECKSUM).await?.unwrap_or_default()) } else { None };
        // A rewrite of the table's own rows, or of one history's, leaves what other runs have loaded.
        let ends_others = !is_in_place && ledger.owner.incremental.is_none();
        let run_prefixes = if ends_others { self.ledger_table.run_prefixes().await? } else { Vec::new() };
        let removal = Removal {
            check: &check,
            checksum: checksum.as_deref(),
            run_prefixes: &run_prefixes,
            supersede: &supersede,
        };
        self.staging.publish(&ledger.owner, next, gaps, Some(removal)).await
    }
}

/// See [`Gaps::places`].
fn places(plan: &PlanRecord) -> Vec<String> {
    plan.summary.increment.as_ref().and_then(|increment| increment.places.clone()).unwrap_or_default()
}

fn has_absent_gaps(plan: &PlanRecord) -> bool {
    plan.summary.increment.as_ref().is_some_and(|increment| !increment.absent_gaps.is_empty())
}

/// A run that was discarded has no rows to lose, unless it is the start over of a history.
fn supersede(stored: &[u8]) -> Result<Option<Vec<u8>>> {
    let owner = Owner::decode(stored.to_vec().into())?;
    if owner.is_discarded() && owner.shown().is_none() {
        return Ok(None);
    }
    Ok(Some(owner.replaced()?.stored.into()))
}

#[async_trait]
impl OutputCommitter for TableOutputCommitter {
    fn output(&self) -> &Output {
        &self.output
    }

    async fn check_output(&self) -> Result<()> {
        self.table.prepare().await
    }

    async fn check_existing(&self, replacement: Option<Replacement<'_>>) -> Result<Replaced> {
        if replacement.is_none_or(|replacement| replacement.replaces == Replaces::Nothing) {
            return Ok(Replaced::default());
        }
        let overlap = self.overlap().await?;
        // A start over must not remove its own input, and needs no right to delete where there is nothing.
        if self.job.spec.incremental.is_some() && (overlap.is_some() || !self.ledger_table.output_has_rows().await?) {
            return Ok(Replaced::default());
        }
        overlap.iter().try_for_each(Overlap::check_may_replace)?;
        let records = Some(self.staging.rows_to_replace().await?);
        Ok(Replaced { records, is_in_place: overlap.is_some(), ..Replaced::default() })
    }

    async fn would_double(&self, earlier: EarlierRows) -> Result<bool> {
        let on_conflict = self.job.spec.output.contract().on_conflict.unwrap_or(OnConflict::Fail);
        let finds_them = match (on_conflict, earlier.have_key) {
            (OnConflict::Fail, _) => false,
            (_, Some(have_key)) => have_key,
            (OnConflict::Update, None) => true,
            (OnConflict::Ignore, None) => self.table.has_key_without_default().await?,
        };
        Ok(!finds_them && (earlier.are_coming || self.ledger_table.output_has_rows().await?))
    }

    async fn setup_job(&self, ledger: &RunLedger, setup: JobSetup<'_>) -> Result<()> {
        self.sweep().await;
        if !ledger.owner.is_unpublished() {
            return Ok(());
        }
        if ledger.owner.is_in_place() && setup.new_plan.is_some() {
            ledger.write_once(CHECKSUM, self.table.checksum().await?).await?;
        }
        self.staging.create(&ledger.owner).await
    }

    fn write_split(&self, owner: &Owner, _: &str, output: &dyn MapOutput) -> Result<Box<dyn PendingSplit>> {
        let mut rows = Counted { inner: Handle::current().block_on(self.table.open_writer())?, meter: output.meter() };
        rows.inner.leave_out_unless_columns(output.folder_columns());
        if let Some((input, range)) = self.job.spec.input.contract().table.zip(output.table_range()) {
            rows.inner.set_input(input, range)?;
        }
        if output.is_quick() && !owner.is_unpublished() {
            rows.inner.spare_the_stage()?;
        }
        output.write_records(&mut rows, false)?;
        rows.inner.warnings().iter().for_each(|warning| rows.meter.reporter.warn(warning));
        Ok(Box::new(PendingRows(rows.inner)))
    }

    async fn publish_job(
        &self,
        ledger: &RunLedger,
        plan: &StoredPlan,
        committed: &Committed,
        check: Check<'_>,
    ) -> Result<RunLedger> {
        let owner = &ledger.owner;
        let splits = committed.tally.committed.len();
        let are_left = splits < plan.record.summary.splits || has_absent_gaps(&plan.record);
        let gaps = Gaps { are_left, places: places(&plan.record) };
        let next = owner.moved_to(PublicationState::Published, |publication| publication.splits = splits)?;
        let published = if owner.replaces() == Replaces::Nothing {
            check(Replaced::default(), &[])?;
            self.staging.publish(owner, &next, gaps, None).await
        } else {
            self.replace(ledger, &next, gaps, committed, check).await
        };
        let Err(error) = published else { return Ok(ledger.of(&next)) };
        // The answer to the commit may be lost, or another process may have published the run and dropped its table.
        ledger.check().await?;
        // Every split is committed, so a mended mapper must begin anew.
        if matches!(error.reason, Reason::BadOutput | Reason::OutputExists) && owner.is(PublicationState::Staged) {
            ledger.advance(owner.moved_to(PublicationState::Rejected, |_| {})?).await?;
        }
        Err(error)
    }

    async fn abort_job(&self, ledger: &RunLedger) -> Result<()> {
        self.staging.remove(&stem(&ledger.owner)).await
    }

    async fn commit_job(
        &self,
        ledger: &RunLedger,
        plan: &StoredPlan,
        committed: Committed,
        gaps: &[u32],
    ) -> Result<()> {
        self.sweep().await;
        // With gaps the records stay, so that `Resume` can fill them.
        if !gaps.is_empty() {
            return Ok(());
        }
        // An incremental run's are left to the next.
        if ledger.owner.incremental.is_some() {
            if let Err(error) = self.ledger_table.end_load(&ledger.owner).await {
                tracing::warn!(%error, "jobs that read the table take this load for unfinished until its next run");
            }
            return Ok(());
        }
        let plan = PlanRecord { chunks: Vec::new(), ..plan.record.clone() };
        ledger.close(Some(Summary { plan, tally: committed.tally, rows_have_key: committed.rows_have_key })).await?;
        // The run is finished from here on, and a job that then failed could be run again and double its rows.
        let trim = || self.ledger_table.trim(&ledger.owner.run);
        if trim().await.is_err()
            && let Err(error) = trim().await
        {
            tracing::warn!(%error, "the finished run's records stay in the ledger");
        }
        Ok(())
    }
}

struct PendingRows(TableWriter);

#[async_trait]
impl PendingSplit for PendingRows {
    async fn claim(self: Box<Self>, ledger: &RunLedger, slot: &mut Slot) -> Result<bool> {
        slot.rows_have_key = self.0.rows_have_key();
        let (name, receipt) = (ledger.scoped(&slot.name()), encode(slot)?);
        let split = slot.receipt.split;
        let amend = |warning| {
            slot.receipt.warnings.push(warning);
            Ok(encode(slot)?.into())
        };
        let owner = &ledger.owner;
        let replaces = owner.replaces() != Replaces::Nothing;
        let staged = owner.is_unpublished().then(|| StagedSplit { run: staged_run(owner), replaces });
        let plan = if owner.incremental.is_some() && staged.is_none() { ledger.plan().await? } else { None };
        let commit = Commit {
            run: &owner.run,
            owner: &owner.stored,
            name: &name,
            receipt: &receipt,
            split,
            scope: &owner.scope(),
            places: &plan.as_ref().map(places).unwrap_or_default(),
            follows_gap: plan.as_ref().is_some_and(has_absent_gaps),
            receipts: &ledger.scoped(Slot::FOLDER),
            staged,
        };
        self.0.commit(&commit, amend).await
    }
}

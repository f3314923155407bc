use std::sync::Arc;

use async_trait::async_trait;
use mapjob_connectors::Staged;
use mapjob_databases::{TableOutput, TableWriter};
use mapjob_model::spec::{DatabaseOutput, OnConflict};
use mapjob_model::{Error, Reason, Result};
use tokio::runtime::Handle;

use super::ledger_table::ServerLedgerTable;
use crate::job::Job;
use crate::ledger::{LedgerTable, PlanRecord, RunLedger, Slot, StoredPlan, Summary, TableLedger, encode};
use crate::output::bad_records::BadRecordsOutput;
use crate::output::committer::{
    Check, Committed, EarlierRows, JobSetup, MapOutput, OutputCommitter, PendingSplit, Replaced, Replacement,
};
use crate::output::counted::Counted;
use crate::output::handle::Output;

/// A split's rows and its slot are written by one transaction.
pub struct TableOutputCommitter {
    job: Arc<Job>,
    table: TableOutput,
    ledger_table: Arc<dyn LedgerTable>,
    output: Output,
}

impl TableOutputCommitter {
    pub async fn connect(job: &Arc<Job>, spec: &DatabaseOutput) -> Result<Self> {
        let table = TableOutput::new(job.database(spec.url.as_deref(), spec.secret_name.as_deref()).await?, spec);
        let ledger_table = Arc::new(ServerLedgerTable::new(table.clone(), &spec.table));
        Ok(Self::new(job, spec, table, ledger_table, BadRecordsOutput::of(job)))
    }

    pub fn new(
        job: &Arc<Job>,
        spec: &DatabaseOutput,
        table: TableOutput,
        ledger_table: Arc<dyn LedgerTable>,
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
        Self { job: job.clone(), table, ledger_table, output }
    }
}

#[async_trait]
impl OutputCommitter for TableOutputCommitter {
    fn output(&self) -> &Output {
        &self.output
    }

    async fn check_output(&self) -> Result<()> {
        self.table.prepare().await
    }

    /// Only an incremental job can start over, and it removes no row.
    async fn check_existing(&self, _: Option<Replacement<'_>>) -> Result<Replaced> {
        Ok(Replaced::default())
    }

    async fn would_double(&self, earlier: EarlierRows) -> Result<bool> {
        let on_conflict = self.job.spec.output.database.as_ref().map_or(OnConflict::Fail, |spec| spec.on_conflict);
        let finds_them = match (on_conflict, earlier.have_key) {
            (OnConflict::Fail, _) => false,
            (_, Some(have_key)) => have_key,
            (OnConflict::Update, None) => true,
            (OnConflict::Ignore, None) => self.table.has_key_without_default().await?,
        };
        Ok(!finds_them && (earlier.are_coming || self.ledger_table.output_has_rows().await?))
    }

    async fn setup_job(&self, _: &RunLedger, _: JobSetup<'_>) -> Result<()> {
        Ok(())
    }

    fn write_split(&self, _: &str, output: &dyn MapOutput) -> Result<Box<dyn PendingSplit>> {
        let mut rows = Counted { inner: Handle::current().block_on(self.table.open_writer())?, meter: output.meter() };
        rows.inner.leave_out_unless_columns(output.folder_columns());
        if let Some((input, range)) = self.job.spec.input.database.as_ref().zip(output.table_range()) {
            rows.inner.set_input(input, range)?;
        }
        output.write_records(&mut rows, false)?;
        rows.inner.warnings().iter().for_each(|warning| rows.meter.reporter.warn(warning));
        Ok(Box::new(PendingRows(rows.inner)))
    }

    async fn publish_job(&self, _: &RunLedger, _: &StoredPlan, _: &Committed, _: Check<'_>) -> Result<RunLedger> {
        Err(Error::new(Reason::InvalidSpec, "`publish: AtEnd` applies to a folder only"))
    }

    async fn commit_job(
        &self,
        ledger: &RunLedger,
        plan: &StoredPlan,
        committed: Committed,
        gaps: &[u32],
    ) -> Result<()> {
        // With gaps the records stay, so that `Resume` can fill them.
        if !gaps.is_empty() {
            return Ok(());
        }
        // An incremental run's are left to the next.
        if ledger.owner.incremental.is_some() {
            if let Err(error) = self.table.end_load(&ledger.owner.run, &ledger.owner.stored).await {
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
    fn files(&self) -> Vec<Staged> {
        Vec::new()
    }

    async fn claim(self: Box<Self>, ledger: &RunLedger, slot: &mut Slot) -> Result<bool> {
        slot.rows_have_key = self.0.rows_have_key();
        let (name, receipt) = (ledger.scoped(&slot.name()), encode(slot)?);
        let amend = |warning| {
            slot.receipt.warnings.push(warning);
            Ok(encode(slot)?.into())
        };
        self.0.commit(&ledger.owner.run, &ledger.owner.stored, &name, &receipt, amend).await
    }
}

use std::sync::Arc;

use async_trait::async_trait;
use mapjob_commit::{Done, Increment, IncrementalInput, Job};
use mapjob_databases::{Database, Overlap, TableIncrement, TablePlan};
use mapjob_mapper::{
    Block, InputFormat, Keys, Origin, Piece, Pieces, Plan, Reading, RecordReader, Reporter, Shape, ValueType,
};
use mapjob_model::spec::{DatabaseInput, IfExists, Publish};
use mapjob_model::status::IncrementalStatus;
use mapjob_model::{Error, Extent, InputSplit, Reason, Result};
use tokio::runtime::Handle;

use super::empty;
use super::locality::Locality;
use crate::waiting::Waiting;

/// A table that is estimated at up to so many rows may have none.
const PERHAPS_EMPTY: u64 = 10_000;

pub(super) struct TableInputFormat {
    job: Arc<Job>,
    spec: DatabaseInput,
    snapshot: Option<String>,
}

impl TableInputFormat {
    pub fn new(job: Arc<Job>, spec: DatabaseInput, snapshot: Option<&str>) -> Self {
        Self { job, spec, snapshot: snapshot.map(String::from) }
    }

    async fn database(&self) -> Result<Database> {
        self.job.database(self.spec.url.as_deref(), self.spec.secret_name.as_deref()).await
    }

    fn name(&self) -> &str {
        self.spec.table.as_deref().unwrap_or("query")
    }

    fn splits_of(&self, TablePlan { ranges, notes }: TablePlan) -> Result<Plan> {
        let locations = Locality::new(&self.job.spec.input.locality)?.of(self.name(), None);
        let split = |range| InputSplit { extent: Extent::Table(range), locations: locations.clone() };
        let mut plan = Plan::new(ranges.into_iter().map(split).collect());
        plan.notes = notes;
        Ok(plan)
    }

    /// Refuses a filter that reads a column which the table lacks.
    #[cfg(feature = "jq")]
    async fn check_fields(&self, database: &Database) -> Result<()> {
        let read = crate::pipeline::fields::ReadFields::of(&self.job.spec);
        if read.lacked_by(&[]).is_empty() {
            return Ok(());
        }
        let design = mapjob_databases::design_of(database, &self.spec).await?;
        let columns = design.names();
        read.lacked_by(&columns).first().map_or(Ok(()), |lacked| Err(read.refusal(lacked, &columns).about(self.name())))
    }

    async fn overlap(&self, database: &Database) -> Result<Option<Overlap>> {
        let spec = &self.job.spec;
        let Some(output) = &spec.output.database else { return Ok(None) };
        let written = match self.job.database(output.url.as_deref(), output.secret_name.as_deref()).await {
            // A plan that is only looked at needs no credentials for the output.
            Err(error) if error.reason == Reason::SecretMissing => return Ok(None),
            written => written?,
        };
        // The committer looks after a job that replaces what it reads.
        if spec.output.if_exists == IfExists::Replace && spec.incremental.is_none() {
            return Ok(None);
        }
        let overlap = Overlap::find((database, &self.spec), (&written, output), spec.incremental.as_ref()).await?;
        if spec.output.publish != Some(Publish::AtEnd) && spec.output.expect.is_empty() {
            return Ok(overlap);
        }
        if overlap.as_ref().is_some_and(Overlap::updates) {
            let why = "`publish: AtEnd` and `expect` do not apply to a job that updates the table that it reads, whose \
                       splits must each meet their rows as they read them; take those out, or rewrite the whole table \
                       with `ifExists: Replace`";
            return Err(Error::new(Reason::InvalidSpec, why));
        }
        // No split sees the rows of another, but the next incremental run does.
        Ok(overlap.filter(|_| spec.incremental.is_some()))
    }
}

#[async_trait]
impl InputFormat for TableInputFormat {
    async fn splits(&self) -> Result<Plan> {
        let input = &self.job.spec.input;
        let database = self.database().await?;
        let mut plan = mapjob_databases::plan(&database, &self.spec, input.limit, self.snapshot.as_deref()).await?;
        #[cfg(feature = "jq")]
        self.check_fields(&database).await?;
        if let Some(overlap) = self.overlap(&database).await? {
            overlap.guard(&mut plan, None)?;
        }
        // A query is not tried, since it may be costly to run twice.
        if let ([range], Some(_)) = (&plan.ranges[..], &self.spec.table)
            && self.job.spec.passes_over_empty_input()
            && range.rows <= PERHAPS_EMPTY
        {
            let mut reading = Reading::new(Shape::Text { keys: false }, Reporter::new(0, None));
            reading.snapshot.clone_from(&self.snapshot);
            let mut rows = mapjob_databases::open_reader(&database, &self.spec, range, &reading).await?;
            let has_rows = tokio::task::spawn_blocking(move || rows.next_block().map(|block| block.is_some()));
            if !has_rows.await.map_err(std::io::Error::other)?? {
                return Ok(empty::plan());
            }
        }
        self.splits_of(plan)
    }

    fn open(&self, split: &InputSplit, reading: &Reading) -> Result<Pieces> {
        let Extent::Table(range) = &split.extent else { return Err(split.of_another_input()) };
        let open = async { mapjob_databases::open_reader(&self.database().await?, &self.spec, range, reading).await };
        let rows = Handle::current().block_on(open)?;
        let origin = Origin { source: self.name().into(), start: 0, length: range.rows };
        let piece = Piece { origin, reader: Box::new(Counted { rows, reading: reading.clone() }) };
        Ok(Box::new(std::iter::once(Ok(piece))))
    }
}

/// The rows of a table that lie above its cursor's mark.
pub(super) struct NewRows {
    pub table: TableInputFormat,
    pub waiting: Option<Waiting>,
}

#[async_trait]
impl IncrementalInput for NewRows {
    async fn new_splits(&self, done: &Done) -> Result<(Plan, Increment)> {
        let table = &self.table;
        let database = self.table.database().await?;
        #[cfg(feature = "jq")]
        table.check_fields(&database).await?;
        let overlap = table.overlap(&database).await?;
        let range_of = |gap: InputSplit| match gap.extent {
            Extent::Table(range) => Ok(range),
            _ => Err(gap.of_another_input()),
        };
        let gaps = done.gaps().await?.into_iter().map(range_of).collect::<Result<Vec<_>>>()?;
        let inherited_splits = gaps.len() as u32;
        let incremental = table.job.spec.incremental.clone().unwrap_or_default();
        let tell = self.waiting.as_ref().map(|waiting| move |wait| waiting.set(wait));
        let earlier = (done.history.mark.as_ref(), gaps);
        let tell = tell.as_ref().map(|tell| tell as _);
        let TableIncrement { mut plan, range, mark, warnings } =
            mapjob_databases::plan_increment(&database, &table.spec, &incremental, earlier, overlap.as_ref(), tell)
                .await?;
        if table.job.spec.keeps_journal() {
            let of_table = |(run, extent)| if let Extent::Table(range) = extent { Some((run, range)) } else { None };
            let journaled: Vec<_> = done.journaled().await?.into_iter().filter_map(of_table).collect();
            let source = (&database, &table.spec);
            mapjob_databases::recut(source, &mut plan, inherited_splits as usize, &journaled, overlap.as_ref()).await?;
        }
        let status = IncrementalStatus { cursor: Some(range), inherited_splits, ..IncrementalStatus::default() };
        Ok((table.splits_of(plan)?, Increment { status, warnings, mark, ..Increment::default() }))
    }
}

struct Counted {
    rows: Box<dyn RecordReader>,
    reading: Reading,
}

impl RecordReader for Counted {
    fn row_type(&self) -> Option<ValueType> {
        self.rows.row_type()
    }

    fn keys_of_rows(&self) -> Option<Keys<'_>> {
        self.rows.keys_of_rows()
    }

    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        let block = self.rows.next_block()?;
        self.reading.count_bytes(match &block {
            Some(Block::Text(records)) => records.bytes.len(),
            Some(Block::Rows(rows)) => mapjob_formats::typed::size_of(rows),
            Some(Block::Bad(record)) => record.bytes.len(),
            None => 0,
        });
        Ok(block)
    }
}

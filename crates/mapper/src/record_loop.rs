//! The loop of every mapper that runs inside the runner, as Hadoop's `MapRunner` has it.

use mapjob_model::{Error, Reason, Result, clip_end};

use crate::block_mapper::{BlockMapper, drive};
use crate::context::TaskContext;
use crate::first_failures::FirstFailures;
use crate::input::{Input, Origin};
use crate::mapper::{FromRecord, MapError, MapResult, Mapper, catch_panic};
use crate::output::Output;
use crate::record::{BadRecord, Record, Records};
use crate::reporter::Reporter;
use crate::runner::MapRunner;
use crate::threads;
use crate::trail::OwnedKey;

/// Maps all input with the mappers that `open` makes, one for each of `mapper.processes`.
pub fn map_blocks<M: BlockMapper>(
    task: &TaskContext,
    input: &mut Input,
    output: &mut Output<'_>,
    open: impl Fn() -> Result<M> + Sync,
) -> Result<()> {
    if task.processes() > 1 {
        return threads::run(task, input, output, open);
    }
    drive(open()?, output, |mapper, output| {
        input.for_each_block(|origin, records| mapper.map_block(origin, records, output))
    })
}

/// Why a record was not mapped.
pub enum Fault {
    /// `error` may reach status. `detail` may quote the record, so it may not.
    BadRecord {
        error: &'static str,
        detail: String,
    },
    Fatal(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// Maps records one by one, so that a failure costs only its own record.
#[derive(Default)]
pub struct RecordLoop {
    failures: FirstFailures,
}

impl RecordLoop {
    /// For records that were mapped in another way.
    pub fn note_mapped(&mut self) {
        self.failures.note_success();
    }

    pub fn map_each(
        &mut self,
        origin: &Origin,
        records: Records<'_>,
        output: &mut Output<'_>,
        mut map: impl FnMut(Record<'_>, &mut Output<'_>) -> Result<(), Fault>,
    ) -> Result<()> {
        let reporter = output.reporter().clone();
        let may_take_back = reporter.allows_bad_records();
        let mut left = records.count;
        reporter.set_backlog(left);
        output.set_source(Some(&origin.source))?;
        for record in records.iter() {
            reporter.check()?;
            output.set_key(record.key);
            if may_take_back {
                output.hold();
            }
            let mapped = catch_panic(|| map(record, output))
                .unwrap_or_else(|detail| Err(Fault::BadRecord { error: "the mapper panicked", detail }));
            match mapped {
                Ok(()) => {
                    self.failures.note_success();
                    output.keep()?;
                }
                Err(Fault::Fatal(error)) => return Err(error),
                Err(Fault::BadRecord { error, detail }) => {
                    output.take_back();
                    self.pass_over(&reporter, origin, record, error, &detail)?;
                }
            }
            left = left.saturating_sub(1);
            reporter.tick_with(left);
        }
        reporter.set_backlog(0);
        output.set_key(OwnedKey::Unknown);
        output.report_counters()
    }

    fn pass_over(&mut self, to: &Reporter, origin: &Origin, record: Record, error: &str, detail: &str) -> Result<()> {
        let bad = BadRecord { key: record.key.to_string(), error: error.into(), bytes: record.value.into() };
        to.bad_record_with(&origin.source, bad, detail)?;
        if !self.failures.note_failure() {
            return Ok(());
        }
        let message = format!(
            "the mapper failed on each of the first {} records, the last in {}: {error}; the log has the details",
            self.failures.limit, origin.source
        );
        Err(Error::new(Reason::MapperFailed, message))
    }
}

impl<M: Mapper + Clone + Send + Sync> MapRunner for M {
    fn run(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        map_blocks(task, input, output, || {
            let mut mapper = self.clone();
            outside_records("open", || mapper.open(task))?;
            Ok(Opened { mapper, origin: None, records: RecordLoop::default() })
        })
    }
}

/// A user's [`Mapper`], between `open` and `close`.
struct Opened<M> {
    mapper: M,
    origin: Option<Origin>,
    records: RecordLoop,
}

impl<M: Mapper> BlockMapper for Opened<M> {
    fn map_block(&mut self, origin: &Origin, records: Records<'_>, output: &mut Output<'_>) -> Result<()> {
        if self.origin.as_ref() != Some(origin) {
            self.origin = Some(origin.clone());
            outside_records("begin", || {
                self.mapper.begin(origin);
                Ok(())
            })?;
        }
        self.records.map_each(origin, records, output, |record, output| {
            let record = M::Input::from_record(record)
                .map_err(|error| fault("the record is not of the mapper's input type", error))?;
            self.mapper.map(record, output).map_err(|error| fault("the mapper returned an error", error))
        })
    }

    fn close(&mut self, output: &mut Output<'_>) -> Result<()> {
        outside_records("close", || self.mapper.close(output))
    }
}

fn fault(error: &'static str, cause: MapError) -> Fault {
    match cause.downcast::<Error>() {
        Ok(fatal) => Fault::Fatal(*fatal),
        Err(cause) => Fault::BadRecord { error, detail: cause.to_string() },
    }
}

fn outside_records(step: &str, work: impl FnOnce() -> MapResult) -> Result<()> {
    let failed = |why: &str| Error::new(Reason::MapperFailed, format!("the mapper's {step} {}", clip_end(why, 600)));
    match catch_panic(work) {
        Ok(Ok(())) => Ok(()),
        Ok(Err(error)) => Err(error.downcast().map_or_else(|other| failed(&format!("failed: {other}")), |own| *own)),
        Err(panic) => Err(failed(&format!("panicked: {panic}"))),
    }
}

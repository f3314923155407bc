use mapjob_model::{Error, Pushdown, Reason, Result};

use crate::context::TaskContext;
use crate::input::{Input, Pieces};
use crate::mapper::catch_panic;
use crate::meter::Meter;
use crate::output::Output;
use crate::record::RecordWriter;

/// Drives one attempt, as Hadoop's `MapRunnable` does. Implement it to batch records or to keep several in flight.
///
/// One runner serves all attempts of a process, several at once in a local run.
pub trait MapRunner: Send + Sync {
    /// Reads `input` to its end and writes to `output`. Nothing is committed if it fails or leaves input unread.
    fn run(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()>;

    /// Whether it would rather have typed rows than text. It is asked before the input is opened, and may block.
    #[doc(hidden)]
    fn prefers_typed_rows(&self, _task: &TaskContext) -> Result<bool> {
        Ok(false)
    }

    /// Whether it takes typed rows among its text, in place of the JSON that they stand for.
    #[doc(hidden)]
    fn takes_rows(&self, _task: &TaskContext, _writer_takes_rows: bool) -> bool {
        false
    }

    /// Whether it reports the input's lines of JSON whose syntax is wrong, which the reader then need not scan.
    #[doc(hidden)]
    fn checks_syntax(&self, _task: &TaskContext) -> bool {
        false
    }

    /// What of the input it can do without.
    #[doc(hidden)]
    fn pushdown(&self) -> Pushdown {
        Pushdown::default()
    }

    /// Finds what would keep it from starting on this machine. It may block, and runs none of the user's code.
    #[doc(hidden)]
    fn check_on_host(&self, _task: &TaskContext) -> Result<()> {
        Ok(())
    }

    /// Ends the processes that it has kept between attempts. It may block, and an error means that output was lost.
    #[doc(hidden)]
    fn end_processes(&self) -> Result<()> {
        Ok(())
    }
}

/// Maps `pieces` into `writer`, counting records, and blocks until all are read. The caller finishes the writer.
pub fn run(runner: &dyn MapRunner, task: &TaskContext, pieces: Pieces, writer: &mut dyn RecordWriter) -> Result<()> {
    run_metered(runner, task, pieces, writer, Meter::default())
}

/// The same, at the meter's rate and with its journal.
pub fn run_metered(
    runner: &dyn MapRunner,
    task: &TaskContext,
    pieces: Pieces,
    writer: &mut dyn RecordWriter,
    meter: Meter,
) -> Result<()> {
    let limit = task.spec.input.limit.filter(|_| task.stage.place == 0);
    let mut input = Input::new(pieces, limit, task.reporter.clone(), meter);
    let mut output = Output::new(writer, task.reporter.clone(), task.stage.gives.is_for_mapper);
    let ran = catch_panic(|| runner.run(task, &mut input, &mut output)).unwrap_or_else(|_| {
        Err(Error::new(Reason::MapperFailed, "the mapper panicked outside of any record; the log has its message"))
    });
    task.reporter.check()?;
    ran?;
    input.expect_end()?;
    output.flush()
}

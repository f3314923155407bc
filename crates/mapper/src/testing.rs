//! Runs a mapper or an input in a unit test, through the same loop as a job.
//!
//! ```
//! use mapjob_mapper::{MapResult, Mapper, Output, testing};
//!
//! #[derive(Clone)]
//! struct Shout;
//!
//! impl Mapper for Shout {
//!     type Input<'a> = &'a str;
//!
//!     fn map(&mut self, line: &str, output: &mut Output) -> MapResult {
//!         output.increment("lines", "shouted", 1)?;
//!         Ok(output.emit(line.to_uppercase().as_bytes())?)
//!     }
//! }
//!
//! let mapped = testing::map_lines(&Shout, &["a", "b"]).unwrap();
//! assert_eq!(mapped.lines, ["A", "B"]);
//! assert_eq!(mapped.counters.user["lines"]["shouted"], 2);
//! ```

use std::sync::Arc;

use mapjob_model::task::{AttemptId, JobId};
use mapjob_model::{Counters, Error, InputSplit, Reason, Result};

use crate::context::TaskContext;
use crate::input::{Input, Origin, Piece, Pieces};
use crate::input_format::{InputFormat, Reading};
use crate::output::Output;
use crate::record::{RecordWriter, Shape};
use crate::reporter::Reporter;
use crate::rows::RecordBatch;
use crate::runner::{MapRunner, run};

/// What an attempt would have committed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Mapped {
    pub lines: Vec<String>,
    pub counters: Counters,
}

/// Maps `lines`, each a record keyed by its number from 0. A bad record is an error.
pub fn map_lines(runner: &dyn MapRunner, lines: &[&str]) -> Result<Mapped> {
    let text: String = lines.iter().flat_map(|line| [*line, "\n"]).collect();
    let origin = Origin { source: "test".into(), start: 0, length: text.len() as u64 };
    let piece = Piece::of_lines(origin, text.into());
    map_pieces(runner, Reporter::new(0, None), Box::new(std::iter::once(Ok(piece))))
}

/// The records of one of an input's splits. A bad record is an error.
pub fn read_split(input: &dyn InputFormat, split: &InputSplit) -> Result<Vec<String>> {
    let reporter = Reporter::new(0, None);
    let pieces = input.open(split, &Reading::new(Shape::Text { keys: true }, reporter.clone()))?;
    Ok(map_pieces(&Unchanged, reporter, pieces)?.lines)
}

fn map_pieces(runner: &dyn MapRunner, reporter: Reporter, pieces: Pieces) -> Result<Mapped> {
    let spec = serde_json::from_str(r#"{"input": {}, "output": {}}"#).map_err(std::io::Error::from)?;
    let attempt = AttemptId { split: 0, attempt: 1 };
    let scratch = std::env::temp_dir();
    let task =
        TaskContext { job: JobId::default(), attempt, spec: Arc::new(spec), scratch, reporter, stage: Arc::default() };
    let mut written = LineWriter(Vec::new());
    run(runner, &task, pieces, &mut written)?;
    Ok(Mapped { lines: written.0, counters: task.reporter.counters() })
}

struct Unchanged;

impl MapRunner for Unchanged {
    fn run(&self, _: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        input.for_each_record(|_, record| output.emit(record.value))
    }
}

struct LineWriter(Vec<String>);

impl RecordWriter for LineWriter {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        let text = str::from_utf8(lines).map_err(|_| Error::new(Reason::BadOutput, "a line is not UTF-8"))?;
        self.0.extend(text.split_terminator('\n').map(String::from));
        Ok(())
    }

    fn write_rows(&mut self, _: &RecordBatch) -> Result<()> {
        Err(Error::new(Reason::BadOutput, "a test takes lines, not typed rows"))
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use mapjob_model::Extent;

    use super::*;
    use crate::input_format::Plan;
    use crate::mapper::{Json, MapResult, Mapper};

    #[derive(Clone)]
    struct Double;

    impl Mapper for Double {
        type Input<'a> = Json<u32>;

        fn map(&mut self, Json(number): Json<u32>, output: &mut Output<'_>) -> MapResult {
            Ok(output.emit_json(&(2 * number))?)
        }
    }

    #[test]
    fn a_bad_record_is_an_error_that_gives_its_place() {
        assert_eq!(map_lines(&Double, &["1", "2"]).unwrap().lines, ["2", "4"]);
        let error = map_lines(&Double, &["1", "two"]).unwrap_err();
        assert!(error.reason == Reason::TooManyBadRecords && error.message.starts_with("test at 1:"), "{error}");
    }

    struct Twice;

    #[async_trait::async_trait]
    impl InputFormat for Twice {
        async fn splits(&self) -> Result<Plan> {
            Ok(Plan::new(Vec::new()))
        }

        fn open(&self, split: &InputSplit, _: &Reading) -> Result<Pieces> {
            let piece = Piece::of_lines(Origin::default(), format!("{split}\n{split}\n").into());
            Ok(Box::new(std::iter::once(Ok(piece))))
        }
    }

    #[test]
    fn a_split_gives_its_records() {
        assert_eq!(read_split(&Twice, &Extent::Custom(7.into()).into()).unwrap(), ["7", "7"]);
    }
}

//! The runners, on records in memory.

mod built_in;
mod command;
#[cfg(feature = "jq")]
mod jq;
mod library;
mod narrowing;
mod persistent;

use std::io::Write;
use std::sync::{Arc, Mutex};

use mapjob_mapper::internal::Stage;
use mapjob_mapper::{
    Block, Keys, MapRunner, Origin, Piece, Pieces, Reading, RecordReader, RecordWriter, Records, Reporter, Shape,
    TaskContext,
};
use mapjob_model::task::{AttemptId, JobId};
use mapjob_model::{Counters, Error, Reason, Result};
use serde_json::{Value, json};

use crate::pipeline::{self, Pipeline, Site, SplitInput};

/// An attempt, with a split of files named `0`, `1` and so on.
struct Case {
    spec: Value,
    files: Vec<Vec<u8>>,
    terminator: &'static [u8],
    records_per_block: u64,
}

struct Ran {
    result: Result<()>,
    bytes: Vec<u8>,
    counters: Counters,
    status: Option<String>,
    kept: Vec<Value>,
    /// The reason of each warning.
    warnings: Vec<String>,
}

impl Case {
    fn new(mapper: Value, input: impl Into<Vec<u8>>) -> Self {
        let spec = json!({"input": {}, "mapper": mapper, "output": {}});
        Self { spec, files: vec![input.into()], terminator: b"\n", records_per_block: 1000 }
    }

    fn shell(script: &str, input: impl Into<Vec<u8>>) -> Self {
        Self::new(json!({"command": ["sh", "-c", script]}), input)
    }

    fn and_file(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.files.push(input.into());
        self
    }

    /// Sets a field of the spec, such as `mapper.keys`.
    fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('.').fold(&mut self.spec, |object, name| &mut object[name]) = value.into();
        self
    }

    fn task(&self, kept: &Shared) -> TaskContext {
        let spec: mapjob_model::spec::MapJobSpec = serde_json::from_value(self.spec.clone()).unwrap();
        TaskContext {
            job: JobId { uid: "ab-cd".into(), ..JobId::default() },
            attempt: AttemptId { split: 7, attempt: 2 },
            reporter: Reporter::new(spec.bad_records.max, Some(Box::new(kept.clone()))),
            stage: Arc::new(Stage { mapper: spec.mapper.clone(), ..Stage::default() }),
            spec: Arc::new(spec),
            scratch: std::env::temp_dir(),
        }
    }

    fn compile(&self, runner: Option<Arc<dyn MapRunner>>) -> Result<Pipeline> {
        let task = self.task(&Shared::default());
        pipeline::compile(
            &task.spec,
            &Site { secrets: &Default::default(), scratch: &task.scratch, runner: runner.as_ref() },
        )
    }

    fn pipeline(&self) -> Pipeline {
        self.compile(None).unwrap()
    }

    fn run(&self) -> Ran {
        self.run_with(&self.pipeline(), |_| {})
    }

    fn run_own(&self, runner: impl MapRunner + 'static) -> Ran {
        self.run_with(&self.compile(Some(Arc::new(runner))).unwrap(), |_| {})
    }

    /// `meanwhile` runs on another thread.
    fn run_with(&self, pipeline: &Pipeline, meanwhile: impl FnOnce(&Reporter) + Send) -> Ran {
        let (kept, mut written) = (Shared::default(), Shared::default());
        let task = self.task(&kept);
        let (terminator, records_per_block) = (self.terminator, self.records_per_block);
        let pieces = self.files.clone().into_iter().enumerate().map(move |(index, bytes)| {
            let origin = Origin { source: index.to_string(), start: 0, length: bytes.len() as u64 };
            Ok(Piece { origin, reader: Box::new(Memory { bytes, offset: 0, terminator, records_per_block }) })
        });
        let result = std::thread::scope(|scope| {
            scope.spawn(|| meanwhile(&task.reporter));
            let reading = Reading::new(Shape::Text { keys: true }, task.reporter.clone());
            let open = |_: &Reading| Ok(Box::new(pieces.clone()) as Pieces);
            let input = SplitInput { origin: Origin::default(), reading, open: &open, meter: &Default::default() };
            pipeline.run(&task, input, &mut written, false)
        });
        let kept = serde_json::Deserializer::from_slice(&kept.take()).into_iter().map(Result::unwrap).collect();
        let warnings = task.reporter.warnings().into_iter().map(|warning| warning.reason).collect();
        let (counters, status) = (task.reporter.counters(), task.reporter.status());
        Ran { result, bytes: written.take(), counters, status, kept, warnings }
    }

    fn refusal(&self) -> String {
        let error = self.compile(None).err().expect("the spec is refused");
        assert_eq!(error.reason, Reason::InvalidSpec);
        error.message
    }
}

impl Ran {
    #[track_caller]
    fn text(&self) -> &str {
        assert_eq!(self.result, Ok(()));
        str::from_utf8(&self.bytes).unwrap()
    }

    #[track_caller]
    fn failure(&self, reason: Reason, part: &str) -> &str {
        let Error { reason: found, message } = self.result.as_ref().unwrap_err();
        assert!(*found == reason && message.contains(part), "{found}: {message}");
        message
    }

    fn kept_records(&self) -> Vec<&str> {
        self.kept.iter().map(|kept| kept["record"].as_str().unwrap()).collect()
    }
}

fn numbers(range: impl IntoIterator<Item = u32>) -> String {
    range.into_iter().map(|number| format!("{number}\n")).collect()
}

fn sorted(lines: &str) -> Vec<&str> {
    let mut lines: Vec<_> = lines.lines().collect();
    lines.sort_unstable();
    lines
}

struct Memory {
    bytes: Vec<u8>,
    offset: usize,
    terminator: &'static [u8],
    records_per_block: u64,
}

impl RecordReader for Memory {
    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        let keys = Keys::OffsetsFrom(self.offset as u64);
        let rest = Records { bytes: &self.bytes[self.offset..], terminator: self.terminator, count: u64::MAX, keys };
        let block = rest.take(rest.iter().take(self.records_per_block as usize).count() as u64);
        self.offset += block.bytes.len();
        Ok((block.count > 0).then_some(Block::Text(block)))
    }
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Vec<u8>>>);

impl Shared {
    fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl RecordWriter for Shared {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        assert!(lines.ends_with(b"\n"));
        Ok(self.write_all(lines)?)
    }

    fn write_rows(&mut self, _: &mapjob_mapper::RecordBatch) -> Result<()> {
        unreachable!("the input is text")
    }

    fn finish(&mut self) -> Result<()> {
        unreachable!("the caller of `run` finishes the writer")
    }
}

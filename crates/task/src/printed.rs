//! A preview's output.

use std::collections::HashSet;
use std::io::{self, Write};

use mapjob_commit::MapOutput;
use mapjob_formats::{DatasetFile, DatasetFiles, WriteOptions};
use mapjob_mapper::internal::Misfits;
use mapjob_mapper::{RecordBatch, RecordWriter};
use mapjob_model::Result;
use mapjob_model::spec::MapJobSpec;

/// Prints the lines as the mapper gave them, but for those that a real run would leave out.
pub(super) struct Printed<W> {
    pub to: W,
    /// A line on which it fails is printed all the same, and then the error.
    pub checker: Option<Box<dyn RecordWriter>>,
    records: u64,
}

impl<W: Write> Printed<W> {
    pub fn new(to: W, checker: Option<Box<dyn RecordWriter>>) -> Self {
        Self { to, checker, records: 0 }
    }

    fn print(&mut self, lines: &[u8]) -> Result<()> {
        let found = self.checker.as_mut().and_then(|checker| checker.misfits()).map(|misfits| &misfits.found);
        let left_out: HashSet<u64> = found.into_iter().flatten().map(|misfit| misfit.number).collect();
        let mut kept = Vec::with_capacity(lines.len());
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            self.records += 1;
            if !left_out.contains(&self.records) {
                kept.extend_from_slice(line);
            }
        }
        Ok(self.to.write_all(&kept)?)
    }
}

/// The job's own writer, into nothing, if the output has a `schema`, `partitionBy` or `format: jsonl` that a
/// line can miss.
pub(super) fn checker(spec: &MapJobSpec, output: &dyn MapOutput) -> Result<Option<Box<dyn RecordWriter>>> {
    if !spec.output.contract().has_form {
        return Ok(None);
    }
    let options = WriteOptions::new(spec)?.leaving_out(output.folder_columns());
    mapjob_formats::open_dataset(&options, &Nowhere, output.scratch(), output.meter().reporter).map(Some)
}

struct Nowhere;

impl DatasetFiles for Nowhere {
    fn create(&self, _: &str, _: Option<u32>) -> Result<(Box<dyn Write + Send>, DatasetFile<'_>)> {
        Ok((Box::new(io::sink()), Box::new(|_| Ok(()))))
    }
}

impl<W: Write + Send> RecordWriter for Printed<W> {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        let checked = self.checker.as_mut().map_or(Ok(()), |checker| checker.write_lines(lines));
        self.print(lines).and(checked)
    }

    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        let checked = self.checker.as_mut().map_or(Ok(()), |checker| checker.write_rows(rows));
        mapjob_formats::rows_as_json(rows, |lines, _| self.print(lines)).and(checked)
    }

    fn misfits(&mut self) -> Option<&mut Misfits> {
        self.checker.as_mut()?.misfits()
    }

    fn finish(&mut self) -> Result<()> {
        self.to.flush()?;
        self.checker.as_mut().map_or(Ok(()), |checker| checker.finish())
    }
}

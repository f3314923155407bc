use std::io::Write;

use mapjob_mapper::{RecordBatch, RecordWriter};
use mapjob_model::Result;

/// A preview's output: the lines as the mapper gave them.
pub(super) struct Printed<W>(pub W);

impl<W: Write + Send> RecordWriter for Printed<W> {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        Ok(self.0.write_all(lines)?)
    }

    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        mapjob_formats::rows_as_json(rows, |lines, _| self.write_lines(lines))
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

use std::io::Write;

use mapjob_mapper::{RecordBatch, RecordWriter};
use mapjob_model::{Error, Reason, Result};

/// A preview's output: the lines as the mapper gave them.
pub(super) struct Printed<W>(pub W);

impl<W: Write + Send> RecordWriter for Printed<W> {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        Ok(self.0.write_all(lines)?)
    }

    fn write_rows(&mut self, _: &RecordBatch) -> Result<()> {
        Err(Error::new(Reason::BadOutput, "the input gave typed rows where text was asked for"))
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

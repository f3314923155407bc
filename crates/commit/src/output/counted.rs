use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mapjob_mapper::internal::Misfits;
use mapjob_mapper::{RecordBatch, RecordWriter, Reporter, ValueType};
use mapjob_model::Result;

/// Where an attempt's writers tell what they have done.
#[derive(Clone)]
pub struct OutputMeter {
    /// `outputBytes`.
    pub bytes: Arc<AtomicU64>,
    pub reporter: Reporter,
}

impl OutputMeter {
    fn count(&self, bytes: usize) {
        self.bytes.fetch_add(bytes as u64, Relaxed);
        self.reporter.progress();
    }
}

/// Counts bytes on their way to a file or a table.
pub struct Counted<W> {
    pub inner: W,
    pub meter: OutputMeter,
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&length| self.meter.count(length))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<W: RecordWriter> RecordWriter for Counted<W> {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        self.inner.write_lines(lines).map(|()| self.meter.count(lines.len()))
    }

    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        self.inner.write_rows(rows).map(|()| self.meter.count(mapjob_formats::typed::size_of(rows)))
    }

    fn columns(&self) -> Option<RecordBatch> {
        self.inner.columns()
    }

    fn finish(&mut self) -> Result<()> {
        self.inner.finish()
    }

    fn misfits(&mut self) -> Option<&mut Misfits> {
        self.inner.misfits()
    }

    fn row_type(&self) -> Option<ValueType> {
        self.inner.row_type()
    }
}

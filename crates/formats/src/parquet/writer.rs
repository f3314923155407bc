//! Takes typed rows, and under a declared schema JSON objects too, for Parquet output.

use std::io::Write;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use mapjob_mapper::internal::Misfits;
use mapjob_model::Result;
use mapjob_model::spec::OutputCompression;

use super::file::ParquetFile;
use crate::error::bad_output;
use crate::typed::{Declared, with_columns_of};
use crate::{RecordWriter, WriteOptions};

/// Lines are gathered up to this many bytes, since a mapper may print them one by one.
const BATCH_SIZE: usize = 256 << 10;

/// Where typed rows go. It gets at least one batch, and all have the same columns.
pub(crate) trait RowSink: Send {
    /// `numbers` has that of each row's record.
    fn write(&mut self, rows: &RecordBatch, numbers: &[u64], misfits: &mut Misfits) -> Result<()>;

    fn finish(&mut self) -> Result<()>;
}

pub(crate) struct ParquetWriter<S> {
    sink: S,
    declared: Option<Declared>,
    /// The columns of the first rows.
    schema: Option<SchemaRef>,
    is_partitioned: bool,
    count: u64,
    misfits: Misfits,
}

impl<S: RowSink> ParquetWriter<S> {
    pub fn new(options: &WriteOptions, sink: S) -> Self {
        let declared = (!options.columns.is_empty()).then(|| Declared::new(&options.columns, &options.optional_keys));
        let is_partitioned = !options.partition_by.is_empty();
        Self { sink, declared, schema: None, is_partitioned, count: 0, misfits: Misfits::default() }
    }

    fn write_gathered(&mut self) -> Result<()> {
        let Some(declared) = &mut self.declared else { return Ok(()) };
        let (rows, numbers) = declared.take()?;
        self.sink.write(&rows, &numbers, &mut self.misfits)
    }
}

impl<S: RowSink> RecordWriter for ParquetWriter<S> {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        let declared = self.declared.as_mut();
        let declared =
            declared.ok_or_else(|| bad_output("Parquet output of a mapper's lines needs `output.files.schema`"))?;
        declared.add_lines(lines, &mut self.count, &mut self.misfits)?;
        // A row that names no folder must be left out before its write returns.
        let may_refuse = self.is_partitioned && self.misfits.are_allowed();
        if may_refuse || declared.size >= BATCH_SIZE { self.write_gathered() } else { Ok(()) }
    }

    fn columns(&self) -> Option<RecordBatch> {
        self.declared.as_ref().map(Declared::columns)
    }

    fn misfits(&mut self) -> Option<&mut Misfits> {
        Some(&mut self.misfits)
    }

    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        if self.declared.as_ref().is_some_and(|declared| declared.size > 0) {
            self.write_gathered()?;
        }
        let first = self.count + 1;
        self.count += rows.num_rows() as u64;
        let (rows, numbers) = match &mut self.declared {
            Some(declared) => declared.convert(rows, first, &mut self.misfits)?,
            None => {
                let schema = self.schema.get_or_insert_with(|| rows.schema());
                (with_columns_of(schema, rows)?, (first..self.count + 1).collect())
            }
        };
        self.sink.write(&rows, &numbers, &mut self.misfits)
    }

    fn finish(&mut self) -> Result<()> {
        if self.declared.is_none() && self.schema.is_none() {
            self.sink.write(&RecordBatch::new_empty(Arc::new(Schema::empty())), &[], &mut self.misfits)?;
        }
        self.write_gathered()?;
        self.sink.finish()
    }

    fn schema(&self) -> Option<String> {
        let fields = self.schema.as_ref()?.fields().iter();
        Some(fields.map(|field| format!("{:?}: {}, ", field.name(), field.data_type())).collect())
    }
}

/// A split's only part.
pub(crate) struct OneFile {
    compression: OutputCompression,
    /// Waits here until the columns are known.
    sink: Option<Box<dyn Write + Send>>,
    file: Option<ParquetFile>,
}

impl OneFile {
    pub fn new(compression: OutputCompression, sink: Box<dyn Write + Send>) -> Self {
        Self { compression, sink: Some(sink), file: None }
    }

    fn file(&mut self) -> Result<&mut ParquetFile> {
        self.file.as_mut().ok_or_else(|| bad_output("the Parquet file could not be started"))
    }
}

impl RowSink for OneFile {
    fn write(&mut self, rows: &RecordBatch, _: &[u64], _: &mut Misfits) -> Result<()> {
        if let Some(sink) = self.sink.take() {
            self.file = Some(ParquetFile::new(self.compression, rows, sink)?);
        }
        self.file()?.write(rows)
    }

    fn finish(&mut self) -> Result<()> {
        self.file()?.finish()
    }
}

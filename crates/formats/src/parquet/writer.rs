//! Writes typed rows, or JSON objects under a declared schema, as one Parquet file.

use std::io::Write;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use mapjob_model::spec::OutputCompression;
use mapjob_model::{Error, Result};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::builders::Builder;
use super::failure::store_failure;
use super::types;
use crate::RecordWriter;
use crate::error::bad_output;
use crate::json::Objects;
use crate::schema::{Kind, with_columns_of};

/// A row group is held in memory until it is whole.
const ROW_GROUP_SIZE: usize = 32 << 20;
/// A column of distinct values is hashed in vain until its dictionary is this large, in every row group.
const DICTIONARY_SIZE: usize = 256 << 10;
/// Lines are gathered up to this many bytes, since a mapper may print them one by one.
const BATCH_SIZE: usize = 256 << 10;

type Sink = Box<dyn Write + Send>;

pub(crate) struct ParquetWriter {
    compression: OutputCompression,
    /// Waits here until the columns are known.
    sink: Option<Sink>,
    file: Option<(ArrowWriter<Sink>, SchemaRef)>,
    declared: Option<Declared>,
}

struct Declared {
    objects: Objects,
    builders: Vec<Builder>,
    schema: SchemaRef,
    /// The bytes of the lines in `builders`.
    size: usize,
}

impl ParquetWriter {
    pub fn new(compression: OutputCompression, columns: &[(String, Kind)], sink: Sink) -> Self {
        let declared = (!columns.is_empty()).then(|| {
            let (builders, fields): (_, Vec<_>) = columns.iter().map(|(name, kind)| Builder::new(name, kind)).unzip();
            Declared { objects: Objects::declared(columns), builders, schema: Arc::new(Schema::new(fields)), size: 0 }
        });
        Self { compression, sink: Some(sink), file: None, declared }
    }

    /// The file, which gets these columns if it has none yet.
    fn file(&mut self, schema: &SchemaRef) -> Result<&mut (ArrowWriter<Sink>, SchemaRef)> {
        if let Some(sink) = self.sink.take() {
            let properties = WriterProperties::builder()
                .set_compression(match self.compression {
                    OutputCompression::None => Compression::UNCOMPRESSED,
                    OutputCompression::Gzip => Compression::GZIP(GzipLevel::default()),
                    OutputCompression::Zstd => Compression::ZSTD(ZstdLevel::default()),
                })
                .set_max_row_group_bytes(Some(ROW_GROUP_SIZE))
                .set_dictionary_page_size_limit(DICTIONARY_SIZE)
                .set_statistics_enabled(EnabledStatistics::Chunk)
                .build();
            let options = ArrowWriterOptions::new()
                .with_properties(properties)
                .with_parquet_schema(types::for_encoding(schema).map_err(unwritable)?);
            let writer = ArrowWriter::try_new_with_options(sink, schema.clone(), options).map_err(unwritable)?;
            self.file = Some((writer, schema.clone()));
        }
        self.file.as_mut().ok_or_else(|| bad_output("the Parquet file could not be started"))
    }

    fn write_gathered(&mut self) -> Result<()> {
        let Some(Declared { builders, schema, size, .. }) = &mut self.declared else { return Ok(()) };
        *size = 0;
        let rows = RecordBatch::try_new(schema.clone(), builders.iter_mut().map(Builder::finish).collect());
        self.write_rows(&rows.map_err(unwritable)?)
    }
}

fn unwritable(error: impl std::error::Error + 'static) -> Error {
    store_failure(&error).unwrap_or_else(|| bad_output(format!("the rows cannot be written as Parquet: {error}")))
}

impl RecordWriter for ParquetWriter {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        let Some(Declared { objects, builders, size, .. }) = &mut self.declared else {
            return Err(bad_output("Parquet output of a mapper's lines needs `output.files.schema`"));
        };
        objects.read(lines, |column, kind, raw| builders[column].push(kind.parse(raw)?))?;
        *size += lines.len();
        if *size >= BATCH_SIZE { self.write_gathered() } else { Ok(()) }
    }

    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        let (writer, schema) = self.file(rows.schema_ref())?;
        writer.write(&with_columns_of(schema, rows)?).map_err(unwritable)
    }

    fn finish(&mut self) -> Result<()> {
        self.write_gathered()?;
        let (writer, _) = self.file(&Arc::new(Schema::empty()))?;
        writer.finish().map_err(unwritable)?;
        Ok(writer.inner_mut().flush()?)
    }

    fn schema(&self) -> Option<String> {
        let (_, schema) = self.file.as_ref().filter(|_| self.declared.is_none())?;
        Some(schema.fields().iter().map(|field| format!("{:?}: {}, ", field.name(), field.data_type())).collect())
    }
}

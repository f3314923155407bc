//! Encodes one Parquet file.

use std::collections::HashSet;
use std::hash::Hash;
use std::io::Write;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use foldhash::fast::RandomState;
use mapjob_model::spec::OutputCompression;
use mapjob_model::{Error, Result};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::failure::store_failure;
use super::types;
use crate::error::bad_output;

/// A row group is held in memory until it is whole.
const ROW_GROUP_SIZE: usize = 32 << 20;
/// A column of distinct values is hashed in vain until its dictionary is this large, in every row group.
const DICTIONARY_SIZE: usize = 256 << 10;
/// So many values with no repeat are likely drawn from more than a dictionary holds.
const FEWEST_DISTINCT: usize = 512;
/// After this many bytes of rows, a file is encoded on a thread of its own, while the next rows are read and mapped.
const THREAD_AFTER: usize = 1 << 20;
const QUEUED_BATCHES: usize = 8;

type Writer = Box<ArrowWriter<Box<dyn Write + Send>>>;

pub(crate) struct ParquetFile {
    /// `None` while the thread has it, and after a failure.
    writer: Option<Writer>,
    thread: Option<(SyncSender<RecordBatch>, JoinHandle<Result<Writer>>)>,
    given: usize,
    /// At least the bytes that the schema takes in the footer, and those that each row group adds.
    footer_sizes: [usize; 2],
}

impl ParquetFile {
    /// `first` has the columns, and tells which of them a dictionary would not help. It is not written.
    pub fn new(compression: OutputCompression, first: &RecordBatch, sink: Box<dyn Write + Send>) -> Result<Self> {
        let schema = first.schema_ref();
        let mut properties = WriterProperties::builder()
            .set_compression(match compression {
                OutputCompression::None => Compression::UNCOMPRESSED,
                OutputCompression::Gzip => Compression::GZIP(GzipLevel::default()),
                OutputCompression::Zstd => Compression::ZSTD(ZstdLevel::default()),
            })
            .set_max_row_group_bytes(Some(ROW_GROUP_SIZE))
            .set_dictionary_page_size_limit(DICTIONARY_SIZE)
            .set_statistics_enabled(EnabledStatistics::Chunk);
        for (field, _) in schema.fields().iter().zip(first.columns()).filter(|(_, values)| are_distinct(values)) {
            properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
        }
        let stored = types::for_encoding(schema).map_err(unwritable)?;
        let paths: usize =
            stored.columns().iter().map(|leaf| leaf.path().string().len() + 80 * leaf.path().parts().len()).sum();
        let footer_sizes = [512 + 3 * paths, 64 + paths + 320 * stored.num_columns()];
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_parquet_schema(stored);
        let writer = ArrowWriter::try_new_with_options(sink, schema.clone(), options).map_err(unwritable)?;
        Ok(Self { writer: Some(Box::new(writer)), thread: None, given: 0, footer_sizes })
    }

    /// The rows may be encoded later. Their failure then comes from a later call.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let size = rows.get_array_memory_size();
        self.given = self.given.saturating_add(size);
        // Rows that are large by themselves are not queued, so that memory stays bounded.
        if self.given < THREAD_AFTER || size > 2 * THREAD_AFTER {
            return self.write_now(rows);
        }
        if let Some(mut writer) = self.writer.take() {
            let (queue, batches) = sync_channel::<RecordBatch>(QUEUED_BATCHES);
            let encode =
                move || batches.iter().try_for_each(|rows| writer.write(&rows)).map_err(unwritable).map(|()| writer);
            self.thread = Some((queue, std::thread::Builder::new().name("parquet".into()).spawn(encode)?));
        }
        match &self.thread {
            Some((queue, _)) if queue.send(rows.clone()).is_ok() => Ok(()),
            _ => self.write_now(rows),
        }
    }

    pub fn write_now(&mut self, rows: &RecordBatch) -> Result<()> {
        self.writer()?.write(rows).map_err(unwritable)
    }

    /// At least the file's size if it ended now. It is closer after [`Self::end_row_group`].
    pub fn size(&mut self) -> Result<u64> {
        let [schema, group] = self.footer_sizes;
        let writer = self.writer()?;
        let pages = writer.bytes_written() + writer.in_progress_size();
        Ok((pages + pages / 200 + schema + group * (writer.flushed_row_groups().len() + 1)) as u64)
    }

    pub fn end_row_group(&mut self) -> Result<()> {
        self.writer()?.flush().map_err(unwritable)
    }

    pub fn finish(&mut self) -> Result<()> {
        let writer = self.writer()?;
        writer.finish().map_err(unwritable)?;
        Ok(writer.inner_mut().flush()?)
    }

    /// Waits until the thread, if there is one, has encoded all that it was given.
    fn writer(&mut self) -> Result<&mut Writer> {
        let gave_up = || bad_output("the Parquet encoder gave up");
        if let Some((queue, thread)) = self.thread.take() {
            drop(queue);
            self.writer = Some(thread.join().map_err(|_| gave_up())??);
        }
        self.writer.as_mut().ok_or_else(gave_up)
    }
}

impl Drop for ParquetFile {
    /// The upload must not outlive its attempt.
    fn drop(&mut self) {
        drop(self.writer());
    }
}

/// Whether they are many, and no two are the same.
fn are_distinct(values: &ArrayRef) -> bool {
    fn all_differ<T: Hash + Eq>(values: impl ExactSizeIterator<Item = T>) -> bool {
        let mut seen = HashSet::<T, RandomState>::default();
        values.len() >= FEWEST_DISTINCT && values.take(4 * FEWEST_DISTINCT).all(|value| seen.insert(value))
    }
    match values.data_type() {
        DataType::Utf8 => all_differ(values.as_string::<i32>().iter()),
        DataType::Binary => all_differ(values.as_binary::<i32>().iter()),
        other if other.primitive_width() == Some(8) => {
            all_differ(values.to_data().buffer::<u64>(0)[..values.len()].iter())
        }
        _ => false,
    }
}

fn unwritable(error: impl std::error::Error + 'static) -> Error {
    store_failure(&error).unwrap_or_else(|| bad_output(format!("the rows cannot be written as Parquet: {error}")))
}

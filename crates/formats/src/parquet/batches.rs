//! Decodes the chosen columns, a row group at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use mapjob_model::Result;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData};

use super::chunks::Chunks;
use super::failure::damaged;
use super::hints::{self, Hint};
use super::types::{self, map_leaves};
use crate::Shape;

const MAX_BATCH_ROWS: u64 = 2048;

pub(super) struct Batches {
    pub metadata: ArrowReaderMetadata,
    pub chunks: Chunks,
    pub mask: ProjectionMask,
    /// The groups to read, each with the number in the file of its first row.
    pub groups: VecDeque<(usize, u64)>,
    pub next_row: u64,
    /// The current group's decoder, and how many rows the footer still promises for it.
    pub decoder: Option<(ParquetRecordBatchReader, i64)>,
    pub wanted_to: u64,
    pub batch_bytes: u64,
}

impl Batches {
    /// The next rows, at least one.
    pub fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some((decoder, promised)) = &mut self.decoder {
                match decoder.next().transpose().map_err(|error| self.chunks.explain(error))? {
                    Some(batch) if (1..=*promised).contains(&(batch.num_rows() as i64)) => {
                        *promised -= batch.num_rows() as i64;
                        self.next_row = self.next_row.saturating_add(batch.num_rows() as u64);
                        return Ok(Some(batch));
                    }
                    None if *promised == 0 => self.decoder = None,
                    _ => return Err(damaged("a row group does not have as many rows as the footer says")),
                }
            }
            let Some((group, first_row)) = self.groups.pop_front() else { return Ok(None) };
            self.next_row = first_row;
            self.open_group(group)?;
        }
    }

    fn open_group(&mut self, index: usize) -> Result<()> {
        let group = self.metadata.metadata().row_group(index);
        if group.num_rows() == 0 {
            return Ok(());
        }
        let columns = || group.columns().iter().enumerate().filter(|(leaf, _)| self.mask.leaf_included(*leaf));
        let ranges = columns().map(|(_, column)| column.byte_range()).map(|(start, length)| start..start + length);
        self.chunks.select(ranges.collect(), self.wanted_to)?;

        let decoded = |column: &ColumnChunkMetaData| {
            let text = column.unencoded_byte_array_data_bytes().unwrap_or(0);
            column.uncompressed_size().max(text).max(column.num_values().saturating_mul(4)) as f64
        };
        let row_size = columns().map(|(_, column)| decoded(column)).sum::<f64>() / group.num_rows() as f64;
        let batch_rows = ((self.batch_bytes as f64 / row_size) as u64).clamp(1, MAX_BATCH_ROWS);
        let decoder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.chunks.clone(), self.metadata.clone())
            .with_row_groups(vec![index])
            .with_projection(self.mask.clone())
            .with_batch_size(batch_rows as usize)
            .build();
        self.decoder = Some((decoder.map_err(|error| self.chunks.explain(error))?, group.num_rows()));
        Ok(())
    }
}

/// The footer with only the row groups `groups`, and the Arrow types to decode its columns to.
pub(super) fn arrow_metadata(
    footer: &ParquetMetaData,
    groups: Range<usize>,
    shape: Shape,
) -> Result<ArrowReaderMetadata, ParquetError> {
    let (file, groups) = (footer.file_metadata(), footer.row_groups()[groups].to_vec());
    let source_schema = file.schema_descr();
    let hints = hints::read(file);
    let (schema, marks) = types::for_decoding(source_schema, &hints)?;
    // Typed rows keep all that an Arrow writer noted, such as time zones. JSON needs only what changes a meaning.
    let notes = file.key_value_metadata().filter(|_| shape == Shape::Rows).cloned();
    let rows = groups.iter().map(|group| group.num_rows()).sum();
    let file = FileMetaData::new(file.version(), rows, None, notes, Arc::new(schema), None);
    let footer = Arc::new(ParquetMetaData::new(file, groups));

    let (mut marks, mut hints, mut leaves) = (marks.into_iter(), hints.into_iter(), source_schema.columns().iter());
    let inferred = ArrowReaderMetadata::try_new(footer.clone(), ArrowReaderOptions::new())?;
    let fields = map_leaves(inferred.schema().fields(), &mut |field: Field| {
        let holds_days = leaves.next().is_some_and(|leaf| leaf.physical_type() == parquet::basic::Type::INT32);
        let field = match hints.next().flatten() {
            Some(Hint::Type(noted)) if shape != Shape::Rows => field.with_data_type(noted),
            _ => field,
        };
        let field = match field.data_type() {
            // pyarrow notes this type on plain dates, and it would be written as integers.
            DataType::Date64 if holds_days => field.with_data_type(DataType::Date32),
            _ if shape == Shape::Rows => field,
            // Views point into the pages, so a long value that a dictionary repeats is held once.
            DataType::Utf8 => field.with_data_type(DataType::Utf8View),
            DataType::Binary => field.with_data_type(DataType::BinaryView),
            _ => field,
        };
        match marks.next().flatten() {
            Some(mark) => mark.on(field),
            None => field,
        }
    });
    ArrowReaderMetadata::try_new(footer, ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields))))
}

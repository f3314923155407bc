//! The rows of the row groups that start in a range.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use mapjob_model::Result;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::LogicalType;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData};
use parquet::schema::types::Type;

use super::chunks::Chunks;
use super::failure::{damaged, guarded};
use super::hints::Hint;
use super::types::map_leaves;
use super::{footer, hints, types};
use crate::error::{corrupt, first_repeat, no_such_column};
use crate::{BadRecord, Block, Key, Keys, ReadOptions, RecordReader, Records, Shape, Source, json};

/// A file up to this size is fetched in one request.
const SMALL_FILE: u64 = 1 << 20;
const MAX_BATCH_ROWS: u64 = 2048;

pub(crate) struct ParquetReader {
    batches: Batches,
    /// The columns of [`Shape::Rows`], or `None` for text.
    typed: Option<SchemaRef>,
    owes_columns: bool,
    /// The rows that are still to be written as JSON.
    pending: Option<RecordBatch>,
    /// The number in the file of the next row.
    row_number: u64,
    text: Vec<u8>,
    block_size: usize,
    max_length: usize,
}

/// Decodes the chosen columns, a row group at a time.
struct Batches {
    metadata: ArrowReaderMetadata,
    chunks: Chunks,
    mask: ProjectionMask,
    /// Where each chosen column is among the decoded ones, which come in the file's order.
    order: Vec<usize>,
    groups: VecDeque<usize>,
    /// The current group's decoder, and how many rows the footer still promises for it.
    decoder: Option<(ParquetRecordBatchReader, i64)>,
    wanted_to: u64,
    batch_bytes: u64,
}

impl ParquetReader {
    pub fn open(options: &ReadOptions, source: Arc<dyn Source>, range: Range<u64>, shape: Shape) -> Result<Self> {
        guarded(|| {
            let size = source.size();
            let is_small = size <= SMALL_FILE && range == (0..size);
            let source = if is_small { Arc::new(footer::fetch(&*source, 0..size)?) } else { source };
            let metadata = footer::read(&*source)?;
            let starts: Vec<u64> = footer::group_starts(&metadata, size).collect();
            let [first, end] = [range.start, range.end].map(|edge| starts.partition_point(|&start| start < edge));
            let row_number = metadata.row_groups()[..first].iter().map(|group| group.num_rows() as u64).sum();
            let metadata = arrow_metadata(&metadata, first..end, shape).map_err(damaged)?;

            let chosen = choose(metadata.schema(), &options.files.columns)?;
            let roots = metadata.parquet_schema().root_schema().get_fields();
            chosen.iter().try_for_each(|&column| refuse_variant(&roots[column]))?;
            let schema = metadata.schema().project(&chosen).map_err(damaged)?;
            let typed = Arc::new(Schema::new(map_leaves(schema.fields(), &mut types::without_int96)));
            let mut sorted = chosen.clone();
            sorted.sort_unstable();
            let batches = Batches {
                mask: ProjectionMask::roots(metadata.parquet_schema(), chosen.iter().copied()),
                order: chosen.iter().map(|column| sorted.partition_point(|other| other < column)).collect(),
                wanted_to: if chosen.len() == metadata.schema().fields().len() { range.end } else { 0 },
                metadata,
                chunks: Chunks::new(source),
                groups: (0..end - first).collect(),
                decoder: None,
                batch_bytes: 4 * options.block_size as u64,
            };
            Ok(Self {
                batches,
                typed: (shape == Shape::Rows).then_some(typed),
                owes_columns: true,
                pending: None,
                row_number,
                text: Vec::new(),
                block_size: options.block_size,
                max_length: options.max_record_size(),
            })
        })
    }

    fn next_rows(&mut self, schema: SchemaRef) -> Result<Option<RecordBatch>> {
        if std::mem::take(&mut self.owes_columns) {
            return Ok(Some(RecordBatch::new_empty(schema)));
        }
        let Some(batch) = self.batches.next()? else { return Ok(None) };
        let columns = batch.columns().iter().zip(schema.fields());
        let columns = columns.map(|(column, field)| types::convert_int96(column, field)).collect::<Result<_>>()?;
        RecordBatch::try_new(schema, columns).map(Some).map_err(damaged)
    }

    /// Writes about a block of rows to `text`, and counts them. A row that is too long comes alone.
    fn next_text(&mut self) -> Result<usize> {
        self.text.clear();
        let batch = match self.pending.take() {
            Some(batch) => batch,
            None => match self.batches.next()? {
                Some(batch) => batch,
                None => return Ok(0),
            },
        };
        let encode = json::row_encoder(&batch)?;
        let mut count = 0;
        while count < batch.num_rows() && self.text.len() < self.block_size {
            let start = self.text.len();
            encode(count, &mut self.text);
            let is_long = self.text.len() - start > self.max_length;
            if is_long && count > 0 {
                self.text.truncate(start);
                break;
            }
            self.text.push(b'\n');
            count += 1;
            if is_long {
                break;
            }
        }
        self.pending = (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
        Ok(count)
    }
}

impl RecordReader for ParquetReader {
    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        if let Some(schema) = self.typed.clone() {
            return Ok(guarded(|| self.next_rows(schema))?.map(Block::Rows));
        }
        let (first, count) = (self.row_number, guarded(|| self.next_text())? as u64);
        self.row_number = first.saturating_add(count);
        Ok(match count {
            0 => None,
            1 if self.text.len() - 1 > self.max_length => {
                Some(Block::Bad(BadRecord::too_long(Key::Number(first), &self.text, self.max_length)))
            }
            _ => {
                Some(Block::Text(Records { bytes: &self.text, terminator: b"\n", count, keys: Keys::RowsFrom(first) }))
            }
        })
    }

    fn total_records(&self) -> Option<u64> {
        self.batches.metadata.metadata().file_metadata().num_rows().try_into().ok()
    }
}

impl Batches {
    /// The next rows, at least one.
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some((decoder, promised)) = &mut self.decoder {
                match decoder.next().transpose().map_err(|error| self.chunks.explain(error))? {
                    Some(batch) if (1..=*promised).contains(&(batch.num_rows() as i64)) => {
                        *promised -= batch.num_rows() as i64;
                        return batch.project(&self.order).map(Some).map_err(damaged);
                    }
                    None if *promised == 0 => self.decoder = None,
                    _ => return Err(damaged("a row group does not have as many rows as the footer says")),
                }
            }
            let Some(group) = self.groups.pop_front() else { return Ok(None) };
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
fn arrow_metadata(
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

/// A VARIANT would come out as the encoded bytes of its parts, which look like data and are not its value.
fn refuse_variant(column: &Type) -> Result<()> {
    fn holds_variant(node: &Type) -> bool {
        matches!(node.get_basic_info().logical_type_ref(), Some(LogicalType::Variant(_)))
            || node.is_group() && node.get_fields().iter().any(|field| holds_variant(field))
    }
    if !holds_variant(column) {
        return Ok(());
    }
    Err(corrupt(format!(
        "column {:?} holds Parquet's VARIANT type, which is not read; write it as JSON, or leave it out of `columns`",
        column.name()
    )))
}

/// The places of the chosen columns, or of all.
fn choose(schema: &Schema, chosen: &[String]) -> Result<Vec<usize>> {
    let names = || schema.fields().iter().map(|field| field.name().as_str());
    if let Some(name) = first_repeat(names().filter(|name| chosen.is_empty() || chosen.iter().any(|c| c == name))) {
        return Err(corrupt(format!("two columns are named {name:?}; choose others with `columns`")));
    }
    if chosen.is_empty() {
        return Ok((0..schema.fields().len()).collect());
    }
    chosen.iter().map(|name| schema.index_of(name).map_err(|_| no_such_column(name, names()))).collect()
}

//! The rows of the row groups that start in a range.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use mapjob_model::Result;
use parquet::arrow::ProjectionMask;
use parquet::basic::LogicalType;
use parquet::schema::types::Type;

use super::batches::{Batches, arrow_metadata};
use super::calendar::LegacyCalendar;
use super::chunks::Chunks;
use super::failure::{damaged, guarded};
use super::range_index::RangeIndex;
use super::types::map_leaves;
use super::{footer, statistics, types};
use crate::error::corrupt;
use crate::file_split::FileSplit;
use crate::projection::Column;
use crate::source::fetch;
use crate::{BadRecord, Block, FileColumns, Key, Keys, RecordReader, Records, Shape, ValueType, json, typed};

/// A file up to this size is fetched in one request.
const SMALL_FILE: u64 = 1 << 20;
/// The JSON of a row is taken to be at most so many times as large as the arrays of its whole batch.
const JSON_GROWTH: usize = 8;

pub(crate) struct ParquetReader {
    batches: Batches,
    shape: Shape,
    /// The columns to give. A stored one is a place among the decoded ones, which come in the file's order. The
    /// place after them is that of `index`.
    columns: Vec<Column>,
    schema: SchemaRef,
    /// For [`Shape::Rows`], the decoded columns with no INT96.
    writable: Fields,
    owes_columns: bool,
    /// See [`crate::ReadOptions::offering_rows`].
    offers_rows: bool,
    /// The rows that are still to be written as JSON.
    pending: Option<RecordBatch>,
    /// The number in the file of the first row of `pending`, or of the last typed rows.
    row_number: u64,
    total_rows: u64,
    index: Option<RangeIndex>,
    calendar: Option<LegacyCalendar>,
    text: Vec<u8>,
    block_size: usize,
    max_length: usize,
}

impl ParquetReader {
    pub fn open(mut split: FileSplit<'_>) -> Result<Self> {
        let size = split.source.size();
        if size <= SMALL_FILE && split.range == (0..size) {
            split.source = Arc::new(fetch(&*split.source, 0..size)?);
        }
        guarded(|| Self::from_footer(split))
    }

    pub fn inspect(whole: FileSplit<'_>) -> Result<FileColumns> {
        let Self { batches, schema, .. } = guarded(|| Self::from_footer(whole))?;
        let footer = batches.metadata.metadata();
        let row_groups = footer.num_row_groups();
        Ok(FileColumns {
            schema,
            has_rows: footer.file_metadata().num_rows() > 0,
            row_groups,
            ruled_out: row_groups - batches.groups.len(),
        })
    }

    fn from_footer(FileSplit { options, name, source, range, shape, .. }: FileSplit<'_>) -> Result<Self> {
        let projection = &options.projection;
        let metadata = footer::read(&*source, projection.pushdown.predicate.is_some())?;
        let starts: Vec<u64> = footer::group_starts(&metadata, source.size()).collect();
        let [first, end] = [range.start, range.end].map(|edge| starts.partition_point(|&start| start < edge));
        let mut row_number = metadata.row_groups()[..first].iter().map(|group| group.num_rows() as u64).sum();
        let has_rows = metadata.row_groups().iter().any(|group| group.num_rows() != 0);
        let index = RangeIndex::of(metadata.file_metadata());
        let calendar = LegacyCalendar::of(metadata.file_metadata());
        let metadata = arrow_metadata(&metadata, first..end, shape).map_err(damaged)?;

        let stored = metadata.schema().fields();
        let own = stored.iter().map(|field| &**field).chain(index.as_ref().map(|index| &index.field));
        let arranged = match projection.arrange_without_rows().filter(|_| !has_rows) {
            Some(united) => united,
            // JSON needs no columns where there are no rows.
            None if !has_rows && shape != Shape::Rows => Vec::new(),
            None => projection.arrange(name, &own.map(|field| field.name().as_str()).collect::<Vec<_>>())?,
        };
        let (mut groups, mut total_rows) = (VecDeque::new(), 0_u64);
        for (number, group) in metadata.metadata().row_groups().iter().enumerate() {
            let bounds = |place: usize| {
                let field = stored.get(place)?;
                let bounds = statistics::bounds(group, field, projection.pushdown.predicate.as_ref()?)?;
                calendar.as_ref().is_none_or(|calendar| calendar.keeps(field, &bounds)).then_some(bounds)
            };
            if !projection.rules_out(&arranged, bounds) {
                groups.push_back((number, row_number));
                total_rows = total_rows.saturating_add(group.num_rows() as u64);
            }
            row_number = u64::saturating_add(row_number, group.num_rows() as u64);
        }

        let place_of = |(_, column): &(_, Column)| if let Column::Stored(place) = column { Some(*place) } else { None };
        let mut chosen: Vec<usize> =
            arranged.iter().filter_map(place_of).filter(|place| *place < stored.len()).collect();
        chosen.sort_unstable();
        let roots = metadata.parquet_schema().root_schema().get_fields();
        chosen.iter().try_for_each(|&column| refuse_variant(&roots[column]))?;
        let decoded: Fields = chosen.iter().map(|&place| stored[place].clone()).collect();
        let writable = if shape == Shape::Rows { map_leaves(&decoded, &mut types::without_int96) } else { decoded };
        let united = projection.united_types.as_ref().filter(|_| shape == Shape::Rows);
        let column = |(name, column): (String, Column)| {
            let (field, column) = match column {
                Column::Stored(place) => {
                    let place = chosen.partition_point(|&other| other < place);
                    let index = || index.as_ref().map(|index| Arc::new(index.field.clone()));
                    let field = writable.get(place).cloned().or_else(index);
                    (field.expect("a column that is not decoded is the index"), Column::Stored(place))
                }
                constant => (Arc::new(Field::new(&name, DataType::Utf8, true)), constant),
            };
            (united.and_then(|united| united.fields().find(&name)).map_or(field, |(_, field)| field.clone()), column)
        };
        let (fields, columns): (Vec<_>, _) = arranged.into_iter().map(column).unzip();
        let reads_all = chosen.len() == stored.len() && groups.len() == end - first;
        let batches = Batches {
            mask: ProjectionMask::roots(metadata.parquet_schema(), chosen),
            wanted_to: if reads_all { range.end } else { 0 },
            metadata,
            chunks: Chunks::new(source),
            groups,
            next_row: 0,
            decoder: None,
            batch_bytes: 4 * options.block_size as u64,
        };
        Ok(Self {
            batches,
            shape,
            columns,
            schema: Arc::new(Schema::new(fields)),
            writable,
            owes_columns: shape == Shape::Rows,
            offers_rows: options.offers_rows,
            pending: None,
            row_number: 0,
            total_rows,
            index,
            calendar,
            text: Vec::new(),
            block_size: options.block_size,
            max_length: options.max_record_size(),
        })
    }

    fn next_rows(&mut self) -> Result<Option<RecordBatch>> {
        if std::mem::take(&mut self.owes_columns) {
            return Ok(Some(RecordBatch::new_empty(self.schema.clone())));
        }
        let Some(batch) = self.batches.next()? else { return Ok(None) };
        let count = batch.num_rows();
        self.row_number = self.batches.next_row.saturating_sub(count as u64);
        let columns = self.columns.iter().zip(self.schema.fields()).map(|(column, field)| match column {
            Column::Stored(place) => self.stored(&batch, *place, field),
            Column::Constant(None) => Ok(new_null_array(field.data_type(), count)),
            Column::Constant(value) => Ok(typed::repeated(value.as_deref(), count)),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let rows = RecordBatch::try_new_with_options(self.schema.clone(), columns.collect::<Result<_>>()?, &options);
        rows.map(Some).map_err(damaged)
    }

    /// One of the file's own columns, with the type of `field`.
    fn stored(&self, batch: &RecordBatch, place: usize, field: &Field) -> Result<ArrayRef> {
        if let Some(index) = self.index.as_ref().filter(|_| place == self.writable.len()) {
            return typed::convert(&index.values(self.row_number..self.batches.next_row), &index.field, field);
        }
        let decoded = match &self.calendar {
            Some(calendar) => calendar.rebase(batch.column(place), batch.schema_ref().field(place))?,
            None => batch.column(place).clone(),
        };
        let own = &self.writable[place];
        typed::convert(&types::convert_int96(&decoded, own)?, own, field)
    }

    /// Writes about a block of rows to `text`, and counts them. A row that is too long comes alone.
    fn next_text(&mut self) -> Result<usize> {
        self.text.clear();
        let batch = match self.pending.take() {
            Some(batch) => batch,
            None => match self.next_rows()? {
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
        if self.shape == Shape::Rows {
            return Ok(guarded(|| self.next_rows())?.map(Block::Rows));
        }
        if self.offers_rows && self.pending.is_none() {
            let Some(rows) = guarded(|| self.next_rows())? else { return Ok(None) };
            // Only its JSON tells whether a row is too long.
            if typed::size_of(&rows) < self.max_length / JSON_GROWTH {
                json::column_encoders(&rows)?;
                return Ok(Some(Block::Rows(rows)));
            }
            self.pending = Some(rows);
        }
        let count = guarded(|| self.next_text())? as u64;
        let first = self.row_number;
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
        Some(self.total_rows)
    }

    fn row_type(&self) -> Option<ValueType> {
        Some(json::row_type(self.schema.fields()))
    }

    fn keys_of_rows(&self) -> Option<Keys<'_>> {
        Some(Keys::RowsFrom(self.row_number))
    }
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

//! Parquet in a dataset.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, Fields, Schema, SchemaRef};
use arrow_select::interleave::interleave_record_batch;
use mapjob_mapper::internal::Misfits;
use mapjob_model::{Error, Result};

use super::partitions::{Held, Partitions};
use super::pieces::Part;
use crate::error::bad_output;
use crate::json::encoder;
use crate::parquet::{ParquetFile, RowSink};
use crate::typed::{column_names, convert, plain, plain_size};
use crate::{WriteOptions, read_arrow_stream, write_arrow_stream};

/// A partition's rows are taken out of the batches in runs of about this many bytes.
const RUN: usize = 512 << 10;

/// The batches stay whole, since a batch for each partition of each would be mostly overhead.
pub(crate) struct HeldRows {
    options: WriteOptions,
    /// The columns of the parts, once they are known. Their types are plain, so that rows can leave their batches.
    schema: SchemaRef,
    /// Where the columns of `partitionBy`, and those of the parts, are in the rows that come.
    places: Option<[Vec<usize>; 2]>,
    batches: Vec<RecordBatch>,
    /// For each partition, the batch and the row of each of its rows.
    partitions: Vec<Vec<(u32, u32)>>,
    rows: usize,
    size: usize,
}

impl HeldRows {
    pub fn new(options: &WriteOptions) -> Self {
        let (schema, batches, partitions) = (Arc::new(Schema::empty()), Vec::new(), Vec::new());
        Self { options: options.clone(), schema, places: None, batches, partitions, rows: 0, size: 0 }
    }

    /// The places of the columns of `partitionBy`, and the rows without them.
    fn divide(&mut self, rows: &RecordBatch) -> Result<(Vec<usize>, RecordBatch)> {
        let fields = rows.schema_ref().fields();
        let [keys, others] = match &mut self.places {
            Some(places) => places,
            unknown => {
                let keys = self.options.partition_places(&column_names(rows).collect::<Vec<_>>())?;
                let others: Vec<_> = (0..fields.len()).filter(|place| !keys.contains(place)).collect();
                self.schema =
                    Arc::new(Schema::new(others.iter().map(|&place| plain(&fields[place])).collect::<Fields>()));
                unknown.insert([keys, others])
            }
        };
        let columns =
            others.iter().zip(self.schema.fields()).map(|(&at, to)| convert(rows.column(at), &fields[at], to));
        let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        let rest = RecordBatch::try_new_with_options(self.schema.clone(), columns.collect::<Result<_>>()?, &options);
        Ok((keys.clone(), rest.map_err(undivided)?))
    }

    fn row_size(&self) -> usize {
        self.size.div_ceil(self.rows.max(1)).max(1)
    }
}

fn undivided(error: ArrowError) -> Error {
    bad_output(format!("the rows cannot be divided among files: {error}"))
}

impl Held for HeldRows {
    type Rows = RecordBatch;
    type Part = ParquetPart;

    fn begin(&self, sink: Box<dyn Write + Send>) -> Result<ParquetPart> {
        let file = ParquetFile::new(self.options.compression, &RecordBatch::new_empty(self.schema.clone()), sink)?;
        Ok(ParquetPart { file, limit: self.options.max_file_size })
    }

    fn size(&self) -> usize {
        self.size + self.rows * 12
    }

    fn size_of(&self, partition: usize) -> usize {
        self.partitions.get(partition).map_or(0, Vec::len) * self.row_size()
    }

    fn read(&self, partition: usize, each: &mut dyn FnMut(&RecordBatch) -> Result<()>) -> Result<()> {
        let places = self.partitions.get(partition).map_or(&[][..], Vec::as_slice);
        for run in places.chunks(RUN.div_ceil(self.row_size())) {
            let (mut batches, mut rows) = (Vec::new(), Vec::with_capacity(run.len()));
            for neighbours in run.chunk_by(|one, next| one.0 == next.0) {
                rows.extend(neighbours.iter().map(|&(_, row)| (batches.len(), row as usize)));
                batches.push(&self.batches[neighbours[0].0 as usize]);
            }
            each(&interleave_record_batch(&batches, &rows).map_err(undivided)?)?;
        }
        Ok(())
    }

    fn clear(&mut self) {
        (self.batches, self.partitions, self.rows, self.size) = Default::default();
    }

    fn to_bytes(rows: &RecordBatch, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut bytes = Vec::with_capacity(rows.get_array_memory_size());
        write_arrow_stream(std::slice::from_ref(rows), &mut bytes).and_then(|()| each(&bytes))
    }

    fn from_bytes(bytes: &[u8], each: &mut dyn FnMut(&RecordBatch) -> Result<()>) -> Result<()> {
        read_arrow_stream(bytes)?.iter().try_for_each(each)
    }
}

impl RowSink for Partitions<'_, HeldRows> {
    fn write(&mut self, rows: &RecordBatch, numbers: &[u64], misfits: &mut Misfits) -> Result<()> {
        // A split whose files were all empty has no columns either.
        if rows.num_columns() == 0 && rows.num_rows() == 0 {
            return Ok(());
        }
        let (keys, rest) = self.held.divide(rows)?;
        match keys.is_empty() {
            _ if rows.num_rows() == 0 => return Ok(()),
            true => return self.write_directly(&rest),
            false => {}
        }
        let encoders = keys.iter().map(|&place| encoder(rows.schema_ref().field(place), rows.column(place)));
        let encoders: Vec<_> = encoders.collect::<Result<_>>()?;
        let (held, mut values) = (&mut self.held, vec![Vec::new(); keys.len()]);
        for (row, number) in numbers.iter().enumerate() {
            for (encode, value) in encoders.iter().zip(&mut values) {
                value.clear();
                encode(row, value);
            }
            let partition = match self.folders.find(&values) {
                Ok(partition) => partition,
                Err(refusal) => {
                    refusal.settle(*number, misfits)?;
                    continue;
                }
            };
            if partition >= held.partitions.len() {
                held.partitions.resize(partition + 1, Vec::new());
            }
            held.partitions[partition].push((held.batches.len() as u32, row as u32));
        }
        (held.rows, held.size) = (held.rows + rest.num_rows(), held.size + rest.get_array_memory_size());
        held.batches.push(rest);
        self.make_room()
    }

    fn finish(&mut self) -> Result<()> {
        self.write_all()
    }
}

pub(crate) struct ParquetPart {
    file: ParquetFile,
    limit: Option<u64>,
}

impl Part<RecordBatch> for ParquetPart {
    fn write(&mut self, rows: &RecordBatch, first: usize, is_empty: bool) -> Result<(u64, Option<usize>)> {
        let Some(limit) = self.limit else { return self.file.write(rows).map(|()| (rows.num_rows() as u64, None)) };
        let (mut start, mut is_measured) = (first, false);
        while start < rows.num_rows() {
            let room = limit.saturating_sub(self.file.size()?);
            let size =
                |count| rows.columns().iter().map(|column| plain_size(column, start..start + count)).sum::<usize>();
            let mut counts =
                std::iter::successors(Some(rows.num_rows() - start), |count| (*count > 1).then_some(count / 2));
            match counts.find(|&count| size(count) as u64 <= room).or((is_empty && start == first).then_some(1)) {
                Some(count) => {
                    self.file.write_now(&rows.slice(start, count))?;
                    (start, is_measured) = (start + count, false);
                }
                None => {
                    // Open pages are counted at their size before compression, so there may be room after all.
                    self.file.end_row_group()?;
                    if std::mem::replace(&mut is_measured, true) || self.file.size()? > limit - limit / 5 {
                        return Ok(((start - first) as u64, Some(start)));
                    }
                }
            }
        }
        Ok(((start - first) as u64, None))
    }

    fn finish(&mut self) -> Result<()> {
        self.file.finish()
    }
}

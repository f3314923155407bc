//! Lines and CSV in a dataset.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::RecordBatch;
use mapjob_mapper::internal::Misfits;
use mapjob_model::Result;
use mapjob_model::spec::{Format, OutputCompression};

use super::partitions::{Held, Partitions};
use super::pieces::Part;
use crate::codec::Compressor;
use crate::json::{members, twice};
use crate::refusal::Refusal;
use crate::text_sink::TextSink;
use crate::{RecordWriter, WriteOptions};

/// A partition's rows are held in runs of about this many bytes, so that none is copied as it grows.
const RUN: usize = 256 << 10;

pub(crate) struct HeldText {
    options: WriteOptions,
    header: Vec<u8>,
    partitions: Vec<Vec<Vec<u8>>>,
    size: usize,
}

impl HeldText {
    pub fn new(options: &WriteOptions) -> Self {
        Self { options: options.clone(), header: Vec::new(), partitions: Vec::new(), size: 0 }
    }

    fn push(&mut self, partition: usize, rows: &[u8]) {
        if partition >= self.partitions.len() {
            self.partitions.resize(partition + 1, Vec::new());
        }
        let runs = &mut self.partitions[partition];
        match runs.last_mut() {
            Some(run) if run.len() + rows.len() <= run.capacity().max(RUN / 2) => {
                self.size -= run.capacity();
                run.extend_from_slice(rows);
            }
            last => {
                let capacity = if last.is_some() { RUN } else { 0 };
                runs.push(Vec::with_capacity(capacity));
                runs.last_mut().expect("it was just added").extend_from_slice(rows);
            }
        }
        self.size += runs.last().map_or(0, Vec::capacity);
    }
}

impl Held for HeldText {
    type Rows = [u8];
    type Part = TextPart;

    fn begin(&self, sink: Box<dyn Write + Send>) -> Result<TextPart> {
        let (WriteOptions { compression, max_file_size, .. }, stored) = (&self.options, Arc::<AtomicU64>::default());
        let mut part = TextPart {
            file: Compressor::new(*compression, Box::new(Measured(sink, stored.clone())))?,
            is_csv: self.options.format == Format::Csv,
            is_compressed: *compression != OutputCompression::None,
            limit: max_file_size.unwrap_or(u64::MAX),
            stored,
            size: self.header.len() as u64,
        };
        part.file.write(&self.header).map(|()| part)
    }

    fn size(&self) -> usize {
        self.size
    }

    fn size_of(&self, partition: usize) -> usize {
        self.partitions.get(partition).into_iter().flatten().map(Vec::len).sum()
    }

    fn read(&self, partition: usize, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.partitions.get(partition).into_iter().flatten().try_for_each(|run| each(run))
    }

    fn clear(&mut self) {
        self.partitions.clear();
        self.size = 0;
    }

    fn to_bytes(rows: &[u8], each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        each(rows)
    }

    fn from_bytes(bytes: &[u8], each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        each(bytes)
    }
}

impl TextSink for Partitions<'_, HeldText> {
    fn write_header(&mut self, header: &[u8]) -> Result<()> {
        self.held.header = header.into();
        Ok(())
    }

    fn write(&mut self, values: &[impl AsRef<[u8]>], rows: &[u8]) -> Result<(), Refusal> {
        if values.is_empty() {
            return Ok(self.write_directly(rows)?);
        }
        self.held.push(self.folders.find(values)?, rows);
        Ok(self.make_room()?)
    }

    fn finish(&mut self) -> Result<()> {
        self.write_all()
    }
}

pub(crate) struct TextPart {
    file: Compressor,
    is_csv: bool,
    is_compressed: bool,
    limit: u64,
    /// The bytes that have left the codec.
    stored: Arc<AtomicU64>,
    /// Those that had when it was last flushed, and those that it has been given since.
    size: u64,
}

impl TextPart {
    /// How many more bytes surely fit, even if they do not compress.
    fn room(&self) -> u64 {
        let reserve = if self.is_compressed { 64 + self.limit / 500 } else { 0 };
        self.limit.saturating_sub(self.size + reserve)
    }

    /// Where each row ends. In CSV, a line end inside quotes does not count.
    fn row_ends<'r>(&self, rows: &'r [u8]) -> impl Iterator<Item = usize> + 'r {
        let mut is_quoted = false;
        memchr::memchr2_iter(b'\n', if self.is_csv { b'"' } else { b'\n' }, rows).filter_map(move |at| {
            is_quoted ^= rows[at] == b'"';
            (rows[at] == b'\n' && !is_quoted).then_some(at + 1)
        })
    }
}

impl Part<[u8]> for TextPart {
    fn write(&mut self, rows: &[u8], mut start: usize, is_empty: bool) -> Result<(u64, Option<usize>)> {
        let (mut written, mut is_flushed) = (0, false);
        while start < rows.len() {
            let (room, rest) = (self.room(), &rows[start..]);
            let must_take = |count: u64| is_empty && written + count == 1;
            let fitting =
                (1..).zip(self.row_ends(rest)).take_while(|&(count, end)| end as u64 <= room || must_take(count));
            if let Some((count, length)) = fitting.last() {
                self.file.write(&rest[..length])?;
                self.size += length as u64;
                (written, start, is_flushed) = (written + count, start + length, false);
                continue;
            }
            if is_flushed || !self.is_compressed {
                return Ok((written, Some(start)));
            }
            self.file.flush()?;
            (self.size, is_flushed) = (self.stored.load(Relaxed), true);
            if self.room() < self.limit / 50 {
                return Ok((written, Some(start)));
            }
        }
        Ok((written, None))
    }

    fn finish(&mut self) -> Result<()> {
        self.file.finish()
    }
}

struct Measured(Box<dyn Write + Send>, Arc<AtomicU64>);

impl Write for Measured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&length| _ = self.1.fetch_add(length as u64, Relaxed))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Output of `format: lines` or `jsonl`. Under `partitionBy` each line is a JSON object, and is written as it is.
pub(crate) struct JsonLines<'a> {
    partitions: Partitions<'a, HeldText>,
    columns: Vec<String>,
    count: u64,
    misfits: Misfits,
}

impl<'a> JsonLines<'a> {
    pub fn new(options: &WriteOptions, partitions: Partitions<'a, HeldText>) -> Self {
        Self { partitions, columns: options.partition_by.clone(), count: 0, misfits: Misfits::default() }
    }
}

impl RecordWriter for JsonLines<'_> {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        if self.columns.is_empty() {
            return self.partitions.write_directly(lines);
        }
        let (mut values, mut start) = (vec![""; self.columns.len()], 0);
        for end in memchr::memchr_iter(b'\n', lines) {
            self.count += 1;
            values.fill("");
            let take = |name: &str, raw| match self.columns.iter().position(|column| column == name) {
                Some(place) if !std::mem::replace(&mut values[place], raw).is_empty() => Err(twice(name)),
                _ => Ok(()),
            };
            let written = members(&lines[start..end], take).map_err(Refusal::Misfit).and_then(|()| {
                values.iter_mut().filter(|value| value.is_empty()).for_each(|absent| *absent = "null");
                self.partitions.write(&values, &lines[start..=end])
            });
            written.or_else(|refusal| refusal.settle(self.count, &mut self.misfits))?;
            start = end + 1;
        }
        Ok(())
    }

    fn misfits(&mut self) -> Option<&mut Misfits> {
        (!self.columns.is_empty()).then_some(&mut self.misfits)
    }

    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        crate::rows_as_json(rows, |lines, _| self.write_lines(lines))
    }

    fn finish(&mut self) -> Result<()> {
        self.partitions.write_all()
    }
}

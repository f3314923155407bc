//! Writes JSON objects, or rows of strings, as CSV. A null is an empty cell, and an empty string is `""`.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::SchemaRef;
use mapjob_mapper::internal::Misfits;
use mapjob_model::Result;

use crate::error::bad_output;
use crate::json::Objects;
use crate::refusal::Refusal;
use crate::schema::{ColumnType, Value};
use crate::text_sink::TextSink;
use crate::typed::{column_names, with_columns_of};
use crate::{RecordWriter, WriteOptions, json};

pub(crate) struct CsvWriter<S> {
    sink: S,
    options: WriteOptions,
    text: Text,
    /// For each column, its place in `partitionBy`, if it has one. It is empty until the columns are known.
    partitions: Vec<Option<usize>>,
    /// The JSON of the partition's values of the row at hand.
    values: Vec<Vec<u8>>,
    /// The columns of lines: declared, or else taken from earlier typed rows or from the first line.
    objects: Option<Objects>,
    /// The columns of typed rows: those of the first batch.
    schema: Option<SchemaRef>,
    count: u64,
    misfits: Misfits,
}

/// Rows that wait to be written.
struct Text {
    bytes: Vec<u8>,
    separator: u8,
    needs_quotes: [bool; 256],
    row_start: usize,
    cells: usize,
}

impl<S: TextSink> CsvWriter<S> {
    pub fn new(options: &WriteOptions, sink: S) -> Result<Self> {
        let separator = options.csv.separator as u8;
        let needs_quotes = std::array::from_fn(|byte| [separator, b'"', b'\n', b'\r'].contains(&(byte as u8)));
        let mut writer = Self {
            sink,
            options: options.clone(),
            text: Text { bytes: Vec::new(), separator, needs_quotes, row_start: 0, cells: 0 },
            partitions: Vec::new(),
            values: vec![Vec::new(); options.partition_by.len()],
            objects: None,
            schema: None,
            count: 0,
            misfits: Misfits::default(),
        };
        if !options.columns.is_empty() {
            writer.begin(options.columns.iter().map(|(name, _)| name.as_str()).collect())?;
            writer.objects = Some(Objects::declared(&options.columns, &options.optional_keys));
        }
        Ok(writer)
    }

    fn begin(&mut self, names: Vec<&str>) -> Result<()> {
        self.options.partition_places(&names)?;
        self.partitions =
            names.iter().map(|name| self.options.partition_by.iter().position(|key| key == name)).collect();
        if self.options.csv.header {
            for (name, _) in names.iter().zip(&self.partitions).filter(|(_, partition)| partition.is_none()) {
                // `separator: auto` would take a bare space at the start of a name for a part of the separator.
                self.text.push(name.as_bytes(), name.starts_with(' '));
            }
            self.text.end_row();
            self.sink.write_header(&self.text.bytes)?;
            self.text.clear();
        }
        Ok(())
    }

    /// Finds the columns of lines, and returns what is left of those: a line that is no object names none.
    fn find_columns<'a>(&mut self, mut lines: &'a [u8]) -> Result<&'a [u8]> {
        while self.objects.is_none()
            && let Some(end) = memchr::memchr(b'\n', lines)
        {
            if let Some(schema) = &self.schema {
                let columns = schema.fields().iter().map(|field| (field.name().clone(), ColumnType::String));
                self.objects = Some(Objects::declared(&columns.collect::<Vec<_>>(), &[]));
                break;
            }
            match Objects::like_first(&lines[..end], self.count + 1) {
                Ok(objects) => {
                    self.begin(objects.names().map(String::as_str).collect())?;
                    self.objects = Some(objects);
                }
                Err(refusal) => {
                    self.count += 1;
                    refusal.settle(self.count, &mut self.misfits)?;
                    lines = &lines[end + 1..];
                }
            }
        }
        Ok(lines)
    }

    /// Gives the sink the rows that wait, which are of the partition in `values`. Under `partitionBy` that is one row.
    fn flush(sink: &mut S, text: &mut Text, values: &mut [Vec<u8>]) -> Result<(), Refusal> {
        let written = if text.bytes.is_empty() { Ok(()) } else { sink.write(values, &text.bytes) };
        values.iter_mut().for_each(Vec::clear);
        text.clear();
        written
    }
}

impl Text {
    #[inline]
    fn push(&mut self, value: &[u8], always_quote: bool) {
        if self.cells > 0 {
            self.bytes.push(self.separator);
        }
        self.cells += 1;
        // Bare at the start of a file, this would be taken for a byte order mark.
        let is_marked = self.cells == 1 && value.starts_with(crate::encoding::BOM);
        if !(always_quote || is_marked || value.iter().any(|&byte| self.needs_quotes[usize::from(byte)])) {
            return self.bytes.extend_from_slice(value);
        }
        self.bytes.push(b'"');
        for piece in value.split_inclusive(|&byte| byte == b'"') {
            self.bytes.extend_from_slice(piece);
            if piece.ends_with(b"\"") {
                self.bytes.push(b'"');
            }
        }
        self.bytes.push(b'"');
    }

    /// Adds the cell of this JSON text, or else gives the text to its `partition`.
    #[inline]
    fn push_json(
        &mut self,
        kind: &ColumnType,
        raw: &str,
        partition: Option<&mut Vec<u8>>,
    ) -> Result<(), Cow<'static, str>> {
        let value = kind.parse(raw)?;
        kind.check_parts(&value)?;
        match (partition, value) {
            (Some(partition), Value::Null) => partition.extend_from_slice(b"null"),
            (Some(partition), _) => partition.extend_from_slice(raw.as_bytes()),
            (None, Value::Null) => self.push(b"", false),
            (None, Value::Text(value)) => self.push(value.as_bytes(), value.is_empty()),
            (None, _) => self.push(json::unquote(raw)?.as_bytes(), raw == "\"\""),
        }
        Ok(())
    }

    fn drop_row(&mut self) {
        self.bytes.truncate(self.row_start);
        self.cells = 0;
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.row_start = 0;
    }

    fn end_row(&mut self) {
        // Readers pass over a row with nothing in it.
        if self.bytes.len() - self.row_start < self.cells {
            self.bytes.splice(self.row_start..self.row_start, *b"\"\"");
        }
        self.bytes.push(b'\n');
        (self.row_start, self.cells) = (self.bytes.len(), 0);
    }
}

impl<S: TextSink> RecordWriter for CsvWriter<S> {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        let lines = self.find_columns(lines)?;
        let Self { sink, text, partitions, values, objects: Some(objects), count, misfits, .. } = self else {
            return Ok(());
        };
        objects.read(lines, count, misfits, |_, columns, cells| {
            for ((column, cell), partition) in columns.iter().zip(cells).zip(&*partitions) {
                let partition = partition.map(|place| &mut values[place]);
                if let Err(why) = text.push_json(&column.1, cell.unwrap_or("null"), partition) {
                    text.drop_row();
                    values.iter_mut().for_each(Vec::clear);
                    return Err(Refusal::of_value(column, &why));
                }
            }
            text.end_row();
            if values.is_empty() { Ok(()) } else { Self::flush(sink, text, values) }
        })?;
        Self::flush(sink, text, values).or_else(|refusal| refusal.settle(*count, misfits))
    }

    fn misfits(&mut self) -> Option<&mut Misfits> {
        Some(&mut self.misfits)
    }

    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        if self.schema.is_none() {
            self.begin(column_names(rows).collect())?;
        }
        let Self { sink, text, partitions, values, schema, options, count, misfits, .. } = self;
        let rows = with_columns_of(schema.get_or_insert_with(|| rows.schema()), rows)?;
        let columns: Option<Vec<_>> = rows.columns().iter().map(|column| column.as_string_opt::<i32>()).collect();
        let columns = columns.ok_or_else(|| bad_output("CSV output takes typed rows of strings only"))?;
        for row in 0..rows.num_rows() {
            for (column, partition) in columns.iter().zip(&*partitions) {
                let cell = column.is_valid(row).then(|| column.value(row));
                match partition {
                    Some(place) => json::write_optional(&mut values[*place], cell),
                    None => text.push(cell.unwrap_or_default().as_bytes(), cell == Some("") && !options.is_empty_null),
                }
            }
            text.end_row();
            *count += 1;
            if !values.is_empty() {
                Self::flush(sink, text, values).or_else(|refusal| refusal.settle(*count, misfits))?;
            }
        }
        Self::flush(sink, text, values).or_else(|refusal| refusal.settle(*count, misfits))
    }

    fn finish(&mut self) -> Result<()> {
        self.sink.finish()
    }

    fn unnamed_columns(&self) -> Option<Vec<String>> {
        match (&self.objects, &self.schema) {
            _ if self.options.csv.header || !self.options.columns.is_empty() => None,
            (Some(objects), _) => Some(objects.names().cloned().collect()),
            (None, schema) => Some(schema.as_ref()?.fields().iter().map(|field| field.name().clone()).collect()),
        }
    }
}

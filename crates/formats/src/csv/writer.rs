//! Writes JSON objects, or rows of strings, as CSV. A null is an empty cell, and an empty string is `""`.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::SchemaRef;
use mapjob_model::Result;
use mapjob_model::spec::CsvOutput;

use crate::codec::Compressor;
use crate::error::bad_output;
use crate::json::Objects;
use crate::schema::{Kind, Value, with_columns_of};
use crate::{RecordWriter, json};

pub(crate) struct CsvWriter {
    file: Compressor,
    text: Text,
    has_header: bool,
    is_declared: bool,
    /// The columns of lines: declared, or else taken from the first line.
    objects: Option<Objects>,
    /// The columns of typed rows: those of the first batch.
    schema: Option<SchemaRef>,
}

/// Rows that wait to be written.
struct Text {
    bytes: Vec<u8>,
    separator: u8,
    needs_quotes: [bool; 256],
    row_start: usize,
    cells: usize,
}

impl CsvWriter {
    pub fn new(layout: &CsvOutput, declared: &[(String, Kind)], file: Compressor) -> Self {
        let separator = layout.separator as u8;
        let needs_quotes = std::array::from_fn(|byte| [separator, b'"', b'\n', b'\r'].contains(&(byte as u8)));
        let text = Text { bytes: Vec::new(), separator, needs_quotes, row_start: 0, cells: 0 };
        let mut writer = Self {
            file,
            text,
            has_header: layout.header,
            is_declared: !declared.is_empty(),
            objects: None,
            schema: None,
        };
        if !declared.is_empty() {
            writer.write_header(declared.iter().map(|(name, _)| name));
            writer.objects = Some(Objects::declared(declared));
        }
        writer
    }

    fn write_header<'a>(&mut self, names: impl Iterator<Item = &'a String>) {
        if self.has_header {
            // `separator: auto` would take a bare space at the start of a name for a part of the separator.
            names.for_each(|name| self.text.push(name.as_bytes(), name.starts_with(' ')));
            self.text.end_row();
        }
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write(&self.text.bytes)?;
        self.text.bytes.clear();
        self.text.row_start = 0;
        Ok(())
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
        let is_marked = self.cells == 1 && value.starts_with(crate::window::BOM);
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

    fn end_row(&mut self) {
        // Readers pass over a row with nothing in it.
        if self.bytes.len() - self.row_start < self.cells {
            self.bytes.splice(self.row_start..self.row_start, *b"\"\"");
        }
        self.bytes.push(b'\n');
        (self.row_start, self.cells) = (self.bytes.len(), 0);
    }
}

impl RecordWriter for CsvWriter {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        let objects = match &mut self.objects {
            Some(objects) => objects,
            None if lines.is_empty() => return Ok(()),
            None => {
                let objects = Objects::like_first(lines)?;
                self.write_header(objects.names());
                self.objects.insert(objects)
            }
        };
        let text = &mut self.text;
        let last = objects.names().count() - 1;
        objects.read(lines, |column, kind, raw| {
            match kind.parse(raw)? {
                Value::Null => text.push(b"", false),
                Value::Text(value) => text.push(value.as_bytes(), value.is_empty()),
                value => {
                    value.check_items()?;
                    text.push(json::unquote(raw)?.as_bytes(), raw == "\"\"");
                }
            }
            if column == last {
                text.end_row();
            }
            Ok(())
        })?;
        self.flush()
    }

    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        if self.schema.is_none() {
            self.write_header(rows.schema_ref().fields().iter().map(|field| field.name()));
        }
        let rows = with_columns_of(self.schema.get_or_insert_with(|| rows.schema()), rows)?;
        let columns: Option<Vec<_>> = rows.columns().iter().map(|column| column.as_string_opt::<i32>()).collect();
        let columns = columns.ok_or_else(|| bad_output("CSV output takes typed rows of strings only"))?;
        for row in 0..rows.num_rows() {
            for column in &columns {
                self.text.push(if column.is_null(row) { b"" } else { column.value(row).as_bytes() }, false);
            }
            self.text.end_row();
        }
        self.flush()
    }

    fn finish(&mut self) -> Result<()> {
        self.flush()?;
        self.file.finish()
    }

    fn unnamed_columns(&self) -> Option<Vec<String>> {
        match (&self.objects, &self.schema) {
            _ if self.has_header || self.is_declared => None,
            (Some(objects), _) => Some(objects.names().cloned().collect()),
            (None, schema) => Some(schema.as_ref()?.fields().iter().map(|field| field.name().clone()).collect()),
        }
    }
}

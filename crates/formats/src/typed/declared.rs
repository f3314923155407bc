//! Makes typed rows of the columns of `output.files.schema`, from lines of JSON or from columns of strings.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use mapjob_model::{Error, Result};

use super::builder::Builder;
use crate::error::bad_output;
use crate::json::{Objects, at_line};
use crate::schema::{Kind, Value};

pub(crate) struct Declared {
    objects: Objects,
    builders: Vec<Builder>,
    schema: SchemaRef,
    /// The bytes of the lines in `builders`.
    pub size: usize,
}

impl Declared {
    pub fn new(columns: &[(String, Kind)], optional: &[String]) -> Self {
        Self {
            objects: Objects::declared(columns, optional),
            builders: columns.iter().map(|(_, kind)| Builder::new(kind)).collect(),
            schema: Arc::new(Schema::new(columns.iter().map(|(name, kind)| kind.field(name)).collect::<Vec<_>>())),
            size: 0,
        }
    }

    pub fn add_lines(&mut self, lines: &[u8]) -> Result<()> {
        self.size += lines.len();
        self.objects.read(lines, |column, _, raw| self.builders[column].push_json(raw))
    }

    /// The rows of the lines since the last call.
    pub fn take(&mut self) -> Result<RecordBatch> {
        self.size = 0;
        let columns = self.builders.iter_mut().map(Builder::finish).collect::<Result<_, _>>().map_err(unbuilt)?;
        RecordBatch::try_new(self.schema.clone(), columns).map_err(unbuilt)
    }

    /// Gives the rows, or the error, that the same strings would as lines of JSON. No lines may be waiting.
    pub fn parse_strings(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (first_line, count) = (self.objects.count + 1, rows.num_rows());
        let mut columns: Vec<ArrayRef> =
            self.schema.fields().iter().map(|field| new_null_array(field.data_type(), count)).collect();
        let mut misfits = Vec::new();
        for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()).filter(|_| count > 0) {
            let place = self.objects.place(field.name()).map_err(|why| at_line(first_line, &why))?;
            let Some(place) = place else { continue };
            let cells = column.as_string_opt::<i32>();
            let cells = cells.ok_or_else(|| bad_output("`output.files.schema` takes typed rows of strings only"))?;
            let builder = &mut self.builders[place];
            if builder.kind == Kind::String {
                columns[place] = column.clone();
                continue;
            }
            let pushed = cells.iter().zip(first_line..).try_for_each(|(cell, line)| {
                let value = cell.map_or(Ok(Value::Null), |text| builder.kind.parse_string(text.into()));
                value.map_err(Into::into).and_then(|value| builder.push(value)).map_err(|why| (line, place, why))
            });
            match pushed {
                Ok(()) => columns[place] = builder.finish().map_err(unbuilt)?,
                Err(misfit) => misfits.push(misfit),
            }
        }
        if let Some((line, place, why)) = misfits.into_iter().min() {
            return Err(self.objects.misfit(line, place, &why));
        }
        self.objects.count += count as u64;
        RecordBatch::try_new(self.schema.clone(), columns).map_err(unbuilt)
    }
}

fn unbuilt(error: ArrowError) -> Error {
    bad_output(format!("the rows cannot be given their types: {error}"))
}

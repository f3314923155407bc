//! Makes typed rows of the columns of `output.files.schema`, from lines of JSON or from columns of strings.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use mapjob_mapper::internal::Misfits;
use mapjob_model::{Error, Result};

use super::builder::Builder;
use crate::error::bad_output;
use crate::json::Objects;
use crate::refusal::Refusal;
use crate::schema::{Kind, Value};

pub(crate) struct Declared {
    objects: Objects,
    builders: Vec<Builder>,
    schema: SchemaRef,
    /// The bytes of the lines in `builders`.
    pub size: usize,
    /// The number of the record of each row in `builders`.
    numbers: Vec<u64>,
}

impl Declared {
    pub fn new(columns: &[(String, Kind)], optional: &[String]) -> Self {
        Self {
            objects: Objects::declared(columns, optional),
            builders: columns.iter().map(|(_, kind)| Builder::new(kind)).collect(),
            schema: Arc::new(Schema::new(columns.iter().map(|(name, kind)| kind.field(name)).collect::<Vec<_>>())),
            size: 0,
            numbers: Vec::new(),
        }
    }

    /// `count` goes up by one for each line.
    pub fn add_lines(&mut self, lines: &[u8], count: &mut u64, misfits: &mut Misfits) -> Result<()> {
        self.size += lines.len();
        self.objects.read(lines, count, misfits, |number, columns, cells| {
            for (place, cell) in cells.iter().enumerate() {
                if let Err(why) = self.builders[place].push_json(cell.unwrap_or("null")) {
                    self.builders.iter_mut().for_each(|builder| builder.truncate(self.numbers.len()));
                    return Err(Refusal::of_value(&columns[place], &why));
                }
            }
            self.numbers.push(number);
            Ok(())
        })
    }

    /// The rows of the lines since the last call, and the number of each.
    pub fn take(&mut self) -> Result<(RecordBatch, Vec<u64>)> {
        self.size = 0;
        let columns = self.builders.iter_mut().map(Builder::finish).collect::<Result<_, _>>().map_err(unbuilt)?;
        let rows = RecordBatch::try_new(self.schema.clone(), columns).map_err(unbuilt)?;
        Ok((rows, std::mem::take(&mut self.numbers)))
    }

    /// Gives what the same strings would as lines of JSON, numbered from `first`. No lines may be waiting.
    pub fn parse_strings(
        &mut self,
        rows: &RecordBatch,
        first: u64,
        misfits: &mut Misfits,
    ) -> Result<(RecordBatch, Vec<u64>)> {
        let count = rows.num_rows();
        let numbers = first..first + count as u64;
        let mut columns: Vec<ArrayRef> =
            self.schema.fields().iter().map(|field| new_null_array(field.data_type(), count)).collect();
        // By record and column, where `None` is a column that the schema lacks.
        let mut refusals = BTreeMap::new();
        for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()).filter(|_| count > 0) {
            let place = self.objects.place(field.name()).unwrap_or_else(|why| {
                for number in numbers.clone() {
                    refusals.entry((number, None)).or_insert_with(|| Refusal::Misfit(why.clone()));
                }
                None
            });
            let Some(place) = place else { continue };
            let cells = column.as_string_opt::<i32>();
            let cells = cells.ok_or_else(|| bad_output("`output.files.schema` takes typed rows of strings only"))?;
            let builder = &mut self.builders[place];
            if builder.kind == Kind::String {
                columns[place] = column.clone();
                continue;
            }
            for (cell, number) in cells.iter().zip(first..) {
                let value = cell.map_or(Ok(Value::Null), |text| builder.kind.parse_string(text.into()));
                if let Err(why) = value.map_err(Into::into).and_then(|value| builder.push(value)) {
                    refusals.insert((number, Some(place)), Refusal::of_value(&self.objects.columns[place], &why));
                    builder.truncate((number - first) as usize);
                    builder.push(Value::Null).map_err(bad_output)?;
                }
            }
            columns[place] = builder.finish().map_err(unbuilt)?;
        }
        let rows = RecordBatch::try_new(self.schema.clone(), columns).map_err(unbuilt)?;
        if refusals.is_empty() {
            return Ok((rows, numbers.collect()));
        }
        let mut fits = vec![true; count];
        for ((number, _), refusal) in refusals {
            if std::mem::take(&mut fits[(number - first) as usize]) {
                refusal.settle(number, misfits)?;
            }
        }
        let kept = numbers.filter(|number| fits[(number - first) as usize]).collect();
        Ok((filter_record_batch(&rows, &BooleanArray::from(fits)).map_err(unbuilt)?, kept))
    }
}

fn unbuilt(error: ArrowError) -> Error {
    bad_output(format!("the rows cannot be given their types: {error}"))
}

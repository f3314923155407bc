//! Makes typed rows of the columns of `output.files.schema`, from lines of JSON or from other typed rows.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use mapjob_mapper::internal::Misfits;
use mapjob_model::{Error, Result};

use super::builder::Builder;
use super::columns::integers;
use super::convert::{convert, plain};
use crate::error::bad_output;
use crate::json::{Objects, encoder};
use crate::marks::Mark;
use crate::refusal::Refusal;
use crate::schema::{ColumnType, Value};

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
    pub fn new(columns: &[(String, ColumnType)], optional: &[String]) -> Self {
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

    pub fn columns(&self) -> RecordBatch {
        RecordBatch::new_empty(self.schema.clone())
    }

    /// Gives what the rows would as lines of JSON, numbered from `first`. No lines may be waiting.
    pub fn convert(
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
            let refuse = |row: usize, why: &str| {
                refusals
                    .insert((first + row as u64, Some(place)), Refusal::of_value(&self.objects.columns[place], why));
            };
            columns[place] = converted(field, column, self.schema.field(place), &mut self.builders[place], refuse)?;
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

/// Appends the value of a row.
type Push<'a> = &'a mut dyn FnMut(&mut Builder, usize) -> Result<(), Cow<'static, str>>;

/// A value that `refuse` is told of becomes null.
fn converted(
    field: &Field,
    column: &ArrayRef,
    to: &Field,
    builder: &mut Builder,
    mut refuse: impl FnMut(usize, &str),
) -> Result<ArrayRef> {
    let is_plain = Mark::of(field).is_none() && builder.kind != ColumnType::Json;
    let is_flat = builder.kind.children().is_empty();
    if is_plain && (field.data_type() == to.data_type() || is_flat && plain(field).data_type() == to.data_type()) {
        return convert(column, field, to);
    }
    let mut fill = |push: Push<'_>| {
        for row in 0..column.len() {
            if let Err(why) = push(builder, row) {
                refuse(row, &why);
                builder.truncate(row);
                builder.push(Value::Null).map_err(bad_output)?;
            }
        }
        builder.finish().map_err(unbuilt)
    };
    if let Some(cells) = column.as_string_opt::<i32>().filter(|_| Mark::of(field).is_none()) {
        let value = |kind: &ColumnType, row| {
            if cells.is_null(row) { Ok(Value::Null) } else { kind.parse_string(cells.value(row).into()) }
        };
        return fill(&mut |builder, row| builder.push(value(&builder.kind, row)?));
    }
    match (integers(field, column), to.data_type()) {
        (Some(wide), DataType::Int64) => return Ok(Arc::new(wide)),
        (Some(wide), DataType::Int32) if let Ok(narrow) = wide.try_unary::<_, Int32Type, _>(i32::try_from) => {
            return Ok(Arc::new(narrow));
        }
        _ if column.data_type().is_null() => return Ok(new_null_array(to.data_type(), column.len())),
        _ => {}
    }
    let encode = encoder(field, column).map_err(|error| bad_output(error.message))?;
    let mut json = Vec::new();
    fill(&mut |builder, row| {
        json.clear();
        encode(row, &mut json);
        builder.push_json(str::from_utf8(&json).map_err(|_| "is not UTF-8")?)
    })
}

fn unbuilt(error: ArrowError) -> Error {
    bad_output(format!("the rows cannot be given their types: {error}"))
}

//! Chooses rows and columns without making them JSON, with the results that jq would give on their JSON.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array};
use arrow_schema::{ArrowError, DataType, Field, Fields, Schema};
use mapjob_model::{ColumnStep, Error, InputColumns, Reason, Result, clip_end};

use super::unite::united_schema;
use crate::error::bad_output;
use crate::json::row_encoder;
use crate::{Mark, ValueType};

pub fn column_names(rows: &RecordBatch) -> impl Iterator<Item = &str> {
    rows.schema_ref().fields().iter().map(|field| field.name().as_str())
}

/// Writes a line for each row: its JSON if it is among the `wanted`, and else nothing.
pub fn some_as_json(rows: &RecordBatch, wanted: &[u32], lines: &mut Vec<u8>) -> Result<()> {
    let encode = row_encoder(rows)?;
    let mut wanted = wanted.iter().peekable();
    for row in 0..rows.num_rows() {
        if wanted.next_if(|next| **next as usize == row).is_some() {
            encode(row, lines);
        }
        lines.push(b'\n');
    }
    Ok(())
}

/// The rows, marked so that their JSON is of this type. A table's decimals and arrays that Arrow lacks are text in them.
pub fn as_of_type(rows: &RecordBatch, row_type: &ValueType) -> Result<RecordBatch> {
    fn mark(field: &Field, array: &ArrayRef, kind: &ValueType) -> (Field, ArrayRef) {
        match (field.data_type(), kind) {
            (DataType::Utf8, ValueType::Decimal | ValueType::List(_)) => (Mark::Json.on(field.clone()), array.clone()),
            (DataType::List(item), ValueType::List(kind)) => {
                let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
                let (item, values) = mark(item, &values, kind);
                let list = ListArray::new(item.into(), offsets, values, nulls);
                (field.clone().with_data_type(list.data_type().clone()), Arc::new(list))
            }
            _ => (field.clone(), array.clone()),
        }
    }
    let column = |(field, array): (&Arc<Field>, &ArrayRef)| {
        let kind = row_type.columns().iter().find(|(name, _)| name == field.name());
        mark(field, array, kind.map_or(&ValueType::Plain, |(_, kind)| kind))
    };
    if !row_type.holds(|kind| matches!(kind, ValueType::Decimal | ValueType::List(_))) || rows.num_columns() == 0 {
        return Ok(rows.clone());
    }
    let (fields, columns): (Vec<_>, _) = rows.schema_ref().fields().iter().zip(rows.columns()).map(column).unzip();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).map_err(failed)
}

/// The rows at these places, which are in order and may repeat.
pub fn take_rows(rows: &RecordBatch, places: Vec<u32>) -> Result<RecordBatch> {
    if places.iter().copied().eq(0..rows.num_rows() as u32) {
        return Ok(rows.clone());
    }
    arrow_select::take::take_record_batch(rows, &UInt32Array::from(places)).map_err(failed)
}

/// No rows, with the columns of all files together, or only the `needed` ones. `None` unless the files differ in them.
pub fn united_columns(planned: &InputColumns, needed: Option<&[String]>) -> Result<Option<RecordBatch>> {
    let Some(schema) = united_schema(planned)? else { return Ok(None) };
    project(&RecordBatch::new_empty(schema), |name| needed.is_none_or(|needed| needed.iter().any(|kept| kept == name)))
        .map(Some)
}

/// The rows with the columns of `united`, of which those that they lack are null.
pub fn add_absent_columns(rows: &RecordBatch, united: &RecordBatch) -> Result<RecordBatch> {
    let column = |field: &Arc<Field>| {
        rows.column_by_name(field.name()).cloned().unwrap_or_else(|| new_null_array(field.data_type(), rows.num_rows()))
    };
    let columns = united.schema_ref().fields().iter().map(column).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    RecordBatch::try_new_with_options(united.schema(), columns, &options).map_err(failed)
}

/// The rows with the columns that the steps leave.
pub fn choose(rows: RecordBatch, steps: &[ColumnStep]) -> Result<RecordBatch> {
    steps.iter().try_fold(rows, |rows, step| match step {
        ColumnStep::Keep(pairs) => keep_columns(&rows, pairs),
        ColumnStep::Delete(names) => delete_columns(&rows, names),
    })
}

/// Each pair is a new name, and the column that gets it.
fn keep_columns(rows: &RecordBatch, pairs: &[(String, String)]) -> Result<RecordBatch> {
    let column = |(name, old): &(String, String)| match rows.schema_ref().fields().find(old) {
        Some((place, field)) => Ok((Field::clone(field).with_name(name), rows.column(place).clone())),
        None => Err(Error::new(
            Reason::InvalidSpec,
            format!(
                "mapper.jq chooses {:?}, which is not a column, and so has no type. Mend the name, or declare \
                 `output.files.schema`",
                clip_end(old, 100)
            ),
        )),
    };
    let (fields, columns): (Vec<_>, Vec<_>) = pairs.iter().map(column).collect::<Result<_>>()?;
    RecordBatch::try_new(Arc::new(Schema::new(Fields::from(fields))), columns).map_err(failed)
}

fn delete_columns(rows: &RecordBatch, names: &[String]) -> Result<RecordBatch> {
    let rows = project(rows, |name| !names.iter().any(|deleted| deleted == name))?;
    if rows.num_columns() > 0 { Ok(rows) } else { Err(bad_output("mapper.jq deletes every column")) }
}

pub fn project(rows: &RecordBatch, keeps: impl Fn(&str) -> bool) -> Result<RecordBatch> {
    let places = column_names(rows).enumerate().filter(|(_, name)| keeps(name));
    rows.project(&places.map(|(place, _)| place).collect::<Vec<_>>()).map_err(failed)
}

fn failed(error: ArrowError) -> Error {
    bad_output(format!("the rows cannot be chosen from: {error}"))
}

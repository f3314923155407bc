//! Chooses rows and columns without making them JSON, with the results that jq would give on their JSON.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{ArrowError, DataType, Field, Fields, Schema};
use mapjob_model::{ColumnStep, Error, InputColumns, Predicate, Reason, Result, Scalar, clip_end};

use super::unite::united_schema;
use crate::error::bad_output;
use crate::json::{encoder, row_encoder};
use crate::marks::Mark;

pub fn column_names(rows: &RecordBatch) -> impl Iterator<Item = &str> {
    rows.schema_ref().fields().iter().map(|field| field.name().as_str())
}

/// Whether each row meets the predicate, or `None` where only the filter can tell.
pub fn decide(predicate: &Predicate, rows: &RecordBatch) -> Result<Vec<Option<bool>>> {
    Ok(match predicate {
        Predicate::Opaque => vec![None; rows.num_rows()],
        Predicate::Constant(truth) => vec![Some(*truth); rows.num_rows()],
        Predicate::If(parts) => {
            let (mut answers, then, otherwise) =
                (decide(&parts[0], rows)?, decide(&parts[1], rows)?, decide(&parts[2], rows)?);
            for (answer, (then, otherwise)) in answers.iter_mut().zip(then.into_iter().zip(otherwise)) {
                *answer = answer.and_then(|holds| if holds { then } else { otherwise });
            }
            answers
        }
        Predicate::Compare { column, accepts, value } => {
            // The filter refuses a doubtful comparison.
            let test = |own: Scalar<'_>| match own.doubt(value, *accepts) {
                Some(_) => None,
                None => own.compare(value).map(|order| accepts.holds(order)),
            };
            match rows.schema_ref().fields().find(column) {
                Some((place, field)) => each_value(field, rows.column(place), test)?,
                None => vec![test(Scalar::Null); rows.num_rows()],
            }
        }
    })
}

fn each_value(field: &Field, array: &ArrayRef, test: impl Fn(Scalar<'_>) -> Option<bool>) -> Result<Vec<Option<bool>>> {
    let text = |text: Option<&str>| test(text.map_or(Scalar::Null, |text| Scalar::Text(text.as_bytes().into())));
    let whole = |number: Option<i64>| test(number.map_or(Scalar::Null, Scalar::Int));
    Ok(match (array.data_type(), Mark::of(field)) {
        (DataType::Int64, None) => array.as_primitive::<Int64Type>().iter().map(whole).collect(),
        (DataType::Int32, None) => array.as_primitive::<Int32Type>().iter().map(|n| whole(n.map(i64::from))).collect(),
        (DataType::Utf8, None) => array.as_string::<i32>().iter().map(text).collect(),
        (DataType::LargeUtf8, None) => array.as_string::<i64>().iter().map(text).collect(),
        (DataType::Utf8View, None) => array.as_string_view().iter().map(text).collect(),
        _ => {
            let (encode, mut json) = (encoder(field, array)?, Vec::new());
            let answer = |row| {
                json.clear();
                encode(row, &mut json);
                scalar_of(&json).and_then(&test)
            };
            (0..array.len()).map(answer).collect()
        }
    })
}

/// `None` for an array, an object or a string with escapes.
fn scalar_of(json: &[u8]) -> Option<Scalar<'_>> {
    Some(match json {
        b"null" => Scalar::Null,
        b"true" => Scalar::Bool(true),
        b"false" => Scalar::Bool(false),
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => Scalar::Text(text.into()),
        _ => {
            let digits = str::from_utf8(json).ok()?;
            digits.parse().map(Scalar::Int).or_else(|_| digits.parse().map(Scalar::Float)).ok()?
        }
    })
}

/// Writes a line for each row: its JSON if it has no answer, and else nothing. `columns` are the only ones to write.
pub fn undecided_as_json(
    rows: &RecordBatch,
    answers: &[Option<bool>],
    columns: Option<&[String]>,
    lines: &mut Vec<u8>,
) -> Result<()> {
    let rows = project(rows, |name| columns.is_none_or(|columns| columns.iter().any(|wanted| wanted == name)))?;
    let encode = row_encoder(&rows)?;
    for (row, answer) in answers.iter().enumerate() {
        if answer.is_none() {
            encode(row, lines);
        }
        lines.push(b'\n');
    }
    Ok(())
}

/// Each row as often as `times` says.
pub fn repeat_rows(rows: &RecordBatch, times: &[u32]) -> Result<RecordBatch> {
    if times.iter().all(|&times| times <= 1) {
        let kept = BooleanArray::new(BooleanBuffer::collect_bool(times.len(), |row| times[row] == 1), None);
        return arrow_select::filter::filter_record_batch(rows, &kept).map_err(failed);
    }
    let places = (0..).zip(times).flat_map(|(row, &times)| std::iter::repeat_n(row, times as usize));
    arrow_select::take::take_record_batch(rows, &UInt32Array::from_iter_values(places)).map_err(failed)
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

fn project(rows: &RecordBatch, keeps: impl Fn(&str) -> bool) -> Result<RecordBatch> {
    let places = column_names(rows).enumerate().filter(|(_, name)| keeps(name));
    rows.project(&places.map(|(place, _)| place).collect::<Vec<_>>()).map_err(failed)
}

fn failed(error: ArrowError) -> Error {
    bad_output(format!("the rows cannot be chosen from: {error}"))
}

//! Rows for a mapper that takes bytes as they are, and the other values as JSON.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, NullArray, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use mapjob_model::Result;

use crate::error::bad_output;
use crate::json::rows_as_json;

/// Below so many bytes a row, base64 costs less than to take the row apart.
const SMALLEST: usize = 256;

pub struct RowWithBytes<'a> {
    pub whole: RecordBatch,
    /// It has null in the place of each of `bytes`.
    pub json: Vec<u8>,
    /// For each column.
    pub bytes: Vec<Option<&'a [u8]>>,
}

/// `None` unless the rows have long binary values.
pub fn rows_with_bytes(rows: &RecordBatch) -> Result<Option<impl Iterator<Item = RowWithBytes<'_>>>> {
    let is_binary = |column: &ArrayRef| *column.data_type() == DataType::BinaryView;
    let binaries = Vec::from_iter(rows.columns().iter().map(|column| column.as_binary_view_opt()));
    let lengths = binaries.iter().flatten().flat_map(|column| column.lengths());
    if lengths.map(|length| length as usize).sum::<usize>() <= SMALLEST * rows.num_rows() {
        return Ok(None);
    }
    let without_bytes = |(field, column): (&Arc<Field>, &ArrayRef)| match is_binary(column) {
        true => (Field::new(field.name(), DataType::Null, true), Arc::new(NullArray::new(column.len())) as ArrayRef),
        false => (Field::clone(field), column.clone()),
    };
    let (fields, columns): (Vec<_>, _) =
        rows.schema_ref().fields().iter().zip(rows.columns()).map(without_bytes).unzip();
    let others =
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).map_err(|error| bad_output(error.to_string()))?;
    let mut lines = Vec::new();
    rows_as_json(&others, |block, _| {
        lines.extend(block.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::to_vec));
        Ok(())
    })?;
    Ok(Some(lines.into_iter().enumerate().map(move |(row, json)| {
        let bytes =
            binaries.iter().map(|column| column.filter(|column| column.is_valid(row)).map(|column| column.value(row)));
        RowWithBytes { whole: rows.slice(row, 1), json, bytes: bytes.collect() }
    })))
}

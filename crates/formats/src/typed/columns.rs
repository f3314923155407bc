//! Small steps on columns that readers and writers share.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{ArrowPrimitiveType, Int8Type, Int16Type, Int32Type, UInt8Type, UInt16Type, UInt32Type};
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use mapjob_model::{Result, clip_end};

use crate::error::bad_output;
use crate::marks::extension;
use crate::projection::Column;

pub(crate) fn schema_of_strings(columns: &[(String, Column)]) -> SchemaRef {
    Arc::new(Schema::new(columns.iter().map(|(name, _)| Field::new(name, DataType::Utf8, true)).collect::<Vec<_>>()))
}

pub(crate) fn repeated(value: Option<&str>, count: usize) -> ArrayRef {
    Arc::new(std::iter::repeat_n(value, count).collect::<StringArray>())
}

/// At least the bytes that these values of a [plain](super::convert::plain) type take in Parquet, with no compression.
pub(crate) fn plain_size(array: &dyn Array, rows: Range<usize>) -> usize {
    let between = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let values = match array.data_type() {
        DataType::Utf8 => 4 * rows.len() + between(array.as_string::<i32>().value_offsets()).len(),
        DataType::Binary => 4 * rows.len() + between(array.as_binary::<i32>().value_offsets()).len(),
        DataType::FixedSizeBinary(width) => *width as usize * rows.len(),
        DataType::List(_) => {
            plain_size(array.as_list::<i32>().values(), between(array.as_list::<i32>().value_offsets()))
        }
        DataType::Map(..) => plain_size(array.as_map().entries(), between(array.as_map().value_offsets())),
        &DataType::FixedSizeList(_, size) => {
            plain_size(array.as_fixed_size_list().values(), rows.start * size as usize..rows.end * size as usize)
        }
        DataType::Struct(_) => array.as_struct().columns().iter().map(|field| plain_size(field, rows.clone())).sum(),
        other => other.primitive_width().unwrap_or(0).max(4) * rows.len(),
    };
    // Each value may also have its levels, and an index into a dictionary.
    values + 3 * rows.len()
}

/// The bytes of their values, as if no two shared any.
pub fn size_of(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|column| unshared_size(&column.to_data())).sum()
}

fn unshared_size(data: &ArrayData) -> usize {
    match data.data_type() {
        // A view starts with its length.
        DataType::Utf8View | DataType::BinaryView => {
            data.buffer::<u128>(0)[..data.len()].iter().map(|view| 4 + *view as u32 as usize).sum()
        }
        nested if nested.is_nested() => 4 * data.len() + data.child_data().iter().map(unshared_size).sum::<usize>(),
        _ => data.get_slice_memory_size().unwrap_or_default(),
    }
}

/// The rows with their columns in the order of `schema`. The files of one split must agree on names and types.
pub(crate) fn with_columns_of(schema: &SchemaRef, rows: &RecordBatch) -> Result<RecordBatch> {
    if schema == rows.schema_ref() {
        return Ok(rows.clone());
    }
    let differ = |how: String| {
        bad_output(format!(
            "the input files have different columns ({}); choose the shared ones with `input.files.columns`, or \
             declare `output.files.schema`",
            clip_end(&how, 300)
        ))
    };
    if let Some(extra) = rows.schema_ref().fields().iter().find(|field| schema.fields().find(field.name()).is_none()) {
        return Err(differ(format!("only some have {:?}", extra.name())));
    }
    // Sixteen bytes would otherwise become a UUID, or a string a JSON document, by the choice of the first file.
    for (field, (_, other)) in
        schema.fields().iter().filter_map(|f| Some((f, rows.schema_ref().fields().find(f.name())?)))
    {
        if field.data_type() == other.data_type() && extension(field) != extension(other) {
            return Err(differ(format!("{:?} is stored alike, but annotated as different types", field.name())));
        }
    }
    let columns = schema.fields().iter().map(|field| match rows.column_by_name(field.name()) {
        Some(column) if column.data_type() == field.data_type() => Ok(column.clone()),
        Some(column) => Err(differ(format!("{:?} is {} and {}", field.name(), field.data_type(), column.data_type()))),
        None => Err(differ(format!("only some have {:?}", field.name()))),
    });
    RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?).map_err(|error| differ(error.to_string()))
}

/// The values of a column of plain integers. `None` for any other.
pub fn integers(field: &Field, array: &ArrayRef) -> Option<Int64Array> {
    fn widened<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &ArrayRef) -> Int64Array {
        array.as_primitive::<T>().unary(Into::into)
    }
    Some(match array.data_type() {
        _ if crate::Mark::of(field).is_some() => return None,
        DataType::Int64 => array.as_primitive().clone(),
        DataType::Int32 => widened::<Int32Type>(array),
        DataType::Int16 => widened::<Int16Type>(array),
        DataType::Int8 => widened::<Int8Type>(array),
        DataType::UInt32 => widened::<UInt32Type>(array),
        DataType::UInt16 => widened::<UInt16Type>(array),
        DataType::UInt8 => widened::<UInt8Type>(array),
        _ => return None,
    })
}

//! Carries the Parquet types that the conversion to Arrow would lose.
//!
//! It drops the UUID, JSON and ENUM annotations and an interval's months, and wraps an INT96 timestamp outside the
//! years 1677 to 2262. So those columns are read as plain bytes or text, with a [`Mark`] on their fields. The types
//! that only an Arrow writer's note tells are marked in the same way.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, TimestampMicrosecondArray, make_array};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use mapjob_model::Result;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescriptor, PrimitiveTypeBuilder, SchemaDescriptor, Type, TypePtr};

use super::failure::damaged;
use super::hints::Hint;
use crate::error::bad_output;
use crate::marks::{Mark, int96_instant};

impl Mark {
    fn of_column(column: &ColumnDescriptor) -> Option<Self> {
        match (column.physical_type(), column.logical_type_ref(), column.converted_type()) {
            (Physical::INT96, ..) => Some(Self::Int96),
            (_, Some(LogicalType::Uuid), _) => Some(Self::Uuid),
            (_, Some(LogicalType::Json), _) | (.., ConvertedType::JSON) => Some(Self::Json),
            (_, Some(LogicalType::Enum), _) | (.., ConvertedType::ENUM) => Some(Self::Enum),
            (_, Some(LogicalType::Bson), _) | (.., ConvertedType::BSON) => Some(Self::Bson),
            (.., ConvertedType::INTERVAL) => Some(Self::Interval),
            _ => None,
        }
    }
}

/// The schema to decode by, and a mark for each leaf. Twelve plain bytes are encoded just as an INT96 is.
pub(super) fn for_decoding(
    schema: &SchemaDescriptor,
    hints: &[Option<Hint>],
) -> Result<(SchemaDescriptor, Vec<Option<Mark>>), ParquetError> {
    let marks = schema.columns().iter().zip(hints).map(|(column, hint)| match hint {
        Some(Hint::Mark(mark)) => Some(*mark),
        _ => Mark::of_column(column),
    });
    let marks: Vec<_> = marks.collect();
    let root = retype(&schema.root_schema_ptr(), &mut marks.iter().copied(), |name, mark| match mark {
        Mark::Int96 | Mark::Int96Utc | Mark::Interval => Some(fixed(name, 12)),
        Mark::Enum | Mark::Text => Some(text(name, LogicalType::String)),
        Mark::Uuid | Mark::Json | Mark::Bson | Mark::Bool8 | Mark::Period => None,
    })?;
    Ok((SchemaDescriptor::new(root), marks))
}

/// The Parquet schema for these fields, with the types that their marks stand for.
pub(super) fn for_encoding(schema: &Schema) -> Result<SchemaDescriptor, ParquetError> {
    let mut marks = Vec::new();
    map_leaves(schema.fields(), &mut |field| {
        marks.push(Mark::of(&field));
        field
    });
    let plain = ArrowSchemaConverter::new().convert(schema)?.root_schema_ptr();
    let root = retype(&plain, &mut marks.into_iter(), |name, mark| match mark {
        Mark::Uuid => Some(fixed(name, 16).with_logical_type(Some(LogicalType::Uuid))),
        Mark::Interval => Some(fixed(name, 12).with_converted_type(ConvertedType::INTERVAL)),
        Mark::Json => Some(text(name, LogicalType::Json)),
        Mark::Enum => Some(text(name, LogicalType::Enum)),
        Mark::Bson => Some(text(name, LogicalType::Bson)),
        Mark::Int96 | Mark::Int96Utc | Mark::Text | Mark::Bool8 | Mark::Period => None,
    })?;
    Ok(SchemaDescriptor::new(root))
}

fn fixed(name: &str, length: i32) -> PrimitiveTypeBuilder<'_> {
    Type::primitive_type_builder(name, Physical::FIXED_LEN_BYTE_ARRAY).with_length(length)
}

fn text(name: &str, kind: LogicalType) -> PrimitiveTypeBuilder<'_> {
    Type::primitive_type_builder(name, Physical::BYTE_ARRAY).with_logical_type(Some(kind))
}

/// Replaces the marked leaves of a Parquet schema. `marks` has an item for each leaf, in order.
fn retype(
    node: &TypePtr,
    marks: &mut dyn Iterator<Item = Option<Mark>>,
    replace: fn(&str, Mark) -> Option<PrimitiveTypeBuilder<'_>>,
) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    let id = info.has_id().then(|| info.id());
    if node.is_primitive() {
        return match marks.next().flatten().and_then(|mark| replace(info.name(), mark)) {
            Some(leaf) => leaf.with_repetition(info.repetition()).with_id(id).build().map(Arc::new),
            None => Ok(node.clone()),
        };
    }
    let fields = node.get_fields().iter().map(|field| retype(field, marks, replace)).collect::<Result<_, _>>()?;
    Ok(Arc::new(Type::GroupType { basic_info: info.clone(), fields }))
}

/// Changes each leaf of an Arrow schema, in the order of Parquet's columns.
pub(super) fn map_leaves(fields: &Fields, change: &mut dyn FnMut(Field) -> Field) -> Fields {
    fields.iter().map(|field| map_field(field, change)).collect()
}

fn map_field(field: &FieldRef, change: &mut dyn FnMut(Field) -> Field) -> FieldRef {
    let nested = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(map_leaves(fields, change)),
        DataType::List(item) => DataType::List(map_field(item, change)),
        DataType::LargeList(item) => DataType::LargeList(map_field(item, change)),
        DataType::ListView(item) => DataType::ListView(map_field(item, change)),
        DataType::LargeListView(item) => DataType::LargeListView(map_field(item, change)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(map_field(item, change), *length),
        DataType::Map(entry, sorted) => DataType::Map(map_field(entry, change), *sorted),
        _ => return Arc::new(change(Field::clone(field))),
    };
    Arc::new(Field::clone(field).with_data_type(nested))
}

/// INT96 is obsolete and cannot be written. It becomes the type that Spark and DuckDB read it as.
pub(super) fn without_int96(field: Field) -> Field {
    match Mark::of(&field) {
        Some(mark @ (Mark::Int96 | Mark::Int96Utc)) => {
            let zone = (mark == Mark::Int96Utc).then(|| "UTC".into());
            Field::new(field.name(), DataType::Timestamp(TimeUnit::Microsecond, zone), field.is_nullable())
        }
        _ => field,
    }
}

/// The fields of a nested type's arrays, and none for another type.
pub(super) fn children(kind: &DataType) -> &[FieldRef] {
    match kind {
        DataType::Struct(fields) => fields,
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => std::slice::from_ref(item),
        _ => &[],
    }
}

/// Changes each child of a nested array. The result has the type of `field`.
pub(super) fn map_children(array: &ArrayRef, field: &Field, change: Change<'_>) -> Result<ArrayRef> {
    let data = array.to_data();
    let parts = data.child_data().iter().zip(children(field.data_type()));
    let parts = parts.map(|(part, field)| Ok(change(&make_array(part.clone()), field)?.to_data()));
    let parts = parts.collect::<Result<_>>()?;
    data.into_builder().data_type(field.data_type().clone()).child_data(parts).build().map(make_array).map_err(damaged)
}

type Change<'a> = &'a dyn Fn(&ArrayRef, &Field) -> Result<ArrayRef>;

/// Converts an array to the type that [`without_int96`] gave its field.
pub(super) fn convert_int96(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    if field.data_type() == array.data_type() {
        return Ok(array.clone());
    }
    if !children(field.data_type()).is_empty() {
        return map_children(array, field, &convert_int96);
    }
    let micros = |bytes| match int96_instant(bytes) {
        (micros, 0) => Ok(micros),
        _ => Err(bad_output(format!(
            "the INT96 column {:?} has digits below a microsecond, which Parquet output would lose; \
             declare `output.files.schema`, with that column as a string",
            field.name()
        ))),
    };
    let values = array.as_fixed_size_binary().iter().map(|bytes| bytes.map(micros).transpose());
    let values = values.collect::<Result<TimestampMicrosecondArray>>()?;
    Ok(Arc::new(values.with_data_type(field.data_type().clone())))
}

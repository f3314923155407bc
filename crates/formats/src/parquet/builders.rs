//! Gathers the values of a declared column into an Arrow array.

use std::sync::Arc;

use arrow_array::builder::{
    BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float32Builder, Float64Builder, Int32Builder,
    Int64Builder, NullBufferBuilder, StringBuilder, TimestampMicrosecondBuilder,
};
use arrow_array::{ArrayRef, ListArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, FieldRef};

use crate::marks::Mark;
use crate::schema::{Kind, Value};

pub(super) enum Builder {
    Text(StringBuilder),
    Bool(BooleanBuilder),
    Int32(Int32Builder),
    Int64(Int64Builder),
    Float32(Float32Builder),
    Float64(Float64Builder),
    Decimal(Decimal128Builder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
    Binary(BinaryBuilder),
    List { field: FieldRef, items: Box<Builder>, lengths: Vec<usize>, nulls: NullBufferBuilder },
}

impl Builder {
    /// A builder, and the field of the arrays that it makes.
    pub fn new(name: &str, kind: &Kind) -> (Self, Field) {
        let mut builder = match kind {
            Kind::String | Kind::Json => Self::Text(StringBuilder::new()),
            Kind::Bool => Self::Bool(BooleanBuilder::new()),
            Kind::Int32 => Self::Int32(Int32Builder::new()),
            Kind::Int64 => Self::Int64(Int64Builder::new()),
            Kind::Float32 => Self::Float32(Float32Builder::new()),
            Kind::Float64 => Self::Float64(Float64Builder::new()),
            &Kind::Decimal { precision, scale } => {
                Self::Decimal(Decimal128Builder::new().with_data_type(DataType::Decimal128(precision, scale as i8)))
            }
            Kind::Date => Self::Date(Date32Builder::new()),
            Kind::Timestamp => Self::Timestamp(TimestampMicrosecondBuilder::new().with_timezone("UTC")),
            Kind::Binary => Self::Binary(BinaryBuilder::new()),
            Kind::List(item) => {
                let (items, field) = Self::new("element", item);
                let nulls = NullBufferBuilder::new(0);
                Self::List { field: Arc::new(field), items: Box::new(items), lengths: Vec::new(), nulls }
            }
        };
        let field = Field::new(name, builder.finish().data_type().clone(), true);
        (builder, if *kind == Kind::Json { Mark::Json.on(field) } else { field })
    }

    /// Appends a value of the builder's own kind, or a null.
    #[inline]
    pub fn push(&mut self, value: Value<'_>) -> Result<(), &'static str> {
        macro_rules! append {
            ($builder:ident, $variant:ident) => {
                $builder.append_option(if let Value::$variant(value) = value { Some(value) } else { None })
            };
        }
        match self {
            Self::Text(builder) => append!(builder, Text),
            Self::Bool(builder) => append!(builder, Bool),
            Self::Int32(builder) => append!(builder, Int32),
            Self::Int64(builder) => append!(builder, Int64),
            Self::Float32(builder) => append!(builder, Float32),
            Self::Float64(builder) => append!(builder, Float64),
            Self::Decimal(builder) => append!(builder, Decimal),
            Self::Date(builder) => append!(builder, Int32),
            Self::Timestamp(builder) => append!(builder, Int64),
            Self::Binary(builder) => append!(builder, Binary),
            Self::List { items, lengths, nulls, .. } => {
                nulls.append(value != Value::Null);
                let Value::List(kind, raws) = value else {
                    lengths.push(0);
                    return Ok(());
                };
                lengths.push(raws.len());
                return raws.into_iter().try_for_each(|raw| items.push(kind.parse(raw)?));
            }
        }
        Ok(())
    }

    /// The values so far. The builder starts again.
    pub fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Text(builder) => Arc::new(builder.finish()),
            Self::Bool(builder) => Arc::new(builder.finish()),
            Self::Int32(builder) => Arc::new(builder.finish()),
            Self::Int64(builder) => Arc::new(builder.finish()),
            Self::Float32(builder) => Arc::new(builder.finish()),
            Self::Float64(builder) => Arc::new(builder.finish()),
            Self::Decimal(builder) => Arc::new(builder.finish()),
            Self::Date(builder) => Arc::new(builder.finish()),
            Self::Timestamp(builder) => Arc::new(builder.finish()),
            Self::Binary(builder) => Arc::new(builder.finish()),
            Self::List { field, items, lengths, nulls } => {
                let offsets = OffsetBuffer::from_lengths(lengths.drain(..));
                Arc::new(ListArray::new(field.clone(), offsets, items.finish(), nulls.finish()))
            }
        }
    }
}

//! What the JSON of Arrow's values stands for.

use arrow_schema::{DataType, Field, Fields};
use mapjob_mapper::ValueType;

use crate::marks::Mark;

pub fn row_type(columns: &Fields) -> ValueType {
    ValueType::Struct(columns.iter().map(|field| (field.name().clone(), value_type(field))).collect())
}

fn value_type(field: &Field) -> ValueType {
    use DataType::*;
    match (field.data_type(), Mark::of(field)) {
        (_, Some(Mark::Uuid)) => ValueType::Plain,
        (Timestamp(..), _) | (_, Some(Mark::Int96 | Mark::Int96Utc)) => ValueType::Timestamp,
        (Duration(_), _) | (_, Some(Mark::Interval)) => ValueType::Duration,
        (Date32 | Date64, _) => ValueType::Date,
        (Time32(_) | Time64(_), _) => ValueType::Time,
        (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => ValueType::Bytes,
        (Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..), _) => ValueType::Decimal,
        (Float16 | Float32 | Float64, _) => ValueType::Float,
        (List(item) | LargeList(item) | FixedSizeList(item, _), _) => ValueType::List(Box::new(value_type(item))),
        (Struct(fields), _) => row_type(fields),
        (Map(entry, _), _) => match entry.data_type() {
            Struct(pair) => ValueType::Map(Box::new([value_type(&pair[0]), value_type(&pair[1])])),
            _ => ValueType::Plain,
        },
        (other, _) if other.is_integer() || *other == Boolean => ValueType::Literal,
        _ => ValueType::Plain,
    }
}

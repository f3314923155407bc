use std::sync::Arc;

use arrow_schema::{DataType, Field, TimeUnit};

use crate::marks::Mark;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ColumnType {
    String,
    Bool,
    /// With this many bits.
    Int(u8),
    Uint(u8),
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Time,
    Timestamp,
    TimestampLocal,
    Binary,
    Json,
    List(Box<ColumnType>),
    Struct(Vec<(String, ColumnType)>),
    /// The keys' type, and the values'.
    Map(Box<[ColumnType; 2]>),
}

const NUMBERS: [(ColumnType, DataType); 10] = [
    (ColumnType::Int(8), DataType::Int8),
    (ColumnType::Int(16), DataType::Int16),
    (ColumnType::Int(32), DataType::Int32),
    (ColumnType::Int(64), DataType::Int64),
    (ColumnType::Uint(8), DataType::UInt8),
    (ColumnType::Uint(16), DataType::UInt16),
    (ColumnType::Uint(32), DataType::UInt32),
    (ColumnType::Uint(64), DataType::UInt64),
    (ColumnType::Float32, DataType::Float32),
    (ColumnType::Float64, DataType::Float64),
];

impl ColumnType {
    pub const MAX_PRECISION: u8 = 38;
    pub const MAX_DEPTH: usize = 16;

    /// The kind of an Arrow type of numbers.
    pub fn of_numbers(stored: &DataType) -> Option<Self> {
        match *stored {
            DataType::Decimal32(precision, scale @ 0..)
            | DataType::Decimal64(precision, scale @ 0..)
            | DataType::Decimal128(precision, scale @ 0..) => Some(Self::Decimal { precision, scale: scale as u8 }),
            _ => NUMBERS.into_iter().find_map(|(kind, known)| (known == *stored).then_some(kind)),
        }
    }

    /// The kinds of a nested value's parts, which repeat in a list and in a map.
    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::List(item) => vec![item],
            Self::Struct(fields) => fields.iter().map(|(_, kind)| kind).collect(),
            Self::Map(entry) => entry.iter().collect(),
            _ => Vec::new(),
        }
    }

    pub fn field(&self, name: &str) -> Field {
        let stored = match self {
            Self::Json => return Mark::Json.on(Self::String.field(name)),
            Self::String => DataType::Utf8,
            Self::Bool => DataType::Boolean,
            &Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::TimestampLocal => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Binary => DataType::Binary,
            Self::List(item) => DataType::List(Arc::new(item.field("element"))),
            Self::Struct(fields) => DataType::Struct(fields.iter().map(|(name, kind)| kind.field(name)).collect()),
            Self::Map(entry) => {
                let entry = vec![entry[0].field("key").with_nullable(false), entry[1].field("value")];
                DataType::Map(Arc::new(Field::new_struct("key_value", entry, false)), false)
            }
            Self::Int(_) | Self::Uint(_) | Self::Float32 | Self::Float64 => {
                NUMBERS.into_iter().find(|(kind, _)| kind == self).expect("an integer has 8 to 64 bits").1
            }
        };
        Field::new(name, stored, true)
    }
}

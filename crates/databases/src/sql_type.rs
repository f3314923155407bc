//! The types of columns, in terms that all engines share.

use mapjob_mapper::ValueType;

/// How a type's values are written in JSON and Arrow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SqlType {
    Bool,
    Int16,
    Int32,
    Int64,
    UInt64,
    Float32,
    Float64,
    /// With its precision and scale, if it declares ones that 128 bits hold.
    Decimal(Option<(u8, i8)>),
    Date,
    /// A time of day.
    Time,
    Timestamp,
    /// An instant, which sessions show in UTC.
    TimestampTz,
    Bytes,
    Json,
    Uuid,
    /// PostgreSQL's `interval` and MySQL's TIME, each in its server's own text.
    Duration,
    /// Anything else of which the empty string may be a value.
    Text,
    /// Anything else whose text is never empty, such as a range.
    Token,
    /// `nested` is whether it was declared with several dimensions, which PostgreSQL does not enforce.
    Array {
        element: Box<SqlType>,
        nested: bool,
    },
}

impl SqlType {
    pub fn decimal(precision: i64, scale: i64) -> Self {
        let fits = (1..=38).contains(&precision) && (0..=precision).contains(&scale);
        Self::Decimal(fits.then_some((precision as u8, scale as i8)))
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int16 | Self::Int32 | Self::Int64 | Self::UInt64)
    }

    /// Whether it is an array of JSON with one dimension, so that an array within it is a document.
    pub fn holds_documents(&self) -> bool {
        matches!(self, Self::Array { element, nested: false } if **element == Self::Json)
    }

    /// That of a row with these columns.
    pub fn row_type<'a>(columns: impl Iterator<Item = (&'a String, &'a Self)>) -> ValueType {
        ValueType::Struct(columns.map(|(name, kind)| (name.clone(), kind.value_type())).collect())
    }

    fn value_type(&self) -> ValueType {
        match self {
            Self::Bool | Self::Int16 | Self::Int32 | Self::Int64 | Self::UInt64 => ValueType::Literal,
            Self::Float32 | Self::Float64 => ValueType::Float,
            Self::Decimal(_) => ValueType::Decimal,
            Self::Date => ValueType::Date,
            Self::Time => ValueType::Time,
            Self::Timestamp | Self::TimestampTz => ValueType::Timestamp,
            Self::Duration => ValueType::Duration,
            Self::Bytes => ValueType::Bytes,
            Self::Json | Self::Uuid | Self::Text | Self::Token => ValueType::Plain,
            Self::Array { element, .. } => ValueType::List(Box::new(element.value_type())),
        }
    }
}

/// Stored plans hold a digest of these words, so they stay as they are.
impl std::fmt::Display for SqlType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Bool => "bool",
            Self::Int16 => "int16",
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::UInt64 => "uint64",
            Self::Float32 => "float32",
            Self::Float64 => "float64",
            Self::Decimal(None) => "decimal",
            Self::Decimal(Some((precision, scale))) => return write!(f, "decimal({precision},{scale})"),
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::TimestampTz => "timestamptz",
            Self::Bytes => "bytes",
            Self::Json => "json",
            Self::Uuid => "uuid",
            Self::Duration | Self::Text | Self::Token => "text",
            Self::Array { element, nested } => return write!(f, "{element}{}", if *nested { "[][]" } else { "[]" }),
        })
    }
}

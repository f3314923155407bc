//! Types that Arrow lacks, noted in the metadata of a field of plain bytes, text or numbers.

use arrow_schema::Field;

pub(crate) const EXTENSION: &str = "ARROW:extension:name";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Uuid,
    Json,
    Enum,
    Interval,
    Bson,
    Int96,
    /// An INT96 that its writer noted to be an instant.
    Int96Utc,
    /// Text that is stored with no annotation.
    Text,
    /// A boolean in one byte.
    Bool8,
    /// A pandas period, which is a count of units such as months.
    Period,
}

impl Mark {
    const ALL: [Self; 10] = [
        Self::Uuid,
        Self::Json,
        Self::Enum,
        Self::Interval,
        Self::Bson,
        Self::Int96,
        Self::Int96Utc,
        Self::Text,
        Self::Bool8,
        Self::Period,
    ];

    /// The key and value in a field's metadata. An extension type keeps its standard name.
    pub fn entry(self) -> (&'static str, &'static str) {
        match self {
            Self::Uuid => (EXTENSION, "arrow.uuid"),
            Self::Json => (EXTENSION, "arrow.json"),
            Self::Enum => ("mapjob:type", "enum"),
            Self::Interval => ("mapjob:type", "interval"),
            Self::Int96 => ("mapjob:type", "int96"),
            Self::Int96Utc => ("mapjob:type", "int96-utc"),
            Self::Bson => ("mapjob:type", "bson"),
            Self::Text => ("mapjob:type", "text"),
            Self::Bool8 => (EXTENSION, "arrow.bool8"),
            Self::Period => (EXTENSION, "pandas.period"),
        }
    }

    pub fn on(self, field: Field) -> Field {
        let mut metadata = field.metadata().clone();
        metadata.insert(self.entry().0.to_owned(), self.entry().1.to_owned());
        field.with_metadata(metadata)
    }

    pub fn of(field: &Field) -> Option<Self> {
        Self::ALL.into_iter().find(|mark| field.metadata().get(mark.entry().0).is_some_and(|v| v == mark.entry().1))
    }
}

/// What a field's values mean beyond its Arrow type, in words that are equal only for the same meaning.
pub(crate) fn extension(field: &Field) -> String {
    let entries = [EXTENSION, "ARROW:extension:metadata", "mapjob:type"].map(|key| field.metadata().get(key));
    entries.into_iter().flatten().map(String::as_str).filter(|entry| !matches!(*entry, "" | "text" | "enum")).collect()
}

/// The three little-endian words of an interval or an INT96.
pub(crate) fn words(bytes: &[u8]) -> [u32; 3] {
    let (words, _) = bytes.as_chunks();
    std::array::from_fn(|index| u32::from_le_bytes(words[index]))
}

/// Microseconds since 1970, and the nanoseconds beyond them. Spark writes far years with wrapping arithmetic.
pub(crate) fn int96_instant(bytes: &[u8]) -> (i64, i64) {
    const JULIAN_EPOCH: i64 = 2_440_588;
    let [low, high, day] = words(bytes);
    let nanos = (u64::from(high) << 32 | u64::from(low)) as i64;
    let midnight = (i64::from(day as i32) - JULIAN_EPOCH).wrapping_mul(86_400_000_000);
    (midnight.wrapping_add(nanos.div_euclid(1000)), nanos.rem_euclid(1000))
}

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

/// Each with its key and value in a field's metadata. An extension type keeps its standard name.
const ENTRIES: [(Mark, &str, &str); 10] = [
    (Mark::Uuid, EXTENSION, "arrow.uuid"),
    (Mark::Json, EXTENSION, "arrow.json"),
    (Mark::Enum, "mapjob:type", "enum"),
    (Mark::Interval, "mapjob:type", "interval"),
    (Mark::Bson, "mapjob:type", "bson"),
    (Mark::Int96, "mapjob:type", "int96"),
    (Mark::Int96Utc, "mapjob:type", "int96-utc"),
    (Mark::Text, "mapjob:type", "text"),
    (Mark::Bool8, EXTENSION, "arrow.bool8"),
    (Mark::Period, EXTENSION, "pandas.period"),
];

impl Mark {
    pub fn on(self, field: Field) -> Field {
        let (_, key, value) = ENTRIES.into_iter().find(|(mark, ..)| *mark == self).expect("every mark has an entry");
        let mut metadata = field.metadata().clone();
        metadata.insert(key.to_owned(), value.to_owned());
        field.with_metadata(metadata)
    }

    pub fn of(field: &Field) -> Option<Self> {
        let has = |key: &str, value: &str| field.metadata().get(key).is_some_and(|own| own == value);
        ENTRIES.into_iter().find_map(|(mark, key, value)| has(key, value).then_some(mark))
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

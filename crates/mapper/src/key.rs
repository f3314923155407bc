//! Where a record is in its source.

use std::fmt;

/// The keys of a block's records.
#[derive(Clone, Copy, Debug)]
pub enum Keys<'a> {
    /// `bytes` is the file's own from this offset, so a key is that plus the record's place in `bytes`.
    OffsetsFrom(u64),
    /// One offset a record.
    Offsets(&'a [u64]),
    /// One bzip2 block and offset in it a record.
    InBlocks(&'a [(u64, u64)]),
    /// Row numbers that count up from this one.
    RowsFrom(u64),
    /// One JSON value a record.
    Json(&'a [String]),
}

/// Where a record is in its source. It does not depend on how the source was cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key<'a> {
    /// A byte offset in the decompressed file, or a row number.
    Number(u64),
    /// The offset in the file at which a bzip2 block starts, and an offset in its decompressed bytes.
    InBlock(u64, u64),
    /// A table row's split key.
    Json(&'a str),
}

impl<'a> Keys<'a> {
    /// The key of the typed row at `index`, if the reader gave one.
    #[doc(hidden)]
    pub fn of_row(self, index: usize) -> Option<Key<'a>> {
        match self {
            Self::OffsetsFrom(_) => None,
            Self::Offsets(offsets) => offsets.get(index).copied().map(Key::Number),
            Self::InBlocks(places) => places.get(index).map(|place| Key::InBlock(place.0, place.1)),
            Self::RowsFrom(row) => Some(Key::Number(row + index as u64)),
            Self::Json(keys) => keys.get(index).map(|key| Key::Json(key)),
        }
    }

    /// The keys of what follows the first `count` records, which take `bytes`.
    #[doc(hidden)]
    #[must_use]
    pub fn after(self, count: u64, bytes: usize) -> Self {
        match self {
            Self::OffsetsFrom(offset) => Self::OffsetsFrom(offset + bytes as u64),
            Self::RowsFrom(row) => Self::RowsFrom(row + count),
            // A reader that was not asked for keys may give none.
            Self::Offsets(keys) => Self::Offsets(keys.get(count as usize..).unwrap_or_default()),
            Self::InBlocks(keys) => Self::InBlocks(keys.get(count as usize..).unwrap_or_default()),
            Self::Json(keys) => Self::Json(keys.get(count as usize..).unwrap_or_default()),
        }
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::InBlock(block, offset) => write!(f, "{block}:{offset}"),
            Self::Json(json) => f.write_str(json),
        }
    }
}

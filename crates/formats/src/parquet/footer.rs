//! A Parquet file's footer, and the ranges that its row groups make.

use std::ops::Range;

use mapjob_model::{Error, Reason, Result, Size};
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};

use super::failure::{damaged, guarded};
use crate::Source;
use crate::error::corrupt;
use crate::source::fetch;

/// Most footers come with the first request.
const LIKELY_SIZE: u64 = 64 << 10;
const MAX_SIZE: u64 = 64 << 20;

pub(crate) const EXCLUDE_IT: &str = "if it only lies among the data, name it in `input.files.exclude`";

/// The text that the file's writer noted under a key. It is empty for a bare key.
pub(super) fn note<'f>(file: &'f FileMetaData, key: &str) -> Option<&'f str> {
    let note = file.key_value_metadata()?.iter().find(|note| note.key == key)?;
    Some(note.value.as_deref().unwrap_or_default())
}

pub(super) fn read(source: &dyn Source, with_statistics: bool) -> Result<ParquetMetaData> {
    let size = source.size();
    let mut tail = fetch(source, size.saturating_sub(LIKELY_SIZE)..size)?;
    let length = match tail.last_chunk() {
        Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => u64::from(u32::from_le_bytes([a, b, c, d])) + 8,
        Some([.., b'P', b'A', b'R', b'E']) => return Err(corrupt("the file is encrypted Parquet, which is not read")),
        _ if fetch(source, 0..size.min(4))?.starts_with(b"PAR") => {
            return Err(corrupt(
                "the file starts as Parquet does, but has no footer: it is cut off, or still being written",
            ));
        }
        _ => return Err(corrupt(format!("the file is not Parquet: {EXCLUDE_IT}, or mend `format`"))),
    };
    if length > size {
        return Err(damaged("the footer is longer than the file"));
    }
    if length > MAX_SIZE {
        let message = format!("the Parquet footer is over {}; write larger row groups", Size(MAX_SIZE).rounded());
        return Err(Error::new(Reason::LimitExceeded, message));
    }
    if length > tail.len() as u64 {
        tail = fetch(source, size - length..size)?;
    }
    let statistics = if with_statistics { ParquetStatisticsPolicy::KeepAll } else { ParquetStatisticsPolicy::SkipAll };
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(statistics)
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let footer = &tail[tail.len() - length as usize..tail.len() - 8];
    super::nesting::check(footer)?;
    ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options)).map_err(damaged)
}

/// The offset that decides which range each row group belongs to. Offsets never fall, so ranges keep the rows' order.
pub(super) fn group_starts(metadata: &ParquetMetaData, size: u64) -> impl Iterator<Item = u64> {
    metadata.row_groups().iter().scan(0, move |start: &mut u64, group| {
        let first = group.columns().first().map_or(0, |column| column.byte_range().0);
        *start = first.clamp(*start, size - 1);
        Some(*start)
    })
}

/// Ranges of whole row groups, each at most `split_size` long unless it is one group.
pub(crate) fn cut(source: &dyn Source, split_size: u64) -> Result<Vec<Range<u64>>> {
    guarded(|| {
        let mut starts: Vec<u64> = group_starts(&read(source, false)?, source.size()).collect();
        starts.push(source.size());
        starts.dedup();
        let mut ranges = Vec::new();
        let mut start = 0;
        for group in starts.windows(2).skip(1) {
            if group[1] - start > split_size {
                ranges.push(start..group[0]);
                start = group[0];
            }
        }
        ranges.push(start..source.size());
        Ok(ranges)
    })
}

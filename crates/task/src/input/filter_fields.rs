//! Refuses a filter that reads a column which no file has. A column that only some files have is null in the others.

use futures::{StreamExt, TryStreamExt};
use mapjob_formats::{FileColumns, ReadOptions};
use mapjob_model::spec::FileInput;
use mapjob_model::{InputColumns, Result};

use super::columns::{inspect, inspect_archives};
use super::packing::Packing;
use crate::pipeline::fields::ReadFields;

/// Reads headers or footers until each field has been seen, which mostly takes one.
pub(super) async fn check(
    read: ReadFields,
    input: &FileInput,
    packing: &Packing,
    planned: &InputColumns,
) -> Result<()> {
    let mut unseen = read.lacked_by(&[]);
    if unseen.is_empty() || !input.has_columns() {
        return Ok(());
    }
    let options = ReadOptions::planned(input, planned)?;
    let files = || packing.plain_files().filter(|(_, file)| file.size > 0);
    let mut inspected = inspect(options.clone(), Box::new(files().take(1)))
        .chain(inspect(options.clone(), Box::new(files().skip(1))))
        .chain(inspect_archives(options, packing, usize::MAX));
    let mut last: Option<(String, FileColumns)> = None;
    while let Some((url, columns)) = inspected.try_next().await? {
        // A file that tells nothing may have any column.
        let Some(columns) = columns else { return Ok(()) };
        if last.as_ref().is_none_or(|(_, last)| last.schema != columns.schema) {
            let lacked = read.lacked_by(&columns.names());
            unseen.retain(|field| lacked.contains(field));
        }
        if columns.has_rows {
            last = Some((url, columns));
        }
        if unseen.is_empty() || last.is_some() && !input.has_columns_by_file() {
            break;
        }
    }
    let (Some((url, columns)), Some(lacked)) = (last, unseen.first()) else { return Ok(()) };
    Err(read.refusal(lacked, &columns.names()).about(url))
}

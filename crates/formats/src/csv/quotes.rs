//! What is said of quotes that may have joined rows.

use mapjob_model::{Error, Warning};

use super::Dialect;
use super::row::Row;
use crate::Key;
use crate::error::corrupt;

pub(super) fn unclosed_quote(key: Key<'_>) -> Error {
    corrupt(format!(
        "the row at offset {key} opens a quote that the file never closes; it may be cut off. If quotes are ordinary \
         characters in it, set `csv.quote: \"\"`"
    ))
}

pub(super) fn quoted_line_end(key: Key<'_>) -> Error {
    corrupt(format!("the row at offset {key} has a line end inside a cell: set `csv.multiline: true`"))
}

/// Programs that write tabs seldom quote. If two of their rows each have a stray quote, all between looks like one cell.
#[inline]
pub(super) fn may_be_merged(row: &Row, bytes: &[u8], dialect: Dialect) -> bool {
    let spans_rows = |text: &[u8]| text.contains(&b'\t') && (text.contains(&b'\n') || text.contains(&b'\r'));
    row.has_quoted_line_end
        && dialect.separator == b'\t'
        && row.cells.iter().any(|cell| cell.quoted && spans_rows(cell.raw(bytes)))
}

pub(super) fn merged_rows(key: Key<'_>) -> Warning {
    let message = format!(
        "the row at offset {key} has a quoted cell that spans both a tab and a line end, so rows may have been \
         merged. If quotes are ordinary characters in this file, set `csv.quote: \"\"`"
    );
    Warning::new("MergedRows", message)
}

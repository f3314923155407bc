//! Stepping through the rows at a file's start.

use mapjob_model::Result;

use super::Dialect;
use super::quotes::{check_is_not_merged, quoted_line_end, unclosed_quote};
use super::row::{Parsed, Parser, Row};
use super::sample::SAMPLE_BYTES;
use crate::ReadOptions;
use crate::encoding::BOM;
use crate::error::corrupt;
use crate::window::Window;

/// How many bytes to pass over before the window's first row.
pub(super) fn bom_length(window: &Window) -> usize {
    if window.starts_file() && window.position() == 0 && window.bytes().starts_with(BOM) { BOM.len() } else { 0 }
}

/// Passes over `count` rows. Returns false if the file has fewer.
pub(super) fn skip_rows(options: &ReadOptions, dialect: Dialect, window: &mut Window, count: usize) -> Result<bool> {
    let mut row = Row::default();
    for _ in 0..count {
        if !peek_row(options, dialect, window, &mut row)? {
            return Ok(false);
        }
        window.consume(row.next);
    }
    Ok(true)
}

/// Parses the window's first row, and leaves it there. Returns false at the end of the file.
pub(super) fn peek_row(options: &ReadOptions, dialect: Dialect, window: &mut Window, row: &mut Row) -> Result<bool> {
    loop {
        let (bytes, start) = (window.bytes(), bom_length(window));
        let parsed = Parser::new(bytes, start, window.at_eof(), dialect).next(row);
        let length = if parsed == Parsed::Row { row.end } else { bytes.len().saturating_sub(1) };
        match parsed {
            _ if length > start + options.max_record_size().max(SAMPLE_BYTES) => {
                return Err(corrupt("the first row is longer than `maxRecordSize`; is the file CSV?"));
            }
            Parsed::Row if row.has_quoted_line_end && !options.files.csv.multiline => {
                return Err(quoted_line_end(window.key()));
            }
            Parsed::Row => {
                check_is_not_merged(row, bytes, dialect, &options.files.csv, window.key())?;
                return Ok(true);
            }
            Parsed::Unclosed => return Err(unclosed_quote(window.key())),
            Parsed::Short if window.at_eof() => return Ok(false),
            Parsed::Short => window.fill()?,
        }
    }
}

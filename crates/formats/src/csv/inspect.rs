//! What planning learns from the start of a file.

use mapjob_model::{Error, Reason, Result};

use super::header::{Header, open_head};
use crate::error::naming;
use crate::{FileColumns, ReadOptions, Source, typed};

/// Planning runs in the operator, so it reads little further than this into a file's text.
const PLANNING_LIMIT: u64 = 1 << 20;

/// What the start of a CSV file shows.
#[derive(Clone, Debug, PartialEq)]
pub enum CsvLayout {
    /// The separator and what is passed over, in words.
    Found(String),
    /// Two readings fit equally well, and the error names the setting that decides.
    Ambiguous(Error),
    /// The file's splits will fail with this error.
    Unreadable(Error),
    /// The file has no rows, or its header lies too far in.
    Unknown,
}

/// Reads the head of a file as each of its splits will. It blocks, and fails only if the store does.
pub fn inspect_csv(options: &ReadOptions, name: &str, source: &dyn Source) -> Result<CsvLayout> {
    let options = ReadOptions { read_limit: PLANNING_LIMIT, ..options.clone() };
    let inspect = || {
        let (mut window, layout) = open_head(&options, name, source, None)?;
        if let Some(error) = layout.doubt {
            return Ok(CsvLayout::Ambiguous(naming(error, name)));
        }
        let header = Header::read(&options, &layout, &mut window)?;
        Ok(header.map_or(CsvLayout::Unknown, |_| CsvLayout::Found(layout.to_string())))
    };
    inspect().or_else(|error: Error| match error.reason {
        Reason::CorruptInput => Ok(CsvLayout::Unreadable(naming(error, name))),
        Reason::LimitExceeded => Ok(CsvLayout::Unknown),
        _ => Err(naming(error, name)),
    })
}

/// The names of a header that may as well be a record, for all that its own file shows. It blocks.
pub fn unproven_header(options: &ReadOptions, name: &str, source: &dyn Source) -> Result<Option<Vec<String>>> {
    let options = ReadOptions { read_limit: PLANNING_LIMIT, ..options.clone() };
    let (mut window, layout) = open_head(&options, name, source, None)?;
    let header = Header::read(&options, &layout, &mut window)?;
    Ok(header.filter(|header| header.is_unproven).map(|header| header.names))
}

pub(crate) fn inspect_columns(options: &ReadOptions, name: &str, source: &dyn Source) -> Result<Option<FileColumns>> {
    let options = ReadOptions { read_limit: PLANNING_LIMIT, ..options.clone() };
    let (mut window, layout) = open_head(&options, name, source, None)?;
    let Some(header) = Header::read(&options, &layout, &mut window)? else { return Ok(None) };
    let columns = header.arrange(&options, name)?;
    let ruled_out = options.projection.rules_out(&columns, |_| None).into();
    Ok(Some(FileColumns {
        schema: typed::schema_of_strings(&columns),
        has_rows: header.has_rows,
        row_groups: 1,
        ruled_out,
    }))
}

//! What `separator: auto` makes of a file, for planning to report.

use mapjob_model::{Error, Reason, Result};

use super::header::{Header, open_head};
use crate::error::naming;
use crate::{ReadOptions, Source};

/// Planning runs in the operator, so it reads little further than this into a file's text.
const PLANNING_LIMIT: u64 = 1 << 20;

/// What the start of a CSV file shows.
#[derive(Clone, Debug, PartialEq)]
pub enum CsvLayout {
    /// The separator and what is passed over, in words.
    Found(String),
    /// Two separators fit equally well, and the error names the setting that decides.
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
        if let Some(error) = layout.tie {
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

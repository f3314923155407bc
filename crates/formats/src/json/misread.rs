//! Finds a JSON file that is about to be read in another format, where its lines could pass for records.

use mapjob_model::Result;
use memchr::memchr2;
use serde::de::IgnoredAny;

use crate::encoding::BOM;
use crate::error::corrupt;
use crate::window::Window;

/// How much of a file shows whether its first value spans lines.
const SAMPLE_BYTES: usize = 32 << 10;

/// How a file's first value is laid out, if it is an object or an array.
#[derive(PartialEq)]
enum Start {
    SpansLines,
    /// On one line, and with at least one key.
    HasKeys,
    Other,
}

fn start_of(sample: &[u8], is_whole: bool) -> Start {
    let text = sample.strip_prefix(BOM).unwrap_or(sample).trim_ascii_start();
    if !matches!(text.first(), Some(b'[' | b'{')) {
        return Start::Other;
    }
    let line_end = memchr2(b'\n', b'\r', text).unwrap_or(text.len());
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    let length = match values.next() {
        Some(Ok(_)) => values.byte_offset(),
        // A line that is merely cut short is followed by whole values, and two of those do not continue it.
        Some(Err(error)) if error.is_eof() && (!is_whole || error.line() > 3) => text.len(),
        _ => return Start::Other,
    };
    match text[..length].windows(2).any(|pair| pair == b"\":") {
        _ if length > line_end => Start::SpansLines,
        true => Start::HasKeys,
        false => Start::Other,
    }
}

fn start_in(window: &mut Window) -> Result<Start> {
    let sample = window.peek(SAMPLE_BYTES)?;
    Ok(start_of(sample, sample.len() < SAMPLE_BYTES))
}

/// For a file of which each line should be a JSON value.
pub(crate) fn check_is_by_line(window: &mut Window) -> Result<()> {
    match start_in(window)? {
        Start::SpansLines => Err(corrupt("the file's first JSON value spans several lines: set `format: json`")),
        Start::HasKeys | Start::Other => Ok(()),
    }
}

/// For a CSV file. A cell may well hold JSON, but a name in a header does not.
pub(crate) fn check_is_not_json(window: &mut Window, starts_with_header: bool) -> Result<()> {
    match start_in(window)? {
        Start::Other => Ok(()),
        Start::HasKeys if !starts_with_header => Ok(()),
        Start::SpansLines | Start::HasKeys => Err(is_json()),
    }
}

/// For the first bytes of a file that has failed to open in a binary format.
#[cfg(feature = "parquet")]
pub(crate) fn check_bytes_are_not_json(first: &[u8]) -> Result<()> {
    if start_of(first, false) == Start::Other { Ok(()) } else { Err(is_json()) }
}

fn is_json() -> mapjob_model::Error {
    corrupt("the file is JSON: set `format: json`, or `format: jsonl` if it has a value a line")
}

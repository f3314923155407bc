//! A few bytes of a file, by which it is known again after it has grown, or was written anew with the same records.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use mapjob_model::Result;
use mapjob_model::spec::Format;

use crate::archive::start_of_tar;
use crate::window::Window;
use crate::{ReadOptions, Source, archive_name, inspect_columns};

const LENGTH: usize = 64 << 10;

pub enum Opening {
    /// The first bytes of a file that grows at its end, unpacked. It would still start with `lasting` of them.
    Start { bytes: Vec<u8>, lasting: usize },
    /// The size and both ends of any other file.
    Ends(Vec<u8>),
}

impl Opening {
    /// `None` for a file with no records. It blocks.
    pub fn read(options: &ReadOptions, name: &str, source: Arc<dyn Source>) -> Result<Option<Self>> {
        let format = options.files.format;
        if options.files.archives && archive_name::is_archive(name) {
            return if archive_name::is_zip(name) { Self::ends(&*source) } else { Self::of_tar(source) };
        }
        let has_no_rows = || matches!(inspect_columns(options, name, source.clone()), Ok(Some(file)) if !file.has_rows);
        if source.size() <= LENGTH as u64 && has_no_rows() {
            return Ok(None);
        }
        if matches!(format, Format::Parquet | Format::File) {
            return Self::ends(&*source);
        }
        let bytes = Window::open_start(options, name, &*source, LENGTH as u64)?.peek(LENGTH + 1)?.to_vec();
        if format == Format::Csv && bytes.len() > LENGTH && !bytes.contains(&b'\n') {
            // All of it may be the header, which other rows would have too.
            return Self::ends(&*source);
        }
        let text = &bytes[..bytes.len().min(LENGTH)];
        // An array's closing bracket moves as it grows.
        let unclosed = text.trim_ascii_end().strip_suffix(b"]").filter(|_| format == Format::Json);
        let text = unclosed.map_or(text, <[u8]>::trim_ascii_end);
        let lasting = text.len();
        Ok((!matches!(text.trim_ascii(), b"" | b"[")).then_some(Self::Start { bytes, lasting }))
    }

    /// New members take the place of the closing zeros.
    fn of_tar(source: Arc<dyn Source>) -> Result<Option<Self>> {
        let bytes = start_of_tar(source, LENGTH)?;
        Ok(bytes.iter().rposition(|byte| *byte != 0).map(|last| Self::Start { bytes, lasting: last + 1 }))
    }

    fn ends(source: &dyn Source) -> Result<Option<Self>> {
        let size = source.size();
        let head_end = size.min(LENGTH as u64);
        let tail_start = size.saturating_sub(LENGTH as u64).max(head_end);
        let parts = [size.to_le_bytes().to_vec(), stored(source, 0..head_end)?, stored(source, tail_start..size)?];
        Ok(Some(Self::Ends(parts.concat())))
    }

    /// What to ask [`Self::first`] for, of this file and of its later versions.
    pub fn length(&self) -> usize {
        match self {
            Self::Start { lasting, .. } => *lasting,
            Self::Ends(bytes) => bytes.len(),
        }
    }

    /// Two versions of a file that agree in this start with the same records.
    pub fn first(&self, length: usize) -> Option<&[u8]> {
        match self {
            Self::Start { bytes, .. } => {
                let (start, rest) = bytes.split_at_checked(length)?;
                // A lone record `1` with no line end is not the start of a file whose first record is `12`.
                let is_word = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
                let is_one_record = length < LENGTH && memchr::memchr_iter(b'\n', start).nth(1).is_none();
                (!(is_one_record && is_word(start.last()) && is_word(rest.first()))).then_some(start)
            }
            Self::Ends(bytes) => Some(bytes),
        }
    }
}

fn stored(source: &dyn Source, range: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    if !bytes.is_empty() {
        source.open(range)?.read_exact(&mut bytes)?;
    }
    Ok(bytes)
}

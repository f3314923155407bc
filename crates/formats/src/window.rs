//! A reused buffer that slides over the text of one range, whatever codec and encoding lie under it.

use std::io::{self, Cursor, Read};
use std::ops::Range;

use mapjob_model::{Error, Reason, Result, Warning};

use crate::bzip2::Blocks;
use crate::codec::Codec;
use crate::encoding::Decoded;
use crate::error::corrupt;
use crate::signature::FIRST_BYTES;
use crate::{Key, ReadOptions, Source, signature};

/// The least that is read past the range's end, where the store fetches on demand.
const TAIL_READ: usize = 4 << 10;

enum Text {
    /// Positions are offsets in the file's text, and the range ends at `end`.
    Plain { bytes: Box<dyn Read + Send>, end: u64 },
    /// Positions count from the range's first block.
    Bzip2(Box<Blocks>),
}

pub(crate) struct Window {
    text: Text,
    codec: Codec,
    buffer: Vec<u8>,
    /// The part of `buffer` that is read and not yet consumed.
    held: Range<usize>,
    /// The position of the first held byte.
    position: u64,
    /// The buffer doubles for a long record, up to a size that shows the record to be too long.
    largest: usize,
    at_eof: bool,
    starts_file: bool,
    /// Once this much text has been read, reading more fails.
    limit: u64,
    /// What the window and its reader have noticed in the range.
    pub warnings: Vec<Warning>,
}

impl Window {
    pub fn open(options: &ReadOptions, name: &str, source: &dyn Source, range: Range<u64>) -> Result<Self> {
        let is_cut = range.end < source.size();
        let window = Self::open_any(options, name, source, range)?;
        if is_cut && window.codec != Codec::of(options, name) {
            return Err(corrupt(
                "an earlier release cut this compressed file as if it were text; start over with `ifExists: Replace`",
            ));
        }
        Ok(window)
    }

    /// For a look at the start of a file, of which `ahead` bytes are fetched at once.
    pub fn open_start(options: &ReadOptions, name: &str, source: &dyn Source, ahead: u64) -> Result<Self> {
        Self::open_any(options, name, source, 0..source.size().min(ahead))
    }

    fn open_any(options: &ReadOptions, name: &str, source: &dyn Source, range: Range<u64>) -> Result<Self> {
        let mut codec = Codec::of(options, name);
        if source.size() == 0 && codec != Codec::None {
            return Err(corrupt(
                "the compressed file has no bytes, so it is cut off; write it again, or add it to `exclude`",
            ));
        }
        let mut stored = source.open(range.clone())?;
        if range.start == 0 && signature::may_hide_codec(options, name) {
            let magic = signature::read_magic(&mut stored)?;
            codec = signature::marked_codec(&magic).unwrap_or(Codec::None);
            stored = Box::new(Cursor::new(magic).chain(stored));
        }
        let whole = |bytes| Text::Plain { bytes, end: u64::MAX };
        let text = match codec {
            Codec::None if range.end < source.size() => Text::Plain { bytes: stored, end: range.end },
            Codec::None => whole(stored),
            Codec::Bzip2 => Text::Bzip2(Box::new(Blocks::new(stored, range.clone()))),
            _ => whole(codec.decode(stored, source.size())?),
        };
        // A split may hold thousands of small files, so each gets no more buffer than it needs.
        let expansion = if codec == Codec::None { 1 } else { 16 };
        let needed = (range.end - range.start).saturating_mul(expansion).saturating_add(TAIL_READ as u64);
        let mut window = Self {
            text,
            codec,
            buffer: vec![0; needed.min(options.block_size as u64) as usize],
            held: 0..0,
            position: if codec == Codec::None { range.start } else { 0 },
            largest: options.max_record_size() + options.block_size.max(64 << 10),
            at_eof: false,
            starts_file: range.start == 0,
            limit: options.read_limit,
            warnings: Vec::new(),
        };
        if window.starts_file {
            signature::check_text(options, name, codec, window.peek(FIRST_BYTES)?)?;
        }
        if let Some(encoding) = options.encoding {
            let rest: Box<dyn Read + Send> = match window.text {
                Text::Plain { bytes, .. } => bytes,
                Text::Bzip2(blocks) => blocks,
            };
            let encoded = Cursor::new(window.buffer[window.held].to_vec()).chain(rest);
            let decoded = Decoded::new(encoding, encoded);
            window = Self { text: whole(Box::new(decoded)), held: 0..0, at_eof: false, ..window };
        }
        Ok(window)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.held.clone()]
    }

    /// Passes over `length` held bytes, and returns them.
    #[inline]
    pub fn consume(&mut self, length: usize) -> &[u8] {
        let start = self.held.start;
        self.held.start += length;
        self.position += length as u64;
        &self.buffer[start..self.held.start]
    }

    #[inline]
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The position at which the range ends, or `u64::MAX` while that lies beyond all that has been read.
    #[inline]
    pub fn end(&self) -> u64 {
        match &self.text {
            Text::Plain { end, .. } => *end,
            Text::Bzip2(blocks) => blocks.end(),
        }
    }

    /// Whether the held bytes are the last of the file.
    #[inline]
    pub fn at_eof(&self) -> bool {
        self.at_eof
    }

    pub fn starts_file(&self) -> bool {
        self.starts_file
    }

    /// Whether keys are positions.
    pub fn has_offsets(&self) -> bool {
        matches!(self.text, Text::Plain { .. })
    }

    /// The key of a record that starts with the first held byte.
    #[inline]
    pub fn key(&self) -> Key<'static> {
        self.key_at(0)
    }

    /// The key of a record that starts `index` bytes further.
    #[inline]
    pub fn key_at(&self, index: usize) -> Key<'static> {
        match &self.text {
            Text::Plain { .. } => Key::Number(self.position + index as u64),
            Text::Bzip2(blocks) => blocks.key(self.position + index as u64),
        }
    }

    /// Reads until `length` bytes are held, or the file ends.
    pub fn hold(&mut self, length: usize) -> Result<()> {
        while self.held.len() < length && !self.at_eof {
            self.fill()?;
        }
        Ok(())
    }

    /// The next `length` bytes, or all that the file still has. They do not depend on how much happens to be held.
    pub fn peek(&mut self, length: usize) -> Result<&[u8]> {
        self.largest = self.largest.max(length);
        self.hold(length)?;
        Ok(&self.bytes()[..self.held.len().min(length)])
    }

    /// Records a warning, unless the range has one of this reason.
    pub fn warn(&mut self, warning: Warning) {
        if self.warnings.iter().all(|known| known.reason != warning.reason) {
            self.warnings.push(warning);
        }
    }

    /// Reads more, or reaches the end of the file. What is held at least doubles, so that a reader which searches
    /// a long record from its start each time still takes linear time.
    pub fn fill(&mut self) -> Result<()> {
        if self.position + self.held.len() as u64 > self.limit {
            return Err(Error::new(Reason::LimitExceeded, "the header is too far into the file for planning to look"));
        }
        let held = self.held.len();
        self.buffer.copy_within(self.held.clone(), 0);
        self.held = 0..held;
        if held * 2 > self.buffer.len() {
            let size = (self.buffer.len() * 2).min(self.largest).max(held + 1);
            self.buffer.reserve_exact(size.saturating_sub(self.buffer.len()));
            self.buffer.resize(size, 0);
        }
        let in_range = usize::try_from(self.end().saturating_sub(self.position)).unwrap_or(usize::MAX);
        let wanted = if in_range > held { in_range } else { held + held.max(TAIL_READ) }.min(self.buffer.len());
        if let Text::Bzip2(blocks) = &mut self.text {
            blocks.forget_before(self.position);
        }
        while self.held.end < wanted && !self.at_eof {
            let free = &mut self.buffer[self.held.end..wanted];
            let read = match &mut self.text {
                Text::Plain { bytes, .. } => bytes.read(free),
                Text::Bzip2(blocks) => blocks.read(free),
            };
            match read {
                Ok(0) => self.at_eof = true,
                Ok(length) => self.held.end += length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.codec.explain(error)),
            }
        }
        Ok(())
    }
}

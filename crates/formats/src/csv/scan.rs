//! Whether a byte is inside quotes depends on all before it. A range is therefore scanned from every state that it
//! could start in. Ranges are scanned independently, and their scans then chain into the true states.

use std::ops::Range;
use std::sync::Arc;

use mapjob_model::Result;
use memchr::{memchr, memchr2, memrchr2};
use serde::{Deserialize, Serialize};

use super::Dialect;
use super::header::open_head;
use crate::error::naming;
use crate::window::Window;
use crate::{ReadOptions, Source};

/// Where in a cell a CSV parser is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CsvState {
    #[default]
    FileStart,
    /// After the first byte of what may be a byte order mark.
    Bom1,
    /// After its second byte.
    Bom2,
    CellStart,
    /// In a cell that did not start with a quote. Here a quote is an ordinary character.
    Bare,
    Quoted,
    /// After a quote in a quoted cell, which either ends it or is the first of two.
    AfterQuote,
    /// After a line end, in a file that may have comments. In other files a row starts as any cell does.
    RowStart,
    Comment,
    /// After a separator, in a file where a space may follow it.
    AfterSeparator,
    /// After an escape outside quotes.
    BareEscape,
    /// After an escape inside quotes.
    QuotedEscape,
}

const STATES: usize = 12;
/// A file with no escape, no comments and no space after its separators is never in a later state than these.
const BASIC_STATES: usize = 7;

fn is_basic(dialect: Dialect) -> bool {
    dialect.escape.is_none() && dialect.comment.is_none() && !dialect.skips_space
}

impl CsvState {
    const ALL: [Self; STATES] = [
        Self::FileStart,
        Self::Bom1,
        Self::Bom2,
        Self::CellStart,
        Self::Bare,
        Self::Quoted,
        Self::AfterQuote,
        Self::RowStart,
        Self::Comment,
        Self::AfterSeparator,
        Self::BareEscape,
        Self::QuotedEscape,
    ];

    pub(super) fn row_start(dialect: Dialect) -> Self {
        if dialect.comment.is_some() { Self::RowStart } else { Self::CellStart }
    }

    pub(super) fn is_quoted(self) -> bool {
        matches!(self, Self::Quoted | Self::QuotedEscape)
    }

    #[inline(always)]
    fn step(self, byte: u8, dialect: Dialect) -> Self {
        let is = |mark: Option<u8>| mark == Some(byte);
        match (self, byte) {
            (Self::Quoted, _) if is(dialect.quote) => Self::AfterQuote,
            (Self::Quoted, _) if is(dialect.escape) => Self::QuotedEscape,
            (Self::Quoted | Self::QuotedEscape, _) => Self::Quoted,
            (Self::BareEscape, _) => Self::Bare,
            (Self::Bom2, 0xbf) | (_, b'\n' | b'\r') => Self::row_start(dialect),
            (Self::Comment, _) => Self::Comment,
            (Self::FileStart | Self::RowStart, _) if is(dialect.comment) => Self::Comment,
            (Self::FileStart | Self::RowStart | Self::CellStart | Self::AfterSeparator | Self::AfterQuote, _)
                if is(dialect.quote) =>
            {
                Self::Quoted
            }
            (Self::FileStart, 0xef) => Self::Bom1,
            (Self::Bom1, 0xbb) => Self::Bom2,
            _ if byte == dialect.separator && dialect.skips_space => Self::AfterSeparator,
            _ if byte == dialect.separator => Self::CellStart,
            (Self::AfterSeparator, b' ') => Self::CellStart,
            _ if is(dialect.escape) => Self::BareEscape,
            _ => Self::Bare,
        }
    }

    /// The state after `bytes`. Only quotes, escapes and a few bytes before them need a look.
    pub(super) fn after(self, bytes: &[u8], dialect: Dialect) -> Self {
        match dialect.quote {
            Some(quote) if is_basic(dialect) => self.after_basic(bytes, quote, dialect.separator),
            _ => self.after_any(bytes, dialect),
        }
    }

    /// Most files take this path, in which the compiler can leave out all that only other dialects have.
    fn after_basic(mut self, mut bytes: &[u8], quote: u8, separator: u8) -> Self {
        let dialect = Dialect::basic(separator, quote);
        while !bytes.is_empty() {
            let mut length = 1;
            if matches!(self, Self::CellStart | Self::Bare | Self::Quoted) && bytes[0] != quote {
                length = memchr(quote, bytes).unwrap_or(bytes.len());
            }
            self = self.step(bytes[length - 1], dialect);
            bytes = &bytes[length..];
        }
        self
    }

    fn after_any(mut self, mut bytes: &[u8], dialect: Dialect) -> Self {
        // With neither a quote nor an escape, any byte will do to end a run.
        let mark = dialect.quote.or(dialect.escape).unwrap_or(b'"');
        while let Some((&first, rest)) = bytes.split_first() {
            (self, bytes) = (self.step(first, dialect), rest);
            if matches!(self, Self::Bare | Self::Quoted | Self::Comment) {
                let length = memchr2(mark, dialect.escape.unwrap_or(mark), bytes).unwrap_or(bytes.len());
                (self, bytes) = (self.after_run(&bytes[..length], dialect), &bytes[length..]);
            }
        }
        self
    }

    /// The state after bytes that hold no quote and no escape, from inside a cell or a comment.
    fn after_run(mut self, mut run: &[u8], dialect: Dialect) -> Self {
        if self == Self::Quoted {
            return self;
        }
        if let Some(line_end) = memrchr2(b'\n', b'\r', run) {
            let Some(&first) = run.get(line_end + 1) else { return Self::row_start(dialect) };
            (self, run) = (Self::row_start(dialect).step(first, dialect), &run[line_end + 2..]);
        }
        // Within a line, no state but a comment looks further back than a separator and its space.
        if self != Self::Comment && run.len() >= 2 {
            (self, run) = (Self::Bare, &run[run.len() - 2..]);
        }
        run.iter().fold(self, |state, &byte| state.step(byte, dialect))
    }
}

/// The state at the end of a range, for each state at its start.
///
/// It is stored without the later states if they were not scanned, which is the form that every release reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<CsvState>", try_from = "Vec<CsvState>")]
pub struct CsvScan([CsvState; STATES]);

impl From<CsvScan> for Vec<CsvState> {
    fn from(CsvScan(states): CsvScan) -> Self {
        let is_basic = states[BASIC_STATES..] == CsvState::ALL[BASIC_STATES..];
        states[..if is_basic { BASIC_STATES } else { STATES }].to_vec()
    }
}

impl TryFrom<Vec<CsvState>> for CsvScan {
    type Error = &'static str;

    fn try_from(stored: Vec<CsvState>) -> Result<Self, Self::Error> {
        if ![BASIC_STATES, STATES].contains(&stored.len()) {
            return Err("a CSV scan has an unknown number of states");
        }
        let mut states = CsvState::ALL;
        states[..stored.len()].copy_from_slice(&stored);
        Ok(Self(states))
    }
}

impl CsvScan {
    pub fn after(&self, before: CsvState) -> CsvState {
        self.0[before as usize]
    }

    /// Takes in more of the range, once for each distinct state. All but two or three merge within a few bytes.
    fn extend(&mut self, bytes: &[u8], dialect: Dialect) {
        let mut known = [None; STATES];
        for state in &mut self.0[..if is_basic(dialect) { BASIC_STATES } else { STATES }] {
            *state = *known[*state as usize].get_or_insert_with(|| state.after(bytes, dialect));
        }
    }
}

/// Scans one of the ranges that [`crate::cut`] gave. It blocks.
pub fn scan_csv(options: &ReadOptions, name: &str, source: Arc<dyn Source>, range: Range<u64>) -> Result<CsvScan> {
    let scan = || {
        let mut window = Window::open(options, name, &*source, range)?;
        let dialect = match options.files.csv.detects_separator() {
            true => open_head(options, name, &*source, None)?.1.dialect,
            false => options.dialect,
        };
        let mut scan = CsvScan(CsvState::ALL);
        loop {
            let length = (window.end() - window.position()).min(window.bytes().len() as u64);
            let bytes = window.consume(length as usize);
            let (first, rest) = bytes.split_at(bytes.len().min(256));
            for part in [first, rest] {
                scan.extend(part, dialect);
            }
            if window.at_eof() || window.position() == window.end() {
                return Ok(scan);
            }
            window.fill()?;
        }
    };
    scan().map_err(|error| naming(error, name))
}

//! `protocol: Persistent`: the line after a split's last record, which the mapper prints back.

use mapjob_model::{Error, Reason, Result};
use memchr::memmem;

pub(crate) const VARIABLE: &str = "MAPJOB_END_OF_SPLIT";

#[derive(Clone)]
pub(crate) struct EndOfSplit {
    /// Digits only, so that a mapper which changes the case of its lines, or parses them as JSON, leaves it as it is.
    pub(crate) token: String,
    /// What ends a record on stdin.
    terminator: Vec<u8>,
}

/// Where a process's stdout stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Position {
    InSplit,
    PastEnd,
}

impl EndOfSplit {
    pub(crate) fn new(delimiter: Option<&str>) -> Self {
        let token = std::iter::repeat_with(|| fastrand::char('1'..='9')).take(30).collect();
        Self { token, terminator: delimiter.unwrap_or("\n").into() }
    }

    /// As stdin gets it.
    pub(crate) fn record(&self) -> Vec<u8> {
        [self.token.as_bytes(), &self.terminator].concat()
    }

    /// Whether text with no line end is complete all the same, as when `cat` gives back a delimiter.
    pub(crate) fn ends(&self, unfinished: &[u8]) -> bool {
        unfinished.strip_suffix(&self.terminator[..]).is_some_and(|rest| rest.ends_with(self.token.as_bytes()))
    }

    /// Gives `output` those of the whole `lines` that come before the token.
    pub(crate) fn sift(&self, lines: &[u8], at: &mut Position, output: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        if *at == Position::PastEnd {
            return self.expect_nothing(lines);
        }
        let Some(start) = memmem::find(lines, self.token.as_bytes()) else { return output(lines) };
        let before = &lines[..start];
        let after = &lines[start + self.token.len()..];
        let starts_line = before.is_empty() || before.ends_with(b"\n");
        if !(starts_line || before.ends_with(&self.terminator)) || !self.is_filler(after[0]) {
            let message = format!(
                "the mapper printed the line of ${VARIABLE} with other text on it; it must not map that line as a \
                 record, and must end its last output line first"
            );
            return Err(Error::new(Reason::BadOutput, message));
        }
        *at = Position::PastEnd;
        self.expect_nothing(after)?;
        match starts_line {
            true if before.is_empty() => Ok(()),
            true => output(before),
            false => output(&[before, b"\n"].concat()),
        }
    }

    /// `printed` came after the token. No other attempt is made, since with other timing it could pass unnoticed.
    pub(crate) fn expect_nothing(&self, printed: &[u8]) -> Result<()> {
        if printed.iter().all(|&byte| self.is_filler(byte)) {
            return Ok(());
        }
        let message = format!(
            "the mapper printed more after the line of ${VARIABLE}, so a part may lack lines; it must write out all \
             that it holds first. Correct it, and run the job from the start"
        );
        Err(Error::new(Reason::BadOutput, message))
    }

    fn is_filler(&self, byte: u8) -> bool {
        matches!(byte, b'\n' | b'\r') || self.terminator.contains(&byte)
    }
}

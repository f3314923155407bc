//! Which input record each output record comes from, for a writer that asks.

use std::fmt;
use std::sync::Arc;

use crate::key::{Key, Keys};

/// The key of a result that cannot be laid to one record, as a command's cannot.
pub const UNKNOWN_KEY: &str = "?";

/// A key that outlasts its block.
#[derive(Clone, Default)]
pub enum OwnedKey {
    Number(u64),
    Text(String),
    #[default]
    Unknown,
}

impl From<Key<'_>> for OwnedKey {
    #[inline]
    fn from(key: Key<'_>) -> Self {
        if let Key::Number(number) = key { Self::Number(number) } else { Self::Text(key.to_string()) }
    }
}

impl OwnedKey {
    /// A key that is spelt the same.
    pub fn as_key(&self) -> Key<'_> {
        match self {
            Self::Number(number) => Key::Number(*number),
            Self::Text(text) => Key::Json(text),
            Self::Unknown => Key::Json(UNKNOWN_KEY),
        }
    }
}

impl fmt::Display for OwnedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_key().fmt(f)
    }
}

/// What is known of where some results come from.
#[derive(Clone, Default)]
pub struct Place {
    pub source: Option<Arc<str>>,
    pub key: OwnedKey,
}

/// The same for each record of one write. All have one source.
#[derive(Default)]
pub struct Places {
    pub source: Option<Arc<str>>,
    /// They move to `texts` once a key is no number.
    numbers: Vec<u64>,
    texts: Vec<String>,
}

impl Places {
    pub fn new(source: Option<Arc<str>>) -> Self {
        Self { source, ..Self::default() }
    }

    pub fn push(&mut self, key: &OwnedKey) {
        if let (OwnedKey::Number(number), []) = (key, &self.texts[..]) {
            return self.numbers.push(*number);
        }
        self.texts.extend(self.numbers.drain(..).map(|number| number.to_string()));
        self.texts.push(key.to_string());
    }

    pub fn count(&self) -> usize {
        self.numbers.len() + self.texts.len()
    }

    pub fn keys(&self) -> Keys<'_> {
        if self.texts.is_empty() { Keys::Offsets(&self.numbers) } else { Keys::Json(&self.texts) }
    }
}

/// The places of the lines that an output holds.
#[derive(Default)]
pub(crate) struct Trail {
    pub source: Option<Arc<str>>,
    /// The key of the first line, unless a mark is at its start.
    first: OwnedKey,
    /// Each key, with the byte from which it holds.
    marks: Vec<(usize, OwnedKey)>,
}

impl Trail {
    #[inline]
    pub fn mark(&mut self, start: usize, key: OwnedKey) {
        match self.marks.last_mut() {
            Some(last) if last.0 == start => last.1 = key,
            _ => self.marks.push((start, key)),
        }
    }

    /// Ends these lines. The last key goes on to hold for the next ones.
    pub fn take(&mut self, lines: &[u8]) -> Places {
        let mut places = Places::new(self.source.clone());
        let mut marks = self.marks.drain(..).peekable();
        for end in memchr::memchr_iter(b'\n', lines) {
            while let Some((_, key)) = marks.next_if(|(start, _)| *start <= end) {
                self.first = key;
            }
            places.push(&self.first);
        }
        if let Some((_, key)) = marks.last() {
            self.first = key;
        }
        places
    }
}

//! Strings, which are always valid UTF-8.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mapjob_text::ascii::is_ascii;

use crate::limits::{Charge, Limit};

#[derive(Clone)]
pub(crate) enum Text<'a> {
    /// A part of the record or of the program.
    Borrowed(&'a str),
    Owned(Rc<TextBuffer>),
}

impl Text<'_> {
    /// The bytes in `range`, which starts and ends between characters.
    #[inline]
    pub fn part(&self, range: Range<usize>) -> Self {
        match self {
            Self::Borrowed(text) => Self::Borrowed(&text[range]),
            Self::Owned(_) if range.len() == self.len() => self.clone(),
            Self::Owned(buffer) => buffer[range].to_owned().into(),
        }
    }

    /// `part`, which lies within this string, or else all of it.
    #[inline]
    pub fn keep(&self, part: Option<&str>) -> Self {
        let part = part.unwrap_or(self);
        let start = part.as_ptr().addr() - self.as_ptr().addr();
        self.part(start..start + part.len())
    }

    #[inline]
    pub fn character_count(&self) -> usize {
        if is_ascii(self.as_bytes()) { self.len() } else { self.chars().count() }
    }

    #[inline]
    pub fn has_part(&self, part: &str) -> bool {
        match part.as_bytes() {
            &[byte] => memchr::memchr(byte, self.as_bytes()).is_some(),
            _ => self.contains(part),
        }
    }

    /// It copies this string only if another value shares it.
    pub fn concatenated(mut self, tail: &str) -> Result<Self, Limit> {
        if let Self::Owned(buffer) = &mut self
            && let Some(buffer) = Rc::get_mut(buffer)
        {
            buffer.is_of_bytes = false;
            return buffer.push(tail).map(|()| self);
        }
        let mut buffer = TextBuffer::with_capacity(self.len() + tail.len())?;
        buffer.push(&self)?;
        buffer.push(tail)?;
        Ok(Self::Owned(Rc::new(buffer)))
    }

    /// The same string, marked to be written without quotes if it is a result.
    pub fn into_raw(self) -> Self {
        Self::Owned(Rc::new(TextBuffer { is_raw: true, ..self.to_string().into() }))
    }

    /// The same string, marked as the base64 of a column's bytes.
    pub fn of_bytes(&self) -> Self {
        Self::Owned(Rc::new(TextBuffer { is_of_bytes: true, ..self.to_string().into() }))
    }

    pub fn is_of_bytes(&self) -> bool {
        matches!(self, Self::Owned(buffer) if buffer.is_of_bytes)
    }

    pub fn bytes_of_column(&self) -> Option<Vec<u8>> {
        self.is_of_bytes().then(|| BASE64_STANDARD.decode(&**self).ok())?
    }

    pub fn is_raw(&self) -> bool {
        matches!(self, Self::Owned(buffer) if buffer.is_raw)
    }
}

impl Deref for Text<'_> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Owned(buffer) => buffer,
        }
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self::Borrowed(text)
    }
}

impl From<String> for Text<'_> {
    fn from(text: String) -> Self {
        Self::Owned(Rc::new(text.into()))
    }
}

impl Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq for Text<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Text<'_> {}

impl Hash for Text<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (**self).hash(hasher);
    }
}

/// A string that can grow, and whose memory counts against the limit.
pub(crate) struct TextBuffer {
    text: String,
    is_raw: bool,
    is_of_bytes: bool,
    charge: Charge,
}

impl TextBuffer {
    pub fn with_capacity(capacity: usize) -> Result<Self, Limit> {
        let mut buffer = Self::from(String::new());
        buffer.reserve(capacity).map(|()| buffer)
    }

    #[inline]
    fn reserve(&mut self, more: usize) -> Result<(), Limit> {
        let (length, capacity) = (self.text.len(), self.text.capacity());
        if more > capacity - length {
            let granted = self.charge.grow(capacity, length + more, 1)?;
            self.text.reserve_exact(granted - length);
        }
        Ok(())
    }

    #[inline]
    pub fn push(&mut self, tail: &str) -> Result<(), Limit> {
        self.reserve(tail.len()).map(|()| self.text.push_str(tail))
    }
}

impl From<String> for TextBuffer {
    fn from(text: String) -> Self {
        Self { charge: Charge::new(text.capacity()), is_raw: false, is_of_bytes: false, text }
    }
}

impl Deref for TextBuffer {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.text
    }
}

/// Puts U+FFFD in the place of each sequence that is not UTF-8, as jq does.
///
/// jq takes a sequence to be as long as its first byte announces, so it writes fewer of them than the standard library.
pub fn replace_malformed(mut bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    while let Some(chunk) = bytes.utf8_chunks().next() {
        text.push_str(chunk.valid());
        bytes = &bytes[chunk.valid().len()..];
        let announced = match bytes.first() {
            None => break,
            Some(first @ 0xC2..=0xF4) => first.leading_ones() as usize,
            Some(_) => 1,
        };
        let length = match bytes.get(1..announced) {
            Some(rest) => 1 + rest.iter().take_while(|byte| *byte & 0xC0 == 0x80).count(),
            None => bytes.len(),
        };
        text.push(char::REPLACEMENT_CHARACTER);
        bytes = &bytes[length..];
    }
    text
}

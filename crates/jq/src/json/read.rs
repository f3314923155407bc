//! JSON text to values. Numbers keep their digits, and strings without escapes are borrowed.

use std::borrow::Cow;
use std::fmt;

use mapjob_text::KeyCache;
use mapjob_text::json::plain_length;
use mapjob_text::scan::number_end;

use crate::limits::{Limit, MAX_DEPTH};
use crate::value::{Array, Number, Object, Text, Value};

pub(crate) enum Malformed {
    Syntax { expected: &'static str, at: usize },
    TooDeep,
    Limit(Limit),
}

impl From<Limit> for Malformed {
    fn from(limit: Limit) -> Self {
        Self::Limit(limit)
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax { expected, at } => write!(f, "expected {expected} at byte {at}"),
            Self::TooDeep => f.write_str("Exceeds depth limit for parsing"),
            Self::Limit(limit) => f.write_str(limit.message()),
        }
    }
}

type Result<T> = std::result::Result<T, Malformed>;

/// A value that has been checked, and not built. Those of its parts follow it.
pub(crate) struct Token<'a> {
    /// Its key in an object.
    pub key: &'a str,
    pub text: &'a str,
    /// How many it has, at any depth.
    pub parts: u32,
    form: Form,
}

/// The values that need not be read again.
#[derive(Clone, Copy)]
enum Form {
    /// A string with no escapes.
    Plain,
    SmallInteger,
    /// A number with a fraction or an exponent.
    Fraction,
    Other,
}

impl<'a> Token<'a> {
    pub const NULL: Self = Self { key: "", text: "null", parts: 0, form: Form::Other };

    #[inline]
    pub fn value(&self) -> Option<Value<'a>> {
        Some(match self.form {
            Form::Plain => self.text[1..self.text.len() - 1].into(),
            Form::SmallInteger => Number::Int(small_integer(self.text)).into(),
            Form::Fraction => Number::Digits(self.text.into()).into(),
            Form::Other => Reader::borrowing(self.text).build(0).ok()?,
        })
    }
}

/// Reads one value after another from `text`.
pub(crate) struct Reader<'t, 'a> {
    text: &'t str,
    at: usize,
    /// Turns a part of `text` into a value's string.
    keep: fn(&'t str) -> Text<'a>,
    /// Whether it has read a number that neither JSON nor Python would write.
    is_lax: bool,
}

impl<'a> Reader<'a, 'a> {
    #[inline]
    pub fn borrowing(text: &'a str) -> Self {
        Self::new(text, Text::Borrowed)
    }

    /// Reads an object, and has `read` read the value of each of `names`, given its place among them. `None` stands for any
    /// fault, and for another kind of value.
    #[inline]
    pub fn fields(
        &mut self,
        names: &[String],
        key_cache: &mut KeyCache<Option<usize>>,
        mut read: impl FnMut(&mut Self, usize) -> Option<()>,
    ) -> Option<()> {
        for member in 0.. {
            let start = self.at;
            let place = if let Some((length, place)) = key_cache.find(member, self.rest()) {
                self.at += length;
                place
            } else if member > 0 && self.eat(b'}') {
                break;
            } else {
                self.eat(if member == 0 { b'{' } else { b',' }).then_some(())?;
                let key = self.key().ok()?;
                let place = names.iter().position(|name| *name == key);
                self.peek();
                key_cache.learn(member, &self.text.as_bytes()[start..self.at], place);
                place
            };
            match place {
                Some(place) => read(self, place)?,
                None => self.skip(1).ok()?,
            }
        }
        Some(())
    }

    /// The commonest values are made in their place, since a copy of one that was just made stalls the processor.
    #[inline(always)]
    pub fn field(&mut self, place: &mut Value<'a>) -> Option<()> {
        let (start, is_free) = (self.at, place.is_null());
        // A null owns nothing.
        let mut put = |value| std::mem::forget(std::mem::replace(place, value));
        if is_free && self.take(b'"') {
            let plain = self.plain();
            if self.take(b'"') {
                put(plain.into());
                return Some(());
            }
        } else if is_free
            && let Some((digits, true)) = self.number()
            && is_small(digits)
        {
            put(Number::Int(small_integer(digits)).into());
            return Some(());
        }
        self.at = start;
        self.build(1).ok().map(|value| *place = value)
    }

    /// Checks a value, and notes where it and its parts are. A key with an escape counts as a fault.
    #[inline(always)]
    pub fn note(&mut self, key: &'a str, depth: usize, tokens: &mut Vec<Token<'a>>) -> Result<()> {
        let first = self.peek();
        let start = self.at;
        let form = match first {
            Some(open @ (b'{' | b'[')) => return self.note_nested(key, open, depth, tokens),
            Some(b'"') => match self.string()? {
                Cow::Borrowed(_) => Form::Plain,
                Cow::Owned(_) => Form::Other,
            },
            _ => match self.number() {
                Some((digits, true)) if is_small(digits) => Form::SmallInteger,
                Some((_, true)) => Form::Other,
                Some((_, false)) => Form::Fraction,
                None => self.word().map(|_| Form::Other)?,
            },
        };
        tokens.push(Token { key, text: &self.text[start..self.at], parts: 0, form });
        Ok(())
    }

    #[inline(never)]
    fn note_nested(&mut self, key: &'a str, open: u8, depth: usize, tokens: &mut Vec<Token<'a>>) -> Result<()> {
        let start = self.at;
        let place = tokens.len();
        tokens.push(Token::NULL);
        match open {
            b'{' => self.sequence(depth, b'}', |reader| match reader.key()? {
                Cow::Borrowed(key) => reader.note(key, depth + 1, tokens),
                Cow::Owned(_) => reader.expected("a plain key"),
            })?,
            _ => self.sequence(depth, b']', |reader| reader.note("", depth + 1, tokens))?,
        }
        let parts = (tokens.len() - place - 1) as u32;
        tokens[place] = Token { key, text: &self.text[start..self.at], parts, form: Form::Other };
        Ok(())
    }
}

impl<'t, 'a> Reader<'t, 'a> {
    /// For a text that does not live as long as its values.
    pub fn copying(text: &'t str) -> Self {
        Self::new(text, |part| part.to_owned().into())
    }

    #[inline]
    fn new(text: &'t str, keep: fn(&'t str) -> Text<'a>) -> Self {
        Self { text, at: if text.starts_with('\u{FEFF}') { 3 } else { 0 }, keep, is_lax: false }
    }

    #[inline]
    pub fn has_more(&mut self) -> bool {
        self.peek().is_some()
    }

    /// Whether all of the text has been read, and was JSON.
    #[inline]
    pub fn has_read_json(&mut self) -> bool {
        !self.is_lax && !self.has_more()
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.at
    }

    /// A reader of the same text, from an earlier position.
    pub fn back_at(&self, position: usize) -> Self {
        Self { at: position, ..*self }
    }

    /// The next value. If it is an object, all but `fields` are checked and left out.
    pub fn value(&mut self, fields: Option<&[String]>) -> Result<Value<'a>> {
        match (self.peek(), fields) {
            (Some(b'{'), Some(fields)) => self.object(0, fields.len(), |key| fields.iter().any(|field| field == key)),
            _ => self.build(0),
        }
    }

    /// The only value of the text.
    pub fn whole(mut self) -> Result<Value<'a>> {
        let value = self.build(0)?;
        if self.has_more() { self.expected("the end") } else { Ok(value) }
    }

    #[inline(always)]
    fn build(&mut self, depth: usize) -> Result<Value<'a>> {
        match self.peek() {
            Some(b'"') => self.string().map(|text| self.to_text(text).into()),
            Some(b'{') => self.object(depth, if depth == 0 { 12 } else { 4 }, |_| true),
            Some(b'[') => self.array(depth),
            _ => match self.number() {
                Some((digits, true)) if is_small(digits) => Ok(Number::Int(small_integer(digits)).into()),
                Some((digits, is_integer)) => {
                    let whole = (is_integer && digits != "-0").then(|| digits.parse().ok()).flatten();
                    Ok(whole.map_or_else(|| Number::Digits((self.keep)(digits)), Number::Int).into())
                }
                None => self.word(),
            },
        }
    }

    #[inline(always)]
    fn skip(&mut self, depth: usize) -> Result<()> {
        match self.peek() {
            Some(b'"') => self.string().map(drop),
            Some(open @ (b'{' | b'[')) => self.skip_nested(open, depth),
            _ if self.number().is_some() => Ok(()),
            _ => self.word().map(drop),
        }
    }

    #[inline(never)]
    fn skip_nested(&mut self, open: u8, depth: usize) -> Result<()> {
        match open {
            b'{' => self.sequence(depth, b'}', |reader| reader.key().and_then(|_| reader.skip(depth + 1))),
            _ => self.sequence(depth, b']', |reader| reader.skip(depth + 1)),
        }
    }

    #[inline(never)]
    fn array(&mut self, depth: usize) -> Result<Value<'a>> {
        let mut items = Array::new();
        self.sequence(depth, b']', |reader| Ok(items.push(reader.build(depth + 1)?)?))?;
        Ok(items.into())
    }

    #[inline(never)]
    fn object(&mut self, depth: usize, capacity: usize, is_wanted: impl Fn(&str) -> bool) -> Result<Value<'a>> {
        let mut members = Object::with_capacity(capacity);
        self.sequence(depth, b'}', |reader| {
            let key = reader.key()?;
            if !is_wanted(&key) {
                return reader.skip(depth + 1);
            }
            Ok(members.insert(reader.to_text(key), reader.build(depth + 1)?)?)
        })?;
        Ok(members.into())
    }

    /// From an opening bracket to past `close`.
    #[inline]
    fn sequence(&mut self, depth: usize, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if depth >= MAX_DEPTH {
            return Err(Malformed::TooDeep);
        }
        self.at += 1;
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.eat(b',') {
                return if self.eat(close) { Ok(()) } else { self.expected("a comma or a closing bracket") };
            }
        }
    }

    #[inline(always)]
    fn key(&mut self) -> Result<Cow<'t, str>> {
        if self.peek() != Some(b'"') {
            return self.expected("a key in quotes");
        }
        let key = self.string()?;
        if self.eat(b':') { Ok(key) } else { self.expected("a colon") }
    }

    /// From an opening quote to past the closing one.
    #[inline(always)]
    fn string(&mut self) -> Result<Cow<'t, str>> {
        self.at += 1;
        let plain = self.plain();
        if self.take(b'"') { Ok(plain.into()) } else { self.rest_of_string(plain).map(Cow::Owned) }
    }

    #[inline(always)]
    fn plain(&mut self) -> &'t str {
        let start = self.at;
        self.at += plain_length(self.rest());
        &self.text[start..self.at]
    }

    fn rest_of_string(&mut self, start: &str) -> Result<String> {
        let mut text = String::with_capacity(start.len() + 32);
        text.push_str(start);
        while !self.take(b'"') {
            let (character, length) = match self.rest().first() {
                Some(0x7F) => ('\x7F', 1),
                Some(b'\\') => unescape(self.rest()).or_else(|expected| self.expected(expected))?,
                _ => return self.expected("a closing quote"),
            };
            self.at += length;
            text.push(character);
            text.push_str(self.plain());
        }
        Ok(text)
    }

    /// A number as JSON spells it, and whether it is an integer. It moves on only if there is one.
    #[inline(always)]
    fn number(&mut self) -> Option<(&'t str, bool)> {
        let bytes = self.rest();
        let (end, is_integer) = number_end(bytes, 0)?;
        if !bytes.get(end).is_none_or(ends_word) {
            return None;
        }
        self.at += end;
        Some((&self.text[self.at - end..self.at], is_integer))
    }

    /// jq also reads numbers that JSON forbids, such as `007`, and the `NaN` and `Infinity` that Python writes.
    fn word(&mut self) -> Result<Value<'a>> {
        let length = self.rest().iter().position(ends_word).unwrap_or(self.rest().len());
        let value = match &self.text[self.at..self.at + length] {
            "null" => Value::Null,
            "true" => true.into(),
            "false" => false.into(),
            other => {
                self.is_lax |= !matches!(other, "NaN" | "Infinity" | "-Infinity");
                Number::parse(other).map_or_else(|| self.expected("a value"), Ok)?.into()
            }
        };
        self.at += length;
        Ok(value)
    }

    #[inline(always)]
    fn rest(&self) -> &'t [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        self.take(byte) || (self.peek().is_some() && self.take(byte))
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.text.as_bytes().get(self.at) == Some(&byte);
        self.at += usize::from(is_next);
        is_next
    }

    #[inline(always)]
    fn to_text(&self, text: Cow<'t, str>) -> Text<'a> {
        match text {
            Cow::Borrowed(part) => (self.keep)(part),
            Cow::Owned(unescaped) => unescaped.into(),
        }
    }

    #[cold]
    fn expected<T>(&self, expected: &'static str) -> Result<T> {
        Err(Malformed::Syntax { expected, at: self.at })
    }
}

#[inline]
fn ends_word(byte: &u8) -> bool {
    matches!(byte, b',' | b'}' | b']' | b' ' | b'\t' | b'\r' | b'\n' | b':' | b'"' | b'[' | b'{')
}

#[inline]
fn is_small(integer: &str) -> bool {
    integer.len() <= 18 && integer != "-0"
}

/// `digits` are at most 18, after an optional minus sign.
#[inline]
fn small_integer(digits: &str) -> i64 {
    let value = |digits: &str| digits.bytes().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'));
    digits.strip_prefix('-').map_or_else(|| value(digits), |digits| -value(digits))
}

/// The character of the escape at the start of `text` and the escape's length, or what was expected instead.
///
/// As in jq, the first half of a surrogate pair alone is an error, and the second half alone becomes U+FFFD.
pub(crate) fn unescape(text: &[u8]) -> std::result::Result<(char, usize), &'static str> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
    };
    if text.get(1) != Some(&b'u') {
        let index = b"\"\\/bfnrt".iter().position(|known| Some(known) == text.get(1)).ok_or("a known escape")?;
        return Ok((b"\"\\/\x08\x0c\n\r\t"[index].into(), 2));
    }
    match unit(0).ok_or("four hexadecimal digits")? {
        first @ 0xD800..0xDC00 => {
            let pair = unit(6).and_then(|second| char::decode_utf16([first, second]).next()?.ok());
            pair.map(|character| (character, 12)).ok_or("both halves of a surrogate pair")
        }
        only => Ok((char::from_u32(only.into()).unwrap_or(char::REPLACEMENT_CHARACTER), 6)),
    }
}

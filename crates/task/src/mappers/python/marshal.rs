//! Records as data of Python's `marshal` module, which builds values faster than any other that Python has.

use mapjob_formats::unquote;
use mapjob_text::json::plain_length;
use mapjob_text::scan::{after, after_space, number_end, string_end};

use super::row_type::RowType;

/// Python's own parser and pickler recurse, and stop near 1,000 levels.
const MAX_DEPTH: usize = 200;
/// Python refuses to read a longer integer.
const MAX_DIGITS: usize = 4300;
/// How many of a record's keys are compared with those of the record before it.
const KEYS_KEPT: usize = 256;
/// Marks a value that later ones may refer to.
const SHARED: u8 = 0x80;
/// The last three are not JSON, but Python writes and reads them.
const WORDS: [&str; 6] = ["null", "true", "false", "NaN", "Infinity", "-Infinity"];

/// Why a record cannot be given to Python. It does not quote the record.
pub(super) type Refusal = &'static str;

/// A list of records that is being built.
#[derive(Default)]
pub(super) struct Encoder {
    out: Vec<u8>,
    count: u32,
    /// The keys of the latest record, in order, each with the number by which it is shared.
    keys: Vec<(String, u32)>,
    shared: u32,
    /// The records that went as JSON text, since they hold what only `parse_exactly` keeps: a number with more digits
    /// than a float or 128 bits hold, a nested decimal, a marked value, or half of a surrogate pair.
    unparsed: Vec<u32>,
}

impl Encoder {
    pub(super) fn push_text(&mut self, text: &[u8]) -> Result<(), Refusal> {
        string(&mut self.out, utf8(text)?, 0);
        self.count += 1;
        Ok(())
    }

    pub(super) fn push_json(&mut self, json: &[u8], row_type: Option<&RowType>) -> Result<(), Refusal> {
        let json = utf8(json)?;
        if self.push_exactly(json, &[], row_type)? == Fit::NeedsText {
            string(&mut self.out, json, 0);
            self.unparsed.push(self.count);
            self.count += 1;
        }
        Ok(())
    }

    /// For a row whose JSON has null in the place of each of its `bytes`, which are listed by column. False says that
    /// nothing was added.
    pub(super) fn push_with_bytes(&mut self, json: &[u8], bytes: &[Option<&[u8]>], row_type: Option<&RowType>) -> bool {
        utf8(json).and_then(|json| self.push_exactly(json, bytes, row_type)) == Ok(Fit::Exact)
    }

    fn push_exactly(
        &mut self,
        json: &str,
        bytes: &[Option<&[u8]>],
        row_type: Option<&RowType>,
    ) -> Result<Fit, Refusal> {
        let start = self.out.len();
        let shared = self.shared;
        let outcome = match row_type {
            Some(row_type) if row_type.needs_text(json) => self.transcode(json, &[], &[]).and(Ok(Fit::NeedsText)),
            _ => self.transcode(json, row_type.map_or(&[], |row_type| &row_type.is_decimal), bytes),
        };
        if outcome != Ok(Fit::Exact) {
            self.out.truncate(start);
            self.keys.clear();
            self.shared = shared;
        }
        self.count += u32::from(outcome == Ok(Fit::Exact));
        outcome
    }

    /// Appends the tuple that `_channel.py` reads: the records, each source with its number of them, `unparsed`, and
    /// the rows' type.
    pub(super) fn finish(self, sources: &[(String, u32)], row_type: Option<&RowType>, out: &mut Vec<u8>) {
        tagged(out, b'(', 4);
        tagged(out, b'[', self.count);
        out.extend_from_slice(&self.out);
        tagged(out, b'[', sources.len() as u32);
        for (source, count) in sources {
            tagged(out, b'(', 2);
            string(out, source, 0);
            tagged(out, b'i', *count);
        }
        tagged(out, b'[', self.unparsed.len() as u32);
        self.unparsed.iter().for_each(|index| tagged(out, b'i', *index));
        string(out, row_type.map_or("", |row_type| &row_type.json), 0);
    }

    fn transcode(&mut self, json: &str, is_decimal: &[bool], binaries: &[Option<&[u8]>]) -> Result<Fit, Refusal> {
        let mut row = Row { json, is_decimal, binaries, column: 0, keys: 0, fit: Fit::Exact };
        let end = self.value(&mut row, 0, 0)?;
        if after_space(json.as_bytes(), end) == json.len() { Ok(row.fit) } else { Err(NOT_JSON) }
    }

    /// Appends the next value from `at` on, and returns where it ends.
    #[inline(always)]
    fn value(&mut self, row: &mut Row<'_>, at: usize, depth: usize) -> Result<usize, Refusal> {
        let bytes = row.json.as_bytes();
        let start = after_space(bytes, at);
        match *bytes.get(start).ok_or(NOT_JSON)? {
            b'{' | b'[' => self.container(row, start, depth),
            b'"' => row.string(start, |text| string(&mut self.out, text, 0)),
            _ if let Some((end, _)) = number_end(bytes, start) => {
                if row.is_decimal.get(row.column) == Some(&true) {
                    string(&mut self.out, &row.json[start..end], 0);
                } else if number(&mut self.out, &row.json[start..end])? == Fit::NeedsText {
                    row.fit = Fit::NeedsText;
                }
                Ok(end)
            }
            first => {
                let word = WORDS.iter().find(|word| bytes[start..].starts_with(word.as_bytes())).ok_or(NOT_JSON)?;
                match first {
                    b'n' if let Some(Some(binary)) = row.binaries.get(row.column) => {
                        tagged(&mut self.out, b's', u32::try_from(binary.len()).or(Err("a value is too long"))?);
                        self.out.extend_from_slice(binary);
                    }
                    b'n' | b't' | b'f' => self.out.push(first.to_ascii_uppercase()),
                    _ => _ = float(&mut self.out, word)?,
                }
                Ok(start + word.len())
            }
        }
    }

    fn container(&mut self, row: &mut Row<'_>, start: usize, depth: usize) -> Result<usize, Refusal> {
        if depth == MAX_DEPTH {
            return Err("it is nested more than 200 levels deep");
        }
        let bytes = row.json.as_bytes();
        let is_object = bytes[start] == b'{';
        let place_of_count = self.out.len() + 1;
        self.out.extend_from_slice(if is_object { b"{" } else { b"[\0\0\0\0" });
        let mut count = 0_u32;
        let mut at = start + 1;
        loop {
            if let Some(end) = after(bytes, at, if is_object { b'}' } else { b']' }) {
                match is_object {
                    true => self.out.push(b'0'),
                    false => self.out[place_of_count..][..4].copy_from_slice(&count.to_le_bytes()),
                }
                return Ok(end);
            }
            if count > 0 {
                at = after(bytes, at, b',').ok_or(NOT_JSON)?;
            }
            if is_object {
                let index = row.keys;
                row.keys += 1;
                at = row.string(after_space(bytes, at), |key| self.key(key, index))?;
                at = after(bytes, at, b':').ok_or(NOT_JSON)?;
            }
            at = self.value(row, at, depth + 1)?;
            count += 1;
            row.column += usize::from(depth == 0);
        }
    }

    /// Rows mostly have the same keys, so Python makes and hashes each once a list.
    fn key(&mut self, key: &str, index: usize) {
        match self.keys.get(index) {
            Some((known, number)) if known == key => return tagged(&mut self.out, b'r', *number),
            Some(_) => self.keys[index] = (key.into(), self.shared),
            None if index < KEYS_KEPT => self.keys.push((key.into(), self.shared)),
            None => return string(&mut self.out, key, 0),
        }
        self.shared += 1;
        string(&mut self.out, key, SHARED);
    }
}

const NOT_JSON: Refusal = "it is not JSON";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fit {
    Exact,
    NeedsText,
}

fn utf8(bytes: &[u8]) -> Result<&str, Refusal> {
    str::from_utf8(bytes).or(Err("it is not UTF-8; set `encoding` to the file's"))
}

/// A record that is being read.
struct Row<'a> {
    json: &'a str,
    /// A number in such a column goes as a string.
    is_decimal: &'a [bool],
    binaries: &'a [Option<&'a [u8]>],
    column: usize,
    /// How many keys it has had so far, at any depth.
    keys: usize,
    fit: Fit,
}

impl Row<'_> {
    /// Gives `take` the text of the string at `start`, and returns where that ends.
    #[inline(always)]
    fn string(&mut self, start: usize, take: impl FnOnce(&str)) -> Result<usize, Refusal> {
        let rest = self.json.as_bytes()[start..].strip_prefix(b"\"").ok_or(NOT_JSON)?;
        // Most strings have no escape, and are then scanned only once.
        let plain = plain_length(rest);
        if rest.get(plain) == Some(&b'"') {
            take(&self.json[start + 1..][..plain]);
            return Ok(start + plain + 2);
        }
        let end = string_end(self.json.as_bytes(), start).ok_or(NOT_JSON)?;
        match unquote(&self.json[start..end]) {
            Ok(text) => take(&text),
            Err(_) => self.fit = Fit::NeedsText,
        }
        Ok(end)
    }
}

fn tagged(out: &mut Vec<u8>, tag: u8, number: u32) {
    let [a, b, c, d] = number.to_le_bytes();
    out.extend_from_slice(&[tag, a, b, c, d]);
}

fn string(out: &mut Vec<u8>, text: &str, flag: u8) {
    match u8::try_from(text.len()) {
        Ok(length) if text.is_ascii() => out.extend_from_slice(&[b'z' | flag, length]),
        _ => tagged(out, b'u' | flag, text.len() as u32),
    }
    out.extend_from_slice(text.as_bytes());
}

fn number(out: &mut Vec<u8>, text: &str) -> Result<Fit, Refusal> {
    if let Ok(small) = text.parse::<i32>() {
        tagged(out, b'i', small.cast_unsigned());
        return Ok(Fit::Exact);
    }
    if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
        let Ok(large) = text.parse::<i128>() else {
            return if text.len() > MAX_DIGITS {
                Err("an integer in it has more than 4,300 digits")
            } else {
                Ok(Fit::NeedsText)
            };
        };
        // Its digits have 15 bits each, and their number has its sign.
        let length = (128 - large.unsigned_abs().leading_zeros()).div_ceil(15);
        tagged(out, b'l', (length.cast_signed() * large.signum() as i32).cast_unsigned());
        out.extend(
            (0..length).flat_map(|digit| ((large.unsigned_abs() >> (15 * digit)) as u16 & 0x7FFF).to_le_bytes()),
        );
        return Ok(Fit::Exact);
    }
    let value = float(out, text)?;
    // A float gives back any 15 digits.
    let is_short = text.len() <= 16 && !text.bytes().any(|byte| byte | 0x20 == b'e');
    let is_kept = || value.is_finite() && significant(text).eq(significant(zmij::Buffer::new().format(value)));
    Ok(if is_short || is_kept() { Fit::Exact } else { Fit::NeedsText })
}

fn float(out: &mut Vec<u8>, text: &str) -> Result<f64, Refusal> {
    let value: f64 = text.parse().or(Err(NOT_JSON))?;
    out.push(b'g');
    out.extend_from_slice(&value.to_le_bytes());
    Ok(value)
}

fn significant(number: &str) -> impl Iterator<Item = u8> {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.trim_matches(['-', '0', '.']).bytes().filter(|&byte| byte != b'.')
}

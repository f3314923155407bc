//! Results as JSON lines, from pickles of protocol 3 whose memo is fixed. Nothing in them is run.
//!
//! `marshal` would not do for this direction, since it takes a NumPy value for its raw bytes. The pickler asks
//! `_values.py` about every type that it does not know, which answers with a call of a function of its own.

use std::collections::HashMap;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use mapjob_formats::typed::Attachment;
use mapjob_model::{Error, Reason, Result};
use mapjob_text::json::{Spelling, write_escaped, write_float, write_string};
use mapjob_text::time;
use num_bigint::BigInt;

use super::frame::garbled;
use super::marks::lost_on_the_way;

/// Stands before each value on the stack, where its container will need a comma or a colon.
const GAP: u8 = b' ';
const END_OF_RECORD: u8 = b'\n';
/// What stands on the stack for the functions that say how their argument is to be written: their numbers in the memo.
const AS_DIGITS: u8 = 1;
const AS_FLOAT32: u8 = 2;
const AS_IT_IS: u8 = 3;
const AS_LOCAL_TIME: u8 = 4;
const AS_UTC_TIME: u8 = 5;
/// It stands in a line for a value that came before its pickle, with its column and its length.
const ATTACHED: u8 = 6;

/// A pickle is a program for a stack machine. Here the stack holds JSON text, side by side.
#[derive(Default)]
pub(super) struct Printer {
    text: Vec<u8>,
    /// Where each value of the stack starts in `text`.
    starts: Vec<usize>,
    /// How many values the stack had at each open mark.
    marks: Vec<usize>,
    /// The output's typed columns, by their names as JSON strings.
    columns: HashMap<Vec<u8>, Holds>,
    has_binary_column: bool,
    /// Whether a value may go with its type, as [`super::marks`] has it.
    may_mark: bool,
    /// Which values of the stack are NaN, and not the text of it.
    nans: Vec<usize>,
    /// Which are bytes, and not text in base64.
    bytes: Vec<usize>,
}

/// What a column's type makes of the values that JSON spells as strings.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    /// It has a NaN. In any other column, NaN is pandas' mark of a missing value.
    Floats,
    Bytes,
    /// A cell of CSV, which has bytes in base64.
    Anything,
    Other,
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(garbled)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| garbled())
    }

    fn after_one_byte_length(&mut self) -> Result<&'a [u8]> {
        self.array().and_then(|[length]| self.take(length.into()))
    }

    fn after_four_byte_length(&mut self) -> Result<&'a [u8]> {
        self.array().and_then(|length| self.take(u32::from_le_bytes(length) as usize))
    }

    fn line(&mut self) -> Result<&'a [u8]> {
        self.take(memchr::memchr(b'\n', self.0).ok_or_else(garbled)? + 1)
    }
}

impl Printer {
    pub(super) fn new<'a>(columns: impl Iterator<Item = (&'a String, Holds)>, may_mark: bool) -> Self {
        let quoted = |(name, holds): (&String, Holds)| {
            let mut quoted = Vec::new();
            write_str(&mut quoted, name.as_bytes());
            (quoted, holds)
        };
        let columns: HashMap<_, _> = columns.map(quoted).collect();
        let has_binary_column = columns.values().any(|holds| *holds == Holds::Bytes);
        Self { has_binary_column, columns, may_mark, ..Self::default() }
    }

    /// Appends a line for each dict and each str of `pickles`. A str may hold several lines, and may end its last.
    /// It stops at the mark that ends a record's results, and returns what follows that.
    ///
    /// With `attachments`, the lines are not whole until [`fill_in`] has had them.
    pub(super) fn print<'a>(
        &mut self,
        pickles: &'a [u8],
        lines: &mut Vec<u8>,
        attachments: &mut Vec<Attachment<'a>>,
    ) -> Result<Option<&'a [u8]>> {
        let mut cursor = Cursor(pickles);
        let mut counted = 0;
        while let [first, rest @ ..] = cursor.0 {
            if *first == END_OF_RECORD {
                return Ok(Some(rest));
            }
            if *first == ATTACHED {
                let [_, column @ ..] = cursor.array::<5>()?;
                let passed = memchr::memchr_iter(b'\n', &lines[counted..]).count();
                let row = attachments.last().map_or(0, |last| last.row) + passed;
                counted = lines.len();
                let bytes = cursor.after_four_byte_length()?;
                attachments.push(Attachment { row, column: u32::from_le_bytes(column) as usize, bytes });
                continue;
            }
            if let Some(rest) = cursor.0.strip_prefix(b"\x80\x03X") {
                cursor.0 = rest;
                let text = cursor.after_four_byte_length()?;
                if !is_utf8(text) {
                    let message =
                        "the mapper gave a line that holds half of a surrogate pair, which UTF-8 cannot spell";
                    return Err(Error::new(Reason::BadOutput, message));
                }
                lines.extend_from_slice(text.strip_suffix(b"\n").unwrap_or(text));
                cursor.take(1)?;
            } else {
                self.run(&mut cursor)?;
                lines.extend_from_slice(self.text.get(1..).ok_or_else(garbled)?);
            }
            lines.push(b'\n');
        }
        Ok(None)
    }

    fn run(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        self.text.clear();
        self.starts.clear();
        self.nans.clear();
        self.bytes.clear();
        loop {
            let [code] = cursor.array()?;
            let height = self.starts.len();
            let last = |count: usize| height.checked_sub(count).ok_or_else(garbled);
            match code {
                0x80 => drop(cursor.take(1)?),
                b'.' => return Ok(()),
                b'(' => self.marks.push(height),
                b'X' if self.is_argument_of(AS_DIGITS) => {
                    self.push().extend_from_slice(cursor.after_four_byte_length()?)
                }
                b'X' => write_str(self.push(), cursor.after_four_byte_length()?),
                b'K' => write_integer(self.push(), u8::from_le_bytes(cursor.array()?).into()),
                b'M' => write_integer(self.push(), u16::from_le_bytes(cursor.array()?).into()),
                b'J' => write_integer(self.push(), i32::from_le_bytes(cursor.array()?).into()),
                0x8A => write_long(self.push(), cursor.after_one_byte_length()?),
                0x8B => write_long(self.push(), cursor.after_four_byte_length()?),
                b'G' => {
                    let number = f64::from_be_bytes(cursor.array()?);
                    self.nans.extend(number.is_nan().then_some(height));
                    write_float(self.push(), number);
                }
                b'N' => self.push().extend_from_slice(b"null"),
                0x88 => self.push().extend_from_slice(b"true"),
                0x89 => self.push().extend_from_slice(b"false"),
                b'C' if self.is_argument_of(AS_LOCAL_TIME) => {
                    write_time(self.push(), cursor.after_one_byte_length()?, "")?
                }
                b'C' if self.is_argument_of(AS_UTC_TIME) => {
                    write_time(self.push(), cursor.after_one_byte_length()?, "+00:00")?
                }
                b'C' => self.push_bytes(cursor.after_one_byte_length()?),
                b'B' => self.push_bytes(cursor.after_four_byte_length()?),
                b'}' => self.push().extend_from_slice(b"{}"),
                b']' | b')' => self.push().extend_from_slice(b"[]"),
                b'a' => self.extend(last(1)?)?,
                b's' => self.extend(last(2)?)?,
                b'e' | b'u' => self.marks.pop().ok_or_else(garbled).and_then(|first| self.extend(first))?,
                0x85..=0x87 => self.tuple(last(usize::from(code - 0x84))?)?,
                b't' => self.marks.pop().ok_or_else(garbled).and_then(|first| self.tuple(first))?,
                b'h' => self.push().extend_from_slice(&cursor.array::<1>()?),
                // Only `bytearray` comes by its module and its name.
                b'c' => {
                    cursor.line()?;
                    cursor.line()?;
                    self.push().push(AS_IT_IS);
                }
                b'R' => self.call(last(2)?)?,
                b'Q' if self.may_mark => {}
                b'Q' => return Err(lost_on_the_way()),
                _ => return Err(garbled()),
            }
        }
    }

    /// Starts a value, whose text the caller appends.
    fn push(&mut self) -> &mut Vec<u8> {
        self.starts.push(self.text.len());
        self.text.push(GAP);
        &mut self.text
    }

    /// JSON text holds no control character, so the last byte tells.
    fn is_argument_of(&self, function: u8) -> bool {
        self.text.last() == Some(&function)
    }

    fn push_bytes(&mut self, bytes: &[u8]) {
        let is_array = self.is_argument_of(AS_FLOAT32);
        self.bytes.extend((!is_array).then_some(self.starts.len()));
        write_bytes(self.push(), bytes, is_array);
    }

    /// Moves the values from `first` on into the list or dict below them.
    fn extend(&mut self, first: usize) -> Result<()> {
        let container = *self.starts.get(first.wrapping_sub(1)).ok_or_else(garbled)?;
        let Some(&items) = self.starts.get(first) else { return Ok(()) };
        let closer = self.text[items - 1];
        if self.has_binary_column || !self.bytes.is_empty() {
            self.check_bytes(first, closer)?;
        }
        if !self.nans.is_empty() {
            self.settle_nans(first);
        }
        // From the last, since quoting a key moves all that follows it.
        for index in (first..self.starts.len()).rev() {
            let start = self.starts[index];
            let is_value = (index - first) % 2 == 1;
            self.text[start] = if closer == b'}' && is_value { b':' } else { b',' };
            if closer == b'}' && !is_value && self.text[start + 1] != b'"' {
                let key = start + 1..*self.starts.get(index + 1).ok_or_else(garbled)?;
                let mut quoted = Vec::new();
                write_string(&mut quoted, &self.text[key.clone()], Spelling::Files);
                self.text.splice(key, quoted);
            }
        }
        let was_empty = items - container == 3;
        self.text.drain(items - 1..items + usize::from(was_empty));
        self.text.push(closer);
        self.starts.truncate(first);
        Ok(())
    }

    /// The values from `first` on are about to leave the stack. If they go into the row itself, a NaN may become null.
    fn settle_nans(&mut self, first: usize) {
        while let Some(index) = self.nans.pop_if(|index| *index >= first) {
            let is_cell = first == 1 && index.is_multiple_of(2);
            if is_cell && self.column_of(index).1.is_some_and(|holds| holds != Holds::Floats) {
                let start = self.starts[index] + 1;
                self.text.splice(start..start + br#""NaN""#.len(), *b"null");
                self.starts[index + 1..].iter_mut().for_each(|later| *later -= 1);
            }
        }
    }

    /// Both are strings in JSON, so a column of the other type would store bytes as base64, or decode text as that.
    fn check_bytes(&mut self, first: usize, closer: u8) -> Result<()> {
        let leaving = self.bytes.partition_point(|index| *index < first);
        let is_row = first == 1 && closer == b'}' && !self.columns.is_empty();
        for index in (2..self.starts.len()).step_by(2).filter(|_| is_row) {
            let is_bytes = self.bytes[leaving..].binary_search(&index).is_ok();
            let is_text = !is_bytes && self.text[self.starts[index] + 1] == b'"' && !self.nans.contains(&index);
            let (name, holds) = self.column_of(index);
            let advice = match holds {
                Some(Holds::Bytes) if is_text => {
                    "is binary, and the mapper gave it a str; encode or decode it to bytes"
                }
                Some(Holds::Floats | Holds::Other) if is_bytes => {
                    "is not binary, and the mapper gave it bytes; decode them to a str, or make the column binary"
                }
                _ => continue,
            };
            return Err(Error::new(Reason::BadOutput, format!("column {} {advice}", String::from_utf8_lossy(name))));
        }
        self.bytes.truncate(leaving);
        Ok(())
    }

    /// The name and the type of the column for which the stack has a value at `index`.
    fn column_of(&self, index: usize) -> (&[u8], Option<Holds>) {
        let name = &self.text[self.starts[index - 1] + 1..self.starts[index]];
        (name, self.columns.get(name).copied())
    }

    fn tuple(&mut self, first: usize) -> Result<()> {
        let start = *self.starts.get(first).ok_or_else(garbled)?;
        let is_argument = self.text[..start].last() == Some(&AS_IT_IS);
        self.nans.retain(|index| *index < first);
        self.bytes.retain(|index| *index < first || is_argument);
        self.starts.drain(first + 1..).for_each(|start| self.text[start] = b',');
        self.text.insert(start + 1, b'[');
        self.text.push(b']');
        Ok(())
    }

    /// Puts the one argument in the place of the function at `function`. Only an empty `bytearray` has none.
    fn call(&mut self, function: usize) -> Result<()> {
        let start = self.starts[function];
        let arguments = self.starts.pop().ok_or_else(garbled)?;
        let is_bytes = self.bytes.pop_if(|index| *index > function).is_some();
        self.text.pop();
        self.text.drain(start + 1..(arguments + 2).min(self.text.len()));
        let is_empty_bytes = self.text.len() == start + 1;
        if is_empty_bytes {
            self.text.extend_from_slice(b"\"\"");
        }
        self.bytes.extend((is_bytes || is_empty_bytes).then_some(function));
        Ok(())
    }
}

/// The lines, with what `write` gives in the place of each attachment.
pub(super) fn fill_in(
    lines: &[u8],
    attachments: &[Attachment<'_>],
    write: impl Fn(&mut Vec<u8>, &Attachment<'_>),
) -> Vec<u8> {
    let mut filled = Vec::with_capacity(lines.len());
    let mut attachments = attachments.iter().peekable();
    for (row, mut line) in lines.split_inclusive(|byte| *byte == b'\n').enumerate() {
        while let Some(attachment) = attachments.next_if(|next| next.row == row)
            && let Some(at) = memchr::memchr(ATTACHED, line)
        {
            filled.extend_from_slice(&line[..at]);
            write(&mut filled, attachment);
            line = &line[at + 1..];
        }
        filled.extend_from_slice(line);
    }
    filled
}

pub(super) fn write_bytes(out: &mut Vec<u8>, bytes: &[u8], are_floats: bool) {
    if !are_floats {
        return write_string(out, BASE64_STANDARD.encode(bytes).as_bytes(), Spelling::Files);
    }
    out.push(b'[');
    for (index, float) in bytes.as_chunks().0.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write_float(out, f32::from_le_bytes(*float));
    }
    out.push(b']');
}

fn is_utf8(text: &[u8]) -> bool {
    text.is_ascii() || str::from_utf8(text).is_ok()
}

/// Half of a surrogate pair is pickled in three bytes, as if it were a character. It is written as `json.dumps` does.
#[inline]
fn write_str(out: &mut Vec<u8>, mut text: &[u8]) {
    if is_utf8(text) {
        return write_string(out, text, Spelling::Files);
    }
    out.push(b'"');
    while let Some(at) = text.windows(3).position(|bytes| matches!(bytes, [0xED, 0xA0..=0xBF, _])) {
        write_escaped(out, &text[..at], Spelling::Files);
        let half = 0xD000 | u16::from(text[at + 1] & 0x3F) << 6 | u16::from(text[at + 2] & 0x3F);
        drop(write!(out, "\\u{half:04x}"));
        text = &text[at + 3..];
    }
    write_escaped(out, text, Spelling::Files);
    out.push(b'"');
}

/// `state` has a year in two bytes, a month and a day. That of a `datetime` goes on with an hour, a minute, a second, and
/// microseconds in three bytes.
fn write_time(out: &mut Vec<u8>, state: &[u8], zone: &str) -> Result<()> {
    let [year_high, year_low, month, day, ref clock @ ..] = *state else { return Err(garbled()) };
    out.push(b'"');
    time::write_digits::<4>(out, u16::from_be_bytes([year_high, year_low]).into());
    for number in [month, day] {
        out.push(b'-');
        time::write_digits::<2>(out, number.into());
    }
    if let [hour, minute, second, high, middle, low] = *clock {
        let seconds = (i64::from(hour) * 60 + i64::from(minute)) * 60 + i64::from(second);
        out.push(b'T');
        time::write_time(out, seconds, i64::from(u32::from_be_bytes([0, high, middle, low])) * 1000);
    }
    out.extend_from_slice(zone.as_bytes());
    out.push(b'"');
    Ok(())
}

fn write_integer(out: &mut Vec<u8>, number: i64) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// `bytes` are two's complement, with the least first.
fn write_long(out: &mut Vec<u8>, bytes: &[u8]) {
    let mut word = [if bytes.last().is_some_and(|byte| *byte >= 0x80) { 0xFF } else { 0 }; 8];
    match word.get_mut(..bytes.len()) {
        Some(low) => {
            low.copy_from_slice(bytes);
            write_integer(out, i64::from_le_bytes(word));
        }
        None => drop(write!(out, "{}", BigInt::from_signed_bytes_le(bytes))),
    }
}

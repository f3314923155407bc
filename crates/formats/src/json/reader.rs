//! The values of a whole JSON file, however they are laid out. A top-level array gives its elements.
//!
//! Only one record is held at a time. Each is given without the white space between its tokens, and so is one line.

use mapjob_model::{Error, Result, Warning};
use memchr::memchr2;

use super::rows::{JsonRows, check_syntax, syntax_fault};
use crate::encoding::BOM;
use crate::error::corrupt;
use crate::gathered::Gathered;
use crate::window::Window;
use crate::{BadRecord, Block, Key, ReadOptions, RecordReader};

pub(crate) struct JsonReader {
    window: Window,
    place: Place,
    rows: JsonRows,
    max_length: usize,
    block_size: usize,
    /// The value at hand, without white space.
    compact: Vec<u8>,
    gathered: Gathered,
    /// It follows the records that are gathered.
    bad: Option<BadRecord>,
}

/// Where the window's start is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    TopLevel,
    ArrayStart,
    AfterElement,
    AfterComma,
}

impl JsonReader {
    pub fn new(options: &ReadOptions, name: &str, mut window: Window) -> Result<Self> {
        if window.peek(BOM.len())? == BOM {
            window.consume(BOM.len());
        }
        Ok(Self {
            window,
            place: Place::TopLevel,
            rows: JsonRows::new(options, name),
            max_length: options.max_record_size(),
            block_size: options.block_size,
            compact: Vec::new(),
            gathered: Gathered::default(),
            bad: None,
        })
    }

    /// Moves to the first byte of the next record. Returns false at the end of the file.
    fn find_record(&mut self) -> Result<bool> {
        loop {
            self.window.hold(1)?;
            let spaces = self.window.bytes().iter().take_while(|&&byte| is_space(byte)).count();
            self.window.consume(spaces);
            let Some(&byte) = self.window.bytes().first() else {
                match (self.window.at_eof(), self.place) {
                    (false, _) => continue,
                    (true, Place::TopLevel) => return Ok(false),
                    (true, _) => return Err(corrupt("the file ends before its JSON array does; it may be cut off")),
                }
            };
            self.place = match (self.place, byte) {
                (Place::TopLevel, b'[') => Place::ArrayStart,
                (Place::ArrayStart | Place::AfterElement, b']') => Place::TopLevel,
                (Place::AfterElement, b',') => Place::AfterComma,
                (Place::AfterElement, _) => return Err(invalid(self.window.key(), "expected `,` or `]`")),
                (Place::AfterComma, b']') => return Err(invalid(self.window.key(), "a comma comes before the `]`")),
                (_, b',' | b':' | b']' | b'}') => return Err(invalid(self.window.key(), "expected a value")),
                (Place::TopLevel, _) => return Ok(true),
                (Place::ArrayStart | Place::AfterComma, _) => {
                    self.place = Place::AfterElement;
                    return Ok(true);
                }
            };
            self.window.consume(1);
        }
    }

    /// Moves the record at the window's start to the block, or to `bad`.
    fn read_record(&mut self) -> Result<()> {
        let key = self.window.key();
        let mut scanner = Scanner::new(self.window.bytes()[0]);
        let mut length = 0;
        self.compact.clear();
        let has_end = loop {
            let bytes = self.window.bytes();
            let end = scanner.find_end(&bytes[length..], |tokens| self.compact.extend_from_slice(tokens));
            length = end.map_or(bytes.len(), |end| length + end);
            if length > self.max_length {
                self.bad = Some(BadRecord::too_long(key, bytes, self.max_length));
                self.window.consume(length);
                return if end.is_some() { Ok(()) } else { self.skip_rest(key, scanner) };
            }
            if end.is_some() || self.window.at_eof() {
                break end.is_some();
            }
            self.window.fill()?;
        };
        let text = self.window.consume(length);
        // After a fault of syntax there is no telling where the next record starts, so it fails the file.
        let has_nan = check_syntax(text).map_err(|error| {
            // The parser calls a number that stops after its point, sign or exponent mark invalid.
            let is_cut_off = error.is_eof() || !has_end && text.last().is_some_and(|last| b".eE+-".contains(last));
            if is_cut_off { cut_off(key) } else { invalid(key, &syntax_fault(text, &error)) }
        })?;
        match self.rows.push(&self.compact, has_nan, &mut self.gathered.bytes) {
            Ok(()) => {
                self.gathered.bytes.push(b'\n');
                self.gathered.push_key(key);
            }
            Err(error) => self.bad = Some(BadRecord { key: key.to_string(), error, bytes: text.to_vec() }),
        }
        Ok(())
    }

    /// Passes over the rest of a value in bounded memory.
    fn skip_rest(&mut self, key: Key<'_>, mut scanner: Scanner) -> Result<()> {
        while !self.window.at_eof() {
            self.window.fill()?;
            let end = scanner.find_end(self.window.bytes(), |_| {});
            self.window.consume(end.unwrap_or(self.window.bytes().len()));
            if end.is_some() {
                return Ok(());
            }
        }
        if scanner.is_bare { Ok(()) } else { Err(cut_off(key)) }
    }
}

impl RecordReader for JsonReader {
    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        self.gathered.clear();
        while self.bad.is_none() && self.gathered.bytes.len() < self.block_size && self.find_record()? {
            self.read_record()?;
        }
        Ok(match self.gathered.count() {
            0 => self.bad.take().map(Block::Bad),
            _ => Some(Block::Text(self.gathered.records(b"\n"))),
        })
    }

    fn warnings(&self) -> Vec<Warning> {
        self.window.warnings.iter().cloned().chain(self.rows.warning()).collect()
    }
}

fn invalid(key: Key<'_>, why: &str) -> Error {
    corrupt(format!(
        "the JSON at offset {key} is not valid ({why}). If the file has a value a line, `format: jsonl` makes such a \
         line a bad record"
    ))
}

fn cut_off(key: Key<'_>) -> Error {
    corrupt(format!("the file ends before the JSON value at offset {key} does; it may be cut off"))
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

/// Finds the end of one value, which may come in pieces, by its brackets and quotes alone.
struct Scanner {
    /// The value is a number or a word, which has no mark at its end.
    is_bare: bool,
    depth: u64,
    in_string: bool,
    after_backslash: bool,
}

impl Scanner {
    fn new(first: u8) -> Self {
        Self { is_bare: !matches!(first, b'{' | b'[' | b'"'), depth: 0, in_string: false, after_backslash: false }
    }

    /// Where in this piece the value ends, if it does. `keep` gets all of the value but white space between tokens.
    fn find_end(&mut self, bytes: &[u8], mut keep: impl FnMut(&[u8])) -> Option<usize> {
        if self.is_bare {
            let end = bytes.iter().position(|&byte| is_space(byte) || b",[]{}\"".contains(&byte));
            keep(&bytes[..end.unwrap_or(bytes.len())]);
            return end;
        }
        let (mut kept, mut at) = (0, 0);
        while at < bytes.len() {
            if self.after_backslash {
                self.after_backslash = false;
            } else if self.in_string {
                let Some(mark) = memchr2(b'"', b'\\', &bytes[at..]) else { break };
                at += mark;
                self.after_backslash = bytes[at] == b'\\';
                self.in_string = self.after_backslash;
            } else {
                match bytes[at] {
                    b'"' => self.in_string = true,
                    b'{' | b'[' => self.depth += 1,
                    b'}' | b']' => self.depth -= 1,
                    byte if is_space(byte) => {
                        keep(&bytes[kept..at]);
                        kept = at + 1;
                    }
                    _ => {}
                }
            }
            at += 1;
            if self.depth == 0 && !self.in_string {
                keep(&bytes[kept..at]);
                return Some(at);
            }
        }
        keep(&bytes[kept..]);
        None
    }
}

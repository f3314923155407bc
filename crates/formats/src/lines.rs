//! Records that end at a line end or at a delimiter.
//!
//! As in Hadoop, a record belongs to the range that holds the end of the record before it. So a reader passes over
//! its first record, whole or not, and reads one past its range.

use encoding_rs::Encoding;
use mapjob_model::spec::Format;
use mapjob_model::{Result, Warning};
use memchr::{memchr, memchr_iter, memchr2, memmem, memrchr};

use crate::encoding::{self, MALFORMED};
use crate::gathered::Gathered;
use crate::json::{self, JsonRows};
use crate::pattern::PatternRows;
use crate::window::{BOM, Window};
use crate::{BadRecord, Block, Key, Keys, ReadOptions, RecordReader, Records, Shape};

/// Whether two copies of `delimiter` can overlap. Where records end then depends on where the search began.
pub(crate) fn overlaps_itself(delimiter: &[u8]) -> bool {
    (1..delimiter.len()).any(|shift| delimiter.starts_with(&delimiter[shift..]))
}

pub(crate) struct LineReader {
    window: Window,
    /// `None` ends a line at LF, CR LF or CR.
    delimiter: Option<memmem::Finder<'static>>,
    terminator: Box<[u8]>,
    max_length: usize,
    block_size: usize,
    /// Whether the window starts with a record, and not with one to pass over.
    aligned: bool,
    /// For `jsonl`.
    json: Option<JsonRows>,
    pattern: Option<PatternRows>,
    /// Typed rows tell their columns even if the range has no row.
    owes_columns: bool,
    encoding: Option<&'static Encoding>,
    /// The key of the first line that ended at a CR alone, and whether any has ended at LF.
    first_lone_cr: Option<Key<'static>>,
    has_lf: bool,
    gathered: Gathered,
}

impl LineReader {
    pub fn new(options: &ReadOptions, name: &str, mut window: Window, shape: Shape) -> Result<Self> {
        let pattern =
            options.pattern.as_ref().map(|regex| PatternRows::new(options, regex, name, shape)).transpose()?;
        let delimiter = options.files.delimiter.as_deref();
        let is_json = options.files.format == Format::Jsonl;
        if (is_json || options.expects_json) && delimiter.is_none() && pattern.is_none() && window.starts_file() {
            json::check_is_by_line(&mut window)?;
        }
        Ok(Self {
            aligned: window.starts_file(),
            window,
            delimiter: delimiter.map(|delimiter| memmem::Finder::new(delimiter).into_owned()),
            terminator: delimiter.unwrap_or("\n").as_bytes().into(),
            max_length: options.max_record_size(),
            block_size: options.block_size,
            json: is_json.then(|| JsonRows::new(options, name)),
            pattern,
            owes_columns: true,
            encoding: options.encoding,
            first_lone_cr: None,
            has_lf: false,
            gathered: Gathered::default(),
        })
    }

    /// Whether the record at the window's start is this range's.
    fn owns_next(&self) -> bool {
        self.window.position() < self.window.end().saturating_add(self.terminator.len() as u64)
    }

    /// The length of the window's first record without and with its end, if all of it is held.
    #[inline]
    fn first_record(&self) -> Option<(usize, usize)> {
        let bytes = self.window.bytes();
        let found = match &self.delimiter {
            Some(delimiter) => delimiter.find(bytes).map(|end| (end, end + self.terminator.len())),
            None => memchr2(b'\n', b'\r', bytes).and_then(|end| match bytes[end..] {
                [b'\r', b'\n', ..] => Some((end, end + 2)),
                [b'\r'] if !self.window.at_eof() => None,
                _ => Some((end, end + 1)),
            }),
        };
        found.or_else(|| self.window.at_eof().then_some((bytes.len(), bytes.len())))
    }

    /// Passes over the window's first record in bounded memory. Returns whether the next one is this range's.
    fn skip_record(&mut self) -> Result<bool> {
        loop {
            if let Some((_, length)) = self.first_record() {
                self.window.consume(length);
                return Ok(self.owns_next());
            }
            self.window.consume(self.window.bytes().len().saturating_sub(self.terminator.len()));
            if self.window.position() >= self.window.end() {
                return Ok(false);
            }
            self.window.fill()?;
        }
    }

    fn bom_length(&self, record: &[u8]) -> usize {
        if self.window.position() == 0 && self.window.starts_file() && record.starts_with(BOM) { BOM.len() } else { 0 }
    }

    /// The length of the window's first records, if they can be handed out where they lie.
    fn in_place(&self) -> Option<usize> {
        let bytes = self.window.bytes();
        let &[terminator] = &*self.terminator else { return None };
        if self.json.is_some() || self.pattern.is_some() || !self.window.has_offsets() || self.bom_length(bytes) > 0 {
            return None;
        }
        let in_range = self.window.end().saturating_sub(self.window.position()).min(bytes.len() as u64) as usize;
        let last = memchr(terminator, &bytes[in_range..]).map(|end| in_range + end);
        let last = last.or_else(|| memrchr(terminator, &bytes[..in_range]))?;
        let has_cr = || self.delimiter.is_none() && memchr(b'\r', &bytes[..last]).is_some();
        (last <= self.max_length && !has_cr() && !self.is_malformed(&bytes[..last])).then_some(last + 1)
    }

    fn is_malformed(&self, text: &[u8]) -> bool {
        self.encoding.is_some() && memchr(MALFORMED, text).is_some()
    }

    /// Copies whole records out of the window, one by one. Returns the first instead if it is bad.
    fn gather(&mut self) -> Option<BadRecord> {
        self.gathered.clear();
        while self.owns_next() && !self.window.bytes().is_empty() && self.gathered.bytes.len() < self.block_size {
            let bytes = self.window.bytes();
            let found = self.first_record();
            let known = &bytes[..found.map_or(bytes.len().saturating_sub(self.terminator.len()), |found| found.0)];
            let bom = self.bom_length(known);
            let record = &known[bom..];
            if record.len() > self.max_length && (found.is_some() || known.len() >= BOM.len()) {
                let bad = || {
                    let mut bad = BadRecord::too_long(self.window.key(), record, self.max_length);
                    if record.starts_with(b"[") {
                        bad.error += "; `format: json` reads the elements of a JSON array one by one";
                    }
                    bad
                };
                return (self.gathered.count() == 0).then(bad);
            }
            let (_, length) = found?;
            let is_malformed = self.is_malformed(record);
            let copied = match (&mut self.json, &mut self.pattern) {
                _ if is_malformed => Err(encoding::malformed(self.encoding)),
                (Some(rows), _) => rows.push_line(record, &mut self.gathered.bytes),
                (_, Some(rows)) => rows.push_line(record, &mut self.gathered.bytes),
                (None, None) => {
                    self.gathered.bytes.extend_from_slice(record);
                    Ok(length > bom)
                }
            };
            match copied {
                Ok(true) => {
                    self.gathered.bytes.extend_from_slice(if self.pattern.is_some() {
                        b"\n"
                    } else {
                        &self.terminator
                    });
                    self.gathered.push_key(self.window.key());
                }
                Ok(false) => {}
                Err(error) => {
                    let bad = || BadRecord { key: self.window.key().to_string(), error, bytes: record.to_vec() };
                    return (self.gathered.count() == 0).then(bad);
                }
            }
            match bytes[known.len()..length] {
                [b'\r'] => self.first_lone_cr = self.first_lone_cr.or(Some(self.window.key())),
                [.., b'\n'] => self.has_lf = true,
                _ => {}
            }
            self.window.consume(length);
        }
        None
    }
}

impl RecordReader for LineReader {
    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        if let Some(pattern) = &mut self.pattern {
            if let Some(no_rows) = std::mem::take(&mut self.owes_columns).then(|| pattern.take_rows()).flatten() {
                return Ok(Some(Block::Rows(no_rows?)));
            }
            if pattern.is_ruled_out {
                return Ok(None);
            }
        }
        if !self.aligned {
            self.aligned = self.skip_record()?;
        }
        while self.aligned && self.owns_next() {
            if let Some(length) = self.in_place() {
                let keys = Keys::OffsetsFrom(self.window.position());
                self.has_lf = true;
                let bytes = self.window.consume(length);
                let count = memchr_iter(self.terminator[0], bytes).count() as u64;
                return Ok(Some(Block::Text(Records { bytes, terminator: &self.terminator, count, keys })));
            }
            if let Some(bad) = self.gather() {
                self.aligned = false;
                return Ok(Some(Block::Bad(bad)));
            }
            if self.gathered.count() > 0 {
                return Ok(Some(match self.pattern.as_mut().map(PatternRows::take_rows) {
                    None => Block::Text(self.gathered.records(&self.terminator)),
                    Some(None) => Block::Text(self.gathered.records(b"\n")),
                    Some(Some(rows)) => Block::Rows(rows?),
                }));
            }
            if self.window.at_eof() {
                break;
            }
            self.window.fill()?;
        }
        Ok(None)
    }

    fn keys_of_rows(&self) -> Option<Keys<'_>> {
        Some(self.gathered.keys())
    }

    fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.window.warnings.clone();
        warnings.extend(self.json.as_ref().and_then(JsonRows::warning));
        if let Some(key) = self.first_lone_cr.filter(|_| self.has_lf && self.delimiter.is_none() && self.json.is_none())
        {
            let message = format!(
                "the line at offset {key} ends at a CR alone, while others end at LF. If the CR is part of the line, \
                 set `delimiter: \"\\n\"`"
            );
            warnings.push(Warning::new("MixedLineEnds", message));
        }
        warnings
    }
}

//! Records that end at a line end or at a delimiter.
//!
//! As in Hadoop, a record belongs to the range that holds the end of the record before it. So a reader passes over
//! its first record, whole or not, and reads one past its range.

use std::ops::Range;

use encoding_rs::Encoding;
use mapjob_model::spec::{Format, InputCompression, LoneCr};
use mapjob_model::{Result, Warning};
use memchr::{memchr, memchr_iter, memchr2, memmem, memrchr};

use crate::encoding::BOM;
use crate::encoding::{self, MALFORMED};
use crate::error::corrupt;
use crate::gathered::Gathered;
use crate::json::{self, JsonRows};
use crate::pattern::PatternRows;
use crate::window::Window;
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
    /// Whether the record to pass over is a bad one of this range, whose end must be seen wherever it lies.
    skips_own: bool,
    /// For `jsonl`.
    json: Option<JsonRows>,
    pattern: Option<PatternRows>,
    /// Typed rows tell their columns even if the range has no row.
    owes_columns: bool,
    encoding: Option<&'static Encoding>,
    is_lone_cr_text: bool,
    /// Whether a line is a bad record if it starts with NUL bytes, or has one anywhere and is to match a pattern.
    refuses_holes: bool,
    /// Set if a file whose lines end in both ways is refused.
    line_ends: Option<LineEnds>,
    gathered: Gathered,
}

/// How a range's lines end, with the line before its first. So if two neighbours differ, some range sees both.
#[derive(Default)]
struct LineEnds {
    /// Where the first CR with no LF after it lies.
    first_lone_cr: Option<Key<'static>>,
    has_lf: bool,
}

impl LineEnds {
    /// Takes the line end that lies at this place in the window.
    #[inline]
    fn add(&mut self, window: &Window, place: Range<usize>) {
        match window.bytes()[place.clone()] {
            [b'\r'] => _ = self.first_lone_cr.get_or_insert_with(|| window.key_at(place.start)),
            [.., b'\n'] => self.has_lf = true,
            _ => {}
        }
    }

    fn check(&self) -> Result<()> {
        let Some(key) = self.first_lone_cr.filter(|_| self.has_lf) else { return Ok(()) };
        Err(corrupt(format!(
            "the CR at offset {key} has no LF after it, while other lines end at LF: set `loneCr: Text` if it is part of \
             its line, or `loneCr: LineEnd` if it ends one"
        )))
    }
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
            skips_own: false,
            window,
            delimiter: delimiter.map(|delimiter| memmem::Finder::new(delimiter).into_owned()),
            terminator: delimiter.unwrap_or("\n").as_bytes().into(),
            max_length: options.max_record_size(),
            block_size: options.block_size,
            json: is_json.then(|| JsonRows::new(options, name)),
            pattern,
            owes_columns: true,
            encoding: options.encoding,
            is_lone_cr_text: options.files.lone_cr == Some(LoneCr::Text),
            refuses_holes: delimiter.is_none() && options.files.compression != InputCompression::None,
            // In JSON a CR is white space, and a line that it cuts in two is no value.
            line_ends: (delimiter.is_none() && !is_json && options.files.lone_cr.is_none()).then(LineEnds::default),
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
            None if self.is_lone_cr_text => {
                memchr(b'\n', bytes).map(|end| (end - usize::from(bytes[..end].ends_with(b"\r")), end + 1))
            }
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
            if let Some((end, length)) = self.first_record() {
                if let Some(line_ends) = &mut self.line_ends {
                    line_ends.add(&self.window, end..length);
                }
                self.window.consume(length);
                return Ok(self.owns_next());
            }
            self.window.consume(self.window.bytes().len().saturating_sub(self.terminator.len()));
            if !self.skips_own && self.window.position() >= self.window.end() {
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
        let has_cr_or_nul = || self.delimiter.is_none() && memchr2(b'\r', 0, &bytes[..last]).is_some();
        (last <= self.max_length && !has_cr_or_nul() && !self.is_malformed(&bytes[..last])).then_some(last + 1)
    }

    fn check_line_ends(&self) -> Result<()> {
        self.line_ends.as_ref().map_or(Ok(()), LineEnds::check)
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
                    } else if record.starts_with(encoding::HOLE) {
                        bad.error += &format!("; {}", encoding::HAS_NUL);
                    }
                    bad
                };
                return (self.gathered.count() == 0).then(bad);
            }
            let (_, length) = found?;
            let is_malformed = self.is_malformed(record);
            let has_nul = self.refuses_holes
                && (record.starts_with(encoding::HOLE) || self.pattern.is_some() && memchr(0, record).is_some());
            let copied = match (&mut self.json, &mut self.pattern) {
                _ if is_malformed => Err(encoding::malformed(self.encoding)),
                _ if has_nul => Err(encoding::HAS_NUL.into()),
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
            if let Some(line_ends) = &mut self.line_ends {
                line_ends.add(&self.window, known.len()..length);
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
            self.skips_own = false;
        }
        while self.aligned && self.owns_next() {
            if let Some(length) = self.in_place() {
                let keys = Keys::OffsetsFrom(self.window.position());
                if let Some(line_ends) = &mut self.line_ends {
                    line_ends.add(&self.window, length - 1..length);
                }
                self.check_line_ends()?;
                let bytes = self.window.consume(length);
                let count = memchr_iter(self.terminator[0], bytes).count() as u64;
                return Ok(Some(Block::Text(Records { bytes, terminator: &self.terminator, count, keys })));
            }
            let bad = self.gather();
            self.check_line_ends()?;
            if let Some(bad) = bad {
                self.aligned = false;
                self.skips_own = true;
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
        self.check_line_ends().map(|()| None)
    }

    fn keys_of_rows(&self) -> Option<Keys<'_>> {
        Some(self.gathered.keys())
    }

    fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.window.warnings.clone();
        warnings.extend(self.json.as_ref().and_then(JsonRows::warning));
        warnings
    }
}

//! JSON values as input rows. Values stay text, so numbers keep their digits and keys their order.

use std::collections::HashMap;
use std::ops::Range;

use foldhash::fast::RandomState;
use mapjob_model::{Warning, clip_end};
use mapjob_text::KeyCache;
use mapjob_text::ascii::is_ascii;
use mapjob_text::json::{Spelling, write_string};
use serde::de::IgnoredAny;

use super::objects::{SPANS_LINES, members, twice};
use super::{nan, scan, write_optional};
use crate::encoding::BOM;
use crate::projection::path_column_clash;
use crate::{ReadOptions, encoding};

/// Why `text` is not JSON, in words that do not quote it.
pub(super) fn syntax_fault(text: &[u8], error: &serde_json::Error) -> String {
    match text {
        [b'/' | b'#', ..] => "JSON has no comments".into(),
        [b'`', b'`', b'`', ..] => "it is a Markdown code fence".into(),
        _ => format!("{error} of the value").replace(" line 1 column ", " column "),
    }
}

/// How many rows are searched for a key that one of `columns` may be meant to name.
const ROWS_COMPARED: u64 = 1000;

/// Checks the syntax of a value. Returns whether it holds the words of [`nan`].
pub(super) fn check_syntax(text: &[u8]) -> serde_json::Result<bool> {
    let Err(error) = serde_json::from_slice::<IgnoredAny>(text) else { return Ok(false) };
    let masked = nan::masked(text).ok_or(error)?;
    serde_json::from_slice::<IgnoredAny>(&masked).map(|_| true)
}

/// Returns whether the line holds the words of [`nan`]. An error says why it is a bad record.
fn check_line(line: &[u8], advice: &str) -> Result<bool, String> {
    check_syntax(line).map_err(|error| format!("the line is not JSON ({}); {advice}", syntax_fault(line, &error)))
}

/// Why a line is a bad record, for a mapper that is given lines by [`ReadOptions::leaving_syntax`].
pub fn syntax_of_line(line: &[u8]) -> Result<(), String> {
    let is_object = scan::row(line, &mut KeyCache::none(), |_| Some(()), |(), _| Some(())).is_some();
    if is_object { Ok(()) } else { check_line(line, SPANS_LINES).map(drop) }
}

/// Checks values, keeps the chosen `columns` of each, and adds those that the file's path gives.
pub(crate) struct JsonRows {
    columns: Vec<Column>,
    places: HashMap<String, usize, RandomState>,
    /// Whether a row has only `columns`. If not, they are added to its own.
    chooses: bool,
    path_column: Option<String>,
    key_cache: KeyCache<()>,
    advice: &'static str,
    objects: u64,
    keeps_nan: bool,
    /// Whether the mapper checks what looks like an object.
    leaves_syntax: bool,
    not_utf8: String,
}

struct Column {
    name: String,
    /// A comma, its key and a colon.
    lead: Vec<u8>,
    /// Its value in an object that lacks it.
    otherwise: Vec<u8>,
    /// Where its value is in the object at hand.
    value: Option<Range<usize>>,
    was_found: bool,
}

impl JsonRows {
    pub fn new(options: &ReadOptions, path: &str) -> Self {
        let projection = &options.projection;
        let names = projection.names(&[]);
        let columns = names.iter().map(|&name| {
            let (mut lead, mut otherwise, added) = (vec![b','], Vec::new(), projection.added(path, name));
            write_string(&mut lead, name.as_bytes(), Spelling::Files);
            lead.push(b':');
            write_optional(&mut otherwise, added.as_ref().and_then(Option::as_deref));
            Column { name: name.into(), lead, otherwise, value: None, was_found: added.is_some() }
        });
        Self {
            columns: columns.collect(),
            places: names.iter().map(|&name| name.into()).zip(0..).collect(),
            chooses: projection.chooses(),
            path_column: options.files.path_column.clone(),
            key_cache: KeyCache::default(),
            advice: options.advice_on_lines.unwrap_or(SPANS_LINES),
            objects: 0,
            keeps_nan: options.keeps_nan,
            leaves_syntax: options.leaves_syntax && names.is_empty(),
            not_utf8: encoding::malformed(options.encoding),
        }
    }

    /// Appends the row that a line holds, and returns whether it holds one. An error says why it is a bad record.
    pub fn push_line(&mut self, line: &[u8], out: &mut Vec<u8>) -> Result<bool, String> {
        // Files that were joined have their byte order marks in the middle.
        let line = line.strip_prefix(BOM).unwrap_or(line);
        let value = line.trim_ascii();
        if value.is_empty() {
            return Ok(false);
        }
        let is_text = is_ascii(value) || simdutf8::basic::from_utf8(value).is_ok();
        let is_left = self.leaves_syntax && matches!(line, [b'{', .., b'}']);
        if is_text && (is_left || scan::row(value, &mut self.key_cache, |_| Some(()), |(), _| Some(())).is_some()) {
            return self.push_text(value, value, out).map(|()| true);
        }
        self.push(value, check_line(value, self.advice)?, out).map(|()| true)
    }

    /// Appends the row of a value whose syntax is right, and that has no line end.
    pub fn push(&mut self, value: &[u8], has_nan: bool, out: &mut Vec<u8>) -> Result<(), String> {
        simdutf8::basic::from_utf8(value).map_err(|_| self.not_utf8.clone())?;
        match has_nan.then(|| nan::masked(value)).flatten() {
            None => self.push_text(value, value, out),
            Some(masked) if self.keeps_nan => self.push_text(value, &masked, out),
            Some(_) => self.push(&nan::quoted(value), false, out),
        }
    }

    /// `strict` is JSON with its members at the same places.
    #[inline]
    fn push_text(&mut self, value: &[u8], strict: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        match &self.path_column {
            _ if self.columns.is_empty() => out.extend_from_slice(value),
            _ if value.starts_with(b"{") => self.push_object(value, strict, out)?,
            _ if self.chooses => {
                return Err(format!("the value is not an object, so `columns` cannot choose from it; {SPANS_LINES}"));
            }
            Some(_) => return Err("the value is not an object, so `pathColumn` cannot be added to it".into()),
            None => out.extend_from_slice(value),
        }
        Ok(())
    }

    fn push_object(&mut self, value: &[u8], strict: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        self.columns.iter_mut().for_each(|column| column.value = None);
        members(strict, |name, text| {
            let Some(place) = self.places.get(name).copied().or_else(|| self.folder_named(name)) else { return Ok(()) };
            let start = text.as_ptr().addr() - strict.as_ptr().addr();
            match self.columns[place].value.replace(start..start + text.len()) {
                _ if self.path_column.as_deref() == Some(name) => Err(path_column_clash(name)),
                Some(_) if self.chooses => Err(twice(name)),
                _ => Ok(()),
            }
        })
        .and_then(|()| self.check_spelling(strict))
        .map_err(|why| format!("the object {why}"))?;
        let start = if self.chooses { b"{" } else { value[..value.len() - 1].trim_ascii_end() };
        out.extend_from_slice(start);
        let mut is_first = start.len() == 1;
        for column in self.columns.iter_mut().filter(|column| self.chooses || column.value.is_none()) {
            column.was_found |= column.value.is_some();
            out.extend_from_slice(&column.lead[usize::from(std::mem::take(&mut is_first))..]);
            out.extend_from_slice(column.value.clone().map_or(&column.otherwise, |place| &value[place]));
        }
        out.push(b'}');
        self.objects += 1;
        Ok(())
    }

    /// A row's own `Country` stands for the folder's `country`, since most readers take the two for one column.
    fn folder_named(&self, key: &str) -> Option<usize> {
        let is_folder = |column: &Column| !self.chooses && self.path_column.as_ref() != Some(&column.name);
        self.columns.iter().position(|column| is_folder(column) && column.name.eq_ignore_ascii_case(key))
    }

    /// Refuses to give null for `userId` where the object has `user_id`, until some row has had `userId`.
    fn check_spelling(&self, object: &[u8]) -> Result<(), String> {
        let lacking = || self.columns.iter().filter(|column| !column.was_found && column.value.is_none());
        if self.objects >= ROWS_COMPARED || lacking().next().is_none() {
            return Ok(());
        }
        members(object, |key, _| {
            match lacking().find(|column| !self.places.contains_key(key) && letters(&column.name).eq(letters(key))) {
                Some(column) => Err(format!(
                    "has the key {:?}, and not {:?}, which `columns` names; correct `columns`, or list both",
                    clip_end(key, 100),
                    clip_end(&column.name, 100)
                )),
                None => Ok(()),
            }
        })
    }

    /// JSON often leaves out a key whose value is null, so only a column that no row has may be mistyped.
    pub fn warning(&self) -> Option<Warning> {
        let column = self.columns.iter().find(|column| self.objects > 0 && !column.was_found)?;
        let name = clip_end(&column.name, 100);
        Some(Warning::new("ColumnNotFound", format!("`columns` names {name:?}, which no row read has, so it is null")))
    }
}

/// A name without its case, and without what parts its words.
fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|letter| !matches!(letter, ' ' | '_' | '-')).flat_map(char::to_lowercase)
}

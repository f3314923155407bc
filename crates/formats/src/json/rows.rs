//! JSON values as input rows. Values stay text, so numbers keep their digits and keys their order.

use std::collections::HashMap;
use std::ops::Range;

use foldhash::fast::RandomState;
use mapjob_model::{Warning, clip_end};
use mapjob_text::Leads;
use mapjob_text::ascii::is_ascii;
use mapjob_text::json::{Spelling, write_string};
use serde::de::IgnoredAny;

use super::objects::{SPANS_LINES, members};
use super::scan;
use super::write_optional;
use crate::projection::path_column_clash;
use crate::window::BOM;
use crate::{ReadOptions, encoding};

/// Why `text` is not JSON, in words that do not quote it.
pub(super) fn syntax_fault(text: &[u8], error: &serde_json::Error) -> String {
    let line = text.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    match text {
        _ if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") => {
            "JSON has no NaN or Infinity, which Python writes; `format: lines` with a `jq` mapper reads them".into()
        }
        [b'/' | b'#', ..] => "JSON has no comments".into(),
        [b'`', b'`', b'`', ..] => "it is a Markdown code fence".into(),
        _ => format!("{error} of the value").replace(" line 1 column ", " column "),
    }
}

/// Checks values, keeps the chosen `columns` of each, and adds those that the file's path gives.
pub(crate) struct JsonRows {
    columns: Vec<Column>,
    places: HashMap<String, usize, RandomState>,
    /// Whether a row has only `columns`. If not, they are added to its own.
    chooses: bool,
    path_column: Option<String>,
    leads: Leads<()>,
    has_rows: bool,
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
            leads: Leads::default(),
            has_rows: false,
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
        if is_text && scan::row(value, &mut self.leads, |_| Some(()), |(), _| Some(())).is_some() {
            return self.push_text(value, out).map(|()| true);
        }
        serde_json::from_slice::<IgnoredAny>(value)
            .map_err(|error| format!("the line is not JSON ({}); {SPANS_LINES}", syntax_fault(value, &error)))?;
        self.push(value, out).map(|()| true)
    }

    /// Appends the row of a value whose syntax is right, and that has no line end.
    pub fn push(&mut self, value: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        simdutf8::basic::from_utf8(value).map_err(|_| self.not_utf8.clone())?;
        self.push_text(value, out)
    }

    #[inline]
    fn push_text(&mut self, value: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        match &self.path_column {
            _ if self.columns.is_empty() => out.extend_from_slice(value),
            _ if value.starts_with(b"{") => self.push_object(value, out)?,
            _ if self.chooses => {
                return Err(format!("the value is not an object, so `columns` cannot choose from it; {SPANS_LINES}"));
            }
            Some(_) => return Err("the value is not an object, so `pathColumn` cannot be added to it".into()),
            None => out.extend_from_slice(value),
        }
        Ok(())
    }

    fn push_object(&mut self, value: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        self.columns.iter_mut().for_each(|column| column.value = None);
        members(value, |name, text| {
            let Some(&place) = self.places.get(name) else { return Ok(()) };
            let start = text.as_ptr().addr() - value.as_ptr().addr();
            match self.columns[place].value.replace(start..start + text.len()) {
                _ if self.path_column.as_deref() == Some(name) => Err(path_column_clash(name)),
                Some(_) if self.chooses => Err(format!("has the key {name:?} twice")),
                _ => Ok(()),
            }
        })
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
        self.has_rows = true;
        Ok(())
    }

    /// JSON often leaves out a key whose value is null, so only a column that no row has may be mistyped.
    pub fn warning(&self) -> Option<Warning> {
        let column = self.columns.iter().find(|column| self.has_rows && !column.was_found)?;
        let name = clip_end(&column.name, 100);
        Some(Warning::new("ColumnNotFound", format!("`columns` names {name:?}, which no row read has, so it is null")))
    }
}

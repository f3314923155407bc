//! Reads output lines as JSON objects whose keys are columns. Values stay text, so numbers keep their digits.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use mapjob_mapper::internal::Misfits;
use mapjob_model::{Result, clip_end};
use mapjob_text::KeyCache;
use serde::de::IgnoredAny;

use super::{scan, unquote};
use crate::error::first_repeat;
use crate::refusal::{Refusal, at_line};
use crate::schema::ColumnType;

pub(crate) struct Objects {
    pub columns: Vec<(String, ColumnType)>,
    /// `None` for a key that is passed over.
    places: HashMap<String, Option<usize>, RandomState>,
    key_cache: KeyCache<Option<usize>>,
    is_declared: bool,
}

impl Objects {
    /// The `optional` keys are passed over unless they are columns. Any other such key is an error.
    pub fn declared(columns: &[(String, ColumnType)], optional: &[String]) -> Self {
        let declared = columns.iter().map(|(name, _)| name.clone()).zip((0..).map(Some));
        let places = optional.iter().map(|name| (name.clone(), None)).chain(declared).collect();
        Self { columns: columns.to_vec(), places, key_cache: KeyCache::default(), is_declared: true }
    }

    /// A column of text for each key of the first line, which has this number.
    pub fn like_first(line: &[u8], number: u64) -> Result<Self, Refusal> {
        let mut columns = Vec::new();
        members(line, |name, _| {
            columns.push((name.to_owned(), ColumnType::String));
            Ok(())
        })
        .map_err(Refusal::Misfit)?;
        if let Some(name) = first_repeat(columns.iter().map(|(name, _)| name.as_str())) {
            return Err(Refusal::Misfit(twice(name)));
        }
        if columns.is_empty() {
            return Err(
                at_line(number, "has no keys to name the columns; declare them in `output.files.schema`").into()
            );
        }
        Ok(Self { is_declared: false, ..Self::declared(&columns, &[]) })
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().map(|(name, _)| name)
    }

    /// Gives `take` each line's number, the columns, and the JSON text of each that the line has. `count` goes up by one
    /// for each line. If `take` refuses a line, it must keep nothing of it.
    pub fn read(
        &mut self,
        lines: &[u8],
        count: &mut u64,
        misfits: &mut Misfits,
        mut take: impl FnMut(u64, &[(String, ColumnType)], &[Option<&str>]) -> Result<(), Refusal>,
    ) -> Result<()> {
        let mut values = vec![None; self.columns.len()];
        let text = simdutf8::basic::from_utf8(lines).ok();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', lines) {
            *count += 1;
            let line = text.map_or_else(|| as_text(&lines[start..end]), |text| Ok(&text[start..end]));
            let scanned = line.map_err(Refusal::Misfit).and_then(|line| self.scan(line, *count, &mut values));
            if let Err(refusal) = scanned.and_then(|()| take(*count, &self.columns, &values)) {
                refusal.settle(*count, misfits)?;
            }
            start = end + 1;
        }
        Ok(())
    }

    #[inline]
    fn scan<'a>(&mut self, line: &'a str, number: u64, values: &mut [Option<&'a str>]) -> Result<(), Refusal> {
        values.fill(None);
        let scanned = scan::row(
            line.as_bytes(),
            &mut self.key_cache,
            |key| self.places.get(&*unquote(line.get(key)?).ok()?).copied(),
            |place, value| match place {
                Some(place) => values[place].replace(line.get(value)?).is_none().then_some(()),
                None => Some(()),
            },
        );
        scanned.ok_or_else(|| self.fault(line, number))
    }

    /// Why a line could not be read.
    #[cold]
    fn fault(&self, line: &str, number: u64) -> Refusal {
        let mut is_taken = vec![false; self.columns.len()];
        let mut has_other_key = false;
        let checked = text_members(line, |name, _| match self.place(name).inspect_err(|_| has_other_key = true)? {
            Some(place) if std::mem::replace(&mut is_taken[place], true) => Err(twice(name)),
            _ => Ok(()),
        });
        let why = checked.err().unwrap_or_else(|| not_an_object(line));
        // With no schema, the first line may as well be the odd one.
        let is_unclear = has_other_key && !self.is_declared && text_members(line, |_, _| Ok(())).is_ok();
        if is_unclear { at_line(number, &why).into() } else { Refusal::Misfit(why) }
    }

    pub fn place(&self, name: &str) -> Result<Option<usize>, String> {
        self.places.get(name).copied().ok_or_else(|| {
            let lacks = if self.is_declared { "is not in" } else { "the first line lacks; declare the columns in" };
            format!("has the key {:?}, which {lacks} `output.files.schema`", clip_end(name, 64))
        })
    }
}

pub(crate) fn twice(name: &str) -> String {
    format!("has the key {name:?} twice")
}

/// Gives `take` each key of an object, with its value's JSON text. Errors do not quote the line.
pub(crate) fn members<'a>(line: &'a [u8], take: impl FnMut(&str, &'a str) -> Result<(), String>) -> Result<(), String> {
    text_members(as_text(line)?, take)
}

fn as_text(line: &[u8]) -> Result<&str, String> {
    simdutf8::basic::from_utf8(line).map_err(|_| "is not UTF-8".into())
}

#[inline]
fn text_members<'a>(line: &'a str, mut take: impl FnMut(&str, &'a str) -> Result<(), String>) -> Result<(), String> {
    let mut failure = None;
    let each = |key, value| {
        let value = line.get(value)?;
        if failure.is_none() {
            let name = unquote(key).map_err(|why| format!("has a key that {why}"));
            failure = name.and_then(|name| take(&name, value)).err();
        }
        Some(())
    };
    scan::row(line.as_bytes(), &mut KeyCache::none(), |key| line.get(key), each).ok_or_else(|| not_an_object(line))?;
    failure.map_or(Ok(()), Err)
}

#[cold]
fn not_an_object(line: &str) -> String {
    match serde_json::from_str::<IgnoredAny>(line) {
        Err(error) if line.trim_ascii_start().starts_with('{') => {
            format!("is not valid JSON at column {}; {SPANS_LINES}", error.column())
        }
        _ => format!(
            "is not a JSON object, which CSV, Parquet and `partitionBy` need. A mapper's log belongs on stderr; {SPANS_LINES}"
        ),
    }
}

pub(super) const SPANS_LINES: &str =
    "for input that is a JSON array, or has values that span lines, set `format: json`";

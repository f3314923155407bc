//! Reads output lines as JSON objects whose keys are columns. Values stay text, so numbers keep their digits.

use std::collections::HashMap;
use std::fmt;

use mapjob_model::{Error, Result, clip_end};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::unquote;
use crate::error::bad_output;
use crate::schema::Kind;

pub(crate) struct Objects {
    columns: Vec<(String, Kind)>,
    places: HashMap<String, usize>,
    is_declared: bool,
    /// How many lines have been read.
    count: u64,
}

impl Objects {
    pub fn declared(columns: &[(String, Kind)]) -> Self {
        let places = columns.iter().map(|(name, _)| name.clone()).zip(0..).collect();
        Self { columns: columns.to_vec(), places, is_declared: true, count: 0 }
    }

    /// A column of text for each key of the first line.
    pub fn like_first(lines: &[u8]) -> Result<Self> {
        let line = &lines[..memchr::memchr(b'\n', lines).unwrap_or(lines.len())];
        let mut columns = Vec::new();
        members(line, |name, _| {
            columns.push((name.to_owned(), Kind::String));
            Ok(())
        })
        .map_err(|why| at_line(1, &why))?;
        if columns.is_empty() {
            return Err(at_line(1, "has no keys to name the columns; declare them in `output.files.schema`"));
        }
        Ok(Self { is_declared: false, ..Self::declared(&columns) })
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().map(|(name, _)| name)
    }

    /// Gives `take` every column of every line in turn, with its JSON text. An absent key is `null`.
    pub fn read(
        &mut self,
        lines: &[u8],
        mut take: impl FnMut(usize, &Kind, &str) -> Result<(), &'static str>,
    ) -> Result<()> {
        let mut values = vec![None; self.columns.len()];
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', lines) {
            self.count += 1;
            let mut next = 0;
            members(&lines[start..end], |name, value| {
                let place = self.place(name, next)?;
                next = place + 1;
                match values[place].replace(value) {
                    None => Ok(()),
                    Some(_) => Err(format!("has the key {name:?} twice")),
                }
            })
            .map_err(|why| at_line(self.count, &why))?;
            for (place, ((name, kind), value)) in self.columns.iter().zip(&mut values).enumerate() {
                take(place, kind, value.take().unwrap_or("null")).map_err(|why| {
                    at_line(self.count, &format!("does not fit column {name:?} ({kind}): the value {why}"))
                })?;
            }
            start = end + 1;
        }
        Ok(())
    }

    /// Keys mostly come in the columns' order, so `likely` is tried first.
    #[inline]
    fn place(&self, name: &str, likely: usize) -> Result<usize, String> {
        if self.columns.get(likely).is_some_and(|column| column.0 == name) {
            return Ok(likely);
        }
        self.places.get(name).copied().ok_or_else(|| {
            let lacks = if self.is_declared { "is not in" } else { "the first line lacks; declare the columns in" };
            format!("has the key {:?}, which {lacks} `output.files.schema`", clip_end(name, 64))
        })
    }
}

fn at_line(number: u64, why: &str) -> Error {
    bad_output(format!("output line {number} {why}"))
}

/// Gives `take` each key of an object, with its value's JSON text. Errors do not quote the line.
pub(super) fn members<'a>(line: &'a [u8], take: impl FnMut(&str, &'a str) -> Result<(), String>) -> Result<(), String> {
    let line = simdutf8::basic::from_utf8(line).map_err(|_| "is not UTF-8")?;
    if !line.trim_ascii_start().starts_with('{') {
        return Err(format!("is not a JSON object, which CSV and Parquet output need; {SPANS_LINES}"));
    }
    let mut parser = serde_json::Deserializer::from_str(line);
    let taken = parser.deserialize_map(Members(take)).and_then(|taken| parser.end().map(|()| taken));
    taken.map_err(|error| format!("is not valid JSON at column {}; {SPANS_LINES}", error.column()))?
}

struct Members<F>(F);

impl<'a, F: FnMut(&str, &'a str) -> Result<(), String>> Visitor<'a> for Members<F> {
    type Value = Result<(), String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut taken = Ok(());
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            taken = taken.and_then(|()| {
                let name = unquote(key.get()).map_err(|why| format!("has a key that {why}"))?;
                (self.0)(&name, value.get())
            });
        }
        Ok(taken)
    }
}

pub(super) const SPANS_LINES: &str =
    "for input that is a JSON array, or has values that span lines, set `format: json`";

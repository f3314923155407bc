//! The head of a CSV file: which columns it has, where its rows start, and whether it fits the settings.

use std::collections::HashSet;
use std::ops::Range;

use mapjob_model::{Result, Warning, clip_end};

use super::first_rows::{bom_length, peek_row, skip_rows};
use super::layout::Layout;
use super::row::{Cell, MAX_CELLS, Row};
use super::sample::{SAMPLE_BYTES, Sample};
use super::{Dialect, directives, extra_rows};
use crate::error::{corrupt, first_repeat};
use crate::projection::Column;
use crate::window::Window;
use crate::{Key, ReadOptions, Source, encoding, json};

/// How much is fetched ahead for the header, by a reader that starts elsewhere.
const HEAD_SIZE: u64 = 64 << 10;

/// A window at the start of the file, and the file's layout. `range` is a split's own, if it starts the file.
pub(super) fn open_head(
    options: &ReadOptions,
    name: &str,
    source: &dyn Source,
    range: Option<Range<u64>>,
) -> Result<(Window, Layout)> {
    let open = || match &range {
        Some(range) => Window::open(options, name, source, range.clone()),
        None => Window::open_start(options, name, source, HEAD_SIZE),
    };
    let mut window = open()?;
    let csv = &options.files.csv;
    json::check_is_not_json(&mut window, csv.header && csv.skip_rows == 0 && options.files.columns.is_empty())?;
    if let Some(layout) = Layout::of_directives(options, &mut window)? {
        return Ok((window, layout));
    }
    if !csv.detects_separator() {
        return Ok((window, Layout::stated(options.dialect)));
    }
    let layout = Layout::detect(options, &mut window)?;
    // Where the skipped rows end can depend on the separator, so they are read again now that it is known.
    if window.position() > 0 {
        window = open()?;
    }
    Ok((window, layout))
}

pub(super) struct Header {
    /// The names of a row's first cells.
    pub names: Vec<String>,
    /// Whether nothing in the file or the settings shows that the names are no record.
    pub is_unproven: bool,
    /// The number of cells in a row.
    pub width: usize,
    /// Cells from here on must be empty: they have no name, as when a spreadsheet saves unused columns.
    pub named_width: usize,
    /// Rows with lower keys are the header and the lines above it.
    pub first_key: Key<'static>,
    /// The header as the file has it, or nothing if the file has none.
    pub text: Vec<u8>,
    /// Whether the file may have a record.
    pub has_rows: bool,
    /// See [`Layout::has_directives`].
    pub has_directives: bool,
    /// False if the last row is known to be a record, whatever its first word.
    pub may_have_totals: bool,
}

impl Header {
    /// Reads from the start of a file up to its first record. A file with no rows has no header.
    pub fn read(options: &ReadOptions, layout: &Layout, window: &mut Window) -> Result<Option<Self>> {
        let (csv, chosen, dialect) = (&options.files.csv, &options.files.columns, layout.dialect);
        if let Some(error) = &layout.doubt {
            return Err(error.clone());
        }
        let mut row = Row::default();
        if !skip_rows(options, dialect, window, csv.skip_rows as usize + layout.rows_above)? {
            if window.position() > 0 {
                return Err(corrupt(
                    "the file has fewer rows than `csv.skipRows`: lower that, or add the file to `exclude`",
                ));
            }
            return Ok(None);
        }
        if !csv.header && !chosen.is_empty() {
            window.hold(1)?;
            return Ok((!window.bytes().is_empty()).then(|| Self::of_names(chosen.clone(), window.key())));
        }
        if layout.has_directives && peek_row(options, dialect, window, &mut row)? {
            let text = window.consume(row.next)[row.start..row.end].to_vec();
            let names = directives::names(&text);
            check_names(&names, chosen)?;
            return Ok(Some(Self { text, has_directives: true, ..Self::of_names(names, window.key()) }));
        }
        loop {
            if !peek_row(options, dialect, window, &mut row)? {
                return Ok(None);
            }
            let is_record = !csv.header && csv.keep_empty_rows && row.width > 1;
            if is_record || !row.is_blank(window.bytes()) {
                break;
            }
            window.consume(row.next);
        }
        if row.width > MAX_CELLS {
            return Err(corrupt(format!("the first row has more than {MAX_CELLS} cells; is the file CSV?")));
        }

        window.hold(row.next + SAMPLE_BYTES + 1)?;
        let bytes = window.bytes();
        let start = bom_length(window);
        let sample = Sample {
            bytes: &bytes[start..bytes.len().min(row.next + SAMPLE_BYTES)],
            is_whole: bytes.len() <= row.next + SAMPLE_BYTES,
            options,
        };
        let names = if csv.header { names(&row, bytes, dialect) } else { Ok(numbered(row.width)) };
        // Columns that are asked for by name, and found, vouch for the header.
        let has_columns = names.as_ref().is_ok_and(|names| chosen.iter().all(|name| names.contains(name)));
        let mut is_unproven = false;
        if !csv.trust_header && (chosen.is_empty() || !has_columns) {
            sample.check_comment(dialect)?;
            if !layout.is_checked {
                sample.check(dialect)?;
            }
            if csv.header {
                is_unproven = !sample.check_is_no_record(dialect)?;
            }
        }
        let names = names?;
        let named_width = if chosen.is_empty() { names.len() } else { row.width };
        check_names(&names, chosen)?;
        let may_have_totals = !extra_rows::rules_out_totals(sample, dialect);
        let mut text = Vec::new();
        if csv.header {
            let end = extra_rows::end_of_units(sample, dialect)?.map_or(row.next, |end| start + end);
            text = window.consume(end)[row.start..row.end].to_vec();
        }
        if let Some(place) = names.iter().position(|name| chosen.is_empty() && name.trim() != name) {
            let message = format!("the name of column {} starts or ends with a space, which its key keeps", place + 1);
            window.warn(Warning::new("SpaceInName", message));
        }
        let is_blank = |byte: &u8| !csv.keep_empty_rows && matches!(byte, b'\r' | b'\n');
        let has_rows = !(window.at_eof() && window.bytes().iter().all(is_blank));
        Ok(Some(Self {
            width: row.width,
            named_width,
            text,
            has_rows,
            may_have_totals,
            is_unproven,
            ..Self::of_names(names, window.key())
        }))
    }

    fn of_names(names: Vec<String>, first_key: Key<'static>) -> Self {
        let width = names.len();
        Self {
            names,
            is_unproven: false,
            width,
            named_width: width,
            first_key,
            text: Vec::new(),
            has_rows: true,
            has_directives: false,
            may_have_totals: true,
        }
    }

    /// The columns to give.
    pub fn arrange(&self, options: &ReadOptions, path: &str) -> Result<Vec<(String, Column)>> {
        match options.projection.arrange_without_rows().filter(|_| !self.has_rows) {
            Some(united) => Ok(united),
            None => options.projection.arrange(path, &self.names.iter().map(String::as_str).collect::<Vec<_>>()),
        }
    }
}

fn numbered(width: usize) -> Vec<String> {
    (1..=width).map(|number| format!("column{number}")).collect()
}

fn names(row: &Row, bytes: &[u8], dialect: Dialect) -> Result<Vec<String>> {
    if bytes[row.start..].starts_with(encoding::HOLE) {
        return Err(corrupt(format!("in place of a header, {}", encoding::HAS_NUL)));
    }
    if row.has_text_after_quote {
        return Err(corrupt(
            "the header has text after a closing quote: check `csv.separator`, `csv.quote` and `csv.skipRows`",
        ));
    }
    let name = |cell: &Cell| String::from_utf8(cell.value(bytes, &dialect)).ok().filter(|name| !name.contains('\0'));
    row.cells[..row.filled_width().max(1)]
        .iter()
        .map(name)
        .collect::<Option<_>>()
        .ok_or_else(|| corrupt("the header is not UTF-8: set `encoding` to the file's, such as windows-1252 or utf-16"))
}

fn check_names(names: &[String], chosen: &[String]) -> Result<()> {
    let wanted = names.iter().filter(|name| chosen.is_empty() || chosen.contains(name));
    if let Some(name) = first_repeat(wanted.map(String::as_str)) {
        return Err(corrupt(format!(
            "the header has two columns named {:?}. If the first row is a title, set `csv.skipRows`; to name the \
             columns yourself, also set `csv.header: false` and `columns`",
            clip_end(name, 40)
        )));
    }
    let present: HashSet<_> = names.iter().collect();
    match chosen.iter().find(|name| !present.contains(name)) {
        Some(name) => Err(crate::error::no_such_column(name, names.iter().map(String::as_str))),
        None => Ok(()),
    }
}

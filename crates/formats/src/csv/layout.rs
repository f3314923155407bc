//! `separator: auto`: the separator of a file, and the rows above its header.
//!
//! The choice depends only on the settings and on a fixed stretch of the file's start, so every split makes the same.

use std::collections::HashSet;
use std::fmt;

use mapjob_model::{Error, Result};

use super::dialect::spelled;
use super::figures::Column;
use super::first_rows::{bom_length, skip_rows};
use super::row::Row;
use super::sample::{SAMPLE_BYTES, SAMPLE_ROWS, Sample, USUAL_SEPARATORS};
use super::{Dialect, directives};
use crate::ReadOptions;
use crate::encoding::BOM;
use crate::error::corrupt;
use crate::window::Window;

const MAX_TITLES: usize = 50;

pub(super) struct Layout {
    pub dialect: Dialect,
    /// The rows to pass over after those of `skipRows`: a `sep=` line, titles, and blank rows among them.
    pub rows_above: usize,
    /// Whether the first rows have been seen to fit. If not, the header's own checks say what is wrong.
    pub is_checked: bool,
    /// Whether the header is a `#Fields:` line, and other rows that start with `#` are no records.
    pub has_directives: bool,
    /// Set if another reading fits as well, which makes the file unreadable.
    pub doubt: Option<Error>,
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = if self.dialect.skips_space { " and the space after it" } else { "" };
        write!(f, "{}{space}", spelled(self.dialect.separator))?;
        match self.rows_above {
            0 => Ok(()),
            1 => write!(f, ", passing over 1 row at the top"),
            rows => write!(f, ", passing over {rows} rows at the top"),
        }
    }
}

impl Layout {
    /// The layout that the settings spell out.
    pub fn stated(dialect: Dialect) -> Self {
        Self { dialect, rows_above: 0, is_checked: false, has_directives: false, doubt: None }
    }

    /// The layout of a log whose `#Fields:` line names its columns. It consumes nothing.
    pub fn of_directives(options: &ReadOptions, window: &mut Window) -> Result<Option<Self>> {
        let csv = &options.files.csv;
        if !csv.header || csv.trust_header || csv.skip_rows > 0 || !window.peek(BOM.len() + 1)?.contains(&b'#') {
            return Ok(None);
        }
        Ok(directives::find_fields(sample(options, window)?).map(|(rows_above, separator)| {
            let detected = options.dialect.with_separator(separator).filter(|_| csv.detects_separator());
            Self { rows_above, has_directives: true, ..Self::stated(detected.unwrap_or(options.dialect)) }
        }))
    }

    /// Looks at the start of a file. It consumes nothing but the rows of `skipRows`.
    pub fn detect(options: &ReadOptions, window: &mut Window) -> Result<Self> {
        let named = |sample: Sample| options.dialect.with_separator(sample.named_separator()?);
        let skipped = options.files.csv.skip_rows as usize;
        let named_above = if skipped > 0 { named(sample(options, window)?) } else { None };
        skip_rows(options, named_above.unwrap_or(options.dialect), window, skipped)?;
        let sample = sample(options, window)?;
        let named_here = named(sample);
        let Some(dialect) = named_here.or(named_above) else { return Ok(choose(sample)) };

        let line = sample.rows(dialect).next().filter(|_| named_here.is_some());
        let below = sample.starting_at(line.as_ref().map_or(0, |line| line.next));
        let table = Table::read(below, dialect, MAX_TITLES).filter(Table::is_candidate);
        let mut layout = table.map_or(Self::stated(dialect), |table| table.layout());
        layout.rows_above += usize::from(line.is_some());
        Ok(layout)
    }
}

/// Enough of the file for its first few lines, however long they are.
fn sample<'a>(options: &'a ReadOptions, window: &'a mut Window) -> Result<Sample<'a>> {
    let longest = options.max_record_size() + 2 * SAMPLE_BYTES;
    let mut length = 2 * SAMPLE_BYTES;
    while let bytes = window.peek(length)?
        && bytes.len() == length
        && length < longest
        && memchr::memchr2_iter(b'\n', b'\r', bytes).nth(5).is_none()
    {
        length = length.saturating_mul(4).min(longest);
    }
    let bytes = &window.bytes()[..length.min(window.bytes().len())];
    Ok(Sample { bytes: &bytes[bom_length(window)..], is_whole: bytes.len() < length, options })
}

/// A file that the comma reads without complaint is read by the comma. Otherwise the best candidate wins.
fn choose(sample: Sample) -> Layout {
    let options = sample.options;
    let is_unchecked = !options.files.csv.header && !options.files.columns.is_empty();
    let by_comma = Table::read(sample, options.dialect, 0).filter(|table| {
        table.has_columns || is_unchecked || sample.starting_at(table.first.start).check(table.dialect).is_ok()
    });
    if let Some(comma) = by_comma.as_ref().filter(|comma| comma.has_columns) {
        return comma.layout();
    }
    let mut candidates: Vec<_> = USUAL_SEPARATORS
        .into_iter()
        .filter(|&separator| memchr::memchr(separator, sample.bytes).is_some())
        .filter_map(|separator| Table::read(sample, options.dialect.with_separator(separator)?, MAX_TITLES))
        .filter(Table::is_candidate)
        .collect();
    candidates.sort_by_key(Table::rank);
    if let Some(best) = candidates.first()
        && let Some(table) = candidates.iter().find(|other| best.is_title_of(other, sample))
    {
        return table.layout();
    }
    match (by_comma, &candidates[..]) {
        (Some(comma), _) if comma.is_even() => Layout { doubt: comma.rival(&candidates, sample), ..comma.layout() },
        // One column whose values sometimes hold a separator is easily taken for titles above a table.
        (Some(comma), [best, ..]) if comma.first.width == 1 && best.titles > 0 && !best.is_certain() => comma.layout(),
        (Some(comma), [one, other, ..]) if one.rank() == other.rank() => comma.layout(),
        (None, [one, other, ..]) if one.rank() == other.rank() => {
            Layout { doubt: Some(tie(one, other)), ..one.layout() }
        }
        (_, [best, ..]) => best.layout(),
        (Some(comma), []) => comma.layout(),
        (None, []) => Layout::stated(by_header_alone(sample)),
    }
}

/// When the rows fit no separator, the one that divides the header gives the error that says what is wrong with them.
fn by_header_alone(sample: Sample) -> Dialect {
    let stated = sample.options.dialect;
    let divides = |&dialect: &Dialect| Table::read(sample, dialect, 0).is_some_and(|table| table.first.width > 1);
    let mut dialects = USUAL_SEPARATORS.into_iter().filter_map(|mark| stated.with_separator(mark)).filter(divides);
    dialects.next().filter(|_| dialects.next().is_none()).unwrap_or(stated)
}

fn tie(one: &Table, other: &Table) -> Error {
    let [one, other] = [one, other].map(|table| spelled(table.dialect.separator));
    corrupt(format!(
        "both {one} and {other} divide the first rows alike: set `csv.separator: {one}` or `csv.separator: {other}`, \
         and name the file's columns in `columns` if that is then questioned"
    ))
}

/// The sample as one dialect reads it.
struct Table {
    dialect: Dialect,
    /// The header, or without one the first record.
    first: Row,
    /// The rows above `first`, and how many of them are not blank.
    rows_above: usize,
    titles: usize,
    /// Whether a title starts with `#`.
    has_marked_title: bool,
    /// Whether the last title has empty cells after it.
    has_padded_title: bool,
    /// Whether the rows show that `first` is a header, and not a record below a header of one cell.
    is_surely_header: bool,
    /// The sampled records, and how many of them fit the header.
    records: usize,
    fitting: usize,
    /// Whether the header has all of `columns`, which vouches for it.
    has_columns: bool,
}

impl Table {
    /// With the space after the separator, if there always is one.
    fn read(sample: Sample, dialect: Dialect, max_titles: usize) -> Option<Self> {
        let spaced = Dialect { skips_space: dialect.separator != b' ', ..dialect };
        Self::read_exactly(sample, spaced, max_titles).or_else(|| Self::read_exactly(sample, dialect, max_titles))
    }

    fn read_exactly(sample: Sample, dialect: Dialect, max_titles: usize) -> Option<Self> {
        let (csv, chosen, bytes) = (&sample.options.files.csv, &sample.options.files.columns, sample.bytes);
        let mut rows = sample.rows(dialect).enumerate().filter(|(_, row)| !row.is_blank(bytes));
        let mut titles = 0;
        let mut marked_titles = 0;
        let mut last_title = None;
        let (index, first) = rows.find(|(index, row)| {
            let is_title = csv.header && !csv.trust_header && titles < max_titles && row.filled_width() <= 1;
            titles += usize::from(is_title);
            marked_titles += usize::from(is_title && bytes[row.start] == b'#');
            if is_title {
                last_title = Some((*index, row.width));
            }
            !is_title
        })?;
        // The space may be missing where it would not be seen, or where it would turn a quote into ordinary text.
        let is_spaced = |row: &Row| {
            row.cells.iter().skip(1).all(|cell| cell.follows_space(bytes) || cell.is_empty() || cell.quoted)
        };
        let has_space = first.cells.iter().skip(1).any(|cell| cell.follows_space(bytes) && !cell.is_empty());
        if dialect.skips_space && !(has_space && is_spaced(&first)) {
            return None;
        }
        let mut records: Vec<_> = rows.map(|(_, row)| row).take(SAMPLE_ROWS).collect();
        if dialect.skips_space && !records.iter().all(is_spaced) {
            return None;
        }
        let is_named = !csv.header && !chosen.is_empty();
        let width = if is_named { chosen.len() } else { first.width };
        let named_width = if csv.header && chosen.is_empty() { first.filled_width() } else { width };
        if is_named {
            records.push(first.clone());
        }
        let fits = |row: &&Row| row.width == width && row.filled_width() <= named_width && !row.has_text_after_quote;
        let has_columns = csv.header && !chosen.is_empty() && {
            let names: HashSet<_> = first.cells.iter().map(|cell| cell.value(bytes, &dialect)).collect();
            chosen.iter().all(|name| names.contains(name.as_bytes()))
        };
        let is_set_off = last_title.is_some_and(|(place, _)| place + 1 < index);
        // Several plain rows of one cell are as likely a column of their own, and so is text with a comma and a space.
        let is_prose = dialect.skips_space && dialect.separator == b',';
        let mut columns = Column::all(&first, &records, bytes).into_iter().take(if is_prose { 1 } else { usize::MAX });
        let names_figures = titles - marked_titles <= 1 && columns.any(|column| column.names_figures());
        let is_surely_header = has_columns || is_set_off || names_figures;
        let fitting = records.iter().filter(fits).count();
        let records = records.len();
        // Blank rows with no title below them are left to the reader, which may have been asked to keep them.
        let rows_above = if titles > 0 { index } else { 0 };
        Some(Self {
            dialect,
            first,
            rows_above,
            titles,
            has_marked_title: marked_titles > 0,
            has_padded_title: last_title.is_some_and(|(_, width)| width > 1),
            is_surely_header,
            records,
            fitting,
            has_columns,
        })
    }

    fn is_even(&self) -> bool {
        self.fitting == self.records && !self.first.has_text_after_quote
    }

    fn is_certain(&self) -> bool {
        self.fitting >= SAMPLE_ROWS
    }

    /// A few ragged rows do not rule a separator out: they are bad records, as they would be with commas.
    fn is_candidate(&self) -> bool {
        let has_table = self.first.width > 1 && self.titles < MAX_TITLES && (self.records > 0 || self.titles == 0);
        has_table && !self.first.has_text_after_quote && self.fitting * 2 >= self.records
    }

    /// Lower is better. Titles count for much, since under a wrong separator the true header looks like one.
    fn rank(&self) -> (bool, usize, bool) {
        (!self.has_columns, self.titles, !self.is_even())
    }

    /// Whether this header is only a title with a comma in it, above a table with decimal commas. The true header
    /// shows it, by being a row that does not fit.
    fn is_title_of(&self, other: &Self, sample: Sample) -> bool {
        let true_header = sample.starting_at(other.first.start).rows(self.dialect).next();
        !self.is_even()
            && !self.has_columns
            && other.is_even()
            && other.titles > self.titles
            && true_header.is_some_and(|row| row.width != self.first.width)
    }

    /// The error if another separator would read the file as well as this one.
    fn rival(&self, candidates: &[Self], sample: Sample) -> Option<Error> {
        let files = &sample.options.files;
        if self.first.width == 1 && !files.csv.header && !files.columns.is_empty() {
            return None;
        }
        // One column may be a title above a table, and a last row of totals would keep that table from being even.
        let is_rival = |other: &&Self| self.first.width == 1 || other.titles == 0 && other.is_even();
        let rival = candidates.iter().filter(|other| other.dialect.separator != self.dialect.separator).find(is_rival);
        let is_spaced = || files.csv.header && self.first.width == 1 && sample.is_divided_by_spaces(self.dialect);
        let (other, skip) = match rival {
            Some(rival) if rival.titles > 0 => (rival.dialect.separator, " and `csv.skipRows`"),
            Some(rival) => (rival.dialect.separator, ""),
            None if is_spaced() => (b' ', ""),
            None => return None,
        };
        let other = spelled(other);
        Some(corrupt(format!(
            "the file can be read by commas, but {other} also divides its rows: set `csv.separator: {other}`{skip}, or \
             `csv.separator: \",\"`"
        )))
    }

    fn layout(&self) -> Layout {
        let doubt = (self.titles > 0 && !self.is_surely_header).then(|| self.doubtful_title());
        Layout { rows_above: self.rows_above, is_checked: true, doubt, ..Layout::stated(self.dialect) }
    }

    fn doubtful_title(&self) -> Error {
        let if_comment = if self.has_marked_title { ", or `csv.comment: \"#\"` for comments" } else { "" };
        let if_one_column = match self.has_padded_title {
            true => "",
            false => {
                ". If the file has one column, set `csv.trustHeader: true` and a `csv.separator` that no cell holds"
            }
        };
        corrupt(format!(
            "the first row fills only one cell, and nothing shows whether it is a title. If it is, add {} to \
             `csv.skipRows`{if_comment}. If it is a header that lacks names, do the same, set `csv.header: false` and \
             name the cells in `columns`{if_one_column}",
            self.rows_above
        ))
    }
}

//! The first rows of a CSV file, and the signs in them that the settings would misread it.

use mapjob_model::Result;

use super::dialect::spelled;
use super::figures::{Column, is_number_or_date, may_be_record, starts_with_figure};
use super::row::{Cell, Parsed, Parser, Row};
use super::{Dialect, words};
use crate::ReadOptions;
use crate::error::corrupt;

/// The rows after the header that show whether it is one: this many, from this many bytes.
pub(super) const SAMPLE_ROWS: usize = 10;
pub(super) const SAMPLE_BYTES: usize = 16 << 10;
/// So many more are searched for a cell of the header, if those leave it in doubt.
const MORE_ROWS: usize = 190;
pub(super) const USUAL_SEPARATORS: [u8; 4] = *b",;\t|";
const IF_RIGHT: &str = "If the file is right as it is, name its columns in `columns`";
const IF_HEADER: &str = "If the first row is the header, set `csv.trustHeader: true`";

/// Bytes from the start of a row.
#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    pub bytes: &'a [u8],
    /// Whether the file ends with them.
    pub is_whole: bool,
    pub options: &'a ReadOptions,
}

impl<'a> Sample<'a> {
    /// The rows that lie wholly in the sample.
    pub fn rows(self, dialect: Dialect) -> impl Iterator<Item = Row> + 'a {
        let mut parser = Parser::new(self.bytes, 0, self.is_whole, dialect);
        let next = move || {
            let mut row = Row::default();
            (parser.next(&mut row) == Parsed::Row).then_some(row)
        };
        std::iter::from_fn(next).fuse()
    }

    pub fn starting_at(self, start: usize) -> Self {
        Self { bytes: &self.bytes[start..], ..self }
    }

    /// The separator that the first line names, as in Excel's `sep=;`. A spreadsheet that saves the file again may
    /// quote that line and fill it up with separators.
    pub fn named_separator(self) -> Option<u8> {
        let line = &self.bytes[..memchr::memchr2(b'\n', b'\r', self.bytes).unwrap_or(self.bytes.len())];
        let (word, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
        let (&separator, rest) = rest.split_first().filter(|_| word.eq_ignore_ascii_case(b"sep="))?;
        let is_filling = rest.iter().all(|&byte| byte == separator || byte == b'"');
        (is_filling && !separator.is_ascii_alphanumeric()).then_some(separator)
    }

    /// For each row that is not blank, its number of cells and the number up to the last filled one.
    fn widths(self, dialect: Dialect) -> Vec<(usize, usize)> {
        let rows = self.rows(dialect).enumerate();
        let rows = rows.filter(|(index, row)| *index == 0 || !(row.is_only_separators() || row.is_comment));
        rows.take(1 + SAMPLE_ROWS).map(|(_, row)| (row.width, row.filled_width())).collect()
    }

    /// Refuses a file that looks as if it had a title or another separator, since it would be misread in silence.
    pub fn check(self, dialect: Dialect) -> Result<()> {
        let csv = &self.options.files.csv;
        if let [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] = *self.bytes {
            return Err(corrupt(format!(
                "the first line names the separator: set `csv.skipRows: {}` and `csv.separator: {}`",
                csv.skip_rows + 1,
                spelled(separator)
            )));
        }
        let widths = self.widths(dialect);
        let Some((&(width, filled), rows)) = widths.split_first() else { return Ok(()) };
        let named = if csv.header { filled } else { width };
        let wide = rows.iter().filter(|row| row.1 > named).count();
        let ends_wide = rows.last().is_some_and(|row| row.1 > named);
        let has_title = ends_wide && if named <= 1 { wide * 2 >= rows.len() } else { wide * 2 > rows.len().max(2) };

        let otherwise = match self.starts_like_comment() {
            true => format!("If the rows that start with # are comments, set `csv.comment: \"#\"`. {IF_RIGHT}"),
            false => IF_RIGHT.into(),
        };
        for other in USUAL_SEPARATORS.into_iter().filter(|&other| other != dialect.separator) {
            let widths = dialect.with_separator(other).map_or(Vec::new(), |other| self.widths(other));
            let Some((&(first, _), rows)) = widths.split_first() else { continue };
            let last = rows.last().map_or(first, |row| row.0);
            let is_even = rows.len() >= 2 && rows.iter().filter(|row| row.0 == last).count() * 2 > rows.len();
            let fix = format!("`csv.separator: {}`", spelled(other));
            // Where cells are parted by semicolons, a comma is the decimal mark, and there may be as many.
            let is_tie = other == b';' && first == width && first > 1 && first == last;
            if is_tie || first > width && (first == last || (width == 1 && !has_title)) {
                return Err(corrupt(format!("the first row seems to have another separator: set {fix}. {otherwise}")));
            }
            if width == 1 && last > 1 && is_even && !has_title {
                return Err(corrupt(format!(
                    "the file seems to have a title and another separator: set `csv.skipRows` and {fix}. {otherwise}"
                )));
            }
        }
        if has_title {
            return Err(corrupt(format!(
                "the first row fills {named} of the cells that the rows below it have, so it seems to be a title: \
                 set `csv.skipRows` to the number of lines above the header, or check `csv.separator`. {otherwise}"
            )));
        }
        Ok(())
    }

    fn starts_like_comment(self) -> bool {
        self.options.files.csv.comment.is_none() && self.bytes.starts_with(b"#")
    }

    /// Refuses a first row that may be a comment. Headers such as `#,name` and `# x,y` are common too, so it is the row
    /// below that decides: under a comment, it reads like a header.
    pub fn check_comment(self, dialect: Dialect) -> Result<()> {
        if !self.starts_like_comment() {
            return Ok(());
        }
        let rows: Vec<_> = self.rows(dialect).filter(|row| !row.is_blank(self.bytes)).take(10 * SAMPLE_ROWS).collect();
        let marked = rows.iter().take_while(|row| self.bytes[row.start] == b'#').count();
        let ([first, ..], [next, ..]) = rows.split_at(marked) else { return Ok(()) };
        let has_figures = next.cells.iter().any(|cell| starts_with_figure(cell.raw(self.bytes)));
        let is_bare_mark = marked == 1 && first.width == next.width && first.cells[0].raw(self.bytes) == b"#";
        if self.options.files.csv.header && (has_figures || is_bare_mark) {
            return Ok(());
        }
        Err(corrupt(
            "the first row starts with #: set `csv.comment: \"#\"` if it is a comment, or `csv.comment: \"\"` if it is not",
        ))
    }

    /// Refuses a header that may be the first record, having a cell like those below it. Returns whether anything
    /// shows that it is a header.
    pub fn check_is_no_record(self, dialect: Dialect) -> Result<bool> {
        let refuse = |cell: &str| {
            Err(corrupt(format!(
                "the first row has {cell}, so it may be a record. If the file has no header, set `csv.header: false`, \
                 and name the cells in `columns`. {IF_HEADER}"
            )))
        };
        let mut rows = self.rows(dialect).filter(|row| !row.is_blank(self.bytes));
        let Some(header) = rows.next() else { return Ok(false) };
        let mut records: Vec<_> = rows.by_ref().take(SAMPLE_ROWS).collect();
        let columns = Column::all(&header, &records, self.bytes);
        if may_be_record(&columns) {
            return refuse("a number or a date");
        }
        if words::is_header(&columns) {
            return Ok(true);
        }
        records.extend(rows.take(MORE_ROWS));
        // A row that repeats the whole header is left to `repeatedHeader`.
        let text = |row: &Row| &self.bytes[row.start..row.end];
        records.retain(|row| !dialect.is_header_again(text(row), text(&header)));
        let columns = Column::all(&header, &records, self.bytes);
        columns.iter().find_map(|column| words::likeness(column, records.len())).map_or(Ok(false), refuse)
    }

    /// Whether spaces divide the first rows alike. Two words, as in `full name`, do not count unless one is a number.
    pub fn is_divided_by_spaces(self, dialect: Dialect) -> bool {
        let Some(spaced) = dialect.with_separator(b' ') else { return false };
        let words =
            |row: Row| -> Vec<_> { row.cells.into_iter().filter(|cell| cell.quoted || !cell.is_empty()).collect() };
        let rows: Vec<Vec<Cell>> =
            self.rows(spaced).filter(|row| !row.is_blank(self.bytes)).take(1 + SAMPLE_ROWS).map(words).collect();
        let [names, records @ ..] = &rows[..] else { return false };
        let has_numbers = |place: usize| records.iter().all(|row| is_number_or_date(row[place].raw(self.bytes)));
        !records.is_empty()
            && records.iter().all(|row| row.len() == names.len())
            && (names.len() > 2 || names.len() == 2 && (0..2).any(has_numbers))
    }
}

//! The rows of one range. Like a line, a row belongs to the range that holds the line end before it.

use mapjob_model::spec::CsvInput;
use mapjob_model::{Result, Warning};
use memchr::memchr2;

use super::first_rows::bom_length;
use super::header::{Header, open_head};
use super::quotes::{check_is_not_merged, quoted_line_end, unclosed_quote};
use super::row::{Parsed, Parser, Row};
use super::shape::Rows;
use super::{CsvState, Dialect, directives, extra_rows};
use crate::file_split::FileSplit;
use crate::window::Window;
use crate::{BadRecord, Block, Key, Keys, ReadOptions, RecordReader, Shape, encoding};

/// A row is too short for a vectorised check of its UTF-8 to pay, so this many bytes after it are checked with it.
const CHECKED_AHEAD: usize = 8 << 10;

pub(crate) struct CsvReader {
    options: ReadOptions,
    dialect: Dialect,
    window: Window,
    /// `None` for a file with no rows.
    header: Option<Header>,
    next: Next,
    row: Row,
    rows: Rows,
    /// Typed rows tell their columns even if the range has no row.
    owes_columns: bool,
    /// The first row that was passed over and may be a record of empty cells.
    first_empty: Option<Key<'static>>,
    /// The first comment that looks like a record.
    first_doubtful_comment: Option<Key<'static>>,
    /// The key of the last record.
    last: Option<Key<'static>>,
}

/// What the window starts with.
#[derive(Clone, Copy)]
enum Next {
    Row,
    /// The rest of a row of an earlier range.
    Foreign(CsvState),
    /// A row that is too long to hold.
    Long(Key<'static>),
    Nothing,
}

impl CsvReader {
    pub fn open(FileSplit { options, name, source, range, state, shape }: FileSplit<'_>) -> Result<Self> {
        // The range is opened first, so that it is fetched while the header is read.
        let later = (range.start > 0).then(|| Window::open(options, name, &*source, range.clone())).transpose()?;
        let (mut head, layout) = open_head(options, name, &*source, later.is_none().then_some(range))?;
        let header = Header::read(options, &layout, &mut head)?;
        let (window, next) = later.map_or((head, Next::Row), |window| (window, Next::Foreign(state)));
        let columns = header.as_ref().map(|header| header.arrange(options, name)).transpose()?.unwrap_or_default();
        let next = if options.projection.rules_out(&columns, |_| None) { Next::Nothing } else { next };
        Ok(Self {
            options: options.clone(),
            dialect: layout.dialect,
            window,
            next,
            row: Row::default(),
            rows: Rows::new(shape, &columns, &options.files.csv.null_values),
            owes_columns: shape == Shape::Rows && header.is_some(),
            header,
            first_empty: None,
            first_doubtful_comment: None,
            last: None,
        })
    }

    /// Passes over the rest of a row in bounded memory. `own` is its key if it is this range's to check.
    fn skip_row(&mut self, mut state: CsvState, own: Option<Key<'static>>) -> Result<Next> {
        let csv = &self.options.files.csv;
        loop {
            if own.is_none() && self.window.position() >= self.window.end() {
                return Ok(Next::Nothing);
            }
            let line_end = memchr2(b'\n', b'\r', self.window.bytes());
            let length = line_end.map_or(self.window.bytes().len(), |end| end + 1);
            let bytes = self.window.consume(length);
            let ends_in_cr = bytes.ends_with(b"\r");
            state = state.after(bytes, self.dialect);
            // A line end that follows an escape leaves the state in its cell.
            let goes_on = state.is_quoted() || line_end.is_some() && state == CsvState::Bare;
            match (line_end, goes_on, own) {
                (Some(_), true, _) if csv.multiline => {}
                (Some(_), true, Some(key)) => return Err(quoted_line_end(key)),
                (Some(_), ..) => {
                    self.window.hold(1)?;
                    self.window.consume(usize::from(ends_in_cr && self.window.bytes().starts_with(b"\n")));
                    return Ok(Next::Row);
                }
                (None, true, Some(key)) if self.window.at_eof() => return Err(unclosed_quote(key)),
                (None, ..) if self.window.at_eof() => return Ok(Next::Nothing),
                (None, ..) => self.window.fill()?,
            }
        }
    }

    /// Moves whole rows from the window to the block. A bad row ends the block, or is returned if it comes first.
    fn gather(&mut self) -> Result<Option<BadRecord>> {
        // Most files differ only in their separator, so they get a loop in which the rest is constant.
        let usual = Dialect::basic(self.dialect.separator, b'"');
        if self.dialect == usual { self.gather_in(usual) } else { self.gather_unusual() }
    }

    #[inline(never)]
    fn gather_unusual(&mut self) -> Result<Option<BadRecord>> {
        self.gather_in(self.dialect)
    }

    #[inline(always)]
    fn gather_in(&mut self, dialect: Dialect) -> Result<Option<BadRecord>> {
        let Self { options, window, row, rows, .. } = self;
        let Some(header) = &self.header else {
            self.next = Next::Nothing;
            return Ok(None);
        };
        let (csv, max_length, bytes) = (&options.files.csv, options.max_record_size(), window.bytes());
        let last_start = window.end().checked_sub(window.position());
        let mut start = bom_length(window);
        let mut parser = Parser::new(bytes, start, window.at_eof(), dialect);
        let (mut taken, mut bad, mut last, mut valid_end) = (0, None, None, 0);
        while rows.size() < options.block_size && bad.is_none() {
            if last_start.is_none_or(|last| taken as u64 > last) {
                self.next = Next::Nothing;
                break;
            }
            let parsed = parser.next(row);
            let end = if parsed == Parsed::Row { row.end } else { bytes.len() };
            // A row that is not whole may end in a CR that is still waiting for its LF.
            let is_long = end - start > max_length + usize::from(parsed == Parsed::Short);
            if parsed == Parsed::Short && !is_long {
                break;
            }
            let (key, text) = (window.key_at(taken), &bytes[start..end]);
            let is_head = key < header.first_key;
            let flaw = match parsed {
                Parsed::Row if is_head => None,
                _ if is_long => {
                    if rows.size() == 0 {
                        bad = (!is_head && !row.is_comment).then(|| BadRecord::too_long(key, text, max_length));
                        (taken, self.next) = (start, Next::Long(key));
                    }
                    break;
                }
                Parsed::Row if row.has_quoted_line_end && !csv.multiline => return Err(quoted_line_end(key)),
                Parsed::Row if row.is_comment && !header.has_directives => {
                    if self.first_doubtful_comment.is_none() && extra_rows::is_like_record(text, dialect, header.width)
                    {
                        self.first_doubtful_comment = Some(key);
                    }
                    None
                }
                Parsed::Row if !row.is_comment && is_blank(row, text, header, csv.keep_empty_rows) => {
                    if row.width == header.width {
                        self.first_empty.get_or_insert(key);
                    }
                    None
                }
                Parsed::Row => {
                    if !is_surely_record(row, bytes, header, dialect) {
                        let Some(is_extra) = is_extra(row, key, window, header, dialect, csv)? else { break };
                        if is_extra {
                            start = row.next;
                            taken = row.next;
                            continue;
                        }
                    }
                    if end > valid_end {
                        valid_end = start + valid_length(&bytes[start..bytes.len().min(end + CHECKED_AHEAD)]);
                    }
                    let flaw = flaw(row, text, end <= valid_end, header, options);
                    if flaw.is_none() {
                        rows.push(key, row, bytes, &dialect);
                        last = Some(taken);
                    }
                    flaw
                }
                Parsed::Unclosed | Parsed::Short => return Err(unclosed_quote(key)),
            };
            if let Some(error) = flaw {
                if rows.size() > 0 {
                    break;
                }
                bad = Some(BadRecord { key: key.to_string(), error, bytes: text.to_vec() });
            }
            (start, taken) = (row.next, row.next);
        }
        self.last = last.map(|index| window.key_at(index)).or(self.last);
        window.consume(taken);
        Ok(bad)
    }
}

#[inline]
fn is_blank(row: &Row, text: &[u8], header: &Header, keep_empty_rows: bool) -> bool {
    match row.width {
        1 if header.width == 1 => text.is_empty() && !keep_empty_rows,
        1 => text.trim_ascii().is_empty(),
        _ => !keep_empty_rows && row.is_only_separators(),
    }
}

/// A quick look, which spares most rows [`is_extra`].
#[inline(always)]
fn is_surely_record(row: &Row, bytes: &[u8], header: &Header, dialect: Dialect) -> bool {
    let is_followed = bytes.get(row.next).is_some_and(|&next| !extra_rows::is_filling(next, dialect));
    is_followed
        && !(row.has_quoted_line_end || row.is_comment)
        && bytes[row.start] != b'#'
        && !dialect.is_header_again(&bytes[row.start..row.end], &header.text)
}

/// Whether a row is to be passed over. It fails if that is in doubt, and is `None` if the window must first hold more.
#[inline(never)]
fn is_extra(
    row: &Row,
    key: Key<'static>,
    window: &Window,
    header: &Header,
    dialect: Dialect,
    csv: &CsvInput,
) -> Result<Option<bool>> {
    let text = &window.bytes()[row.start..row.end];
    if header.has_directives && (row.is_comment || text.starts_with(b"#")) {
        return directives::check_later(text, &header.text, key).map(|()| Some(true));
    }
    check_is_not_merged(row, window.bytes(), dialect, csv, key)?;
    if dialect.is_header_again(text, &header.text) {
        return extra_rows::skips_repeated_header(csv, key).map(Some);
    }
    if row.width == header.width {
        extra_rows::check_comment(csv, text, key)?;
    }
    match extra_rows::is_final_totals(row, window.bytes(), window.at_eof(), dialect) {
        Some(true) => {
            Ok(Some(header.may_have_totals && key != header.first_key && extra_rows::skips_totals(csv, key)?))
        }
        is_totals => Ok(is_totals),
    }
}

/// Why a row is a bad record.
#[inline(always)]
fn flaw(row: &Row, text: &[u8], is_utf8: bool, header: &Header, options: &ReadOptions) -> Option<String> {
    if text.starts_with(encoding::HOLE) {
        Some(encoding::HAS_NUL.into())
    } else if row.has_text_after_quote {
        let fix = "set `csv.escape` if the file escapes them, or `csv.quote: \"\"` if they are ordinary characters";
        Some(format!("a cell has text after its closing quote; inside quotes, a quote is written twice, so {fix}"))
    } else if row.width != header.width {
        let fix = match header.width {
            _ if text.starts_with(b"#") => "; if it is a comment, set `csv.comment: \"#\"`",
            1 => "; if the first row is a title, set `csv.skipRows`",
            _ => "",
        };
        Some(format!("the row has {} cells where {} are expected{fix}", row.width, header.width))
    } else if row.cells[header.named_width..].iter().any(|cell| !cell.is_empty()) {
        Some("the row has a value in a column that the header does not name".into())
    } else if !is_utf8 {
        Some(encoding::malformed(options.encoding))
    } else {
        None
    }
}

/// How many bytes at the start are UTF-8.
fn valid_length(bytes: &[u8]) -> usize {
    simdutf8::compat::from_utf8(bytes).map_or_else(|error| error.valid_up_to(), str::len)
}

impl RecordReader for CsvReader {
    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        self.rows.clear();
        if std::mem::take(&mut self.owes_columns) {
            return self.rows.block().map(Some);
        }
        loop {
            match self.next {
                Next::Nothing => return Ok(None),
                Next::Foreign(state) => self.next = self.skip_row(state, None)?,
                Next::Long(key) => self.next = self.skip_row(CsvState::row_start(self.dialect), Some(key))?,
                Next::Row => {
                    if let Some(bad) = self.gather()? {
                        return Ok(Some(Block::Bad(bad)));
                    }
                    if self.rows.size() > 0 {
                        return self.rows.block().map(Some);
                    }
                    match self.next {
                        Next::Row if self.window.at_eof() => self.next = Next::Nothing,
                        Next::Row => self.window.fill()?,
                        _ => {}
                    }
                }
            }
        }
    }

    fn keys_of_rows(&self) -> Option<Keys<'_>> {
        Some(self.rows.gathered.keys())
    }

    fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.window.warnings.clone();
        warnings.extend(self.first_doubtful_comment.map(extra_rows::possible_record));
        // Empty rows below the last record are only how a spreadsheet saves its unused ones.
        if let Some(key) = self.first_empty.filter(|&empty| Some(empty) < self.last) {
            let message = format!(
                "rows with only empty cells were passed over, the first at offset {key}. If they are records, set \
                 `csv.keepEmptyRows: true`"
            );
            warnings.push(Warning::new("EmptyRows", message));
        }
        warnings
    }
}

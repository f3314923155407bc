//! How files are to be read.

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use mapjob_model::spec::{FileInput, Format};
use mapjob_model::{Error, InputColumns, Pushdown, Reason, Result, clip_start};
use regex::Regex;

use crate::csv::Dialect;
use crate::error::first_repeat;
use crate::projection::Projection;

/// Small enough that a block is still in the processor's cache when the mapper and the writer get it.
const BLOCK_SIZE: usize = 256 << 10;

/// The settings of `input.files` that readers need, checked.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub(crate) files: Arc<FileInput>,
    pub(crate) projection: Arc<Projection>,
    pub(crate) pattern: Option<Regex>,
    /// `None` passes bytes through.
    pub(crate) encoding: Option<&'static Encoding>,
    /// Under `separator: auto`, the one that is tried first.
    pub(crate) dialect: Dialect,
    /// Whether each of the lines will be parsed as JSON.
    pub(crate) expects_json: bool,
    pub(crate) keeps_nan: bool,
    pub(crate) leaves_syntax: bool,
    /// What to do about a line that is no JSON, where `format: json` is not on offer.
    pub(crate) advice_on_lines: Option<&'static str>,
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    pub(crate) offers_rows: bool,
    pub(crate) block_size: usize,
    /// How much of a file's text may be read.
    pub(crate) read_limit: u64,
}

impl ReadOptions {
    pub fn new(files: &FileInput) -> Result<Self> {
        Self::planned(files, &InputColumns::default())
    }

    /// For an input in which planning has found these columns.
    pub fn planned(files: &FileInput, planned: &InputColumns) -> Result<Self> {
        let invalid = |message: String| Error::new(Reason::InvalidSpec, format!("input.files.{message}"));
        let encoding = Encoding::for_label_no_replacement(files.encoding.as_bytes()).ok_or_else(|| {
            invalid(format!(
                "encoding: {:?} is unknown; use a WHATWG label such as utf-8, utf-16, windows-1252 or shift_jis",
                files.encoding
            ))
        })?;
        if files.format == Format::Parquet && !cfg!(feature = "parquet") {
            return Err(Error::left_out("Parquet", "parquet"));
        }
        if files.delimiter.as_deref() == Some("") {
            return Err(invalid("delimiter: it cannot be empty".into()));
        }
        let dialect = Dialect::of(&files.csv).map_err(|why| invalid(format!("csv.{why}")))?;
        if let Some(name) = first_repeat(files.columns.iter().map(String::as_str)) {
            return Err(invalid(format!("columns: {name:?} is listed twice")));
        }
        let pattern = files.pattern.as_deref().map(compile_pattern).transpose();
        let pattern = pattern.map_err(|why| invalid(format!("pattern: {why}")))?;
        let projection = Projection::new(files, planned)?;
        let mut files = FileInput { paths: Vec::new(), exclude: Vec::new(), members: Vec::new(), ..files.clone() };
        // The columns that a header must have. Without one, `columns` names the cells.
        files.columns.retain(|name| !files.csv.header || !projection.adds(name));
        Ok(Self {
            files: Arc::new(files),
            projection: Arc::new(projection),
            pattern,
            encoding: (encoding != UTF_8).then_some(encoding),
            dialect,
            expects_json: false,
            keeps_nan: false,
            leaves_syntax: false,
            advice_on_lines: None,
            offers_rows: false,
            block_size: BLOCK_SIZE,
            read_limit: u64::MAX,
        })
    }

    /// Lets a reader of columns leave out what the mapper can do without.
    #[must_use]
    pub fn with_pushdown(mut self, pushdown: Pushdown) -> Self {
        Arc::make_mut(&mut self.projection).pushdown = pushdown;
        self
    }

    /// For lines that will each be parsed as JSON: a file whose first value spans lines is then refused.
    #[must_use]
    pub fn expecting_json(self) -> Self {
        Self { expects_json: true, ..self }
    }

    /// Whether the bare words `NaN` and `Infinity` in JSON stay so. If not, they become strings.
    #[must_use]
    pub fn keeping_nan(self, keeps_nan: bool) -> Self {
        Self { keeps_nan, ..self }
    }

    /// Whether lines of `format: jsonl` may come unchecked, since the mapper finds those that are not JSON as it parses them.
    #[must_use]
    pub fn leaving_syntax(self, leaves_syntax: bool) -> Self {
        Self { leaves_syntax, ..self }
    }

    #[must_use]
    pub fn advising(self, advice_on_lines: &'static str) -> Self {
        Self { advice_on_lines: Some(advice_on_lines), ..self }
    }

    /// Whether typed rows may come in place of the JSON that they stand for.
    #[must_use]
    pub fn offering_rows(self, offers_rows: bool) -> Self {
        Self { offers_rows, ..self }
    }

    /// Reads by the comma where the settings say `separator: auto`.
    #[must_use]
    pub fn without_detection(mut self) -> Self {
        let csv = &mut Arc::make_mut(&mut self.files).csv;
        csv.separator = csv.separator_or_comma();
        self
    }

    /// Reads about this many bytes at a time. Records and keys do not depend on it.
    #[must_use]
    pub fn with_block_size(self, bytes: usize) -> Self {
        Self { block_size: bytes.max(1), ..self }
    }

    /// Whether a range that does not start its file needs the [`crate::CsvScan`]s of the ranges before it.
    pub fn needs_scan(&self) -> bool {
        self.files.format == Format::Csv && self.files.csv.multiline && self.dialect.can_span_lines()
    }

    pub(crate) fn max_record_size(&self) -> usize {
        usize::try_from(self.files.max_record_size.0).unwrap_or(usize::MAX).min(usize::MAX / 4)
    }
}

/// The error says what is wrong with the pattern.
fn compile_pattern(pattern: &str) -> Result<Regex, String> {
    let regex = Regex::new(pattern).map_err(|error| clip_start(&error.to_string(), 400).to_string())?;
    let has_names = regex.capture_names().flatten().next().is_some();
    has_names.then_some(regex).ok_or_else(|| r"it has no named group, such as (?<status>\d+), to make a column".into())
}

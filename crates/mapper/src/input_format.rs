//! From an input to splits, and from a split to records.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use mapjob_model::{InputColumns, InputSplit, Pushdown, Result};
use serde_json::Value;

use crate::input::Pieces;
use crate::record::Shape;
use crate::reporter::Reporter;

/// Divides an input into splits, and reads one. Implement it to run a local job over a source of your own.
#[async_trait]
pub trait InputFormat: Send + Sync {
    /// The same input must give the same splits, or the job cannot be resumed.
    async fn splits(&self) -> Result<Plan>;

    /// The split's readers, in order. It is called on the attempt's own thread, and may block.
    fn open(&self, split: &InputSplit, reading: &Reading) -> Result<Pieces>;
}

/// The splits of an input.
pub struct Plan {
    source: Box<dyn SplitSource>,
    /// How many names were hidden or excluded.
    #[doc(hidden)]
    pub passed_over: u64,
    /// Advice for the user.
    #[doc(hidden)]
    pub notes: Vec<String>,
    #[doc(hidden)]
    pub columns: InputColumns,
    /// For a job that creates its table: the columns of all files together, whether or not those differ.
    #[doc(hidden)]
    pub all_columns: InputColumns,
}

pub type Splits<'a> = Box<dyn Iterator<Item = InputSplit> + Send + 'a>;

/// Makes splits on demand, since a million files take far less room as a listing.
pub trait SplitSource: Send + Sync {
    fn splits(&self) -> Splits<'_>;

    /// If empty files were left out, the splits that there would be with them.
    fn with_empty_files(&self) -> Option<Splits<'_>> {
        None
    }
}

impl SplitSource for Vec<InputSplit> {
    fn splits(&self) -> Splits<'_> {
        Box::new(self.iter().cloned())
    }
}

impl Plan {
    pub fn new(splits: Vec<InputSplit>) -> Self {
        Self::from_source(splits)
    }

    #[doc(hidden)]
    pub fn from_source(source: impl SplitSource + 'static) -> Self {
        Self {
            source: Box::new(source),
            passed_over: 0,
            notes: Vec::new(),
            columns: InputColumns::default(),
            all_columns: InputColumns::default(),
        }
    }

    /// The same plan with splits that are made from its own.
    #[doc(hidden)]
    pub fn with_source<S: SplitSource + 'static>(self, wrap: impl FnOnce(Box<dyn SplitSource>) -> S) -> Self {
        Self { source: Box::new(wrap(self.source)), ..self }
    }

    /// The splits, in order.
    pub fn splits(&self) -> Box<dyn Iterator<Item = InputSplit> + Send + '_> {
        self.source.splits()
    }

    #[doc(hidden)]
    pub fn with_empty_files(&self) -> Option<Splits<'_>> {
        self.source.with_empty_files()
    }
}

/// What an attempt asks of its input, and where the input tells how far it is.
#[derive(Clone)]
#[non_exhaustive]
pub struct Reading {
    /// The form that records should have.
    pub shape: Shape,
    #[doc(hidden)]
    pub snapshot: Option<String>,
    #[doc(hidden)]
    pub scans: Option<Arc<dyn SharedScans>>,
    /// False if the run reads by the comma where the spec says `separator: auto`.
    #[doc(hidden)]
    pub detects_separator: bool,
    /// Whether the mapper or the writer will parse each record as JSON.
    #[doc(hidden)]
    pub expects_json: bool,
    /// Whether the mapper reads the bare words `NaN` and `Infinity` in JSON. For any other they become strings.
    #[doc(hidden)]
    pub keeps_nan: bool,
    /// Whether the mapper itself reports the lines of JSON whose syntax is wrong.
    #[doc(hidden)]
    pub checks_syntax: bool,
    /// Whether typed rows may come in place of the JSON that they stand for.
    #[doc(hidden)]
    pub takes_rows: bool,
    /// Set if records go unchanged to a writer that takes typed rows: see [`crate::RecordWriter::columns`].
    #[doc(hidden)]
    pub written_columns: Option<Arc<crate::RecordBatch>>,
    #[doc(hidden)]
    pub columns: InputColumns,
    #[doc(hidden)]
    pub pushdown: Pushdown,
    #[doc(hidden)]
    pub reporter: Reporter,
    #[doc(hidden)]
    pub bytes: Arc<AtomicU64>,
}

/// Where an attempt shares what it has found out about a split with the attempts at later ones. Its calls block.
pub trait SharedScans: Send + Sync {
    /// `splits_back` counts from the attempt's own split.
    fn get(&self, splits_back: u64) -> Result<Option<Value>>;

    fn put(&self, splits_back: u64, scan: Value) -> Result<()>;
}

impl Reading {
    pub fn new(shape: Shape, reporter: Reporter) -> Self {
        Self {
            shape,
            snapshot: None,
            scans: None,
            detects_separator: true,
            expects_json: false,
            keeps_nan: false,
            checks_syntax: false,
            takes_rows: false,
            written_columns: None,
            columns: InputColumns::default(),
            pushdown: Pushdown::default(),
            reporter,
            bytes: Arc::default(),
        }
    }

    /// Adds to the `inputBytes` counter, which also counts as progress.
    pub fn count_bytes(&self, bytes: usize) {
        self.bytes.fetch_add(bytes as u64, Relaxed);
        self.reporter.progress();
    }
}

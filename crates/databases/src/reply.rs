//! What a server is sent in a load, and what it sends back for a statement.

use std::time::Duration;

use mapjob_model::Result;

use crate::values::Row;

/// Rows of a slow query are handed on after this long a pause, though their block is not full.
pub(crate) const PAUSE: Duration = Duration::from_millis(200);

/// Where a load puts its rows.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Target {
    pub table: String,
    /// The list of the columns that the rows have, in parentheses. It is empty for all.
    pub columns: String,
    /// Whether the rows are those of binary COPY. If not, they are in COPY's text format, or the list that follows VALUES.
    pub is_binary: bool,
    /// Set if it is the user's own table: its bare name, and those of all its columns.
    pub direct: Option<(String, Vec<String>)>,
}

/// The result of a statement, as text.
#[derive(Default)]
pub(crate) struct Reply {
    pub rows: Vec<Cells>,
    /// The rows that the last statement changed.
    pub changed: u64,
}

pub(crate) struct Cells(pub Vec<Option<String>>);

impl Cells {
    /// A cell, with NULL as the empty string.
    pub fn text(&self, place: usize) -> &str {
        self.0.get(place).and_then(Option::as_deref).unwrap_or_default()
    }

    /// A cell, with NULL as zero.
    pub fn number<T: std::str::FromStr + Default>(&self, place: usize) -> T {
        self.text(place).parse().unwrap_or_default()
    }

    pub fn flag(&self, place: usize) -> bool {
        matches!(self.text(place), "t" | "1")
    }
}

/// Takes the rows of a long result as they arrive.
pub(crate) trait RowSink: Send {
    /// Takes a row, and says whether it is time to flush.
    fn push(&mut self, row: &Row) -> bool;

    /// The same for the fields of binary COPY. `None` asks for their text.
    fn push_binary(&mut self, fields: &[Option<&[u8]>]) -> Option<bool>;

    /// Hands on what it holds, waiting for room. An error ends the read.
    fn flush(&mut self) -> impl Future<Output = Result<()>> + Send;
}

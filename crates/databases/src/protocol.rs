//! A connection as each engine's driver gives it: what a server is sent, and what it sends back.

use std::time::Duration;

use mapjob_model::Result;

use crate::failure::Outcome;
use crate::sql_type::SqlType;
use crate::values::Row;
use async_trait::async_trait;
use bytes::Bytes;
use std::any::Any;

/// Rows of a slow query are handed on after this long a pause, though their block is not full.
pub(crate) const PAUSE: Duration = Duration::from_millis(200);

#[async_trait]
pub(crate) trait Protocol: Any + Send {
    async fn run(&mut self, sql: &str) -> Outcome<Reply>;

    /// Asked before any record is mapped, since a server may take the rows into a temporary table and refuse only their
    /// commit.
    async fn check_takes_writes(&mut self) -> Outcome<()>;

    async fn stream(&mut self, query: &str, kinds: &[SqlType], sink: &mut dyn RowSink) -> Outcome<()>;

    async fn load(&mut self, target: &Target, rows: Bytes) -> Outcome<()>;

    /// A quicker way to load the same text into a table, in an open transaction. False says that nothing was loaded.
    async fn load_in_bulk(&mut self, _: &Target, _rows: Bytes, _count: usize) -> Outcome<bool> {
        Ok(false)
    }

    /// Stops the statement that is under way, and tries that for no longer than `limit`.
    fn cancel(&self, limit: Duration);
}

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
#[async_trait]
pub(crate) trait RowSink: Send {
    /// Takes a row, and says whether it is time to flush.
    fn push(&mut self, row: &Row) -> bool;

    /// The same for the fields of binary COPY. `None` asks for their text.
    fn push_binary(&mut self, fields: &[Option<&[u8]>]) -> Option<bool>;

    /// Hands on what it holds, waiting for room. An error ends the read.
    async fn flush(&mut self) -> Result<()>;
}

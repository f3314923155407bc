//! Output to a table.

mod committer;
mod ledger_table;

pub use self::committer::TableOutputCommitter;

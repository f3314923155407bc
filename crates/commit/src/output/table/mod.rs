//! Output to a table.

mod committer;
mod ledger_table;
mod staging;

pub use self::committer::TableOutputCommitter;
#[cfg(test)]
pub use self::staging::{Staging, stem};

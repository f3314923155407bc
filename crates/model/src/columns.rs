//! What is known of the columns of rows before any is read.

use serde::{Deserialize, Serialize};

use crate::Predicate;

/// What planning found of the input's columns, so that every split gives the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InputColumns {
    /// The keys of `KEY=VALUE` folders.
    pub folders: Vec<String>,
    /// The columns of all files together, if the files differ in them.
    pub united: Vec<String>,
    /// The types of `united` as an Arrow stream with no rows, in base64. Without it they are strings.
    pub united_types: Option<String>,
}

impl InputColumns {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What a mapper can do without, so that a reader need not fetch it. A reader is free to give it all the same.
#[derive(Clone, Debug, Default)]
pub struct Pushdown {
    /// The only columns that it looks at.
    pub columns: Option<Vec<String>>,
    /// A row for which this is false gives no result and no error.
    pub predicate: Option<Predicate>,
    /// Whether it adds the united columns that a file lacks itself, after it has chosen among the file's own rows.
    pub adds_absent_columns: bool,
}

/// What a mapper that only chooses does to the columns of its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnStep {
    /// Each new name, with the column that gets it.
    Keep(Vec<(String, String)>),
    Delete(Vec<String>),
}

//! The files or custom splits of a plain load into a table. They outlast its other records.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadedInputs {
    /// The first few, so that a small load needs no record but its owner.
    pub first: Vec<LoadedInput>,
    /// How many records hold the others.
    pub pages: usize,
    /// Keeps the pages of two plans of one run apart.
    pub id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadedInput {
    /// A file's URL, or a custom split's id.
    pub name: String,
    /// A digest of its size and ETag.
    pub version: u64,
    /// The digest of its first records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<u64>,
}

impl LoadedInputs {
    /// The start of the names of pages.
    pub const FOLDER: &str = "inputs/";

    pub fn page_name(&self, page: usize) -> String {
        format!("{}{}/{page:05}", Self::FOLDER, self.id)
    }
}

impl LoadedInput {
    pub fn version_of(size: u64, etag: &str) -> u64 {
        crate::digest::number(format!("{size}\0{etag}"))
    }
}

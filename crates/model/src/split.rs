use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Error, Reason, Size};

/// Labels that a node must all carry to be near a split's data.
pub type NodeLabels = BTreeMap<String, String>;

/// One task's share of the input: a position, a length and locations, never data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputSplit {
    #[serde(flatten)]
    pub extent: Extent,
    /// Nodes that match any of these are preferred.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locations: Vec<NodeLabels>,
}

/// What a split covers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Extent {
    /// One range of a large file, or several small files whole.
    Files(Vec<FileRange>),
    Table(TableRange),
    /// A position that only a user's own `InputFormat` understands.
    Custom(serde_json::Value),
}

/// A range of an object, pinned to the version that planning saw.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRange {
    /// `s3://BUCKET/KEY` or a local path.
    pub path: String,
    pub start: u64,
    pub length: u64,
    /// The size of the whole object.
    pub size: u64,
    pub etag: String,
    /// With `format: file`: the name of this file's output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

/// A range of a table's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableRange {
    /// The range in words, for messages and `mapjob plan`.
    pub label: String,
    /// An estimate.
    pub rows: u64,
    /// The bounds, in the form that the table's reader stored them.
    pub bounds: serde_json::Value,
}

/// A split that the command of `input.custom` listed. It is stored as an [`Extent::Custom`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListedSplit {
    /// Its `split`, as the command printed it.
    pub split_json: String,
    /// A digest of that value, which does not depend on spaces, escapes or the order of keys.
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<u64>,
    /// In a trial run: the splits to go on with, until the limit is reached.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more: Vec<String>,
}

impl Extent {
    /// None unless it is of files.
    pub fn files(&self) -> &[FileRange] {
        if let Self::Files(files) = self { files } else { &[] }
    }

    pub fn into_files(self) -> Vec<FileRange> {
        if let Self::Files(files) = self { files } else { Vec::new() }
    }

    /// `None` unless `input.custom` planned it.
    pub fn listed(&self) -> Option<ListedSplit> {
        let Self::Custom(position) = self else { return None };
        ListedSplit::deserialize(position).ok()
    }
}

impl From<&ListedSplit> for Extent {
    fn from(split: &ListedSplit) -> Self {
        Self::Custom(serde_json::json!(split))
    }
}

impl FileRange {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start + self.length
    }

    pub fn is_whole(&self) -> bool {
        self.length == self.size
    }
}

impl InputSplit {
    /// The error of an input that is given a split which it cannot have planned.
    pub fn of_another_input(&self) -> Error {
        Error::new(Reason::LedgerUnreadable, format!("the split {self} was planned for another kind of input"))
    }

    /// The split's share of the work: bytes of files, rows of a table, or the `length` that a command gave.
    pub fn weight(&self) -> u64 {
        match &self.extent {
            Extent::Files(files) => files.iter().map(|file| file.length).sum(),
            Extent::Table(range) => range.rows,
            Extent::Custom(_) => self.extent.listed().and_then(|split| split.length).unwrap_or(1),
        }
    }
}

impl From<Extent> for InputSplit {
    fn from(extent: Extent) -> Self {
        Self { extent, locations: Vec::new() }
    }
}

impl fmt::Display for InputSplit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.extent {
            Extent::Files(files) => match files.as_slice() {
                [] => f.write_str("no files"),
                [one] => write!(f, "{}:{}+{}", one.path, one.start, one.length),
                [first, rest @ ..] => {
                    write!(f, "{} and {} more ({})", first.path, rest.len(), Size(self.weight()).rounded())
                }
            },
            Extent::Table(range) => f.write_str(&range.label),
            Extent::Custom(position) => match self.extent.listed() {
                Some(split) => f.write_str(&split.split_json),
                None => position.fmt(f),
            },
        }
    }
}

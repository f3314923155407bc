//! What a run will take out of its output, as far as that is known before it has run.

use std::fmt;

use mapjob_model::Size;
use serde::{Deserialize, Serialize};

/// So many partitions are named in a sentence.
const PARTITIONS_SHOWN: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Removes {
    pub scope: Scope,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<u64>,
    /// Of a table, which has none of the three above.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// The folders that the figures are of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<String>,
    /// Whether the run reads what it removes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_place: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    #[default]
    Everything,
    /// The old parts of input files that have changed.
    ChangedFiles,
    /// The partitions that the input's folders name.
    InputPartitions,
    /// The partitions that the run will write. The figures are of all that the output has.
    WrittenPartitions,
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

impl Removes {
    fn amount(&self) -> String {
        let amounts = [
            self.files.map(|files| count(files, "file")),
            self.bytes.map(|bytes| Size(bytes).rounded()),
            self.records.map(|records| count(records, "record")),
            self.rows.map(|rows| count(rows, "row")),
        ];
        amounts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn named_partitions(&self) -> String {
        let (shown, others) = self.partitions.split_at(self.partitions.len().min(PARTITIONS_SHOWN));
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        shown.join(", ") + &more
    }
}

/// The words that follow "removes".
impl fmt::Display for Removes {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verbs = if self.in_place { "reads or writes" } else { "writes" };
        let rule = format!("the old files of each partition that it {verbs}");
        let amount = self.amount();
        match self.scope {
            Scope::InputPartitions if self.partitions.is_empty() => {
                write!(
                    to,
                    "nothing, if the mapper keeps each record in its partition: the output has none of the input's"
                )?;
            }
            _ if self.files.or(self.rows) == Some(0) => write!(to, "nothing")?,
            Scope::Everything => write!(to, "all earlier output: {amount}")?,
            Scope::ChangedFiles => write!(to, "the earlier output of the changed files: {amount}")?,
            Scope::InputPartitions => {
                write!(to, "{rule}. By the input's folders that is {amount}, in {}", self.named_partitions())?;
            }
            Scope::WrittenPartitions if self.partitions.is_empty() => write!(to, "{rule}, out of {amount}")?,
            Scope::WrittenPartitions => write!(to, "{rule}, out of {amount} in {}", self.named_partitions())?,
        }
        if self.in_place { write!(to, "; it rewrites its own input in place") } else { Ok(()) }
    }
}

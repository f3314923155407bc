//! The part of an owner's record that says whether readers see its run, under `publish: AtEnd`.

use mapjob_model::spec::{IfExists, MapJobSpec};
use serde::{Deserialize, Serialize};

/// Every change of it raises the epoch. So of a decision to publish and one to discard, only one is ever taken.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Publication {
    pub state: PublicationState,
    pub replaces: Replaces,
    /// Whether the run reads files that it replaces.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_place: bool,
    /// How many splits were committed when it was decided.
    #[serde(default)]
    pub splits: u32,
    /// The files of earlier runs, for as long as some are still to be removed or to be listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inventory: Option<InventoryId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PublicationState {
    /// Splits are committed, and no one sees them.
    Staged,
    /// As `Staged`, and a condition of `expect` was false.
    Rejected,
    /// It will be published, and anyone who finds it so finishes that.
    Decided,
    /// From here on it is as a run that publishes each split.
    Published,
    /// It will never be published, and anyone who finds it so removes what it has staged.
    Discarding,
    /// Nothing is left of it, and there was no run before it to take its place.
    Discarded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Replaces {
    Nothing,
    Everything,
    Partitions,
}

impl Replaces {
    pub fn of(spec: &MapJobSpec) -> Self {
        match spec.output.if_exists {
            _ if spec.output.database.is_some() => Self::Nothing,
            IfExists::Replace => Self::Everything,
            IfExists::ReplacePartitions => Self::Partitions,
            IfExists::Fail | IfExists::Resume | IfExists::Append => Self::Nothing,
        }
    }

    /// The setting that asks for it.
    pub fn if_exists(self) -> Option<IfExists> {
        match self {
            Self::Nothing => None,
            Self::Everything => Some(IfExists::Replace),
            Self::Partitions => Some(IfExists::ReplacePartitions),
        }
    }
}

/// Names the records of one list of files.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct InventoryId {
    pub id: u32,
    pub chunks: u32,
}

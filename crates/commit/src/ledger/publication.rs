//! The part of an owner's record that says whether readers see its run, under `publish: AtEnd`.

use mapjob_model::spec::{IfExists, MapJobSpec, OnConflict, Publish};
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
    /// Of a start over into a table: how many rows that had, which were all of the history that is given up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_rows: Option<u64>,
}

impl Publication {
    pub fn new(state: PublicationState, replaces: Replaces) -> Self {
        Self { state, replaces, is_in_place: false, splits: 0, inventory: None, own_rows: None }
    }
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
    /// As `Discarded`, since another run has replaced all rows of its table. Any run may come to this.
    Replaced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Replaces {
    Nothing,
    Everything,
    Partitions,
}

impl Replaces {
    pub fn of(spec: &MapJobSpec) -> Self {
        // A start over into a table removes no rows where it can find them again, or adds its own split by split.
        let keeps_rows = spec.incremental.is_some()
            && spec.output.contract().on_conflict.is_some_and(|on_conflict| {
                on_conflict != OnConflict::Fail || spec.output.publish == Some(Publish::EachSplit)
            });
        match spec.output.if_exists {
            _ if keeps_rows => Self::Nothing,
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

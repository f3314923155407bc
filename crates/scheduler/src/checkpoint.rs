//! What survives a restart of the driver.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use mapjob_model::status::Failure;
use mapjob_model::{Counters, Error, Reason, Result, SplitSet, SplitTimes};
use serde::{Deserialize, Serialize};

use crate::view::WorkerId;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Checkpoint {
    pub(crate) version: u32,
    pub committed: SplitSet,
    /// The sum over `committed`.
    pub counters: Counters,
    pub given_up: SplitSet,
    pub split_times: SplitTimes,
    /// The latest, oldest first.
    pub failures: Vec<Failure>,
    /// No split at or above this has been started.
    pub(crate) reserved: u32,
    /// Of the undecided splits that have had a worker.
    pub(crate) histories: BTreeMap<u32, History>,
    /// Workers that may still exist and whose end is already accounted for.
    pub(crate) recorded: BTreeSet<WorkerId>,
    /// Why splits were given up on, and the latest such failure.
    pub(crate) causes: BTreeSet<Reason>,
    pub(crate) last_loss: Option<Error>,
    /// Whether heartbeats are known to get through.
    pub(crate) hears: bool,
    pub(crate) verdict: Option<Result<()>>,
}

impl Checkpoint {
    /// The start of a run that inherits `committed`.
    pub fn new(committed: SplitSet, counters: Counters) -> Self {
        Self { version: VERSION, committed, counters, ..Self::default() }
    }

    pub fn decode(json: &[u8]) -> Result<Self> {
        let unreadable = |why| Error::new(Reason::LedgerUnreadable, format!("the operator's checkpoint {why}"));
        let stored: Self = serde_json::from_slice(json).map_err(|error| unreadable(format!("is damaged: {error}")))?;
        match stored.version {
            VERSION => Ok(stored),
            other => Err(unreadable(format!("has version {other}, and this release reads version {VERSION}"))),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a checkpoint is plain data")
    }

    pub(crate) fn is_decided(&self, split: u32) -> bool {
        self.committed.contains(split) || self.given_up.contains(split)
    }
}

/// What has happened to a split so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct History {
    /// The highest attempt number in use.
    pub attempts: u32,
    /// Those that count against `maxAttempts`.
    pub failures: u32,
    pub interruptions: u32,
    pub memory: Option<u64>,
    pub retry_at: Timestamp,
}

impl History {
    pub fn has_failed(&self) -> bool {
        self.failures > 0 || self.memory.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checkpoint_of_version_1_opens_whole() {
        let stored: serde_json::Value = serde_json::from_str(include_str!("../../../tests/ledgers/v1.json")).unwrap();
        let mut objects = stored["objects"].as_object().unwrap().iter();
        let text = objects.find(|(key, _)| key.contains("/checkpoints/")).unwrap().1["text"].as_str().unwrap();
        let state = Checkpoint::decode(text.as_bytes()).unwrap();
        assert_eq!((state.committed.len(), state.given_up.contains(1), state.counters.input_records), (2, true, 4));
        assert_eq!(state.encode(), text.as_bytes());
    }

    #[test]
    fn a_checkpoint_of_another_version_or_a_damaged_one_is_refused() {
        assert!(Checkpoint::decode(br#"{"version":1,"committed":[[0,3]]}"#).unwrap().committed.contains(2));
        for stored in [&br#"{"version":2}"#[..], b"{}", b"{"] {
            assert_eq!(Checkpoint::decode(stored).unwrap_err().reason, Reason::LedgerUnreadable);
        }
    }
}

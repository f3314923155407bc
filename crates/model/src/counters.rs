use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::call_counters::CallCounters;
use crate::error::{Error, Result};
use crate::reason::Reason;

/// Totals of one attempt or of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Counters {
    /// Records read, the bad ones included.
    pub input_records: u64,
    /// Records written.
    pub output_records: u64,
    /// Bytes of input: as stored for files, as JSON lines for a table.
    pub input_bytes: u64,
    /// Bytes of output: as stored for files, as JSON lines for a table.
    pub output_bytes: u64,
    /// Records that did not parse, were too long or crashed the mapper.
    pub bad_records: u64,
    /// Splits that ran on a node that matches their locations.
    pub local_splits: u64,
    /// With `mapper.http` or a journal: requests, their latency, and reused replies.
    #[serde(skip_serializing_if = "CallCounters::is_empty")]
    pub calls: CallCounters,
    /// The mapper's own counters, by group and name.
    pub user: BTreeMap<String, BTreeMap<String, i64>>,
}

impl Counters {
    /// The most user counters that a job may have. With [`Self::MAX_NAME`] it keeps status small.
    pub const MAX_USER: usize = 50;
    /// The most bytes in a counter's group and name together.
    pub const MAX_NAME: usize = 100;

    /// As a condition of `output.expect` sees them: with `calls`, even if there were none.
    pub fn figures(&self) -> serde_json::Value {
        let mut figures = serde_json::json!(self);
        figures["calls"] = serde_json::json!(self.calls);
        figures
    }

    /// Adds to a user counter. Returns false, and changes nothing, past the limits.
    pub fn increment(&mut self, group: &str, name: &str, by: i64) -> bool {
        if let Some(value) = self.user.get_mut(group).and_then(|names| names.get_mut(name)) {
            *value = value.saturating_add(by);
            return true;
        }
        let count: usize = self.user.values().map(BTreeMap::len).sum();
        let fits = count < Self::MAX_USER
            && group.len() + name.len() <= Self::MAX_NAME
            && !group.chars().chain(name.chars()).any(char::is_control);
        if fits {
            self.user.entry(group.into()).or_default().insert(name.into(), by);
        }
        fits
    }

    /// Fails if the totals of a job's committed splits hold more bad records than `badRecords.max`.
    pub fn check_bad_records(&self, max: u64) -> Result<()> {
        let count = self.bad_records;
        if count <= max {
            return Ok(());
        }
        let message = format!("{count} records were bad, and badRecords.max is {max}; raise it and continue the job");
        Err(Error::new(Reason::TooManyBadRecords, message))
    }

    /// Adds every counter of `other`. Returns false if a user counter was past the limits and left out.
    pub fn add(&mut self, other: &Self) -> bool {
        for (total, more) in [
            (&mut self.input_records, other.input_records),
            (&mut self.output_records, other.output_records),
            (&mut self.input_bytes, other.input_bytes),
            (&mut self.output_bytes, other.output_bytes),
            (&mut self.bad_records, other.bad_records),
            (&mut self.local_splits, other.local_splits),
        ] {
            // Kubernetes holds integers as int64.
            *total = total.saturating_add(more).min(i64::MAX as u64);
        }
        self.calls.add(&other.calls);
        let mut whole = true;
        for (group, names) in &other.user {
            for (name, by) in names {
                whole &= self.increment(group, name, *by);
            }
        }
        whole
    }
}

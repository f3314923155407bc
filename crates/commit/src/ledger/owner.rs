use bytes::Bytes;
use jiff::Timestamp;
use mapjob_model::Result;
use mapjob_model::task::{JobId, Ticket};
use serde::{Deserialize, Serialize};

use super::encoding::{decode, encode};
use super::records::Summary;
use super::settings::SettingsDigest;

/// How many earlier owners are remembered, so that one of them does not take the output back when it restarts.
const DISPLACED: usize = 16;

/// Who may commit to an output. Every change of it raises the epoch, and so fences all attempts under way.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    /// Names one plan's worth of records. A rerun and a resume keep it.
    pub run: String,
    pub epoch: u64,
    /// The epoch at which `job` became the owner.
    pub since: u64,
    pub job: JobId,
    pub closed: bool,
    pub time: Timestamp,
    #[serde(rename = "form")]
    pub settings: SettingsDigest,
    pub displaced: Vec<JobId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// The record as it is stored, which a table's ledger compares byte for byte.
    #[serde(skip)]
    pub stored: Bytes,
}

impl Owner {
    pub fn decode(bytes: Bytes) -> Result<Self> {
        Ok(Self { stored: bytes.clone(), ..decode("owner", &bytes)? })
    }

    fn sealed(self) -> Result<Self> {
        Self::decode(encode(&Self { time: Timestamp::now(), ..self })?)
    }

    /// The owner of a new run. Its name follows from the job, so that two operators that race make the same one.
    pub fn starting(job: &JobId, settings: SettingsDigest, run_prefix: &str, previous: Option<&Self>) -> Result<Self> {
        let epoch = previous.map_or(1, |previous| previous.epoch + 1);
        Self {
            run: format!("{run_prefix}{}", crate::digest::short(format!("{}/{epoch}", job.uid))),
            epoch,
            since: epoch,
            job: job.clone(),
            closed: false,
            time: Timestamp::UNIX_EPOCH,
            settings,
            displaced: previous.map(Self::and_earlier).unwrap_or_default(),
            summary: None,
            stored: Bytes::new(),
        }
        .sealed()
    }

    /// The same run, in the hands of `job`.
    pub fn reopened(&self, job: &JobId) -> Result<Self> {
        let (epoch, displaced) = (self.epoch + 1, self.and_earlier());
        Self { epoch, since: epoch, job: job.clone(), closed: false, displaced, ..self.clone() }.sealed()
    }

    pub fn closed(&self, summary: Option<Summary>) -> Result<Self> {
        Self { epoch: self.epoch + 1, closed: true, summary: summary.or_else(|| self.summary.clone()), ..self.clone() }
            .sealed()
    }

    fn and_earlier(&self) -> Vec<JobId> {
        std::iter::once(&self.job).chain(&self.displaced).take(DISPLACED).cloned().collect()
    }

    pub fn ticket(&self) -> Ticket {
        Ticket { run: self.run.clone(), epoch: self.epoch }
    }

    /// The owning job, for messages.
    pub fn who(&self) -> String {
        match self.job.namespace.as_str() {
            "" => format!("a local run of {:?}", self.job.name),
            namespace => format!("the job {namespace}/{}", self.job.name),
        }
    }
}

use bytes::Bytes;
use jiff::Timestamp;
use mapjob_model::Result;
use mapjob_model::task::{JobId, Ticket};
use serde::{Deserialize, Serialize};

use super::encoding::{LATEST_VERSION, VERSION, decode, encode_as};
use super::loaded_inputs::LoadedInputs;
use super::mapper::MapperDigest;
use super::publication::{Publication, PublicationState, Replaces};
use super::records::Summary;
use super::settings::SettingsDigest;
use crate::job::Job;

/// How many earlier owners are remembered, so that one of them does not take the output back when it restarts.
const DISPLACED: usize = 16;

/// Who may commit to an output. Every change of it raises the epoch, and so fences all attempts under way.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    /// Names one plan's worth of records. A rerun and a resume keep it, and so does the next incremental run.
    pub run: String,
    pub epoch: u64,
    /// The epoch at which `job` became the owner.
    pub since: u64,
    pub job: JobId,
    pub closed: bool,
    pub time: Timestamp,
    #[serde(rename = "form")]
    pub settings: SettingsDigest,
    /// Earlier releases kept none here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapper: Option<MapperDigest>,
    /// Set for a plain load of files or custom splits into a table. Earlier releases kept none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<LoadedInputs>,
    pub displaced: Vec<JobId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incremental: Option<IncrementalRun>,
    /// The uid of the job that began this history by starting over. Its reruns do not start over again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_over_by: Option<String>,
    /// The epoch of the output's first incremental owner. The records of owners after it may have been deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pruned_after: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted_journal: Option<AdoptedJournal>,
    /// Set if the run began under `publish: AtEnd`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publication: Option<Publication>,
    /// While the run is unpublished: the owner of the run that readers still see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Box<Self>>,
    /// The epoch that closed the run, if it has been raised since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<u64>,
    /// The number of a later incremental run that was discarded, which no other may take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub discarded_run: Option<u64>,
    /// The record as it is stored, which a table's ledger compares byte for byte.
    #[serde(skip)]
    pub stored: Bytes,
}

/// The journal of a run that committed nothing, which a run that begins anew has taken over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AdoptedJournal {
    /// See [`Owner::caller`].
    pub caller: String,
    /// See [`Owner::journal_number`].
    pub number: u64,
}

/// One of the incremental runs that share the name [`Owner::run`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IncrementalRun {
    pub number: u64,
    /// The epoch that closed the run before, and so names the history that this one goes on from.
    pub history: Option<u64>,
    /// Whether a table has other histories that a release of format 1 could not tell from this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_one_of_several: bool,
}

impl IncrementalRun {
    /// The number of the run that a record of this name belongs to.
    pub fn number_in(name: &str) -> Option<u64> {
        name.split_once('/')?.0.parse().ok()
    }
}

impl Owner {
    pub fn decode(bytes: Bytes) -> Result<Self> {
        let mut owner = Self { stored: bytes.clone(), ..decode("owner", &bytes)? };
        // A release that kept no mapper here did not record a job's CronMapJob either.
        if owner.mapper.is_none() {
            for job in std::iter::once(&mut owner.job).chain(&mut owner.displaced) {
                job.cron_map_job = cron_map_job_in(&job.name).filter(|_| !job.is_local()).map(String::from);
            }
        }
        Ok(owner)
    }

    fn sealed(self) -> Result<Self> {
        Self { time: Timestamp::now(), ..self }.encoded()
    }

    fn encoded(self) -> Result<Self> {
        let is_one_of_several = self.incremental.is_some_and(|run| run.is_one_of_several);
        let needs_latest = is_one_of_several || self.publication.is_some() || self.discarded_run.is_some();
        let version = if needs_latest { LATEST_VERSION } else { VERSION };
        Self::decode(encode_as(version, &self)?)
    }

    /// The owner of a new run. Its name follows from the job, so that two operators that race make the same one.
    pub fn starting(job: &Job, settings: SettingsDigest, run_prefix: &str, previous: Option<&Self>) -> Result<Self> {
        let epoch = previous.map_or(1, |previous| previous.epoch + 1);
        Self {
            run: format!("{run_prefix}{}", crate::digest::short(format!("{}/{}/{epoch}", job.id.uid, job.id.rerun))),
            epoch,
            since: epoch,
            job: job.id.clone(),
            settings,
            mapper: Some(MapperDigest::of(&job.spec)),
            displaced: previous.map(Self::and_earlier).unwrap_or_default(),
            pruned_after: previous.and_then(|previous| previous.pruned_after),
            ..Self::default()
        }
        .sealed()
    }

    /// The same run, in the hands of `job`.
    pub fn reopened(&self, job: &Job) -> Result<Self> {
        let state = if self.is_unpublished() { PublicationState::Staged } else { PublicationState::Published };
        Self {
            epoch: self.epoch + 1,
            since: self.epoch + 1,
            job: job.id.clone(),
            closed: false,
            mapper: Some(MapperDigest::of(&job.spec)),
            displaced: self.and_earlier(),
            publication: self.publication.clone().map(|publication| Publication { state, ..publication }),
            closed_at: None,
            ..self.clone()
        }
        .sealed()
    }

    /// The same new owner, of a run that no one sees until it is published. Until then they see that of `before`.
    pub fn staging(self, replaces: Replaces, is_in_place: bool, before: Option<&Self>) -> Result<Self> {
        let publication = Some(Publication { is_in_place, ..Publication::new(PublicationState::Staged, replaces) });
        let before = before.filter(|before| !before.is(PublicationState::Discarded)).cloned().map(Box::new);
        Self { publication, before, ..self }.sealed()
    }

    /// See [`Publication::own_rows`].
    pub fn with_own_rows(mut self, rows: Option<u64>) -> Result<Self> {
        self.publication.iter_mut().for_each(|publication| publication.own_rows = rows);
        self.sealed()
    }

    /// What is left of a run once another has replaced its table's rows. It keeps its time, so the other is the later.
    pub fn replaced(&self) -> Result<Self> {
        let incremental = self.incremental.zip(self.last_run());
        Self {
            epoch: self.epoch + 1,
            closed: true,
            inputs: None,
            summary: None,
            incremental: incremental.map(|(run, number)| IncrementalRun { number, history: None, ..run }),
            publication: Some(Publication::new(PublicationState::Replaced, self.replaces())),
            before: None,
            ..self.clone()
        }
        .encoded()
    }

    /// The closed owner in its next `state`, with any other `change` to its publication.
    pub fn moved_to(&self, state: PublicationState, change: impl FnOnce(&mut Publication)) -> Result<Self> {
        let mut next = Self { epoch: self.epoch + 1, closed: true, ..self.clone() };
        next.closed_at = self.closed.then(|| self.closing_epoch());
        next.before.take_if(|_| matches!(state, PublicationState::Decided | PublicationState::Published));
        if let Some(publication) = &mut next.publication {
            publication.state = state;
            change(publication);
        }
        next.sealed()
    }

    /// What follows a run that is discarded: the owner before it, closed.
    pub fn rolled_back(&self) -> Result<Self> {
        let Some(before) = self.before.as_deref() else { return self.moved_to(PublicationState::Discarded, |_| {}) };
        Self {
            epoch: self.epoch + 1,
            closed: true,
            closed_at: before.closed.then(|| before.closing_epoch()),
            displaced: self.and_earlier(),
            pruned_after: self.pruned_after,
            discarded_run: self.incremental.map(|run| run.number).max(before.discarded_run),
            ..before.clone()
        }
        .sealed()
    }

    pub fn is(&self, state: PublicationState) -> bool {
        self.publication.as_ref().is_some_and(|publication| publication.state == state)
    }

    /// Whether the run's splits are kept unseen, and it may yet be published or discarded.
    pub fn is_unpublished(&self) -> bool {
        self.is(PublicationState::Staged) || self.is(PublicationState::Rejected)
    }

    pub fn is_discarded(&self) -> bool {
        [PublicationState::Discarding, PublicationState::Discarded, PublicationState::Replaced]
            .iter()
            .any(|state| self.is(*state))
    }

    pub fn replaces(&self) -> Replaces {
        self.publication.as_ref().map_or(Replaces::Nothing, |publication| publication.replaces)
    }

    pub fn is_in_place(&self) -> bool {
        self.publication.as_ref().is_some_and(|publication| publication.is_in_place)
    }

    /// The owner of the run whose output readers see.
    pub fn shown(&self) -> Option<&Self> {
        if self.is_unpublished() || self.is_discarded() {
            self.before.as_deref().and_then(Self::shown)
        } else {
            Some(self)
        }
    }

    /// It names the history that the closed run leaves.
    pub fn closing_epoch(&self) -> u64 {
        self.closed_at.unwrap_or(self.epoch)
    }

    /// The highest number that an incremental run into this history has had.
    pub fn last_run(&self) -> Option<u64> {
        self.incremental.map(|run| run.number).max(self.discarded_run)
    }

    pub fn with_inputs(self, inputs: Option<LoadedInputs>) -> Result<Self> {
        Self { inputs, ..self }.sealed()
    }

    /// The same owner, of an incremental run.
    pub fn incremental(self, run: IncrementalRun) -> Result<Self> {
        Self { incremental: Some(run), pruned_after: self.pruned_after.or(Some(self.epoch)), ..self }.sealed()
    }

    /// The same owner, whose calls go on from those of `earlier`.
    pub fn adopting_journal_of(self, earlier: &Self) -> Result<Self> {
        let adopted = AdoptedJournal { caller: earlier.caller(), number: earlier.journal_number() + 1 };
        Self { adopted_journal: Some(adopted), ..self }.sealed()
    }

    /// Tells the run's calls from those of any other job.
    pub fn caller(&self) -> String {
        let own = || self.run.clone() + self.started_over_by.as_deref().unwrap_or_default();
        self.adopted_journal.as_ref().map_or_else(own, |adopted| adopted.caller.clone())
    }

    /// Keeps the folders of its journal apart from those of earlier plans, whose splits had the same numbers.
    pub fn journal_number(&self) -> u64 {
        let adopted = self.adopted_journal.as_ref().map(|adopted| adopted.number);
        self.incremental.map(|run| run.number).or(adopted).unwrap_or_default()
    }

    /// What the names of its run's records start with.
    pub fn scope(&self) -> String {
        self.incremental.map(|run| format!("{:08}/", run.number)).unwrap_or_default()
    }

    pub fn closed(&self, summary: Option<Summary>) -> Result<Self> {
        Self { epoch: self.epoch + 1, closed: true, summary: summary.or_else(|| self.summary.clone()), ..self.clone() }
            .sealed()
    }

    fn and_earlier(&self) -> Vec<JobId> {
        self.jobs().take(DISPLACED).cloned().collect()
    }

    /// The owning job, and those that are remembered to have owned the run, latest first.
    pub fn jobs(&self) -> impl Iterator<Item = &JobId> {
        std::iter::once(&self.job).chain(&self.displaced)
    }

    /// Whether the job, in any rerun, owns the run or did.
    pub fn knows(&self, job: &JobId) -> bool {
        self.jobs().any(|known| known.uid == job.uid)
    }

    /// Whether both would make the same rows of the same input: they have one name, or one mapper.
    pub fn has_work_of(&self, other: &Self) -> bool {
        self.job.has_name_of(&other.job) || self.has_mapper_of(other)
    }

    pub fn has_mapper_of(&self, other: &Self) -> bool {
        self.mapper.as_ref().zip(other.mapper.as_ref()).is_some_and(|(own, other)| own.is_same(other))
    }

    pub fn ticket(&self) -> Ticket {
        Ticket { run: self.run.clone(), epoch: self.epoch }
    }

    /// The owning job, for messages.
    pub fn who(&self) -> String {
        match self.job.is_local() {
            true => format!("a local run of {:?}", self.job.name),
            false => format!("the job {}/{}", self.job.namespace, self.job.name),
        }
    }
}

/// A CronMapJob's jobs are named `NAME-MINUTES`, with the minutes since 1970, or `NAME-now-RANDOM`.
fn cron_map_job_in(name: &str) -> Option<&str> {
    let (start, end) = name.rsplit_once('-')?;
    // These are the years from 2025 to 2046. A date such as 20260301 lies below them.
    let is_scheduled = end.parse().is_ok_and(|minutes: u32| (29_000_000..40_000_000).contains(&minutes));
    if is_scheduled { Some(start) } else { start.strip_suffix("-now").filter(|_| end.len() == 5) }
}

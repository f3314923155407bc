//! Who mapped the input that a history holds, so that no job takes another's work for its own.

use mapjob_model::task::JobId;
use serde::{Deserialize, Serialize};

use crate::ledger::{MapperDigest, SettingsDigest};

/// Further authors are merged into the last, so that a history does not grow with its runs.
const MOST_AUTHORS: usize = if cfg!(test) { 3 } else { 64 };

/// The runs of one name with one mapper.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Author {
    /// Several where an earlier release did not record which it was, and none where runs of many names were merged.
    jobs: Vec<JobId>,
    /// `None` where runs with many mappers were merged.
    mapper: Option<MapperDigest>,
    /// See [`SettingsDigest::of_reading`].
    reading: Option<String>,
    /// See [`SettingsDigest::of_secrets`].
    secrets: Option<String>,
}

impl Author {
    pub fn new(job: &JobId, mapper: MapperDigest, settings: &SettingsDigest) -> Self {
        Self {
            jobs: vec![job.clone()],
            mapper: Some(mapper),
            reading: Some(settings.of_reading()),
            secrets: settings.of_secrets(),
        }
    }

    /// For input that one of `jobs` mapped under an earlier release, which kept only the last run's mapper.
    pub fn one_of(jobs: Vec<JobId>, mapper: MapperDigest) -> Self {
        Self { jobs, mapper: Some(mapper), reading: None, secrets: None }
    }

    /// Returns its place among `authors`.
    pub fn add_to(self, authors: &mut Vec<Self>) -> usize {
        let is_known = |known: &Self| known.has_name_of(&self) && known.maps_as(&self) && known.secrets == self.secrets;
        if let Some(place) = authors.iter().position(is_known) {
            return place;
        }
        match authors.get_mut(MOST_AUTHORS - 1) {
            None => authors.push(self),
            Some(last) => {
                if !last.has_name_of(&self) {
                    last.jobs.clear();
                }
                if !last.maps_as(&self) {
                    last.mapper = None;
                }
            }
        }
        authors.len() - 1
    }

    pub fn is_named_as(&self, job: &JobId) -> bool {
        self.jobs.iter().any(|own| own.has_name_of(job))
    }

    fn has_name_of(&self, other: &Self) -> bool {
        other.jobs.iter().any(|job| self.is_named_as(job))
    }

    pub fn has_mapper(&self, mapper: &MapperDigest) -> bool {
        self.mapper.as_ref().is_some_and(|own| own.is_same(mapper))
    }

    fn maps_as(&self, other: &Self) -> bool {
        let readings = self.reading.as_ref().zip(other.reading.as_ref());
        other.mapper.as_ref().is_some_and(|mapper| self.has_mapper(mapper))
            && readings.is_none_or(|(own, other)| own == other)
    }

    /// Secrets of one name in two namespaces are two Secrets.
    fn has_other_secrets(&self, other: &Self) -> bool {
        let is_elsewhere = self.any_pair(other, |own, other| !own.may_share_namespace(other));
        self.secrets.as_ref().zip(other.secrets.as_ref()).is_some_and(|(own, other)| own != other || is_elsewhere)
    }

    fn any_pair(&self, other: &Self, test: impl Fn(&JobId, &JobId) -> bool) -> bool {
        self.jobs.iter().any(|own| other.jobs.iter().any(|other| test(own, other)))
    }

    /// Who did this author's work and how, unless `next` may take it for its own.
    pub fn conflict_with(&self, next: &Self, writes_files: bool) -> Option<String> {
        let is_own = self.has_name_of(next);
        // A folder is one job's output, under whatever name that is run. Only two schedules are surely two jobs.
        let are_scheduled = self.any_pair(next, |own, next| own.cron_map_job.is_some() && next.cron_map_job.is_some());
        if writes_files && (is_own || !are_scheduled) {
            return None;
        }
        let how = if self.has_other_secrets(next) {
            "with other Secrets or ConfigMaps in input.custom.env"
        } else if !is_own && !self.maps_as(next) {
            "with another mapper, or other settings for reading it"
        } else {
            return None;
        };
        Some(format!("{} mapped {how}", self.who()))
    }

    /// For messages.
    pub fn who(&self) -> String {
        match self.jobs.first() {
            Some(job) if job.is_local() => format!("{:?}", job.lasting_name()),
            Some(job) => format!("{}/{}", job.namespace, job.lasting_name()),
            None => "other jobs".into(),
        }
    }
}

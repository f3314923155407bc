//! Finding a loaded file again in a later version that starts with the same records.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use mapjob_formats::{Opening, ReadOptions};
use mapjob_mapper::Plan;
use mapjob_model::{Extent, FileRange, Result};

use crate::digest;
use crate::job::Job;
use crate::ledger::SampledFile;
use crate::stored_file::StoredFile;
use crate::stores::Stores;

const AT_ONCE: usize = 8;

/// The files of a plan, whose starts are read on demand.
pub struct Openings<'a> {
    pub job: &'a Job,
    pub plan: &'a Plan,
    /// Two runs with the same of this get the same records from one file.
    pub reading: String,
}

impl Openings<'_> {
    /// Describes those of up to `most` files that have records.
    pub async fn sample(&self, most: usize) -> Result<Vec<(FileRange, SampledFile)>> {
        let mut lowest = BTreeMap::new();
        for (name, file) in self.files() {
            lowest.insert(name, file);
            if lowest.len() > most {
                lowest.pop_last();
            }
        }
        let mut sample = Vec::new();
        let add = |name, file, opening: Opening| {
            sample.extend(describe(name, &opening, opening.length()).map(|described| (file, described)));
        };
        self.read(lowest.into_iter().collect(), add).await?;
        Ok(sample)
    }

    /// Those of the `sampled` files that start as they did, each with its URL.
    pub async fn find(&self, sampled: HashSet<&SampledFile>) -> Result<HashMap<SampledFile, String>> {
        let mut found = HashMap::new();
        if sampled.is_empty() {
            return Ok(found);
        }
        let mut lengths = HashMap::<_, BTreeSet<_>>::new();
        for file in &sampled {
            lengths.entry(file.name.clone()).or_default().insert(file.length);
        }
        let files = self.files().filter(|(name, _)| lengths.contains_key(name)).collect();
        let compare = |name: String, listed: FileRange, opening: Opening| {
            let versions = lengths[&name].iter().filter_map(|length| describe(name.clone(), &opening, *length));
            found.extend(versions.filter(|file| sampled.contains(file)).map(|file| (file, listed.path.clone())));
        };
        self.read(files, compare).await?;
        Ok(found)
    }

    /// Each file with its [`SampledFile::name`].
    fn files(&self) -> impl Iterator<Item = (String, FileRange)> {
        let ranges = self.plan.splits().flat_map(|split| match split.extent {
            Extent::Files(files) => files,
            _ => Vec::new(),
        });
        let starts = ranges.filter(|file| file.start == 0 && file.size > 0);
        starts.map(|file| (digest::short(format!("{}{}", self.reading, file.path)), file))
    }

    /// Calls `visit` with each of the `files` that has records, and its opening.
    async fn read(
        &self,
        files: Vec<(String, FileRange)>,
        mut visit: impl FnMut(String, FileRange, Opening) + Send,
    ) -> Result<()> {
        let Some(input) = &self.job.spec.input.files else { return Ok(()) };
        let options = &ReadOptions::new(input)?;
        let stores = &Stores::of_input(Arc::new(self.job.clone()));
        let read = |(name, file): (String, FileRange)| async move {
            let stored = StoredFile::at(stores, &file.path, file.size, &file.etag).await?;
            stored.opening(options.clone()).await.map(|opening| (name, file, opening))
        };
        let mut openings = futures::stream::iter(files).map(read).buffered(AT_ONCE);
        while let Some((name, file, opening)) = openings.try_next().await? {
            if let Some(opening) = opening {
                visit(name, file, opening);
            }
        }
        Ok(())
    }
}

fn describe(name: String, opening: &Opening, length: usize) -> Option<SampledFile> {
    Some(SampledFile { name, length, digest: digest::short(opening.first(length)?) })
}

//! Finding a loaded file again by its first records: in a later version, or under another name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use mapjob_formats::ReadOptions;
use mapjob_mapper::Plan;
use mapjob_model::{Extent, FileRange, Result};

use crate::digest;
use crate::job::Job;
use crate::ledger::{Owner, SampledFile};
use crate::stored_file::{FirstRecords, StoredFile};
use crate::stores::Stores;

const AT_ONCE: usize = 16;
/// A load describes so many of its files. Each takes a request.
const DESCRIBED: usize = 64;
/// A later load compares so many of its files with those of other names.
const COMPARED: usize = 256;
/// So many earlier files with the records of a new one are looked for.
const MOST_LOOKS: usize = 256;

/// The files of a plan, whose starts are read on demand.
pub struct Openings<'a> {
    pub job: &'a Job,
    pub plan: &'a Plan,
    /// Two runs with the same of this get the same records from one file.
    pub reading: String,
}

/// A file of the plan that has records of one that was loaded.
pub struct Repeat {
    pub url: String,
    pub loaded_as: String,
}

impl Openings<'_> {
    /// Describes some of the files that have records.
    pub async fn sample(&self) -> Result<Vec<SampledFile>> {
        let opened = self.read(self.lowest(DESCRIBED)).await?;
        let describe =
            |(url, first): (String, FirstRecords)| SampledFile { url, length: first.length, digest: first.digest() };
        Ok(opened.into_iter().map(describe).collect())
    }

    /// The URL of one of the files with these `inputs` that has records. A header alone may be the same in loads that
    /// share no row.
    pub async fn one_with_records(&self, inputs: &[String]) -> Result<Option<String>> {
        let inputs: HashSet<_> = inputs.iter().collect();
        let files: Vec<_> = self.files().filter(|file| inputs.contains(&self.input_of(file))).collect();
        for some in files.chunks(AT_ONCE) {
            if let Some((url, _)) = self.read(some.to_vec()).await?.into_iter().next() {
                return Ok(Some(url));
            }
        }
        Ok(None)
    }

    /// By the name of their run: a repeat of a file that one of the `owners` describes. They read as this job does.
    pub async fn repeats(&self, owners: &[&Owner]) -> Result<HashMap<String, Repeat>> {
        let mut by_url = HashMap::<_, Vec<_>>::new();
        let mut by_digest = HashMap::<_, Vec<_>>::new();
        for owner in owners {
            for file in &owner.file_sample {
                by_url.entry(file.url.as_str()).or_default().push((owner, file));
                by_digest.entry(file.digest.as_str()).or_default().push((owner, file));
            }
        }
        let mut repeats = HashMap::new();
        if by_url.is_empty() {
            return Ok(repeats);
        }
        let mut files = self.lowest(COMPARED);
        files.retain(|file| !by_url.contains_key(file.path.as_str()));
        files.extend(self.files().filter(|file| by_url.contains_key(file.path.as_str())));
        let mut looks_left = MOST_LOOKS;
        for some in files.chunks(COMPARED) {
            for (url, first) in self.read(some.to_vec()).await? {
                let repeat = |file: &SampledFile| Repeat { url: url.clone(), loaded_as: file.url.clone() };
                for (owner, file) in by_url.get(url.as_str()).into_iter().flatten() {
                    if first.contains(file.length, &file.digest) {
                        repeats.insert(owner.run.clone(), repeat(file));
                    }
                }
                let alike: Vec<_> = first.earlier_digests().filter_map(|digest| by_digest.get(&*digest)).collect();
                for (owner, file) in alike.into_iter().flatten() {
                    if looks_left > 0 && !repeats.contains_key(&owner.run) {
                        looks_left -= 1;
                        repeats.extend(self.is_gone(file).await?.then(|| (owner.run.clone(), repeat(file))));
                    }
                }
            }
        }
        Ok(repeats)
    }

    /// Two files that both exist are both input, though they start alike.
    async fn is_gone(&self, file: &SampledFile) -> Result<bool> {
        let Some(now) = StoredFile::find(&self.stores(), &file.url).await? else { return Ok(true) };
        let Some(input) = &self.job.spec.input.files else { return Ok(true) };
        let first = now.first_records(ReadOptions::new(input)?).await?;
        Ok(!first.is_some_and(|first| first.starts_with(file.length, &file.digest)))
    }

    fn files(&self) -> impl Iterator<Item = FileRange> {
        let ranges = self.plan.splits().flat_map(|split| match split.extent {
            Extent::Files(files) => files,
            _ => Vec::new(),
        });
        ranges.filter(|file| file.start == 0 && file.size > 0)
    }

    fn input_of(&self, file: &FileRange) -> String {
        input(&self.reading, &file.path, Some((file.size, file.etag.clone())))
    }

    /// A move or a compression mostly keeps the start of a file's name, so by that a later load chooses the same files.
    fn lowest(&self, most: usize) -> Vec<FileRange> {
        let mut lowest = BTreeMap::new();
        for file in self.files() {
            let name = file.path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
            lowest.insert((digest::of(name), file.path.clone()), file);
            if lowest.len() > most {
                lowest.pop_last();
            }
        }
        lowest.into_values().collect()
    }

    fn stores(&self) -> Stores {
        Stores::of_input(Arc::new(self.job.clone()))
    }

    /// Those of the `files` that have records, each with its URL.
    async fn read(&self, files: Vec<FileRange>) -> Result<Vec<(String, FirstRecords)>> {
        let Some(input) = &self.job.spec.input.files else { return Ok(Vec::new()) };
        let options = &ReadOptions::new(input)?;
        let stores = &self.stores();
        let read = |file: FileRange| async move {
            let stored = StoredFile::at(stores, &file.path, file.size, &file.etag).await?;
            stored.first_records(options.clone()).await.map(|first| first.map(|first| (file.path, first)))
        };
        let opened: Vec<_> = futures::stream::iter(files).map(read).buffered(AT_ONCE).try_collect().await?;
        Ok(opened.into_iter().flatten().collect())
    }
}

/// The digest of a version of a file, or of a custom split.
pub fn input(reading: &str, name: &str, version: Option<(u64, String)>) -> String {
    let version = version.map(|(size, etag)| format!("\0{size}\0{etag}")).unwrap_or_default();
    digest::short(format!("{reading}{name}{version}"))
}

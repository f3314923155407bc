//! The ledgers that a job's paths meet.
//!
//! A listing counts only if each ledger that it meets was read before it began, and still says the same after it has
//! ended. So one that meets a new ledger goes on only to find others, and is then made again.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, TryStreamExt};
use mapjob_commit::{Job, Published, Stores};
use mapjob_connectors::Object;
use mapjob_mapper::internal::lock;
use mapjob_model::Result;

use super::source::{Files, Sighting, Source};
use super::wait;
use crate::input::listing::filter::Filter;
use crate::input::listing::folders::folder_url;
use crate::waiting::Waiting;

const AT_ONCE: usize = 16;

pub struct Upstream<'a> {
    job: &'a Job,
    stores: &'a Stores,
    /// With `None`, nothing is waited for.
    waiting: Option<&'a Waiting>,
    /// By their URLs.
    sources: HashMap<String, Source>,
    known: BTreeSet<Sighting>,
    news: Mutex<BTreeSet<Sighting>>,
    has_news: AtomicBool,
}

impl<'a> Upstream<'a> {
    pub fn new(job: &'a Job, stores: &'a Stores, waiting: Option<&'a Waiting>) -> Self {
        Self {
            job,
            stores,
            waiting,
            sources: HashMap::new(),
            known: BTreeSet::new(),
            news: Mutex::default(),
            has_news: AtomicBool::new(false),
        }
    }

    /// Takes a folder that has `_mapjob/`, and from which a path may take files. Returns whether it is yet to be read.
    pub fn meet(&self, url: String, is_from_aside: bool) -> bool {
        let is_read = self.sources.contains_key(&url);
        let sighting = Sighting { url, is_from_aside };
        let is_new = !is_read && !self.known.contains(&sighting);
        if is_new {
            lock(&self.news).insert(sighting);
            self.has_news.store(true, Ordering::Relaxed);
        }
        is_new
    }

    /// Whether the listing that is under way will be made again.
    pub fn has_news(&self) -> bool {
        self.has_news.load(Ordering::Relaxed)
    }

    /// The URL of the nearest output that holds the file at `url`, and what is known of it.
    pub(super) fn source_of<'u>(&self, url: &'u str) -> Option<(&'u str, &Source)> {
        url.rmatch_indices('/').find_map(|(slash, _)| Some((&url[..=slash], self.sources.get(&url[..=slash])?)))
    }

    pub fn has_source_of(&self, url: &str) -> bool {
        self.source_of(url).is_some()
    }

    /// As [`Self::source_of`], if that output is read through its ledger.
    pub fn published<'u>(&self, url: &'u str) -> Option<(&'u str, &Published)> {
        let (root, source) = self.source_of(url)?;
        let Files::Published(published) = &source.files else { return None };
        Some((root, published))
    }

    /// The file at `url` in such an output, if it is there now.
    pub async fn head(&self, url: &str) -> Result<Option<Object>> {
        let Some((root, _)) = self.source_of(url) else { return Ok(None) };
        self.stores.input_folder(root).await?.head(&url[root.len()..]).await
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// After a listing: whether it counts. The ledgers that have moved on since it began become news.
    pub async fn confirms(&mut self) -> Result<bool> {
        if self.has_news() {
            return Ok(false);
        }
        let looks: Vec<_> = self.sources.values().map(Source::is_current).collect();
        let answers: Vec<bool> = futures::stream::iter(looks).buffered(AT_ONCE).try_collect().await?;
        let outdated = self.sources.keys().zip(answers).filter(|(_, is_current)| !is_current);
        for url in outdated.map(|(url, _)| url.clone()).collect::<Vec<_>>() {
            self.sources.remove(&url);
            let sighting = Sighting { url, is_from_aside: false };
            self.known.remove(&sighting);
            self.meet(sighting.url, false);
        }
        Ok(!self.has_news())
    }

    /// Prepares the next listing, which may take a wait.
    pub async fn read_news(&mut self) -> Result<()> {
        let news = std::mem::take(&mut *lock(&self.news));
        *self.has_news.get_mut() = false;
        let spec = &self.job.spec;
        let filter = Filter::new(spec.input.contract().exclude, Vec::new())?;
        let own = spec.output.contract().folder.map(folder_url).transpose()?;
        let mut reads = Vec::new();
        for sighting in &news {
            reads.push(Source::read(self.stores, &filter, sighting, own.as_ref() == Some(&sighting.url)));
        }
        let read: Vec<_> = futures::stream::iter(reads).buffered(AT_ONCE).try_collect().await?;
        for (sighting, source) in news.into_iter().zip(read) {
            if let Some(source) = source {
                let source = wait::until_readable(self.job, self.waiting, &sighting.url, source).await?;
                self.sources.insert(sighting.url.clone(), source);
            }
            self.known.insert(sighting);
        }
        Ok(())
    }

    /// One note stands for all unfinished outputs that are read on purpose, of which there may be thousands.
    pub fn note(&self) -> Option<String> {
        self.sources.iter().filter_map(|(url, source)| source.note(url)).min()
    }
}

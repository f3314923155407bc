//! The files of a split, in order: small ones fetched ahead, and archives replaced by their members.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use mapjob_commit::{StoredFile, Stores};
use mapjob_connectors::Location;
use mapjob_formats::archive_name::is_archive;
use mapjob_formats::{Source, hive};
use mapjob_mapper::Reading;
use mapjob_model::{Error, FileRange, Reason, Result, clip_start};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::archives::{Members, Selection};
use super::source::{counted, watched};

/// Objects up to this size are fetched whole, in one request, before the loop reaches them.
const SMALL: u64 = 2 << 20;
const FILES_AHEAD: usize = 128;
const BYTES_AHEAD: u64 = 16 << 20;

pub(crate) struct SplitFile {
    pub file: FileRange,
    /// What is read from it counts as the attempt's input.
    pub source: Arc<dyn Source>,
    /// The same bytes, for reading that does not.
    pub uncounted: Arc<dyn Source>,
}

/// An iterator that blocks.
pub(crate) struct SplitFiles {
    fetcher: Fetcher,
    reading: Reading,
    selection: Option<Arc<Selection>>,
    /// Whether `KEY=VALUE` folders are meant to become columns.
    takes_partitions: bool,
    /// The archive in hand.
    members: Option<Members>,
}

impl SplitFiles {
    pub(super) fn new(
        stores: Arc<Stores>,
        files: &[FileRange],
        reading: &Reading,
        selection: Option<Arc<Selection>>,
        takes_partitions: bool,
    ) -> Self {
        let waiting = files.iter().cloned().collect();
        let ahead = VecDeque::new();
        let fetcher = Fetcher { stores, runtime: Handle::current(), waiting, ahead };
        Self { fetcher, reading: reading.clone(), selection, takes_partitions, members: None }
    }

    fn take(&mut self) -> Result<Option<SplitFile>> {
        loop {
            if let Some(member) = self.take_member()? {
                return Ok(Some(member));
            }
            let Some((file, uncounted)) = self.fetcher.take()? else { return Ok(None) };
            let source = counted(uncounted.clone(), &self.reading);
            match self.selection.as_ref().filter(|_| is_archive(&file.path)) {
                Some(selection) => self.members = Some(Members::open(selection, file, source)?),
                None => return Ok(Some(SplitFile { file, source, uncounted })),
            }
        }
    }

    fn take_member(&mut self) -> Result<Option<SplitFile>> {
        let Some(members) = &mut self.members else { return Ok(None) };
        let Some((member, output)) = members.next()? else {
            members.warning().iter().for_each(|warning| self.reading.reporter.warn(warning));
            self.members = None;
            return Ok(None);
        };
        let (file, uncounted) = members.read(&member, output)?;
        let is_unknown = |(key, _): &(String, _)| self.takes_partitions && !self.reading.columns.folders.contains(key);
        if let Some((key, _)) = hive::folders_of(&member.path).find(is_unknown) {
            let message = format!(
                "planning did not see the folder `{key}=` in its sample of the archives, so its rows would lack that \
                 column; set `partitionColumns: true` to look through them all, or `partitionColumns: false` for no such \
                 columns"
            );
            return Err(Error::new(Reason::InvalidSpec, message).about(clip_start(&file.path, 600)));
        }
        Ok(Some(SplitFile { file, source: watched(uncounted.clone(), &self.reading), uncounted }))
    }
}

impl Iterator for SplitFiles {
    type Item = Result<SplitFile>;

    fn next(&mut self) -> Option<Self::Item> {
        self.take().transpose()
    }
}

struct Fetcher {
    stores: Arc<Stores>,
    runtime: Handle,
    waiting: VecDeque<FileRange>,
    ahead: VecDeque<(FileRange, Fetch)>,
}

enum Fetch {
    Whole(AbortOnDropHandle<Result<Bytes>>),
    Streamed(StoredFile),
}

impl Fetcher {
    fn fetch_ahead(&mut self) -> Result<()> {
        let mut bytes: u64 = self.ahead.iter().map(|(file, _)| file.length).sum();
        while self.ahead.len() < FILES_AHEAD
            && bytes < BYTES_AHEAD
            && let Some(file) = self.waiting.pop_front()
        {
            let stored = self.runtime.block_on(StoredFile::at(&self.stores, &file.path, file.size, &file.etag))?;
            let fetch = if Location::parse(&file.path)?.is_remote() && file.is_whole() && file.size <= SMALL {
                let fetch = async move { stored.store.fetch(&stored.object).await };
                Fetch::Whole(AbortOnDropHandle::new(self.runtime.spawn(fetch)))
            } else {
                Fetch::Streamed(stored)
            };
            bytes += file.length;
            self.ahead.push_back((file, fetch));
        }
        Ok(())
    }

    fn take(&mut self) -> Result<Option<(FileRange, Arc<dyn Source>)>> {
        self.fetch_ahead()?;
        Ok(match self.ahead.pop_front() {
            Some((file, Fetch::Whole(bytes))) => {
                Some((file, Arc::new(self.runtime.block_on(bytes).map_err(io::Error::other)??)))
            }
            Some((file, Fetch::Streamed(source))) => Some((file, Arc::new(source))),
            None => None,
        })
    }
}

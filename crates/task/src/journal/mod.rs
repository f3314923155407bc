//! One attempt's journal: the answers that earlier attempts were given, and the saving of its own.
//!
//! A piece is base64 of one zstd frame with a checksum. That holds entries: a key, a length in 4 bytes, and an answer.

mod sealed;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt};
use mapjob_commit::JournalFolder;
use mapjob_mapper::Reporter;
use mapjob_mapper::internal::{CallKey, Journal, lock};
use mapjob_model::{Error, Result, Warning};
use tokio::sync::Notify;

const SAVE_EVERY: Duration = Duration::from_secs(1);
/// With more than this unsaved, or anything for longer, no call starts.
const MOST_UNSAVED: (usize, Duration) = (16 << 20, Duration::from_secs(2));
/// It fits the packets that MySQL and MariaDB allow by default.
const PIECE_SIZE: usize = 2 << 20;
const READS_AT_ONCE: usize = 8;
const LAST_TRIES: u32 = 3;

pub struct SplitJournal {
    folder: JournalFolder,
    earlier: Earlier,
    /// Pieces in order. The last is still being filled.
    unsaved: Mutex<VecDeque<Piece>>,
    is_full: Notify,
    /// Held while pieces are written, and so in order.
    saving: tokio::sync::Mutex<Saving>,
    grace: Duration,
}

struct Piece {
    entries: Arc<Vec<u8>>,
    since: Instant,
    is_sealed: bool,
}

struct Saving {
    has_folder: bool,
    is_over: bool,
}

/// Answers may be far larger than their records, so they wait on disk.
#[derive(Default)]
struct Earlier {
    file: Option<File>,
    length: u64,
    /// Each answer's key, start and length, sorted.
    places: Vec<(CallKey, u64, u32)>,
    pieces: usize,
}

impl SplitJournal {
    /// Reads what earlier attempts have left, and starts saving. A failure to save cancels the attempt.
    pub async fn open(
        folder: JournalFolder,
        scratch: &Path,
        grace: Duration,
        reporter: &Reporter,
    ) -> Result<Arc<Self>> {
        let earlier = Earlier::load(&folder, scratch, reporter).await?;
        let has_folder = folder.is_first_of_several();
        if has_folder {
            folder.create().await?;
        }
        let saving = Saving { has_folder, is_over: false }.into();
        let journal =
            Arc::new(Self { folder, earlier, unsaved: Mutex::default(), is_full: Notify::new(), saving, grace });
        let weak = Arc::downgrade(&journal);
        let reporter = reporter.clone();
        tokio::spawn(async move {
            let mut due = tokio::time::Instant::now() + SAVE_EVERY;
            while let Some(journal) = weak.upgrade() {
                tokio::time::timeout_at(due, journal.is_full.notified()).await.ok();
                due = tokio::time::Instant::now() + SAVE_EVERY;
                if let Err(error) = journal.save().await {
                    return reporter.cancel(error.about("saving the journal"));
                }
            }
        });
        Ok(journal)
    }

    fn append(&self, key: &CallKey, answer: &[u8]) {
        let Ok(length) = u32::try_from(answer.len()) else { return };
        let mut unsaved = lock(&self.unsaved);
        if unsaved.back().is_none_or(|piece| piece.is_sealed || piece.entries.len() + answer.len() > PIECE_SIZE) {
            if unsaved.back().is_some_and(|piece| !piece.is_sealed) {
                self.is_full.notify_one();
            }
            unsaved.push_back(Piece { entries: Arc::default(), since: Instant::now(), is_sealed: false });
        }
        let entries = Arc::make_mut(&mut unsaved.back_mut().expect("there is a piece by now").entries);
        [key, &length.to_le_bytes()[..], answer].iter().for_each(|part| entries.extend_from_slice(part));
    }

    async fn save(&self) -> Result<()> {
        let mut saving = self.saving.lock().await;
        let count = lock(&self.unsaved).iter_mut().map(|piece| piece.is_sealed = true).count();
        for _ in 0..if saving.is_over { 0 } else { count } {
            if !saving.has_folder {
                self.folder.create().await?;
                saving.has_folder = true;
            }
            let entries = lock(&self.unsaved)[0].entries.clone();
            self.folder.write(&pack(&entries)?).await?;
            lock(&self.unsaved).pop_front();
        }
        Ok(())
    }

    /// For an attempt that has not committed.
    pub async fn save_the_rest(&self) {
        for tries in 1..=LAST_TRIES {
            match self.save().await {
                Ok(()) => return,
                Err(error) if tries < LAST_TRIES && error.is_transient() => tokio::time::sleep(SAVE_EVERY).await,
                Err(error) => return tracing::warn!(%error, "the last replies are not in the journal"),
            }
        }
    }

    /// Whether no attempt will read it, though its split may not be seen to be committed.
    pub async fn is_orphaned(&self) -> bool {
        self.folder.has_lost_its_run().await.unwrap_or(false)
    }

    /// For a split that is committed.
    pub async fn remove(&self) {
        let mut saving = self.saving.lock().await;
        saving.is_over = true;
        if (saving.has_folder || self.earlier.pieces > 0)
            && let Err(error) = self.folder.remove().await
        {
            tracing::warn!(%error, "the split's journal stays in the ledger");
        }
    }
}

impl Journal for SplitJournal {
    fn is_empty(&self) -> bool {
        self.earlier.places.is_empty()
    }

    fn get(&self, key: &CallKey) -> Result<Vec<Vec<u8>>> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        let mut answers = self.earlier.get(key)?;
        answers.extend(self.earlier.get(&sealed::key(key))?.iter().filter_map(|entry| sealed::open(key, entry)));
        Ok(answers)
    }

    fn put(&self, key: &CallKey, answer: &[u8]) {
        match sealed::seal(key, answer) {
            Some(entry) => self.append(&sealed::key(key), &entry),
            None => self.append(key, answer),
        }
    }

    fn is_behind(&self) -> bool {
        let unsaved = lock(&self.unsaved);
        unsaved.front().is_some_and(|piece| piece.since.elapsed() > MOST_UNSAVED.1)
            || unsaved.iter().map(|piece| piece.entries.len()).sum::<usize>() > MOST_UNSAVED.0
    }

    fn grace(&self) -> Duration {
        self.grace
    }
}

impl Earlier {
    async fn load(folder: &JournalFolder, scratch: &Path, reporter: &Reporter) -> Result<Self> {
        let mut earlier = Self::default();
        let names = folder.pieces().await?;
        let read = async |name: String| Ok::<_, Error>((folder.read(&name).await?, name));
        let mut pieces = futures::stream::iter(names).map(read).buffer_unordered(READS_AT_ONCE).boxed();
        while let Some((piece, name)) = pieces.try_next().await? {
            reporter.check()?;
            earlier.pieces += 1;
            match piece.as_deref().and_then(unpack) {
                Some(entries) => {
                    earlier.add(&entries, scratch).map_err(|error| Error::from(error).about(scratch.display()))?
                }
                None => {
                    let message = "this piece of the journal cannot be read, so its calls are made again";
                    reporter.warn(&Warning::new("JournalDamaged", message).about(name));
                }
            }
        }
        earlier.places.sort_unstable();
        Ok(earlier)
    }

    fn get(&self, key: &CallKey) -> io::Result<Vec<Vec<u8>>> {
        let Some(file) = &self.file else { return Ok(Vec::new()) };
        let first = self.places.partition_point(|(other, ..)| other < key);
        let read = |&(_, start, length): &(CallKey, u64, u32)| {
            let mut answer = vec![0; length as usize];
            file.read_exact_at(&mut answer, start).map(|()| answer)
        };
        self.places[first..].iter().take_while(|(other, ..)| other == key).map(read).collect()
    }

    fn add(&mut self, entries: &[u8], scratch: &Path) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(scratch)?),
        };
        file.write_all(entries)?;
        let mut rest = entries;
        while let Some((key, after)) = rest.split_first_chunk()
            && let Some((length, after)) = after.split_first_chunk()
            && let Some((answer, next)) = after.split_at_checked(u32::from_le_bytes(*length) as usize)
        {
            let start = self.length + (entries.len() - after.len()) as u64;
            self.places.push((*key, start, answer.len() as u32));
            rest = next;
        }
        self.length += entries.len() as u64;
        Ok(())
    }
}

fn pack(entries: &[u8]) -> io::Result<String> {
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    compressor.include_checksum(true)?;
    Ok(BASE64_STANDARD.encode(compressor.compress(entries)?))
}

fn unpack(piece: &str) -> Option<Vec<u8>> {
    zstd::decode_all(&BASE64_STANDARD.decode(piece).ok()?[..]).ok()
}

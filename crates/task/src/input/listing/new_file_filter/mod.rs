//! Sifts the files that earlier runs have mapped out of a listing, a batch at a time, so that only new ones are held.

mod compressed;
mod nested_outputs;
mod on_rename;
mod renamed;
mod replaced;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::future::poll_fn;
use std::ops::Range;
use std::sync::Mutex;
use std::task::Poll;

use mapjob_commit::{Done, Increment, MappedFile, Stores, is_named_as_part};
use mapjob_connectors::Object;
use mapjob_mapper::internal::lock;
use mapjob_model::spec::{Incremental, MapJobSpec, OnChange, OnRename};
use mapjob_model::status::FileCounts;
use mapjob_model::{Error, Reason, Result, clip_start};
use tokio_util::task::AbortOnDropHandle;

use super::budget::Reservation;
use super::filter::Filter;
use super::matched::{File, Matched};
use super::upstream::Upstream;

/// A batch that came in order lies in a few pages of the history. Any other may lie in all, so it is made larger.
const SORTED_BATCH: usize = 20_000;
const UNSORTED_BATCH: usize = 125_000;

pub struct NewFileFilter {
    spec: MapJobSpec,
    rules: Rules,
    batch: Mutex<Batch>,
}

#[derive(Clone)]
struct Rules {
    done: Done,
    incremental: Incremental,
    /// A writer may make an empty file first and fill it later, and it has no records unless it is one.
    takes_empty_files: bool,
    writes_files: bool,
}

#[derive(Default)]
struct Batch {
    files: Vec<Candidate>,
    is_unsorted: bool,
}

/// A file under its whole URL.
struct Candidate {
    file: File,
    /// The place of the job's path that matched it.
    path: u32,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    New,
    Partial,
    Changed,
    Done,
}

/// What a listing holds for the run.
#[derive(Default)]
pub struct NewFiles {
    taken: Vec<Candidate>,
    pub counts: FileCounts,
    /// The uncommitted ranges of the files that are partly committed, by URL.
    pub remainders: HashMap<String, Vec<Range<u64>>>,
    /// The first changed file that is passed over.
    pub ignored: Option<String>,
    /// The first of those that is partly committed.
    pub ignored_partial: Option<String>,
    /// For each folder in which such files are named as parts: one of them.
    ignored_parts: BTreeMap<String, String>,
    /// The files that the last run left partly committed, and that no path matches now.
    pub vanished: BTreeSet<String>,
    /// The files of gaps that would lose their places in the input's order if `maxFiles` left them out.
    in_gaps: HashSet<String>,
    /// What the history is to learn of the files' first records.
    pub increment: Increment,
    /// The refusal of a file that seems to have been renamed.
    renamed: Option<Error>,
}

impl NewFileFilter {
    pub fn new(spec: &MapJobSpec, done: &Done) -> Self {
        let rules = Rules {
            done: done.clone(),
            incremental: spec.incremental.clone().unwrap_or_default(),
            takes_empty_files: spec.reads_whole_files(),
            writes_files: spec.output.contract().folder.is_some(),
        };
        Self { spec: spec.clone(), rules, batch: Mutex::default() }
    }

    /// Takes a file that the job's path of this place has matched.
    pub(super) fn add(&self, path: usize, folder_url: &str, name: &str, object: &Object) {
        let file = File::new(folder_url, name, object);
        let mut batch = lock(&self.batch);
        batch.is_unsorted |= batch.files.last().is_some_and(|last| last.file.name() > file.name());
        batch.files.push(Candidate { file, path: path as u32, state: State::New });
    }

    fn is_full(&self) -> bool {
        let batch = lock(&self.batch);
        batch.files.len() >= if batch.is_unsorted { UNSORTED_BATCH } else { SORTED_BATCH }
    }

    /// Runs `listing`, which adds to this filter, and puts the files that the run takes into what it returns.
    ///
    /// One batch is news while the next is listed. The listing is not polled while a full one waits.
    pub(super) async fn filter(
        &self,
        listing: impl Future<Output = Result<Vec<Matched>>>,
        stores: &Stores,
        room: &Reservation,
    ) -> Result<(Vec<Matched>, NewFiles)> {
        let mut listing = std::pin::pin!(listing);
        let done = &self.rules.done;
        let partial = done.history.partial.iter().filter(|_| !done.follows_another_job);
        let vanished = partial.cloned().collect();
        let mut news = NewFiles { vanished, in_gaps: self.files_in_gaps().await?, ..NewFiles::default() };
        let mut sifting = None::<AbortOnDropHandle<Result<NewFiles>>>;
        let mut reserved = 0;
        *lock(&self.batch) = Batch::default();
        let mut ended = None;
        loop {
            let has_ended = ended.is_some();
            if !has_ended {
                let step = poll_fn(|context| match listing.as_mut().poll(context) {
                    Poll::Pending if self.is_full() => Poll::Ready(None),
                    polled => polled.map(Some),
                });
                ended = step.await.transpose()?;
            }
            if let Some(task) = sifting.take() {
                news = task.await.map_err(std::io::Error::other)??;
            }
            for _ in reserved..news.taken.len() {
                room.add_file()?;
            }
            reserved = reserved.max(news.taken.len());
            if let Some(mut all) = ended.take_if(|_| has_ended) {
                self.find_renamed(stores, &mut news).await?;
                news.hand_out(&mut all, self.rules.most_files());
                nested_outputs::check(&self.spec, &all)?;
                self.check_vanished(&news.vanished)?;
                return Ok((all, news));
            }
            let batch = std::mem::take(&mut *lock(&self.batch)).files;
            let so_far = std::mem::take(&mut news);
            sifting = Some(AbortOnDropHandle::new(tokio::spawn(self.rules.clone().filter(batch, so_far))));
        }
    }

    async fn files_in_gaps(&self) -> Result<HashSet<String>> {
        let may_be_left_out = Done::keeps_order(&self.spec) && self.rules.incremental.max_files.is_some();
        let gaps = if may_be_left_out { self.rules.done.gaps().await? } else { Vec::new() };
        Ok(gaps.into_iter().flat_map(|gap| gap.extent.into_files()).map(|file| file.path).collect())
    }

    /// Refuses to go on if parts of another job's output were read, and that job has replaced them.
    pub(super) async fn check_none_is_replaced(
        &self,
        upstream: &Upstream<'_>,
        filter: &Filter,
        all: &[Matched],
        news: &NewFiles,
    ) -> Result<()> {
        let ignores = self.rules.incremental.on_change == OnChange::Ignore;
        replaced::check(&self.rules.done, upstream, filter, all, &news.ignored_parts, ignores).await
    }

    /// Refuses to go on with a part of a file's records, unless the job says that it may.
    fn check_vanished(&self, vanished: &BTreeSet<String>) -> Result<()> {
        if self.rules.incremental.on_change == OnChange::Ignore || self.spec.max_failed_splits.of(u32::MAX) > 0 {
            return Ok(());
        }
        let filter = Filter::new(self.spec.input.contract().exclude, Vec::new())?;
        let Some(url) = vanished.iter().find(|url| !filter.excludes("", url)) else { return Ok(()) };
        let message = format!(
            "{} is no longer in the input, and only some of its splits were committed; put it back, or go on without \
             the rest by adding it to input.files.exclude",
            clip_start(url, 600)
        );
        Err(Error::new(Reason::InputChanged, message))
    }
}

impl Rules {
    fn most_files(&self) -> usize {
        self.incremental.max_files.filter(|_| !self.done.takes_all_files).map_or(usize::MAX, |most| most as usize)
    }

    async fn filter(self, mut batch: Vec<Candidate>, mut news: NewFiles) -> Result<NewFiles> {
        sort_by_url(&mut batch);
        let urls: Vec<&str> = batch.iter().map(|candidate| candidate.file.name()).collect();
        news.vanished.retain(|url| urls.binary_search(&url.as_str()).is_err());
        let mut states = vec![State::New; batch.len()];
        let mut refusal = None;
        let judge = |place: usize, mapped| match self.judge(&batch[place].file, mapped, &mut news) {
            Ok(state) => states[place] = state,
            Err(error) => drop(refusal.get_or_insert(error)),
        };
        self.done.look_up_inputs(&urls, judge).await?;
        refusal.map_or(Ok(()), Err)?;
        let new: Vec<_> = urls.into_iter().enumerate().filter(|(place, _)| states[*place] == State::New).collect();
        for (place, earlier) in compressed::read_before(&self.done, &new).await? {
            self.pass_over_other_form(batch[place].file.name(), &earlier, &mut news)?;
            states[place] = State::Done;
        }
        for (candidate, state) in batch.into_iter().zip(states) {
            match state {
                State::Done => {}
                State::New if candidate.file.size == 0 && !self.takes_empty_files => {}
                state => news.taken.push(Candidate { state, ..candidate }),
            }
        }
        // Renamed files are found only at the end, and those that are passed over must not use up `maxFiles`.
        if news.taken.len() / 2 > self.most_files() && self.incremental.on_rename != Some(OnRename::Ignore) {
            news.keep_first(self.most_files());
        }
        Ok(news)
    }

    /// The file at `url` counts as a changed version of `earlier`, but cannot take its place in the history.
    fn pass_over_other_form(&self, url: &str, earlier: &str, news: &mut NewFiles) -> Result<()> {
        if self.incremental.on_change != OnChange::Ignore {
            let message = format!(
                "{} seems to be {} in another compression, and an earlier run has read that; add such files to \
                 input.files.exclude, or rename this one if it holds other records",
                clip_start(url, 300),
                clip_start(earlier, 300)
            );
            return Err(Error::new(Reason::InputChanged, message));
        }
        news.counts.changed += 1;
        news.ignored.get_or_insert_with(|| url.into());
        Ok(())
    }

    fn judge(&self, file: &File, mapped: MappedFile, news: &mut NewFiles) -> Result<State> {
        let refuse = |why: &str| {
            let message =
                format!("{} {why}, or start over with `output.ifExists: Replace`", clip_start(file.name(), 600));
            Err(Error::new(Reason::InputChanged, message))
        };
        if (mapped.size, mapped.etag.as_str()) == (file.size, file.etag()) {
            if mapped.missing.is_empty() {
                news.counts.done += 1;
                return Ok(State::Done);
            }
            if mapped.cut_by.as_ref() != Some(&self.done.cut_by) {
                return refuse(
                    "is partly committed, and its other splits must be read in the same way; restore splitSize, format, \
                     compression, encoding, delimiter and csv for one run, exclude the file",
                );
            }
            news.remainders.insert(file.name().into(), mapped.missing);
            return Ok(State::Partial);
        }
        news.counts.changed += 1;
        match self.incremental.on_change {
            OnChange::Fail if is_numbered_log(file.name()) => refuse(
                "has changed since an earlier run read it, as when logs are rotated by number. Such names pass from file \
                 to file, so that no `onChange` is right: rotate by date (logrotate's `dateext`) and exclude the numbered files",
            ),
            OnChange::Fail => refuse(
                "has changed since an earlier run read it; set incremental.onChange to Ignore or Replace, exclude the file",
            ),
            OnChange::Ignore => {
                news.ignored.get_or_insert_with(|| file.name().into());
                if let Some((folder, _)) = file.name().rsplit_once('/').filter(|_| is_named_as_part(file.name())) {
                    news.ignored_parts.insert(folder.into(), file.name().into());
                }
                if !mapped.missing.is_empty() {
                    news.ignored_partial.get_or_insert_with(|| file.name().into());
                }
                Ok(State::Done)
            }
            OnChange::Replace if self.writes_files && mapped.outputs.is_none() => refuse(
                "has changed, and its records cannot be taken out of the output: it was read without `onChange: Replace` \
                 and shares its parts with other files, or it has over 10,000 parts. Exclude the file",
            ),
            OnChange::Replace => Ok(State::Changed),
        }
    }
}

/// Such as `app.log.1` and `syslog.2.gz`.
fn is_numbered_log(url: &str) -> bool {
    let ending = url.strip_suffix(".gz").unwrap_or(url).rsplit_once('.').map_or("", |(_, ending)| ending);
    ending.parse::<u8>().is_ok()
}

/// A file that two paths match belongs to the first.
fn sort_by_url(files: &mut Vec<Candidate>) {
    files.sort_unstable_by(|a, b| a.file.name().cmp(b.file.name()).then(a.path.cmp(&b.path)));
    files.dedup_by(|a, b| a.file.name() == b.file.name());
}

impl NewFiles {
    pub fn check_none_is_renamed(&self) -> Result<()> {
        self.renamed.clone().map_or(Ok(()), Err)
    }

    /// Partly committed files come first, then those of gaps, and then the others in input order.
    fn keep_first(&mut self, most: usize) {
        sort_by_url(&mut self.taken);
        if self.taken.len() > most {
            let is_in_gap = |candidate: &Candidate| self.in_gaps.contains(candidate.file.name());
            self.taken
                .sort_by_key(|candidate| (candidate.state != State::Partial, !is_in_gap(candidate), candidate.path));
            for left in self.taken.drain(most..) {
                self.remainders.remove(left.file.name());
                self.counts.left += 1;
            }
        }
    }

    fn hand_out(&mut self, all: &mut [Matched], most: usize) {
        self.keep_first(most);
        let starts: Vec<usize> = all.iter().map(|matched| matched.store.url(&matched.folder).len()).collect();
        for Candidate { file, path, state } in std::mem::take(&mut self.taken) {
            self.counts.new += u64::from(state != State::Changed);
            all[path as usize].files.push(file.named_from(starts[path as usize]));
        }
        all.iter_mut().for_each(Matched::sort);
    }
}

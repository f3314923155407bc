//! Where the journal's pieces lie in the ledger, and when they go. What a piece holds is the task's business.
//!
//! Its writes are not fenced, since a reply that comes after the job has failed has been paid for all the same.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt};
use mapjob_model::{Error, Extent, InputSplit, Result};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::ledger::{Ledger, Owner, decode, encode};
use crate::output::Destination;

pub(crate) const ROOT: &str = "journal/";
/// The next incremental run cuts its splits anew. So each folder has a record here of the input that it is about.
const INPUTS: &str = "journal/inputs/";
const READS_AT_ONCE: usize = 16;
const COPIES_AT_ONCE: usize = 4;

/// The journals that earlier incremental runs have left. A process reads their records once for all splits of its run.
#[derive(Default)]
pub struct EarlierJournals(OnceCell<Inputs>);

/// One split's journal.
pub struct JournalFolder {
    ledger: Arc<dyn Ledger>,
    owner: Arc<Owner>,
    id: FolderId,
    split: InputSplit,
    /// The folders of earlier runs that may hold replies for this split, the oldest first.
    inherited: BTreeSet<FolderId>,
    first_split: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FolderId {
    /// See [`Owner::journal_number`].
    run: u64,
    split: u32,
}

impl FolderId {
    fn of(name: &str) -> Option<Self> {
        let rest = name.strip_prefix(INPUTS).or(name.strip_prefix(ROOT))?;
        let (run, split) = rest.split('/').next()?.split_once('-')?;
        Some(Self { run: run.parse().ok()?, split: split.parse().ok()? })
    }

    fn pieces(self) -> String {
        format!("{ROOT}{}-{}/", self.run, self.split)
    }

    fn input(self) -> String {
        format!("{INPUTS}{}-{}", self.run, self.split)
    }
}

impl JournalFolder {
    pub async fn open(to: &Destination, number: u32, split: InputSplit, earlier: &EarlierJournals) -> Result<Self> {
        let ledger = to.output().ledger.clone();
        let owner = to.ledger.owner.clone();
        let id = FolderId { run: owner.journal_number(), split: number };
        let inputs = earlier.0.get_or_try_init(|| Inputs::read(&*ledger, &owner.run, id.run)).await?;
        let inherited = inputs.about(&split.extent);
        let first = inherited.iter().find(|id| inputs.has_cut(**id, &split.extent));
        let first_split = first.map_or(number, |first| first.split);
        Ok(Self { ledger, owner, id, split, inherited, first_split })
    }

    /// The number of the first incremental run that has left a journal of this input, or else that of this run.
    pub fn first_run(&self) -> u64 {
        self.inherited.first().unwrap_or(&self.id).run
    }

    /// Whether this is that run, so that the next one needs the folder even if it gets no piece.
    pub fn is_first_of_several(&self) -> bool {
        self.id.run > 0 && self.inherited.is_empty()
    }

    /// The number that the same split had in the first run that has left a journal of it.
    pub fn first_split(&self) -> u32 {
        self.first_split
    }

    /// The names of the pieces that may hold replies for this split, those that earlier runs have left included.
    pub async fn pieces(&self) -> Result<Vec<String>> {
        let mut pieces = Vec::new();
        for id in self.inherited.iter().chain([&self.id]) {
            pieces.extend(self.ledger.names(&self.owner.run, &id.pieces()).await?);
        }
        Ok(pieces)
    }

    /// `None` if it is gone or damaged.
    pub async fn read(&self, name: &str) -> Result<Option<String>> {
        Ok(self.ledger.get(&self.owner.run, name).await?.and_then(|bytes| decode(name, &bytes).ok()))
    }

    /// It comes before an attempt's first piece.
    pub async fn create(&self) -> Result<()> {
        self.put(&self.id.input(), encode(&self.split)?).await
    }

    pub async fn write(&self, piece: &str) -> Result<()> {
        self.put(&format!("{}{:016x}", self.id.pieces(), fastrand::u64(..)), encode(&piece)?).await
    }

    async fn put(&self, name: &str, value: Bytes) -> Result<()> {
        self.ledger.put_unfenced(&self.owner.run, name, value).await
    }

    /// Whether the run has been replaced, or has been trimmed since all of it is committed.
    pub async fn has_lost_its_run(&self) -> Result<bool> {
        Ok(self.ledger.owner_of(&self.owner.run).await?.is_none_or(|owner| owner.summary.is_some()))
    }

    pub async fn remove(&self) -> Result<()> {
        let mut names = self.ledger.names(&self.owner.run, &self.id.pieces()).await?;
        names.push(self.id.input());
        self.ledger.delete(&self.owner.run, &names).await
    }
}

/// Removes what a closed run's journal, or an earlier run's, holds of any but the splits that were given up on.
pub(crate) async fn sweep(closed: &Destination, gaps: &[u32]) -> Result<()> {
    let ledger = closed.output().ledger.clone();
    let owner = &closed.ledger.owner;
    let run = owner.journal_number();
    let mut names = ledger.names(&owner.run, ROOT).await?;
    let mut needed: BTreeSet<_> = gaps.iter().map(|&split| FolderId { run, split }).collect();
    if !gaps.is_empty() && names.iter().filter_map(|name| FolderId::of(name)).any(|id| id.run < run) {
        let inputs = Inputs::read(&*ledger, &owner.run, run).await?;
        for &gap in gaps {
            needed.extend(inputs.about(&closed.split(gap).await?.extent));
        }
    }
    names.retain(|name| FolderId::of(name).is_some_and(|id| id.run <= run && !needed.contains(&id)));
    ledger.delete(&owner.run, &names).await
}

/// Moves the journal of the run `from`, which has ended with no commit, to the run `to`.
pub(crate) async fn adopt(ledger: &dyn Ledger, from: &str, to: &str) -> Result<()> {
    let names = ledger.names(from, ROOT).await?;
    let copy = |name: String| async move {
        match ledger.get(from, &name).await? {
            Some(record) => ledger.put_unfenced(to, &name, record).await,
            None => Ok(()),
        }
    };
    futures::stream::iter(names.clone()).map(copy).buffer_unordered(COPIES_AT_ONCE).try_collect::<()>().boxed().await?;
    ledger.delete(from, &names).await
}

/// The input of each journal that a run before this one has left, with that run's number, the oldest first.
pub(crate) async fn inputs_before(ledger: &dyn Ledger, run: &str, number: u64) -> Result<Vec<(u64, Extent)>> {
    let inputs = Inputs::read(ledger, run, number).await?;
    Ok(inputs.extents.into_iter().map(|(id, extent)| (id.run, extent)).collect())
}

/// What the folders of earlier runs are about.
#[derive(Default)]
struct Inputs {
    extents: BTreeMap<FolderId, Extent>,
    /// The folders of each of the [`subjects`], with the part of it that they cover.
    by_subject: HashMap<String, Vec<(FolderId, Part)>>,
    /// A folder whose record cannot be read may be about any split.
    unknown: BTreeSet<FolderId>,
}

impl Inputs {
    async fn read(ledger: &dyn Ledger, run: &str, before: u64) -> Result<Self> {
        let mut inputs = Self::default();
        if before == 0 {
            return Ok(inputs);
        }
        let names = ledger.names(run, INPUTS).await?;
        let ids: Vec<_> = names.iter().filter_map(|name| FolderId::of(name)).filter(|id| id.run < before).collect();
        let read = |id: FolderId| async move { Ok::<_, Error>((id, ledger.get(run, &id.input()).await?)) };
        let mut records = futures::stream::iter(ids).map(read).buffer_unordered(READS_AT_ONCE).boxed();
        while let Some((id, record)) = records.try_next().await? {
            let Some(split) = record.and_then(|bytes| decode::<InputSplit>(&id.input(), &bytes).ok()) else {
                inputs.unknown.insert(id);
                continue;
            };
            for (subject, part) in subjects(&split.extent) {
                inputs.by_subject.entry(subject).or_default().push((id, part));
            }
            inputs.extents.insert(id, split.extent);
        }
        Ok(inputs)
    }

    fn about(&self, extent: &Extent) -> BTreeSet<FolderId> {
        let mut found = self.unknown.clone();
        for (subject, part) in subjects(extent) {
            let folders = self.by_subject.get(&subject).into_iter().flatten();
            found.extend(folders.filter(|(_, other)| part.may_overlap(other)).map(|(id, _)| *id));
        }
        found
    }

    fn has_cut(&self, id: FolderId, extent: &Extent) -> bool {
        self.extents.get(&id).is_some_and(|own| subjects(own) == subjects(extent))
    }
}

#[derive(PartialEq)]
enum Part {
    Whole,
    Bytes(Range<u64>),
    /// The cursor value up to which a run read, and the keys between which the split lies.
    Rows {
        high: String,
        keys: String,
    },
}

impl Part {
    fn may_overlap(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Bytes(one), Self::Bytes(other)) => one.start < other.end && other.start < one.end,
            // Only a table's reader can compare keys, but the splits of one cursor window are apart.
            (Self::Rows { high, keys }, Self::Rows { high: other_high, keys: other_keys }) => {
                high.is_empty() || high != other_high || keys == other_keys
            }
            _ => true,
        }
    }
}

/// What a split reads of: files, a listed split, or the rows above one mark. A row that comes again above a later mark
/// has changed, and no reply of before stands for it.
fn subjects(extent: &Extent) -> Vec<(String, Part)> {
    match extent {
        Extent::Files(files) => files.iter().map(|file| (file.path.clone(), Part::Bytes(file.range()))).collect(),
        Extent::Custom(_) => vec![(extent.listed().map(|split| split.id).unwrap_or_default(), Part::Whole)],
        Extent::Table(range) => {
            let text = |pointer| range.bounds.pointer(pointer).map(Value::to_string).unwrap_or_default();
            let keys = format!("{}..{}", text("/from"), text("/to"));
            vec![(text("/window/low"), Part::Rows { high: text("/window/high"), keys })]
        }
    }
}

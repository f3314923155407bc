//! The files of earlier runs that a folder holds, as a publication finds them.
//!
//! The list is stored before the decision, which names it. So whoever finishes the publication removes the same files,
//! and need not read the earlier runs' records while readers wait.

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;

use mapjob_connectors::{Listed, Store};
use mapjob_model::Result;
use serde::{Deserialize, Serialize};

use crate::ledger::{FolderLedger, InventoryId, RunLedger};
use crate::output::committer::{CommittedFile, Replaced, ReplacedPartition};
use crate::output::names::with_its_folders;

/// The start of the names of its records.
pub const FOLDER: &str = "inventory/";
const FILES_PER_CHUNK: usize = if cfg!(test) { 3 } else { 10_000 };

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OldFile {
    pub name: Box<str>,
    pub bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<u64>,
    /// For a file of bad records: its folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<Box<str>>,
    /// Whether it stays, unless the run writes its partition.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_stay: bool,
    /// Whether someone has deleted it already.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_deleted: bool,
}

#[derive(Default)]
pub struct Inventory(pub Vec<OldFile>);

fn partition_of(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn sum(files: &[&OldFile]) -> Replaced {
    Replaced {
        files: files.len() as u64,
        bytes: Some(files.iter().map(|file| file.bytes).sum()),
        records: files.iter().map(|file| file.records.or((file.bytes == 0).then_some(0))).sum(),
        ..Replaced::default()
    }
}

fn chunk_name(id: u32, chunk: u32) -> String {
    format!("{FOLDER}{id:08x}/{chunk:05}")
}

impl Inventory {
    /// Those of the `recorded` files that the folder holds, each once. Several records may name one, with the size and
    /// the count that it had then.
    pub async fn of(folder: &dyn Store, mut recorded: Vec<OldFile>) -> Result<Self> {
        recorded.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        let mut sizes: BTreeMap<usize, u64> = BTreeMap::new();
        let mut visit = |entry| match entry {
            Listed::Folder(key) => ControlFlow::Continue(key != FolderLedger::ROOT),
            Listed::Object(object) => {
                let first = recorded.partition_point(|file| *file.name < *object.key);
                let mut named = (first..recorded.len()).take_while(|&place| *recorded[place].name == *object.key);
                let best = named.clone().find(|&place| recorded[place].bytes == object.size).or_else(|| named.next());
                sizes.extend(best.map(|place| (place, object.size)));
                ControlFlow::Continue(true)
            }
        };
        if !recorded.is_empty() {
            folder.list("", &mut visit).await?;
        }
        let mut places = 0..;
        recorded.retain_mut(|file| {
            let size = places.next().and_then(|place| sizes.get(&place));
            file.bytes = size.copied().unwrap_or_default();
            size.is_some() || file.folder.is_some()
        });
        Ok(Self(recorded))
    }

    /// The files of the output itself.
    pub fn parts(&self) -> impl Iterator<Item = &OldFile> {
        self.0.iter().filter(|file| file.folder.is_none() && !file.is_deleted)
    }

    /// Tells of a file whether it stays beside the `written` ones.
    pub fn stays<'a>(written: &'a [CommittedFile]) -> impl Fn(&OldFile) -> bool + use<'a> {
        let partitions: HashSet<&str> = written.iter().map(|file| partition_of(&file.name)).collect();
        move |file| file.may_stay && !partitions.contains(partition_of(&file.name))
    }

    /// An old part that has the name of a folder of the `written` ones, or lies in a folder that has the name of one.
    pub fn obstacle(&self, written: &[CommittedFile]) -> Option<&OldFile> {
        let names: HashSet<&str> = written.iter().map(|file| &*file.name).collect();
        let folders: HashSet<&str> = written.iter().flat_map(|file| with_its_folders(&file.name).skip(1)).collect();
        let is_below_one = |name| with_its_folders(name).skip(1).any(|folder| names.contains(folder));
        self.parts().find(|file| folders.contains(&*file.name) || is_below_one(&file.name))
    }

    /// The sum of the parts that do not stay.
    pub fn replaced(&self, stays: impl Fn(&OldFile) -> bool) -> Replaced {
        let (kept, going): (Vec<_>, Vec<_>) = self.parts().partition(|file| stays(file));
        Replaced { kept_files: kept.len() as u64, ..sum(&going) }
    }

    /// The partitions whose parts the `written` ones replace. None if those are all of one, since the totals say that.
    pub fn replaced_partitions<'a>(&self, written: &'a [CommittedFile]) -> Vec<ReplacedPartition<'a>> {
        let mut partitions: BTreeMap<&str, (ReplacedPartition<'a>, Vec<&OldFile>)> = BTreeMap::new();
        for file in written {
            let name = partition_of(&file.name);
            let (partition, _) = partitions.entry(name).or_default();
            partition.name = name;
            partition.records += file.records;
            partition.bytes += file.bytes;
        }
        if partitions.len() < 2 {
            return Vec::new();
        }
        for file in self.parts() {
            if let Some((_, old)) = partitions.get_mut(partition_of(&file.name)) {
                old.push(file);
            }
        }
        let replaced = partitions.into_values().filter(|(_, old)| !old.is_empty());
        replaced.map(|(partition, old)| ReplacedPartition { replaced: sum(&old), ..partition }).collect()
    }

    pub async fn store(&self, ledger: &RunLedger) -> Result<InventoryId> {
        let mut stored = InventoryId { id: fastrand::u32(..), chunks: 0 };
        for files in self.0.chunks(FILES_PER_CHUNK) {
            ledger.write(&chunk_name(stored.id, stored.chunks), &files).await?;
            stored.chunks += 1;
        }
        Ok(stored)
    }

    pub async fn load(ledger: &RunLedger, stored: InventoryId) -> Result<Self> {
        let mut all = Vec::new();
        for chunk in 0..stored.chunks {
            all.extend(ledger.read_existing::<Vec<OldFile>>(&chunk_name(stored.id, chunk)).await?);
        }
        Ok(Self(all))
    }
}

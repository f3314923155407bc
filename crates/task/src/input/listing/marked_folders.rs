//! Refusing the files of a table, or of another program's job that has not finished.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use futures::{StreamExt, TryStreamExt};
use mapjob_commit::is_bad_records_name;
use mapjob_connectors::Store;
use mapjob_mapper::internal::lock;
use mapjob_model::{Reason, Result, clip_start};

use super::filter::Filter;
use super::markers::{Marker, is_iceberg_metadata};
use super::matched::Matched;

const REQUESTS_AT_ONCE: usize = 16;
/// One page of a listing.
const PAGE: usize = 1000;

/// The marked folders that lie above the paths, where no walk sees their markers. Each folder is asked about once.
#[derive(Default)]
pub(super) struct TablesAbove {
    found: Mutex<HashMap<String, Vec<Marker>>>,
    /// The URLs of the folders in which the job's keys may not look for a ledger.
    closed: Mutex<HashSet<String>>,
}

impl TablesAbove {
    /// Asks about the folders above `folder`, and `with_own` about that one too. It runs beside the walk, so that
    /// planning does not wait for it.
    pub async fn look_above(&self, store: &dyn Store, folder: &str, with_own: bool) -> Result<()> {
        let mut questions = Vec::new();
        for root in roots(folder).filter(|root| with_own || root.len() < folder.len()) {
            if let Entry::Vacant(entry) = lock(&self.found).entry(store.url(root)) {
                entry.insert(Vec::new());
                questions.push(self.look_at(store, root));
            }
        }
        futures::future::try_join_all(questions).await.map(drop)
    }

    async fn look_at(&self, store: &dyn Store, root: &str) -> Result<()> {
        let mut possible = vec![Marker::MapJobLedger];
        let mut are_seen = false;
        if !is_partition(root) {
            match store.few_folders(root).await {
                Ok(Some(folders)) => {
                    let is_there = |marker: &Marker| folders.contains(&format!("{root}{}/", marker.folder()));
                    possible = Marker::ALL.into_iter().filter(is_there).collect();
                    are_seen = true;
                }
                Ok(None) => possible = Marker::ALL.to_vec(),
                Err(error) if error.reason == Reason::AccessDenied => {}
                Err(error) => return Err(error),
            }
        }
        let answers = futures::future::join_all(possible.iter().map(|marker| probe(store, root, *marker))).await;
        for (marker, answer) in possible.into_iter().zip(answers) {
            let is_closed = marker == Marker::MapJobLedger && is_denied(&answer);
            if unless_denied(answer)? || is_closed && are_seen {
                lock(&self.found).entry(store.url(root)).or_default().push(marker);
            } else if is_closed {
                lock(&self.closed).insert(store.url(root));
            }
        }
        Ok(())
    }

    /// The URL of the output that holds the file at `key`, if the job's keys hide its ledger and the file itself says that
    /// a MapJob wrote it.
    pub async fn closed_output(&self, store: &dyn Store, key: &str) -> Result<Option<String>> {
        let (folder, name) = key.split_at(key.rfind('/').map_or(0, |slash| slash + 1));
        let is_closed = |root: &&str| !lies_aside(folder, root) && lock(&self.closed).contains(&store.url(root));
        let closed: Vec<&str> = roots(folder).filter(is_closed).collect();
        if closed.is_empty() || is_bad_records_name(name) || !unless_denied(store.was_staged(key).await)? {
            return Ok(None);
        }
        // A partition may be an output of its own.
        for root in closed[1..].iter().rev() {
            if unless_denied(store.head(&format!("{root}_SUCCESS")).await.map(|found| found.is_some()))? {
                return Ok(Some(store.url(root)));
            }
        }
        Ok(Some(store.url(closed[0])))
    }

    /// The URLs of those of `folder` and above it that have a MapJob's ledger, each with whether `folder` lies aside from
    /// its partitions.
    pub fn ledgers(&self, store: &dyn Store, folder: &str) -> Vec<(String, bool)> {
        let mut all: Vec<_> = roots(folder).map(|root| (store.url(root), lies_aside(folder, root))).collect();
        all.retain(|(url, _)| lock(&self.found).get(url).is_some_and(|found| found.contains(&Marker::MapJobLedger)));
        all
    }
}

/// The keys of a folder and of all above it. A bucket's top is the empty key.
fn roots(folder: &str) -> impl Iterator<Item = &str> {
    let top = (!folder.starts_with('/')).then_some("");
    top.into_iter().chain(folder.match_indices('/').map(|(slash, _)| &folder[..=slash]))
}

/// Whether `folder` is neither `root` nor one of its partitions.
fn lies_aside(folder: &str, root: &str) -> bool {
    !folder[root.len()..].split_terminator('/').all(|part| part.contains('='))
}

/// A folder such as `day=1/` lies within a table, and a job may have thousands of them in its paths. It may be one
/// MapJob's whole output.
fn is_partition(root: &str) -> bool {
    root.rsplit('/').nth(1).is_some_and(|name| name.contains('='))
}

/// A folder that may have a marker, and from which a path takes files.
struct Candidate<'a> {
    path: &'a str,
    store: &'a dyn Store,
    /// The folder's key.
    root: String,
    marker: Marker,
    is_proven: bool,
}

/// Refuses files that lie in a marked folder, and returns notes on those that are read all the same.
pub(super) async fn check(
    paths: &[String],
    all: &[Matched],
    filter: &Filter,
    tables: &TablesAbove,
) -> Result<Vec<String>> {
    let mut asked = HashSet::new();
    let candidates = paths.iter().zip(all).flat_map(|(path, matched)| candidates(path, matched, tables));
    // A MapJob's output is read through its ledger.
    let candidates = candidates.filter(|one| one.marker != Marker::MapJobLedger);
    let candidates = candidates.filter(|one| asked.insert((one.store.url(&one.root), one.marker)));
    let candidates: Vec<_> = candidates.collect();
    let answers = futures::stream::iter(0..candidates.len()).map(|at| confirm(&candidates[at]));
    let answers: Vec<bool> = answers.buffered(REQUESTS_AT_ONCE).try_collect().await?;

    let mut notes = Vec::new();
    let mut noted = HashSet::new();
    for (Candidate { path, store, root, marker, .. }, _) in candidates.iter().zip(answers).filter(|(_, holds)| *holds) {
        let url = store.url(root);
        if !filter.excludes_by_name(&url, marker.folder()) {
            return Err(marker.refusal(path, &url));
        }
        let (what, fault) = marker.meaning();
        let note = format!("{} is {what}, and is read as it is: {fault}", clip_start(&url, 300));
        // One note stands for all folders of its kind, of which there may be thousands.
        if noted.insert(*marker) {
            notes.push(note);
        }
    }
    Ok(notes)
}

/// The marked folders, in a walk or above it, from which it takes files.
fn candidates<'a>(path: &'a str, matched: &'a Matched, tables: &TablesAbove) -> Vec<Candidate<'a>> {
    let Matched { store, folder, markers, .. } = matched;
    let mut above = Vec::new();
    for root in roots(folder).filter(|_| markers.is_walked) {
        let mut found = lock(&tables.found).get(&store.url(root)).cloned().unwrap_or_default();
        // A job writes only into its folder and its partitions, so its marker says nothing of other folders there.
        if lies_aside(folder, root) {
            found.retain(|marker| !marker.is_of_a_job());
        }
        above.extend(found.into_iter().map(|marker| (root.to_owned(), marker, "", true)));
    }
    let seen = markers
        .seen
        .iter()
        .map(|(root, marker)| (format!("{folder}{root}"), *marker, root.as_str(), marker.is_its_own_proof()));
    let candidate = |(root, marker, relative, is_proven): (String, Marker, &str, bool)| {
        let files = matched.files_from(relative);
        // The log itself may be read, by a path that spells it out.
        let log = format!("{root}{}/", marker.folder());
        let reads_log = path.split('/').any(|part| part == marker.folder())
            && files.iter().all(|file| format!("{folder}{}", file.name()).starts_with(&log));
        (!files.is_empty() && !reads_log).then_some(Candidate { path, store: &**store, root, marker, is_proven })
    };
    above.into_iter().chain(seen).filter_map(candidate).collect()
}

async fn confirm(candidate: &Candidate<'_>) -> Result<bool> {
    Ok(candidate.is_proven || unless_denied(probe(candidate.store, &candidate.root, candidate.marker).await)?)
}

/// A job's keys may allow it to list only its own prefix, so a refusal means that nothing is known.
fn unless_denied(answer: Result<bool>) -> Result<bool> {
    if is_denied(&answer) { Ok(false) } else { answer }
}

fn is_denied(answer: &Result<bool>) -> bool {
    answer.as_ref().is_err_and(|error| error.reason == Reason::AccessDenied)
}

/// Whether the folder `root` is what `marker` stands for.
async fn probe(store: &dyn Store, root: &str, marker: Marker) -> Result<bool> {
    let folder = format!("{root}{}/", marker.folder());
    match marker {
        Marker::Delta | Marker::Hudi | Marker::SparkStream => store.has_folder(&folder).await,
        Marker::Iceberg => {
            // Versions are named `00001-…` or `v1…`, and thousands of manifests may come before them.
            for start in ["", "0", "v"] {
                let keys = store.first_keys(&format!("{folder}{start}"), PAGE).await?;
                let is_table = keys.iter().any(|key| is_iceberg_metadata(&key[folder.len()..]));
                if is_table || start.is_empty() && keys.len() < PAGE {
                    return Ok(is_table);
                }
            }
            Ok(false)
        }
        // A folder of bad records has `_mapjob/` too, but no owner.
        Marker::MapJobLedger => store.has_folder(&format!("{folder}owner/")).await,
        Marker::HadoopAttempts => {
            Ok(store.has_folder(&folder).await? && store.head(&format!("{root}_SUCCESS")).await?.is_none())
        }
    }
}

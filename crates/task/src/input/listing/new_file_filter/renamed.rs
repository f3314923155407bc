//! A file that was read may come back under a wholly new name: with the size and the ETag that it had, or at least with
//! its first records.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use futures::{StreamExt, TryStreamExt};
use mapjob_commit::{Done, MappedFile, Openings, StoredFile, Stores, digest};
use mapjob_connectors::Location;
use mapjob_model::Result;

use crate::input::listing::matched::File;

/// Each look for an object is a request, and an input may have any number of equal ones. So beyond one for each new
/// object, only this many with its contents are looked for.
const MOST_EQUAL_OBJECTS: usize = 16;

/// The new files that are alike.
#[derive(Default)]
struct Equals {
    /// The places of those that have no earlier name yet.
    places: Vec<usize>,
    looks: usize,
}

/// A new file's place, with the URL and the record of a file that was mapped and is gone.
pub struct Pair {
    pub place: usize,
    pub url: String,
    pub mapped: MappedFile,
}

/// Finds the earlier names of new files. A file that is gone is paired with at most one.
pub struct Search<'a> {
    pub done: &'a Done,
    pub stores: &'a Stores,
    pub openings: Openings,
    /// With this, a file whose name another has taken does not count, since its records leave the output.
    pub replaces_changed: bool,
    pub paired: HashSet<String>,
}

impl Search<'_> {
    pub async fn by_version(&mut self, new: Vec<(usize, &File)>) -> Result<Vec<Pair>> {
        let mut equals = HashMap::<_, Equals>::new();
        for (place, file) in new.into_iter().filter(|(_, file)| !file.etag().is_empty()) {
            equals.entry((file.size, file.etag().to_owned())).or_default().places.push(place);
        }
        self.pair(equals, |mapped| Some((mapped.size, mapped.etag.clone()))).await
    }

    /// Reads the starts of the `new` files. Returns the pairs, and what [`mapjob_commit::Increment::first_records`] holds.
    pub async fn by_first_records(&mut self, new: Vec<(usize, &File)>) -> Result<(Vec<Pair>, Vec<(u64, u64)>)> {
        let known = if new.is_empty() { Vec::new() } else { self.mapped_starts().await? };
        let new = &new;
        let stores = self.stores;
        let openings = &self.openings;
        let read = |at: usize| async move {
            let file = new[at].1;
            let stored = StoredFile::at(stores, file.name(), file.size, file.etag()).await?;
            openings.read(stored).await.map(|first| (at, first))
        };
        let mut opened = futures::stream::iter(0..new.len()).map(read).buffered(Openings::AT_ONCE);
        let mut starts = Vec::new();
        let mut equals = HashMap::<_, Equals>::new();
        while let Some((at, first)) = opened.try_next().await? {
            let Some(first) = first else { continue };
            let (place, file) = new[at];
            starts.push((digest::number(file.name()), first.digest()));
            for start in first.earlier_digests().filter(|start| known.binary_search(start).is_ok()) {
                equals.entry(start).or_default().places.push(place);
            }
        }
        drop(opened);
        Ok((self.pair(equals, |mapped| mapped.first_records).await?, starts))
    }

    /// The digests of the first records of all files that were mapped, sorted.
    async fn mapped_starts(&self) -> Result<Vec<u64>> {
        let mut starts = Vec::new();
        let mut pages = self.done.inputs();
        while let Some(page) = pages.try_next().await? {
            starts.extend(page.into_iter().filter_map(|(_, mapped)| mapped.first_records));
        }
        starts.sort_unstable();
        Ok(starts)
    }

    /// Reads through the history for files that are gone, and whose key is among the `equals`.
    async fn pair<K: Eq + Hash>(
        &mut self,
        mut equals: HashMap<K, Equals>,
        key_of: fn(&MappedFile) -> Option<K>,
    ) -> Result<Vec<Pair>> {
        let Self { done, stores, replaces_changed, .. } = *self;
        let mut pairs = Vec::new();
        let mut paired_places = HashSet::new();
        let mut pages = done.inputs();
        while !equals.is_empty()
            && let Some(page) = pages.try_next().await?
        {
            let mut suspects = Vec::new();
            for (url, mapped) in page {
                let Some(equal) = key_of(&mapped).and_then(|key| equals.get_mut(&key)) else { continue };
                if equal.looks < equal.places.len() + MOST_EQUAL_OBJECTS && !self.paired.contains(&url) {
                    equal.looks += usize::from(Location::parse(&url)?.is_remote());
                    suspects.push((url, mapped));
                }
            }
            let look = |(url, mapped): (String, MappedFile)| async move {
                let has_changed = |now: StoredFile| (now.object.size, &now.object.etag) != (mapped.size, &mapped.etag);
                let is_gone =
                    StoredFile::find(stores, &url).await?.is_none_or(|now| has_changed(now) && !replaces_changed);
                Result::<_>::Ok(is_gone.then_some((url, mapped)))
            };
            let gone: Vec<_> =
                futures::stream::iter(suspects).map(look).buffered(Openings::AT_ONCE).try_collect().await?;
            for (url, mapped) in gone.into_iter().flatten() {
                let Some(key) = key_of(&mapped) else { continue };
                let Some(equal) = equals.get_mut(&key) else { continue };
                // A file that is paired needs no more looks.
                equal.looks = equal.looks.saturating_sub(1);
                let place = std::iter::from_fn(|| equal.places.pop()).find(|place| paired_places.insert(*place));
                if equal.places.is_empty() {
                    equals.remove(&key);
                }
                if let Some(place) = place {
                    self.paired.insert(url.clone());
                    pairs.push(Pair { place, url, mapped });
                }
            }
        }
        Ok(pairs)
    }
}

//! A map from text to JSON that is too large to hold: sorted pages in the ledger, and an index of their first keys.
//!
//! A change writes new copies of the pages that it touches, so whoever holds an older index still reads a whole map.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use mapjob_model::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::pages::Pages;
use crate::ledger::{damaged, decode, encode};

/// A page that grows past this is divided. Tests divide at a few entries.
const PAGE_BYTES: usize = if cfg!(test) { 300 } else { 512 << 10 };
const PAGES_AT_ONCE: usize = 4;

/// Which map a page belongs to. Its name tells, so that the pages of outputs can be found with no index.
#[derive(Clone, Copy)]
pub enum Kind {
    Inputs,
    Outputs,
    Gaps,
}

impl Kind {
    fn word(self) -> &'static str {
        match self {
            Self::Inputs => "inputs",
            Self::Outputs => "outputs",
            Self::Gaps => "gaps",
        }
    }

    pub fn has_page(self, name: &str) -> bool {
        name.split('-').nth(1) == Some(self.word())
    }
}

/// Each page's first key and name, in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SortedMap(Vec<(String, String)>);

#[derive(Serialize, Deserialize)]
struct Page<'a> {
    /// What all its keys start with.
    prefix: String,
    #[serde(borrow)]
    entries: Vec<Entry<'a>>,
}

/// The rest of a key, and its value.
#[derive(Serialize, Deserialize)]
struct Entry<'a>(#[serde(borrow)] Cow<'a, str>, #[serde(borrow)] &'a RawValue);

/// The keys and values of the page that is stored as `bytes`.
pub fn entries_of<V: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<Vec<(String, V)>> {
    let Page { prefix, entries } = decode(name, bytes)?;
    entries.into_iter().map(|Entry(rest, value)| Ok((format!("{prefix}{rest}"), parse(name, value)?))).collect()
}

fn parse<V: DeserializeOwned>(name: &str, value: &RawValue) -> Result<V> {
    serde_json::from_str(value.get()).map_err(|_| damaged(name))
}

impl SortedMap {
    pub fn page_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, name)| name.as_str())
    }

    pub fn first_key(&self) -> Option<&str> {
        self.0.first().map(|(key, _)| key.as_str())
    }

    /// Calls `found` with the place and the value of each of the sorted `keys` that the map has.
    pub async fn look_up<V: DeserializeOwned>(
        &self,
        pages: &Pages,
        keys: &[&str],
        mut found: impl FnMut(usize, V) + Send,
    ) -> Result<()> {
        let fetch = |(page, places): (usize, Range<usize>)| async move {
            let name = &self.0[page].1;
            pages.get(name).await.map(|bytes| (name, bytes, places))
        };
        let mut fetched = futures::stream::iter(self.divide(keys)).map(fetch).buffered(PAGES_AT_ONCE);
        while let Some((name, bytes, places)) = fetched.try_next().await? {
            let Page { prefix, entries } = decode(name, &bytes)?;
            let mut entries = entries.iter().peekable();
            for place in places {
                let Some(rest) = keys[place].strip_prefix(&prefix) else { continue };
                while entries.next_if(|entry| *entry.0 < *rest).is_some() {}
                if let Some(Entry(_, value)) = entries.peek().filter(|entry| entry.0 == rest) {
                    found(place, parse(name, value)?);
                }
            }
        }
        Ok(())
    }

    /// The entries in order, a page at a time.
    pub fn by_page<'a, V: DeserializeOwned + Send + 'a>(
        &'a self,
        pages: &'a Pages,
    ) -> BoxStream<'a, Result<Vec<(String, V)>>> {
        let read = move |page: usize| async move {
            let name = &self.0[page].1;
            entries_of(name, &pages.get(name).await?)
        };
        futures::stream::iter(0..self.0.len()).map(read).buffered(PAGES_AT_ONCE).boxed()
    }

    pub async fn all<V: DeserializeOwned + Send>(&self, pages: &Pages) -> Result<Vec<(String, V)>> {
        self.by_page(pages).try_concat().await
    }

    /// Adds the entries, in place of any with their keys.
    pub async fn insert<V: Serialize + Sync>(
        &mut self,
        pages: &Pages,
        kind: Kind,
        entries: &BTreeMap<String, V>,
    ) -> Result<()> {
        let (keys, values): (Vec<&str>, Vec<&V>) = entries.iter().map(|(key, value)| (key.as_str(), value)).unzip();
        let (keys, values, index) = (&keys, &values, &self.0);
        let rewrite = |(page, places): (usize, Range<usize>)| async move {
            let mut merged = BTreeMap::new();
            if let Some((_, name)) = index.get(page) {
                merged.extend(entries_of::<Box<RawValue>>(name, &pages.get(name).await?)?);
            }
            for place in places {
                let value = serde_json::value::to_raw_value(values[place]).map_err(std::io::Error::from)?;
                merged.insert(keys[place].to_owned(), value);
            }
            write(pages, kind, merged.into_iter().collect()).await.map(|written| (page, written))
        };
        let touched = if index.is_empty() { vec![(0, 0..keys.len())] } else { self.divide(keys) };
        let rewritten: Vec<_> =
            futures::stream::iter(touched).map(rewrite).buffered(PAGES_AT_ONCE).try_collect().await?;
        for (page, written) in rewritten.into_iter().rev() {
            self.0.splice(page..self.0.len().min(page + 1), written);
        }
        Ok(())
    }

    /// Stores each page of an earlier epoch under a new name.
    pub async fn renew(&mut self, pages: &Pages, kind: Kind) -> Result<()> {
        let index = &self.0;
        let copy = |page: usize| async move {
            let (first, name) = index[page].clone();
            let name = if pages.is_new(&name) { name } else { pages.add(kind.word(), pages.get(&name).await?).await? };
            Result::<_>::Ok((first, name))
        };
        self.0 = futures::stream::iter(0..index.len()).map(copy).buffered(PAGES_AT_ONCE).try_collect().await?;
        Ok(())
    }

    /// Each page in which some of the sorted `keys` belong, with their places.
    fn divide(&self, keys: &[&str]) -> Vec<(usize, Range<usize>)> {
        let (mut shares, mut start) = (Vec::new(), 0);
        for page in 0..self.0.len() {
            let next = self.0.get(page + 1).map(|(first, _)| first.as_str());
            let end = start + keys[start..].partition_point(|key| next.is_none_or(|next| *key < next));
            shares.extend((start < end).then_some((page, start..end)));
            start = end;
        }
        shares
    }
}

/// Stores sorted entries as pages of about equal size, and returns their part of the index.
async fn write(pages: &Pages, kind: Kind, entries: Vec<(String, Box<RawValue>)>) -> Result<Vec<(String, String)>> {
    let size = |(key, value): &(String, Box<RawValue>)| key.len() + value.get().len();
    let total: usize = entries.iter().map(size).sum();
    let share = total.div_ceil(total.div_ceil(PAGE_BYTES).max(1));
    let (mut cuts, mut start, mut filled) = (Vec::new(), 0, 0);
    for (place, entry) in entries.iter().enumerate() {
        filled += size(entry);
        if filled >= share || place + 1 == entries.len() {
            cuts.push(start..place + 1);
            (start, filled) = (place + 1, 0);
        }
    }
    let entries = &entries;
    let store = |cut: Range<usize>| async move {
        let (first, last) = (&entries[cut.start].0, &entries[cut.end - 1].0);
        let shared = first.floor_char_boundary(first.bytes().zip(last.bytes()).take_while(|(a, b)| a == b).count());
        let entries = entries[cut].iter().map(|(key, value)| Entry(key[shared..].into(), value)).collect();
        let page = encode(&Page { prefix: first[..shared].into(), entries })?;
        pages.add(kind.word(), page).await.map(|name| (first.clone(), name))
    };
    futures::stream::iter(cuts).map(store).buffered(PAGES_AT_ONCE).try_collect().await
}

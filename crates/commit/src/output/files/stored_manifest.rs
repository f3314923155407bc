//! Reading `_SUCCESS` back. It may list a million parts, so it is read a line at a time.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read};

use mapjob_connectors::{Object, Store};
use mapjob_model::Result;
use mapjob_model::status::IncrementalStatus;
use mapjob_model::task::JobId;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::output::names::{SUCCESS, is_named_as_part};

/// One of up to this size is fetched whole.
const SMALL: u64 = 1 << 20;
/// Only fields that are not needed here can be longer.
const LONGEST_LINE: u64 = 64 << 10;

#[derive(Default)]
pub struct StoredManifest {
    pub job: JobId,
    /// The number of its incremental run. A plain run, which they may go on from, has 0.
    pub run: u64,
    /// The latest of the owners whose splits it has, by [`crate::ledger::Owner::since`].
    pub last_mapper: u64,
    pub parts: Names,
    /// Whether it holds a mapper's text, as early releases wrote it. That may have a secret in it.
    pub has_mapper_text: bool,
    /// The parts that its reader has asked for by name.
    picked: Vec<Box<str>>,
}

/// A set of file names, at eight bytes each.
#[derive(Default)]
pub struct Names {
    hashes: Vec<u64>,
    /// Whether any is named as a part is, and not by the user.
    pub has_parts: bool,
}

impl Names {
    pub fn push(&mut self, name: &str) {
        self.has_parts |= is_named_as_part(name);
        self.hashes.push(hash(name));
    }

    /// It comes between the last [`Self::push`] and the first [`Self::contains`].
    pub fn sort(&mut self) {
        self.hashes.sort_unstable();
        self.hashes.shrink_to_fit();
    }

    pub fn contains(&self, name: &str) -> bool {
        self.hashes.binary_search(&hash(name)).is_ok()
    }
}

fn hash(name: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish()
}

#[derive(Deserialize)]
struct Part {
    name: Box<str>,
}

impl StoredManifest {
    /// `None` if the folder has no `_SUCCESS`, or no MapJob wrote it.
    pub async fn find(folder: &dyn Store) -> Result<Option<Self>> {
        let Some(success) = folder.head(SUCCESS).await? else { return Ok(None) };
        Self::read(folder, &success).await
    }

    /// `None` if the `_SUCCESS` is gone, or no MapJob wrote it.
    pub async fn read(folder: &dyn Store, success: &Object) -> Result<Option<Self>> {
        Self::read_picking(folder, success, |_| false).await
    }

    /// The names of the parts that the folder's `_SUCCESS` lists, and for which `is_wanted` holds.
    pub async fn parts_where(
        folder: &dyn Store,
        is_wanted: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<Vec<Box<str>>> {
        let Some(success) = folder.head(SUCCESS).await? else { return Ok(Vec::new()) };
        Ok(Self::read_picking(folder, &success, is_wanted).await?.map(|manifest| manifest.picked).unwrap_or_default())
    }

    async fn read_picking(
        folder: &dyn Store,
        success: &Object,
        is_wanted: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<Option<Self>> {
        if success.size <= SMALL {
            return Ok(Self::parse(&*folder.get(&success.key).await?.unwrap_or_default(), is_wanted)?);
        }
        let reader = BufReader::new(folder.open(success, 0..success.size)?);
        Ok(tokio::task::spawn_blocking(|| Self::parse(reader, is_wanted)).await.map_err(io::Error::other)??)
    }

    fn parse(mut reader: impl BufRead, is_wanted: impl Fn(&str) -> bool) -> io::Result<Option<Self>> {
        let mut manifest = Self::default();
        let mut is_in_parts = false;
        let mut buffer = Vec::new();
        while reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut buffer)? > 0 {
            match buffer.trim_ascii_end() {
                b"\"parts\":[" => is_in_parts = true,
                b"]}" if is_in_parts => return Ok(Some(manifest)),
                line if is_in_parts => match value::<Part>(line, "") {
                    Some(Part { name }) => {
                        manifest.parts.push(&name);
                        manifest.picked.extend(is_wanted(&name).then_some(name));
                    }
                    None => break,
                },
                line => {
                    if let Some(job) = value(line, "\"job\":") {
                        manifest.job = job;
                    } else if let Some(status) = value::<IncrementalStatus>(line, "\"incremental\":") {
                        manifest.run = status.run;
                    } else if line.starts_with(b"\"mappers\":{\"") {
                        manifest.has_mapper_text = !String::from_utf8_lossy(line).contains("\"digest\":");
                        let mappers = value::<BTreeMap<u64, IgnoredAny>>(line, "\"mappers\":").unwrap_or_default();
                        manifest.last_mapper = mappers.into_keys().max().unwrap_or_default();
                    }
                }
            }
            buffer.clear();
        }
        Ok(None)
    }
}

/// The JSON that follows `start` on a line.
fn value<T: DeserializeOwned>(line: &[u8], start: &str) -> Option<T> {
    let json = line.strip_prefix(start.as_bytes())?;
    serde_json::from_slice(json.strip_suffix(b",").unwrap_or(json)).ok()
}

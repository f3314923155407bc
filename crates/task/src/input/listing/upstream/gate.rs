//! Which of the files that one path matches are input, by the ledgers of the folders that they lie in.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::Ordering;

use mapjob_commit::{is_bad_records_name, is_named_as_part};
use mapjob_model::{Error, Reason, Result, clip_start};

use super::ledgers::Upstream;
use super::source::{AS_THEY_ARE, Files, incomplete};
use crate::input::listing::filter::hidden_parts;

pub struct Gate<'a> {
    upstream: &'a Upstream<'a>,
    /// Whether the path is a folder, and no glob that asks for certain names.
    takes_all: bool,
    /// The outputs of which the path takes published files.
    read: HashSet<String>,
    /// For each output: the first file taken from it that no run wrote.
    strangers: BTreeMap<String, String>,
    /// How many files are left out, and what is to be said of the first.
    held_back: u64,
    first_held_back: Option<String>,
}

impl<'a> Gate<'a> {
    pub fn new(upstream: &'a Upstream<'a>, takes_all: bool) -> Self {
        let strangers = BTreeMap::new();
        Self { upstream, takes_all, read: HashSet::new(), strangers, held_back: 0, first_held_back: None }
    }

    pub fn admits(&mut self, folder_url: &str, name: &str, size: u64) -> Result<bool> {
        if self.upstream.has_news() {
            return Ok(false);
        }
        if self.upstream.is_empty() {
            return Ok(true);
        }
        let url = format!("{folder_url}{name}");
        let Some((root, source)) = self.upstream.source_of(&url) else { return Ok(true) };
        let name = &url[root.len()..];
        // A path that matches a hidden name has spelt it out.
        let is_asked_for = || hidden_parts(name).next().is_some();
        let published = match &source.files {
            Files::Published(published) => published,
            Files::BesideUnfinished { who, has_whole_files }
                if (*has_whole_files && self.takes_all || is_named_as_part(name)) && !is_asked_for() =>
            {
                return Err(incomplete(root, who, "has not finished it"));
            }
            _ => return Ok(true),
        };
        if published.contains(name) {
            if !self.read.contains(root) {
                self.read.insert(root.into());
            }
            return Ok(true);
        }
        if is_asked_for() {
            return Ok(true);
        }
        let why = if self.takes_all && name.rsplit('/').next().is_some_and(is_bad_records_name) {
            "holds bad records"
        } else if published.is_to_come(name) || published.has_unfinished_run {
            "has not been published by a finished run yet"
        } else {
            source.has_strangers.store(true, Ordering::Relaxed);
            // An empty file adds no record to the output's.
            if size > 0 {
                self.strangers.entry(root.into()).or_insert_with(|| url.clone());
            }
            return Ok(true);
        };
        self.held_back += 1;
        self.first_held_back.get_or_insert_with(|| format!("{}, which {why}", clip_start(&url, 300)));
        Ok(false)
    }

    /// Refuses to mix an output with files that no run published, which may be other data or a copy of its records.
    /// Returns a note on the files that are left out.
    pub fn close(self) -> Result<Option<String>> {
        if let Some((root, url)) = self.strangers.iter().find(|(root, _)| self.read.contains(*root)) {
            let message = format!(
                "{} lies in {}, which is a job's output, and no run of that published it. To read only what was \
                 published, remove the file or add it to input.files.exclude; {AS_THEY_ARE}",
                clip_start(url, 300),
                clip_start(root, 300)
            );
            return Err(Error::new(Reason::InvalidSpec, message));
        }
        let count = self.held_back;
        Ok(self
            .first_held_back
            .map(|first| format!("files in another job's output are left out ({count}), such as {first}")))
    }
}

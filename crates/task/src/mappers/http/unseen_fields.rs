//! Finds a field that `result` reads and that no reply has, such as a mistyped one. jq takes it for null.

use std::sync::Mutex;

use mapjob_mapper::internal::lock;
use serde_json::Value;

use super::notice::Notice;
use super::paths::{Path, Presence, missing_start, presence, spell};

pub(super) struct UnseenFields<'a> {
    /// The fields that are still in doubt, for all attempts of the process.
    unseen: &'a Mutex<Vec<Path>>,
    /// Those in whose place a reply of this attempt has had other fields, each with the part of it that was missing.
    missed: Vec<(Path, String)>,
}

impl<'a> UnseenFields<'a> {
    pub fn new(unseen: &'a Mutex<Vec<Path>>) -> Self {
        Self { unseen, missed: Vec::new() }
    }

    /// Call it if `result` has given no null. It may read a field only in a branch that it never takes.
    pub fn clear(&self) {
        lock(self.unseen).clear();
    }

    pub fn compare(&mut self, reply: &str) {
        let mut unseen = lock(self.unseen);
        if unseen.is_empty() {
            return;
        }
        let Ok(reply) = serde_json::from_str::<Value>(reply) else { return };
        unseen.retain(|path| presence(&reply, path) < Presence::Empty);
        let notice = Notice::of(&reply);
        if notice.says_done && notice.sentence.is_some() && notice.data.is_empty() {
            return;
        }
        for path in unseen.iter() {
            if self.missed.iter().all(|(missed, _)| missed != path) {
                self.missed.extend(missing_start(&reply, path).map(|start| (path.clone(), spell(start))));
            }
        }
    }

    pub fn first(&self) -> Option<&str> {
        let unseen = lock(self.unseen);
        self.missed.iter().find(|(path, _)| unseen.contains(path)).map(|(_, part)| &**part)
    }
}

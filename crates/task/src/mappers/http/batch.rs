//! One request, and its records.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use mapjob_mapper::internal::{CallKey, OwnedKey, Place};
use mapjob_model::ValueType;
use mapjob_model::spec::Http;

use super::meaning::Signs;

pub(super) struct Call {
    pub batch: Batch,
    /// Its key in the journal.
    pub key: CallKey,
    pub idempotency_key: CallKey,
    /// With the query.
    pub path: String,
    pub body: Bytes,
}

impl Call {
    /// Those of a reply to it.
    pub fn signs<'a>(&'a self, status: u16, text: &'a str, http: &Http) -> Signs<'a> {
        let request = [self.path.as_bytes(), &self.body];
        Signs { status, text, has_pause: false, has_own_url: http.url_from.is_some(), request }
    }
}

#[derive(Clone)]
pub(super) struct Member {
    pub source: Arc<str>,
    pub row_type: Option<Arc<ValueType>>,
    pub key: String,
    /// As it was read.
    pub text: String,
    /// Whether the filters get it as a string, though other records may be rows.
    pub is_line: bool,
    /// How many equal rows with the same key have come before it.
    pub repeat: u32,
}

#[derive(Default)]
pub(super) struct Batch {
    /// The number of the first record. An attempt's batches have all numbers from 0, each once.
    pub first: u64,
    pub members: Vec<Member>,
    /// The places of those that its request leaves out, in order, if a filter pairs the others with the reply.
    pub left_out: Vec<usize>,
    /// Whether it is a half of one that got no answer.
    pub is_half: bool,
    /// For a half of a batch that was refused in words that blame no one: the range of the other half.
    pub sibling: Option<(u64, u64)>,
    /// How often an answer to another request has followed its refusal.
    pub times_asked_again: u32,
    /// The kind of its latest refusal.
    pub last_refusal: Option<u64>,
    /// Whether that was a 2xx, so that its next request needs a new `Idempotency-Key`.
    pub has_spent_key: bool,
}

impl Batch {
    pub fn range(&self) -> (u64, u64) {
        (self.first, self.first + self.members.len() as u64)
    }

    pub fn size(&self) -> usize {
        self.members.iter().map(|member| member.text.len()).sum()
    }

    /// Where its results come from.
    pub fn place(&self) -> Place {
        let source = self.members.first().map(|first| first.source.clone());
        let source = source.filter(|first| self.members.iter().all(|member| member.source == *first));
        let key = if let [only] = &self.members[..] { OwnedKey::Text(only.key.clone()) } else { OwnedKey::Unknown };
        Place { source, key }
    }

    pub fn halves(mut self, is_suspect: bool) -> [Self; 2] {
        let members = self.members.split_off(self.members.len() / 2);
        self.is_half = true;
        let mut second = Self { first: self.range().1, members, left_out: Vec::new(), ..self };
        self.sibling = is_suspect.then(|| second.range());
        second.sibling = is_suspect.then(|| self.range());
        [self, second]
    }

    /// What the filters get. A line is a string.
    pub fn json(&self, as_array: bool) -> Cow<'_, str> {
        self.json_without(&[], as_array)
    }

    pub fn json_of_sent(&self, as_array: bool) -> Cow<'_, str> {
        self.json_without(&self.left_out, as_array)
    }

    fn json_without(&self, places: &[usize], as_array: bool) -> Cow<'_, str> {
        let kept = self.members.iter().enumerate().filter(|(place, _)| places.binary_search(place).is_err());
        let mut values = kept.map(|(_, member)| match member.is_line {
            true => serde_json::Value::from(&*member.text).to_string().into(),
            false => Cow::from(&member.text),
        });
        if as_array {
            format!("[{}]", values.collect::<Vec<_>>().join(",")).into()
        } else {
            values.next().unwrap_or_default()
        }
    }
}

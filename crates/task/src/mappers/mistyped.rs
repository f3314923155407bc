//! Finds a mistyped field in a filter over JSON. A record may leave out any field, so it takes more than that the records
//! lack it.

use std::collections::{BTreeSet, HashMap};

use mapjob_jq::{Program, Subject};
use mapjob_mapper::Records;
use mapjob_model::{Error, Reason, Result, clip_end};
use memchr::memmem;
use serde::de::IgnoredAny;

/// Shorter names are often one letter apart.
const SHORTEST_NAME: usize = 4;
/// Records with more keys than this between them have data for keys.
const MOST_KEYS: usize = 10_000;

/// The fields that a filter reads, and that no result of the mapper before it has had yet.
pub(super) struct Unseen<'p> {
    program: &'p Program,
    /// Each with a field of those results that is spelt almost the same, once there has been one.
    fields: Vec<(String, Option<String>)>,
    /// The fields that it reads once it has changed the keys, and that none of `keys` becomes.
    renamed: Vec<String>,
    keys: BTreeSet<String>,
}

impl<'p> Unseen<'p> {
    pub fn new(program: &'p Program) -> Self {
        let fields = program.expected_fields_of(Subject::default());
        let fields = fields.into_iter().map(|field| (field, None)).collect();
        Self { program, fields, renamed: program.fields_lost_in_renaming(&[]), keys: BTreeSet::new() }
    }

    pub fn look_at(&mut self, records: Records<'_>) {
        if !self.renamed.is_empty() {
            let mut new: BTreeSet<_> = records.iter().flat_map(|record| keys_of(record.value)).collect();
            new.retain(|key| !self.keys.contains(key));
            let lost = self.program.fields_lost_in_renaming(&Vec::from_iter(new.iter().map(String::as_str)));
            self.keys.append(&mut new);
            self.renamed.retain(|field| lost.contains(field) && self.keys.len() <= MOST_KEYS);
        }
        // A name that is not plain ASCII has several spellings in JSON.
        let is_plain = |field: &str| field.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _-.".contains(&byte));
        let is_absent = |field: &str| memmem::find(records.bytes, format!("\"{field}\"").as_bytes()).is_none();
        self.fields.retain(|(field, _)| is_plain(field) && is_absent(field));
        if self.fields.iter().all(|(_, alike)| alike.is_some()) {
            return;
        }
        let expected = self.program.expected_fields();
        let present = records.iter().next().map(|first| keys_of(first.value)).unwrap_or_default();
        for (field, alike) in self.fields.iter_mut().filter(|(_, alike)| alike.is_none()) {
            *alike =
                present.iter().find(|other| !expected.contains(other) && is_one_letter_apart(field, other)).cloned();
        }
    }

    /// For the end of a split.
    pub fn check(&self, setting: &str) -> Result<()> {
        let old_key =
            |field| Some((field, self.keys.iter().find(|key| is_one_letter_apart(String::as_str(field), key))?));
        let plain = self.fields.iter().find_map(|(field, alike)| Some((field, alike.as_ref()?)));
        let Some((field, alike)) = plain.or(self.renamed.iter().find_map(old_key)) else { return Ok(()) };
        let message = format!(
            "{setting} reads the field {field:?}, which no record of the split has, though they have {:?}. Mend the name, or \
             if that is meant, put `?` after it",
            clip_end(alike, 100)
        );
        Err(Error::new(Reason::InvalidSpec, message))
    }
}

/// The error for a field that none of the records has, if they have one that is spelt almost the same, or none at all that
/// the filter reads.
#[cfg(feature = "http")]
pub(super) fn mistyped_field(
    program: &Program,
    setting: &str,
    subject: Subject,
    records: Records<'_>,
) -> Option<Error> {
    /// So many records in a row that have nothing which the filter reads are no chance.
    const ENOUGH_RECORDS: u64 = 10;

    let expected = program.expected_fields_of(subject);
    let mut present = BTreeSet::new();
    for record in records.iter() {
        if expected.iter().all(|field| present.contains(field)) {
            return None;
        }
        present.extend(keys_of(record.value));
    }
    let unread: Vec<_> = present.iter().filter(|field| program.names().all(|name| name != *field)).collect();
    let has_none = !present.is_empty() && expected.iter().all(|field| !present.contains(field));
    // A name that the filter spells only as a key of its result is no sign that the field is read.
    let others = || present.iter().filter(|other| !expected.contains(other));
    let (field, alike) = expected.iter().filter(|field| !present.contains(*field)).find_map(|field| {
        let alike = others().find(|other| is_one_letter_apart(field, other));
        let is_lost = has_none && !unread.is_empty() && records.count >= ENOUGH_RECORDS;
        (alike.is_some() || is_lost).then_some((field, alike))
    })?;
    let alike = alike.map(|other| format!(", though they have {:?}", clip_end(other, 100))).unwrap_or_default();
    let message = format!(
        "{setting} reads the field {field:?}, which the first {} records lack{alike}, and so would send null. Mend the \
         name, or if that is meant, put `?` after it",
        records.count
    );
    Some(Error::new(Reason::InvalidSpec, message))
}

fn keys_of(record: &[u8]) -> BTreeSet<String> {
    serde_json::from_slice::<HashMap<String, IgnoredAny>>(record).unwrap_or_default().into_keys().collect()
}

/// Names that differ in a digit, such as `line1` and `line2`, are each meant.
fn is_one_letter_apart(one: &str, other: &str) -> bool {
    let has_digits = one.contains(char::is_numeric) || other.contains(char::is_numeric);
    let allowed = usize::from(one.len().max(other.len()) >= SHORTEST_NAME && !has_digits);
    strsim::osa_distance(&one.to_lowercase(), &other.to_lowercase()) <= allowed
}

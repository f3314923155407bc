//! Finds a mistyped field in a filter that makes requests of JSON lines. These may leave out any field, so it takes more
//! than that the records lack it.

use std::collections::{BTreeSet, HashMap};

use mapjob_jq::{Program, Subject};
use mapjob_mapper::Records;
use mapjob_model::{Error, Reason, clip_end};
use serde::de::IgnoredAny;

/// So many records in a row that have nothing which the filter reads are no chance.
const ENOUGH_RECORDS: u64 = 10;
/// Shorter names are often one letter apart.
const SHORTEST_NAME: usize = 4;

/// The error for a field that none of the records has, if they have one that is spelt almost the same, or none at all that
/// the filter reads.
pub(super) fn mistyped_field(
    program: &Program,
    setting: &str,
    subject: Subject,
    records: Records<'_>,
) -> Option<Error> {
    let expected = program.expected_fields_of(subject);
    let mut present = BTreeSet::new();
    for record in records.iter() {
        if expected.iter().all(|field| present.contains(field)) {
            return None;
        }
        let fields = serde_json::from_slice::<HashMap<String, IgnoredAny>>(record.value);
        present.extend(fields.unwrap_or_default().into_keys());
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

/// Names that differ in a digit, such as `line1` and `line2`, are each meant.
fn is_one_letter_apart(one: &str, other: &str) -> bool {
    let has_digits = one.contains(char::is_numeric) || other.contains(char::is_numeric);
    let allowed = usize::from(one.len().max(other.len()) >= SHORTEST_NAME && !has_digits);
    strsim::osa_distance(&one.to_lowercase(), &other.to_lowercase()) <= allowed
}

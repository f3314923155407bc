//! What must be true of the output at every moment.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::actors::contents;
use super::folder::OUTPUT;
use super::network::{MANIFEST, State};
use crate::ledger::PublicationState;
use crate::output::stem;

/// Other programs' uploads, named much as a job's are.
pub const FOREIGN_UPLOADS: [&str; 3] = ["out/part-99999", "out/other/whole-0a", "bad/bad-00000000-00000.jsonl"];
pub const FOREIGN_FILE: &str = "out/.notes";
/// Of each foreign upload's id.
pub const FOREIGN: &str = "foreign ";
/// The name of a job whose `expect` never holds.
pub const UNEXPECTED: &str = "unexpected";

pub fn check(state: &State) -> Result<(), String> {
    if let Some(misdeed) = &state.misdeed {
        return Err(misdeed.clone());
    }
    let foreign_uploads = state.uploads.keys().filter(|id| id.starts_with(FOREIGN)).count();
    if foreign_uploads < FOREIGN_UPLOADS.len() || !state.objects.contains_key(FOREIGN_FILE) {
        return Err("another program's file or upload is gone".into());
    }
    if state.rows.iter().collect::<BTreeSet<_>>().len() < state.rows.len() {
        return Err(format!("a row is doubled: {:?}", state.rows));
    }
    // An incremental job's `_SUCCESS` lists only its own run.
    let Some(manifest) = state.objects.get(MANIFEST).filter(|_| state.input.is_empty()) else { return Ok(()) };
    check_manifest(state, &serde_json::from_slice(&manifest.bytes).map_err(|error| error.to_string())?)
}

/// The folder holds what `_SUCCESS` lists, whole, and no other output.
fn check_manifest(state: &State, manifest: &Value) -> Result<(), String> {
    let is_output = |key: &&String| key.starts_with("out/part-") || key.starts_with("out/whole-");
    let mut unlisted: BTreeMap<_, _> =
        state.objects.keys().filter(is_output).map(|key| (key, &state.objects[key])).collect();
    for part in manifest["parts"].as_array().into_iter().flatten() {
        let key = format!("{OUTPUT}{}", part["name"].as_str().unwrap_or_default());
        // A part that is kept from an earlier run names no attempt.
        let expected =
            part["split"].as_u64().zip(part["attempt"].as_u64()).map(|(split, attempt)| contents(split, attempt));
        match unlisted.remove(&key) {
            Some(file) if expected.is_none_or(|expected| file.bytes == expected.as_bytes()) => {}
            // A name that the user chose, and that an earlier job deleted because it did not write it.
            None if state.deleted.contains(&key) => {}
            Some(_) => return Err(format!("_SUCCESS lists {key}, which another attempt wrote")),
            None => return Err(format!("_SUCCESS lists {key}, which is gone")),
        }
    }
    unlisted.keys().next().map_or(Ok(()), |key| Err(format!("{key} lies beside a _SUCCESS that does not list it")))
}

/// Where every job publishes at its end: a table has all rows of a run or none, and is never empty again.
pub fn check_whole_table(state: &State, splits: usize) -> Result<(), String> {
    if state.publishers.iter().any(|name| name == UNEXPECTED) {
        return Err("a run was published against `expect`".into());
    }
    let is_whole = |run: &String| state.rows.iter().filter(|row| row.0 == *run).count() == splits;
    let holds = state.rows.iter().all(|row| is_whole(&row.0)) && state.publishers.is_empty() == state.rows.is_empty();
    if holds { Ok(()) } else { Err(format!("readers see the rows {:?}", state.rows)) }
}

/// After a job has ended in calm, a staging table is left only to a run that can still be published.
pub fn check_swept(state: &State) -> Result<(), String> {
    let is_needed = |name: &String| state.table_owners().any(|owner| owner.is_unpublished() && stem(&owner) == *name);
    state.staging.keys().find(|name| !is_needed(name)).map_or(Ok(()), |name| Err(format!("the table {name} is left")))
}

/// Where every job publishes at its end: only a publication that is under way changes what readers see.
pub fn check_whole(state: &State) -> Result<(), String> {
    let Some(owner) = state.owners().next() else { return Ok(()) };
    if owner.is(PublicationState::Decided) {
        return if owner.job.name == UNEXPECTED { Err("a run was published against `expect`".into()) } else { Ok(()) };
    }
    // An upload that expires after the decision leaves the output without `_SUCCESS`, until its split is mapped again.
    if state.has_expired && !state.objects.contains_key(MANIFEST) {
        return Ok(());
    }
    let mut whole = state.manifests.last().map(|last| last.outputs.clone()).unwrap_or_default();
    let seen = state.outputs();
    // A late DELETE can take a file whose name the user chose.
    whole.retain(|key, _| seen.contains_key(key) || !state.deleted.contains(key));
    if seen == whole { Ok(()) } else { Err(format!("readers see {seen:?}, and the last whole output was {whole:?}")) }
}

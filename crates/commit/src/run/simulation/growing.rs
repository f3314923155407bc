//! An input that grows while incremental jobs take turns on it, and what their output must be in the end.

use std::collections::BTreeMap;
use std::sync::Arc;

use mapjob_mapper::Plan;
use mapjob_model::status::FileCounts;
use mapjob_model::{Extent, FileRange, InputSplit, Result, TableRange};
use serde_json::Value;

use super::folder::OUTPUT;
use super::network::{Network, State};
use crate::history::{Done, IncrementalInput, MappedFile};
use crate::ledger::Increment;

#[derive(Clone, Copy, PartialEq)]
pub enum Growth {
    /// Files arrive under names in no order, and are cut into a range for each byte.
    Files,
    /// They also change, and each has one output of its own name or parts of its own.
    ChangingFiles { are_whole: bool },
    /// Rows arrive in the order of a cursor, and each makes a split.
    Rows,
}

impl Growth {
    pub fn grow(self, state: &mut State, random: &mut fastrand::Rng) {
        let name = if self == Self::Rows { state.input.len() } else { random.usize(..12) };
        let size =
            if matches!(self, Self::Files | Self::ChangingFiles { are_whole: false }) { random.u64(1..4) } else { 1 };
        let (version, _) = state.input.entry(format!("{name:02}")).or_insert((0, size));
        *version += u32::from(matches!(self, Self::ChangingFiles { .. }));
    }
}

pub struct GrowingInput(pub Growth, pub Arc<Network>);

#[async_trait::async_trait]
impl IncrementalInput for GrowingInput {
    async fn new_splits(&self, done: &Done) -> Result<(Plan, Increment)> {
        let input = self.1.state().input.clone();
        if self.0 == Growth::Rows {
            let (mut splits, mut increment) = (done.gaps().await?, Increment::default());
            (increment.status.inherited_splits, increment.mark) = (splits.len() as u32, Some(input.len().into()));
            // Every other run is as one with a journal.
            increment.keeps_splits = done.run.is_multiple_of(2);
            let low = done.history.mark.as_ref().map_or(0, |mark| mark.as_u64().unwrap() as usize);
            let range = |label| Extent::Table(TableRange { label, rows: 1, bounds: ().into() }).into();
            splits.extend(input.into_keys().skip(low).map(range));
            return Ok((Plan::new(splits), increment));
        }
        let (names, mut mapped): (Vec<_>, _) = (input.keys().map(String::as_str).collect(), BTreeMap::new());
        done.look_up_inputs(&names, |place, file| drop(mapped.insert(names[place], file))).await?;
        let is_changed = |(name, file): (&&str, &MappedFile)| file.etag != input[*name].0.to_string();
        let changed = mapped.iter().filter(|entry| is_changed(*entry)).count() as u64;
        let mut increment = Increment::default();
        increment.status.files = Some(FileCounts { changed, ..FileCounts::default() });
        let mut splits = Vec::new();
        for (name, &(version, size)) in &input {
            let (etag, all) = (version.to_string(), (0..size).map(|start| start..start + 1).collect());
            let output = (self.0 == Growth::ChangingFiles { are_whole: true }).then(|| format!("made-{name}"));
            for range in mapped.remove(&**name).filter(|file| file.etag == etag).map_or(all, |file| file.missing) {
                let (path, etag, output) = (name.clone(), etag.clone(), output.clone());
                splits.push(
                    Extent::Files(vec![FileRange { path, start: range.start, length: 1, size, etag, output }]).into(),
                );
            }
        }
        Ok((Plan::new(splits), increment))
    }
}

/// The split's one record, and the name of its output if it has one of its own.
pub fn record_of(split: InputSplit) -> (String, Option<String>) {
    match split.extent {
        Extent::Files(mut files) => {
            let FileRange { path, etag, start, output, .. } = files.remove(0);
            (format!("{path} {etag} {start}\n"), output)
        }
        _ => (format!("{split} 0 0\n"), None),
    }
}

/// The output holds each record of the source's present input once, and no other.
pub fn check_complete(state: &State, source: u32) -> Result<(), String> {
    let contents = |key: &String| String::from_utf8_lossy(&state.objects[key].bytes).into_owned();
    let mut found: Vec<_> = state.outputs().keys().map(contents).collect();
    found.extend(state.rows.iter().filter(|row| row.1 == source).map(|(record, _)| record.clone()));
    found.sort();
    let mut expected = Vec::new();
    for (name, (version, size)) in &state.input {
        // A late DELETE can take a file whose name the user chose.
        let key = format!("{OUTPUT}made-{name}");
        if state.objects.contains_key(&key) || !state.deleted.contains(&key) {
            expected.extend((0..*size).map(|start| format!("{name} {version} {start}\n")));
        }
    }
    if found == expected { Ok(()) } else { Err(format!("the output is {found:?}, and should be {expected:?}")) }
}

/// Each file of the output was listed by the first `_SUCCESS` that found it there, and by that of no other run. A run may
/// write several, by its reruns.
pub fn check_listed(state: &State) -> Result<(), String> {
    let mut runs_by_tag = BTreeMap::new();
    for written in &state.manifests {
        let manifest: Value = serde_json::from_slice(&written.bytes).map_err(|error| error.to_string())?;
        let run = manifest["incremental"]["run"].as_u64();
        for part in manifest["parts"].as_array().into_iter().flatten() {
            let key = format!("{OUTPUT}{}", part["name"].as_str().unwrap_or_default());
            match written.outputs.get(&key).map(|tag| *runs_by_tag.entry(tag).or_insert(run)) {
                Some(first) if first == run => {}
                None if state.deleted.contains(&key) => {}
                Some(first) => return Err(format!("the runs {first:?} and {run:?} both list {key}")),
                None => return Err(format!("the run {run:?} lists {key}, which is gone")),
            }
        }
        if let Some((key, _)) = written.outputs.iter().find(|(_, tag)| !runs_by_tag.contains_key(tag)) {
            return Err(format!("the run {run:?} has finished, and no _SUCCESS has listed {key}"));
        }
    }
    let unlisted = state.outputs().into_iter().find(|(_, tag)| !runs_by_tag.contains_key(tag));
    unlisted.map_or(Ok(()), |(key, _)| Err(format!("no _SUCCESS has listed {key}")))
}

/// After a run that had nothing to do, the ledger holds that run, a history and a few owners.
pub fn check_pruned(state: &State, sources: u32) -> Result<(), String> {
    let of_folder = state.objects.keys().filter(|key| key.contains("/_mapjob/") && !key.contains("/removals/"));
    let records: Vec<_> = of_folder.chain(state.ledger_rows.keys().map(|(_, name)| name)).collect();
    let others = records.iter().filter(|name| !name.contains("puts-")).count();
    if others <= 12 * sources as usize { Ok(()) } else { Err(format!("the ledger keeps too much: {records:?}")) }
}

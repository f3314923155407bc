//! The columns that a rewrite in place must not lose by the way in which it reads or writes. Each error says why.

use std::collections::{BTreeMap, HashSet};

use mapjob_formats::hive;
use mapjob_model::spec::{Format, MapJobSpec};

use super::inventory::OldFile;
use crate::history::without_codec_ending;
use crate::output::committer::CommittedFile;

/// For an old `part` that the job reads. `folder_columns` are those that the input's folders give.
pub fn check_read(spec: &MapJobSpec, folder_columns: &[String], part: &str) -> Result<(), String> {
    let Some(input) = spec.input.files.as_ref().filter(|input| input.format != Format::File) else { return Ok(()) };
    // Lines have no header, and keep the values of their partitions themselves.
    let (format, word) = match without_codec_ending(part).rsplit_once('.') {
        Some((_, word @ "csv")) => (Format::Csv, word),
        Some((_, word @ "parquet")) => (Format::Parquet, word),
        _ => return Ok(()),
    };
    if input.format != format {
        return Err(format!(
            "the job rewrites its own input, and would not read {part} as {word}; set `format: {word}` in input.files, \
             and in output.files to keep that format"
        ));
    }
    let schema = spec.output.contract().declared_columns;
    for (key, _) in hive::folders_of(part) {
        let is_declared = schema.is_empty() || schema.iter().any(|column| column.name.eq_ignore_ascii_case(&key));
        let way = if input.partition_columns == Some(false) {
            "take out `partitionColumns: false`".into()
        } else if !folder_columns.contains(&key) {
            format!(
                "start the paths above its folders, and choose those with a glob, as in {key}={{a,b}} or {key}={{a}}"
            )
        } else if !input.columns.is_empty() && !input.columns.contains(&key) {
            "add it to `input.files.columns`".into()
        } else if spec.passes_through() && !is_declared {
            "add it to `output.files.schema`".into()
        } else {
            continue;
        };
        return Err(format!(
            "the job rewrites its own input, and would lose the column `{key}`, which only the folder of {part} holds; {way}"
        ));
    }
    Ok(())
}

/// Refuses to move records that had a value for a column of `partitionBy` to the partition of those that have none.
pub fn check_written(going: &[&OldFile], written: &[CommittedFile]) -> Result<(), String> {
    let keys: HashSet<_> = going.iter().flat_map(|file| hive::folders_of(&file.name)).map(|(key, _)| key).collect();
    let old = nulls(going.iter().map(|file| (&*file.name, file.records.unwrap_or(u64::MAX))));
    for (key, records) in nulls(written.iter().map(|file| (&*file.name, file.records))) {
        if keys.contains(&key) && records > old.get(&key).copied().unwrap_or_default() {
            return Err(format!(
                "nothing was published: the job rewrites its own input, and records would lose their `{key}` and go to \
                 {key}={}; have the mapper keep that column, or write to another folder",
                hive::NULL
            ));
        }
    }
    Ok(())
}

/// How many of the files' records have no value, for each column of their folders.
fn nulls<'a>(files: impl Iterator<Item = (&'a str, u64)>) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::<String, u64>::new();
    for (name, records) in files {
        for (key, _) in hive::folders_of(name).filter(|(_, value)| value.is_none()) {
            let count = counts.entry(key).or_default();
            *count = count.saturating_add(records);
        }
    }
    counts
}

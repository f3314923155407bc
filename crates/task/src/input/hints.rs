//! Planning notes for files that are read as the spec says, where its author probably meant something else.

use mapjob_formats::hive;
use mapjob_model::spec::{FileInput, Format, MapJobSpec};

use super::packing::Packing;
use crate::pipeline::Expected;

pub(super) fn notes(spec: &MapJobSpec, input: &FileInput, packing: &Packing, folder_keys: &[String]) -> Vec<String> {
    let expected = Expected::of(spec);
    let mut notes = Vec::new();
    match input.format {
        Format::Lines if input.pattern.is_none() => {
            notes.extend(expected.json.then(|| csv_as_lines(packing)).flatten());
            let misses_folders = expected.folder_fields && input.partition_columns != Some(false);
            notes.extend(misses_folders.then(|| partition_folders(packing)).flatten());
            notes.extend(expected.rows.then(|| rows_as_lines(packing)).flatten());
        }
        Format::Json if expected.whole_array => notes.push(
            "mapper.jq seems to take a whole array, but `format: json` gives it one element of a top-level array at a \
             time. Write the filter for one element: `.id` in place of `.[] | .id` or `map(.id)`"
                .into(),
        ),
        _ => {}
    }
    if input.takes_partitions() {
        notes.extend(sibling_partitions(packing, folder_keys));
    }
    notes
}

fn csv_as_lines(packing: &Packing) -> Option<String> {
    let is_csv = |part: &str| part.eq_ignore_ascii_case("csv") || part.eq_ignore_ascii_case("tsv");
    let (matched, file) = packing.files().find(|(_, file)| file.name().split('.').skip(1).any(is_csv))?;
    Some(format!("{} is read as lines, but each must be JSON here: set `format: csv`", matched.url(file)))
}

fn rows_as_lines(packing: &Packing) -> Option<String> {
    let formats = [("csv", "csv"), ("tsv", "csv"), ("json", "json"), ("jsonl", "jsonl"), ("ndjson", "jsonl")];
    packing.files().find_map(|(matched, file)| {
        let ends = |extension: &str| file.name().split('.').skip(1).any(|part| part.eq_ignore_ascii_case(extension));
        let (_, format) = formats.iter().find(|(extension, _)| ends(extension))?;
        let file = matched.url(file);
        Some(format!("{file} is read as lines, so mapper.http gets each as a string. For rows, set `format: {format}`"))
    })
}

/// Hive, Spark and pyarrow keep a partition's value in the folder's name and leave it out of the files.
fn partition_folders(packing: &Packing) -> Option<String> {
    packing.files().find_map(|(matched, file)| {
        let (column, _) = hive::folders_of(file.name()).next()?;
        Some(format!(
            "{} is in a partition's folder, and `{column}` is not added to bare lines. Set `format: jsonl` to get it as \
             a column",
            matched.url(file)
        ))
    })
}

/// Paths that each name a partition mix their rows, with nothing to tell them apart.
fn sibling_partitions(packing: &Packing, folder_keys: &[String]) -> Option<String> {
    let mut named = packing.folders().map(|folder| hive::folders_of(folder).collect::<Vec<_>>());
    let first = named.next()?;
    let differs = |(key, value): &(String, _)| first.iter().any(|other| other.0 == *key && other.1 != *value);
    let (column, _) = named.flatten().find(|folder| differs(folder) && !folder_keys.contains(&folder.0))?;
    Some(format!(
        "the paths lead into different `{column}=` folders, and only folders below a path become columns. To get \
         `{column}`, choose its folders with a glob, as in {column}={{a,b}}"
    ))
}

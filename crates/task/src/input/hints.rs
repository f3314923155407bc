//! Planning notes for files that are read as the spec says, where its author probably meant something else.

use mapjob_model::spec::{FileInput, Format, MapJobSpec};

use super::packing::Packing;

/// How a filter starts that was written for a whole array.
const ARRAY_WORDS: [&str; 9] = ["add", "group_by", "length", "map", "max_by", "min_by", "sort", "sort_by", "unique_by"];

pub(super) fn notes(spec: &MapJobSpec, input: &FileInput, packing: &Packing) -> Vec<String> {
    let filter = spec.mapper.as_ref().and_then(|mapper| mapper.jq.as_deref());
    let mut notes = Vec::new();
    match (input.format, filter) {
        (Format::Lines, Some(_)) => notes.extend(csv_as_lines(packing)),
        (Format::Json, Some(filter)) if takes_an_array(filter) => notes.push(
            "mapper.jq seems to take a whole array, but `format: json` gives it one element of a top-level array at a \
             time. Write the filter for one element: `.id` in place of `.[] | .id` or `map(.id)`"
                .into(),
        ),
        _ => {}
    }
    if !matches!(input.format, Format::Lines | Format::File) && !filter.unwrap_or_default().contains("input_filename") {
        notes.extend(partition_folders(packing));
    }
    notes
}

fn csv_as_lines(packing: &Packing) -> Option<String> {
    let is_csv = |part: &str| part.eq_ignore_ascii_case("csv") || part.eq_ignore_ascii_case("tsv");
    let (matched, file) = packing.files().find(|(_, file)| file.name().split('.').skip(1).any(is_csv))?;
    Some(format!("{} is read as lines, but mapper.jq takes JSON: set `format: csv`", matched.url(file)))
}

fn takes_an_array(filter: &str) -> bool {
    let filter = filter.trim_start_matches(|mark: char| mark.is_whitespace() || "[(".contains(mark));
    let word = filter.split(|mark: char| !mark.is_alphanumeric() && mark != '_').next().unwrap_or_default();
    filter.starts_with(".[]") || ARRAY_WORDS.contains(&word)
}

/// Hive, Spark and pyarrow keep a partition's value in the folder's name and leave it out of the files.
fn partition_folders(packing: &Packing) -> Option<String> {
    packing.files().find_map(|(matched, file)| {
        let (folders, _) = file.name().split_once('=').filter(|(_, rest)| rest.contains('/'))?;
        let column = folders.rsplit('/').next()?;
        Some(format!(
            "{} is in a partition's folder, and `{column}` is not added to its rows as a column. A jq filter can take \
             the value from `input_filename`",
            matched.url(file)
        ))
    })
}

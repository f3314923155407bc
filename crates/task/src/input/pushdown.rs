//! What of the input need not be read, and how `mapjob plan` tells it.
//!
//! Tasks do the passing over, and the splits stay as they are, since a job may be resumed with another mapper.

use futures::TryStreamExt;
use mapjob_formats::{ReadOptions, hive};
use mapjob_model::spec::{FileInput, Format};
use mapjob_model::{InputColumns, Predicate, Pushdown, Result, Scalar, clip_end};

use super::columns::inspect;
use super::packing::Packing;

const SAMPLED_FILES: usize = 16;

pub(super) async fn notes(
    input: &FileInput,
    packing: &Packing,
    planned: &InputColumns,
    pushdown: Pushdown,
) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    if let Some(columns) = pushdown.columns.as_ref().filter(|_| input.format == Format::Parquet) {
        notes.push(format!(
            "mapper.jq looks only at {}, so no other column is fetched",
            clip_end(&format!("{columns:?}"), 300)
        ));
    }
    let Some(predicate) = pushdown.predicate.clone() else { return Ok(notes) };
    let left = || packing.plain_files().filter(|(_, file)| !is_ruled_out(&predicate, file.name(), &planned.folders));
    let total = packing.plain_files().count();
    let kept = left().count();
    if kept < total {
        notes.push(format!(
            "`select` rules out {} of {total} files by their folders, so their rows are not read",
            total - kept
        ));
    }
    if input.format != Format::Parquet {
        return Ok(notes);
    }
    let sample = left().step_by(kept.div_ceil(SAMPLED_FILES).max(1));
    let inspected: Vec<_> =
        inspect(ReadOptions::planned(input, planned)?.with_pushdown(pushdown), Box::new(sample)).try_collect().await?;
    let footers = inspected.iter().filter_map(|(_, columns)| columns.as_ref());
    let (groups, ruled_out) = footers.fold((0, 0), |sums, file| (sums.0 + file.row_groups, sums.1 + file.ruled_out));
    if ruled_out > 0 {
        let sample =
            if inspected.len() < kept { format!(", in a sample of {} files", inspected.len()) } else { String::new() };
        notes.push(format!(
            "`select` rules out {ruled_out} of {groups} row groups by their statistics{sample}, so they are not read"
        ));
    }
    Ok(notes)
}

fn is_ruled_out(predicate: &Predicate, name: &str, keys: &[String]) -> bool {
    predicate.rules_out(&|column| {
        let (_, value) = hive::folders_of(name).rfind(|(key, _)| key == column && keys.contains(key))?;
        let value = value.map_or(Scalar::Null, |text| Scalar::Text(text.into_bytes().into()));
        Some(vec![(value.clone(), value)])
    })
}

//! Which of a folder's partitions a run is likely to replace.

use std::collections::{BTreeSet, HashSet};

use mapjob_formats::hive;
use mapjob_mapper::Plan;
use mapjob_model::Result;

use super::earlier_runs::EarlierRuns;
use super::existing::inputs;
use super::inventory::OldFile;
use crate::output::handle::Output;
use crate::removes::{Removes, Scope};

/// Those that the input's folders name, if they give every column of `partitionBy`, and else all.
pub async fn replaced_partitions(output: &Output, plan: &Plan) -> Result<Removes> {
    let Some(folder) = &output.folder else { return Ok(Removes::default()) };
    let old = EarlierRuns::list(folder, &output.bad_records, None).await?.inventory(false).await?;
    let keys = &output.partition_by;
    let values_in = |path: &str| -> Option<Vec<Option<String>>> {
        keys.iter().map(|key| hive::folders_of(path).rfind(|(name, _)| name == key).map(|(_, value)| value)).collect()
    };
    let read: Option<HashSet<_>> = inputs(plan).map(|file| values_in(&file.path)).collect();
    let read = read.filter(|read| !read.is_empty());
    let stays = |file: &OldFile| {
        read.as_ref().is_some_and(|read| values_in(&file.name).is_none_or(|values| !read.contains(&values)))
    };
    let going = old.parts().filter(|file| !stays(file));
    let partitions: BTreeSet<&str> = going.filter_map(|file| Some(file.name.rsplit_once('/')?.0)).collect();
    let replaced = old.replaced(stays);
    Ok(Removes {
        scope: if read.is_some() { Scope::InputPartitions } else { Scope::WrittenPartitions },
        files: Some(replaced.files),
        bytes: replaced.bytes,
        records: replaced.records,
        partitions: partitions.into_iter().map(String::from).collect(),
        ..Removes::default()
    })
}

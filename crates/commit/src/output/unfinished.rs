//! Which of a folder's unfinished uploads are those of jobs. S3 does not tell who began one, so its key must.

use std::collections::HashSet;
use std::sync::Arc;

use mapjob_connectors::Store;
use mapjob_model::{Extent, InputSplit, Result};
use serde::de::DeserializeOwned;

use crate::ledger::{FolderLedger, Owner, PlanRecord, decode};
use crate::output::names::{
    SUCCESS, below_partitions, is_bad_records_name, is_incremental_part_name, is_part_name, with_its_folders,
};
use crate::output::uploads::{Uploads, where_allowed};

/// The uploads whose keys a run of this output, first of all the owner's, was to write.
pub async fn of_jobs(folder: &Arc<dyn Store>, owner: &Owner, partition_by: &[String]) -> Result<Uploads> {
    // MinIO is sure to list an upload only by its exact key, and a stale `_SUCCESS` must not be missed.
    let (all, manifests) = futures::join!(folder.unfinished(""), folder.unfinished(SUCCESS));
    let mut uploads = where_allowed(all.and_then(|all| Ok([all, manifests?].concat())))?;
    uploads.sort_by(|a, b| a.upload.cmp(&b.upload));
    uploads.dedup();

    let mut foreign: HashSet<String> = uploads.iter().map(|upload| upload.key.clone()).collect();
    if folder.lists_foreign_uploads() {
        foreign.remove(SUCCESS);
        if owner.pruned_after.is_some() {
            foreign.retain(|key| !is_incremental_part_name(below_partitions(key, partition_by).unwrap_or(key)));
        }
        let own = format!("{}/{}", owner.run, owner.scope());
        let own = own.trim_end_matches('/');
        strike_planned(&**folder, own, partition_by, &mut foreign).await?;
        if !foreign.is_empty() {
            let (keys, plan) = (folder.keys(FolderLedger::RUNS).await?, format!("/{}.json", PlanRecord::NAME));
            for other in keys.iter().filter_map(|key| key.strip_prefix(FolderLedger::RUNS)?.strip_suffix(&plan)) {
                if other != own {
                    strike_planned(&**folder, other, partition_by, &mut foreign).await?;
                }
            }
        }
    } else {
        // Other jobs may keep their bad records here.
        foreign.retain(|key| is_bad_records_name(key));
    }
    uploads.retain(|upload| !foreign.contains(&upload.key));
    Ok(Uploads::in_folder(folder, uploads))
}

/// Takes out of `keys` those that the run's plan calls for. An incremental run is named with its number, as its folder is.
async fn strike_planned(
    folder: &dyn Store,
    run: &str,
    partition_by: &[String],
    keys: &mut HashSet<String>,
) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let Some(plan) = read::<PlanRecord>(folder, run, PlanRecord::NAME).await? else { return Ok(()) };
    keys.retain(|key| !is_part_name(below_partitions(key, partition_by).unwrap_or(key), plan.summary.splits));
    for chunk in 0..plan.chunks.len() {
        if keys.is_empty() {
            break;
        }
        let mut outputs = HashSet::new();
        for split in read::<Vec<InputSplit>>(folder, run, &plan.chunk_name(chunk)).await?.unwrap_or_default() {
            let Extent::Files(files) = split.extent else { return Ok(()) };
            for file in files {
                // Either every file of a plan has an output of its own, or none has.
                let Some(output) = file.output else { return Ok(()) };
                outputs.insert(output);
            }
        }
        keys.retain(|key| !with_its_folders(key).any(|name| outputs.contains(name)));
    }
    Ok(())
}

async fn read<T: DeserializeOwned>(folder: &dyn Store, run: &str, name: &str) -> Result<Option<T>> {
    folder.get(&FolderLedger::key(run, name)).await?.map(|bytes| decode(name, &bytes)).transpose()
}

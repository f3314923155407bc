//! An output must not lie in a partition of another, whose job would neither list its parts nor replace them.

use std::sync::Arc;

use mapjob_connectors::{Location, Store};
use mapjob_formats::hive;
use mapjob_model::{Error, Reason, Result};

use crate::job::Job;
use crate::ledger::{FolderLedger, Ledger};
use crate::stores::Stores;

/// Refuses to begin a ledger in such a `folder`. One that is there already may be continued.
pub async fn check(job: &Arc<Job>, folder: &Arc<dyn Store>) -> Result<()> {
    let mut url = folder.url("");
    if !Location::parse(&url)?.is_remote() {
        url = format!("{}/", std::path::absolute(url)?.display());
    }
    let stores = Stores::of_output(job.clone());
    let owner_of = async |folder: Arc<dyn Store>| FolderLedger(folder).find_owner(&job.id, None).await;
    for (slash, _) in url.match_indices('/') {
        let (above, below) = url.split_at(slash + 1);
        let Some((partition, _)) = below.split_once('/').filter(|(name, _)| hive::parse_folder(name).is_some()) else {
            continue;
        };
        let outer = match owner_of(stores.folder(above).await?).await {
            // The job's keys may open only its own folder.
            Err(error) if error.reason == Reason::AccessDenied => None,
            outer => outer?,
        };
        if let Some(outer) = outer.filter(|outer| outer.shown().is_some() || !outer.is_discarded())
            && owner_of(folder.clone()).await?.is_none()
        {
            let message = format!(
                "the output lies in the partition {partition} of {above}, which is the output of {}; to write that \
                 partition, set output.files.path to {above}, with `partitionBy` and `ifExists: ReplacePartitions`, or \
                 else choose a folder outside it",
                outer.who()
            );
            return Err(Error::new(Reason::OutputExists, message));
        }
    }
    Ok(())
}

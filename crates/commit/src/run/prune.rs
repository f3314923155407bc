//! Deleting the records that an incremental run's history has made needless, so that a ledger does not grow with runs.
//!
//! No later run writes or needs any of their names, so a late DELETE does no harm.

use std::collections::HashSet;

use mapjob_model::{Reason, Result};

use crate::history::{History, Pages, epoch_of};
use crate::ledger::{IncrementalRun, RunLedger};
use crate::output::FINISHED;

pub async fn prune(ledger: &RunLedger, keeps_journal: bool) -> Result<()> {
    let Some(own) = ledger.owner.incremental else { return Ok(()) };
    let (history, root) = (History::before(ledger).await?, own.history.map(Pages::root_name));
    // Once later runs have pruned the root, a stalled process may store another of that name, with other pages.
    ledger.check().await?;
    let in_use: HashSet<&str> = history.page_names().chain(root.as_deref()).collect();
    let is_needless = |name: &str| match epoch_of(name) {
        // A page of a later epoch may belong to a history that is not stored yet.
        Some(epoch) => epoch < ledger.owner.since && !in_use.contains(name),
        None if name.starts_with(crate::journal::ROOT) => !keeps_journal,
        // Only the run's end knows which of these marks is the last.
        None if name.starts_with(FINISHED) => false,
        // The gaps that such a note tells of are now this run's.
        #[cfg(feature = "databases")]
        None if mapjob_databases::TableOutput::is_load_note(name) => false,
        // A split heeds the keys of those that come after it.
        #[cfg(feature = "databases")]
        None if let Some(place) = mapjob_databases::TableOutput::place_of_keys(name) => {
            let first_gap = history.gaps.first_key().map(crate::history::Place::of_gap);
            *place < *first_gap.map_or(ledger.owner.scope(), |gap| gap.to_string())
        }
        None => IncrementalRun::number_in(name).is_none_or(|number| number < own.number),
    };
    match ledger.prune(&is_needless).await {
        Err(error) if error.reason == Reason::AccessDenied => {
            tracing::warn!(%error, "the records of earlier runs stay in the ledger, which grows with each run");
            Ok(())
        }
        pruned => pruned,
    }
}

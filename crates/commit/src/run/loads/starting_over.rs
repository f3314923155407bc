//! Beginning a history anew in a table that has rows.

use futures::TryStreamExt;
use mapjob_model::{Error, Reason, Result, SplitSet};

use crate::history::History;
use crate::ledger::{Owner, PublicationState, RunLedger};
use crate::output::{EarlierRows, OutputCommitter, Replaced};
use crate::run::commits;

/// Whether a start over is to take the place of a table's rows. It fails unless they are those of the history that it gives
/// up, whose owner is `displaced`.
pub async fn replaces_own_rows(
    committer: &dyn OutputCommitter,
    displaced: Option<&Owner>,
    replaced: Replaced,
) -> Result<bool> {
    let output = committer.output();
    let Some(rows) = replaced.records.filter(|_| !output.writes_files()) else { return Ok(false) };
    let refuse = |lost: String| {
        let message = format!(
            "starting over would remove all rows of {}, and with them {lost}; empty the table first if that is meant, \
             set onConflict and give the rows a unique key, or add them again with `ifExists: Append`",
            output.name
        );
        Err(Error::new(Reason::OutputExists, message))
    };
    for other in output.ledger.owners().await?.iter().filter_map(Owner::shown) {
        if displaced.is_none_or(|own| own.run != other.run) && commits::rows(&output.run_of(other)).await?.exist {
            return refuse(format!("those that {} has loaded", other.who()));
        }
    }
    let written = match displaced {
        Some(owner) => rows_written(&output.run_of(owner)).await?,
        None => Some(0),
    };
    match written.filter(|written| *written < rows) {
        Some(written) => refuse(format!("at least {} of its {rows} that this history did not write", rows - written)),
        None => Ok(true),
    }
}

async fn rows_written(ledger: &RunLedger) -> Result<Option<u64>> {
    let slots = ledger.slots(&SplitSet::default()).await?;
    let own = slots.try_fold(0, async |sum: u64, slot| Ok(sum.saturating_add(slot.receipt.counters.output_records)));
    let own = own.await?;
    Ok(History::before(ledger).await?.records().map(|earlier| earlier.saturating_add(own)))
}

/// Refuses to map all input again, unasked, for a history whose rows another job has replaced. The table may hold them anew.
pub async fn check_not_replaced(committer: &dyn OutputCommitter, owner: Option<&Owner>) -> Result<()> {
    let is_replaced = |owner: &Owner| owner.is(PublicationState::Replaced);
    if !owner.is_some_and(|owner| is_replaced(owner) || owner.before.as_deref().is_some_and(is_replaced))
        || !committer.would_double(EarlierRows { have_key: None, are_coming: false }).await?
    {
        return Ok(());
    }
    let message = format!(
        "a job with `ifExists: Replace` has removed the rows that this history had put into {}. To map all of the input \
         again beside that job's rows, run once with `ifExists: Append`, or set onConflict and give the rows a unique key",
        committer.output().name
    );
    Err(Error::new(Reason::OutputExists, message))
}

//! Keeping the list of what a load reads, and reading through those of earlier runs.

use futures::TryStreamExt;
use mapjob_model::Result;

use crate::history::{History, MappedFile, Pages};
use crate::ledger::{Ledger, LoadedInput, LoadedInputs, PlanRecord, RunLedger, encode};

/// Each commit compares the owner byte for byte, so that holds only so many.
const IN_OWNER: usize = 64;
const IN_PAGE: usize = 2000;

/// See [`LoadedInputs::id`].
pub fn id_of(plan: &PlanRecord) -> String {
    crate::digest::short(&plan.digest)
}

/// It comes before the owner is stored, so that no one sees one whose pages are missing.
pub async fn store(
    ledger: &dyn Ledger,
    run: &str,
    plan: &PlanRecord,
    mut inputs: Box<dyn Iterator<Item = LoadedInput> + Send + '_>,
) -> Result<Option<LoadedInputs>> {
    let first: Vec<_> = inputs.by_ref().take(IN_OWNER).collect();
    let mut stored = LoadedInputs { first, pages: 0, id: id_of(plan) };
    loop {
        let page: Vec<_> = inputs.by_ref().take(IN_PAGE).collect();
        if page.is_empty() {
            return Ok((!stored.first.is_empty()).then_some(stored));
        }
        ledger.put_unfenced(run, &stored.page_name(stored.pages), encode(&page)?).await?;
        stored.pages += 1;
    }
}

/// Calls `each` with all that a plain load has planned, or that an incremental run's history holds.
pub async fn for_each(earlier: &RunLedger, each: &mut (dyn FnMut(LoadedInput) + Send)) -> Result<()> {
    if earlier.owner.incremental.is_some() {
        return for_each_mapped(earlier, each).await;
    }
    let Some(inputs) = &earlier.owner.inputs else { return Ok(()) };
    inputs.first.iter().cloned().for_each(&mut *each);
    for page in 0..inputs.pages {
        // A job that replaces the table's rows deletes the pages with them.
        let page: Vec<LoadedInput> = earlier.read(&inputs.page_name(page)).await?.unwrap_or_default();
        page.into_iter().for_each(&mut *each);
    }
    Ok(())
}

async fn for_each_mapped(earlier: &RunLedger, each: &mut (dyn FnMut(LoadedInput) + Send)) -> Result<()> {
    let history = match History::after(earlier).await? {
        Some(history) => history,
        None => History::before(earlier).await?,
    };
    let pages = Pages::stored(earlier);
    let mut mapped = history.inputs.by_page::<MappedFile>(&pages);
    while let Some(page) = mapped.try_next().await? {
        for (name, file) in page {
            let version = LoadedInput::version_of(file.size, &file.etag);
            each(LoadedInput { name, version, start: file.first_records });
        }
    }
    Ok(())
}

//! The digests of the first records of an incremental run's files, on their way from its plan to its history. Every task
//! reads the plan's record, so they have records of their own.

use mapjob_model::Result;

use crate::ledger::{PlanRecord, RunLedger};

const IN_PAGE: usize = 10_000;

/// See [`crate::ledger::Increment::first_records`].
pub struct PlannedStarts(Vec<(u64, u64)>);

impl PlannedStarts {
    pub async fn store(ledger: &RunLedger, plan: &PlanRecord) -> Result<()> {
        let Some(increment) = &plan.summary.increment else { return Ok(()) };
        for (page, starts) in increment.first_records.chunks(IN_PAGE).enumerate() {
            ledger.write(&page_name(plan, page), &starts).await?;
        }
        Ok(())
    }

    pub async fn read(ledger: &RunLedger, plan: &PlanRecord) -> Result<Self> {
        let mut starts = Vec::new();
        let mut is_full = plan.summary.increment.is_some() && plan.summary.files > 0;
        while is_full {
            let name = page_name(plan, starts.len() / IN_PAGE);
            let page: Vec<(u64, u64)> = ledger.read(&name).await?.unwrap_or_default();
            is_full = page.len() == IN_PAGE;
            starts.extend(page);
        }
        starts.sort_unstable();
        Ok(Self(starts))
    }

    pub fn of(&self, url: &str) -> Option<u64> {
        let place = self.0.binary_search_by_key(&crate::digest::number(url), |(url, _)| *url).ok()?;
        Some(self.0[place].1)
    }
}

fn page_name(plan: &PlanRecord, page: usize) -> String {
    format!("splits/{}/starts-{page:05}", plan.id)
}

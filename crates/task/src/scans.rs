use mapjob_commit::{Destination, RunLedger};
use mapjob_mapper::internal::SharedScans;
use mapjob_model::Result;
use serde_json::Value;
use tokio::runtime::Handle;

/// Shares an attempt's scans through the ledger. The ranges of one file are neighbouring splits.
pub struct LedgerScans {
    ledger: RunLedger,
    plan: String,
    split: u32,
}

impl LedgerScans {
    pub fn new(to: &Destination, split: u32) -> Self {
        Self { ledger: to.ledger.clone(), plan: to.plan.record.id.clone(), split }
    }

    fn name(&self, splits_back: u64) -> String {
        format!("scans/{}/{:07}", self.plan, u64::from(self.split).saturating_sub(splits_back))
    }
}

impl SharedScans for LedgerScans {
    fn get(&self, splits_back: u64) -> Result<Option<Value>> {
        Handle::current().block_on(self.ledger.read(&self.name(splits_back)))
    }

    fn put(&self, splits_back: u64, scan: Value) -> Result<()> {
        Handle::current().block_on(self.ledger.write(&self.name(splits_back), &scan))
    }
}

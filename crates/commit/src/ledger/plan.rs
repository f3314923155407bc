use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use mapjob_model::{InputSplit, Result};
use tokio::sync::Mutex;

use super::encoding::missing;
use super::records::PlanRecord;
use super::run_ledger::RunLedger;

/// The chunk that is being handed out, and two for retries.
const CHUNKS_CACHED: usize = 3;

/// Reads splits from the ledger, a chunk at a time.
pub struct StoredPlan {
    pub record: PlanRecord,
    /// The chunks last used, newest last.
    recent: Mutex<Vec<(usize, Arc<[InputSplit]>)>>,
}

impl StoredPlan {
    pub fn new(record: PlanRecord) -> Self {
        Self { record, recent: Mutex::default() }
    }

    pub async fn split(&self, ledger: &RunLedger, split: u32) -> Result<InputSplit> {
        let absent = || missing(&format!("split {split}"));
        let chunk = self.record.chunks.partition_point(|&first| first <= split).checked_sub(1).ok_or_else(absent)?;
        let mut recent = self.recent.lock().await;
        let splits = match recent.iter().position(|(cached, _)| *cached == chunk) {
            Some(place) => recent.remove(place).1,
            None => self.chunk(ledger, chunk).await?.into(),
        };
        if recent.len() == CHUNKS_CACHED {
            recent.remove(0);
        }
        recent.push((chunk, splits.clone()));
        splits.get((split - self.record.chunks[chunk]) as usize).cloned().ok_or_else(absent)
    }

    /// Every split with its number, in order.
    pub fn splits<'a>(&'a self, ledger: &'a RunLedger) -> BoxStream<'a, Result<(u32, InputSplit)>> {
        let read = move |chunk: usize| async move {
            let splits = (self.record.chunks[chunk]..self.record.summary.splits).zip(self.chunk(ledger, chunk).await?);
            Result::<_>::Ok(futures::stream::iter(splits.map(Ok)))
        };
        futures::stream::iter(0..self.record.chunks.len()).map(read).buffered(8).try_flatten().boxed()
    }

    async fn chunk(&self, ledger: &RunLedger, chunk: usize) -> Result<Vec<InputSplit>> {
        ledger.read_existing(&self.record.chunk_name(chunk)).await
    }
}

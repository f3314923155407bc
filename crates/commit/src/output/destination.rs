//! One attempt of a split wins its slot in the ledger; then anyone may make its output visible.
//!
//! Nothing is published without first reading the slot and then finding the epoch unchanged. Whoever raises the epoch
//! settles every slot afterwards. So a straggler can only repeat what the job's end has already done.
//!
//! Under `publish: AtEnd` the slot alone commits the split, and its uploads wait for the job's end.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use mapjob_connectors::Upload;
use mapjob_model::task::{Receipt, Ticket};
use mapjob_model::{Error, InputSplit, Reason, Result, SplitSet};

use super::committer::{Committed, MapOutput, OutputCommitter, PendingSplit};
use super::handle::Output;
use super::names::{SUCCESS, run_number, split_number};
use super::uploads::{AT_ONCE, IN_BULK, Uploads, next_batch};
use crate::ledger::{PlanRecord, PublicationState, RunLedger, Slot, Start, StoredPlan, superseded};

/// A publication reads the slots of so many files before it completes their uploads.
const FILES_AHEAD: usize = if cfg!(test) { 2 } else { 2000 };

/// Where the attempts of one owner find their splits, and commit them.
#[derive(Clone)]
pub struct Destination {
    pub committer: Arc<dyn OutputCommitter>,
    pub ledger: RunLedger,
    pub plan: Arc<StoredPlan>,
    suffix: String,
}

pub enum Settled {
    Committed(Box<Slot>),
    /// The next claim goes to this generation.
    Open(u32),
}

impl Destination {
    pub fn new(committer: Arc<dyn OutputCommitter>, ledger: RunLedger, plan: PlanRecord, start: Start) -> Result<Self> {
        let plan = start.plan.map_or(Ok(plan), PlanRecord::checked)?;
        Ok(Self { committer, ledger, plan: Arc::new(StoredPlan::new(plan)), suffix: start.suffix })
    }

    pub async fn of_ticket(committer: Arc<dyn OutputCommitter>, ticket: &Ticket) -> Result<Self> {
        let ledger = RunLedger::of_ticket(committer.output().ledger.clone(), ticket).await?;
        let Some(plan) = ledger.plan().await? else { return Err(ledger.why_missing(PlanRecord::NAME).await) };
        // The start of an output's first owner has no suffix, so most pods are spared this request.
        let may_matter = ledger.owner.since > 1 || plan.summary.snapshot.is_some();
        let start = if may_matter { ledger.start().await? } else { None };
        Self::new(committer, ledger, plan, start.unwrap_or_default())
    }

    pub(crate) fn output(&self) -> &Output {
        self.committer.output()
    }

    /// The same, in the hands of a later owner of the run.
    pub(crate) fn with(&self, ledger: RunLedger) -> Self {
        Self { ledger, ..self.clone() }
    }

    pub async fn split(&self, split: u32) -> Result<InputSplit> {
        self.plan.split(&self.ledger, split).await
    }

    fn number(&self, split: u32) -> String {
        let run = self.ledger.owner.incremental.map(|run| run_number(run.number)).unwrap_or_default();
        run + &split_number(split, self.plan.record.summary.splits, &self.suffix)
    }

    /// The upload for a split's bad records, if the job keeps them.
    pub async fn begin_bad_records(&self, split: u32) -> Result<Option<Box<dyn Upload>>> {
        self.output().bad_records.begin(&self.ledger.owner.run, &self.number(split)).await
    }

    /// Writes the split's whole output where no one sees it yet. It blocks.
    pub fn write_split(&self, split: u32, output: &dyn MapOutput) -> Result<Box<dyn PendingSplit>> {
        if self.ledger.owner.closed {
            return Err(superseded());
        }
        self.committer.write_split(&self.ledger.owner, &self.number(split), output)
    }

    /// Commits an attempt, and returns the receipt that stands, which may be another attempt's.
    pub async fn commit(&self, pending: Box<dyn PendingSplit>, mut slot: Slot) -> Result<Receipt> {
        let claimed = pending.claim(&self.ledger, &mut slot).await;
        // A refusal may answer this attempt's own repeated write, and an error may hide a success.
        let standing = match &claimed {
            Ok(true) => Some(slot.clone()),
            Ok(false) => self.ledger.slot(slot.receipt.split, slot.generation).await?,
            Err(error) => self.ledger.slot(slot.receipt.split, slot.generation).await.map_err(|_| error.clone())?,
        };
        let own = standing.as_ref() == Some(&slot);
        if let (true, Err(error)) = (own, &claimed) {
            tracing::warn!("{}; the ledger shows that the split is committed all the same", error.message);
        }
        let fenced = claimed.as_ref().is_err_and(|error| error.reason == Reason::Superseded);
        if !own && (standing.is_some() || fenced) {
            self.output().uploads(&slot).await?.abort().await?;
        }
        let Some(standing) = standing else {
            claimed?;
            return Err(self.ledger.why_missing(&slot.name()).await);
        };
        if own && self.ledger.owner.is_unpublished() || self.publish(&standing, own).await? {
            return Ok(standing.receipt);
        }
        Err(Error::new(Reason::StoreUnreachable, "the store lost the split's uploads before they were published"))
    }

    /// Whether the split is committed. A commit that was left half done is finished if it can be.
    pub async fn settle(&self, split: u32) -> Result<Settled> {
        let owner = &self.ledger.owner;
        // Only the job's end may show the splits of a staged run.
        if owner.is_discarded() || owner.is(PublicationState::Decided) {
            return Err(superseded());
        }
        let mut newest = None;
        let mut generation = 0;
        while let Some(slot) = self.ledger.slot(split, generation).await? {
            let uploads = self.output().uploads(&slot).await?;
            let is_committed = match owner.is_unpublished() {
                true => uploads.are_intact().await?,
                false => uploads.by_visibility().await?.1.is_empty(),
            };
            if is_committed {
                return Ok(Settled::Committed(slot.into()));
            }
            (newest, generation) = (Some(slot), generation + 1);
        }
        match newest {
            Some(slot) if self.publish(&slot, true).await? => Ok(Settled::Committed(slot.into())),
            _ => Ok(Settled::Open(generation)),
        }
    }

    /// The newest slot of each split that is not in `except`, in order, with whether it is committed.
    /// Those of the `settled` splits are taken to be. Attempts must be fenced.
    pub async fn settle_all<'a>(
        &'a self,
        except: &SplitSet,
        settled: &'a SplitSet,
    ) -> Result<BoxStream<'a, Result<(Slot, bool)>>> {
        let settle = move |slot: Slot| async move {
            let is_committed = settled.contains(slot.receipt.split) || self.publish(&slot, false).await?;
            if is_committed {
                slot.check_planned(&self.plan.record)?;
            }
            Ok((slot, is_committed))
        };
        // A slot of many files fills the requests under way by itself.
        let mut slots = self.ledger.slots(except).await?;
        let first = slots.try_next().await?;
        let at_once = (FILES_AHEAD / first.as_ref().map_or(1, |slot| slot.files.len().max(1))).clamp(2, AT_ONCE);
        Ok(futures::stream::iter(first.map(Ok)).chain(slots).map_ok(settle).try_buffered(at_once).boxed())
    }

    /// Takes `_SUCCESS` away and completes the uploads of a run whose publication is decided. Readers see neither output
    /// whole from then on, so the slots are read ahead. Returns the splits of the batches in which no upload was lost.
    pub(crate) async fn show(&self) -> Result<Committed> {
        let mut shown = Committed::default();
        let mut slots = self.ledger.slots(&SplitSet::default()).await?;
        let mut marked = self.output().folder.as_ref();
        if let Some(folder) = marked
            && folder.head(SUCCESS).await?.is_none()
        {
            marked = None;
        }
        loop {
            let batch = next_batch(&mut slots, FILES_AHEAD).await?;
            if batch.is_empty() && marked.is_none() {
                break;
            }
            let mut uploads = Uploads::default();
            for slot in &batch {
                slot.check_planned(&self.plan.record)?;
                uploads.0.extend(self.output().uploads(slot).await?.0);
            }
            self.ledger.check().await?;
            if let Some(folder) = marked.take() {
                folder.delete(SUCCESS).await?;
            }
            if uploads.publish(IN_BULK).await? {
                batch.into_iter().for_each(|slot| shown.add(slot));
            }
        }
        Ok(shown)
    }

    /// Makes a slot's uploads visible, unless they are to wait, and returns whether its split is committed. `fresh` skips
    /// asking which already are.
    async fn publish(&self, slot: &Slot, fresh: bool) -> Result<bool> {
        let uploads = self.output().uploads(slot).await?;
        if self.ledger.owner.is_unpublished() {
            if uploads.are_intact().await? {
                return Ok(true);
            }
            // An upload that someone is completing may seem lost for a moment, but only after the epoch has risen.
            self.ledger.check().await?;
            return self.output().recover_split(slot).await;
        }
        let waiting = if fresh { uploads } else { uploads.by_visibility().await?.1 };
        if waiting.is_empty() {
            return Ok(true);
        }
        self.ledger.check().await?;
        Ok(waiting.publish(AT_ONCE).await? || self.output().recover_split(slot).await?)
    }
}

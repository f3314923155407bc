use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use mapjob_model::task::Ticket;
use mapjob_model::{Error, Reason, Result, SplitSet};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encoding::{decode, encode, missing, superseded};
use super::owner::Owner;
use super::records::{PlanRecord, Slot, Start, Summary};
use super::store::{Ledger, NameTest};

/// The records of one run, in the hands of one owner.
#[derive(Clone)]
pub struct RunLedger {
    ledger: Arc<dyn Ledger>,
    pub owner: Arc<Owner>,
    /// What stands before each name.
    scope: Arc<str>,
}

impl RunLedger {
    pub fn new(ledger: Arc<dyn Ledger>, owner: Owner) -> Self {
        Self { ledger, scope: owner.scope().into(), owner: Arc::new(owner) }
    }

    /// The records that the incremental runs of one name share.
    pub(crate) fn unscoped(&self) -> Self {
        Self { scope: "".into(), ..self.clone() }
    }

    /// The store of all runs.
    pub(crate) fn store(&self) -> &dyn Ledger {
        &*self.ledger
    }

    /// The name under which a record is stored.
    pub(crate) fn scoped(&self, name: &str) -> String {
        format!("{}{name}", self.scope)
    }

    /// A later owner deletes the records that it has no use for.
    pub(crate) async fn why_missing(&self, name: &str) -> Error {
        self.check().await.err().unwrap_or_else(|| missing(name))
    }

    /// Deletes the records for whose stored names `is_needless` holds, and those of owners long past.
    pub(crate) async fn prune(&self, is_needless: NameTest<'_>) -> Result<()> {
        self.ledger.prune(&self.owner, is_needless).await
    }

    /// The epoch that closed a run gives no right to commit.
    pub async fn of_ticket(ledger: Arc<dyn Ledger>, ticket: &Ticket) -> Result<Self> {
        let owner = ledger.current_owner(ticket).await?.filter(|owner| !owner.closed).ok_or_else(superseded)?;
        Ok(Self::new(ledger, owner))
    }

    /// Fails once the epoch has been raised.
    ///
    /// Whatever was seen before a check that passes was not made by a later owner.
    pub async fn check(&self) -> Result<()> {
        self.ledger.current_owner(&self.owner.ticket()).await?.map(drop).ok_or_else(superseded)
    }

    /// As [`Self::check`], and tells whether this owner's attempts are fenced or have yet to start.
    /// Two operators may serve one job, so the one that asks need not have started them itself.
    pub async fn check_no_attempts(&self) -> Result<bool> {
        self.check().await?;
        Ok(self.owner.closed || self.start().await?.is_none())
    }

    /// Raises the epoch, which fences all attempts, unless this job has done so already.
    pub async fn close(&self, summary: Option<Summary>) -> Result<Self> {
        for _ in 0..10 {
            let owner = self.ledger.owner_of(&self.owner.run).await?;
            let owner = owner.filter(|owner| owner.job == self.owner.job).ok_or_else(superseded)?;
            if owner.closed && (summary.is_none() || owner.summary.is_some()) {
                return Ok(Self::new(self.ledger.clone(), owner));
            }
            self.ledger.advance(Some(&owner), &owner.closed(summary.clone())?).await?;
        }
        Err(Error::new(Reason::UnsupportedStore, "the output does not show what was just written to its ledger"))
    }

    /// Puts `next` in this owner's place. It fails as `Superseded` if the epoch has been raised, by this very request too.
    pub(crate) async fn advance(&self, next: Owner) -> Result<Self> {
        let has_advanced = self.ledger.advance(Some(&self.owner), &next).await?;
        has_advanced.then(|| Self::new(self.ledger.clone(), next)).ok_or_else(superseded)
    }

    /// The records of another owner's run, for reading.
    pub(crate) fn of(&self, owner: &Owner) -> Self {
        Self::new(self.ledger.clone(), owner.clone())
    }

    pub async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.ledger.get(&self.owner.run, &self.scoped(name)).await
    }

    /// False if the name is taken and `overwrite` is not set.
    pub async fn put(&self, name: &str, value: Bytes, overwrite: bool) -> Result<bool> {
        self.ledger.put(&self.owner, &self.scoped(name), value, overwrite).await
    }

    pub async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.get(name).await?.map(|bytes| decode(name, &bytes)).transpose()
    }

    pub(crate) async fn read_existing<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let Some(bytes) = self.get(name).await? else { return Err(self.why_missing(name).await) };
        decode(name, &bytes)
    }

    pub async fn write<T: Serialize + Sync>(&self, name: &str, record: &T) -> Result<()> {
        self.put(name, encode(record)?, true).await.map(drop)
    }

    /// Writes the record unless there is one, and returns whichever stands.
    pub async fn write_once<T: Serialize + DeserializeOwned + Sync>(&self, name: &str, record: T) -> Result<T> {
        if self.put(name, encode(&record)?, false).await? {
            return Ok(record);
        }
        self.read_existing(name).await
    }

    pub async fn plan(&self) -> Result<Option<PlanRecord>> {
        let plan = match &self.owner.summary {
            Some(summary) => Some(summary.plan.clone()),
            None => self.read(PlanRecord::NAME).await?,
        };
        plan.map(PlanRecord::checked).transpose()
    }

    /// The start of this owner's attempts. A run that has filled its table has none left to start.
    pub async fn start(&self) -> Result<Option<Start>> {
        match &self.owner.summary {
            Some(summary) => Ok(Some(Start { inherited: summary.tally.clone(), ..Start::default() })),
            None => self.read(&Start::name(self.owner.since)).await,
        }
    }

    pub async fn slot(&self, split: u32, generation: u32) -> Result<Option<Slot>> {
        let name = Slot::name_of(split, generation);
        self.get(&name).await?.map(|bytes| Slot::decode(&name, &bytes)).transpose()
    }

    /// The newest slot of each split that has one and is not in `except`, in the splits' order.
    pub async fn slots(&self, except: &SplitSet) -> Result<BoxStream<'_, Result<Slot>>> {
        self.ledger.slots(&self.owner.run, &self.scope, except).await
    }
}

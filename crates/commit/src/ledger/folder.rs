//! The ledger of file output, under `_mapjob/`.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use mapjob_connectors::Store;
use mapjob_model::task::{JobId, Ticket};
use mapjob_model::{Error, Reason, Result, SplitSet};

use super::encoding::{damaged, missing};
use super::owner::Owner;
use super::records::Slot;
use super::settings::SettingsDigest;
use super::store::Ledger;

/// One record an epoch, each written once: the highest is the owner. That needs no compare-and-swap.
const OWNERS: &str = "_mapjob/owner/";

pub struct FolderLedger(pub Arc<dyn Store>);

impl FolderLedger {
    pub const ROOT: &str = "_mapjob/";
    pub const RUNS: &str = "_mapjob/runs/";

    pub fn key(run: &str, name: &str) -> String {
        format!("{}{run}/{name}.json", Self::RUNS)
    }

    /// The run and the name of the record at `key`.
    pub fn parse_key(key: &str) -> Option<(&str, &str)> {
        key.strip_prefix(Self::RUNS)?.strip_suffix(".json")?.split_once('/')
    }

    fn owner_key(epoch: u64) -> String {
        format!("{OWNERS}{epoch:08}.json")
    }

    async fn last_owner(&self) -> Result<Option<Owner>> {
        let epoch = |key: &String| key.strip_prefix(OWNERS)?.strip_suffix(".json")?.parse().ok();
        let Some(last) = self.0.keys(OWNERS).await?.iter().filter_map(epoch).max() else { return Ok(None) };
        let key = Self::owner_key(last);
        Owner::decode(self.0.get(&key).await?.ok_or_else(|| missing(&key))?).map(Some)
    }
}

#[async_trait]
impl Ledger for FolderLedger {
    async fn find_owner(&self, _: &JobId, _: Option<&SettingsDigest>) -> Result<Option<Owner>> {
        self.last_owner().await
    }

    async fn owner_of(&self, run: &str) -> Result<Option<Owner>> {
        Ok(self.last_owner().await?.filter(|owner| owner.run == run))
    }

    async fn current_owner(&self, ticket: &Ticket) -> Result<Option<Owner>> {
        let (own, next) = (Self::owner_key(ticket.epoch), Self::owner_key(ticket.epoch + 1));
        // Reading its own record too tells a job whose output was wiped, and perhaps claimed again.
        let (own, next) = futures::try_join!(self.0.get(&own), self.0.get(&next))?;
        Ok(own.filter(|_| next.is_none()).map(Owner::decode).transpose()?.filter(|owner| owner.run == ticket.run))
    }

    async fn advance(&self, _: Option<&Owner>, next: &Owner) -> Result<bool> {
        let key = Self::owner_key(next.epoch);
        let won = self.0.put_new(&key, next.stored.clone()).await?;
        // The same write again probes the store: it must now be refused.
        if won && !next.closed && self.0.put_new(&key, next.stored.clone()).await? {
            self.0.delete(&key).await?;
            let message = format!(
                "the store of {} ignores `If-None-Match: *`, so it cannot commit exactly once; upgrade it or use another",
                self.0.url("")
            );
            return Err(Error::new(Reason::UnsupportedStore, message));
        }
        Ok(won)
    }

    async fn run_prefix(&self) -> Result<String> {
        Ok(String::new())
    }

    async fn get(&self, run: &str, name: &str) -> Result<Option<Bytes>> {
        self.0.get(&Self::key(run, name)).await
    }

    async fn put(&self, owner: &Owner, name: &str, value: Bytes, overwrite: bool) -> Result<bool> {
        let key = Self::key(&owner.run, name);
        if overwrite { self.0.put(&key, value).await.map(|()| true) } else { self.0.put_new(&key, value).await }
    }

    async fn slots<'a>(&'a self, run: &'a str, except: &SplitSet) -> Result<BoxStream<'a, Result<Slot>>> {
        let keys = self.0.keys(&format!("{}{run}/{}", Self::RUNS, Slot::FOLDER)).await?;
        let mut newest = BTreeMap::new();
        for key in keys {
            let Some((_, name)) = Self::parse_key(&key) else { continue };
            let split = Slot::split_of(name).ok_or_else(|| damaged(name))?;
            if !except.contains(split) {
                newest.insert(split, name.to_owned());
            }
        }
        let read = move |name: String| async move {
            Slot::decode(&name, &self.get(run, &name).await?.ok_or_else(|| missing(&name))?)
        };
        Ok(futures::stream::iter(newest.into_values()).map(read).buffered(32).boxed())
    }
}

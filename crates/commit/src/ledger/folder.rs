//! The ledger of file output, under `_mapjob/`.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use mapjob_connectors::{Listed, Store};
use mapjob_model::task::{JobId, Ticket};
use mapjob_model::{Error, Reason, Result, SplitSet};

use super::encoding::{damaged, missing, superseded};
use super::owner::Owner;
use super::records::Slot;
use super::settings::SettingsDigest;
use super::store::{Ledger, NameTest};

/// One record an epoch, each written once: the highest is the owner. That needs no compare-and-swap.
const OWNERS: &str = "_mapjob/owner/";

/// The records of so many epochs are kept, so that one is still there when whoever listed it comes to read it.
const EPOCHS_KEPT: u64 = if cfg!(test) { 2 } else { 8 };
const REQUESTS_AT_ONCE: usize = 32;
/// Records are read ahead up to about this size. A slot that names a thousand files has a third of it.
const BYTES_AHEAD: u64 = 1 << 20;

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

    /// The sorted keys that start with `prefix`, and how many of their records to read at once.
    pub async fn list(folder: &dyn Store, prefix: &str) -> Result<(Vec<String>, usize)> {
        let mut keys = Vec::new();
        let mut bytes = 0;
        let mut visit = |entry| {
            if let Listed::Object(object) = entry {
                keys.push(object.key);
                bytes += object.size;
            }
            ControlFlow::Continue(true)
        };
        folder.list(prefix, &mut visit).await?;
        keys.sort_unstable();
        let at_once = BYTES_AHEAD * keys.len() as u64 / bytes.max(1);
        Ok((keys, at_once.clamp(2, REQUESTS_AT_ONCE as u64) as usize))
    }

    fn owner_key(epoch: u64) -> String {
        format!("{OWNERS}{epoch:08}.json")
    }

    async fn epochs(&self) -> Result<Vec<u64>> {
        let epoch = |key: &String| key.strip_prefix(OWNERS)?.strip_suffix(".json")?.parse().ok();
        Ok(self.0.keys(OWNERS).await?.iter().filter_map(epoch).collect())
    }

    async fn delete_keys(&self, keys: Vec<String>) -> Result<()> {
        let delete = |key: String| async move { self.0.delete(&key).await };
        futures::stream::iter(keys).map(delete).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
    }

    async fn last_owner(&self) -> Result<Option<Owner>> {
        let mut vanished = None;
        loop {
            let Some(last) = self.epochs().await?.into_iter().max() else { return Ok(None) };
            let key = Self::owner_key(last);
            match self.0.get(&key).await? {
                Some(record) => return Owner::decode(record).map(Some),
                // Later owners may have pruned it since the listing.
                None if vanished.replace(last) != Some(last) => {}
                None => return Err(missing(&key)),
            }
        }
    }

    /// Where records are pruned, a stalled process can write one into the gap, and the next epoch's absence proves
    /// nothing. The highest record is never deleted, so a listing does.
    async fn is_last(&self, owner: &Owner) -> Result<bool> {
        Ok(owner.pruned_after.is_none() || self.epochs().await?.into_iter().max() == Some(owner.epoch))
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
        Ok(match own.filter(|_| next.is_none()).map(Owner::decode).transpose()? {
            Some(owner) if owner.run == ticket.run && self.is_last(&owner).await? => Some(owner),
            _ => None,
        })
    }

    async fn advance(&self, _: Option<&Owner>, next: &Owner) -> Result<bool> {
        let key = Self::owner_key(next.epoch);
        let won = self.0.put_new(&key, next.stored.clone()).await?;
        // The same write again probes the store: it must now be refused.
        let is_accepted_again = won && !next.closed && self.0.put_new(&key, next.stored.clone()).await?;
        if won && !self.is_last(next).await? {
            return Ok(false);
        }
        if is_accepted_again {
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

    async fn prune(&self, owner: &Owner, is_needless: NameTest<'_>) -> Result<()> {
        let folder = format!("{}{}/", Self::RUNS, owner.run);
        let (mut keys, epochs) = futures::try_join!(self.0.keys(&folder), self.epochs())?;
        keys.retain(|key| Self::parse_key(key).is_some_and(|(_, name)| is_needless(name)));
        let is_past =
            |epoch: &u64| owner.pruned_after.is_some_and(|first| first < *epoch) && epoch + EPOCHS_KEPT <= owner.epoch;
        keys.extend(epochs.into_iter().filter(is_past).map(Self::owner_key));
        self.delete_keys(keys).await
    }

    async fn get(&self, run: &str, name: &str) -> Result<Option<Bytes>> {
        self.0.get(&Self::key(run, name)).await
    }

    async fn put(&self, owner: &Owner, name: &str, value: Bytes, overwrite: bool) -> Result<bool> {
        let key = Self::key(&owner.run, name);
        if overwrite { self.0.put(&key, value).await.map(|()| true) } else { self.0.put_new(&key, value).await }
    }

    async fn put_unfenced(&self, run: &str, name: &str, value: Bytes) -> Result<()> {
        self.0.put(&Self::key(run, name), value).await
    }

    async fn names(&self, run: &str, prefix: &str) -> Result<Vec<String>> {
        let keys = self.0.keys(&format!("{}{run}/{prefix}", Self::RUNS)).await?;
        Ok(keys.iter().filter_map(|key| Some(Self::parse_key(key)?.1.into())).collect())
    }

    async fn delete(&self, run: &str, names: &[String]) -> Result<()> {
        self.delete_keys(names.iter().map(|name| Self::key(run, name)).collect()).await
    }

    async fn slots<'a>(
        &'a self,
        run: &'a str,
        scope: &'a str,
        except: &SplitSet,
    ) -> Result<BoxStream<'a, Result<Slot>>> {
        let (keys, at_once) = Self::list(&*self.0, &format!("{}{run}/{scope}{}", Self::RUNS, Slot::FOLDER)).await?;
        let mut newest = BTreeMap::new();
        for key in keys {
            let Some(name) = Self::parse_key(&key).and_then(|(_, name)| name.strip_prefix(scope)) else { continue };
            let split = Slot::split_of(name).ok_or_else(|| damaged(name))?;
            if !except.contains(split) {
                newest.insert(split, name.to_owned());
            }
        }
        let read = move |name: String| async move {
            // Only a later owner deletes a slot.
            Slot::decode(&name, &self.get(run, &format!("{scope}{name}")).await?.ok_or_else(superseded)?)
        };
        Ok(futures::stream::iter(newest.into_values()).map(read).buffered(at_once).boxed())
    }
}

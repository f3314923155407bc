//! A model of the database: each transaction happens at one instant, and the client may never learn whether it did.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use mapjob_databases::{Gaps, Removal};
use mapjob_model::{Error, Reason, Result};

use super::invariants::FOREIGN;
use super::network::{Network, State};
use crate::ledger::{LedgerTable, Owner, OwnerTest, Replaces, RunLedger, Slot, encode, superseded};
use crate::output::{PendingSplit, Staging, stem};

pub struct Table(pub Arc<Network>);

fn key(run: &str, name: &str) -> (String, String) {
    (run.into(), name.into())
}

fn owners(state: &State, run_prefix: &str) -> Vec<Vec<u8>> {
    let rows = state.ledger_rows.iter().filter(|((run, name), _)| run.starts_with(run_prefix) && name == "owner");
    rows.map(|(_, value)| value.to_vec()).collect()
}

fn check_owner(state: &State, owner: &Owner) -> Result<()> {
    if state.ledger_rows.get(&key(&owner.run, "owner")) == Some(&owner.stored) { Ok(()) } else { Err(superseded()) }
}

/// Writes a row while `owner` owns its run.
fn put(state: &mut State, owner: &Owner, name: &str, value: Bytes, overwrite: bool) -> Result<bool> {
    check_owner(state, owner)?;
    let is_written = overwrite || !state.ledger_rows.contains_key(&key(&owner.run, name));
    if is_written {
        state.ledger_rows.insert(key(&owner.run, name), value);
    }
    Ok(is_written)
}

fn swap(state: &mut State, previous: Option<Bytes>, next: Owner) -> bool {
    let is_swapped = state.ledger_rows.get(&key(&next.run, "owner")) == previous.as_ref();
    if is_swapped {
        state.ledger_rows.insert(key(&next.run, "owner"), next.stored);
    }
    is_swapped
}

#[async_trait]
impl LedgerTable for Table {
    async fn run_prefixes(&self) -> Result<Vec<String>> {
        Ok(vec!["t-".into()])
    }

    async fn owners(&self, run_prefix: &str) -> Result<Vec<Vec<u8>>> {
        let run_prefix = run_prefix.to_owned();
        self.0.send_once(move |state| owners(state, &run_prefix)).await
    }

    async fn output_has_rows(&self) -> Result<bool> {
        self.0.send_once(|state| !state.rows.is_empty()).await
    }

    async fn get(&self, run: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let key = key(run, name);
        self.0.send_once(move |state| state.ledger_rows.get(&key).map(|value| value.to_vec())).await
    }

    async fn list(&self, run: &str, name_prefix: &str) -> Result<Vec<Vec<u8>>> {
        let (run, prefix) = key(run, name_prefix);
        let list = move |state: &mut State| -> Vec<_> {
            let rows = state.ledger_rows.iter().filter(|(key, _)| key.0 == run && key.1.starts_with(&prefix));
            rows.map(|(_, value)| value.to_vec()).collect()
        };
        self.0.send_once(list).await
    }

    async fn put(&self, owner: &Owner, name: &str, value: Bytes, overwrite: bool) -> Result<bool> {
        let (owner, name) = (owner.clone(), name.to_owned());
        self.0.send_once(move |state| put(state, &owner, &name, value, overwrite)).await?
    }

    async fn swap_owner(&self, previous: Option<&Owner>, next: &Owner) -> Result<bool> {
        let (previous, next) = (previous.map(|previous| previous.stored.clone()), next.clone());
        self.0.send_once(move |state| swap(state, previous, next)).await
    }

    async fn found_run(&self, first: &Owner, is_rival: OwnerTest) -> Result<bool> {
        let first = first.clone();
        let found = move |state: &mut State| {
            let others = owners(state, "");
            let adds = first.replaces() == Replaces::Nothing;
            let follows_replace = state.began_after_note.get(&first.job.uid) == Some(&true);
            let is_founded =
                (state.founds_blindly || !others.iter().any(|other| is_rival(other))) && swap(state, None, first);
            // All simulated jobs have the same input and mapper.
            let is_open = |other: &Vec<u8>| !Owner::decode(other.clone().into()).unwrap().closed;
            if !is_founded || !adds {
                return is_founded;
            }
            if state.rows.iter().any(|row| row.0 != FOREIGN) || others.iter().any(is_open) {
                state.misdeed = Some("a job founded a run beside one that loads the same rows".into());
            } else if follows_replace && !state.has_load && !state.rows.is_empty() {
                state.misdeed = Some("a job adds to the rows that were to be replaced".into());
            }
            state.has_load = true;
            is_founded
        };
        self.0.send_once(found).await
    }

    async fn trim(&self, run: &str) -> Result<()> {
        let run = run.to_owned();
        self.0.send_once(move |state| state.ledger_rows.retain(|key, _| key.0 != run || key.1 == "owner")).await
    }

    async fn end_load(&self, owner: &Owner) -> Result<()> {
        let owner = owner.clone();
        self.0.send_once(move |state| check_owner(state, &owner)).await?
    }

    async fn put_unfenced(&self, run: &str, name: &str, value: Bytes) -> Result<()> {
        let key = key(run, name);
        self.0.send_once(move |state| drop(state.ledger_rows.insert(key, value))).await
    }

    async fn names(&self, run: &str, prefix: &str) -> Result<Vec<String>> {
        let (run, prefix) = (run.to_owned(), prefix.to_owned());
        let list = move |state: &mut State| -> Vec<_> {
            let names = state.ledger_rows.keys().filter(|key| key.0 == run).map(|key| key.1.clone());
            names.filter(|name| name != "owner" && name.starts_with(&prefix)).collect()
        };
        self.0.send_once(list).await
    }

    async fn delete(&self, run: &str, names: &[String]) -> Result<()> {
        let keys: Vec<_> = names.iter().map(|name| key(run, name)).collect();
        self.0.send_once(move |state| state.ledger_rows.retain(|key, _| !keys.contains(key))).await
    }
}

#[async_trait]
impl Staging for Table {
    async fn create(&self, owner: &Owner) -> Result<()> {
        let owner = owner.clone();
        let create = move |state: &mut State| {
            check_owner(state, &owner)?;
            state.staging.entry(stem(&owner)).or_default();
            Ok(())
        };
        self.0.send_once(create).await?
    }

    async fn stems(&self, _: &str) -> Result<Vec<String>> {
        self.0.send_once(|state| state.staging.keys().cloned().collect()).await
    }

    async fn remove(&self, stem: &str) -> Result<()> {
        let stem = stem.to_owned();
        self.0.send_once(move |state| drop(state.staging.remove(&stem))).await
    }

    async fn rows_to_replace(&self) -> Result<u64> {
        self.0.send_once(|state| state.rows.len() as u64).await
    }

    async fn publish(&self, owner: &Owner, next: &Owner, _: Gaps, removal: Option<Removal<'_>>) -> Result<()> {
        // The request may outlive its sender, so it carries what the sender would answer, and holds only if that stands.
        let mut successors = Vec::new();
        let others = owners(&self.0.state(), "");
        let rows = self.0.state().rows.len();
        let ends_others = removal.as_ref().is_some_and(|removal| !removal.run_prefixes.is_empty());
        if let Some(removal) = &removal {
            (removal.check)(rows as u64)?;
            for other in others.iter().filter(|other| ends_others && **other != owner.stored) {
                successors.extend((removal.supersede)(other)?.map(|next| Owner::decode(next.into()).unwrap()));
            }
        }
        let (owner, next, replaces) = (owner.clone(), next.clone(), removal.is_some());
        let publish = move |state: &mut State| {
            check_owner(state, &owner)?;
            if replaces && (owners(state, "") != others || state.rows.len() != rows) {
                return Err(Error::new(Reason::DatabaseBusy, "the other runs or the rows have changed"));
            }
            let rebuilds = |other: &Owner| other.is_unpublished() && other.replaces() == Replaces::Everything;
            if ends_others && state.table_owners().filter(|other| rebuilds(other)).count() > 1 {
                state.misdeed = Some("two rebuilds were under way at once".into());
            }
            for successor in successors {
                state.ledger_rows.retain(|key, _| key.0 != successor.run);
                state.ledger_rows.insert(key(&successor.run, "owner"), successor.stored);
            }
            state.rows.retain(|_| !replaces);
            state.rows.extend(state.staging.get(&stem(&owner)).cloned().unwrap_or_default());
            state.publishers.push(owner.job.name.clone());
            state.version += 1;
            swap(state, Some(owner.stored), next);
            Ok(())
        };
        self.0.send_once(publish).await?
    }
}

/// A split's one row, staged. An incremental job's holds its record and its source.
pub struct PendingRow(pub Arc<Network>, pub Option<(String, u32)>);

#[async_trait]
impl PendingSplit for PendingRow {
    async fn claim(self: Box<Self>, ledger: &RunLedger, slot: &mut Slot) -> Result<bool> {
        let (owner, name, value) = (ledger.owner.clone(), ledger.scoped(&slot.name()), encode(slot)?);
        let row = self.1.clone().unwrap_or((owner.run.clone(), slot.receipt.split));
        let commit = move |state: &mut State| -> Result<bool> {
            let is_claimed = put(state, &owner, &name, value, false)?;
            let rows = match owner.is_unpublished() {
                true => state.staging.entry(stem(&owner)).or_default(),
                false => &mut state.rows,
            };
            rows.extend(is_claimed.then_some(row));
            Ok(is_claimed)
        };
        self.0.send_once(commit).await?
    }
}

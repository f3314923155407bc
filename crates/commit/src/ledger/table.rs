//! The ledger of table output, in `mapjob_ledger`. Many jobs append to one table, so each run has an owner of its own.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use mapjob_model::spec::IfExists;
use mapjob_model::task::{JobId, Ticket};
use mapjob_model::{Result, SplitSet};

use super::owner::Owner;
use super::publication::{PublicationState, Replaces};
use super::records::Slot;
use super::settings::SettingsDigest;
use super::store::{Ledger, NameTest};

/// The rows of `mapjob_ledger`. Each call is one transaction, and an owner is known by its stored bytes.
#[async_trait]
pub trait LedgerTable: Send + Sync {
    /// What the names of the output table's runs start with. New runs take the first.
    async fn run_prefixes(&self) -> Result<Vec<String>>;

    async fn owners(&self, run_prefix: &str) -> Result<Vec<Vec<u8>>>;

    /// Whether the output table has a row.
    async fn output_has_rows(&self) -> Result<bool>;

    async fn get(&self, run: &str, name: &str) -> Result<Option<Vec<u8>>>;

    /// The values whose names start with `name_prefix`, by name.
    async fn list(&self, run: &str, name_prefix: &str) -> Result<Vec<Vec<u8>>>;

    /// Fails as `Superseded` unless `owner` owns its run. Without `overwrite`, false says that the name was taken.
    async fn put(&self, owner: &Owner, name: &str, value: Bytes, overwrite: bool) -> Result<bool>;

    /// Makes `next` its run's owner, if `previous` is; with `None`, if the run has none.
    async fn swap_owner(&self, previous: Option<&Owner>, next: &Owner) -> Result<bool>;

    /// Makes `first` the owner of a new run, unless `is_rival` holds for the owner of one of the table's runs.
    async fn found_run(&self, first: &Owner, is_rival: OwnerTest) -> Result<bool>;

    /// Deletes all of the run but its owner and the list of its inputs.
    async fn trim(&self, run: &str) -> Result<()>;

    /// Tells the output's readers that the run has no gap. Fails as `Superseded` unless `owner` owns it.
    async fn end_load(&self, owner: &Owner) -> Result<()>;

    /// Writes whoever owns the run.
    async fn put_unfenced(&self, run: &str, name: &str, value: Bytes) -> Result<()>;

    /// The names of the run's values that start with `prefix`, but for its owner.
    async fn names(&self, run: &str, prefix: &str) -> Result<Vec<String>>;

    async fn delete(&self, run: &str, names: &[String]) -> Result<()>;
}

pub type OwnerTest = Arc<dyn Fn(&[u8]) -> bool + Send + Sync>;

pub struct TableLedger {
    pub rows: Arc<dyn LedgerTable>,
    /// The job's, which decides beside which runs it may found one.
    pub if_exists: IfExists,
}

/// How a run bears on a job, from the weakest tie to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    /// The job cannot continue it, and must be told so rather than append the same rows again.
    NameOnly,
    Settings,
    SettingsAndName,
    /// The job owns it, or did.
    Own,
}

impl Match {
    fn of(owner: &Owner, job: &JobId, resumes: Option<&SettingsDigest>) -> Option<Self> {
        if owner.knows(job) {
            return Some(Self::Own);
        }
        let same_name = (&owner.job.namespace, &owner.job.name) == (&job.namespace, &job.name);
        // Of a discarded run, nothing is left to go on with but its wish to replace the rows.
        if owner.is_discarded() && owner.replaces() == Replaces::Nothing {
            return None;
        }
        match (owner.settings.first_difference(resumes?).is_none(), same_name) {
            (true, true) => Some(Self::SettingsAndName),
            (true, false) => Some(Self::Settings),
            (false, true) => (!owner.is(PublicationState::Replaced)).then_some(Self::NameOnly),
            (false, false) => None,
        }
    }
}

impl TableLedger {
    async fn owners_from(&self, run_prefix: &str) -> Result<Vec<Owner>> {
        self.rows.owners(run_prefix).await?.into_iter().map(|stored| Owner::decode(stored.into())).collect()
    }
}

#[async_trait]
impl Ledger for TableLedger {
    async fn find_owner(&self, job: &JobId, resumes: Option<&SettingsDigest>) -> Result<Option<Owner>> {
        let matches =
            self.owners().await?.into_iter().filter_map(|owner| Some((Match::of(&owner, job, resumes)?, owner)));
        Ok(matches.max_by_key(|(strength, owner)| (*strength, owner.time)).map(|(_, owner)| owner))
    }

    async fn owner_of(&self, run: &str) -> Result<Option<Owner>> {
        self.get(run, "owner").await?.map(Owner::decode).transpose()
    }

    async fn current_owner(&self, ticket: &Ticket) -> Result<Option<Owner>> {
        Ok(self.owner_of(&ticket.run).await?.filter(|owner| owner.epoch == ticket.epoch))
    }

    async fn advance(&self, previous: Option<&Owner>, next: &Owner) -> Result<bool> {
        self.rows.swap_owner(previous, next).await
    }

    async fn found(&self, first: &Owner, examined: &[Owner]) -> Result<bool> {
        if self.if_exists == IfExists::Append {
            return self.advance(None, first).await;
        }
        let own = first.clone();
        let resumes = self.if_exists == IfExists::Resume;
        let examined: HashSet<Bytes> = examined.iter().map(|owner| owner.stored.clone()).collect();
        let is_rival = move |stored: &[u8]| {
            // One that cannot be read counts as a rival, and the next search says what is wrong with it.
            let Ok(owner) = Owner::decode(Bytes::copy_from_slice(stored)) else { return true };
            let tie = Match::of(&owner, &own.job, resumes.then_some(&own.settings));
            if owner.is_discarded() {
                return false;
            }
            // Of two runs that replace the rows, the later must have discarded the earlier.
            if own.replaces() == Replaces::Everything {
                let rebuilds = owner.is_unpublished() && owner.replaces() == Replaces::Everything;
                return rebuilds || tie == Some(Match::Own);
            }
            tie > Some(Match::NameOnly) || !examined.contains(stored) && (tie.is_some() || own.has_work_of(&owner))
        };
        self.rows.found_run(first, Arc::new(is_rival)).await
    }

    async fn run_prefix(&self) -> Result<String> {
        Ok(self.rows.run_prefixes().await?.into_iter().next().unwrap_or_default())
    }

    /// Two jobs that begin a history at once come to the same name, so only one of them founds it.
    async fn histories(&self, key: &str) -> Result<Option<(Vec<Owner>, String)>> {
        let first = format!("{}{}", self.run_prefix().await?, crate::digest::short(format!("incremental {key}")));
        let owners = self.owners_from(&first).await?;
        let mut name = first.clone();
        let mut number = 1;
        while owners.iter().any(|owner| owner.run == name) {
            number += 1;
            name = format!("{first}-{number}");
        }
        Ok(Some((owners, name)))
    }

    async fn owners(&self) -> Result<Vec<Owner>> {
        let mut owners = Vec::new();
        for prefix in self.rows.run_prefixes().await? {
            owners.extend(self.owners_from(&prefix).await?);
        }
        Ok(owners)
    }

    async fn prune(&self, owner: &Owner, is_needless: NameTest<'_>) -> Result<()> {
        let mut names = self.rows.names(&owner.run, "").await?;
        names.retain(|name| is_needless(name));
        self.rows.delete(&owner.run, &names).await
    }

    async fn get(&self, run: &str, name: &str) -> Result<Option<Bytes>> {
        Ok(self.rows.get(run, name).await?.map(Bytes::from))
    }

    async fn put(&self, owner: &Owner, name: &str, value: Bytes, overwrite: bool) -> Result<bool> {
        self.rows.put(owner, name, value, overwrite).await
    }

    async fn put_unfenced(&self, run: &str, name: &str, value: Bytes) -> Result<()> {
        self.rows.put_unfenced(run, name, value).await
    }

    async fn names(&self, run: &str, prefix: &str) -> Result<Vec<String>> {
        self.rows.names(run, prefix).await
    }

    async fn delete(&self, run: &str, names: &[String]) -> Result<()> {
        self.rows.delete(run, names).await
    }

    /// Rows cannot be lost once committed, so a split has one slot at most.
    async fn slots<'a>(
        &'a self,
        run: &'a str,
        scope: &'a str,
        except: &SplitSet,
    ) -> Result<BoxStream<'a, Result<Slot>>> {
        let except = except.clone();
        let slots = self
            .rows
            .list(run, &format!("{scope}{}", Slot::FOLDER))
            .await?
            .into_iter()
            .map(|bytes| Slot::decode(Slot::FOLDER, &bytes));
        let wanted = slots.filter(move |slot| !slot.as_ref().is_ok_and(|slot| except.contains(slot.receipt.split)));
        Ok(futures::stream::iter(wanted).boxed())
    }
}

//! `mapjob_ledger` on a real server, and which of its runs are the output table's.

use std::collections::HashSet;

use async_trait::async_trait;
use bytes::Bytes;
use mapjob_databases::{TableName, TableOutput};
use mapjob_model::Result;
use tokio::sync::OnceCell;

use crate::ledger::{LedgerTable, LoadedInputs, Owner, OwnerTest};

pub struct ServerLedgerTable {
    table: TableOutput,
    /// The table's name as the job writes it.
    spelling: String,
    run_prefixes: OnceCell<Vec<String>>,
}

/// A run's name starts with a digest of a spelling of its table's name.
fn run_prefix(spelling: &str) -> String {
    format!("{}-", crate::digest::short(spelling))
}

impl ServerLedgerTable {
    pub fn new(table: TableOutput, spelling: &str) -> Self {
        Self { table, spelling: spelling.into(), run_prefixes: OnceCell::new() }
    }

    /// New runs take the canonical spelling. Those of format version 1 may also have any that a job wrote, and a
    /// digest cannot be read back, so the spellings of this table are tried against the ledger's other prefixes.
    async fn find_run_prefixes(&self) -> Result<Vec<String>> {
        let name = self.table.name().await?;
        let mut prefixes = vec![run_prefix(&name.canonical()), run_prefix(&self.spelling)];
        prefixes.dedup();
        let mut others: HashSet<String> = self.table.run_prefixes(prefixes[0].len()).await?.into_iter().collect();
        others.retain(|prefix| !prefixes.contains(prefix));
        if others.is_empty() {
            return Ok(prefixes);
        }
        let table = name.clone();
        let candidates = tokio::task::spawn_blocking(move || spellings_among(&table, others));
        for spelling in candidates.await.map_err(std::io::Error::other)? {
            if self.table.resolve(&spelling).await?.as_ref() == Some(&name) {
                prefixes.push(run_prefix(&spelling));
            }
        }
        Ok(prefixes)
    }
}

fn spellings_among(name: &TableName, mut prefixes: HashSet<String>) -> Vec<String> {
    name.spellings().filter(|spelling| prefixes.remove(&run_prefix(spelling))).collect()
}

#[async_trait]
impl LedgerTable for ServerLedgerTable {
    async fn run_prefixes(&self) -> Result<Vec<String>> {
        self.run_prefixes.get_or_try_init(|| self.find_run_prefixes()).await.cloned()
    }

    async fn owners(&self, run_prefix: &str) -> Result<Vec<Vec<u8>>> {
        self.table.owners(run_prefix).await
    }

    async fn output_has_rows(&self) -> Result<bool> {
        self.table.has_rows().await
    }

    async fn get(&self, run: &str, name: &str) -> Result<Option<Vec<u8>>> {
        self.table.get(run, name).await
    }

    async fn list(&self, run: &str, name_prefix: &str) -> Result<Vec<Vec<u8>>> {
        self.table.list(run, name_prefix).await
    }

    async fn put(&self, owner: &Owner, name: &str, value: Bytes, overwrite: bool) -> Result<bool> {
        self.table.put(&owner.run, &owner.stored, name, &value, overwrite).await
    }

    async fn swap_owner(&self, previous: Option<&Owner>, next: &Owner) -> Result<bool> {
        self.table.swap_owner(&next.run, previous.map(|previous| &*previous.stored), &next.stored).await
    }

    async fn found_run(&self, first: &Owner, is_rival: OwnerTest) -> Result<bool> {
        self.table.found_run(&first.run, &first.stored, &self.run_prefixes().await?, &*is_rival).await
    }

    async fn trim(&self, run: &str) -> Result<()> {
        self.table.trim(run, LoadedInputs::FOLDER).await
    }

    async fn end_load(&self, owner: &Owner) -> Result<()> {
        self.table.end_load(&owner.run, &owner.stored).await
    }

    async fn put_unfenced(&self, run: &str, name: &str, value: Bytes) -> Result<()> {
        self.table.put_unfenced(run, name, &value).await
    }

    async fn names(&self, run: &str, prefix: &str) -> Result<Vec<String>> {
        self.table.names(run, prefix).await
    }

    async fn delete(&self, run: &str, names: &[String]) -> Result<()> {
        self.table.delete(run, names).await
    }
}

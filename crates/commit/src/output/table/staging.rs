//! What a table's committer asks of the server under `publish: AtEnd`.

use async_trait::async_trait;
use mapjob_databases::{Gaps, Publication, Removal, StagedRun, TableOutput};
use mapjob_model::Result;
use mapjob_model::spec::DatabaseInput;

use crate::digest;
use crate::ledger::Owner;

/// The output table and the staging tables beside it. A staging table is known by its [`stem`].
#[async_trait]
pub trait Staging: Send + Sync {
    /// Fails as `Superseded` unless `owner` owns its run.
    async fn create(&self, owner: &Owner) -> Result<()>;

    /// Those of the runs whose names have this prefix.
    async fn stems(&self, run_prefix: &str) -> Result<Vec<String>>;

    async fn remove(&self, stem: &str) -> Result<()>;

    /// The number of the output's rows. Fails if the job may not replace them.
    async fn rows_to_replace(&self) -> Result<u64>;

    /// In one transaction: puts `next` in the place of `owner`, and moves its staged rows into the output.
    async fn publish(&self, owner: &Owner, next: &Owner, gaps: Gaps, removal: Option<Removal<'_>>) -> Result<()>;
}

/// No two runs ever have the same, so a late DROP takes nothing from a later one.
pub fn stem(owner: &Owner) -> String {
    let (table, _) = owner.run.split_once('-').unwrap_or_default();
    format!("{table}_{}", digest::short(format!("{}/{}", owner.run, owner.scope())))
}

pub fn staged_run(owner: &Owner) -> StagedRun<'_> {
    StagedRun { run: &owner.run, owner: &owner.stored, scope: owner.scope(), stem: stem(owner) }
}

pub struct ServerStaging {
    pub table: TableOutput,
    pub input: Option<DatabaseInput>,
}

#[async_trait]
impl Staging for ServerStaging {
    async fn create(&self, owner: &Owner) -> Result<()> {
        self.table.create_staging(&staged_run(owner)).await
    }

    async fn stems(&self, run_prefix: &str) -> Result<Vec<String>> {
        self.table.staging_stems(&run_prefix.replace('-', "_")).await
    }

    async fn remove(&self, stem: &str) -> Result<()> {
        self.table.drop_staging(stem).await
    }

    async fn rows_to_replace(&self) -> Result<u64> {
        self.table.rows_to_replace().await
    }

    async fn publish(&self, owner: &Owner, next: &Owner, gaps: Gaps, removal: Option<Removal<'_>>) -> Result<()> {
        let input = self.input.as_ref();
        self.table
            .publish(&Publication { run: staged_run(owner), next_owner: &next.stored, input, gaps, removal })
            .await
    }
}

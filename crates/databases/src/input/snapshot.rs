//! One instant of a database, kept for all of a job's splits.

use std::time::Duration;

use mapjob_model::spec::DatabaseInput;
use mapjob_model::{Error, Reason, Result};
use tokio::sync::Mutex;

use super::source::{Source, explain, snapshots};
use crate::adapter::Snapshots;
use crate::database::Database;
use crate::dialect::list;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::Column;

const PING_EVERY: Duration = Duration::from_secs(2);

/// An exported snapshot, which others can import until this is dropped.
pub struct Snapshot {
    name: String,
    session: Mutex<Session>,
}

impl Snapshot {
    pub async fn hold(database: &Database, input: &DatabaseInput) -> Result<Self> {
        let snapshots = snapshots(database)?;
        let mut session = Session::connect(database).await?;
        let name = export(snapshots, &mut session, input).await.map_err(|failure| explain(input, failure))?;
        Ok(Self { name, session: Mutex::new(session) })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Waits until the snapshot is gone. Meanwhile its traffic keeps proxies from closing the connection.
    pub async fn lost(&self) -> Error {
        let mut session = self.session.lock().await;
        loop {
            if let Err(failure) = session.ping().await {
                let why = format!("the connection that held snapshot {} ended: {}", self.name, failure.error.message);
                return Error::new(Reason::SnapshotLost, why);
            }
            tokio::time::sleep(PING_EVERY).await;
        }
    }
}

async fn export(snapshots: &dyn Snapshots, session: &mut Session, input: &DatabaseInput) -> Outcome<String> {
    snapshots.begin_holding(session).await?;
    let source = Source::find(session, input).await?;
    source.check(session).await?;
    let columns = list(source.columns.iter().map(Column::select));
    snapshots.export(session, &format!("SELECT {columns} FROM {}{}", source.table.sql, source.condition(None))).await
}

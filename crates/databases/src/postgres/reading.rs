//! PostgreSQL's read-only transactions, and the snapshots that they share.

use async_trait::async_trait;
use mapjob_model::{Error, Reason};

use super::dialect::{POSTGRES, Postgres, SETTINGS};
use crate::adapter::{Kinship, Reading, Snapshots};
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::Table;

#[async_trait]
impl Reading for Postgres {
    async fn begin_reading(&self, session: &mut Session, snapshot: Option<&str>) -> Outcome<()> {
        // A snapshot from before a wait for ALTER TABLE would see the rewritten table as empty. So unless one is
        // shared, each statement takes its own, after the tables are locked.
        let level = if snapshot.is_some() { "REPEATABLE READ" } else { "READ COMMITTED" };
        session.run(&format!("BEGIN ISOLATION LEVEL {level}, READ ONLY")).await?;
        if let Some(name) = snapshot {
            let import = format!("SET TRANSACTION SNAPSHOT {}", POSTGRES.literal(name));
            session.run(&import).await.map_err(|failure| match failure.error.reason {
                Reason::QueryFailed => Error::new(
                    Reason::SnapshotLost,
                    format!(
                        "snapshot {name} is not held on {}: its holder ended, or this is another server",
                        session.database().identity()
                    ),
                ),
                _ => failure.error,
            })?;
        }
        // Under a snapshot, whoever we would queue behind is itself waiting for the holder, so patience gains nothing.
        let patience = if snapshot.is_some() { 5 } else { 60 };
        let settings =
            format!("{SETTINGS}; SET LOCAL lock_timeout = '{patience}s'; SET LOCAL synchronize_seqscans = off");
        session.run(&settings).await.map(drop)
    }

    fn snapshots(&self) -> Result<&dyn Snapshots, &'static str> {
        Ok(self)
    }

    async fn omissions(&self, session: &mut Session, table: &Table, condition: &str, _: bool) -> Outcome<Vec<String>> {
        // With the setting off, a statement that a policy would filter is refused, through any views.
        let select = format!("SELECT FROM {}{condition} LIMIT 0", table.sql);
        let is_filtered =
            session.is_denied(&format!("SAVEPOINT policies; SET LOCAL row_security = off; {select}")).await?;
        session.run("ROLLBACK TO policies; RELEASE policies").await?;
        let note = "is under row-level security, so only the rows that its policies show to this user are read; to \
                    read all, connect as a user with BYPASSRLS";
        Ok(Vec::from_iter(is_filtered.then(|| note.into())))
    }

    async fn estimate_rows(&self, session: &mut Session, from: &str) -> Outcome<u64> {
        let plan = session.first(&format!("EXPLAIN (FORMAT JSON) SELECT FROM {from}")).await?;
        let plan = plan.and_then(|row| serde_json::from_str::<serde_json::Value>(row.text(0)).ok());
        Ok(plan.and_then(|plan| plan[0]["Plan"]["Plan Rows"].as_f64()).unwrap_or_default() as u64)
    }

    async fn kinship(&self, reader: &mut Session, writer: &mut Session) -> Outcome<Kinship> {
        let identity = "SELECT system_identifier, current_database() FROM pg_control_system()";
        let standby = reader.first_if_allowed(&format!("{identity} WHERE pg_is_in_recovery()")).await?;
        let primary = writer.first_if_allowed(identity).await?;
        let is_standby = standby.zip(primary).is_some_and(|(standby, primary)| standby.0 == primary.0);
        Ok(if is_standby { Kinship::Standby } else { Kinship::Unrelated })
    }
}

#[async_trait]
impl Snapshots for Postgres {
    /// TRUNCATE and a rewriting ALTER make a table look empty to an older snapshot, so the tables are locked against
    /// them first. READ COMMITTED lets the exported snapshot be taken after that.
    async fn begin_holding(&self, session: &mut Session) -> Outcome<()> {
        let begin =
            format!("BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY; {SETTINGS}; SET LOCAL lock_timeout = '60s'");
        session.run(&begin).await.map(drop)
    }

    /// Only the plan shows a foreign table behind a view or among partitions, and leaves out those that `where` rules
    /// out.
    async fn export(&self, session: &mut Session, select: &str) -> Outcome<String> {
        let plan = session.first(&format!("EXPLAIN (FORMAT JSON) {select}")).await?;
        if plan.is_some_and(|plan| plan.text(0).contains(r#""Node Type": "Foreign Scan""#)) {
            let why = "it reads a foreign table, whose rows no snapshot of this server covers; read from the server \
                       that holds them, or use consistency: PerSplit";
            return Err(Error::new(Reason::InvalidSpec, why).into());
        }
        Ok(session.texts("SELECT pg_export_snapshot()").await?.pop().unwrap_or_default())
    }
}

//! A server's counts of the rows that were updated and deleted, which tell a DELETE and a refill from an UPDATE.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::dialect::list;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::Origin;

/// A session of PostgreSQL may hold its counts back for 10 seconds.
const DELAY: Duration = Duration::from_secs(11);

#[derive(Serialize, Deserialize)]
pub(super) struct Writes {
    updated: u64,
    deleted: u64,
}

impl Writes {
    /// `None` if the server does not show them to the user.
    pub async fn of(session: &mut Session, origins: &[Origin]) -> Outcome<Option<Self>> {
        if origins.is_empty() {
            return Ok(None);
        }
        let engine = session.engine();
        let name =
            |Origin { table, .. }: &Origin| format!("({}, {})", engine.literal(&table.0), engine.literal(&table.1));
        if let Some(refresh) = engine.refresh_counts {
            session.first_if_allowed(refresh).await?;
        }
        let sql = format!("{} IN ({})", engine.write_counts, list(origins.iter().map(name)));
        let row = session.first_if_allowed(&sql).await?;
        Ok(row.filter(|row| !row.text(0).is_empty()).map(|row| Self { updated: row.number(0), deleted: row.number(1) }))
    }

    /// Whether all `rows` that the table had may have been deleted since. At least `changed` of them differ now.
    pub async fn are_deleted(
        &self,
        session: &mut Session,
        origins: &[Origin],
        rows: u64,
        changed: u64,
    ) -> Outcome<bool> {
        let started = Instant::now();
        while let Some(now) = Self::of(session, origins).await? {
            if now.deleted.saturating_sub(self.deleted) >= rows.max(changed) {
                return Ok(true);
            }
            if now.updated.saturating_sub(self.updated) >= changed || started.elapsed() > DELAY {
                break;
            }
            tokio::time::sleep(DELAY / 50).await;
        }
        Ok(false)
    }
}

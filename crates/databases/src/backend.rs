//! The server's side of a transaction, about which a second connection can ask.
//!
//! A commit may rightly wait minutes for a lock or move millions of rows, so no deadline fits it. Only the server can
//! tell it from one whose connection has gone silent.

use std::time::Duration;

use mapjob_model::clip_end;

use crate::connect::Link;
use crate::dialect::Engine;
use crate::failure::{Failure, Outcome};
use crate::protocol::Cells;

/// A server that has been idle this long has sent its answer, or never got the statement.
const IDLE_SECONDS: u32 = 5;
/// How long the question about a backend may take, as in a pooler's queue.
const ANSWER_TIME: Duration = Duration::from_secs(8);

pub(crate) struct Backend {
    id: u64,
    /// Tells this server from others behind the same address.
    server: String,
}

impl Backend {
    /// Asks who serves the session. [`Self::from_row`] reads the answer.
    pub fn query(engine: Engine) -> String {
        format!("SELECT {}, {}", engine.backend_id, engine.server_identity)
    }

    pub fn from_row(row: Option<Cells>) -> Outcome<Self> {
        let row = row.ok_or_else(|| Failure::unreachable("the server did not name its session"))?;
        Ok(Self { id: row.number(0), server: row.text(1).into() })
    }

    /// False too where that cannot be known.
    pub async fn is_idle_or_gone(&self, other: &mut Link, engine: Engine) -> bool {
        let working = (engine.working_backend)(self.id, IDLE_SECONDS);
        let sql = format!("SELECT count(*), {} FROM {working}", engine.server_identity);
        let Ok(Ok(reply)) = tokio::time::timeout(ANSWER_TIME, other.0.run(&sql)).await else { return false };
        reply.rows.first().is_some_and(|row| row.text(0) == "0" && row.text(1) == self.server)
    }

    /// Ends each split that keeps it waiting and whose client has stalled.
    pub async fn end_stalled_splits(&self, other: &mut Link, engine: Engine) {
        let Some(sql) = engine.end_stalled_splits.map(|sql| sql(self.id, &self.server)) else { return };
        // Another user's session is waited for as any other.
        drop(tokio::time::timeout(ANSWER_TIME, other.0.run(&sql)).await);
    }

    /// Words for whoever holds the lock that it waits for. `None` too where that cannot be known.
    pub async fn lock_holder(&self, other: &mut Link, engine: Engine) -> Option<String> {
        for question in (engine.lock_holders)(self.id) {
            let sql = format!("SELECT {}, {question}", engine.server_identity);
            let rows = tokio::time::timeout(ANSWER_TIME, other.0.run(&sql)).await.ok()?.unwrap_or_default().rows;
            if let Some(row) = rows.first().filter(|row| row.text(0) == self.server) {
                return Some(clip_end(row.text(1), 300).into());
            }
        }
        None
    }
}

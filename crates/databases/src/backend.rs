//! The server's side of a transaction, about which a second connection can ask.
//!
//! A commit may rightly wait minutes for a lock or move millions of rows, so no deadline fits it. Only the server can
//! tell it from one whose connection has gone silent.

use std::time::Duration;

use mapjob_model::clip_end;

use crate::connect::Link;
use crate::dialect::Engine;
use crate::failure::{Failure, Outcome};
use crate::postgres;
use crate::reply::Cells;

/// A server that has been idle this long has sent its answer, or never got the statement.
const IDLE_SECONDS: u32 = 5;
/// How long a split may keep others waiting for its rows while its client sends nothing.
const STALLED_SECONDS: u32 = 10;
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
        format!("SELECT {}, {}", engine.pick("pg_backend_pid()", "CONNECTION_ID()"), server_identity(engine))
    }

    pub fn from_row(row: Option<Cells>) -> Outcome<Self> {
        let row = row.ok_or_else(|| Failure::unreachable("the server did not name its session"))?;
        Ok(Self { id: row.number(0), server: row.text(1).into() })
    }

    /// False too where that cannot be known.
    pub async fn is_idle_or_gone(&self, other: &mut Link, engine: Engine) -> bool {
        let id = self.id;
        let working = engine.pick(
            format!(
                "pg_stat_activity WHERE pid = {id} AND pid <> pg_backend_pid() AND \
                 (state LIKE 'idle%' AND state_change < now() - interval '{IDLE_SECONDS}s') IS NOT TRUE"
            ),
            format!(
                "information_schema.processlist WHERE id = {id} AND NOT (command = 'Sleep' AND time >= {IDLE_SECONDS})"
            ),
        );
        let sql = format!("SELECT count(*), {} FROM {working}", server_identity(engine));
        let Ok(Ok(reply)) = tokio::time::timeout(ANSWER_TIME, other.run(&sql)).await else { return false };
        reply.rows.first().is_some_and(|row| row.text(0) == "0" && row.text(1) == self.server)
    }

    /// Ends each split that keeps it waiting and whose client has stalled. No timeout of PostgreSQL reaches into a COPY.
    pub async fn end_stalled_splits(&self, other: &mut Link, engine: Engine) {
        if engine != Engine::Postgres {
            return;
        }
        let sql = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = ANY (pg_blocking_pids({})) \
             AND starts_with(query, {}) AND wait_event = 'ClientRead' \
             AND state_change < now() - interval '{STALLED_SECONDS}s' AND {}::text = {}",
            self.id,
            engine.literal(postgres::DIRECT_COPY),
            server_identity(engine),
            engine.literal(&self.server)
        );
        // Another user's session is waited for as any other.
        drop(tokio::time::timeout(ANSWER_TIME, other.run(&sql)).await);
    }

    /// Words for whoever holds the lock that it waits for. `None` too where that cannot be known.
    pub async fn lock_holder(&self, other: &mut Link, engine: Engine) -> Option<String> {
        let id = self.id;
        let connection =
            |id, user| format!("concat('the open transaction of connection ', {id}, ' (user ', {user}, ')')");
        let questions = match engine {
            Engine::Postgres => vec![format!(
                "{} FROM unnest(pg_blocking_pids({id})) AS pid LEFT JOIN pg_stat_activity USING (pid)",
                postgres::OPEN_TRANSACTION
            )],
            // MySQL's row locks, MariaDB's, and a lock on a whole table, whose holder neither names.
            Engine::MySql => vec![
                format!(
                    "{} FROM performance_schema.data_lock_waits \
                     JOIN performance_schema.threads waiter ON waiter.thread_id = requesting_thread_id \
                     JOIN performance_schema.threads holder ON holder.thread_id = blocking_thread_id \
                     WHERE waiter.processlist_id = {id}",
                    connection("holder.processlist_id", "holder.processlist_user")
                ),
                format!(
                    "{} FROM information_schema.innodb_lock_waits \
                     JOIN information_schema.innodb_trx waiter ON waiter.trx_id = requesting_trx_id \
                     JOIN information_schema.innodb_trx holder ON holder.trx_id = blocking_trx_id \
                     JOIN information_schema.processlist ON id = holder.trx_mysql_thread_id \
                     WHERE waiter.trx_mysql_thread_id = {id} AND id <> {id} AND holder.trx_rows_locked > 0",
                    connection("id", "user")
                ),
                format!(
                    "'another connection' FROM information_schema.processlist \
                     WHERE id = {id} AND state LIKE 'Waiting for %lock'"
                ),
            ],
        };
        for question in questions {
            let sql = format!("SELECT {}, {question}", server_identity(engine));
            let rows = tokio::time::timeout(ANSWER_TIME, other.run(&sql)).await.ok()?.unwrap_or_default().rows;
            if let Some(row) = rows.first().filter(|row| row.text(0) == self.server) {
                return Some(clip_end(row.text(1), 300).into());
            }
        }
        None
    }
}

fn server_identity(engine: Engine) -> &'static str {
    engine.pick("extract(epoch FROM pg_postmaster_start_time())", "concat(@@hostname, ':', @@port)")
}

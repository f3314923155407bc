//! PostgreSQL's open transactions that may hold a cursor value which no one else can see yet.

use std::time::{Duration, Instant};

use mapjob_model::status::WAITING_FOR_TRANSACTION;
use mapjob_model::{Warning, clip_end};

use crate::database::Database;
use crate::dialect::{Engine, list};
use crate::failure::Outcome;
use crate::postgres;
use crate::session::Session;

/// A wait is told of once it has lasted this long.
const BRIEF: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Takes the reason and the message of a wait, and `None` at its end.
pub type Tell<'a> = &'a (dyn Fn(Option<Warning>) + Sync);

pub(super) struct Writers {
    /// The condition on `pg_locks` by which they are found.
    lock: String,
}

/// The inner error says why they cannot be known. The session must have locked every table that the job reads.
/// `relations` are the ids of the sequence that fills the cursor and of its table.
pub(super) async fn find(session: &mut Session, relations: Option<String>) -> Outcome<Result<Writers, &'static str>> {
    let origin = "SELECT pg_is_in_recovery(), EXISTS (SELECT FROM pg_locks JOIN pg_class ON pg_class.oid = relation \
        WHERE pid = pg_backend_pid() \
        AND (relkind IN ('f', 'm') OR relation IN (SELECT srrelid FROM pg_subscription_rel)))";
    let origin = session.first(origin).await?;
    let lock = match relations {
        // Whoever draws from a sequence holds this lock on it until the transaction ends.
        Some(relations) => format!("mode = 'RowExclusiveLock' AND relation IN ({relations})"),
        // `now()` is the time of a transaction's start, so even one that has only read so far may write an old value.
        None => "locktype = 'virtualxid'".into(),
    };
    Ok(match origin {
        Some(row) if row.flag(0) => Err("a standby does not know which transactions are open on its primary"),
        Some(row) if row.flag(1) => {
            Err("the rows of a foreign table, a materialized view or a subscription are committed elsewhere first")
        }
        _ => Ok(Writers { lock }),
    })
}

/// Whether an open transaction has drawn from the sequence among `relations`.
pub(super) async fn is_drawing(session: &mut Session, relations: &str) -> Outcome<bool> {
    let sql = format!(
        "SELECT 1 FROM pg_locks JOIN pg_sequence ON seqrelid = relation JOIN pg_database ON pg_database.oid = database \
         WHERE mode = 'RowExclusiveLock' AND relation IN ({relations}) AND datname = current_database()"
    );
    Ok(session.first(&sql).await?.is_some())
}

impl Writers {
    /// Returns once those that are open now have ended. `tell` gets the first that has not.
    pub async fn wait(&self, database: &Database, tell: Tell<'_>) -> Outcome<()> {
        let session = &mut Session::connect(database).await?;
        // Autovacuum has no user. A MapJob that writes takes a transaction id with its first statement.
        let open = format!(
            "SELECT DISTINCT virtualtransaction AS id, pid::text AS name, \
               {} AS about, \
               application_name = 'mapjob' AND backend_xid IS NULL AS is_reader \
             FROM pg_locks JOIN pg_stat_activity USING (pid) \
             WHERE {} AND datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()",
            postgres::OPEN_TRANSACTION,
            self.lock
        );
        wait_for(session, &open, tell).await?;
        // One of those may have been prepared meanwhile, and so has not ended.
        let prepared = "SELECT transaction::text AS id, transaction::text AS name, \
            concat('the prepared transaction ', quote_literal(gid)) AS about, FALSE AS is_reader \
            FROM pg_prepared_xacts WHERE database = current_database()";
        wait_for(session, prepared, tell).await
    }
}

/// Waits until `query` gives none of the ids that it gives now.
async fn wait_for(session: &mut Session, query: &str, tell: Tell<'_>) -> Outcome<()> {
    let (started, mut open) = (Instant::now(), session.run(query).await?.rows);
    while let Some(first) = open.first() {
        let is_long = started.elapsed() > BRIEF;
        if is_long && !first.flag(3) {
            let message = format!(
                "the run waits for {}, which may yet commit rows below the cursor's highest value",
                clip_end(first.text(2), 300)
            );
            tell(Some(Warning::new(&format!("{WAITING_FOR_TRANSACTION}:{}", first.text(1)), message)));
        }
        tokio::time::sleep((started.elapsed() / 4).clamp(Duration::from_millis(5), LONGEST_PAUSE)).await;
        let ids = list(open.iter().map(|row| Engine::Postgres.literal(row.text(0))));
        let writes = if is_long { " AND NOT is_reader" } else { "" };
        open = session
            .run(&format!("SELECT * FROM ({query}) AS open WHERE id IN ({ids}){writes} ORDER BY name"))
            .await?
            .rows;
    }
    Ok(())
}

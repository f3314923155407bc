//! Waiting for a statement's answer. One that takes long is told from a server that is away by connecting anew.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use mapjob_model::{Error, Reason, Result};
use tokio::time::{Instant, sleep};

use crate::backend::Backend;
use crate::connect::Link;
use crate::database::Database;
use crate::failure::{Class, Failure, Outcome};
use crate::protocol::RowSink;
use crate::values::Row;
use async_trait::async_trait;

/// How long nothing is heard before the server is first asked, and between two questions.
const ASK_AFTER: Duration = Duration::from_secs(10);
/// How long a server may answer no new connection either, where this process waits out no outage.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// Waits for `work`, for no longer than `limit` while the server is there. `is_alive` says whether anything has been
/// heard since it was last called.
pub(crate) async fn answer<T>(
    database: &Database,
    backend: Option<&Backend>,
    limit: Option<Duration>,
    is_alive: impl Fn() -> bool,
    work: impl Future<Output = Outcome<T>>,
) -> Outcome<T> {
    let outcome = tokio::select! {
        biased;
        outcome = Box::pin(work) => outcome,
        why = Box::pin(no_answer(database, backend, limit.unwrap_or(Duration::MAX), is_alive)) => Err(why.into()),
    };
    if database.is_written { outcome.map_err(Failure::of_a_writer) } else { outcome }
}

async fn no_answer(
    database: &Database,
    backend: Option<&Backend>,
    limit: Duration,
    is_alive: impl Fn() -> bool,
) -> Error {
    let silent = |why: &str| {
        let during = if backend.is_some() { " during a commit" } else { "" };
        Error::new(Reason::DatabaseUnreachable, format!("the connection went silent{during}: {why}"))
    };
    let (started, mut was_away) = (Instant::now(), false);
    let mut answered_at = started;
    loop {
        sleep(if was_away { ASK_AFTER } else { ASK_AFTER.min(limit.saturating_sub(started.elapsed())) }).await;
        if is_alive() {
            (was_away, answered_at) = (false, Instant::now());
            continue;
        }
        // After a failover, the address may lead to a server that knows nothing of this connection.
        if was_away {
            return silent("the server is back, but has not answered on it");
        }
        match ask(database, backend).await {
            Err(error) => return error,
            Ok(Server::IsBack) => was_away = true,
            Ok(Server::IsIdle) => return silent("the server is not working on it, and no answer came"),
            Ok(Server::IsSilent) if answered_at.elapsed() >= LONGEST_SILENCE => {
                return silent("the server answers no new connection either");
            }
            Ok(_) if started.elapsed() >= limit => {
                return Error::new(Reason::DatabaseBusy, format!("the database did not answer in {limit:?}"));
            }
            Ok(Server::IsSilent) => {}
            Ok(Server::MayBeWorking) => answered_at = Instant::now(),
        }
    }
}

/// What a second connection finds.
enum Server {
    MayBeWorking,
    /// It does nothing for the first connection.
    IsIdle,
    /// It was silent, and has been waited for.
    IsBack,
    /// It is silent, and the job does not wait.
    IsSilent,
}

async fn ask(database: &Database, backend: Option<&Backend>) -> Result<Server> {
    let mut wait = database.outages.wait();
    loop {
        match (Link::open_once(database).await, backend) {
            (Err(failure), _) if failure.class == Class::Silent => match database.outages.are_waited_for() {
                true => sleep(wait.after(failure.error)?).await,
                false => return Ok(Server::IsSilent),
            },
            _ if wait.has_begun() => return Ok(Server::IsBack),
            (Ok(mut other), Some(backend)) => {
                let is_idle = backend.is_idle_or_gone(&mut other, database.engine()).await;
                return Ok(if is_idle { Server::IsIdle } else { Server::MayBeWorking });
            }
            // A refusal says nothing against a connection that stands.
            _ => return Ok(Server::MayBeWorking),
        }
    }
}

/// The signs of life of a long result.
#[derive(Default)]
pub(crate) struct Pulse {
    has_new_rows: AtomicBool,
    /// While the reader waits for the mapper, the server is rightly silent.
    is_held_back: AtomicBool,
}

impl Pulse {
    pub fn is_alive(&self) -> bool {
        self.has_new_rows.swap(false, Relaxed) || self.is_held_back.load(Relaxed)
    }
}

pub(crate) struct WatchedSink<'a, S>(pub &'a mut S, pub &'a Pulse);

#[async_trait]
impl<S: RowSink> RowSink for WatchedSink<'_, S> {
    fn push(&mut self, row: &Row) -> bool {
        self.1.has_new_rows.store(true, Relaxed);
        self.0.push(row)
    }

    fn push_binary(&mut self, fields: &[Option<&[u8]>]) -> Option<bool> {
        self.1.has_new_rows.store(true, Relaxed);
        self.0.push_binary(fields)
    }

    async fn flush(&mut self) -> Result<()> {
        self.1.is_held_back.store(true, Relaxed);
        let flushed = self.0.flush().await;
        self.1.is_held_back.store(false, Relaxed);
        flushed
    }
}

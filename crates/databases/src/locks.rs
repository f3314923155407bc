//! Tells whom a statement waits for. A second connection asks the server once the statement has taken a while.

use std::time::Duration;

use mapjob_model::outage::Wait;
use mapjob_model::{Error, Reason, Result};
use tokio::time::{Instant, sleep};

use crate::backend::Backend;
use crate::connect::Link;
use crate::database::Database;
use crate::failure::{Class, Outcome};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A wait for a lock counts as an outage: the job shows it, and `outageTimeout` bounds it.
pub(crate) struct LockWatch {
    backend: Backend,
    /// It outlasts a statement that timed out, since that may be tried again.
    wait: Option<Wait>,
    /// Whom the server named last.
    holder: Option<String>,
}

impl LockWatch {
    pub fn new(backend: Backend) -> Self {
        Self { backend, wait: None, holder: None }
    }

    pub async fn during<T>(&mut self, database: &Database, statement: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        let started = Instant::now();
        let mut outcome = tokio::select! {
            biased;
            outcome = statement => outcome,
            error = Box::pin(self.keep_asking(database)) => Err(error.into()),
        };
        match &mut outcome {
            Err(failure) if failure.class == Class::LockTimeout => {
                failure.error.message.extend(self.holder.iter().flat_map(|holder| [" in waiting for ", holder]));
                self.note_wait(database)?;
            }
            _ if started.elapsed() >= SHORTEST_PAUSE => self.end_wait(),
            _ => {}
        }
        outcome
    }

    async fn keep_asking(&mut self, database: &Database) -> Error {
        let started = Instant::now();
        loop {
            sleep((started.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            let Ok(mut other) = Link::open_once(database).await else { continue };
            self.backend.end_stalled_splits(&mut other, database.engine()).await;
            match self.backend.lock_holder(&mut other, database.engine()).await {
                Some(holder) => {
                    self.holder = Some(holder);
                    if let Err(error) = self.note_wait(database) {
                        return error;
                    }
                }
                // MySQL names no one to a user who may not see locks, and then only a timeout shows the wait.
                None if self.holder.is_some() => self.end_wait(),
                None => {}
            }
        }
    }

    fn note_wait(&mut self, database: &Database) -> Result<()> {
        if !database.outages.are_waited_for() {
            return Ok(());
        }
        let holder = self.holder.as_deref().unwrap_or("another transaction");
        let message = format!("{holder} holds a lock that the job needs in {}", database.identity());
        let wait = self.wait.get_or_insert_with(|| database.outages.wait());
        wait.after(Error::new(Reason::DatabaseLocked, message)).map(drop)
    }

    fn end_wait(&mut self) {
        self.wait = None;
        self.holder = None;
    }
}

//! One connection to any engine.

use std::time::Duration;

use bytes::Bytes;
use mapjob_model::{Reason, Result};

use crate::backend::Backend;
use crate::connect::Link;
use crate::database::Database;
use crate::dialect::{Engine, list};
use crate::failure::{Failure, Outcome};
use crate::locks::LockWatch;
use crate::protocol::{Cells, Protocol, Reply, RowSink, Target};
use crate::sql_type::SqlType;
use crate::watch::{Pulse, WatchedSink, answer};
use std::any::Any;
use std::collections::BTreeSet;

/// How long a statement that reads no table of the user's may take.
pub(crate) const SHORT_DEADLINE: Duration = Duration::from_secs(120);

/// Dropping a session ends its transaction, and stops on the server any statement that is under way.
pub(crate) struct Session {
    link: Link,
    database: Database,
    /// Whether a statement was sent and its end not seen.
    busy: bool,
    /// How long each statement may take.
    pub deadline: Option<Duration>,
    /// Set during a commit, whose statements the server is asked about if they take long.
    pub backend: Option<Backend>,
    /// Set while its statements may wait for locks on the user's tables.
    pub locks: Option<LockWatch>,
}

impl Session {
    /// Waits out an outage, if the job allows that.
    pub async fn connect(database: &Database) -> Result<Self> {
        let (link, database) = Link::open(database).await?;
        Ok(Self { link, database, busy: false, deadline: Some(SHORT_DEADLINE), backend: None, locks: None })
    }

    pub fn engine(&self) -> Engine {
        self.database.engine()
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Runs one or more statements, of which at most one gives rows.
    pub async fn run(&mut self, sql: &str) -> Outcome<Reply> {
        if sql.is_empty() {
            return Ok(Reply::default());
        }
        self.watch(async |link| link.0.run(sql).await).await
    }

    pub async fn check_takes_writes(&mut self) -> Outcome<()> {
        self.watch(async |link| link.0.check_takes_writes().await).await
    }

    /// Checks that the server still answers. Unlike a statement, it may be dropped half way and the session used again.
    pub async fn ping(&mut self) -> Outcome<()> {
        answer(&self.database, None, self.deadline, || false, self.link.0.run(self.database.engine().ping))
            .await
            .map(drop)
    }

    /// Runs `before`, which is empty or ends with a semicolon, and asks who serves the session.
    pub async fn find_backend(&mut self, before: &str) -> Outcome<Backend> {
        Backend::from_row(self.first(&format!("{before} {}", Backend::query(self.engine()))).await?)
    }

    /// The first row of a query, if it has one.
    pub async fn first(&mut self, sql: &str) -> Outcome<Option<Cells>> {
        Ok(self.run(sql).await?.rows.into_iter().next())
    }

    /// The same, and none either if [`Self::if_allowed`] would give none.
    pub async fn first_if_allowed(&mut self, sql: &str) -> Outcome<Option<Cells>> {
        Ok(self.if_allowed(async |session| session.first(sql).await).await?.flatten())
    }

    /// `None` if the server refuses the work, as for an object that is absent or not the user's. The session must be in
    /// a transaction, which goes on.
    pub async fn if_allowed<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> Outcome<T>) -> Outcome<Option<T>> {
        self.run("SAVEPOINT optional").await?;
        match work(self).await {
            Err(failure) if matches!(failure.error.reason, Reason::QueryFailed | Reason::AccessDenied) => {
                self.run("ROLLBACK TO optional").await.map(|_| None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Has long waits for locks told from here on. Behind a pooler, that holds for the present transaction.
    pub async fn watch_locks(&mut self) -> Outcome<()> {
        self.locks = Some(LockWatch::new(self.find_backend("").await?));
        Ok(())
    }

    /// The first column of a query.
    pub async fn texts(&mut self, sql: &str) -> Outcome<Vec<String>> {
        Ok(self.run(sql).await?.rows.iter().map(|row| row.text(0).into()).collect())
    }

    /// Those of `names` that the server knows, by a query that is made of a list of them.
    pub async fn known(&mut self, names: Vec<&String>, query: fn(&str) -> String) -> Outcome<Vec<String>> {
        let names =
            BTreeSet::from_iter(names.iter().filter(|name| !name.is_empty()).map(|name| self.engine().literal(name)));
        if names.is_empty() { Ok(Vec::new()) } else { self.texts(&query(&list(names))).await }
    }

    /// Whether the user lacks a right that a statement needs.
    pub async fn is_denied(&mut self, sql: &str) -> Outcome<bool> {
        match self.run(sql).await {
            Err(failure) if failure.error.reason == Reason::AccessDenied => Ok(true),
            outcome => outcome.map(|_| false),
        }
    }

    /// `None` for a table, and for a view whose definition the user may not see.
    pub async fn view_definition(&mut self, name: &(String, String)) -> Outcome<Option<String>> {
        Ok(self.texts(&(self.engine().view_definition)(name)).await?.pop().filter(|definition| !definition.is_empty()))
    }

    /// The number that a query gives.
    pub async fn count(&mut self, sql: &str) -> Outcome<u64> {
        Ok(self.first(sql).await?.map_or(0, |row| row.number(0)))
    }

    /// For an engine's own module, which knows the type of its connection.
    pub async fn on_link<L: Protocol, T>(&mut self, work: impl AsyncFnOnce(&mut L) -> Outcome<T>) -> Outcome<T> {
        fn own<L: Protocol>(link: &mut Link) -> &mut L {
            (&mut *link.0 as &mut dyn Any).downcast_mut().expect("an engine gets only its own sessions")
        }
        self.watch(async |link| work(own(link)).await).await
    }

    /// Reads a query to its end, however long that takes. It selects columns of these kinds by `Column::select`.
    pub async fn stream(&mut self, query: &str, kinds: &[SqlType], sink: &mut impl RowSink) -> Outcome<()> {
        self.busy = true;
        let pulse = Pulse::default();
        let sink = &mut WatchedSink(sink, &pulse);
        let read = self.link.0.stream(query, kinds, sink);
        answer(&self.database, None, None, || pulse.is_alive(), read).await?;
        self.busy = false;
        Ok(())
    }

    pub async fn load(&mut self, target: &Target, rows: Bytes) -> Outcome<()> {
        self.watch(async |link| link.0.load(target, rows).await).await
    }

    pub async fn load_in_bulk(&mut self, target: &Target, rows: Bytes, count: usize) -> Outcome<bool> {
        self.watch(async |link| link.0.load_in_bulk(target, rows, count).await).await
    }

    async fn watch<T>(&mut self, work: impl AsyncFnOnce(&mut Link) -> Outcome<T>) -> Outcome<T> {
        if std::mem::replace(&mut self.busy, true) {
            return Err(Failure::unreachable("an earlier statement did not end"));
        }
        let ended = async {
            let outcome = work(&mut self.link).await;
            self.busy = false;
            outcome
        };
        let answered = Box::pin(answer(&self.database, self.backend.as_ref(), self.deadline, || false, ended));
        match &mut self.locks {
            Some(locks) => locks.during(&self.database, answered).await,
            None => answered.await,
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.busy {
            self.link.0.cancel(self.database.login.connect_timeout);
        }
    }
}

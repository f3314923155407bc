//! One connection to either engine.

use std::time::Duration;

use bytes::Bytes;
use mapjob_model::{Reason, Result};
use tokio::runtime::Handle;

use crate::backend::Backend;
use crate::connect::Link;
use crate::database::Database;
use crate::dialect::Engine;
use crate::failure::{Failure, Outcome};
use crate::locks::LockWatch;
use crate::postgres;
use crate::reply::{Cells, Reply, RowSink, Target};
use crate::sql_type::SqlType;
use crate::table::{Column, Origin};
use crate::watch::{Pulse, WatchedSink, answer};

/// How long a statement that reads no table of the user's may take.
pub(crate) const SHORT_DEADLINE: Duration = Duration::from_secs(120);

/// The columns of a result. PostgreSQL names their types by number, which its catalog explains.
pub(crate) enum ResultColumns {
    Postgres(Vec<postgres::Field>),
    MySql(Vec<Column>),
}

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
        self.watch(async |link| link.run(sql).await).await
    }

    pub async fn check_takes_writes(&mut self) -> Outcome<()> {
        self.watch(Link::check_takes_writes).await
    }

    /// Checks that PostgreSQL still answers. Unlike a statement, it may be dropped half way and the session used again.
    pub async fn ping(&mut self) -> Outcome<()> {
        answer(&self.database, None, self.deadline, || false, self.link.run("SELECT 1")).await.map(drop)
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

    /// The number that a query gives.
    pub async fn count(&mut self, sql: &str) -> Outcome<u64> {
        Ok(self.first(sql).await?.map_or(0, |row| row.number(0)))
    }

    /// What the server says of a query's columns. The query is not run.
    pub async fn result_columns(&mut self, query: &str) -> Outcome<ResultColumns> {
        self.watch(async |link| match link {
            Link::Postgres(link) => link.describe(query).await.map(ResultColumns::Postgres),
            Link::MySql(link) => link.describe(query).await.map(ResultColumns::MySql),
        })
        .await
    }

    /// See [`crate::mysql::Link::origins`].
    pub async fn mysql_origins(&mut self, query: &str) -> Outcome<Vec<(String, Origin)>> {
        self.watch(async |link| match link {
            Link::Postgres(_) => Ok(Vec::new()),
            Link::MySql(link) => link.origins(query).await,
        })
        .await
    }

    /// Reads a query to its end, however long that takes. It selects columns of these kinds by [`Column::select`].
    pub async fn stream(&mut self, query: &str, kinds: &[SqlType], sink: &mut impl RowSink) -> Outcome<()> {
        self.busy = true;
        let (link, pulse) = (&mut self.link, Pulse::default());
        let sink = &mut WatchedSink(sink, &pulse);
        let read = async {
            match link {
                Link::Postgres(link) => link.stream(query, kinds, sink).await,
                Link::MySql(link) => link.stream(query, sink).await,
            }
        };
        answer(&self.database, None, None, || pulse.is_alive(), read).await?;
        self.busy = false;
        Ok(())
    }

    pub async fn load(&mut self, target: &Target, rows: Bytes) -> Outcome<()> {
        self.watch(async |link| match link {
            Link::Postgres(link) => link.load(target, rows).await,
            Link::MySql(link) => link.load(target, rows).await,
        })
        .await
    }

    /// See [`crate::mysql::Link::load_data`].
    pub async fn mysql_load_data(&mut self, target: &Target, rows: Bytes, count: usize) -> Outcome<bool> {
        self.watch(async |link| match link {
            Link::Postgres(_) => Ok(false),
            Link::MySql(link) => link.load_data(target, rows, count).await,
        })
        .await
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
        match (&self.link, Handle::try_current()) {
            _ if !self.busy => {}
            (Link::Postgres(link), _) => link.cancel(),
            (Link::MySql(link), Ok(runtime)) => drop(runtime.spawn(link.cancel(self.database.login.connect_timeout))),
            (Link::MySql(_), Err(_)) => {}
        }
    }
}

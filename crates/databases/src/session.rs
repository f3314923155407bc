//! One connection to either engine.

use std::time::Duration;

use mapjob_model::{Error, Reason, Result};
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::database::Database;
use crate::dialect::Engine;
use crate::failure::{Failure, Outcome};
use crate::kind::Kind;
use crate::reply::{Cells, Reply, RowSink};
use crate::table::Column;
use crate::{mysql, postgres};

/// How long a statement that reads no table of the user's may take.
pub(crate) const SHORT_DEADLINE: Duration = Duration::from_secs(120);

/// The columns of a result. PostgreSQL names their types by number, which its catalog explains.
pub(crate) enum ResultColumns {
    Postgres(Vec<postgres::Field>),
    MySql(Vec<Column>),
}

enum Link {
    Postgres(postgres::Link),
    MySql(mysql::Link),
}

/// Dropping a session ends its transaction, and stops on the server any statement that is under way.
pub(crate) struct Session {
    link: Link,
    database: Database,
    /// Whether a statement was sent and its end not seen.
    busy: bool,
    /// How long each statement may take.
    pub deadline: Option<Duration>,
}

impl Session {
    pub async fn connect(database: &Database) -> Result<Self> {
        let login = &database.0;
        let mut outcome = Err(Failure::unreachable("no host is named"));
        for (host, port) in &login.hosts {
            let connect = async {
                match login.engine {
                    Engine::Postgres => postgres::Link::connect(login, host, *port).await.map(Link::Postgres),
                    Engine::MySql => mysql::Link::connect(login, host, *port).await.map(Link::MySql),
                }
            };
            let silent = |_| Err(Failure::unreachable(format!("no answer in {:?}", login.connect_timeout)));
            outcome = timeout(login.connect_timeout, Box::pin(connect)).await.unwrap_or_else(silent);
            if !outcome.as_ref().is_err_and(|failure| failure.error.reason == Reason::DatabaseUnreachable) {
                break;
            }
        }
        let subject = format!("cannot connect to {} as {}", database.identity(), login.user);
        let link = outcome.map_err(|failure| with_tls_advice(failure.error).about(subject))?;
        Ok(Self { link, database: database.clone(), busy: false, deadline: Some(SHORT_DEADLINE) })
    }

    pub fn engine(&self) -> Engine {
        self.database.engine()
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Runs one or more statements, of which at most one gives rows.
    pub async fn run(&mut self, sql: &str) -> Outcome<Reply> {
        let link = &mut self.link;
        let work = async {
            match link {
                Link::Postgres(link) => link.run(sql).await,
                Link::MySql(link) => link.run(sql).await,
            }
        };
        watch(&mut self.busy, self.deadline, work).await
    }

    /// Checks that the server still answers. On PostgreSQL it may be dropped half way and the session used again.
    pub async fn ping(&mut self) -> Outcome<()> {
        match &self.link {
            Link::Postgres(link) => watch(&mut false, self.deadline, link.run("SELECT 1")).await.map(drop),
            Link::MySql(_) => self.run("DO 0").await.map(drop),
        }
    }

    /// The first row of a query, if it has one.
    pub async fn first(&mut self, sql: &str) -> Outcome<Option<Cells>> {
        Ok(self.run(sql).await?.rows.into_iter().next())
    }

    /// The number that a query gives.
    pub async fn count(&mut self, sql: &str) -> Outcome<u64> {
        Ok(self.first(sql).await?.map_or(0, |row| row.number(0)))
    }

    /// What the server says of a query's columns. The query is not run.
    pub async fn result_columns(&mut self, query: &str) -> Outcome<ResultColumns> {
        Ok(match &mut self.link {
            Link::Postgres(link) => {
                ResultColumns::Postgres(watch(&mut self.busy, self.deadline, link.describe(query)).await?)
            }
            Link::MySql(link) => {
                ResultColumns::MySql(watch(&mut self.busy, self.deadline, link.describe(query)).await?)
            }
        })
    }

    /// Reads a query to its end, however long that takes. It selects columns of these kinds by [`Column::select`].
    pub async fn stream(&mut self, query: &str, kinds: &[Kind], sink: &mut impl RowSink) -> Outcome<()> {
        self.busy = true;
        match &mut self.link {
            Link::Postgres(link) => link.stream(query, kinds, sink).await?,
            Link::MySql(link) => link.stream(query, sink).await?,
        }
        self.busy = false;
        Ok(())
    }

    /// Loads rows into a table, in COPY's text format or as the list that follows VALUES.
    pub async fn load(&mut self, table: &str, rows: Vec<u8>) -> Outcome<()> {
        let link = &mut self.link;
        let work = async {
            match link {
                Link::Postgres(link) => link.load(table, rows).await,
                Link::MySql(link) => link.load(table, rows).await,
            }
        };
        watch(&mut self.busy, self.deadline, work).await
    }
}

fn with_tls_advice(mut error: Error) -> Error {
    if error.message.contains("not valid for name") {
        error.message += "; connect by a name in the certificate, or set sslmode=verify-ca";
    } else if error.message.contains("UnknownIssuer") {
        error.message += "; put the authority that signed the server's certificate in the Secret as ca.crt";
    }
    error
}

async fn watch<T>(busy: &mut bool, limit: Option<Duration>, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    if std::mem::replace(busy, true) {
        return Err(Failure::unreachable("an earlier statement did not end"));
    }
    let limit = limit.unwrap_or(Duration::MAX);
    let late = |_| Error::new(Reason::DatabaseBusy, format!("the database did not answer in {limit:?}"));
    let outcome = timeout(limit, Box::pin(work)).await.map_err(late)?;
    *busy = false;
    outcome
}

impl Drop for Session {
    fn drop(&mut self) {
        match (&self.link, Handle::try_current()) {
            _ if !self.busy => {}
            (Link::Postgres(link), _) => link.cancel(),
            (Link::MySql(link), Ok(runtime)) => drop(runtime.spawn(link.cancel(self.database.0.connect_timeout))),
            (Link::MySql(_), Err(_)) => {}
        }
    }
}

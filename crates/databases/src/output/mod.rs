//! An existing table as a job's output, with the job's ledger beside it.

mod batch;
mod before;
mod changes;
mod direct;
mod early;
mod given_ids;
mod halving;
mod in_place;
mod last_step;
mod ledger;
mod load_note;
mod misfit_search;
mod moves;
mod name;
mod one_key;
mod order;
mod publication;
mod replace;
mod staging;
mod writer;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use mapjob_model::spec::{DatabaseOutput, OnConflict};
use mapjob_model::{Error, Reason, Result};

use crate::catalog;
use crate::create::{Rounding, name_to_be};
use crate::database::Database;
use crate::dialect::{Dialect, Engine};
use crate::failure::{Class, Outcome};
use crate::session::{SHORT_DEADLINE, Session};
use crate::table::{Fill, Table};
pub use last_step::{Commit, StagedSplit};
pub use name::TableName;
pub use publication::{Gaps, Publication, Removal};
pub use staging::StagedRun;
pub use writer::TableWriter;

/// How long the server lets a client that holds locks stay silent. It bounds the harm of a frozen attempt.
const SILENCE_SECONDS: u32 = 10;
/// How long to wait for a lock on the user's table.
const LOCK_SECONDS: u32 = 60;
/// How long to wait for another attempt's last step, which moves a whole split.
const COMMIT_WAIT: Duration = Duration::from_secs(600);

/// Connects on demand, and keeps one idle connection for its clones and writers to borrow.
#[derive(Clone)]
pub struct TableOutput(Arc<Shared>);

struct Shared {
    database: Database,
    table: String,
    on_conflict: OnConflict,
    /// Whether planning creates the table, so that it may be absent until then.
    create: bool,
    rounding: Rounding,
    idle: Mutex<Option<Session>>,
}

impl TableOutput {
    pub fn new(database: Database, output: &DatabaseOutput) -> Self {
        let (table, on_conflict) = (output.table.clone(), output.on_conflict);
        Self(Arc::new(Shared {
            database: database.for_writing(),
            table,
            on_conflict,
            create: output.create,
            rounding: Rounding::of(output),
            idle: Mutex::default(),
        }))
    }

    /// Checks that the table can take rows as the job asks, and creates the ledger if it is absent.
    pub async fn prepare(&self) -> Result<()> {
        if self.name_to_be().await?.is_some() {
            return self.create_ledger().await;
        }
        let mut session = self.borrow().await?;
        let rehearse = async {
            let table = self.open_stage(&mut session).await?;
            moves::rehearse(&mut session, &table, self.0.on_conflict).await
        };
        rehearse.await.map_err(|mut failure| {
            if failure.class == Class::NoTable {
                failure.error.message += ", or set `create: true` in output.database";
            }
            self.about(failure.error)
        })?;
        self.close_stage(session).await;
        self.create_ledger().await
    }

    pub async fn has_rows(&self) -> Result<bool> {
        if self.name_to_be().await?.is_some() {
            return Ok(false);
        }
        let mut session = self.borrow().await?;
        let look = async {
            let table = catalog::table(&mut session, &self.0.table, false).await?;
            session.first(&format!("SELECT 1 FROM {} LIMIT 1", table.sql)).await
        };
        let row = look.await.map_err(|failure| self.about(failure.error))?;
        self.give_back(session);
        Ok(row.is_some())
    }

    /// Whether the table has a unique key that it does not fill in by itself, as it does a serial one.
    pub async fn has_key_without_default(&self) -> Result<bool> {
        if self.name_to_be().await?.is_some() {
            return Ok(false);
        }
        let mut session = self.borrow().await?;
        let table = catalog::table(&mut session, &self.0.table, false).await;
        let table = table.map_err(|failure| self.about(failure.error))?;
        self.give_back(session);
        Ok(table.unique_keys().any(|key| key.iter().all(|&at| table.columns[at].fill == Fill::Null)))
    }

    /// The table that the job names.
    pub async fn name(&self) -> Result<TableName> {
        match self.name_to_be().await? {
            Some(name) => Ok(name),
            None => self.look_up(&self.0.table).await?.map_err(|absent| self.about(absent)),
        }
    }

    /// `None` unless the table is absent, and the job is to create it.
    pub async fn name_to_be(&self) -> Result<Option<TableName>> {
        if !self.0.create {
            return Ok(None);
        }
        let mut session = self.borrow().await?;
        let name = match catalog::table(&mut session, &self.0.table, false).await {
            Err(failure) if failure.class == Class::NoTable => name_to_be(&mut session, &self.0.table).await.map(Some),
            found => found.map(|_| None),
        };
        let name = name.map_err(|failure| self.about(failure.error))?;
        self.give_back(session);
        Ok(name.map(|(schema, table)| TableName { schema, table }))
    }

    /// The table that `spelling` would mean in a job, if any.
    pub async fn resolve(&self, spelling: &str) -> Result<Option<TableName>> {
        Ok(self.look_up(spelling).await?.ok())
    }

    /// The inner error says that there is no such table for this user.
    async fn look_up(&self, spelling: &str) -> Result<Result<TableName>> {
        let mut session = self.borrow().await?;
        let found = match catalog::table(&mut session, spelling, false).await {
            Ok(Table { resolved: Some((schema, table)), .. }) => Ok(TableName { schema, table }),
            Ok(_) => Err(Error::new(Reason::UnsupportedStore, "to be written exactly once it must be a table")),
            Err(failure) if failure.class == Class::NoTable || failure.error.reason == Reason::AccessDenied => {
                Err(failure.error)
            }
            Err(failure) => return Err(self.about(failure.error)),
        };
        self.give_back(session);
        Ok(found)
    }

    fn engine(&self) -> Engine {
        self.0.database.engine()
    }

    fn about(&self, error: Error) -> Error {
        error.about(format!("output table {}", self.0.table))
    }

    /// A live connection with no transaction. One that is not given back is closed, which undoes its work.
    async fn borrow(&self) -> Result<Session> {
        let idle = self.0.idle.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(mut session) = idle {
            session.deadline = Some(self.0.database.login.connect_timeout);
            if session.check_takes_writes().await.is_ok() {
                session.deadline = Some(SHORT_DEADLINE);
                return Ok(session);
            }
        }
        let mut session = Session::connect(&self.0.database).await?;
        session.run(&(self.engine().writer_settings)(LOCK_SECONDS)).await?;
        Ok(session)
    }

    fn give_back(&self, mut session: Session) {
        // Behind a pooler, the next transaction has another.
        session.backend = None;
        session.locks = None;
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(session);
    }

    async fn begin_attempt(&self, session: &mut Session) -> Outcome<()> {
        session.run(&(self.engine().begin_attempt)(LOCK_SECONDS)).await?;
        session.watch_locks().await
    }

    /// Finds the table and makes an empty stage for it.
    async fn open_stage(&self, session: &mut Session) -> Outcome<Table> {
        self.begin_attempt(session).await?;
        let table = catalog::table(session, &self.0.table, false).await?;
        if !table.transactional {
            let why = format!("to be written exactly once it must be {}", self.engine().transactional_table);
            return Err(Error::new(Reason::UnsupportedStore, why).into());
        }
        if self.0.on_conflict == OnConflict::Update && table.unique_keys().next().is_none() {
            let why = "onConflict: Update needs a primary key or unique index to find the row by";
            return Err(Error::new(Reason::InvalidSpec, why).into());
        }
        session.run(&moves::create_like_stage(self.engine(), &table, None)).await?;
        Ok(table)
    }

    /// Undoes whatever is not committed, drops the stage, and keeps the connection if that went well.
    async fn close_stage(&self, mut session: Session) {
        let Dialect { stages_in_transaction, drop_temporary, end_silence_timeout, .. } = *self.engine();
        let sql = match stages_in_transaction {
            true => "ROLLBACK".into(),
            false => format!("ROLLBACK; {drop_temporary} IF EXISTS {}; {end_silence_timeout}", moves::TEMPORARY_TABLES),
        };
        if session.run(&sql).await.is_ok() {
            self.give_back(session);
        }
    }

    /// SQL that has the server end this connection if it falls silent, for as long as it may hold locks.
    fn guard(&self) -> String {
        (self.engine().silence_timeout)(SILENCE_SECONDS)
    }

    /// SQL that sets how long to wait for a lock.
    fn lock_timeout(&self, seconds: impl Into<u64>) -> String {
        (self.engine().lock_timeout)(seconds.into())
    }
}

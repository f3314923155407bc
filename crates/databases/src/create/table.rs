//! Runs the statement, beside other jobs that may be running the same and readers that hold the table.

use std::time::{Duration, Instant};

use mapjob_model::spec::DatabaseOutput;
use mapjob_model::{Error, Reason, Result};

use super::design::TableDesign;
use super::{names, statement};
use crate::catalog;
use crate::database::Database;
use crate::failure::{Class, Failure, Outcome};
use crate::session::Session;
use crate::table::Table;

/// Everyone else queues behind a statement that waits for the table. So it waits briefly, and they get the pause.
const PAUSE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(60);

/// The output table of a job with `create: true`, which may be absent.
pub struct NewTable<'a> {
    session: Session,
    output: &'a DatabaseOutput,
}

impl<'a> NewTable<'a> {
    pub async fn connect(database: Database, output: &'a DatabaseOutput) -> Result<Self> {
        let engine = database.engine();
        names::table_parts(engine, &output.table).map_err(|error| about(output, error))?;
        let mut session = Session::connect(&database.for_writing()).await?;
        session.run(&(engine.creator_settings)(PATIENCE.as_secs())).await?;
        Ok(Self { session, output })
    }

    pub async fn exists(&mut self) -> Result<bool> {
        Ok(self.find().await.map_err(|failure| about(self.output, failure.error))?.is_some())
    }

    /// The statement that [`Self::apply`] would run now, if any.
    pub async fn statement(&mut self, design: &TableDesign) -> Result<Option<String>> {
        let output = self.output;
        let write = async {
            match self.find().await? {
                None => statement::create(&mut self.session, output, design).await.map(Some),
                Some(table) if table.transactional => statement::add_columns(&mut self.session, &table, design).await,
                // Opening the output refuses it.
                Some(_) => Ok(None),
            }
        };
        write.await.map_err(|failure| about(output, failure.error))
    }

    /// Creates the table, or adds the columns that it lacks. Returns the statement that did so.
    pub async fn apply(&mut self, design: &TableDesign) -> Result<Option<String>> {
        let started = Instant::now();
        let mut next = self.statement(design).await?;
        while let Some(sql) = next {
            let Err(failure) = self.run(&sql).await else { return Ok(Some(sql)) };
            let is_locked = matches!(failure.class, Class::LockTimeout | Class::Deadlock);
            if is_locked && started.elapsed() < PATIENCE {
                tokio::time::sleep(PAUSE).await;
            } else if is_locked || failure.error.is_transient() {
                return Err(self.explain(failure));
            }
            next = self.statement(design).await?;
            // If something else is needed now, another job was quicker.
            if !is_locked && next.as_ref() == Some(&sql) {
                return Err(self.explain(failure));
            }
        }
        Ok(None)
    }

    async fn find(&mut self) -> Outcome<Option<Table>> {
        match catalog::table(&mut self.session, &self.output.table, false).await {
            Err(failure) if failure.class == Class::NoTable => Ok(None),
            found => found.map(Some),
        }
    }

    /// It is one request, so a client that freezes holds no lock.
    async fn run(&mut self, sql: &str) -> Outcome<()> {
        let (request, afterwards) = (self.session.engine().with_brief_wait)(sql, PATIENCE.as_secs());
        let Err(failure) = self.session.run(&request).await else { return Ok(()) };
        self.session.run(&afterwards).await?;
        Err(failure)
    }

    fn explain(&self, failure: Failure) -> Error {
        let advice = match (failure.class, failure.error.reason) {
            (Class::LockTimeout, _) => {
                "a long query or an open transaction uses the table; end it, or run the job later"
            }
            (_, Reason::AccessDenied) => {
                "grant the right, or run the statement that `mapjob plan` prints as another user"
            }
            _ => "`mapjob plan` prints the statement",
        };
        let Error { reason, message, .. } = failure.of_a_writer().error;
        about(self.output, Error::new(reason, format!("cannot create it or add columns to it: {message}; {advice}")))
    }
}

fn about(output: &DatabaseOutput, error: Error) -> Error {
    error.about(format!("output table {}", output.table))
}

//! `mapjob_ledger`: JSON values by run and name, written only while the run's `owner` row is the writer's.

use mapjob_model::{Error, Reason, Result};

use super::{COMMIT_WAIT, TableOutput};
use crate::dialect::{Engine, list};
use crate::failure::{Class, Failure, Outcome};
use crate::session::{SHORT_DEADLINE, Session};

pub(super) const OWNER: &str = "owner";
const LOCK: &str = "lock";

impl TableOutput {
    pub async fn get(&self, run: &str, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.values(&row(self.engine(), run, name)).await?.pop())
    }

    /// The values of the run whose names start with `name_prefix`, by name.
    pub async fn list(&self, run: &str, name_prefix: &str) -> Result<Vec<Vec<u8>>> {
        self.values(&format!("run = {} AND {}", self.engine().literal(run), self.starts_with("name", name_prefix)))
            .await
    }

    /// The `owner` values of the runs that start with `run_prefix`.
    pub async fn owners(&self, run_prefix: &str) -> Result<Vec<Vec<u8>>> {
        self.values(&self.owner_rows(run_prefix)).await
    }

    /// The names of the runs that start with one of `run_prefixes`.
    pub(super) async fn runs(&self, run_prefixes: &[String]) -> Result<Vec<String>> {
        let mut runs = Vec::new();
        for prefix in run_prefixes {
            let sql = format!("SELECT run FROM mapjob_ledger WHERE {} ORDER BY run", self.owner_rows(prefix));
            runs.extend(self.select(&sql).await?);
        }
        Ok(runs)
    }

    /// The distinct starts, `length` characters long, of the names of all runs.
    pub async fn run_prefixes(&self, length: usize) -> Result<Vec<String>> {
        self.select(&format!("SELECT DISTINCT left(run, {length}) FROM mapjob_ledger WHERE name = '{OWNER}'")).await
    }

    /// Writes a value while `owner` owns the run, else fails as `Superseded`. Without `overwrite`, false says that the
    /// name was taken.
    pub async fn put(&self, run: &str, owner: &[u8], name: &str, value: &[u8], overwrite: bool) -> Result<bool> {
        let mut session = self.begin().await?;
        let put = async {
            check_owner(&mut session, run, owner).await?;
            insert(&mut session, run, name, value, overwrite).await
        };
        let written = put.await.map_err(about_ledger)?;
        self.end(session).await.map(|()| written)
    }

    /// Writes a value whoever owns the run.
    pub async fn put_unfenced(&self, run: &str, name: &str, value: &[u8]) -> Result<()> {
        let mut session = self.begin().await?;
        insert(&mut session, run, name, value, true).await.map_err(about_ledger)?;
        self.end(session).await
    }

    /// Replaces the run's owner if it is `old`; with `None`, if there is none. It waits for commits under way.
    pub async fn swap_owner(&self, run: &str, old: Option<&[u8]>, new: &[u8]) -> Result<bool> {
        let mut session = self.begin().await?;
        let swap = async {
            if old.is_some() && lock_owner(&mut session, run, "FOR UPDATE").await?.as_deref() != old {
                return Ok(false);
            }
            insert(&mut session, run, OWNER, new, old.is_some()).await
        };
        let swapped = swap.await.map_err(about_ledger)?;
        self.end(session).await.map(|()| swapped)
    }

    /// Gives a new run its first owner, unless `is_rival` holds for the owner of a run that starts with one of
    /// `run_prefixes`. Calls with the same first prefix take turns, so each sees the runs that the others founded.
    pub async fn found_run(
        &self,
        run: &str,
        owner: &[u8],
        run_prefixes: &[String],
        is_rival: &(dyn Fn(&[u8]) -> bool + Sync),
    ) -> Result<bool> {
        let mut session = self.begin().await?;
        let found = async {
            // No one ever sees this row, but another insert of its key waits until the transaction ends. Unlike an
            // advisory lock, that works on every engine and behind any pooler.
            let table = run_prefixes.first().map_or("", String::as_str);
            match insert(&mut session, table, LOCK, b"", true).await {
                Err(failure) if failure.class == Class::Deadlock => return Ok(None),
                locked => locked?,
            };
            session.run(&format!("DELETE FROM mapjob_ledger WHERE {}", row(self.engine(), table, LOCK))).await?;
            for prefix in run_prefixes {
                let sql = format!("SELECT value FROM mapjob_ledger WHERE {}", self.owner_rows(prefix));
                if session.run(&sql).await?.rows.iter().any(|row| is_rival(row.text(0).as_bytes())) {
                    return Ok(Some(false));
                }
            }
            insert(&mut session, run, OWNER, owner, false).await.map(Some)
        };
        let Some(founded) = found.await.map_err(about_ledger)? else { return Ok(false) };
        self.end(session).await.map(|()| founded)
    }

    /// Deletes all of the run but its owner, and the values whose names start with `kept`.
    pub async fn trim(&self, run: &str, kept: &str) -> Result<()> {
        let sql = format!("{} AND NOT ({})", trim(self.engine(), run), self.starts_with("name", kept));
        let mut session = self.begin().await?;
        session.run(&sql).await.map_err(about_ledger)?;
        self.end(session).await
    }

    /// The names of the run's values that start with `prefix`, but for its owner.
    pub async fn names(&self, run: &str, prefix: &str) -> Result<Vec<String>> {
        let (run, starts) = (self.engine().literal(run), self.starts_with("name", prefix));
        self.select(&format!("SELECT name FROM mapjob_ledger WHERE run = {run} AND {starts} AND name <> '{OWNER}'"))
            .await
    }

    pub async fn delete(&self, run: &str, names: &[String]) -> Result<()> {
        let engine = self.engine();
        for batch in names.chunks(1000) {
            let (run, names) = (engine.literal(run), list(batch.iter().map(|name| engine.literal(name))));
            let mut session = self.begin().await?;
            let sql = format!("DELETE FROM mapjob_ledger WHERE run = {run} AND name IN ({names})");
            session.run(&sql).await.map_err(about_ledger)?;
            self.end(session).await?;
        }
        Ok(())
    }

    /// It looks first, since even CREATE TABLE IF NOT EXISTS needs a right that a job's user may lack.
    pub(super) async fn create_ledger(&self) -> Result<()> {
        let look = "SELECT run, name, value FROM mapjob_ledger LIMIT 0";
        let mut session = self.borrow().await?;
        match session.run(look).await {
            // MySQL tells a user with no right on the table nothing of whether it exists.
            Err(failure) if failure.class == Class::NoTable || failure.error.reason == Reason::AccessDenied => {
                let create = self.engine().create_ledger;
                // Another job may be creating it at this moment.
                if let Err(Failure { mut error, .. }) = session.run(create).await
                    && session.run(look).await.is_err()
                {
                    error.message += &format!(
                        "; the user needs SELECT, INSERT, UPDATE and DELETE on it. If it is absent, have it created with: {create}"
                    );
                    return Err(error.about("cannot use or create the table mapjob_ledger"));
                }
            }
            looked => drop(looked.map_err(about_ledger)?),
        }
        self.give_back(session);
        Ok(())
    }

    async fn values(&self, condition: &str) -> Result<Vec<Vec<u8>>> {
        let values =
            self.select(&format!("SELECT value FROM mapjob_ledger WHERE {condition} ORDER BY run, name")).await?;
        Ok(values.into_iter().map(String::into_bytes).collect())
    }

    /// The one column of a query. A ledger that does not exist yet has no rows.
    async fn select(&self, sql: &str) -> Result<Vec<String>> {
        let mut session = self.borrow().await?;
        let rows = match session.run(sql).await {
            Err(failure) if failure.class == Class::NoTable => Vec::new(),
            reply => reply.map_err(about_ledger)?.rows,
        };
        self.give_back(session);
        Ok(rows.into_iter().filter_map(|mut row| row.0.pop()?).collect())
    }

    fn owner_rows(&self, run_prefix: &str) -> String {
        format!("{} AND name = '{OWNER}'", self.starts_with("run", run_prefix))
    }

    fn starts_with(&self, column: &str, prefix: &str) -> String {
        let pattern = prefix.replace('!', "!!").replace('%', "!%").replace('_', "!_") + "%";
        format!("{column} LIKE {} ESCAPE '!'", self.engine().literal(&pattern))
    }

    pub(super) async fn begin(&self) -> Result<Session> {
        let mut session = self.borrow().await?;
        let begin = self.engine().begin_on_ledger;
        let sql = format!("{begin}; {}; {};", self.guard(), self.lock_timeout(COMMIT_WAIT.as_secs()));
        session.backend = Some(session.find_backend(&sql).await.map_err(about_ledger)?);
        session.deadline = Some(COMMIT_WAIT + SHORT_DEADLINE);
        Ok(session)
    }

    pub(super) async fn end(&self, mut session: Session) -> Result<()> {
        session.run(&format!("COMMIT; {}", self.engine().end_silence_timeout)).await.map_err(about_ledger)?;
        self.give_back(session);
        Ok(())
    }
}

/// Fails unless `owner` owns the run, and keeps that so until the transaction ends.
pub(super) async fn check_owner(session: &mut Session, run: &str, owner: &[u8]) -> Outcome<()> {
    lock_owner_as(session, run, owner, session.engine().share_lock).await
}

/// The same, with this kind of lock.
pub(super) async fn lock_owner_as(session: &mut Session, run: &str, owner: &[u8], lock: &str) -> Outcome<()> {
    if lock_owner(session, run, lock).await?.as_deref() != Some(owner) {
        return Err(Error::new(Reason::Superseded, "the job has ended, or another job took over its run").into());
    }
    Ok(())
}

/// The owners of these runs, which no one else can write or commit under until the transaction ends.
pub(super) async fn lock_owners(session: &mut Session, runs: &[String]) -> Outcome<Vec<(String, Vec<u8>)>> {
    let mut owners = Vec::new();
    for run in runs {
        owners.extend(lock_owner(session, run, "FOR UPDATE").await?.map(|owner| (run.clone(), owner)));
    }
    Ok(owners)
}

/// How many of the run's values have names from `first` to before `end`.
pub(super) async fn count_between(session: &mut Session, run: &str, first: &str, end: &str) -> Outcome<u64> {
    let [run, first, end] = [run, first, end].map(|text| session.engine().literal(text));
    session
        .count(&format!("SELECT count(*) FROM mapjob_ledger WHERE run = {run} AND name >= {first} AND name < {end}"))
        .await
}

/// The statement that deletes all of a run but its owner.
pub(super) fn trim(engine: Engine, run: &str) -> String {
    format!("DELETE FROM mapjob_ledger WHERE run = {} AND name <> '{OWNER}'", engine.literal(run))
}

async fn lock_owner(session: &mut Session, run: &str, lock: &str) -> Outcome<Option<Vec<u8>>> {
    let sql = format!("SELECT value FROM mapjob_ledger WHERE {} {lock}", row(session.engine(), run, OWNER));
    Ok(session.first(&sql).await?.map(|row| row.text(0).into()))
}

/// False if the name is taken. It waits for a transaction that is writing the same name.
pub(super) async fn insert(
    session: &mut Session,
    run: &str,
    name: &str,
    value: &[u8],
    overwrite: bool,
) -> Outcome<bool> {
    let engine = session.engine();
    let value = std::str::from_utf8(value).map_err(|_| Error::new(Reason::LedgerUnreadable, "a value is not UTF-8"))?;
    let conflict = match (overwrite, engine.has_on_conflict) {
        (true, true) => "ON CONFLICT (run, name) DO UPDATE SET value = excluded.value",
        (true, false) => "ON DUPLICATE KEY UPDATE value = VALUES(value)",
        (false, true) => "ON CONFLICT DO NOTHING",
        (false, false) => "",
    };
    let values = [run, name, value].map(|text| engine.literal(text)).join(", ");
    match session.run(&format!("INSERT INTO mapjob_ledger (run, name, value) VALUES ({values}) {conflict}")).await {
        Err(failure) if failure.class == Class::Duplicate && !engine.has_on_conflict => Ok(false),
        reply => Ok(reply?.changed > 0 || overwrite),
    }
}

/// The value that the name got first, which may be `own`. It waits for a transaction that is writing the same name.
pub(super) async fn first_value(
    session: &mut Session,
    run: &str,
    name: &str,
    own: Option<&str>,
) -> Outcome<Option<String>> {
    if let Some(own) = own {
        insert(session, run, name, own.as_bytes(), false).await?;
    }
    let sql = format!("SELECT value FROM mapjob_ledger WHERE {}", row(session.engine(), run, name));
    Ok(session.first(&sql).await?.map(|row| row.text(0).into()))
}

fn row(engine: Engine, run: &str, name: &str) -> String {
    format!("run = {} AND name = {}", engine.literal(run), engine.literal(name))
}

fn about_ledger(failure: Failure) -> Error {
    failure.error.about("mapjob_ledger")
}

//! What a job reads: its table or query, columns, condition and key, as found in a read-only transaction.

use mapjob_model::spec::{Consistency, DatabaseInput};
use mapjob_model::{Error, Reason, Result};
use sha2::{Digest, Sha256};

use super::bounds::{Bounds, KeySql};
use super::window::Window;
use crate::adapter::Snapshots;
use crate::database::Database;
use crate::dialect::{Engine, list};
use crate::engines::adapter;
use crate::failure::{Class, Failure, Outcome};
use crate::session::Session;
use crate::sql_type::SqlType;
use crate::table::{Column, Storage, Table};
use crate::{catalog, fragment};

/// The name by which a stored key means the row's place on disk. No table can have a column of that name.
const ROW_ADDRESS: &str = "ctid";

/// Connects and starts the read-only transaction, in the shared snapshot if there is one.
pub(super) async fn begin(database: &Database, input: &DatabaseInput, snapshot: Option<&str>) -> Result<Session> {
    if input.consistency == Consistency::Snapshot {
        snapshots(database)?;
    }
    let mut session = Session::connect(database).await?;
    adapter(database.engine()).begin_reading(&mut session, snapshot).await?;
    session.watch_locks().await?;
    Ok(session)
}

pub(super) fn snapshots(database: &Database) -> Result<&'static dyn Snapshots> {
    adapter(database.engine()).snapshots().map_err(|why| Error::new(Reason::InvalidSpec, why))
}

/// Says which input a failure is about.
pub(super) fn explain(input: &DatabaseInput, failure: Failure) -> Error {
    let mut error = failure.error.about(subject(input));
    if failure.class == Class::LockTimeout {
        error.message += "; a statement such as TRUNCATE, ALTER TABLE or VACUUM FULL holds or awaits a lock on it";
    }
    error
}

pub(super) fn subject(input: &DatabaseInput) -> String {
    input.table.as_ref().map_or("the query".into(), |table| format!("table {table}"))
}

pub(crate) struct Source {
    pub engine: Engine,
    pub table: Table,
    /// The columns of a record.
    pub columns: Vec<Column>,
    /// The user's `query` and `where`, in parentheses.
    pub query: Option<String>,
    pub filter: Option<String>,
}

impl Source {
    pub async fn find(session: &mut Session, input: &DatabaseInput) -> Outcome<Self> {
        let engine = session.engine();
        let enclose = |sql: &Option<String>, field: &str| {
            let refuse = |why| Error::new(Reason::QueryFailed, format!("`{field}` {why}"));
            sql.as_ref().map(|sql| fragment::enclose(engine, sql).map_err(refuse)).transpose()
        };
        let (query, filter) = (enclose(&input.query, "query")?, enclose(&input.filter, "where")?);
        let table = match (&input.table, &query) {
            (Some(name), None) => catalog::table(session, name, true).await?,
            (None, Some(query)) => {
                let sql = format!("{query} AS mapjob_query");
                Table::opaque(&sql, adapter(engine).describe(session, &format!("SELECT * FROM {sql}")).await?)
            }
            _ => return Err(Error::new(Reason::InvalidSpec, "set exactly one of table and query").into()),
        };
        let columns = match input.columns.is_empty() {
            true => table.columns.iter().filter(|column| !column.is_servers_own()).cloned().collect(),
            false => named(&table, &input.columns, "columns")?,
        };
        let repeated = (0..columns.len()).find(|&at| columns[..at].iter().any(|other| other.name == columns[at].name));
        if let Some(at) = repeated {
            let why = format!("two columns are named {:?}; a record needs a name for each", columns[at].name);
            return Err(Error::new(Reason::QueryFailed, why).into());
        }
        Ok(Self { engine, table, columns, query, filter })
    }

    /// Has the server check the columns and `where`. It reads no row, but locks every table against DDL.
    pub async fn check(&self, session: &mut Session) -> Outcome<()> {
        let select = format!("SELECT {} FROM {}", list(self.columns.iter().map(Column::select)), self.table.sql);
        session.run(&format!("{select} LIMIT 0")).await?;
        if self.filter.is_some() {
            let checked = session.run(&format!("{select}{} LIMIT 0", self.condition(None))).await;
            checked.map_err(|failure| Failure { error: failure.error.about("`where`"), ..failure })?;
        }
        Ok(())
    }

    /// Notes on the rows and columns that the job does not get, though it did not leave them out. It comes after the
    /// check.
    pub async fn omissions(&self, session: &mut Session, input: &DatabaseInput) -> Outcome<Vec<String>> {
        let wants_all_columns = input.table.is_some() && input.columns.is_empty();
        let notes =
            adapter(self.engine).omissions(session, &self.table, &self.condition(None), wants_all_columns).await?;
        Ok(notes.iter().map(|note| format!("{} {note}", subject(input))).collect())
    }

    /// `column OPERATOR value`, for a value as the server prints it.
    pub fn compare(&self, column: &Column, operator: &str, value: &str) -> String {
        format!("{} {operator} {}", column.sql, KeySql { engine: self.engine, key: &[] }.literal(column, value))
    }

    /// A SELECT of every column, or the user's own.
    pub fn select_all(&self) -> String {
        match &self.query {
            Some(query) => query[1..query.len() - 1].to_owned(),
            None => {
                format!("SELECT {} FROM {}", list(self.table.columns.iter().map(|column| &column.sql)), self.table.sql)
            }
        }
    }

    pub fn cursor(&self, name: &str) -> Result<Column> {
        Ok(named(&self.table, &[name.into()], "incremental.cursor")?.remove(0))
    }

    /// The expression for a digest of all that the job sees of a row.
    pub fn row_digest(&self, cursor: &Column) -> String {
        let key = self.natural_key();
        self.engine.digest(self.columns.iter().chain(&key).chain([cursor]).map(|column| &column.sql))
    }

    /// The condition for the window's rows.
    pub(super) fn within(&self, window: &Window) -> Result<String> {
        let cursor = self.cursor(&window.cursor)?;
        let terms = [
            window.low.as_ref().map(|low| self.compare(&cursor, ">", low)),
            Some(self.compare(&cursor, "<=", &window.high)),
            window.own_writes.as_ref().map(|own| own.absent(self.engine, &self.row_digest(&cursor))),
        ];
        Ok(terms.into_iter().flatten().collect::<Vec<_>>().join(" AND "))
    }

    /// Leaves out the rows outside the window, as if the user's `where` did.
    pub(super) fn restrict(&mut self, window: &Window) -> Result<()> {
        let terms: Vec<_> = self.filter.take().into_iter().chain([self.within(window)?]).collect();
        self.filter = Some(format!("({})", terms.join(" AND ")));
        Ok(())
    }

    /// Notes in `bounds` which columns there are, so that every split gets the same.
    pub(super) fn describe_in(&self, bounds: &mut Bounds) -> Result<()> {
        bounds.fingerprint = self.fingerprint(&self.stored_key(&bounds.key)?);
        (bounds.columns, bounds.invisible) = (self.columns.len(), self.columns.iter().any(|column| column.hidden));
        Ok(())
    }

    /// The WHERE clause of the user's condition and one of ours, with a space before it, or nothing.
    pub fn condition(&self, ours: Option<&str>) -> String {
        let terms: Vec<_> = self.filter.as_deref().into_iter().chain(ours).collect();
        if terms.is_empty() { String::new() } else { format!(" WHERE {}", terms.join(" AND ")) }
    }

    /// The columns to split by, or none if the rows cannot be cut.
    pub fn choose_key(&self, split_by: &[String], in_snapshot: bool) -> Result<Vec<Column>> {
        let key = named(&self.table, split_by, "splitBy")?;
        if let Some(column) = key.iter().find(|column| !column.orderable) {
            let types = self.engine.unordered_types;
            let why =
                format!("splitBy: column {:?} cannot bound a range, as {types} cannot; choose another", column.name);
            return Err(Error::new(Reason::InvalidSpec, why));
        }
        let key = if key.is_empty() { self.natural_key() } else { key };
        // A row's address changes when it is updated, so it names the row only within one snapshot.
        let by_address = key.is_empty() && in_snapshot && matches!(self.table.storage, Storage::Heap { .. });
        Ok(if by_address { vec![row_address()] } else { key })
    }

    /// The key that planning chose, by its columns' names.
    pub fn stored_key(&self, names: &[String]) -> Result<Vec<Column>> {
        match names {
            [name] if name == ROW_ADDRESS && self.table.find(name).is_err() => Ok(vec![row_address()]),
            _ => named(&self.table, names, "splitBy"),
        }
    }

    /// The primary key, or else a unique one, as far as its columns can be ordered.
    fn natural_key(&self) -> Vec<Column> {
        let usable = |key: &[usize]| -> Vec<_> {
            key.iter().map(|&at| self.table.columns[at].clone()).take_while(|column| column.orderable).collect()
        };
        self.table.unique_keys().map(usable).find(|key| !key.is_empty()).unwrap_or_default()
    }

    /// The order of records: by `key`, then by the primary key so that ties do not depend on the cut.
    pub fn order(&self, key: &[Column]) -> Vec<String> {
        let mut order: Vec<_> = key.iter().map(|column| column.sql.clone()).filter(|sql| sql != ROW_ADDRESS).collect();
        for column in self.natural_key() {
            if !order.contains(&column.sql) {
                order.push(column.sql);
            }
        }
        order
    }

    /// A digest of the names and types of the record's columns and the key's.
    pub fn fingerprint(&self, key: &[Column]) -> String {
        let mut digest = Sha256::new();
        for column in self.columns.iter().chain(key) {
            digest.update(format!("{}\0{}\0", column.name, column.kind));
        }
        hex::encode(&digest.finalize()[..8])
    }
}

fn named(table: &Table, names: &[String], field: &str) -> Result<Vec<Column>> {
    let find = |name: &String| table.find(name).map_err(|why| Error::new(Reason::QueryFailed, why).about(field));
    names.iter().map(|name| Ok(table.columns[find(name)?].clone())).collect()
}

fn row_address() -> Column {
    Column { nullable: false, ..Column::new(ROW_ADDRESS.into(), ROW_ADDRESS.into(), SqlType::Token) }
}

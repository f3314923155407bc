//! What either engine knows of a table or a query.

use mapjob_model::Reason;

use crate::dialect::Engine;
use crate::failure::{Class, Failure, Outcome};
use crate::session::{ResultColumns, Session};
use crate::table::{Column, Table};
use crate::{mysql, postgres};

/// The columns of a query, which is not run.
pub(crate) async fn describe(session: &mut Session, query: &str) -> Outcome<Vec<Column>> {
    match session.result_columns(query).await? {
        ResultColumns::Postgres(fields) => postgres::columns(session, fields).await,
        ResultColumns::MySql(columns) => Ok(columns),
    }
}

/// The table or view that a job's `table` names. With `lock`, no DDL can change it until the transaction ends.
pub(crate) async fn table(session: &mut Session, name: &str, lock: bool) -> Outcome<Table> {
    for quoted in session.engine().table_names(name) {
        let found = match session.engine() {
            Engine::Postgres => postgres::table(session, quoted, lock).await?,
            // Within a transaction, describing the table locks it.
            Engine::MySql => mysql::table(session, quoted).await?,
        };
        if let Some(table) = found {
            return Ok(table);
        }
    }
    let message = format!("it does not exist in {}; check its name and schema", session.database().identity());
    Err(Failure::new(Reason::QueryFailed, Class::NoTable, message))
}

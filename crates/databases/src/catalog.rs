//! Finds a table by a job's spelling of its name.

use mapjob_model::Reason;

use crate::engines::adapter;
use crate::failure::{Class, Failure, Outcome};
use crate::session::Session;
use crate::table::Table;

/// The table or view that a job's `table` names. With `lock`, no DDL can change it until the transaction ends.
pub(crate) async fn table(session: &mut Session, name: &str, lock: bool) -> Outcome<Table> {
    for quoted in session.engine().table_names(name) {
        if let Some(table) = adapter(session.engine()).table(session, quoted, lock).await? {
            return Ok(table);
        }
    }
    let message = format!("it does not exist in {}; check its name and schema", session.database().identity());
    Err(Failure::new(Reason::QueryFailed, Class::NoTable, message))
}

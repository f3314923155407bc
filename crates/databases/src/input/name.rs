//! Which table an input is, whatever its spelling and the session's search path.

use mapjob_model::Result;
use mapjob_model::spec::DatabaseInput;

use super::source::{begin, explain};
use crate::catalog;
use crate::database::Database;
use crate::failure::Outcome;

/// The database, schema and name of a table. For a query: the database, and the schema in which it looks first.
pub async fn resolved_name(database: &Database, input: &DatabaseInput) -> Result<Vec<String>> {
    let mut session = begin(database, input, None).await?;
    let resolve = async {
        let defaults = session.first(database.engine().default_schema).await?;
        let default = |column| defaults.as_ref().map_or("", |row| row.text(column)).to_owned();
        let mut name = vec![default(0)];
        let resolved = match &input.table {
            Some(table) => catalog::table(&mut session, table, false).await?.resolved,
            None => None,
        };
        match resolved {
            Some((schema, table)) => name.extend([schema, table]),
            None => name.extend([default(1)].into_iter().chain(input.table.clone())),
        }
        Outcome::Ok(name)
    };
    resolve.await.map_err(|failure| explain(input, failure))
}

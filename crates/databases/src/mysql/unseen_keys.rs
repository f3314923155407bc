//! Foreign keys that point at a table which is to be replaced, and that its user cannot see.
//!
//! MySQL and MariaDB list only the keys of tables on which the user has a right. InnoDB's own list has all, but MariaDB
//! shows it only to a user with the right PROCESS.

use mapjob_model::{Error, Reason};

use super::dialect::MYSQL;
use crate::adapter::Deletion;
use crate::dialect::list;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::{Fill, QualifiedName, Table};

/// Fails if a table that is not among the `seen` ones could have rows changed, or left without their parent.
pub(super) async fn check(
    session: &mut Session,
    table: &Table,
    seen: &[QualifiedName],
    deletion: Deletion,
) -> Outcome<()> {
    let stored = |(schema, name): &(String, String)| {
        let [schema, name] = [schema, name].map(|part| {
            format!("CAST(CONVERT({} USING /*M! filename */ /*!80000 utf8mb4 */) AS BINARY)", MYSQL.literal(part))
        });
        format!("concat({schema}, '/', {name})")
    };
    let own = stored(&table.resolved.clone().unwrap_or_default());
    // The low four bits are CASCADE and SET NULL, on DELETE and on UPDATE.
    let matters = if deletion == Deletion::Unchecked { "TRUE" } else { "type & 15 <> 0" };
    let unseen = format!(
        "SELECT for_name FROM /*M! information_schema.innodb_sys_foreign */ /*!80000 information_schema.innodb_foreign */ \
         WHERE {matters} AND CAST(ref_name AS BINARY) = {own} AND CAST(for_name AS BINARY) NOT IN ({}) LIMIT 1",
        list(seen.iter().map(stored).chain([own.clone()]))
    );
    let why = match session.first(&unseen).await {
        Ok(None) => return Ok(()),
        Ok(Some(child)) => format!(
            "the table {} has a foreign key that points at it, and this user cannot see which of its rows \
             `ifExists: Replace` would affect; grant the user SELECT on that table",
            child.text(0).replace('/', ".")
        ),
        Err(failure) if !matches!(failure.error.reason, Reason::AccessDenied | Reason::QueryFailed) => {
            return Err(failure);
        }
        Err(_) if deletion != Deletion::Unchecked && !reaches_others(session, table, deletion).await? => return Ok(()),
        Err(_) => {
            "`ifExists: Replace` could affect the rows of other tables, and the server shows all foreign keys only \
                   to a user with PROCESS; grant the user that"
                .into()
        }
    };
    Err(Error::new(Reason::AccessDenied, why).into())
}

/// MariaDB opens each table that a statement may change by a key or a trigger, and counts those for the session.
async fn reaches_others(session: &mut Session, table: &Table, deletion: Deletion) -> Outcome<bool> {
    const OPENED: &str = "SELECT CAST(sum(variable_value) AS UNSIGNED) FROM information_schema.session_status \
                          WHERE variable_name IN ('table_open_cache_hits', 'table_open_cache_misses')";
    let mut statements = vec![format!("DELETE FROM {} WHERE FALSE", table.sql)];
    if deletion == Deletion::ByKey {
        let columns = table.columns.iter().filter(|column| column.fill != Fill::Generated);
        let unchanged = list(columns.map(|column| format!("{0} = {0}", column.sql)));
        statements.push(format!("UPDATE {} SET {unchanged} WHERE FALSE", table.sql));
    }
    for statement in statements {
        // The first use of a table also opens those of its statistics.
        session.run(&statement).await?;
        let before = session.count(OPENED).await?;
        session.run(&statement).await?;
        if session.count(OPENED).await? != before + 1 {
            return Ok(true);
        }
    }
    Ok(false)
}

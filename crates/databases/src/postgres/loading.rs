//! What loading or emptying a table of PostgreSQL has to know of it.

use async_trait::async_trait;
use mapjob_model::{Error, Reason};

use super::catalog::MONEY;
use super::dialect::{POSTGRES, Postgres};
use crate::adapter::{Catalog, Loading};
use crate::dialect::list;
use crate::failure::{Outcome, STAGE_COLUMN};
use crate::protocol::Cells;
use crate::session::Session;
use crate::table::Table;

#[async_trait]
impl Loading for Postgres {
    fn stage_definition(&self, table: &Table, is_temporary: bool) -> String {
        let columns = table.columns.iter().enumerate();
        let columns = list(columns.map(|(at, column)| format!("{STAGE_COLUMN}{at} {}", column.stage_type)));
        format!("(number bigint, layout bigint, {columns}) {}", if is_temporary { "ON COMMIT DROP" } else { "" })
    }

    async fn stage_shape(&self, _: &mut Session, table: &Table) -> Outcome<String> {
        Ok(list(table.columns.iter().map(|column| format!("{} {}", column.sql, column.stage_type))))
    }

    /// A foreign key counts as a trigger. It would be checked after each batch, and not after the split.
    async fn takes_rows_directly(&self, session: &mut Session, table: &Table) -> Outcome<bool> {
        let is_plain = format!(
            "SELECT 1 FROM pg_class WHERE oid = {}::regclass AND relkind = 'r' AND has_table_privilege(oid, 'INSERT') \
             AND NOT (relhastriggers OR relhasrules OR relrowsecurity)",
            POSTGRES.literal(&table.sql)
        );
        Ok(!table.columns.iter().any(|column| column.form == MONEY) && session.first(&is_plain).await?.is_some())
    }

    async fn foreign_keys(&self, session: &mut Session, table: &Table) -> Outcome<Vec<Cells>> {
        let sql = format!(
            "SELECT conname, nspname, relname, child.attname, parent.attname \
             FROM pg_constraint JOIN pg_class ON pg_class.oid = conrelid \
             JOIN pg_namespace ON pg_namespace.oid = relnamespace \
             CROSS JOIN unnest(conkey, confkey) AS pair (own, other) \
             JOIN pg_attribute AS child ON (child.attrelid, child.attnum) = (conrelid, pair.own) \
             JOIN pg_attribute AS parent ON (parent.attrelid, parent.attnum) = (confrelid, pair.other) \
             WHERE contype = 'f' AND conparentid = 0 AND confrelid {}",
            is_in_family(session, table).await?
        );
        Ok(session.run(&sql).await?.rows)
    }

    async fn has_delete_trigger(&self, session: &mut Session, table: &Table) -> Outcome<bool> {
        let sql = format!(
            "SELECT 1 FROM pg_trigger WHERE NOT tgisinternal AND tgenabled <> 'D' AND tgtype & 8 <> 0 AND tgrelid {}",
            is_in_family(session, table).await?
        );
        Ok(session.first(&sql).await?.is_some())
    }

    async fn check_deletes_own_rows(&self, session: &mut Session, table: &Table) -> Outcome<()> {
        let table = POSTGRES.literal(&table.sql);
        if session.first(&format!("SELECT 1 WHERE row_security_active({table})")).await?.is_some() {
            let why = "row-level security hides rows from this user, which `ifExists: Replace` would leave; connect as \
                       the table's owner, or as a user with BYPASSRLS";
            return Err(Error::new(Reason::AccessDenied, why).into());
        }
        let heir = format!(
            "SELECT inhrelid::regclass::text FROM pg_inherits JOIN pg_class ON pg_class.oid = inhrelid \
             WHERE inhparent = {table}::regclass AND NOT relispartition LIMIT 1"
        );
        let Some(heir) = session.texts(&heir).await?.pop() else { return Ok(()) };
        let why = format!(
            "its rows cannot be replaced: the table {heir} INHERITS from it, and would be emptied too; replace each \
             such table by its own name, or change rows where they are with `onConflict: Update`"
        );
        Err(Error::new(Reason::OutputExists, why).into())
    }
}

/// The condition that a table's number is that of `table`, or of one that shares its rows.
async fn is_in_family(session: &mut Session, table: &Table) -> Outcome<String> {
    let members = Postgres.family(session, &table.resolved.clone().unwrap_or_default()).await?;
    let number = |(schema, name): &(String, String)| POSTGRES.literal(&POSTGRES.qualified(schema, name)) + "::regclass";
    Ok(format!("IN ({})", list(members.iter().map(number))))
}

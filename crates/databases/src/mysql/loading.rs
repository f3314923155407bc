//! What loading or emptying a table of MySQL or MariaDB has to know of it.

use async_trait::async_trait;

use super::dialect::{MYSQL, MySql};
use super::unseen_keys;
use crate::adapter::{Deletion, Loading};
use crate::dialect::list;
use crate::failure::{Outcome, STAGE_COLUMN};
use crate::protocol::Cells;
use crate::session::Session;
use crate::sql_type::SqlType;
use crate::table::{Column, QualifiedName, Table};

#[async_trait]
impl Loading for MySql {
    /// The outer join makes every column nullable.
    fn stage_definition(&self, table: &Table, _: bool) -> String {
        let columns = table.columns.iter().enumerate();
        let own = columns.clone().filter(|(_, column)| !column.stage_type.is_empty());
        let own: String = own.map(|(at, column)| format!(", {STAGE_COLUMN}{at} {} NULL", column.stage_type)).collect();
        format!(
            "(number bigint NOT NULL DEFAULT 0 PRIMARY KEY, layout bigint{own}) ENGINE = InnoDB \
             SELECT {} FROM (SELECT 1) AS one LEFT JOIN {} AS model ON FALSE LIMIT 0",
            list(columns.map(|(at, column)| format!("model.{} AS {STAGE_COLUMN}{at}", column.sql))),
            table.sql
        )
    }

    async fn stage_shape(&self, session: &mut Session, table: &Table) -> Outcome<String> {
        let shown = session.run(&format!("SHOW FULL COLUMNS FROM {}", table.sql)).await?.rows;
        Ok(list(shown.iter().map(|row| format!("{} {} {}", row.text(0), row.text(1), row.text(2)))))
    }

    /// A trigger or a foreign key would lock rows of other tables while the split is read. A second unique index locks
    /// the gaps beside deleted rows, on which splits would deadlock.
    async fn takes_rows_directly(&self, session: &mut Session, table: &Table) -> Outcome<bool> {
        let [schema, name] = literals(table);
        let is_plain = format!(
            "SELECT 1 FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM information_schema.triggers \
             WHERE event_object_schema = {schema} AND event_object_table = {name}) \
             AND NOT EXISTS (SELECT 1 FROM information_schema.referential_constraints \
             WHERE constraint_schema = {schema} AND table_name = {name}) \
             AND NOT EXISTS (SELECT 1 FROM information_schema.statistics \
             WHERE table_schema = {schema} AND table_name = {name} AND non_unique = 0 AND index_name <> 'PRIMARY')"
        );
        Ok(session.first(&is_plain).await?.is_some())
    }

    fn suits_bulk_load(&self, table: &Table) -> bool {
        let is_bare = |column: &Column| column.declared.starts_with("bit") || column.declared.starts_with("year");
        !table.columns.iter().any(|column| column.kind == SqlType::Bytes || is_bare(column))
    }

    async fn foreign_keys(&self, session: &mut Session, table: &Table) -> Outcome<Vec<Cells>> {
        let [schema, name] = literals(table);
        let sql = format!(
            "SELECT constraint_name, table_schema, table_name, column_name, referenced_column_name \
             FROM information_schema.key_column_usage \
             WHERE referenced_table_schema = {schema} AND referenced_table_name = {name}"
        );
        Ok(session.run(&sql).await?.rows)
    }

    async fn check_sees_keys(
        &self,
        session: &mut Session,
        table: &Table,
        seen: Vec<QualifiedName>,
        how: Deletion,
    ) -> Outcome<()> {
        unseen_keys::check(session, table, &seen, how).await
    }

    async fn has_delete_trigger(&self, session: &mut Session, table: &Table) -> Outcome<bool> {
        let [schema, name] = literals(table);
        let sql = format!(
            "SELECT 1 FROM information_schema.triggers WHERE event_manipulation = 'DELETE' \
             AND event_object_schema = {schema} AND event_object_table = {name}"
        );
        Ok(session.first(&sql).await?.is_some())
    }
}

/// Of its schema and its name.
fn literals(table: &Table) -> [String; 2] {
    let (schema, name) = table.resolved.clone().unwrap_or_default();
    [schema, name].map(|part| MYSQL.literal(&part))
}

//! Tables and types, as MySQL and MariaDB describe them.

use super::dialect::{MYSQL, MySql, row_of};
use super::link::Link;
use crate::adapter::Catalog;
use crate::dialect::{list, name_parts};
use crate::failure::{Class, Outcome};
use crate::fragment;
use crate::protocol::Cells;
use crate::session::Session;
use crate::sql_type::SqlType;
use crate::table::{Column, Fill, Index, Origin, QualifiedName, Storage, Table};
use async_trait::async_trait;
use mapjob_model::Reason;

/// The comment of a column of text that holds documents. MySQL's own JSON would round their numbers.
pub(super) const JSON_TEXT: &str = "MapJob: JSON text";

#[async_trait]
impl Catalog for MySql {
    /// Within a transaction, describing the table locks it.
    async fn table(&self, session: &mut Session, sql: String, _: bool) -> Outcome<Option<Table>> {
        let shown = match session.run(&format!("SHOW FULL COLUMNS FROM {sql}")).await {
            Err(failure) if failure.class == Class::NoTable => return Ok(None),
            shown => shown?.rows,
        };
        let names = list(shown.iter().map(|row| MYSQL.identifier(row.text(0))));
        let mut columns = self.describe(session, &format!("SELECT {names} FROM {sql}")).await?;
        let (table, checks) = facts(session, &sql).await?;
        for (column, row) in columns.iter_mut().zip(&shown) {
            let extra = row.text(6).to_ascii_uppercase();
            column.declared = row.text(1).into();
            column.collation = row.text(2).into();
            column.nullable = row.text(3) != "NO" || table.storage == Storage::Opaque;
            column.hidden = extra.contains("INVISIBLE");
            // A copy of the column would bring along a default that names other columns.
            if extra.contains("DEFAULT_GENERATED") && row.text(5).contains('`') {
                let collation = row.0[2].iter().flat_map(|collation| [" COLLATE ", collation]);
                column.stage_type = [row.text(1)].into_iter().chain(collation).collect();
            }
            column.limit = super::types::limit(row.text(1));
            column.fill = if extra.contains("VIRTUAL") || extra.contains("STORED") {
                Fill::Generated
            } else if row.0[5].is_some() || extra.contains("AUTO_INCREMENT") {
                Fill::Default
            } else {
                Fill::Null
            };
            // MariaDB sends its own types as text, and its JSON is text with this check.
            if row.text(1) == "uuid" {
                column.kind = SqlType::Uuid;
            } else if matches!(row.text(1), "inet4" | "inet6") {
                column.kind = SqlType::Token;
            } else if checks.contains(&format!("json_valid({})", column.sql)) || row.text(8) == JSON_TEXT {
                column.kind = SqlType::Json;
                column.orderable = false;
            }
        }
        let indexes = indexes(&session.run(&format!("SHOW INDEX FROM {sql}")).await?.rows, &columns);
        Ok(Some(Table { columns, indexes, ..table }))
    }

    async fn describe(&self, session: &mut Session, query: &str) -> Outcome<Vec<Column>> {
        session.on_link(async |link: &mut Link| link.describe(query).await).await
    }

    async fn primary_key(&self, session: &mut Session, table: &Table) -> Outcome<Vec<String>> {
        let shown = session.run(&format!("SHOW INDEX FROM {} WHERE Key_name = 'PRIMARY'", table.sql)).await?;
        Ok(shown.rows.iter().map(|row| row.text(4).to_owned()).collect())
    }

    /// MySQL shows a user no locks, and its plans name tables by their aliases. So the text is read.
    async fn tables_read(&self, session: &mut Session, select: &str) -> Outcome<[Vec<QualifiedName>; 2]> {
        let mut pending = fragment::table_names(MYSQL, select);
        let mut seen = Vec::new();
        let mut tables = Vec::new();
        let mut hidden = Vec::new();
        while let Some(name) = pending.pop() {
            let mut parts = name_parts(&name).unwrap_or_default().into_iter().rev().map(|(part, _)| part);
            let Some(table) = parts.next() else { continue };
            let schema = parts.next();
            let is_qualified = schema.is_some();
            let name = (schema.unwrap_or_else(|| session.database().login.database.clone()), table);
            let (name, is_table) = match entry(session, &name).await? {
                Some(entry) => entry,
                // A view may read what its user may not, and its definition gives each table's database.
                None if is_qualified && is_denied(session, &name).await? => (name, false),
                None => continue,
            };
            if seen.contains(&name) {
                continue;
            }
            seen.push(name.clone());
            match session.view_definition(&name).await? {
                Some(definition) => pending.extend(fragment::table_names(MYSQL, &definition)),
                None => {
                    hidden.extend((!is_table).then(|| name.clone()));
                    tables.push(name);
                }
            }
        }
        Ok([tables, hidden])
    }

    async fn is_known_table(&self, session: &mut Session, name: &QualifiedName) -> Outcome<bool> {
        Ok(entry(session, name).await?.is_some_and(|(_, is_table)| is_table))
    }

    async fn origins(&self, session: &mut Session, select: &str) -> Outcome<Vec<(String, Origin)>> {
        let origins =
            async |session: &mut Session| session.on_link(async |link: &mut Link| link.origins(select).await).await;
        Ok(session.if_allowed(origins).await?.unwrap_or_default())
    }
}

/// The name as the catalog has it, and whether it is a table rather than a view, if the user sees it.
async fn entry(session: &mut Session, name: &QualifiedName) -> Outcome<Option<(QualifiedName, bool)>> {
    let sql = format!(
        "SELECT table_schema, table_name, table_type <> 'VIEW' FROM information_schema.tables WHERE {}",
        row_of(name)
    );
    Ok(session.first(&sql).await?.map(|row| ((row.text(0).into(), row.text(1).into()), row.flag(2))))
}

async fn is_denied(session: &mut Session, (schema, table): &QualifiedName) -> Outcome<bool> {
    match session.is_denied(&format!("SELECT 1 FROM {} LIMIT 0", MYSQL.qualified(schema, table))).await {
        Err(failure) if failure.error.reason == Reason::QueryFailed => Ok(false),
        is_denied => is_denied,
    }
}

/// The table without its columns and indexes, and MariaDB's check constraints.
async fn facts(session: &mut Session, sql: &str) -> Outcome<(Table, Vec<String>)> {
    let mut parts = name_parts(sql).unwrap_or_default();
    let mut part = || parts.pop().map(|(name, _)| MYSQL.literal(&name));
    let (name, schema) = (part().unwrap_or_default(), part().unwrap_or("DATABASE()".into()));
    // Each server reads only its own versioned comment. MySQL would otherwise give a count up to a day old.
    let status = format!(
        "/*!80003 SET information_schema_stats_expiry = 0 */ /*M! DO 0 */; \
         SELECT t.engine, t.table_rows, e.transactions, VERSION(), t.table_schema, t.table_name \
         FROM information_schema.tables t \
         JOIN information_schema.engines e ON e.engine = t.engine WHERE table_schema = {schema} AND table_name = {name}"
    );
    let Some(status) = session.first(&status).await? else { return Ok((Table::opaque(sql, Vec::new()), Vec::new())) };
    let mut checks = Vec::new();
    if status.text(3).contains("MariaDB") {
        let clauses = format!(
            "SELECT check_clause FROM information_schema.check_constraints \
             WHERE constraint_schema = {schema} AND table_name = {name}"
        );
        checks = session.texts(&clauses).await?;
    }
    let storage = if status.text(0) == "InnoDB" { Storage::InnoDb { rows: status.number(1) } } else { Storage::Opaque };
    let resolved = Some((status.text(4).to_owned(), status.text(5).to_owned()));
    let transactional = status.text(2) == "YES";
    Ok((Table { resolved, storage, transactional, ..Table::opaque(sql, Vec::new()) }, checks))
}

/// SHOW INDEX gives a row for each column of each index, in order.
fn indexes(shown: &[Cells], columns: &[Column]) -> Vec<Index> {
    let place = |row: &Cells| {
        let whole = row.text(7).is_empty() && matches!(row.text(10), "BTREE" | "HASH");
        columns.iter().position(|column| column.name == row.text(4)).filter(|_| whole)
    };
    let index = |rows: &[Cells]| {
        let columns = rows.iter().map(place).collect::<Option<_>>()?;
        // MySQL's 15 columns say whether an index is visible, and MariaDB's 14 whether it is ignored.
        let switched_off = rows[0].text(13) == if rows[0].0.len() == 14 { "YES" } else { "NO" };
        let seekable = !switched_off && rows.iter().all(|row| row.text(5) == "A" && row.text(10) == "BTREE");
        Some(Index { name: MYSQL.identifier(rows[0].text(2)), columns, unique: !rows[0].flag(1), seekable })
    };
    let mut indexes: Vec<_> = shown.chunk_by(|a, b| a.text(2) == b.text(2)).filter_map(index).collect();
    indexes.sort_by_key(|index| index.name != "`PRIMARY`");
    indexes
}

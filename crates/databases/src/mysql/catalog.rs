//! Tables and types, as MySQL and MariaDB describe them.

use crate::dialect::{Engine, list};
use crate::failure::{Class, Outcome};
use crate::reply::Cells;
use crate::session::{ResultColumns, Session};
use crate::sql_type::SqlType;
use crate::table::{Column, Fill, Index, Storage, Table};
use crate::values::Limit;

/// The comment of a column of text that holds documents. MySQL's own JSON would round their numbers.
pub(crate) const JSON_TEXT: &str = "MapJob: JSON text";

pub(crate) async fn table(session: &mut Session, sql: String) -> Outcome<Option<Table>> {
    let shown = match session.run(&format!("SHOW FULL COLUMNS FROM {sql}")).await {
        Err(failure) if failure.class == Class::NoTable => return Ok(None),
        shown => shown?.rows,
    };
    let names = list(shown.iter().map(|row| Engine::MySql.identifier(row.text(0))));
    let ResultColumns::MySql(mut columns) = session.result_columns(&format!("SELECT {names} FROM {sql}")).await? else {
        unreachable!("the session is one to MySQL")
    };
    let Facts { resolved, storage, transactional, checks } = facts(session, &sql).await?;
    for (column, row) in columns.iter_mut().zip(&shown) {
        let extra = row.text(6).to_ascii_uppercase();
        column.declared = row.text(1).into();
        column.collation = row.text(2).into();
        column.nullable = row.text(3) != "NO" || storage == Storage::Opaque;
        column.hidden = extra.contains("INVISIBLE");
        // A copy of the column would bring along a default that names other columns.
        if extra.contains("DEFAULT_GENERATED") && row.text(5).contains('`') {
            let collation = row.0[2].iter().flat_map(|collation| [" COLLATE ", collation]);
            column.stage_type = [row.text(1)].into_iter().chain(collation).collect();
        }
        column.limit = Limit::of(Engine::MySql, row.text(1));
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
            (column.kind, column.orderable) = (SqlType::Json, false);
        }
    }
    let indexes = indexes(&session.run(&format!("SHOW INDEX FROM {sql}")).await?.rows, &columns);
    Ok(Some(Table { sql, resolved, columns, indexes, storage, transactional }))
}

struct Facts {
    resolved: Option<(String, String)>,
    storage: Storage,
    transactional: bool,
    /// MariaDB's check constraints.
    checks: Vec<String>,
}

async fn facts(session: &mut Session, sql: &str) -> Outcome<Facts> {
    let mut parts = crate::dialect::name_parts(sql).unwrap_or_default();
    let mut part = || parts.pop().map(|(name, _)| Engine::MySql.literal(&name));
    let (name, schema) = (part().unwrap_or_default(), part().unwrap_or("DATABASE()".into()));
    // Each server reads only its own versioned comment. MySQL would otherwise give a count up to a day old.
    let status = format!(
        "/*!80003 SET information_schema_stats_expiry = 0 */ /*M! DO 0 */; \
         SELECT t.engine, t.table_rows, e.transactions, VERSION(), t.table_schema, t.table_name \
         FROM information_schema.tables t \
         JOIN information_schema.engines e ON e.engine = t.engine WHERE table_schema = {schema} AND table_name = {name}"
    );
    let Some(status) = session.first(&status).await? else {
        return Ok(Facts { resolved: None, storage: Storage::Opaque, transactional: false, checks: Vec::new() });
    };
    let mut checks = Vec::new();
    if status.text(3).contains("MariaDB") {
        let clauses = format!(
            "SELECT check_clause FROM information_schema.check_constraints \
             WHERE constraint_schema = {schema} AND table_name = {name}"
        );
        checks.extend(session.run(&clauses).await?.rows.iter().map(|row| row.text(0).to_owned()));
    }
    let storage = if status.text(0) == "InnoDB" { Storage::InnoDb { rows: status.number(1) } } else { Storage::Opaque };
    let resolved = Some((status.text(4).to_owned(), status.text(5).to_owned()));
    Ok(Facts { resolved, storage, transactional: status.text(2) == "YES", checks })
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
        Some(Index { name: Engine::MySql.identifier(rows[0].text(2)), columns, unique: !rows[0].flag(1), seekable })
    };
    let mut indexes: Vec<_> = shown.chunk_by(|a, b| a.text(2) == b.text(2)).filter_map(index).collect();
    indexes.sort_by_key(|index| index.name != "`PRIMARY`");
    indexes
}

//! The tables that a SELECT reads, and the columns that it passes on unchanged, through any views.

pub(crate) mod load_note;

use std::collections::HashMap;

use mapjob_model::Reason;

use crate::dialect::{Engine, name_parts};
use crate::failure::Outcome;
use crate::fragment;
use crate::session::{ResultColumns, Session};
use crate::table::{Origin, QualifiedName};

/// MySQL reports a subquery by its alias, which may be the name of the view that holds it.
const MAX_VIEW_DEPTH: usize = 16;

pub(crate) struct Lineage {
    /// On MySQL, a view whose definition the user may not see stands for itself.
    pub tables: Vec<QualifiedName>,
    /// Those of them that are, or may be, such views.
    pub hidden: Vec<QualifiedName>,
    /// By the name of a column of the SELECT. One that is computed has none, and so may one of a subquery on MySQL.
    pub origins: HashMap<String, Origin>,
}

impl Lineage {
    /// The session's transaction must have read no other table of the user's.
    pub async fn of(session: &mut Session, select: &str) -> Outcome<Self> {
        let (tables, hidden) = match session.engine() {
            Engine::Postgres => (locked_tables(session, select).await?, Vec::new()),
            Engine::MySql => named_tables(session, select).await?,
        };
        let origins = trace(session, select, &tables, MAX_VIEW_DEPTH).await?;
        Ok(Self { tables, hidden, origins })
    }
}

async fn locked_tables(session: &mut Session, select: &str) -> Outcome<Vec<QualifiedName>> {
    session.run(&format!("SELECT FROM ({select}) AS mapjob_query LIMIT 0")).await?;
    let locked = "SELECT DISTINCT nspname, relname FROM pg_locks JOIN pg_class ON pg_class.oid = relation \
        JOIN pg_namespace ON pg_namespace.oid = relnamespace \
        WHERE pid = pg_backend_pid() AND relkind IN ('r', 'p', 'f', 'm') AND nspname <> 'pg_catalog'";
    Ok(session.run(locked).await?.rows.iter().map(|row| (row.text(0).into(), row.text(1).into())).collect())
}

/// MySQL shows a user no locks, and its plans name tables by their aliases. So the text is read. Returns the tables,
/// and the hidden ones among them.
async fn named_tables(session: &mut Session, select: &str) -> Outcome<(Vec<QualifiedName>, Vec<QualifiedName>)> {
    let mut pending = fragment::table_names(select);
    let mut seen = Vec::new();
    let mut tables = Vec::new();
    let mut hidden = Vec::new();
    while let Some(name) = pending.pop() {
        let mut parts = name_parts(&name).unwrap_or_default().into_iter().rev().map(|(part, _)| part);
        let Some(table) = parts.next() else { continue };
        let schema = parts.next();
        let is_qualified = schema.is_some();
        let name = (schema.unwrap_or_else(|| session.database().login.database.clone()), table);
        let (name, is_table) = match mysql_entry(session, &name).await? {
            Some(entry) => entry,
            // A view may read what its user may not, and its definition gives each table's database.
            None if is_qualified && is_denied(session, &name).await? => (name, false),
            None => continue,
        };
        if seen.contains(&name) {
            continue;
        }
        seen.push(name.clone());
        match view_definition(session, &name).await? {
            Some(definition) => pending.extend(fragment::table_names(&definition)),
            None => {
                hidden.extend((!is_table).then(|| name.clone()));
                tables.push(name);
            }
        }
    }
    Ok((tables, hidden))
}

/// The name as MySQL's catalog has it, and whether it is a table rather than a view, if the user sees it.
pub(crate) async fn mysql_entry(session: &mut Session, name: &QualifiedName) -> Outcome<Option<(QualifiedName, bool)>> {
    let sql = format!(
        "SELECT table_schema, table_name, table_type <> 'VIEW' FROM information_schema.tables WHERE {}",
        mysql_row_of(name)
    );
    Ok(session.first(&sql).await?.map(|row| ((row.text(0).into(), row.text(1).into()), row.flag(2))))
}

async fn is_denied(session: &mut Session, (schema, table): &QualifiedName) -> Outcome<bool> {
    match session.run(&format!("SELECT 1 FROM {} LIMIT 0", Engine::MySql.qualified(schema, table))).await {
        Err(failure) if failure.error.reason == Reason::AccessDenied => Ok(true),
        Err(failure) if failure.error.reason == Reason::QueryFailed => Ok(false),
        reply => reply.map(|_| false),
    }
}

/// The tables in which a row that is written to `table` may show: itself, its ancestors and its partitions.
pub(crate) async fn family(session: &mut Session, table: &QualifiedName) -> Outcome<Vec<QualifiedName>> {
    if session.engine() == Engine::MySql {
        return Ok(vec![table.clone()]);
    }
    let sql = format!(
        "WITH RECURSIVE named AS NOT MATERIALIZED (SELECT pg_class.oid AS id, nspname, relname FROM pg_class \
           JOIN pg_namespace ON pg_namespace.oid = relnamespace), \
         own AS (SELECT id FROM named WHERE nspname = {} AND relname = {}), \
         ancestors AS (TABLE own UNION SELECT inhparent FROM pg_inherits JOIN ancestors ON inhrelid = id) \
         SELECT nspname, relname FROM named \
         WHERE id IN (TABLE ancestors UNION SELECT relid::oid FROM own, pg_partition_tree(id))",
        Engine::Postgres.literal(&table.0),
        Engine::Postgres.literal(&table.1)
    );
    Ok(session.run(&sql).await?.rows.iter().map(|row| (row.text(0).into(), row.text(1).into())).collect())
}

/// The condition on a table of MySQL's `information_schema`.
pub(crate) fn mysql_row_of((schema, table): &QualifiedName) -> String {
    format!("table_schema = {} AND table_name = {}", Engine::MySql.literal(schema), Engine::MySql.literal(table))
}

async fn view_definition(session: &mut Session, name: &QualifiedName) -> Outcome<Option<String>> {
    let sql = match session.engine() {
        Engine::Postgres => format!(
            "SELECT definition FROM pg_views WHERE schemaname = {} AND viewname = {}",
            Engine::Postgres.literal(&name.0),
            Engine::Postgres.literal(&name.1)
        ),
        Engine::MySql => format!("SELECT view_definition FROM information_schema.views WHERE {}", mysql_row_of(name)),
    };
    Ok(session.first(&sql).await?.map(|row| row.text(0).to_owned()).filter(|definition| !definition.is_empty()))
}

async fn trace(
    session: &mut Session,
    select: &str,
    tables: &[QualifiedName],
    depth: usize,
) -> Outcome<HashMap<String, Origin>> {
    let mut origins = HashMap::new();
    let mut views = HashMap::new();
    for (name, reported) in reported_origins(session, select).await? {
        // MariaDB leaves the schema out where the rows pass through a temporary table.
        let is_meant = |(schema, table): &&QualifiedName| {
            *table == reported.table.1 && (*schema == reported.table.0 || reported.table.0.is_empty())
        };
        if let Some(table) = tables.iter().find(is_meant) {
            origins.insert(name, Origin { table: table.clone(), ..reported });
            continue;
        }
        if !views.contains_key(&reported.table) {
            let inner = match view_definition(session, &reported.table).await?.filter(|_| depth > 0) {
                Some(definition) => Box::pin(trace(session, &definition, tables, depth - 1)).await?,
                None => HashMap::new(),
            };
            views.insert(reported.table.clone(), inner);
        }
        origins.extend(views[&reported.table].get(&reported.column).map(|origin| (name, origin.clone())));
    }
    Ok(origins)
}

/// What the server says, which stops at a view. A view may read what its user may not, and then nothing is known.
async fn reported_origins(session: &mut Session, select: &str) -> Outcome<Vec<(String, Origin)>> {
    if session.engine() == Engine::MySql {
        return Ok(session.if_allowed(async |session| session.mysql_origins(select).await).await?.unwrap_or_default());
    }
    let described = session.if_allowed(async |session| session.result_columns(select).await).await?;
    let Some(ResultColumns::Postgres(fields)) = described else { return Ok(Vec::new()) };
    let mut origins = Vec::new();
    for field in fields {
        let Some((table, number)) = field.origin else { continue };
        let sql = format!(
            "SELECT nspname, relname, attname FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid \
             JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE attrelid = {table} AND attnum = {number}"
        );
        if let Some(row) = session.first(&sql).await? {
            let table = (row.text(0).into(), row.text(1).into());
            origins.push((field.name, Origin { table, column: row.text(2).into() }));
        }
    }
    Ok(origins)
}

//! The tables that a SELECT reads, and the columns that it passes on unchanged, through any views.

pub(crate) mod load_note;

use std::collections::HashMap;

use crate::engines::adapter;
use crate::failure::Outcome;
use crate::session::Session;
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
        let [tables, hidden] = adapter(session.engine()).tables_read(session, select).await?;
        let origins = trace(session, select, &tables, MAX_VIEW_DEPTH).await?;
        Ok(Self { tables, hidden, origins })
    }
}

async fn trace(
    session: &mut Session,
    select: &str,
    tables: &[QualifiedName],
    depth: usize,
) -> Outcome<HashMap<String, Origin>> {
    let mut origins = HashMap::new();
    let mut views = HashMap::new();
    for (name, reported) in adapter(session.engine()).origins(session, select).await? {
        // MariaDB leaves the schema out where the rows pass through a temporary table.
        let is_meant = |(schema, table): &&QualifiedName| {
            *table == reported.table.1 && (*schema == reported.table.0 || reported.table.0.is_empty())
        };
        if let Some(table) = tables.iter().find(is_meant) {
            origins.insert(name, Origin { table: table.clone(), ..reported });
            continue;
        }
        if !views.contains_key(&reported.table) {
            let inner = match session.view_definition(&reported.table).await?.filter(|_| depth > 0) {
                Some(definition) => Box::pin(trace(session, &definition, tables, depth - 1)).await?,
                None => HashMap::new(),
            };
            views.insert(reported.table.clone(), inner);
        }
        origins.extend(views[&reported.table].get(&reported.column).map(|origin| (name, origin.clone())));
    }
    Ok(origins)
}

//! Which types and collations of the input's server the output's has too.

use std::collections::BTreeSet;

use super::design::NewColumn;
use crate::dialect::{Engine, list};
use crate::failure::Outcome;
use crate::session::Session;

pub(super) struct Server {
    pub engine: Engine,
    pub is_mariadb: bool,
    /// PostgreSQL's types or MySQL's collations, among those of the columns that were asked about.
    pub known: BTreeSet<String>,
}

impl Server {
    pub async fn ask(session: &mut Session, columns: &[&NewColumn]) -> Outcome<Self> {
        let engine = session.engine();
        let sources = columns.iter().filter_map(|column| column.source.as_ref()).filter(|(own, _)| *own == engine);
        let names: BTreeSet<_> = sources
            .flat_map(|(_, column)| engine.pick(vec![&column.declared, &column.stage_type], vec![&column.collation]))
            .filter(|name| !name.is_empty())
            .map(|name| engine.literal(name))
            .collect();
        let mut known = BTreeSet::new();
        if !names.is_empty() {
            let names = list(names);
            // No column can have a pseudo-type, such as the `record` of a query.
            let sql = engine.pick(
                format!(
                    "SELECT spelled FROM unnest(ARRAY[{names}]) AS spelled \
                     JOIN pg_type ON pg_type.oid = to_regtype(spelled) WHERE typtype <> 'p'"
                ),
                format!("SELECT collation_name FROM information_schema.collations WHERE collation_name IN ({names})"),
            );
            known.extend(session.run(&sql).await?.rows.iter().map(|row| row.text(0).to_owned()));
        }
        let is_mariadb = session.first("SELECT version()").await?.is_some_and(|row| row.text(0).contains("MariaDB"));
        Ok(Self { engine, is_mariadb, known })
    }

    /// The MySQL collation under which no two different texts are equal. `utf8mb4_bin` ignores spaces at the end.
    pub fn exact_collation(&self) -> &'static str {
        if self.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" }
    }
}

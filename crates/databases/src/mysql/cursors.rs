//! What MySQL and MariaDB show of how a cursor's values are drawn.

use async_trait::async_trait;

use super::dialect::{MYSQL, MySql, row_of};
use crate::adapter::{Cursors, Writers};
use crate::dialect::{list, name_parts};
use crate::failure::Outcome;
use crate::sequence::{IN_BLOCKS, Sequence, check_steps, conventional_names, refusal};
use crate::session::Session;
use crate::table::Origin;

#[async_trait]
impl Cursors for MySql {
    async fn sequence(&self, session: &mut Session, origin: &Origin) -> Outcome<Option<Sequence>> {
        let table = row_of(&origin.table);
        let sql = format!(
            "SELECT column_default, extra LIKE '%auto_increment%', column_key = 'PRI' FROM information_schema.columns \
         WHERE {table} AND column_name = {}",
            MYSQL.literal(&origin.column)
        );
        let Some(column) = session.first(&sql).await? else { return Ok(None) };
        if column.flag(1) {
            let next = format!(
                "/*!80003 SET information_schema_stats_expiry = 0 */ /*M! DO 0 */; \
             SELECT auto_increment - 1 FROM information_schema.tables WHERE {table}"
            );
            let last = session.first(&next).await?.and_then(|row| row.text(0).parse().ok());
            return Ok(Some(Sequence { last, relations: None }));
        }
        let drawn_from = column.text(0).strip_prefix("nextval(").and_then(|rest| name_parts(rest.strip_suffix(')')?));
        if let Some([(schema, _), (name, _)]) = drawn_from.as_deref() {
            let last = last_of_mariadb_sequence(session, &MYSQL.qualified(schema, name)).await?;
            return Ok(Some(Sequence { last, relations: None }));
        }
        for name in conventional_names(origin).iter().filter(|_| column.flag(2)) {
            let name = MYSQL.qualified(&origin.table.0, name);
            last_of_mariadb_sequence(session, &name).await?;
            // MySQL has no sequences, so there Hibernate keeps a table of this one column.
            if session.first_if_allowed(&format!("SELECT next_val FROM {name} LIMIT 1")).await?.is_some() {
                return Err(refusal(&name, &format!("is Hibernate's, {IN_BLOCKS}; use AUTO_INCREMENT")).into());
            }
        }
        Ok(None)
    }

    async fn writers(&self, _: &mut Session, _: Option<String>) -> Outcome<Writers> {
        Ok(Err("MySQL and MariaDB do not show which transactions are open"))
    }

    fn generation_queries(&self, origins: &[Origin]) -> [Option<String>; 3] {
        let table = &origins[0].table;
        // InnoDB shows its tables to a user with PROCESS. A partition's name goes on after a `#`.
        let names = [format!("{}/{}", table.0, table.1), format!("{}/{}", file_name(&table.0), file_name(&table.1))];
        let ids = format!(
            "SELECT table_id FROM /*!80003 information_schema.innodb_tables */ \
             /*M! information_schema.innodb_sys_tables */ WHERE substring_index(name, '#', 1) IN ({}) ORDER BY 1",
            list(names.iter().map(|name| MYSQL.literal(name)))
        );
        let created = format!("SELECT create_time FROM information_schema.tables WHERE {}", row_of(table));
        [Some(ids), None, Some(created)]
    }

    async fn ledger_schemas(&self, session: &mut Session, columns: &[Origin]) -> Outcome<Vec<String>> {
        let own = session.database().login.database.clone();
        Ok(columns.iter().map(|column| column.table.0.clone()).chain([own]).collect())
    }
}

/// Its CACHE does no harm, since all connections share it.
async fn last_of_mariadb_sequence(session: &mut Session, name: &str) -> Outcome<Option<i128>> {
    let sql = format!("SELECT increment, cycle_option, next_not_cached_value - 1 FROM {name}");
    let Some(row) = session.first_if_allowed(&sql).await? else { return Ok(None) };
    check_steps(name, row.number(0), row.flag(1))?;
    Ok(Some(row.number(2)))
}

/// As MariaDB spells a name on disk, unless it has letters beyond ASCII.
fn file_name(name: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    name.chars()
        .map(|letter| if is_plain(letter) { letter.into() } else { format!("@{:04x}", letter as u32) })
        .collect()
}

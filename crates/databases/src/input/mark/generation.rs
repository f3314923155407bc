//! What a server shows of whether a table was emptied, or its numbering begun again.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::dialect::{Engine, list};
use crate::failure::Outcome;
use crate::lineage::mysql_row_of;
use crate::session::Session;
use crate::table::Origin;

/// Each part is a digest, and is missing where the server does not show it to the user.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Generation {
    /// PostgreSQL's file nodes, or InnoDB's ids. TRUNCATE renews them, and so do VACUUM FULL and OPTIMIZE TABLE.
    storage: Option<String>,
    /// The file nodes of the tables' own sequences on PostgreSQL, which RESTART renews.
    sequences: Option<String>,
    /// MySQL's time of creation, which OPTIMIZE TABLE and ALTER TABLE renew, and TRUNCATE does not.
    created: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    None,
    /// The numbering has begun again, unless this is another server.
    Restarted,
    /// The rows may have been moved, or replaced.
    Unclear,
}

impl Generation {
    pub async fn of(session: &mut Session, origins: &[Origin]) -> Outcome<Self> {
        let Some(first) = origins.first() else { return Ok(Self::default()) };
        match session.engine() {
            Engine::Postgres => Self::of_postgres(session, origins).await,
            Engine::MySql => Self::of_mysql(session, first).await,
        }
    }

    async fn of_postgres(session: &mut Session, origins: &[Origin]) -> Outcome<Self> {
        let literal = |text: &str| Engine::Postgres.literal(text);
        let name = |origin: &Origin| format!("({}, {})", literal(&origin.table.0), literal(&origin.table.1));
        let tables = format!(
            "SELECT pg_class.oid FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace \
             WHERE (nspname, relname) IN ({})",
            list(origins.iter().map(name))
        );
        let sequences = format!(
            "SELECT seqrelid FROM pg_sequence JOIN pg_depend ON objid = seqrelid \
             WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid IN ({tables})"
        );
        let nodes = |relations: &str| {
            format!("SELECT relfilenode FROM pg_class WHERE oid IN ({relations}) AND relfilenode <> 0 ORDER BY 1")
        };
        let storage = digest_of(session, &nodes(&tables)).await?;
        let sequences = digest_of(session, &nodes(&sequences)).await?;
        Ok(Self { storage, sequences, created: None })
    }

    async fn of_mysql(session: &mut Session, Origin { table, .. }: &Origin) -> Outcome<Self> {
        // InnoDB shows its tables to a user with PROCESS. A partition's name goes on after a `#`.
        let names = [format!("{}/{}", table.0, table.1), format!("{}/{}", file_name(&table.0), file_name(&table.1))];
        let ids = format!(
            "SELECT table_id FROM /*!80003 information_schema.innodb_tables */ \
             /*M! information_schema.innodb_sys_tables */ WHERE substring_index(name, '#', 1) IN ({}) ORDER BY 1",
            list(names.iter().map(|name| Engine::MySql.literal(name)))
        );
        let created = format!("SELECT create_time FROM information_schema.tables WHERE {}", mysql_row_of(table));
        let storage = digest_of(session, &ids).await?;
        let created = digest_of(session, &created).await?;
        Ok(Self { storage, sequences: None, created })
    }

    pub fn since(&self, earlier: &Self) -> Change {
        if self.storage.is_none() || earlier.storage.is_none() {
            return Change::Unclear;
        }
        let is_truncated = self.created.is_some() && self.created == earlier.created;
        match self == earlier {
            true => Change::None,
            false if is_truncated || self.sequences != earlier.sequences => Change::Restarted,
            false => Change::Unclear,
        }
    }
}

/// As MariaDB spells a name on disk, unless it has letters beyond ASCII.
fn file_name(name: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    name.chars()
        .map(|letter| if is_plain(letter) { letter.into() } else { format!("@{:04x}", letter as u32) })
        .collect()
}

/// `None` if the query gives no row, or is not allowed.
async fn digest_of(session: &mut Session, sql: &str) -> Outcome<Option<String>> {
    let reply = session.if_allowed(async |session| session.run(sql).await).await?;
    let values = list(reply.iter().flat_map(|reply| &reply.rows).map(|row| row.text(0)));
    Ok((!values.is_empty()).then(|| hex::encode(&Sha256::digest(values)[..8])))
}

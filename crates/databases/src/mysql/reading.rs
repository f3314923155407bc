//! The read-only transactions of MySQL and MariaDB.

use async_trait::async_trait;

use super::dialect::{MYSQL, MySql, NO_LIMITS, SETTINGS};
use super::replication::may_be_replica;
use crate::adapter::{Kinship, Reading, Snapshots};
use crate::dialect::list;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::Table;

/// Modes that would change a value, or refuse a key that the table holds. The rest govern the user's own SQL.
const UNWANTED_MODES: [&str; 5] =
    ["TRADITIONAL", "NO_ZERO_DATE", "NO_ZERO_IN_DATE", "PAD_CHAR_TO_FULL_LENGTH", "EMPTY_STRING_IS_NULL"];

#[async_trait]
impl Reading for MySql {
    async fn begin_reading(&self, session: &mut Session, _: Option<&str>) -> Outcome<()> {
        let modes = session.first("SELECT @@sql_mode").await?;
        let modes = modes.iter().flat_map(|row| row.text(0).split(','));
        let kept: String = modes.filter(|mode| !UNWANTED_MODES.contains(mode)).flat_map(|mode| [mode, ","]).collect();
        let start = format!(
            "{SETTINGS}, sql_mode = {}, lock_wait_timeout = 60, {NO_LIMITS}; \
             SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; START TRANSACTION",
            MYSQL.literal(format!("{kept}ALLOW_INVALID_DATES").trim_start_matches(',')),
        );
        session.run(&start).await.map(drop)
    }

    fn snapshots(&self) -> Result<&dyn Snapshots, &'static str> {
        Err("consistency: Snapshot needs PostgreSQL, since MySQL and MariaDB cannot share a snapshot between \
             connections; use PerSplit, on a stopped replica if all splits must see one instant")
    }

    async fn omissions(&self, session: &mut Session, table: &Table, _: &str, wants_all: bool) -> Outcome<Vec<String>> {
        let mut notes = Vec::new();
        // The catalog lists only the columns on which the user has a right.
        if wants_all && session.is_denied(&format!("SELECT * FROM {} LIMIT 0", table.sql)).await? {
            let note = "has columns that this user may not read, and they are left out; grant SELECT on the whole \
                        table, or list the wanted ones in `columns`";
            notes.push(note.into());
        }
        let left_out = list(table.columns.iter().filter(|column| column.is_servers_own()).map(|column| &column.name));
        if wants_all && !left_out.is_empty() {
            notes.push(format!(
                "has invisible columns that the server fills by itself ({left_out}), and they are left out; to read \
                 them, list them in `columns`"
            ));
        }
        Ok(notes)
    }

    async fn kinship(&self, reader: &mut Session, writer: &mut Session) -> Outcome<Kinship> {
        Ok(if may_be_replica(reader, writer).await? { Kinship::PerhapsReplica } else { Kinship::Unrelated })
    }
}

//! The last step of a job that updates the table which it reads. It adds no row, so one that was deleted stays so.

use mapjob_model::spec::DatabaseInput;
use mapjob_model::{Error, Reason};

use super::before;
use super::moves::{Moves, ROW};
use crate::dialect::list;
use crate::failure::Outcome;
use crate::input::{Source, Tracking, is_not_noted};
use crate::session::Session;

pub(super) struct InPlace {
    records: u64,
    /// See [`crate::input::Guard::InPlace`].
    read_key: Vec<(String, String)>,
    /// Locks the records' rows, and gives their number and a checksum of their split keys.
    lock: String,
    /// The columns of that key, if a row could move between splits.
    split_key: Vec<String>,
    tracked: Option<Tracked>,
}

/// The statements of an incremental job whose writes may raise the cursor.
struct Tracked {
    /// Sets aside the records of rows that others have changed since they were read. The next run maps those again.
    skip_changed: String,
    note_writes: String,
}

impl InPlace {
    pub async fn prepare(
        session: &mut Session,
        moves: &Moves<'_>,
        input: &DatabaseInput,
        read_key: &[(String, String)],
        split_key: &[String],
        tracking: Option<&Tracking>,
    ) -> Outcome<Self> {
        let engine = session.engine();
        let (table, stage, same_key) = (moves.table, moves.stage, moves.same_key());
        let key = || moves.key().map(|column| &column.name);
        let count = format!("SELECT count(*), count(CASE WHEN {} THEN 1 END) FROM {stage}", moves.lacks_key());
        let counts = session.first(&count).await?;
        if counts.as_ref().is_some_and(|row| row.number::<u64>(1) > 0) {
            let why = format!(
                "a record lacks ({}), by which a job that updates the table that it reads finds the row; have the \
                 mapper pass it on",
                list(key())
            );
            return Err(Error::new(Reason::BadOutput, why).into());
        }
        let split_key: Vec<_> = split_key.iter().filter(|name| !key().any(|column| column == *name)).cloned().collect();
        let watched = key().chain(&split_key).map(|name| format!("{ROW}.{}", engine.identifier(name)));
        let hash = (engine.hash)(&format!("concat_ws(',', {})", list(watched)));
        let rows = format!("{stage} AS s {} {} AS {ROW} ON {same_key}", engine.join_in_order, table.sql);
        let lock = (engine.lock_and_sum)(&hash, &rows, ROW);
        if tracking.is_some() && engine.stage_needs_indexes {
            // By the statistics no row is above the mark, so each that is would be compared with the whole stage.
            session.run(&format!("CREATE INDEX ON {stage} ({}); ANALYZE {stage} (layout)", moves.staged_key())).await?;
        }
        let tracked = match tracking {
            Some(tracking) => Some(Tracked::new(&Source::find(session, input).await?, moves, read_key, tracking)?),
            None => None,
        };
        Ok(Self { records: counts.map_or(0, |row| row.number(0)), read_key: read_key.into(), lock, split_key, tracked })
    }

    /// Updates the rows. Returns how many records found none.
    pub async fn run(&self, session: &mut Session, moves: &Moves<'_>, lines: u64) -> Outcome<u64> {
        let before = session.first(&self.lock).await?;
        if let Some(tracked) = &self.tracked {
            session.run(&tracked.skip_changed).await?;
        }
        before::keep_changes(session, moves, &self.read_key).await?;
        moves.run(session, 1..=lines).await?;
        if let Some(tracked) = &self.tracked {
            session.run(&tracked.note_writes).await?;
        }
        if !self.split_key.is_empty()
            && session.first(&self.lock).await?.map(|row| row.0).as_ref() != before.as_ref().map(|row| &row.0)
        {
            let why = format!(
                "the job changes ({}), by which it splits the same table, so later splits would map rows again; set \
                 splitBy to columns that it does not change",
                list(&self.split_key)
            );
            return Err(Error::new(Reason::InvalidSpec, why).into());
        }
        Ok(self.records.saturating_sub(before.map_or(0, |row| row.number(0))))
    }
}

impl Tracked {
    fn new(source: &Source, moves: &Moves<'_>, read_key: &[(String, String)], tracking: &Tracking) -> Outcome<Self> {
        let engine = source.engine;
        let cursor = source.cursor(&tracking.cursor)?;
        let key = || read_key.iter().enumerate();
        // The input's rows above the mark, whatever its `where`, under names that no table's columns have.
        let risen = format!(
            "(SELECT {}, {} AS mapjob_cursor, {} AS mapjob_digest FROM {} WHERE {}) AS mapjob_risen",
            list(key().map(|(at, (name, _))| format!("{} AS mapjob_key{at}", engine.identifier(name)))),
            cursor.sql,
            source.row_digest(&cursor),
            source.table.sql,
            source.compare(&cursor, ">", &tracking.high),
        );
        let same_row = key().map(|(at, (_, column))| format!("mapjob_key{at} = {ROW}.{}", engine.identifier(column)));
        let join = engine.join_in_order;
        let rows =
            format!("{} AS {ROW} {join} {risen} ON {}", moves.table.sql, same_row.collect::<Vec<_>>().join(" AND "));
        let (stage, same_key) = (moves.stage, moves.same_key());
        let is_others = is_not_noted(engine, "mapjob_ledger", &tracking.run, "mapjob_digest");
        Ok(Self {
            skip_changed: format!(
                "UPDATE {stage} AS s SET layout = -1 \
                 WHERE EXISTS (SELECT 1 FROM {rows} WHERE {same_key} AND {is_others})"
            ),
            note_writes: format!(
                "INSERT INTO mapjob_ledger (run, name, value) SELECT {}, mapjob_digest, concat(mapjob_cursor) \
                 FROM {stage} AS s {} {rows} WHERE {same_key} AND s.layout >= 0 {}",
                engine.literal(&tracking.run),
                engine.cross_join_in_order,
                match engine.has_on_conflict {
                    true => "ON CONFLICT DO NOTHING",
                    false => "ON DUPLICATE KEY UPDATE mapjob_ledger.value = mapjob_ledger.value",
                }
            ),
        })
    }
}

//! Keeps an update in place from undoing what others write between its read and its commit.
//!
//! A record often carries columns that its mapper only passed on. So an attempt notes a hash of each value before it
//! reads, and its commit leaves alone every value that has changed since. The table ends as if the job had come first.

use mapjob_model::TableRange;
use mapjob_model::spec::DatabaseInput;

use super::moves::{Moves, ROW};
use crate::dialect::{Engine, list};
use crate::failure::{Outcome, STAGE_COLUMN};
use crate::input::select_in;
use crate::session::Session;
use crate::table::{Column, Table};

const BEFORE: &str = "mapjob_before";

/// Notes the rows of the table that `range` is about to read. `key` is that of [`crate::input::Guard::InPlace`].
pub(super) async fn note(
    session: &mut Session,
    table: &Table,
    key: &[(String, String)],
    input: &DatabaseInput,
    range: &TableRange,
) -> Outcome<()> {
    let engine = session.engine();
    let read = select_in(session, input, range, &list(key.iter().map(|(name, _)| engine.identifier(name)))).await?;
    let hashes = table.columns.iter().enumerate().map(|(at, column)| format!("{} AS h{at}", hash(engine, column)));
    let create = format!(
        "CREATE TEMPORARY TABLE {BEFORE} {} AS SELECT {} AS id, {} FROM {} AS {ROW} \
         WHERE ({}) IN (SELECT * FROM ({read}) AS mapjob_read)",
        (engine.temporary_options)("id char(64) NOT NULL PRIMARY KEY"),
        engine.digest(in_table(engine, key)),
        list(hashes),
        table.sql,
        list(in_table(engine, key)),
    );
    session.run(&create).await.map(drop)
}

/// Puts into the stage each value that has changed since [`note`]. The records' rows must be locked.
pub(super) async fn keep_changes(session: &mut Session, moves: &Moves<'_>, key: &[(String, String)]) -> Outcome<()> {
    let engine = session.engine();
    let (table, stage) = (moves.table, moves.stage);
    let join = engine.join_in_order;
    let same_key = moves.same_key();
    let is_noted = format!("b.id = {}", engine.digest(in_table(engine, key)));
    let rows = format!("{stage} AS s {join} {} AS {ROW} ON {same_key} {join} {BEFORE} AS b ON {is_noted}", table.sql);
    let has_changed = |at: usize| format!("b.h{at} <> {}", hash(engine, &table.columns[at]));
    let columns = moves.updated_columns();
    if columns.is_empty() {
        return Ok(());
    }
    let counts = list(columns.iter().map(|&at| format!("count(CASE WHEN {} THEN 1 END)", has_changed(at))));
    let Some(counts) = session.first(&format!("SELECT {counts} FROM {rows}")).await? else { return Ok(()) };
    for (_, &at) in columns.iter().enumerate().filter(|(place, _)| counts.number::<u64>(*place) > 0) {
        let copy = format!("{STAGE_COLUMN}{at} = {ROW}.{}", table.columns[at].sql);
        let update = match engine.updates_by_join {
            false => format!(
                "UPDATE {stage} AS s SET {copy} FROM {} AS {ROW}, {BEFORE} AS b WHERE {same_key} AND {is_noted} AND",
                table.sql
            ),
            true => format!("UPDATE {rows} SET s.{copy} WHERE"),
        };
        session.run(&format!("{update} {}", has_changed(at))).await?;
    }
    Ok(())
}

fn in_table(engine: Engine, key: &[(String, String)]) -> impl Iterator<Item = String> {
    key.iter().map(move |(_, column)| format!("{ROW}.{}", engine.identifier(column)))
}

/// NULL gets a number that is no hash of 32 bits.
fn hash(engine: Engine, column: &Column) -> String {
    let text = (engine.exact_text)(&format!("{ROW}.{}", column.sql));
    format!("coalesce({}, {})", (engine.hash)(&text), 1_u64 << 32)
}

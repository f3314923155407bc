//! Finds in a staged split the commonest records that the publication would fail on, while the split can still be redone.
//!
//! A trigger may mend a record. So the stage only points at suspects, which are then moved for a trial.

use mapjob_model::spec::OnConflict;

use super::batch::{Batcher, STAGE};
use super::moves::{Moves, ROW};
use crate::dialect::list;
use crate::failure::{Class, Failure, Outcome, STAGE_COLUMN};
use crate::session::Session;
use crate::table::Fill;

/// A record's number, and how the table refuses it. `replaces` says that the table's rows are no obstacle. The session
/// must be in a transaction.
pub(super) async fn refused_record(
    session: &mut Session,
    moves: &Moves<'_>,
    staged: &Batcher,
    on_conflict: OnConflict,
    replaces: bool,
) -> Outcome<Option<(u64, Failure)>> {
    for (query, class) in suspects(moves, staged, on_conflict, replaces) {
        // The user may have no right to read the table.
        let Some(found) = session.first_if_allowed(&query).await? else { continue };
        let records: Vec<u64> = found.0.iter().flatten().filter_map(|number| number.parse().ok()).collect();
        let Some(&last) = records.last() else { continue };
        session.run("SAVEPOINT trial").await?;
        let mut tried = Ok(0);
        for record in records {
            if tried.is_ok() {
                tried = moves.run(session, record..=record).await;
            }
        }
        match tried {
            Err(failure) if failure.class == class => return Ok(Some((last, failure))),
            Err(failure) if !failure.is_about_data() => return Err(failure),
            _ => session.run("ROLLBACK TO SAVEPOINT trial").await?,
        };
    }
    Ok(None)
}

/// Queries for the numbers of records that fail if they are moved in turn, each with the class of that failure.
fn suspects(moves: &Moves<'_>, staged: &Batcher, on_conflict: OnConflict, replaces: bool) -> Vec<(String, Class)> {
    let mut queries = Vec::new();
    let mut is_null = Vec::new();
    for (at, column) in staged.table.columns.iter().enumerate() {
        if column.nullable || column.fill == Fill::Generated {
            continue;
        }
        // An update takes what a record leaves out from its row, which an earlier split may yet add.
        let is_required = column.fill == Fill::Null && on_conflict != OnConflict::Update;
        let layouts: Vec<_> = staged.layouts.iter().filter(|(layout, _)| layout[at] || is_required).collect();
        if !layouts.is_empty() {
            let numbers = list(layouts.iter().map(|(_, number)| number.to_string()));
            is_null.push(format!("{STAGE_COLUMN}{at} IS NULL AND layout IN ({numbers})"));
        }
    }
    if !is_null.is_empty() {
        queries.push((format!("SELECT min(number) FROM {STAGE} WHERE {}", is_null.join(" OR ")), Class::Data));
    }
    if on_conflict != OnConflict::Fail || !moves.carries_key {
        return queries;
    }
    let twice = format!(
        "SELECT min(number), max(number) FROM {STAGE} WHERE NOT ({}) GROUP BY {} HAVING count(*) > 1 LIMIT 1",
        moves.lacks_key(),
        moves.staged_key()
    );
    queries.push((twice, Class::Duplicate));
    if !replaces {
        let (table, same_key) = (&staged.table.sql, moves.same_key());
        let taken = format!("SELECT min(s.number) FROM {STAGE} AS s JOIN {table} AS {ROW} ON {same_key}");
        queries.push((taken, Class::Duplicate));
    }
    queries
}

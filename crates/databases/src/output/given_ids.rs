//! Keeps `onConflict` from taking two records for one because the table has given one of them its id.
//!
//! A run's new records either bring their ids or leave them to the table. The first split that does one or the other notes which,
//! and in the second case the highest id so far. Any above that may be one that the table has given.

use mapjob_model::spec::OnConflict;
use mapjob_model::{Error, Reason};

use super::ledger;
use super::moves::Moves;
use crate::failure::{Outcome, STAGE_COLUMN};
use crate::session::Session;

/// The note of a run whose records bring their ids.
const BROUGHT: &str = "brought";

/// A sequence that may give an id which a row has. `Ignore` would take the record for that row's.
pub(super) struct LaggingSequence<'a> {
    column: &'a str,
    /// A query of whether it has got there. `None` if the user may not see that.
    has_reached_row: Option<String>,
}

/// It comes before the move. `scope` is what the names of the run's values start with.
pub(super) async fn check<'a>(
    session: &mut Session,
    moves: &Moves<'a>,
    run: &str,
    scope: &str,
) -> Outcome<Option<LaggingSequence<'a>>> {
    let is_at_risk = moves.on_conflict().is_some_and(|on_conflict| on_conflict != OnConflict::Fail);
    let Some(at) = moves.table.counter().filter(|_| is_at_risk) else { return Ok(None) };
    let table = &moves.table.sql;
    let column = &moves.table.columns[at];
    let staged = format!(
        "SELECT max({STAGE_COLUMN}{at}), count(*) - count({STAGE_COLUMN}{at}) FROM {} WHERE layout >= 0",
        moves.stage
    );
    let Some(staged) = session.first(&staged).await? else { return Ok(None) };
    let leaves_ids = staged.number::<u64>(1) > 0;
    let highest = session.first_if_allowed(&format!("SELECT max({}) FROM {table}", column.sql)).await?;
    let highest = highest.map(|highest| highest.number::<i128>(0));
    if let Some(highest) = highest {
        let brings_above = |id: i128| staged.text(0).parse::<i128>().is_ok_and(|own| own > id);
        let own = if leaves_ids { Some(highest.to_string()) } else { brings_above(highest).then(|| BROUGHT.into()) };
        let noted = ledger::first_value(session, run, &format!("{scope}ids"), own.as_deref()).await?;
        if noted.is_some_and(|noted| noted.parse().map_or(leaves_ids, |first: i128| brings_above(first.min(highest)))) {
            let why = format!(
                "some records set column {:?} to a new id, while others of this run leave it to the table, which could give \
                 them the same; set it in every new record or in none, or take onConflict out",
                column.name
            );
            return Err(Error::new(Reason::BadOutput, why).into());
        }
    }
    let engine = session.engine();
    let may_drop = leaves_ids && highest != Some(0) && moves.on_conflict() == Some(OnConflict::Ignore);
    let Some(last_drawn) = engine.last_drawn.filter(|_| may_drop) else { return Ok(None) };
    let last = last_drawn(&engine.literal(table), &engine.literal(&column.name));
    let next_taken = format!("SELECT min({0}) FROM {table} WHERE {0} > {last}", column.sql);
    let has_reached_row = match session.first_if_allowed(&next_taken).await? {
        Some(taken) if taken.text(0).is_empty() => return Ok(None),
        taken => taken.map(|taken| format!("SELECT {last} >= {}", taken.text(0))),
    };
    Ok(Some(LaggingSequence { column: &column.name, has_reached_row }))
}

impl LaggingSequence<'_> {
    /// For a move that has dropped a record.
    pub async fn refuse_loss(&self, session: &mut Session) -> Outcome<()> {
        let column = self.column;
        let why = match &self.has_reached_row {
            Some(query) if !session.first(query).await?.is_some_and(|has| has.flag(0)) => return Ok(()),
            Some(_) => format!(
                "the sequence of column {column:?} gives ids that rows have, so onConflict: Ignore would drop new records; \
                 move it past the table's highest id with setval"
            ),
            None => format!(
                "onConflict: Ignore drops a record, and cannot tell that it is a duplicate unless it sees that the sequence \
                 of column {column:?} is past the table's ids; grant this user SELECT on the column and USAGE on the sequence"
            ),
        };
        Err(Error::new(Reason::BadOutput, why).into())
    }
}

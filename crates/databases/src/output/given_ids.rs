//! Keeps `onConflict` from taking two records for one because the table has given one of them its id.
//!
//! The first split of a run that leaves ids to the table notes the highest one so far. Any above that may be the table's
//! gift to another record, so none may bring its own from there.

use mapjob_model::spec::OnConflict;
use mapjob_model::{Error, Reason};

use super::ledger;
use super::moves::{Moves, ROW};
use crate::failure::{Outcome, STAGE_COLUMN};
use crate::session::Session;
use crate::table::Table;

/// It is made before a move, and checks what that has done.
pub(super) struct GivenIds<'a> {
    moves: &'a Moves<'a>,
    /// The place of the column.
    at: usize,
    /// The condition that finds the note in the ledger.
    note: String,
    /// Whether the column's sequence may give an id that a row has.
    may_be_behind: bool,
}

impl<'a> GivenIds<'a> {
    /// `scope` is what the names of the run's values start with.
    pub async fn note(session: &mut Session, moves: &'a Moves<'a>, run: &str, scope: &str) -> Outcome<Option<Self>> {
        let is_at_risk = moves.on_conflict().is_some_and(|on_conflict| on_conflict != OnConflict::Fail);
        let Some(at) = moves.table.counter().filter(|_| is_at_risk) else { return Ok(None) };
        let engine = session.engine();
        let name = format!("{scope}ids");
        let mut ids = Self { moves, at, note: ledger::row(engine, run, &name), may_be_behind: false };
        if session.first(&format!("SELECT 1 {} IS NULL LIMIT 1", ids.staged())).await?.is_none() {
            return Ok(Some(ids));
        }
        let Table { sql: table, columns, .. } = moves.table;
        let highest = format!("SELECT coalesce(max({}), 0) FROM {table}", columns[at].sql);
        let Some(highest) = session.first_if_allowed(&highest).await? else { return Ok(Some(ids)) };
        ledger::insert(session, run, &name, highest.text(0).as_bytes(), false).await?;
        if let Some(last_drawn) = engine.last_drawn.filter(|_| moves.on_conflict() == Some(OnConflict::Ignore)) {
            let last = last_drawn(&engine.literal(table), &engine.literal(&columns[at].name));
            let is_ahead = format!("SELECT coalesce({last}, 0) >= {}", highest.text(0));
            ids.may_be_behind = !session.first_if_allowed(&is_ahead).await?.is_some_and(|is_ahead| is_ahead.flag(0));
        }
        Ok(Some(ids))
    }

    /// The end of a query of the stage's records, up to a test of their ids.
    fn staged(&self) -> String {
        format!("FROM {} AS s WHERE s.layout >= 0 AND s.{STAGE_COLUMN}{}", self.moves.stage, self.at)
    }

    /// The move has waited for any split that gave the same ids, so its note shows now. It has `added` so many rows.
    pub async fn check(&self, session: &mut Session, added: u64) -> Outcome<()> {
        let name = &self.moves.table.columns[self.at].name;
        let noted = format!("(SELECT CAST(value AS decimal(30)) FROM mapjob_ledger WHERE {})", self.note);
        let why = if session.first(&format!("SELECT 1 {} > {noted} LIMIT 1", self.staged())).await?.is_some() {
            format!(
                "some records set column {name:?} to a new id, while others of this run leave it to the table, which could \
                 give them the same; set it in every new record or in none, or take onConflict out"
            )
        } else if self.may_be_behind && self.has_dropped_new_record(session, added).await? {
            format!(
                "onConflict: Ignore would drop a record that no row has by its keys, as when the sequence of column \
                 {name:?} is behind the table's ids; move the sequence past them with setval, and grant this user USAGE on it"
            )
        } else {
            return Ok(());
        };
        Err(Error::new(Reason::BadOutput, why).into())
    }

    /// Looks at the records that have no id, and no row by any other key. One with a NULL in each key may have been added.
    async fn has_dropped_new_record(&self, session: &mut Session, added: u64) -> Outcome<bool> {
        let table = self.moves.table;
        let mut has_key = "FALSE".to_owned();
        let mut has_row = has_key.clone();
        for key in table.unique_keys().filter(|key| !key.contains(&self.at)) {
            let all = |test: &dyn Fn(&usize) -> String| key.iter().map(test).collect::<Vec<_>>().join(" AND ");
            let is_same = all(&|at| format!("{ROW}.{} = s.{STAGE_COLUMN}{at}", table.columns[*at].sql));
            has_key += &format!(" OR {}", all(&|at| format!("s.{STAGE_COLUMN}{at} IS NOT NULL")));
            has_row += &format!(" OR EXISTS (SELECT 1 FROM {} AS {ROW} WHERE {is_same})", table.sql);
        }
        let sql =
            format!("SELECT count(*) > {added} OR bool_or({has_key}) {} IS NULL AND NOT ({has_row})", self.staged());
        Ok(session.first_if_allowed(&sql).await?.is_some_and(|found| found.flag(0)))
    }
}

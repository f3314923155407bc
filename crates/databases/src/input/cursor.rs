//! Plans the rows that are new since a mark.
//!
//! A row draws its cursor value before it commits, so rows become visible out of order. Planning takes the highest
//! value that it can see, and then waits until no row at or below that value can still appear.

use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use mapjob_model::spec::{DatabaseInput, Incremental, OnLateRows};
use mapjob_model::status::CursorRange;
use mapjob_model::{Error, Period, Reason, Result, TableRange, Warning, clip_end};
use serde::Deserialize;
use serde_json::Value;

use super::bounds::Bounds;
use super::clock::{Clock, is_unix_time};
use super::look::Look;
use super::mark::{Mark, NewRows};
use super::overlap::Overlap;
use super::plan::{TablePlan, cut};
use super::rise;
use super::source::{Source, explain, subject};
use super::window::Window;
use super::writers::{self, Tell};
use crate::database::Database;
use crate::failure::Outcome;
use crate::lineage::load_note::{LOAD_NOTES, LoadNote};
use crate::table::Origin;

/// How long a run waits for another job's load, which may have committed its last split and be about to say so.
const LOAD_PATIENCE: Duration = Duration::from_secs(5);
const START_OVER: &str = "To get such rows, start over with `output.ifExists: Replace`";

pub struct TableIncrement {
    /// The gaps, and then the new rows.
    pub plan: TablePlan,
    pub range: CursorRange,
    /// For the next run, once these ranges are committed.
    pub mark: Option<Value>,
    pub warnings: Vec<Warning>,
}

/// `mark` and `gaps` are what earlier runs left. With no `tell` there is no wait, so the plan is only to be looked at.
pub async fn plan_increment(
    database: &Database,
    input: &DatabaseInput,
    incremental: &Incremental,
    (mark, gaps): (Option<&Value>, Vec<TableRange>),
    overlap: Option<&Overlap>,
    tell: Option<Tell<'_>>,
) -> Result<TableIncrement> {
    let damaged = |_| Error::new(Reason::LedgerUnreadable, "the ledger's cursor value is damaged; choose a new output");
    let mut mark = mark.map(Mark::deserialize).transpose().map_err(damaged)?;
    let low = mark.as_ref().map(|mark| mark.high.clone());
    let mut run = Planning { database, input, incremental, overlap, tell, low: low.as_deref(), warnings: Vec::new() };
    let mut plan = run.plan(&mut mark, gaps).await.map_err(|failure| explain(input, failure))?;
    let high = mark.as_ref().map(|mark| mark.high.as_str());
    if let Some(overlap) = overlap {
        overlap.guard(&mut plan, high)?;
    }
    let shown = |value: &str| clip_end(value, 100).to_owned();
    Ok(TableIncrement {
        plan,
        range: CursorRange { low: low.as_deref().map(shown), high: high.map(shown) },
        mark: mark.map(|mark| serde_json::json!(mark)),
        warnings: run.warnings.into_iter().map(|warning| warning.about(subject(input))).collect(),
    })
}

struct Planning<'a> {
    database: &'a Database,
    input: &'a DatabaseInput,
    incremental: &'a Incremental,
    overlap: Option<&'a Overlap>,
    tell: Option<Tell<'a>>,
    /// How far earlier runs have read.
    low: Option<&'a str>,
    warnings: Vec<Warning>,
}

impl Planning<'_> {
    async fn plan(&mut self, mark: &mut Option<Mark>, gaps: Vec<TableRange>) -> Outcome<TablePlan> {
        let mut look = self.look().await?;
        let name = look.cursor.name.clone();
        let rise = rise::check(&mut look, self.incremental, self.low).await?;
        if let Some((reached, low)) = rise.fell_back_to.zip(self.low) {
            self.on_late_rows(format!(
                "the numbering of {name:?} stands at {reached}, but earlier runs have read up to {low}, so no run \
                 reads new rows up to that value. If its highest rows were only deleted, the next row mends this. \
                 {START_OVER}"
            ))?;
        }
        let (high, pause) = self.high(&mut look).await?;
        if let (Some(_), Some(tell)) = (&high, self.tell) {
            // Its locks could hold up a transaction that it is about to wait for.
            drop(look);
            self.wait(pause, rise.writers, tell).await?;
            look = self.look_after_loads(&rise.origins).await?;
        }
        let new = match high {
            Some(high) => self.new_rows(&mut look, &high).await?,
            None => None,
        };
        let high = new.as_ref().map(|new| new.high.clone());
        self.move_mark(&mut look, mark, new).await?;
        if let Some(mark) = mark {
            self.check_not_refilled(&mut look, mark, &rise.origins).await?;
        }

        let mut own_writes = None;
        if let Some(overlap) = self.overlap {
            // A gap lies below the mark, and may hold rows that an earlier run wrote.
            let may_forget = self.tell.is_some() && gaps.is_empty();
            own_writes = overlap.own_writes(&look.cursor, self.low, may_forget).await?;
        }
        let mut plan = TablePlan { ranges: renew(&look.source, self.input, gaps)?, notes: Vec::new() };
        let Some(high) = high else { return Ok(plan) };
        let window = Window { cursor: name, low: self.low.map(String::from), high, own_writes };
        if window.own_writes.is_some() && !look.has_row(look.source.within(&window)?).await? {
            return Ok(plan);
        }
        let Look { mut session, source, .. } = look;
        plan.notes = source.omissions(&mut session, self.input).await?;
        let mut new = cut(&mut session, source, self.input, None, Some(window)).await?;
        plan.ranges.append(&mut new.ranges);
        plan.notes.append(&mut new.notes);
        Ok(plan)
    }

    async fn look(&self) -> Outcome<Look> {
        Look::begin(self.database, self.input, self.incremental.cursor.as_deref().unwrap_or_default()).await
    }

    /// The highest value that the run may take, if it is above the mark, and how long rows may still draw that value.
    async fn high(&mut self, look: &mut Look) -> Outcome<(Option<String>, Duration)> {
        let lag = self.incremental.lag.map_or(Duration::ZERO, |lag| lag.0);
        let mut clock = None;
        if Clock::fits(&look.cursor.kind) {
            let zone = self.incremental.zone()?.unwrap_or(TimeZone::UTC);
            let clock = clock.insert(Clock::read(&mut look.session, &look.cursor.kind, lag, &zone).await?);
            if look.has_row(look.compare(">", &clock.future)).await? {
                let name = &look.cursor.name;
                let mut message = format!("some rows have {name:?} in the future; each is read when its time has come");
                if self.incremental.time_zone.is_some() {
                    message += ". If they are of the present, correct incremental.timeZone";
                }
                self.warnings.push(Warning::new("CursorInFuture", message));
            }
        }
        let settled = look.rows(clock.as_ref().map(|clock| look.compare("<=", &clock.cutoff)));
        let is_above = self.low.map_or("TRUE".into(), |low| look.compare(">", low));
        let cursor = &look.cursor.sql;
        let sql = format!(
            "SELECT {cursor} FROM (SELECT max({cursor}) AS {cursor} {settled}) AS top \
             WHERE {cursor} IS NOT NULL AND {is_above}"
        );
        let Some(top) = look.session.first(&sql).await? else { return Ok((None, Duration::ZERO)) };
        let pause = match clock {
            Some(clock) => clock.rest_of_tick(top.text(0)),
            // Rows get the same value for up to a second.
            None if is_unix_time(top.text(0)) && self.incremental.lag.is_some() => lag + Duration::from_secs(1),
            None => lag,
        };
        Ok((Some(top.text(0).to_owned()), pause))
    }

    async fn wait(&self, pause: Duration, writers: Option<Vec<String>>, tell: Tell<'_>) -> Outcome<()> {
        if let Some(Period(lag)) = self.incremental.lag.filter(|_| pause > Duration::from_secs(1)) {
            let message = format!("the cursor holds no time, so the run waits out incremental.lag ({})", Period(lag));
            tell(Some(Warning::new("WaitingForLag", message)));
        }
        tokio::time::sleep(pause).await;
        if let Some(writers) = writers {
            writers::wait(self.database, &writers, tell).await?;
        }
        tell(None);
        Ok(())
    }

    /// Looks again, once no other job is part way through a load that sets the cursor.
    async fn look_after_loads(&mut self, origins: &[Origin]) -> Outcome<Look> {
        let started = Instant::now();
        loop {
            let mut look = self.look().await?;
            let notes = LoadNote::all(&mut look.session, origins).await?;
            // The rows that a job adds to its own input are left out by its `where`.
            let mut others = notes.iter().filter(|(_, note)| !(note.is_own_input && self.overlap.is_some()));
            let load = others.find(|(_, note)| origins.iter().any(|origin| note.sets(origin)));
            let Some((run, note)) = load else { return Ok(look) };
            if started.elapsed() > LOAD_PATIENCE {
                self.on_late_rows(format!(
                    "another job sets {:?} in table {} and has not committed all of its splits, which may hold lower \
                     values. Run again once it has finished or been resumed, or choose a column that the table fills \
                     itself. If that load is given up: DELETE FROM mapjob_ledger WHERE run = {} AND name LIKE \
                     '{LOAD_NOTES}%'",
                    look.cursor.name,
                    note.table.1,
                    look.source.engine.literal(run)
                ))?;
                return Ok(look);
            }
            drop(look);
            tokio::time::sleep(LOAD_PATIENCE / 10).await;
        }
    }

    /// The rows up to `high`. Where the server shows no transactions to wait for, they end below any uncommitted row.
    async fn new_rows(&mut self, look: &mut Look, high: &str) -> Outcome<Option<NewRows>> {
        let Some(read_uncommitted) = look.source.engine.read_uncommitted.filter(|_| self.tell.is_some()) else {
            return NewRows::count(look, self.low, high).await.map(Some);
        };
        let mut dirty = self.look().await?;
        dirty.session.run(read_uncommitted).await?;
        let new = NewRows::count(look, self.low, high).await?;
        let new = new.below_uncommitted(look, &mut dirty, self.low).await?;
        if new.as_ref().is_none_or(|new| new.high != high) {
            let message = "a transaction has outlasted incremental.lag; the rows from just below its own are left \
                           to a later run";
            self.warnings.push(Warning::new("TransactionOpen", message));
        }
        Ok(new)
    }

    async fn move_mark(&mut self, look: &mut Look, mark: &mut Option<Mark>, new: Option<NewRows>) -> Outcome<()> {
        if mark.is_none() && new.is_none() {
            return Ok(());
        }
        let policy = self.incremental.on_late_rows.unwrap_or_default();
        let late = mark.get_or_insert_default().advance(look, new, policy).await?;
        if let Some(low) = self.low.filter(|_| late > 0) {
            self.on_late_rows(format!(
                "rows with {:?} at or below {low} have appeared since a run read up to that value ({late} or more), \
                 and no run reads them. Raise incremental.lag, or choose a cursor that rises as a row enters the \
                 input. {START_OVER}",
                look.cursor.name
            ))?;
        }
        Ok(())
    }

    async fn check_not_refilled(&mut self, look: &mut Look, mark: &mut Mark, origins: &[Origin]) -> Outcome<()> {
        let is_refilled = mark.renew_witnesses(look, origins, self.overlap.is_some()).await?;
        if let Some(low) = self.low.filter(|_| is_refilled) {
            self.on_late_rows(format!(
                "the rows with {:?} at or below {low} are not those that earlier runs have read, as when a table is \
                 emptied and its numbering begins again, and no run reads them. If they were only updated, nothing is \
                 missing. {START_OVER}",
                look.cursor.name
            ))?;
        }
        Ok(())
    }

    fn on_late_rows(&mut self, mut message: String) -> Result<()> {
        if self.incremental.on_late_rows.unwrap_or_default() == OnLateRows::Fail {
            message += "; to go on without such rows, set `incremental.onLateRows: Ignore`";
            return Err(Error::new(Reason::LateRows, message));
        }
        self.warnings.push(Warning::new(Reason::LateRows.name(), message));
        Ok(())
    }
}

/// The ranges that earlier runs left, with the columns that the table has now.
fn renew(source: &Source, input: &DatabaseInput, gaps: Vec<TableRange>) -> Result<Vec<TableRange>> {
    let renew = |gap: TableRange| {
        let mut bounds = Bounds::load(&gap)?;
        source.describe_in(&mut bounds)?;
        bounds.guard = None;
        Ok(bounds.store(input.table.as_deref().unwrap_or("query"), gap.rows))
    };
    gaps.into_iter().map(renew).collect()
}

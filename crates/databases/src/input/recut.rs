//! Cuts an incremental run's new rows as a run before it did, which committed none of them and left the mark.
//!
//! A saved reply to a batch serves only a split that starts where that run's did, and has no newer rows among its own.

use mapjob_model::spec::DatabaseInput;
use mapjob_model::{Result, TableRange};

use super::bounds::{Bounds, KeySql, Point};
use super::look::Look;
use super::overlap::Overlap;
use super::plan::{TablePlan, cut};
use super::source::explain;
use super::window::Window;
use crate::database::Database;
use crate::failure::Outcome;

/// Replaces the ranges of `plan` from `first_new` on. `journaled` are the ranges of which earlier runs have left a
/// journal, in the order of runs and splits, each with its run's number. The last run over the same rows is followed.
pub async fn recut(
    (database, input): (&Database, &DatabaseInput),
    plan: &mut TablePlan,
    first_new: usize,
    journaled: &[(u64, TableRange)],
    overlap: Option<&Overlap>,
) -> Result<()> {
    let Some(new) = plan.ranges.get(first_new).map(Bounds::load).transpose()? else { return Ok(()) };
    let Some(window) = new.window.clone() else { return Ok(()) };
    let has_same_start = |own: &Window| own.cursor == window.cursor && own.low == window.low;
    let of_same_rows = |(run, range): &(u64, TableRange)| {
        let bounds = Bounds::load(range).ok().filter(|bounds| bounds.key == new.key)?;
        let high = bounds.window.filter(has_same_start)?.high;
        Some(Earlier { run: *run, high, from: bounds.from, to: bounds.to, rows: range.rows })
    };
    let all: Vec<_> = journaled.iter().filter_map(of_same_rows).collect();
    let Some(earlier) = all.chunk_by(|one, next| one.run == next.run).last() else { return Ok(()) };
    let cutter = Cutter { database, input, new };
    let ranges = cutter.around(earlier, window.clone()).await.map_err(|failure| explain(input, failure))?;
    plan.ranges.truncate(first_new);
    plan.ranges.extend(ranges);
    overlap.map_or(Ok(()), |overlap| overlap.guard(plan, Some(&window.high)))
}

/// A split that has a journal.
struct Earlier {
    run: u64,
    /// The cursor value up to which its run read.
    high: String,
    from: Option<Point>,
    to: Option<Point>,
    rows: u64,
}

struct Cutter<'a> {
    database: &'a Database,
    input: &'a DatabaseInput,
    /// One of the ranges that are replaced.
    new: Bounds,
}

impl Cutter<'_> {
    /// The `earlier` splits of one run, the keys between them, and then the rows that have come since.
    async fn around(&self, earlier: &[Earlier], mut window: Window) -> Outcome<Vec<TableRange>> {
        let mut look = Look::begin(self.database, self.input, &window.cursor).await?;
        let high = &earlier[0].high;
        let since = Window { low: Some(high.clone()), ..window.clone() };
        let has_newer_rows = look.has_row(look.source.within(&since)?).await?;
        drop(look);
        if has_newer_rows {
            window.high = high.clone();
        }
        let rows_each = earlier.iter().map(|split| split.rows.max(1)).max();
        let evenly = DatabaseInput { splits: None, rows_per_split: rows_each, ..self.input.clone() };
        let mut ranges = Vec::new();
        let mut reached = None;
        for split in earlier {
            if split.from != reached {
                ranges.extend(self.cut_between(&evenly, &window, reached, split.from.clone()).await?);
            }
            let mut bounds = self.new.clone();
            bounds.window = Some(window.clone());
            bounds.from = split.from.clone();
            bounds.to = split.to.clone();
            ranges.push(bounds.store(self.name(), split.rows));
            reached = split.to.clone();
        }
        if reached.is_some() {
            ranges.extend(self.cut_between(&evenly, &window, reached, None).await?);
        }
        if has_newer_rows {
            ranges.extend(self.cut_between(self.input, &since, None, None).await?);
        }
        Ok(ranges)
    }

    /// At least one range. Together they have all keys from `from` up to `to`.
    async fn cut_between(
        &self,
        input: &DatabaseInput,
        window: &Window,
        from: Option<Point>,
        to: Option<Point>,
    ) -> Outcome<Vec<TableRange>> {
        let Look { mut session, mut source, .. } = Look::begin(self.database, input, &window.cursor).await?;
        let key = source.stored_key(&self.new.key)?;
        if let Some(keys) = (KeySql { engine: source.engine, key: &key }).range(from.as_deref(), to.as_deref()) {
            let terms: Vec<_> = source.filter.take().into_iter().chain([keys]).collect();
            source.filter = Some(format!("({})", terms.join(" AND ")));
        }
        let mut ranges = cut(&mut session, source, input, None, Some(window.clone())).await?.ranges;
        for range in &mut ranges {
            let mut bounds = Bounds::load(range)?;
            bounds.from = bounds.from.or(from.clone());
            bounds.to = bounds.to.or(to.clone());
            *range = bounds.store(self.name(), range.rows);
        }
        Ok(ranges)
    }

    fn name(&self) -> &str {
        self.input.table.as_deref().unwrap_or("query")
    }
}

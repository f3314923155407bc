//! Cuts a table into ranges of about equal rows.

use std::time::Duration;

use mapjob_model::spec::{Consistency, DatabaseInput};
use mapjob_model::{Result, TableRange};

use super::bounds::{Bounds, Point};
use super::source::{Source, begin, explain, subject};
use super::stretch::{Stretch, Target};
use super::window::Window;
use super::{index_estimates, sample};
use crate::database::Database;
use crate::dialect::list;
use crate::engines::adapter;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::Storage;

const DEFAULT_ROWS_PER_SPLIT: u64 = 1_000_000;
/// A view or query has to be run to learn its keys.
pub(super) const QUERY_DEADLINE: Duration = Duration::from_secs(30 * 60);

pub struct TablePlan {
    pub ranges: Vec<TableRange>,
    /// What the user should know about the cut.
    pub notes: Vec<String>,
}

/// Plans the input. With a `limit` there is one range, of the first rows in key order.
pub async fn plan(
    database: &Database,
    input: &DatabaseInput,
    limit: Option<u64>,
    snapshot: Option<&str>,
) -> Result<TablePlan> {
    let mut session = begin(database, input, snapshot).await?;
    let planned = async {
        let source = Source::find(&mut session, input).await?;
        source.check(&mut session).await?;
        let mut omissions = source.omissions(&mut session, input).await?;
        let mut plan = cut(&mut session, source, input, limit, None).await?;
        plan.notes.append(&mut omissions);
        Ok(plan)
    };
    planned.await.map_err(|failure| explain(input, failure))
}

pub(super) async fn cut(
    session: &mut Session,
    mut source: Source,
    input: &DatabaseInput,
    limit: Option<u64>,
    window: Option<Window>,
) -> Outcome<TablePlan> {
    let mut key = source.choose_key(&input.split_by, input.consistency == Consistency::Snapshot)?;
    if let Some(window) = &window {
        source.restrict(window)?;
        if key.is_empty() {
            key.push(source.cursor(&window.cursor)?);
        }
    }
    let mut whole = Bounds::whole(&key);
    (whole.limit, whole.window) = (limit, window);
    source.describe_in(&mut whole)?;
    let name = input.table.as_deref().unwrap_or("query");
    let target = match input.splits {
        Some(splits) => Target::Splits(splits.into()),
        None => Target::RowsPerSplit(input.rows_per_split.unwrap_or(DEFAULT_ROWS_PER_SPLIT)),
    };
    session.deadline = Some(QUERY_DEADLINE);
    session.run(&(source.engine.statement_timeout)(QUERY_DEADLINE.as_millis())).await?;

    if let Some(limit) = limit {
        return Ok(TablePlan { ranges: vec![whole.store(name, limit)], notes: Vec::new() });
    }
    if key.is_empty() || input.splits == Some(1) {
        let rows = sample::estimate_rows(session, &source).await?;
        let notes = (input.splits != Some(1)).then(|| no_key_note(input, &source)).into_iter().collect();
        return Ok(TablePlan { ranges: vec![whole.store(name, rows)], notes });
    }

    let stretches = match index_estimates::stretches(session, &source, &key, target).await? {
        Some(stretches) => stretches,
        None => sample::stretches(session, &source, &key, target).await?,
    };
    let total: f64 = stretches.iter().map(|stretch| stretch.rows).sum();
    let wanted = target.splits(total)?;
    let splits = merge(stretches, wanted);
    let mut ranges = Vec::new();
    for (at, split) in splits.iter().enumerate() {
        let mut bounds = whole.clone();
        bounds.from = (at > 0).then(|| split.start.clone());
        bounds.to = splits.get(at + 1).map(|next| next.start.clone());
        ranges.push(bounds.store(name, split.rows.round() as u64));
    }
    let largest = splits.iter().map(|split| split.rows).fold(0.0, f64::max);
    let lopsided = largest > 2.0 * (total / wanted as f64).ceil();
    let note = format!(
        "one split of {} holds about {largest:.0} of {total:.0} rows, since rows with equal ({}) stay together; \
         add a column that tells them apart to splitBy",
        subject(input),
        list(&whole.key),
    );
    Ok(TablePlan { ranges, notes: lopsided.then_some(note).into_iter().collect() })
}

fn no_key_note(input: &DatabaseInput, source: &Source) -> String {
    let has_addresses = adapter(source.engine).snapshots().is_ok() && source.table.storage != Storage::Opaque;
    let other_way = if has_addresses { ", or set consistency: Snapshot" } else { "" };
    format!(
        "{} has no key to split by, so it is one split; to read it in parallel, set splitBy to an indexed column{other_way}",
        subject(input)
    )
}

/// Joins neighbouring stretches into at least one split and at most `wanted`. Each aims at an equal share of what is
/// left, so one heavy key does not upset the splits after it.
fn merge(stretches: Vec<Stretch>, wanted: u64) -> Vec<Stretch> {
    let mut left: f64 = stretches.iter().map(|stretch| stretch.rows).sum();
    let mut stretches = stretches.into_iter();
    let mut open = stretches.next().unwrap_or(Stretch { start: Point::new(), rows: 0.0 });
    let mut splits = Vec::new();
    for stretch in stretches {
        let splits_left = wanted - splits.len() as u64;
        if splits_left > 1 && open.rows + stretch.rows / 2.0 > left / splits_left as f64 {
            left -= open.rows;
            splits.push(std::mem::replace(&mut open, stretch));
        } else {
            open.rows += stretch.rows;
        }
    }
    splits.push(open);
    splits
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(rows: &[f64], wanted: u64) -> Vec<f64> {
        let stretches = rows.iter().map(|&rows| Stretch { start: Point::new(), rows }).collect();
        merge(stretches, wanted).iter().map(|split| split.rows).collect()
    }

    #[test]
    fn splits_are_as_even_as_the_keys_allow() {
        assert_eq!(sizes(&[1.0; 9], 3), [3.0, 3.0, 3.0]);
        assert_eq!(sizes(&[1.0, 90.0, 1.0, 1.0, 1.0, 1.0], 4), [1.0, 90.0, 2.0, 2.0]);
        assert_eq!(sizes(&[1.0; 2], 5), [1.0, 1.0]);
        assert_eq!(sizes(&[], 5), [0.0]);
    }
}

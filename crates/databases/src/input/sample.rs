//! Learns how rows are spread over a key from a sample, which the server draws, sorts and thins out.

use super::bounds::KeySql;
use super::source::Source;
use super::stretch::{Stretch, Target};
use crate::dialect::list;
use crate::engines::adapter;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::{Column, Storage};

/// A page of neighbouring keys tells no more than one row does. With this many to a split, its size is off by 9% or
/// so, and by half only once in millions.
const PAGES_A_SPLIT: f64 = 128.0;
const LEAST_PAGES: f64 = 1024.0;
/// Rows drawn one by one are cheap once the scan is paid for.
const ROWS_A_SPLIT: f64 = 1000.0;
const LEAST_ROWS: f64 = 50_000.0;
/// The most keys that are fetched.
const MAX_STRETCHES: u64 = 200_000;

/// What a look at some of a table's pages tells.
struct Census {
    /// Rows that meet `where`.
    rows: f64,
    /// The pages that those would fill.
    pages: f64,
}

/// A rough count that costs no scan.
pub(super) async fn estimate_rows(session: &mut Session, source: &Source) -> Outcome<u64> {
    let from = format!("{}{}", source.table.sql, source.condition(None));
    Ok(match source.table.storage {
        Storage::Heap { pages } => census(session, source, pages).await?.rows.round() as u64,
        Storage::InnoDb { rows } => rows,
        Storage::Opaque => adapter(source.engine).estimate_rows(session, &from).await?,
    })
}

/// Stretches of the key in the server's order, several to a split.
pub(super) async fn stretches(
    session: &mut Session,
    source: &Source,
    key: &[Column],
    target: Target,
) -> Outcome<Vec<Stretch>> {
    let table = &source.table.sql;
    if let Storage::Heap { pages } = source.table.storage {
        let census = census(session, source, pages).await?;
        let splits = target.splits(census.rows)?;
        let share = (splits as f64 * PAGES_A_SPLIT).max(LEAST_PAGES) / census.pages;
        if share < 1.0 {
            let from = format!("{}{}", sampled(table, share), source.condition(None));
            return survey(session, key, &from, share, splits).await;
        }
    }
    // The rows are few, or there is no way to them but to run the query.
    let rows = session.count(&format!("SELECT count(*) FROM {table}{}", source.condition(None))).await? as f64;
    let splits = target.splits(rows)?;
    if splits == 1 {
        return Ok(vec![Stretch { start: Vec::new(), rows }]);
    }
    let share = ((splits as f64 * ROWS_A_SPLIT).max(LEAST_ROWS) / rows).min(1.0);
    // A fixed seed gives the same plan for the same rows, so `mapjob plan` shows what will run.
    session.run(source.engine.seed).await?;
    let draw = format!("{} < {share:e}", source.engine.random);
    let from = format!("{table}{}", source.condition(Some(draw.as_str()).filter(|_| share < 1.0)));
    let mut stretches = survey(session, key, &from, share, splits).await?;
    let drawn: f64 = stretches.iter().map(|stretch| stretch.rows).sum();
    stretches.iter_mut().for_each(|stretch| stretch.rows *= rows / drawn);
    Ok(stretches)
}

async fn census(session: &mut Session, source: &Source, pages: u64) -> Outcome<Census> {
    let share = (LEAST_PAGES / pages as f64).min(1.0);
    let filter = source.filter.as_deref().unwrap_or("TRUE");
    let sql = format!("SELECT count(*), count(*) FILTER (WHERE {filter}) FROM {}", sampled(&source.table.sql, share));
    let (all, met): (f64, f64) = session.first(&sql).await?.map_or((0.0, 0.0), |row| (row.number(0), row.number(1)));
    // In a table that is mostly dead space, few pages hold a row at all.
    Ok(Census { rows: met / share, pages: (pages as f64 * met / all.max(1.0)).min(met / share) })
}

fn sampled(table: &str, share: f64) -> String {
    format!("{table} TABLESAMPLE SYSTEM ({:e}) REPEATABLE (1)", share * 100.0)
}

/// Evenly spaced keys of the rows `from`, which are a `share` of all.
async fn survey(session: &mut Session, key: &[Column], from: &str, share: f64, splits: u64) -> Outcome<Vec<Stretch>> {
    let engine = session.engine();
    let count = (splits * 16).min(MAX_STRETCHES);
    let names = || (0..key.len()).map(|at| format!("k{at}"));
    let drawn = list(key.iter().zip(names()).map(|(column, name)| format!("{} AS {name}", column.sql)));
    let shown = list(key.iter().zip(names()).map(|(column, name)| KeySql { engine, key }.select(column, &name)));
    let order = list(names().map(|name| name + engine.ascending));
    let sql = format!(
        "SELECT ahead, total, {shown} FROM ( \
           SELECT drawn.*, rank() OVER w - 1 AS ahead, row_number() OVER w - 1 AS place, count(*) OVER () AS total \
           FROM (SELECT {drawn} FROM {from}) AS drawn WINDOW w AS (ORDER BY {order}) \
         ) AS sorted WHERE place * {count} % total < {count} ORDER BY place"
    );
    let mut rows = session.run(&sql).await?.rows;
    let mut end: f64 = rows.first().map_or(0.0, |row| row.number(1));
    rows.dedup_by_key(|row| row.number::<u64>(0));
    rows.retain(|row| row.text(0) == "0" || row.0.iter().flatten().all(|text| text.len() <= engine.longest_sorted_key));
    let mut stretches = Vec::new();
    for mut row in rows.into_iter().rev() {
        let ahead: f64 = row.number(0);
        stretches.push(Stretch { start: row.0.split_off(2), rows: (end - ahead) / share });
        end = ahead;
    }
    stretches.reverse();
    Ok(stretches)
}

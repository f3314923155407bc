//! Learns how an InnoDB table's rows are spread over a key without reading them.
//!
//! MySQL cannot sample, but it can seek in an index and estimate the rows of a range from the index's shape. So the
//! key's span is halved until every piece is small. Each piece is narrowed to keys that exist, which skips any gap at
//! once. Guesses and estimates affect only the balance: every bound is a key that the server put in order.

use std::collections::BTreeMap;

use super::bounds::{KeySql, Point};
use super::midpoint;
use super::source::Source;
use super::stretch::{Stretch, Target};
use crate::dialect::list;
use crate::failure::Outcome;
use crate::session::Session;
use crate::table::{Column, Storage};

/// With fewer rows than these, in all or to a split, one scan costs less than the seeks.
const LEAST_ROWS: u64 = 100_000;
const LEAST_ROWS_A_SPLIT: u64 = 10_000;
const PIECES_A_SPLIT: u64 = 5;
/// How many pieces of each size are counted, to learn what the estimates are worth.
const CHECKS_A_SIZE: usize = 2;

/// The keys from `first` to `last`, which both exist.
struct Piece {
    first: Point,
    last: Point,
    estimate: u64,
}

struct Estimator<'a> {
    session: &'a mut Session,
    sql: KeySql<'a>,
    from: String,
}

/// Stretches of the key, or `None` where this way does not apply or its estimates prove wrong.
pub(super) async fn stretches(
    session: &mut Session,
    source: &Source,
    key: &[Column],
    target: Target,
) -> Outcome<Option<Vec<Stretch>>> {
    let table = &source.table;
    let Storage::InnoDb { rows } = table.storage else { return Ok(None) };
    let leads = |columns: &[usize]| {
        columns.len() >= key.len() && key.iter().zip(columns).all(|(column, &at)| table.columns[at].name == column.name)
    };
    let Some(index) = table.indexes.iter().find(|index| index.seekable && leads(&index.columns)) else {
        return Ok(None);
    };
    let splits = target.splits(rows as f64)?;
    let share = rows / splits;
    if source.filter.is_some() || key.iter().any(|c| c.nullable) || rows < LEAST_ROWS || share < LEAST_ROWS_A_SPLIT {
        return Ok(None);
    }
    // With FORCE INDEX, MySQL would not trouble to estimate.
    let from = format!("{} USE INDEX ({})", table.sql, index.name);
    let mut estimator = Estimator { session, sql: KeySql { engine: source.engine, key }, from };
    match estimator.pieces(share / PIECES_A_SPLIT, 1000 + splits as usize * 100).await? {
        Some(pieces) => estimator.weigh(pieces).await,
        None => Ok(None),
    }
}

impl Estimator<'_> {
    /// Pieces in key order, each of one key or of at most about `size` rows. More than `most` of them show
    /// that the estimates do not shrink with their ranges.
    async fn pieces(&mut self, size: u64, most: usize) -> Outcome<Option<Vec<Piece>>> {
        let (Some(first), Some(last)) = (self.seek("TRUE", "ASC", 0).await?, self.seek("TRUE", "DESC", 0).await?)
        else {
            return Ok(None);
        };
        let (mut waiting, mut pieces) = (vec![(first, last)], Vec::new());
        while let Some((first, last)) = waiting.pop() {
            let Some(estimate) = self.estimate(&first, &last).await?.filter(|_| pieces.len() < most) else {
                return Ok(None);
            };
            let halves = if estimate > size { self.halve(&first, &last, size).await? } else { None };
            match halves {
                Some((below, above)) => waiting.extend([(above, last), (first, below)]),
                None => pieces.push(Piece { first, last, estimate }),
            }
        }
        Ok(Some(pieces))
    }

    /// Two neighbouring keys within the piece, if it has more than one.
    async fn halve(&mut self, first: &Point, last: &Point, size: u64) -> Outcome<Option<(Point, Point)>> {
        let Some(at) = (0..first.len()).find(|&at| first[at] != last[at]) else { return Ok(None) };
        let value = |point: &Point| point[at].clone().unwrap_or_default();
        for guess in midpoint::guesses(&self.sql.key[at].kind, &value(first), &value(last)) {
            let cut = [&first[..at], &[Some(guess)]].concat();
            if let Some(neighbours) = self.around(first, &cut, last).await? {
                return Ok(Some(neighbours));
            }
        }
        // With no guess inside the piece, its start is walked.
        let Some(cut) = self.seek(&self.sql.closed(first, last), "ASC", size / 2).await? else { return Ok(None) };
        if let Some(neighbours) = self.around(first, &cut, last).await? {
            return Ok(Some(neighbours));
        }
        // The first key alone fills that stretch.
        let later = format!("{} AND {}", self.sql.closed(first, last), self.sql.above(first));
        Ok(self.seek(&later, "ASC", 0).await?.map(|next| (first.clone(), next)))
    }

    /// The piece's last key below `cut`, and its first key that is not.
    async fn around(&mut self, first: &Point, cut: &Point, last: &Point) -> Outcome<Option<(Point, Point)>> {
        let within = self.sql.closed(first, last);
        let side = |range: Option<String>| format!("{within} AND {}", range.unwrap_or_default());
        let (lower, upper) = (side(self.sql.range(None, Some(cut))), side(self.sql.range(Some(cut), None)));
        let Some(below) = self.seek(&lower, "DESC", 0).await? else { return Ok(None) };
        Ok(self.seek(&upper, "ASC", 0).await?.map(|above| (below, above)))
    }

    async fn seek(&mut self, condition: &str, direction: &str, skip: u64) -> Outcome<Option<Point>> {
        let shown = list(self.sql.key.iter().map(|column| self.sql.select(column, &column.sql)));
        let order = list(self.sql.key.iter().map(|column| format!("{} {direction}", column.sql)));
        let sql = format!("SELECT {shown} FROM {} WHERE {condition} ORDER BY {order} LIMIT 1 OFFSET {skip}", self.from);
        Ok(self.session.first(&sql).await?.map(|row| row.0))
    }

    async fn estimate(&mut self, first: &Point, last: &Point) -> Outcome<Option<u64>> {
        let range = self.sql.closed(first, last);
        let sql = format!("EXPLAIN FORMAT=TRADITIONAL SELECT 1 FROM {} WHERE {range}", self.from);
        let Some(mut plan) = self.session.first(&sql).await? else { return Ok(None) };
        // MySQL has 12 columns and MariaDB 10, without `partitions` and `filtered`.
        let rows = if plan.0.len() == 12 { 9 } else { 8 };
        Ok(plan.0.get_mut(rows).and_then(|rows| rows.take()?.parse().ok()))
    }

    /// InnoDB counts a short range exactly, but doubles its estimate of a long one. So pieces are grouped by the
    /// size of their estimates, and a few of each group are counted to correct the rest.
    async fn weigh(&mut self, pieces: Vec<Piece>) -> Outcome<Option<Vec<Stretch>>> {
        let group = |piece: &Piece| u128::from(piece.estimate.max(1)).pow(2).ilog2();
        let mut groups: BTreeMap<u32, Vec<&Piece>> = BTreeMap::new();
        pieces.iter().for_each(|piece| groups.entry(group(piece)).or_default().push(piece));
        let mut factors = BTreeMap::new();
        for (number, members) in groups {
            let (mut counted, mut estimated) = (0, 0);
            let step = members.len().div_ceil(CHECKS_A_SIZE);
            for piece in members.iter().skip(step / 2).step_by(step) {
                let limit = piece.estimate * 3 + 1000;
                let rows = format!("SELECT 1 FROM {} WHERE {}", self.from, self.sql.closed(&piece.first, &piece.last));
                let count =
                    self.session.count(&format!("SELECT count(*) FROM ({rows} LIMIT {limit}) AS piece")).await?;
                if count == limit {
                    return Ok(None);
                }
                (counted, estimated) = (counted + count, estimated + piece.estimate.max(1));
            }
            factors.insert(number, counted as f64 / estimated as f64);
        }
        let stretch =
            |piece: Piece| Stretch { rows: piece.estimate as f64 * factors[&group(&piece)], start: piece.first };
        Ok(Some(pieces.into_iter().map(stretch).collect()))
    }
}

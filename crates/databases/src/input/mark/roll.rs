//! A fingerprint of each of the rows nearest to the mark, where most late rows fall. No row that leaves can hide one.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::dialect::list;
use crate::failure::Outcome;
use crate::input::look::Look;
use crate::protocol::Cells;

pub(super) const RECENT_ROWS: usize = 10_000;
/// The hex digits of a fingerprint.
const DIGITS: usize = 8;

#[derive(Serialize, Deserialize)]
pub(super) struct Roll {
    /// It has the rows above this value, or else all.
    above: Option<String>,
    high: String,
    /// What a fingerprint is taken of.
    columns: String,
    /// One after the other.
    fingerprints: String,
}

impl Roll {
    pub async fn take(look: &mut Look, high: &str) -> Outcome<Self> {
        let rows = newest(look, None, high).await?;
        let above = rows.get(RECENT_ROWS).map(|row| row.text(0));
        let listed = rows.iter().take_while(|row| Some(row.text(0)) != above);
        Ok(Self {
            above: above.map(String::from),
            high: high.into(),
            columns: list(identity(look)),
            fingerprints: listed.map(|row| row.text(1)).collect(),
        })
    }

    /// The fewest rows that can have entered its range. Under another key the fingerprints say nothing.
    pub async fn strangers(&self, look: &mut Look) -> Outcome<u64> {
        if self.columns != list(identity(look)) {
            return Ok(0);
        }
        let mut known = HashMap::<_, i64>::new();
        for fingerprint in self.fingerprints.as_bytes().chunks(DIGITS) {
            *known.entry(fingerprint).or_default() += 1;
        }
        let rows = newest(look, self.above.as_deref(), &self.high).await?;
        for row in &rows {
            *known.entry(row.text(1).as_bytes()).or_default() -= 1;
        }
        Ok(known.values().map(|&missing| missing.min(0).unsigned_abs()).sum())
    }
}

/// The cursor, and a key that tells apart the rows which share a value of it.
fn identity(look: &Look) -> Vec<String> {
    let table = &look.source.table;
    let names = |key: &[usize]| key.iter().map(|&at| table.columns[at].sql.clone()).collect::<Vec<_>>();
    let mut columns = vec![look.cursor.sql.clone()];
    if table.unique_keys().all(|key| names(key) != columns) {
        let key = table.unique_keys().next().map(names).unwrap_or_default();
        columns.extend(key.into_iter().filter(|column| *column != look.cursor.sql));
    }
    columns
}

/// The cursor and the fingerprint of one row more than a roll holds, from `high` down.
async fn newest(look: &mut Look, above: Option<&str>, high: &str) -> Outcome<Vec<Cells>> {
    let cursor = &look.cursor.sql;
    let columns = identity(look);
    let sql = format!(
        "SELECT {cursor}, left({}, {DIGITS}) AS mapjob_fingerprint \
         FROM (SELECT {} {} ORDER BY {cursor} DESC LIMIT {}) AS mapjob_newest ORDER BY 1 DESC",
        look.source.engine.digest(columns.iter()),
        list(&columns),
        look.rows(look.between(above, high)),
        RECENT_ROWS + 1,
    );
    Ok(look.session.run(&sql).await?.rows)
}

//! Digests of a few rows' cells, by which a table that was emptied and filled again with the same numbers is known.
//!
//! Updates change cells too, and VACUUM FULL moves the rows too. So the cells are judged together with what the
//! server shows of the table's storage and of its writes.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::generation::{Change, Generation};
use super::writes::Writes;
use crate::dialect::list;
use crate::failure::Outcome;
use crate::input::look::Look;
use crate::table::{Column, Origin};

/// So many are taken of the oldest rows, and of the newest.
const AT_EACH_END: usize = 16;
const MOST_COLUMNS: usize = 32;
/// Where rows share their cursor's values, no more than this are read.
const MOST_ROWS: usize = 1000;
/// The hex digits of a cell's digest.
const DIGITS: usize = 4;

#[derive(Serialize, Deserialize)]
pub(super) struct Witnesses {
    generation: Generation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    writes: Option<Writes>,
    /// The table had at least so many rows.
    #[serde(default)]
    all_rows: u64,
    /// Each with its type, since another type may print the same value otherwise.
    columns: Vec<String>,
    /// By the cursor's value: the digests of a row's cells, one after the other.
    rows: BTreeMap<String, String>,
}

impl Witnesses {
    /// `origins` are the columns of tables whose values show in the cursor.
    pub async fn take(look: &mut Look, origins: &[Origin], high: &str, all_rows: u64) -> Outcome<Self> {
        let generation = Generation::of(&mut look.session, origins).await?;
        let writes = Writes::of(&mut look.session, origins).await?;
        let cursor = look.cursor.sql.clone();
        let mut values = Vec::new();
        for direction in ["ASC", "DESC"] {
            let rows = look.rows(look.between(None, high));
            let sql = format!("SELECT {cursor} {rows} ORDER BY {cursor} {direction} LIMIT {AT_EACH_END}");
            values.extend(look.session.run(&sql).await?.rows.iter().map(|row| row.text(0).to_owned()));
        }
        let columns = columns(look).map(label).collect();
        Ok(Self { generation, writes, all_rows, columns, rows: read(look, values.iter()).await? })
    }

    /// Whether other rows have taken their places by the time of `later`. With `has_own_writes`, the job itself may have
    /// changed all their cells.
    pub async fn are_replaced(
        &self,
        look: &mut Look,
        origins: &[Origin],
        later: &Self,
        has_own_writes: bool,
    ) -> Outcome<bool> {
        let change = later.generation.since(&self.generation);
        if change != Change::Restarted && has_own_writes || change == Change::None && self.writes.is_none() {
            return Ok(false);
        }
        let now = read(look, self.rows.keys()).await?;
        let pairs: Vec<_> = self.rows.iter().filter_map(|(value, then)| Some((then, now.get(value)?))).collect();
        let in_later = |(place, label)| Some((place, later.columns.iter().position(|other| other == label)?));
        let columns: Vec<_> = self.columns.iter().enumerate().filter_map(in_later).collect();
        let differ_in = |columns: &[(usize, usize)]| {
            let differs = |then, now| columns.iter().any(|&(old, new)| cell(then, old) != cell(now, new));
            2 * pairs.iter().filter(|(then, now)| differs(then.as_str(), now.as_str())).count() > pairs.len()
        };
        if change == Change::Restarted {
            return Ok(differ_in(&columns));
        }
        // An update leaves a row something to be known by, such as its name or the time at which it was made.
        let telling: Vec<_> = columns.iter().filter(|(place, _)| self.tells_rows_apart(*place)).collect();
        let are_unknown = !telling.is_empty() && telling.into_iter().all(|column| differ_in(&[*column]));
        let changed = pairs.len() as u64 / 2 + 1;
        match &self.writes {
            Some(writes) if are_unknown && change == Change::None => {
                writes.are_deleted(&mut look.session, origins, self.all_rows, changed).await
            }
            _ => Ok(are_unknown),
        }
    }

    fn tells_rows_apart(&self, column: usize) -> bool {
        let values: HashSet<_> = self.rows.values().map(|row| cell(row, column)).collect();
        2 * values.len() > self.rows.len()
    }
}

fn cell(row: &str, column: usize) -> Option<&str> {
    row.get(column * DIGITS..(column + 1) * DIGITS)
}

fn columns(look: &Look) -> impl Iterator<Item = &Column> {
    look.source.columns.iter().filter(|column| column.name != look.cursor.name).take(MOST_COLUMNS)
}

fn label(column: &Column) -> String {
    format!("{} {}", column.sql, column.kind)
}

/// The rows that have one of these `values` of the cursor to themselves.
async fn read(look: &mut Look, values: impl Iterator<Item = &String>) -> Outcome<BTreeMap<String, String>> {
    let terms: Vec<_> = values.map(|value| look.compare("=", value)).collect();
    let digest_of = |column: &Column| format!("left({}, {DIGITS})", look.source.engine.digest([&column.sql].iter()));
    let cells = list(columns(look).map(digest_of));
    if terms.is_empty() || cells.is_empty() {
        return Ok(BTreeMap::new());
    }
    let rows = look.rows([format!("({})", terms.join(" OR "))]);
    let sql = format!("SELECT {}, concat({cells}) {rows} ORDER BY 1 LIMIT {MOST_ROWS}", look.cursor.sql);
    let rows = look.session.run(&sql).await?.rows;
    let alone = rows.chunk_by(|a, b| a.text(0) == b.text(0)).filter(|equals| equals.len() == 1).flatten();
    Ok(alone.map(|row| (row.text(0).into(), row.text(1).into())).collect())
}

//! Has the later record in input order win under `onConflict: Update`, in whatever order the splits commit.
//!
//! A split that commits ahead of an earlier one notes in the ledger the digests of its keys, and the columns that it has
//! set. The earlier split leaves those values alone. The digests are of the keys as the table holds them, so two
//! spellings that its collation takes for one have the same. A note is named by its split's place in the input's order,
//! and outlasts an incremental run for as long as a gap comes before it.

use std::collections::{BTreeMap, BTreeSet};

use super::TableOutput;
use super::moves::{Moves, ROW};
use super::staging::LINE_BITS;
use crate::dialect::{Engine, list};
use crate::failure::{Outcome, STAGE_COLUMN};
use crate::session::Session;

const NOTES: &str = "keys/";
/// The least name that is above those of all notes.
const PAST_NOTES: &str = "keys0";
/// The keys that later splits have set.
const OVERTAKEN: &str = "mapjob_overtaken";
/// The hex digits that are kept of a digest.
const DIGITS: usize = 24;
/// A note is of so many lines, which keeps it well within MySQL's packets.
const LINES_PER_NOTE: u32 = 20_000;

/// Digests of keys, by the columns that were set in their rows.
type Keys = BTreeMap<Vec<String>, BTreeSet<u128>>;

pub(super) struct Order<'a> {
    pub moves: &'a Moves<'a>,
    pub run: &'a str,
    /// What the names of the run's values start with.
    pub scope: &'a str,
    /// See [`super::Gaps::places`].
    pub places: &'a [String],
}

impl TableOutput {
    /// If a value of this name in the ledger is a note of a split's keys: a text that sorts as that split's place.
    pub fn place_of_keys(name: &str) -> Option<&str> {
        name.strip_prefix(NOTES)
    }
}

impl Order<'_> {
    /// Moves the records of `split`, but for the values that later splits have set.
    pub async fn move_rows(&self, session: &mut Session, split: u32, lines: u64) -> Outcome<()> {
        let mut read = BTreeSet::new();
        let mut overtaken = self.overtaken(session, split, "TRUE", &mut read).await?;
        loop {
            self.leave_alone(session, &overtaken, "TRUE").await?;
            session.run("SAVEPOINT in_order").await?;
            self.moves.run(session, 1..=lines).await?;
            // The move has waited for any split that was writing the same rows, so its notes show now.
            let more = self.overtaken(session, split, "TRUE", &mut read).await?;
            if more.is_empty() {
                return Ok(());
            }
            session.run("ROLLBACK TO SAVEPOINT in_order").await?;
            for (columns, keys) in more {
                overtaken.entry(columns).or_default().extend(keys);
            }
        }
    }

    /// For a stage that holds all of a run's splits: keeps those that make up for gaps from undoing the splits that
    /// overtook them.
    pub async fn heed_earlier_runs(&self, session: &mut Session) -> Outcome<()> {
        for split in 0..self.places.len() as u32 {
            let first = u64::from(split) << LINE_BITS;
            let rows = format!("s.number >= {first} AND s.number < {}", first + (1 << LINE_BITS));
            let overtaken = self.overtaken(session, split, &rows, &mut BTreeSet::new()).await?;
            self.leave_alone(session, &overtaken, &rows).await?;
        }
        Ok(())
    }

    /// Notes the keys of the records that were moved. `split` is SQL for the split of a record of the stage.
    pub async fn note(&self, session: &mut Session, split: &str) -> Outcome<()> {
        let engine = session.engine();
        let columns = &self.moves.table.columns;
        let mut place = format!("concat({}, lpad(concat(split), 7, '0'))", engine.literal(self.scope));
        if !self.places.is_empty() {
            let places = list(self.places.iter().map(|place| engine.literal(place)));
            place = format!("coalesce({}, {place})", (engine.nth)("split + 1", &places));
        }
        for (step, (layout, rows)) in self.moves.steps.iter().enumerate() {
            let set: Vec<_> =
                columns.iter().zip(layout).filter(|(_, set)| **set).map(|(column, _)| &column.name).collect();
            let notes = format!(
                "INSERT INTO mapjob_ledger (run, name, value) \
                 SELECT {}, concat('{NOTES}', {place}, '-{step}-', part), concat({}, {}) \
                 FROM ({}) AS mapjob_keys GROUP BY split, part",
                engine.literal(self.run),
                engine.literal(&format!("{} ", serde_json::json!(set))),
                (engine.concatenate)("id"),
                self.keys(engine, split, rows),
            );
            session.run(&notes).await?;
        }
        Ok(())
    }

    /// Those keys of the stage's `rows` that are in notes of later splits, other than the notes that were `read` before.
    async fn overtaken(
        &self,
        session: &mut Session,
        split: u32,
        rows: &str,
        read: &mut BTreeSet<String>,
    ) -> Outcome<Keys> {
        let engine = session.engine();
        let of_run = format!("FROM mapjob_ledger WHERE run = {}", engine.literal(self.run));
        let place = self.places.get(split as usize).cloned().unwrap_or(format!("{}{split:07}", self.scope));
        let start = engine.literal(&format!("{NOTES}{place}"));
        let later = format!("SELECT name {of_run} AND name > {start} AND name < '{PAST_NOTES}'");
        let mut names = session.texts(&later).await?;
        names.retain(|name| read.insert(name.clone()));
        let mut overtaken = Keys::new();
        if names.is_empty() {
            return Ok(overtaken);
        }
        let own = format!(
            "SELECT {} FROM ({}) AS mapjob_keys GROUP BY part",
            (engine.concatenate)("id"),
            self.keys(engine, "0", rows)
        );
        let mut own: Vec<u128> = session.run(&own).await?.rows.iter().flat_map(|row| digests(row.text(0))).collect();
        own.sort_unstable();
        for name in names.iter().filter(|_| !own.is_empty()) {
            let note = session.first(&format!("SELECT value {of_run} AND name = {}", engine.literal(name))).await?;
            let Some((columns, keys)) = note.as_ref().and_then(|note| note.text(0).rsplit_once(' ')) else { continue };
            let shared: Vec<_> = digests(keys).filter(|key| own.binary_search(key).is_ok()).collect();
            if !shared.is_empty() {
                overtaken.entry(serde_json::from_str(columns).unwrap_or_default()).or_default().extend(shared);
            }
        }
        Ok(overtaken)
    }

    /// Gives those of the stage's `rows` that have these keys the values that the table has now.
    async fn leave_alone(&self, session: &mut Session, overtaken: &Keys, rows: &str) -> Outcome<()> {
        let engine = session.engine();
        let (table, stage, same_key) = (self.moves.table, self.moves.stage, self.moves.same_key());
        for (names, keys) in overtaken {
            let mut columns = self.moves.updated_columns();
            columns.retain(|&at| names.contains(&table.columns[at].name));
            if columns.is_empty() {
                continue;
            }
            let create = format!(
                "CREATE TEMPORARY TABLE {OVERTAKEN} (id varchar({DIGITS}) NOT NULL PRIMARY KEY) {}",
                engine.ascii_options
            );
            session.run(&create).await?;
            for keys in Vec::from_iter(keys).chunks(LINES_PER_NOTE as usize) {
                let values = list(keys.iter().map(|key| format!("('{key:0DIGITS$x}')")));
                session.run(&format!("INSERT INTO {OVERTAKEN} VALUES {values}")).await?;
            }
            let alias = if engine.updates_by_join { "s." } else { "" };
            let set =
                list(columns.iter().map(|&at| format!("{alias}{STAGE_COLUMN}{at} = {ROW}.{}", table.columns[at].sql)));
            let key = (engine.as_ascii)(&self.key_digest(engine));
            let table = &table.sql;
            let join = engine.join_in_order;
            let update = match engine.updates_by_join {
                true => format!(
                    "{join} {table} AS {ROW} ON {same_key} {join} {OVERTAKEN} AS o ON o.id = {key} \
                     SET {set} WHERE {rows}"
                ),
                false => format!(
                    "SET {set} FROM {table} AS {ROW} \
                     WHERE {rows} AND {same_key} AND {key} IN (SELECT id FROM {OVERTAKEN})"
                ),
            };
            session.run(&format!("UPDATE {stage} AS s {update}; {} {OVERTAKEN}", engine.drop_temporary)).await?;
        }
        Ok(())
    }

    /// A query for the keys of those records that meet `rows` and have a row in the table.
    fn keys(&self, engine: Engine, split: &str, rows: &str) -> String {
        format!(
            "SELECT {split} AS split, s.number {} {LINES_PER_NOTE} AS part, {} AS id FROM {} AS s {} {} AS {ROW} ON {} \
             WHERE {rows}",
            engine.integer_division,
            self.key_digest(engine),
            self.moves.stage,
            engine.join_in_order,
            self.moves.table.sql,
            self.moves.same_key()
        )
    }

    fn key_digest(&self, engine: Engine) -> String {
        format!("left({}, {DIGITS})", engine.digest(self.moves.key().map(|column| format!("{ROW}.{}", column.sql))))
    }
}

fn digests(joined: &str) -> impl Iterator<Item = u128> {
    let starts = (0..joined.len()).step_by(DIGITS);
    starts.filter_map(|start| u128::from_str_radix(joined.get(start..start + DIGITS)?, 16).ok())
}

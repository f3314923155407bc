//! Removing a table's rows in the transaction that adds the new ones.
//!
//! They are deleted, since an older snapshot would see a table that was truncated or swapped as empty. Where a foreign
//! key or a trigger would take a DELETE for the end of a row, a row whose key comes again is updated instead.

use std::collections::BTreeMap;

use mapjob_model::{Reason, Result};

use super::TableOutput;
use super::batch::Batcher;
use super::moves::{Moves, ROW};
use crate::adapter::Deletion;
use crate::catalog;
use crate::dialect::{Engine, list};
use crate::engines::adapter;
use crate::failure::{Class, Failure, Outcome, STAGE_COLUMN};
use crate::session::Session;
use crate::table::{Fill, Table};

/// The number of the first record for each row that stays.
const KEPT: &str = "mapjob_kept";
/// For each foreign key: the keys of the rows that it refers to, and the values by which it does.
const REFERRED: &str = "mapjob_referred";

/// A foreign key that points at the table.
struct Reference {
    name: String,
    /// The table that has it, in SQL and as the catalog names it.
    from: String,
    resolved: (String, String),
    is_own: bool,
    /// The condition that joins that table, as `child`, to this one, as [`ROW`].
    join: String,
    /// The columns of this table that it points at.
    columns: Vec<String>,
}

pub(super) struct Replace<'a> {
    moves: &'a Moves<'a>,
    references: Vec<Reference>,
    is_by_key: bool,
    /// Conditions on [`ROW`], each of which holds for some of the rows that go.
    going: Vec<String>,
}

impl<'a> Replace<'a> {
    /// Does all that can be done before any lock is taken.
    pub async fn prepare(session: &mut Session, moves: &'a Moves<'a>, staged: &Batcher) -> Outcome<Self> {
        let table = moves.table;
        let adapter = adapter(session.engine());
        let references = references(session, table).await?;
        let is_watched = references.iter().any(|key| !key.is_own) || adapter.has_delete_trigger(session, table).await?;
        let is_by_key = is_watched && moves.carries_key;
        let deletion = match references.iter().any(|key| key.is_own) {
            _ if is_by_key => Deletion::ByKey,
            true => Deletion::Unchecked,
            false => Deletion::Plain,
        };
        let seen = references.iter().map(|key| key.resolved.clone()).collect();
        adapter.check_sees_keys(session, table, seen, deletion).await?;
        if !is_by_key {
            return Ok(Self { moves, references, is_by_key, going: vec!["TRUE".into()] });
        }
        let (stage, own_key) = (moves.stage, moves.same_key());
        let mut going = vec![format!("NOT EXISTS (SELECT 1 FROM {stage} AS s WHERE {own_key})")];
        for (place, key) in table.unique_keys().filter(|key| key.iter().all(|&at| staged.seen[at])).enumerate() {
            let columns = list(key.iter().map(|at| format!("{STAGE_COLUMN}{at}")));
            session.run(&format!("CREATE INDEX mapjob_key{place} ON {stage} ({columns})")).await?;
            // A row that holds another record's unique value is in its way, and is added anew.
            let same = key.iter().map(|&at| format!("{ROW}.{} = s.{STAGE_COLUMN}{at}", table.columns[at].sql));
            let same = same.collect::<Vec<_>>().join(" AND ");
            if same != own_key {
                going.push(format!("EXISTS (SELECT 1 FROM {stage} AS s WHERE {same} AND ({own_key}) IS NOT TRUE)"));
            }
        }
        Ok(Self { moves, references, is_by_key, going })
    }

    /// Leaves in the table only new rows, and in the stage only the records that are still to be moved. The table must
    /// be locked, and have `rows` rows.
    pub async fn run(&self, session: &mut Session, rows: u64) -> Outcome<()> {
        let engine = session.engine();
        let table = &self.moves.table.sql;
        for going in &self.going {
            let any = format!("SELECT 1 FROM {table} AS {ROW} WHERE {going} LIMIT 1");
            if rows == 0 || session.first(&any).await?.is_none() {
                continue;
            }
            self.check_no_children(session, going).await?;
            let target = if engine.updates_by_join { ROW } else { "" };
            let mut delete = format!("DELETE {target} FROM {table} AS {ROW} WHERE {going}");
            if !self.is_by_key && self.references.iter().any(|key| key.is_own) {
                delete = (engine.delete_together)(&delete);
            }
            session.run(&delete).await?;
            if session.first(&any).await?.is_some() {
                return Err(refusal("a trigger or rule keeps its old rows from being deleted; disable that"));
            }
        }
        if !self.is_by_key {
            return Ok(());
        }
        self.note_referred(session).await?;
        self.update_kept(session).await?;
        self.check_referred(session).await
    }

    /// The foreign keys whose values an update by key can change. Each comes with the name of its temporary table, and
    /// with the columns of the key and those that it points at.
    fn changeable(&self, engine: Engine) -> Vec<(&Reference, String, Vec<String>)> {
        let mut changeable = Vec::new();
        for (place, reference) in self.references.iter().enumerate().filter(|_| self.is_by_key) {
            if !reference.columns.iter().all(|name| self.moves.key().any(|column| column.name == *name)) {
                let key = self.moves.key().map(|column| column.sql.clone());
                let columns = key.chain(reference.columns.iter().map(|name| engine.identifier(name)));
                changeable.push((reference, format!("{REFERRED}{place}"), columns.collect()));
            }
        }
        changeable
    }

    async fn note_referred(&self, session: &mut Session) -> Outcome<()> {
        let engine = session.engine();
        for (Reference { from, join, .. }, referred, columns) in self.changeable(engine) {
            let note = format!(
                "CREATE TEMPORARY TABLE {referred} {} AS SELECT {} FROM {} AS {ROW} \
                 WHERE EXISTS (SELECT 1 FROM {from} AS child WHERE {join})",
                (engine.temporary_options)("number bigint NOT NULL AUTO_INCREMENT PRIMARY KEY"),
                list(columns.iter().enumerate().map(|(at, column)| format!("{ROW}.{column} AS c{at}"))),
                self.moves.table.sql
            );
            session.run(&(engine.unfiltered)(&note)).await?;
        }
        Ok(())
    }

    /// Fails if a row has lost a value that others referred to, since `ON UPDATE` has then changed those too.
    pub async fn check_referred(&self, session: &mut Session) -> Outcome<()> {
        for (Reference { name, from, .. }, referred, columns) in self.changeable(session.engine()) {
            let same = columns.iter().enumerate().map(|(at, column)| format!("{ROW}.{column} = noted.c{at}"));
            let changed = format!(
                "SELECT 1 FROM {referred} AS noted WHERE NOT EXISTS (SELECT 1 FROM {} AS {ROW} WHERE {}) LIMIT 1",
                self.moves.table.sql,
                same.collect::<Vec<_>>().join(" AND ")
            );
            if session.first(&changed).await?.is_some() {
                return Err(refusal(&format!(
                    "rows of {from} refer to values that would change, by the foreign key {name}; change or delete \
                     them first, or keep those values in their rows"
                )));
            }
        }
        Ok(())
    }

    async fn check_no_children(&self, session: &mut Session, going: &str) -> Outcome<()> {
        let table = &self.moves.table.sql;
        for Reference { name, from, join, .. } in self.references.iter().filter(|key| self.is_by_key || !key.is_own) {
            let child = format!("SELECT 1 FROM {table} AS {ROW} JOIN {from} AS child ON {join} WHERE {going} LIMIT 1");
            if session.first(&(session.engine().unfiltered)(&child)).await?.is_some() {
                let way = match self.is_by_key {
                    true => "keep those rows in the output, with their unique values",
                    false => "have the records carry the table's key, so that their rows stay",
                };
                return Err(refusal(&format!(
                    "rows of {from} refer to rows that would be removed, by the foreign key {name}; delete them first, \
                     or {way}"
                )));
            }
        }
        Ok(())
    }

    /// Makes each row that stays what its first record would have inserted. It keeps an id that the table gave it.
    async fn update_kept(&self, session: &mut Session) -> Outcome<()> {
        let engine = session.engine();
        let (table, stage, same_key) = (self.moves.table, self.moves.stage, self.moves.same_key());
        let kept = format!(
            "CREATE TEMPORARY TABLE {KEPT} {} AS SELECT min(s.number) AS number \
             FROM {stage} AS s JOIN {} AS {ROW} ON {same_key} GROUP BY {}",
            (engine.temporary_options)("number bigint NOT NULL PRIMARY KEY"),
            table.sql,
            self.moves.staged_key()
        );
        session.run(&kept).await?;
        session.run(&(engine.analyze)(KEPT)).await?;
        let is_id = |at: usize| {
            let is_referred_to = self.references.iter().any(|key| key.columns.contains(&table.columns[at].name));
            let is_primary = table.unique_keys().next().is_some_and(|key| key.contains(&at));
            table.columns[at].fill == Fill::Default && (is_primary || is_referred_to)
        };
        let is_kept = format!("s.number IN (SELECT number FROM {KEPT})");
        for (layout, rows) in &self.moves.steps {
            let value = |at: usize| match table.columns[at].fill {
                Fill::Generated | Fill::Identity => None,
                _ if layout[at] => Some((&table.columns[at].sql, format!("s.{STAGE_COLUMN}{at}"))),
                _ => (!is_id(at)).then(|| (&table.columns[at].sql, "DEFAULT".into())),
            };
            let values: Vec<_> = (0..layout.len()).filter_map(value).collect();
            if !values.is_empty() {
                session.run(&self.moves.set(values, &format!("{rows} AND {is_kept}"))).await?;
            }
        }
        session.run(&format!("UPDATE {stage} AS s SET layout = -1 WHERE {is_kept}")).await.map(drop)
    }
}

fn refusal(why: &str) -> Failure {
    Failure::new(Reason::OutputExists, Class::Other, format!("its rows cannot be replaced: {why}"))
}

async fn references(session: &mut Session, table: &Table) -> Outcome<Vec<Reference>> {
    let engine = session.engine();
    let own = table.resolved.clone().unwrap_or_default();
    let mut references = BTreeMap::new();
    for row in adapter(engine).foreign_keys(session, table).await? {
        let (name, from) = (engine.identifier(row.text(0)), engine.qualified(row.text(1), row.text(2)));
        let is_own = from == engine.qualified(&own.0, &own.1);
        let resolved = (row.text(1).into(), row.text(2).into());
        let new = Reference { name, from, resolved, is_own, join: "TRUE".into(), columns: Vec::new() };
        let key = references.entry((new.from.clone(), new.name.clone())).or_insert(new);
        key.join +=
            &format!(" AND child.{} = {ROW}.{}", engine.identifier(row.text(3)), engine.identifier(row.text(4)));
        key.columns.push(row.text(4).into());
    }
    Ok(references.into_values().collect())
}

/// Fails if the user could remove only some of the rows, or none, or if those of other tables would go too.
pub(super) async fn check_may_delete(session: &mut Session, table: &Table) -> Outcome<()> {
    adapter(session.engine()).check_deletes_own_rows(session, table).await?;
    session.run(&format!("EXPLAIN DELETE FROM {}", table.sql)).await.map(drop)
}

/// The number of the table's rows, and a sum of their digests.
pub(super) async fn checksum(session: &mut Session, table: &Table) -> Outcome<String> {
    let engine = session.engine();
    let start = format!("left({}, 15)", engine.digest(table.columns.iter().map(|column| &column.sql)));
    let number = (engine.hex_to_number)(&start);
    let row = session.first(&format!("SELECT count(*), sum({number}) FROM {}", table.sql)).await?;
    Ok(row.map(|row| format!("{} {}", row.text(0), row.text(1))).unwrap_or_default())
}

impl TableOutput {
    /// The number of the table's rows. Fails if the user may not replace them.
    pub async fn rows_to_replace(&self) -> Result<u64> {
        if self.name_to_be().await?.is_some() {
            return Ok(0);
        }
        self.scan(async |session, table| {
            check_may_delete(session, table).await?;
            let seen = references(session, table).await?.into_iter().map(|key| key.resolved).collect();
            adapter(self.engine()).check_sees_keys(session, table, seen, Deletion::Plain).await?;
            session.count(&format!("SELECT count(*) FROM {}", table.sql)).await
        })
        .await
    }

    /// A text that changes with any of the table's rows.
    pub async fn checksum(&self) -> Result<String> {
        self.scan(async |session, table| checksum(session, table).await).await
    }

    /// Runs `work` on the table, for as long as its rows need.
    async fn scan<T>(&self, work: impl AsyncFnOnce(&mut Session, &Table) -> Outcome<T>) -> Result<T> {
        let mut session = self.borrow().await?;
        let scan = async {
            self.begin_attempt(&mut session).await?;
            session.deadline = None;
            let table = catalog::table(&mut session, &self.0.table, false).await?;
            work(&mut session, &table).await
        };
        let found = scan.await.map_err(|failure| self.about(failure.error))?;
        self.close_stage(session).await;
        Ok(found)
    }
}

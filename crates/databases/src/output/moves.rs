//! The SQL that makes the stage and moves its rows into the table.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use mapjob_model::spec::{DatabaseInput, OnConflict};
use mapjob_model::{Error, Reason};

use super::batch::{Batcher, Layout, STAGE};
use crate::dialect::{Engine, list};
use crate::engines::adapter;
use crate::failure::{Class, Failure, Outcome, STAGE_COLUMN};
use crate::fragment;
use crate::session::Session;
use crate::table::{Column, Fill, Table};

/// The stage's rows less those that a later or earlier one makes moot, each with its round.
const ROUNDS: &str = "mapjob_rounds";
pub(super) const TEMPORARY_TABLES: &str = "mapjob_stage, mapjob_rounds, mapjob_before";
/// The table's alias in an update.
pub(super) const ROW: &str = "mapjob_row";
/// With more statements than this, an index costs less than their scans.
const FEW_STEPS: usize = 8;

/// With a `lasting` name the stage is an ordinary table.
pub(super) fn create_like_stage(engine: Engine, table: &Table, lasting: Option<&str>) -> String {
    let create = lasting.map_or(format!("TEMPORARY TABLE {STAGE}"), |name| format!("TABLE IF NOT EXISTS {name}"));
    format!("CREATE {create} {}", adapter(engine).stage_definition(table, lasting.is_none()))
}

/// Has the server plan a move, so that a missing right shows before any mapper runs.
pub(super) async fn rehearse(session: &mut Session, table: &Table, on_conflict: OnConflict) -> Outcome<()> {
    let engine = session.engine();
    let mut layout: Layout = table.columns.iter().map(|column| column.fill != Fill::Generated).collect();
    if let Some(may_insert) = engine.may_insert {
        // The user may have rights on just the columns that the mapper sets.
        let check = |column: &Column| may_insert(&engine.literal(&table.sql), &engine.literal(&column.name));
        let rights = session.first(&format!("SELECT {}", list(table.columns.iter().map(check)))).await?;
        if let Some(rights) = rights.filter(|rights| (0..layout.len()).any(|at| rights.flag(at))) {
            layout.iter_mut().enumerate().for_each(|(at, set)| *set &= rights.flag(at));
        }
    }
    let moves = Moves::new(engine, table, &vec![true; layout.len()], on_conflict, Method::Insert);
    session.run(&format!("EXPLAIN {}", moves.insert(&layout, "FALSE"))).await.map(drop)
}

pub(super) enum Method {
    Insert,
    /// The same, but no new row may meet this condition of the job's input.
    InsertOutside(String),
    Update,
    /// The same, but a row that has its record's values is not written. So its cursor does not rise, and two jobs that
    /// update one table do not keep each other busy.
    UpdateIfDifferent,
}

impl Method {
    pub fn outside(engine: Engine, input: &DatabaseInput) -> Result<Self, Error> {
        let filter = fragment::enclose(engine, input.filter.as_deref().unwrap_or("TRUE"));
        filter.map(Self::InsertOutside).map_err(|why| Error::new(Reason::QueryFailed, format!("`where` {why}")))
    }
}

/// The statements that move a stage's rows, as if one by one in the order of their records.
pub(super) struct Moves<'a> {
    engine: Engine,
    pub table: &'a Table,
    /// Where the rows are taken from. A row whose layout is -1 is not moved.
    pub stage: &'static str,
    on_conflict: OnConflict,
    method: Method,
    key: &'a [usize],
    /// Whether the records set a unique key.
    pub carries_key: bool,
    /// A layout, and the condition that picks its rows for one statement.
    pub steps: Vec<(Layout, String)>,
}

impl<'a> Moves<'a> {
    /// Records that set the `seen` columns are matched by a key among those. It need not be the table's first: they may
    /// leave a serial id to the table.
    fn new(engine: Engine, table: &'a Table, seen: &Layout, on_conflict: OnConflict, method: Method) -> Self {
        let carried = table.unique_keys().find(|key| key.iter().all(|&at| seen[at]));
        let key = carried.or(table.unique_keys().next()).unwrap_or_default();
        let carries_key = carried.is_some();
        Self { engine, table, stage: STAGE, on_conflict, method, key, carries_key, steps: Vec::new() }
    }

    /// Does all that can be done before any lock is taken.
    pub async fn prepare(
        session: &mut Session,
        staged: &'a Batcher,
        on_conflict: OnConflict,
        method: Method,
    ) -> Outcome<Self> {
        let engine = session.engine();
        let layouts: BTreeMap<_, _> = staged.used_layouts().collect();
        // A statement updates a row only once, unless by ON DUPLICATE KEY, and layouts would overtake each other.
        let order_matters = match on_conflict {
            OnConflict::Fail => false,
            OnConflict::Ignore => layouts.len() > 1,
            OnConflict::Update => layouts.len() > 1 || engine.has_on_conflict || !matches!(method, Method::Insert),
        };
        let mut moves = Self::new(engine, &staged.table, &staged.seen, on_conflict, method);
        moves.steps = if order_matters && moves.carries_key {
            session.run(&moves.create_rounds()).await?;
            moves.stage = ROUNDS;
            let pairs = session.run(&format!("SELECT DISTINCT round, layout FROM {ROUNDS} ORDER BY 1, 2")).await?.rows;
            let step =
                |(round, at): (u64, usize)| (layouts[&at].clone(), format!("s.layout = {at} AND s.round = {round}"));
            pairs.iter().map(|pair| step((pair.number(0), pair.number(1)))).collect()
        } else {
            layouts.into_iter().map(|(at, layout)| (layout, format!("s.layout = {at}"))).collect()
        };
        if moves.steps.len() > FEW_STEPS && !staged.has_direct_transaction {
            session.run(&format!("CREATE INDEX mapjob_layout ON {} (layout)", moves.stage)).await?;
        }
        Ok(moves)
    }

    /// The move of the rows that meet a condition. All have the layout with this number.
    pub fn of_some(
        engine: Engine,
        staged: &'a Batcher,
        on_conflict: OnConflict,
        method: Method,
        (layout, rows): (usize, String),
    ) -> Self {
        let layouts = staged.used_layouts().filter(|(number, _)| *number == layout);
        let steps = layouts.map(|(_, layout)| (layout, rows.clone())).collect();
        Self { steps, ..Self::new(engine, &staged.table, &staged.seen, on_conflict, method) }
    }

    /// `None` unless the moves insert rows.
    pub fn on_conflict(&self) -> Option<OnConflict> {
        matches!(self.method, Method::Insert | Method::InsertOutside(_)).then_some(self.on_conflict)
    }

    /// The columns by which a record finds its row.
    pub fn key(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().map(|&at| &self.table.columns[at])
    }

    /// The places of the columns that any record sets in the row that it finds.
    pub fn updated_columns(&self) -> Vec<usize> {
        let all: BTreeSet<_> = self.steps.iter().flat_map(|(layout, _)| self.updated(layout)).collect();
        all.into_iter().collect()
    }

    /// The condition that joins the stage, as `s`, to the table, as [`ROW`].
    pub fn same_key(&self) -> String {
        self.same_key_in(ROW)
    }

    /// Moves the records with these numbers. Returns how many rows the server says that it changed.
    pub async fn run(&self, session: &mut Session, records: RangeInclusive<u64>) -> Outcome<u64> {
        let mut changed = 0;
        let input_rows = self.count_input(session).await?;
        for (layout, condition) in &self.steps {
            let rows = format!("{condition} AND s.number BETWEEN {} AND {}", records.start(), records.end());
            changed += match &self.method {
                Method::InsertOutside(filter) if self.engine.has_returning => {
                    let sql = format!(
                        "WITH mapjob_added AS ({} RETURNING {filter} AS is_input) \
                         SELECT count(*), bool_or(is_input) FROM mapjob_added",
                        self.insert(layout, &rows)
                    );
                    match session.first(&sql).await? {
                        Some(added) if added.flag(1) => return Err(adds_to_input().into()),
                        added => added.map_or(0, |added| added.number(0)),
                    }
                }
                Method::Insert | Method::InsertOutside(_) => session.run(&self.insert(layout, &rows)).await?.changed,
                Method::Update | Method::UpdateIfDifferent => match self.update(layout, rows.clone()) {
                    Some(sql) => session.run(&sql).await?.changed,
                    None => 0,
                },
            };
            self.check_rows_are_their_own(session, &rows).await?;
        }
        if self.count_input(session).await? > input_rows {
            return Err(adds_to_input().into());
        }
        session.run(self.engine.check_deferred).await?;
        Ok(changed)
    }

    /// ON DUPLICATE KEY updates the row that any unique index finds, which may be that of another key.
    async fn check_rows_are_their_own(&self, session: &mut Session, rows: &str) -> Outcome<()> {
        let Self { engine, table, on_conflict, stage, .. } = *self;
        let upserts = on_conflict == OnConflict::Update && matches!(self.method, Method::Insert);
        if engine.has_on_conflict || !upserts || table.unique_keys().count() < 2 {
            return Ok(());
        }
        let astray = format!(
            "SELECT 1 FROM {stage} AS s WHERE {rows} AND NOT ({}) \
             AND NOT EXISTS (SELECT 1 FROM {} AS {ROW} WHERE {}) LIMIT 1",
            self.lacks_key(),
            table.sql,
            self.same_key()
        );
        if session.first(&astray).await?.is_some() {
            let key = list(self.key().map(|column| &column.name));
            let why = format!("duplicate key in a unique index, where a row with another ({key}) has that value");
            return Err(Failure::new(Reason::QueryFailed, Class::Duplicate, why));
        }
        Ok(())
    }

    /// SQL that starts the transaction, where the stage was filled outside of one. Without RETURNING the input is
    /// counted before and after, which must not show the changes of others.
    pub fn begin(&self) -> &'static str {
        match self.method {
            Method::InsertOutside(_) => "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; BEGIN",
            _ => "BEGIN",
        }
    }

    async fn count_input(&self, session: &mut Session) -> Outcome<u64> {
        match &self.method {
            Method::InsertOutside(filter) if !self.engine.has_returning => {
                session.count(&format!("SELECT count(*) FROM {} WHERE {filter}", self.table.sql)).await
            }
            _ => Ok(0),
        }
    }

    /// `None` if the records set only their key.
    fn update(&self, layout: &Layout, mut rows: String) -> Option<String> {
        let Self { engine, table, .. } = *self;
        let updated = Some(self.updated(layout)).filter(|updated| !updated.is_empty())?;
        let pairs = || updated.iter().map(|&at| (&table.columns[at].sql, format!("s.{STAGE_COLUMN}{at}")));
        if matches!(self.method, Method::UpdateIfDifferent) {
            // Some types have no equality, and a collation may take two spellings for equal.
            let is_same = pairs().map(|(column, value)| (engine.is_same)(&format!("{ROW}.{column}"), &value));
            rows += &format!(" AND NOT ({})", is_same.collect::<Vec<_>>().join(" AND "));
        }
        Some(self.set(pairs().collect(), &rows))
    }

    /// The statement that gives columns their `values`, in the rows that those of the stage find which meet `rows`.
    pub fn set(&self, values: Vec<(&String, String)>, rows: &str) -> String {
        let Self { engine, table, stage, .. } = *self;
        let table = &table.sql;
        let same_key = self.same_key();
        if engine.updates_by_join {
            let set = list(values.iter().map(|(column, value)| format!("{ROW}.{column} = {value}")));
            let join = engine.join_in_order;
            return format!("UPDATE {stage} AS s {join} {table} AS {ROW} ON {same_key} SET {set} WHERE {rows}");
        }
        let set = list(values.iter().map(|(column, value)| format!("{column} = {value}")));
        format!("UPDATE {table} AS {ROW} SET {set} FROM {stage} AS s WHERE {same_key} AND {rows}")
    }

    fn same_key_in(&self, alias: &str) -> String {
        let same = self.key.iter().map(|&at| format!("{alias}.{} = s.{STAGE_COLUMN}{at}", self.table.columns[at].sql));
        same.collect::<Vec<_>>().join(" AND ")
    }

    /// The stage's columns that hold the key.
    pub fn staged_key(&self) -> String {
        list(self.key.iter().map(|at| format!("{STAGE_COLUMN}{at}")))
    }

    /// The condition for the stage's rows that have a NULL in their key.
    pub fn lacks_key(&self) -> String {
        let is_null = self.key.iter().map(|at| self.engine.is_null(&format!("{STAGE_COLUMN}{at}")));
        is_null.collect::<Vec<_>>().join(" OR ")
    }

    /// The columns that a record sets in the row that has its key.
    fn updated(&self, layout: &Layout) -> Vec<usize> {
        let may_change = |at: &usize| !self.key.contains(at) && self.table.columns[*at].fill != Fill::Identity;
        (0..layout.len()).filter(|&at| layout[at]).filter(may_change).collect()
    }

    /// Of the records with one key and layout, only the first counts for `Ignore` and only the last for `Update`.
    /// Those that remain of a key go in successive rounds. A key with a NULL in it equals no other.
    fn create_rounds(&self) -> String {
        let group = format!("{}, CASE WHEN {} THEN number END", self.staged_key(), self.lacks_key());
        let direction = if self.on_conflict == OnConflict::Update { "DESC" } else { "ASC" };
        format!(
            "CREATE TEMPORARY TABLE {ROUNDS} {} AS \
             SELECT ranked.*, row_number() OVER (PARTITION BY {group} ORDER BY number) AS round FROM ( \
               SELECT s.*, row_number() OVER (PARTITION BY {group}, layout ORDER BY number {direction}) AS place \
               FROM {STAGE} AS s) AS ranked WHERE place = 1",
            (self.engine.temporary_options)("PRIMARY KEY (number)"),
        )
    }

    fn insert(&self, layout: &Layout, rows: &str) -> String {
        let (table, columns) = (&self.table.sql, &self.table.columns);
        let set = (0..columns.len()).filter(|&at| layout[at]);
        let mut targets: Vec<_> = set.map(|at| (at, format!("s.{STAGE_COLUMN}{at}"))).collect();
        // NOT NULL is checked before the conflict is seen, so a partial update borrows from the row that it updates.
        let required = |at: &usize| !layout[*at] && !columns[*at].nullable && columns[*at].fill == Fill::Null;
        let mut join = String::new();
        if self.on_conflict == OnConflict::Update && (0..columns.len()).any(|at| required(&at)) {
            targets.extend((0..columns.len()).filter(required).map(|at| (at, format!("prior.{}", columns[at].sql))));
            join = format!(" LEFT JOIN {table} AS prior ON {}", self.same_key_in("prior"));
        }
        format!(
            "INSERT INTO {table} ({}){} SELECT {} FROM {} AS s{join} WHERE {rows} ORDER BY s.number{}",
            list(targets.iter().map(|(at, _)| &columns[*at].sql)),
            self.engine.override_identity,
            list(targets.iter().map(|(_, value)| value)),
            self.stage,
            self.conflict(layout),
        )
    }

    fn conflict(&self, layout: &Layout) -> String {
        let updated = self.updated(layout);
        let is_new = self.table.counter().is_some_and(|at| self.key == [at] && !layout[at]);
        let name = |at: usize| &self.table.columns[at].sql;
        let table = &self.table.sql;
        let keeps = self.on_conflict == OnConflict::Ignore || updated.is_empty();
        match self.engine.has_on_conflict {
            _ if self.on_conflict == OnConflict::Fail => String::new(),
            true if self.on_conflict == OnConflict::Ignore => " ON CONFLICT DO NOTHING".into(),
            // A sequence that is behind the table must not find a row.
            true if is_new => String::new(),
            true => {
                let set = list(updated.iter().map(|&at| format!("{0} = excluded.{0}", name(at))));
                let action = if keeps { "NOTHING".into() } else { format!("UPDATE SET {set}") };
                format!(" ON CONFLICT ({}) DO {action}", list(self.key.iter().map(|&at| name(at))))
            }
            // INSERT IGNORE would also pass over every other error.
            false if keeps => {
                // MySQL fails if the counter is set in a row that the same statement has added.
                let plain = (0..layout.len()).filter(|&at| self.table.columns[at].fill != Fill::Generated);
                let plain = plain.min_by_key(|&at| Some(at) == self.table.counter());
                format!(" ON DUPLICATE KEY UPDATE {table}.{0} = {table}.{0}", name(plain.unwrap_or_default()))
            }
            false => {
                let set = updated.iter().map(|&at| format!("{table}.{} = s.{STAGE_COLUMN}{at}", name(at)));
                format!(" ON DUPLICATE KEY UPDATE {}", list(set))
            }
        }
    }
}

fn adds_to_input() -> Error {
    let why = "the job adds rows that meet its input's `where`, so it would map them again; change `where` or the \
               mapper so that the new rows are left out";
    Error::new(Reason::InvalidSpec, why)
}

//! A job that writes the table which it reads. It must neither map its own output nor bring back a deleted row.

use std::hash::{BuildHasher, RandomState};

use mapjob_model::spec::{Consistency, DatabaseInput, DatabaseOutput, Incremental, OnConflict};
use mapjob_model::{Error, Reason, Result};
use sha2::{Digest, Sha256};

use super::bounds::Bounds;
use super::guard::{Guard, Tracking};
use super::own_writes::OwnWrites;
use super::plan::TablePlan;
use super::source::{Source, begin, explain};
use crate::adapter::Kinship;
use crate::catalog;
use crate::database::Database;
use crate::engines::adapter;
use crate::failure::Outcome;
use crate::lineage::Lineage;
use crate::session::Session;
use crate::table::{Column, Fill, QualifiedName, Table};

pub struct Overlap {
    output: Database,
    is_snapshot: bool,
    writes: Writes,
    doubt: Doubt,
    /// Whether the input is all of the output, as it is now.
    is_whole: bool,
}

/// What a refusal adds where it is only assumed that the job reads its output.
#[derive(Default)]
struct Doubt(String);

impl Doubt {
    fn add_to(&self, mut refusal: Error) -> Error {
        refusal.message += &self.0;
        refusal
    }
}

enum Writes {
    Adds {
        /// Whether the input is the table itself with a `where`, against which a new row can be tested.
        has_where: bool,
    },
    Updates {
        /// The input's columns that come from the table, each with its name there.
        columns: Vec<(String, String)>,
        /// Those of them that make a unique key of the table.
        key: Vec<(String, String)>,
        /// For a cursor that a write may raise. Its `high` is still to be set.
        tracking: Option<Tracking>,
    },
}

impl Overlap {
    /// `None` unless the job's records come from the table that it writes, as the server resolves both.
    pub async fn find(
        (database, input): (&Database, &DatabaseInput),
        (output_database, output): (&Database, &DatabaseOutput),
        incremental: Option<&Incremental>,
    ) -> Result<Option<Self>> {
        if database.engine() != output_database.engine() {
            return Ok(None);
        }
        let output_database = output_database.clone().for_writing();
        let mut writer = Session::connect(&output_database).await?;
        let mut reader = begin(database, input, None).await?;
        let kinship = kinship(&mut reader, &mut writer).await?;
        if kinship == Kinship::Unrelated {
            return Ok(None);
        }
        // What is wrong with the output is told when it is opened.
        let table = writer.if_allowed(async |writer| catalog::table(writer, &output.table, false).await).await?;
        let Some(table) = table else { return Ok(None) };
        let Some(name) = &table.resolved else { return Ok(None) };
        let family = adapter(database.engine()).family(&mut writer, name).await?;
        let traced = async {
            let source = Source::find(&mut reader, input).await?;
            let lineage = Lineage::of(&mut reader, &source.select_all()).await?;
            Ok((source, lineage))
        };
        let (source, lineage) = traced.await.map_err(|failure| explain(input, failure))?;
        let sides = Sides { source, lineage, table, family };
        let mut doubt = Doubt::default();
        if kinship == Kinship::PerhapsReplica {
            doubt.0 += ". The input's server counts as a replica of the output's; if it is none, grant the input's \
                        user REPLICATION CLIENT (on MariaDB, REPLICA MONITOR), which shows that";
        }
        let mut writes = sides.writes(output.on_conflict, incremental).map_err(|refusal| doubt.add_to(refusal))?;
        let hidden = if writes.is_none() { sides.hidden_view(&mut writer).await? } else { None };
        if writes.is_none() && hidden.is_none() {
            return Ok(None);
        }
        let any_row = format!("SELECT 1 FROM {} LIMIT 1", sides.table.sql);
        let is_assumed = hidden.is_some() || kinship == Kinship::PerhapsReplica;
        // No row of the input can have come from an output that has none.
        let is_first_load = is_assumed
            && incremental.is_none()
            && writer.if_allowed(async |writer| writer.first(&any_row).await).await?.is_some_and(|row| row.is_none());
        if let Some((schema, view)) = hidden {
            doubt.0 += &format!(
                ". That is assumed, since the input's user may not see what {schema}.{view} reads; grant it SELECT and \
                 SHOW VIEW on that"
            );
            if incremental.is_some() || output.on_conflict == OnConflict::Update && !is_first_load {
                return Err(doubt.add_to(refusal("the job writes the table that it reads")));
            }
            writes = Some(Writes::Adds { has_where: false });
        } else if is_first_load {
            return Ok(None);
        }
        if kinship != Kinship::Same && matches!(writes, Some(Writes::Updates { .. })) {
            return Err(doubt.add_to(refusal(
                "the job updates the table that it reads from a standby, and would write old values over newer ones; \
                 read from the primary",
            )));
        }
        let is_snapshot = input.consistency == Consistency::Snapshot;
        if is_snapshot && matches!(writes, Some(Writes::Updates { .. })) {
            return Err(refusal(
                "the job updates the table that it reads from a snapshot, and would write old values over newer ones; \
                 take `consistency: Snapshot` out, which such a job does not need",
            ));
        }
        let Sides { source, table, .. } = &sides;
        let is_read = |column: &Column| source.columns.iter().any(|read| read.name == column.name);
        let is_whole = kinship == Kinship::Same
            && !is_snapshot
            && source.filter.is_none()
            && source.table.resolved == table.resolved
            && table
                .columns
                .iter()
                .all(|column| is_read(column) || column.fill == Fill::Generated || column.is_servers_own());
        Ok(writes.map(|writes| Self { output: output_database, is_snapshot, writes, doubt, is_whole }))
    }

    /// Refuses to replace the table by a job that does not read all of it.
    pub fn check_may_replace(&self) -> Result<()> {
        if self.is_whole {
            return Ok(());
        }
        Err(self.doubt.add_to(refusal(
            "the job replaces the table that it reads, and would lose what it does not read; read the `table` itself \
             from its primary, with no `where`, `columns` or snapshot, and have the mapper drop rows",
        )))
    }

    /// Whether it changes the rows that it reads, rather than add others.
    pub fn updates(&self) -> bool {
        matches!(self.writes, Writes::Updates { .. })
    }

    /// Refuses the plan, or leaves in each of its ranges what the commit must do. `high` is an incremental run's mark.
    pub fn guard(&self, plan: &mut TablePlan, high: Option<&str>) -> Result<()> {
        let has_later_splits = plan.ranges.len() > 1 && !self.is_snapshot;
        for range in &mut plan.ranges {
            let mut bounds = Bounds::load(range)?;
            bounds.guard = match &self.writes {
                Writes::Adds { .. } if !has_later_splits && high.is_none() => None,
                Writes::Adds { has_where: true } => Some(Guard::WhereLeavesOut),
                Writes::Adds { has_where: false } => {
                    return Err(self.doubt.add_to(refusal(
                        "the job adds rows to the table that it reads, so later splits would map them again; set \
                         `splits: 1` or `consistency: Snapshot`, or read the `table` with a `where` that leaves the \
                         new rows out",
                    )));
                }
                Writes::Updates { columns, key, tracking } => {
                    // A row whose cursor rises leaves the whole run.
                    let cursor = bounds.window.as_ref().map(|window| &window.cursor);
                    let is_split_by = |name| has_later_splits && bounds.key.contains(name) && cursor != Some(name);
                    let split_key = columns.iter().filter(|(name, _)| is_split_by(name));
                    let tracking = tracking.clone().zip(high);
                    Some(Guard::InPlace {
                        key: key.clone(),
                        split_key: split_key.map(|(_, column)| column.clone()).collect(),
                        tracking: tracking.map(|(tracking, high)| Tracking { high: high.into(), ..tracking }),
                    })
                }
            };
            range.bounds = serde_json::json!(bounds);
        }
        Ok(())
    }

    /// See [`OwnWrites::find`].
    pub(super) async fn own_writes(
        &self,
        cursor: &Column,
        mark: Option<&str>,
        may_forget: bool,
    ) -> Outcome<Option<OwnWrites>> {
        let Writes::Updates { tracking: Some(tracking), .. } = &self.writes else { return Ok(None) };
        OwnWrites::find(&self.output, &tracking.run, cursor, mark, may_forget).await
    }
}

/// A server has many addresses, and a restored copy has its ids. Only a lock shows that two connections share one.
async fn kinship(reader: &mut Session, writer: &mut Session) -> Outcome<Kinship> {
    let try_lock = (reader.engine().try_lock)(RandomState::new().hash_one(()) >> 1);
    writer.run(&format!("BEGIN; {try_lock}")).await?;
    if reader.first(&try_lock).await?.is_some_and(|row| !row.flag(0)) {
        return Ok(Kinship::Same);
    }
    adapter(reader.engine()).kinship(reader, writer).await
}

struct Sides {
    source: Source,
    lineage: Lineage,
    /// The output.
    table: Table,
    family: Vec<QualifiedName>,
}

impl Sides {
    fn writes(&self, on_conflict: OnConflict, incremental: Option<&Incremental>) -> Result<Option<Writes>> {
        let Lineage { tables, origins, .. } = &self.lineage;
        let is_output = |name| self.family.contains(name);
        let reads_only_output = tables.iter().all(is_output);
        let columns = self.own_columns(reads_only_output);
        // A query may look into the output just to leave out what is there, or to add to it.
        let is_foreign = |name: &String| origins.get(name).is_some_and(|origin| !is_output(&origin.table));
        if !tables.iter().any(is_output) || columns.is_empty() && origins.keys().any(is_foreign) {
            return Ok(None);
        }
        if on_conflict != OnConflict::Update {
            let has_where = self.source.filter.is_some() && self.source.table.resolved == self.table.resolved;
            if incremental.is_some() && !has_where {
                return Err(refusal(
                    "the job adds rows to the table that it reads, so each run would map those of the last; read the \
                     `table` with a `where` that leaves the new rows out",
                ));
            }
            return Ok(Some(Writes::Adds { has_where }));
        }

        let name_at = |at: &usize| &self.table.columns[*at].name;
        if self.table.unique_keys().any(|key| key.iter().map(name_at).any(is_foreign)) {
            return Ok(None);
        }
        let in_input = |at| columns.iter().find(|(_, column)| column == name_at(at)).cloned();
        let key = self.table.unique_keys().find_map(|key| key.iter().map(in_input).collect::<Option<Vec<_>>>());
        let key = key.ok_or_else(|| {
            refusal(
                "the job reads the table that it updates, but its input does not show which row of that table a \
                 record is; select a unique key of the table, or of the one that the rows come from, as it is",
            )
        })?;
        let tracking = incremental.map(|incremental| self.tracking(&key, incremental)).transpose()?.flatten();
        Ok(Some(Writes::Updates { columns, key, tracking }))
    }

    /// A view that may read the output for all that can be seen, and that the records may come from.
    async fn hidden_view(&self, writer: &mut Session) -> Outcome<Option<&QualifiedName>> {
        let Lineage { hidden, origins, .. } = &self.lineage;
        let is_only_consulted =
            |view: &QualifiedName| !origins.is_empty() && origins.values().all(|origin| origin.table != *view);
        for view in hidden.iter().filter(|view| !is_only_consulted(view)) {
            // The output's user may know it for a table.
            if !adapter(writer.engine()).is_known_table(writer, view).await? {
                return Ok(Some(view));
            }
        }
        Ok(None)
    }

    /// The input's columns that come from the output, each with its name there.
    fn own_columns(&self, reads_only_output: bool) -> Vec<(String, String)> {
        let in_output = |column: &Column| {
            let name = match self.lineage.origins.get(&column.name) {
                Some(origin) => self.family.contains(&origin.table).then_some(&origin.column)?,
                None => reads_only_output.then_some(&column.name)?,
            };
            Some((column.name.clone(), self.table.columns[self.table.find(name).ok()?].name.clone()))
        };
        self.source.table.columns.iter().filter_map(in_output).collect()
    }

    fn tracking(&self, key: &[(String, String)], incremental: &Incremental) -> Result<Option<Tracking>> {
        let cursor = self.source.cursor(incremental.cursor.as_deref().unwrap_or_default())?.name;
        if key.iter().any(|(name, _)| *name == cursor) {
            return Ok(None);
        }
        let input = &self.source.table;
        let input = input.resolved.as_ref().map_or(&input.sql, |(_, name)| name);
        let history = serde_json::json!([self.table.resolved, input, incremental.name.as_deref().unwrap_or("default")]);
        let run = format!("writes-{}", hex::encode(&Sha256::digest(history.to_string())[..12]));
        Ok(Some(Tracking { run, cursor, high: String::new() }))
    }
}

fn refusal(message: &str) -> Error {
    Error::new(Reason::InvalidSpec, message)
}

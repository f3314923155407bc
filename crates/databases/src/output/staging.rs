//! The staging tables in which a run's committed rows wait for its end, under `publish: AtEnd`.
//!
//! A staging table has the columns of a stage. If the output is altered between two splits, the later one goes into
//! another staging table. The ledger has a note for each layout, which says where its rows are and what they set.

use std::collections::BTreeSet;

use mapjob_model::{Error, Reason, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::batch::{Batcher, Layout, STAGE};
use super::moves;
use super::{TableOutput, ledger};
use crate::catalog;
use crate::dialect::list;
use crate::engines::adapter;
use crate::failure::{Outcome, STAGE_COLUMN};
use crate::session::Session;
use crate::table::Table;

const PREFIX: &str = "mapjob_staged_";
const NOTES: &str = "layouts/";
/// A staged record's number is that of its split, and then so many bits for its line.
pub(super) const LINE_BITS: u32 = 40;

/// A run whose rows are staged.
pub struct StagedRun<'a> {
    pub run: &'a str,
    pub owner: &'a [u8],
    /// What the names of its values in the ledger start with.
    pub scope: String,
    /// What the names of its staging tables are made of. No other run ever has the same.
    pub stem: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LayoutNote {
    table: String,
    /// The output's columns when the split was staged, and which of them its records set.
    columns: Vec<String>,
    layout: Layout,
    /// Whether no row may meet the `where` of the job's input.
    is_outside_input: bool,
}

impl LayoutNote {
    /// It stands in the column `layout` of the staging table.
    fn id(&self) -> u64 {
        let digest = Sha256::digest(serde_json::json!(self).to_string());
        digest[..7].iter().fold(0, |id, byte| id << 8 | u64::from(*byte))
    }
}

/// The step that takes the place of a split's move into the output.
pub(super) struct Keep {
    copy: String,
    /// The name and the value of each layout's note, in the order in which all splits write them.
    notes: BTreeSet<(String, String)>,
}

impl Keep {
    pub async fn prepare(
        output: &TableOutput,
        session: &mut Session,
        staged: &Batcher,
        (run, split): (&StagedRun<'_>, u32),
        is_outside_input: bool,
    ) -> Outcome<Option<Self>> {
        if staged.rows == 0 {
            return Ok(None);
        }
        let table = name(session, &run.stem, &staged.table).await?;
        if !exists(session, &table).await? {
            output.create_staging(run).await?;
        }
        let columns: Vec<_> = staged.table.columns.iter().map(|column| column.name.clone()).collect();
        let mut cases = String::new();
        let mut notes = BTreeSet::new();
        for (number, layout) in staged.used_layouts() {
            let note = LayoutNote { table: table.clone(), columns: columns.clone(), layout, is_outside_input };
            cases += &format!(" WHEN {number} THEN {}", note.id());
            notes.insert((format!("{}{NOTES}{}", run.scope, note.id()), serde_json::json!(note).to_string()));
        }
        let copy = format!(
            "INSERT INTO {table} SELECT number + {}, CASE layout{cases} END, {} FROM {STAGE}",
            u64::from(split) << LINE_BITS,
            list((0..columns.len()).map(|at| format!("{STAGE_COLUMN}{at}")))
        );
        Ok(Some(Self { copy, notes }))
    }

    /// Other splits wait for a new note until the transaction ends, so the notes come last.
    pub async fn run(&self, session: &mut Session, run: &str) -> Outcome<()> {
        session.run(&self.copy).await?;
        for (name, note) in &self.notes {
            ledger::insert(session, run, name, note.as_bytes(), false).await?;
        }
        Ok(())
    }
}

/// Fills the session's stage with the rows of all splits, as if they were those of one. Returns whether they must all lie
/// outside of the job's input.
pub(super) async fn gather(
    output: &TableOutput,
    session: &mut Session,
    run: &StagedRun<'_>,
    staged: &mut Batcher,
) -> Outcome<bool> {
    let mut notes = Vec::new();
    for note in output.list(run.run, &format!("{}{NOTES}", run.scope)).await? {
        let damaged = |_| Error::new(Reason::LedgerUnreadable, "the note of a staging table is damaged");
        notes.push(serde_json::from_slice::<LayoutNote>(&note).map_err(damaged)?);
    }
    notes.sort_by(|one, other| one.table.cmp(&other.table));
    for notes in notes.chunk_by(|one, other| one.table == other.table) {
        let mut cases = String::new();
        let mut places = BTreeSet::new();
        for note in notes {
            let mut layout = vec![false; staged.table.columns.len()];
            for (then, name) in note.columns.iter().enumerate().filter(|(at, _)| note.layout.get(*at) == Some(&true)) {
                let now = staged.table.find(name).map_err(|why| Error::new(Reason::BadOutput, why))?;
                layout[now] = true;
                staged.seen[now] = true;
                places.insert((then, now));
            }
            let next = staged.layouts.len();
            cases += &format!(" WHEN {} THEN {}", note.id(), staged.layouts.entry(layout).or_insert(next));
        }
        let copy = format!(
            "INSERT INTO {STAGE} (number, layout, {}) SELECT number, CASE layout{cases} END, {} FROM {}",
            list(places.iter().map(|(_, now)| format!("{STAGE_COLUMN}{now}"))),
            list(places.iter().map(|(then, _)| format!("{STAGE_COLUMN}{then}"))),
            session.engine().identifier(&notes[0].table)
        );
        staged.rows += session.run(&copy).await?.changed;
    }
    staged.lines = session.count(&format!("SELECT max(number) FROM {STAGE}")).await?;
    Ok(notes.iter().any(|note| note.is_outside_input))
}

/// Names a record by the number that it has in a staging table.
pub(super) fn record(number: u64) -> String {
    format!("record {} of split {}", number & ((1 << LINE_BITS) - 1), number >> LINE_BITS)
}

/// The name of the staging table that fits the output as it is now.
async fn name(session: &mut Session, stem: &str, table: &Table) -> Outcome<String> {
    let shape = adapter(session.engine()).stage_shape(session, table).await?;
    Ok(format!("{PREFIX}{stem}_{}", hex::encode(&Sha256::digest(shape)[..4])))
}

async fn exists(session: &mut Session, name: &str) -> Outcome<bool> {
    Ok(!names(session, name).await?.is_empty())
}

/// The tables beside the ledger whose names start so.
async fn names(session: &mut Session, start: &str) -> Outcome<Vec<String>> {
    let engine = session.engine();
    let pattern = engine.literal(&(start.replace('_', "!_") + "%"));
    session.texts(&format!("{} LIKE {pattern} ESCAPE '!'", engine.own_tables)).await
}

impl TableOutput {
    /// Makes the run's staging table, unless it is there. Fails as `Superseded` unless its owner still owns it.
    pub async fn create_staging(&self, run: &StagedRun<'_>) -> Result<()> {
        let mut session = self.begin().await?;
        let create = async {
            // Whoever else is about to create it waits here.
            ledger::lock_owner_as(&mut session, run.run, run.owner, "FOR UPDATE").await?;
            let table = catalog::table(&mut session, &self.0.table, false).await?;
            let name = name(&mut session, &run.stem, &table).await?;
            if exists(&mut session, &name).await? {
                return Ok(());
            }
            session.run(&moves::create_like_stage(self.engine(), &table, Some(&name))).await.map(drop)
        };
        let created: Outcome<()> = create.await;
        created.map_err(|failure| {
            let mut error = self.about(failure.error.about("cannot create its staging table"));
            if error.reason == Reason::AccessDenied {
                error.message += &format!("; grant the user {}", self.engine().staging_rights);
                error.message += ", or set `publish: EachSplit` if the job removes no rows";
            }
            error
        })?;
        self.end(session).await
    }

    /// The stems of the staging tables, of those that start so.
    pub async fn staging_stems(&self, start: &str) -> Result<Vec<String>> {
        let mut session = self.borrow().await?;
        let names = names(&mut session, &format!("{PREFIX}{start}")).await?;
        self.give_back(session);
        Ok(names.iter().filter_map(|name| Some(name.strip_prefix(PREFIX)?.rsplit_once('_')?.0.into())).collect())
    }

    pub async fn drop_staging(&self, stem: &str) -> Result<()> {
        let mut session = self.begin().await?;
        for name in names(&mut session, &format!("{PREFIX}{stem}_")).await? {
            let dropped = session.run(&format!("DROP TABLE IF EXISTS {}", self.engine().identifier(&name))).await;
            dropped.map_err(|failure| failure.error.about(format!("cannot drop the staging table {name}")))?;
        }
        self.end(session).await
    }
}

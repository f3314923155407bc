//! One attempt's rows: loaded as they come, and handed to the last step.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use bytes::Bytes;
use mapjob_mapper::internal::Misfits;
use mapjob_mapper::{RecordWriter, ValueType};
use mapjob_model::spec::DatabaseInput;
use mapjob_model::{Error, Reason, Result, TableRange, Warning};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::batch::{Batch, Batcher};
use super::last_step::{ALLOW_DUPLICATES, Commit, commit};
use super::misfit_search::{self, MisfitSearch};
use super::{TableOutput, before, direct};
use crate::backend::Backend;
use crate::binary_copy::encode;
use crate::engines::adapter;
use crate::failure::{Class, Failure, Outcome};
use crate::input::{Guard, guard_of};
use crate::session::Session;
use crate::sql_type::SqlType;
use crate::table::Table;
use crate::values;

/// Dropping a writer discards its rows.
pub struct TableWriter {
    output: TableOutput,
    runtime: Handle,
    backend: Backend,
    batcher: Batcher,
    /// Set if the job reads this table too.
    guard: Option<(Guard, DatabaseInput)>,
    state: State,
    misfits: Misfits,
    /// The batch after the one in hand.
    spare: Batch,
}

enum State {
    Ready(Session),
    /// The server takes one batch while the next is made. Dropping the sender asks for the session back.
    Loading(JoinHandle<(Session, Batch, Outcome<()>)>, oneshot::Sender<()>),
    Finished(Session),
    /// A failure is final, so a transaction that it aborted can never be taken for committed.
    Failed(Error),
}

impl TableOutput {
    /// Starts staging one split's rows. The writer blocks, so it belongs on a thread of its own.
    pub async fn open_writer(&self) -> Result<TableWriter> {
        let mut session = self.borrow().await?;
        let table = self.open_stage(&mut session).await.map_err(|failure| self.about(failure.error))?;
        let backend = session.find_backend("").await.map_err(|failure| self.about(failure.error))?;
        let packet_size = session.first(self.engine().packet_size).await?.map_or(usize::MAX, |row| row.number(0));
        // Loading and moving take as long as the rows need. The server bounds waits for locks.
        session.deadline = None;
        let mut batcher = Batcher::new(self.engine(), table, self.0.on_conflict, self.0.rounding);
        batcher.packet_size = packet_size;
        let mut misfits = Misfits::default();
        misfits.undecided_from = Some(1);
        Ok(TableWriter {
            output: self.clone(),
            runtime: Handle::current(),
            backend,
            batcher,
            guard: None,
            state: State::Ready(session),
            misfits,
            spare: Batch::default(),
        })
    }
}

impl TableWriter {
    /// Passes over these keys where the table has no such column. Any other such key is an error.
    pub fn leave_out_unless_columns(&mut self, keys: &[String]) {
        self.batcher.optional_keys = keys.into();
    }

    /// Tells which rows the split is about to read. If they are of this table, the commit keeps the job from feeding on itself.
    pub fn set_input(&mut self, input: &DatabaseInput, range: &TableRange) -> Result<()> {
        self.guard = guard_of(range)?.map(|guard| (guard, input.clone()));
        let Some((Guard::InPlace { key, .. }, _)) = self.guard.clone() else { return Ok(()) };
        self.attempt(|writer| {
            let mut session = writer.session()?;
            let noted = before::note(&mut session, &writer.batcher.table, &key, input, range);
            writer.runtime.block_on(noted).map_err(|failure| failure.error)?;
            writer.state = State::Ready(session);
            Ok(())
        })
    }

    /// Lets rows go straight into the table, where that changes nothing else. They hold their locks from then on, so it is
    /// for a split that is quick, has no bad records to allow, and is not staged. It comes after [`Self::set_input`].
    pub fn spare_the_stage(&mut self) -> Result<()> {
        if self.guard.is_some() {
            return Ok(());
        }
        self.attempt(|writer| {
            let mut session = writer.session()?;
            let begun = direct::begin(&writer.output, &mut session, &writer.batcher.table);
            writer.batcher.is_direct = writer.runtime.block_on(begun)?;
            writer.batcher.has_direct_transaction =
                writer.batcher.is_direct && !writer.output.engine().stages_in_transaction;
            writer.state = State::Ready(session);
            // The batch is empty, and keeps the connection alive.
            writer.send_batch()
        })
    }

    /// A warning for each column that will not store a value as it was given.
    pub fn warnings(&self) -> &[Warning] {
        &self.batcher.changes.warnings
    }

    /// Whether each row sets a unique key, by which `onConflict` would know it again. `None` if there is no row.
    pub fn rows_have_key(&self) -> Option<bool> {
        let Batcher { table, layouts, seen, rows, .. } = &self.batcher;
        let has_key = |layout: &Vec<bool>| table.unique_keys().any(|key| key.iter().all(|&at| layout[at] && seen[at]));
        (*rows > 0).then(|| layouts.keys().all(has_key))
    }

    /// After `finish`: checks that `owner` still owns the run (else `Superseded`), writes the receipt as `name`, moves
    /// the rows and commits, all or nothing. False says that `name` was taken, and nothing was written.
    /// If moving the rows gives a warning, `amend` returns the receipt to keep instead.
    pub async fn commit(
        self,
        claim: &Commit<'_>,
        mut amend: impl FnMut(Warning) -> Result<Vec<u8>> + Send,
    ) -> Result<bool> {
        let Self { output, backend, batcher, guard, state, .. } = self;
        let mut session = match state {
            State::Finished(session) => session,
            State::Failed(error) => return Err(error),
            _ => return Err(output.about(Error::new(Reason::BadOutput, "its rows were not all written"))),
        };
        session.backend = Some(backend);
        let committed = commit(&output, &mut session, &batcher, guard.as_ref(), claim, &mut amend).await;
        let committed = committed.map_err(|failure| output.about(failure.error))?;
        session.deadline = Some(output.0.database.login.connect_timeout);
        if committed && output.engine().stages_in_transaction {
            output.give_back(session);
        } else {
            output.close_stage(session).await;
        }
        Ok(committed)
    }

    /// Runs `work` unless an earlier failure forbids it, and keeps its failure.
    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if let State::Failed(error) = &self.state {
            return Err(error.clone());
        }
        work(self).map_err(|error| {
            let error = self.output.about(error);
            self.state = State::Failed(error.clone());
            error
        })
    }

    /// The connection, once the batch under way has been taken.
    fn session(&mut self) -> Result<Session> {
        let lost = Error::new(Reason::DatabaseUnreachable, "the load was cut off");
        let task = match std::mem::replace(&mut self.state, State::Failed(lost.clone())) {
            State::Ready(session) | State::Finished(session) => return Ok(session),
            State::Failed(error) => return Err(error),
            State::Loading(task, keeps_alive) => {
                drop(keeps_alive);
                task
            }
        };
        let (mut session, mut batch, loaded) = self.runtime.block_on(task).map_err(|_| lost)?;
        if self.misfits.are_allowed() {
            self.leave_out_misfits(&mut session, &mut batch, loaded)?;
        } else if let Err(mut failure) = loaded {
            if failure.is_about_value() && failure.row.is_none() && self.batcher.has_direct_transaction {
                failure.row = self.runtime.block_on(direct::refused_row(&mut session, &batch));
            }
            return Err(blame(&self.batcher.table, &batch.numbers, failure));
        }
        self.spare = batch.emptied();
        Ok(session)
    }

    /// Leaves the stage with just those records of a batch that fit.
    fn leave_out_misfits(&mut self, session: &mut Session, batch: &mut Batch, loaded: Outcome<()>) -> Outcome<()> {
        let is_in_place = matches!(self.guard, Some((Guard::InPlace { .. }, _)));
        let on_conflict = self.output.0.on_conflict;
        let mut search = MisfitSearch { session, staged: &mut self.batcher, misfits: &mut self.misfits };
        self.runtime.block_on(async {
            match loaded {
                Err(failure) if failure.is_about_value() => search.load(batch).await?,
                loaded => loaded?,
            }
            search.remove_nulls(batch, on_conflict, is_in_place).await
        })
    }

    fn send_batch(&mut self) -> Result<()> {
        let mut session = self.session()?;
        let mut batch = std::mem::replace(&mut self.batcher.batch, std::mem::take(&mut self.spare));
        self.misfits.undecided_from = batch.numbers.first().copied();
        let may_go_on = self.misfits.are_allowed();
        let is_guarded = self.batcher.has_direct_transaction;
        // After a NULL that a column refuses in bulk, the server may refuse a value of the next plain load too.
        let is_bulk = is_guarded
            && batch.target.direct.is_some()
            && !batch.has_stray_null
            && adapter(self.output.engine()).suits_bulk_load(&self.batcher.table);
        let (keeps_alive, wanted) = oneshot::channel();
        let task = async move {
            let rows = Bytes::from(std::mem::take(&mut batch.rows));
            let load = async {
                let Batch { target, numbers, .. } = &batch;
                if rows.is_empty() || is_bulk && session.load_in_bulk(target, rows.clone(), numbers.len()).await? {
                    Ok(())
                } else if may_go_on {
                    misfit_search::try_load(&mut session, target, rows.clone()).await
                } else {
                    session.load(target, rows.clone()).await
                }
            };
            let mut loaded = load.await;
            if is_guarded && loaded.is_ok() {
                loaded = direct::keep_alive(&mut session, wanted).await;
            }
            batch.rows = rows.into();
            (session, batch, loaded)
        };
        self.state = State::Loading(self.runtime.spawn(task), keeps_alive);
        Ok(())
    }
}

impl RecordWriter for TableWriter {
    fn row_type(&self) -> Option<ValueType> {
        Some(SqlType::row_type(self.batcher.table.columns.iter().map(|column| (&column.name, &column.kind))))
    }

    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        self.attempt(|writer| {
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', lines) {
                while !writer.batcher.push(&lines[start..end], &mut writer.misfits)? {
                    writer.send_batch()?;
                }
                start = end + 1;
                if writer.batcher.is_full() {
                    writer.send_batch()?;
                }
            }
            Ok(())
        })
    }

    fn misfits(&mut self) -> Option<&mut Misfits> {
        Some(&mut self.misfits)
    }

    /// Only those that take typed rows with no text between.
    fn columns(&self) -> Option<RecordBatch> {
        let columns = self.batcher.table.columns.iter();
        let typed = columns.filter(|column| encode::encodes(column) && column.kind != SqlType::Decimal(None));
        let fields = Vec::from_iter(typed.map(|column| values::field(&column.name, &column.kind)));
        self.output.engine().has_copy.then(|| RecordBatch::new_empty(Arc::new(Schema::new(fields))))
    }

    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        while rows.num_rows() > 0 {
            match self.batcher.push_rows(rows) {
                None => return mapjob_formats::rows_as_json(rows, |lines, _| self.write_lines(lines)),
                Some(false) => self.attempt(Self::send_batch)?,
                Some(true) if self.batcher.is_full() => return self.attempt(Self::send_batch),
                Some(true) => break,
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.attempt(|writer| {
            writer.send_batch()?;
            let mut session = writer.session()?;
            if writer.batcher.has_lost_rows {
                writer.runtime.block_on(misfit_search::forget_unused(&mut session, &mut writer.batcher))?;
            }
            writer.state = State::Finished(session);
            Ok(())
        })
    }
}

/// Names the record and column of a value that a load has failed on.
fn blame(table: &Table, numbers: &[u64], failure: Failure) -> Error {
    if !failure.is_about_value() {
        return failure.error;
    }
    let advice = if failure.class == Class::Duplicate { ALLOW_DUPLICATES } else { "" };
    let mut error = Error::new(Reason::BadOutput, failure.error.message + advice);
    if let Some(column) = failure.column.and_then(|at| table.columns.get(at)) {
        error = error.about(format!("column {:?}", column.name));
    }
    let found = failure.row.and_then(|row| numbers.get(row.checked_sub(1)? as usize));
    match (found, numbers) {
        (Some(number), _) | (None, [number]) => error.about(format!("record {number}")),
        (None, [first, .., last]) => error.about(format!("one of records {first} to {last}")),
        (None, []) => error,
    }
}

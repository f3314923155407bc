//! One attempt's rows: loaded as they come, then committed together with the receipt.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use bytes::Bytes;
use mapjob_mapper::internal::Misfits;
use mapjob_mapper::{RecordWriter, ValueType};
use mapjob_model::spec::{DatabaseInput, OnConflict};
use mapjob_model::{Error, Reason, Result, TableRange, Warning};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::batch::{Batch, Batcher};
use super::given_ids::GivenIds;
use super::in_place::InPlace;
use super::misfit_search::{self, MisfitSearch};
use super::moves::{Method, Moves};
use super::order::Order;
use super::staging::{Keep, StagedRun};
use super::{COMMIT_WAIT, LOCK_SECONDS, TableOutput, before, direct, early, ledger, load_note};
use crate::backend::Backend;
use crate::dialect::{Engine, list};
use crate::failure::{Class, Failure, Outcome};
use crate::input::{Guard, guard_of};
use crate::session::Session;
use crate::sql_type::SqlType;
use crate::table::Table;
use crate::{postgres, values};

/// Splits that update the same rows in another order deadlock, and the loser need not run its mapper again.
pub(super) const DEADLOCK_TRIES: u32 = 5;
/// How long to spend on finding the record that a constraint refused.
const SEARCH_TIME: Duration = Duration::from_secs(30);

const ALLOW_DUPLICATES: &str = "; set onConflict to Ignore or Update to allow that";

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

/// What the last step writes to the ledger, and where it puts the rows.
#[derive(Default)]
pub struct Commit<'a> {
    pub run: &'a str,
    pub owner: &'a [u8],
    pub name: &'a str,
    pub receipt: &'a [u8],
    pub split: u32,
    /// What the names of the run's values start with, and those of its receipts, which sort by split.
    pub scope: &'a str,
    pub receipts: &'a str,
    /// See [`super::Gaps::places`].
    pub places: &'a [String],
    /// Whether an earlier run has left a gap that this one does not make up for.
    pub follows_gap: bool,
    /// Set if the rows wait for the job's end.
    pub staged: Option<StagedSplit<'a>>,
}

pub struct StagedSplit<'a> {
    pub run: StagedRun<'a>,
    /// Whether the run is to take the place of the table's rows.
    pub replaces: bool,
}

type Amend<'a> = &'a mut (dyn FnMut(Warning) -> Result<Vec<u8>> + Send);

/// What the last step does with the rows.
enum Step {
    Move,
    UpdateInPlace(InPlace),
    /// There is nothing to keep of a split that has no rows.
    Stage(Option<Keep>),
}

impl TableOutput {
    /// Starts staging one split's rows. The writer blocks, so it belongs on a thread of its own.
    pub async fn open_writer(&self) -> Result<TableWriter> {
        let mut session = self.borrow().await?;
        let table = self.open_stage(&mut session).await.map_err(|failure| self.about(failure.error))?;
        let backend = session.find_backend("").await.map_err(|failure| self.about(failure.error))?;
        let packet_size = match self.engine() {
            Engine::Postgres => usize::MAX,
            Engine::MySql => session.count("SELECT @@max_allowed_packet").await? as usize,
        };
        let mut writer = TableWriter::new(self.clone(), session, backend, table);
        writer.batcher.packet_size = packet_size;
        Ok(writer)
    }
}

impl TableWriter {
    fn new(output: TableOutput, mut session: Session, backend: Backend, table: Table) -> Self {
        // Loading and moving take as long as the rows need. The server bounds waits for locks.
        session.deadline = None;
        let batcher = Batcher::new(output.engine(), table, output.0.on_conflict, output.0.rounding);
        let mut misfits = Misfits::default();
        misfits.undecided_from = Some(1);
        Self {
            output,
            runtime: Handle::current(),
            backend,
            batcher,
            guard: None,
            state: State::Ready(session),
            misfits,
            spare: Batch::default(),
        }
    }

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
            writer.batcher.has_mysql_transaction = writer.batcher.is_direct && writer.output.engine() == Engine::MySql;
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
        if committed && output.engine() == Engine::Postgres {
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
            if failure.is_about_value() && failure.row.is_none() && self.batcher.has_mysql_transaction {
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
        let is_guarded = self.batcher.has_mysql_transaction;
        let is_bulk = is_guarded && direct::suits_load_data(&self.batcher.table, &batch);
        let (keeps_alive, wanted) = oneshot::channel();
        let task = async move {
            let rows = Bytes::from(std::mem::take(&mut batch.rows));
            let load = async {
                let Batch { target, numbers, .. } = &batch;
                if rows.is_empty() || is_bulk && session.mysql_load_data(target, rows.clone(), numbers.len()).await? {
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
        let typed = columns.filter(|column| postgres::encode::encodes(column) && column.kind != SqlType::Decimal(None));
        let fields = Vec::from_iter(typed.map(|column| values::field(&column.name, &column.kind)));
        (self.output.engine() == Engine::Postgres).then(|| RecordBatch::new_empty(Arc::new(Schema::new(fields))))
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

/// Records that set no unique key would only ever be added, however often they came.
fn check_has_key(staged: &Batcher) -> Result<()> {
    let Batcher { table, seen, .. } = staged;
    if table.unique_keys().any(|key| key.iter().all(|&at| seen[at])) {
        return Ok(());
    }
    let keys = table.unique_keys().map(|key| format!("({})", list(key.iter().map(|&at| &table.columns[at].name))));
    let why = format!(
        "onConflict: Update finds a row by a unique key, and the records set none of {}; have them carry one, make a \
         unique index on columns that they set, or take onConflict out to only add rows",
        list(keys)
    );
    Err(Error::new(Reason::BadOutput, why))
}

async fn prepare<'a>(
    output: &TableOutput,
    session: &mut Session,
    staged: &'a Batcher,
    guard: Option<&(Guard, DatabaseInput)>,
    claim: &Commit<'_>,
) -> Outcome<(Moves<'a>, Step)> {
    let on_conflict = output.0.on_conflict;
    if on_conflict == OnConflict::Update && guard.is_none() && staged.rows > 0 {
        check_has_key(staged)?;
    }
    if let Some(StagedSplit { run, replaces }) = &claim.staged {
        let is_outside_input = guard.is_some() && !replaces;
        let keep = Keep::prepare(output, session, staged, (run, claim.split), is_outside_input).await?;
        return Ok((Moves::prepare(session, staged, on_conflict, Method::Insert).await?, Step::Stage(keep)));
    }
    let method = match guard {
        None => Method::Insert,
        Some((guard, _)) if matches!(guard, Guard::InPlace { .. }) != (on_conflict == OnConflict::Update) => {
            let why = "the job writes the table that it reads, and was planned with another onConflict; restore it";
            return Err(Error::new(Reason::InvalidSpec, why).into());
        }
        Some((Guard::WhereLeavesOut, input)) => Method::outside(session.engine(), input)?,
        Some((Guard::InPlace { tracking: None, .. }, _)) => Method::Update,
        Some((Guard::InPlace { .. }, _)) => Method::UpdateIfDifferent,
    };
    let moves = Moves::prepare(session, staged, on_conflict, method).await?;
    let Some((Guard::InPlace { key, split_key, tracking }, input)) = guard else { return Ok((moves, Step::Move)) };
    let in_place = InPlace::prepare(session, &moves, input, key, split_key, tracking.as_ref()).await?;
    Ok((moves, Step::UpdateInPlace(in_place)))
}

async fn commit(
    output: &TableOutput,
    session: &mut Session,
    staged: &Batcher,
    guard: Option<&(Guard, DatabaseInput)>,
    claim: &Commit<'_>,
    amend: Amend<'_>,
) -> Outcome<bool> {
    let (moves, step) = prepare(output, session, staged, guard, claim).await?;
    let engine = output.engine();
    // Where the rows live in a transaction already, only what follows the savepoint may be undone.
    let (begin, restart) = if engine == Engine::Postgres || staged.has_mysql_transaction {
        ("SAVEPOINT last_step", &"ROLLBACK TO last_step".into())
    } else {
        (moves.mysql_begin(), &format!("ROLLBACK; {}", moves.mysql_begin()))
    };
    session.run(&format!("{}; {begin}", output.guard())).await?;
    let mut tries = 1;
    loop {
        match last_step(output, session, (&moves, &step), staged, guard.is_some(), claim, amend).await {
            // MySQL has undone the whole transaction, with its rows.
            Err(failure) if failure.class == Class::Deadlock && staged.has_mysql_transaction => return Err(failure),
            Err(failure) if failure.class == Class::Deadlock && tries < DEADLOCK_TRIES => tries += 1,
            // Starting again lets a job that wants to take the run over get its turn.
            Err(failure) if failure.class == Class::LockTimeout && output.0.database.outages.are_waited_for() => {
                sleep(Duration::from_secs(1)).await;
            }
            Err(failure) if failure.is_about_data() => {
                let number = find_culprit(session, restart, &moves, staged, &failure).await;
                let record = number.map(|number| format!("record {number}"));
                return Err(blame_record(failure, output.0.on_conflict, record));
            }
            outcome => return outcome,
        }
        session.run(restart).await?;
    }
}

async fn last_step(
    output: &TableOutput,
    session: &mut Session,
    (moves, step): (&Moves<'_>, &Step),
    staged: &Batcher,
    is_own_input: bool,
    claim: &Commit<'_>,
    amend: Amend<'_>,
) -> Outcome<bool> {
    session.run(&output.lock_timeout(COMMIT_WAIT.as_secs())).await?;
    ledger::check_owner(session, claim.run, claim.owner).await?;
    // The receipt goes first, so a rival attempt waits here and never meets this one's rows as duplicates.
    if !ledger::insert(session, claim.run, claim.name, claim.receipt, false).await? {
        return Ok(false);
    }
    session.run(&output.lock_timeout(LOCK_SECONDS)).await?;
    let (table, rows) = (&output.0.table, staged.rows);
    let given_ids = match step {
        Step::Move => GivenIds::note(session, moves, claim.run, claim.scope).await?,
        _ => None,
    };
    let mut added = staged.direct_rows;
    let not_stored = match step {
        Step::Stage(None) => None,
        Step::Stage(Some(keep)) => {
            let on_conflict = output.0.on_conflict;
            let replaces = claim.staged.as_ref().is_some_and(|staged| staged.replaces);
            if let Some((number, failure)) =
                early::refused_record(session, moves, staged, on_conflict, replaces).await?
            {
                return Err(blame_record(failure, on_conflict, Some(format!("record {number}"))));
            }
            keep.run(session, claim.run).await.map(|()| None)?
        }
        Step::UpdateInPlace(in_place) => (in_place.run(session, moves, staged.lines).await? > 0).then(|| {
            format!(
                "some records found no row in table {table}: it has been deleted since it was read, or the mapper gave \
                 a new key. A job that updates the table that it reads adds no row"
            )
        }),
        Step::Move if output.0.on_conflict == OnConflict::Update && moves.carries_key() => {
            let order = Order { moves, run: claim.run, scope: claim.scope, places: claim.places };
            order.move_rows(session, claim.split, staged.lines).await?;
            if claim.follows_gap
                || ledger::count_between(session, claim.run, claim.receipts, claim.name).await? < claim.split.into()
            {
                order.note(session, &claim.split.to_string()).await?;
            }
            None
        }
        Step::Move => {
            added += moves.run(session, 1..=staged.lines).await?;
            (output.0.on_conflict == OnConflict::Fail && added < rows).then(|| {
                format!(
                    "table {table} took {added} of a split's {rows} rows; a trigger or rule dropped or diverted \
                     the others"
                )
            })
        }
    };
    if let Some(given_ids) = given_ids {
        given_ids.check(session, added).await?;
    }
    if let Some(message) = not_stored {
        let receipt = amend(Warning::new("RowsNotStored", message))?;
        ledger::insert(session, claim.run, claim.name, &receipt, true).await?;
    }
    if matches!(step, Step::Move) {
        load_note::write(session, claim.run, staged, is_own_input).await?;
    }
    // PostgreSQL answers COMMIT in an aborted transaction with a quiet rollback, but refuses the SELECT.
    session.run("SELECT 1; COMMIT").await?;
    Ok(true)
}

/// The error for a record that the table has refused.
pub(super) fn blame_record(failure: Failure, on_conflict: OnConflict, record: Option<String>) -> Failure {
    let mut error = Error::new(Reason::BadOutput, failure.error.message);
    if failure.class == Class::Duplicate && on_conflict == OnConflict::Fail {
        error.message += ALLOW_DUPLICATES;
    }
    error.about(record.unwrap_or("a record".into())).into()
}

/// The record that a move has failed on, if it is found in time. `undo` is SQL that takes the move back.
pub(super) async fn find_culprit(
    session: &mut Session,
    undo: &str,
    moves: &Moves<'_>,
    staged: &Batcher,
    failure: &Failure,
) -> Option<u64> {
    let search = async {
        session.run(undo).await?;
        culprit(session, moves, staged.lines, failure).await
    };
    timeout(SEARCH_TIME, search).await.ok()?.ok()?
}

/// Finds by halving the first record at which the move fails as it did. Nothing here is committed.
async fn culprit(session: &mut Session, moves: &Moves<'_>, records: u64, original: &Failure) -> Outcome<Option<u64>> {
    let (mut first, mut last) = (1, records);
    while first <= last {
        let middle = first.midpoint(last);
        session.run("SAVEPOINT search").await?;
        match moves.run(session, first..=middle).await {
            Ok(_) => first = middle + 1,
            Err(failure) if !failure.is_about_data() => return Err(failure),
            Err(failure) if first == middle => return Ok((failure.error == original.error).then_some(first)),
            Err(_) => {
                session.run("ROLLBACK TO SAVEPOINT search").await?;
                last = middle;
            }
        }
    }
    Ok(None)
}

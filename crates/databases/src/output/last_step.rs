//! The last step of an attempt, which commits its rows together with the receipt.

use std::time::Duration;

use mapjob_model::spec::{DatabaseInput, OnConflict};
use mapjob_model::{Error, Reason, Result, Warning};
use tokio::time::{sleep, timeout};

use super::batch::Batcher;
use super::halving::Halving;
use super::in_place::InPlace;
use super::moves::{Method, Moves};
use super::order::Order;
use super::staging::{Keep, StagedRun};
use super::{COMMIT_WAIT, LOCK_SECONDS, TableOutput, early, ledger, load_note};
use super::{given_ids, one_key};
use crate::dialect::list;
use crate::failure::{Class, Failure, Outcome};
use crate::input::Guard;
use crate::session::Session;

/// Splits that update the same rows in another order deadlock, and the loser need not run its mapper again.
pub(super) const DEADLOCK_TRIES: u32 = 5;
/// How long to spend on finding the record that a constraint refused.
const SEARCH_TIME: Duration = Duration::from_secs(30);

pub(super) const ALLOW_DUPLICATES: &str = "; set onConflict to Ignore or Update to allow that";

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

async fn prepare<'a>(
    output: &TableOutput,
    session: &mut Session,
    staged: &'a Batcher,
    guard: Option<&(Guard, DatabaseInput)>,
    claim: &Commit<'_>,
) -> Outcome<(Moves<'a>, Step)> {
    let on_conflict = output.0.on_conflict;
    let Batcher { table, seen, rows, .. } = staged;
    let has_key = table.unique_keys().any(|key| key.iter().all(|&at| seen[at]));
    // Records that set no unique key would only ever be added, however often they came.
    if on_conflict == OnConflict::Update && guard.is_none() && *rows > 0 && !has_key {
        let keys = table.unique_keys().map(|key| format!("({})", list(key.iter().map(|&at| &table.columns[at].name))));
        let why = format!(
            "onConflict: Update finds a row by a unique key, and the records set none of {}; have them carry one, \
             make a unique index on columns that they set, or take onConflict out to only add rows",
            list(keys)
        );
        return Err(Error::new(Reason::BadOutput, why).into());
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

pub(super) async fn commit(
    output: &TableOutput,
    session: &mut Session,
    staged: &Batcher,
    guard: Option<&(Guard, DatabaseInput)>,
    claim: &Commit<'_>,
    amend: Amend<'_>,
) -> Outcome<bool> {
    let (moves, step) = prepare(output, session, staged, guard, claim).await?;
    // Where the rows live in a transaction already, only what follows the savepoint may be undone.
    let (begin, restart) = if output.engine().stages_in_transaction || staged.has_direct_transaction {
        ("SAVEPOINT last_step", &"ROLLBACK TO last_step".into())
    } else {
        (moves.begin(), &format!("ROLLBACK; {}", moves.begin()))
    };
    session.run(&format!("{}; {begin}", output.guard())).await?;
    let mut tries = 1;
    loop {
        match last_step(output, session, (&moves, &step), staged, guard.is_some(), claim, amend).await {
            // The server has undone the whole transaction, with its rows.
            Err(failure) if failure.class == Class::Deadlock && staged.has_direct_transaction => return Err(failure),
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
    let sequence = match step {
        Step::Move => {
            one_key::check(session, moves, claim.run, claim.scope).await?;
            given_ids::check(session, moves, claim.run, claim.scope).await?
        }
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
        Step::Move if output.0.on_conflict == OnConflict::Update && moves.carries_key => {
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
    if let Some(sequence) = sequence.filter(|_| added < staged.rows) {
        sequence.refuse_loss(session).await?;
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

/// The first record at which a move fails as it did, if that is found in time. `undo` is SQL that takes the move back.
/// Nothing here is committed.
pub(super) async fn find_culprit(
    session: &mut Session,
    undo: &str,
    moves: &Moves<'_>,
    staged: &Batcher,
    failure: &Failure,
) -> Option<u64> {
    let search = async {
        session.run(undo).await?;
        let mut search = Halving::of(1..staged.lines as usize + 1, true);
        while let Some(piece) = search.next_piece() {
            session.run("SAVEPOINT search").await?;
            match moves.run(session, piece.start as u64..=piece.end as u64 - 1).await {
                Ok(_) => {}
                Err(other) if !other.is_about_data() => return Err(other),
                Err(own) if let Some(at) = search.narrow(piece) => {
                    return Ok((own.error == failure.error).then_some(at as u64));
                }
                Err(_) => drop(session.run("ROLLBACK TO SAVEPOINT search").await?),
            }
        }
        Ok(None)
    };
    timeout(SEARCH_TIME, search).await.ok()?.ok()?
}

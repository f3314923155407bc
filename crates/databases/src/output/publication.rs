//! The one transaction that moves a run's staged rows into the table, and records that in the ledger.

use mapjob_model::spec::{DatabaseInput, OnConflict};
use mapjob_model::{Error, Reason, Result};

use super::batch::{Batcher, STAGE};
use super::last_step::{DEADLOCK_TRIES, blame_record, find_culprit};
use super::moves::{Method, Moves};
use super::order::Order;
use super::replace::{self, Replace};
use super::staging::{self, StagedRun};
use super::{COMMIT_WAIT, TableOutput, ledger, load_note};
use super::{given_ids, one_key};
use crate::failure::{Class, Failure, Outcome};
use crate::session::Session;

pub struct Publication<'a> {
    pub run: StagedRun<'a>,
    /// The run's owner from then on.
    pub next_owner: &'a [u8],
    /// The job's, if it reads a table.
    pub input: Option<&'a DatabaseInput>,
    pub gaps: Gaps,
    /// Set if the table's rows are removed.
    pub removal: Option<Removal<'a>>,
}

pub struct Gaps {
    /// Whether splits were given up on, which may yet be committed.
    pub are_left: bool,
    /// The run's first splits make up for the gaps of earlier runs, and have these places in the input's order. The place
    /// of any other is the run's scope and the split's number in seven digits. Places sort as texts.
    pub places: Vec<String>,
}

pub struct Removal<'a> {
    /// Is told how many rows the table has, once no one else can write it, and may refuse.
    pub check: &'a (dyn Fn(u64) -> Result<()> + Sync),
    /// What [`TableOutput::checksum`] must still give.
    pub checksum: Option<&'a str>,
    /// The runs whose names start with one of these are superseded.
    pub run_prefixes: &'a [String],
    /// The owner that takes the place of a superseded one, unless that is to stay.
    pub supersede: Supersede<'a>,
}

type Supersede<'a> = &'a (dyn Fn(&[u8]) -> Result<Option<Vec<u8>>> + Sync);

impl TableOutput {
    /// All or nothing. Fails as `Superseded` unless the run's owner still owns it.
    pub async fn publish(&self, publication: &Publication<'_>) -> Result<()> {
        let mut tries = 1;
        loop {
            // The connection is closed afterwards, and its temporary tables go with it.
            let mut session = self.borrow().await?;
            match self.try_publish(&mut session, publication).await {
                Err(failure) if failure.class == Class::Deadlock && tries < DEADLOCK_TRIES => tries += 1,
                Err(failure) if failure.error.reason == Reason::ExpectationFailed => return Err(failure.error),
                Err(failure) => return Err(self.about(failure.error).about("nothing was published")),
                Ok(()) => return Ok(()),
            }
        }
    }

    async fn try_publish(&self, session: &mut Session, publication: &Publication<'_>) -> Outcome<()> {
        let Publication { run, next_owner, input, gaps, removal } = publication;
        let (engine, on_conflict) = (self.engine(), self.0.on_conflict);
        let mut staged = Batcher::new(engine, self.open_stage(session).await?, on_conflict, self.0.rounding);
        session.backend = Some(session.find_backend("").await?);
        session.deadline = None;
        let is_outside_input = staging::gather(self, session, run, &mut staged).await?;
        session.run(&(engine.analyze)(STAGE)).await?;
        let method = match input.filter(|_| is_outside_input) {
            Some(input) => Method::outside(engine, input)?,
            None => Method::Insert,
        };
        let moves = Moves::prepare(session, &staged, on_conflict, method).await?;
        let replace = match removal {
            Some(removal) => Some((removal, Replace::prepare(session, &moves, &staged).await?)),
            None => None,
        };

        // Only at this level does MySQL lock the gaps between rows, and so keep others from adding any.
        let begin = match removal {
            _ if engine.stages_in_transaction => "",
            Some(_) => "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; BEGIN",
            None => moves.begin(),
        };
        let patience = self.lock_timeout(COMMIT_WAIT.as_secs());
        session.run(&format!("{}; {patience}; {begin}", self.guard())).await?;
        let refuse = |failure: Failure, record| blame_record(failure, on_conflict, record);
        match &replace {
            Some((removal, replace)) => {
                let rows = self.take_table(session, run, &staged, removal).await?;
                let replaced = replace.run(session, rows).await;
                replaced.map_err(|failure| if failure.is_about_data() { refuse(failure, None) } else { failure })?;
            }
            None => ledger::lock_owner_as(session, run.run, run.owner, "FOR UPDATE").await?,
        }
        let order = Order { moves: &moves, run: run.run, scope: &run.scope, places: &gaps.places };
        let keeps_order = on_conflict == OnConflict::Update && moves.carries_key;
        if keeps_order {
            order.heed_earlier_runs(session).await?;
        }
        one_key::check(session, &moves, run.run, &run.scope).await?;
        let sequence = given_ids::check(session, &moves, run.run, &run.scope).await?;
        session.run("SAVEPOINT last_step").await?;
        let added = match moves.run(session, 1..=staged.lines).await {
            Err(failure) if failure.is_about_data() => {
                let number = find_culprit(session, "ROLLBACK TO SAVEPOINT last_step", &moves, &staged, &failure).await;
                return Err(refuse(failure, number.map(staging::record)));
            }
            added => added?,
        };
        if let Some(sequence) = sequence.filter(|_| added < staged.rows) {
            sequence.refuse_loss(session).await?;
        }
        // A second record of one key has updated its row again.
        if let Some((_, replace)) = replace.as_ref().filter(|_| on_conflict == OnConflict::Update) {
            replace.check_referred(session).await?;
        }
        if on_conflict == OnConflict::Fail && added < staged.rows && replace.is_none() {
            tracing::warn!(
                "the table took {added} of {} rows; a trigger or rule dropped or diverted the others",
                staged.rows
            );
        }
        if keeps_order && gaps.are_left {
            order.note(session, &format!("s.number >> {}", staging::LINE_BITS)).await?;
        }
        load_note::write(session, run.run, &staged, is_outside_input).await?;
        ledger::insert(session, run.run, ledger::OWNER, next_owner, true).await?;
        session.run("SELECT 1; COMMIT").await.map(drop)
    }

    /// Ends the table's other runs and keeps all writers out. Returns the number of its rows.
    ///
    /// A split locks its owner and then the table, so this does too.
    async fn take_table(
        &self,
        session: &mut Session,
        own: &StagedRun<'_>,
        staged: &Batcher,
        removal: &Removal<'_>,
    ) -> Outcome<u64> {
        let table = &staged.table;
        let runs = self.runs(removal.run_prefixes).await?;
        for (run, owner) in ledger::lock_owners(session, &runs).await? {
            if run != own.run
                && let Some(next) = (removal.supersede)(&owner)?
            {
                session.run(&ledger::trim(self.engine(), &run)).await?;
                ledger::insert(session, &run, ledger::OWNER, &next, true).await?;
            }
        }
        ledger::lock_owner_as(session, own.run, own.owner, "FOR UPDATE").await?;
        let rows = session.count(&(self.engine().lock_and_count)(&table.sql)).await?;
        if self.runs(removal.run_prefixes).await? != runs {
            return Err(Failure::new(Reason::DatabaseBusy, Class::Deadlock, "other jobs keep beginning to load it"));
        }
        replace::check_may_delete(session, table).await?;
        if let Some(before) = removal.checksum
            && replace::checksum(session, table).await? != before
        {
            let why = "others have written it since the job began to read it, and replacing it would undo that; run a \
                       new job while no one else writes, or change rows where they are with `onConflict: Update`";
            return Err(Error::new(Reason::InputChanged, why).into());
        }
        (removal.check)(rows)?;
        Ok(rows)
    }
}

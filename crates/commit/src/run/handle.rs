use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use mapjob_mapper::internal::lock;
use mapjob_model::spec::IfExists;
use mapjob_model::status::NOTHING_NEW;
use mapjob_model::task::{Receipt, Ticket};
use mapjob_model::{InputSplit, Reason, Result, SplitSet};

use super::plan::{Input, Planner};
use super::{claim, end, expect, intent, setup, staging};
use crate::job::Job;
use crate::ledger::{PlanSummary, PublicationState, RunLedger, StoredPlan, Tally, superseded};
use crate::output::{self, Destination, OutputCommitter, Settled};
use crate::removes::Removes;

/// A job that owns its output. Every method may be repeated, and dropped half way.
#[derive(Clone)]
pub struct Run(Arc<Inner>);

struct Inner {
    job: Arc<Job>,
    plan: Arc<StoredPlan>,
    has_started: bool,
    began_unpublished: bool,
    inherited: Tally,
    /// Whether the uploads of a staged run have just been seen to be there.
    is_verified: AtomicBool,
    /// Closing replaces its ledger.
    destination: Mutex<Destination>,
}

impl Run {
    /// Plans `input` and claims the job's output by `ifExists`. The same job reattaches, and a higher `rerun` reopens.
    pub async fn open(job: &Arc<Job>, input: Input<'_>, snapshot: Option<&str>) -> Result<Self> {
        expect::validate(&job.spec.output.expect)?;
        let committer = output::connect(job).await?;
        committer.check_output().await?;
        intent::note(job, committer.output()).await?;
        #[cfg(feature = "databases")]
        super::dropped_table::check(job, &committer.output().ledger, true).await?;
        committer.output().bad_records.check().await?;
        Box::pin(Self::open_on(job, committer, input, snapshot)).await
    }

    pub(super) async fn open_on(
        job: &Arc<Job>,
        committer: Arc<dyn OutputCommitter>,
        input: Input<'_>,
        snapshot: Option<&str>,
    ) -> Result<Self> {
        let mut planner = Planner::new(job, input, snapshot);
        planner.is_for_run = true;
        // These futures are large, and a build that is not optimised copies each onto the stack of every caller.
        let ledger = Box::pin(claim::claim(job, &committer, &mut planner)).await?;
        intent::clear(job, committer.output()).await?;
        if !ledger.owner.closed && ledger.start().await?.is_none() {
            Box::pin(setup::setup(job, &committer, &ledger, &mut planner)).await?;
        }
        Self::attach(job, committer, ledger).await
    }

    /// Attaches if this job, in any rerun, owns its output. Nothing is written.
    pub async fn find(job: &Job) -> Result<Option<Self>> {
        let job = &Arc::new(job.clone());
        Self::find_on(job, output::connect(job).await?).await
    }

    pub(super) async fn find_on(job: &Arc<Job>, committer: Arc<dyn OutputCommitter>) -> Result<Option<Self>> {
        let ledger = committer.output().ledger.clone();
        let owner = ledger.find_owner(&job.id, None).await?.filter(|owner| owner.job.uid == job.id.uid);
        let Some(owner) = owner else { return Ok(None) };
        Self::attach(job, committer, RunLedger::new(ledger, owner)).await.map(Some)
    }

    async fn attach(job: &Arc<Job>, committer: Arc<dyn OutputCommitter>, ledger: RunLedger) -> Result<Self> {
        // A job that was ended while it was planning has neither. The start is written after the plan, so it is read before.
        let start = ledger.start().await?;
        let plan = ledger.plan().await?;
        let has_started = start.is_some() && plan.is_some();
        let mut start = start.unwrap_or_default();
        let inherited = std::mem::take(&mut start.inherited);
        let began_unpublished = ledger.owner.is_unpublished();
        let destination = Destination::new(committer, ledger, plan.unwrap_or_default(), start)?;
        let (job, plan) = (job.clone(), destination.plan.clone());
        let is_verified = AtomicBool::new(false);
        Ok(Self(Arc::new(Inner {
            job,
            plan,
            has_started,
            began_unpublished,
            inherited,
            is_verified,
            destination: destination.into(),
        })))
    }

    fn ledger(&self) -> RunLedger {
        lock(&self.0.destination).ledger.clone()
    }

    /// For attempts in this process.
    #[doc(hidden)]
    pub fn destination(&self) -> Destination {
        lock(&self.0.destination).clone()
    }

    pub fn plan(&self) -> &PlanSummary {
        &self.0.plan.record.summary
    }

    /// What the run takes out of the output, unless an earlier job or rerun has done that.
    pub fn removes(&self) -> Option<&Removes> {
        self.plan().removes.as_deref().filter(|_| self.0.began_unpublished || self.inherited().committed.is_empty())
    }

    pub fn ticket(&self) -> Ticket {
        self.ledger().owner.ticket()
    }

    /// The `rerun` that owns the output.
    pub fn rerun(&self) -> u32 {
        self.ledger().owner.job.rerun
    }

    /// Whether the plan is stored and the output is ready for this owner's attempts.
    pub fn has_started(&self) -> bool {
        self.0.has_started
    }

    /// Whether [`Self::close`] or [`Self::succeed`] has begun. No attempt can commit any more.
    pub fn is_closed(&self) -> bool {
        self.ledger().owner.closed
    }

    /// Whether it holds output that no one sees, which [`Self::discard`] would remove.
    pub fn is_unpublished(&self) -> bool {
        self.ledger().owner.is_unpublished()
    }

    /// Whether its publication is decided, and not yet finished.
    pub fn is_publishing(&self) -> bool {
        self.ledger().owner.is(PublicationState::Decided)
    }

    /// Whether it began under `publish: AtEnd`.
    pub fn is_staged(&self) -> bool {
        self.ledger().owner.publication.is_some()
    }

    /// What was committed before this job or rerun began.
    pub fn inherited(&self) -> &Tally {
        &self.0.inherited
    }

    /// If the job has nothing to read: the reason, if there is one, and the message that its status ends with.
    pub fn why_idle(&self) -> Option<(Option<&'static str>, String)> {
        let (Job { id, spec, .. }, plan) = (&*self.0.job, self.plan());
        if let Some(increment) = &plan.increment {
            return (plan.splits == 0).then(|| (Some(NOTHING_NEW), format!("nothing was read ({})", increment.status)));
        }
        let was_finished = plan.splits > 0 && self.inherited().committed.len() == plan.splits;
        let noun = spec.input.contract().noun;
        let advice = match spec.input.contract().is_listed {
            true => format!("To map the {noun} that come later, use `incremental`"),
            false => "Rows that were added since are not read; to read them, use `incremental` with a `cursor`".into(),
        };
        let message = format!(
            "an earlier run committed every split, so this one read nothing, and the counts and the output are \
             that run's, whatever the mapper is now. {advice}"
        );
        let was_finished = was_finished && !self.0.began_unpublished;
        (was_finished && id.rerun == 0 && spec.output.if_exists == IfExists::Resume).then_some((None, message))
    }

    pub async fn split(&self, split: u32) -> Result<InputSplit> {
        self.0.plan.split(&self.ledger(), split).await
    }

    /// The split's receipt, once it is committed and visible. A commit that was left half done is finished.
    pub async fn settle(&self, split: u32) -> Result<Option<Receipt>> {
        Ok(match self.destination().settle(split).await? {
            Settled::Committed(slot) => Some(slot.receipt),
            Settled::Open(_) => None,
        })
    }

    /// Fails with `Superseded` once another job has taken over the output.
    pub async fn check(&self) -> Result<()> {
        self.ledger().check().await
    }

    /// Keeps the caller's own state, for this job and rerun.
    pub async fn save_checkpoint(&self, json: &[u8]) -> Result<()> {
        let ledger = self.ledger();
        if ledger.owner.summary.is_none() {
            ledger.put(&checkpoint_name(&ledger), json.to_vec().into(), true).await?;
        }
        Ok(())
    }

    pub async fn load_checkpoint(&self) -> Result<Option<Vec<u8>>> {
        let ledger = self.ledger();
        Ok(ledger.get(&checkpoint_name(&ledger)).await?.map(Vec::from))
    }

    /// Once every split is decided: if the store has dropped uploads that waited for the job's end, the splits that are
    /// still committed. The others are to be mapped again.
    pub async fn survivors(&self, committed: &SplitSet) -> Result<Option<Tally>> {
        if !self.is_unpublished() || self.is_closed() {
            return Ok(None);
        }
        let survivors = end::survivors(&self.destination(), committed).await?;
        self.0.is_verified.store(survivors.is_none(), Ordering::Relaxed);
        Ok(survivors)
    }

    /// Fences all attempts, finishes half-done commits and aborts unfinished uploads. Nothing appears afterwards. An
    /// unpublished run keeps its uploads, so that it can be continued.
    ///
    /// Splits in `settled` were seen committed by [`Self::settle`], and are not checked again.
    pub async fn close(&self, settled: &SplitSet) -> Result<Tally> {
        self.end(|closed| async move { close(&closed, settled).await }).await
    }

    /// As [`Self::close`], for a job that will not be continued: an unpublished run is removed.
    pub async fn discard(&self, settled: &SplitSet) -> Result<()> {
        let discard = |closed: Destination| async move {
            let owner = &closed.ledger.owner;
            if owner.is_unpublished() || owner.is(PublicationState::Discarding) {
                return staging::discard(&*closed.committer, &closed.ledger).await;
            }
            close(&closed, settled).await.map(drop)
        };
        self.end(discard).await
    }

    /// Closes the run, checks its receipts against the job's allowances and conditions, publishes what is staged, and
    /// writes `_SUCCESS`.
    pub async fn succeed(&self, settled: &SplitSet) -> Result<Tally> {
        if !self.0.has_started {
            return Err(superseded());
        }
        let succeed = |closed: Destination| async move {
            let is_trusted = !self.0.began_unpublished || self.0.is_verified.swap(false, Ordering::Relaxed);
            let none = SplitSet::default();
            end::succeed(&closed, &self.0.job.spec, if is_trusted { settled } else { &none }).await
        };
        self.end(succeed).await
    }

    /// Takes `step` on the closed run. Anyone may move a publication on, which raises the epoch; it is then taken again.
    async fn end<T, F: Future<Output = Result<T>>>(&self, step: impl Fn(Destination) -> F) -> Result<T> {
        let mut closed = self.fence().await?;
        loop {
            let epoch = closed.ledger.owner.epoch;
            let outcome = Box::pin(step(closed)).await;
            if !outcome.as_ref().is_err_and(|error| error.reason == Reason::Superseded) {
                return outcome;
            }
            closed = self.fence().await?;
            if closed.ledger.owner.epoch == epoch {
                return outcome;
            }
        }
    }

    async fn fence(&self) -> Result<Destination> {
        let closed = self.ledger().close(None).await?;
        let mut destination = lock(&self.0.destination);
        destination.ledger = closed;
        Ok(destination.clone())
    }
}

async fn close(closed: &Destination, settled: &SplitSet) -> Result<Tally> {
    if closed.ledger.owner.is(PublicationState::Decided) {
        return end::finish(closed).await;
    }
    Ok(end::collect(closed, settled).await?.tally)
}

fn checkpoint_name(ledger: &RunLedger) -> String {
    format!("checkpoints/{}", ledger.owner.since)
}

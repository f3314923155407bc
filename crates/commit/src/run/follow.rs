//! How an incremental job follows the run before it.
//!
//! It closes that run as the run's own job would, has it added to the history, and plans what the history does not
//! cover. Only then does it claim the output, and only if the closed owner still stands. So a run that dies at any
//! point leaves either no trace, or an owner whose successor does the same.

use std::sync::Arc;

use mapjob_model::spec::IfExists;
use mapjob_model::{Error, Reason, Result, SplitSet};

use super::commits::{self, draft_history, has_commits};
use super::plan::Planner;
use super::sharing::{self, Found};
use super::{end, loads, replacement, staging};
use crate::history::{Done, History, Pages};
use crate::job::Job;
use crate::ledger::{IncrementalRun, MapperDigest, Owner, Replaces, RunLedger, SettingsDigest, Start, superseded};
use crate::output::{Destination, EarlierRows, Output, OutputCommitter, Replaced, first_run_after};

pub struct Follower<'a> {
    pub job: &'a Job,
    pub committer: &'a Arc<dyn OutputCommitter>,
    pub settings: &'a SettingsDigest,
}

impl Follower<'_> {
    pub async fn find(&self) -> Result<Found> {
        sharing::find(self.job, self.settings, &*self.output().ledger).await
    }

    /// Plans the job's run. Returns the owner that must still stand, and the one that is to take its place.
    pub async fn next_owner(&self, found: Found, planner: &mut Planner<'_>) -> Result<(Option<Owner>, Owner)> {
        let shown = found.owner.as_ref().and_then(Owner::shown);
        let Some(shown) = shown.filter(|shown| !self.starts_over_from(shown)) else {
            return self.first_owner(found, planner).await;
        };
        let earlier = self.output().run_of(shown);
        // A job that is going to be refused must not end the one that is at work.
        if let Some(refusal) = self.refusal(&earlier.owner)
            && has_commits(&earlier).await?
        {
            return Err(refusal);
        }
        let is_of_another_job = |owner: &Owner| !owner.closed && !owner.job.has_name_of(&self.job.id);
        if found.owner.as_ref().is_some_and(is_of_another_job) && !sharing::states_name(self.job) {
            let done = self.done_after(&earlier).await?;
            if done.first_conflict().is_some() {
                planner.follow(done);
                planner.plan().await?;
            }
        }
        self.displace_unpublished(&found).await?;
        let closed = earlier.close(None).await?;
        let history = match History::after(&closed).await? {
            Some(history) => history,
            None => {
                let plan = closed.plan().await?.unwrap_or_default();
                let to = Destination::new(self.committer.clone(), closed.clone(), plan, Start::default())?;
                end::add_to_history(&to, &end::settle(&to, &SplitSet::default()).await?).await?
            }
        };
        let done = self.run_after(&closed, history, Pages::stored(&closed)).await?;
        let mut next = self.owner_after(&closed.owner, &found, &done)?;
        planner.follow(done);
        replacement::note_changed_files(self.job, self.output(), planner).await?;
        if staging::is_wanted(&self.job.spec, &planner.plan().await?.1.summary) {
            next = next.staging(Replaces::Nothing, false, Some(&closed.owner))?;
        }
        Ok((Some(Owner::clone(&closed.owner)), next))
    }

    /// As [`Self::next_owner`], for a run that has nothing to go on from, or starts over.
    async fn first_owner(&self, found: Found, planner: &mut Planner<'_>) -> Result<(Option<Owner>, Owner)> {
        let spec = &self.job.spec;
        let done = self.first_run(&found).await?;
        let first = self.owner_of_new_history(&found, &done).await?;
        planner.follow(done);
        let mut replaced = Replaced::default();
        if self.starts_over() {
            replaced = self.check_start_over(&found, planner).await?;
            staging::displace_rivals(self.job, self.committer).await?;
        }
        let planned = planner.plan().await?;
        self.displace_unpublished(&found).await?;
        let first = staging::first_of_history(spec, planned, replaced, first, found.owner.as_ref())?;
        Ok((found.owner, first))
    }

    fn owner_after(&self, earlier: &Owner, found: &Found, done: &Done) -> Result<Owner> {
        let history = done.pages.is_some().then_some(earlier.closing_epoch());
        let run = IncrementalRun { number: done.run, history, is_one_of_several: found.is_one_of_several };
        let settings = self.settings.clone();
        Owner { settings, publication: None, discarded_run: None, ..earlier.reopened(self.job)? }.incremental(run)
    }

    async fn owner_of_new_history(&self, found: &Found, done: &Done) -> Result<Owner> {
        let prefix = self.output().ledger.run_prefix().await?;
        let mut first = Owner::starting(self.job, self.settings.clone(), &prefix, found.owner.as_ref())?;
        first.started_over_by = self.starts_over().then(|| self.job.id.uid.clone());
        let discarded = self.discarded(found.owner.as_ref()).map(|owner| owner.run.clone());
        first.run = found.run.clone().or(discarded).unwrap_or(first.run);
        first.incremental(IncrementalRun {
            number: done.run,
            history: None,
            is_one_of_several: found.is_one_of_several,
        })
    }

    /// Refuses to lose or to double what the output holds. Nothing is written.
    pub async fn check_start_over(&self, found: &Found, planner: &mut Planner<'_>) -> Result<Replaced> {
        let replaced = replacement::check(self.job, &**self.committer, found.owner.as_ref(), planner).await?;
        let displaced = found.owner.as_ref().and_then(Owner::shown);
        if !loads::replaces_own_rows(&**self.committer, displaced, replaced).await? {
            self.check_rows_may_come_again(displaced).await?;
        }
        Ok(replaced)
    }

    /// Fails as `Superseded` if there was such a run, since the output then has another owner.
    async fn displace_unpublished(&self, found: &Found) -> Result<()> {
        let Some(owner) = found.owner.as_ref().filter(|owner| owner.is_unpublished()) else { return Ok(()) };
        staging::displace(&**self.committer, owner).await.and(Err(superseded()))
    }

    /// A first run that was discarded leaves its name to the next, and with that its journal.
    fn discarded<'a>(&self, owner: Option<&'a Owner>) -> Option<&'a Owner> {
        owner.filter(|owner| owner.is_discarded() && owner.incremental.is_some() && !self.starts_over())
    }

    fn output(&self) -> &Output {
        self.committer.output()
    }

    /// What a run that began now would find done, if every claim were finished, and its owner. Nothing is written.
    pub async fn dry_run(&self, found: &Found) -> Result<(Done, Owner)> {
        let Some(shown) = found.owner.as_ref().and_then(Owner::shown).filter(|owner| !self.starts_over_from(owner))
        else {
            let done = self.first_run(found).await?;
            return self.owner_of_new_history(found, &done).await.map(|first| (done, first));
        };
        let done = self.done_after(&self.output().run_of(shown)).await?;
        self.owner_after(shown, found, &done).map(|next| (done, next))
    }

    async fn done_after(&self, earlier: &RunLedger) -> Result<Done> {
        let pages = Pages::draft(earlier);
        let history = draft_history(earlier, &pages, self.output().writes_files()).await?;
        self.run_after(earlier, history, pages).await
    }

    /// What was done before the run that `ledger` holds, which is the job's own.
    pub async fn before_own_run(&self, ledger: &RunLedger) -> Result<Done> {
        let number = ledger.owner.incremental.map_or(1, |run| run.number);
        Ok(self.done(number, History::before(ledger).await?, Some(Pages::stored(ledger))))
    }

    pub fn starts_over(&self) -> bool {
        matches!(self.job.spec.output.if_exists, IfExists::Replace | IfExists::Append)
    }

    fn starts_over_from(&self, owner: &Owner) -> bool {
        self.starts_over() && owner.started_over_by.as_ref() != Some(&self.job.id.uid)
    }

    fn done(&self, run: u64, history: History, pages: Option<Pages>) -> Done {
        Done {
            run,
            cut_by: self.settings.of_cuts(),
            starts_over: self.job.spec.output.if_exists == IfExists::Replace && !history.has_commits,
            conflicts: sharing::conflicts(self.job, self.settings, self.output(), &history).into(),
            history: Arc::new(history),
            pages,
            ..Done::default()
        }
    }

    /// For a run that has nothing to go on from, or starts over from what it `found`.
    async fn first_run(&self, found: &Found) -> Result<Done> {
        if !self.starts_over() {
            self.committer.check_existing(None).await?;
            loads::check_not_replaced(&**self.committer, found.owner.as_ref()).await?;
            self.check_other_runs(found).await?;
        }
        // A run's number keeps its records apart from those of the runs that have the same name.
        let discarded = self.discarded(found.owner.as_ref());
        let last = found.owner.as_ref().filter(|_| found.run.is_some()).or(discarded).and_then(Owner::last_run);
        let pages = discarded.map(|owner| Pages::stored(&self.output().run_of(owner)));
        Ok(self.done(last.unwrap_or(0) + 1, History::default(), pages))
    }

    /// For a start over that removes no row of a table. `displaced` is the owner of the history that is given up.
    async fn check_rows_may_come_again(&self, displaced: Option<&Owner>) -> Result<()> {
        if self.output().writes_files() {
            return Ok(());
        }
        let earlier = displaced.map(|owner| self.output().run_of(owner));
        let have_key = match &earlier {
            Some(earlier) => commits::rows(earlier).await?.have_key,
            None => None,
        };
        if !self.committer.would_double(EarlierRows { have_key, are_coming: false }).await? {
            return Ok(());
        }
        if self.job.spec.output.if_exists != IfExists::Append {
            let message = format!(
                "`ifExists: Replace` reads all of the input again, but removes no row of {}; empty the table first, \
                 set onConflict and give the rows a unique key, or add them again with `ifExists: Append`",
                self.output().name
            );
            return Err(Error::new(Reason::OutputExists, message));
        }
        // Another job that shares the history would add its own rows again, too.
        let Some(earlier) = earlier else { return Ok(()) };
        let history = draft_history(&earlier, &Pages::draft(&earlier), false).await?;
        let other = history.authors.iter().find(|author| !author.is_named_as(&self.job.id));
        let Some(other) = other.filter(|_| !sharing::states_name(self.job)) else { return Ok(()) };
        let message = format!(
            "the history of {} also holds what {} mapped, and after a start over that would be added again; state \
             `incremental.name: default` if this is meant, or if no such job runs any more",
            self.output().name,
            other.who()
        );
        Err(Error::new(Reason::HistoryConflict, message))
    }

    async fn run_after(&self, earlier: &RunLedger, history: History, pages: Pages) -> Result<Done> {
        let number = match earlier.owner.incremental {
            Some(run) => run.number + 1,
            None => first_run_after(earlier.plan().await?.map_or(0, |plan| plan.summary.splits)),
        };
        let number = number.max(earlier.owner.discarded_run.map_or(0, |discarded| discarded + 1));
        match self.refusal(&earlier.owner) {
            None => {
                let Owner { job, settings, .. } = &*earlier.owner;
                let is_another_job = !job.has_name_of(&self.job.id) && !settings.has_input_of(self.settings);
                let done = Done {
                    changed_setting: settings.first_difference_in_reading(self.settings),
                    follows_another_job: is_another_job && !self.output().writes_files(),
                    ..self.done(number, history, Some(pages))
                };
                // A mark passes over the rows of every author.
                match done.first_conflict() {
                    Some(conflict) if done.history.mark.is_some() => Err(conflict.clone()),
                    _ => Ok(done),
                }
            }
            Some(refusal) if history.has_commits => Err(refusal),
            Some(_) => Ok(self.done(number, History::default(), None)),
        }
    }

    /// Why the job cannot add to what `owner` has committed.
    fn refusal(&self, owner: &Owner) -> Option<Error> {
        if owner.replaces() == Replaces::Partitions {
            return Some(
                self.refuse(owner, "it kept no record of the input of the other partitions. Choose another output"),
            );
        }
        if owner.is_in_place() && self.output().writes_files() {
            let why = "it rewrote the folder in place, and kept no record of the input that the records came from. Choose \
                       another output";
            return Some(self.refuse(owner, why));
        }
        let why: String = match owner.settings.first_lasting_difference(self.settings)?.as_str() {
            "input.files" | "input.custom" => "it had another kind of input. Choose another output".into(),
            "input.limit" => "it was a trial with `input.limit`. Choose another output".into(),
            "incremental.cursor" if owner.incremental.is_none() => {
                "it had no `incremental`, and so kept no cursor value. Choose another output".into()
            }
            "incremental.name" => {
                let message = format!(
                    "{} is a folder, which has one history, and {} gave that another `incremental.name`. State the \
                     same name (`default`, if it had none), or give this job a folder of its own",
                    self.output().name,
                    owner.who()
                );
                return Some(Error::new(Reason::HistoryConflict, message));
            }
            "input.database.url" => {
                "the input's host, port or database is different, in input.database.url or its Secret. Restore it"
                    .into()
            }
            field => format!("{field} is different. Restore it"),
        };
        let apart = if self.output().writes_files() { "" } else { ", give a separate job its own `incremental.name`" };
        Some(self.refuse(owner, &(why + apart)))
    }

    /// Refuses to begin a history in a table whose other runs have made the same rows.
    async fn check_other_runs(&self, found: &Found) -> Result<()> {
        let mapper = MapperDigest::of(&self.job.spec);
        for owner in self.output().ledger.owners().await? {
            let has_name = owner.job.has_name_of(&self.job.id);
            let may_have_mapper = owner.mapper.as_ref().is_none_or(|own| own.is_same(&mapper));
            let why = match owner.incremental {
                None if loads::is_told_by_inputs(&owner, self.settings) => continue,
                None if has_name || may_have_mapper && owner.settings.has_input_of(self.settings) => {
                    "it had no `incremental`, and so did not keep which input it read. If that was other input, give \
                     this job another name"
                }
                // Another job has begun this history meanwhile, and the claim will find that.
                Some(_) if found.run.as_ref() == Some(&owner.run) => continue,
                Some(_) if has_name && may_have_mapper && owner.settings.has_records_of(self.settings) => {
                    "it mapped this input under another `incremental.name`. State that one (`default`, if it had none)"
                }
                Some(_) if has_name && !sharing::states_name(self.job) && owner.settings.has_name_of(self.settings) => {
                    "it read another table, query or kind of input, which may hold the same records. If it did not, \
                     give this job an `incremental.name` of its own"
                }
                _ => continue,
            };
            let earlier = self.output().run_of(&owner);
            if has_commits(&earlier).await? {
                return Err(self.refuse(&earlier.owner, why));
            }
        }
        Ok(())
    }

    fn refuse(&self, owner: &Owner, why: &str) -> Error {
        let Output { name: output, start_over_advice: advice, .. } = self.output();
        let who = owner.who();
        Error::new(Reason::OutputExists, format!("cannot continue what {who} wrote to {output}: {why}, or {advice}"))
    }
}

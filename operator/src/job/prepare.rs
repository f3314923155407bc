//! From an admitted job to a plan in the ledger. It runs in the job's own task, beside every other job.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use jiff::Timestamp;
use mapjob_commit::PlanSummary;
use mapjob_model::spec::MapJobSpec;
use mapjob_model::{Result, Size, back_off};
use mapjob_resource::names;
use mapjob_scheduler::{Checkpoint, Delay};
use mapjob_task::{Run, Waiting};

use super::attach::{in_time, superseded};
use super::driver::{Attachment, Driver, PAUSE};
use super::execution::{Execution, RunSpec};
use crate::status::{self, PLANNED};

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

impl Execution<'_> {
    pub(super) async fn prepare(&mut self) -> Result<(Arc<Attachment>, Checkpoint, Vec<u16>)> {
        let (driver, planned) = (self.driver, status::holds(&self.status, PLANNED));
        self.attend(driver.clear_earlier_runs()).await?;
        let plans_in_pod = !planned && driver.context.config.plans_in_pod(&self.run_spec.spec);
        if plans_in_pod {
            self.plan_in_pod().await?;
        }
        // `planInPod` may have been turned off while a pod was at work.
        self.attend(driver.stop_planners().map(Ok)).await?;
        let (has_plan, mut failures) = (planned || plans_in_pod, 0);
        let (attached, stored, locations) = loop {
            self.follow_spec();
            let run_spec = self.run_spec.clone();
            if !has_plan && driver.context.config.plans_in_pod(&run_spec.spec) {
                return Box::pin(self.prepare()).await;
            }
            let mut pause = Duration::from_secs(1);
            // A snapshot taken now would grow old, and hold back the server's vacuum, for nothing.
            // An incremental run would fence the one before it, and miss what arrives until it is resumed.
            let plans_late = run_spec.spec.needs_snapshot() || run_spec.spec.incremental.is_some();
            if has_plan || !(run_spec.spec.suspend && plans_late) {
                match self.attend(driver.open(&run_spec, has_plan, &self.waiting.clone())).await {
                    Ok(opened) => break opened,
                    Err(error) if error.is_transient() => self.delay = Some(Delay::Stalled(error)),
                    Err(error) => return Err(error),
                }
                self.check_deadlines()?;
                failures += 1;
                pause = back_off(failures).min(LONGEST_PAUSE);
            }
            let edited = tokio::time::timeout(pause, driver.latest.until(|job| job.generation != run_spec.generation));
            self.attend(async { Ok(edited.await) }).await?.ok();
        };
        self.delay = None;

        let (plan, inherited) = (attached.run.plan(), attached.run.inherited());
        if !planned {
            for note in &plan.notes {
                driver.announce_planning_note(note);
            }
            for warning in plan.increment.iter().flat_map(|increment| &increment.warnings) {
                driver.announce_planning_warning(warning);
            }
            // A CronMapJob's jobs are meant to be new each time.
            if let Some(warning) =
                self.run_spec.spec.warning_about_ttl().filter(|_| driver.latest.get().cron_uid.is_none())
            {
                driver.announce_planning_warning(&warning);
            }
            self.status.incremental = plan.increment.as_ref().map(|increment| increment.status.clone());
            let mut message = summary(&self.run_spec.spec, plan, inherited.committed.len());
            message.extend(attached.run.removes().map(|removes| format!("; removes {removes}")));
            status::planned(&mut self.status, &message, Timestamp::now());
        }
        let state = stored.unwrap_or_else(|| {
            let mut state = Checkpoint::new(inherited.committed.clone(), inherited.counters.clone());
            state.counters.local_splits = self.status.counters.local_splits.min(state.committed.len().into());
            state.split_times = self.status.split_times.clone();
            state.failures = self.status.failures.clone();
            state
        });
        Ok((attached, state, locations))
    }
}

impl Driver {
    /// Their pods are about to be fenced, but would still count against `parallelism` and a quota.
    async fn clear_earlier_runs(&self) -> Result<()> {
        let id = self.latest.get().id.clone();
        let earlier = format!("{}!={}", names::RERUN_LABEL, id.rerun);
        loop {
            let mut pods = self.mailbox.pods();
            pods.retain(|pod| pod.rerun != id.rerun && !pod.worker.attempts.is_empty());
            if pods.iter().any(|pod| pod.worker.due_at.is_none()) {
                self.context.api.delete_pods(&id, &[&earlier, names::SPLIT_LABEL], &[]).await.ok();
            }
            if !pods.iter().any(|pod| pod.worker.is_active(Timestamp::now())) {
                return Ok(());
            }
            tokio::time::sleep(PAUSE / 2).await;
        }
    }

    /// A run that was `planned` before only attaches: opening anew could take the output back from a later job.
    async fn open(
        &self,
        run_spec: &RunSpec,
        planned: bool,
        waiting: &Waiting,
    ) -> Result<(Arc<Attachment>, Option<Checkpoint>, Vec<u16>)> {
        let attached = if planned {
            let attached = self.attach(&run_spec.id, &run_spec.spec).await?;
            attached.filter(|attached| attached.run.rerun() == run_spec.id.rerun).ok_or_else(superseded)?
        } else {
            run_spec.blueprint(self).check()?;
            let job = self.load_job(&run_spec.id, &run_spec.spec).await?;
            let snapshot =
                if run_spec.spec.needs_snapshot() { Some(self.take_snapshot(run_spec).await?) } else { None };
            let started = Instant::now();
            let run = mapjob_task::open_run(&job, snapshot.as_deref(), waiting).await?;
            self.context.metrics.planning_seconds.observe(started.elapsed().as_secs_f64());
            self.keep(job, run)
        };
        let stored = in_time(&run_spec.spec, attached.run.load_checkpoint()).await?;
        let locations = number_locations(&attached.run, &run_spec.spec).await?;
        Ok((attached, stored.as_deref().map(Checkpoint::decode).transpose()?, locations))
    }
}

/// For [`mapjob_scheduler::JobInProgress::set_locations`]. It is empty if no pod could be given a split far from it.
async fn number_locations(run: &Run, spec: &MapJobSpec) -> Result<Vec<u16>> {
    let has_hints =
        !spec.input.locality.is_empty() || spec.input.contract().runs_a_program() && spec.splits_per_pod > 1;
    if run.is_closed() || !spec.reuses_pods() && !has_hints {
        return Ok(Vec::new());
    }
    let (mut known, mut numbers) = (BTreeMap::from([(Vec::new(), 0)]), Vec::new());
    for split in 0..run.plan().splits {
        let next = u16::try_from(known.len()).unwrap_or(u16::MAX);
        numbers.push(*known.entry(in_time(spec, run.split(split)).await?.locations).or_insert(next));
    }
    Ok(numbers)
}

fn summary(spec: &MapJobSpec, plan: &PlanSummary, inherited: u32) -> String {
    let count = |number: u64, noun| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let splits = count(plan.splits.into(), "split");
    let incremental = plan.increment.as_ref().map(|increment| &increment.status);
    let mut text = match plan.files {
        // A split with no length weighs 1.
        _ if spec.input.contract().runs_a_program() && plan.weight == u64::from(plan.splits) => splits,
        _ if spec.input.contract().runs_a_program() || incremental.is_some_and(|status| status.files.is_some()) => {
            format!("{splits}, {} in all", Size(plan.weight).rounded())
        }
        0 => format!("{splits} of about {} in all", count(plan.weight, "row")),
        files => format!("{splits} of {}, {} in all", count(files, "file"), Size(plan.weight).rounded()),
    };
    text.extend(incremental.map(|status| format!("; {status}")));
    if plan.passed_over > 0 {
        text += &format!("; hidden names and folder markers passed over: {}", plan.passed_over);
    }
    if inherited > 0 {
        text += &format!("; committed before: {}", count(inherited.into(), "split"));
    }
    text
}

//! Planning by a pod, for an input that the operator must not or cannot reach.
//!
//! The pod claims the output and stores the plan as the operator would, and the ledger alone says whether it has. All
//! that is known of earlier tries is in the pods themselves, so a new operator goes on where the last one stopped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mapjob_model::task::{Heartbeat, JobId};
use mapjob_model::{Error, Reason, Result, Retry, Warning, abridge, back_off, clip_end};
use mapjob_scheduler::{Delay, MOST_INTERRUPTIONS, WorkerState};
use mapjob_task::Run;

use super::attach::in_time;
use super::driver::{Driver, PAUSE};
use super::execution::{Execution, RunSpec, TICK};
use crate::observe::{PodView, explain_warning};
use crate::pod::planner_name;

/// After this long, and as often again, the Events of a pod that has not started are asked why.
const SLOW_START: Duration = Duration::from_secs(10);
/// How long a job that ends waits for its planning pod to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

enum Step {
    Wait(Option<Delay>),
    Done(Result<()>),
}

struct Planning {
    /// The highest number that a pod has had.
    latest: u32,
    /// When the latest pod was asked for, until the watch shows it.
    created_at: Option<Instant>,
    interruptions: u32,
    /// The pod that is being waited for.
    current: Option<Watched>,
    start_at: Instant,
}

struct Watched {
    pod: Arc<PodView>,
    heard_at: Option<Instant>,
    inspect_at: Instant,
    delay: Option<Delay>,
}

impl Execution<'_> {
    /// Returns once the ledger holds this run's plan.
    pub(super) async fn plan_in_pod(&mut self) -> Result<()> {
        let (driver, started) = (self.driver, Instant::now());
        let mut planning = Planning { latest: 0, created_at: None, interruptions: 0, current: None, start_at: started };
        driver.mailbox.subscribe();
        loop {
            self.follow_spec();
            let (run_spec, mut pause) = (self.run_spec.clone(), TICK);
            match self.attend(planning.step(driver, &run_spec)).await {
                Ok(Step::Wait(delay)) => self.delay = delay,
                Ok(Step::Done(verdict)) => {
                    driver.context.metrics.planning_seconds.observe(started.elapsed().as_secs_f64());
                    return verdict;
                }
                Err(error) if error.is_transient() => (self.delay, pause) = (Some(Delay::Stalled(error)), PAUSE),
                Err(error) => return Err(error),
            }
            self.show();
            self.check_deadlines()?;
            tokio::time::sleep(pause).await;
        }
    }
}

impl Planning {
    async fn step(&mut self, driver: &Driver, run_spec: &RunSpec) -> Result<Step> {
        // It tells of a pod that has come and gone since the last look. Any other in it is among the pods read after it.
        let mut news = driver.mailbox.take_news();
        let (mut pods, now) = (driver.planners(), Timestamp::now());
        let is_own = |pod: &PodView| pod.rerun == run_spec.id.rerun;
        let seen = pods.iter().chain(news.pods.values().map(|(pod, _)| pod));
        if let Some(highest) = seen.filter(|pod| is_own(pod)).filter_map(|pod| pod.planner).max()
            && highest >= self.latest
        {
            (self.latest, self.created_at) = (highest, None);
        }
        let live = pods.iter().find(|pod| is_live(pod, now)).cloned();
        // An edit may have mended what a pod failed on or waits for, so only one that advances is left to go on.
        let is_stalled = self.current.as_ref().is_some_and(|current| matches!(current.delay, Some(Delay::Stalled(_))));
        for pod in pods.extract_if(.., |pod| {
            let advances = pod.worker.state == WorkerState::Running && !is_stalled;
            let is_edited = pod.worker.generation < run_spec.generation && !advances;
            !is_own(pod) || is_edited || run_spec.spec.suspend && is_live(pod, now)
        }) {
            driver.delete_planner(&pod).await;
        }
        if let Some(pod) = live {
            let heartbeat = news.heartbeats.remove(&pod.name).map(|(_, heartbeat)| heartbeat);
            return Ok(Step::Wait(self.watch(driver, run_spec, pod, heartbeat).await));
        }
        if self.created_at.is_some_and(|at| at.elapsed() < SLOW_START) {
            return Ok(Step::Wait(None));
        }
        let failures: Vec<_> = pods.iter().filter_map(|pod| failure_of(pod)).collect();
        let delay = failures
            .last()
            .map(|error| Delay::Input(Warning::new("BackOff", format!("waiting to plan again: {error}"))));
        if let Some(ended) = self.current.take() {
            let has_failed = pods.iter().any(|pod| pod.name == ended.pod.name && failure_of(pod).is_some());
            let was_edited = ended.pod.worker.generation < run_spec.generation;
            self.interruptions += u32::from(!has_failed && !was_edited);
            self.start_at = Instant::now() + if has_failed { back_off(failures.len() as u32) } else { Duration::ZERO };
        } else if run_spec.spec.suspend || Instant::now() < self.start_at {
            return Ok(Step::Wait(delay));
        }
        if driver.find_plan(run_spec).await? {
            for pod in &pods {
                driver.delete_planner(pod).await;
            }
            return Ok(Step::Done(Ok(())));
        }
        if let Some(error) = self.verdict(&failures, run_spec) {
            return Ok(Step::Done(Err(error)));
        }
        if !run_spec.spec.suspend && Instant::now() >= self.start_at {
            self.start(driver, run_spec).await?;
        }
        Ok(Step::Wait(delay))
    }

    /// The error that ends the job, if no further pod is to be started.
    fn verdict(&self, failures: &[Error], run_spec: &RunSpec) -> Option<Error> {
        let is_final = |last: &&Error| !last.is_transient() || failures.len() as u32 >= run_spec.spec.max_attempts;
        failures.last().filter(is_final).cloned().or_else(|| {
            let message = format!("the planning pod was interrupted more than {MOST_INTERRUPTIONS} times");
            (self.interruptions > MOST_INTERRUPTIONS).then(|| Error::new(Reason::TooManyInterruptions, message))
        })
    }

    async fn start(&mut self, driver: &Driver, run_spec: &RunSpec) -> Result<()> {
        let blueprint = run_spec.blueprint(driver);
        blueprint.check()?;
        let snapshot = if run_spec.spec.needs_snapshot() { Some(driver.take_snapshot(run_spec).await?) } else { None };
        // A pod that the watch has not shown may still exist, and asking for it again is harmless.
        let number = self.latest + u32::from(self.created_at.is_none());
        driver.context.api.create_pod(&run_spec.id.namespace, blueprint.planner(number, snapshot)?).await?;
        (self.latest, self.created_at) = (number, Some(Instant::now()));
        Ok(())
    }

    /// Tells why a pod that has not ended takes long, and deletes one that has fallen silent.
    async fn watch(
        &mut self,
        driver: &Driver,
        run_spec: &RunSpec,
        pod: Arc<PodView>,
        heartbeat: Option<Heartbeat>,
    ) -> Option<Delay> {
        let known = self.current.take().filter(|known| known.pod.token_hash == pod.token_hash);
        let first =
            || Watched { pod: pod.clone(), heard_at: None, inspect_at: Instant::now() + SLOW_START, delay: None };
        let watched = self.current.insert(known.unwrap_or_else(first));
        let about_pod = |error: Error| Delay::Stalled(error.about(format_args!("pod {}", pod.name)));
        match &pod.worker.state {
            WorkerState::Queued => return Some(Delay::Queued),
            WorkerState::Blocked(error) => return Some(about_pod(error.clone())),
            WorkerState::Starting if watched.inspect_at <= Instant::now() => {
                watched.inspect_at = Instant::now() + SLOW_START;
                watched.delay = driver.warning_about(&pod).await.map(about_pod);
            }
            WorkerState::Starting | WorkerState::Ended(_) => {}
            WorkerState::Running => {
                if let Some(heartbeat) = heartbeat {
                    let fit = |wait: Warning| Warning::new(clip_end(&wait.reason, 100), abridge(&wait.message, 1400));
                    watched.heard_at = Some(Instant::now());
                    watched.delay =
                        heartbeat.outage().map(Delay::Stalled).or(heartbeat.waiting.map(fit).map(Delay::Input));
                } else if watched.heard_at.is_none() {
                    watched.delay = None;
                }
                let timeout = run_spec.blueprint(driver).settings().heartbeat_timeout;
                if watched.heard_at.zip(timeout).is_some_and(|(heard, timeout)| heard.elapsed() > timeout) {
                    driver.delete_planner(&pod).await;
                }
                let is_slow = Instant::now() > watched.inspect_at + SLOW_START;
                return watched.delay.clone().or(is_slow.then_some(Delay::Planning));
            }
        }
        watched.delay.clone()
    }
}

/// Whether the pod may yet write to the ledger.
fn is_live(pod: &PodView, now: Timestamp) -> bool {
    pod.worker.is_active(now) && !matches!(pod.worker.state, WorkerState::Ended(_))
}

/// What an ended pod is to be blamed for, should the ledger have no plan. The cluster's own doings are not counted.
fn failure_of(pod: &PodView) -> Option<Error> {
    let WorkerState::Ended(ending) = &pod.worker.state else { return None };
    let mut error = Some(ending.error.clone()).filter(|error| error.reason.retry() != Retry::Free)?;
    if pod.has_succeeded && error.reason == Reason::PodFailed {
        error.message = "it stored a plan, and the operator does not find it; both must reach the same output".into();
    }
    Some(if error.reason == Reason::InvalidSpec { error } else { error.about(format_args!("pod {}", pod.name)) })
}

impl Driver {
    /// In the order of their numbers. A copy that someone made to debug has another name.
    pub(super) fn planners(&self) -> Vec<Arc<PodView>> {
        let (mut pods, id) = (self.mailbox.pods(), self.latest.get().id.clone());
        let name_of = |pod: &PodView| Some(planner_name(&JobId { rerun: pod.rerun, ..id.clone() }, pod.planner?));
        pods.retain(|pod| name_of(pod).is_some_and(|name| name == pod.name));
        pods.sort_by_key(|pod| pod.planner);
        pods
    }

    async fn delete_planner(&self, pod: &PodView) {
        if pod.worker.due_at.is_none() {
            self.context.api.delete_pod(&self.latest.get().id.namespace, &pod.name).await.ok();
        }
    }

    /// A planning pod that has not claimed the output yet cannot be fenced, so a job waits for it before it ends.
    pub(super) async fn stop_planners(&self) {
        let started = Instant::now();
        while started.elapsed() < STOP_TIMEOUT {
            let mut pods = self.planners();
            pods.retain(|pod| is_live(pod, Timestamp::now()));
            if pods.is_empty() {
                return;
            }
            for pod in pods {
                self.delete_planner(&pod).await;
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// Attaches, if this run's plan is in the ledger. It also shows that the operator can reach the output.
    async fn find_plan(&self, RunSpec { id, spec, .. }: &RunSpec) -> Result<bool> {
        let job = self.load_job(id, spec).await?;
        let found = in_time(spec, Run::find(&job)).await?;
        let planned = found.filter(|run| run.rerun() == id.rerun && (run.has_started() || run.is_closed()));
        Ok(planned.map(|run| self.keep(job, run)).is_some())
    }

    async fn warning_about(&self, pod: &PodView) -> Option<Error> {
        let (api, id) = (&self.context.api, self.latest.get().id.clone());
        let uid = api.pod_uid(&id, &pod.name).await.ok()??;
        Some(explain_warning(&api.pod_warning(&id.namespace, &uid).await.ok()??))
    }
}

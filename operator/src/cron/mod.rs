//! CronMapJobs. One loop looks at all of them, by what the watches have shown. Where something seems due, it reads the
//! CronMapJob and its jobs from the API server, and decides again on those: a stale cache can cost only requests.

mod apply;
mod decide;
mod missed;
mod status;
mod view;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use jiff::Timestamp;
use kube::api::DynamicObject;
use kube::runtime::watcher::{self, Event};
use mapjob_resource::{CRON_CRD_NAME, cron_resource};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use self::view::CronView;
use crate::context::Context;
use crate::watch::{scoped_api, scopes, watcher_config};

const TICK: Duration = Duration::from_millis(500);
/// The pause after a look that failed, or that changed nothing.
const BACK_OFF: Duration = Duration::from_secs(5);
const REMINDER_GAP: Duration = Duration::from_secs(600);

/// By uid.
type Crons = Mutex<HashMap<String, Arc<CronView>>>;

/// Runs every schedule. Dropping the future ends that.
pub async fn run_schedules(context: Arc<Context>) {
    let crons = Crons::default();
    let watches = join_all(scopes(&context).into_iter().map(|namespace| watch(&context, namespace, &crons)));
    tokio::join!(watches, tick(&context, &crons));
}

async fn tick(context: &Arc<Context>, crons: &Crons) {
    // The CronMapJobs that are being looked at, or that rest after a look.
    let (mut busy, mut looks) = (HashMap::new(), JoinSet::new());
    loop {
        sleep(TICK).await;
        while let Some(ended) = looks.try_join_next_with_id() {
            busy.retain(|_, task| *task != ended.as_ref().map_or_else(|panic| panic.id(), |(task, ())| *task));
        }
        let (crons, now): (Vec<_>, _) = (crons.lock().unwrap().values().cloned().collect(), Timestamp::now());
        context.metrics.set_schedules(crons.iter().map(|cron| status::state(&cron.status)));
        if crons.is_empty() {
            continue;
        }
        let mut jobs = HashMap::<_, Vec<_>>::new();
        for job in context.registry.jobs() {
            if let Some(uid) = &job.cron_uid {
                jobs.entry((job.id.namespace.clone(), uid.clone())).or_default().push(job);
            }
        }
        for cron in crons {
            let jobs = jobs.remove(&(cron.namespace().to_owned(), cron.uid().to_owned())).unwrap_or_default();
            if !busy.contains_key(cron.uid()) && !decide::is_settled(&cron, &jobs, now) {
                let (context, uid) = (context.clone(), cron.uid().to_owned());
                let look = async move {
                    if !apply::reconcile(&context, &cron).await {
                        sleep(BACK_OFF).await;
                    }
                };
                busy.insert(uid, looks.spawn(look).id());
            }
        }
    }
}

async fn watch(context: &Context, namespace: Option<&str>, crons: &Crons) {
    let config = watcher_config(context.config.job_selector.as_deref().unwrap_or_default());
    let events = watcher::watcher(scoped_api::<DynamicObject>(context, namespace, &cron_resource()), config);
    let (mut events, mut listed, mut remind_at) = (std::pin::pin!(events), HashMap::new(), Instant::now());
    let entry = |object| {
        let cron = CronView::from(object);
        (cron.uid().to_owned(), Arc::new(cron))
    };
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => listed.extend([entry(object)]),
            Ok(Event::InitDone) => {
                let mut crons = crons.lock().unwrap();
                crons.retain(|_, cron| namespace.is_some_and(|namespace| cron.namespace() != namespace));
                crons.extend(listed.drain());
            }
            Ok(Event::Apply(object)) => crons.lock().unwrap().extend([entry(object)]),
            Ok(Event::Delete(object)) => drop(crons.lock().unwrap().remove(&object.metadata.uid.unwrap_or_default())),
            Err(error) if is_not_found(&error) => {
                if remind_at <= Instant::now() {
                    remind_at = Instant::now() + REMINDER_GAP;
                    tracing::warn!(
                        "the cluster has no CronMapJob CRD, so only MapJobs are served; to add it, run \
                         `kubectl apply --server-side -f crds/{CRON_CRD_NAME}.yaml`, or set the chart's crds.install"
                    );
                }
                sleep(BACK_OFF).await;
            }
            Err(error) => {
                context.metrics.watch_errors.inc();
                tracing::warn!(%error, "cannot watch cronmapjobs; if this lasts, check the chart's RBAC");
                sleep(BACK_OFF).await;
            }
        }
    }
}

fn is_not_found(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    matches!(error, InitialListFailed(kube::Error::Api(refusal)) | WatchStartFailed(kube::Error::Api(refusal)) if refusal.code == 404)
}

//! The shared watches. They fill the registry, and start and end one task for each MapJob.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{Stream, StreamExt};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use mapjob_resource::{MapJob, names};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::context::Context;
use crate::job;
use crate::observe::{JobView, PodObject, PodView};

/// A watch that goes silent is reopened a few seconds after this.
const WATCH_SECONDS: u32 = 25;
const PAGE_SIZE: u32 = 200;

/// Runs every job. Dropping the future ends them all, and leaves their pods running.
pub async fn run_jobs(context: Arc<Context>) {
    context.registry.clear();
    join_all(scopes(&context).into_iter().map(async |namespace| {
        let (listed, pods_listed) = oneshot::channel();
        tokio::join!(watch_pods(&context, namespace, listed), async {
            // A job that did not know its pods would start them again.
            pods_listed.await.ok();
            watch_jobs(&context, namespace).await;
        });
    }))
    .await;
}

async fn watch_pods(context: &Context, namespace: Option<&str>, listed: oneshot::Sender<()>) {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Pod"));
    let mut events = std::pin::pin!(events::<PodObject>(context, namespace, resource, names::JOB_UID_LABEL));
    let (registry, mut listed, mut seen) = (&context.registry, Some(listed), HashSet::new());
    while let Some(event) = events.next().await {
        let listing = matches!(event, Event::InitApply(_));
        match event {
            Event::Init => seen.clear(),
            Event::InitApply(pod) | Event::Apply(pod) => {
                let Some((key, pod)) = PodView::of(pod) else { continue };
                if listing {
                    seen.insert((key.clone(), pod.name.clone()));
                }
                registry.put_pod(key, pod);
            }
            Event::InitDone => {
                let seen = std::mem::take(&mut seen);
                for (key, pod) in registry.pods(namespace) {
                    if !seen.contains(&(key.clone(), pod.name.clone())) {
                        registry.remove_pod(&key, Arc::unwrap_or_clone(pod));
                    }
                }
                if let Some(listed) = listed.take() {
                    listed.send(()).ok();
                }
            }
            Event::Delete(pod) => {
                let Some((key, pod)) = PodView::of(pod) else { continue };
                registry.remove_pod(&key, pod);
            }
        }
    }
}

async fn watch_jobs(context: &Arc<Context>, namespace: Option<&str>) {
    let selector = context.config.job_selector.as_deref().unwrap_or_default();
    let resource = ApiResource::erase::<MapJob>(&());
    let mut events = std::pin::pin!(events::<DynamicObject>(context, namespace, resource, selector));
    let (mut tasks, mut seen) = (HashMap::new(), HashSet::new());
    let key_of = |job: &DynamicObject| {
        (job.metadata.namespace.clone().unwrap_or_default(), job.metadata.uid.clone().unwrap_or_default())
    };
    // Tasks start once a listing is whole, since a job may wait for one that is listed after it.
    let mut unstarted = HashMap::new();
    while let Some(event) = events.next().await {
        let is_listing = matches!(event, Event::Init | Event::InitApply(_));
        let gone = match event {
            Event::InitApply(job) | Event::Apply(job) => {
                let key = key_of(&job);
                seen.insert(key.clone());
                unstarted.extend(context.registry.put_job(key.clone(), JobView::from(job)).map(|new| (key, new)));
                Vec::new()
            }
            Event::Init => {
                seen.clear();
                Vec::new()
            }
            Event::InitDone => {
                tasks.keys().chain(unstarted.keys()).filter(|key| !seen.contains(*key)).cloned().collect()
            }
            Event::Delete(job) => vec![key_of(&job)],
        };
        for key in gone {
            tasks.remove(&key);
            unstarted.remove(&key);
            seen.remove(&key);
            context.registry.remove_job(&key);
        }
        if !is_listing {
            for (key, (latest, mailbox)) in unstarted.drain() {
                tasks.insert(key, AbortOnDropHandle::new(tokio::spawn(job::drive(context.clone(), latest, mailbox))));
            }
        }
    }
}

/// The namespaces to watch, one by one. `None` is all.
pub fn scopes(context: &Context) -> Vec<Option<&str>> {
    let listed = &context.config.namespaces;
    if listed.is_empty() { vec![None] } else { listed.iter().map(|name| Some(name.as_str())).collect() }
}

pub fn scoped_api<K>(context: &Context, namespace: Option<&str>, resource: &ApiResource) -> kube::Api<K>
where
    K: kube::Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
{
    let client = context.api.watches.clone();
    match namespace {
        Some(namespace) => kube::Api::namespaced_with(client, namespace, resource),
        None => kube::Api::all_with(client, resource),
    }
}

pub fn watcher_config(selector: &str) -> watcher::Config {
    watcher::Config::default().labels(selector).timeout(WATCH_SECONDS).page_size(PAGE_SIZE)
}

/// An endless watch that logs its errors, and pauses after each.
fn events<'a, K>(
    context: &'a Context,
    namespace: Option<&str>,
    resource: ApiResource,
    selector: &str,
) -> impl Stream<Item = Event<K>> + use<'a, K>
where
    K: kube::Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
    K: Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    watcher::watcher(scoped_api(context, namespace, &resource), watcher_config(selector)).filter_map(move |event| {
        let plural = resource.plural.clone();
        async move {
            if let Err(error) = &event {
                context.metrics.watch_errors.inc();
                tracing::warn!(%error, "cannot watch {plural}; if this lasts, check the chart's CRD and RBAC");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            event.ok()
        }
    })
}

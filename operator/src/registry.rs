//! Where the watches and the heartbeat server leave news for the jobs' tasks.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mapjob_model::status::Phase;
use mapjob_model::task::{Directive, Heartbeat};
use mapjob_scheduler::WorkerState;
use tokio::sync::{Notify, oneshot, watch};

use crate::observe::{JobView, PodView};

/// A job's namespace and uid. With the namespace in it, a label on another tenant's pod reaches no job.
pub type JobKey = (String, String);

#[derive(Default)]
pub struct Registry {
    entries: Mutex<HashMap<JobKey, Entry>>,
    /// By namespace and name.
    named: Mutex<HashMap<(String, String), Latest>>,
}

/// Pods may be seen before their job, and after it.
#[derive(Default)]
struct Entry {
    job: Option<Latest>,
    mailbox: Arc<Mailbox>,
}

/// The newest known version of a job, from the watch or from the answer to a write.
#[derive(Clone)]
pub struct Latest(watch::Sender<Arc<JobView>>);

/// A job's pods, and what has changed among them. News of one pod replaces older news, so it cannot pile up.
#[derive(Default)]
pub struct Mailbox {
    mail: Mutex<Mail>,
    pub bell: Notify,
}

#[derive(Default)]
struct Mail {
    pods: HashMap<String, Arc<PodView>>,
    /// `None` while no one reads it.
    news: Option<News>,
    /// The latest question of each reused pod, with the turn that it ends.
    questions: Questions<u32, Directive>,
    /// Where each pod waits for its share of the rate, with the number of its report.
    reports: Questions<u64, f64>,
}

/// Where the parts of the reply to a heartbeat will come.
#[derive(Default)]
pub struct Awaited {
    pub directive: Option<oneshot::Receiver<Directive>>,
    pub share: Option<oneshot::Receiver<f64>>,
}

#[derive(Default)]
pub struct News {
    /// By name, with whether the pod is gone.
    pub pods: HashMap<String, (Arc<PodView>, bool)>,
    pub heartbeats: HashMap<String, (Arc<PodView>, Heartbeat)>,
}

impl Registry {
    /// Returns what a task for the job needs, if the job is new.
    pub fn put_job(&self, key: JobKey, job: JobView) -> Option<(Latest, Arc<Mailbox>)> {
        let mut entries = self.entries.lock().unwrap();
        let entry = entries.entry(key).or_default();
        if let Some(latest) = &entry.job {
            latest.offer(job);
            return None;
        }
        let name = (job.id.namespace.clone(), job.id.name.clone());
        let latest = entry.job.insert(Latest(watch::Sender::new(Arc::new(job))));
        self.named.lock().unwrap().insert(name, latest.clone());
        Some((latest.clone(), entry.mailbox.clone()))
    }

    pub fn remove_job(&self, key: &JobKey) {
        self.change(key, |entry| {
            if let Some(job) = entry.job.take().map(|latest| latest.get()) {
                let name = (job.id.namespace.clone(), job.id.name.clone());
                let mut named = self.named.lock().unwrap();
                // A later job may have taken the name.
                if named.get(&name).is_some_and(|holder| holder.get().id.uid == job.id.uid) {
                    named.remove(&name);
                }
            }
            entry.mailbox.unsubscribe();
        });
    }

    pub fn put_pod(&self, key: JobKey, pod: PodView) {
        self.entries.lock().unwrap().entry(key).or_default().mailbox.put(pod, false);
    }

    pub fn remove_pod(&self, key: &JobKey, pod: PodView) {
        self.change(key, |entry| entry.mailbox.put(pod, true));
    }

    /// Every pod of a namespace, or of all.
    pub fn pods(&self, namespace: Option<&str>) -> Vec<(JobKey, Arc<PodView>)> {
        let entries = self.entries.lock().unwrap();
        let entries = entries.iter().filter(|(key, _)| namespace.is_none_or(|namespace| key.0 == namespace));
        entries.flat_map(|(key, entry)| entry.mailbox.pods().into_iter().map(|pod| (key.clone(), pod))).collect()
    }

    pub fn jobs(&self) -> Vec<Arc<JobView>> {
        self.entries.lock().unwrap().values().filter_map(|entry| Some(entry.job.as_ref()?.get())).collect()
    }

    pub fn job_named(&self, namespace: &str, name: &str) -> Option<Arc<JobView>> {
        self.named.lock().unwrap().get(&(namespace.into(), name.into())).map(Latest::get)
    }

    /// Whether the job has succeeded, and one that waits for it has yet to store that. Its TTL waits until then.
    pub fn is_success_awaited(&self, job: &JobView) -> bool {
        let awaits = |other: &Arc<JobView>| {
            other.id.namespace == job.id.namespace && other.awaited().any(|name| *name == job.id.name)
        };
        job.status.phase == Phase::Succeeded && self.jobs().iter().any(awaits)
    }

    pub fn mailbox(&self, key: &JobKey) -> Option<Arc<Mailbox>> {
        Some(self.entries.lock().unwrap().get(key)?.mailbox.clone())
    }

    pub fn clear(&self) {
        self.entries.lock().unwrap().clear();
        self.named.lock().unwrap().clear();
    }

    fn change(&self, key: &JobKey, change: impl FnOnce(&mut Entry)) {
        let mut entries = self.entries.lock().unwrap();
        let Some(entry) = entries.get_mut(key) else { return };
        change(entry);
        if entry.job.is_none() && entry.mailbox.mail.lock().unwrap().pods.is_empty() {
            entries.remove(key);
        }
    }
}

impl Latest {
    pub fn get(&self) -> Arc<JobView> {
        self.0.borrow().clone()
    }

    pub fn offer(&self, job: JobView) {
        self.0.send_if_modified(|known| {
            let newer = job.id.uid == known.id.uid
                && job.resource_version != known.resource_version
                && !job.is_older_than(known);
            if newer {
                *known = Arc::new(job);
            }
            newer
        });
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<JobView>> {
        self.0.subscribe()
    }

    pub async fn until(&self, test: impl Fn(&JobView) -> bool) {
        // It fails only without a sender, and `self` is one.
        self.subscribe().wait_for(|job| test(job)).await.ok();
    }
}

impl Mailbox {
    pub fn pods(&self) -> Vec<Arc<PodView>> {
        self.mail.lock().unwrap().pods.values().cloned().collect()
    }

    pub fn pod(&self, name: &str) -> Option<Arc<PodView>> {
        self.mail.lock().unwrap().pods.get(name).cloned()
    }

    /// Starts collecting news, with every present pod as the first.
    pub fn subscribe(&self) {
        let mut mail = self.mail.lock().unwrap();
        let pods = mail.pods.iter().map(|(name, pod)| (name.clone(), (pod.clone(), false))).collect();
        mail.news = Some(News { pods, ..News::default() });
    }

    pub fn unsubscribe(&self) {
        self.mail.lock().unwrap().news = None;
    }

    pub fn take_news(&self) -> News {
        self.mail.lock().unwrap().news.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Nothing is awaited unless the pod asks for something, and someone reads the news.
    pub fn put_heartbeat(&self, pod: Arc<PodView>, heartbeat: Heartbeat) -> Awaited {
        let mut mail = self.mail.lock().unwrap();
        let (name, turn, rate) = (pod.name.clone(), heartbeat.turn, heartbeat.rate);
        let Some(news) = &mut mail.news else { return Awaited::default() };
        news.heartbeats.insert(name.clone(), (pod, heartbeat));
        self.bell.notify_one();
        if !mail.pods.contains_key(&name) {
            return Awaited::default();
        }
        Awaited {
            directive: turn.filter(|turn| turn.is_over).map(|turn| ask(&mut mail.questions, &name, turn.number)),
            share: rate.map(|report| ask(&mut mail.reports, &name, report.number)),
        }
    }

    pub fn answer(&self, pod: &str, turn: u32, directive: Directive) {
        reply(&mut self.mail.lock().unwrap().questions, pod, turn, directive);
    }

    pub fn grant(&self, pod: &str, number: u64, share: f64) {
        reply(&mut self.mail.lock().unwrap().reports, pod, number, share);
    }

    fn put(&self, mut pod: PodView, gone: bool) {
        let mut mail = self.mail.lock().unwrap();
        let known = mail.pods.remove(&pod.name);
        // Deleting a pod that has already failed does not make its failure an interruption.
        if let Some(known) = &known
            && known.token_hash == pod.token_hash
            && matches!(known.worker.state, WorkerState::Ended(_))
        {
            pod.worker.state = known.worker.state.clone();
        }
        let (changed, pod) = (gone || known.as_deref() != Some(&pod), Arc::new(pod));
        if gone {
            mail.questions.remove(&pod.name);
            mail.reports.remove(&pod.name);
        } else {
            mail.pods.insert(pod.name.clone(), pod.clone());
        }
        if changed {
            if let Some(news) = &mut mail.news {
                news.pods.insert(pod.name.clone(), (pod, gone));
            }
            self.bell.notify_one();
        }
    }
}

type Questions<N, T> = HashMap<String, (N, oneshot::Sender<T>)>;

fn ask<N, T>(questions: &mut Questions<N, T>, pod: &str, number: N) -> oneshot::Receiver<T> {
    let (answer, question) = oneshot::channel();
    questions.insert(pod.into(), (number, answer));
    question
}

/// An answer that finds no question of its number is dropped, since the pod will ask again.
fn reply<N: PartialEq, T>(questions: &mut Questions<N, T>, pod: &str, number: N, value: T) {
    if questions.get(pod).is_some_and(|(asked, _)| *asked == number)
        && let Some((_, answer)) = questions.remove(pod)
    {
        answer.send(value).ok();
    }
}

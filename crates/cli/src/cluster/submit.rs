//! Applying a file of jobs, and whatever else it holds.

use std::collections::BTreeSet;
use std::path::Path;

use kube::ResourceExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::discovery::{Scope, pinned_kind};
use mapjob_model::spec::MapJobSpec;
use mapjob_resource::{CRON_KIND, MapJob, cron_resource};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch::Receiver;

use super::job::Job;
use super::resubmit::{Ignored, ignored_change};
use super::{Cluster, watch};
use crate::arguments::Target;
use crate::job_order::{Member, Step, order};
use crate::show;
use crate::stop::{Done, Stop};

const MANAGER: &str = "mapjob";

/// A MapJob or a CronMapJob, with the cluster as seen from its namespace.
#[derive(Clone)]
struct Entry {
    cluster: Cluster,
    object: DynamicObject,
    /// The entries that must succeed before it, by their places among all.
    after: Vec<usize>,
}

fn kind_of(object: &DynamicObject) -> &str {
    object.types.as_ref().map_or("", |types| &types.kind)
}

/// Applies the file's objects, the jobs last. With `waits`, it then follows each MapJob to its end.
pub async fn submit(file: &Path, target: &Target, waits: bool, json: bool) -> Done {
    // The API server checks the spec too, but knows neither lines nor the nearest right name.
    crate::job_file::check_all(file)?;
    let wrong = |what: String| Stop::wrong(format!("{}: {what}", file.display()));
    let objects: Vec<DynamicObject> =
        serde_saphyr::from_multiple(&std::fs::read_to_string(file)?).map_err(|error| wrong(error.to_string()))?;
    let (jobs, others): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|object| ["MapJob", CRON_KIND].contains(&kind_of(object)));
    if waits && jobs.iter().all(|job| kind_of(job) == CRON_KIND) {
        return Err(wrong("a CronMapJob has no end to wait for; submit it, then use `trigger NAME --wait`".into()));
    }
    let entries = place(Cluster::connect(target).await?, jobs, target).map_err(wrong)?;
    let mut entries = in_order(entries).map_err(|error| error.about(file.display()))?;
    // A file with a job that is refused leaves nothing behind.
    let mut needs_retry = None;
    for entry in &entries {
        match entry.try_out().await? {
            Some(Ignored::ForGood(refusal)) => return Err(refusal),
            Some(Ignored::UntilRetry(advice)) => needs_retry = needs_retry.or(Some(advice)),
            None => {}
        }
    }
    for object in &others {
        apply_other(&entries[0].cluster, object).await?;
    }
    let mut followed = Vec::new();
    for (index, entry) in entries.iter_mut().enumerate() {
        let outcome = entry.apply().await?;
        if waits && kind_of(&entry.object) != CRON_KIND {
            followed.push((index, watch::keep_in_view(&entry.cluster, entry.as_job()?)));
        }
        if !json {
            show::line(format!(
                "{}.mapjob.dev/{} {outcome}",
                kind_of(&entry.object).to_lowercase(),
                entry.object.name_any()
            ))?;
        }
    }
    if let Some(advice) = needs_retry {
        return Err(advice);
    }
    match (waits, json, &entries[..]) {
        (true, ..) => wait_for_all(&entries, followed, json).await,
        (false, false, _) => Ok(()),
        (false, true, [only]) if kind_of(&only.object) != CRON_KIND => show::json(&only.as_job()?),
        (false, true, [only]) => show::json(&only.object),
        (false, true, all) => {
            let items: Vec<_> = all.iter().map(|entry| &entry.object).collect();
            show::json(&json!({"apiVersion": "v1", "kind": "List", "items": items}))
        }
    }
}

fn place(cluster: Cluster, jobs: Vec<DynamicObject>, target: &Target) -> Result<Vec<Entry>, String> {
    let mut seen = BTreeSet::new();
    let entry = |object: DynamicObject| {
        let namespace = object.namespace().unwrap_or_else(|| cluster.namespace.clone());
        if let Some(asked) = target.namespace.as_ref().filter(|asked| **asked != namespace) {
            return Err(format!("the job is in namespace {namespace}, but --namespace is {asked}"));
        }
        if let Some(name) = &object.metadata.name
            && !seen.insert((kind_of(&object).to_owned(), namespace.clone(), name.clone()))
        {
            return Err(format!("two jobs are named {name}, and the second would overwrite the first"));
        }
        let mut cluster = cluster.clone();
        cluster.namespace = namespace;
        Ok(Entry { cluster, object, after: Vec::new() })
    };
    jobs.into_iter().map(entry).collect()
}

/// Sorts the entries, and adds to a job's `after` each earlier one whose output it reads.
fn in_order(entries: Vec<Entry>) -> mapjob_model::Result<Vec<Entry>> {
    let specs: Vec<_> = entries.iter().map(|entry| MapJobSpec::deserialize(&entry.object.data["spec"]).ok()).collect();
    let members = entries.iter().zip(&specs).map(|(entry, spec)| Member {
        namespace: &entry.cluster.namespace,
        name: entry.object.metadata.name.as_deref().unwrap_or_default(),
        spec: spec.as_ref(),
    });
    let members: Vec<_> = members.collect();
    let steps = order(&members)?;
    let sort = |Step { member, after }: &Step| {
        let mut entry = entries[*member].clone();
        let mut names = specs[*member].as_ref().map(|spec| spec.after.clone()).unwrap_or_default();
        // A job whose name the API server makes up cannot be waited for.
        for other in after.iter().filter(|other| !members[**other].name.is_empty()) {
            entry.after.extend(steps.iter().position(|step| step.member == *other));
            let name = members[*other].name.to_owned();
            if !names.contains(&name) {
                show::note(format!("{} reads the output of {name}, and so comes after it.", entry.object.name_any()));
                names.push(name);
                entry.object.data["spec"]["after"] = json!(names);
            }
        }
        entry
    };
    Ok(steps.iter().map(sort).collect())
}

/// The jobs run side by side as far as `after` allows, and are shown one after another. One that waits for a failed one
/// is left waiting. It fails as the first that has failed.
async fn wait_for_all(entries: &[Entry], followed: Vec<(usize, Receiver<Job>)>, json: bool) -> Done {
    let mut outcome = Ok(());
    let mut unsucceeded = Vec::new();
    for (index, view) in followed {
        let Entry { cluster, after, .. } = &entries[index];
        let job = view.borrow().clone();
        drop(view);
        let has_begun = watch::current_status(&job).is_some_and(|own| own.phase.has_ended() || own.splits.total > 0);
        if let Some(other) = after.iter().find(|other| unsucceeded.contains(*other) && !has_begun) {
            let other = entries[*other].object.name_any();
            show::note(format!("{} stays waiting until {other} succeeds.", job.name_any()));
            if json {
                show::json(&job.status)?;
            }
            unsucceeded.push(index);
            continue;
        }
        let ending = watch::watch_from(cluster, job, json).await;
        unsucceeded.extend(ending.is_err().then_some(index));
        match ending {
            Err(later) if outcome.is_err() => drop(later.report()),
            ending => outcome = outcome.and(ending),
        }
    }
    outcome
}

impl Entry {
    fn api(&self) -> Api<DynamicObject> {
        let resource =
            if kind_of(&self.object) == CRON_KIND { cron_resource() } else { ApiResource::erase::<MapJob>(&()) };
        Api::namespaced_with(self.cluster.client.clone(), &self.cluster.namespace, &resource)
    }

    fn as_job(&self) -> Done<Job> {
        Ok(serde_json::from_value(json!(self.object)).map_err(std::io::Error::from)?)
    }

    /// Has the API server check the object, and tells of a change that a job of its name would not act on.
    async fn try_out(&self) -> Done<Option<Ignored>> {
        let applied = apply_job(self, true).await?;
        let Some(name) = self.object.metadata.name.as_ref().filter(|_| kind_of(&self.object) != CRON_KIND) else {
            return Ok(None);
        };
        let stored = self.cluster.ask(self.cluster.jobs().get_opt(name)).await?;
        let stored = stored.filter(|stored| stored.metadata.deletion_timestamp.is_none());
        Ok(stored.and_then(|stored| ignored_change(&stored, &applied.data["spec"])))
    }

    /// Replaces the object with the stored one, and returns what became of it.
    async fn apply(&mut self) -> Done<&'static str> {
        let name = self.object.name_any();
        let before = match self.object.metadata.name {
            Some(_) => self.cluster.ask(self.api().get_metadata_opt(&name)).await?,
            None => None,
        };
        if before.as_ref().is_some_and(|before| before.metadata.deletion_timestamp.is_some()) {
            return Err(Stop::failed(format!("{name} is still being deleted; submit it again when it is gone")));
        }
        self.object = apply_job(self, false).await?;
        let Some(before) = before else { return Ok("created") };
        if before.metadata.generation != self.object.metadata.generation {
            return Ok("configured");
        }
        if self.object.data["status"]["completionTime"].is_string() {
            show::note(format!(
                "{name} has already ended, and does not run again. Delete it first, or give the job another name."
            ));
        }
        Ok("unchanged")
    }
}

async fn apply_job(entry: &Entry, dry_run: bool) -> Done<DynamicObject> {
    let (cluster, api, job) = (&entry.cluster, entry.api(), &entry.object);
    if let Some(name) = &job.metadata.name {
        let apply = PatchParams { dry_run, ..PatchParams::apply(MANAGER).force() };
        return cluster.ask(api.patch(name, &apply, &Patch::Apply(job))).await;
    }
    cluster.ask(api.create(&PostParams { dry_run, field_manager: Some(MANAGER.into()) }, job)).await
}

async fn apply_other(cluster: &Cluster, object: &DynamicObject) -> Done {
    let kind = object.types.as_ref().and_then(|types| GroupVersionKind::try_from(types).ok());
    let (Some(kind), Some(name)) = (kind, &object.metadata.name) else {
        return Err(Stop::wrong("every object in the file needs apiVersion, kind and metadata.name"));
    };
    let (resource, capabilities) = cluster.ask(pinned_kind(&cluster.client, &kind)).await?;
    let namespace = object.metadata.namespace.as_ref().unwrap_or(&cluster.namespace);
    let api: Api<DynamicObject> = match capabilities.scope {
        Scope::Namespaced => Api::namespaced_with(cluster.client.clone(), namespace, &resource),
        Scope::Cluster => Api::all_with(cluster.client.clone(), &resource),
    };
    cluster.ask(api.patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(object))).await?;
    show::note(format!("{}/{name} applied", kind.kind.to_lowercase()));
    Ok(())
}

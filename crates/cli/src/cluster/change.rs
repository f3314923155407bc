//! `retry`, `suspend` and `resume`: small patches to the spec.

use kube::api::{Patch, PatchParams};
use mapjob_model::status::Phase;
use serde_json::{Value, json};

use super::Cluster;
use super::job::Job;
use crate::stop::{Done, Stop};

pub async fn retry(cluster: &Cluster, name: &str, image: Option<String>, memory: Option<String>) -> Done<Job> {
    let job = cluster.job(name).await?;
    if job.status.is_some_and(|status| status.phase == Phase::Succeeded && status.splits.failed == 0) {
        return Err(Stop::failed(format!("{name} has succeeded, and no split is left to run")));
    }
    let mut spec = json!({"rerun": job.spec["rerun"].as_u64().unwrap_or(0) + 1});
    // A list cannot be patched in part.
    if job.spec["mappers"][0].is_object() && (image.is_some() || memory.is_some()) {
        spec["mappers"] = job.spec["mappers"].clone();
    }
    if let Some(image) = image {
        // A custom input shares its image with the mappers, and any of them may name it.
        let is_custom = job.spec["input"]["custom"].is_object();
        if is_custom {
            spec["input"]["custom"]["image"] = image.clone().into();
        }
        match spec.get_mut("mappers").and_then(Value::as_array_mut) {
            Some(mappers) => {
                let mut programs: Vec<_> =
                    mappers.iter_mut().filter(|own| own["command"].is_array() || own["python"].is_object()).collect();
                if programs.is_empty() && !is_custom {
                    return Err(Stop::failed(format!("{name} has no command and no python, and so takes no image")));
                }
                programs.iter_mut().for_each(|mapper| mapper["image"] = image.clone().into());
            }
            None if !is_custom || job.spec["mapper"]["image"].is_string() => spec["mapper"]["image"] = image.into(),
            None => {}
        }
    }
    if let Some(memory) = memory {
        if job.spec["input"]["custom"]["resources"].is_object() {
            spec["input"]["custom"]["resources"]["limits"]["memory"] = memory.clone().into();
        }
        match spec.get_mut("mappers").and_then(Value::as_array_mut) {
            Some(mappers) => give_memory(mappers, &memory),
            None => spec["mapper"]["resources"]["limits"]["memory"] = memory.into(),
        }
    }
    patch(cluster, name, spec).await
}

/// The pod gets the sum of what the mappers ask for, so the first asks for all.
fn give_memory(mappers: &mut [Value], memory: &str) {
    for mapper in &mut mappers[1..] {
        for amounts in ["/resources/limits", "/resources/requests"] {
            mapper.pointer_mut(amounts).and_then(Value::as_object_mut).map(|amounts| amounts.remove("memory"));
        }
    }
    mappers[0]["resources"]["limits"]["memory"] = memory.into();
}

pub async fn suspend(cluster: &Cluster, name: &str, suspend: bool) -> Done<Job> {
    let job = cluster.job(name).await?;
    // A job that ended while suspended must be resumable, or `retry` would leave it waiting.
    let clears_the_flag = !suspend && job.spec["suspend"] == true;
    if let Some(status) =
        super::watch::current_status(&job).filter(|status| status.phase.has_ended() && !clears_the_flag)
    {
        let hint = if status.phase == Phase::Failed { "; `retry` reopens it" } else { "" };
        return Err(Stop::failed(format!("{name} has ended as {:?}{hint}", status.phase)));
    }
    patch(cluster, name, json!({"suspend": suspend})).await
}

async fn patch(cluster: &Cluster, name: &str, spec: Value) -> Done<Job> {
    cluster.ask(cluster.jobs().patch(name, &PatchParams::default(), &Patch::Merge(json!({"spec": spec})))).await
}

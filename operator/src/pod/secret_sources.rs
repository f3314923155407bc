//! Tells a pod's runner where its container has values of Secrets, so that it can hide them.

use mapjob_model::task::{SECRET_SOURCES_VARIABLE, SECRETS_FOLDER};
use serde_json::{Value, json};

use super::fields::{items, literal, mount, push};

/// The Secrets of `envFrom` are mounted below this folder, since nothing else tells which variables are theirs.
const ENV_FROM_FOLDER: &str = "/mapjob/env-from";

/// `pod` is a pod's spec, with the job's template laid over it.
pub fn declare(pod: &mut Value) {
    mount_env_from(pod);
    let container = &pod["containers"][0];
    let variables = items(&container["env"]).filter(|variable| variable["valueFrom"]["secretKeyRef"].is_object());
    let is_secret = |mount: &&Value| items(&pod["volumes"]).any(|own| own["name"] == mount["name"] && has_secret(own));
    let paths = items(&container["volumeMounts"]).filter(is_secret).filter_map(|mount| mount["mountPath"].as_str());
    // The runner reads those that the job names anyway.
    let paths = paths.filter(|path| !path.starts_with(SECRETS_FOLDER));
    let sources: Vec<_> = variables.filter_map(|variable| variable["name"].as_str()).chain(paths).collect();
    if !sources.is_empty() {
        let variable = json!({ "name": SECRET_SOURCES_VARIABLE, "value": literal(&sources.join("\n")) });
        push(&mut pod["containers"][0]["env"], variable);
    }
}

fn has_secret(volume: &Value) -> bool {
    volume["secret"].is_object() || items(&volume["projected"]["sources"]).any(|source| source["secret"].is_object())
}

fn mount_env_from(pod: &mut Value) {
    let sources = items(&pod["containers"][0]["envFrom"]);
    let secrets: Vec<_> = sources.filter_map(|source| source["secretRef"]["name"].as_str().map(String::from)).collect();
    for (index, secret) in secrets.into_iter().enumerate() {
        let name = format!("mapjob-env-from-{index}");
        let volume = json!({ "name": name, "secret": { "secretName": secret, "optional": true } });
        mount(pod, volume, &format!("{ENV_FROM_FOLDER}/{index}"));
    }
}

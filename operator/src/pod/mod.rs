//! Builds the pods of a job.

mod fields;
mod overlay;
mod resources;
mod secret_sources;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use mapjob_model::spec::{CustomInput, MapJobSpec, Mapper, Resources};
use mapjob_model::task::{self, Assignment, AttemptId, JobId, ReportTo, Ticket, Work};
use mapjob_model::{Error, NodeLabels, Reason, Result, Size, clip_end};
use mapjob_resource::names;
use mapjob_scheduler::{Settings, WorkerId};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::fields::{literal, mount, push};
use self::resources::{raise_memory, size_the_installer};
use crate::config::Config;

const USER: u32 = 65532;
const RUNNER: &str = "/task-runner";
/// Linux allows one environment variable 128 KiB.
const LARGEST_ASSIGNMENT: usize = 127 << 10;

/// What all pods of a run have in common.
pub struct Blueprint<'a> {
    pub config: &'a Config,
    pub job: &'a JobId,
    pub generation: i64,
    pub spec: &'a MapJobSpec,
}

/// The start of the names of a run's pods. It leaves room for any split and attempt within a host name's 63 bytes.
pub fn prefix(job: &JobId) -> String {
    stem(job, &job.rerun.to_string())
}

/// Selects the pods of these workers, each of which began with a first attempt.
pub fn task_selector(job: &JobId, workers: &[WorkerId]) -> String {
    use names::{ATTEMPT_LABEL, RERUN_LABEL, SPLIT_LABEL};
    let splits = workers.iter().map(|worker| worker.first.split.to_string()).collect::<Vec<_>>().join(",");
    format!("{RERUN_LABEL}={},{ATTEMPT_LABEL}=1,{SPLIT_LABEL} in ({splits})", job.rerun)
}

/// The same for every rerun, since the snapshot must outlive one.
pub fn holder_name(job: &JobId) -> String {
    format!("{}-snapshot", stem(job, ""))
}

pub fn planner_name(job: &JobId, number: u32) -> String {
    format!("{}-plan-{number}", prefix(job))
}

fn stem(job: &JobId, salt: &str) -> String {
    let digest = hex::encode(Sha256::digest(format!("{}/{salt}", job.uid)));
    format!("{}-{}", shorten(&job.name, 40).replace('.', "-"), &digest[..6])
}

fn shorten(name: &str, limit: usize) -> &str {
    clip_end(name, limit).trim_end_matches(['-', '.'])
}

pub fn token_hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

/// Whether each pod claims a disk of its own, which it keeps until it is deleted.
fn claims_a_disk(spec: &MapJobSpec) -> bool {
    let volumes = spec.pod_template.as_ref().and_then(|template| template.spec.as_ref()?.0.get("volumes")?.as_array());
    volumes.is_some_and(|volumes| volumes.iter().any(|volume| volume["ephemeral"].is_object()))
}

/// A job sends about 100 heartbeats a second at most, up to a parallelism of 3,000. Shares of a rate move with them.
fn heartbeat_seconds(spec: &MapJobSpec) -> u32 {
    (spec.parallelism / 100).clamp(if spec.rate_limit.is_some() { 1 } else { 2 }, 30)
}

/// Stands for the parts of the spec that a running pod has taken in, and cannot be told anew.
fn template_digest(spec: &MapJobSpec) -> u64 {
    let MapJobSpec { input, mapper, mappers, output, bad_records, progress_timeout, pod_template, .. } = spec;
    let mapper = if mappers.is_empty() { json!(mapper) } else { json!(mappers) };
    let settings = json!([input, mapper, output, bad_records, progress_timeout, pod_template]).to_string();
    let digest = Sha256::digest(settings + &spec.outage_timeout.map(|timeout| timeout.to_string()).unwrap_or_default());
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

impl Blueprint<'_> {
    /// How the scheduler is to treat these pods.
    pub fn settings(&self) -> Settings {
        let timeout = self.spec.progress_timeout.0;
        let margin = Duration::from_secs((30 + 3 * heartbeat_seconds(self.spec)).into());
        Settings {
            generation: self.generation,
            reuse: self.spec.reuses_pods().then(|| template_digest(self.spec)),
            contact_timeout: Duration::from_secs((10 + 3 * heartbeat_seconds(self.spec)).into()),
            heartbeat_timeout: (!timeout.is_zero()).then(|| timeout + margin),
            exits_matter: self.spec.all_mappers().iter().any(Mapper::may_hold_back_lines),
            finished_workers_cost: claims_a_disk(self.spec),
            divides_rate: true,
            worker_noun: "pod",
            worker_prefix: Some(prefix(self.job)),
            ..Settings::of(self.spec)
        }
    }

    pub fn task(
        &self,
        ticket: Ticket,
        attempts: &[AttemptId],
        memory: Option<u64>,
        near: &[NodeLabels],
        reuse: Option<u64>,
    ) -> Result<Value> {
        let work = Work::Map { ticket, attempts: attempts.to_vec() };
        let name = WorkerId { first: attempts[0] }.name(&prefix(self.job));
        let mut pod = self.base(&name, self.spec, work, reuse.is_some())?;
        if let Some(digest) = reuse {
            pod["metadata"]["annotations"][names::REUSE_ANNOTATION] = json!(format!("{digest:016x}"));
        }
        let list = attempts.iter().map(|id| format!("{}.{}", id.split, id.attempt)).collect::<Vec<_>>().join(",");
        pod["metadata"]["labels"][names::SPLIT_LABEL] = json!(attempts[0].split.to_string());
        pod["metadata"]["labels"][names::ATTEMPT_LABEL] = json!(attempts[0].attempt.to_string());
        pod["metadata"]["annotations"][names::ATTEMPTS_ANNOTATION] = json!(list);
        self.add_mapper_env(&mut pod["spec"]["containers"][0]);
        self.add_input(&mut pod["spec"], resources::of_task(self.spec));
        self.add_image(&mut pod["spec"], true);
        overlay::apply(&mut pod, self.spec.pod_template.as_ref(), &[])?;

        let spec = &mut pod["spec"];
        if let Some(memory) = memory {
            raise_memory(&mut spec["containers"][0]["resources"], Size(memory));
        }
        size_the_installer(spec);
        secret_sources::declare(spec);
        for location in near {
            prefer(spec, location);
        }
        Ok(pod)
    }

    /// Finds a bad podTemplate before the output is claimed.
    pub fn check(&self) -> Result<()> {
        self.any_task().map(drop)
    }

    fn any_task(&self) -> Result<Value> {
        self.task(Ticket::default(), &[AttemptId { split: 0, attempt: 1 }], None, &[], None)
    }

    /// It is a task's pod without what only the mapper needs, such as a GPU.
    pub fn planner(&self, number: u32, snapshot: Option<String>) -> Result<Value> {
        let mut pod = self.base(&planner_name(self.job, number), self.spec, Work::Plan { snapshot }, false)?;
        pod["metadata"]["labels"][names::PLANNER_LABEL] = json!(number.to_string());
        self.add_input(&mut pod["spec"], resources::of_planner(self.spec));
        let runs_a_program = self.spec.input.contract().runs_a_program();
        if runs_a_program {
            self.add_image(&mut pod["spec"], false);
        }
        overlay::apply(&mut pod, self.spec.pod_template.as_ref(), &[])?;
        // An image that the template names for the user's mapper has no runner in it.
        if !runs_a_program && self.users_image().is_some() {
            pod["spec"]["containers"][0]["image"] = json!(self.config.runner_image);
        }
        size_the_installer(&mut pod["spec"]);
        secret_sources::declare(&mut pod["spec"]);
        Ok(pod)
    }

    /// It goes where the tasks go and as who they are, but takes none of what the mapper needs. `is_small` gives it the
    /// little that it uses. Otherwise it is sized as a task, for a LimitRange or a quota that refuses the small one.
    pub fn holder(&self, is_small: bool) -> Result<Value> {
        let spec = MapJobSpec { mapper: None, mappers: Vec::new(), ..self.spec.clone() };
        let mut pod = self.base(&holder_name(self.job), &spec, Work::HoldSnapshot, false)?;
        pod["spec"]["containers"][0]["resources"] = match is_small {
            true => {
                json!({ "requests": { "cpu": "10m", "memory": "32Mi" }, "limits": { "cpu": "500m", "memory": "128Mi" } })
            }
            false => resources::basic(&self.any_task()?["spec"]["containers"][0]["resources"]),
        };
        let for_tasks = ["containers", "initContainers", "volumes", "resourceClaims", "activeDeadlineSeconds"];
        overlay::apply(&mut pod, self.spec.pod_template.as_ref(), &for_tasks)?;
        Ok(pod)
    }

    fn base(&self, name: &str, spec: &MapJobSpec, work: Work, asks: bool) -> Result<Value> {
        let JobId { namespace, uid, .. } = self.job;
        let mut random = [0; 24];
        getrandom::fill(&mut random).map_err(|error| Error::new(Reason::IoError, format!("no randomness: {error}")))?;
        let report = ReportTo {
            url: format!("{}/v1/heartbeats/{namespace}/{uid}/{name}", self.config.heartbeat_url),
            token: hex::encode(random),
            seconds: heartbeat_seconds(spec),
            asks,
        };
        let hash = token_hash(&report.token);
        let orders = if matches!(work, Work::Plan { .. }) { spec.for_planner() } else { spec.for_task() };
        let assignment = encode(&Assignment { job: self.job.clone(), spec: orders, work, report: Some(report) })?;

        let mut volumes = vec![json!({ "name": "mapjob-scratch", "emptyDir": {} })];
        let mut mounts = vec![json!({ "name": "mapjob-scratch", "mountPath": task::SCRATCH_FOLDER })];
        for (index, secret) in spec.secret_names().into_iter().enumerate() {
            let (volume, folder) = (format!("mapjob-secret-{index}"), format!("{}/{secret}", task::SECRETS_FOLDER));
            volumes.push(json!({ "name": volume, "secret": { "secretName": secret } }));
            mounts.push(json!({ "name": volume, "mountPath": folder, "readOnly": true }));
        }
        let mut container = self.runner_container(names::MAPPER_CONTAINER, &[RUNNER]);
        container["env"] = json!([{ "name": task::ASSIGNMENT_VARIABLE, "value": assignment }]);
        container["volumeMounts"] = json!(mounts);
        let mut security = json!({ "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } });
        if !self.config.assigned_user_ids {
            (security["runAsUser"], security["runAsGroup"]) = (USER.into(), USER.into());
        }
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": name,
                "labels": {
                    names::JOB_NAME_LABEL: shorten(&self.job.name, 63),
                    names::JOB_UID_LABEL: uid,
                    names::RERUN_LABEL: self.job.rerun.to_string(),
                },
                "annotations": {
                    names::TOKEN_ANNOTATION: hash,
                    names::GENERATION_ANNOTATION: self.generation.to_string(),
                    "kubectl.kubernetes.io/default-container": names::MAPPER_CONTAINER,
                    // An autoscaler that moved the pod to save a node would throw its work away.
                    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
                    "karpenter.sh/do-not-disrupt": "true",
                },
                "ownerReferences": [{
                    "apiVersion": "mapjob.dev/v1alpha1", "kind": "MapJob", "name": self.job.name, "uid": uid,
                    "controller": true,
                }],
            },
            "spec": {
                "restartPolicy": "Never",
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "securityContext": security,
                "containers": [container],
                "volumes": volumes,
            },
        }))
    }

    fn runner_container(&self, name: &str, command: &[&str]) -> Value {
        json!({
            "name": name,
            "image": self.config.runner_image,
            "imagePullPolicy": self.config.runner_pull_policy,
            "command": command,
            "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
        })
    }

    /// Of several mappers, the runner gives each its literal variables, unless that one is the runner.
    fn add_mapper_env(&self, container: &mut Value) {
        let mappers = self.spec.all_mappers();
        let mut named = BTreeSet::new();
        for (place, mapper) in mappers.iter().enumerate() {
            let takes_all = mappers.len() == 1 || mapper.is_native();
            for variable in &mapper.env {
                if takes_all || variable.value_from.is_some() && named.insert(&variable.name) {
                    let value = variable.value.as_deref().map(literal);
                    push(&mut container["env"], json!(mapjob_model::spec::EnvVar { value, ..variable.clone() }));
                }
            }
            for (name, from) in mapper.references(place) {
                push(&mut container["env"], json!({ "name": name, "valueFrom": from }));
            }
        }
    }

    /// Adds what it takes to read the input. The runner itself gives a custom input its literal variables.
    fn add_input(&self, pod: &mut Value, resources: Option<Resources>) {
        let container = &mut pod["containers"][0];
        if let Some(resources) = resources {
            container["resources"] = json!(resources);
        }
        for (index, variable) in self.spec.input.contract().env.iter().enumerate() {
            if let Some(from) = &variable.value_from {
                push(&mut container["env"], json!({ "name": CustomInput::variable(index), "valueFrom": from }));
            }
        }
        for (index, claim) in self.spec.input.contract().claims().into_iter().enumerate() {
            let source = json!({ "claimName": claim, "readOnly": true });
            let volume = json!({ "name": format!("mapjob-claim-{index}"), "persistentVolumeClaim": source });
            mount(pod, volume, &format!("{}/{claim}", task::VOLUMES_FOLDER));
        }
    }

    fn users_image(&self) -> Option<&String> {
        let mappers = self.spec.all_mappers();
        let named = mappers.iter().find_map(|mapper| mapper.image.as_ref()).or(self.spec.input.contract().image);
        named.or(mappers.iter().any(Mapper::runs_python).then_some(&self.config.python_image))
    }

    /// Puts the user's image in place of the runner's, if the job has one. Only a pod that `maps` starts a Native mapper.
    fn add_image(&self, pod: &mut Value, maps: bool) {
        let Some(image) = self.users_image() else { return };
        let runner_path = self.spec.all_mappers().iter().find_map(|mapper| mapper.runner_path.as_ref());
        let container = &mut pod["containers"][0];
        container["image"] = json!(image);
        container["imagePullPolicy"] = Value::Null;
        container["command"] = match (self.spec.native_mapper().filter(|_| maps), runner_path) {
            (Some(native), _) => native.command.iter().flatten().map(|word| literal(word)).collect(),
            (None, Some(path)) => json!([literal(path)]),
            (None, None) => json!([format!("{}{RUNNER}", task::RUNNER_FOLDER)]),
        };
        // A Native command is its own runner, but its image may have no CA bundle.
        if runner_path.is_none() {
            self.bring_runner(pod);
        }
    }

    fn bring_runner(&self, pod: &mut Value) {
        let (name, folder) = ("mapjob-runner", task::RUNNER_FOLDER);
        if self.config.image_volumes {
            let image = json!({ "reference": self.config.runner_image, "pullPolicy": self.config.runner_pull_policy });
            return mount(pod, json!({ "name": name, "image": image }), folder);
        }
        let mut installer = self.runner_container(names::INSTALL_CONTAINER, &[RUNNER, "install", folder]);
        installer["volumeMounts"] = json!([{ "name": name, "mountPath": folder }]);
        pod["initContainers"] = json!([installer]);
        mount(pod, json!({ "name": name, "emptyDir": {} }), folder);
    }
}

fn encode(assignment: &Assignment) -> Result<String> {
    let text = BASE64_STANDARD.encode(json!(assignment).to_string());
    if text.len() > LARGEST_ASSIGNMENT {
        let message = "a pod's orders pass 95 KiB; shorten the command, source, query or columns, lower splitsPerPod, or for a \
             planning pod give fewer paths";
        return Err(Error::new(Reason::LimitExceeded, message));
    }
    Ok(text)
}

fn prefer(pod: &mut Value, location: &NodeLabels) {
    let terms: Vec<_> =
        location.iter().map(|(key, value)| json!({ "key": key, "operator": "In", "values": [value] })).collect();
    let list = ["affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"]
        .into_iter()
        .try_fold(pod, |parent, key| (parent.is_object() || parent.is_null()).then(|| &mut parent[key]));
    // A template of the wrong shape is left for the API server to refuse.
    if let Some(list) = list {
        push(list, json!({ "weight": 100, "preference": { "matchExpressions": terms } }));
    }
}

use std::collections::BTreeMap;

use mapjob_model::task::{AttemptId, Outcome, RUNNER_FOLDER};
use mapjob_model::{Error, Reason, Size};
use mapjob_resource::names;
use mapjob_scheduler::{Ending, WorkerState, WorkerView};
use serde::Deserialize;

const NO_IMAGE_VOLUMES: &str =
    "this cluster cannot mount image volumes; set the chart's `imageVolumes` to false, then raise `rerun`";

/// The few fields of a pod that are read. The rest is skipped while parsing, and costs no memory.
pub type PodObject = kube::core::Object<Spec, Status>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    node_name: Option<String>,
    containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    resources: Resources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Resources {
    limits: BTreeMap<String, String>,
    requests: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    phase: String,
    reason: String,
    message: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    image: String,
    state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Detail>,
    running: Option<Detail>,
    terminated: Option<Detail>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Detail {
    reason: String,
    message: String,
    exit_code: i32,
}

/// What the operator keeps of a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct PodView {
    pub name: String,
    pub rerun: u32,
    pub token_hash: String,
    /// Set if the pod plans its job: how many have been started for this rerun, with it.
    pub planner: Option<u32>,
    /// It has no attempts if the pod plans, or holds a snapshot.
    pub worker: WorkerView,
    /// Whether its runner has exited with code 0.
    pub has_succeeded: bool,
}

impl PodView {
    /// The pod with its job's namespace and uid, or `None` if it belongs to no job.
    pub fn of(pod: PodObject) -> Option<((String, String), Self)> {
        let (metadata, spec, status) = (pod.metadata, pod.spec, pod.status.unwrap_or_default());
        let (mut labels, mut annotations) = (metadata.labels?, metadata.annotations.unwrap_or_default());
        let due_at = metadata.deletion_timestamp.map(|time| time.0);
        let finished = matches!(status.phase.as_str(), "Succeeded" | "Failed");
        let mapper = spec.containers.iter().find(|container| container.name == names::MAPPER_CONTAINER);
        let memory = mapper.and_then(|Container { resources, .. }| {
            resources.limits.get("memory").or(resources.requests.get("memory"))?.parse::<Size>().ok()
        });
        let has_limit = mapper.is_some_and(|mapper| mapper.resources.limits.contains_key("memory"));
        // A sidecar that never exits would keep the phase at Running for ever.
        let outlived = spec.containers.len() > 1 && status.mapper().is_some_and(|state| state.terminated.is_some());
        let worker = WorkerView {
            generation: annotations.get(names::GENERATION_ANNOTATION).and_then(|text| text.parse().ok()).unwrap_or(0),
            attempts: annotations.get(names::ATTEMPTS_ANNOTATION).and_then(|text| attempts(text)).unwrap_or_default(),
            reuse: annotations.get(names::REUSE_ANNOTATION).and_then(|text| u64::from_str_radix(text, 16).ok()),
            node: spec.node_name,
            memory: memory.map(|size| size.0),
            due_at,
            finished,
            state: if finished || outlived {
                WorkerState::Ended(status.ending(due_at.is_some(), memory, has_limit))
            } else {
                status.before_the_end()
            },
        };
        let view = Self {
            name: metadata.name?,
            rerun: labels.get(names::RERUN_LABEL)?.parse().ok()?,
            planner: labels.get(names::PLANNER_LABEL).and_then(|number| number.parse::<u16>().ok()).map(u32::from),
            token_hash: annotations.remove(names::TOKEN_ANNOTATION).unwrap_or_default(),
            worker,
            has_succeeded: status
                .mapper()
                .and_then(|state| state.terminated.as_ref())
                .is_some_and(|end| end.exit_code == 0),
        };
        Some(((metadata.namespace?, labels.remove(names::JOB_UID_LABEL)?), view))
    }
}

fn attempts(text: &str) -> Option<Vec<AttemptId>> {
    text.split(',')
        .map(|pair| {
            let (split, attempt) = pair.split_once('.')?;
            Some(AttemptId { split: split.parse().ok()?, attempt: attempt.parse::<u16>().ok()?.into() })
        })
        .collect()
}

/// The error that a kubelet's warning stands for. A volume that cannot be mounted shows only in Events.
pub fn explain_warning(message: &str) -> Error {
    // containerd before 2.1 takes an image volume for a host folder with no name.
    if message.contains(r#"failed to mkdir """#) {
        return Error::new(Reason::PodRejected, format!("{NO_IMAGE_VOLUMES}: {message}"));
    }
    let about_a_key = message.contains("couldn't find key") || message.contains("non-existent");
    let about_an_object = ["secret \"", "configmap \""].iter().any(|kind| message.contains(kind));
    let missing = about_a_key || about_an_object && message.contains("not found");
    if missing {
        Error::new(Reason::SecretMissing, message).with_fix()
    } else {
        Error::new(Reason::PodRejected, message)
    }
}

impl Status {
    fn mapper(&self) -> Option<&ContainerState> {
        Some(&self.container_statuses.iter().find(|status| status.name == names::MAPPER_CONTAINER)?.state)
    }

    fn condition(&self, kind: &str, status: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == kind && condition.status == status)
    }

    fn before_the_end(&self) -> WorkerState {
        if self.mapper().is_some_and(|state| state.running.is_some() || state.terminated.is_some()) {
            return WorkerState::Running;
        }
        match self.condition("PodScheduled", "False") {
            Some(condition) if condition.reason == "SchedulingGated" => return WorkerState::Queued,
            Some(condition) => return WorkerState::Blocked(Error::new(Reason::Unschedulable, &condition.message)),
            None => {}
        }
        let blocked = self.init_container_statuses.iter().chain(&self.container_statuses).find_map(|container| {
            let Detail { reason, message, .. } = container.state.waiting.as_ref()?;
            match reason.as_str() {
                "" | "ContainerCreating" | "PodInitializing" => None,
                _ if reason.contains("Image") || reason == "RegistryUnavailable" => {
                    Some(Error::new(Reason::ImagePullFailed, format!("image {}: {message}", container.image)))
                }
                _ => Some(explain_warning(message).about(format_args!("container {}", container.name))),
            }
        });
        blocked.map_or(WorkerState::Starting, WorkerState::Blocked)
    }

    fn ending(&self, deleted: bool, memory: Option<Size>, has_limit: bool) -> Ending {
        let mapper = self.mapper().and_then(|state| state.terminated.as_ref());
        let outcome: Outcome = mapper.and_then(|end| serde_json::from_str(&end.message).ok()).unwrap_or_default();
        let failed_init = self.init_container_statuses.iter().find_map(|container| {
            Some((container.name.as_str(), container.state.terminated.as_ref().filter(|end| end.exit_code != 0)?))
        });
        let ended = mapper.map(|end| (names::MAPPER_CONTAINER, end)).or(failed_init);
        let out_of_memory =
            ended.filter(|(_, end)| end.reason == "OOMKilled" || end.message.contains("was OOM-killed"));
        let error = self
            .disruption(deleted)
            .or_else(|| {
                let limit = memory.map(|size| format!(" at {size}")).unwrap_or_default();
                Some(Error::new(Reason::OOMKilled, format!("container {} ran out of memory{limit}", out_of_memory?.0)))
            })
            .or(outcome.error)
            .unwrap_or_else(|| match ended {
                // Under cgroup v2 the kernel kills the whole container, and the runtime may miss the event that says why.
                Some((name, end)) if has_limit && end.exit_code == 137 && end.reason == "Error" => {
                    let limit = memory.unwrap_or(Size(0));
                    let message = format!(
                        "container {name} was killed (code 137), most likely for passing its {limit} of memory"
                    );
                    Error::new(Reason::OOMKilled, message)
                }
                Some((name, end)) => unexplained_exit(name, end),
                None => Error::new(Reason::PodFailed, "the pod ended before the runner started"),
            });
        Ending { split: outcome.split, attempt: outcome.attempt.filter(|&number| number <= u16::MAX.into()), error }
    }

    /// An end that came from outside the containers.
    fn disruption(&self, deleted: bool) -> Option<Error> {
        // The second is Kueue's.
        let targeted = ["DisruptionTarget", "TerminationTarget"].iter().find_map(|kind| self.condition(kind, "True"));
        if let Some(Condition { reason, message, .. }) = targeted {
            return Some(Error::new(Reason::Interrupted, format!("{reason}: {message}")));
        }
        let reason = match self.reason.as_str() {
            "" => return deleted.then(|| Error::new(Reason::Interrupted, "the pod was deleted")),
            "DeadlineExceeded" => Reason::PodFailed,
            // Past its own storage limit, which the next attempt would meet again.
            "Evicted" if self.message.contains("exceed") && self.message.contains("limit") => Reason::IoError,
            _ => Reason::Interrupted,
        };
        Some(Error::new(reason, format!("{}: {}", self.reason, self.message)))
    }
}

fn unexplained_exit(container: &str, Detail { reason, message, exit_code }: &Detail) -> Error {
    match reason.as_str() {
        "StartError" | "ContainerCannotRun" => match message.split_once("exec: ") {
            // An API server without image volumes drops them from the pod, and says nothing.
            Some((_, why)) if why.contains(RUNNER_FOLDER) && why.contains("no such file") => Error::new(
                Reason::MapperNotFound,
                format!("unless `mapper.runnerPath` is wrong, {NO_IMAGE_VOLUMES}: {why}"),
            ),
            Some((_, why)) if why.contains(RUNNER_FOLDER) => {
                Error::new(Reason::MapperNotFound, format!("the pod may not execute the runner from its volume: {why}"))
            }
            Some((_, why)) if container == names::MAPPER_CONTAINER => Error::new(
                Reason::MapperNotFound,
                format!("the image cannot start `mapper.runnerPath`, or a Native `mapper.command`: {why}"),
            ),
            _ => Error::new(Reason::PodFailed, format!("container {container} could not start: {message}")),
        },
        "ContainerStatusUnknown" | "Unknown" => Error::new(Reason::Interrupted, "the node lost track of the pod"),
        _ => Error::new(Reason::PodFailed, format!("container {container} exited with code {exit_code} and no commit")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn state(containers: usize, status: Value) -> WorkerState {
        let labels = json!({names::JOB_UID_LABEL: "u", names::RERUN_LABEL: "0"});
        let pod = json!({
            "metadata": {"name": "p", "namespace": "n", "labels": labels},
            "spec": {"containers": vec![json!({"name": "mapper"}); containers]},
            "status": status,
        });
        PodView::of(serde_json::from_value(pod).unwrap()).unwrap().1.worker.state
    }

    fn reason(status: Value) -> Reason {
        match state(1, status) {
            WorkerState::Blocked(error) | WorkerState::Ended(Ending { error, .. }) => error.reason,
            other => panic!("{other:?}"),
        }
    }

    fn mapper(phase: &str, state: Value) -> Value {
        json!({"phase": phase, "containerStatuses": [{"name": "mapper", "state": state}]})
    }

    #[test]
    fn an_oom_kill_outranks_the_phase_and_the_runners_own_word() {
        let word = json!({"split": 1, "error": {"reason": "MapperFailed", "message": "signal 9"}}).to_string();
        let end = |reason| json!({"terminated": {"reason": reason, "message": word}});
        assert_eq!(reason(mapper("Succeeded", end("OOMKilled"))), Reason::OOMKilled);
        assert_eq!(reason(mapper("Failed", end("Error"))), Reason::MapperFailed);
    }

    #[test]
    fn what_the_cluster_did_is_an_interruption_and_what_the_pod_did_is_not() {
        for kind in ["DisruptionTarget", "TerminationTarget"] {
            let mut status = mapper("Failed", json!({"terminated": {"exitCode": 137}}));
            assert_eq!(reason(status.clone()), Reason::PodFailed);
            status["conditions"] = json!([{"type": kind, "status": "True"}]);
            assert_eq!(reason(status), Reason::Interrupted);
        }
        let failed = |reason, message| json!({"phase": "Failed", "reason": reason, "message": message});
        assert_eq!(reason(failed("OutOfcpu", "")), Reason::Interrupted);
        assert_eq!(reason(failed("Evicted", "The node was low on resource: memory.")), Reason::Interrupted);
        assert_eq!(reason(failed("Evicted", "Usage of EmptyDir volume exceeds the limit")), Reason::IoError);
        assert_eq!(reason(failed("DeadlineExceeded", "")), Reason::PodFailed);
    }

    #[test]
    fn code_137_with_no_cause_is_taken_for_an_oom_kill_only_under_a_limit() {
        let status = mapper("Failed", json!({"terminated": {"reason": "Error", "exitCode": 137}}));
        let status: Status = serde_json::from_value(status).unwrap();
        let reasons = [true, false].map(|has_limit| status.ending(false, Some(Size(1 << 30)), has_limit).error.reason);
        assert_eq!(reasons, [Reason::OOMKilled, Reason::PodFailed]);
        assert_eq!(status.ending(true, Some(Size(1 << 30)), true).error.reason, Reason::Interrupted);
    }

    #[test]
    fn a_pod_that_cannot_start_says_why() {
        let waiting = |reason, message| mapper("Pending", json!({"waiting": {"reason": reason, "message": message}}));
        for pull in ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"] {
            assert_eq!(reason(waiting(pull, "")), Reason::ImagePullFailed);
        }
        assert_eq!(reason(waiting("CreateContainerConfigError", "secret \"x\" not found")), Reason::SecretMissing);
        assert_eq!(reason(waiting("CreateContainerConfigError", "will run as root")), Reason::PodRejected);
        assert_eq!(state(1, waiting("ContainerCreating", "")), WorkerState::Starting);
    }

    #[test]
    fn a_runner_that_cannot_start_is_traced_to_its_cause() {
        for (path, why, setting) in [
            ("/mapjob/bin/task-runner", "no such file or directory", "imageVolumes"),
            ("/mapjob/bin/task-runner", "permission denied", "its volume"),
            ("/task-runner", "no such file or directory", "runnerPath"),
        ] {
            let message = format!("runc create failed: exec: {path:?}: stat {path}: {why}");
            let status = mapper("Failed", json!({"terminated": {"reason": "StartError", "message": message}}));
            let WorkerState::Ended(Ending { error, .. }) = state(1, status) else { panic!("it has not ended") };
            assert!(error.reason == Reason::MapperNotFound && error.message.contains(setting), "{error}");
        }
    }

    #[test]
    fn a_sidecar_does_not_keep_a_task_open() {
        let status = mapper("Running", json!({"terminated": {"exitCode": 0}}));
        assert_eq!(state(1, status.clone()), WorkerState::Running);
        assert!(matches!(state(2, status), WorkerState::Ended(_)));
    }
}

//! Kubernetes Events about a job, each also a log line. They are best effort.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use mapjob_model::status::{Failure, MapJobStatus};
use mapjob_model::{Warning, abridge};
use mapjob_resource::{MapJob, names};
use tracing::Instrument;

use super::driver::Driver;
use crate::observe::JobView;
use crate::status::{COMPLETE, FAILED, PLANNED, STALLED, SUSPENDED};

const NORMAL: &str = "Normal";
const WARNING: &str = "Warning";
const PLANNING_NOTE: &str = "PlanningNote";

impl Driver {
    pub(super) fn note(&self, reason: &str, message: &str) {
        tracing::info!(reason, "{message}");
        self.send_event(NORMAL, reason, message, &[]);
    }

    pub(super) fn warn(&self, reason: &str, message: &str) {
        tracing::warn!(reason, "{message}");
        self.send_event(WARNING, reason, message, &[]);
    }

    pub(super) fn announce_failure(&self, Failure { split, input, attempt, reason, message, pod }: &Failure) {
        let pod = pod.as_deref().unwrap_or_default();
        let message = format!("split {split} ({input}), attempt {attempt}, pod {pod}: {message}");
        let (split, attempt) = (split.to_string(), attempt.to_string());
        self.send_event(WARNING, reason, &message, &[(names::SPLIT_LABEL, &split), (names::ATTEMPT_LABEL, &attempt)]);
    }

    /// The text comes from a tenant's pod, so it stays out of the operator's log.
    pub(super) fn announce_warning(&self, split: u32, Warning { reason, message }: &Warning) {
        tracing::warn!(split, "a split was committed with a warning");
        self.send_event(WARNING, reason, message, &[(names::NOTICE_LABEL, "true")]);
    }

    pub(super) fn announce_planning_note(&self, note: &str) {
        tracing::info!(reason = PLANNING_NOTE, "{note}");
        self.send_event(NORMAL, PLANNING_NOTE, note, &[(names::NOTICE_LABEL, "true")]);
    }

    /// Called once `new` is stored, so that no Event tells of something that status never showed.
    pub(super) fn announce_changes(&self, before: &JobView, new: &MapJobStatus) {
        let same_run = before.status.observed_rerun == new.observed_rerun && !before.was_corrected();
        for condition in &new.conditions {
            let old = before.status.conditions.iter().find(|old| same_run && old.kind == condition.kind);
            if old.is_some_and(|old| (&old.status, &old.reason) == (&condition.status, &condition.reason)) {
                continue;
            }
            match (condition.kind.as_str(), condition.status == "True") {
                (STALLED | FAILED, true) => self.warn(&condition.reason, &condition.message),
                (PLANNED | COMPLETE, true) | (SUSPENDED, _) => self.note(&condition.reason, &condition.message),
                _ => {}
            }
        }
        if new.phase.has_ended() && !before.has_ended() {
            self.context.metrics.count_ending(new);
        }
    }

    fn send_event(&self, kind: &str, reason: &str, message: &str, labels: &[(&str, &str)]) {
        let (context, id, now) = (self.context.clone(), self.latest.get().id.clone(), Timestamp::now());
        let labels = labels.iter().copied().chain([(names::JOB_UID_LABEL, id.uid.as_str())]);
        let labels: BTreeMap<String, String> = labels.map(|(key, value)| (key.into(), value.into())).collect();
        let name = format!("{}.{:x}", crate::pod::prefix(&id), now.as_nanosecond());
        let event = Event {
            metadata: ObjectMeta { name: Some(name), labels: Some(labels), ..ObjectMeta::default() },
            involved_object: ObjectReference {
                api_version: Some(MapJob::API_VERSION.into()),
                kind: Some(MapJob::KIND.into()),
                namespace: Some(id.namespace.clone()),
                name: Some(id.name),
                uid: Some(id.uid),
                ..ObjectReference::default()
            },
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            message: Some(abridge(message, 1500)),
            source: Some(EventSource { component: Some("mapjob-operator".into()), host: None }),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            ..Event::default()
        };
        let send = async move {
            if let Err(error) = context.api.create_event(&id.namespace, &event).await {
                tracing::debug!(%error, "an Event was lost");
            }
        };
        tokio::spawn(send.in_current_span());
    }
}

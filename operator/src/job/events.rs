//! Kubernetes Events about a job, each also a log line.

use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::ObjectReference;
use mapjob_model::Warning;
use mapjob_model::status::{Failure, MapJobStatus};
use mapjob_resource::{MapJob, names};

use super::driver::Driver;
use crate::event::{self, NORMAL, WARNING};
use crate::observe::JobView;
use crate::status::{COMPLETE, FAILED, MAPPER_NOT_APPLIED, PLANNED, STALLED, SUSPENDED};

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

    pub(super) fn announce_planning_warning(&self, Warning { reason, message }: &Warning) {
        tracing::warn!("planning gave a warning");
        self.send_event(WARNING, reason, message, &[(names::NOTICE_LABEL, "true")]);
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
                (STALLED, _) if new.phase.has_ended() && condition.reason != MAPPER_NOT_APPLIED => {}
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
        let id = self.latest.get().id.clone();
        let about = ObjectReference {
            kind: Some(MapJob::KIND.into()),
            namespace: Some(id.namespace.clone()),
            name: Some(id.name.clone()),
            uid: Some(id.uid.clone()),
            ..ObjectReference::default()
        };
        let labels = [labels, &[(names::JOB_UID_LABEL, id.uid.as_str())]].concat();
        event::send(&self.context, &crate::pod::prefix(&id), about, [kind, reason, message], &labels);
    }
}

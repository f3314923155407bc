//! A job's warnings and planning notes, which the operator sends as Events. Every command does without them if the user
//! may not list Events.

use console::style;
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use mapjob_model::Warning;
use mapjob_resource::names;

use super::Cluster;
use super::job::Job;
use crate::show::paragraph;
use crate::show::printable;

/// Each once, oldest first.
pub async fn list(cluster: &Cluster, job: &Job) -> Vec<Warning> {
    let selector = format!("{}={},{}", names::JOB_UID_LABEL, job.uid().unwrap_or_default(), names::NOTICE_LABEL);
    let api = Api::<Event>::namespaced(cluster.client.clone(), &cluster.namespace);
    let events = cluster.ask(api.list(&ListParams::default().labels(&selector))).await;
    let mut notices = Vec::new();
    // The server lists by name, and an Event's name ends with its time.
    for event in events.map(|events| events.items).unwrap_or_default() {
        let notice = Warning::new(&event.reason.unwrap_or_default(), event.message.unwrap_or_default());
        if !notices.contains(&notice) {
            notices.push(notice);
        }
    }
    notices
}

pub fn lines(notices: &[Warning]) -> Vec<String> {
    let lines = |Warning { reason, message }: &Warning| {
        [format!("  {}", style(printable(reason)).yellow()), paragraph(4, message)]
    };
    notices.iter().flat_map(lines).collect()
}

//! The commands that speak to a cluster.

mod change;
mod connection;
mod describe;
mod job;
mod ledger;
mod logs;
mod notices;
mod submit;
mod watch;

use kube::ResourceExt;
use kube::api::ListParams;

use self::connection::Cluster;
use crate::arguments::{ClusterCommand, Target};
use crate::show;
use crate::stop::Done;

pub async fn run(command: ClusterCommand, target: &Target, json: bool) -> Done {
    let connect = || Cluster::connect(target);
    let (cluster, job, outcome, wait) = match command {
        ClusterCommand::Watch { name } => return watch::watch(&connect().await?, &name, json).await,
        ClusterCommand::Describe { name } => return describe::describe(&connect().await?, &name, json).await,
        ClusterCommand::Logs { name, filter } => return logs::logs(&connect().await?, &name, &filter, json).await,
        ClusterCommand::Submit { file, wait } => {
            let (cluster, job, outcome) = submit::submit(&file, target).await?;
            (cluster, job, outcome, wait)
        }
        ClusterCommand::Retry { name, image, memory, wait } => {
            let cluster = connect().await?;
            let job = change::retry(&cluster, &name, image, memory).await?;
            (cluster, job, "reopened", wait)
        }
        ClusterCommand::Suspend { name } => {
            let cluster = connect().await?;
            let job = change::suspend(&cluster, &name, true).await?;
            (cluster, job, "suspended", false)
        }
        ClusterCommand::Resume { name } => {
            let cluster = connect().await?;
            let job = change::suspend(&cluster, &name, false).await?;
            (cluster, job, "resumed", false)
        }
    };
    let name = job.name_any();
    match (json, wait) {
        (false, _) => show::line(format!("mapjob.mapjob.dev/{name} {outcome}"))?,
        (true, false) => show::json(&job)?,
        (true, true) => {}
    }
    if wait { watch::watch(&cluster, &name, json).await } else { Ok(()) }
}

pub async fn job_names(target: &Target) -> Done<Vec<String>> {
    let cluster = Cluster::connect(target).await?;
    let jobs = cluster.ask(cluster.jobs().list_metadata(&ListParams::default())).await?;
    Ok(jobs.iter().map(ResourceExt::name_any).collect())
}

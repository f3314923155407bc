//! The commands that speak to a cluster.

mod change;
mod connection;
mod cron;
mod describe;
mod job;
mod ledger;
mod logs;
mod notices;
mod resubmit;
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
        ClusterCommand::Describe { name } => {
            let cluster = connect().await?;
            return match cron::find(&cluster, &name).await? {
                Some(cron) => cron::describe(&cluster, &cron, json).await,
                None => describe::describe(&cluster, &name, json).await,
            };
        }
        ClusterCommand::Logs { name, filter } => return logs::logs(&connect().await?, &name, &filter, json).await,
        ClusterCommand::Submit { file, wait } => return submit::submit(&file, target, wait, json).await,
        ClusterCommand::Trigger { cron, start_over, force, time, wait } => {
            let cluster = connect().await?;
            let job = cron::trigger(&cluster, &cron, time.as_deref(), start_over, force).await?;
            (cluster, job, "created", wait)
        }
        ClusterCommand::Retry { name, image, memory, wait } => {
            let cluster = connect().await?;
            let job = change::retry(&cluster, &name, image, memory).await?;
            (cluster, job, "reopened", wait)
        }
        ClusterCommand::Suspend { ref name } | ClusterCommand::Resume { ref name } => {
            let (cluster, suspend) = (connect().await?, matches!(command, ClusterCommand::Suspend { .. }));
            let outcome = if suspend { "suspended" } else { "resumed" };
            if let Some(cron) = cron::find(&cluster, name).await? {
                return cron::report(&cron::suspend(&cluster, &cron, suspend).await?, outcome, json);
            }
            let job = change::suspend(&cluster, name, suspend).await?;
            (cluster, job, outcome, false)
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

pub async fn cron_names(target: &Target) -> Done<Vec<String>> {
    let cluster = Cluster::connect(target).await?;
    let crons = cluster.ask(cluster.crons().list_metadata(&ListParams::default())).await?;
    Ok(crons.iter().map(ResourceExt::name_any).collect())
}

//! Carries out one decision about a CronMapJob, on what the API server holds now.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use mapjob_model::cron::CronMapJobStatus;
use mapjob_model::{Warning, abridge};
use mapjob_resource::{CRON_KIND, mark_as_catch_up, scheduled_job};
use tracing::Instrument;

use super::decide::{decide, is_settled, status_after};
use super::missed::{self, MISS_SCHEDULE};
use super::status::FAILED_CREATE;
use super::view::CronView;
use crate::api::Answer;
use crate::context::Context;
use crate::event::{self, NORMAL, WARNING};
use crate::observe::JobView;

/// Returns whether it did all that was due. If not, looking again at once would be of no use.
pub async fn reconcile(context: &Arc<Context>, cached: &CronView) -> bool {
    let span = tracing::info_span!("cron", namespace = cached.namespace(), cron = cached.name());
    let look = async {
        try_reconcile(context, cached).await.unwrap_or_else(|refusal| {
            if !matches!(refusal.code, 404 | 409) {
                tracing::warn!(error = %refusal, "cannot follow the schedule");
            }
            refusal.code == 409
        })
    };
    look.instrument(span).await
}

async fn try_reconcile(context: &Arc<Context>, cached: &CronView) -> Answer<bool> {
    // A job is deleted only after status has its time. So with the jobs read first, one of the two shows that time.
    let mut jobs = context.api.jobs_of_cron(cached.namespace(), cached.name()).await?;
    let cron = CronView::from(context.api.get_cron(cached.namespace(), cached.name()).await?);
    jobs.retain(|job| job.cron_uid.as_deref() == Some(cron.uid()));
    let (mut jobs, now): (Vec<_>, _) = (jobs.into_iter().map(Arc::new).collect(), Timestamp::now());
    if is_settled(&cron, &jobs, now) {
        // The watches are a moment behind.
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        return Ok(true);
    }
    let announcer = Announcer { context, cron: &cron };
    let mut decision = decide(&cron, &jobs, now);
    for job in &decision.replaced {
        context.api.delete_job_as_it_is(&job.id).await?;
        announcer.tell(NORMAL, "SuccessfulDelete", &format!("deleted {}, which the next job replaces", job.id.name));
        jobs.retain(|other| other.id != job.id);
    }
    if let (Some(time), Ok((spec, _))) = (decision.start, &cron.spec) {
        let created = match scheduled_job(&cron.metadata, spec, time) {
            Ok(mut job) => {
                if decision.is_catch_up {
                    mark_as_catch_up(&mut job);
                }
                context.api.create_job(cron.namespace(), &job).await.map_err(|refusal| refusal.message)
            }
            Err(error) => Err(error.message),
        };
        match created {
            Ok(job) => {
                context.metrics.cron_jobs_created.inc();
                announcer.tell(NORMAL, "SuccessfulCreate", &format!("created {} for {time}", job.id.name));
                jobs.push(Arc::new(job));
            }
            Err(why) => {
                decision.delay = Some(Warning::new(
                    FAILED_CREATE,
                    format!("cannot create the job for {time}: {}", abridge(&why, 1200)),
                ));
            }
        }
    }
    let status = status_after(&cron, &jobs, &decision, now);
    if status != cron.status {
        context.api.write_cron_status(&cron.metadata, &status).await?;
        announcer.tell_changes(&status, &jobs);
        if let Some(message) = missed::news(&cron, &decision.passed_over) {
            context.metrics.cron_times_missed.inc_by(decision.passed_over.len() as u64);
            announcer.tell(WARNING, MISS_SCHEDULE, &message);
        }
    }
    for job in &decision.expired {
        context.api.delete_job(job).await?;
        announcer.tell(
            NORMAL,
            "SuccessfulDelete",
            &format!("deleted {}, which is past the history limit", job.id.name),
        );
    }
    Ok(decision.delay.is_none_or(|delay| delay.reason != FAILED_CREATE))
}

struct Announcer<'a> {
    context: &'a Arc<Context>,
    cron: &'a CronView,
}

impl Announcer<'_> {
    /// Called once `new` is stored, so that no Event tells of something that status never showed.
    fn tell_changes(&self, new: &CronMapJobStatus, jobs: &[Arc<JobView>]) {
        let old = &self.cron.status;
        for job in jobs.iter().filter(|job| job.has_ended() && old.active.iter().any(|was| was.uid == job.id.uid)) {
            let reason = job.status.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
            self.tell(
                NORMAL,
                "SawCompletedJob",
                &format!("{} has ended as {:?}{reason}", job.id.name, job.status.phase),
            );
        }
        // Each of `missedTimes` has had its Event, and the reminder of them comes back after every other reason.
        if let (Some(reason), Some(message)) = (&new.reason, &new.message)
            && (reason != MISS_SCHEDULE || new.missed_times.is_empty())
            && (&old.reason, &old.message) != (&new.reason, &new.message)
        {
            self.context.metrics.cron_times_missed.inc_by((reason == MISS_SCHEDULE).into());
            self.tell(if reason == "JobAlreadyActive" { NORMAL } else { WARNING }, reason, message);
        }
    }

    fn tell(&self, kind: &str, reason: &str, message: &str) {
        // Not the message: a refusal may quote a tenant's spec.
        tracing::info!(reason, "the schedule has news");
        let cron = &self.cron.metadata;
        let about = ObjectReference {
            kind: Some(CRON_KIND.into()),
            namespace: cron.namespace.clone(),
            name: cron.name.clone(),
            uid: cron.uid.clone(),
            ..ObjectReference::default()
        };
        event::send(self.context, self.cron.name(), about, [kind, reason, message], &[]);
    }
}

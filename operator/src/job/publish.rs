//! The one writer of a job's status. Writes are coalesced, and each is conditional on the version last seen, so a
//! deposed leader cannot undo an ending.

use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::status::{MapJobStatus, Phase};
use tokio::time::{Instant, sleep, sleep_until};

use super::driver::Driver;
use crate::observe::JobView;
use crate::status;

const LEAST_GAP: Duration = Duration::from_secs(1);
/// When only figures have changed. It is doubled near a job's end, which then seldom has to wait for its turn.
const FIGURES_GAP: Duration = Duration::from_secs(2);

impl Driver {
    pub(super) async fn publish(&self) {
        let (mut offered, mut stored) = (self.status.subscribe(), self.latest.subscribe());
        let (mut written, mut figures_at) = (None, Instant::now());
        loop {
            let job = stored.borrow_and_update().clone();
            let wanted = wanted_status(&job, offered.borrow_and_update().as_ref());
            // A CRD older than the operator drops fields, and the stored status then never equals ours.
            let wanted = wanted.filter(|status| *status != job.status && written.as_ref() != Some(status));
            let is_ending = wanted.as_ref().is_some_and(|status| is_about_to_end(&job.status, status));
            let due_at = if is_ending { figures_at + FIGURES_GAP } else { figures_at };
            let due = |status: &MapJobStatus| status.conditions != job.status.conditions || due_at <= Instant::now();
            if let Some(status) = wanted.clone().filter(due) {
                let answer = self.take_answer(self.context.api.write_status(&job, &status).await).await;
                if answer.is_ok() {
                    self.announce_changes(&job, &status);
                    written = Some(status);
                }
                figures_at = Instant::now() + FIGURES_GAP;
                sleep(LEAST_GAP).await;
                continue;
            }
            tokio::select! {
                _ = offered.changed() => {}
                _ = stored.changed() => {}
                () = sleep_until(due_at), if wanted.is_some() => {}
            }
        }
    }
}

/// Whether fewer splits are left than have succeeded since the last write.
fn is_about_to_end(stored: &MapJobStatus, fresh: &MapJobStatus) -> bool {
    fresh.splits.pending + fresh.splits.running < fresh.splits.succeeded.saturating_sub(stored.splits.succeeded)
}

fn wanted_status(job: &JobView, offered: Option<&MapJobStatus>) -> Option<MapJobStatus> {
    if job.deleted_at.is_some() {
        None
    } else if job.has_ended() {
        let mut status = job.status.clone();
        if status.phase == Phase::Succeeded {
            status::follow_mapper(&mut status, job.has_unused_mapper, Timestamp::now());
        }
        status::stamp(&mut status, job.generation, Timestamp::now());
        Some(status)
    } else {
        let is_current = |status: &&MapJobStatus| {
            status.observed_rerun == job.id.rerun && status::generation(status) >= status::generation(&job.status)
        };
        offered.filter(is_current).cloned()
    }
}

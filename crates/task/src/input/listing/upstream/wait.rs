//! Waiting for the job that writes an input.

use std::time::{Duration, Instant};

use mapjob_commit::Job;
use mapjob_model::status::WAITING_FOR_INPUT;
use mapjob_model::{Period, Result, Warning, clip_start};

use super::source::{Files, Source, incomplete};
use crate::waiting::Waiting;

/// A job that was killed leaves its run open, so one that commits nothing for so long is given up on.
const PATIENCE: Duration = Duration::from_secs(3600);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The source once it has something to read. It fails if no job is at work on that.
pub(super) async fn until_readable(job: &Job, waiting: Option<&Waiting>, url: &str, source: Source) -> Result<Source> {
    let outcome = poll(job, waiting, url, source).await;
    if let Some(waiting) = waiting {
        waiting.set(None);
    }
    outcome
}

async fn poll(job: &Job, waiting: Option<&Waiting>, url: &str, mut source: Source) -> Result<Source> {
    let patience = job.spec.outage_timeout.map_or(PATIENCE, |timeout| timeout.0);
    let started = Instant::now();
    let mut progress = None;
    let mut advanced_at = started;
    let mut look_at = started;
    loop {
        let (Files::Incomplete { who, is_at_work }, Some(folder)) = (&source.files, &source.folder) else {
            return Ok(source);
        };
        if !is_at_work {
            return Err(incomplete(url, who, "has ended without finishing it"));
        }
        let Some(waiting) = waiting.filter(|_| !patience.is_zero()) else {
            return Err(incomplete(url, who, "is still at work"));
        };
        // Counting the commits takes a listing of them all.
        if look_at <= Instant::now() {
            let now = Some(folder.progress().await?);
            if now != progress {
                progress = now;
                advanced_at = Instant::now();
            }
            if advanced_at.elapsed() >= patience {
                let state =
                    format!("has committed nothing for {} and may have been killed or suspended", Period(patience));
                return Err(incomplete(url, who, &state));
            }
            look_at = Instant::now() + patience / 10;
        }
        let message = format!(
            "waits for {who} to finish its output {}; the wait ends if that commits nothing for {} (outageTimeout)",
            clip_start(url, 300),
            Period(patience)
        );
        waiting.set(Some(Warning::new(WAITING_FOR_INPUT, message)));
        tokio::time::sleep((started.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        let gone = || incomplete(url, who, "has been removed");
        source = Source::of(folder.reopen().await?, false).await?.ok_or_else(gone)?;
    }
}

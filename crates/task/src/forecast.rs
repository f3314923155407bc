//! How many calls a job will make, and how long its `rateLimit` lets them take.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mapjob_commit::Job;
use mapjob_mapper::{Block, InputFormat, Plan, Reading, Reporter, Shape};
use mapjob_model::{Extent, InputSplit, Result};
use serde::Serialize;

/// Records are counted in about this many bytes from the start of the input.
const SAMPLE: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub records: u64,
    /// For `mapper.http`, if no request is repeated and `body` leaves no record out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub least_seconds: Option<u64>,
    /// Whether the records were counted, and not estimated.
    pub is_exact: bool,
}

/// `None` unless the job has `mapper.http` or a `rateLimit`, and its records can be told without running or unpacking it all.
pub async fn forecast(job: &Job, plan: Plan) -> Result<(Option<Forecast>, Plan)> {
    if !job.spec.calls_a_service() && job.spec.rate_limit.is_none() || job.spec.input.contract().is_opaque {
        return Ok((None, plan));
    }
    let job = Arc::new(job.clone());
    let count = move || {
        let (sizes, is_exact) = records_by_split(&job, &plan)?;
        let (spec, records) = (&job.spec, sizes.iter().sum());
        let calls = sizes.iter().map(|records| records.div_ceil(spec.records_per_call().into())).sum::<u64>();
        let least_seconds = spec.rate_limit.map(|limit| (calls as f64 / limit.per_second()) as u64);
        let requests = spec.calls_a_service().then_some(calls * spec.services().count() as u64);
        // No one knows how many records a mapper will give to the next.
        let is_exact = is_exact && spec.all_mappers().len() < 2;
        Ok((Some(Forecast { records, requests, least_seconds, is_exact }), plan))
    };
    tokio::task::spawn_blocking(count).await.map_err(std::io::Error::other)?
}

/// With whether all were counted.
fn records_by_split(job: &Arc<Job>, plan: &Plan) -> Result<(Vec<u64>, bool)> {
    let (spec, limit) = (&job.spec, job.spec.input.limit.unwrap_or(u64::MAX));
    let needs_sample = !spec.input.contract().weighs_rows;
    let input = needs_sample.then(|| crate::input::for_job(job, None)).transpose()?;
    let (mut sample, mut sizes) = (Sample { records: 0, bytes: 0, is_whole: needs_sample }, Vec::new());
    for split in plan.splits() {
        let records = match (&input, &split.extent) {
            (_, Extent::Files(files)) if spec.reads_whole_files() => files.len() as u64,
            (Some(input), _) => sample.records_of(&**input, &split, plan, spec.calls_a_service())?,
            (None, _) => split.weight(),
        };
        sizes.push(records.min(limit));
    }
    Ok((sizes, sample.is_whole))
}

struct Sample {
    records: u64,
    bytes: u64,
    /// Whether it has taken in all splits so far.
    is_whole: bool,
}

impl Sample {
    fn records_of(
        &mut self,
        input: &dyn InputFormat,
        split: &InputSplit,
        plan: &Plan,
        skips_blanks: bool,
    ) -> Result<u64> {
        self.is_whole &= self.bytes < SAMPLE;
        if self.is_whole {
            let mut reading = Reading::new(Shape::Text { keys: false }, Reporter::new(0, None));
            reading.columns = plan.columns.clone();
            let (mut records, mut passed) = (0, 0);
            for piece in input.open(split, &reading)? {
                let (mut piece, mut own) = (piece?, 0);
                let total = piece.reader.total_records();
                while total.is_none()
                    && let Some(block) = piece.reader.next_block()?
                {
                    if let Block::Text(block) = block {
                        own += block
                            .iter()
                            .filter(|record| !skips_blanks || !record.value.trim_ascii().is_empty())
                            .count() as u64;
                    }
                    if self.bytes + reading.bytes.load(Relaxed) > SAMPLE {
                        self.is_whole = false;
                        break;
                    }
                }
                records += total.unwrap_or(own);
                // The members of an archive have other sizes than they take in it.
                let (stored, is_member) = (reading.bytes.load(Relaxed), piece.origin.source.contains("!/"));
                passed = if self.is_whole && !is_member { passed + piece.origin.length } else { stored.max(passed) };
                if !self.is_whole {
                    break;
                }
            }
            (self.records, self.bytes) = (self.records + records, self.bytes + passed);
            if self.is_whole {
                return Ok(records);
            }
        }
        Ok((split.weight() as f64 * self.records as f64 / self.bytes.max(1) as f64) as u64)
    }
}

use std::io::{self, Write};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use console::Term;
use futures::FutureExt;
use mapjob_engine::local::LocalJob;
use mapjob_model::status::{MapJobStatus, Phase, WAITING_FOR_INPUT};
use mapjob_model::{Error, Reason, Result, Secrets};

use crate::arguments::JobFile;
use crate::job_file::{self, Found};
use crate::job_order::{Member, Step, order};
use crate::show::{self, Live, Place, count};
use crate::stop::{Done, Stop};

/// Runs the jobs in turn, but for those that come after one which has not succeeded. It fails as the first that has failed.
pub async fn run(file: &JobFile, json: bool) -> Done {
    let (jobs, steps, secrets) = load_all(file).or_else(|error| refuse(error, json))?;
    // A job that is about to end takes a signal and succeeds, and the next must not start.
    let mut signal = pin!(mapjob_task::process::stop_signal()?);
    let mut succeeded = Vec::new();
    let mut outcome = Ok(());
    for Step { member, after } in steps {
        let name = &jobs[member].name;
        if signal.as_mut().now_or_never().is_some() {
            show::note(show::printable(&format!("The run was stopped before {name}.")));
            return outcome.and(Err(Stop::failed("")));
        }
        let mut live = Live::new(Term::stderr(), name, Place::Local);
        let status = match after.iter().find(|other| !succeeded.contains(*other)) {
            Some(other) => {
                let other = &jobs[*other].name;
                let message = format!("not started, since {other} has not succeeded; `--job {name}` runs it alone");
                never_started(WAITING_FOR_INPUT, message)
            }
            None => {
                let job = with_notes(super::local_job(jobs[member].clone(), secrets.clone()));
                job.run(|status, share| live.update(status, share)).await
            }
        };
        live.finish(&status);
        if json {
            show::json(&status)?;
        }
        succeeded.extend((status.phase == Phase::Succeeded).then_some(member));
        outcome = outcome.and(Stop::like_job(&status));
    }
    outcome
}

/// Whatever is wrong with one job keeps all from starting.
fn load_all(file: &JobFile) -> Result<(Vec<Found>, Vec<Step>, Secrets)> {
    let jobs = job_file::read_to_run(file)?;
    let wrong = |message: String| Err(Error::new(Reason::InvalidSpec, message).about(file.file.display()));
    let count_of = |name: &String| jobs.iter().filter(|job| job.name == *name).count();
    for Found { name, spec, .. } in &jobs {
        if count_of(name) > 1 {
            return wrong(format!("two jobs are named {name}; give each its own name"));
        }
        let absent = spec.after.iter().filter(|other| count_of(other) == 0).cloned().collect::<Vec<_>>().join(", ");
        match file.name {
            _ if absent.is_empty() => {}
            Some(_) => show::note(show::printable(&format!("{name} runs alone, and does not wait for {absent}."))),
            None => {
                return wrong(format!(
                    "{name} comes after {absent}, which is no MapJob of this file; add it, or run {name} alone with \
                     `--job {name}`"
                ));
            }
        }
    }
    let members: Vec<_> =
        jobs.iter().map(|job| Member { namespace: "", name: &job.name, spec: Some(&job.spec) }).collect();
    let steps = order(&members).map_err(|error| error.about(file.file.display()))?;
    Ok((jobs, steps, super::stand_ins(file)?))
}

/// `--split` and `--limit`: the output goes to stdout, and the counters to stderr.
pub async fn preview(job: &JobFile, split: Option<u32>, limit: Option<u64>, json: bool) -> Done {
    let closed = Arc::<AtomicBool>::default();
    let counters =
        match with_notes(super::load(job)?).preview(split, limit, Box::new(Stdout { closed: closed.clone() })).await {
            Err(_) if closed.load(Ordering::Relaxed) => return Ok(()),
            counters => counters?,
        };
    show::note(if json {
        serde_json::json!({"counters": counters}).to_string()
    } else {
        let (read, written) = (count(counters.input_records, "record"), show::grouped(counters.output_records));
        format!("{read} in, {written} out, {} bad. Nothing was committed.", counters.bad_records)
    });
    Ok(())
}

/// Says what runs on this host.
fn with_notes(job: LocalJob) -> LocalJob {
    for mapper in job.job().spec.all_mappers() {
        let instead = mapper.image.as_ref().map(|image| format!(", not in the image {image}")).unwrap_or_default();
        if let Some(program) = mapper.program() {
            show::note(show::printable(&format!("{program} runs on this host{instead}.")));
        }
    }
    if let Some(image) = job.job().spec.input.contract().image {
        show::note(show::printable(&format!("The input's command runs on this host, not in the image {image}.")));
    }
    job
}

/// A job that cannot start has a final status too, so that a script reads one form.
fn refuse<T>(error: Error, json: bool) -> Done<T> {
    if json {
        show::json(&never_started(error.reason.name(), error.message.clone()))?;
    }
    Err(error.into())
}

fn never_started(reason: &str, message: String) -> MapJobStatus {
    MapJobStatus { phase: Phase::Failed, reason: Some(reason.into()), message: Some(message), ..Default::default() }
}

/// Notes that the reader has left, as `head` does, which is no failure of the job.
struct Stdout {
    closed: Arc<AtomicBool>,
}

impl Stdout {
    fn note(&self, error: &io::Error) {
        self.closed.store(error.kind() == io::ErrorKind::BrokenPipe, Ordering::Relaxed);
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).inspect_err(|error| self.note(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().inspect_err(|error| self.note(error))
    }
}

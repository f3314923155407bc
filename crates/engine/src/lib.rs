//! MapJob's engine, and the library for mappers written in Rust.
//!
//! Implement [`map::Mapper`], call [`main`], and name the program in a MapJob with `protocol: Native`. It then runs
//! inside the runner's loop, with no pipe. To run a job from a program of your own, perhaps over your own
//! [`InputFormat`], use [`local::LocalJob`]. [`Run`] is what the operator drives.

mod digest;
mod endpoints;
mod input;
mod job;
mod job_file;
mod ledger;
pub mod local;
pub mod map;
mod output;
mod planning;
mod pod;
mod process;
mod run;
mod snapshot;
mod task;
mod watchdog;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

pub use async_trait::async_trait;
pub use mapjob_formats::{Block, Keys, RecordReader, Shape};
pub use mapjob_model::{Counters, Error, Extent, InputSplit, Reason, Result, Secret, Secrets, Warning, spec, status};

pub use self::endpoints::EndpointPolicy;
pub use self::input::{InputFormat, Plan, Reading};
pub use self::job::{Access, Job};
pub use self::job_file::read_job;
pub use self::ledger::{PlanSummary, Tally};
pub use self::planning::{Run, plan};
#[doc(hidden)]
pub use self::pod::task_runner;
pub use self::process::{init_logging, init_process};

/// The whole `main` of a Native mapper. Call it before starting any thread.
///
/// Started by the operator or by `mapjob run`, the program is the runner. Started as `PROGRAM JOB.yaml`, it runs
/// that job on this machine, prints the final status as JSON, and exits as `mapjob run` does.
pub fn main(runner: impl map::MapRunner + 'static) -> ExitCode {
    let runner: Arc<dyn map::MapRunner> = Arc::new(runner);
    if pod::is_assigned() {
        return local::serve_preview(&runner).unwrap_or_else(|| pod::main(Some(runner)));
    }
    let Some(path) = std::env::args_os().nth(1) else {
        return complain("this is a MapJob mapper; give it a JOB.yaml, or name it in one with `protocol: Native`", 2);
    };
    init_process();
    init_logging(false);
    let ran = block_on(async {
        let (name, spec) = read_job(Path::new(&path))?;
        let status = local::LocalJob::new(&name, spec, Secrets::default()).shared_runner(runner).run(|_, _| {}).await;
        println!("{:#}", serde_json::json!(status));
        let reason = status.reason.as_deref().and_then(Reason::from_name);
        reason.map_or(Ok(()), |reason| Err(Error::new(reason, status.message.unwrap_or_default())))
    });
    match ran {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => complain(&error.to_string(), if error.reason == Reason::InvalidSpec { 2 } else { 1 }),
    }
}

fn complain(message: &str, code: u8) -> ExitCode {
    eprintln!("error: {message}");
    ExitCode::from(code)
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    // A pod with no CPU limit sees all of its node's cores, and one task's transfers need only a few.
    let threads = std::thread::available_parallelism().map_or(1, usize::from).clamp(2, 4);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(Box::pin(work));
    runtime.shutdown_background();
    result
}

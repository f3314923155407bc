//! MapJob's engine, and the library for mappers written in Rust.
//!
//! Implement [`map::Mapper`], call [`main`], and name the program in a MapJob with `protocol: Native`. It then runs
//! inside the runner's loop, with no pipe. For an [`InputFormat`] of your own, call [`main_with_input`] or [`input_main`]
//! and name the program in `input.custom`. To run a job from a program of your own, use [`local::LocalJob`].
//!
//! This crate gathers the others behind one set of paths. To write and test a mapper or an input, the much lighter
//! `mapjob-mapper` is enough.

mod job_file;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

pub use mapjob_commit::mount_volume;
pub use mapjob_mapper::{Block, InputFormat, Keys, Plan, Reading, RecordReader, Shape, async_trait};
pub use mapjob_model::{Counters, Error, Extent, InputSplit, Reason, Result, Secret, Secrets, Warning, spec, status};
use mapjob_task::input::{InputCall, answer};
use mapjob_task::pod;
#[doc(hidden)]
pub use mapjob_task::pod::task_runner;
use mapjob_task::process::{block_on, complain};
pub use mapjob_task::process::{init_logging, init_process};

pub use self::job_file::{read_changed_job, read_job, read_jobs, read_jobs_to_run};

/// Running a job on this machine, through the same scheduler and commit as the cluster.
pub mod local {
    pub use mapjob_local::LocalJob;
}

/// The map step: from the records of a split to its output lines.
pub mod map {
    pub use mapjob_mapper::{
        BadRecord, FromRecord, Input, Json, Key, MapError, MapResult, MapRunner, Mapper, Origin, Output, Piece, Pieces,
        Record, Records, Reporter, TaskContext, run, testing,
    };
}

const USAGE: &str = "this is a MapJob mapper; give it a JOB.yaml, or name it in one with `protocol: Native`. \
                     For --limit, --split, --secret and --volume, run that job with `mapjob run`";

fn is_flag_of_mapjob_run(argument: &OsString) -> bool {
    matches!(argument.to_string_lossy().split('=').next(), Some("--limit" | "--split" | "--secret" | "--volume"))
}

/// The whole `main` of a Native mapper. Call it before starting any thread.
///
/// Started by the operator or by `mapjob run`, the program is the runner. Started as `PROGRAM JOB.yaml`, it runs
/// that job on this machine, prints the final status as JSON, and exits as `mapjob run` does.
pub fn main(runner: impl map::MapRunner + 'static) -> ExitCode {
    let runner: Arc<dyn map::MapRunner> = Arc::new(runner);
    if pod::is_assigned() {
        return mapjob_local::serve_preview(&runner).unwrap_or_else(|| pod::main(Some(runner)));
    }
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let path = match arguments.as_slice() {
        // The program may have arguments of its own, but these would promise what only `mapjob run` does.
        [path, rest @ ..] if !path.as_encoded_bytes().starts_with(b"--") && !rest.iter().any(is_flag_of_mapjob_run) => {
            path
        }
        _ => return complain(USAGE, 2),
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

/// The whole `main` of a program that is both `input.custom.command` and a Native mapper.
pub fn main_with_input(input: impl InputFormat + 'static, runner: impl map::MapRunner + 'static) -> ExitCode {
    if !pod::is_assigned() && input_call().is_some() { input_main(input) } else { main(runner) }
}

/// The whole `main` of a program that is `input.custom.command`. It answers `splits` and `read SPLIT`.
pub fn input_main(input: impl InputFormat + 'static) -> ExitCode {
    let Some(call) = input_call() else {
        return complain(
            "this is a MapJob input; name it in input.custom.command, or call it with `splits` or `read SPLIT`",
            2,
        );
    };
    init_process();
    init_logging(false);
    block_on(answer(Arc::new(input), call)).map_or_else(|error| complain(&error.message, 1), |()| ExitCode::SUCCESS)
}

fn input_call() -> Option<InputCall> {
    InputCall::of(&std::env::args_os().skip(1).collect::<Vec<_>>())
}

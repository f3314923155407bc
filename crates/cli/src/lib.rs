//! The `mapjob` command, which is also the kubectl plugin `kubectl-mapjob`.

mod arguments;
mod cluster;
mod completion;
mod job_file;
mod job_order;
mod local;
mod show;
mod stop;

use std::process::ExitCode;

use arguments::{Arguments, Command};
use stop::{Done, Stop};

/// The whole program, under either name.
pub fn main() -> ExitCode {
    mapjob_engine::init_process();
    let arguments = Arguments::read();
    mapjob_engine::init_logging(false);
    let done = tokio::runtime::Runtime::new().map_err(Stop::from).and_then(|runtime| {
        let done = runtime.block_on(dispatch(arguments));
        // A mapper that hangs inside one record must not keep the process alive.
        runtime.shutdown_background();
        done
    });
    done.map_or_else(Stop::report, |()| ExitCode::SUCCESS)
}

async fn dispatch(arguments: Arguments) -> Done {
    let json = arguments.wants_json();
    match arguments.command {
        Command::Init { file, python } => local::init(file.as_deref(), python),
        Command::Plan(job) => local::plan(&job, json).await,
        Command::Run { job, split: None, limit: None } => local::run(&job, json).await,
        Command::Run { job, split, limit } => local::preview(&job, split, limit, json).await,
        Command::Infer { job, limit } => local::infer(&job, limit, json).await,
        Command::Cluster(command) => cluster::run(command, &arguments.target, json).await,
        Command::Schema => show::json(&mapjob_resource::editor_schema()),
        Command::Completions { shell } => completion::script(shell),
        Command::Complete { words } => completion::for_kubectl(&words).await,
    }
}

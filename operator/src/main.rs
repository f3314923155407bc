use std::process::ExitCode;

use clap::Parser;
use mapjob_operator::Config;

/// That of a main thread, on which `mapjob run` plans. Only the pages that are used take memory.
const STACK_SIZE: usize = 8 << 20;

fn main() -> ExitCode {
    mapjob_engine::init_process();
    let config = Config::parse();
    mapjob_engine::init_logging(true);
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_SIZE).enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(mapjob_operator::run(config));
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(%error, "the operator stops");
            ExitCode::FAILURE
        }
    }
}

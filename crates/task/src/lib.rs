//! One attempt at one split, with the inputs and the mappers that a spec can name: Hadoop's `MapTask`.
//!
//! [`pod`] runs attempts in a pod, and `mapjob-local` on one machine. Both use a [`TaskRunner`].

mod attempt;
mod forecast;
pub mod input;
mod journal;
mod mappers;
pub mod outages;
pub mod pipeline;
mod planning;
pub mod pod;
mod printed;
pub mod process;
mod scans;
mod screen;
pub mod secret_values;
pub mod snapshot;
mod subprocess;
mod task_runner;
mod waiting;
mod watchdog;
mod whole_files;

pub use mapjob_commit::{DryRun, Removes, Run};

pub use self::attempt::Attempt;
pub use self::forecast::{Forecast, forecast};
pub use self::planning::{check_on_host, open_run, open_run_with, plan};
pub use self::task_runner::TaskRunner;
pub use self::waiting::Waiting;
pub use self::watchdog::Watched;

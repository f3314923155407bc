//! A job's run on its output, from planning to `_SUCCESS`. The operator and the local runner both work through it.

mod claim;
mod end;
mod handle;
mod plan;
mod setup;
#[cfg(all(test, feature = "databases"))]
mod simulation;

pub use self::handle::Run;
pub use self::plan::summarize;

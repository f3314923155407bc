//! A job's run on its output, from planning to `_SUCCESS`. The operator and the local runner both work through it.

mod claim;
mod commits;
mod end;
mod expect;
mod fold;
mod follow;
mod handle;
mod loads;
mod plan;
mod prune;
mod setup;
mod sharing;
#[cfg(all(test, feature = "databases"))]
mod simulation;
mod staging;

pub use self::handle::{Run, foresee};
pub use self::plan::{Input, summarize};

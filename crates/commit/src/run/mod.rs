//! A job's run on its output, from planning to `_SUCCESS`. The operator and the local runner both work through it.

mod claim;
mod commits;
#[cfg_attr(not(feature = "jq"), path = "no_conditions.rs")]
mod conditions;
#[cfg(feature = "databases")]
mod dropped_table;
mod dry_run;
mod end;
mod expect;
mod fold;
mod follow;
mod handle;
mod intent;
mod loads;
mod missing_input;
#[cfg(feature = "databases")]
mod new_table;
mod plan;
mod planned_starts;
mod prune;
mod replaced_input;
mod replacement;
mod rerun;
mod setup;
mod sharing;
#[cfg(all(test, feature = "databases"))]
mod simulation;
mod staging;

pub use self::dry_run::{DryRun, dry_run};
pub use self::handle::Run;
pub use self::plan::Input;

//! A table or query as a job's input.

mod blocks;
mod bounds;
mod clock;
mod cursor;
mod dive;
mod guard;
mod look;
mod mark;
mod midpoint;
mod name;
mod omissions;
mod overlap;
mod own_writes;
mod plan;
mod reader;
mod recut;
mod rise;
mod sample;
mod sequence;
mod snapshot;
mod source;
mod stretch;
mod window;
mod writers;

pub(crate) use bounds::guard_of;
pub use cursor::{TableIncrement, plan_increment};
pub(crate) use guard::{Guard, Tracking};
pub use name::resolved_name;
pub use overlap::Overlap;
pub(crate) use own_writes::{digest, is_not_noted};
pub use plan::{TablePlan, plan};
pub use reader::open_reader;
pub(crate) use reader::select_in;
pub use recut::recut;
pub use snapshot::Snapshot;
pub(crate) use source::Source;

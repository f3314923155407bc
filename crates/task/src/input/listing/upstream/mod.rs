//! Input folders that are the output of other jobs, and are read through their ledgers.

mod gate;
mod ledgers;
mod source;
mod wait;

pub(super) use self::gate::Gate;
pub(super) use self::ledgers::Upstream;

//! What Python and HTTP do alike for calls that cost something: cut records into batches, know each call again in the
//! journal, and put the results back in order. [`Meter`](mapjob_mapper::internal::Meter) says when a call may start.

mod batches;
mod digest;
mod reorder;

pub(super) use self::batches::{Batches, LARGEST_BATCH, save_length, saved_length};
pub(super) use self::digest::{CallDigest, Repeats};
pub(super) use self::reorder::Reorder;

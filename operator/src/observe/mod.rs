//! Turns what the API server sends into small, comparable values. Nothing here does I/O.

mod job;
mod pod;

pub use job::{JobView, PinnedMapper};
pub use pod::{PodObject, PodView, explain_warning};

//! A mapper's processes, whatever is spoken to them: how they are started, listened to, kept and ended.

pub(super) mod end_of_split;
pub(super) mod exit;
pub(super) mod launch;
pub(super) mod lines;
pub(super) mod listener;
pub(super) mod machine;
mod oom;
pub(super) mod process;
mod stderr;
pub(super) mod warm;

//! How far each of an attempt's mappers is with the records that it has been offered.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub(crate) struct Flow {
    /// The records that have been read for the mapper.
    pub read: AtomicU64,
    /// Those of them that it has yet to take.
    pub backlog: AtomicU64,
    /// Those that `rateLimit` keeps from it.
    pub held: AtomicU64,
    pub given: AtomicU64,
}

/// How many input records have yet to pass the last mapper. Past the first, each is taken to give as much as any other.
pub(crate) fn backlog(flows: &[Flow]) -> u64 {
    let waiting = |flow: &Flow| flow.backlog.load(Relaxed) + flow.held.load(Relaxed);
    let mut share_done = 1.0;
    for (before, flow) in flows.iter().zip(&flows[1..]) {
        if let offered @ 1.. = before.given.load(Relaxed) {
            share_done *= (flow.read.load(Relaxed).saturating_sub(waiting(flow)) as f64 / offered as f64).min(1.0);
        }
    }
    let first = waiting(&flows[0]);
    first + (flows[0].read.load(Relaxed).saturating_sub(first) as f64 * (1.0 - share_done)) as u64
}

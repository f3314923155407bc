//! A second attempt for stragglers, in slots that nothing else wants.

use std::time::Duration;

use jiff::Timestamp;

use crate::backoff::elapsed;
use crate::job::JobInProgress;
use crate::workers::Worker;

/// Below this, starting another worker costs more than it can win.
const LEAST_DELAY: Duration = Duration::from_secs(10);

impl JobInProgress {
    pub(crate) fn speculate(&mut self, free: usize, now: Timestamp) {
        if !self.settings.speculation || free == 0 || self.next < self.total {
            return;
        }
        let mut durations = Vec::from(self.durations.clone());
        durations.sort_unstable();
        // A successor has seen no commit, and takes those before it to have been quick.
        let inherited = (!self.state.committed.is_empty()).then_some(LEAST_DELAY * 3);
        let Some(median) = durations.get(durations.len() / 2).copied().or(inherited) else { return };
        let too_long = median.saturating_add(median.max(LEAST_DELAY));
        let straggles = |worker: &Worker| {
            worker.is_running()
                && worker.stop.is_none()
                && !worker.has_backup
                && worker.in_hand.1.is_some_and(|since| elapsed(since, now) > too_long)
        };
        for key in self.workers.keys(straggles).into_iter().take(free) {
            let Some(worker) = self.workers.all.get_mut(&key) else { continue };
            worker.has_backup = true;
            let splits: Vec<u32> = worker.splits().filter(|&split| !self.state.is_decided(split)).collect();
            if !splits.is_empty() && splits.iter().all(|&split| self.workers.holders(split).count() == 1) {
                self.want(splits, now);
            }
        }
    }
}

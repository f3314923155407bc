//! What an attempt is given so that it calls neither too fast nor twice.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mapjob_model::outage::Outages;
use mapjob_model::{Reason, Result};

use crate::rate_limiter::RateLimiter;
use crate::reporter::Reporter;

const WHILE_BEHIND: Duration = Duration::from_millis(50);

/// A digest of a record's place and of all that was asked about it.
pub type CallKey = [u8; 16];

/// The first byte of every answer in a journal is one of these two.
const ANSWERED: u8 = b'+';
/// The call was refused.
pub const REFUSED: u8 = b'-';

pub fn is_refusal(answer: &[u8]) -> bool {
    answer.first() == Some(&REFUSED)
}

/// The answers of a split's attempts.
pub trait Journal: Send + Sync {
    /// Whether earlier attempts have left nothing.
    fn is_empty(&self) -> bool;

    /// All that earlier attempts were answered, each byte for byte, in no fixed order.
    fn get(&self, key: &CallKey) -> Result<Vec<Vec<u8>>>;

    /// Has the answer saved soon. It does not block.
    fn put(&self, key: &CallKey, answer: &[u8]);

    /// Whether saving has fallen behind. No call should start meanwhile, since its answer could be lost.
    fn is_behind(&self) -> bool;

    /// How long a stopped attempt may wait for the calls that are under way.
    fn grace(&self) -> Duration;
}

#[derive(Clone, Default)]
pub struct Meter {
    pub limiter: Option<Arc<RateLimiter>>,
    pub journal: Option<Arc<dyn Journal>>,
    /// Tells the job's calls from those of any other job. All attempts and reruns have the same.
    pub run: String,
    /// The number of the first incremental run that took on the split's input, or 0.
    pub first_run: u64,
    /// The number that the split had when it was first tried. A later incremental run numbers it anew.
    pub first_split: u32,
    pub outages: Outages,
}

impl Meter {
    /// Whether earlier attempts have left anything in the journal.
    pub fn has_saved_calls(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| !journal.is_empty())
    }

    /// See [`Journal::get`].
    pub fn saved(&self, key: &CallKey) -> Result<Vec<Vec<u8>>> {
        self.journal.as_ref().map_or(Ok(Vec::new()), |journal| journal.get(key))
    }

    pub fn save(&self, key: &CallKey, entry: &[u8]) {
        self.journal.iter().for_each(|journal| journal.put(key, entry));
    }

    pub fn save_answer(&self, key: &CallKey, answer: &[u8]) {
        self.journal.iter().for_each(|journal| journal.put(key, &[&[ANSWERED], answer].concat()));
    }

    /// Takes what it can of the `owed` units of the rate. Returns how long to wait before asking again, unless the call
    /// may start.
    pub fn wait_before_call(&self, owed: &mut u64, reporter: &Reporter) -> Option<Duration> {
        if self.journal.as_ref().is_some_and(|journal| journal.is_behind()) {
            return Some(WHILE_BEHIND);
        }
        while *owed > 0 {
            match self.limiter.as_ref()?.try_take(*owed, reporter) {
                Ok(taken) => *owed -= taken,
                Err(wait) => return Some(wait),
            }
        }
        None
    }

    /// Whether an attempt that stopped at `since` still waits for the calls under way, so that they reach the journal.
    pub fn is_in_grace(&self, since: Instant, reporter: &Reporter) -> bool {
        let has_stalled = reporter.check().is_err_and(|why| why.reason == Reason::ProgressTimeout);
        !has_stalled && self.journal.as_ref().is_some_and(|journal| since.elapsed() < journal.grace())
    }
}

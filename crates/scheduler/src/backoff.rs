//! When to try a kind of call again that is failing.

use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::{Error, back_off};

const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A failure that passes sooner is not shown to the user.
const WORTH_TELLING: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct Backoff(Option<Failing>);

#[derive(Debug)]
struct Failing {
    error: Error,
    since: Timestamp,
    rounds: u32,
    retry_at: Timestamp,
}

impl Backoff {
    pub fn fail(&mut self, error: Error, now: Timestamp) {
        let failing = self.0.get_or_insert(Failing { error: error.clone(), since: now, rounds: 0, retry_at: now });
        failing.error = error;
        // Calls that fail together lengthen the pause only once.
        if failing.retry_at <= now {
            failing.rounds += 1;
            failing.retry_at = now + back_off(failing.rounds).min(LONGEST_PAUSE);
        }
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }

    /// Allows a try at once, because something has changed that may have removed the cause.
    pub fn skip_pause(&mut self) {
        if let Some(failing) = &mut self.0 {
            (failing.rounds, failing.retry_at) = (0, Timestamp::MIN);
        }
    }

    pub fn is_failing(&self) -> bool {
        self.0.is_some()
    }

    pub fn allows_a_try(&self, now: Timestamp) -> bool {
        self.0.as_ref().is_none_or(|failing| failing.retry_at <= now)
    }

    /// The latest error, once the calls have failed for long enough to tell the user.
    pub fn lasting_error(&self, now: Timestamp) -> Option<&Error> {
        self.0.as_ref().filter(|failing| elapsed(failing.since, now) >= WORTH_TELLING).map(|failing| &failing.error)
    }
}

/// Zero if the clock went back.
pub fn elapsed(since: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(since).try_into().unwrap_or_default()
}

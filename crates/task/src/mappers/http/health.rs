//! What a process has seen of its service. It tells a record's fault from that of the service or the account.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use mapjob_mapper::internal::CallKey;

/// So many records that get no answer, one after another, are not all at fault.
pub(super) const STREAK: usize = 10;
/// The least and the most tries on which the service must fail before the record is blamed.
const TRIES_TO_BLAME: (u32, u32) = (6, 30);
/// A service that fails now and then is asked until so many failures in a row are less likely than this.
pub(super) const BY_CHANCE: f64 = 1e-7;

#[derive(Default)]
pub(super) struct Health {
    /// Whether the service has answered the job, now or as the journal shows.
    pub has_answered: bool,
    /// The latest time at which a request was sent that was then answered.
    answered_as_of: Option<Instant>,
    answers: u64,
    /// Failed tries of requests that were answered in the end.
    flukes: u64,
    refusals_in_a_row: usize,
    /// The calls on which the service has failed since its last answer.
    failing: HashSet<CallKey>,
    /// The kinds of refusal after which the same request was answered.
    pub passing_refusals: HashSet<u64>,
    /// Those for which a record was proven to be at fault.
    pub lasting_refusals: HashSet<u64>,
    /// When each record was refused over which an attempt has failed for want of proof.
    pub unproven: HashMap<CallKey, Instant>,
    /// Whether `retryIf` has got through a reply without an error.
    pub has_retry_if_worked: bool,
    /// The calls on whose replies it has failed until then.
    pub retry_if_failures: HashSet<CallKey>,
    throttled_since: Option<Instant>,
}

impl Health {
    pub fn note_answer(&mut self, sent_at: Instant, failed_tries: u32, earlier_refusal: Option<u64>) {
        self.passing_refusals.extend(earlier_refusal);
        self.has_answered = true;
        self.answered_as_of = self.answered_as_of.max(Some(sent_at));
        self.answers += 1;
        self.flukes += u64::from(failed_tries);
        self.refusals_in_a_row = 0;
        self.failing.clear();
    }

    /// Returns on how many calls the service has failed since its last answer.
    pub fn note_failure(&mut self, call: CallKey) -> usize {
        self.failing.insert(call);
        self.failing.len()
    }

    pub fn note_refusal(&mut self) {
        self.refusals_in_a_row += 1;
    }

    /// Returns for how long the service has done nothing but throttle.
    pub fn note_throttling(&mut self) -> Duration {
        self.throttled_since.get_or_insert_with(Instant::now).elapsed()
    }

    /// The service has dealt with a request, for better or worse.
    pub fn end_throttling(&mut self) {
        self.throttled_since = None;
    }

    /// Whether the credentials that the process has now are known to work.
    pub fn has_own_answers(&self) -> bool {
        self.answers > 0
    }

    pub fn has_streak(&self) -> bool {
        self.refusals_in_a_row >= STREAK
    }

    pub fn has_worked_after(&self, time: Instant) -> bool {
        self.answered_as_of >= Some(time)
    }

    /// Whether so many failures of one request are more than bad luck.
    pub fn is_beyond_chance(&self, failures: u32) -> bool {
        let share = self.flukes as f64 / (self.flukes + self.answers).max(1) as f64;
        failures >= TRIES_TO_BLAME.1 || failures >= TRIES_TO_BLAME.0 && share.powf(failures.into()) < BY_CHANCE
    }
}

//! The pace of one process: its share of `rateLimit`, and less while a service asks for less.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mapjob_model::task::Throttling;
use mapjob_model::{Result, Slowdown};

use crate::reporter::{Reporter, lock};

/// So much unused time is made up for, since a thread wakes late. More would let bursts through.
const CATCH_UP: f64 = 0.05;
/// Whoever waits looks again this often, since the share may change.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// How far back the rate that was reached is measured.
const WINDOW: Duration = Duration::from_secs(3);
const STEP: Duration = Duration::from_millis(100);
/// Refusals may have nothing to do with the rate, so they bring it no lower than this. The pauses do the rest.
const LEAST_RATE: f64 = 10.0;
/// The pause after a refusal that names none. It doubles while no request is answered.
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(30));
/// A process counts as throttled for this long after its pause.
const THROTTLED_FOR: Duration = Duration::from_secs(5);

const NO_SHARE: &str = "the pod has been given no share of rateLimit. It must reach the operator's heartbeat port";

/// A token bucket, which all attempts of a process draw on.
pub struct RateLimiter(Mutex<Bucket>);

struct Bucket {
    share: f64,
    tokens: f64,
    filled_at: Instant,
    started: Instant,
    waited_at: Instant,
    /// What was taken and answered in each of the last steps of time.
    steps: VecDeque<Step>,
    /// With the time at which its pause ends.
    slowdown: Option<(Slowdown, Instant)>,
    slowdowns: u64,
    /// How many of those have come since the last answer.
    in_a_row: u32,
}

struct Step {
    start: Instant,
    taken: u64,
    answered: u64,
}

impl RateLimiter {
    /// `share` is by the second, and may be infinite. The first token comes at once.
    pub fn new(share: f64) -> Self {
        Self(Mutex::new(Bucket { tokens: 1.0, ..Bucket::new(share, Instant::now()) }))
    }

    /// For one of many processes that come and go. If each began with a token, their number would set the rate.
    pub fn empty(share: f64) -> Self {
        Self(Mutex::new(Bucket::new(share, Instant::now())))
    }

    pub fn share(&self) -> f64 {
        lock(&self.0).share
    }

    pub fn set_share(&self, share: f64) {
        let mut bucket = lock(&self.0);
        bucket.fill(Instant::now());
        bucket.share = share;
    }

    /// Takes between 1 and `most` tokens, or tells when to ask again.
    pub fn try_take(&self, most: u64, reporter: &Reporter) -> Result<u64, Duration> {
        let mut bucket = lock(&self.0);
        bucket.take(most, Instant::now()).inspect_err(|_| {
            reporter.set_wait((bucket.share == 0.0).then_some(NO_SHARE));
            if bucket.share > 0.0 {
                reporter.tick();
            }
        })
    }

    /// Waits for between 1 and `most` tokens.
    pub fn take(&self, most: u64, reporter: &Reporter) -> Result<u64> {
        loop {
            reporter.check()?;
            match self.try_take(most, reporter) {
                Ok(taken) => return Ok(taken),
                Err(wait) => std::thread::sleep(wait),
            }
        }
    }

    /// The service has dealt with a request.
    pub fn note_answer(&self) {
        let mut bucket = lock(&self.0);
        bucket.in_a_row = 0;
        bucket.step(Instant::now()).answered += 1;
    }

    /// The service has refused a request as one too many.
    pub fn slow_down(&self, retry_after: Option<Duration>) {
        lock(&self.0).slow_down(retry_after, Instant::now());
    }

    pub fn throttling(&self) -> Option<Throttling> {
        lock(&self.0).throttling(Instant::now())
    }

    /// See [`mapjob_model::task::RateReport::demand`].
    pub fn demand(&self) -> Option<f64> {
        lock(&self.0).demand(Instant::now())
    }
}

impl Bucket {
    fn new(share: f64, now: Instant) -> Self {
        let filled_at = now;
        let started = now;
        let waited_at = now;
        let steps = VecDeque::new();
        Self { share, tokens: 0.0, filled_at, started, waited_at, steps, slowdown: None, slowdowns: 0, in_a_row: 0 }
    }

    fn rate(&self, now: Instant) -> f64 {
        match self.slowdown {
            Some((_, from)) if now < from => 0.0,
            Some((slowdown, from)) if now - from < Slowdown::LENGTH => {
                self.share.min(slowdown.ceiling_after(now - from))
            }
            _ => self.share,
        }
    }

    /// Returns the rate.
    fn fill(&mut self, now: Instant) -> f64 {
        let rate = self.rate(now);
        let time = now - std::mem::replace(&mut self.filled_at, now);
        self.tokens = match rate.is_finite() {
            true => (self.tokens + rate * time.as_secs_f64()).min(1.0 + rate * CATCH_UP),
            false => f64::MAX,
        };
        rate
    }

    fn take(&mut self, most: u64, now: Instant) -> Result<u64, Duration> {
        let rate = self.fill(now);
        if self.tokens < 1.0 || rate == 0.0 {
            self.waited_at = now;
            let wait = Duration::try_from_secs_f64((1.0 - self.tokens) / rate).unwrap_or(LONGEST_WAIT);
            return Err(wait.clamp(Duration::from_millis(1), LONGEST_WAIT));
        }
        let taken = most.min(self.tokens as u64);
        self.tokens -= taken as f64;
        self.step(now).taken += taken;
        Ok(taken)
    }

    fn step(&mut self, now: Instant) -> &mut Step {
        while self.steps.pop_front_if(|step| now - step.start > WINDOW).is_some() {}
        if self.steps.back().is_none_or(|step| now - step.start >= STEP) {
            self.steps.push_back(Step { start: now, taken: 0, answered: 0 });
        }
        self.steps.back_mut().expect("there is a step by now")
    }

    /// How much of something there has lately been in a second.
    fn recent(&mut self, now: Instant, amount: fn(&Step) -> u64) -> f64 {
        self.step(now);
        let time = (now - self.started).clamp(Duration::from_secs(1), WINDOW);
        self.steps.iter().map(amount).sum::<u64>() as f64 / time.as_secs_f64()
    }

    fn slow_down(&mut self, retry_after: Option<Duration>, now: Instant) {
        let pause = retry_after.unwrap_or_else(|| (PAUSES.0 * (1 << self.in_a_row.min(8))).min(PAUSES.1));
        match &mut self.slowdown {
            // The request was in flight when an earlier one was refused.
            Some((_, from)) if now < *from => *from = retry_after.map_or(*from, |pause| (now + pause).max(*from)),
            Some((_, from)) if now - *from < Slowdown::SETTLING_TIME && pause.is_zero() => {}
            _ => {
                let refused = self.rate(now).min(self.recent(now, |step| step.answered));
                self.slowdown = Some((Slowdown::below(refused, LEAST_RATE.min(self.share / 4.0)), now + pause));
                self.slowdowns += 1;
                self.in_a_row += 1;
                self.tokens = 0.0;
            }
        }
    }

    fn throttling(&self, now: Instant) -> Option<Throttling> {
        let (_, from) = self.slowdown.filter(|(_, from)| now < *from + THROTTLED_FOR)?;
        Some(Throttling { count: self.slowdowns, pause_seconds: (from - now).as_secs_f64().ceil() as u64 })
    }

    /// A throttled process keeps its share: the others would only take the service's refusals in its place.
    fn demand(&mut self, now: Instant) -> Option<f64> {
        let is_content = now - self.waited_at > WINDOW / 2 && self.throttling(now).is_none();
        is_content.then(|| 1.25 * self.recent(now, |step| step.taken))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a caller that always wants more takes in each of so many seconds. All of it is answered.
    fn drain(bucket: &mut Bucket, now: &mut Instant, seconds: usize) -> Vec<u64> {
        let mut second = |_| {
            let millisecond = |_| {
                *now += Duration::from_millis(1);
                let taken = bucket.take(1000, *now).unwrap_or(0);
                bucket.step(*now).answered += taken;
                taken
            };
            (0..1000).map(millisecond).sum()
        };
        (0..seconds).map(&mut second).collect()
    }

    #[test]
    fn the_share_is_kept_to_and_idle_time_gives_no_burst() {
        let mut now = Instant::now();
        let mut bucket = Bucket::new(100.0, now);
        assert!(drain(&mut bucket, &mut now, 5).iter().all(|taken| (99..=101).contains(taken)));
        assert_eq!(bucket.demand(now), None);
        now += Duration::from_secs(60);
        assert_eq!(bucket.demand(now), Some(0.0));
        assert_eq!(bucket.take(1000, now), Ok(6));
    }

    #[test]
    fn a_refusal_pauses_then_slows_and_the_rate_comes_back() {
        let mut now = Instant::now();
        let mut bucket = Bucket::new(100.0, now);
        drain(&mut bucket, &mut now, 5);
        for _ in 0..16 {
            bucket.slow_down(Some(Duration::from_secs(2)), now);
        }
        assert_eq!(bucket.throttling(now), Some(Throttling { count: 1, pause_seconds: 2 }));
        let taken = drain(&mut bucket, &mut now, 9);
        assert!(taken[..2] == [0, 0] && (65..75).contains(&taken[2]) && taken[8] >= 99, "{taken:?}");
        assert_eq!(bucket.throttling(now), None);
    }

    #[test]
    fn pauses_double_while_nothing_is_answered() {
        let mut now = Instant::now();
        let mut bucket = Bucket::new(f64::INFINITY, now);
        let mut refuse = |_| {
            bucket.slow_down(None, now);
            let pause = bucket.throttling(now).unwrap().pause_seconds;
            now += Duration::from_secs(pause);
            pause
        };
        assert_eq!((0..8).map(&mut refuse).collect::<Vec<_>>(), [1, 1, 2, 4, 8, 16, 30, 30]);
    }
}

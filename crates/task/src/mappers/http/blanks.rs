//! Tells an account that has run dry, and now gives `result` nothing in any reply, from a lookup that finds nothing.
//!
//! The two replies are the same, so only the number of blank ones in a row can tell, beside how rare they were before.

use std::collections::VecDeque;
use std::time::Instant;

use mapjob_mapper::internal::CallKey;

use super::health::{BY_CHANCE, STREAK};

/// So many of a streak's latest calls are remembered.
const MOST_HELD: usize = 10_000;

/// What a process has seen of them.
#[derive(Default)]
pub(super) struct Blanks {
    /// The replies that had something.
    filled: usize,
    /// The blank ones that are in no streak.
    passed: usize,
    /// When the requests were sent that have got nothing since.
    streak: VecDeque<Instant>,
    /// The calls that a doubt falls on, each with the time of its blank reply. They are more than the streak, since requests
    /// that are under way together reach the service in any order.
    unproven: VecDeque<(Instant, CallKey)>,
    /// The latest time at which a request was sent that got something.
    filled_as_of: Option<Instant>,
    /// Whether an earlier attempt has doubted a streak, and no request has got anything since.
    was_doubted: bool,
}

impl Blanks {
    /// Gives the calls whose blank replies have now become doubtful.
    pub fn note(&mut self, is_blank: bool, call: CallKey, sent_at: Instant) -> Vec<CallKey> {
        if !is_blank {
            self.end_streak(sent_at);
        } else {
            self.note_blank(call, sent_at);
        }
        if self.doubtful_streak().is_none() {
            return Vec::new();
        }
        self.unproven.drain(..).map(|(_, call)| call).collect()
    }

    fn note_blank(&mut self, call: CallKey, sent_at: Instant) {
        self.unproven.push_back((Instant::now(), call));
        self.unproven.drain(..self.unproven.len().saturating_sub(MOST_HELD));
        if self.filled_as_of > Some(sent_at) {
            self.passed += 1;
        } else {
            self.streak.push_back(sent_at);
            self.streak.drain(..self.streak.len().saturating_sub(MOST_HELD));
        }
    }

    /// A slow reply shows nothing about the requests that were sent after its own.
    fn end_streak(&mut self, sent_at: Instant) {
        self.filled += 1;
        self.filled_as_of = self.filled_as_of.max(Some(sent_at));
        let before = self.streak.len();
        self.streak.retain(|time| *time > sent_at);
        self.unproven.retain(|(time, _)| *time > sent_at);
        self.passed += before - self.streak.len();
        self.was_doubted = false;
    }

    /// For a reply from the journal, which tells nothing of the present.
    pub fn note_saved(&mut self, is_blank: bool) {
        self.passed += usize::from(is_blank);
        self.filled += usize::from(!is_blank);
    }

    pub fn note_earlier_doubt(&mut self) {
        self.was_doubted |= self.filled_as_of.is_none();
    }

    /// The length of the streak, if it is more than chance.
    pub fn doubtful_streak(&self) -> Option<usize> {
        let length = self.streak.len();
        let share = (self.passed + 1) as f64 / (self.passed + self.filled + 1) as f64;
        let is_beyond_chance = || self.filled >= STREAK && share.powf(length as f64) < BY_CHANCE;
        (length > 0 && self.was_doubted || length >= STREAK && is_beyond_chance()).then_some(length)
    }
}

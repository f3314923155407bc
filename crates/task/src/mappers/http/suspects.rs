//! Records that got no answer, held until it is known whether they are at fault.
//!
//! The proof is that a later request is answered, and the record is refused again after that. No request is ever sent
//! only to test the service, since it would be paid for, and could have effects.

use std::collections::{HashSet, VecDeque};
use std::time::Instant;

use super::batch::Batch;
use super::health::{Health, STREAK};
use super::meaning::Meaning;
use super::reply::Trouble;

/// No further record is read while so many are held, or so many bytes of them.
const MOST_HELD: (usize, usize) = (10_000, 16 << 20);
/// How often a record is asked for again after an answer, if a refusal in the same words has been seen to pass.
const MOST_ASKED_AGAIN: u32 = 8;

pub(super) struct Suspect {
    /// Of one record.
    pub batch: Batch,
    pub trouble: Trouble,
    pub ended_at: Instant,
}

impl Suspect {
    /// Whether it has been refused often enough while other requests were answered.
    pub fn is_proven(&self, health: &Health) -> bool {
        self.batch.times_asked_again >= if self.may_pass(health) { MOST_ASKED_AGAIN } else { 1 }
    }

    /// Whether such a refusal has been seen to pass. A failure has had its many tries in each call.
    fn may_pass(&self, health: &Health) -> bool {
        self.trouble.meaning != Meaning::Failed && health.passing_refusals.contains(&self.trouble.kind())
    }

    /// The kind of its refusal, if the words tell more than that something went wrong.
    pub fn telling_kind(&self) -> Option<u64> {
        let Trouble { meaning, words, .. } = &self.trouble;
        (*meaning != Meaning::Failed && !words.is_empty()).then(|| self.trouble.kind())
    }
}

#[derive(Default)]
pub(super) struct Suspects {
    /// The oldest first.
    held: VecDeque<Suspect>,
    size: usize,
    /// The number of the record after the last one that has an answer.
    answered_up_to: u64,
    /// The ranges of the halves of suspect batches that have an answer.
    answered_halves: HashSet<(u64, u64)>,
}

/// Who is at fault, when no further request can tell.
pub(super) enum Culprit<'a> {
    Records,
    Service(&'a Suspect),
    Account(&'a Suspect),
    Credentials(&'a Suspect),
    /// Nothing shows it, and there is too little to go by for a wait.
    Unknown(&'a Suspect),
}

impl Suspects {
    pub fn len(&self) -> usize {
        self.held.len()
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Suspect> {
        self.held.iter()
    }

    /// More than `allowed` bad records would fail the job, so it is no use to look further for the end of a streak.
    pub fn is_full(&self, allowed: usize) -> bool {
        self.held.len() > allowed.clamp(STREAK, MOST_HELD.0) || self.size > MOST_HELD.1
    }

    pub fn note_answer(&mut self, batch: &Batch) {
        self.answered_up_to = self.answered_up_to.max(batch.range().1);
        self.answered_halves.extend(batch.sibling.map(|_| batch.range()));
    }

    pub fn hold(&mut self, mut suspect: Suspect, health: &mut Health) {
        if suspect.trouble.meaning != Meaning::Failed && suspect.batch.first >= self.answered_up_to {
            health.note_refusal();
        }
        suspect.batch.last_refusal = Some(suspect.trouble.kind());
        suspect.batch.has_spent_key = suspect.trouble.has_spent_key;
        self.size += suspect.batch.size();
        self.held.push_back(suspect);
    }

    pub fn pop(&mut self) -> Option<Suspect> {
        self.held.pop_front().inspect(|suspect| self.size -= suspect.batch.size())
    }

    /// The oldest, if the service has worked since.
    pub fn pop_outlived(&mut self, health: &Health) -> Option<Suspect> {
        self.held.front().filter(|suspect| health.has_worked_after(suspect.ended_at))?;
        self.pop()
    }

    /// After an outage none is blamed for what happened during it.
    pub fn excuse(&mut self) {
        for Suspect { batch, .. } in &mut self.held {
            batch.times_asked_again = 0;
            batch.sibling = None;
        }
    }

    /// Those with this meaning that come after the last record that has an answer.
    fn trailing(&self, meaning: Meaning) -> impl Iterator<Item = &Suspect> {
        let trailing = self.held.iter().filter(|suspect| suspect.batch.first >= self.answered_up_to);
        trailing.filter(move |suspect| suspect.trouble.meaning == meaning)
    }

    /// One of the records on which the service has failed, if it now fails on all.
    pub fn streak_of_failures(&self) -> Option<&Suspect> {
        self.trailing(Meaning::Failed).nth(STREAK - 1)
    }

    /// Where a bad record fails the job, none is lost by it, and so the blame `needs_proof` only elsewhere.
    pub fn culprit(&self, health: &Health, needs_proof: bool) -> Culprit<'_> {
        if let Some(culprit) = self.culprit_of_streak(health) {
            return culprit;
        }
        let mut unproven = self.unproven(health).filter(|_| needs_proof);
        let Some(first) = unproven.next() else { return Culprit::Records };
        match first.trouble.meaning {
            _ if unproven.next().is_none() || !health.has_answered => Culprit::Unknown(first),
            Meaning::Failed => Culprit::Service(first),
            Meaning::Forbidden => Culprit::Credentials(first),
            _ => Culprit::Account(first),
        }
    }

    /// A record counts as proven too if the rest of its refused batch was answered, or if it is refused in the words
    /// that a proven one was.
    fn unproven<'a>(&'a self, health: &Health) -> impl Iterator<Item = &'a Suspect> + use<'a> {
        let is_singled_out = |suspect: &Suspect| {
            !suspect.may_pass(health) && suspect.batch.sibling.is_some_and(|half| self.answered_halves.contains(&half))
        };
        let (proven, others): (Vec<_>, Vec<_>) =
            self.held.iter().partition(|suspect| suspect.is_proven(health) || is_singled_out(suspect));
        let mut kinds: HashSet<_> = proven.into_iter().filter_map(Suspect::telling_kind).collect();
        kinds.extend(&health.lasting_refusals);
        kinds.retain(|kind| !health.passing_refusals.contains(kind));
        others.into_iter().filter(move |suspect| suspect.telling_kind().is_none_or(|kind| !kinds.contains(&kind)))
    }

    /// Refusals up to the split's end may be too many to be the records' fault, whatever else speaks for that.
    fn culprit_of_streak(&self, health: &Health) -> Option<Culprit<'_>> {
        if let Some(failed) = self.trailing(Meaning::Failed).nth(health.has_answered.into()) {
            return Some(Culprit::Service(failed));
        }
        let mut forbidden = self.held.iter().filter(|suspect| {
            let is_last = suspect.batch.first >= self.answered_up_to;
            let is_untried_key = !health.has_own_answers() && !suspect.is_proven(health);
            suspect.trouble.meaning == Meaning::Forbidden && (is_last || is_untried_key)
        });
        if let Some(forbidden) = forbidden.nth((!health.has_streak()).into()) {
            return Some(Culprit::Credentials(forbidden));
        }
        let is_streak = health.has_streak() || self.trailing(Meaning::Doubtful).count() >= STREAK;
        self.trailing(Meaning::Doubtful).last().filter(|_| is_streak && health.has_answered).map(Culprit::Account)
    }
}

//! What an attempt does about a record that gets no answer: it blames it, asks again, waits, or fails.

use std::time::Instant;

use mapjob_model::{Error, Reason, Result, clip_end};

use super::{Session, TICK};
use crate::mappers::http::batch::{Batch, Call, Member};
use crate::mappers::http::exchange::Outcome;
use crate::mappers::http::meaning::Meaning;
use crate::mappers::http::saved_calls::Saved;
use crate::mappers::http::suspects::{Culprit, Suspect};

/// A witness gives way to the next after so many records.
const WITNESS_EVERY: u64 = 64;
/// Its place among them. Bad records are likelier at the ends of a file, so it is the first only in a short split.
const WITNESS_PLACE: u64 = 6;

impl Session<'_, '_> {
    /// Sends the call, or keeps it back as the witness. That one goes when all other calls have ended, so that its
    /// answer shows that the service still works.
    pub(super) fn submit_or_keep(&mut self, mut call: Call, saved: &Saved) -> Result<()> {
        let batch = &mut call.batch;
        if let ([record], None) = (&batch.members[..], batch.last_refusal) {
            batch.times_asked_again = (saved.has_failed_job || self.was_outlived(record)?).into();
        }
        let is_untried = !batch.is_half && batch.last_refusal.is_none() && batch.times_asked_again == 0;
        let (start, end) = batch.range();
        let has_place = (start..end).any(|number| number == 0 || number % WITNESS_EVERY == WITNESS_PLACE);
        let is_kept = is_untried && has_place && self.task.reporter.allows_bad_records();
        if let Some(call) = if is_kept { self.witness.replace(call) } else { Some(call) } {
            self.submit(call);
        }
        Ok(())
    }

    /// Whether an earlier attempt's request for this record was refused, and another was answered after that.
    fn was_outlived(&self, record: &Member) -> Result<bool> {
        let health = self.service.health();
        let refused_at = || health.unproven.get(&self.saved.record_key(record));
        if !health.unproven.is_empty() && refused_at().is_some_and(|time| health.has_worked_after(*time)) {
            return Ok(true);
        }
        drop(health);
        self.saved.was_outlived(record)
    }

    pub(super) fn holds_too_many(&self) -> bool {
        !self.suspects.is_empty() && self.suspects.is_full(self.allowed_bad_records())
    }

    /// How many more the job allows.
    fn allowed_bad_records(&self) -> usize {
        self.task.spec.bad_records.max.saturating_sub(self.task.reporter.counters().bad_records) as usize
    }

    pub(super) fn conclude(&mut self, batch: Batch, Outcome { reply, ended_at }: Outcome) -> Result<()> {
        let trouble = match reply {
            Ok(reply) => return self.take(batch, &reply),
            Err(trouble) if matches!(trouble.meaning, Meaning::Refused | Meaning::Throttled) => {
                return self.narrow(batch, trouble.complaint);
            }
            Err(_) if batch.members.len() > 1 => return self.halve(batch, true),
            Err(trouble) => trouble,
        };
        let has_failed = trouble.meaning == Meaning::Failed;
        self.suspects.hold(Suspect { batch, trouble, ended_at }, &mut self.service.health());
        if has_failed {
            // The calls themselves wait for a service that has worked.
            let may_wait =
                self.service.health().has_answered && self.dispatcher.caller().meter.outages.are_waited_for();
            return self
                .suspects
                .streak_of_failures()
                .filter(|_| !may_wait)
                .map_or(Ok(()), |suspect| Err(self.unreachable(suspect)));
        }
        // A job that has never had an answer is more likely mistaken than out of credit, and is told so soon.
        let is_hopeless = self.suspects.len() > self.allowed_bad_records().min(self.failures.limit as usize);
        if is_hopeless && !self.service.health().has_answered {
            return self.blame_all();
        }
        Ok(())
    }

    /// Asks again for the suspects since whose refusal the service has worked, or blames them if it has done so.
    pub(super) fn release_outlived(&mut self) -> Result<()> {
        while !self.suspects.is_empty() {
            let outlived = self.suspects.pop_outlived(&self.service.health());
            let Some(mut suspect) = outlived else { break };
            self.outage = None;
            let is_proven = suspect.is_proven(&self.service.health());
            if is_proven {
                self.service.health().lasting_refusals.extend(suspect.telling_kind());
                self.blame(suspect)?;
                continue;
            }
            suspect.batch.times_asked_again += 1;
            if suspect.is_proven(&self.service.health()) {
                self.saved.note_outlived(&suspect.batch.members[0], None);
            }
            self.start(suspect.batch)?;
        }
        Ok(())
    }

    /// Decides on the suspects when the attempt has no call left to make. False if other attempts' calls may yet tell.
    pub(super) fn judge(&mut self) -> Result<bool> {
        self.task.reporter.tick();
        if let Some(witness) = self.witness.take() {
            for suspect in self.suspects.iter() {
                self.saved.note_outlived(&suspect.batch.members[0], Some(&witness));
            }
            self.submit(witness);
            return Ok(true);
        }
        let culprit = self.suspects.culprit(&self.service.health(), self.task.reporter.allows_bad_records());
        let error = match culprit {
            Culprit::Account(suspect) => {
                let message = format!(
                    "after earlier answers, every request is refused; {}. Check the account, or if the records are at \
                     fault, leave them out in mapper.http.body",
                    suspect.trouble.quoted()
                );
                self.service.error(Reason::QuotaExhausted, &message)
            }
            _ if self.service.busy_workers() > 0 => return Ok(false),
            Culprit::Service(suspect) if self.service.health().has_answered => self.unreachable(suspect),
            Culprit::Service(suspect) => return Err(self.unreachable(suspect)),
            Culprit::Credentials(suspect) => return Err(self.dispatcher.caller().denial(&suspect.trouble)),
            Culprit::Unknown(suspect) => return Err(self.give_up_unproven(suspect)),
            Culprit::Records => return self.blame_all().map(|()| true),
        };
        let outages = &self.dispatcher.caller().meter.outages;
        let until = Instant::now() + self.outage.get_or_insert_with(|| outages.wait()).after(error)?;
        while Instant::now() < until {
            self.task.reporter.check()?;
            std::thread::sleep(TICK);
        }
        self.suspects.excuse();
        self.suspects.pop().map_or(Ok(()), |suspect| self.start(suspect.batch)).map(|()| true)
    }

    fn unreachable(&self, Suspect { batch, trouble, .. }: &Suspect) -> Error {
        tracing::warn!("{}: {}", trouble.complaint.error, trouble.complaint.detail);
        let Member { source, key, .. } = &batch.members[0];
        let message = format!(
            "{} in every try for {source} at {}, and nothing shows that it works for other records; the log has the reply",
            trouble.complaint.error,
            clip_end(key, 100)
        );
        self.service.error(Reason::ServiceUnreachable, &message)
    }

    /// The next attempt has the proof if the process gets an answer for another split meanwhile.
    fn give_up_unproven(&self, Suspect { batch, trouble, .. }: &Suspect) -> Error {
        let refused = self.suspects.iter().map(|held| (self.saved.record_key(&held.batch.members[0]), held.ended_at));
        self.service.health().unproven.extend(refused);
        let Member { source, key, .. } = &batch.members[0];
        let message = format!(
            "{}, for {source} at {}, and no later answer shows that the record is at fault. Check url, urlFrom and body \
             of mapper.http, and the account. If the record is at fault, leave it out in mapper.http.body",
            trouble.quoted(),
            clip_end(key, 100)
        );
        self.service.error(Reason::RequestRefused, &message)
    }

    fn blame_all(&mut self) -> Result<()> {
        self.outage = None;
        while let Some(suspect) = self.suspects.pop() {
            self.blame(suspect)?;
        }
        Ok(())
    }

    fn blame(&mut self, suspect: Suspect) -> Result<()> {
        self.blamed += 1;
        self.pass_over(&suspect.batch, suspect.trouble.complaint)
    }
}

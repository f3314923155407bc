//! How an attempt knows its calls again in the journal, and the service knows a repeated one.

use bytes::Bytes;
use mapjob_mapper::Record;
use mapjob_mapper::internal::{CallKey, KeyKind, Meter, REFUSED, is_refusal};
use mapjob_model::Result;

use super::batch::{Batch, Call, Member};
use super::body;
use super::service::Service;
use crate::mappers::calls::{CallDigest, Repeats, save_length, saved_length};

/// The entry of a record that is refused in a job that allows no bad ones. The job fails with the service's words, so to
/// allow bad records after that is the user's word that this is one.
pub(super) const FAILS_JOB: [u8; 2] = [REFUSED, b'!'];

/// The entry of a call whose blank reply was one of too many in a row.
pub(super) const DOUBTED: [u8; 2] = [REFUSED, b'?'];

pub(super) struct SavedCalls<'a> {
    service: &'a Service,
    meter: Meter,
    digest: CallDigest,
    keys: KeyKind,
    repeats: Repeats,
}

/// What earlier attempts got for a call.
#[derive(Default)]
pub(super) struct Saved {
    pub replies: Vec<String>,
    pub was_refused: bool,
    /// See [`FAILS_JOB`].
    pub has_failed_job: bool,
    /// See [`DOUBTED`].
    pub was_doubted: bool,
}

impl<'a> SavedCalls<'a> {
    pub fn new(service: &'a Service, meter: Meter, keys: KeyKind) -> Self {
        Self { service, digest: service.digest.clone().and(&meter.run), meter, keys, repeats: Repeats::new(keys) }
    }

    /// What tells a record from equal ones with the same key. Rows without a key are numbered anew in each split.
    pub fn repeat_of(&mut self, record: Record<'_>) -> u32 {
        if self.keys == KeyKind::OfFile { 0 } else { self.repeats.count(record).unwrap_or(self.meter.first_split) }
    }

    pub fn call(&self, batch: Batch, path: String, body: Bytes) -> Call {
        let credentials = &self.service.credentials;
        let request = self.digest.clone().and(credentials.by_name(path.as_bytes())).and(credentials.by_name(&body));
        let key = batch.members.iter().fold(request, with_place).key();
        // A row that a later incremental run reads again is a new matter, though its request be an old one.
        let idempotency_key = match self.meter.first_run {
            _ if batch.has_spent_key => fastrand::u128(..).to_le_bytes(),
            0 => key,
            run => CallDigest::default().and(key).and(run.to_le_bytes()).key(),
        };
        Call { batch, key, idempotency_key, path, body }
    }

    pub fn get(&self, call: &Call) -> Result<Saved> {
        let mut saved = Saved::default();
        for entry in self.meter.saved(&call.key)? {
            saved.was_refused |= is_refusal(&entry) && entry != DOUBTED;
            saved.was_doubted |= entry == DOUBTED;
            saved.has_failed_job |= entry == FAILS_JOB;
            // A reply that is not UTF-8 was stored with a name in place of a value, which may have changed since.
            if let Ok(reply) = str::from_utf8(&entry[1..])
                && !is_refusal(&entry)
            {
                saved.replies.push(body::as_array(reply, false).ok().flatten().unwrap_or_else(|| reply.into()));
            }
        }
        Ok(saved)
    }

    /// The length of an earlier attempt's batch that started with this record. Batches are cut as they were, so that a
    /// record more or less does not change all that follow it.
    pub fn batch_length(&self, first: &Member) -> Result<Option<usize>> {
        if self.service.http.batch_size == 1 || !self.meter.has_saved_calls() {
            return Ok(None);
        }
        saved_length(&self.meter, &self.batch_key(first))
    }

    pub fn save_length(&self, batch: &Batch) {
        if self.service.http.batch_size > 1 {
            save_length(&self.meter, &self.batch_key(&batch.members[0]), batch.members.len());
        }
    }

    /// Notes for later attempts, which may have no other request left, that a record's refusal was followed by an
    /// answer. If that is the answer to a `witness`, the note holds only once the journal has it.
    pub fn note_outlived(&self, record: &Member, witness: Option<&Call>) {
        self.meter.save(&self.record_key(record), witness.map_or(&[][..], |call| &call.key[..]));
    }

    pub fn was_outlived(&self, record: &Member) -> Result<bool> {
        if !self.meter.has_saved_calls() {
            return Ok(false);
        }
        for note in self.meter.saved(&self.record_key(record))? {
            let Ok(witness) = CallKey::try_from(note) else { return Ok(true) };
            if self.meter.saved(&witness)?.iter().any(|entry| !is_refusal(entry)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn record_key(&self, record: &Member) -> CallKey {
        with_place(self.digest.clone().and("record").and(&record.text), record).key()
    }

    fn batch_key(&self, first: &Member) -> CallKey {
        let digest = self.digest.clone().and(self.service.http.batch_size.to_le_bytes());
        // Records that differ may share any key but a place in a file.
        with_place(if self.keys == KeyKind::OfFile { digest } else { digest.and(&first.text) }, first).key()
    }
}

fn with_place(digest: CallDigest, member: &Member) -> CallDigest {
    digest.and(&*member.source).and(&member.key).and(member.repeat.to_le_bytes())
}

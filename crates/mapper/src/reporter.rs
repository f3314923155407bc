//! What an attempt tells the world while it runs, and how the world stops it.

use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use mapjob_model::redaction::{hidden, hide};
use mapjob_model::spec::MapJobSpec;
use mapjob_model::task::MAX_STATUS_TEXT;
use mapjob_model::{Counters, Error, Reason, Result, Warning, Warnings, clip_end};
use serde_json::{Value, json};

use crate::flow::{self, Flow};
use crate::record::BadRecord;
use crate::trail::UNKNOWN_KEY;

/// An attempt logs this many of its bad records.
const LOGGED: u64 = 10;
const MAX_DETAIL: usize = 2000;

/// An attempt's counters, status text, bad records and signs of life. Clones share them.
#[derive(Clone)]
pub struct Reporter {
    shared: Arc<Shared>,
    /// Set for one of several mappers.
    member: Option<Member>,
}

#[derive(Clone, Copy)]
struct Member {
    place: usize,
    is_last: bool,
}

struct Shared {
    counters: Mutex<Counters>,
    status: Mutex<Option<String>>,
    warnings: Mutex<Warnings>,
    max_bad_records: u64,
    keep: Option<Mutex<Box<dyn Write + Send>>>,
    started: Instant,
    /// Microseconds from `started` to the last sign of life.
    last_progress: AtomicU64,
    /// A sign of life that has not been given a time yet.
    ticked: AtomicBool,
    flows: [Flow; MapJobSpec::MOST_MAPPERS],
    /// `u64::MAX` unless a reader tells its position.
    position: AtomicU64,
    wait: Mutex<Option<&'static str>>,
    cancelled: OnceLock<Error>,
}

/// A mapper's panic is caught and the attempt goes on, so a poisoned lock is no reason to stop.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Reporter {
    /// `keep` gets a JSON line for each bad record, with its source, offset, error and text.
    pub fn new(max_bad_records: u64, keep: Option<Box<dyn Write + Send>>) -> Self {
        let shared = Arc::new(Shared {
            counters: Mutex::default(),
            status: Mutex::default(),
            warnings: Mutex::default(),
            max_bad_records,
            keep: keep.map(Mutex::new),
            started: Instant::now(),
            last_progress: AtomicU64::new(0),
            ticked: AtomicBool::new(false),
            flows: Default::default(),
            position: AtomicU64::new(u64::MAX),
            wait: Mutex::default(),
            cancelled: OnceLock::new(),
        });
        Self { shared, member: None }
    }

    /// For the mapper at `place` among several. Its bad records and its failure name it.
    #[doc(hidden)]
    pub fn of_member(&self, place: usize, is_last: bool) -> Self {
        Self { shared: self.shared.clone(), member: Some(Member { place, is_last }) }
    }

    /// For what is no mapper's doing.
    #[doc(hidden)]
    pub fn of_attempt(&self) -> Self {
        Self { shared: self.shared.clone(), member: None }
    }

    fn flow(&self) -> &Flow {
        &self.shared.flows[self.member.map_or(0, |member| member.place)]
    }

    fn name(&self) -> Option<String> {
        self.member.map(|member| MapJobSpec::name_of_mapper(member.place))
    }

    pub(crate) fn count_input(&self, records: u64) {
        self.flow().read.fetch_add(records, Relaxed);
        if self.member.is_none_or(|member| member.place == 0) {
            self.count(|counters| counters.input_records += records);
        }
    }

    pub(crate) fn count_output(&self, records: u64) {
        match self.member {
            Some(Member { is_last: false, .. }) => _ = self.flow().given.fetch_add(records, Relaxed),
            _ => self.count(|counters| counters.output_records += records),
        }
    }

    pub fn counters(&self) -> Counters {
        let mut counters = lock(&self.shared.counters).clone();
        // Hiding a secret here, and not at each increment, keeps the search off the hot path.
        for (group, names) in std::mem::take(&mut counters.user) {
            let group = counters.user.entry(hidden(group)).or_default();
            for (name, count) in names {
                let sum = group.entry(hidden(name)).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        counters
    }

    pub fn count(&self, change: impl FnOnce(&mut Counters)) {
        change(&mut lock(&self.shared.counters));
    }

    /// Adds to a counter of the mapper's own. Past the limits on their number and names it is an error.
    pub fn increment(&self, group: &str, name: &str, by: i64) -> Result<()> {
        self.progress();
        increment(&mut lock(&self.shared.counters), group, name, by)
    }

    #[doc(hidden)]
    pub fn increment_all(&self, counters: &Counters) -> Result<()> {
        for (group, names) in &counters.user {
            names.iter().try_for_each(|(name, by)| self.increment(group, name, *by))?;
        }
        Ok(())
    }

    pub fn status(&self) -> Option<String> {
        lock(&self.shared.status).clone()
    }

    /// Sets the text that the job's status shows for this attempt.
    pub fn set_status(&self, text: &str) {
        self.progress();
        *lock(&self.shared.status) =
            (!text.is_empty()).then(|| clip_end(&hidden(text), MAX_STATUS_TEXT).replace(char::is_control, " "));
    }

    /// How many of the input records that have been counted have yet to be mapped.
    #[doc(hidden)]
    pub fn backlog(&self) -> u64 {
        flow::backlog(&self.shared.flows)
    }

    pub(crate) fn set_held(&self, records: u64) {
        self.flow().held.store(records, Relaxed);
    }

    #[doc(hidden)]
    pub fn set_backlog(&self, records: u64) {
        self.flow().backlog.store(records, Relaxed);
    }

    /// How many of the split's bytes the counted records stand for, if that is not how many have been read.
    #[doc(hidden)]
    pub fn position(&self) -> Option<u64> {
        Some(self.shared.position.load(Relaxed)).filter(|bytes| *bytes != u64::MAX)
    }

    pub(crate) fn set_position(&self, bytes: u64) {
        self.shared.position.store(bytes, Relaxed);
    }

    /// What the attempt is waiting for and what to do about it, for the message of a timeout.
    #[doc(hidden)]
    pub fn wait(&self) -> Option<&'static str> {
        *lock(&self.shared.wait)
    }

    #[doc(hidden)]
    pub fn set_wait(&self, explanation: Option<&'static str>) {
        *lock(&self.shared.wait) = explanation;
    }

    /// Keeps a warning for the receipt, from which it reaches the user once for the whole job.
    #[doc(hidden)]
    pub fn warn(&self, warning: &Warning) {
        if lock(&self.shared.warnings).add(warning) {
            tracing::info!("{warning}");
        }
    }

    #[doc(hidden)]
    pub fn warnings(&self) -> Vec<Warning> {
        lock(&self.shared.warnings).as_slice().to_vec()
    }

    /// Whether the job passes over any bad record at all.
    #[doc(hidden)]
    pub fn allows_bad_records(&self) -> bool {
        self.shared.max_bad_records > 0
    }

    /// Counts and keeps a bad record. Past `badRecords.max` it is an error.
    pub fn bad_record(&self, source: &str, record: BadRecord) -> Result<()> {
        self.bad_record_with(source, record, "")
    }

    /// Like [`Self::bad_record`], with a `detail` that may quote the record: it is logged and kept, but is no part
    /// of any error, since errors reach status.
    pub fn bad_record_with(&self, source: &str, record: BadRecord, detail: &str) -> Result<()> {
        self.progress();
        let mut count = 0;
        self.count(|counters| {
            counters.bad_records += 1;
            count = counters.bad_records;
        });
        let BadRecord { key, mut error, bytes } = record;
        if let Some(name) = self.name() {
            error = format!("{name}: {error}");
        }
        let full_error = hidden(match clip_end(detail, MAX_DETAIL) {
            "" => error.clone(),
            detail => format!("{error}: {detail}"),
        });
        let max = self.shared.max_bad_records;
        if count <= LOGGED || count > max {
            tracing::warn!("bad record in {source} at {key}: {full_error}");
        }
        if count > max {
            let more = if detail.is_empty() { "" } else { " (the log has the details)" };
            let message = format!(
                "{source} at {}: {error}{more}; that is bad record {count}, and badRecords.max is {max}",
                clip_end(&key, 100)
            );
            return Err(Error::new(Reason::TooManyBadRecords, message));
        }
        let Some(keep) = &self.shared.keep else { return Ok(()) };
        let offset = match key.parse::<u64>() {
            Ok(number) => Value::from(number),
            Err(_) if key == UNKNOWN_KEY => Value::Null,
            Err(_) => Value::from(hidden(key)),
        };
        let source = hidden(source);
        let bytes = hide(&bytes);
        let mut kept =
            json!({"source": source, "offset": offset, "error": full_error, "record": String::from_utf8_lossy(&bytes)});
        if let Some(name) = self.name() {
            kept["mapper"] = name.into();
        }
        if str::from_utf8(&bytes).is_err() {
            kept["recordBase64"] = BASE64_STANDARD.encode(&bytes).into();
        }
        Ok(lock(keep).write_all(format!("{kept}\n").as_bytes())?)
    }

    /// Says that the attempt is alive, which holds off `progressTimeout`. Reading and writing say so by themselves.
    pub fn progress(&self) {
        self.shared.last_progress.fetch_max(self.shared.started.elapsed().as_micros() as u64, Relaxed);
    }

    /// [`Self::progress`] without a look at the clock, cheap enough for every record.
    #[inline]
    pub fn tick(&self) {
        if !self.shared.ticked.load(Relaxed) {
            self.shared.ticked.store(true, Relaxed);
        }
    }

    /// [`Self::tick`], which also tells the backlog if someone has looked since the last one.
    #[inline]
    pub(crate) fn tick_with(&self, backlog: u64) {
        if !self.shared.ticked.load(Relaxed) {
            self.shared.ticked.store(true, Relaxed);
            self.set_backlog(backlog);
        }
    }

    /// The time since the last sign of life, short by at most the time since the previous call.
    pub fn idle_for(&self) -> Duration {
        if self.shared.ticked.swap(false, Relaxed) {
            self.progress();
        }
        self.shared.started.elapsed().saturating_sub(Duration::from_micros(self.shared.last_progress.load(Relaxed)))
    }

    /// Asks the attempt to stop, and to fail with `why`. The first reason stands.
    pub fn cancel(&self, why: Error) {
        use Reason::{BadOutput, InvalidSpec, MapperFailed, MapperNotFound};
        let name =
            self.name().filter(|_| matches!(why.reason, BadOutput | InvalidSpec | MapperFailed | MapperNotFound));
        self.shared.cancelled.get_or_init(|| name.into_iter().fold(why, Error::about));
    }

    /// Fails once the attempt has been cancelled.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.shared.cancelled.get().map_or(Ok(()), |why| Err(why.clone()))
    }
}

/// A counter that is left out would make the totals inexact, so it fails the job.
pub fn increment(counters: &mut Counters, group: &str, name: &str, by: i64) -> Result<()> {
    if counters.increment(group, name, by) {
        return Ok(());
    }
    let message = format!(
        "the mapper may have {} counters, each with up to {} bytes of printable text in its group and name",
        Counters::MAX_USER,
        Counters::MAX_NAME
    );
    Err(Error::new(Reason::LimitExceeded, message))
}

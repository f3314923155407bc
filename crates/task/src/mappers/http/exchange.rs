//! Makes one call: at the job's rate, and again for as long as its replies say that this may help.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use mapjob_mapper::internal::{CallKey, Meter, lock};
use mapjob_mapper::{Reporter, TaskContext};
use mapjob_model::outage::{Trusted, Wait};
use mapjob_model::{Error, Reason, Result, clip_end};
use tokio_util::sync::CancellationToken;

use super::batch::Call;
use super::connections::Failure;
use super::health::STREAK;
use super::meaning::Meaning;
use super::reply::{Complaint, Trouble, Verdict};
use super::reply_check::ReplyCheck;
use super::saved_calls::DOUBTED;
use super::service::Service;

/// The first pause before a request is repeated, and the longest. It doubles in between.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(30));
const MOST_REDIRECTS: u32 = 5;
/// How often a conflict is tried again, and how often the end of an earlier try is awaited, which takes about 3 minutes.
const MOST_CONFLICTS: (u32, u32) = (2, 12);
/// A batch that is throttled so often may be larger than the service's whole allowance, and is halved.
const THROTTLES_TO_HALVE: u32 = 4;
/// Most limits are by the minute. A service that does nothing but throttle for longer has no quota left.
const LONGEST_THROTTLING: Duration = Duration::from_secs(65);
/// Nor has one that asks for a longer pause than this, which allows for a limit by the hour.
const LONGEST_PAUSE: Duration = Duration::from_secs(65 * 60);
/// No request starts while the attempt's thread has this many bytes of replies to take.
const MOST_UNREAD: usize = 16 << 20;
pub(super) const RECHECK: Duration = Duration::from_millis(10);
/// An attempt that repeats requests logs what the service says this often.
const LOG_EVERY: Duration = Duration::from_secs(60);

/// The last word on a call.
pub(super) struct Outcome {
    /// One JSON value, or why there is none.
    pub reply: Result<String, Trouble>,
    pub ended_at: Instant,
}

impl Outcome {
    pub fn size(&self) -> usize {
        self.reply.as_ref().map_or(0, String::len)
    }
}

/// What the calls of one attempt share.
pub(super) struct Caller {
    pub service: Arc<Service>,
    pub check: ReplyCheck,
    pub meter: Meter,
    pub reporter: Reporter,
    /// The bytes of the replies that the attempt's thread has yet to take.
    pub unread: AtomicUsize,
    /// No further request starts.
    pub stopping: CancellationToken,
    /// [`LONGEST_PAUSE`], or a shorter `outageTimeout` that the job states.
    patience: Duration,
    /// Requests wait for their turn behind it, so that only one of them watches the limiter.
    gate: tokio::sync::Mutex<()>,
    /// Held by the one call that keeps asking during an outage.
    asking: tokio::sync::Mutex<()>,
    in_flight: AtomicUsize,
    logged_at: Mutex<Option<Instant>>,
}

/// How one call has fared so far.
struct Tries<'a> {
    path: String,
    body: Option<Bytes>,
    idempotency_key: CallKey,
    redirects: u32,
    failures: u32,
    conflicts: u32,
    throttles: u32,
    is_retry: bool,
    /// When the try before this one ended.
    failed_at: Option<Instant>,
    outage: Option<(tokio::sync::MutexGuard<'a, ()>, Wait)>,
}

impl Caller {
    pub fn new(service: &Arc<Service>, check: ReplyCheck, meter: Meter, task: &TaskContext) -> Self {
        let stated = task.spec.outage_timeout.filter(|timeout| !timeout.0.is_zero());
        Self {
            service: service.clone(),
            check,
            meter,
            reporter: task.reporter.clone(),
            unread: AtomicUsize::new(0),
            stopping: CancellationToken::new(),
            patience: stated.map_or(LONGEST_PAUSE, |timeout| timeout.0.min(LONGEST_PAUSE)),
            gate: tokio::sync::Mutex::default(),
            asking: tokio::sync::Mutex::default(),
            in_flight: AtomicUsize::new(0),
            logged_at: Mutex::default(),
        }
    }

    pub fn has_request_in_flight(&self) -> bool {
        self.in_flight.load(Relaxed) > 0
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled() || self.reporter.check().is_err()
    }

    /// `None` if the attempt stops first.
    pub async fn make(&self, call: &Call) -> Result<Option<Outcome>> {
        let mut tries = Tries {
            path: call.path.clone(),
            body: Some(call.body.clone()),
            idempotency_key: call.idempotency_key,
            redirects: 0,
            failures: 0,
            conflicts: 0,
            throttles: 0,
            is_retry: false,
            failed_at: None,
            outage: None,
        };
        while self.wait_for_turn().await {
            let sent_at = Instant::now();
            let trouble = match self.send(call, &mut tries).await? {
                Verdict::Answer(reply, manner) => {
                    let is_blank = !manner.has_no_content && self.check.programs.answers.is_blank(&reply, call);
                    self.note_whether_blank(call, is_blank, sent_at);
                    self.service.health().note_answer(sent_at, tries.failures, call.batch.last_refusal);
                    return Ok(Some(Outcome { reply: Ok(reply), ended_at: Instant::now() }));
                }
                Verdict::Redirect { location, as_get } => self.follow(&location, as_get, &mut tries).err(),
                Verdict::Trouble(trouble) => self.cope(trouble, call, &mut tries).await?,
            };
            if let Some(trouble) = trouble {
                return Ok(Some(Outcome { reply: Err(trouble), ended_at: Instant::now() }));
            }
        }
        Ok(None)
    }

    fn note_whether_blank(&self, call: &Call, is_blank: bool, sent_at: Instant) {
        let doubted = self.check.programs.answers.blanks().map(|mut blanks| blanks.note(is_blank, call.key, sent_at));
        for key in doubted.unwrap_or_default() {
            self.meter.save(&key, &DOUBTED);
        }
    }

    fn follow(&self, location: &str, as_get: bool, tries: &mut Tries<'_>) -> Result<(), Trouble> {
        let elsewhere = "the service redirected to another host, port or scheme, to which nothing is sent";
        let next = self.service.target.follow(&tries.path, location);
        tries.path = next.map_err(|other| Trouble::new(Meaning::Doubtful, elsewhere, &other))?;
        tries.body.take_if(|_| as_get);
        tries.redirects += 1;
        if tries.redirects > MOST_REDIRECTS {
            let error = format!("the service redirected more than {MOST_REDIRECTS} times");
            return Err(Trouble::new(Meaning::Doubtful, error, ""));
        }
        Ok(())
    }

    /// Waits until the call may be tried again. Gives the trouble back if it is the call's last word.
    async fn cope<'a>(&'a self, trouble: Trouble, call: &Call, tries: &mut Tries<'a>) -> Result<Option<Trouble>> {
        let retries = self.service.http.retries;
        let is_batch = call.batch.members.len() > 1;
        let meaning = match trouble.meaning {
            Meaning::Conflict if tries.failures > 0 => Meaning::Busy,
            meaning => meaning,
        };
        let is_away = self.is_away(&trouble, call, tries);
        tries.failed_at = Some(Instant::now());
        if is_away {
            let message = format!("it fails on every request; {}. Check its health", trouble.quoted());
            tries.is_retry = true;
            return self.wait_out(Reason::ServiceUnreachable, &message, None, tries).await.map(|()| None);
        }
        tries.outage.take_if(|_| !matches!(meaning, Meaning::Exhausted | Meaning::Throttled));
        match meaning {
            Meaning::Refused | Meaning::Doubtful => return Ok(Some(trouble)),
            Meaning::Forbidden if self.is_answered_at_all().await => return Ok(Some(trouble)),
            Meaning::Denied | Meaning::Forbidden => return Err(self.denial(&trouble)),
            Meaning::Exhausted => self.wait_for_quota(&trouble, tries).await?,
            Meaning::Throttled => {
                let is_lasting = self.slow_down(&trouble);
                tries.throttles += 1;
                if is_batch && tries.throttles >= THROTTLES_TO_HALVE && (is_lasting || trouble.pause.is_none()) {
                    return Ok(Some(trouble));
                }
                match is_lasting {
                    true => self.wait_for_quota(&trouble, tries).await?,
                    false => tries.outage = None,
                }
            }
            Meaning::Conflict if tries.conflicts >= retries.min(MOST_CONFLICTS.0) => {
                let meaning = call.signs(422, &trouble.complaint.detail, &self.service.http).meaning();
                return Ok(Some(Trouble { meaning, ..trouble }));
            }
            Meaning::Busy if tries.conflicts >= MOST_CONFLICTS.1 => return Err(self.give_up(&trouble, call, tries)),
            Meaning::Conflict | Meaning::Busy => {
                let pause = trouble.pause.unwrap_or_default().min(BACKOFF.1);
                futures::join!(self.back_off(&trouble, tries.conflicts, tries), self.sleep(pause));
                tries.conflicts += 1;
            }
            Meaning::Unavailable if tries.failures >= retries => return Err(self.give_up(&trouble, call, tries)),
            Meaning::Failed if is_batch && (call.batch.is_half || tries.failures >= retries) => {
                return Ok(Some(trouble));
            }
            Meaning::Failed if tries.failures >= retries && self.is_beyond_chance(tries) => return Ok(Some(trouble)),
            Meaning::Unavailable | Meaning::Failed => {
                let doublings = if tries.failures < retries { tries.failures } else { 0 };
                self.back_off(&trouble, doublings, tries).await;
                tries.failures += 1;
            }
        }
        Ok(None)
    }

    /// Whether the call has had its retries, and the service answers none of the others either.
    fn is_away(&self, trouble: &Trouble, call: &Call, tries: &Tries<'_>) -> bool {
        let Service { http, target, .. } = &*self.service;
        let mut health = self.service.health();
        let is_address_right =
            || trouble.is_announced || self.meter.outages.trusts(target.origin(), Trusted::Addresses);
        let has_company = http.concurrency == 1 || self.service.busy_workers() > 1;
        let may_be_away = match trouble.meaning {
            Meaning::Unavailable => has_company && (health.has_answered || is_address_right()),
            // A 500 is more often a record's fault, and so takes more calls to tell.
            Meaning::Failed => health.note_failure(call.key) >= STREAK && health.has_answered,
            _ => false,
        };
        let has_worked = tries.failed_at.is_some_and(|time| health.has_worked_after(time));
        may_be_away && !has_worked && tries.failures >= http.retries && self.meter.outages.are_waited_for()
    }

    /// It waits for the requests in flight, since one of them may get the first answer.
    async fn is_answered_at_all(&self) -> bool {
        let has_answered = || self.service.health().has_answered;
        while !has_answered() && self.has_request_in_flight() && !self.is_stopping() {
            self.sleep(RECHECK).await;
        }
        has_answered()
    }

    pub fn denial(&self, trouble: &Trouble) -> Error {
        self.failure(Reason::AccessDenied, trouble, "; check mapper.http.headers")
    }

    fn is_beyond_chance(&self, tries: &Tries<'_>) -> bool {
        self.service.health().is_beyond_chance(tries.failures + 1)
    }

    async fn back_off(&self, trouble: &Trouble, doublings: u32, tries: &mut Tries<'_>) {
        self.log_now_and_then("a request is repeated", &trouble.complaint);
        tries.is_retry = true;
        self.sleep((BACKOFF.0 * (1 << doublings.min(8))).min(BACKOFF.1).mul_f64(0.75 + fastrand::f64() / 2.0)).await;
    }

    async fn sleep(&self, time: Duration) {
        self.stopping.run_until_cancelled(tokio::time::sleep(time)).await;
    }

    /// Returns whether the throttling has become an outage.
    fn slow_down(&self, trouble: &Trouble) -> bool {
        self.meter.limiter.iter().for_each(|limiter| limiter.slow_down(trouble.pause));
        self.log_now_and_then("slowing down", &trouble.complaint);
        let lasted = self.service.health().note_throttling();
        lasted > LONGEST_THROTTLING || lasted + trouble.pause.unwrap_or_default() > self.patience
    }

    async fn wait_for_quota<'a>(&'a self, trouble: &Trouble, tries: &mut Tries<'a>) -> Result<()> {
        let message = format!("{}. Top up the account, or raise its quota", trouble.quoted());
        self.wait_out(Reason::QuotaExhausted, &message, trouble.pause, tries).await
    }

    /// One call keeps asking, and the others wait until that one has ended. Their failures so far then do not count.
    async fn wait_out<'a>(
        &'a self,
        reason: Reason,
        message: &str,
        pause: Option<Duration>,
        tries: &mut Tries<'a>,
    ) -> Result<()> {
        if tries.outage.is_none() {
            tries.outage = self.asking.try_lock().ok().map(|turn| (turn, self.meter.outages.wait()));
        }
        let Some((_, wait)) = &mut tries.outage else {
            drop(self.asking.lock().await);
            tries.failures = 0;
            return Ok(());
        };
        let since = Instant::now();
        while !self.is_stopping() {
            self.sleep(wait.after(self.service.error(reason, message))?).await;
            if since.elapsed() >= pause.unwrap_or_default() {
                break;
            }
        }
        Ok(())
    }

    /// Returns false if the attempt stops first.
    async fn wait_for_turn(&self) -> bool {
        let _gate = self.gate.lock().await;
        while !self.is_stopping() {
            let is_backed_up = self.unread.load(Relaxed) > MOST_UNREAD;
            let wait = is_backed_up.then_some(RECHECK).or_else(|| self.meter.wait_before_call(&mut 1, &self.reporter));
            let Some(wait) = wait else { return true };
            tokio::time::sleep(wait).await;
        }
        false
    }

    async fn send(&self, call: &Call, tries: &mut Tries<'_>) -> Result<Verdict> {
        let Service { http, connections, .. } = &*self.service;
        let trouble = |meaning, error: &str| Ok(Verdict::Trouble(Trouble::new(meaning, error, "")));
        let Ok(request) = self.service.request(&tries.path, tries.body.clone(), &tries.idempotency_key) else {
            return trouble(Meaning::Refused, "the request's URL is too long");
        };
        self.reporter.count(|counters| {
            counters.calls.requests += 1;
            counters.calls.retries += u64::from(std::mem::take(&mut tries.is_retry));
        });
        let started = Instant::now();
        let timeout = if http.timeout.0.is_zero() { Duration::MAX } else { http.timeout.0 };
        self.in_flight.fetch_add(1, Relaxed);
        let reply = tokio::time::timeout(timeout, connections.exchange(request, http.max_reply_size.0 as usize)).await;
        self.in_flight.fetch_sub(1, Relaxed);
        self.reporter.tick();
        let mut verdict = match reply {
            Ok(Ok(reply)) => Verdict::of(reply, call, http),
            Ok(Err(failure)) => return trouble(Meaning::Unavailable, &self.explain(&failure)),
            Err(_) => {
                let error = format!("no whole reply came within mapper.http.timeout ({})", http.timeout);
                return trouble(Meaning::Unavailable, &error);
            }
        };
        // A reply is worth keeping also if the check of it is at fault.
        if let Verdict::Answer(reply, manner) = &verdict
            && let Some(trouble) = self
                .check
                .trouble(reply, *manner, call)
                .inspect_err(|_| self.meter.save_answer(&call.key, reply.as_bytes()))?
        {
            let has_spent_key = trouble.meaning != Meaning::Busy;
            if has_spent_key {
                tries.idempotency_key = fastrand::u128(..).to_le_bytes();
            }
            verdict = Verdict::Trouble(Trouble { has_spent_key, ..trouble });
        }
        match &verdict {
            Verdict::Trouble(Trouble { meaning: Meaning::Throttled | Meaning::Exhausted, .. }) => {
                self.reporter.count(|counters| counters.calls.throttled += 1);
            }
            Verdict::Answer(..) | Verdict::Trouble(Trouble { meaning: Meaning::Refused | Meaning::Doubtful, .. }) => {
                self.reporter.count(|counters| counters.calls.record_latency(started.elapsed()));
                self.meter.limiter.iter().for_each(|limiter| limiter.note_answer());
                self.service.health().end_throttling();
            }
            _ => {}
        }
        Ok(verdict)
    }

    fn log_now_and_then(&self, doing: &str, complaint: &Complaint) {
        let mut logged_at = lock(&self.logged_at);
        if logged_at.is_none_or(|time| time.elapsed() > LOG_EVERY) {
            *logged_at = Some(Instant::now());
            tracing::warn!("{doing}, since {}. {}", complaint.error, complaint.detail);
        }
    }

    fn explain(&self, failure: &Failure) -> String {
        let causes = std::iter::successors(Some(&**failure as &dyn std::error::Error), |error| error.source());
        let causes = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let way = if self.service.connections.has_proxy() { " through the proxy" } else { "" };
        let is_untrusted = causes.contains("UnknownIssuer") || causes.contains("CaUsedAsEndEntity");
        let advice = if is_untrusted { "; name its authority in mapper.http.ca" } else { "" };
        format!("no reply came{way} ({causes}{advice})")
    }

    fn give_up(&self, trouble: &Trouble, call: &Call, tries: &Tries<'_>) -> Error {
        let first = &call.batch.members[0];
        let mut more = format!(", for {} at {}", first.source, clip_end(&first.key, 100));
        if let retries @ 1.. = tries.failures + tries.conflicts {
            more += &format!(", also after {retries} retries");
        }
        if !trouble.words.is_empty() {
            more += &format!("; it says \"{}\"", trouble.words);
        }
        more += match self.service.http.batch_size {
            _ if !self.service.health().has_answered => "",
            1 => {
                ". If it fails on this record alone, leave the record out with `select` in mapper.http.body or urlFrom"
            }
            _ => ". If it fails on this batch alone, find the record with batchSize: 1, and leave it out of the input",
        };
        self.failure(Reason::ServiceUnreachable, trouble, &more)
    }

    fn failure(&self, reason: Reason, trouble: &Trouble, more: &str) -> Error {
        let Complaint { error, detail } = &trouble.complaint;
        if !detail.is_empty() && !self.is_stopping() {
            tracing::warn!("{error}: {detail}");
        }
        self.service.error(reason, &format!("{error}{more}"))
    }
}

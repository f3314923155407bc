//! Sends one attempt's requests: so many at once, and puts their answers into the journal.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use mapjob_mapper::internal::{REFUSED, lock};
use mapjob_model::Result;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::batch::{Batch, Call};
use super::exchange::{Caller, Outcome, RECHECK};
use super::saved_calls::FAILS_JOB;

pub(super) struct Dispatcher {
    shared: Arc<Shared>,
    runtime: Handle,
    outcomes: mpsc::Receiver<(Batch, Result<Outcome>)>,
}

struct Shared {
    caller: Caller,
    queue: Mutex<Queue>,
    outcomes: mpsc::Sender<(Batch, Result<Outcome>)>,
    /// The requests in flight are given up.
    abandoned: CancellationToken,
}

#[derive(Default)]
struct Queue {
    calls: VecDeque<Call>,
    workers: u32,
}

impl Dispatcher {
    pub fn new(caller: Caller) -> Result<Self> {
        let runtime = caller.service.runtime()?;
        let (outcomes, receiver) = mpsc::channel();
        let shared = Shared { caller, queue: Mutex::default(), outcomes, abandoned: CancellationToken::new() };
        Ok(Self { shared: Arc::new(shared), runtime, outcomes: receiver })
    }

    pub fn caller(&self) -> &Caller {
        &self.shared.caller
    }

    /// The halves of a batch go before all that wait. Where every record is refused, one is then found after a few calls.
    pub fn submit(&self, call: Call) {
        let mut queue = lock(&self.shared.queue);
        if call.batch.is_half || call.batch.last_refusal.is_some() {
            queue.calls.push_front(call);
        } else {
            queue.calls.push_back(call);
        }
        if queue.workers < self.caller().service.http.concurrency {
            queue.workers += 1;
            let shared = self.shared.clone();
            self.runtime
                .spawn(async move { shared.abandoned.run_until_cancelled(shared.work()).await }.in_current_span());
        }
    }

    /// The next call that has ended, if one does within `time`.
    pub fn next(&self, time: Duration) -> Result<Option<(Batch, Outcome)>> {
        let next = if time.is_zero() { self.outcomes.try_recv().ok() } else { self.outcomes.recv_timeout(time).ok() };
        let Some((batch, outcome)) = next else { return Ok(None) };
        let outcome = outcome?;
        self.caller().unread.fetch_sub(outcome.size(), Relaxed);
        Ok(Some((batch, outcome)))
    }
}

impl Drop for Dispatcher {
    /// Starts no more requests, and gives those in flight the journal's grace to reach it.
    fn drop(&mut self) {
        let caller = self.caller();
        let since = Instant::now();
        caller.stopping.cancel();
        while lock(&self.shared.queue).workers > 0 && caller.meter.is_in_grace(since, &caller.reporter) {
            drop(self.outcomes.recv_timeout(RECHECK));
        }
        self.shared.abandoned.cancel();
    }
}

impl Shared {
    async fn work(&self) {
        let _busy = self.caller.service.busy.clone();
        while let Some(call) = self.next_call() {
            let Some(outcome) = self.caller.make(&call).await.transpose() else { continue };
            match &outcome {
                Ok(outcome) => {
                    self.save(&call, outcome);
                    self.caller.unread.fetch_add(outcome.size(), Relaxed);
                }
                Err(_) => self.caller.stopping.cancel(),
            }
            self.outcomes.send((call.batch, outcome)).ok();
        }
    }

    fn next_call(&self) -> Option<Call> {
        let mut queue = lock(&self.queue);
        let call = queue.calls.pop_front().filter(|_| !self.caller.is_stopping());
        queue.workers -= u32::from(call.is_none());
        call
    }

    /// A record that is refused is asked for again by any later attempt. A batch is not, since its halves get answers.
    fn save(&self, call: &Call, outcome: &Outcome) {
        let meter = &self.caller.meter;
        match &outcome.reply {
            Ok(reply) => meter.save_answer(&call.key, reply.as_bytes()),
            Err(_) if call.batch.members.len() > 1 => meter.save(&call.key, &[REFUSED]),
            Err(_) if !self.caller.reporter.allows_bad_records() => meter.save(&call.key, &FAILS_JOB),
            Err(_) => {}
        }
    }
}

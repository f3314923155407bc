//! Telling the operator how a pod is doing, and asking it for the next split and for a share of the job's rate.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use mapjob_mapper::internal::RateLimiter;
use mapjob_model::task::{Directive, Heartbeat, RateReport, ReportTo, SHARE_HEADER};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

const ANSWER_TIME: Duration = Duration::from_secs(5);
/// The pause before a question is repeated. The operator keeps one waiting for a while before it says nothing.
const ASK_AGAIN: Duration = Duration::from_millis(500);

/// The pod's share of `rateLimit`. It keeps the last one for as long as no operator answers.
pub(super) struct RateShare {
    pub limiter: Arc<RateLimiter>,
    /// Cancelled once the pod will take nothing more from the limiter.
    pub stopping: CancellationToken,
}

impl RateShare {
    fn report(&self, number: u64) -> RateReport {
        match self.stopping.is_cancelled() {
            true => RateReport { number, share: 0.0, demand: Some(0.0) },
            false => RateReport { number, share: self.limiter.share(), demand: self.limiter.demand() },
        }
    }

    /// Returns whether the next heartbeat is urgent: no other pod gets what this one has given up until it says so.
    fn take(&self, granted: Option<f64>) -> bool {
        let before = self.limiter.share();
        let share = granted.unwrap_or(before);
        self.limiter.set_share(share);
        share == 0.0 || (share - before).abs() > before / 10.0
    }
}

/// It uses no proxy: one in the mapper's environment is for the mapper's traffic.
struct Operator {
    client: Client<HttpConnector, Full<Bytes>>,
    to: ReportTo,
}

impl Operator {
    fn new(to: ReportTo) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        Self { client: Client::builder(TokioExecutor::new()).build(tcp), to }
    }

    /// Returns what to do next and the pod's share of the rate, as far as the operator tells them.
    async fn send(&self, heartbeat: &Heartbeat) -> (Option<Directive>, Option<f64>) {
        let exchange = async {
            let request = Request::post(&self.to.url)
                .header(AUTHORIZATION, format!("Bearer {}", self.to.token))
                .header(CONTENT_TYPE, "application/json")
                .body(serde_json::to_vec(heartbeat).ok()?.into());
            let reply = self.client.request(request.ok()?).await;
            let reply = reply.inspect_err(|error| tracing::debug!(%error, "a heartbeat was not delivered")).ok()?;
            if !reply.status().is_success() {
                tracing::debug!(status = %reply.status(), "a heartbeat was refused");
                return None;
            }
            let share = reply.headers().get(SHARE_HEADER).and_then(|share| share.to_str().ok()?.parse().ok());
            let body = reply.collect().await.unwrap_or_default().to_bytes();
            Some((serde_json::from_slice(&body).ok(), share))
        };
        timeout(ANSWER_TIME, exchange).await.ok().flatten().unwrap_or_default()
    }
}

pub(super) struct Heartbeats {
    /// A message makes the thread send at once. Dropping it makes the thread send once more, and end.
    wake: UnboundedSender<()>,
    /// The latest answer, with the turn that it ends. It closes with the thread.
    answers: watch::Receiver<Option<(u32, Directive)>>,
}

impl Heartbeats {
    /// Sends what `look` gives now, then every `to.seconds`.
    pub fn start(to: ReportTo, rate: Option<RateShare>, look: impl Fn() -> Heartbeat + Send + 'static) -> Self {
        let (wake, mut woken) = mpsc::unbounded_channel();
        let (answer, answers) = watch::channel(None);
        let period = Duration::from_secs(to.seconds.max(1).into());
        let beat = async move || {
            let operator = Operator::new(to);
            let mut numbers = 1..;
            let mut look = || {
                let report = rate.as_ref().zip(numbers.next()).map(|(rate, number)| rate.report(number));
                Heartbeat { rate: report, ..look() }
            };
            loop {
                let heartbeat = look();
                let mut pause = period;
                let (directive, share) = operator.send(&heartbeat).await;
                if rate.as_ref().is_some_and(|rate| rate.take(share)) {
                    pause /= 8;
                }
                match (directive, heartbeat.turn.filter(|turn| turn.is_over)) {
                    (Some(directive), Some(turn)) => drop(answer.send_replace(Some((turn.number, directive)))),
                    (None, Some(_)) => pause = ASK_AGAIN.max(pause / 4),
                    (_, None) => {}
                }
                if timeout(pause, woken.recv()).await == Ok(None) {
                    break;
                }
            }
            let last = look();
            if last.turn.is_none_or(|turn| !turn.is_over && rate.is_some()) {
                operator.send(&last).await;
            }
        };
        // With a runtime of its own, it goes on however busy the attempt keeps the process's.
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().map(|own| own.block_on(beat()))
        });
        Self { wake, answers }
    }

    /// Waits, however long no operator runs, for what follows the turn of this number. `look` must say that it is over.
    pub async fn ask(&mut self, turn: u32) -> Directive {
        self.wake.send(()).ok();
        let answer = self.answers.wait_for(|answer| answer.is_some_and(|(ended, _)| ended == turn)).await;
        answer.ok().and_then(|answer| *answer).map_or(Directive::Exit, |(_, directive)| directive)
    }

    /// Sends a last one, which spares the operator the wait for the kubelet's word.
    pub async fn finish(mut self) {
        drop(self.wake);
        timeout(Duration::from_millis(300), self.answers.wait_for(|_| false)).await.ok();
    }
}

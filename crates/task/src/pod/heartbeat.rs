//! Telling the operator how a pod is doing, and asking it for the next split. No attempt waits for either.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use mapjob_model::task::{Directive, Heartbeat, ReportTo};
use tokio::sync::watch;

/// The pause before a question is repeated. The operator keeps one waiting for a while before it says nothing.
const ASK_AGAIN: Duration = Duration::from_millis(500);

pub(super) struct Heartbeats {
    /// A message makes the thread send at once. Dropping it makes the thread send once more, and end.
    wake: Sender<()>,
    /// The latest answer, with the turn that it ends. It closes with the thread.
    answers: watch::Receiver<Option<(u32, Directive)>>,
}

impl Heartbeats {
    /// Sends what `look` gives now, then every `to.seconds`.
    pub fn start(to: ReportTo, look: impl Fn() -> Heartbeat + Send + 'static) -> Self {
        let ((wake, woken), (answer, answers)) = (mpsc::channel(), watch::channel(None));
        std::thread::spawn(move || {
            // A proxy in the mapper's environment is for the mapper's traffic.
            let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(5)));
            let agent = config.build().new_agent();
            let send = |heartbeat: &Heartbeat| {
                let request = agent.post(&to.url).header("Authorization", format!("Bearer {}", to.token));
                let reply = request.content_type("application/json").send(serde_json::to_vec(heartbeat).ok()?);
                let body = reply.and_then(|mut reply| reply.body_mut().read_to_vec());
                let body = body.inspect_err(|error| tracing::debug!(%error, "a heartbeat was not delivered")).ok()?;
                serde_json::from_slice::<Directive>(&body).ok()
            };
            loop {
                let (heartbeat, mut pause) = (look(), Duration::from_secs(to.seconds.max(1).into()));
                match (send(&heartbeat), heartbeat.turn.filter(|turn| turn.is_over)) {
                    (Some(directive), Some(turn)) => drop(answer.send_replace(Some((turn.number, directive)))),
                    (None, Some(_)) => pause = ASK_AGAIN.max(pause / 4),
                    (_, None) => {}
                }
                if woken.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                    break;
                }
            }
            if !to.asks {
                send(&look());
            }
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
        tokio::time::timeout(Duration::from_millis(300), self.answers.wait_for(|_| false)).await.ok();
    }
}

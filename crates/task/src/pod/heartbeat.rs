//! Telling the operator how a pod is doing. It is best effort: nothing waits for an answer.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use mapjob_model::task::{Heartbeat, ReportTo};
use tokio::sync::oneshot;

pub(super) struct Heartbeats {
    /// Dropping it makes the thread send once more, and end.
    open: Sender<()>,
    ended: oneshot::Receiver<()>,
}

impl Heartbeats {
    /// Sends what `look` gives now, then every `to.seconds`.
    pub fn start(to: ReportTo, look: impl Fn() -> Heartbeat + Send + 'static) -> Self {
        let ((open, closed), (end, ended)) = (mpsc::channel(), oneshot::channel());
        std::thread::spawn(move || {
            // A proxy in the mapper's environment is for the mapper's traffic.
            let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(5)));
            let agent = config.build().new_agent();
            let send = || {
                let request = agent.post(&to.url).header("Authorization", format!("Bearer {}", to.token));
                let body = serde_json::to_vec(&look()).unwrap_or_default();
                if let Err(error) = request.content_type("application/json").send(body) {
                    tracing::debug!(%error, "a heartbeat was not delivered");
                }
            };
            send();
            while closed.recv_timeout(Duration::from_secs(to.seconds.max(1).into())) == Err(RecvTimeoutError::Timeout) {
                send();
            }
            send();
            drop::<oneshot::Sender<()>>(end);
        });
        Self { open, ended }
    }

    /// Sends a last one, which spares the operator the wait for the kubelet's word.
    pub async fn finish(self) {
        drop(self.open);
        drop(tokio::time::timeout(Duration::from_millis(300), self.ended).await);
    }
}

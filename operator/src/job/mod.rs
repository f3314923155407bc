//! One long-lived task for each MapJob. It is in one of three states, chosen by the stored job alone: executing a
//! run, resting after its end, or being deleted. Any of them may be dropped at any await and begun again.

mod admit;
mod after;
mod apply;
mod attach;
mod cleanup;
mod driver;
mod events;
mod execution;
mod finish;
mod planner;
mod prepare;
mod publish;
mod snapshot;

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use tokio::sync::watch;
use tracing::Instrument;

use self::driver::{Driver, PAUSE};
use crate::context::Context;
use crate::registry::{Latest, Mailbox};
use crate::status;

/// Never returns. A panic costs this job a restart, and no other job anything.
pub async fn drive(context: Arc<Context>, latest: Latest, mailbox: Arc<Mailbox>) {
    let id = latest.get().id.clone();
    let span = tracing::info_span!("job", namespace = id.namespace, job = id.name);
    loop {
        let driver = Arc::new(Driver {
            context: context.clone(),
            latest: latest.clone(),
            mailbox: mailbox.clone(),
            status: watch::Sender::new(None),
            attachment: Mutex::new(None),
        });
        let work = async { tokio::join!(driver.publish(), driver.live()) };
        AssertUnwindSafe(work).catch_unwind().instrument(span.clone()).await.ok();
        span.in_scope(|| tracing::error!("the job's task panicked, and starts again"));
        tokio::time::sleep(5 * PAUSE).await;
    }
}

impl Driver {
    async fn live(self: &Arc<Self>) {
        loop {
            let job = self.latest.get();
            self.mailbox.unsubscribe();
            let work = async {
                match (job.deleted_at, job.has_ended()) {
                    (Some(since), _) => Box::pin(self.finalize(since)).await,
                    (None, true) => Box::pin(self.rest()).await,
                    (None, false) => Box::pin(execution::execute(self)).await,
                }
                std::future::pending().await
            };
            let outdated = self.latest.until(|now| {
                now.deleted_at.is_some() != job.deleted_at.is_some()
                    || now.has_ended() != job.has_ended()
                    || now.id.rerun != job.id.rerun
                    || now.was_corrected() && status::generation(&now.status) >= job.generation
            });
            tokio::select! { biased; () = outdated => {}, () = work => {} }
        }
    }
}

//! Deadlines, retries, and waiting for a store that is away. Every request may be repeated, so an attempt loses no work.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use aws_sdk_s3::operation::head_object::HeadObjectOutput;
use base64::prelude::{BASE64_STANDARD, Engine};
use mapjob_model::outage::{Trusted, Wait};
use mapjob_model::{Error, Reason};
use md5::{Digest, Md5};

use super::fault::Fault;
use super::folder::S3Store;

/// The deadline of a request that carries little.
pub(super) const QUICK: Duration = Duration::from_secs(30);
/// The deadline of a request that the store may rightly take minutes over, such as an upload's completion.
const SLOW: Duration = Duration::from_secs(600);

/// Paces the tries of one request.
pub(super) struct Tries<'a> {
    store: &'a S3Store,
    started: Instant,
    first_failure: Option<Instant>,
    pause: Duration,
    wait: Option<Wait>,
    has_added_checksum: bool,
}

impl<'a> Tries<'a> {
    pub fn new(store: &'a S3Store) -> Self {
        Self {
            store,
            started: Instant::now(),
            first_failure: None,
            pause: Duration::from_millis(40),
            wait: None,
            has_added_checksum: false,
        }
    }

    /// Waits before the next try, or gives back the fault to fail with.
    pub async fn after(&mut self, fault: Fault) -> Result<(), Fault> {
        let (client, error) = (&self.store.client, self.store.diagnose(&fault));
        if fault.asks_for_checksum() && !std::mem::replace(&mut self.has_added_checksum, true) {
            client.sends_checksums.store(true, Relaxed);
            return Ok(());
        }
        if error.reason == Reason::CredentialsUnavailable && fault.refuses_keys() {
            client.keys.iter().for_each(|keys| keys.note_refusal());
        } else if !fault.may_pass() {
            return Err(fault);
        }
        let failing_for = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        // No one types the address of the source of credentials into a job.
        let is_there = fault.status.is_some()
            || error.reason == Reason::CredentialsUnavailable
            || client.outages.trusts(&client.server, Trusted::Addresses);
        if !client.outages.are_waited_for() {
            // S3 answers 503 for a minute or so while it scales a prefix.
            if failing_for >= Duration::from_secs(if fault.is_slow_down() { 120 } else { 10 }) {
                return Err(fault);
            }
        } else if !is_there && self.wait.is_none() {
            if self.started.elapsed() >= Duration::from_secs(2) {
                client.outages.note_mistake();
                return Err(fault);
            }
        } else if !fault.is_slow_down() || failing_for >= Duration::from_secs(10) {
            let wait = self.wait.get_or_insert_with(|| client.outages.wait());
            wait.after(error.about(format_args!("s3://{}", self.store.bucket)))?;
        }
        tracing::debug!(?fault, "repeating an S3 request");
        tokio::time::sleep(self.pause.mul_f64(0.5 + fastrand::f64())).await;
        self.pause = (self.pause * 2).min(Duration::from_secs(2));
        Ok(())
    }
}

pub(super) async fn within<T, E: Into<Fault>>(
    deadline: Duration,
    request: impl Future<Output = Result<T, E>>,
) -> Result<T, Fault> {
    match tokio::time::timeout(deadline, Box::pin(request)).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err(Fault::broken(format!("no answer in {} s", deadline.as_secs()))),
    }
}

impl S3Store {
    /// One try of a request, with keys that are current.
    pub(super) async fn send_once<T, E: Into<Fault>>(
        &self,
        deadline: Duration,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Fault> {
        if let Some(keys) = &self.client.keys {
            keys.refresh().await?;
        }
        let answer = within(deadline, request).await;
        if answer.as_ref().err().is_none_or(Fault::is_absent) {
            self.client.outages.note_success(&self.client.server);
        }
        answer
    }

    /// Repeats a request until it succeeds, fails for good, or has failed for too long.
    pub(super) async fn send<T, E: Into<Fault>, F: Future<Output = Result<T, E>>>(
        &self,
        deadline: Duration,
        mut request: impl FnMut() -> F,
    ) -> Result<T, Fault> {
        let mut tries = Tries::new(self);
        loop {
            match self.send_once(deadline, request()).await {
                Ok(answer) => return Ok(answer),
                Err(fault) => tries.after(fault).await?,
            }
        }
    }

    /// Like [`Self::send`], for a request about `key` that may take long. Quick ones tell whether the store is there.
    pub(super) async fn send_slow<T, E: Into<Fault>, F: Future<Output = Result<T, E>>>(
        &self,
        key: &str,
        request: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let watched = || async {
            tokio::select! {
                answer = request() => answer.map_err(Into::into),
                fault = Box::pin(self.await_silence(key)) => Err(fault),
            }
        };
        self.send(SLOW, watched).await
    }

    async fn await_silence(&self, key: &str) -> Fault {
        let head = self.client.sdk.head_object().bucket(&self.bucket).key(self.full_key(key));
        let ask = async || within(QUICK / 3, head.clone().send()).await.err().filter(|fault| fault.status.is_none());
        loop {
            tokio::time::sleep(QUICK / 3).await;
            // One failure may be that of a connection which had lain idle.
            if ask().await.is_some()
                && let Some(fault) = ask().await
            {
                return fault;
            }
        }
    }

    /// The `Content-MD5` of a body, if the store wants one.
    pub(super) fn checksum(&self, body: &[u8]) -> Option<String> {
        self.client.sends_checksums.load(Relaxed).then(|| BASE64_STANDARD.encode(Md5::digest(body)))
    }

    pub(super) async fn head_object(&self, key: &str) -> Result<Option<HeadObjectOutput>, Error> {
        let (sdk, name) = (&self.client.sdk, self.full_key(key));
        let head = || async {
            match sdk.head_object().bucket(&self.bucket).key(&name).send().await.map_err(Fault::from) {
                // The answer to a HEAD has no body to tell expired keys from a missing right.
                Err(fault @ Fault { status: Some(400 | 403), .. }) if !fault.refuses_keys() => {
                    let get = sdk.get_object().bucket(&self.bucket).key(&name).range("bytes=0-0").send().await;
                    Err(get
                        .err()
                        .map(Fault::from)
                        .filter(|told| told.refuses_keys() || told.may_pass())
                        .unwrap_or(fault))
                }
                answer => answer,
            }
        };
        match self.send(QUICK, head).await {
            Err(fault) if fault.is_absent() => Ok(None),
            other => other.map(Some).map_err(|fault| self.explain("reading", key, fault)),
        }
    }
}

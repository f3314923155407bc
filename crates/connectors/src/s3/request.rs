//! Deadlines, retries, and what an S3 error means to a user.

use std::time::{Duration, Instant};

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::operation::head_object::HeadObjectOutput;
use mapjob_model::{Error, Reason, clip_end};

use super::folder::S3Store;

/// The deadline of a request that carries little.
pub(super) const QUICK: Duration = Duration::from_secs(30);
/// The deadline of a part's upload or an upload's completion.
pub(super) const SLOW: Duration = Duration::from_secs(600);

/// A failed request.
#[derive(Debug, Default)]
pub(super) struct Fault {
    /// `None` if no whole answer came.
    pub status: Option<u16>,
    pub code: String,
    detail: String,
    bucket_region: Option<String>,
}

impl Fault {
    pub fn broken(detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..Self::default() }
    }

    pub fn caused_by(mut error: &dyn std::error::Error) -> Self {
        while let Some(cause) = error.source() {
            error = cause;
        }
        Self::broken(error.to_string())
    }

    pub fn is_absent(&self) -> bool {
        self.status == Some(404) && self.code != "NoSuchBucket"
    }

    /// How long the request is worth repeating. S3 answers 503 for a minute or so while it scales a prefix.
    fn patience(&self) -> Duration {
        Duration::from_secs(match self.status {
            Some(429 | 503) if self.code.starts_with("SlowDown") => 120,
            None | Some(200..=299 | 408 | 409 | 429 | 500 | 502..=599) => 10,
            _ if matches!(self.code.as_str(), "RequestTimeout" | "IncompleteBody") => 10,
            _ => 0,
        })
    }
}

impl<E: ProvideErrorMetadata + std::error::Error + 'static> From<SdkError<E>> for Fault {
    fn from(error: SdkError<E>) -> Self {
        let SdkError::ServiceError(service) = &error else { return Self::caused_by(&error) };
        Self {
            status: Some(service.raw().status().as_u16()),
            code: clip_end(service.err().code().unwrap_or_default(), 60).into(),
            detail: clip_end(service.err().message().unwrap_or_default(), 200).into(),
            bucket_region: service.raw().headers().get("x-amz-bucket-region").map(|name| clip_end(name, 63).into()),
        }
    }
}

/// Paces the tries of one request.
pub(super) struct Tries {
    first_failure: Option<Instant>,
    pause: Duration,
}

impl Tries {
    pub fn new() -> Self {
        Self { first_failure: None, pause: Duration::from_millis(40) }
    }

    /// Waits before the next try, or gives the fault back if there is to be none.
    pub async fn after(&mut self, fault: Fault) -> Result<(), Fault> {
        if self.first_failure.get_or_insert_with(Instant::now).elapsed() >= fault.patience() {
            return Err(fault);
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

/// Repeats a request until it succeeds, fails for good, or has failed for too long.
pub(super) async fn send<T, E: Into<Fault>, F: Future<Output = Result<T, E>>>(
    deadline: Duration,
    mut request: impl FnMut() -> F,
) -> Result<T, Fault> {
    let mut tries = Tries::new();
    loop {
        match within(deadline, request()).await {
            Ok(answer) => return Ok(answer),
            Err(fault) => tries.after(fault).await?,
        }
    }
}

impl S3Store {
    pub(super) async fn head_object(&self, key: &str) -> Result<Option<HeadObjectOutput>, Error> {
        let request = self.client.sdk.head_object().bucket(&self.bucket).key(self.full_key(key));
        match send(QUICK, || request.clone().send()).await {
            Err(fault) if fault.is_absent() => Ok(None),
            other => other.map(Some).map_err(|fault| self.explain("reading", key, fault)),
        }
    }

    pub(super) fn explain(&self, verb: &str, key: &str, fault: Fault) -> Error {
        let Fault { status, code, detail, bucket_region } = fault;
        let endpoint = self.client.endpoint.as_deref().unwrap_or("AWS");
        let (reason, cause) = match (status, code.as_str(), bucket_region) {
            (_, "NoSuchBucket", _) => (
                Reason::BucketNotFound,
                format!("bucket {:?} does not exist at {endpoint}; create it or correct its name", self.bucket),
            ),
            (Some(301 | 307 | 400), _, Some(region)) if Some(&region) != self.client.region.as_ref() => {
                (Reason::BucketNotFound, format!("the bucket is in another region; set `region: {region}`"))
            }
            (_, "InvalidAccessKeyId", _) => (
                Reason::AccessDenied,
                format!("{endpoint} does not know the access key ({code}); correct AWS_ACCESS_KEY_ID"),
            ),
            (_, "SignatureDoesNotMatch", _) => {
                (Reason::AccessDenied, format!("the secret key is wrong ({code}); correct AWS_SECRET_ACCESS_KEY"))
            }
            (_, "InvalidObjectState", _) => {
                (Reason::AccessDenied, "the object is archived; restore or exclude it".into())
            }
            // The server's own words are left out here: some servers quote the credentials.
            (Some(401 | 403), ..) | (_, "ExpiredToken" | "InvalidToken" | "AuthorizationHeaderMalformed", _) => (
                Reason::AccessDenied,
                format!(
                    "access denied ({}); check the credentials, the region and the bucket's policy",
                    if code.is_empty() { "403" } else { &code }
                ),
            ),
            (Some(501), ..) => (Reason::UnsupportedStore, format!("{endpoint} does not implement this: {detail}")),
            (
                _,
                "InvalidBucketName" | "KeyTooLongError" | "XMinioInvalidObjectName" | "XMinioInvalidResourceName",
                _,
            ) => (Reason::InvalidSpec, format!("{endpoint} refuses the name ({code}): {detail}")),
            (Some(status), ..) => (Reason::StoreUnreachable, format!("{endpoint} answered {status} {code} {detail}")),
            (None, ..) if detail.contains("certificate") => (
                Reason::StoreUnreachable,
                format!("{endpoint} is not trusted ({detail}); put its CA in the Secret as ca.crt"),
            ),
            (None, ..) => (Reason::StoreUnreachable, format!("cannot reach {endpoint} ({detail}); check the endpoint")),
        };
        Error::new(reason, format!("{verb} {}: {}", self.full_name(key), cause.trim_end()))
    }
}

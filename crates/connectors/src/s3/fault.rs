//! A failed request, and what it means to a user.

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use mapjob_model::outage::Trusted;
use mapjob_model::{Error, Reason, clip_end};

use super::folder::S3Store;

#[derive(Debug, Default)]
pub(super) struct Fault {
    /// `None` if no whole answer came.
    pub status: Option<u16>,
    pub code: String,
    detail: String,
    bucket_region: Option<String>,
    /// Set where the cause is not in the store's answer.
    verdict: Option<Box<Error>>,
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

    /// Whether the same request may yet succeed.
    pub fn may_pass(&self) -> bool {
        match (&self.verdict, self.status) {
            (Some(verdict), _) => verdict.reason.is_outage(),
            (None, None | Some(200..=299 | 408 | 409 | 429 | 500 | 502..=599)) => true,
            _ => matches!(self.code.as_str(), "RequestTimeout" | "IncompleteBody" | "BadDigest"),
        }
    }

    pub fn is_slow_down(&self) -> bool {
        matches!(self.status, Some(429 | 503)) && self.code.starts_with("SlowDown")
    }

    /// Whether the store does not know who asks, as opposed to denying them a right.
    pub fn refuses_keys(&self) -> bool {
        self.has_expired()
            || matches!(&*self.code, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken" | "InvalidTokenId")
    }

    fn has_expired(&self) -> bool {
        matches!(&*self.code, "ExpiredToken" | "TokenRefreshRequired")
    }

    pub fn asks_for_checksum(&self) -> bool {
        self.status == Some(400) && (self.code == "MissingContentMD5" || self.detail.contains("Content-MD5"))
    }
}

impl From<Error> for Fault {
    fn from(verdict: Error) -> Self {
        Self { verdict: Some(verdict.into()), ..Self::default() }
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
            verdict: None,
        }
    }
}

impl S3Store {
    pub(super) fn explain(&self, verb: &str, key: &str, fault: Fault) -> Error {
        self.diagnose(&fault).about(format_args!("{verb} {}", self.full_name(key)))
    }

    /// Keys that were right and are now refused have been rotated. Others are wrong.
    fn awaits_new_keys(&self, fault: &Fault) -> bool {
        let needed = if fault.has_expired() { Trusted::Addresses } else { Trusted::AddressesAndCredentials };
        fault.refuses_keys() && self.client.expects_new_keys && self.client.outages.trusts(&self.client.server, needed)
    }

    pub(super) fn diagnose(&self, fault: &Fault) -> Error {
        let Fault { status, code, detail, bucket_region, verdict } = fault;
        if let Some(verdict) = verdict {
            return Error::clone(verdict);
        }
        let endpoint = self.client.endpoint.as_deref().unwrap_or("AWS");
        let (reason, cause) = match (status, code.as_str(), bucket_region) {
            _ if self.awaits_new_keys(fault) => (
                Reason::CredentialsUnavailable,
                format!("{endpoint} no longer takes the keys ({code}); renew them in the Secret or at their source"),
            ),
            (_, "NoSuchBucket", _) => (
                Reason::BucketNotFound,
                format!("bucket {:?} does not exist at {endpoint}; create it or correct its name", self.bucket),
            ),
            (Some(301 | 307 | 400), _, Some(region)) if Some(region) != self.client.region.as_ref() => {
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
            _ if fault.has_expired() => {
                (Reason::AccessDenied, format!("the credentials have expired ({code}); renew them"))
            }
            (Some(401 | 403), ..) if self.client.keys.is_none() => (
                Reason::AccessDenied,
                "the bucket does not allow this without credentials, and `anonymous` is set".into(),
            ),
            // The server's own words are left out here: some servers quote the credentials.
            (Some(401 | 403), ..) | (_, "InvalidToken" | "AuthorizationHeaderMalformed", _) => (
                Reason::AccessDenied,
                format!(
                    "access denied ({}); check the credentials, the region and the bucket's policy, and whether it \
                     needs `requesterPays`",
                    if code.is_empty() { "403" } else { code }
                ),
            ),
            (Some(501), ..) => (Reason::UnsupportedStore, format!("{endpoint} does not implement this: {detail}")),
            (_, "InvalidStorageClass", _) => {
                (Reason::InvalidSpec, format!("{endpoint} does not know output.files.storageClass ({code})"))
            }
            (Some(400 | 404), ..) if self.client.kms_key_id.is_some() && code.to_lowercase().starts_with("kms") => {
                (Reason::InvalidSpec, format!("{endpoint} cannot use output.files.kmsKeyId ({code}): {detail}"))
            }
            (
                _,
                "InvalidBucketName" | "KeyTooLongError" | "XMinioInvalidObjectName" | "XMinioInvalidResourceName",
                _,
            ) => (Reason::InvalidSpec, format!("{endpoint} refuses the name ({code}): {detail}")),
            (Some(status), ..) => {
                // A store that restarts may forget an upload.
                let is_away = fault.may_pass() || code == "NoSuchUpload";
                let reason = if is_away { Reason::StoreUnreachable } else { Reason::StoreRefused };
                (reason, format!("{endpoint} answered {status} {code} {detail}"))
            }
            (None, ..) if detail.contains("certificate") => (
                Reason::StoreUnreachable,
                format!("{endpoint} is not trusted ({detail}); put its CA in the Secret as ca.crt"),
            ),
            (None, ..) if self.client.outages.trusts(&self.client.server, Trusted::AddressesAndCredentials) => {
                (Reason::StoreUnreachable, format!("cannot reach {endpoint} ({detail})"))
            }
            (None, ..) => (Reason::StoreUnreachable, format!("cannot reach {endpoint} ({detail}); check the endpoint")),
        };
        Error::new(reason, cause.trim_end())
    }
}

//! Every call to the API server but the watches and the Lease. Each has a deadline.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{Method, Request, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Client;
use kube::api::DynamicObject;
use mapjob_model::task::JobId;
use mapjob_model::{Error, NodeLabels, Reason, Secret};
use mapjob_resource::names;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::Fatal;
use crate::metrics::Metrics;
use crate::observe::JobView;

const DEADLINE: Duration = Duration::from_secs(20);
/// Each call under way takes a connection. The queue is first come, first served, so no job starves.
const POD_WRITES_AT_ONCE: usize = 64;
/// In the message about a Secret that may well exist.
pub const UNREADABLE: &str = "cannot be read";

/// A call that did not succeed.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// 0 if there was no answer.
    pub code: u16,
    pub message: String,
    exists: bool,
}

pub type Answer<T> = Result<T, Refusal>;

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl Refusal {
    fn unanswered(why: impl std::fmt::Display) -> Self {
        Self { code: 0, message: format!("the API server did not answer: {why}"), exists: false }
    }
}

pub struct Api {
    pub calls: Client,
    /// Has no read timeout, which a quiet watch would run into.
    pub watches: Client,
    pod_writes: Semaphore,
    metrics: Arc<Metrics>,
}

impl Api {
    pub async fn connect(metrics: Arc<Metrics>) -> Result<Self, Fatal> {
        let mut config = kube::Config::infer().await?;
        // Its own retries would hide a failure for minutes.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        let watches = Client::try_from(config.clone())?;
        config.read_timeout = Some(DEADLINE);
        Ok(Self { calls: Client::try_from(config)?, watches, pod_writes: Semaphore::new(POD_WRITES_AT_ONCE), metrics })
    }

    pub async fn get_job(&self, job: &JobId) -> Answer<JobView> {
        self.call::<DynamicObject>(Method::GET, job_path(job), None).await.map(JobView::from)
    }

    /// Merges `metadata` into the job's, provided that the job has not changed since `seen`.
    pub async fn patch_job(&self, seen: &JobView, mut metadata: Value) -> Answer<JobView> {
        metadata["resourceVersion"] = json!(seen.resource_version);
        let patch = json!({ "metadata": metadata });
        self.call::<DynamicObject>(Method::PATCH, job_path(&seen.id), Some(patch)).await.map(JobView::from)
    }

    /// Replaces the status, provided that the job has not changed since `seen`.
    pub async fn write_status(&self, seen: &JobView, status: Value) -> Answer<JobView> {
        let patch = json!([
            { "op": "replace", "path": "/metadata/resourceVersion", "value": seen.resource_version },
            { "op": "add", "path": "/status", "value": status },
        ]);
        self.call::<DynamicObject>(Method::PATCH, job_path(&seen.id) + "/status", Some(patch)).await.map(JobView::from)
    }

    pub async fn delete_job(&self, seen: &JobView) -> Answer<()> {
        let options = json!({ "preconditions": { "uid": seen.id.uid, "resourceVersion": seen.resource_version } });
        self.send(Method::DELETE, job_path(&seen.id), Some(options)).await
    }

    pub async fn secret(&self, namespace: &str, name: &str) -> mapjob_model::Result<Secret> {
        // The name becomes part of a URL and of a mount path.
        let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
        if !name.bytes().all(plain) || !name.starts_with(char::is_alphanumeric) {
            let message = format!("secretName {name:?} is not the name of a Secret in the job's own namespace");
            return Err(Error::new(Reason::InvalidSpec, message));
        }
        let secret: Value =
            self.call(Method::GET, path(namespace, "secrets", name), None).await.map_err(|refusal| {
                let why =
                    if refusal.code == 404 { "was not found".into() } else { format!("{UNREADABLE} ({refusal})") };
                Error::new(Reason::SecretMissing, format!("Secret {name:?} in namespace {namespace} {why}"))
            })?;
        let decode = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok();
        let data = secret["data"].as_object().into_iter().flatten();
        Ok(data.filter_map(|(key, value)| Some((key.clone(), decode(value)?))).collect())
    }

    pub async fn create_pod(&self, namespace: &str, pod: Value) -> mapjob_model::Result<()> {
        let _turn = self.pod_writes.acquire().await;
        // Strict, so that a mistyped field of podTemplate is refused and not dropped.
        let url = format!("/api/v1/namespaces/{namespace}/pods?fieldValidation=Strict");
        match self.send(Method::POST, url, Some(pod)).await {
            Ok(()) => {
                self.metrics.pods_created.inc();
                Ok(())
            }
            Err(refusal) if refusal.exists => Ok(()),
            Err(refusal) => Err(pod_refusal(refusal)),
        }
    }

    pub async fn delete_pod(&self, namespace: &str, name: &str) -> Answer<()> {
        let _turn = self.pod_writes.acquire().await;
        self.send(Method::DELETE, path(namespace, "pods", name), None).await
    }

    /// Deletes pods that the watch showed finished. The server finds them in its cache, and lists nothing from etcd.
    pub async fn delete_finished_pods(&self, namespace: &str, labels: &str) -> Answer<()> {
        // A copy that someone made to debug may have the same labels.
        let finished = "status.phase!=Pending,status.phase!=Running";
        let query = query(&[("labelSelector", labels), ("fieldSelector", finished), ("resourceVersion", "0")]);
        // Without a body, the server would also take the query's version for one that each pod must have.
        let options = json!({ "kind": "DeleteOptions" });
        self.send(Method::DELETE, format!("/api/v1/namespaces/{namespace}/pods?{query}"), Some(options)).await
    }

    /// Deletes the job's pods that also match `labels`, but for those named in `except`.
    pub async fn delete_pods(&self, job: &JobId, labels: &[&str], except: &[&str]) -> Answer<()> {
        let own = format!("{}={}", names::JOB_UID_LABEL, job.uid);
        let labels = [&[own.as_str()], labels].concat().join(",");
        let fields = except.iter().map(|name| format!("metadata.name!={name}")).collect::<Vec<_>>().join(",");
        let query = query(&[("labelSelector", &labels), ("fieldSelector", &fields)]);
        self.send(Method::DELETE, format!("/api/v1/namespaces/{}/pods?{query}", job.namespace), None).await
    }

    pub async fn label_pod(&self, namespace: &str, name: &str, label: &str, value: Option<&str>) -> Answer<()> {
        let patch = json!({ "metadata": { "labels": { label: value } } });
        self.send(Method::PATCH, path(namespace, "pods", name), Some(patch)).await
    }

    /// The uid of the job's pod of this name, if there is one.
    pub async fn pod_uid(&self, job: &JobId, name: &str) -> Answer<Option<String>> {
        match self.call::<Value>(Method::GET, path(&job.namespace, "pods", name), None).await {
            Ok(pod) if pod["metadata"]["labels"][names::JOB_UID_LABEL] == job.uid => {
                Ok(pod["metadata"]["uid"].as_str().map(String::from))
            }
            Err(refusal) if refusal.code != 404 => Err(refusal),
            _ => Ok(None),
        }
    }

    /// The message of the kubelet's latest warning about a pod.
    pub async fn pod_warning(&self, namespace: &str, uid: &str) -> Answer<Option<String>> {
        let query = query(&[("fieldSelector", &format!("involvedObject.uid={uid},type=Warning"))]);
        let list: Value =
            self.call(Method::GET, format!("/api/v1/namespaces/{namespace}/events?{query}"), None).await?;
        let events =
            list["items"].as_array().into_iter().flatten().filter(|event| event["reason"] != "FailedScheduling");
        Ok(events
            .max_by_key(|event| event["lastTimestamp"].as_str())
            .and_then(|event| event["message"].as_str())
            .map(String::from))
    }

    pub async fn create_event(&self, namespace: &str, event: Value) -> Answer<()> {
        self.send(Method::POST, format!("/api/v1/namespaces/{namespace}/events"), Some(event)).await
    }

    pub async fn node_labels(&self, name: &str) -> Answer<NodeLabels> {
        let mut node: Value = self.call(Method::GET, format!("/api/v1/nodes/{name}"), None).await?;
        Ok(serde_json::from_value(node["metadata"]["labels"].take()).unwrap_or_default())
    }

    async fn send(&self, method: Method, url: String, body: Option<Value>) -> Answer<()> {
        self.call::<IgnoredAny>(method, url, body).await.map(drop)
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, url: String, body: Option<Value>) -> Answer<T> {
        let text = self.exchange(method, url, body).await;
        self.metrics.count_api_call(text.as_ref().map_or_else(|refusal| refusal.code, |_| 200));
        serde_json::from_str(&text?).map_err(Refusal::unanswered)
    }

    async fn exchange(&self, method: Method, url: String, body: Option<Value>) -> Answer<String> {
        let content_type = match &body {
            Some(Value::Array(_)) => "application/json-patch+json",
            _ if method == Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = Request::builder().method(method).uri(url).header(header::CONTENT_TYPE, content_type);
        let request = request.header(header::USER_AGENT, concat!("mapjob-operator/", env!("CARGO_PKG_VERSION")));
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let request = request.body(body).map_err(Refusal::unanswered)?;
        let answer = tokio::time::timeout(DEADLINE, self.calls.request_text(request)).await;
        answer.map_err(Refusal::unanswered)?.map_err(|error| match error {
            kube::Error::Api(status) => {
                Refusal { code: status.code, exists: status.reason == "AlreadyExists", message: status.message }
            }
            other => Refusal::unanswered(other),
        })
    }
}

/// A quota refuses with 403, as do RBAC and admission, and with 409 when it loses a race.
fn pod_refusal(Refusal { code, message, .. }: Refusal) -> Error {
    let marks = ["exceeded quota", "failed quota", "status unknown for quota", "resourcequotas"];
    let quota = matches!(code, 403 | 409) && marks.iter().any(|mark| message.contains(mark));
    // Without the pod's name, the message stays the same from one try to the next.
    let message = message.split_once(" is forbidden: ").map_or(message.as_str(), |(_, why)| why);
    Error::new(
        if quota { Reason::QuotaExceeded } else { Reason::PodRejected },
        format!("cannot create a pod: {message}"),
    )
}

fn path(namespace: &str, plural: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/{plural}/{name}")
}

fn job_path(job: &JobId) -> String {
    format!("/apis/mapjob.dev/v1alpha1/namespaces/{}/mapjobs/{}", job.namespace, job.name)
}

fn query(pairs: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_is_told_from_other_refusals_by_its_message() {
        for (code, message, reason) in [
            (403, r#"pods "a" is forbidden: exceeded quota: small, requested: pods=1"#, Reason::QuotaExceeded),
            (403, r#"pods "a" is forbidden: failed quota: q: must specify limits.cpu"#, Reason::QuotaExceeded),
            (409, r#"Operation cannot be fulfilled on resourcequotas "small""#, Reason::QuotaExceeded),
            (403, r#"pods "quota-0-1" is forbidden: violates PodSecurity"#, Reason::PodRejected),
        ] {
            assert_eq!(pod_refusal(Refusal { code, message: message.into(), exists: false }).reason, reason);
        }
    }
}

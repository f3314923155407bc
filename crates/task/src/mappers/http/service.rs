//! What all requests of a process have in common: the address, the headers, the connections and their thread.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use http_body_util::Full;
use mapjob_mapper::internal::{CallKey, Stage, lock};
use mapjob_model::spec::{Header, Http, Method, Object};
use mapjob_model::task::JobId;
use mapjob_model::{Error, Reason, Result, Secrets};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::body::names_json;
use super::connections::Connections;
use super::credentials::Credentials;
use super::health::Health;
use super::target::Target;
use super::variables::Variables;
use crate::mappers::calls::CallDigest;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// Names are looked up on threads, which a burst of new connections would otherwise make by the hundred.
const RESOLVERS: usize = 4;

pub(super) struct Service {
    pub http: Http,
    pub target: Target,
    pub connections: Connections,
    pub credentials: Credentials,
    /// `$ENV`.
    pub environment: Vec<(String, String)>,
    /// Of all that requests share, but for the headers that come from Secrets.
    pub digest: CallDigest,
    /// Whether this process has mapped a record, which shows that the job can work.
    pub has_mapped: AtomicBool,
    /// Each worker of the process holds a clone while it has a call in hand.
    pub busy: Arc<()>,
    health: Mutex<Health>,
    headers: HeaderMap,
    /// The thread ends when the sender is dropped.
    thread: OnceLock<Result<(Handle, oneshot::Sender<()>)>>,
}

impl Service {
    pub fn new(stage: &Stage, job: &JobId, secrets: &Secrets) -> Result<Self> {
        let http = stage.mapper.as_ref().and_then(|mapper| mapper.http.as_ref());
        let http = http.ok_or_else(|| Error::new(Reason::InvalidSpec, "mapper.http is not set"))?.clone();
        let variables = Variables::new(stage.env(), job, secrets)?;
        let target = Target::new(&http)?;
        let mut credentials = Credentials::default();
        let mut headers = HeaderMap::new();
        let mut digest = CallDigest::default().and(method(&http).as_str()).and(target.origin());
        for variable in stage.env() {
            if is_secret(variable.value_from.as_ref()) {
                credentials.add(&variable.name, variables.first_of(&[&variable.name]).unwrap_or_default());
            }
        }
        for (index, header) in http.headers.iter().enumerate() {
            let Some((name, value, text)) =
                read_header(header, &Http::header_variable(stage.place, index), &variables)?
            else {
                continue;
            };
            if is_secret(header.value_from.as_ref()) {
                credentials.add(&format!("{name}:"), &text);
            } else {
                digest = digest.and(&name).and(&value);
            }
            headers.append(name, value);
        }
        let agent = concat!("mapjob/", env!("CARGO_PKG_VERSION"));
        let usual = [
            (HOST, target.host()),
            (USER_AGENT, agent),
            (ACCEPT, "application/json, */*;q=0.5"),
            (ACCEPT_ENCODING, "identity"),
        ];
        for (name, value) in usual.into_iter().chain(has_body(&http).then_some((CONTENT_TYPE, "application/json"))) {
            headers
                .entry(name)
                .or_insert(value.try_into().map_err(|_| invalid("mapper.http.url is not valid".into()))?);
        }
        let ca = match &http.ca {
            Some(ca) => match &ca.value_from {
                Some(from) => variables.value_from(from, &Http::ca_variable(stage.place), "mapper.http.ca")?,
                None => ca.value.clone(),
            },
            None => None,
        };
        let connections = Connections::new(target.origin(), ca.as_deref(), &variables)?;
        let environment = variables.for_filters();
        Ok(Self {
            http,
            target,
            connections,
            credentials,
            environment,
            digest,
            has_mapped: AtomicBool::new(false),
            busy: Arc::default(),
            health: Mutex::default(),
            headers,
            thread: OnceLock::new(),
        })
    }

    pub fn health(&self) -> MutexGuard<'_, Health> {
        lock(&self.health)
    }

    pub fn busy_workers(&self) -> usize {
        Arc::strong_count(&self.busy) - 1
    }

    /// It names no path, since that may hold a password.
    pub fn error(&self, reason: Reason, message: &str) -> Error {
        Error::new(reason, format!("{}: {message}", self.target.origin()))
    }

    pub fn has_body(&self) -> bool {
        has_body(&self.http)
    }

    /// Whether `Content-Type` says so.
    pub fn sends_json(&self) -> bool {
        names_json(&self.headers)
    }

    /// With no `body` it is a GET, as after a 303, unless the method takes none.
    pub fn request(&self, path: &str, body: Option<Bytes>, key: &CallKey) -> Result<Request<Full<Bytes>>, http::Error> {
        let is_get = body.is_none();
        let mut request = Request::new(Full::new(body.unwrap_or_default()));
        *request.method_mut() = if is_get { http::Method::GET } else { method(&self.http) };
        *request.uri_mut() = path.try_into()?;
        *request.headers_mut() = self.headers.clone();
        request.headers_mut().insert(IDEMPOTENCY_KEY, hex::encode(key).try_into()?);
        Ok(request)
    }

    /// The runtime of the thread for all network work. Nothing that blocks may run on it.
    pub fn runtime(&self) -> Result<Handle> {
        let start = || {
            let files = getrlimit(Resource::Nofile);
            setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();
            let runtime = Builder::new_current_thread().enable_all().max_blocking_threads(RESOLVERS).build()?;
            let handle = runtime.handle().clone();
            let (alive, dropped) = oneshot::channel();
            std::thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(dropped))?;
            Ok((handle, alive))
        };
        self.thread.get_or_init(start).as_ref().map(|(handle, _)| handle.clone()).map_err(Clone::clone)
    }
}

fn is_secret(from: Option<&Object>) -> bool {
    from.is_some_and(|from| from.secret_key().is_some())
}

/// The name, the whole value, and the value without its scheme. `None` if it is optional and absent.
fn read_header(
    header: &Header,
    variable: &str,
    variables: &Variables<'_>,
) -> Result<Option<(HeaderName, HeaderValue, String)>> {
    let setting = format!("the header {} of mapper.http", header.name);
    let text = match &header.value_from {
        Some(from) => variables.value_from(from, variable, &setting)?,
        None => header.value.clone(),
    };
    let Some(text) = text else { return Ok(None) };
    let whole = header.scheme.as_ref().map_or_else(|| text.trim().into(), |scheme| format!("{scheme} {}", text.trim()));
    let parts = HeaderName::try_from(&header.name).ok().zip(HeaderValue::try_from(whole).ok());
    let (name, value) =
        parts.ok_or_else(|| invalid(format!("{setting} holds a line end or another control character")))?;
    Ok(Some((name, value, text)))
}

fn method(http: &Http) -> http::Method {
    match http.method {
        Method::Get => http::Method::GET,
        Method::Post => http::Method::POST,
        Method::Put => http::Method::PUT,
        Method::Patch => http::Method::PATCH,
        Method::Delete => http::Method::DELETE,
    }
}

fn has_body(http: &Http) -> bool {
    !matches!(http.method, Method::Get | Method::Delete)
}

fn invalid(message: String) -> Error {
    Error::new(Reason::InvalidSpec, message)
}

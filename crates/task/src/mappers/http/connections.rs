//! The kept-alive connections to one service, direct or through a proxy.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::PROXY_AUTHORIZATION;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use mapjob_mapper::internal::lock;
use mapjob_model::{Error, Reason, Result};
use rustls::ClientConfig;
use tower_service::Service;

use super::tls;
use super::variables::Variables;

/// Many servers close a connection after 5 idle seconds, and a request that crosses that gets no answer.
const LONGEST_IDLE: Duration = Duration::from_secs(4);
/// Probes keep a gateway from forgetting a connection on which a model thinks for minutes.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;
type Sender = SendRequest<Full<Bytes>>;

pub(super) struct Connections {
    origin: Uri,
    proxy: Option<Intercept>,
    connector: HttpsConnector<HttpConnector>,
    tls: ClientConfig,
    /// The latest is used first, so that a slow job keeps few open.
    idle: Mutex<VecDeque<(Sender, Instant)>>,
}

impl Connections {
    pub fn new(origin: &str, ca: Option<&str>, variables: &Variables<'_>) -> Result<Self> {
        let origin = Uri::try_from(origin).map_err(|error| Error::new(Reason::InvalidSpec, error.to_string()))?;
        let proxy = proxy_for(&origin, variables)?;
        let uses_tls = is_https(&origin) || proxy.as_ref().is_some_and(|proxy| is_https(proxy.uri()));
        let tls = tls::config(if uses_tls { tls::authorities(ca, variables)? } else { Vec::new() })?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        Ok(Self { origin, proxy, connector: (tcp, tls.clone()).into(), tls, idle: Mutex::default() })
    }

    pub fn has_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    /// Sends a request whose URI is a path. The reply has no body if that is longer than `longest`.
    pub async fn exchange(
        &self,
        mut request: Request<Full<Bytes>>,
        longest: usize,
    ) -> Result<Response<Option<Vec<u8>>>, Failure> {
        if let Some(proxy) = self.proxy.as_ref().filter(|_| !is_https(&self.origin)) {
            let mut whole = self.origin.clone().into_parts();
            whole.path_and_query = request.uri().path_and_query().cloned();
            *request.uri_mut() = whole.try_into()?;
            request.headers_mut().extend(proxy.basic_auth().map(|login| (PROXY_AUTHORIZATION, login.clone())));
        }
        let (sender, response) = loop {
            let kept = self.take_idle();
            let is_new = kept.is_none();
            // The handshake's state is large, and few requests need it.
            let mut sender = if let Some(kept) = kept { kept } else { Box::pin(self.connect()).await? };
            match sender.ready().await {
                Err(_) if !is_new => continue,
                ready => ready?,
            }
            match sender.try_send_request(request).await {
                Ok(response) => break (sender, response),
                Err(mut failure) => match failure.take_message() {
                    Some(unsent) if !is_new => request = unsent,
                    _ => return Err(failure.into_error().into()),
                },
            }
        };
        let (head, mut frames) = response.into_parts();
        let mut body = Vec::new();
        while let Some(frame) = frames.frame().await {
            body.extend_from_slice(frame?.data_ref().map_or(&[], |data| data));
            if body.len() > longest {
                return Ok(Response::from_parts(head, None));
            }
        }
        lock(&self.idle).push_back((sender, Instant::now()));
        Ok(Response::from_parts(head, Some(body)))
    }

    fn take_idle(&self) -> Option<Sender> {
        let mut idle = lock(&self.idle);
        while idle.pop_front_if(|(_, since)| since.elapsed() > LONGEST_IDLE).is_some() {}
        idle.pop_back().map(|(sender, _)| sender)
    }

    async fn connect(&self) -> Result<Sender, Failure> {
        let mut connector = self.connector.clone();
        match &self.proxy {
            None => start(connector.call(self.origin.clone()).await?).await,
            Some(proxy) if !is_https(&self.origin) => start(connector.call(proxy.uri().clone()).await?).await,
            Some(proxy) => {
                let tunnel = Tunnel::new(proxy.uri().clone(), connector);
                let tunnel = proxy.basic_auth().into_iter().cloned().fold(tunnel, Tunnel::with_auth);
                start(HttpsConnector::from((tunnel, self.tls.clone())).call(self.origin.clone()).await?).await
            }
        }
    }
}

async fn start(stream: impl hyper::rt::Read + hyper::rt::Write + Unpin + Send + 'static) -> Result<Sender, Failure> {
    let (sender, connection) = handshake(stream).await?;
    tokio::spawn(connection);
    Ok(sender)
}

fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

fn proxy_for(origin: &Uri, variables: &Variables<'_>) -> Result<Option<Intercept>> {
    let names = if is_https(origin) { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    let Some(proxy) = variables.first_of(&names).or(variables.first_of(&["all_proxy", "ALL_PROXY"])) else {
        return Ok(None);
    };
    let spared = variables.first_of(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
    if Matcher::builder().all("http://proxy").no(spared).build().intercept(origin).is_none() || spared == "*" {
        return Ok(None);
    }
    let proxy = Matcher::builder().all(proxy).build().intercept(origin);
    let message = format!("mapper.http takes only an http:// or https:// proxy; correct {} or ALL_PROXY", names[1]);
    let is_known = |proxy: &Intercept| matches!(proxy.uri().scheme_str(), Some("http" | "https"));
    proxy.filter(is_known).map(Some).ok_or(Error::new(Reason::InvalidSpec, message))
}

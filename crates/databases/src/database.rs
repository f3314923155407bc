//! Where a database is and how to log in, from a job's `url` and Secret.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mapjob_model::outage::Outages;
use mapjob_model::{Error, Reason, Result, Secret};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::address::Address;
use crate::dialect::Engine;
use crate::failure::Outcome;
use crate::protocol::Protocol;
use async_trait::async_trait;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A database's address and credentials. Making one does no I/O, and `Debug` shows no password.
#[derive(Clone)]
pub struct Database {
    pub(crate) login: Arc<Login>,
    pub(crate) outages: Outages,
    /// Whether a password that is refused may yet be replaced.
    pub(crate) expects_new_password: bool,
    /// Whether only a server that takes writes will do.
    pub(crate) is_written: bool,
    /// The `url` and the Secret that `login` was made from.
    origin: Arc<(Option<String>, Option<Secret>)>,
}

#[async_trait]
pub(crate) trait Connector: Sync {
    fn engine(&self) -> Engine;

    async fn connect(&self, login: &Login, host: &str, port: u16) -> Outcome<Box<dyn Protocol>>;
}

pub(crate) struct Login {
    pub connector: &'static dyn Connector,
    /// Tried in order.
    pub hosts: Vec<(String, u16)>,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub tls: TlsMode,
    /// The Secret's `ca.crt`. When empty, public authorities are trusted.
    pub authorities: Vec<CertificateDer<'static>>,
    pub certificate: Option<ClientCertificate>,
    pub connect_timeout: Duration,
    pub parameters: BTreeMap<String, String>,
}

/// The Secret's `tls.crt` and `tls.key`, as PEM. They are shown to a server that asks for them.
pub(crate) struct ClientCertificate {
    pub chain: String,
    pub key: String,
}

impl ClientCertificate {
    fn new(chain: Option<String>, key: Option<String>) -> Result<Option<Self>> {
        match (chain, key) {
            (Some(chain), Some(key)) => Ok(Some(Self { chain, key })),
            (None, Some(_)) => Err(invalid("the Secret has tls.key and no tls.crt")),
            // A Secret may hold the server's certificate under that name.
            (_, None) => Ok(None),
        }
    }

    pub fn parse(&self) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .map_err(|_| invalid("the Secret's tls.key is not a PEM private key without a passphrase"))?;
        Ok((certificates("tls.crt", &self.chain)?, key))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TlsMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Database {
    /// [`Self::new`], for a database that one of `connectors` serves.
    pub(crate) fn among(
        connectors: &[&'static dyn Connector],
        url: Option<&str>,
        secret: Option<&Secret>,
    ) -> Result<Self> {
        let engines = Vec::from_iter(connectors.iter().map(|connector| connector.engine()));
        let origin = Arc::new((url.map(String::from), secret.cloned()));
        let key = |name| secret.and_then(|secret| secret.get(name)).map(str::to_owned);
        let parse = |text: &str, what| Address::parse(text, &engines).map_err(|why| invalid(format!("{what} {why}")));
        let url = url.map(|text| parse(text, "the database's url")).transpose()?;
        if url.as_ref().is_some_and(|url| url.password.is_some()) {
            return Err(invalid("the database's url holds a password; put it in a Secret and set secretName"));
        }
        let uri = key("uri").map(|text| parse(&text, "the Secret's uri")).transpose()?;
        let address = match (url, uri) {
            (Some(url), Some(uri)) => overlay(url, uri, key("password"))?,
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => return Err(invalid("no database is named; set url, or give the Secret a key uri")),
        };

        let Address { engine, hosts, user, password, database, mut parameters } = address;
        let user = user.or_else(|| key("username")).ok_or_else(|| {
            invalid("no database user is named; write USER@ in the url, or give the Secret a key username")
        })?;
        let database =
            database.or_else(|| engine.names_database_after_user.then(|| user.clone())).ok_or_else(|| {
                invalid(format!("the url names no database; write {}://USER@HOST/DATABASE", engine.schemes[0]))
            })?;
        let authorities = key("ca.crt").map(|pem| certificates("ca.crt", &pem)).transpose()?.unwrap_or_default();
        let tls = tls_mode(parameters.remove("sslmode").as_deref(), !authorities.is_empty())?;
        let connect_timeout = match parameters.remove("connect_timeout").map(|text| text.parse()) {
            None => CONNECT_TIMEOUT,
            Some(Ok(seconds @ 1..=600)) => Duration::from_secs(seconds),
            Some(_) => return Err(invalid("connect_timeout must be from 1 to 600 seconds")),
        };
        let password = password.or_else(|| key("password"));
        let certificate = ClientCertificate::new(key("tls.crt"), key("tls.key"))?;
        certificate.as_ref().map(ClientCertificate::parse).transpose()?;
        let login = Login {
            connector: connectors[engines.iter().take_while(|other| **other != engine).count()],
            hosts,
            user,
            password,
            database,
            tls,
            authorities,
            certificate,
            connect_timeout,
            parameters,
        };
        let expects_new_password = secret.is_some_and(Secret::is_renewable);
        Ok(Self { login: login.into(), outages: Outages::default(), expects_new_password, is_written: false, origin })
    }

    /// Has connections wait in `outages`. `is_renewed_by_owner` says that the caller makes a new one when the Secret changes.
    #[must_use]
    pub fn waiting_in(self, outages: Outages, is_renewed_by_owner: bool) -> Self {
        Self { outages, expects_new_password: self.expects_new_password || is_renewed_by_owner, ..self }
    }

    /// The same database, if its Secret has since been given another login. A Secret that names another database, and
    /// not just another host of it, is not followed in the middle of an attempt.
    pub(crate) fn renewed(&self) -> Option<Self> {
        let (url, secret) = &*self.origin;
        let secret = secret.as_ref()?.renewed()?;
        let Self { login, origin, .. } = Self::among(&[self.login.connector], url.as_deref(), Some(&secret)).ok()?;
        (login.database == self.login.database).then(|| Self { login, origin, ..self.clone() })
    }

    #[must_use]
    pub(crate) fn for_writing(self) -> Self {
        Self { is_written: true, ..self }
    }

    /// Every host and port that a connection may go to.
    pub fn hosts(&self) -> Vec<(String, u16)> {
        self.login.hosts.clone()
    }

    /// `host:port/database`
    pub fn identity(&self) -> String {
        let show = |(host, port): &(String, u16)| match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{host}:{port}"),
        };
        format!("{}/{}", self.login.hosts.iter().map(show).collect::<Vec<_>>().join(","), self.login.database)
    }

    pub(crate) fn engine(&self) -> Engine {
        self.login.connector.engine()
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.identity())
    }
}

fn overlay(url: Address, mut uri: Address, password_key: Option<String>) -> Result<Address> {
    if url.engine != uri.engine {
        return Err(invalid("the database's url and the Secret's uri name different kinds of database"));
    }
    let same_user = url.user.is_none() || url.user == uri.user;
    uri.parameters.extend(url.parameters);
    Ok(Address {
        user: url.user.or(uri.user),
        password: if same_user { uri.password } else { password_key.or(uri.password) },
        database: url.database.or(uri.database),
        parameters: uri.parameters,
        ..url
    })
}

fn certificates(key: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    certificates
        .ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| invalid(format!("the Secret's {key} is not PEM certificates")))
}

/// Whoever supplies an authority means it to be checked, so it raises the modes that would check nothing.
fn tls_mode(name: Option<&str>, has_authority: bool) -> Result<TlsMode> {
    let Some(name) = name else { return Ok(if has_authority { TlsMode::VerifyFull } else { TlsMode::Prefer }) };
    let mode = match name.to_ascii_lowercase().replace('_', "-").as_str() {
        "disable" | "disabled" => return Ok(TlsMode::Disable),
        "allow" | "prefer" | "preferred" => TlsMode::Prefer,
        "require" | "required" => TlsMode::Require,
        "verify-ca" => TlsMode::VerifyCa,
        "verify-full" | "verify-identity" => TlsMode::VerifyFull,
        _ => return Err(invalid("sslmode must be disable, prefer, require, verify-ca or verify-full")),
    };
    Ok(if has_authority { mode.max(TlsMode::VerifyCa) } else { mode })
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Reason::InvalidSpec, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn database(url: Option<&str>, keys: &[(&str, &str)]) -> Result<Database> {
        Database::new(url, Some(&keys.iter().copied().collect()))
    }

    #[test]
    fn a_url_sends_the_secrets_login_to_another_host() {
        let uri = [("uri", "postgresql://app:p%40ss/w@shop-rw.prod:5432/shop?sslmode=require")];
        let replica = database(Some("postgres://shop-ro,[::1]:6432"), &uri).unwrap();
        assert_eq!(replica.identity(), "shop-ro:5432,[::1]:6432/shop");
        assert_eq!((replica.login.user.as_str(), replica.login.password.as_deref()), ("app", Some("p@ss/w")));
        assert_eq!(replica.login.tls, TlsMode::Require);
    }

    #[test]
    fn a_password_in_the_url_is_refused_and_not_repeated() {
        for url in ["postgres://a:hunter2@db/x", "mysql://a@db/x?password=hunter2", "postgres://a:1?hunter2@db/x"] {
            let error = database(Some(url), &[]).unwrap_err();
            assert_eq!(error.reason, Reason::InvalidSpec);
            assert!(!error.message.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn nothing_of_this_machine_can_be_named() {
        for url in [
            "postgres://a@/x",
            "postgres://a@%2Ftmp/x",
            "postgres://a@db/x?host=/tmp",
            "postgres://a@db/x?hostaddr=127.0.0.1",
            "postgres://a@db/x?sslrootcert=/tmp/ca.crt",
            "mysql://a@db/x?socket=/tmp/s",
        ] {
            assert_eq!(database(Some(url), &[]).unwrap_err().reason, Reason::InvalidSpec, "{url}");
        }
    }

    #[test]
    fn an_authority_is_always_checked() {
        assert_eq!(tls_mode(None, true), Ok(TlsMode::VerifyFull));
        assert_eq!(tls_mode(Some("require"), true), Ok(TlsMode::VerifyCa));
        assert_eq!(tls_mode(Some("VERIFY_IDENTITY"), false), Ok(TlsMode::VerifyFull));
        assert_eq!(tls_mode(None, false), Ok(TlsMode::Prefer));
    }
}

//! Which hosts the operator may be made to connect to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use globset::{GlobBuilder, GlobMatcher};
use mapjob_model::{Error, Reason, Result};

/// The endpoints that jobs may name. Link-local addresses, where clouds serve credentials, are never among them.
#[derive(Clone, Debug, Default)]
pub struct EndpointPolicy {
    allowed: Vec<GlobMatcher>,
}

impl EndpointPolicy {
    /// Each entry is a glob of `HOST` or `HOST:PORT`. No entries allow every host.
    pub fn new(allowed: &[String]) -> Result<Self> {
        let matcher = |pattern: &String| match GlobBuilder::new(pattern).case_insensitive(true).build() {
            Ok(glob) => Ok(glob.compile_matcher()),
            Err(error) => Err(Error::new(Reason::InvalidSpec, format!("allowed endpoints: {error}"))),
        };
        Ok(Self { allowed: allowed.iter().map(matcher).collect::<Result<_>>()? })
    }

    /// Judges the name alone.
    pub fn check(&self, host: &str, port: u16) -> Result<()> {
        let name = bare(host).trim_end_matches('.');
        if name.parse().is_ok_and(is_link_local) || name.eq_ignore_ascii_case("metadata.google.internal") {
            return Err(link_local(host));
        }
        let listed = |glob: &GlobMatcher| glob.is_match(name) || glob.is_match(format!("{name}:{port}"));
        if self.allowed.is_empty() || self.allowed.iter().any(listed) {
            return Ok(());
        }
        let message = format!("{host}:{port} is not among the endpoints that the operator's chart allows");
        Err(Error::new(Reason::NotAllowed, message))
    }

    /// Judges the name and the addresses it stands for. A name that does not resolve fails later, when it is used.
    pub async fn check_resolved(&self, host: &str, port: u16) -> Result<()> {
        self.check(host, port)?;
        let addresses = tokio::net::lookup_host((bare(host), port)).await;
        if addresses.is_ok_and(|mut addresses| addresses.any(|address| is_link_local(address.ip()))) {
            return Err(link_local(host));
        }
        Ok(())
    }
}

fn bare(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches(']')
}

fn link_local(host: &str) -> Error {
    Error::new(Reason::NotAllowed, format!("{host} is a link-local or metadata address, which no job may name"))
}

fn is_link_local(address: IpAddr) -> bool {
    const ALIBABA_METADATA: Ipv4Addr = Ipv4Addr::new(100, 100, 100, 200);
    const AWS_SERVICES: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0);
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local() || address == ALIBABA_METADATA,
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address.segments()[..2] == AWS_SERVICES.segments()[..2]
        }
    }
}

/// Splits an S3 endpoint. The text is not quoted in the error, since it may hold a password.
#[cfg(feature = "s3")]
pub(crate) fn host_and_port(endpoint: &str) -> Result<(String, u16)> {
    let parts = url::Url::parse(endpoint).ok().and_then(|url| {
        // A backslash ends the host for this parser, and not for every other.
        let plain = url.username().is_empty() && url.password().is_none() && !endpoint.contains('\\');
        let (host, port) = (url.host_str()?.to_owned(), url.port_or_known_default()?);
        (plain && matches!(url.scheme(), "http" | "https") && url.query().is_none()).then_some((host, port))
    });
    let message =
        "the S3 endpoint must be a URL with no user or query, such as https://s3.example.com or http://minio:9000";
    parts.ok_or_else(|| Error::new(Reason::InvalidSpec, message))
}

#[cfg(all(test, feature = "s3"))]
mod tests {
    use super::*;

    fn judge(policy: &EndpointPolicy, endpoint: &str) -> Result<(), Reason> {
        host_and_port(endpoint).and_then(|(host, port)| policy.check(&host, port)).map_err(|error| error.reason)
    }

    #[test]
    fn link_local_addresses_are_refused_in_any_spelling_even_when_listed() {
        let everything = EndpointPolicy::new(&["*".into()]).unwrap();
        for host in
            ["169.254.169.254", "2852039166", "0xa9.0xfe.1.1", "[fe80::1]", "[::ffff:169.254.0.1]", "[fd00:ec2::254]"]
        {
            assert_eq!(judge(&everything, &format!("http://{host}/")), Err(Reason::NotAllowed), "{host}");
        }
        assert_eq!(judge(&everything, "http://10.0.0.1:9000"), Ok(()));
    }

    #[test]
    fn a_list_allows_only_its_hosts_and_ports() {
        let policy = EndpointPolicy::new(&["*.example.com".into(), "minio:9000".into()]).unwrap();
        assert_eq!(judge(&policy, "https://S3.example.com"), Ok(()));
        assert_eq!(judge(&policy, "http://minio:9000"), Ok(()));
        assert_eq!(judge(&policy, "http://minio:9001"), Err(Reason::NotAllowed));
        assert_eq!(judge(&policy, "https://example.com.example.org"), Err(Reason::NotAllowed));
        assert_eq!(judge(&policy, "http://minio:9000@example.org"), Err(Reason::InvalidSpec));
        assert_eq!(judge(&policy, "minio:9000"), Err(Reason::InvalidSpec));
    }
}

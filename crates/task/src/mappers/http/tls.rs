//! Which servers `mapper.http` trusts.

use std::path::Path;
use std::sync::Arc;

use mapjob_model::{Error, Reason, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::variables::Variables;

/// The authorities in `ca`, or else the public ones.
pub(super) fn authorities(ca: Option<&str>, variables: &Variables<'_>) -> Result<Vec<CertificateDer<'static>>> {
    let file = variables.first_of(&["SSL_CERT_FILE"]);
    let folder = variables.first_of(&["SSL_CERT_DIR"]);
    let (certificates, why) = match ca {
        Some(pem) => (
            CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().unwrap_or_default(),
            "mapper.http.ca does not hold certificates in PEM",
        ),
        None if file.is_some() => (
            rustls_native_certs::load_certs_from_paths(file.map(Path::new), folder.map(Path::new)).certs,
            "SSL_CERT_FILE names no file of certificates in PEM",
        ),
        None => (
            rustls_native_certs::load_native_certs().certs,
            "no certificate authority is installed; set mapper.http.ca",
        ),
    };
    if certificates.is_empty() { Err(Error::new(Reason::InvalidSpec, why)) } else { Ok(certificates) }
}

/// With no authorities, it trusts no server.
pub(super) fn config(authorities: Vec<CertificateDer<'static>>) -> Result<ClientConfig> {
    let invalid = |why: String| Error::new(Reason::InvalidSpec, format!("mapper.http cannot use TLS: {why}"));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| invalid(error.to_string()))?;
    if authorities.is_empty() {
        return Ok(builder.with_root_certificates(roots).with_no_client_auth());
    }
    roots.add_parsable_certificates(authorities.iter().cloned());
    let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
    let verifier = OrSelfSigned { usual: usual.map_err(|error| invalid(error.to_string()))?, authorities };
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

/// `openssl req -x509` marks its certificate as an authority, and the usual check refuses such a one from a server.
#[derive(Debug)]
struct OrSelfSigned {
    usual: Arc<WebPkiServerVerifier>,
    authorities: Vec<CertificateDer<'static>>,
}

type Verified<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for OrSelfSigned {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verified<ServerCertVerified> {
        match self.usual.verify_server_cert(leaf, chain, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if self.authorities.contains(leaf) => {
                verify_server_name(&leaf.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verified => verified,
        }
    }

    fn verify_tls12_signature(
        &self,
        text: &[u8],
        by: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        self.usual.verify_tls12_signature(text, by, signed)
    }

    fn verify_tls13_signature(
        &self,
        text: &[u8],
        by: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        self.usual.verify_tls13_signature(text, by, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

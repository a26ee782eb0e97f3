//! The TLS configuration of a connection to NATS.
//!
//! Left to itself, async-nats has rustls choose a cryptography provider for the whole process. That panics when the
//! host's build has turned on two of them, so we name the provider. A configuration that we give lasts as long as the
//! client does, so it reads its files at each handshake: certificates are renewed while a worker runs.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_nats::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use async_nats::rustls::client::{ResolvesClientCert, Resumption, WebPkiServerVerifier};
use async_nats::rustls::crypto::{self, CryptoProvider};
use async_nats::rustls::pki_types::pem::PemObject;
use async_nats::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use async_nats::rustls::sign::CertifiedKey;
use async_nats::rustls::{ClientConfig, DigitallySignedStruct, Error as TlsError, RootCertStore, SignatureScheme};

use super::failure;
use crate::error::{Error, Result};

/// The PEM files that the caller has named.
#[derive(Clone, Debug, Default)]
pub(super) struct TlsFiles {
    /// The authorities to trust instead of the system's.
    pub ca: Option<PathBuf>,
    /// Our own certificate, and its key.
    pub certificate: Option<(PathBuf, PathBuf)>,
}

impl TlsFiles {
    pub(super) fn names_any(&self) -> bool {
        self.ca.is_some() || self.certificate.is_some()
    }

    /// Also reads the files once, so that a mistake in them is reported before any connection is tried.
    pub(super) fn into_config(self) -> Result<ClientConfig> {
        let hosts_choice = CryptoProvider::get_default().cloned();
        let provider = hosts_choice.unwrap_or_else(|| crypto::aws_lc_rs::default_provider().into());
        let handshakes = Arc::new(Handshakes { files: self, provider: provider.clone() });
        handshakes.files.ca.as_deref().map(authorities_in).transpose()?;
        handshakes.own_certificate()?;
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| failure("set up TLS", error))?;
        // rustls calls any verifier "dangerous" but its own. Ours only loads the authorities, and then calls that one.
        let builder = builder.dangerous().with_custom_certificate_verifier(handshakes.clone());
        let mut config = builder.with_client_cert_resolver(handshakes);
        // A resumed session would skip the certificates, and so outlive their replacement.
        config.resumption = Resumption::disabled();
        Ok(config)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::io(format_args!("read {}", path.display()), error))
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    failure(format_args!("use {}", path.display()), cause)
}

fn certificates_in(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(none) if none.is_empty() => {
            Err(failure("set up TLS", format_args!("{} holds no certificate", path.display())))
        }
        found => found.map_err(|error| unusable(path, error)),
    }
}

fn authorities_in(path: &Path) -> Result<RootCertStore> {
    let mut authorities = RootCertStore::empty();
    for certificate in certificates_in(path)? {
        authorities.add(certificate).map_err(|error| unusable(path, error))?;
    }
    Ok(authorities)
}

fn authorities_of_system() -> RootCertStore {
    let mut authorities = RootCertStore::empty();
    authorities.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    authorities
}

/// Answers what rustls asks during a handshake, from the files as they are then.
#[derive(Debug)]
struct Handshakes {
    files: TlsFiles,
    provider: Arc<CryptoProvider>,
}

impl Handshakes {
    fn verifier(&self) -> Result<Arc<WebPkiServerVerifier>> {
        let authorities = self.files.ca.as_deref().map_or_else(|| Ok(authorities_of_system()), authorities_in)?;
        let built = WebPkiServerVerifier::builder_with_provider(authorities.into(), self.provider.clone()).build();
        built.map_err(|error| failure("check the server's certificate", error))
    }

    fn own_certificate(&self) -> Result<Option<CertifiedKey>> {
        let Some((certificate_path, key_path)) = &self.files.certificate else { return Ok(None) };
        let chain = certificates_in(certificate_path)?;
        let key = PrivateKeyDer::from_pem_slice(&read(key_path)?).map_err(|error| unusable(key_path, error))?;
        CertifiedKey::from_der(chain, key, &self.provider).map(Some).map_err(|error| {
            failure(format_args!("use {} with the key in {}", certificate_path.display(), key_path.display()), error)
        })
    }
}

impl ServerCertVerifier for Handshakes {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, TlsError> {
        let verifier = self.verifier().map_err(|error| TlsError::General(error.to_string()))?;
        verifier.verify_server_cert(certificate, intermediates, name, ocsp_response, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, TlsError> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, TlsError> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

impl ResolvesClientCert for Handshakes {
    fn resolve(&self, _issuers: &[&[u8]], _schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let found =
            self.own_certificate().inspect_err(|error| tracing::warn!(%error, "presenting no certificate to NATS"));
        found.ok()?.map(Arc::new)
    }

    fn has_certs(&self) -> bool {
        self.files.certificate.is_some()
    }
}

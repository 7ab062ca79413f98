//! TLS, by libpq's `sslmode`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use change_stream::{BoxError, Result};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    self, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use crate::error::invalid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TlsMode {
    Disable,
    Prefer,
    Require,
    VerifyIssuer,
    VerifyName,
}

#[derive(Debug, Clone)]
pub(super) struct Tls {
    pub(super) mode: TlsMode,
    pub(super) roots: Option<PathBuf>,
    /// The client's certificate and its key.
    pub(super) identity: Option<(PathBuf, PathBuf)>,
}

impl TlsMode {
    pub(super) fn parse(text: &str) -> Result<Self> {
        Ok(match text {
            "disable" => Self::Disable,
            "allow" | "prefer" => Self::Prefer,
            "require" => Self::Require,
            "verify-ca" => Self::VerifyIssuer,
            "verify-full" => Self::VerifyName,
            _ => {
                return Err(invalid(
                    "`sslmode` must be disable, prefer, require, verify-ca or verify-full",
                ));
            }
        })
    }
}

impl Tls {
    pub(super) fn connector(&self) -> Result<TlsConnector> {
        let config =
            self.config().map_err(|cause| invalid(format!("cannot set TLS up: {cause}")))?;
        Ok(Arc::new(config).into())
    }

    fn config(&self) -> Result<ClientConfig, BoxError> {
        let provider = aws_lc_rs::default_provider();
        let trust = Trust {
            roots: self.trusted_roots()?,
            checks_name: self.mode == TlsMode::VerifyName,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(trust));
        Ok(match &self.identity {
            Some((chain, key)) => builder.with_client_auth_cert(
                certificates_in(chain)?,
                PrivateKeyDer::from_pem_file(key)?,
            )?,
            None => builder.with_no_client_auth(),
        })
    }

    fn trusted_roots(&self) -> Result<Option<RootCertStore>, BoxError> {
        let certificates = match &self.roots {
            Some(path) if path == Path::new("system") => {
                rustls_native_certs::load_native_certs().certs
            }
            Some(path) if self.mode >= TlsMode::Require => certificates_in(path)?,
            None if self.mode > TlsMode::Require => {
                return Err(
                    "to verify the server, set `sslrootcert` to a file or to `system`".into()
                );
            }
            _ => return Ok(None),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Ok(Some(roots))
    }
}

fn certificates_in(path: &Path) -> Result<Vec<CertificateDer<'static>>, BoxError> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    all.map_err(|cause| format!("{}: {cause}", path.display()).into())
}

/// Checks as much of the server's certificate as the mode asks for.
#[derive(Debug)]
struct Trust {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                chain,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

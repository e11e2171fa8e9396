//! TLS to PostgreSQL, with libpq's meaning of `sslmode`, `sslrootcert`, `sslcert` and `sslkey`.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Context, Error, Result};

/// The value of `sslrootcert` that names the system's certificate authorities.
const SYSTEM_ROOTS: &str = "system";

#[derive(Default)]
pub struct TlsOptions {
    pub mode: Option<String>,
    pub root_certificates: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl TlsOptions {
    fn mode(&self) -> &str {
        let has_system_roots = self.root_certificates.as_deref() == Some(SYSTEM_ROOTS);
        self.mode.as_deref().unwrap_or(if has_system_roots { "verify-full" } else { "prefer" })
    }

    pub fn ssl_mode(&self) -> Result<SslMode> {
        match self.mode() {
            "disable" => Ok(SslMode::Disable),
            "allow" | "prefer" => Ok(SslMode::Prefer),
            "require" | "verify-ca" | "verify-full" => Ok(SslMode::Require),
            other => Err(Error::invalid(format!("`{other}` is not an `sslmode`"))
                .hint("use one of disable, prefer, require, verify-ca and verify-full")),
        }
    }

    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let verifier = Verifier {
            roots: self.roots()?,
            checks_name: self.mode() == "verify-full",
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .context(|| "cannot set up TLS")?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key).context(|| format!("cannot read {key}"))?;
                builder.with_client_auth_cert(read_certificates(certificate)?, key).context(|| "cannot use `sslkey`")?
            }
            _ => return Err(Error::invalid("`sslcert` and `sslkey` work only together")),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }

    /// Returns `None` if the server's certificate is not to be checked.
    fn roots(&self) -> Result<Option<Vec<CertificateDer<'static>>>> {
        match self.root_certificates.as_deref() {
            None if !self.mode().starts_with("verify") => Ok(None),
            None | Some(SYSTEM_ROOTS) => Ok(Some(rustls_native_certs::load_native_certs().certs)),
            Some(path) => read_certificates(path).map(Some),
        }
    }
}

fn read_certificates(path: &str) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).context(|| format!("cannot read {path}"))
}

#[derive(Debug)]
struct Verifier {
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        // A self-signed certificate is its own root, and webpki refuses a root as a server's certificate.
        if !roots.contains(certificate) {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

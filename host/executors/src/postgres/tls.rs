//! TLS that checks as much as `sslmode` asks, as libpq does.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verify {
    /// Encrypts, and trusts whoever answers.
    Nothing,
    Chain,
    /// The chain, and that it is for the host that was asked for.
    Name,
}

/// `roots` is a PEM file, or else the system's; `identity` is the client's certificate and key.
pub(super) fn client_config(
    verify: Verify,
    roots: Option<String>,
    identity: Option<(String, String)>,
) -> Result<ClientConfig, String> {
    let unusable = |name: &str, cause: &dyn std::fmt::Display| {
        format!("names an {name} that cannot be used: {cause}")
    };
    let certificates = |name, path: &str| {
        let all =
            CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        all.map_err(|cause| unusable(name, &cause))
    };
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(match roots {
        _ if verify == Verify::Nothing => Vec::new(),
        Some(path) => certificates("sslrootcert", &path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });

    #[allow(
        deprecated,
        reason = "the other provider needs CMake to install, for post-quantum key exchange"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier =
        Verifier { verify, roots: store, algorithms: provider.signature_verification_algorithms };
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder
        .map_err(|cause| cause.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some((certificate, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_file(key).map_err(|cause| unusable("sslkey", &cause))?;
    builder
        .with_client_auth_cert(certificates("sslcert", &certificate)?, key)
        .map_err(|cause| unusable("sslcert", &cause))
}

#[derive(Debug)]
struct Verifier {
    verify: Verify,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.verify >= Verify::Chain {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.verify == Verify::Name {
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

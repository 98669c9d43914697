//! Checks a server's certificate by the web's rules, and then by libpq's if the roots are the
//! user's own.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::Certificate;
use super::revocation::{self, RevocationList};
use super::{chain, name};

#[derive(Debug)]
pub(super) struct Verifier {
    /// Without it, any certificate passes.
    pub(super) trust: Option<Trust>,
    pub(super) checks_name: bool,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub(super) struct Trust {
    store: RootCertStore,
    /// Empty for the system's roots.
    own_roots: Vec<Certificate>,
    revocations: Option<Vec<RevocationList>>,
}

impl Trust {
    pub(super) fn public(roots: Vec<CertificateDer<'_>>) -> Trust {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots);
        Trust { store, own_roots: Vec::new(), revocations: None }
    }

    pub(super) fn private(
        roots: Vec<CertificateDer<'_>>,
        revocations: Option<Vec<RevocationList>>,
    ) -> Trust {
        Trust { own_roots: parse_all(&roots), revocations, ..Trust::public(roots) }
    }
}

fn parse_all(certificates: &[CertificateDer<'_>]) -> Vec<Certificate> {
    certificates.iter().filter_map(|it| Certificate::parse(it).ok()).collect()
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let algorithms = self.algorithms.all;
        let by_the_web = ParsedCertificate::try_from(certificate).and_then(|parsed| {
            let store = &trust.store;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                store,
                intermediates,
                now,
                algorithms,
            )?;
            if self.checks_name { verify_server_name(&parsed, host) } else { Ok(()) }
        });
        if trust.revocations.is_none() && (by_the_web.is_ok() || trust.own_roots.is_empty()) {
            return by_the_web.map(|()| ServerCertVerified::assertion());
        }

        let (server, intermediates) = (Certificate::parse(certificate)?, parse_all(intermediates));
        let chain = chain::build(&server, &intermediates, &trust.own_roots, now, algorithms)?;
        if by_the_web.is_err() {
            if self.checks_name {
                name::check(&server, host)?;
            }
            chain::check_extensions(&chain)?;
        }
        if let Some(lists) = &trust.revocations {
            revocation::check(&chain, lists, now, algorithms)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        }
        let of_scheme = self.algorithms.mapping.iter().filter(|it| it.0 == signed.scheme);
        let algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        match Certificate::parse(certificate)?.verifies(algorithms, message, signed.signature()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = match ParsedCertificate::try_from(certificate) {
            Ok(parsed) => parsed.subject_public_key_info(),
            Err(_) => Certificate::parse(certificate)?.public_key()?,
        };
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
